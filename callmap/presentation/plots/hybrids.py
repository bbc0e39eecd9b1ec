"""Plots of `helpers.hybrids` and `spotter`: calls whose type is in question."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from callmap.presentation.plots import style
from callmap.presentation.plots.calls import call_grid, call_title
from callmap.presentation.plots.maps import call_map, scatter
from callmap.study.study import Study
from helpers import hybrids, spotter
from helpers.errors import NotDefinedError
from helpers.labels import encode

__all__ = ["classify", "neighbour_shares", "parent_shares", "projection", "spot", "unfamiliar"]


@style.styled
def spot(study: Study, suspects: pd.DataFrame | None = None, *, n: int = 5, ax: Any = None) -> style.Figure:
    """Show the most suspect calls (left), each beside its nearest labelled neighbours.

    Parameters
    ----------
    study : Study
    suspects : DataFrame, optional
        From `spotter.spot`; by default the study's own.
    n : int
        How many suspects.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    table = study.suspects if suspects is None else suspects
    top = spotter.ranked(table).head(n)
    if top.empty:
        raise NotDefinedError("No call has a label, so no label can be suspect.")
    n_neighbours = 2 if style.is_narrow() else 5  # one line for each suspect
    rows = [[call, *spotter.evidence(table, call)[:n_neighbours]] for call in top.index]

    def title(call: int) -> str:
        label = table["label"][call]  # in a lesson it may be a planted error, and not the study's
        return call_title(study, call) if label == study.calls["label"].iat[call] else f"#{call} {style.named(label)}"

    titles = [[title(call) for call in row] for row in rows]
    suggestions = [f"{style.named(label, width=18)}?" for label in top["suggested_label"]]
    return call_grid(study, rows, titles, row_titles=suggestions, ax=ax)


@style.styled
def projection(study: Study, points: Any, *, unfamiliar: Any = None, ax: Any = None) -> style.Figure:
    """Mark new calls on the study's map.

    Parameters
    ----------
    study : Study
    points : (new calls, 2 or 3) array-like
        Their places on the map of as many dimensions.
    unfamiliar : (new calls,) array-like of bool, optional
        Those to mark with a cross.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    points = np.asarray(points, dtype=float)
    figure = call_map(study, dimensions=points.shape[1], ax=ax)
    ax = figure.axes[0] if ax is None else ax
    odd = np.zeros(len(points), bool) if unfamiliar is None else np.asarray(unfamiliar, bool)
    for dots in ax.collections:
        dots.set_alpha(0.5)
    ax.computed_zorder = False  # in 3D the new calls would otherwise be buried
    look: dict[str, Any] = {"s": 20, "linewidths": 0.9, "zorder": 3}
    marks = {f"New calls ({(~odd).sum():,})": scatter(ax, points[~odd], "none", edgecolors="black", **look)}
    if odd.any():
        marks[f"Unlike any in the study ({odd.sum():,})"] = scatter(ax, points[odd], "black", marker="x", **look)
    style.legend(ax, style.legend_entries(ax) | marks, types=False)
    return figure


@style.styled
def classify(study: Study, votes: pd.DataFrame, *, ax: Axes | None = None) -> style.Figure:
    """Show how many new calls were given each label, split by how clear the vote was.

    Parameters
    ----------
    study : Study
    votes : DataFrame
        From `hybrids.classify`, or the `calls` of a projection.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    names, codes = encode(votes["predicted_label"])
    style.check_drawable(len(names))
    names, palette = [*names, ""], style.colours_in(study, names)
    figure, ax = style.subplots(size=(6, 1.2 + 0.3 * len(names)), ax=ax)
    for counted, alpha in ((codes, 0.4), (codes[votes["confidence"] == 1], 1)):
        counts = np.bincount(counted % len(names), minlength=len(names))
        ax.barh(range(len(names)), counts, color=[palette[name] for name in names], alpha=alpha)
    style.label_ticks(ax.yaxis, names, empty="(undecided)")
    ax.set(xlabel="New calls that the vote gave each label (dark: unanimous)", ylim=(len(names) - 0.5, -0.5))
    return figure


