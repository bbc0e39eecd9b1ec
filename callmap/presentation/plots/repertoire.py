"""The catalogue of calls by group or label, the groups' tree, and how far predicted labels can be trusted."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list

from callmap.analysis import inventory
from callmap.analysis.spreading import Predictions
from callmap.analysis.types import Types
from callmap.presentation.plots.of_study import calls_of
from callmap.study.catalogue import hash_order
from callmap.study.study import Study
from helpers.errors import NotDefinedError
from helpers.plots import calls, layout, palette

VERDICTS: dict[str, dict[str, Any]] = {
    "gap": {"marker": "s", "markerfacecolor": layout.INK},
    "cannot tell": {"marker": "D", "markerfacecolor": palette.GREY},
    "graded": {"marker": "o", "markerfacecolor": "white"},
}
MOST_LINES = 14
CONFIDENCE_BINS = (0, 0.5, 0.7, 0.8, 0.9, 0.97, 1)


def _catalogue(study: Study, chosen: dict[str, Any], *, by_group: bool, ax: Any) -> layout.Figure:
    """Show the typical and borderline calls under each name: if the page is short, fewer of each, then fewer names."""
    sounds, is_named = calls_of(study), (study.labels != "") & (by_group | study.by_model)
    groups = {name: list(dict.fromkeys([*typical, *borderline])) for name, (typical, borderline) in chosen.items()}
    lines, columns = calls.grid_room()
    lines = min(lines, MOST_LINES)
    least_per_line = math.ceil(len(groups) / lines)
    each = max(1, min(max(map(len, groups.values())), columns // least_per_line))
    per_line = min(columns // each, max(least_per_line, 6 // each))
    kept = list(groups)[: lines * per_line]

    def title(name: str, call: int) -> str:
        remarks = [sounds.label(call) * int(is_named[call]), "borderline" * (call not in chosen[name][0])]
        return f"{name} ({', '.join(filter(None, remarks))})" if any(remarks) else name

    cells = [(name, call) for name in kept for call in [*groups[name], *[-1] * each][:each]]
    rows, titles = [call for _, call in cells], [title(*cell) for cell in cells]
    figure = calls.gallery(sounds, rows, titles, columns=per_line * each, ax=ax)
    if len(kept) < len(groups) and isinstance(figure, layout.Figure):
        some = f"{len(kept)} of {len(groups)}"
        figure.text(0.99, 0.06 / figure.get_figheight(), some, ha="right", fontsize="small")
        layout.finish(figure, f"Only the first {some} fit the page.")
    kind = "group found without labels, and borderline ones" if by_group else "label"
    return layout.finish(figure, f"They are typical calls of each {kind}.")


def type_examples(study: Study, types: Types | None = None, *, largest: int = 60, ax: Any = None) -> layout.Figure:
    """Show three typical and two borderline calls of each found group; fewer if the page has no room.

    Parameters
    ----------
    study : Study
    types : Types, optional
        By default the study's own.
    largest : int
        How many groups, from the commonest.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    types = study.types if types is None else types
    chosen = {}
    for number in range(min(types.count, largest)):
        typical = inventory.typical(types, number, callers=study.callers)
        chosen[f"group {number}"] = typical, inventory.borderline(types, number)
    return _catalogue(study, chosen, by_group=True, ax=ax)


def label_examples(study: Study, *, ax: Any = None) -> layout.Figure:
    """Show the five calls nearest to the centre of each label, from the commonest; fewer if the page has no room."""
    labels = pd.Series(study.labels[study.labels != ""]).value_counts().index
    if labels.empty:
        raise NotDefinedError("No call has a label.")
    chosen: dict[str, Any] = {}
    for name, label in zip(palette.distinct(labels, width=20), labels, strict=True):
        rows = np.flatnonzero(study.labels == label)
        rows = rows[np.linalg.norm(study.coordinates[rows] - study.coordinates[rows].mean(axis=0), axis=1).argsort()]
        chosen[name] = rows[:5], []
    return _catalogue(study, chosen, by_group=False, ax=ax)


