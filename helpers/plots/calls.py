"""Spectrograms of calls, alone and in grids.

Give the calls as a list of `(samples, rate)`, and they are drawn sharp, on a frequency axis that fits them. Give them
as (frames, bands) pictures, and they are drawn as they are: as an analysis sees them.
"""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from helpers.errors import CallmapError
from helpers.labels import decode, encode_for
from helpers.plots import closeups, layout, palette
from helpers.plots.closeups import Band, CloseUp
from helpers.spaces import as_space

MAX_PANELS = 200
# A grid's measures, in inches at the usual type size.
PANEL, SMALLEST_PANEL, GAP, LEFT, FOOT = (1.5, 1.15), (0.62, 0.42), (0.14, 0.52), 0.62, 0.25


@dataclass(frozen=True)
class Calls:
    """Calls to draw, with what is known of them. A plot that takes `**known` takes any of these attributes.

    Attributes
    ----------
    items : list of (samples, rate), or of (frames, bands) arrays
    labels : (calls,) array-like, optional
        For titles and colours.
    by_model : (calls,) array of bool, optional
        Whose label a model gave.
    frequencies_hz, hop_s : optional
        For pictures: the centre of each band, and the seconds from frame to frame. They give the axes units.
    durations_s : (calls,) array, optional
        More exact than `hop_s` and the number of frames.
    axis : Band, optional
        For sounds: a frequency axis of your own.
    limits_hz : (float, float)
        For sounds: the frequency axis stays within these.
    with_margin : function, optional
        For sounds: given a call and seconds, it reads that much around the call too, as (samples, rate, start, stop).
    """

    items: Any
    labels: Any = None
    by_model: Any = None
    frequencies_hz: Any = None
    hop_s: float | None = None
    durations_s: Any = None
    axis: Band | None = None
    limits_hz: tuple[float, float] = (0, np.inf)
    with_margin: Callable[[int, float], Any] | None = None

    @classmethod
    def of(cls, calls: Any, **known: Any) -> "Calls":
        """Wrap a list of calls, or add to what is known of some."""
        if known.get("labels") is not None:
            known["labels"] = decode(*encode_for(len(calls), known["labels"]))
        return replace(calls, **known) if isinstance(calls, cls) else cls(calls, **known)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, call: int) -> Any:
        if not 0 <= call < len(self):
            raise CallmapError(f"There is no call {call}. The calls are numbered 0 to {len(self) - 1}.")
        return self.items[int(call)]

    def label(self, call: int, width: int = 18) -> str:
        """Give a call's display name, marked if a model gave it."""
        name = "" if self.labels is None else palette.named(self.labels[call], width=width)
        return f"{name} (model)" if self.by_model is not None and self.by_model[call] else name

    def title(self, call: int) -> str:
        """Name a call by its row and label."""
        return f"#{call} {self.label(call)}".strip()

    def length(self, call: int) -> float:
        """Give a call's duration in seconds or, if that is not known, in frames."""
        if self.durations_s is not None:
            return self.durations_s[call]
        item = self[call]
        return len(item[0]) / item[1] if isinstance(item, tuple | list) else len(item) * (self.hop_s or 1)

    def band(self, calls: Sequence[int]) -> Band | None:
        """Fit a frequency axis to some sounds. Pictures have their own."""
        if not isinstance(self[calls[0]], tuple | list):
            return None
        return self.axis or closeups.fit_band((self[call] for call in calls), limits_hz=self.limits_hz)

    def view(self, call: int, band: Band, margin_s: float = 0, shape: tuple[int, int] = (240, 160)) -> CloseUp:
        """Compute a sound's close-up."""
        sound = self.with_margin(int(call), margin_s) if self.with_margin else self[call]
        return closeups.close_up(*sound, band=band, shape=shape)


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


def paint(ax: Any, view: CloseUp, extent: Any, cmap: str = layout.SPECTROGRAM_COLOURS, **options: Any) -> Any:
    """Paint a close-up's pixels within the `extent` (left, right, bottom, top). `options` are for `imshow`."""
    return ax.imshow(view.decibels.T, cmap, origin="lower", extent=extent, vmin=-closeups.RANGE_DB, vmax=0, **options)


