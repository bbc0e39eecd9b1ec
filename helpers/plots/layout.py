"""The look that all plots share, and their size on a page. It yields to the user's matplotlib settings."""

import functools
import io
import math
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D

from helpers.errors import CallmapError, NotDefinedError
from helpers.plots.palette import UNLABELLED, distinct, shown

INK = "#222222"
BAR = "#a9bfd3"
SPECTROGRAM_COLOURS = "magma"
LINES = ("#222222", "#8877ff", "#dd2244", "#557744", "#884400")

FONT_PT = 9  # the sizes that plots ask for suit this type, and grow with it
NARROW_INCHES = 5
PAGE_INCHES = 8.85  # 225 mm, the height that a journal's page leaves for a figure
MAX_ROWS = 90  # of legible type on such a page
# Left out altogether once the user has styled matplotlib's fonts, axes or legends.
LOOK: dict[Any, Any] = {
    "font.size": FONT_PT,
    "axes.titlesize": "medium",
    "figure.titlesize": "medium",
    "figure.labelsize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
# Each applies unless the user has changed it. Font type 42 is TrueType; journals refuse Type 3.
OUTPUT = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "calls", "savefig.dpi": 300}
_STYLE_KEYS = [name for name in mpl.rcParamsDefault if name.startswith(("font.", "axes.", "legend."))]
_CJK_FONTS = {"Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Hiragino Sans", "Arial Unicode MS"}
_FALLBACK_FONTS = sorted(_CJK_FONTS & set(fontManager.get_font_names()))
_RC_LOCK = threading.RLock()  # rcParams are global, so two threads restoring them out of turn would leave ours behind

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _is_default(name: Any) -> bool:
    return bool(mpl.rcParams[name] == mpl.rcParamsDefault[name])


@contextmanager
def drawing(*, width_mm: float | None = None) -> Iterator[None]:
    """Within this block, draw in the shared style, and for print if `width_mm` is given. `$` is only a dollar sign."""
    with _RC_LOCK:
        rc: dict[Any, Any] = OUTPUT | (LOOK if all(map(_is_default, _STYLE_KEYS)) else {})
        if width_mm:
            rc["font.size"] = np.interp(width_mm, (90, 180, 360), (7.5, 8, 12))
        rc = {name: value for name, value in rc.items() if _is_default(name)}
        if width_mm:
            rc["figure.figsize"] = (width_mm / 25.4, PAGE_INCHES)
        rc["font.family"] = list(dict.fromkeys([*mpl.rcParams["font.family"], *_FALLBACK_FONTS]))
        with mpl.rc_context(rc | {"text.parse_math": False, "text.usetex": False}):
            yield


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate every plot function with this, so that it runs within `drawing`."""

    @functools.wraps(draw)
    def in_style(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        with drawing():
            return draw(*args, **options)

    return in_style


class Figure(matplotlib.figure.Figure):
    """A figure that pyplot does not track: a notebook shows it once, as a cell's last line, and it never leaks.

    `caption` says what is drawn. `calls` has the rows, or `labels` the labels, that it is drawn from, if not all.
    """

    caption = ""
    calls: Any = None
    labels: Any = None
    # Ticks are made as late as possible, so drawing needs the style too.
    draw = styled(matplotlib.figure.Figure.draw)
    savefig = styled(matplotlib.figure.Figure.savefig)

    def png(self, dpi: int = 110) -> bytes:
        """Render the figure as PNG."""
        buffer, usual_dpi = io.BytesIO(), self.dpi
        self.dpi = dpi
        FigureCanvasAgg(self).print_png(buffer)  # `savefig` would draw everything twice
        self.dpi = usual_dpi
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()


def type_scale() -> float:
    """Give the size of the type in use, relative to the one that plots are designed for."""
    return mpl.rcParams["font.size"] / FONT_PT


def asked_width() -> float:
    """Give the width in inches that `drawing`, or the user's `figure.figsize`, asks of a figure; else 0."""
    return 0 if _is_default("figure.figsize") else mpl.rcParams["figure.figsize"][0]


