"""Spectrograms for web pages. Only their pixels are an image and the axes are HTML, which makes them quick."""

import io
from dataclasses import dataclass

import numpy as np

from callmap.presentation.closeups import CloseUp, sharp_spectrogram
from callmap.presentation.listening import data_uri
from callmap.representation.calls import options_of
from callmap.settings import Settings
from helpers.spectrograms import band_centres

MAX_COLUMNS = 800
MAX_TICKS = 6
STRETCH_SHAPE = (1000, 200)

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Picture:
    """A spectrogram as an image's address. Places are in % along an axis; a tick is a place and its ms or kHz."""

    uri: str
    duration_s: float
    times: Ticks
    frequencies: Ticks
    call: tuple[float, float] = (0, 100)


def _ticks(low: float, high: float) -> Ticks:
    steps = 10 ** np.floor(np.log10((high - low) / MAX_TICKS)) * np.array([1, 2, 5, 10])
    step = steps[(high - low) / steps <= MAX_TICKS][0]
    values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0  # the sum turns -0 into 0
    return [(100 * (value - low) / (high - low), f"{value:g}") for value in values]


def sharp_picture(view: CloseUp) -> Picture:
    """Paint a call and the sound around it."""
    start, stop = np.interp([0, view.duration_s], [view.start_s, view.stop_s], [0, 100])
    times, frequencies = _ticks(view.start_s * 1000, view.stop_s * 1000), _ticks(view.low_hz / 1e3, view.high_hz / 1e3)
    return Picture(data_uri(view.image(), "image/jpeg"), view.duration_s, times, frequencies, (start, stop))


def stretch_picture(samples: np.ndarray, rate: float, settings: Settings) -> Picture:
    """Paint a stretch of a recording, such as a bout, over a study's band."""
    band_hz, duration_s = (settings.fmin_hz or 0, min(settings.fmax_hz or rate, rate / 2)), len(samples) / rate
    decibels = sharp_spectrogram(np.nan_to_num(samples), rate, band_hz=band_hz, shape=STRETCH_SHAPE)
    return sharp_picture(CloseUp(decibels, duration_s, 0, duration_s, *band_hz))


def picture(decibels: np.ndarray, duration_s: float, settings: Settings) -> Picture:
    """Paint a (frames, bands) spectrogram in dB, as the analysis sees it."""
    from matplotlib.image import imsave

    from callmap.presentation.plots import style
    from callmap.presentation.plots.calls import frequency_ticks

    # Keeping the loudest of the merged frames means that no click vanishes from a long call.
    columns = np.maximum.reduceat(decibels, np.arange(0, len(decibels), len(decibels) // MAX_COLUMNS + 1))
    buffer = io.BytesIO()
    imsave(buffer, columns.T, -settings.floor_db, 0, style.SPECTROGRAM_COLOURS, "png", "lower")
    centres = band_centres(**options_of(settings))
    bands, texts = frequency_ticks(centres, 4)
    frequencies = list(zip(100 * (bands + 0.5) / len(centres), texts, strict=True))
    return Picture(data_uri(buffer.getvalue(), "image/png"), duration_s, _ticks(0, duration_s * 1000), frequencies)