def draw_close_up(ax: Any, view: CloseUp, *, seconds: float = 1.0, ticks: int = 6, cmap: str = "magma") -> Any:
    """Paint a close-up in its band's unit and units of `seconds`, with dashed lines where the call starts and ends."""
    times, limits = np.array([view.start_s, view.stop_s]) / seconds, np.array(view.band[:2]) / view.band.unit_hz
    # The bins of a logarithmic picture are spaced already, so it bypasses the axis's scale.
    extent = (*times, *(np.log10(limits) if view.band.log else limits))
    image = paint(ax, view, extent, cmap, aspect="auto", transform=ax.transLimits + ax.transAxes)
    edges = [edge / seconds for edge in (0, view.duration_s) if view.start_s < edge < view.stop_s]
    ax.vlines(edges, *limits, color="white", linewidth=0.7, linestyle=(0, (3, 3)))
    ax.set(xlim=times, ylim=limits, yscale="log" if view.band.log else "linear")
    texts = [text for _, text in view.band.ticks(ticks)]
    ax.set_yticks([float(text) for text in texts], texts)
    ax.minorticks_off()
    ax.grid(False)
    return image


def _draw_picture(ax: Any, calls: Calls, call: int, *, seconds: float, ticks: int, **colouring: Any) -> Any:
    picture = np.asarray(calls[call])
    extent = (0, calls.length(call) / seconds, -0.5, picture.shape[1] - 0.5)
    image = ax.imshow(picture.T, layout.SPECTROGRAM_COLOURS, origin="lower", aspect="auto", extent=extent, **colouring)
    if calls.frequencies_hz is not None:
        ax.set_yticks(*frequency_ticks(calls.frequencies_hz, ticks))
    ax.grid(False)
    return image


def _axis_names(calls: Calls, band: Band | None, time_unit: str) -> tuple[str, str]:
    unit = band.unit if band else "kHz" * (calls.frequencies_hz is not None)
    return f"Time ({time_unit})" if band or calls.hop_s else "Frame", f"Frequency ({unit})" if unit else "Band"


def spectrogram(call: Any, *, title: str = "", ax: Axes | None = None, **known: Any) -> layout.Figure:
    """Show one call.

    Parameters
    ----------
    call : (samples, rate), or a (frames, bands) array
    title : str
    ax : Axes, optional
        Draw here, without a colour bar.
    **known
        `frequencies_hz` and `hop_s` give a picture's axes their units.
    """
    return close_up([call], 0, title=title, ax=ax, **known)


@layout.styled
def close_up(
    calls: Any, call: int, *, margin_s: float | None = None, title: str | None = None, ax: Any = None, **known: Any
) -> layout.Figure:
    """Show one of some calls, large.

    Parameters
    ----------
    calls : list of (samples, rate) or of pictures, or a Study
    call : int
        Its place among them.
    margin_s : float, optional
        For a study: seconds of the recording on each side; by default a quarter of the call's duration.
    title : str, optional
        By default its row and label.
    ax : Axes, optional
        Draw here, without a colour bar.
    **known
        Such as `labels`; see `Calls`.
    """
    calls = Calls.of(calls, **known)
    figure, axes = layout.subplots(size=(5, 3), ax=ax)
    if band := calls.band([call]):
        margin_s = closeups.margin_for(calls.length(call)) if margin_s is None else margin_s
        image = draw_close_up(axes, calls.view(call, band, margin_s, (640, 400)))
    else:
        image = _draw_picture(axes, calls, call, seconds=1, ticks=5)
    axes.locator_params(axis="x", nbins=5)
    time, frequency = _axis_names(calls, band, "s")
    axes.set(xlabel=time, ylabel=frequency, title=calls.title(call) if title is None else title)
    if ax is None:
        layout.colour_bar(image, "dB below the loudest point" if image.norm.vmax == 0 else "Level")
    return figure


def grid_room(*, row_titles: bool = False) -> tuple[int, int]:
    """Give the most lines of calls that fit the asked page, and the most calls on a line."""
    if not layout.asked_width():
        return MAX_PANELS, 10
    width, height = np.array([layout.asked_width(), layout.PAGE_INCHES]) / layout.type_scale()
    lines, columns = np.array([height - FOOT, width - LEFT - 0.3 * row_titles]) // np.add(SMALLEST_PANEL, GAP)[::-1]
    return int(lines), max(1, int(columns))


