"""Plots for looking at the data before the analysis: the data check, and the search for calls in a recording."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator

from callmap.input.audio import read_span
from callmap.input.check import DataCheck
from callmap.input.segmentation import trace
from helpers.errors import CallmapError
from helpers.labels import encode
from helpers.plots import closeups, layout, palette
from helpers.plots.calls import draw_close_up
from helpers.plots.tables import boxes, matrix

MAX_LABELS = 48
MAX_CALLERS = 30
MAX_SHOWN_S = 120
FOUND = palette.PALETTE[4]


def _commonest(counts: pd.Series, most: int) -> list[str]:
    """Pick the commonest names, in reading order with "" last."""
    kept = counts.nlargest(most).index.tolist()
    return [*encode(kept)[0], *([""] if "" in kept else [])]


def data_check(
    check: DataCheck, *, colours: dict[str, str] | None = None, note: str = "", ax: Any = None
) -> layout.Figure:
    """Show each label's number of calls and their durations, and how they spread over callers and sample rates.

    The boxes of durations give the median, the middle half and the range.

    Parameters
    ----------
    check : DataCheck
        From `check_data`.
    colours : dict, optional
        A colour for each label; `style.study_colours(study)` gives those of the study's other figures.
    note : str
        Small print for under the figure.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    labels = _commonest(check.labels["calls"], MAX_LABELS // (1 + layout.is_narrow()))
    callers = _commonest(check.by_caller.sum(), MAX_CALLERS)
    rates = sorted(check.by_rate.sum().nlargest(8).index)
    grids = {}
    if callers != [""]:
        some = f" (the {len(callers)} commonest)" if len(callers) < check.by_caller.shape[1] else ""
        grids[f"By caller{some}"] = check.by_caller.loc[labels, callers]
    if len(rates) > 1:
        grids["By sample rate (kHz)"] = check.by_rate.loc[labels, rates].rename(columns=lambda hz: f"{hz / 1000:g}")
    figure, axes = _check_panels(len(labels), list(grids.values()), ax)

    colours = colours or palette.colours(check.labels.index)
    counts = check.labels.loc[labels, "calls"]
    bars = axes[0].barh(np.arange(len(labels)), counts, color=[colours[label] for label in labels])
    axes[0].bar_label(bars, [f"{count:,}" for count in counts], padding=2, fontsize="small")
    some = f" ({len(labels)} commonest labels)" if len(labels) < len(check.labels) else ""
    axes[0].set(xlabel=f"Calls{some}", xlim=(0, 1.45 * counts.max()), ylim=(len(labels) - 0.5, -0.5))
    _draw_durations(axes[1], check.durations, {label: colours[label] for label in labels})
    layout.label_ticks(axes[0].yaxis, labels)
    for panel, (title, grid) in zip(axes[2:], grids.items(), strict=True):
        shares = grid.div(grid.sum(axis=1), axis=0).where(grid > 0)
        matrix(panel, shares, numbers=grid, empty="(no caller)", types=(True, False), cmap="Blues", vmin=-0.1, vmax=1)
        panel.set_title(f"{title}; darker: more of the label" if grid.shape[1] > 10 else title)
    for panel in axes[1:]:
        if not panel.get_subplotspec().is_first_col():
            panel.set_yticks([])
    caption = "Each label's calls: number, duration (median, middle half and range) and where from."
    return layout.finish(figure, caption, note=note)


def _check_panels(n_labels: int, grids: list[pd.DataFrame], ax: Any) -> tuple[Any, list[Any]]:
    """Put the counts, the durations and the grids in one row or, if the page is too narrow, the grids below."""
    widths = [1.6, 2.2, *(max(1.3, 0.28 * grid.shape[1]) for grid in grids)]
    width, height = sum(widths) + 1.4, 0.8 + 0.2 * max(n_labels, 3)
    is_cramped = (layout.asked_width() or np.inf) < 0.75 * width * layout.type_scale()
    if ax is not None or not is_cramped:
        figure, axes = layout.subplots(1, len(widths), size=(width, height + 0.7), width_ratios=widths, ax=ax)
        return figure, list(axes)
    height -= 0.04 * n_labels
    figure = layout.subplots(size=(width, height + (height + 0.6) * len(grids)))[0]
    figure.clear()
    mosaic: Any = [["calls", "durations"], *([f"grid {n}"] * 2 for n in range(len(grids)))]
    return figure, list(figure.subplot_mosaic(mosaic).values())


def _draw_durations(ax: Any, durations: pd.DataFrame, colours: dict[str, str]) -> None:
    boxes(ax, durations["duration_s"], durations["label"], colours, whiskers=(0, 100))
    shortest, longest = durations["duration_s"].agg(["min", "max"]) * np.array([0.85, 1.15])
    spare = max(1, 5 * shortest / longest) ** 0.5  # a narrower axis would get crowded ticks
    ax.set(xlabel="Duration (s)", xscale="log", xlim=(shortest / spare, longest * spare))
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1,) if decades > 2.2 else (1, 3)
    ax.xaxis.set_major_locator(LogLocator(subs=steps if decades > 1.2 or layout.is_narrow() else (1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:.3g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)


def segmentation(
    recording: Path | str, *, start_s: float = 0.0, duration_s: float = 5.0, ax: Any = None, **options: Any
) -> layout.Figure:
    """Show the calls that `segment` finds in part of a recording, and the levels behind them.

    Parameters
    ----------
    recording : path
    start_s, duration_s : float
        The part to show, in seconds; at most 120 s long.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    **options
        Those of `segment`, such as `threshold_db` and `fmin_hz`.
    """
    if not 0 < duration_s <= MAX_SHOWN_S:
        raise CallmapError(f"duration_s={duration_s:g} cannot be drawn. Choose up to {MAX_SHOWN_S} s; move start_s.")
    seen = trace(recording, start_s=start_s, stop_s=start_s + duration_s, **options)
    channels, rate = read_span(Path(recording), start_s, start_s + duration_s)
    channel = seen.options.channel or int(seen.calls["channel"].mode()[0] if len(seen.calls) else 1)
    samples, stop_s = channels[:, channel - 1], start_s + len(channels) / rate
    band = closeups.Band(seen.options.fmin_hz, min(seen.options.fmax_hz or rate, rate / 2))
    view = closeups.close_up(samples, rate, band=band, shape=(1500, 200))

    figure, (above, below) = layout.subplots(2, 1, size=(10, 4.6), sharex=True, height_ratios=[3, 2], ax=ax)
    image = draw_close_up(above, replace(view, start_s=start_s, stop_s=stop_s, duration_s=0))
    image.set_clim(np.median(view.decibels) - 5)
    title = f"{palette.shown(Path(recording).name, width=70)}, channel {channel}: {len(seen.calls)} found"
    above.set(title=title, ylabel=f"Frequency ({band.unit})")
    spans = list(zip(seen.calls["onset_s"], seen.calls["offset_s"] - seen.calls["onset_s"], strict=True))
    for call in seen.calls.itertuples():
        size = (call.offset_s - call.onset_s, (call.high_hz - call.low_hz) / band.unit_hz)
        above.add_patch(Rectangle((call.onset_s, call.low_hz / band.unit_hz), *size, fill=False, color=FOUND))
    shading = {"color": FOUND, "alpha": 0.35, "linewidth": 0, "label": "call found"}
    below.broken_barh(spans, (0, 1), transform=below.get_xaxis_transform(), **shading)
    below.plot(seen.times_s, seen.level_db, color=layout.INK, linewidth=0.6, label="level")
    below.axhline(seen.options.threshold_db, color=palette.PALETTE[2], linestyle="--", label="a call must reach this")
    below.plot(seen.times_s, seen.limit_db, color=palette.PALETTE[5], linewidth=1, label="a call ends below this")
    below.set(xlabel="Time (s)", ylabel="Above the noise (dB)", xlim=(start_s, stop_s))
    layout.legend(below, below=True)
    return figure