def continuum(study: Study, directions: list[list[int]] | None = None, *, ax: Any = None) -> layout.Figure:
    """Show calls from one end of a repertoire to the other, along its one or two main directions.

    Parameters
    ----------
    study : Study
    directions : list of lists of int, optional
        From `inventory.main_directions`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    directions = directions or inventory.main_directions(study.space, hash_order(study))
    figure = calls.call_grid(calls_of(study), directions, row_titles=["first direction", "second direction"], ax=ax)
    return layout.finish(figure, "Each row runs from one end of the repertoire to the other, along a main direction.")


def type_tree(types: Types, names: Any = None, *, ax: Axes | None = None) -> layout.Figure:
    """Show which groups are most alike, with the verdict on the border at each join.

    Parameters
    ----------
    types : Types
    names : sequence of str, optional
        A label to write beside each group, such as the `label` column of `catalogue(study)`.
    ax : Axes, optional
    """
    if types.count < 2:
        raise NotDefinedError("There are too few groups to arrange in a tree.")
    layout.check_drawable(types.count, "groups")
    figure, ax = layout.subplots(size=(6, 1.1 + 0.24 * max(types.count, 4)), ax=ax)
    leaves = leaves_list(types.tree)
    places = [(0.0, float(row)) for row in np.argsort(leaves)]
    for (left, right), verdict in zip(types.tree[:, :2].astype(int), types.borders["verdict"], strict=True):
        (x_left, y_left), (x_right, y_right) = places[left], places[right]
        x, y = max(x_left, x_right) + 1, (y_left + y_right) / 2
        ax.plot([x_left, x, x, x_right], [y_left, y_left, y_right, y_right], color=layout.INK, linewidth=1)
        ax.plot(x, y, color=layout.INK, zorder=3, **VERDICTS[verdict])
        places.append((x, y))

    colours = palette.colours(types.labels, palette=palette.OTHER_PALETTE)
    ax.scatter([0] * types.count, range(types.count), c=[colours[str(leaf)] for leaf in leaves], zorder=3)
    sizes = np.bincount(types.assignments[types.assignments >= 0])
    beside = [""] * types.count if names is None else [name and f": {palette.named(name, width=18)}" for name in names]
    ax.set_yticks(range(types.count), [f"group {leaf}{beside[leaf]} ({sizes[leaf]:,})" for leaf in leaves])
    ax.set(xticks=[], ylim=(types.count - 0.5, -0.5), ylabel="Found group (calls)")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    keys = {verdict: layout.dot(layout.INK, **look) for verdict, look in VERDICTS.items()}
    layout.legend(ax, keys, title="Border", types=False)
    caption = "The groups found without labels, joined by likeness. A mark says what lies between two."
    return layout.finish(figure, caption)


def accumulation(*curves: pd.Series, ax: Any = None) -> layout.Figure:
    """Show how the number of groups grows with the number of calls or callers.

    Parameters
    ----------
    *curves : Series
        From `inventory.accumulation`; a panel for each.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    figure, axes = layout.panels(len(curves), size=(3.2, 2.5), margin=0.3, ax=ax)
    for panel, curve in zip(axes, curves, strict=True):
        panel.plot(curve, "o-" if len(curve) < 30 else "-", color=layout.INK)
        panel.set(xlabel=f"Number of {curve.index.name}", ylabel="Groups met", xlim=(0, None), ylim=(0, None))
        panel.locator_params(nbins=5, integer=True)
    return layout.finish(figure, "The mean number of groups met in random samples of each size.")


def calibration(predictions: Predictions, labels: Any, *, ax: Axes | None = None) -> layout.Figure:
    """Show how often predictions of each confidence agree with labels that the model did not see.

    Parameters
    ----------
    predictions : Predictions
    labels : (calls,) array-like
        The labels that were held back; "" for none.
    ax : Axes, optional
    """
    labels = np.asarray(labels, dtype=object)
    table = pd.DataFrame({"confidence": predictions.confidence, "right": predictions.labels == labels})
    table = table[(labels != "") & (predictions.labels != "")]
    if table.empty:
        raise NotDefinedError("No call has both a predicted label and one that was held back.")
    bins = table.groupby(pd.cut(table["confidence"], CONFIDENCE_BINS), observed=True)
    means = bins.mean()

    figure, ax = layout.subplots(ax=ax, size=(4.2, 3.6))
    ax.plot([0, 1], [0, 1], color=palette.GREY, linestyle=":")
    ax.plot(means["confidence"], means["right"], color=layout.INK)
    ax.scatter(means["confidence"], means["right"], 15 + 250 * bins.size() / len(table), layout.INK, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share that agrees with the label")
    return layout.finish(figure, note="A larger dot stands for more calls.")