@style.styled
def unfamiliar(new_distances: np.ndarray, study_distances: np.ndarray, *, ax: Axes | None = None) -> style.Figure:
    """Show how far the new calls, and the study's own, lie from their nearest neighbours in the study.

    Parameters
    ----------
    new_distances : (new calls, k) array
    study_distances : (calls, k) array
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    new, own, limit = hybrids.remoteness(new_distances, study_distances)
    figure, ax = style.subplots(size=(6, 2.8), ax=ax)
    edges = np.histogram_bin_edges(np.r_[new, own], 40)
    for values, name, colour in ((own, "The study's calls", "#888888"), (new, "New calls", style.LINES[1])):
        sns.histplot(x=values, bins=edges, stat="percent", color=colour, alpha=0.6, linewidth=0, label=name, ax=ax)
    ax.axvline(limit, color=style.INK, linestyle=":", label="Unfamiliar beyond here")
    ax.set(xlabel="Mean distance to the nearest calls of the study", ylabel="Calls (%)")
    style.legend(ax, below=True)
    return figure


@style.styled
def neighbour_shares(shares: pd.DataFrame, *, order: Sequence[str] = (), ax: Any = None) -> style.Figure:
    """Draw a radar chart of the neighbours of each hybrid label, with its parents in bold.

    Parameters
    ----------
    shares : (hybrid labels, labels) DataFrame
        From `hybrids.neighbour_shares`, in percent.
    order : list of str, optional
        The labels around the circle, such as a graph's `circular_order`.
    ax : Axes or sequence of Axes, optional
        One for each hybrid label, made with `projection="polar"`.

    Returns
    -------
    Figure
    """
    if shares.empty:
        raise NotDefinedError("A radar chart needs labels, both in the study and on the new calls.")
    style.check_drawable(max(shares.shape))
    names = [name for name in dict.fromkeys([*order, *shares.columns]) if name in shares]
    parents, angles = hybrids.find_parents(shares.index, names), np.linspace(0, 2 * np.pi, len(names) + 1)
    columns, side = (4, 2.7) if len(names) <= 12 else (2, 4.5)
    polar = {"projection": "polar"}
    figure, axes = style.panels(len(shares), size=(side, side), columns=columns, margin=0.5, subplot_kw=polar, ax=ax)
    top = max(20 * np.ceil(shares.max(axis=None) / 20), 20)
    for panel, (label, row) in zip(axes, shares.iterrows(), strict=True):
        values = row[[*names, names[0]]]
        panel.fill(angles, values, color=style.LINES[1], alpha=0.35)
        panel.plot(angles, values, "o-", color=style.LINES[1], markersize=3)
        panel.set(ylim=(0, top), theta_offset=np.pi / 2, rlabel_position=180 / len(names), title=style.shown(label))
        panel.set_yticks([top / 2, top], [f"{top / 2:g}%", ""], fontsize="small", color="#666666")
        panel.set_xticks(angles[:-1], [style.named(name, width=14) for name in names], fontsize="small")
        panel.tick_params(axis="x", pad=-2)
        for text, name, angle in zip(panel.get_xticklabels(), names, angles[:-1], strict=True):
            text.set_horizontalalignment(("center", "right", "left")[int(np.sign(np.sin(angle).round(2)))])
            text.set_weight("bold" if name in parents.get(label, ()) else "normal")
        panel.grid(color="#dddddd")
    style.note(figure, f"Share of the hybrids' neighbours; the rim is {top:g}%")
    return figure


@style.styled
def parent_shares(table: pd.DataFrame, *, ax: Axes | None = None) -> style.Figure:
    """Show how often the vote went to a parent type, to another type, or was tied, against chance.

    Parameters
    ----------
    table : DataFrame
        From `hybrids.parent_shares`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    style.check_drawable(len(table))
    figure, ax = style.subplots(size=(7, 1.2 + 0.36 * len(table)), ax=ax)
    y, left = np.arange(len(table)), np.zeros(len(table))
    for outcome, colour in {"parent": "#7fa3c4", "other": "#f0d29a", "tie": "#dddddd"}.items():
        bars = ax.barh(y, table[outcome], 0.7, left, color=colour, label=outcome.capitalize())
        ax.bar_label(
            bars, [f"{share:.0f}" * (share >= 4) for share in table[outcome]], label_type="center", fontsize="small"
        )
        left += table[outcome].to_numpy()
    ax.plot(table["chance"], y + 0.32, "^", color=style.INK, label="A parent by chance")
    style.label_ticks(ax.yaxis, [f"{style.named(label, width=23)} ({n:,})" for label, n in table["calls"].items()])
    ax.set(xlim=(0, 100), ylim=(len(y) - 0.4, -0.5), xlabel="Hybrid calls (%)")
    style.legend(ax, below=True)
    return figure
