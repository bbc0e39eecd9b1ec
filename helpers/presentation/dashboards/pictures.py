"""Spectrograms for web pages. Only their pixels are an image and the axes are HTML, which makes them quick."""

import io
from dataclasses import dataclass

import numpy as np
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator

from helpers.presentation.listening import data_uri
from helpers.presentation.plots import style
from helpers.presentation.plots.calls import frequency_ticks
from helpers.representation.spectrograms import band_centres
from helpers.settings import Settings

MAX_COLUMNS = 800


@dataclass(frozen=True)
class Picture:
    """A spectrogram as a PNG address. Each tick is its place along the axis in %, and its text in ms or kHz."""

    uri: str
    duration_s: float
    times: list[tuple[float, str]]
    frequencies: list[tuple[float, str]]


def picture(decibels: np.ndarray, duration_s: float, settings: Settings) -> Picture:
    """Paint a (frames, bands) spectrogram in dB."""
    # Keeping the loudest of the merged frames means that no click vanishes from a long call.
    columns = np.maximum.reduceat(decibels, np.arange(0, len(decibels), len(decibels) // MAX_COLUMNS + 1))
    buffer = io.BytesIO()
    imsave(buffer, columns.T, -settings.floor_db, 0, style.SPECTROGRAM_COLOURS, "png", "lower")
    end_ms, centres = duration_s * 1000, band_centres(settings)
    times = [ms for ms in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, end_ms) if ms <= end_ms]
    bands, texts = frequency_ticks(centres, 4)
    return Picture(
        data_uri(buffer.getvalue(), "image/png"),
        duration_s,
        [(100 * ms / end_ms, f"{ms:g}") for ms in times],
        list(zip(100 * (bands + 0.5) / len(centres), texts, strict=True)),
    )
