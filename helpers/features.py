"""Classic acoustic measurements of calls: duration, spectrum, pitch (F0), harmonic clarity and signal-to-noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import fft

from helpers import measures
from helpers.background import without_silence
from helpers.errors import CallmapError
from helpers.spectrograms import choose_settings
from helpers.stft import Range, Sound, mono

if TYPE_CHECKING:  # worker processes start sooner without it
    import pandas as pd

MAP_COLUMNS = (
    "duration_99_s",
    "cpp_db",
    "centroid_hz",
    "peak_hz",
    "bandwidth_hz",
    "f0_mean_hz",
    "f0_start_hz",
    "f0_mid_hz",
    "f0_end_hz",
    "f0_change_hz",
)
MIN_SNR_DB = 10.0  # The filter of Thomas et al. (2022).
NOISE_S = 0.02
MAX_SNR_DB = 100.0

OVERSAMPLING = 4  # Samples to a cycle at the top of the band. With fewer, autocorrelation peaks fall between them.
SPECTRUM_LAGS = 1024
FRAME_PERIODS = 4
MAX_FRAMES = 100
CANDIDATES = 20
OCTAVE_COST, JUMP_COST, LEAP_COST = 0.06, 0.8, 0.5
NOISE_FLOOR = 6  # Times a frame's median power, which noise passes in one bin of 64.
RANGE_CALLS = 200
TINY = 1e-30


@dataclass(frozen=True)
class Pitch:
    """A call's F0 contour: the frames that are loud and periodic for that call, in order."""

    times_s: np.ndarray
    f0_hz: np.ndarray
    periodicity: float  # Near 1 for a clear tone or harmonic stack; below about 0.5 the contour is a guess.


def _within(band_hz: Range, box_hz: Range | None) -> Range:
    """Give the part of the band that lies in a call's box."""
    return band_hz if box_hz is None else (max(band_hz[0], box_hz[0]), min(band_hz[1], box_hz[1]))


