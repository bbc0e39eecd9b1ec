"""Measures of a call's spectrum, envelope and frames. docs/method.md says how they differ from warbleR's."""

import numpy as np
from scipy.special import entr

EDGE_DB = 20  # a call's lowest and highest frequency are where its spectrum is this far below its peak
ENTROPY_STEPS = 128
ENVELOPE_STEPS = 32
SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)


def _quantiles(places: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Find the places below which each of `SHARES` of the energy lies."""
    below = np.cumsum(energy)
    return places[np.searchsorted(below, np.multiply(SHARES, below[-1]))]


def _entropy(energy: np.ndarray, steps: int) -> float:
    """Measure how evenly energy is spread over `steps` equal parts: 0 if it is all in one, 1 if it is even."""
    parts = np.bincount(np.arange(len(energy)) * steps // len(energy), energy, steps)
    return float(entr(parts / (parts.sum() or 1)).sum() / np.log(steps))


def of_spectrum(hz: np.ndarray, power: np.ndarray, band_hz: tuple[float, float]) -> dict[str, float]:
    """Describe a whole call's `power` at the frequencies `hz`, both of shape (bins,)."""
    centroid = np.average(hz, weights=power)
    variance, third, fourth = (np.average((hz - centroid) ** order, weights=power) for order in (2, 3, 4))
    strong = hz[power >= power.max() * 10 ** (-EDGE_DB / 10)]
    q05, q25, median, q75, q95 = _quantiles(hz, power)
    # Over the whole band and with a floor, so that neither depends much on how wide a box was drawn.
    in_band = power[np.searchsorted(hz, band_hz[0]) : np.searchsorted(hz, band_hz[1]) + 1]
    floored = in_band + 1e-4 * in_band.max()
    return {
        "centroid_hz": centroid,
        "peak_hz": hz[power.argmax()],
        "bandwidth_hz": np.sqrt(variance),
        "lowest_hz": strong[0],
        "highest_hz": strong[-1],
        "freq_q05_hz": q05,
        "freq_q25_hz": q25,
        "freq_median_hz": median,
        "freq_q75_hz": q75,
        "freq_q95_hz": q95,
        "freq_iqr_hz": q75 - q25,
        "bandwidth_90_hz": q95 - q05,
        "spectral_skewness": third / variance**1.5,
        "spectral_kurtosis": fourth / variance**2,
        "spectral_entropy": _entropy(in_band, ENTROPY_STEPS),
        "spectral_flatness": np.exp(np.log(floored).mean()) / floored.mean(),
    }


def of_envelope(sound: np.ndarray, rate: float) -> dict[str, float]:
    """Describe how the energy of (samples,) is spread in time. Times count from the first sample."""
    energy = sound**2
    q05, q25, median, q75, q95 = _quantiles(np.arange(len(sound)) / rate, energy)
    return {
        "duration_90_s": q95 - q05,
        "time_q25_s": q25,
        "time_median_s": median,
        "time_q75_s": q75,
        "time_iqr_s": q75 - q25,
        "time_entropy": _entropy(energy, ENVELOPE_STEPS),
    }


def of_ridge(power: np.ndarray, rate: float) -> dict[str, float]:
    """Follow the dominant frequency through the loud ones of (frames, bins) power spectra, from 0 to `rate` / 2."""
    energy = power.sum(axis=1)
    loud = power[energy >= energy.max() * 10 ** (-EDGE_DB / 10)]
    ridge = loud.argmax(axis=1) * rate / 2 / (power.shape[1] - 1)
    tenth = max(1, len(ridge) // 10)
    return {
        "dominant_mean_hz": ridge.mean(),
        "dominant_lowest_hz": ridge.min(),
        "dominant_highest_hz": ridge.max(),
        "dominant_start_hz": np.median(ridge[:tenth]),
        "dominant_end_hz": np.median(ridge[-tenth:]),
    }
