"""Acoustic features by call type, pitch contours to check them by, and maps of some of a study's calls."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from callmap.presentation.closeups import sharp_spectrogram
from callmap.presentation.plots import style
from callmap.presentation.plots.calls import call_title
from callmap.presentation.plots.maps import RING, map_axes, scatter_labelled
from callmap.presentation.plots.rows import boxes
from callmap.study.study import Study
from helpers import features
from helpers.errors import CallmapError
from helpers.labels import encode_for
from helpers.spectrograms import box_of

__all__ = ["acoustic_features", "pitch", "sample_maps"]

MAX_CONTOURS = 24
MAX_ROWS = 30


@style.styled
def acoustic_features(
    study: Study, table: pd.DataFrame | None = None, labels: Any = None, *, ax: Any = None
) -> style.Figure:
    """Show each feature by call type: its median, its middle half (box) and its middle 90% (whiskers).

    Parameters
    ----------
    study : Study
    table : (calls, features) DataFrame, optional
        Indexed by rows of `study.calls`; by default the features that `distance="features"` uses.
    labels : (calls,) array of str, optional
        One for each row of `table`; by default the study's.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    table = study.features[list(features.MAP_COLUMNS)] if table is None else table
    names, codes = encode_for(len(table), study.labels[table.index] if labels is None else labels)
    commonest = pd.Series(codes).value_counts().index[:MAX_ROWS].sort_values()
    text, palette = np.array([*names, ""]), style.colours_in(study, names)
    colours = {name: palette[name] for name in text[commonest]}
    figure, axes = style.panels(
        table.shape[1], size=(2.0, 0.8 + 0.19 * len(colours)), columns=5, least=1.3, sharey=True, ax=ax
    )
    for panel, column in zip(axes, table, strict=True):
        boxes(panel, table[column], text[codes], colours, whiskers=(5, 95))
        panel.set_title(style.shown(column))
        panel.xaxis.set_major_locator(MaxNLocator(3))
    for panel in axes:
        style.label_ticks(panel.yaxis, colours)
        panel.set_ylim(len(colours) - 0.5, -0.5)
    if len(commonest) < len(set(codes)):
        style.title(figure, f"The {MAX_ROWS} commonest of {len(set(codes)):,} labels")
    return figure


@style.styled
def pitch(study: Study, indices: Any, *, ax: Any = None) -> style.Figure:
    """Draw the measured pitch of some calls over their spectrograms, on a linear frequency axis.

    Parameters
    ----------
    study : Study
    indices : (calls,) array-like of int
        Rows of `study.calls`; at most 24.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    if not 0 < len(indices) <= MAX_CONTOURS:
        raise CallmapError(f"A figure can show the pitch of 1 to {MAX_CONTOURS} calls, not {len(indices):,}.")
    settings = study.vary(distance="features", features_file=None).settings
    band_hz, f0_range_hz = features.band(settings), (settings.f0_min_hz or 0, settings.f0_max_hz or 0)
    # From 0 Hz and finely spaced, so that the lowest harmonics can be counted.
    top_hz = min(band_hz[1], 2 * f0_range_hz[1])
    figure, axes = style.panels(len(indices), size=(3.0, 2.5), sharey=True, ax=ax)
    for panel, call in zip(axes, indices, strict=True):
        samples, rate = study.audio(int(call))
        decibels = sharp_spectrogram(samples, rate, band_hz=(0, top_hz), window_s=settings.window_s)
        extent = (0, 1000 * len(samples) / rate, 0, top_hz / 1000)
        panel.imshow(decibels.T, "gray_r", vmin=-60, origin="lower", aspect="auto", extent=extent)
        box_hz = box_of(study.clips.boxes_hz[call], settings)
        contour = features.pitch(samples, rate, band_hz=band_hz, f0_range_hz=f0_range_hz, box_hz=box_hz)
        panel.plot(1000 * contour.times_s, contour.f0_hz / 1000, ".", color="#ff8800", markersize=4)
        panel.set(title=f"{call_title(study, call)}, periodicity {contour.periodicity:.2f}", ylim=(0, top_hz / 1000))
        panel.set(xlabel="Time (ms)", ylabel="Frequency (kHz)" if panel.get_subplotspec().is_first_col() else "")
    style.title(figure, f"Pitch, sought between {f0_range_hz[0]:,.0f} and {f0_range_hz[1]:,.0f} Hz")
    return figure


@style.styled
def sample_maps(
    study: Study, indices: Any, maps: Mapping[str, np.ndarray], labels: Any = None, *, ax: Any = None
) -> style.Figure:
    """Show 2D maps of the same calls side by side, coloured by label.

    Parameters
    ----------
    study : Study
    indices : (calls,) array-like of int
        The rows of `study.calls` that were mapped.
    maps : dict
        A (calls, 2) array for each title.
    labels : (calls,) array of str, optional
        By default the study's.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    names, codes = encode_for(len(indices), study.labels[indices] if labels is None else labels)
    palette = style.colours_in(study, names)
    colours = np.array([palette[name] for name in [*names, ""]])[codes]
    by_model = style.given_by_model(study)[indices] & (np.array([*names, ""])[codes] == study.labels[indices])
    order = np.random.default_rng(0).permutation(len(codes))
    figure, axes = style.panels(len(maps), size=(5.0, 4.3), least=2.5, ax=ax)
    for panel, (title, points) in zip(axes, maps.items(), strict=True):
        scatter_labelled(map_axes(points, panel)[1], points[order], colours[order], by_model[order])
        panel.set_title(title)
    present = [[*names, ""][code] for code in sorted(set(codes), key=lambda code: (code < 0, code))]
    if len(names) <= len(style.PALETTE):
        style.legend(axes[-1], {name: palette[name] for name in present} | (RING if by_model.any() else {}))
    return figure
