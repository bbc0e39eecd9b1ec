"""Spectrograms from settings in seconds and hertz, so that calls at different sample rates can be compared.

The result is librosa's `power_to_db(melspectrogram(...), ref=np.max)`, transposed. It is computed here because
librosa builds its filter bank anew for every call, which takes longer than the transform itself, and loads a
compiler that worker processes have no other use for.
"""

from functools import lru_cache

import numpy as np
import scipy.fft

from callmap.input.audio import Clips
from callmap.settings import Settings
from helpers.background import noise_power
from helpers.ragged import Ragged

CONTEXT_WINDOWS = 10  # how far the background is sought on each side of a call
MIN_OFFSET = 0.1  # a mean under this share of the standard deviation is part of the sound, not a recorder's offset
# Slaney's mel scale, as in librosa: even steps up to a knee, and even ratios above it.
KNEE_HZ, MEL_HZ, MEL_LOG_STEP = 1000.0, 200 / 3, np.log(6.4) / 27
KNEE_MELS = KNEE_HZ / MEL_HZ

Range = tuple[float, float]
Bounds = np.ndarray | Range | None  # the lowest and highest frequency drawn round a call, in Hz
Context = tuple[np.ndarray, ...]  # the samples just before a call and just after it, or neither


def _to_mels(hz: float) -> float:
    return hz / MEL_HZ if hz < KNEE_HZ else KNEE_MELS + np.log(hz / KNEE_HZ) / MEL_LOG_STEP


@lru_cache(maxsize=64)
def _band_edges(fmin_hz: float, fmax_hz: float, n_bands: int, scale: str) -> np.ndarray:
    if scale == "linear":
        return np.linspace(fmin_hz, fmax_hz, n_bands + 2)
    mels = np.linspace(_to_mels(fmin_hz), _to_mels(fmax_hz), n_bands + 2)
    return np.where(mels < KNEE_MELS, mels * MEL_HZ, KNEE_HZ * np.exp(MEL_LOG_STEP * (mels - KNEE_MELS)))


def _bands(settings: Settings) -> tuple[float, float, int, str]:
    assert settings.fmin_hz is not None and settings.fmax_hz and settings.n_bands, "settings must be resolved"
    return settings.fmin_hz, settings.fmax_hz, settings.n_bands, settings.scale


def band_centres(settings: Settings) -> np.ndarray:
    """Give the centre frequency of each band in Hz, shape (bands,)."""
    return _band_edges(*_bands(settings))[1:-1].copy()


def frame_samples(rate: float, settings: Settings) -> tuple[int, int]:
    """Give the window and the hop in samples at `rate` Hz."""
    assert settings.window_s and settings.hop_s, "settings must be resolved"
    return int(settings.window_s * rate), int(settings.hop_s * rate)


