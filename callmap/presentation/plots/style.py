"""The look that all plots share. It yields to the user's matplotlib settings, and fits a figure to its page."""

import functools
import io
import math
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnchoredOffsetbox, DrawingArea
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from callmap.presentation.palette import (  # noqa: F401  (plots and lessons take these from here)
    GREY,
    OTHER_PALETTE,
    PALETTE,
    UNLABELLED,
    colours,
    colours_in,
    display_name,
    given_by_model,
    shown,
    study_colours,
)
from callmap.study.study import Study
from helpers.errors import NotDefinedError

INK = "#222222"
BAR = "#a9bfd3"
BY_MODEL = "label given by a model"
SPECTROGRAM_COLOURS = "magma"
LINES = ("#222222", "#8877ff", "#dd2244", "#557744", "#884400")

FONT_PT = 9  # the sizes that plots ask for suit this type, and grow with it
NARROW_INCHES = 5
PAGE_INCHES = 9  # the height that a journal's page leaves for a figure
MAX_ROWS = 60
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
# Each applies unless the user has changed it.
OUTPUT: dict[Any, Any] = {
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "callmap",
    "savefig.dpi": 300,
}
_STYLE_KEYS = [name for name in mpl.rcParamsDefault if name.startswith(("font.", "axes.", "legend."))]
_CJK_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Hiragino Sans", "Arial Unicode MS")
_FALLBACK_FONTS = ["DejaVu Sans", *sorted(set(_CJK_FONTS) & set(fontManager.get_font_names()))]
_RC_LOCK = threading.RLock()  # rcParams are global, so two threads restoring them out of turn would leave ours behind

_width: ContextVar[float | None] = ContextVar("width", default=None)
_names: ContextVar[Mapping[str, str] | None] = ContextVar("names", default=None)
_session_names: dict[str, str] = {}

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def named(label: Any, *, width: int = 32, empty: str = UNLABELLED) -> str:
    """Give a call type's display name, as `shown` would, under the study that is being drawn."""
    names = _names.get()
    return shown((_session_names if names is None else names).get(label, label), width=width, empty=empty)


def use(study: Study) -> None:
    """Use a study's `display_names` from now on, in the plots that are not given a study too.

    Parameters
    ----------
    study : Study
    """
    _session_names.clear()
    _session_names.update(study.settings.display_names or {})


@contextmanager
def drawing(study: Any = None, *, width_mm: float | None = None) -> Iterator[None]:
    """Within this block, draw in the shared style. The user's rcParams are restored afterwards.

    Parameters
    ----------
    study : Study, optional
        Whose display names to use, in the plots that are given no study too.
    width_mm : float, optional
        Lay figures out for print at this width.

    Returns
    -------
    context manager
    """
    width_inches = width_mm and width_mm / 25.4
    names = _names.set(_names.get() if study is None else study.settings.display_names or {})
    width = _width.set(width_inches or _width.get())
    try:
        with _RC_LOCK, mpl.rc_context(_rc(width_inches)):
            yield
    finally:
        _names.reset(names)
        _width.reset(width)


def _rc(width_inches: float | None) -> dict[Any, Any]:
    def is_default(name: Any) -> bool:
        return bool(mpl.rcParams[name] == mpl.rcParamsDefault[name])

    rc = {name: value for name, value in OUTPUT.items() if is_default(name)}
    if all(map(is_default, _STYLE_KEYS)):
        rc |= LOOK
    if width_inches:
        for_print = {name: "medium" for name in LOOK if name.endswith("size")}
        sizes = for_print | {"font.size": float(np.interp(width_inches, (3.5, 7, 14), (7.5, 8, 12)))}
        rc |= {name: value for name, value in sizes.items() if is_default(name)}
    fonts = list(dict.fromkeys([*mpl.rcParams["font.family"], *_FALLBACK_FONTS]))
    if fonts[0] == "sans-serif" and mpl.rcParams["font.sans-serif"][0] == "DejaVu Sans":
        fonts.remove("DejaVu Sans")  # every text looks up every font in the list
    return rc | {"font.family": fonts, "text.parse_math": False, "text.usetex": False}


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate every plot function with this. Inside it `$` is only a dollar sign, and `named` knows the study."""

    @functools.wraps(draw)
    def in_style(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        first = args[0] if args else options.get("study")
        with drawing(first if hasattr(type(first), "audio") else None):
            return draw(*args, **options)

    return in_style


class Figure(matplotlib.figure.Figure):
    """A figure that pyplot does not track: a notebook shows it once, as a cell's last line, and it never leaks."""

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


