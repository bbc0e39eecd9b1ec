"""Plots of `helpers.clustering`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from callmap.presentation.plots import style
from callmap.presentation.plots.calls import call_grid, label_of
from callmap.presentation.plots.maps import call_map
from callmap.presentation.plots.rows import matrix
from callmap.study.study import Study
from helpers.clustering import UNASSIGNED, Agreement, Clusters
from helpers.errors import NotDefinedError

__all__ = [
    "agreement",
    "cluster",
    "cluster_examples",
    "composition",
    "example_calls",
    "hierarchy",
    "stability",
    "subtypes",
]

MAX_DRAWN_CLUSTERS = 110  # the default size, 1% of the calls, allows about 100


def _name(number: int, kind: str = "cluster") -> str:
    return "unassigned" if number == UNASSIGNED else f"{kind} {number}"


def cluster(study: Study, clusters: Clusters | None = None, *, ax: Axes | None = None) -> style.Figure:
    """Show the 2D map coloured by cluster.

    Parameters
    ----------
    study : Study
    clusters : Clusters, optional
        From `clustering.cluster`; by default the study's own.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    found = study.clusters if clusters is None else clusters
    title = f"{found.count} clusters; {found.unassigned:.0%} of calls unassigned"
    return call_map(study, pd.Series(found.labels, name="cluster"), title=title, ax=ax)


def example_calls(
    assignments: np.ndarray | pd.Series, *, n: int = 3, largest: int = 16, seed: int = 0
) -> dict[int, list[int]]:
    """Draw random calls from the largest clusters: those that `cluster_examples` and `subtypes` show.

    Parameters
    ----------
    assignments : (calls,) array or Series of int
        Each call's cluster; -1 for none.
    n : int
        Calls from each cluster.
    largest : int
        How many clusters.
    seed : int

    Returns
    -------
    dict
        The rows of the calls, by cluster.
    """
    shuffled = pd.Series(assignments).sample(frac=1, random_state=seed)
    kept = shuffled[shuffled.isin(shuffled.value_counts().index[:largest])]
    return {number: list(calls.index[:n]) for number, calls in kept.groupby(kept)}


@style.styled
def cluster_examples(
    study: Study, clusters: Clusters | None = None, *, n: int = 3, largest: int = 16, seed: int = 0, ax: Any = None
) -> style.Figure:
    """Show random calls of the largest clusters. With three or fewer of each, two clusters share a row.

    Parameters
    ----------
    study : Study
    clusters : Clusters, optional
        By default the study's own.
    n, largest, seed
        As in `example_calls`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    found = study.clusters if clusters is None else clusters
    examples = list(example_calls(found.assignments, n=n, largest=largest, seed=seed).items())
    per_row = 2 if n <= 3 else 1
    rows, titles = [], []
    for start in range(0, len(examples), per_row):
        cells = [
            (number, call) for number, calls in examples[start : start + per_row] for call in [*calls, *[-1] * n][:n]
        ]
        rows.append([call for _, call in cells])
        titles.append([f"{_name(number)}: {label_of(study, max(call, 0), width=13)}" for number, call in cells])
    figure = call_grid(study, rows, titles, ax=ax)
    shown = sum(number != UNASSIGNED for number, _ in examples)
    if shown < found.count and ax is None:
        figure.text(0.99, 0.06 / figure.get_figheight(), f"The {shown} largest of {found.count} clusters", ha="right")
    return figure


def subtypes(study: Study, found: pd.Series, *, n: int = 5, seed: int = 0, ax: Any = None) -> style.Figure:
    """Show random calls of each subtype of one label.

    Parameters
    ----------
    study : Study
    found : Series of int
        From `clustering.subtypes`: each call's subtype, indexed by its row.
    n : int
        Calls of each subtype.
    seed : int
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    examples = example_calls(found, n=n, largest=len(found), seed=seed)
    titles = [f"{_name(number, 'subtype')} ({(found == number).sum():,})" for number in examples]
    return call_grid(study, list(examples.values()), row_titles=titles, ax=ax)


