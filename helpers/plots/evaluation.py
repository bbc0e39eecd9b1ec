"""Plots of `helpers.evaluation` and `structure`. To compare spaces, pass a dict of name -> result."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from helpers.evaluation import NeighbourScores, Silhouettes
from helpers.labels import encode
from helpers.plots import layout, palette
from helpers.plots.tables import matrix
from helpers.structure import DistanceCorrelation, TypeDistances

Result = TypeVar("Result")
Several: TypeAlias = Result | Mapping[str, Result]


def _by_name(results: Several[Result]) -> dict[str, Result]:
    return dict(results) if isinstance(results, Mapping) else {"": results}


def _heading(*parts: str) -> str:
    return ": ".join(part for part in parts if part)


@layout.styled
def neighbour_scores(
    scores: Several[NeighbourScores], *, show: Sequence[str] = ("P", "P_norm"), note: str = "", ax: Any = None
) -> layout.Figure:
    """Show P, over a row for random neighbours, and P_norm. A grey cell of P_norm is a pair of types that never met.

    Parameters
    ----------
    scores : NeighbourScores, or dict of them
        From `evaluation.neighbour_scores`. If a page has no room for all labels, the commonest are shown.
    show : list of str
        Which of the two matrices. One alone has room for twice the labels.
    note : str
        Small print for under the figure.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    results = _by_name(scores)
    shares = pd.concat([one.chance for one in results.values()]).groupby(level=0).max()
    names = 0.06 * max(map(len, palette.distinct(shares.index, width=22)))
    side = min(max(2.2, 0.34 * min(len(shares), 12), 0.17 * len(shares)), 3 if layout.is_narrow() else 9)
    columns, height = (2, 0.7 * side) if len(shares) <= 14 else (1, side)
    room: Any = {"size": (side + names + 1.4, height + names + 0.9), "least": 1.2 + names + 0.5 * side, "margin": 0}
    figure, axes = layout.panels(len(show) * len(results), columns=columns, ax=ax, **room)
    # Each label needs a row and a column of the smallest type.
    cell = figure.get_size_inches() / axes[0].get_gridspec().get_geometry()[::-1]
    inches = cell - names * layout.type_scale() - (1, 0.7)
    kept = shares.nlargest(max(8, int(inches.min() * 72 / 5.2))).index
    for panel, ((name, one), kind) in zip(axes, product(results.items(), show), strict=True):
        rows = [label for label in one.P.index if label in kept]
        order = [*rows, *(label for label in one.left_out if label in kept)]  # or they would break the diagonal
        if kind == "P":
            with_chance = pd.concat([one.P.loc[rows], one.chance.to_frame("(at random)").T])[order]
            layout.colour_bar(matrix(panel, with_chance, cmap="Greens", vmin=0, vmax=100), "P (%)", aspect=30)
            panel.axhline(len(rows), color=layout.INK, linewidth=0.8)
            panel.set_title(_heading(name, f"S = {one.S:.1f}%"))
        else:
            limit, table = max(one.P_norm.max(axis=None), 1), one.P_norm.where(one.P > 0).loc[rows, order]
            mesh = matrix(panel, table, digits=1, cmap="PRGn", vmin=-limit, vmax=limit)
            layout.colour_bar(mesh, "P_norm (log2 of P over random)", extend="min", aspect=30)
            emptied = "\n(a grey diagonal cell counts as -13.3)" if one.never_met else ""
            panel.set(title=_heading(name, f"S_norm = {one.S_norm:.2f}{emptied}"), facecolor="#e4e4e4")
        panel.set(xlabel=f"Label of its {one.k} nearest neighbours", ylabel="Label of the call")
    some = f"The {len(kept)} commonest of {len(shares)} labels. " if len(kept) < len(shares) else ""
    caption = f"P is the percentage of the {one.k} nearest neighbours of a label's calls (row) that have each label. "
    caption += "S is the mean of its diagonal."
    caption += " P_norm is log2 of P over that for random calls; grey pairs never met." * ("P_norm" in show)
    return layout.finish(figure, caption, note=some + note, labels=one.P.index)


