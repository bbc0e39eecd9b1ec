"""The map of calls, in 2D or 3D, coloured by anything."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from scipy.spatial import KDTree

from helpers.errors import CallmapError
from helpers.labels import decode, encode_for
from helpers.plots import layout, palette

MAX_VECTOR_POINTS = 25_000  # a PDF or SVG with more is slow to open, so they are embedded as a picture
MAX_LISTED = 72  # labels in a legend: each pairing of a mark with one of its colours
BY_MODEL = "label given by a model"
CAPTION = "UMAP map of the calls, coloured by {}. Like calls lie close together."
UNLISTED = "#e2e2e2"


def _map_axes(points: np.ndarray, ax: Axes | None) -> tuple[Any, Any]:
    """Prepare axes for map positions. They have no ticks, since map units mean nothing."""
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise CallmapError(f"A map can be drawn in 2 or 3 dimensions, but the points have the shape {points.shape}.")
    solid, size = points.shape[1] == 3, (7.5, 3.8 if layout.is_narrow() else 5.4)
    figure, axes = layout.subplots(size=size, ax=ax, subplot_kw={"projection": "3d" if solid else None})
    if solid and axes.name != "3d":
        raise CallmapError('A 3D map needs axes made with projection="3d". Or draw two columns of it: xyz[:, :2].')
    for number, axis in enumerate([axes.xaxis, axes.yaxis, *([axes.zaxis] if solid else [])], 1):
        axis.set(label_text=f"UMAP {number}", ticks=[])
        axis.labelpad = -10 if solid else axis.labelpad
    if not solid:
        axes.set_aspect("equal", adjustable="datalim")
    return figure, axes


def scatter(ax: Any, points: np.ndarray, colours: Any, *, crowd: int = 0, **options: Any) -> Any:
    """Draw dots of a size that suits the axes and a map of `crowd` calls."""
    crowd, inches = max(crowd, len(points), 1), min(ax.bbox.size) / ax.figure.dpi
    area = np.clip(16_000 / crowd, 0.6, 24) * np.clip(inches / 4.2, 0.4, 1.3) ** 1.5
    look = {"s": area, "linewidths": 0, "rasterized": crowd > MAX_VECTOR_POINTS}
    if "edgecolors" in options:
        look |= {"s": 0.7 * area, "linewidths": 0.18 * np.sqrt(area)}
    if points.shape[1] == 3:
        look["depthshade"] = False
    return ax.scatter(*points.T, c=colours, **look | options)


def _draw_groups(
    ax: Any, points: np.ndarray, labels: Any, colours: Mapping[str, str] | None = None, by_model: Any = None
) -> dict[str, Any]:
    """Draw each label in its colour and mark, a model's as rings, and give the entries of their legend."""
    names, codes = encode_for(len(points), labels)
    colours = dict(colours or palette.colours(names))
    marks, commonest = palette.marks(colours), np.argsort(-np.bincount(codes + 1)[1:], kind="stable")
    colours |= {names[code]: UNLISTED for code in commonest[MAX_LISTED:]}
    entries = {name: layout.dot(colours[name], marks[name]) for name in names if colours[name] != UNLISTED}
    calls = pd.DataFrame({"label": decode(names, codes), "known": codes >= 0})
    calls = calls.assign(mark=calls["label"].map(marks), filled=True if by_model is None else ~np.asarray(by_model))
    # Shuffled, so that no label hides another just by coming later in the table; grey and rings go underneath.
    for (_, filled, mark), some in calls.sample(frac=1, random_state=0).groupby(["known", "filled", "mark"]):
        paint = to_rgba_array([colours.get(name, palette.GREY) for name in [*names, ""]])[codes[some.index]]
        look = {"colours": paint} if filled else {"colours": "none", "edgecolors": paint}
        scatter(ax, points[some.index], crowd=len(points), marker=mark, **look)
    others = {
        f"{len(names) - MAX_LISTED} rarer": (len(names) > MAX_LISTED, layout.dot(UNLISTED)),
        "": (codes.min() < 0, layout.dot(palette.GREY)),
        BY_MODEL: (not calls["filled"].all(), layout.dot(layout.INK, fillstyle="none")),
    }
    return entries | {name: key for name, (is_drawn, key) in others.items() if is_drawn}


def _write_names(ax: Any, points: np.ndarray, labels: Any, *, types: bool) -> None:
    """Write each name by a place where most calls have it, unless it would cover a commoner name."""
    names, codes = encode_for(len(points), labels)
    asked = np.random.default_rng(0).permutation(len(points))[:10_000]
    near = KDTree(points).query(points[asked], min(15, len(points)))[1]
    at_home = asked[(codes[near] == codes[asked, None]).mean(axis=1) > 0.5]
    texts, taken = palette.distinct(names, width=16, types=types), [(np.full(2, np.inf), np.zeros(2))]
    em = layout.type_scale() / 9 * ax.figure.dpi * (1.2 * np.ptp(points, axis=0) / ax.bbox.size).max()  # in map units
    for code in pd.Series(codes[codes >= 0]).value_counts().index:
        home, half = points[at_home[codes[at_home] == code]], em * np.array([0.32 * len(texts[code]) + 0.1, 0.55])
        if len(home) <= 0.2 * (codes[asked] == code).sum() or 6 * half[0] > np.ptp(points, axis=0).max():
            continue
        centre = home[np.abs(home - np.median(home, axis=0)).sum(axis=1).argmin()]
        spots = (centre + side * (half + 0.5 * em) for side in np.array([(0, 1), (0, -1), (1, 0), (-1, 0)]))
        for spot in spots:
            covered = codes[(np.abs(points - spot) < half).all(axis=1)]
            is_free = all((np.abs(spot - other) > half + other_half).any() for other, other_half in taken)
            if is_free and 2 * (covered == code).sum() >= len(covered):
                taken.append((spot, half))
                backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "boxstyle": "round,pad=0.1"}
                ax.text(*spot, texts[code], ha="center", va="center", size="small", bbox=backing, in_layout=False)
                ax.update_datalim([spot - half, spot + half])
                break


