"""The default description of a call: its broad shape, its texture and its duration, as one vector.

Two callers making the same type differ most in pitch and timing, and two clips in how closely the call
was cut. The outline plays those down. Its constants are fixed, so a call's outline never depends on other calls.
"""

import numpy as np
import scipy.fft

from callmap.settings import Settings
from helpers.transforms import for_metric, preprocess, stretch

RANGE_DB = 40  # anything fainter is mostly the recording's noise
TEXTURE_WEIGHT = 3  # textures lie about three times closer together than shapes, so this lets both count


def trim(decibels: np.ndarray) -> np.ndarray:
    """Cut off a spectrogram's leading and trailing frames that hold only background.

    Parameters
    ----------
    decibels : (frames, bands) array

    Returns
    -------
    (fewer frames, bands) array

    Examples
    --------
    >>> trim(np.array([[-60.0], [0], [-5], [-60]])).ravel()
    array([ 0., -5.])
    """
    power = (10 ** (decibels / 10)).sum(axis=1)
    level = 10 * np.log10(power / power.max())
    # Just above the quietest tenth of the frames, but never less than 10 dB, nor more than 30 dB, below the loudest.
    threshold = min(max(np.sort(level)[len(level) // 10] + 3, -30), -10)
    sounding = np.flatnonzero(level >= threshold)
    return decibels[sounding[0] : sounding[-1] + 1]


def outline(decibels: np.ndarray, settings: Settings) -> np.ndarray:
    """Describe a plain spectrogram: `trim` it, floor it at -40 dB, and `summarise` it.

    A study has the audio too, and so summarises each call's `foreground`, which depends far less on the recording.

    Parameters
    ----------
    decibels : (frames, bands) array
        In dB below the loudest point, as in `study.spectrograms[i]`.
    settings : Settings

    Returns
    -------
    (1, dimensions) array
    """
    return summarise(np.maximum(trim(decibels), -RANGE_DB), settings)


def summarise(call: np.ndarray, settings: Settings) -> np.ndarray:
    """Reduce a picture of a call to its shape, texture and duration.

    Parameters
    ----------
    call : (frames, bands) array
        In dB, and already trimmed, as `foreground.foreground` gives it.
    settings : Settings

    Returns
    -------
    (1, dimensions) array
        The last value is the weighted log duration.
    """
    frames = settings.stretch_frames
    values = preprocess(call, settings)
    # Averaging, where plain stretching would pick frames and miss the pulses between them.
    each = max(4, len(call) // frames + 1)
    values = stretch(values, frames * each).reshape(frames, each, -1).mean(axis=1)
    values -= values.mean()

    # The slowest quarter of the cosines along frequency keep the formants and lose the single harmonics.
    shape = scipy.fft.dct(values, axis=1, norm="ortho")[:, : max(2, values.shape[1] // 4)]
    # The modulation spectrum says how much striping, pulsing and sweeping there is, but not where.
    texture = np.sqrt(np.abs(scipy.fft.rfft2(values)))
    parts = [for_metric(shape, "cosine").ravel(), TEXTURE_WEIGHT * for_metric(texture, "cosine").ravel()]
    vector = for_metric(np.concatenate(parts), settings.metric)

    # The duration keeps the same say, whatever the metric does to the size of the rest.
    scale = {"euclidean": 1, "manhattan": len(vector) ** 0.5 / 2}.get(settings.metric, 1 / np.hypot(1, TEXTURE_WEIGHT))
    return np.append(vector, scale * settings.duration_weight**0.5 * np.log(len(call)))[None]
