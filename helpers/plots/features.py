"""Acoustic features by label, and pitch contours to check them by."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import CallmapError
from helpers.labels import encode_for
from helpers.plots import closeups, layout, palette
from helpers.plots.calls import Calls, draw_close_up
from helpers.plots.tables import boxes

MAX_CONTOURS = 24


@layout.styled
def acoustic_features(table: pd.DataFrame, labels: Any, *, ax: Any = None) -> layout.Figure:
    """Show each feature by label: its median, its middle half (box) and its middle 90% (whiskers).

    Parameters
    ----------
    table : (calls, features) DataFrame
        For a study: `acoustic_features(study)` shows those that `distance="features"` uses.
    labels : (calls,) array-like
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    names, codes = encode_for(len(table), labels)
    size = (2.0, 0.8 + 0.19 * len(set(codes)))
    figure, axes = layout.panels(table.shape[1], size=size, columns=5, least=1.3, sharey=True, ax=ax)
    room = int((layout.PAGE_INCHES / axes[0].get_gridspec().nrows - 0.6) / 0.11 / layout.type_scale())
    commonest = pd.Series(codes).value_counts().index[: max(room, 3)].sort_values()
    text, known = np.array([*names, ""]), palette.colours(names)
    colours = {name: known[name] for name in text[commonest]}
    for panel, column in zip(axes, table, strict=True):
        boxes(panel, table[column], text[codes], colours, whiskers=(5, 95))
        panel.set_title(palette.shown(column))
        panel.locator_params(axis="x", nbins=3)
    if len(commonest) < len(set(codes)):
        layout.title(figure, f"The {len(commonest)} commonest of {len(set(codes)):,} labels")
    return figure


@layout.styled
def pitch(sounds: Any, contours: Mapping[int, Any], *, ax: Any = None, **known: Any) -> layout.Figure:
    """Draw the measured pitch of some calls over their spectrograms, from 0 Hz, so that harmonics can be counted.

    Parameters
    ----------
    sounds : list of (samples, rate)
        For a study: `pitch(study, rows)`.
    contours : dict
        From `features.pitch`, by the call's place among `sounds`; at most 24.
    ax : Axes or sequence of Axes, optional
    **known
        Such as `labels`; see `Calls`.
    """
    if not 0 < len(contours) <= MAX_CONTOURS:
        raise CallmapError(f"A figure can show the pitch of 1 to {MAX_CONTOURS} calls, not {len(contours):,}.")
    calls = Calls.of(sounds, **known)
    top_hz = closeups.fit_band((calls[call] for call in contours), limits_hz=calls.limits_hz).high_hz
    highest_hz = max(np.nanmax(contour.f0_hz, initial=0) for contour in contours.values())
    band = closeups.Band(0, max(min(top_hz, 5 * highest_hz or top_hz), 1.1 * highest_hz))
    figure, axes = layout.panels(len(contours), size=(3.0, 2.5), columns=3 + len(contours) // 13, sharey=True, ax=ax)
    for panel, (call, contour) in zip(axes, contours.items(), strict=True):
        draw_close_up(panel, calls.view(call, band, shape=(320, 256)), seconds=0.001, cmap="gray_r")
        panel.plot(1000 * contour.times_s, contour.f0_hz / band.unit_hz, ".", color="#ff8800", markersize=4)
        panel.set(title=f"{calls.title(call)}, periodicity {contour.periodicity:.2f}", xlabel="Time (ms)")
        panel.set_ylabel(f"Frequency ({band.unit})" if panel.get_subplotspec().is_first_col() else "")
    return figure
