"""Plots of `callmap.analysis.robustness`. `group_name` says what S across is across, as in `study.groups`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from callmap.analysis.robustness import SCORES
from helpers.plots import layout, palette

SPACES = {"original": "Original space", "map": "3D map"}
LOOKS: dict[str, dict[str, Any]] = {
    "S": {"color": layout.LINES[0], "marker": "o"},
    "S_across": {"color": layout.LINES[1], "marker": "s"},
}
CHANCE: dict[str, Any] = {"color": layout.INK, "linestyle": ":"}
SETS = {"full": (layout.LINES[0], "o"), "reduced": ("#999999", "v"), "balanced": (layout.LINES[2], "D")}


def _scores(table: pd.DataFrame, group_name: str) -> dict[str, str]:
    """Name the score columns that hold anything."""
    names = {"S": "S", "S_across": f"S across {palette.shown(group_name, empty='groups')}"}
    return {column: name for column, name in names.items() if table[column].notna().any()}


def _finish(figure: layout.Figure, panel: Any, title: str) -> layout.Figure:
    layout.legend(panel, below=True)
    layout.title(figure, title)
    return figure


def compare_spaces(table: pd.DataFrame, *, group_name: str = "callers", ax: Axes | None = None) -> layout.Figure:
    """Show each space's S beside its S across groups.

    Parameters
    ----------
    table : DataFrame
        From `robustness.compare_spaces`.
    group_name : str
        What S across is across, as in `study.groups`.
    ax : Axes, optional
    """
    layout.check_drawable(len(table), "spaces")
    figure, ax = layout.subplots(size=(7, 1.5 + 0.22 * len(table)), ax=ax)
    for column, name in _scores(table, group_name).items():
        ax.plot(table[column], range(len(table)), linestyle="", label=name, **LOOKS[column])
    ax.vlines(table["chance"], np.arange(len(table)) - 0.5, np.arange(len(table)) + 0.5, label="Chance of S", **CHANCE)
    layout.label_ticks(ax.yaxis, table["space"], types=False)
    ax.grid(axis="y", color="#eeeeee")
    ax.set(xlabel="Score (%)", xlim=(0, 102), ylim=(len(table) - 0.5, -0.5))
    return _finish(figure, ax, f"{table['calls'].iat[0]:,} calls")


def sample_size(table: pd.DataFrame, *, group_name: str = "callers", ax: Any = None) -> layout.Figure:
    """Show S against the calls of each type: a dot for each draw, and a line through their means.

    Parameters
    ----------
    table : DataFrame
        From `robustness.sample_size`.
    group_name : str
        What S across is across, as in `study.groups`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    figure, axes = layout.panels(2, size=(4.2, 3.6), margin=0.6, least=2.5, sharey=True, ax=ax)
    short = table.groupby("per_type")["short_types"].max()
    for panel, (space, title) in zip(axes, SPACES.items(), strict=True):
        rows = table[table["space"] == space]
        for column, name in _scores(table, group_name).items():
            panel.scatter(rows["per_type"], rows[column], s=12, alpha=0.4, **LOOKS[column])
            panel.plot(rows.groupby("per_type")[column].mean(), label=name, **LOOKS[column])
        panel.plot(rows.groupby("per_type")["chance"].mean(), label="Chance of S", **CHANCE)
        panel.set(title=title, xscale="log", ylim=(0, 103), ylabel="Score (%)")
        panel.set_xlabel("Calls of each type" + " (* some types have fewer)" * bool(short.any()))
        panel.set_xticks(short.index, [f"{size}{'*' if count else ''}" for size, count in short.items()])
        panel.minorticks_off()
    return _finish(figure, panel, f"{table['repeat'].max()} draws of each size")


