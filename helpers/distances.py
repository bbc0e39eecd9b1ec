"""Ways to compare spectrograms of unequal length.

`padded`, `stretched` and `outline` give a row of numbers for each call. `shifted` and `warped` align each pair of calls
anew, so they give a `Space`. Maps and scores take either.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.fft

from helpers import transforms
from helpers.background import call_alone
from helpers.errors import CallmapError
from helpers.ragged import Ragged
from helpers.transforms import for_metric, refuse_non_finite, stretch

if TYPE_CHECKING:  # worker processes start sooner without its compiler
    from helpers.spaces import Space

Pictures = Iterable[np.ndarray]

FRAMES = 32
DURATION_WEIGHT = 0.5
TEXTURE_WEIGHT = 3  # textures lie about three times closer together than shapes, so this lets both count


def preprocess(
    picture: np.ndarray,
    *,
    decibels: bool = True,
    subtract_median: bool = False,
    zscore: bool = True,
    clip: bool = False,
) -> np.ndarray:
    """Apply the paper's optional steps to one spectrogram, in the order of the options.

    Parameters
    ----------
    picture : (frames, bands) array
        In dB.
    decibels : bool
        False turns it back into power.
    subtract_median : bool
        Take each frame's median from it.
    zscore : bool
        Give the whole picture mean 0 and standard deviation 1.
    clip : bool
        Cut the z-scores to [0, 3].
    """
    if clip and not zscore:
        raise CallmapError("clip=true cuts z-scores to [0, 3], so it needs zscore=true.")
    values = picture if decibels else 10 ** (picture / 10)
    if subtract_median:
        values = values - np.median(values, axis=1, keepdims=True)
    if zscore:
        values = transforms.zscore(values)
    return np.clip(values, 0, 3) if clip else values


def _checked(pictures: Pictures) -> list[np.ndarray]:
    arrays = [np.asarray(picture, np.float32) for picture in pictures]
    if not arrays:
        raise CallmapError("There are no spectrograms to compare.")
    for row, array in enumerate(arrays):
        if array.ndim != 2 or not array.size or array.shape[1:] != arrays[0].shape[1:]:
            raise CallmapError(
                f"Spectrogram {row} has the shape {array.shape}. Give a list of (frames, bands) arrays, all with the "
                "same bands. librosa's are the other way round: use their `.T`."
            )
    refuse_non_finite(np.array([np.isfinite(array).all() for array in arrays]), "spectrograms")
    return arrays


def padded(pictures: Pictures, *, frames: int | None = None, **steps: bool) -> np.ndarray:
    """Follow the paper: z-score each spectrogram, pad it with zeros on the right, and lay its frames end to end.

    Parameters
    ----------
    pictures : sequence of (frames, bands) arrays
        Spectrograms in dB.
    frames : int, optional
        Pad or cut to this length, so that new calls match earlier ones. By default, the longest call's.
    **steps
        As for `preprocess`.

    Returns
    -------
    (calls, frames * bands) float32 array

    Examples
    --------
    >>> padded([[[-20, 0]], [[0, -10], [-10, 0]]])
    array([[-1.,  1.,  0.,  0.],
           [ 1., -1., -1.,  1.]], dtype=float32)
    """
    calls = _checked(pictures)
    rows = np.zeros((len(calls), frames or max(map(len, calls)), calls[0].shape[1]), np.float32)
    for row, call in zip(rows, calls, strict=True):
        row[: len(call)] = preprocess(call, **steps)[: len(row)]
    return rows.reshape(len(calls), -1)


def stretched(pictures: Pictures, *, frames: int = FRAMES, **steps: bool) -> np.ndarray:
    """Bring every spectrogram to one length, so that a call's duration does not count.

    Parameters
    ----------
    pictures : sequence of (frames, bands) arrays
        Spectrograms in dB.
    frames : int
        That length.
    **steps
        As for `preprocess`.

    Returns
    -------
    (calls, frames * bands) float32 array
    """
    return np.array([stretch(preprocess(call, **steps), frames).ravel() for call in _checked(pictures)])


def shifted(pictures: Pictures, *, metric: str = "euclidean", **steps: bool) -> "Space":
    """Compare each pair at the shift in time that fits best, while 90% of the shorter call overlaps.

    Parameters
    ----------
    pictures : sequence of (frames, bands) arrays
        Spectrograms in dB.
    metric : "euclidean", "cosine", "correlation" or "manhattan"
    **steps
        As for `preprocess`.
    """
    from helpers.spaces import ShiftSpace

    calls = Ragged.of(for_metric(preprocess(call, **steps), metric) for call in _checked(pictures))
    return ShiftSpace(calls, metric=metric)


def for_warping(values: np.ndarray, metric: str) -> np.ndarray:
    """Scale a call as `for_metric` does. Warping compares frames, so it is the average frame that gets length 1."""
    return for_metric(values, metric) * len(values) ** 0.5 if metric in ("cosine", "correlation") else values


def warped(pictures: Pictures, *, band: float = 0.15, metric: str = "euclidean", **steps: bool) -> "Space":
    """Compare each pair by dynamic time warping (DTW), which lets parts of a call run quicker or slower.

    Parameters
    ----------
    pictures : sequence of (frames, bands) arrays
        Spectrograms in dB.
    band : float
        How far the warp may depart from plain stretching, as a share of a call.
    metric : "euclidean", "cosine", "correlation" or "manhattan"
    **steps
        As for `preprocess`.
    """
    from helpers.spaces import DtwSpace

    calls = Ragged.of(for_warping(preprocess(call, **steps), metric) for call in _checked(pictures))
    return DtwSpace(calls, band=band, metric=metric)


def outline(pictures: Pictures, *, trimmed: bool = False, **options: Any) -> np.ndarray:
    """Describe each call by its broad shape, texture and duration, without its margins and background.

    Two callers making the same type differ most in pitch and timing, and two clips in how closely the call was cut.
    The outline plays those down. Its constants are fixed, so a call's row never depends on other calls.

    Parameters
    ----------
    pictures : sequence of (frames, bands) arrays
        Spectrograms in dB.
    trimmed : bool
        The pictures come from `spectrograms.foreground`, as a study's do, and so hold only the call already.
    **options
        As for `summarise`.

    Returns
    -------
    (calls, features) float32 array
    """
    calls = _checked(pictures)
    return np.vstack([summarise(call if trimmed else call_alone(call), **options) for call in calls], dtype=np.float32)


def summarise(
    call: np.ndarray,
    *,
    frames: int = FRAMES,
    duration_weight: float = DURATION_WEIGHT,
    metric: str = "euclidean",
    **steps: bool,
) -> np.ndarray:
    """Reduce a picture of one call to its shape, texture and duration.

    Parameters
    ----------
    call : (frames, bands) array
        In dB, and already trimmed, as `spectrograms.foreground` gives it.
    frames : int
        The length that the call is stretched to.
    duration_weight : float
        How much the log duration counts; 0 for not at all.
    metric : str
        What the outlines will be compared by.
    **steps
        As for `preprocess`.

    Returns
    -------
    (1, dimensions) array
        The last value is the weighted log duration.
    """
    values = preprocess(call, **steps)
    # Averaging, where plain stretching would pick frames and miss the pulses between them.
    each = max(4, len(call) // frames + 1)
    values = stretch(values, frames * each).reshape(frames, each, -1).mean(axis=1)
    values -= values.mean()

    # The slowest quarter of the cosines along frequency keep the formants and lose the single harmonics.
    shape = scipy.fft.dct(values, axis=1, norm="ortho")[:, : max(2, values.shape[1] // 4)]
    # The modulation spectrum says how much striping, pulsing and sweeping there is, but not where.
    texture = np.sqrt(np.abs(scipy.fft.rfft2(values)))
    parts = [for_metric(shape, "cosine").ravel(), TEXTURE_WEIGHT * for_metric(texture, "cosine").ravel()]
    vector = for_metric(np.concatenate(parts), metric)

    # The duration keeps the same say, whatever the metric does to the size of the rest.
    scale = {"euclidean": 1, "manhattan": len(vector) ** 0.5 / 2}.get(metric, 1 / np.hypot(1, TEXTURE_WEIGHT))
    return np.append(vector, scale * duration_weight**0.5 * np.log(len(call)))[None]