@layout.styled
def baselines(table: pd.DataFrame, *, group_name: str = "callers", note: str = "", ax: Any = None) -> layout.Figure:
    """Show the S of each space and of duration alone, with 95% intervals, against chance.

    Parameters
    ----------
    table : DataFrame
        From `evaluation.baselines`.
    group_name : str
        What the score across groups is across, as in `study.groups`.
    note : str
        Small print for under the figure.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    kinds = list(table.groupby("across"))[::-1]  # the score across groups leads
    spaces = pd.Index(table["space"].unique())
    size = (3.4, 0.9 + 0.3 * len(spaces))
    figure, axes = layout.panels(len(kinds), size=size, margin=1.6, sharey=True, ax=ax)
    for panel, (across, rows) in zip(axes, kinds, strict=True):
        y = spaces.get_indexer(rows["space"])
        panel.barh(y, rows["S"], 0.6, color=np.where(rows["space"].str.endswith(" alone"), "#dddddd", layout.BAR))
        panel.hlines(y, rows["low"], rows["high"], color=layout.INK)
        for place, score, end in zip(y, rows["S"], rows[["S", "high"]].max(axis=1), strict=True):
            panel.text(end + 2, place, f"{score:.1f}", va="center", weight="bold")
        panel.vlines(rows["chance"], y - 0.45, y + 0.45, color=layout.LINES[2], linestyle=":")
        layout.label_ticks(panel.yaxis, spaces, types=False)
        panel.set_title(f"Neighbours from other {group_name}" if across else "Any call may be a neighbour")
        panel.set(xticks=range(0, 101, 20), xlim=(0, 118), ylim=(len(spaces) - 0.5, -0.5))
        panel.set_xlabel("S (%); dotted: chance")
    meaning = "S, the percentage of a call's nearest neighbours that have its label, averaged over labels."
    return layout.finish(figure, f"{meaning} Lines are 95% intervals, and the dotted line is chance.", note=note)


def _k_axis(ax: Axes, ks: Any) -> None:
    ax.set(xscale="log", xlabel="Number of neighbours, k")
    ax.set_xticks(ks, [str(k) for k in ks])
    ax.minorticks_off()


@layout.styled
def score_by_k(curves: Several[Any], *, ax: Axes | None = None) -> layout.Figure:
    """Show S against the number of neighbours.

    Parameters
    ----------
    curves : Series, or dict of Series or of lists of Series
        From `evaluation.score_by_k`. A list, such as maps from several seeds, is drawn as its mean and one SD.
    ax : Axes, optional
    """
    figure, ax = layout.subplots(size=(6.5, 3.6), ax=ax)
    entries = {}
    for place, (name, found) in enumerate(_by_name(curves).items()):
        runs = [found] if isinstance(found, pd.Series) else list(found)
        scores, colour = pd.concat(runs), layout.LINES[place % len(layout.LINES)]
        mean, spread = scores.groupby(level=0).mean(), scores.groupby(level=0).std()
        ax.plot(mean, "o-", color=colour)
        ax.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)
        entries[name if len(runs) == 1 else f"{name} ({len(runs)} runs, ± SD)"] = colour
    _k_axis(ax, scores.index.unique())
    ax.set_ylabel("S (%)")
    if any(entries):
        layout.legend(ax, entries, types=False)
    return figure


@layout.styled
def within_between(distances: Several[TypeDistances], *, ax: Any = None) -> layout.Figure:
    """Show, for each type, its distances to its own calls (coloured) and to other types (grey), with their means.

    Parameters
    ----------
    distances : TypeDistances, or dict of them
        From `structure.within_between`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    results = _by_name(distances)
    labels = next(iter(results.values())).means.index
    layout.check_drawable(len(labels))
    colours = palette.colours(labels)
    figure, axes = layout.panels(len(results), size=(3.6, 1.2 + 0.42 * len(labels)), margin=1.5, sharey=True, ax=ax)
    for panel, (name, one) in zip(axes, results.items(), strict=True):
        for y, label in enumerate(labels):
            for kind, colour in (("between", "#888888"), ("within", colours[label])):
                curve = getattr(one, kind).loc[label]
                ridge = y - 0.85 * curve / curve.max()
                panel.fill_between(curve.index, y, ridge, color=colour, alpha=0.45, linewidth=0)
                panel.vlines(one.means.at[label, kind], y, y - 0.85, color=colour, linewidth=1.5)
        layout.label_ticks(panel.yaxis, labels)
        panel.set(title=name, xlabel="Distance" + " (a sample of calls)" * one.sampled, ylim=(len(labels) - 0.9, -1))
    layout.title(figure, "Within the type (coloured) and to other types (grey); lines mark means")
    return figure


