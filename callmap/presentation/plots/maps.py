"""The map of calls, in 2D or 3D, coloured by anything."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.font_manager import FontProperties

from callmap.presentation.plots import style
from callmap.study.study import Study
from helpers.errors import CallmapError
from helpers.labels import encode_for

__all__ = ["call_map"]

MAX_VECTOR_POINTS = 25_000  # a PDF or SVG with more is slow to open, so they are embedded as a picture
EASY_COLOURS = 8  # with more, colour alone is hard to match, so names are also written on the map
MAX_DISTINCT_NUMBERS = 20  # a text column of numbers with more values than this is a scale, not categories
LABELS = ("label", "original_label", "suggested_label", "predicted_label")
GROUPS = ("individual", "cluster", "found_type")
UNGROUPED = {"cluster": "unassigned", "found_type": "stray", "individual": "(no caller)"}
RING: dict[str, Any] = {style.BY_MODEL: style.dot(style.INK, filled=False)}  # for a legend


def map_axes(points: np.ndarray, ax: Axes | None) -> tuple[Any, Any]:
    """Prepare axes for map positions (n, 2 or 3). They have no ticks, since map units mean nothing."""
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise CallmapError(f"A map can be drawn in 2 or 3 dimensions, but the points have the shape {points.shape}.")
    solid = points.shape[1] == 3
    figure, axes = style.subplots(
        size=(7.5, 3.6 if style.is_narrow() else 5.4), ax=ax, subplot_kw={"projection": "3d" if solid else None}
    )
    axes.set(xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])
    if solid:
        axes.set(zlabel="UMAP 3", zticks=[])
        for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
            axis.labelpad = -10
    else:
        axes.set_aspect("equal", adjustable="datalim")
    return figure, axes


def scatter(ax: Any, points: np.ndarray, colours: Any, *, crowd: int | None = None, **options: Any) -> Any:
    """Draw dots of a size that suits the axes and a map of `crowd` calls."""
    crowd = crowd or len(points)
    look = {"s": _dot_area(ax, crowd), "linewidths": 0, "rasterized": crowd > MAX_VECTOR_POINTS}
    if points.shape[1] == 3:
        look["depthshade"] = False
    return ax.scatter(*points.T, c=colours, **look | options)


def scatter_labelled(ax: Any, points: np.ndarray, colours: np.ndarray, by_model: np.ndarray) -> None:
    """Draw dots, and rings for the calls whose label a model gave: over the grey dots, and under the others."""
    if not by_model.any():
        scatter(ax, points, colours)
        return
    is_grey, area = (to_rgba_array(colours) == to_rgba_array(style.GREY)).all(axis=1), _dot_area(ax, len(points))
    rings = {"edgecolors": colours[by_model], "linewidths": 0.18 * np.sqrt(area), "s": 0.7 * area}
    scatter(ax, points[is_grey], style.GREY, crowd=len(points))
    scatter(ax, points[by_model], "none", crowd=len(points), **rings)
    scatter(ax, points[~is_grey & ~by_model], colours[~is_grey & ~by_model], crowd=len(points))


def _dot_area(ax: Any, crowd: int) -> float:
    inches = min(ax.bbox.size) / ax.figure.dpi
    return float(np.clip(14_000 / max(crowd, 1), 0.6, 24) * np.clip(inches / 4.2, 0.4, 1.3) ** 1.5)


@style.styled
def call_map(
    study: Study,
    colour_by: Any = "label",
    *,
    dimensions: int = 2,
    points: np.ndarray | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> style.Figure:
    """Draw the calls on the study's map. Calls without a value are grey, and those that a model labelled are rings.

    Parameters
    ----------
    study : Study
    colour_by : str, or (calls,) array-like
        A column of `study.table()`, or a value for each call: text for categories, numbers for a scale.
    dimensions : {2, 3}
    points : (calls, 2 or 3) array, optional
        Other positions, such as a map from another seed.
    title : str
    ax : Axes, optional
        For three dimensions, one made with `projection="3d"`.

    Returns
    -------
    Figure
    """
    name, values = _column(study, colour_by)
    points = np.asarray(study.embedding(n_components=dimensions) if points is None else points)
    names, codes = encode_for(len(points), values)
    figure, axes = map_axes(points, ax)
    axes.set_title(title)
    # Shuffled, so that no type hides another just by coming later in the table; grey goes underneath.
    order = np.random.default_rng(0).permutation(len(points))
    order = order[np.argsort(codes[order] >= 0, kind="stable")]

    numbers = pd.to_numeric(values.replace("", np.nan), errors="coerce")
    has_many_numbers = len(names) > MAX_DISTINCT_NUMBERS and numbers.count() == (codes >= 0).sum()
    is_category = name in LABELS + GROUPS or values.dtype == bool
    if not is_category and (pd.api.types.is_numeric_dtype(values) or has_many_numbers):
        scatter(axes, points[codes < 0], style.GREY, crowd=len(points))
        if name == "suspicion":  # the few suspects are what one looks for, so they go on top
            order = np.argsort(numbers.to_numpy(float), kind="stable")
        dots = scatter(axes, points[order], numbers.to_numpy(float)[order], cmap="viridis")
        style.colour_bar(dots, "Duration (s)" if name == "duration_s" else style.shown(name, width=48, empty=""))
        return figure

    is_current = values.tolist() == study.calls["label"].tolist()
    is_types = is_current or (name not in GROUPS and set(names) <= set(style.study_colours(study)))
    palette = style.study_colours(study) if is_types else style.colours(names, palette=style.OTHER_PALETTE)
    colours = to_rgba_array([palette[label] for label in [*names, ""]])[codes]
    by_model = style.given_by_model(study) & is_current
    scatter_labelled(axes, points[order], colours[order], by_model[order])

    commonest = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(names)), kind="stable")
    listed = np.sort(commonest[: len(style.PALETTE)])
    entries: dict[str, Any] = {names[code]: palette[names[code]] for code in listed}
    heading = name if len(listed) == len(names) else f"{len(listed)} commonest of {len(names):,}"
    is_numbered = name == "cluster" and points.shape[1] == 2
    if is_numbered:
        entries, heading = {}, ""
    if codes.min() < 0:
        entries[""] = style.GREY
    if by_model.any():
        entries |= RING
    if entries:
        empty = UNGROUPED.get(name, f"(no {name or 'value'})")
        style.legend(axes, entries, title=heading.replace("_", " "), empty=empty, types=is_types)
    # Callers are spread all over a map, so only types and clusters have a place at which to write their name.
    has_places = is_types or name == "found_type"
    if is_numbered or (points.shape[1] == 2 and has_places and len(names) > EASY_COLOURS):
        texts = {code: (style.named if is_types else style.shown)(names[code], width=16) for code in commonest[:100]}
        _write_names(axes, points, codes, texts, whole_islands=not is_numbered)
    return figure


def _column(study: Study, colour_by: Any) -> tuple[str, pd.Series]:
    if not isinstance(colour_by, str):
        return str(getattr(colour_by, "name", "") or ""), pd.Series(list(colour_by))
    if colour_by == "cluster":
        return colour_by, pd.Series(study.clusters.labels)
    table = study.calls if colour_by in study.calls else study.table()
    if colour_by not in table:
        raise CallmapError(f"There is no column {colour_by!r} to colour by. Choose from: {', '.join(table)}.")
    if colour_by == "found_type":
        return colour_by, table[colour_by].astype(str).replace("-1", "")
    return colour_by, table[colour_by]


def _islands(points: np.ndarray) -> np.ndarray:
    """Number the patches of a 2D map that the eye sees as separate, shape (calls,)."""
    from scipy import ndimage

    cell = np.ptp(points, axis=0).max() / np.clip(2 * np.sqrt(len(points)), 20, 100)
    cells = tuple(((points - points.min(axis=0)) / (cell or 1)).astype(int).T)
    taken = np.zeros([place.max() + 1 for place in cells], bool)
    taken[cells] = True
    return ndimage.label(taken, np.ones((3, 3)))[0][cells]


def _write_names(
    ax: Axes, points: np.ndarray, codes: np.ndarray, texts: dict[int, str], *, whole_islands: bool
) -> None:
    """Write each name by its calls, unless it would cover another name or seem to name other calls.

    With `whole_islands`, a name goes only on an island where over half of the calls have it.
    """
    islands = _islands(points)
    size_pt = FontProperties(size="small").get_size_in_points()
    em = size_pt / 72 * ax.figure.dpi * (1.1 * np.ptp(points, axis=0) / ax.bbox.size).max()  # in map units
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    for code, text in texts.items():
        is_own = codes == code
        counts = np.bincount(islands[is_own], minlength=islands.max() + 1)
        if whole_islands:
            counts[2 * counts <= np.bincount(islands)] = 0
        if counts.max() < max(1, 0.1 * is_own.sum()):
            continue
        home = points[is_own & (islands == counts.argmax())]
        half = em * np.array([0.32 * len(text) + 0.1, 0.55])
        for spot in _spots(home, half):
            gaps = np.hypot(*np.maximum(np.abs(points - spot) - half, 0).T)  # from each call to the name's box
            is_near = gaps <= np.sort(gaps[is_own])[min(4, len(home) - 1)] + 0.4 * em
            is_free = all((np.abs(spot - other) > half + other_half).any() for other, other_half in taken)
            if is_free and is_own[is_near].mean() > (0.7 if whole_islands else 0.5):
                taken.append((spot, half))
                backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "boxstyle": "round,pad=0.1"}
                ax.text(spot[0], spot[1], text, ha="center", va="center", size=size_pt, bbox=backing, in_layout=False)
                ax.update_datalim([spot - half, spot + half])
                break
    ax.autoscale_view()


def _spots(own: np.ndarray, half: np.ndarray) -> list[np.ndarray]:
    """Give places for a name of `half` this width and height, best first: beside a small patch, and on a large one."""
    centre = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
    low, high = np.quantile(own, [0.02, 0.98], axis=0) + np.array([-1.3 * half, 1.3 * half])
    around = [(centre[0], high[1]), (centre[0], low[1]), (high[0], centre[1]), (low[0], centre[1])]
    is_large = (high - low > 6 * half).all()
    return list(np.array([centre, *around] if is_large else around))
