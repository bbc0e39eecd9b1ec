"""Plots of `helpers.hybrids` and `spotter`: calls whose type is in question."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from helpers import hybrids, spotter
from helpers.errors import NotDefinedError
from helpers.labels import encode
from helpers.plots import layout, palette
from helpers.plots.calls import call_grid, grid_room


@layout.styled
def spot(calls: Any, suspects: pd.DataFrame, *, n: int = 5, ax: Any = None, **known: Any) -> layout.Figure:
    """Show the most suspect calls (left), each beside its nearest labelled neighbours.

    Parameters
    ----------
    calls : list of (samples, rate) or of pictures, or a Study
    suspects : DataFrame
        From `spotter.spot`; a study has its own.
    n : int
        How many suspects.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    **known
        See `Calls`.
    """
    top = spotter.ranked(suspects).head(n)
    if top.empty:
        raise NotDefinedError("No call has a label, so no label can be suspect.")
    columns = min(6, grid_room(row_titles=True)[1])
    rows = [[call, *spotter.evidence(suspects, call)][:columns] for call in top.index]
    suggestions = [f"{palette.named(label, width=18)}?" for label in top["suggested_label"]]
    figure = call_grid(calls, rows, row_titles=suggestions, ax=ax, **known | {"labels": suspects["label"]})
    caption = "Each row has a suspect call, then its nearest neighbours, beside the label they suggest."
    return layout.finish(figure, caption)


@layout.styled
def precision_recall(curve: pd.DataFrame, *, ax: Axes | None = None) -> layout.Figure:
    """Show what checking the top of the spotter's list yields, until most planted errors have been found.

    Parameters
    ----------
    curve : DataFrame
        From `spotter.precision_recall`.
    ax : Axes, optional
    """
    figure, ax = layout.subplots(size=(6, 3.2), ax=ax)
    top = 100 * curve.iloc[: max(20, 2 * int((curve["recall"] < 0.9).sum()))]
    names = {"precision": "Precision: checked calls that are planted errors", "recall": "Recall: planted errors found"}
    for (column, name), colour in zip(names.items(), layout.LINES, strict=False):
        ax.plot(top[column], color=colour, label=name)
    ax.set(xlabel="Calls checked, most suspect first", ylabel="%", ylim=(0, 103))
    layout.legend(ax, below=True)
    return figure


@layout.styled
def classify(votes: pd.DataFrame, *, ax: Axes | None = None) -> layout.Figure:
    """Show how many new calls were given each label, split by how clear the vote was.

    Parameters
    ----------
    votes : DataFrame
        From `hybrids.vote`, or the `calls` of a projection.
    ax : Axes, optional
    """
    names, codes = encode(votes["predicted_label"])
    layout.check_drawable(len(names))
    names, colours = [*names, ""], palette.colours(names)
    figure, ax = layout.subplots(size=(6, 1.2 + 0.3 * len(names)), ax=ax)
    for counted, alpha in ((codes, 0.4), (codes[votes["confidence"] == 1], 1)):
        counts = np.bincount(counted % len(names), minlength=len(names))
        ax.barh(range(len(names)), counts, color=[colours[name] for name in names], alpha=alpha)
    layout.label_ticks(ax.yaxis, names, empty="(undecided)")
    ax.set(xlabel="New calls that the vote gave each label (dark: unanimous)", ylim=(len(names) - 0.5, -0.5))
    return figure


@layout.styled
def unfamiliar(new_distances: np.ndarray, study_distances: np.ndarray, *, ax: Axes | None = None) -> layout.Figure:
    """Show how far the new calls, and the known ones, lie from their nearest known neighbours.

    Parameters
    ----------
    new_distances : (new calls, k) array
    study_distances : (calls, k) array
    ax : Axes, optional
    """
    new, own, limit = hybrids.remoteness(new_distances, study_distances)
    figure, ax = layout.subplots(size=(6, 2.8), ax=ax)
    edges = np.histogram_bin_edges(np.r_[new, own], 40)
    for values, name, colour in ((own, "Known calls", "#888888"), (new, "New calls", layout.LINES[1])):
        ax.hist(values, edges, weights=np.full(len(values), 100 / len(values)), color=colour, alpha=0.6, label=name)
    ax.axvline(limit, color=layout.INK, linestyle=":", label="Unfamiliar beyond here")
    ax.set(xlabel="Mean distance to the nearest known calls", ylabel="Calls (%)")
    layout.legend(ax, below=True)
    return figure


@layout.styled
def neighbour_shares(shares: pd.DataFrame, *, order: Sequence[str] = (), ax: Any = None) -> layout.Figure:
    """Draw a radar chart of the neighbours of each hybrid label, with its parents in bold.

    Parameters
    ----------
    shares : (hybrid labels, labels) DataFrame
        From `hybrids.neighbour_shares`, in percent.
    order : list of str, optional
        The labels around the circle, such as a graph's `circular_order`.
    ax : Axes or sequence of Axes, optional
        One for each hybrid label, made with `projection="polar"`.
    """
    if shares.empty:
        raise NotDefinedError("A radar chart needs labels, both on the known and on the new calls.")
    layout.check_drawable(max(shares.shape))
    names = [name for name in dict.fromkeys([*order, *shares.columns]) if name in shares]
    parents, angles = hybrids.find_parents(shares.index, names), np.linspace(0, 2 * np.pi, len(names) + 1)
    columns, side = (4, 2.7) if len(names) <= 12 else (2, 4.5)
    polar = {"projection": "polar"}
    figure, axes = layout.panels(len(shares), size=(side, side), columns=columns, margin=0.5, subplot_kw=polar, ax=ax)
    top = max(20 * np.ceil(shares.max(axis=None) / 20), 20)
    for panel, (label, row) in zip(axes, shares.iterrows(), strict=True):
        values = row[[*names, names[0]]]
        panel.fill(angles, values, color=layout.LINES[1], alpha=0.35)
        panel.plot(angles, values, "o-", color=layout.LINES[1], markersize=3)
        panel.set(ylim=(0, top), theta_offset=np.pi / 2, rlabel_position=180 / len(names), title=palette.shown(label))
        panel.set_yticks([top / 2, top], [f"{top / 2:g}%", ""], fontsize="small", color="#666666")
        panel.set_xticks(angles[:-1], [palette.named(name, width=14) for name in names], fontsize="small")
        panel.tick_params(axis="x", pad=-2)
        for text, name, angle in zip(panel.get_xticklabels(), names, angles[:-1], strict=True):
            text.set_horizontalalignment(("center", "right", "left")[int(np.sign(np.sin(angle).round(2)))])
            text.set_weight("bold" if name in parents.get(label, ()) else "normal")
        panel.grid(color="#dddddd")
    return layout.finish(figure, note=f"Share of the hybrids' neighbours; the rim is {top:g}%")


@layout.styled
def parent_shares(table: pd.DataFrame, *, ax: Axes | None = None) -> layout.Figure:
    """Show how often the vote went to a parent type, to another type, or was tied, against chance.

    Parameters
    ----------
    table : DataFrame
        From `hybrids.parent_shares`.
    ax : Axes, optional
    """
    layout.check_drawable(len(table))
    figure, ax = layout.subplots(size=(7, 1.2 + 0.36 * len(table)), ax=ax)
    y, left = np.arange(len(table)), np.zeros(len(table))
    for outcome, colour in {"parent": "#7fa3c4", "other": "#f0d29a", "tie": "#dddddd"}.items():
        bars = ax.barh(y, table[outcome], 0.7, left, color=colour, label=outcome.capitalize())
        texts = [f"{share:.0f}" * (share >= 4) for share in table[outcome]]
        ax.bar_label(bars, texts, label_type="center", fontsize="small")
        left += table[outcome].to_numpy()
    ax.plot(table["chance"], y + 0.32, "^", color=layout.INK, label="A parent by chance")
    layout.label_ticks(ax.yaxis, [f"{palette.named(label, width=23)} ({n:,})" for label, n in table["calls"].items()])
    ax.set(xlim=(0, 100), ylim=(len(y) - 0.4, -0.5), xlabel="Hybrid calls (%)")
    layout.legend(ax, below=True)
    return figure