def _grid(rows: Sequence[Sequence[int]], has_row_titles: bool, ax: Any) -> tuple[Any, list[dict[int, Any]], int]:
    """Make axes for each call, by row and place, and tell how many letters fit over one."""
    longest, wanted = max(map(len, rows)), [[x for x, call in enumerate(row) if call >= 0] for row in rows]
    if ax is not None:
        figure, axes = layout.subplots(len(rows), longest, size=PANEL, ax=ax, squeeze=False)
        for (y, x), panel in np.ndenumerate(axes):
            panel.set_visible(x in wanted[y])
        return figure, [{x: axes[y, x] for x in row} for y, row in enumerate(wanted)], 26

    # Placed by arithmetic: constrained layout takes seconds with this many panels.
    scale, left = layout.type_scale(), LEFT + 0.3 * has_row_titles
    lines_per_row = -(-longest // grid_room(row_titles=has_row_titles)[1])
    columns, lines = -(-longest // lines_per_row), len(rows) * lines_per_row
    width = layout.asked_width() / scale or min(left + (PANEL[0] + GAP[0]) * columns, 11)
    step_x = (width - left) / columns
    step_y = np.clip(PANEL[1] * step_x / PANEL[0], 0.75, 2) + GAP[1]
    if layout.asked_width():
        step_y = np.clip((layout.PAGE_INCHES / scale - FOOT) / lines, 0.2 + GAP[1], step_y)
    page = np.array([width, step_y * lines + FOOT])
    figure = layout.Figure(scale * page)
    figure.set_layout_engine("none")

    def add(y: int, x: int) -> Axes:
        corner = left + step_x * (x % columns), page[1] - step_y * (y * lines_per_row + x // columns + 1) + 0.15
        return figure.add_axes((*corner / page, *np.subtract((step_x, step_y), GAP) / page))

    return figure, [{x: add(y, x) for x in row} for y, row in enumerate(wanted)], int(16 * step_x)


def _on_two_lines(text: Any, letters: int) -> str:
    text = palette.shown(text, width=200, empty="")
    parts = text.replace(" (", "\n(", len(text) > letters).splitlines()
    first, *rest = [line for part in parts for line in textwrap.wrap(part, letters)] or [""]
    return "\n".join([first, palette.shown(" ".join(rest), width=letters, empty="")]).strip()


@layout.styled
def call_grid(
    calls: Any,
    rows: Sequence[Sequence[int]],
    titles: Sequence[Sequence[str]] | None = None,
    *,
    row_titles: Sequence[str] = (),
    ax: Any = None,
    **known: Any,
) -> layout.Figure:
    """Show rows of spectrograms on one frequency axis, each row on one time scale. A coloured bar spans each call.

    Parameters
    ----------
    calls : list of (samples, rate) or of pictures, or a Study
    rows : list of lists of int
        Places among `calls`. The lists may differ in length, and -1 leaves a gap.
    titles : list of lists of str, optional
        One for each call; by default its row and label.
    row_titles : list of str, optional
    ax : Axes or array of Axes, optional
        One for each place in the grid, or a single one to divide.
    **known
        Such as `labels`; see `Calls`. For a study, `sharp=False` shows the bands that the analysis uses.
    """
    calls, chosen = Calls.of(calls, **known), [call for row in rows for call in row if call >= 0]
    if not 0 < len(chosen) <= MAX_PANELS:
        raise CallmapError(f"A figure can show 1 to {MAX_PANELS} calls, not {len(chosen):,}.")
    band, lengths = calls.band(chosen), {call: calls.length(call) for call in chosen}
    seconds = 0.001 if (band or calls.hop_s) and np.median(list(lengths.values())) < 1 else 1
    levels = {} if band else {"vmin": min(np.min(calls[call]) for call in chosen)}
    colours = {} if calls.labels is None else palette.colours(calls.labels)
    figure, grid, letters = _grid(rows, bool(len(row_titles)), ax)
    for y, (row, axes) in enumerate(zip(rows, grid, strict=True)):
        spans: Any = closeups.common_spans([lengths[row[x]] for x in axes]) if axes else []
        for (x, panel), span in zip(axes.items(), spans, strict=True):
            call, first = row[x], next(iter(axes.values()))
            margin = closeups.margin_for(lengths[call], span) if band else 0
            if band:
                ticks = 4 if panel.bbox.height > 0.55 * figure.dpi else 3
                draw_close_up(panel, calls.view(call, band, margin), seconds=seconds, ticks=ticks)
            else:
                _draw_picture(panel, calls, call, seconds=seconds, ticks=3, **levels)
            end = lengths[call] + margin if band else span
            last = min(span, end - 0.15 * span) / seconds  # a later tick would run into the next panel
            unit = 10 ** np.floor(np.log10(last))
            panel.set_xticks([0, last // unit * unit], ["0", f"{last // unit * unit:g}"])
            panel.set(xlim=(-margin / seconds, end / seconds), facecolor="#eeeeee")
            colour = colours[calls.labels[call]] if colours else palette.GREY
            bar = {"linewidth": 4, "capstyle": "butt", "bounds": (0, lengths[call] / seconds)}
            panel.spines["top"].set(visible=True, color=colour, **bar)
            panel.tick_params(labelsize="small", length=2, pad=1.5)
            title = calls.title(call) if titles is None else titles[y][x]
            panel.set_title(_on_two_lines(title, letters), fontsize="small", y=1, pad=4, linespacing=1)
            if panel.get_position().x0 > first.get_position().x0:
                panel.set_yticks([])
        if len(row_titles) and axes:
            first.set_ylabel(_on_two_lines(row_titles[y], 15), weight="bold", fontsize="small")
    time, frequency = _axis_names(calls, band, "s" if seconds == 1 else "ms")
    if ax is None:
        figure.supxlabel(time, y=0.06 / figure.get_figheight())
        figure.supylabel(frequency, x=0.04 / figure.get_figwidth())
    else:
        first.set(xlabel=time, ylabel=f"{first.get_ylabel()}\n{frequency}".strip())
    spanned = f", from {band}, over {closeups.RANGE_DB} dB" if band else ""
    caption = f"Spectrograms{spanned}. A bar in the colour of its label spans each call."
    return layout.finish(figure, caption, calls=chosen)


def _in_rows(items: Any, columns: int) -> list[list[Any]]:
    items = list(items)
    return [items[start : start + columns] for start in range(0, len(items), columns)]


def gallery(calls: Any, indices: Any = None, titles: Any = None, *, columns: int = 6, **options: Any) -> layout.Figure:
    """Show some calls side by side.

    Parameters
    ----------
    calls : list of (samples, rate) or of pictures, or a Study
    indices : array-like of int, optional
        Places among `calls`; at most 200. By default all.
    titles : list of str, optional
        One for each call; by default its row and label.
    columns : int
    **options
        `labels`, `ax` and the others of `call_grid`. A study's calls are drawn in its bands unless `sharp=True`.
    """
    indices = range(len(calls)) if indices is None else indices
    if titles is not None and len(titles) != len(indices):
        raise CallmapError(f"There are {len(indices)} calls but {len(titles)} titles. Give one for each call.")
    columns = min(columns, grid_room()[1])
    titles = None if titles is None else _in_rows(titles, columns)
    return call_grid(calls, _in_rows(indices, columns), titles, **options)


def neighbours(calls: Any, indices: Any, *, space: Any, k: int = 5, **options: Any) -> layout.Figure:
    """Show some calls (left), each beside its nearest neighbours.

    Parameters
    ----------
    calls : list of (samples, rate) or of pictures, or a Study
    indices : array-like of int
        Places among `calls`.
    space : (calls, features) array or Space
        Where to look for neighbours; a study's original space by default.
    k : int
        Neighbours for each.
    **options
        Those of `call_grid`.
    """
    found = as_space(space).neighbours(k).indices
    rows = [[call, *found[call]] for call in indices]
    return call_grid(calls, rows, row_titles=[f"#{call}, then nearest" for call in indices], **options)
