"""Plots of `helpers.evaluation` and `structure`. To compare spaces, pass a dict of name -> result."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from callmap.presentation.plots import style
from callmap.presentation.plots.rows import matrix
from callmap.study.study import Study
from helpers.evaluation import NeighbourScores, Silhouettes
from helpers.labels import encode
from helpers.structure import DistanceCorrelation, TypeDistances

__all__ = [
    "baselines",
    "distance_correlation",
    "neighbour_preservation",
    "neighbour_scores",
    "precision_recall",
    "score_by_k",
    "silhouettes",
    "within_between",
]

Result = TypeVar("Result")


def _by_name(results: Result | Mapping[str, Result]) -> dict[str, Result]:
    return dict(results) if isinstance(results, Mapping) else {"": results}


def _heading(*parts: str) -> str:
    return ": ".join(part for part in parts if part)


@style.styled
def neighbour_scores(
    scores: NeighbourScores | Mapping[str, NeighbourScores], *, note: str = "", ax: Any = None
) -> style.Figure:
    """Show P, over a row for random neighbours, and P_norm. A grey cell of P_norm is a pair of types that never met.

    Parameters
    ----------
    scores : NeighbourScores, or dict of them
        From `evaluation.neighbour_scores`; at most 60 labels.
    note : str
        Small print for under the figure.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    results = _by_name(scores)
    n_types = max(len(one.P.columns) for one in results.values())
    style.check_drawable(n_types)
    names = 0.07 * max(len(style.named(label)) for one in results.values() for label in one.P.columns)
    side = max(2.2, 0.34 * min(n_types, 12), 0.2 * n_types)
    height = max(2.0, 0.15 * n_types) if style.asked_width() else side
    size = (side + names + 1.4, height + names + 0.8)
    figure, axes = style.panels(
        2 * len(results), size=size, least=2.2 + names + 0.06 * n_types, columns=2, margin=0, ax=ax
    )
    for left, right, (name, one) in zip(axes[::2], axes[1::2], results.items(), strict=True):
        columns = [*one.P.index, *one.left_out]  # labels without a row go last, or they would break the diagonal
        with_chance = pd.concat([one.P, one.chance.to_frame("(at random)").T])[columns]
        style.colour_bar(matrix(left, with_chance, cmap="Greens", vmin=0, vmax=100), "P (%)")
        left.axhline(len(one.P), color=style.INK, linewidth=0.8)
        left.set_title(_heading(name, f"S = {one.S:.1f}%"))
        limit = max(one.P_norm.max(axis=None), 1)
        mesh = matrix(right, one.P_norm.where(one.P > 0)[columns], digits=1, cmap="PRGn", vmin=-limit, vmax=limit)
        style.colour_bar(mesh, "P_norm (log2 of P over random)", extend="min")
        emptied = "\n(a grey diagonal cell counts as -13.3)" if one.never_met else ""
        right.set(title=_heading(name, f"S_norm = {one.S_norm:.2f}{emptied}"), facecolor="#e4e4e4")
        for panel in (left, right):
            panel.set(xlabel=f"Label of its {one.k} nearest neighbours", ylabel="Label of the call")
    style.note(figure, note)
    return figure


@style.styled
def baselines(table: pd.DataFrame, *, group_name: str = "callers", note: str = "", ax: Any = None) -> style.Figure:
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

    Returns
    -------
    Figure
    """
    kinds = list(table.groupby("across"))[::-1]  # the score across groups leads
    spaces = pd.Index(table["space"].unique())
    size = (3.4, 0.9 + 0.3 * len(spaces))
    figure, axes = style.panels(len(kinds), size=size, margin=1.6, sharey=True, ax=ax)
    for panel, (across, rows) in zip(axes, kinds, strict=True):
        y = spaces.get_indexer(rows["space"])
        panel.barh(y, rows["S"], 0.6, color=np.where(rows["space"].str.endswith(" alone"), "#dddddd", style.BAR))
        panel.hlines(y, rows["low"], rows["high"], color=style.INK)
        for place, score in zip(y, rows["S"], strict=True):
            panel.text(102, place, f"{score:.1f}", va="center", weight="bold")
        panel.vlines(rows["chance"], y - 0.45, y + 0.45, color=style.LINES[2], linestyle=":")
        style.label_ticks(panel.yaxis, spaces, types=False)
        panel.set_title(f"Neighbours from other {group_name}" if across else "Any call may be a neighbour")
        panel.set(xlim=(0, 100), ylim=(len(spaces) - 0.5, -0.5), xlabel="S (%); dotted: chance")
    style.note(figure, note)
    return figure


def _k_axis(ax: Axes, ks: Any) -> None:
    ax.set(xscale="log", xlabel="Number of neighbours, k")
    ax.set_xticks(ks, [str(k) for k in ks])
    ax.xaxis.set_minor_locator(NullLocator())


@style.styled
def score_by_k(
    curves: pd.Series | Mapping[str, pd.Series | Sequence[pd.Series]], *, ax: Axes | None = None
) -> style.Figure:
    """Show S against the number of neighbours.

    Parameters
    ----------
    curves : Series, or dict of Series or of lists of Series
        From `evaluation.score_by_k`. A list, such as maps from several seeds, is drawn as its mean and one SD.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    figure, ax = style.subplots(size=(6.5, 3.6), ax=ax)
    entries = {}
    for place, (name, found) in enumerate(_by_name(curves).items()):
        runs = [found] if isinstance(found, pd.Series) else list(found)
        scores, colour = pd.concat(runs), style.LINES[place % len(style.LINES)]
        sns.lineplot(x=scores.index.to_numpy(), y=scores.to_numpy(), errorbar="sd", marker="o", color=colour, ax=ax)
        entries[name if len(runs) == 1 else f"{name} ({len(runs)} runs, ± SD)"] = colour
    _k_axis(ax, scores.index.unique())
    ax.set_ylabel("S (%)")
    if any(entries):
        style.legend(ax, entries, types=False)
    return figure


