"""Found types: their calls, their tree, and how they accumulate. And how far predicted labels can be trusted."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from callmap.analysis import inventory
from callmap.analysis.spreading import Predictions
from callmap.analysis.types import Types
from callmap.presentation.plots import style
from callmap.presentation.plots.calls import call_grid
from callmap.study.catalogue import hash_order
from callmap.study.study import Study
from helpers.errors import NotDefinedError

VERDICTS: dict[str, dict[str, Any]] = {
    "gap": {"marker": "s", "markerfacecolor": style.INK},
    "cannot tell": {"marker": "D", "markerfacecolor": style.GREY},
    "graded": {"marker": "o", "markerfacecolor": "white"},
}
CONFIDENCE_BINS = (0, 0.5, 0.7, 0.8, 0.9, 0.97, 1)


def type_examples(study: Study, types: Types | None = None, *, largest: int = 12, ax: Any = None) -> style.Figure:
    """Show three typical and two borderline calls of each found type; on a narrow page, fewer.

    Parameters
    ----------
    study : Study
    types : Types, optional
        By default the study's own.
    largest : int
        How many types, from the commonest.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    types = study.types if types is None else types
    numbers = range(min(types.count, largest))
    rows, titles = [], []
    n_typical, n_borderline = (1, 1) if 0 < style.asked_width() < 3 else (2, 1) if style.is_narrow() else (3, 2)
    for number in numbers:
        typical = inventory.typical(types, number, n=n_typical, callers=study.callers)
        borderline = inventory.borderline(types, number, n=n_borderline)
        rows.append(typical + borderline)
        titles.append(["typical"] * len(typical) + ["borderline"] * len(borderline))
    return call_grid(study, rows, titles, row_titles=[f"type {number}" for number in numbers], ax=ax)


def continuum(study: Study, directions: list[list[int]] | None = None, *, ax: Any = None) -> style.Figure:
    """Show calls from one end of a repertoire to the other, along its one or two main directions.

    Parameters
    ----------
    study : Study
    directions : list of lists of int, optional
        From `inventory.main_directions`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    directions = directions or inventory.main_directions(study.space, hash_order(study))
    return call_grid(study, directions, row_titles=["first direction", "second direction"][: len(directions)], ax=ax)


@style.styled
def type_tree(types: Types, names: Any = None, *, ax: Axes | None = None) -> style.Figure:
    """Show which types are most alike, with the verdict on the border at each join.

    Parameters
    ----------
    types : Types
    names : sequence of str, optional
        A label to write beside each type, such as the `label` column of `catalogue(study)`.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    from scipy.cluster.hierarchy import leaves_list

    if types.count < 2:
        raise NotDefinedError("There are no separate types to arrange in a tree.")
    style.check_drawable(types.count, "types")
    figure, ax = style.subplots(size=(6, 1.1 + 0.24 * max(types.count, 4)), ax=ax)
    leaves = leaves_list(types.tree)
    places = [(0.0, float(row)) for row in np.argsort(leaves)]
    for (left, right), verdict in zip(types.tree[:, :2].astype(int), types.borders["verdict"], strict=True):
        (x_left, y_left), (x_right, y_right) = places[left], places[right]
        x, y = max(x_left, x_right) + 1, (y_left + y_right) / 2
        ax.plot([x_left, x, x, x_right], [y_left, y_left, y_right, y_right], color=style.INK, linewidth=1)
        ax.plot(x, y, color=style.INK, zorder=3, **VERDICTS[verdict])
        places.append((x, y))

    colours = style.colours(types.labels, palette=style.OTHER_PALETTE)
    ax.scatter([0] * types.count, range(types.count), c=[colours[str(leaf)] for leaf in leaves], zorder=3)
    sizes = np.bincount(types.assignments[types.assignments >= 0])
    beside = [""] * types.count if names is None else [name and f": {style.named(name, width=18)}" for name in names]
    ax.set_yticks(range(types.count), [f"type {leaf}{beside[leaf]} ({sizes[leaf]:,})" for leaf in leaves])
    ax.set(xticks=[], ylim=(types.count - 0.5, -0.5), ylabel="Found type (calls)")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    keys = {verdict: Line2D([], [], color=style.INK, linestyle="", **look) for verdict, look in VERDICTS.items()}
    style.legend(ax, keys, title="Border", types=False)
    return figure


@style.styled
def accumulation(*curves: pd.Series, ax: Any = None) -> style.Figure:
    """Show how the number of types grows with the number of calls or callers.

    Parameters
    ----------
    *curves : Series
        From `inventory.accumulation`; a panel for each.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    import seaborn as sns

    figure, axes = style.panels(len(curves), size=(3.2, 2.5), margin=0.3, ax=ax)
    for panel, curve in zip(axes, curves, strict=True):
        marker = "o" if len(curve) < 30 else None
        sns.lineplot(x=curve.index.to_numpy(), y=curve.to_numpy(), color=style.INK, marker=marker, ax=panel)
        panel.set(xlabel=f"Number of {curve.index.name}", ylabel="Types met", xlim=(0, None))
        panel.set_ylim(0, 1.1 * curve.max())
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


@style.styled
def calibration(predictions: Predictions, labels: Any, *, ax: Axes | None = None) -> style.Figure:
    """Show how often predictions of each confidence agree with labels that the model did not see.

    Parameters
    ----------
    predictions : Predictions
    labels : (calls,) array-like
        The labels that were held back; "" for none.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    labels = np.asarray(labels, dtype=object)
    calls = pd.DataFrame({"confidence": predictions.confidence, "right": predictions.labels == labels})
    calls = calls[(labels != "") & (predictions.labels != "")]
    if calls.empty:
        raise NotDefinedError("No call has both a predicted label and one that was held back.")
    bins = calls.groupby(pd.cut(calls["confidence"], CONFIDENCE_BINS), observed=True)
    means = bins.mean()

    figure, ax = style.subplots(ax=ax, size=(4.2, 3.6))
    ax.plot([0, 1], [0, 1], color=style.GREY, linestyle=":")
    ax.plot(means["confidence"], means["right"], color=style.INK)
    ax.scatter(means["confidence"], means["right"], 15 + 250 * bins.size() / len(calls), style.INK, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share that agrees with the label")
    style.note(figure, "A larger dot stands for more calls.")
    return figure
