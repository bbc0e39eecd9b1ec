"""Choosing the window, hop and frequency band from the audio. docs/method.md gives the rules in words."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.fft

from helpers.background import separate, without_silence
from helpers.errors import CallmapError
from helpers.stft import Options, Range, Sound, band_edges, box_of, count_empty_bands, frame_samples

if TYPE_CHECKING:  # worker processes start sooner without it
    import pandas as pd

CHOSEN = ("window_s", "hop_s", "fmin_hz", "fmax_hz", "n_bands")
SAMPLE_CALLS = 400
TRIMMED_CALLS = 150
STRAY_SHARE = 0.1
MAX_CALL_FRAMES = 500_000
MAX_STUDY_VALUES = 10**10

_STEPS_PER_OCTAVE = 12
_EDGES_HZ = 2 ** np.arange(0, 26, 1 / _STEPS_PER_OCTAVE)
_CENTRES_HZ = np.sqrt(_EDGES_HZ[1:] * _EDGES_HZ[:-1])
_WIND_HZ = 150
_INAUDIBLE = 1e-10  # of a clip's peak; below it there is only rounding
_TOGETHER = 0.8  # a correlation over time


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _power_between(sounds: np.ndarray, rate: float) -> np.ndarray:
    """Give the power of (n, samples) tapered sounds between neighbouring `_EDGES_HZ`, shape (n, steps)."""
    size = scipy.fft.next_fast_len(sounds.shape[1], real=True)
    below = np.cumsum(np.abs(scipy.fft.rfft(sounds, size)) ** 2, axis=1)
    return np.diff([np.interp(_EDGES_HZ, (np.arange(len(row)) + 0.5) * rate / size, row) for row in below])


def _density(samples: np.ndarray, rate: float) -> np.ndarray:
    """Give a call's share of power per hertz at `_CENTRES_HZ`, smoothed over a quarter octave; NaN out of reach."""
    # The taper keeps loud wind from leaking upwards; it is flat in the middle because many calls peak early.
    taper = np.sin(np.pi / 2 * np.minimum(1, 4 - 4 * np.abs(np.linspace(-1, 1, len(samples) + 2)[1:-1]))) ** 2
    power = _power_between(((samples - samples.mean()) * taper)[None], rate)[0]
    density = np.convolve(power / (power.sum() or 1) / np.diff(_EDGES_HZ), np.ones(3) / 3, "same")
    return np.where(rate / 2 >= _CENTRES_HZ * 1.1, density + _INAUDIBLE * (density.max() or 1), np.nan)