@layout.styled
def call_map(
    points: Any,
    colour_by: Any = None,
    *,
    title: str = "",
    colours: Mapping[str, str] | None = None,
    by_model: Any = None,
    empty: str = "",
    ax: Axes | None = None,
) -> layout.Figure:
    """Draw calls on a map. Past eight groups they also get marks, and names where they keep together.

    Parameters
    ----------
    points : (calls, 2 or 3) array, or a Study
        A study takes `dimensions=3`, or other `points=`.
    colour_by : (calls,) array-like, optional
        Text or whole numbers for groups, with "" or -1 for none; other numbers for a scale. The name of a Series heads
        the legend. For a study, also the name of a column of `study.table()`; by default "label".
    title : str
    colours : dict, optional
        A colour for each group, if not that of `colours`.
    by_model : (calls,) array of bool, optional
        Calls whose label a model gave. They are drawn as rings.
    empty : str
        What the legend calls those in no group, which are grey.
    ax : Axes, optional
        For three dimensions, one made with `projection="3d"`.
    """
    points, name = np.asarray(points, dtype=float), str(getattr(colour_by, "name", "") or "")
    values = pd.Series([""] * len(points) if colour_by is None else list(colour_by))
    figure, axes = _map_axes(points, ax)
    axes.set_title(title)
    heading = name.replace("_", " ")
    if values.dtype.kind in "iuf":
        encode_for(len(points), values)
        if (values.dropna() % 1).any() or values.nunique() > MAX_LISTED:
            scatter(axes, points[values.isna()], palette.GREY, crowd=len(points))
            # The few suspects are what one looks for, so they go on top.
            values = values.sort_values() if name == "suspicion" else values.sample(frac=1, random_state=0)
            dots = scatter(axes, points[values.index], values.to_numpy(), cmap="viridis")
            layout.colour_bar(dots, "Duration (s)" if name == "duration_s" else palette.shown(name, width=48, empty=""))
            return layout.finish(figure, CAPTION.format(heading or "a value of each"))
        values = values.map("{:.0f}".format).mask(values.isna() | ((values == -1) & (values.min() == -1)), "")
    entries = _draw_groups(axes, points, values, colours, by_model)
    if colour_by is not None:
        layout.legend(axes, entries, title=heading, empty=empty or f"(no {heading or 'label'})", types=not colours)
    if points.shape[1] == 2 and values[values != ""].nunique() > palette.EASY_COLOURS:
        _write_names(axes, points, values, types=not colours)
    return layout.finish(figure, CAPTION.format(heading or "label"))


@layout.styled
def sample_maps(maps: Mapping[str, Any], labels: Any, *, by_model: Any = None, ax: Any = None) -> layout.Figure:
    """Show 2D maps of the same calls side by side, coloured by label.

    Parameters
    ----------
    maps : dict
        A (calls, 2) array for each title. For a study: `sample_maps(study, rows, maps)`.
    labels : (calls,) array-like
    by_model : (calls,) array of bool, optional
    ax : Axes or sequence of Axes, optional
    """
    figure, axes = layout.panels(len(maps), size=(4.5, 4), least=2.5, ax=ax)
    for panel, (title, points) in zip(axes, maps.items(), strict=True):
        flat = np.asarray(points)[:, :2]
        entries = _draw_groups(_map_axes(flat, panel)[1], flat, labels, by_model=by_model)
        panel.set_title(title)
    layout.legend(axes[-1], entries)
    return figure


@layout.styled
def projection(
    points: Any, labels: Any, new_points: Any, *, unfamiliar: Any = None, by_model: Any = None, ax: Any = None
) -> layout.Figure:
    """Mark new calls on a map.

    Parameters
    ----------
    points : (calls, 2 or 3) array
    labels : (calls,) array-like
        A study stands for both: `projection(study, new_points)`.
    new_points : (new calls, 2 or 3) array-like
    unfamiliar : (new calls,) array-like of bool, optional
        Those to mark with a cross.
    by_model : (calls,) array of bool, optional
    ax : Axes, optional
    """
    points, new = np.asarray(points, dtype=float), np.asarray(new_points, dtype=float)
    figure, ax = _map_axes(points, ax)
    entries = _draw_groups(ax, points, labels, by_model=by_model)
    for dots in ax.collections:
        dots.set_alpha(0.5)
    ax.computed_zorder = False  # in 3D the new calls would otherwise be buried
    odd = np.zeros(len(new), bool) if unfamiliar is None else np.asarray(unfamiliar, bool)
    look: dict[str, Any] = {"s": 20, "linewidths": 0.9, "zorder": 3}
    entries[f"New calls ({(~odd).sum():,})"] = scatter(ax, new[~odd], "none", edgecolors="black", **look)
    if odd.any():
        entries[f"Unfamiliar ({odd.sum():,})"] = scatter(ax, new[odd], "black", marker="x", **look)
    layout.legend(ax, entries)
    return figure
