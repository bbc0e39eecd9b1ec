"""Spectrograms for web pages. Only their pixels are an image and the axes are HTML, which makes them quick."""

import io
from dataclasses import dataclass

import numpy as np

from callmap.presentation import closeups
from callmap.presentation.listening import data_uri
from callmap.representation.calls import options_of
from callmap.settings import Settings
from helpers.plots.closeups import Band, close_up
from helpers.spectrograms import band_centres

MAX_COLUMNS = 800
MAX_TICKS = 6
WHOLE = (0.0, 1.0, 0.0, 1.0)
FEWEST_SAMPLES = 32  # in a picture that is zoomed in

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Picture:
    """A spectrogram as an image's address. Places are in % along an axis; a tick is a place and its number."""

    uri: str
    duration_s: float
    times: Ticks
    frequencies: Ticks
    unit: str = "kHz"
    call: tuple[float, float] = (0, 100)


def _ticks(low: float, high: float) -> Ticks:
    steps = 10 ** np.floor(np.log10((high - low) / MAX_TICKS)) * np.array([1, 2, 5, 10])
    step = steps[(high - low) / steps <= MAX_TICKS][0]
    values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0  # the sum turns -0 into 0
    return [(100 * (value - low) / (high - low), f"{value:g}") for value in values]


def sharp_picture(
    samples: np.ndarray,
    rate: float,
    start: int = 0,
    stop: int | None = None,
    *,
    band: Band,
    shape: tuple[int, int],
    box: tuple[float, ...] = WHOLE,
) -> Picture:
    """Paint the call `samples[start:stop]` and the sound around it.

    A `box` zooms in. It gives the left, right, bottom and top of the part to paint, as shares of the whole picture.
    """
    first = max(0, min(int(box[0] * len(samples)), len(samples) - FEWEST_SAMPLES))
    last, stop = min(len(samples), max(int(box[1] * len(samples)), first + FEWEST_SAMPLES)), stop or len(samples)
    low, high = band.low_hz, band.high_hz
    low, high = (low * (high / low) ** share if band.log else low + (high - low) * share for share in box[2:])
    band = Band(low, high, band.log and high > 4 * low)
    # Some sound to spare on each side, since a cut would look like a click.
    size = last - first
    before, after = min(first, size // 2), min(len(samples) - last, size // 2)
    lit = (before, before + size) if before or after else (start, stop)
    lead, trail = (shape[0] * spare // size for spare in (before, after))
    part = samples[first - before : last + after]
    view = close_up(part, rate, *lit, band=band, shape=(lead + shape[0] + trail, shape[1]))
    image = closeups.image(view.decibels[lead : lead + shape[0]])
    times = _ticks(1000 * (first - start) / rate, 1000 * (last - start) / rate)
    frequencies = [(100 * share, text) for share, text in band.ticks()]
    left, right = np.interp([start, stop], [first, last], [0, 100])
    return Picture(data_uri(image, "image/jpeg"), (stop - start) / rate, times, frequencies, band.unit, (left, right))


def picture(decibels: np.ndarray, duration_s: float, settings: Settings) -> Picture:
    """Paint a (frames, bands) spectrogram in dB, as the analysis sees it."""
    from matplotlib.image import imsave

    from helpers.plots import layout
    from helpers.plots.calls import frequency_ticks

    # Keeping the loudest of the merged frames means that no click vanishes from a long call.
    columns = np.maximum.reduceat(decibels, np.arange(0, len(decibels), len(decibels) // MAX_COLUMNS + 1))
    buffer = io.BytesIO()
    imsave(buffer, columns.T, -settings.floor_db, 0, layout.SPECTROGRAM_COLOURS, "png", "lower")
    centres = band_centres(**options_of(settings))
    bands, texts = frequency_ticks(centres, 4)
    frequencies = list(zip(100 * (bands + 0.5) / len(centres), texts, strict=True))
    return Picture(data_uri(buffer.getvalue(), "image/png"), duration_s, _ticks(0, duration_s * 1000), frequencies)
