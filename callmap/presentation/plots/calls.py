"""Spectrograms of single calls, alone and in grids: sharp ones to judge calls by, or the bands that are analysed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from callmap.presentation import closeups
from callmap.presentation.plots import style
from callmap.study.projection import Projection
from callmap.study.study import Study
from helpers.errors import CallmapError
from helpers.spaces import Space

__all__ = ["call_grid", "close_up", "gallery", "neighbours", "spectrogram"]

MAX_PANELS = 200
PANEL = (1.5, 1.15)  # inches
GAP = (0.14, 0.55)
TIGHT_GAP = 0.42  # between rows whose titles have one line
LOWEST_PANEL = 0.38
LEFT = 0.62
NARROWEST_PANEL = 0.62
NO_SOUND = "#eeeeee"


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


def draw_call(ax: Any, study: Study | Projection, call: int, *, seconds: float = 1.0) -> Any:
    """Paint the spectrogram that is analysed, with bands up the axes and time along them in units of `seconds`."""
    closeups.check_call(study, call)
    decibels = np.asarray(study.spectrograms[int(call)])
    extent = (0, study.calls["duration_s"].iat[call] / seconds, -0.5, decibels.shape[1] - 0.5)
    limits = {"vmin": -study.settings.floor_db, "vmax": 0}
    ax.grid(False)
    return ax.imshow(decibels.T, style.SPECTROGRAM_COLOURS, origin="lower", aspect="auto", extent=extent, **limits)


def draw_close_up(ax: Any, view: closeups.CloseUp, *, seconds: float = 1.0) -> Any:
    """Paint a close-up in kHz and units of `seconds`, with dashed lines where the call starts and ends."""
    extent = (view.start_s / seconds, view.stop_s / seconds, view.low_hz / 1000, view.high_hz / 1000)
    limits = {"vmin": -closeups.RANGE_DB, "vmax": 0}
    image = ax.imshow(
        view.decibels.T, style.SPECTROGRAM_COLOURS, origin="lower", aspect="auto", extent=extent, **limits
    )
    edges = [edge / seconds for edge in (0, view.duration_s) if view.start_s < edge < view.stop_s]
    ax.vlines(edges, *extent[2:], color="white", linewidth=0.7, linestyle=(0, (3, 3)))
    ax.grid(False)
    return image


def call_title(study: Study | Projection, call: int) -> str:
    """Name a call by its row and label, and say if a model gave that."""
    closeups.check_call(study, call)
    return f"#{call} {label_of(study, call)}"


def label_of(study: Study | Projection, call: int, *, width: int = 18) -> str:
    """Give a call's display name, marked if a model gave it."""
    name = style.shown(style.display_name(study, study.calls["label"].iat[call]), width=width)
    return f"{name} (model)" if style.given_by_model(study)[call] else name


@style.styled
def spectrogram(study: Study | Projection, i: int, ax: Axes | None = None) -> style.Figure:
    """Show a call as the analysis sees it, in the study's bands. To judge a call by eye, use `close_up`.

    Parameters
    ----------
    study : Study or Projection
    i : int
        The call's row in `study.calls`.
    ax : Axes, optional
        Draw here, without a colour bar.

    Returns
    -------
    Figure
    """
    figure, axes = style.subplots(size=(5, 3), ax=ax)
    image = draw_call(axes, study, i)
    axes.set_yticks(*frequency_ticks(study.frequencies_hz, 5))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel="Time (s)", ylabel="Frequency (kHz)", title=call_title(study, i))
    if ax is None:
        style.colour_bar(image, "dB below the loudest point")
    return figure


@style.styled
def close_up(
    study: Study | Projection, call: int, *, margin_s: float | None = None, ax: Axes | None = None
) -> style.Figure:
    """Show a sharp spectrogram of a call, between dashed lines, with the sound around it.

    Parameters
    ----------
    study : Study or Projection
    call : int
        The call's row in `study.calls`.
    margin_s : float, optional
        Seconds of the recording on each side; by default a quarter of the call's duration.
    ax : Axes, optional
        Draw here, without a colour bar.

    Returns
    -------
    Figure
    """
    figure, axes = style.subplots(size=(5, 3), ax=ax)
    image = draw_close_up(axes, closeups.close_up(study, call, margin_s=margin_s, shape=(640, 400)))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel="Time from the call's start (s)", ylabel="Frequency (kHz)", title=call_title(study, call))
    if ax is None:
        style.colour_bar(image, "dB below the loudest point")
    return figure