class _Layout(ConstrainedLayoutEngine):
    """Constrained layout that keeps a map filling its axes, whose limits would only grow as it tries other shapes."""

    def execute(self, fig: Any) -> None:
        super().execute(fig)
        for ax in fig.axes:
            if ax.get_adjustable() == "datalim":
                ax.autoscale_view()


def type_scale() -> float:
    """Give the size of the type in use, relative to the one that plots are designed for."""
    return mpl.rcParams["font.size"] / FONT_PT


def asked_width() -> float:
    """Give the width in inches that `drawing`, or else the user's `figure.figsize`, asks of a figure; else 0."""
    own_size = mpl.rcParams["figure.figsize"]
    return _width.get() or (0 if own_size == mpl.rcParamsDefault["figure.figsize"] else own_size[0])


def page_height() -> float:
    """Give the most inches that a figure may be tall: a page if it is laid out for print, and otherwise any."""
    return PAGE_INCHES if _width.get() else np.inf


def is_narrow() -> bool:
    """Tell whether figures are being drawn for one column of a journal."""
    return (asked_width() or np.inf) < NARROW_INCHES


def figure_size(size: tuple[float, float]) -> tuple[float, float]:
    """Adapt a plot's natural size in inches to the type and to the asked width. Rows of text keep their room."""
    width, height = size[0] * type_scale(), size[1] * type_scale()
    asked = asked_width() or width
    stretch = min(asked / width, 1.25, PAGE_INCHES / height)
    return asked, height * max(stretch, 1)


@styled
def subplots(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float], ax: Any = None, **options: Any
) -> tuple[Any, Any]:
    """Make a figure and its axes, like `plt.subplots`. Call it from a `styled` function.

    Parameters
    ----------
    rows, columns : int
    size : (float, float)
        The natural width and height in inches; see `figure_size`.
    ax : Axes or sequence of Axes, optional
        The user's axes, to be used instead: one for each panel, or a single one, whose place is divided.
    """
    if ax is None:
        figure = Figure(figsize=figure_size(size), layout=_Layout())
        return figure, figure.subplots(rows, columns, **options)
    axes = np.array(ax, dtype=object).ravel()
    if len(axes) == 1 and rows * columns > 1:
        axes = _divide(axes[0], rows, columns, options)
    if len(axes) != rows * columns:
        raise ValueError(f"This plot has {rows * columns} panels, and ax= has {len(axes)}. Give one, or one for each.")
    grid = axes.reshape(rows, columns)
    figure = axes[0].get_figure(root=True)
    if not options.get("squeeze", True):
        return figure, grid
    return figure, grid.item() if grid.size == 1 else grid.squeeze()


def _divide(ax: Axes, rows: int, columns: int, options: dict[str, Any]) -> np.ndarray:
    """Split the place of the user's axes into panels, of which they become the first."""
    left, bottom, right, top = ax.get_position().extents
    place = ax.get_subplotspec() or ax.figure.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]
    ratios = {name: options[name] for name in ("width_ratios", "height_ratios") if name in options}
    cells = place.subgridspec(rows, columns, **ratios)
    ax.set_subplotspec(cells[0])
    others = [ax.figure.add_subplot(cells[n], **options.get("subplot_kw", {})) for n in range(1, rows * columns)]
    for other in others:
        if options.get("sharex") is True:
            other.sharex(ax)
        if options.get("sharey") is True:
            other.sharey(ax)
            other.tick_params(labelleft=other.get_subplotspec().is_first_col())
    return np.array([ax, *others], dtype=object)


