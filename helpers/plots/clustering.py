"""Plots of `helpers.clustering`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import dendrogram

from helpers.clustering import UNASSIGNED, Agreement, Clusters
from helpers.errors import NotDefinedError
from helpers.plots import layout, palette
from helpers.plots.calls import call_grid
from helpers.plots.maps import call_map
from helpers.plots.tables import matrix

MAX_DRAWN_CLUSTERS = 110  # the default size, 1% of the calls, allows about 100


def _name(number: int, kind: str = "cluster") -> str:
    return "unassigned" if number == UNASSIGNED else f"{kind} {number}"


def cluster(points: Any, clusters: Clusters, *, ax: Axes | None = None) -> layout.Figure:
    """Show a map coloured by cluster.

    Parameters
    ----------
    points : (calls, 2 or 3) array, or a Study
    clusters : Clusters
        From `clustering.cluster`; a study has its own.
    ax : Axes, optional
    """
    title = f"{clusters.count} clusters; {clusters.unassigned:.0%} of calls unassigned"
    colours = palette.colours(clusters.labels, palette=palette.OTHER_PALETTE)
    numbers = pd.Series(clusters.labels, name="cluster")
    return call_map(points, numbers, title=title, colours=colours, empty="unassigned", ax=ax)


def subtypes(calls: Any, found: pd.Series, *, n: int = 5, seed: int = 0, **options: Any) -> layout.Figure:
    """Show random calls of each subtype of one label.

    Parameters
    ----------
    calls : list of (samples, rate) or of pictures, or a Study
    found : Series of int
        From `clustering.subtypes`: each call's subtype, indexed by its row.
    n : int
        Calls of each subtype.
    seed : int
    **options
        `labels`, `ax` and the others of `call_grid`.
    """
    groups = found.sample(frac=1, random_state=seed).groupby(found)
    titles = [f"{_name(number, 'subtype')} ({len(rows):,})" for number, rows in groups]
    return call_grid(calls, [list(rows.index[:n]) for _, rows in groups], row_titles=titles, **options)


@layout.styled
def composition(
    counts: pd.DataFrame, *, column: str = "label", groups: str = "cluster", note: str = "", ax: Axes | None = None
) -> layout.Figure:
    """Show what percentage of each cluster has each label, caller or other value.

    Parameters
    ----------
    counts : (clusters, values) DataFrame
        From `clustering.composition`.
    column : str
        What was counted.
    groups : str
        What the rows are: "cluster", or "group" for found groups.
    note : str
        Small print for under the figure.
    ax : Axes, optional
    """
    layout.check_drawable(len(counts), f"{groups}s", MAX_DRAWN_CLUSTERS)
    layout.check_drawable((counts.columns != "").sum(), "values")
    sizes = counts.sum(axis=1)
    shares = (100 * counts.div(sizes, axis=0)).rename(lambda number: f"{_name(number, groups)} ({sizes[number]:,})")
    names = 0.06 * max(len(palette.named(value)) for value in counts.columns)
    size = (3 + 0.3 * max(counts.shape[1], 7), 1.2 + names + 0.15 * max(len(counts), 6))
    figure, ax = layout.subplots(size=size, ax=ax)
    mesh = matrix(ax, shares, empty=f"(no {column})", types=(False, column == "label"), cmap="Greens", vmin=0, vmax=100)
    layout.colour_bar(mesh, f"Percentage of the {groups}", aspect=30)
    ax.set(xlabel=palette.shown(column), ylabel=f"{groups.title()} (calls)")
    caption = f"The percentage of each {groups}'s calls (rows) that have each {column} (columns)."
    return layout.finish(figure, caption, note=note)


@layout.styled
def hierarchy(clusters: Clusters, counts: pd.DataFrame | None = None, *, ax: Axes | None = None) -> layout.Figure:
    """Show how clusters merge as ever sparser regions count as dense.

    Parameters
    ----------
    clusters : Clusters
    counts : DataFrame, optional
        From `clustering.composition`, to name each cluster's commonest value.
    ax : Axes, optional
    """
    if clusters.count < 2:
        raise NotDefinedError("There are no clusters to arrange in a hierarchy. Try a smaller min_cluster_size.")
    layout.check_drawable(clusters.count, "clusters", MAX_DRAWN_CLUSTERS)
    tree = dendrogram(clusters.hierarchy, no_plot=True)
    figure, ax = layout.subplots(size=(6.5, 1 + 0.18 * max(clusters.count, 5)), ax=ax)
    for heights, places in zip(tree["dcoord"], tree["icoord"], strict=True):
        ax.plot(heights, (np.array(places) - 5) / 10, color=layout.INK, linewidth=1)
    names = [_name(leaf) for leaf in tree["leaves"]]
    if counts is not None:
        main = counts.loc[tree["leaves"]].idxmax(axis=1)
        names = [f"{name}: {palette.named(value, width=18)}" for name, value in zip(names, main, strict=True)]
    layout.label_ticks(ax.yaxis, names)
    ax.set(xlabel="Distance at which clusters merge (map units)", xlim=(0, None), ylim=(clusters.count - 0.5, -0.5))
    return figure


@layout.styled
def agreement(found: Agreement, *, ax: Axes | None = None) -> layout.Figure:
    """Show RI and ARI with and without the unassigned calls.

    Parameters
    ----------
    found : Agreement
        From `clustering.agreement`.
    ax : Axes, optional
    """
    figure, ax = layout.subplots(size=(6, 2.3), ax=ax)
    series = {
        "Assigned calls only": (found.RI, found.ARI),
        f"With the {found.unassigned:.0%} unassigned": (found.RI_all, found.ARI_all),
    }
    for shift, colour, (name, values) in zip((-0.2, 0.2), (layout.BAR, "#555555"), series.items(), strict=True):
        ax.bar_label(ax.barh(np.arange(2) + shift, values, 0.38, color=colour, label=name), fmt="%.2f", padding=3)
    layout.label_ticks(ax.yaxis, ["RI", "ARI (0 is chance)"])
    ax.set(xlim=(min(0, found.ARI, found.ARI_all), 1.08), ylim=(1.5, -0.5), xlabel="Agreement of clusters with labels")
    layout.legend(ax, below=True)
    return figure


@layout.styled
def stability(overlaps: pd.DataFrame, *, ax: Axes | None = None) -> layout.Figure:
    """Show how closely each cluster is found again in each other run (dots), and on average (bars).

    Parameters
    ----------
    overlaps : (clusters, runs) DataFrame
        From `clustering.stability`.
    ax : Axes, optional
    """
    if overlaps.empty:
        raise NotDefinedError("The first run has no clusters to follow. Try a smaller min_cluster_size.")
    layout.check_drawable(len(overlaps), "clusters", MAX_DRAWN_CLUSTERS)
    figure, ax = layout.subplots(size=(6, 1 + 0.18 * max(len(overlaps), 5)), ax=ax)
    y = np.arange(len(overlaps))
    ax.barh(y, overlaps.mean(axis=1), 0.7, color=layout.BAR)
    ax.plot(overlaps.to_numpy(), y, "o", color=layout.LINES[0], markersize=3, clip_on=False)
    ax.axvline(0.5, color=layout.INK, linestyle=":")
    layout.label_ticks(ax.yaxis, map(_name, overlaps.index))
    ax.set(xlim=(0, 1), ylim=(len(y) - 0.5, -0.5), xlabel="Overlap with its best match (Jaccard); under 0.5: dissolved")
    return figure