@style.styled
def call_grid(
    study: Study | Projection,
    calls: Sequence[Sequence[int]],
    titles: Sequence[Sequence[str]] | None = None,
    *,
    row_titles: Sequence[str] = (),
    sharp: bool = True,
    ax: Any = None,
) -> style.Figure:
    """Show rows of spectrograms, each row on one time scale. A bar in its label's colour spans each call.

    Parameters
    ----------
    study : Study or Projection
    calls : list of lists of int
        Rows of `study.calls`. The lists may differ in length, and -1 leaves a gap.
    titles : list of lists of str, optional
        One for each call; by default its row and label.
    row_titles : list of str, optional
    sharp : bool
        Show close-ups with the sound around each call, or else the bands that the analysis uses.
    ax : Axes or array of Axes, optional
        One for each place in the grid, or a single one to divide.

    Returns
    -------
    Figure
    """
    chosen = [call for row in calls for call in row if call >= 0]
    if not 0 < len(chosen) <= MAX_PANELS:
        raise CallmapError(f"A figure can show 1 to {MAX_PANELS} calls, not {len(chosen):,}.")
    closeups.check_call(study, max(chosen))
    palette = style.study_colours(study) if isinstance(study, Study) else {}
    has_short_titles = titles is not None and not any(" " in str(title) for row in titles for title in row)
    figure, grid, letters = _grid(calls, has_row_titles=bool(len(row_titles)), has_short_titles=has_short_titles, ax=ax)
    for y, (row, axes) in enumerate(zip(calls, grid, strict=True)):
        places = [x for x, call in enumerate(row) if call >= 0]
        if not places:
            continue
        durations_s = study.calls["duration_s"].iloc[[row[x] for x in places]]
        for x, span_s in zip(places, closeups.common_spans(durations_s), strict=True):
            colour = palette.get(study.calls["label"].iat[row[x]], style.GREY)
            _draw_panel(axes[x], study, row[x], span_s, colour, sharp=sharp)
            title = call_title(study, row[x]) if titles is None else titles[y][x]
            axes[x].set_title(_on_two_lines(title, letters), fontsize="small", y=1, pad=5)
            if x != places[0] and axes[x].get_position().x0 > axes[places[0]].get_position().x0:
                axes[x].set_yticks([])
        if len(row_titles):
            axes[places[0]].set_ylabel(_on_two_lines(row_titles[y], letters), weight="bold", fontsize="small")
    if ax is None:
        figure.supxlabel("Time (ms)", y=0.06 / figure.get_figheight())
        figure.supylabel("Frequency (kHz)", x=0.04 / figure.get_figwidth())
    else:
        axes[places[0]].set(xlabel="Time (ms)", ylabel=f"{axes[places[0]].get_ylabel()}\nkHz".strip())
    return figure


def _on_two_lines(text: str, letters: int) -> str:
    text = style.shown(text, width=200, empty="")
    cut = text.rfind(" (", 0, letters + 2)
    if cut < 0:
        cut = text.rfind(" ", 0, letters + 1)
    if len(text) <= letters or cut < 0:
        return style.shown(text, width=letters, empty="")
    return f"{text[:cut]}\n{style.shown(text[cut + 1 :], width=letters, empty='')}"


