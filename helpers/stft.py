"""From samples to power in frequency bands, with options in seconds and hertz so that sample rates may differ.

The result equals librosa's `melspectrogram`. It is computed here because librosa builds its filter bank anew for every
call, which takes longer than the transform itself, and loads a compiler that worker processes have no other use for.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from helpers.errors import CallmapError

# Slaney's mel scale, as in librosa: even steps up to a knee, and even ratios above it.
KNEE_HZ, MEL_HZ, MEL_LOG_STEP = 1000.0, 200 / 3, np.log(6.4) / 27
KNEE_MELS = KNEE_HZ / MEL_HZ

Sound = tuple[np.ndarray, float]  # (samples,) and their rate in Hz
Range = tuple[float, float]
Bounds = np.ndarray | Range | None  # the lowest and highest frequency drawn round a call, in Hz
Context = tuple[np.ndarray, ...]  # the samples just before a call and just after it, or neither


class Options(NamedTuple):
    """What `spectrograms.spectrogram` describes, as one value. The defaults are those of Thomas et al. (2022)."""

    fmax_hz: float
    fmin_hz: float = 0.0
    window_s: float = 0.03
    hop_s: float = 0.00375
    n_bands: int = 40
    scale: str = "mel"
    floor_db: float = 80.0
    bandpass_hz: Range | None = None


def mono(samples: np.ndarray) -> np.ndarray:
    """Give one channel's samples as floats, and refuse anything else."""
    samples = np.asarray(samples)
    if samples.ndim != 1 or not len(samples):
        raise CallmapError(
            f"A sound needs the shape (samples,), not {samples.shape}. Of several channels, take one: samples[:, 0]."
        )
    if not np.isfinite(samples).all():
        raise CallmapError("A sound has NaN or infinite samples. Leave it out.")
    return samples if samples.dtype in (np.float32, np.float64) else samples.astype(np.float32)


def _to_mels(hz: float) -> float:
    return hz / MEL_HZ if hz < KNEE_HZ else KNEE_MELS + np.log(hz / KNEE_HZ) / MEL_LOG_STEP


def band_edges(options: Options) -> np.ndarray:
    """Give (bands + 2,) frequencies in Hz. Each band rises from one, peaks at the next and ends at the third."""
    low, high = options.fmin_hz, options.fmax_hz
    if not 0 <= low < high:
        raise CallmapError(f"fmin_hz={low:g} is not below fmax_hz={high:g}. Lower the first or raise the second.")
    if options.scale == "linear":
        return np.linspace(low, high, options.n_bands + 2)
    if options.scale != "mel":
        raise CallmapError(f'scale={options.scale!r} is neither "mel" nor "linear".')
    mels = np.linspace(_to_mels(low), _to_mels(high), options.n_bands + 2)
    return np.where(mels < KNEE_MELS, mels * MEL_HZ, KNEE_HZ * np.exp(MEL_LOG_STEP * (mels - KNEE_MELS)))


def frame_samples(rate: float, options: Options) -> tuple[int, int]:
    """Give the window and the hop in samples at `rate` Hz."""
    for name, seconds, least in (("window_s", options.window_s, 4), ("hop_s", options.hop_s, 1)):
        if seconds * rate < least:
            raise CallmapError(f"{name}={seconds:g} is too short at {rate:g} Hz. Make it over {least / rate:.2g} s.")
    return int(options.window_s * rate), int(options.hop_s * rate)


@lru_cache(maxsize=64)
def _window_and_filters(rate: float, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Give the Hann window, and triangular filters of equal area for the bins up to the top of the band."""
    size, edges = frame_samples(rate, options)[0], band_edges(options)
    bins = np.fft.rfftfreq(size, 1 / rate)
    bins = bins[bins <= edges[-1]]
    filters = [np.interp(bins, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(len(edges) - 2)]
    return np.hanning(size + 1)[:-1].astype(np.float32), np.array(filters, dtype=np.float32).T


@lru_cache(maxsize=64)
def count_empty_bands(rate: float, options: Options) -> int:
    """Count the bands that hold no frequency that the window resolves at `rate` Hz."""
    return int((_window_and_filters(rate, options)[1].max(axis=0) == 0).sum())


def filtered(samples: np.ndarray, rate: float, band_hz: Range | None) -> np.ndarray:
    """Filter (samples,) with a fifth-order Butterworth, forwards and backwards so that nothing is delayed."""
    if band_hz is None:
        return samples
    from scipy import signal

    edges, kind = (band_hz, "bandpass") if band_hz[1] < rate / 2 else (band_hz[0], "highpass")
    sections = signal.butter(5, edges, kind, fs=rate, output="sos")
    return signal.sosfiltfilt(sections, samples, padlen=min(33, len(samples) - 1))


def box_of(bounds_hz: Bounds, window_s: float) -> Range | None:
    """Give the frequencies that count for a call with these drawn bounds, or `None` for all. NaN is an open side."""
    if bounds_hz is None or np.isnan(bounds_hz).all():
        return None
    low, high = sorted(np.where(np.isnan(bounds_hz), (0, np.inf), bounds_hz).tolist())
    if high <= 0:  # what some programs write for "no bounds"
        return None
    # Some programs give the extremes of a contour, but the window spreads even a pure tone over four bins.
    shortfall = max(0, 4 / window_s - (high - low))
    return max(0, low - shortfall / 2), high + shortfall / 2


def band_power(samples: np.ndarray, rate: float, options: Options, *, hop: int, box: Range | None = None) -> np.ndarray:
    """Give the (frames, bands) power of whole windows, `hop` samples apart, from the frequencies within `box`."""
    window, filters = _window_and_filters(rate, options)
    size = len(window)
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


def context_power(sides: Context, rate: float, options: Options, *, box: Range | None = None) -> np.ndarray:
    """Give the (frames, bands) power of some stretches of sound, in frames that overlap by half."""
    size = frame_samples(rate, options)[0]
    parts = [np.empty((0, options.n_bands), np.float32)]
    for side in sides:
        if len(side) >= size:
            sound = filtered(side - side.mean(), rate, options.bandpass_hz)
            power = band_power(sound, rate, options, hop=size // 2, box=box)
            # Digital silence says nothing about the background.
            starts = np.arange(len(power)) * (size // 2)
            nonzero = np.concatenate([[0], np.cumsum(side != 0)])
            parts.append(power[nonzero[starts + size] - nonzero[starts] > size // 2])
    return np.concatenate(parts)
