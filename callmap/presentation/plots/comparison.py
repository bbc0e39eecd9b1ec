"""The plots of `helpers.compare`."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from callmap.presentation.plots import style
from callmap.study import comparison
from callmap.study.study import Study
from callmap.study.verdict import Comparison, trait_title
from helpers.labels import encode
from helpers.plots import layout
from helpers.plots.palette import GREY, colours, distinct, shown
from helpers.plots.tables import matrix
from helpers.shuffling import ALPHA

LEADING = 3
MOST_EFFECTS = 40


@style.styled
def compare(study: Study, found: Comparison, *, ax: Any = None) -> layout.Figure:
    """Show a comparison: the test, the confusion matrix, each left-out caller's accuracy, and the repertoires.

    A panel is left out if the design does not allow it, or if it would have too many rows to read.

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
    drawers = {_shuffles: "the observed statistic among those of the shuffles"}
    rows = [0]
    if found.classification and len(found.classification.confusion) <= layout.MAX_ROWS:
        rows.append(len(found.classification.confusion))
        drawers[_confusion] = "how a linear discriminant classified calls that it had not seen"
        if found.left_out != "calls":
            drawers[_units] = f"its accuracy on each of the left-out {found.left_out}"
    if found.repertoires and max(found.repertoires.use.shape) <= layout.MAX_ROWS:
        rows.append(max(found.repertoires.use.shape))
        drawers[_repertoires] = "how often each group used each call type"
    names = 0.06 * max(len(shown(name)) for name in found.groups.index)
    side = max(2.1, 0.16 * max(rows)) + names
    figure, axes = layout.panels(len(drawers), size=(side + 1.7, side + 0.7), columns=2, margin=0, ax=ax)
    for draw, panel in zip(drawers, axes, strict=True):
        draw(panel, found)
    caption = f"The figure shows {'; then '.join(drawers.values())}."
    return _finish(figure, found, caption, f"Shuffled: {found.shuffled}.", found.background_note)


@style.styled
def traits(study: Study, found: Comparison, *, ax: Any = None) -> layout.Figure:
    """Show each trait's effect with its interval, and the three leading traits with a point for each caller.

    Parameters
    ----------
    study : Study
    found : Comparison
        From `helpers.compare`.
    ax : Axes or sequence of Axes, optional
        Four, or a single one to divide.

    Returns
    -------
    Figure
    """
    beside = ax is None and not layout.is_narrow()
    figure, axes = layout.subplots(1 + LEADING, size=(7, 6 if beside else 8), ax=ax, height_ratios=[2, *[1] * LEADING])
    if beside:
        grid = figure.add_gridspec(LEADING, 2)
        for panel, place in zip(axes, [grid[:, 0], *(grid[row, 1] for row in range(LEADING))], strict=True):
            panel.set_subplotspec(place)
    _effects(axes[0], found, MOST_EFFECTS if beside else MOST_EFFECTS // 3)
    for panel, trait in zip(axes[1:], found.leading["trait"], strict=False):
        _points(panel, found, trait)
    marks = "† Not measured on many calls, or follows the signal-to-noise ratio." * any(found.traits["mark"])
    means = f"the means of the {found.control}" if found.control else "each call"
    caption = f"The clearest effects on acoustic traits, with 95% intervals; then, for three traits, {means}."
    return _finish(figure, found, caption, f"Filled: p < {ALPHA}, adjusted for all traits.", marks)


def figures(study: Study) -> dict[str, Callable[[], layout.Figure]]:
    """Give a function that draws each figure of the comparisons that are saved in the study's folder, by name."""

    @cache
    def repeated(stem: str) -> Comparison:
        return comparison.repeat(study, study.folder / f"{stem}.json")

    def draw(plot: Callable[..., layout.Figure], stem: str) -> layout.Figure:
        return plot(study, repeated(stem))

    stems, plots = sorted(path.stem for path in study.folder.glob("compare-*.json")), {"": compare, "-traits": traits}
    return {stem + end: partial(draw, plot, stem) for stem in stems for end, plot in plots.items()}


def _finish(figure: layout.Figure, found: Comparison, caption: str, *notes: str) -> layout.Figure:
    parts = [f"By {found.by}: {found.sample}.", *notes, found.limits, found.types_note]
    return layout.finish(figure, caption, note=" ".join(filter(None, parts)), calls=found.rows[found.tested])


def _effects(ax: Axes, found: Comparison, most: int) -> None:
    table = found.traits.assign(group=found.effects["group"])
    scale, label = (1, "Repeatability") if found.of_callers else (1 / found.effects["sd"], "Difference (SD)")
    if found.variable.amounts is not None:
        scale, label = scale * found.variable.amounts[found.rows].std(), f"Slope (SD per SD of {shown(found.by)})"
    table[["effect", "low", "high"]] = table[["effect", "low", "high"]].mul(scale, axis=0)
    several = table["contrast"].nunique() > 1
    title = "Each against the rest" if several else "" if found.per else shown(table["contrast"][0], width=40)
    # Each group's clearest traits come first, so that one odd group cannot fill the panel.
    table = table.dropna(subset="effect").assign(size=-table["effect"].abs()).sort_values(["p_adjusted", "size"])
    table = table.assign(place=table.groupby("group").cumcount()).sort_values(["place", "p_adjusted"]).head(most)
    table = table.sort_values(["group", "effect"], ascending=[True, False], ignore_index=True)
    groups = table["group"].map(dict(zip(found.groups.index, distinct(found.groups.index, width=16), strict=True)))
    names = [trait_title(row.trait)[0] + " †" * bool(row.mark) for row in table.itertuples()]
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(table.index, table["low"], table["high"], color=layout.INK, linewidth=1)
    faces = np.where(table["p_adjusted"] < ALPHA, layout.INK, "white")
    ax.scatter(table["effect"], table.index, 18, faces, edgecolors=layout.INK, linewidths=0.8, zorder=3)
    ax.set_yticks(table.index, groups + ": " + names if several else names, fontsize="small")
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"{label},\nwith 95% interval", title=title)


