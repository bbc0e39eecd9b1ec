"""The plot of `helpers.graph`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from callmap.presentation import closeups
from callmap.presentation.plots import style
from callmap.study.study import Study
from helpers.graph import LOWEST_P_NORM, TypeGraph
from helpers.structure import typical_calls

__all__ = ["neighbourhood_graph"]

STRONGEST_EDGES = 2  # drawn for each type, besides the solid ones: all 435 edges of 30 types would hide the nodes
KEY = "Thicker: neighbours more often. Solid: more than the types' shares of the calls would give (not tested)."
TESTED_KEY = "Thicker: neighbours more often. Solid: more than shuffled labels (p < 0.05). Dashed: not shown to be."


@style.styled
def neighbourhood_graph(
    study: Study,
    graph: TypeGraph,
    examples: Mapping[str, int] | None = None,
    *,
    tested: pd.DataFrame | None = None,
    note: str = "",
    ax: Axes | None = None,
) -> style.Figure:
    """Draw the graph of call types, with a spectrogram on each node.

    Parameters
    ----------
    study : Study
    graph : TypeGraph
        From `graph.neighbourhood_graph`.
    examples : dict, optional
        The row of the call to show for each label; by default its typical call.
    tested : DataFrame, optional
        From `graph.related_types`. Only the pairs that passed then get a solid line.
    note : str
        Small print for under the figure.
    ax : Axes, optional

    Returns
    -------
    Figure
    """
    if examples is None:
        examples = typical_calls(study.space, study.labels, seed=study.settings.seed)
        if not set(graph.positions.index) <= set(examples):  # a graph of labels that a review has since replaced
            examples = typical_calls(study.space, study.source_labels, seed=study.settings.seed) | examples
    places, palette = graph.positions, style.colours_in(study, graph.positions.index)
    low, high = places.min() - 0.68, places.max() + 0.68
    span_x, span_y = high - low
    node_inches = np.clip(9 / max(span_x, span_y), 0.75, 1.4)
    if style.asked_width():
        node_inches = min(style.asked_width() / span_x, 8.5 / span_y, 1.4) / style.type_scale()
    size = (max(span_x * node_inches, 6), span_y * node_inches + 0.5)
    figure, ax = style.subplots(size=size, ax=ax)
    node_pt = 72 * min(ax.bbox.width / span_x, ax.bbox.height / span_y) / figure.dpi

    rank = graph.affinity.mask(np.eye(len(places), dtype=bool)).rank(ascending=False, method="first")
    solid = graph.edges.query("affinity > 0") if tested is None else tested[tested["related"]]
    solid_pairs = set(zip(solid["a"], solid["b"], strict=True))
    for a, b, affinity in graph.edges[["a", "b", "affinity"]].itertuples(index=False):
        is_strong = affinity > LOWEST_P_NORM and min(rank.at[a, b], rank.at[b, a]) <= STRONGEST_EDGES
        is_solid = (a, b) in solid_pairs
        if is_solid or is_strong:
            look = {"color": style.INK} if is_solid else {"color": "#888888", "linestyle": (0, (3, 1.5))}
            width = np.interp(affinity, (-6, 0, 3), (0.5, 2.5, 6)) * np.clip(node_pt / 50, 0.5, 1)
            ax.plot(*places.loc[[a, b]].to_numpy().T, linewidth=width, **look)
    for label, (x, y) in places.iterrows():
        view = closeups.close_up(study, examples[label], margin_s=0, shape=(200, 140))
        _draw_node(ax, view, x, y, style.named(label, width=20), palette[label], node_pt)

    ax.set(xlim=(low["x"], high["x"]), ylim=(low["y"], high["y"]), aspect="equal")
    ax.set_axis_off()
    key = KEY if tested is None else TESTED_KEY
    style.note(figure, f"{key} Spectrograms span {view.low_hz / 1000:.3g} to {view.high_hz / 1000:.3g} kHz. {note}")
    return figure


def _draw_node(ax: Any, view: closeups.CloseUp, x: float, y: float, name: str, colour: str, node_pt: float) -> None:
    box = (x - 0.48, x + 0.48, y - 0.36, y + 0.3)
    limits = {"vmin": -closeups.RANGE_DB, "vmax": 0}
    ax.imshow(view.decibels.T, style.SPECTROGRAM_COLOURS, origin="lower", extent=box, zorder=3, **limits)
    frame = {"fill": False, "color": colour, "linewidth": np.clip(node_pt / 18, 1, 3), "zorder": 4}
    ax.add_patch(Rectangle((box[0], box[2]), 0.96, 0.66, **frame))
    text = {"ha": "center", "zorder": 5, "bbox": {"color": "white", "pad": 0.2}, "in_layout": False}
    size_pt = np.clip(min(1.8 * node_pt / len(name), 0.2 * node_pt), 6, 10 * style.type_scale())
    ax.text(x, y + 0.35, name, va="bottom", weight="bold" if size_pt > 6 else "normal", fontsize=size_pt, **text)
    if node_pt > 30:  # on a smaller node it would run into the name below
        ax.text(x, y - 0.41, f"{1000 * view.duration_s:,.0f} ms", va="top", fontsize="small", **text)
