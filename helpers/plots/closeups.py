"""Sharp spectrograms for people to judge calls by. The analysis's own have too few bands for that."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

RANGE_DB = 60  # from a call's loudest point down to black
MARGIN = 0.25  # of the call's duration, on each side
MAX_MARGIN_S = 1.0
SPAN_DB = (20, 35)  # a frequency axis covers at least, and at most, this much below each call's strongest frequency
LOG_OCTAVES = 4  # a call this far below the top of a linear axis would be a smear at its foot


class Band(NamedTuple):
    """A frequency axis, linear or logarithmic."""

    low_hz: float
    high_hz: float
    log: bool = False

    @property
    def unit(self) -> str:
        """What the ticks are written in."""
        return "Hz" if self.high_hz < 2000 or (self.log and self.low_hz < 100) else "kHz"

    @property
    def unit_hz(self) -> int:
        """The size of `unit`."""
        return 1 if self.unit == "Hz" else 1000

    def __str__(self) -> str:
        low, high = (float(f"{hz / self.unit_hz:.2g}") for hz in self[:2])
        return f"{low:g} to {high:g} {self.unit}" + ", on a logarithmic axis" * self.log

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        """Give up to `most` round frequencies, each as its share of the height and its text in `unit`."""
        low, high = self.low_hz, self.high_hz
        if self.log:
            choices = [np.outer(10.0 ** np.arange(-1, 7), steps).ravel() for steps in ((1, 2, 5), (1, 3), (1,))]
        else:
            steps = 10 ** np.floor(np.log10((high - low) / most)) * np.array([1, 2, 5, 10])
            choices = [step * np.arange(low // step, high // step + 1) for step in steps]
        choices = [hz[(low <= hz) & (hz <= high)] for hz in choices]
        values = next((hz for hz in choices if len(hz) <= most), choices[-1])
        shares = np.log(values / low) / np.log(high / low) if self.log else (values - low) / (high - low)
        return [(float(share), f"{hz / self.unit_hz:g}") for share, hz in zip(shares, values, strict=True)]


@dataclass(frozen=True)
class CloseUp:
    """A call with the sound around it. Times count from the call's start, so it lasts from 0 to `duration_s`.

    Attributes
    ----------
    decibels : (frames, bins) float32 array
        From `-RANGE_DB` to 0, the call's loudest point. NaN above what the sample rate can hold.
    duration_s : float
    start_s, stop_s : float
        The edges of the picture. They stop short of the margin where the file does.
    band : Band
        The frequency axis.
    """

    decibels: np.ndarray
    duration_s: float
    start_s: float
    stop_s: float
    band: Band

    def __repr__(self) -> str:
        return f"<CloseUp of {self.duration_s:.3g} s, {self.band}>"


def sharp_spectrogram(
    samples: np.ndarray, rate: float, band: Band, shape: tuple[int, int], *, window_s: float | None = None
) -> np.ndarray:
    """Compute a spectrogram for the eye.

    Parameters
    ----------
    samples : (samples,) array
    rate : float
        In Hz.
    band : Band
        From the lower edge of the first bin to the upper edge of the last.
    shape : (int, int)
        Frames and bins. Where a pixel covers several, it takes the loudest, so that no click or whistle vanishes.
    window_s : float, optional
        By default `sharp_window` of the whole sound.

    Returns
    -------
    float32 array of `shape`
        In dB below its loudest point.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 1025 * np.arange(800) / 8000)
    >>> int(sharp_spectrogram(tone, 8000, Band(0, 4000), (10, 80))[5].argmax())  # bins of 50 Hz
    20
    """
    (frames, bins), (low_hz, high_hz, log) = shape, band
    window_s = window_s or sharp_window(len(samples) / rate, high_hz - low_hz)
    size = max(8, round(window_s * rate))
    per_frame = int(np.ceil(len(samples) / frames / (size / 2)))
    centres = (np.arange(frames * per_frame) + 0.5) * len(samples) / (frames * per_frame)
    centred = samples - np.mean(samples)
    padded = np.pad(centred / (np.abs(centred).max() or 1), (size // 2, size)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(padded, size)
    taper = np.hanning(size).astype(np.float32)

    edges_hz = (np.geomspace if log else np.linspace)(low_hz, high_hz, bins + 1)
    n_fft = scipy.fft.next_fast_len(int(np.clip(rate / np.diff(edges_hz)[0], size, 16 * size)), real=True)
    edges = np.round(edges_hz * n_fft / rate).astype(int).clip(max=n_fft // 2)
    parts = []
    for starts in np.array_split(centres.astype(int), 1 + len(centres) * n_fft // 2**21):  # bounds the memory
        spectrum = np.abs(scipy.fft.rfft(windows[starts] * taper, n_fft)[:, : edges[-1] + 1])
        parts.append(np.maximum.reduceat(spectrum, edges[:-1], axis=1))
    levels = np.concatenate(parts).reshape(frames, per_frame, bins).max(axis=1)
    return 20 * np.log10(np.maximum(levels / (levels.max() or 1), 1e-7))


def sharp_window(duration_s: float, bandwidth_hz: float) -> float:
    """Choose the window in seconds that blurs a picture of this extent about equally in time and in frequency."""
    return float(min(2 * np.sqrt(duration_s / bandwidth_hz), 256 / bandwidth_hz))


def _extent(samples: np.ndarray, rate: float, limits_hz: tuple[float, float]) -> tuple[float, float, float, float]:
    """Give a call's lowest and highest frequency, and those below which 10% and 90% of its energy lie."""
    size = min(len(samples), int(rate))
    frames = np.resize(samples - np.mean(samples), (-(-len(samples) // size), size)) * np.hanning(size + 2)[1:-1] ** 0.5
    size = max(size, 256)
    power, hz = (np.abs(scipy.fft.rfft(frames, size)) ** 2).sum(axis=0) + 1e-30, np.fft.rfftfreq(size, 1 / rate)
    first, last = np.searchsorted(hz, limits_hz).clip(1, [len(hz) - 1, len(hz)])
    last = max(last, first + 1)
    starts = np.unique(np.geomspace(first, last, 60).round().astype(int))
    energy = np.add.reduceat(power[:last], starts[:-1])
    decibels, edges = 10 * np.log10(energy / np.diff(starts)), (starts - 0.5) * hz[1]
    background = np.median(np.repeat(decibels, np.diff(starts)))
    loud = decibels >= np.clip(background + 6, decibels.max() - SPAN_DB[1], decibels.max() - SPAN_DB[0])
    # A faint, broad call beside a loud rumble is weak at each frequency, but not in all.
    loud |= (decibels > background + 6) & (energy > energy.max() / 10 ** (SPAN_DB[1] / 10))
    tenth, most = np.interp([0.1, 0.9], np.cumsum([0, *energy * loud]) / energy[loud].sum(), edges)
    return edges[:-1][loud][0], edges[1:][loud][-1], tenth, most


def fit_band(sounds: Iterable[tuple[np.ndarray, float]], *, limits_hz: tuple[float, float] = (0, np.inf)) -> Band:
    """Fit one frequency axis to some calls. It is logarithmic if a linear one would flatten the lowest of them.

    Parameters
    ----------
    sounds : list of (samples, rate)
    limits_hz : (float, float)
        Sound outside these frequencies is ignored.

    Returns
    -------
    Band

    Examples
    --------
    >>> rumble, squeak = (np.sin(2 * np.pi * hz * np.arange(16000) / 16000) for hz in (40, 4000))
    >>> fit_band([(rumble, 16000)]).high_hz < 100, fit_band([(rumble, 16000), (squeak, 16000)]).log
    (True, True)
    """
    extents = np.array([(*_extent(samples, rate, limits_hz), rate / 2) for samples, rate in sounds])
    (low, _, tenth, most, _), (_, high, _, _, nyquist) = extents.min(axis=0), extents.max(axis=0)
    log, spare = bool(high > most * 2**LOG_OCTAVES), max(0.15 * (high - low), 0.1 * high)
    low = tenth / 2 if log else low - spare if low > 0.3 * high else 0
    high = min(high + spare, nyquist, limits_hz[1])
    return Band(float(min(max(low, limits_hz[0]), 0.9 * high)), float(high), log)


def close_up(
    samples: np.ndarray,
    rate: float,
    start: int = 0,
    stop: int | None = None,
    *,
    band: Band,
    shape: tuple[int, int] = (320, 256),
    detail_s: float | None = None,
) -> CloseUp:
    """Compute a sharp spectrogram of the call `samples[start:stop]` and the sound around it, of `shape` pixels.

    It is as sharp in time as suits a picture of `detail_s` seconds; by default, of the whole sound.
    """
    stop = len(samples) if stop is None else stop
    samples = np.nan_to_num(samples, posinf=0, neginf=0)  # only the call itself has been checked
    low_hz, high_hz, log = band
    # On a logarithmic axis, the height of a pixel in hertz depends on where the call lies.
    height_hz = _extent(samples[start:stop], rate, band[:2])[3] * np.log(high_hz / low_hz) if log else high_hz - low_hz
    window_s = sharp_window(detail_s or len(samples) / rate, height_hz)
    decibels = sharp_spectrogram(samples, rate, band, shape, window_s=window_s)
    # A louder neighbour must not dim the call.
    first, last = (len(decibels) * sample // len(samples) for sample in (start, stop))
    decibels = np.clip(decibels - decibels[first : last + 1].max(), -RANGE_DB, 0)
    decibels[:, (np.geomspace if log else np.linspace)(low_hz, high_hz, shape[1] + 1)[:-1] > rate / 2] = np.nan
    return CloseUp(decibels, (stop - start) / rate, -start / rate, (len(samples) - start) / rate, band)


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
