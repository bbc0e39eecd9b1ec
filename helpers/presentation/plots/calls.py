"""Spectrograms of single calls, alone and in grids."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from helpers.errors import CallmapError
from helpers.presentation.plots import style
from helpers.study.study import Study

if TYPE_CHECKING:
    from helpers.representation.spaces import Space
    from helpers.study.projection import Projection

MAX_PANELS = 200
PANEL = (1.5, 1.05)  # inches


def frequency_ticks(centres_hz: np.ndarray, count: int) -> tuple[np.ndarray, list[str]]:
    """Choose round frequencies that are evenly spread over the bands, whatever the scale; labelled in kHz."""
    bands = np.arange(len(centres_hz))
    wanted = np.interp(np.linspace(0.1, 0.9, count) * bands[-1], bands, centres_hz)
    for digits in (1, 2, 3, 4):
        ticks = np.array([float(f"{hz:.{digits}g}") for hz in wanted])
        apart = np.diff(np.interp(ticks, centres_hz, bands)).min() > 0.4 * bands[-1] / count
        if apart and centres_hz[0] <= ticks[0] and ticks[-1] <= centres_hz[-1]:
            break
    return np.interp(ticks, centres_hz, bands), [f"{hz / 1000:g}" for hz in ticks]


def draw_call(ax: Any, study: "Study | Projection", call: int, *, seconds: float = 1.0) -> Any:
    """Paint one spectrogram, with bands up the axes and time along them in units of `seconds`."""
    if not 0 <= call < len(study.calls):
        raise CallmapError(f"There is no call {call}. This study's calls are numbered 0 to {len(study.calls) - 1}.")
    decibels = np.asarray(study.spectrograms[int(call)])
    extent = (0, study.calls["duration_s"].iat[call] / seconds, -0.5, decibels.shape[1] - 0.5)
    limits = {"vmin": -study.settings.floor_db, "vmax": 0}
    return ax.imshow(decibels.T, style.SPECTROGRAM_COLOURS, origin="lower", aspect="auto", extent=extent, **limits)


def call_title(study: "Study | Projection", call: int) -> str:
    """Name a call by its row and label."""
    return f"#{call} {style.shown(study.calls['label'].iat[call], width=18)}"


@style.styled
def spectrogram(study: "Study | Projection", i: int, ax: Axes | None = None) -> style.Figure:
    """Show the spectrogram of call `i`, on the user's axes if given."""
    figure, axes = style.figure_for(ax, size=(5, 3))
    image = draw_call(axes, study, i)
    axes.set_yticks(*frequency_ticks(study.frequencies_hz, 5))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel="Time (s)", ylabel="Frequency (kHz)", title=call_title(study, i))
    if ax is None:
        figure.colorbar(image, label="dB below the loudest point")
    return figure


@style.styled
def call_grid(
    study: "Study | Projection",
    calls: Sequence[Sequence[int]],
    titles: Sequence[Sequence[str]] | None = None,
    *,
    row_titles: Sequence[str] = (),
) -> style.Figure:
    """Show rows of spectrograms, each row on one time scale. Rows may differ in length, and -1 leaves a gap."""
    n_panels = sum(call >= 0 for row in calls for call in row)
    if not 0 < n_panels <= MAX_PANELS:
        raise CallmapError(f"A figure can show 1 to {MAX_PANELS} calls, not {n_panels:,}.")
    # Placed by hand, in inches: automatic layout takes seconds with this many panels.
    left, step_x, step_y = 0.7 + 0.3 * bool(len(row_titles)), PANEL[0] + 0.14, PANEL[1] + 0.55
    width, height = left + step_x * max(map(len, calls)) + 0.05, step_y * len(calls) + 0.25
    figure = style.Figure(figsize=(width, height))
    ticks = frequency_ticks(study.frequencies_hz, 3)
    palette = style.study_colours(study) if isinstance(study, Study) else {}
    for y, row in enumerate(calls):
        bottom = height - step_y * y - 0.28 - PANEL[1]
        panels: list[Axes] = []
        for x, call in enumerate(row):
            if call < 0:
                continue
            ax = figure.add_axes(((left + step_x * x) / width, bottom / height, PANEL[0] / width, PANEL[1] / height))
            draw_call(ax, study, call, seconds=0.001)
            label = study.calls["label"].iat[call]
            title = call_title(study, call) if titles is None else titles[y][x]
            ax.set_title(style.shown(title, width=26, empty=""), fontsize=8, y=1, pad=5)
            ax.spines["top"].set(visible=True, color=palette.get(label, style.GREY), linewidth=4, capstyle="butt")
            ax.set_yticks([] if panels else ticks[0], [] if panels else ticks[1])
            ax.xaxis.set_major_locator(MaxNLocator(3))
            ax.tick_params(labelsize=7, length=2, pad=1.5)
            panels.append(ax)
        # One very long call must not shrink the rest to slivers, so it keeps a scale of its own.
        ends = np.array([ax.get_xlim()[1] for ax in panels])
        for ax, end in zip(panels, ends, strict=True):
            ax.set(xlim=(0, max(end, ends[ends <= 3 * np.median(ends)].max())), facecolor="#eeeeee")
        if len(row_titles):
            where = ((left - 0.48) / width, (bottom + PANEL[1] / 2) / height)
            title = style.shown(row_titles[y], width=20)
            figure.text(*where, title, rotation=90, ha="center", va="center", weight="bold", fontsize=8)
    figure.supxlabel("Time (ms)", y=0.06 / height)
    figure.supylabel("Frequency (kHz)", x=0.08 / width)
    return figure


def gallery(study: "Study | Projection", indices: Any, titles: Any = None, *, columns: int = 6) -> style.Figure:
    """Show the calls at `indices`, under their `titles` or else their rows and labels."""

    def in_rows(items: Any) -> list[list[Any]]:
        items = list(items)
        return [items[start : start + columns] for start in range(0, len(items), columns)]

    if titles is not None and len(titles) != len(indices):
        raise CallmapError(f"There are {len(indices)} calls but {len(titles)} titles. Give one for each call.")
    return call_grid(study, in_rows(indices), None if titles is None else in_rows(titles))


def neighbours(study: "Study", indices: Any, *, k: int = 5, space: "Space | None" = None) -> style.Figure:
    """Show each call at `indices` (left) beside its `k` nearest in `space`, by default the original one."""
    found = (study.space if space is None else space).neighbours(k).indices
    rows = [[call, *found[call]] for call in indices]
    return call_grid(study, rows, row_titles=[f"#{call}, then nearest" for call in indices])