@lru_cache(maxsize=64)
def _window_and_filters(rate: float, size: int, bands: tuple[float, float, int, str]) -> tuple[np.ndarray, np.ndarray]:
    """Give the Hann window, and triangular filters of equal area for the bins up to the top of the band."""
    # These equal `librosa.filters.mel`, which takes 0.8 s to import and has no linear scale.
    edges = _band_edges(*bands)
    bins = np.fft.rfftfreq(size, 1 / rate)
    bins = bins[bins <= edges[-1]]
    filters = [np.interp(bins, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(len(edges) - 2)]
    return np.hanning(size + 1)[:-1].astype(np.float32), np.array(filters, dtype=np.float32).T


def count_empty_bands(rate: float, settings: Settings) -> int:
    """Count the bands that are too narrow to hold any frequency that the window resolves."""
    _, filters = _window_and_filters(rate, frame_samples(rate, settings)[0], _bands(settings))
    return int((filters.max(axis=0) == 0).sum())


def bandpass(samples: np.ndarray, rate: float, band_hz: tuple[float, float]) -> np.ndarray:
    """Filter (samples,) with a fifth-order Butterworth, forwards and backwards so that nothing is delayed."""
    from scipy import signal

    edges, kind = (band_hz, "bandpass") if band_hz[1] < rate / 2 else (band_hz[0], "highpass")
    sections = signal.butter(5, edges, kind, fs=rate, output="sos")
    return signal.sosfiltfilt(sections, samples, padlen=min(33, len(samples) - 1))


def box_of(bounds_hz: Bounds, settings: Settings) -> Range | None:
    """Give the frequencies that count for a call with these drawn bounds, or `None` for all. NaN is an open side."""
    if bounds_hz is None or settings.preset == "paper" or np.isnan(bounds_hz).all():
        return None
    low, high = sorted(np.where(np.isnan(bounds_hz), (0, np.inf), bounds_hz).tolist())
    if high <= 0:  # what some programs write for "no bounds"
        return None
    assert settings.window_s, "settings must be resolved"
    # Some programs give the extremes of a contour, but the window spreads even a pure tone over four bins.
    shortfall = max(0, 4 / settings.window_s - (high - low))
    return max(0, low - shortfall / 2), high + shortfall / 2


def band_power(
    samples: np.ndarray, rate: float, settings: Settings, *, hop: int, box: Range | None = None
) -> np.ndarray:
    """Give the (frames, bands) power of whole windows, `hop` samples apart, from the frequencies within `box`."""
    size = frame_samples(rate, settings)[0]
    window, filters = _window_and_filters(rate, size, _bands(settings))
    if box:
        bins = np.arange(len(filters))
        within = (bins >= box[0] * size / rate - 1) & (bins <= box[1] * size / rate + 1)
        filters = filters * within[:, None]
    samples = np.ascontiguousarray(samples, np.float32)
    count = max(0, 1 + (len(samples) - size) // hop)
    frames = np.ndarray((count, size), np.float32, samples, strides=(4 * hop, 4))
    power = np.empty((count, filters.shape[1]), np.float32)
    step = max(1, 2**20 // size)  # a long call is transformed in parts, to bound memory
    for start in range(0, count, step):
        spectrum = scipy.fft.rfft(frames[start : start + step] * window)[:, : len(filters)]
        power[start : start + step] = (spectrum.real**2 + spectrum.imag**2) @ filters
    return power


def padded(samples: np.ndarray, count: int, context: Context = (), fade: int = 0) -> np.ndarray:
    """Put `count` zeros on each side, into which `fade` samples of the `context` (before, after) fade out.

    Cut off sharply, a loud background would be a click at every frequency.
    """
    lead, tail = np.zeros((2, count), np.float32)
    if context and fade:
        ramp = np.cos(np.arange(fade) * (np.pi / 2 / fade)) ** 2
        for padding, outwards in zip((lead[::-1], tail), (context[0][::-1], context[1]), strict=True):
            if len(outwards) >= fade:
                padding[:fade] = outwards[:fade] * ramp
    return np.concatenate([lead, samples, tail], dtype=np.float32)


def centred(samples: np.ndarray, context: Context) -> tuple[np.ndarray, Context]:
    """Take the call's mean from it and from its context, and scale all to the call's peak. Silence stays zero."""
    offset = samples.mean()
    peak = np.abs(samples - offset).max() or 1
    return (samples - offset) / peak, tuple(np.where(side != 0, (side - offset) / peak, 0) for side in context)


def filtered(samples: np.ndarray, rate: float, settings: Settings) -> np.ndarray:
    """Apply `bandpass_hz`, if it is set."""
    return bandpass(samples, rate, settings.bandpass_hz) if settings.bandpass_hz else samples


def context_power(sides: Context, rate: float, settings: Settings, *, box: Range | None = None) -> np.ndarray:
    """Give the (frames, bands) power of some stretches of sound, in frames that overlap by half."""
    size = frame_samples(rate, settings)[0]
    parts = [np.empty((0, _bands(settings)[2]), np.float32)]
    for side in sides:
        if len(side) >= size:
            sound = filtered(side - side.mean(), rate, settings)
            power = band_power(sound, rate, settings, hop=size // 2, box=box)
            # Digital silence says nothing about the background.
            starts = np.arange(len(power)) * (size // 2)
            nonzero = np.concatenate([[0], np.cumsum(side != 0)])
            parts.append(power[nonzero[starts + size] - nonzero[starts] > size // 2])
    return np.concatenate(parts)


def read_call(clips: Clips, index: int, settings: Settings) -> tuple[np.ndarray, float, Context]:
    """Read a call's samples, their rate, and what the recording holds just before and just after it."""
    assert settings.window_s, "settings must be resolved"
    samples, rate, start, stop = clips.with_margin(index, CONTEXT_WINDOWS * settings.window_s)
    return samples[start:stop], rate, (samples[:start], samples[stop:])


def _has_offset(samples: np.ndarray) -> bool:
    """Tell a recorder's DC offset, which all parts of a clip share, from the wandering mean of low sounds."""
    quarters = samples[: len(samples) // 4 * 4].reshape(4, -1).sum(axis=1)
    return bool(max(quarters.min(), -quarters.max()) > MIN_OFFSET * samples.std() * len(samples) / 4)


def _boxed_power(samples: np.ndarray, rate: float, settings: Settings, box: Range, context: Context) -> np.ndarray:
    """Give the power within the box and, outside it, no more than the background's."""
    size, hop = frame_samples(rate, settings)
    samples, context = centred(samples, context)
    sound = filtered(padded(samples, size // 2, context, size // 2), rate, settings)
    power, whole = (band_power(sound, rate, settings, hop=hop, box=each) for each in (box, None))
    noise = noise_power(whole[:: max(1, size // 2 // hop)], context_power(context, rate, settings), power.max())
    ceiling = np.minimum(2 * noise, power.max() / 100)  # another animal may drone on all the while
    return power + np.clip(whole - power, 0, ceiling)


def spectrogram(
    samples: np.ndarray, rate: float, settings: Settings, *, box_hz: Bounds = None, context: Context = ()
) -> np.ndarray:
    """Compute one call's spectrogram.

    Parameters
    ----------
    samples : (samples,) array
        It may be shorter than the window. A recorder's DC offset is removed, except under `preset="paper"`.
    rate : float
        In Hz.
    settings : Settings
        Resolved, such as `study.settings`.
    box_hz : (low, high), optional
        Sound outside these frequencies is lowered to the background, so that the box itself does not show.
    context : (before, after), optional
        The recording just before and just after the call, which shows that background.

    Returns
    -------
    (frames, bands) float32 array
        In dB, from `-settings.floor_db` to 0 at the call's loudest point.

    Examples
    --------
    >>> settings = Settings.of(preset="paper", fmax_hz=4000)
    >>> decibels = spectrogram(np.sin(np.arange(800)), 8000, settings)
    >>> decibels.shape, float(decibels.max())
    ((27, 40), 0.0)
    """
    box = box_of(box_hz, settings)
    if box:
        power = _boxed_power(samples, rate, settings, box, context)
    else:
        if settings.preset != "paper" and _has_offset(samples):
            samples = samples - samples.mean()  # against the padding's zeros, it would be a click at each end
        size, hop = frame_samples(rate, settings)
        samples = filtered(samples, rate, settings)
        # Scaling to a peak of 1 keeps the squares within float32, whatever the file's units.
        sound = padded(samples / (np.abs(samples).max() or 1), size // 2)
        power = band_power(sound, rate, settings, hop=hop)
    power /= power.max() or 1
    return 10 * np.log10(np.maximum(power, 10 ** (-settings.floor_db / 10)))


def spectrograms_of(clips: Clips, settings: Settings) -> Ragged:
    """Compute the spectrogram of each of `clips`, within its box. None depends on the others."""
    pictures = []
    for index, box_hz in enumerate(clips.boxes_hz):
        boxed = box_of(box_hz, settings)
        samples, rate, context = read_call(clips, index, settings) if boxed else (*clips[index], ())
        pictures.append(spectrogram(samples, rate, settings, box_hz=box_hz, context=context))
    return Ragged.of(pictures)