@style.styled
def within_between(
    study: Study, distances: TypeDistances | Mapping[str, TypeDistances], *, ax: Any = None
) -> style.Figure:
    """Show, for each type, its distances to its own calls (coloured) and to other types (grey), with their means.

    Parameters
    ----------
    study : Study
    distances : TypeDistances, or dict of them
        From `structure.within_between`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    results = _by_name(distances)
    labels = next(iter(results.values())).means.index
    style.check_drawable(len(labels))
    palette = style.colours_in(study, labels)
    figure, axes = style.panels(len(results), size=(3.6, 1.2 + 0.42 * len(labels)), margin=1.5, sharey=True, ax=ax)
    for panel, (name, one) in zip(axes, results.items(), strict=True):
        for y, label in enumerate(labels):
            for kind, colour in (("between", "#888888"), ("within", palette[label])):
                curve = getattr(one, kind).loc[label]
                ridge = y - 0.85 * curve / curve.max()
                panel.fill_between(curve.index, y, ridge, color=colour, alpha=0.45, linewidth=0)
                panel.vlines(one.means.at[label, kind], y, y - 0.85, color=colour, linewidth=1.5)
        style.label_ticks(panel.yaxis, labels)
        panel.set(title=name, xlabel="Distance" + " (a sample of calls)" * one.sampled, ylim=(len(labels) - 0.9, -1))
    style.title(figure, "Within the type (coloured) and to other types (grey); lines mark means")
    return figure


@style.styled
def silhouettes(
    study: Study, found: Silhouettes | Mapping[str, Silhouettes], labels: Any = None, *, ax: Any = None
) -> style.Figure:
    """Show every call's silhouette, sorted within its type.

    Parameters
    ----------
    study : Study
    found : Silhouettes, or dict of them
        From `evaluation.silhouettes`.
    labels : (calls,) array of str, optional
        The labels that were scored; by default `study.labels`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    results = _by_name(found)
    names, codes = encode(study.labels if labels is None else labels)
    style.check_drawable(len(names))
    palette = style.colours_in(study, names)
    size = (3.6, 1.4 + max(2, 0.3 * len(names)))
    figure, axes = style.panels(len(results), size=size, margin=1.5, sharey=True, ax=ax)
    for panel, (name, one) in zip(axes, results.items(), strict=True):
        # Every type gets the same height, as it has the same weight in S; a rare one would otherwise vanish.
        for code, label in enumerate(names):
            values = np.sort(one.values[(codes == code) & np.isfinite(one.values)])[::-1]
            edges = np.linspace(code - 0.45, code + 0.45, len(values) + 1)
            if len(values):
                panel.stairs(values, edges, orientation="horizontal", fill=True, color=palette[label])
        panel.axvline(0, color=style.INK, linewidth=0.6)
        panel.axvline(one.SIL, color=style.INK, linestyle=":")
        style.label_ticks(panel.yaxis, names)
        panel.set_title(_heading(name, f"SIL = {one.SIL:z.2f}" + " (sampled)" * one.sampled))
        panel.set(xlabel="Silhouette; dotted: the mean, SIL", xlim=(-1, 1), ylim=(len(names) - 0.4, -0.6))
    return figure


@style.styled
def neighbour_preservation(table: pd.DataFrame, *, ax: Axes | None = None) -> style.Figure:
    """Show how many of a call's k nearest neighbours are still among its k nearest on the map.

    Parameters
    ----------
    table : DataFrame
        From `structure.neighbour_preservation`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    figure, ax = style.subplots(size=(5.5, 3.4), ax=ax)
    sns.lineplot(table["preserved"], marker="o", color=style.LINES[1], label="On the map", ax=ax)
    sns.lineplot(table["chance"], linestyle=":", color=style.INK, label="By chance", ax=ax)
    _k_axis(ax, table.index)
    ax.set(ylabel="Original neighbours kept (%)", ylim=(0, 100))
    return figure


@style.styled
def distance_correlation(found: DistanceCorrelation, *, ax: Axes | None = None) -> style.Figure:
    """Show each pair's distance on the map against its original distance.

    Parameters
    ----------
    found : DistanceCorrelation
        From `structure.distance_correlation`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    figure, ax = style.subplots(size=(5.5, 4), ax=ax)
    cells = ax.hexbin(found.original, found.mapped, gridsize=45, mincnt=1, cmap="viridis_r", linewidths=0.2)
    style.colour_bar(cells, "Pairs of calls")
    title = f"r = {found.r:.2f}" + " (a sample of calls)" * found.sampled
    ax.set(xlabel="Distance in the original space", ylabel="Distance on the map", title=title)
    return figure


@style.styled
def precision_recall(curve: pd.DataFrame, *, ax: Axes | None = None) -> style.Figure:
    """Show what checking the top of the spotter's list yields, until most planted errors have been found.

    Parameters
    ----------
    curve : DataFrame
        From `spotter.precision_recall`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    figure, ax = style.subplots(size=(6, 3.2), ax=ax)
    top = 100 * curve.iloc[: max(20, 2 * int((curve["recall"] < 0.9).sum()))]
    names = {"precision": "Precision: checked calls that are planted errors", "recall": "Recall: planted errors found"}
    sns.lineplot(top[list(names)].rename(columns=names), palette=list(style.LINES[:2]), ax=ax)
    ax.set(xlabel="Calls checked, most suspect first", ylabel="%", ylim=(0, 103))
    style.legend(ax, below=True)
    return figure