def _most_columns(inches: float) -> int:
    return max(1, int(inches // (NARROWEST_PANEL + GAP[0])))


def _grid(
    calls: Sequence[Sequence[int]], *, has_row_titles: bool, has_short_titles: bool, ax: Any
) -> tuple[Any, list[dict[int, Axes]], int]:
    """Make axes for each call, by row and place, and tell how many letters fit over one."""
    longest = max(map(len, calls))
    wanted = [[x for x, call in enumerate(row) if call >= 0] for row in calls]
    if ax is not None:
        figure, axes = style.subplots(len(calls), longest, size=PANEL, ax=ax, squeeze=False)
        for (y, x), panel in np.ndenumerate(axes):
            panel.set_visible(x in wanted[y])
        return figure, [dict(enumerate(row)) for row in axes], 26

    # Placed by hand, in inches at the usual type size: automatic layout takes seconds with this many panels.
    scale, left = style.type_scale(), LEFT + 0.3 * has_row_titles
    width = (style.asked_width() or scale * (left + (PANEL[0] + GAP[0]) * longest)) / scale
    lines_per_row = -(-longest // _most_columns(width - left))
    columns = -(-longest // lines_per_row)
    panel_width = (width - left) / columns - GAP[0]
    panel_height = min(PANEL[1] * max(panel_width / PANEL[0], 0.75), 2)
    lines, gap = len(calls) * lines_per_row, GAP[1]
    room = (style.page_height() / scale - 0.25) / lines
    if panel_height + gap > room:
        gap = TIGHT_GAP if has_short_titles else gap
        panel_height = float(np.clip(room - gap, LOWEST_PANEL, panel_height))
    height = (panel_height + gap) * lines + 0.25
    figure = style.Figure(figsize=(width * scale, height * scale))
    figure.set_layout_engine("none")

    def add(y: int, x: int) -> Axes:
        line = y * lines_per_row + x // columns
        corner = left + (panel_width + GAP[0]) * (x % columns), height - (panel_height + gap) * (line + 1) + 0.17
        return figure.add_axes((corner[0] / width, corner[1] / height, panel_width / width, panel_height / height))

    return figure, [{x: add(y, x) for x in row} for y, row in enumerate(wanted)], int(16 * (panel_width + GAP[0]))


def _draw_panel(ax: Any, study: Study | Projection, call: int, span_s: float, colour: str, *, sharp: bool) -> None:
    duration_s = study.calls["duration_s"].iat[call]
    if sharp:
        margin_s = closeups.margin_for(duration_s, span_s)
        draw_close_up(ax, closeups.close_up(study, call, margin_s=margin_s), seconds=0.001)
        ax.yaxis.set_major_locator(MaxNLocator(4 if ax.bbox.height > 0.55 * ax.figure.dpi else 2, steps=[1, 2, 5, 10]))
        limits_s = (-margin_s, duration_s + margin_s)
    else:
        draw_call(ax, study, call, seconds=0.001)
        ax.set_yticks(*frequency_ticks(study.frequencies_hz, 3))
        limits_s = (0, span_s)
    ax.set(xlim=1000 * np.array(limits_s), facecolor=NO_SOUND)
    ax.spines["top"].set(visible=True, color=colour, linewidth=4, capstyle="butt", bounds=(0, 1000 * duration_s))
    last_ms = 1000 * min(span_s, limits_s[1] - 0.15 * span_s)  # a later tick would run into the next panel
    unit = 10 ** np.floor(np.log10(last_ms))
    ax.set_xticks([0, last_ms // unit * unit])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(labelsize="small", length=2, pad=1.5)


def gallery(
    study: Study | Projection,
    indices: Any,
    titles: Any = None,
    *,
    columns: int = 6,
    sharp: bool = False,
    ax: Any = None,
) -> style.Figure:
    """Show some calls side by side, as the analysis sees them or, with `sharp=True`, as close-ups.

    Parameters
    ----------
    study : Study or Projection
    indices : (calls,) array-like of int
        Rows of `study.calls`; at most 200.
    titles : list of str, optional
        One for each call; by default its row and label.
    columns : int
    sharp : bool
        Show close-ups with the sound around each call, or else the bands that the analysis uses.
    ax : Axes or array of Axes, optional

    Returns
    -------
    Figure
    """

    def in_rows(items: Any) -> list[list[Any]]:
        items = list(items)
        return [items[start : start + columns] for start in range(0, len(items), columns)]

    if ax is None and style.asked_width():
        columns = min(columns, _most_columns(style.asked_width() / style.type_scale() - LEFT))
    if titles is not None and len(titles) != len(indices):
        raise CallmapError(f"There are {len(indices)} calls but {len(titles)} titles. Give one for each call.")
    return call_grid(study, in_rows(indices), None if titles is None else in_rows(titles), sharp=sharp, ax=ax)


def neighbours(
    study: Study, indices: Any, *, k: int = 5, space: Space | None = None, sharp: bool = True, ax: Any = None
) -> style.Figure:
    """Show some calls (left), each beside its nearest neighbours.

    Parameters
    ----------
    study : Study
    indices : (calls,) array-like of int
        Rows of `study.calls`.
    k : int
        Neighbours for each.
    space : Space, optional
        Where to look for them; by default the original space.
    sharp, ax
        As in `call_grid`.

    Returns
    -------
    Figure
    """
    found = (study.space if space is None else space).neighbours(k).indices
    rows = [[call, *found[call]] for call in indices]
    return call_grid(study, rows, row_titles=[f"#{call}, then nearest" for call in indices], sharp=sharp, ax=ax)