def is_narrow() -> bool:
    """Tell whether figures are being drawn for one column of a journal."""
    return 0 < asked_width() < NARROW_INCHES


@styled
def subplots(rows: int = 1, columns: int = 1, *, size: tuple[float, float], ax: Any = None, **options: Any) -> Any:
    """Make a figure and its axes, like `plt.subplots`. Call it from a `styled` function.

    Parameters
    ----------
    rows, columns : int
    size : (float, float)
        The natural width and height in inches. It is adapted to the type, the asked width and a page's height.
    ax : Axes or sequence of Axes, optional
        The user's axes, to be used instead: one for each panel, or a single one, whose place is divided.
    """
    if ax is None:
        width, height = type_scale() * np.array(size)
        asked = asked_width() or width
        figure = Figure((asked, min(height * np.clip(asked / width, 1, 1.25), PAGE_INCHES)), layout="constrained")
        return figure, figure.subplots(rows, columns, **options)
    axes = np.array(ax, dtype=object).ravel()
    if len(axes) == 1 and rows * columns > 1:
        axes = _divide(axes[0], rows, columns, options)
    if len(axes) != rows * columns:
        raise CallmapError(
            f"This plot has {rows * columns} panels, and ax= has {len(axes)}. Give one, or one for each."
        )
    grid = axes.reshape(rows, columns)
    return axes[0].get_figure(root=True), np.squeeze(grid)[()] if options.get("squeeze", True) else grid


def _divide(ax: Axes, rows: int, columns: int, options: dict[str, Any]) -> np.ndarray:
    """Split the place of the user's axes into panels, of which they become the first."""
    left, bottom, right, top = ax.get_position().extents
    place = ax.get_subplotspec() or ax.figure.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]
    cells = place.subgridspec(rows, columns, **{name: value for name, value in options.items() if "ratios" in name})
    ax.set_subplotspec(cells[0])
    shared = {name: ax for name in ("sharex", "sharey") if options.get(name) is True} | options.get("subplot_kw", {})
    others = [ax.figure.add_subplot(cells[n], **shared) for n in range(1, rows * columns)]
    for other in others:
        other.tick_params(labelleft="sharey" not in shared or other.get_subplotspec().is_first_col())
    return np.array([ax, *others], dtype=object)