def _over_time(samples: np.ndarray, rate: float) -> np.ndarray:
    """Give the power at `_CENTRES_HZ` in stretches of an eighth of a clip, shape (15, steps)."""
    samples = without_silence(samples)
    size = max(1, len(samples) // 8)
    starts = np.linspace(0, len(samples) - size, 15).astype(int)
    stretches = np.lib.stride_tricks.sliding_window_view(samples - samples.mean(), size)[starts]
    power = _power_between(stretches * np.hanning(size), rate)
    return power + _INAUDIBLE * (power.max() or 1)


def _dip_hz(densities: np.ndarray, duration_s: float) -> float:
    """Find the first dip between a low hump, which may be wind, and sound further up. 0 if there is none."""
    level = 10 * np.log10(np.nan_to_num(densities).mean(axis=0) + 1e-20)
    # Short calls cannot be as low as long ones, so wind is looked for further up.
    reach_hz = max(2 * _WIND_HZ, 40 / duration_s)
    hump = int(np.argmax(level[_CENTRES_HZ <= _WIND_HZ]))
    rise = level[hump:] - np.minimum.accumulate(level[hump:])
    above = np.flatnonzero((rise > 3) & (_CENTRES_HZ[hump:] > _WIND_HZ))
    return min(_CENTRES_HZ[hump + np.argmin(level[hump : hump + above[0]])], reach_hz) if len(above) else 0.0


def _swell(power: np.ndarray) -> np.ndarray:
    return power.max(axis=0) / power.min(axis=0)


def _goes_with_call(density: np.ndarray, over_time: np.ndarray, dip_hz: float) -> int:
    """Say whether a clip's sound below the dip comes and goes with the call (1), or would half a clip later (-1)."""
    dip = np.searchsorted(_CENTRES_HZ, dip_hz)
    low, above = over_time[:, :dip].sum(axis=1), over_time[:, dip:]
    # Wind fades with frequency and swells everywhere at once. What stands out from that, in either way, is a call.
    octave = np.arange(above.shape[1]) // _STEPS_PER_OCTAVE
    swells = _swell(above @ (octave[:, None] == np.unique(octave)))[octave]
    call = (density[dip:] > 4 * np.minimum.accumulate(density[dip:])) | (swells > max(2 * _swell(low), 4))
    high = above[:, call].sum(axis=1)
    if not call.any() or (_swell(high) < 2 and _swell(low) > 10):
        return 1  # nothing above comes and goes, so the low sound is the call
    with np.errstate(invalid="ignore"):  # a sound that never changes has no correlation
        real, shifted = np.corrcoef(np.sqrt([high, low, np.roll(low, len(low) // 2)]))[0, 1:] > _TOGETHER
    return int(real) - int(shifted)


def _edges_hz(density: np.ndarray, lowest_hz: float) -> tuple[float, ...]:
    known = np.isfinite(density) & (lowest_hz <= _CENTRES_HZ)
    if not known.any():
        return (np.nan,) * 3
    hz, level = _CENTRES_HZ[known], 10 * np.log10(density[known])
    floor = np.quantile(level, 0.25, weights=hz, method="inverted_cdf")
    sound = hz[level >= max(level.max() - 25, min(floor + 8, level.max() - 6))]
    return sound[0], hz[level.argmax()], sound[-1]


def call_bands(calls: Iterable[Sound], duration_s: float) -> np.ndarray:
    """Find where each call's sound lies, giving (calls, 3): its lowest, loudest and highest frequency in Hz.

    That is where it comes within 25 dB of its peak and stands clear of its noise floor, wind aside.
    """
    densities, courses = zip(*((_density(*call), _over_time(*call)) for call in calls), strict=True)
    lowest_hz = 2 / duration_s
    dip_hz = max(_dip_hz(np.array(densities), duration_s), lowest_hz)
    whole, bands = (np.array([_edges_hz(density, hz) for density in densities]) for hz in (lowest_hz, dip_hz))
    low = np.flatnonzero(whole[:, 0] < dip_hz)
    votes = np.array([_goes_with_call(densities[call], courses[call], dip_hz) for call in low], int)
    # A gust meets a call as often as it misses it by half a clip, so the votes against show how many are chance.
    if votes.sum() > min(0.02 * len(bands) + 2 * np.sqrt(2 * (votes < 0).sum() + 1), 0.1 * len(bands)):
        bands[low[votes > 0], 0] = whole[low[votes > 0], 0]
    return bands[np.isfinite(bands).all(axis=1)]


def _ceiling_hz(calls: "pd.DataFrame", wanted_hz: float, peak_hz: float) -> float:
    """Give the highest frequency that all recordings hold, leaving out strays that would cut the others' calls."""
    for rate in np.unique(calls["sample_rate_hz"]):
        low = calls[calls["sample_rate_hz"] <= rate]
        share = len(low) / len(calls)
        stray = share <= STRAY_SHARE or (share < 0.5 and (low["filename"].nunique() == 1 or rate / 2 < peak_hz))
        if not stray or rate / 2 >= 0.9 * wanted_hz:
            break
    return float(rate / 2)


def _band(given: dict[str, Any], calls: "pd.DataFrame", bands: np.ndarray, boxes_hz: np.ndarray) -> Range:
    if not len(bands):
        return given.get("fmin_hz", 0.0), given.get("fmax_hz") or float(calls["sample_rate_hz"].min() / 2)
    # Wide percentiles, so that a rare call type keeps its place.
    low, high = np.percentile(bands[:, 0], 2), np.percentile(bands[:, 2], 98)
    boxes = boxes_hz[(boxes_hz[:, 1] >= boxes_hz[:, 0]) & (boxes_hz[:, 1] > 0)]
    if len(boxes) >= 0.9 * len(calls):
        # Boxes drawn to the edge of the screen say nothing, so they only ever narrow the band from there.
        drawn_low, drawn_high = np.percentile(boxes[:, 0], 2), np.percentile(boxes[:, 1], 98)
        low = drawn_low or min(low, drawn_high / 4)
        high = drawn_high if drawn_high < 0.49 * calls["sample_rate_hz"].max() else max(high, 2 * low)
    if len(boxes):
        # Only what is inside its box counts for a call, so the band must reach at least to the middle of an odd one.
        middles = boxes.mean(axis=1)
        low = middles[boxes[:, 1] < 1.2 * low].min(initial=low)
        high = middles[boxes[:, 0] > high / 1.2].max(initial=high)
    wanted = _rounded(1.1 * high)
    top = given.get("fmax_hz") or min(wanted, _ceiling_hz(calls, wanted, float(np.median(bands[:, 1]))))
    return given.get("fmin_hz", _rounded(min(0.9 * low, top / 2))), top


def _natural_window_s(duration_s: float) -> float:
    """Give a window near the paper's choice for calls of this length. Calls over 140 ms get more frames as well."""
    return min(duration_s / 5.5, 0.025 * (duration_s / 0.14) ** 0.5)


def _trimmed_s(sample: list[Sound], boxes_hz: np.ndarray, options: Options, duration_s: float) -> float:
    """Find the median length of the calls without their margins, starting from that of the clips.

    Trimming needs a window, which in turn depends on the length, so the two are refined together.
    """
    shortest_s = 32 / min(rate for _, rate in sample)
    for _ in range(6):
        window_s = max(_natural_window_s(duration_s), shortest_s)
        trial = options._replace(window_s=window_s, hop_s=window_s / 3, n_bands=20, bandpass_hz=None)
        lengths_s = []
        for (samples, rate), box_hz in zip(sample, boxes_hz, strict=False):
            frames = separate(samples, rate, trial, box=box_of(box_hz, window_s)).weights.sum()
            lengths_s.append(frames * frame_samples(rate, trial)[1] / rate)
        previous_s, duration_s = duration_s, float(np.median(lengths_s))
        if duration_s > 0.8 * previous_s:
            break
    return duration_s


def table_of(sounds: Iterable[Sound]) -> "pd.DataFrame":
    """Give the table of `calls` that `resolve` takes, with each sound as a file of its own."""
    import pandas as pd

    rows = [(number, len(samples) / rate, rate) for number, (samples, rate) in enumerate(sounds)]
    return pd.DataFrame(rows, columns=["filename", "duration_s", "sample_rate_hz"])


def resolve(
    given: dict[str, Any],
    calls: "pd.DataFrame",
    sample: Iterable[Sound],
    *,
    boxes_hz: np.ndarray | None = None,
    allow_empty_bands: bool = False,
) -> dict[str, Any]:
    """Add the window, hop and band to the `given` keywords of a spectrogram, and check that the result is possible.

    Parameters
    ----------
    calls : DataFrame
        Has `filename`, `duration_s` and `sample_rate_hz`.
    sample : iterable of (samples, rate)
        A few hundred of `calls`. It is read only if the band or the window is needed.
    boxes_hz : (calls, 2) array, optional
        Each call's drawn bounds, or NaN. Those of the `sample` come first.
    """
    given = {name: value for name, value in given.items() if value is not None}
    boxes_hz = np.full((len(calls), 2), np.nan) if boxes_hz is None else boxes_hz
    duration_s = float(calls["duration_s"].median())
    sample = iter(sample)
    first = [] if "window_s" in given else list(islice(sample, TRIMMED_CALLS))
    bands = np.empty((0, 3)) if {"fmin_hz", "fmax_hz"} <= set(given) else call_bands(chain(first, sample), duration_s)
    low, high = _band(given, calls, bands, boxes_hz)
    options = Options(**{**given, "fmin_hz": low, "fmax_hz": high})
    band_edges(options)  # refuses a band that does not rise
    calls = calls[calls["sample_rate_hz"] >= 2 * high]
    if calls.empty:
        raise CallmapError(f"fmax_hz={high:g} is above half the sample rate of every recording. Lower it.")
    rates = np.unique(calls["sample_rate_hz"]).tolist()

    if first:
        duration_s = _trimmed_s(first, boxes_hz, options, duration_s)
        window_s = max(_natural_window_s(duration_s), 32 / rates[0], given.get("hop_s", 0))
        options = options._replace(window_s=_rounded(window_s))
    options = options._replace(hop_s=given.get("hop_s") or _rounded(max(options.window_s / 6, 2.1 / rates[0])))
    _check(options, calls, rates[0])

    while not allow_empty_bands and any(count_empty_bands(rate, options) for rate in rates):
        window_s, n_bands = options.window_s, options.n_bands
        if "window_s" not in given and ("n_bands" in given or window_s < duration_s / 4) and window_s < 10:
            options = options._replace(window_s=_rounded(window_s * 1.2))
        elif "n_bands" not in given and n_bands > 2:
            options = options._replace(n_bands=n_bands - 1)
        else:
            boxed = np.isfinite(boxes_hz).any() and high < 300
            raise CallmapError(
                f"window_s={window_s:g} cannot resolve n_bands={n_bands} between {low:g} and {high:g} Hz: "
                "some bands would be empty. Use a longer window, fewer bands or a wider range."
                + (" If the table's frequency bounds are in kHz, end their headers in (kHz)." if boxed else "")
            )
    return {name: getattr(options, name) for name in CHOSEN} | given


def _check(options: Options, calls: "pd.DataFrame", rate: float) -> None:
    frame_samples(rate, options)  # refuses too few samples
    frames = calls["duration_s"] / options.hop_s
    for name, value in (("window_s", options.window_s), ("hop_s", options.hop_s)):
        if value > max(2 * calls["duration_s"].max(), 0.1):
            raise CallmapError(f"{name}={value:g} is far longer than any call. It is in seconds: 30 ms is 0.03.")
    if frames.max() > MAX_CALL_FRAMES or frames.sum() * options.n_bands > MAX_STUDY_VALUES:
        raise CallmapError(
            f"hop_s={options.hop_s:g} gives {frames.sum():,.0f} frames, {frames.max():,.0f} of them in one call. The "
            f"limits are {MAX_STUDY_VALUES // options.n_bands:,} and {MAX_CALL_FRAMES:,}. Use a longer hop."
        )
    if options.bandpass_hz and not options.bandpass_hz[0] < min(options.bandpass_hz[1], options.fmax_hz):
        raise CallmapError(
            f"bandpass_hz={list(options.bandpass_hz)} passes nothing below fmax_hz={options.fmax_hz:g}. "
            "Give the low edge first, as in bandpass_hz=300,3000."
        )
