"""The plot of `helpers.compare`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from callmap.analysis.comparison import Comparison
from callmap.presentation.plots import style
from callmap.study.study import Study
from helpers.plots.tables import matrix

__all__ = ["compare"]


@style.styled
def compare(study: Study, found: Comparison, *, ax: Any = None) -> style.Figure:
    """Show a comparison: the test, the confusion matrix, each left-out caller's accuracy, and the repertoires.

    A panel is left out if the design does not allow it, or if it would have more than 60 rows.

    Parameters
    ----------
    study : Study
    found : Comparison
        From `helpers.compare`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.

    Returns
    -------
    Figure
    """
    drawers: list[Callable[[Axes, Study, Comparison], None]] = [_shuffles]
    rows = [0]
    if found.classification and len(found.classification.confusion) <= style.MAX_ROWS:
        rows.append(len(found.classification.confusion))
        drawers += [_confusion] if found.left_out == "calls" else [_confusion, _units]
    if found.repertoires and max(found.repertoires.use.shape) <= style.MAX_ROWS:
        rows.append(max(found.repertoires.use.shape))
        drawers.append(_repertoires)
    names = 0.06 * max(len(style.shown(name)) for name in found.groups.index)
    side = max(2.1, 0.16 * max(rows)) + names
    figure, axes = style.panels(len(drawers), size=(side + 1.7, side + 0.7), columns=2, margin=0, ax=ax)
    for draw, panel in zip(drawers, axes, strict=True):
        draw(panel, study, found)
    caveat = "" if found.control else " Calls were treated as independent, which they may not be."
    circular = "" if found.independent else " Not independent: these labels were given in callmap."
    design = f"By {found.by}{found.scope}. Shuffled: {found.shuffled}.{caveat}{circular}"
    style.note(figure, f"{design} {found.background_note} {found.types_note}".strip())
    return figure


def _shuffles(ax: Axes, study: Study, found: Comparison) -> None:
    statistics = found.test.statistics.round(9)  # or ties would be spread over the bins by their rounding errors
    sns.histplot(statistics[1:], bins=25, color=style.BAR, alpha=1, linewidth=0, ax=ax)
    ax.axvline(statistics[0], color=style.LINES[2], linewidth=2)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    title = f"p = {found.p:.3g}" if found.test.can_answer else f"Cannot answer: p is at least {found.smallest_p:.3g}"
    ax.set(title=title, xlabel="Difference between the groups\n(z-score; line: as observed)", ylabel="Shuffles")


def _confusion(ax: Axes, study: Study, found: Comparison) -> None:
    assert found.classification
    is_label = found.by == "label"
    mesh = matrix(ax, 100 * found.classification.confusion, types=(is_label, is_label), cmap="Greens", vmin=0, vmax=100)
    style.colour_bar(mesh, "Calls (%)")
    title = f"Accuracy {found.accuracy:.1%}, chance {found.chance:.1%}"
    ax.set(title=title, xlabel=f"Classified as (left-out {found.left_out})", ylabel="True group")


def _units(ax: Axes, study: Study, found: Comparison) -> None:
    assert found.classification
    table, names = found.classification.by_unit, found.classification.confusion.index
    palette = style.colours_in(study, names)
    rows = pd.Index(names).get_indexer(table["group"]) + np.random.default_rng(0).uniform(-0.25, 0.25, len(table))
    areas = 8 + 60 * table["calls"] / table["calls"].max()
    ax.scatter(100 * table["correct"], rows, areas, [palette[name] for name in table["group"]], alpha=0.7, linewidth=0)
    ax.axvline(100 * found.classification.chance, color=style.INK, linestyle=":")
    style.label_ticks(ax.yaxis, names, types=found.by == "label")
    ax.tick_params(axis="y", labelsize="small" if len(names) > 12 else "medium")
    ax.set(xlim=(-4, 104), ylim=(len(names) - 0.5, -0.5), title=f"The left-out {found.left_out}, one by one")
    ax.set_xlabel("Classified correctly (%); dotted: chance\n(larger dots have more calls)")


def _repertoires(ax: Axes, study: Study, found: Comparison) -> None:
    assert found.repertoires
    use, test = 100 * found.repertoires.use, found.repertoires.test
    mesh = matrix(ax, use.where(use > 0).T, types=(False, True), cmap="Blues", vmin=0)
    style.colour_bar(mesh, "Share of the group's calls (%)")
    title = f"Use of the types: p = {test.p:.3g}" if test.can_answer else "Use of the types (not testable)"
    ax.set(title=title, xlabel="Call type (grey: never recorded)", facecolor="#e4e4e4")