def figure_for(ax: Axes | None, *, size: tuple[float, float], **options: Any) -> tuple[Any, Any]:
    """Give the caller's axes and their figure, or new ones."""
    return subplots(size=size, ax=ax, **options)


@styled
def panels(
    count: int,
    *,
    size: tuple[float, float],
    columns: int = 3,
    margin: float = 1.0,
    least: float = 0,
    ax: Any = None,
    **options: Any,
) -> tuple[Any, list[Any]]:
    """Make `count` panels of `size` inches each, in up to `columns` columns: fewer if the page is narrow.

    `margin` is the width in inches for what the panels share, such as the names of rows. `least` is the
    narrowest that a panel may get; by default three quarters of its width.
    """
    columns, asked = min(columns, count), asked_width()
    if np.size(ax) > 1:
        columns = count
    elif asked and ax is None:
        columns = int(np.clip((asked / type_scale() - margin) // (least or 0.75 * size[0]), 1, columns))
    rows = math.ceil(count / columns)
    natural = (margin + size[0] * columns, size[1] * rows)
    figure, axes = subplots(rows, columns, size=natural, ax=ax, squeeze=False, **options)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def check_drawable(count: int, what: str = "labels", limit: int = MAX_ROWS) -> None:
    """Refuse to draw more rows than can be read."""
    if count > limit:
        raise NotDefinedError(f"This figure can show {limit} {what}, and there are {count:,}.")


def dot(colour: str, *, filled: bool = True) -> Line2D:
    """Make a legend's key for dots of one colour."""
    return Line2D([], [], marker="o", linestyle="", color=colour, fillstyle="full" if filled else "none")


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
    """Put a legend beside the axes, or below them where the page is narrow, and make room for it.

    `entries` maps labels to colours or to artists; by default they are the axes' labelled artists. Unless they are
    call `types`, labels get no display names.
    """
    if entries is None:
        artists, labels = ax.get_legend_handles_labels()
        entries, types = dict(zip(labels, artists, strict=True)), False
    keys = [dot(key) if isinstance(key, str) else key for key in entries.values()]
    texts = [(named if types else shown)(label, empty=empty, width=48) for label in entries]
    figure = ax.get_figure(root=True)
    is_ours = isinstance(figure, Figure)
    inches = figure.dpi_scale_trans.inverted()

    def place(columns: int, **where: Any) -> Any:
        look = {"handletextpad": 0.4, "handlelength": 1.3, "columnspacing": 0.9, "borderaxespad": 0.2}
        box = ax.legend(keys, ["-"] * len(keys), title=shown(title, empty=""), ncols=columns, **look, **where)
        box.set_alignment("left")
        for artist, text in zip(box.get_texts(), texts, strict=True):
            artist.set_text(text)  # matplotlib would drop a label that starts with _
        return box.get_window_extent().transformed(inches)

    if ax.get_legend():
        ax.get_legend().remove()
    frame = ax.get_window_extent().transformed(inches)
    room = figure.get_figwidth() - 0.2 if is_ours else frame.width
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    rows = max(1, int(frame.height / (0.2 * type_scale())) - bool(title))
    taken = place(math.ceil(len(keys) / rows), **beside)
    if taken.width < 0.45 * room and not below and not (is_ours and is_narrow()):
        _give_up(ax, right=taken.width + 0.1)
        return

    ax.get_legend().remove()
    drop = frame.y0 - ax.get_tightbbox().transformed(inches).y0
    centred = blended_transform_factory(figure.transFigure if is_ours else ax.transAxes, ax.transAxes)
    under = centred + ScaledTranslation(0, -drop, figure.dpi_scale_trans)
    beneath = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
    columns = int(np.clip(room // place(1, **beneath).width + 2, 1, len(keys)))
    while (taken := place(columns, **beneath)).width > room and columns > 1:
        columns -= 1
    taken = place(math.ceil(len(keys) / math.ceil(len(keys) / columns)), **beneath)  # as few as fill those rows
    if is_ours:
        figure.set_figheight(figure.get_figheight() + taken.height)
        # The layout would push panels apart for a legend that spans them, so it sees a thin stand-in.
        ax.get_legend().set_in_layout(False)
        depth = DrawingArea(1, 72 * (drop + taken.height) + 2)
        ax.add_artist(
            AnchoredOffsetbox(
                "upper center",
                pad=0,
                borderpad=0,
                child=depth,
                frameon=False,
                bbox_to_anchor=(0.5, 0),
                bbox_transform=ax.transAxes,
            )
        )
    _give_up(ax, bottom=taken.height)


def legend_entries(ax: Any) -> dict[str, Any]:
    """Give the entries of the axes' legend, so that a longer one can replace it."""
    box = ax.get_legend()
    return dict(zip([text.get_text() for text in box.get_texts()], box.legend_handles, strict=True)) if box else {}


def _give_up(ax: Any, *, right: float = 0, bottom: float = 0) -> None:
    """Shrink axes by some inches, in a figure that has no layout engine to do so."""
    figure = ax.get_figure(root=True)
    if figure.get_layout_engine() is None:
        x, y, width, height = ax.get_position(original=True).bounds
        right, bottom = right / figure.get_figwidth(), min(bottom / figure.get_figheight(), 0.7 * height)
        ax.set_position((x, y + bottom, width - right, height - bottom))
        ax.set_in_layout(True)


def colour_bar(painted: Any, label: str, **options: Any) -> Any:
    """Put a colour bar beside the axes of an image or collection. It stays vector art."""
    ax = painted.axes
    bar = ax.figure.colorbar(painted, ax=ax, label=label, **{"shrink": 0.8, "pad": 0.03} | options)
    bar.solids.set(rasterized=False, edgecolor="face", linewidth=0.3)  # without edges, PDF viewers show seams
    return bar


def note(figure: Any, text: str) -> None:
    """Write a line of small print under a figure of ours. A user's figure is theirs to caption."""
    if text and isinstance(figure, Figure):
        lines = textwrap.wrap(text, int(15.5 * figure.get_figwidth() / type_scale()))
        figure.supxlabel("\n".join(lines), fontsize="small")
        figure.set_figheight(figure.get_figheight() + 0.13 * type_scale() * len(lines))


def title(figure: Any, text: str) -> None:
    """Write a title over all the panels of a figure of ours."""
    if isinstance(figure, Figure):
        figure.suptitle(textwrap.fill(text, int(13 * figure.get_figwidth() / type_scale())))


def label_ticks(
    axis: Any, labels: Iterable[Any], *, empty: str = UNLABELLED, types: bool = True, start: float = 0
) -> None:
    """Write users' labels at `start`, `start` + 1... along `ax.xaxis` or `ax.yaxis`, turned where they would collide.

    Unless they are call `types`, labels get no display names.
    """
    texts = [(named if types else shown)(label, empty=empty) for label in labels]
    shorter = [shown(text, width=22, empty="") for text in texts]
    if is_narrow() and len(set(shorter)) == len(set(texts)):
        texts = shorter
    longest = max(map(len, texts), default=0)
    turn: dict[str, Any] = {}
    if axis.axis_name == "x" and longest > (3 if len(texts) <= 8 else 1):
        is_crowded = len(texts) > (8 if is_narrow() else 14)
        turn = {"rotation": 90} if is_crowded else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(start + np.arange(len(texts)), texts, parse_math=False, **{"rotation": 0} | turn)