def _points(ax: Axes, found: Comparison, trait: str) -> None:
    """Draw each unit's means, and join those of one unit where there are few."""
    name, unit = trait_title(trait)
    table = found.unit_means[trait].dropna().mul(1000 if unit == "s" else 1).reset_index()
    if found.variable.kind == "date":
        ax.xaxis.set_major_locator(dates := AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates))
    elif not found.per:
        names, places = encode(table["group"])
        table["group"] = places + np.random.default_rng(0).uniform(-0.15, 0.15, len(table))[encode(table["unit"])[1]]
        layout.label_ticks(ax.xaxis, names if len(names) <= 25 else [], types=found.by == "label")
        ax.tick_params(axis="x", labelsize="small")
        ax.set_xlim(-0.5, len(names) - 0.5)
    if found.crossed_units and len(found.groups) <= 2 and len(table) <= 10 * found.units:
        sns.lineplot(table, x="group", y=trait, units="unit", estimator=None, color=GREY, linewidth=0.5, ax=ax)
    ax.scatter(table["group"], table[trait], 14, layout.LINES[1], alpha=0.8, linewidth=0, zorder=3)
    ax.set(ylabel="ms" if unit == "s" else unit, xlabel=shown(found.by) if found.per else "")
    ax.set_title(f"{name.capitalize()}, by {re.sub('^values of |s$', '', found.control) or 'call'}")


def _shuffles(ax: Axes, found: Comparison) -> None:
    statistics = found.test.statistics.round(9)  # or ties would be spread over the bins by their rounding errors
    sns.histplot(statistics[1:], bins=25, color=layout.BAR, alpha=1, linewidth=0, ax=ax)
    ax.axvline(statistics[0], color=layout.LINES[2], linewidth=2)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    title = f"p = {found.p:.3g}" if found.test.can_answer else f"Cannot answer: p is at least {found.smallest_p:.3g}"
    statistic = "Trend" if found.per else "Difference between the groups"
    ax.set(title=title, xlabel=f"{statistic}\n(z-score; line: as observed)", ylabel="Shuffles")


def _confusion(ax: Axes, found: Comparison) -> None:
    assert found.classification
    is_label = found.by == "label"
    mesh = matrix(ax, 100 * found.classification.confusion, types=(is_label, is_label), cmap="Greens", vmin=0, vmax=100)
    layout.colour_bar(mesh, "Calls (%)")
    title = f"Accuracy {found.accuracy:.1%}, chance {found.chance:.1%}"
    ax.set(title=title, xlabel=f"Classified as (left-out {found.left_out})", ylabel="True group")


def _units(ax: Axes, found: Comparison) -> None:
    assert found.classification
    table, names = found.classification.by_unit, found.classification.confusion.index
    palette = colours(names)
    rows = pd.Index(names).get_indexer(table["group"]) + np.random.default_rng(0).uniform(-0.25, 0.25, len(table))
    areas = 8 + 60 * table["calls"] / table["calls"].max()
    ax.scatter(100 * table["correct"], rows, areas, [palette[name] for name in table["group"]], alpha=0.7, linewidth=0)
    ax.axvline(100 * found.classification.chance, color=layout.INK, linestyle=":")
    layout.label_ticks(ax.yaxis, names, types=found.by == "label")
    ax.tick_params(axis="y", labelsize="small" if len(names) > 12 else "medium")
    ax.set(xlim=(-4, 104), ylim=(len(names) - 0.5, -0.5), title=f"The left-out {found.left_out}, one by one")
    ax.set_xlabel("Classified correctly (%); dotted: chance\n(larger dots have more calls)")


def _repertoires(ax: Axes, found: Comparison) -> None:
    assert found.repertoires
    use, test = 100 * found.repertoires.use, found.repertoires.test
    mesh = matrix(ax, use.where(use > 0).T, types=(False, True), cmap="Blues", vmin=0)
    layout.colour_bar(mesh, "Share of the group's calls (%)")
    title = f"Use of the types: p = {test.p:.3g}" if test.can_answer else "Use of the types (not testable)"
    ax.set(title=title, xlabel="Call type (grey: never recorded)", facecolor="#e4e4e4")
