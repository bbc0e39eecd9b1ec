"""Sharp spectrograms for people to judge calls by. The analysis's own have too few bands for that."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft

from helpers.errors import CallmapError

RANGE_DB = 60  # from a call's loudest point down to black
MARGIN = 0.25  # of the call's duration, on each side
MAX_MARGIN_S = 1.0
# Evenly spaced colours of matplotlib's magma. Importing matplotlib for them would delay the explorer's start.
_MAGMA_HEX = "000004 0c0926 221150 400f74 5f187f 7b2382 982d80 b73779 d3436e eb5760 f8765c fd9a6a febb81 fddc9e fcfdbf"
_MAGMA = np.array([list(bytes.fromhex(colour)) for colour in _MAGMA_HEX.split()])


@dataclass(frozen=True)
class CloseUp:
    """A call with the sound around it. Times count from the call's start, so it lasts from 0 to `duration_s`.

    Attributes
    ----------
    decibels : (frames, bins) float32 array
        From `-RANGE_DB` to 0, the call's loudest point. The bins are evenly spaced.
    duration_s : float
    start_s, stop_s : float
        The edges of the picture. They stop short of the margin where the file does.
    low_hz, high_hz : float
    """

    decibels: np.ndarray
    duration_s: float
    start_s: float
    stop_s: float
    low_hz: float
    high_hz: float

    def __repr__(self) -> str:
        return f"<CloseUp of {self.duration_s:.3g} s, {self.low_hz:.0f} to {self.high_hz:.0f} Hz>"

    def image(self, kind: str = "jpeg") -> bytes:
        """Paint the spectrogram, without axes or marks, as "jpeg" or "png"."""
        from PIL import Image

        levels = np.linspace(0, 255, len(_MAGMA))
        table = np.stack([np.interp(np.arange(256), levels, channel) for channel in _MAGMA.T], axis=1).astype(np.uint8)
        pixels = table[np.interp(self.decibels.T[::-1], (-RANGE_DB, 0), (0, 255)).astype(int)]
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, kind, quality=88)
        return buffer.getvalue()


def sharp_spectrogram(
    samples: np.ndarray,
    rate: float,
    *,
    band_hz: tuple[float, float],
    window_s: float | None = None,
    shape: tuple[int, int] = (320, 256),
) -> np.ndarray:
    """Compute a spectrogram for the eye, on a linear frequency axis.

    Parameters
    ----------
    samples : (samples,) array
    rate : float
        In Hz.
    band_hz : (float, float)
        The lower edge of the first bin and the upper edge of the last.
    window_s : float, optional
        By default `sharp_window` of the whole sound.
    shape : (int, int)
        Frames and bins. Where a pixel covers several, it takes the loudest, so that no click or whistle vanishes.

    Returns
    -------
    float32 array of `shape`
        In dB below its loudest point.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 1025 * np.arange(800) / 8000)
    >>> int(sharp_spectrogram(tone, 8000, band_hz=(0, 4000), shape=(10, 80))[5].argmax())  # bins of 50 Hz
    20
    """
    (frames, bins), (low_hz, high_hz) = shape, band_hz
    window_s = window_s or sharp_window(len(samples) / rate, high_hz - low_hz)
    size = max(8, round(window_s * rate))
    per_frame = int(np.ceil(len(samples) / frames / (size / 2)))
    centres = (np.arange(frames * per_frame) + 0.5) * len(samples) / (frames * per_frame)
    centred = samples - np.mean(samples)
    padded = np.pad(centred / (np.abs(centred).max() or 1), (size // 2, size)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(padded, size)
    taper = np.hanning(size).astype(np.float32)

    n_fft = scipy.fft.next_fast_len(max(size, int(np.ceil(bins * rate / (high_hz - low_hz)))), real=True)
    edges = np.round(np.linspace(low_hz, high_hz, bins + 1) * n_fft / rate).astype(int).clip(max=n_fft // 2)
    parts = []
    for starts in np.array_split(centres.astype(int), 1 + len(centres) * n_fft // 2**21):  # bounds the memory
        spectrum = np.abs(scipy.fft.rfft(windows[starts] * taper, n_fft)[:, : edges[-1] + 1])
        parts.append(np.maximum.reduceat(spectrum, edges[:-1], axis=1))
    levels = np.concatenate(parts).reshape(frames, per_frame, bins).max(axis=1)
    return 20 * np.log10(np.maximum(levels / (levels.max() or 1), 1e-7))


def sharp_window(duration_s: float, bandwidth_hz: float) -> float:
    """Choose the window in seconds that blurs a picture of this extent about equally in time and in frequency."""
    return float(min(2 * np.sqrt(duration_s / bandwidth_hz), 256 / bandwidth_hz))


def close_up(study: Any, call: int, *, margin_s: float | None = None, shape: tuple[int, int] = (320, 256)) -> CloseUp:
    """Compute a sharp spectrogram of one call and the sound around it, over the study's band.

    Parameters
    ----------
    study : Study or Projection
    call : int
        A row of `study.calls`.
    margin_s : float, optional
        Seconds of the recording to show on each side; by default a quarter of the call's duration.
    shape : (int, int)
        Frames and bins.

    Returns
    -------
    CloseUp
    """
    check_call(study, call)
    if margin_s is None:
        margin_s = margin_for(study.calls["duration_s"].iat[call])
    samples, rate, start, stop = study.clips.with_margin(int(call), margin_s)
    samples = np.nan_to_num(samples, posinf=0, neginf=0)  # only the call itself has been checked
    low_hz, high_hz = study.settings.fmin_hz, min(study.settings.fmax_hz, rate / 2)
    duration_s = (stop - start) / rate
    window_s = sharp_window(duration_s + 2 * margin_s, high_hz - low_hz)
    decibels = sharp_spectrogram(samples, rate, band_hz=(low_hz, high_hz), window_s=window_s, shape=shape)
    # A louder neighbour must not dim the call.
    first, last = (len(decibels) * sample // len(samples) for sample in (start, stop))
    decibels = np.clip(decibels - decibels[first : last + 1].max(), -RANGE_DB, 0)
    return CloseUp(decibels, duration_s, -start / rate, (len(samples) - start) / rate, low_hz, high_hz)


def margin_for(duration_s: float, span_s: float = 0.0) -> float:
    """Give the seconds to show on each side of a call, in a picture that has room for a call of `span_s`."""
    span_s = max(span_s, duration_s)
    return float(min(MARGIN * span_s, MAX_MARGIN_S) + (span_s - duration_s) / 2)


def common_spans(durations_s: Any) -> np.ndarray:
    """Give the seconds to leave for each of some calls that are shown side by side, shape (calls,).

    They share one time scale, except that a very long call keeps its own and does not shrink the rest to slivers.
    """
    durations = np.asarray(durations_s, dtype=float)
    return np.maximum(durations, durations[durations <= 3 * np.median(durations)].max())


def check_call(study: Any, call: int) -> None:
    """Refuse a row that a study does not have."""
    if not 0 <= call < len(study.calls):
        raise CallmapError(f"There is no call {call}. This study's calls are numbered 0 to {len(study.calls) - 1}.")