def class_imbalance(table: pd.DataFrame, *, ax: Any = None) -> layout.Figure:
    """Show each type's same-label P in the three sets, rarest type first, as the mean and range of the repeats.

    Parameters
    ----------
    table : DataFrame
        From `robustness.class_imbalance`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    counts = table[table["set"] == "full"].groupby("label", sort=False)["calls"].max().sort_values(kind="stable")
    layout.check_drawable(len(counts))
    figure, axes = layout.panels(2, size=(4, 1.5 + 0.34 * (len(counts) + 1)), margin=1.5, sharey=True, ax=ax)
    for panel, (space, title) in zip(axes, SPACES.items(), strict=True):
        for offset, (name, (colour, marker)) in zip((-0.22, 0, 0.22), SETS.items(), strict=True):
            rows = table[(table["space"] == space) & (table["set"] == name)]
            runs = rows.pivot_table("P", "repeat", "label")[counts.index].to_numpy()
            runs, y = np.column_stack([runs, runs.mean(axis=1)]), np.arange(len(counts) + 1) + offset
            panel.hlines(y, runs.min(axis=0), runs.max(axis=0), colour, linewidth=1)
            label = f"{name.title()}: {rows['calls'].sum() // len(runs):,} calls"
            panel.plot(runs.mean(axis=0), y, marker, color=colour, markersize=4, label=label)
        panel.hlines(np.arange(len(counts)) + 0.5, 0, 102, "#eeeeee")
        panel.set(title=title, xlabel="Neighbours of its label, P (%)", xlim=(0, 102), ylim=(len(counts) + 0.5, -0.5))
    names = [f"{palette.named(label, width=22)} ({count:,})" for label, count in counts.items()]
    layout.label_ticks(axes[0].yaxis, [*names, "Their mean, S"])
    return _finish(figure, panel, "Each type (with its calls in the full set)")


def _maps(
    table: pd.DataFrame, x: str, panels: dict[str, pd.DataFrame], group_name: str, line: str, ax: Any
) -> layout.Figure:
    """Draw a column for each of `panels`: scores above, and the number of clusters below."""
    shape = {"sharex": "col", "sharey": "row", "squeeze": False, "height_ratios": (2, 1)}
    figure, axes = layout.subplots(2, len(panels), size=(3.5 + 2 * len(panels), 4.4), ax=ax, **shape)
    for (top, bottom), (title, rows) in zip(axes.T, panels.items(), strict=True):
        for column, name in _scores(table, group_name).items():
            top.plot(rows[column].to_numpy(), linestyle=line, label=name, **LOOKS[column])
        top.stairs(rows["chance"], np.arange(len(rows) + 1) - 0.5, baseline=None, label="Chance of S", **CHANCE)
        bottom.bar(range(len(rows)), rows["clusters"], 0.5, color=layout.BAR)
        layout.label_ticks(bottom.xaxis, [f"{value:.10g}" for value in rows[x]], types=False)
        bottom.set_xlabel(title)
    axes[0, 0].set(ylabel="Score on the map (%)", ylim=(0, 103))
    axes[1, 0].set(ylabel="Clusters", ylim=(0, 1.1 * max(table["clusters"].max(), 1)))
    axes[1, 0].locator_params(axis="y", nbins=4, integer=True)
    return _finish(figure, top, f"Maps of {table['calls'].iat[0]:,} calls")


def umap_parameters(table: pd.DataFrame, *, group_name: str = "callers", ax: Any = None) -> layout.Figure:
    """Show S and the number of clusters as each of UMAP's parameters changes.

    Parameters
    ----------
    table : DataFrame
        From `robustness.umap_parameters`.
    group_name : str
        What S across is across, as in `study.groups`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    return _maps(table, "value", dict(list(table.groupby("parameter", sort=False))), group_name, "-", ax)


def seeds(table: pd.DataFrame, *, group_name: str = "callers", ax: Any = None) -> layout.Figure:
    """Show S and the number of clusters under each seed.

    Parameters
    ----------
    table : DataFrame
        From `robustness.seeds`.
    group_name : str
        What S across is across, as in `study.groups`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    return _maps(table, "seed", {"Seed": table}, group_name, "", ax)


def preprocessing_grid(table: pd.DataFrame, *, group_name: str = "callers", ax: Any = None) -> layout.Figure:
    """Show every recipe once for each setting, in the row of the value that it has; bars mark the means.

    Parameters
    ----------
    table : DataFrame
        From `robustness.preprocessing_grid`.
    group_name : str
        What S across is across, as in `study.groups`.
    ax : Axes or sequence of Axes, optional
        One for each panel, or a single one to divide.
    """
    scores, settings = _scores(table, group_name), [name for name in table if name not in SCORES]
    values = {name: table.groupby(table[name].map(str), sort=False) for name in settings}
    groups = [(f"{name} = {value}", rows) for name in settings for value, rows in values[name]]
    layout.check_drawable(len(groups), "values")
    figure, axes = layout.panels(len(scores), size=(3.5, 1.5 + 0.27 * len(groups)), margin=2.2, sharey=True, ax=ax)
    rng, ends = np.random.default_rng(0), np.cumsum([len(values[name]) for name in settings])
    for panel, (column, name) in zip(axes, scores.items(), strict=True):
        for y, (_, rows) in enumerate(groups):
            jitter = rng.uniform(-0.2, 0.2, len(rows))
            panel.plot(rows[column], y + jitter, ".", color=LOOKS[column]["color"], alpha=0.35)
            panel.vlines(rows[column].mean(), y - 0.4, y + 0.4, layout.LINES[2], linewidth=2, zorder=3)
        for end in ends[:-1]:
            panel.axhline(end - 0.5, color="#dddddd", linewidth=1)
        panel.set(xlabel=f"{name} (%); red: the mean", ylim=(len(groups) - 0.5, -0.5))
    layout.label_ticks(axes[0].yaxis, [name for name, _ in groups], types=False)
    layout.title(figure, f"{len(table)} recipes, each on {table['calls'].iat[0]:,} calls")
    return figure
