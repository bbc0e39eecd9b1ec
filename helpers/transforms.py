"""Steps that prepare one (frames, bands) spectrogram for comparison."""

import numpy as np

from callmap.settings import Settings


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


def preprocess(decibels: np.ndarray, settings: Settings) -> np.ndarray:
    """Apply the settings `decibels`, `subtract_median`, `zscore` and `clip`, in that order."""
    values = decibels if settings.decibels else 10 ** (decibels / 10)
    if settings.subtract_median:
        values = values - np.median(values, axis=1, keepdims=True)
    if settings.zscore:
        values = zscore(values)
    return np.clip(values, 0, 3) if settings.clip else values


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