def _in_band(samples: np.ndarray, rate: float, band_hz: Range, box_hz: Range | None) -> tuple[np.ndarray, float]:
    """Keep only the band and box, at a rate that depends on the band alone, so that the file's own leaves no trace."""
    low, high = _within(band_hz, box_hz)
    size = fft.next_fast_len(len(samples) + len(samples) // 4 + 16, real=True)
    spectrum = fft.rfft(samples - samples.mean(dtype=np.float64), size, norm="forward")
    hz = fft.rfftfreq(size, 1 / rate)
    spectrum[(hz < low) | (hz > high)] = 0
    new_size = max(2, round(size * OVERSAMPLING * band_hz[1] / rate))
    resampled = fft.irfft(spectrum, new_size, norm="forward")
    return resampled[: max(1, round(len(samples) * new_size / size))], rate * new_size / size


def _energy_span(sound: np.ndarray) -> tuple[int, int]:
    """Find the samples between which 99% of the energy lies."""
    energy = np.cumsum(sound**2)
    start, last = np.searchsorted(energy, np.array([0.005, 0.995]) * energy[-1])
    return int(start), int(last) + 1


def _spectrum(sound: np.ndarray, rate: float, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a whole call's frequencies and power, smoothed the less the more `lags`: a raw peak is chance."""
    size = fft.next_fast_len(len(sound) + 2 * lags, real=True)
    correlation = fft.irfft(np.abs(fft.rfft(sound, size)) ** 2, size)[:lags]
    # Fading out the autocorrelation smooths the spectrum, and puts calls of any length on the same frequencies.
    correlation *= np.exp(-16 * np.linspace(0, 1, lags) ** 2)
    power = fft.hfft(correlation, 8 * lags)[: 4 * lags + 1]
    return np.linspace(0, rate / 2, len(power)), np.maximum(power, TINY)


def _frames(
    sound: np.ndarray, rate: float, f0_min_hz: float, span: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the times (s), power spectra (frames, bins) and window of frames spread over a `span` of samples."""
    length = 2 * round(FRAME_PERIODS * rate / f0_min_hz / 2)
    start, stop = span
    count = int(np.clip(6 * (stop - start) / length, 10, MAX_FRAMES))
    centres = np.linspace(start, stop - 1, count).astype(int)
    window = np.hanning(length)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, length // 2), length)[centres] * window
    # Padded beyond the longest period, so that the autocorrelation does not wrap round.
    spectra = fft.rfft(frames.astype(np.float32), 1 << int(1.5 * length).bit_length())
    return centres / rate, spectra.real**2 + spectra.imag**2 + TINY, window


def _smoothest_path(octaves: np.ndarray, merits: np.ndarray) -> np.ndarray:
    """Choose one of each frame's candidates (frames, candidates), trading their merit against jumps in pitch."""
    steps = np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    jumps = JUMP_COST * steps + LEAP_COST * np.clip((steps - 0.35) / 0.4, 0, 1)  # a leap costs more than a glide
    total, origins = merits[0], []
    for merit, jump in zip(merits[1:], jumps, strict=True):
        ways = total - jump
        origins.append(ways.argmax(axis=1))
        total = merit + ways.max(axis=1)
    path = [total.argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def _lags(rate: float, f0_range_hz: Range) -> np.ndarray:
    return np.arange(max(2, int(rate / f0_range_hz[1])), int(rate / f0_range_hz[0]) + 2)


def _autocorrelation(power: np.ndarray, window: np.ndarray, count: int) -> np.ndarray:
    """Give the first `count` lags of each frame's autocorrelation, corrected for the window's own (Boersma 1993)."""
    correlation = fft.irfft(power)[:, :count]
    taper = fft.irfft(np.abs(fft.rfft(window, 2 * (power.shape[1] - 1))) ** 2)[:count]
    return correlation / correlation[:, :1] * (taper[0] / taper)


def _main_runs(octaves: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Mark the frames to keep. A faint stretch that only a leap joins to the rest is an echo, a click or an error."""
    runs = np.cumsum(np.abs(np.diff(octaves, prepend=octaves[0])) > 0.5)
    totals = np.bincount(runs, energy)
    return totals[runs] >= 0.2 * totals.max()


def _between_lags(correlation: np.ndarray, lags: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Read (frames, lags) values a fraction `shift` past each of `lags`, on the parabola through three."""
    before, here, after = correlation[:, lags - 1], correlation[:, lags], correlation[:, lags + 1]
    return here + shift * (after - before) / 2 + shift**2 * (before - 2 * here + after) / 2


def _track(
    times_s: np.ndarray, power: np.ndarray, window: np.ndarray, rate: float, band_hz: Range, f0_range_hz: Range
) -> Pitch:
    """Follow the pitch through the peaks of each frame's autocorrelation."""
    lags, hz = _lags(rate, f0_range_hz), np.linspace(0, rate / 2, power.shape[1])
    # Rumble below the lowest pitch would look periodic at every lag.
    power = np.where(hz < 0.7 * f0_range_hz[0], 0, power)
    energy = power.sum(axis=1)
    # Noise that fills a band has a period of its own, which can halve a whistle's pitch. So only peaks choose.
    low, high = np.searchsorted(hz, band_hz)
    floor = NOISE_FLOOR * np.median(power[:, min(low, high - 1) : high], axis=1, keepdims=True)
    peaks = np.maximum(power - np.minimum(floor, power.max(axis=1, keepdims=True) / 4), TINY)
    # In a compressed spectrum faint harmonics have a say, so one loud harmonic does not pass for the pitch.
    whole, clean, compressed = (_autocorrelation(each, window, lags[-1] + 2) for each in (power, peaks, np.sqrt(peaks)))

    before, here, after = clean[:, lags - 1], clean[:, lags], clean[:, lags + 1]
    is_peak = (here > before) & (here >= after)
    shift = np.divide(after - before, 2 * (2 * here - before - after), out=np.zeros_like(here), where=is_peak)
    octaves = np.log2(rate / (lags + shift))
    strength, *votes = (np.minimum(_between_lags(each, lags, shift), 1) for each in (whole, clean, compressed))
    strength = np.where(is_peak, strength, 0)
    # Whatever repeats every period also repeats every two, so the higher pitch wins a near tie.
    merits = np.where(is_peak, sum(votes) / 2, -1) + OCTAVE_COST * octaves
    merits *= (energy[:, None] / energy.max()) ** 0.25  # quiet frames follow the loud ones
    rows = np.arange(len(power))
    best = np.argsort(-merits, axis=1)[:, :CANDIDATES]
    chosen = best[rows, _smoothest_path(octaves[rows[:, None], best], merits[rows[:, None], best])]

    strength, octaves = np.maximum(strength[rows, chosen], 0), octaves[rows, chosen]
    loud = energy >= 0.01 * energy.max()
    voiced = np.flatnonzero(loud & (strength >= 0.6 * strength[loud].max()))
    voiced = voiced[_main_runs(octaves[voiced], energy[voiced])]
    f0_hz = np.clip(2 ** octaves[voiced], *f0_range_hz)
    return Pitch(times_s[voiced], f0_hz, float(np.average(strength, weights=energy)))


def _cepstral_peak_prominence(power: np.ndarray, rate: float, band_hz: Range, f0_range_hz: Range) -> float:
    """Measure how far, in dB, the cepstrum's peak rises above its trend line (Hillenbrand et al. 1994)."""
    hz = np.linspace(0, rate / 2, power.shape[1])
    inside = (hz >= band_hz[0]) & (hz <= band_hz[1])
    db = 10 * np.log10(power + 1e-6 * power.max(axis=1, keepdims=True))
    ripple = (db - db[:, inside].mean(axis=1, keepdims=True)) * inside
    lags = _lags(rate, f0_range_hz)
    # The magnitude of the one-sided transform, which does not depend on where the samples fall.
    cepstrum = 20 * np.log10(np.abs(fft.rfft(ripple, 2 * (len(hz) - 1))[:, lags]) + TINY)
    slope, intercept = np.polyfit(lags, cepstrum.T, 1)
    prominence = (cepstrum - slope[:, None] * lags - intercept[:, None]).max(axis=1)
    return float(np.average(prominence, weights=power.sum(axis=1)))


def _quietest(sound: np.ndarray, length: int) -> float:
    """Find the lowest mean square of any `length` samples in a row."""
    energy = np.concatenate([[0], np.cumsum(sound**2)])
    length = int(np.clip(length, 1, len(sound)))
    return float((energy[length:] - energy[:-length]).min() / length)


def pitch(
    samples: np.ndarray, rate: float, *, band_hz: Range, f0_range_hz: Range, box_hz: Range | None = None
) -> Pitch:
    """Track the F0 of one call.

    Parameters
    ----------
    samples : (samples,) array
    rate : float
        In Hz.
    band_hz : (low, high)
        Only this sound is heard.
    f0_range_hz : (low, high)
        Where the pitch is sought.
    box_hz : (low, high), optional
        Narrows the band for this call.

    Returns
    -------
    Pitch
    """
    sound, rate = _in_band(mono(samples), rate, band_hz, box_hz)
    times_s, power, window = _frames(sound, rate, f0_range_hz[0], _energy_span(sound))
    return _track(times_s, power, window, rate, _within(band_hz, box_hz), f0_range_hz)


def measure(
    samples: np.ndarray,
    rate: float,
    *,
    band_hz: Range,
    f0_range_hz: Range,
    box_hz: Range | None = None,
    context: tuple[np.ndarray, ...] = (),
) -> dict[str, Any]:
    """Measure one call.

    Parameters
    ----------
    samples, rate, band_hz, f0_range_hz, box_hz
        As for `pitch`.
    context : tuple of (samples,) arrays, optional
        The recording just before and just after the call, for its signal-to-noise ratio.

    Returns
    -------
    dict
        By names that end in their units. docs/method.md defines each.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 500 * np.arange(1600) / 8000)
    >>> round(measure(tone, 8000, band_hz=(100, 4000), f0_range_hz=(200, 2000))["peak_hz"])
    500
    """
    samples = without_silence(mono(samples))
    context = tuple(without_silence(side) for side in context if side.any())
    sound, new_rate = _in_band(samples, rate, band_hz, box_hz)
    start, stop = _energy_span(sound)
    times_s, power, window = _frames(sound, new_rate, f0_range_hz[0], (start, stop))

    contour = _track(times_s, power, window, new_rate, _within(band_hz, box_hz), f0_range_hz)
    f0, tenth = contour.f0_hz, max(1, len(contour.f0_hz) // 10)
    middle = (len(f0) - tenth) // 2
    first, mid, last = np.median(f0[:tenth]), np.median(f0[middle : len(f0) - middle]), np.median(f0[-tenth:])

    with_background = power
    if box_hz:
        # The cepstrum would see a box's edges, so what lies outside is kept, up to the level of the noise inside.
        whole = _in_band(samples, rate, band_hz, None)[0]
        outside = _frames(whole - sound, new_rate, f0_range_hz[0], (start, stop))[1]
        hz = np.linspace(0, new_rate / 2, power.shape[1])
        low, high = np.searchsorted(hz, _within(band_hz, box_hz))
        inside = power[:, low:high] if low < high else power
        with_background = power + np.minimum(outside, 4 * np.median(inside, axis=1, keepdims=True))

    surrounded = any(len(side) >= NOISE_S * rate for side in context)
    quiet_s = NOISE_S if surrounded else len(samples) / rate / 20
    sides = [_in_band(side, rate, band_hz, box_hz)[0] for side in context if len(side) >= quiet_s * rate]
    noise = min(_quietest(part, round(quiet_s * new_rate)) for part in (sides if surrounded else [sound, *sides]))
    snr_db = 10 * np.log10((np.mean(sound[start:stop] ** 2) + TINY) / (noise + TINY))
    # The spectrum is smoothed over 1% of the band, or less if that would blur the lowest pitch.
    lags = max(SPECTRUM_LAGS, round(FRAME_PERIODS * OVERSAMPLING * band_hz[1] / f0_range_hz[0]))
    found = {
        "duration_99_s": (stop - start) / new_rate,
        "cpp_db": _cepstral_peak_prominence(with_background, new_rate, band_hz, f0_range_hz),
        "f0_mean_hz": f0.mean(),
        "f0_start_hz": first,
        "f0_mid_hz": mid,
        "f0_end_hz": last,
        "f0_change_hz": last - first,
        "f0_lowest_hz": f0.min(),
        "f0_highest_hz": f0.max(),
        "periodicity": contour.periodicity,
        "snr_db": min(snr_db, MAX_SNR_DB),
        "noise_from": "surroundings" if surrounded else "clip",
        **measures.of_spectrum(*_spectrum(sound, new_rate, lags), band_hz),
        **measures.of_envelope(sound[start:stop], new_rate),
        **measures.of_ridge(power, new_rate),
    }
    return dict.fromkeys(MAP_COLUMNS) | found  # the paper's ten come first


def above_hum(band_hz: Range, f0_min_hz: float | None) -> Range:
    """Leave out of a band what lies far below the lowest pitch: hum and wind, which would pass for the call's peak."""
    return max(band_hz[0], (f0_min_hz or 0) / 2), band_hz[1]


def f0_range(
    sounds: Sequence[Sound],
    *,
    band_hz: Range,
    window_s: float,
    f0_min_hz: float | None = None,
    f0_max_hz: float | None = None,
    boxes_hz: Sequence[Range | None] | None = None,
) -> Range:
    """Find the range of pitch from a first, wide search of a sample of calls. A bound that is given is kept."""
    # The fundamental may be too weak to be in the band, but three periods must fit the window. Long calls' windows
    # are a small part of them, so within the band their pitch is sought lower.
    lowest = np.clip(band_hz[0], 3 / window_s / max(1, window_s / 0.03), 3 / window_s)
    widest = min(float(f"{max(lowest, band_hz[0] / 4):.3g}"), (f0_max_hz or band_hz[1]) / 4)
    low, high = f0_min_hz or widest, f0_max_hz or band_hz[1]
    if not band_hz[1] / 5000 <= low < high <= band_hz[1]:
        raise CallmapError(
            f"The pitch range f0_min_hz={low:g} to f0_max_hz={high:g} is impossible. It must rise, and lie between "
            f"{band_hz[1] / 5000:g} Hz and the top of the band, {band_hz[1]:g} Hz."
        )
    if f0_min_hz and f0_max_hz:
        return low, high
    contours = [
        pitch(*sounds[i], band_hz=band_hz, f0_range_hz=(low, high), box_hz=boxes_hz[i] if boxes_hz else None)
        for i in np.unique(np.linspace(0, len(sounds) - 1, RANGE_CALLS).astype(int))
    ]
    clear = np.median([contour.periodicity for contour in contours])
    found = [np.median(contour.f0_hz) for contour in contours if contour.periodicity >= min(clear, 0.6)]
    return (
        f0_min_hz or max(low, float(f"{np.percentile(found, 5) / 2:.2g}")),
        f0_max_hz or min(high, float(f"{np.percentile(found, 95) * 2:.2g}")),
    )


def acoustic_features(
    sounds: Sequence[Sound], *, band_hz: Range | None = None, f0_range_hz: Range | None = None
) -> "pd.DataFrame":
    """Measure some calls.

    Parameters
    ----------
    sounds : sequence of (samples, rate)
        A clip of each call.
    band_hz, f0_range_hz : (low, high), optional
        The sound that is heard, and where its pitch is sought. By default they are worked out from the sounds, so give
        both to measure later calls alike. The table's `attrs` holds those that were used.

    Returns
    -------
    DataFrame
        A row for each call, with the columns of `measure`, none of them ever NaN. `MAP_COLUMNS` are the paper's ten.
    """
    import pandas as pd

    low, high = band_hz or (None, None)
    chosen = choose_settings(sounds, fmin_hz=low, fmax_hz=high)
    band_hz, (low, high) = (chosen["fmin_hz"], chosen["fmax_hz"]), f0_range_hz or (None, None)
    f0_range_hz = f0_range(sounds, band_hz=band_hz, window_s=chosen["window_s"], f0_min_hz=low, f0_max_hz=high)
    band_hz = above_hum(band_hz, f0_range_hz[0])
    table = pd.DataFrame([measure(*sound, band_hz=band_hz, f0_range_hz=f0_range_hz) for sound in sounds])
    table.attrs = {"band_hz": band_hz, "f0_range_hz": f0_range_hz}
    return table