@styled
def panels(
    count: int, *, size: tuple[float, float], columns: int = 3, margin: float = 1, least: float = 0, **options: Any
) -> tuple[Any, list[Any]]:
    """Make `count` panels of `size` inches each, in up to `columns` columns: fewer if the page is narrow.

    `margin` is the width in inches for what the panels share, such as the names of rows. `least` is the
    narrowest that a panel may get; by default three quarters of its width. `options` are those of `subplots`.
    """
    columns = count if np.size(options.get("ax", 0)) > 1 else min(columns, count)
    if asked_width() and options.get("ax") is None:
        columns = int(np.clip((asked_width() / type_scale() - margin) // (least or 0.75 * size[0]), 1, columns))
    rows = math.ceil(count / columns)
    figure, axes = subplots(rows, columns, size=(margin + size[0] * columns, size[1] * rows), squeeze=False, **options)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def check_drawable(count: int, what: str = "labels", limit: int = MAX_ROWS) -> None:
    """Refuse to draw more rows than can be read."""
    if count > limit:
        raise NotDefinedError(f"This figure can show {limit} {what}, and there are {count:,}.")


def dot(colour: str, marker: str = "o", **look: Any) -> Line2D:
    """Make a legend's key for marks of one colour."""
    return Line2D([], [], marker=marker, linestyle="", color=colour, **look)


def _make_room(figure: Figure, lines: float) -> None:
    figure.set_figheight(min(figure.get_figheight() + 0.15 * type_scale() * lines, PAGE_INCHES))


@styled
def legend(
    ax: Any,
    entries: Mapping[str, Any] | None = None,
    *,
    title: str = "",
    empty: str = UNLABELLED,
    types: bool = True,
    below: bool = False,
) -> None:
    """Put a legend beside the axes, or below the figure where there is no room for that.

    `entries` maps labels to colours or to artists; by default they are the axes' labelled artists. Unless they are
    call `types`, labels get no display names.
    """
    if entries is None:
        artists, labels = ax.get_legend_handles_labels()
        entries, types = dict(zip(labels, artists, strict=True)), False
    keys = [dot(key) if isinstance(key, str) else key for key in entries.values()]
    texts = distinct(entries, width=48 if len(keys) < 9 else 24, empty=empty, types=types)
    figure = ax.get_figure(root=True)
    column_inches, line_inches = type_scale() * (0.075 * max(map(len, texts)) + 0.35), 0.19 * type_scale()
    columns = math.ceil(len(keys) / max(1, ax.bbox.height / figure.dpi // line_inches))
    owner, place = ax, {"loc": "upper left", "bbox_to_anchor": (1, 1)} if figure.get_layout_engine() else {}
    if isinstance(figure, Figure) and (below or is_narrow() or columns * column_inches > 0.4 * figure.get_figwidth()):
        rows = math.ceil(len(keys) / max(1, figure.get_figwidth() // column_inches))
        owner, place, columns = figure, {"loc": "outside lower center"}, math.ceil(len(keys) / rows)
        _make_room(figure, 1.25 * (rows + bool(title)))
    look = {"handletextpad": 0.4, "handlelength": 1.3, "columnspacing": 0.9, "labelspacing": 0.35, "borderaxespad": 0.2}
    owner.legend(keys, texts, title=shown(title, width=48, empty=""), ncols=columns, alignment="left", **look, **place)


def colour_bar(painted: Any, label: str, **options: Any) -> Any:
    """Put a colour bar beside the axes of an image or collection. It stays vector art."""
    ax = painted.axes
    bar = ax.figure.colorbar(painted, ax=ax, label=label, **{"shrink": 0.8, "pad": 0.03} | options)
    bar.solids.set(rasterized=False, edgecolor="face", linewidth=0.3)  # without edges, PDF viewers show seams
    return bar


def finish(figure: Any, caption: str = "", *, note: str = "", **source: Any) -> Figure:
    """Add to a figure's caption, write a `note` under it in small print, and return it. A user's figure is left alone.

    `source` gives the `calls` or the `labels` that it is drawn from, if not all.
    """
    if isinstance(figure, Figure):
        vars(figure).update(source, caption=f"{figure.caption} {caption}".strip())
        if lines := textwrap.wrap(note, int(15.5 * figure.get_figwidth() / type_scale())):
            figure.supxlabel("\n".join(lines), fontsize="small", gid="note")
            _make_room(figure, len(lines))
            for box in figure.legends:  # the layout has one place under the panels
                box.set_loc("outside upper center")
    return figure


def title(figure: Any, text: str) -> None:
    """Write a title over all the panels of a figure of ours."""
    if isinstance(figure, Figure):
        figure.suptitle(textwrap.fill(text, int(13 * figure.get_figwidth() / type_scale())))


def label_ticks(axis: Any, labels: Iterable[Any], *, start: float = 0, **naming: Any) -> None:
    """Write users' labels at `start`, `start` + 1... along `ax.xaxis` or `ax.yaxis`, turned where they would collide.

    `naming` is for `palette.distinct`.
    """
    texts = distinct(labels, width=22 if is_narrow() else 32, **naming)
    look: dict[str, Any] = {"rotation": 0}
    if axis.axis_name == "x" and max(map(len, texts), default=0) > (3 if len(texts) <= 8 else 1):
        is_crowded = len(texts) > (8 if is_narrow() else 14)
        look = {"rotation": 90} if is_crowded else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if len(texts) > 40:
        look["fontsize"] = "x-small"
    axis.set_ticks(start + np.arange(len(texts)), texts, parse_math=False, **look)