@style.styled
def composition(
    counts: pd.DataFrame, *, column: str = "label", groups: str = "cluster", note: str = "", ax: Axes | None = None
) -> style.Figure:
    """Show what percentage of each cluster has each label, caller or other value.

    Parameters
    ----------
    counts : (clusters, values) DataFrame
        From `clustering.composition`.
    column : str
        What was counted.
    groups : str
        What the rows are: "cluster", or "type" for found types.
    note : str
        Small print for under the figure.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    style.check_drawable(len(counts), f"{groups}s", MAX_DRAWN_CLUSTERS)
    style.check_drawable((counts.columns != "").sum(), "values")
    sizes = counts.sum(axis=1)
    shares = (100 * counts.div(sizes, axis=0)).rename(lambda number: f"{_name(number, groups)} ({sizes[number]:,})")
    names = 0.06 * max(len(style.named(value)) for value in counts.columns)
    size = (3 + 0.3 * max(counts.shape[1], 7), 1.2 + names + 0.15 * max(len(counts), 6))
    figure, ax = style.subplots(size=size, ax=ax)
    mesh = matrix(ax, shares, empty=f"(no {column})", types=(False, column == "label"), cmap="Greens", vmin=0, vmax=100)
    style.colour_bar(mesh, f"Percentage of the {groups}", aspect=30)
    style.note(figure, note)
    ax.set(xlabel=style.shown(column), ylabel=f"{groups.title()} (calls)")
    return figure


@style.styled
def hierarchy(clusters: Clusters, counts: pd.DataFrame | None = None, *, ax: Axes | None = None) -> style.Figure:
    """Show how clusters merge as ever sparser regions count as dense.

    Parameters
    ----------
    clusters : Clusters
    counts : DataFrame, optional
        From `clustering.composition`, to name each cluster's commonest value.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    from scipy.cluster.hierarchy import dendrogram

    if clusters.count < 2:
        raise NotDefinedError("There are no clusters to arrange in a hierarchy. Try a smaller min_cluster_size.")
    style.check_drawable(clusters.count, "clusters", MAX_DRAWN_CLUSTERS)
    tree = dendrogram(clusters.hierarchy, no_plot=True)
    figure, ax = style.subplots(size=(6.5, 1 + 0.18 * max(clusters.count, 5)), ax=ax)
    for heights, places in zip(tree["dcoord"], tree["icoord"], strict=True):
        ax.plot(heights, (np.array(places) - 5) / 10, color=style.INK, linewidth=1)
    names = [_name(leaf) for leaf in tree["leaves"]]
    if counts is not None:
        main = counts.loc[tree["leaves"]].idxmax(axis=1)
        names = [f"{name}: {style.named(value, width=18)}" for name, value in zip(names, main, strict=True)]
    style.label_ticks(ax.yaxis, names)
    ax.set(xlabel="Distance at which clusters merge (map units)", xlim=(0, None), ylim=(clusters.count - 0.5, -0.5))
    return figure


@style.styled
def agreement(found: Agreement, *, ax: Axes | None = None) -> style.Figure:
    """Show RI and ARI with and without the unassigned calls.

    Parameters
    ----------
    found : Agreement
        From `clustering.agreement`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    figure, ax = style.subplots(size=(6, 2.3), ax=ax)
    series = {
        "Assigned calls only": (found.RI, found.ARI),
        f"With the {found.unassigned:.0%} unassigned": (found.RI_all, found.ARI_all),
    }
    for shift, colour, (name, values) in zip((-0.2, 0.2), (style.BAR, "#555555"), series.items(), strict=True):
        ax.bar_label(ax.barh(np.arange(2) + shift, values, 0.38, color=colour, label=name), fmt="%.2f", padding=3)
    style.label_ticks(ax.yaxis, ["RI", "ARI (0 is chance)"])
    ax.set(xlim=(min(0, found.ARI, found.ARI_all), 1.08), ylim=(1.5, -0.5), xlabel="Agreement of clusters with labels")
    style.legend(ax, below=True)
    return figure


@style.styled
def stability(overlaps: pd.DataFrame, *, ax: Axes | None = None) -> style.Figure:
    """Show how closely each cluster is found again in each other run (dots), and on average (bars).

    Parameters
    ----------
    overlaps : (clusters, runs) DataFrame
        From `clustering.stability`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    if overlaps.empty:
        raise NotDefinedError("The first run has no clusters to follow. Try a smaller min_cluster_size.")
    style.check_drawable(len(overlaps), "clusters", MAX_DRAWN_CLUSTERS)
    figure, ax = style.subplots(size=(6, 1 + 0.18 * max(len(overlaps), 5)), ax=ax)
    y = np.arange(len(overlaps))
    ax.barh(y, overlaps.mean(axis=1), 0.7, color=style.BAR)
    ax.plot(overlaps.to_numpy(), y, "o", color=style.LINES[0], markersize=3, clip_on=False)
    ax.axvline(0.5, color=style.INK, linestyle=":")
    style.label_ticks(ax.yaxis, map(_name, overlaps.index))
    ax.set(
        xlim=(0, 1), ylim=(len(y) - 0.5, -0.5), xlabel="Overlap with its best match (Jaccard); under 0.5 it dissolved"
    )
    return figure