@layout.styled
def silhouettes(found: Several[Silhouettes], labels: Any, *, ax: Any = None) -> layout.Figure:
    """Show every call's silhouette, sorted within its type.

    Parameters
    ----------
    found : Silhouettes, or dict of them
        From `evaluation.silhouettes`.
    labels : (calls,) array of str
        The labels that were scored. With a study first, by default its own.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    results = _by_name(found)
    names, codes = encode(labels)
    layout.check_drawable(len(names))
    colours = palette.colours(names)
    size = (3.6, 1.4 + max(2, 0.3 * len(names)))
    figure, axes = layout.panels(len(results), size=size, margin=1.5, sharey=True, ax=ax)
    for panel, (name, one) in zip(axes, results.items(), strict=True):
        # Every type gets the same height, as it has the same weight in S; a rare one would otherwise vanish.
        for code, label in enumerate(names):
            values = np.sort(one.values[(codes == code) & np.isfinite(one.values)])[::-1]
            edges = np.linspace(code - 0.45, code + 0.45, len(values) + 1)
            if len(values):
                panel.stairs(values, edges, orientation="horizontal", fill=True, color=colours[label])
        panel.axvline(0, color=layout.INK, linewidth=0.6)
        panel.axvline(one.SIL, color=layout.INK, linestyle=":")
        layout.label_ticks(panel.yaxis, names)
        panel.set_title(_heading(name, f"SIL = {one.SIL:z.2f}" + " (sampled)" * one.sampled))
        panel.set(xlabel="Silhouette; dotted: the mean, SIL", xlim=(-1, 1), ylim=(len(names) - 0.4, -0.6))
    return figure


@layout.styled
def neighbour_preservation(table: pd.DataFrame, *, ax: Axes | None = None) -> layout.Figure:
    """Show how many of a call's k nearest neighbours are still among its k nearest on the map.

    Parameters
    ----------
    table : DataFrame
        From `structure.neighbour_preservation`.
    ax : Axes, optional
    """
    figure, ax = layout.subplots(size=(5.5, 3.4), ax=ax)
    ax.plot(table["preserved"], "o-", color=layout.LINES[1], label="On the map")
    ax.plot(table["chance"], ":", color=layout.INK, label="By chance")
    ax.legend()
    _k_axis(ax, table.index)
    ax.set(ylabel="Original neighbours kept (%)", ylim=(0, 100))
    return figure


@layout.styled
def distance_correlation(found: DistanceCorrelation, *, ax: Axes | None = None) -> layout.Figure:
    """Show each pair's distance on the map against its original distance.

    Parameters
    ----------
    found : DistanceCorrelation
        From `structure.distance_correlation`.
    ax : Axes, optional
    """
    figure, ax = layout.subplots(size=(5.5, 4), ax=ax)
    cells = ax.hexbin(found.original, found.mapped, gridsize=45, mincnt=1, cmap="viridis_r", linewidths=0.2)
    layout.colour_bar(cells, "Pairs of calls")
    title = f"r = {found.r:.2f}" + " (a sample of calls)" * found.sampled
    ax.set(xlabel="Distance in the original space", ylabel="Distance on the map", title=title)
    return figure
