"""Steps that prepare one (frames, bands) spectrogram for comparison."""

import numpy as np

from helpers.errors import CallmapError


def zscore(spectrogram: np.ndarray) -> np.ndarray:
    """Give the whole spectrogram mean 0 and standard deviation 1. A flat one becomes zeros.

    Parameters
    ----------
    spectrogram : (frames, bands) array

    Examples
    --------
    >>> zscore(np.array([[-20.0, 0.0]]))
    array([[-1.,  1.]])
    """
    centred = spectrogram - spectrogram.mean()
    return centred / (np.sqrt(np.vdot(centred, centred) / centred.size) or 1)


def sample_at(spectrogram: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate linearly at fractional frame `positions`, giving (len(positions), bands)."""
    before = positions.astype(int)
    after = np.minimum(before + 1, len(spectrogram) - 1)
    weight = (positions - before).astype(spectrogram.dtype)[:, None]
    return spectrogram[before] * (1 - weight) + spectrogram[after] * weight


def stretch(spectrogram: np.ndarray, frames: int) -> np.ndarray:
    """Stretch or squeeze evenly in time.

    Parameters
    ----------
    spectrogram : (its frames, bands) array
    frames : int

    Returns
    -------
    (frames, bands) array

    Examples
    --------
    >>> stretch(np.array([[0.0], [4.0]]), 3).ravel()
    array([0., 2., 4.])
    """
    return sample_at(spectrogram, np.linspace(0, len(spectrogram) - 1, frames))


def for_metric(values: np.ndarray, metric: str) -> np.ndarray:
    """Scale a call so that half its squared distance to another is their cosine, or correlation, distance."""
    if metric == "correlation":
        values = values - values.mean()
    return values / (np.linalg.norm(values) or 1) if metric in ("cosine", "correlation") else values


def refuse_non_finite(finite: np.ndarray, what: str) -> None:
    """Name the rows that (calls,) `finite` does not mark."""
    bad = np.flatnonzero(~finite)
    if len(bad):
        listed = ", ".join(map(str, bad[:10])) + (f" and {len(bad) - 10:,} more" if len(bad) > 10 else "")
        raise CallmapError(
            f"The {what} have NaN or infinite values in {'rows' if len(bad) > 1 else 'row'} {listed} "
            "(counted from 0). Fill those in, or leave those calls out."
        )
