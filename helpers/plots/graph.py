"""The plot of `helpers.graph`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from helpers.graph import LOWEST_P_NORM, TypeGraph
from helpers.plots import layout, palette
from helpers.plots.calls import Calls, paint

STRONGEST_EDGES = 2  # drawn for each type, besides the solid ones: all 435 edges of 30 types would hide the nodes
NODE = np.array([0.34, 0.22])  # half of a node's width and height, in its square of side 1
SMALLEST_NODE_PT = 34  # the side of that square, under which a spectrogram shows nothing
CAPTION = "Labels, joined where their calls are often nearest neighbours."
KEY = "Thicker: neighbours more often. Solid: more than the types' shares of the calls would give (not tested)."
TESTED_KEY = "Thicker: neighbours more often. Solid: more than shuffled labels (p < 0.05). Dashed: not shown to be."


def _edge(places: pd.DataFrame, a: str, b: str, half: np.ndarray) -> np.ndarray:
    """Give the points of the least bent curve from one node's border to another's that passes the rest by."""
    ends, others = places.loc[[a, b]].to_numpy(), places.drop([a, b]).to_numpy()
    along, step = np.linspace(0, 1, 120)[:, None], ends[1] - ends[0]
    bends = np.outer(np.linspace(0, 1.5, 16), [1, -1]).ravel()[:, None, None]
    curves = ends[0] + along * step + bends * along * (1 - along) * step[::-1] * [1, -1]
    is_on_node = np.abs(curves[:, ::3, None] - others - [0, 0.08]) < np.add(half, (0.05, 0.13))  # or on its name
    curve = curves[(is_on_node.all(axis=3).sum(axis=(1, 2)) + np.abs(bends.ravel())).argmin()]
    return curve[(np.abs(curve[:, None] - ends) > half).any(axis=2).all(axis=1)]


@layout.styled
def neighbourhood_graph(
    graph: TypeGraph,
    sounds: Any = None,
    examples: Mapping[str, int] | None = None,
    *,
    tested: pd.DataFrame | None = None,
    note: str = "",
    ax: Axes | None = None,
) -> layout.Figure:
    """Draw the graph of call types, with a spectrogram on each node if there are examples and room for them.

    Parameters
    ----------
    graph : TypeGraph
        From `graph.neighbourhood_graph`. For a study: `neighbourhood_graph(study, graph)`, with its typical calls.
    sounds : list of (samples, rate), optional
    examples : dict, optional
        The place among `sounds` of the call to show for each label, as from `structure.typical_calls`.
    tested : DataFrame, optional
        From `graph.related_types`. Only the pairs that passed then get a solid line.
    note : str
        Small print for under the figure.
    ax : Axes, optional
    """
    places, colours = graph.positions, palette.colours(graph.positions.index)
    span = np.ptp(places.to_numpy(), axis=0) + 1.2
    if (span[0] > span[1]) == layout.is_narrow():  # turned, to suit the page
        places, span = places.iloc[:, ::-1], span[::-1]
    inches = min((layout.asked_width() or 8) / span[0], 8 / span[1], 1.5) / layout.type_scale()
    if layout.is_narrow() and 72 * inches * layout.type_scale() < SMALLEST_NODE_PT:  # names need the height
        places, span, inches = places * [0.9, 1.8], span * [1, 1.8], min(inches, 5 / span[1])
    figure, axes = layout.subplots(size=(layout.asked_width() * 2 or 8, span[1] * inches + 0.2), ax=ax)
    node_pt = 72 * (inches * layout.type_scale() if ax is None else (axes.bbox.size / span).min() / figure.dpi)
    has_pictures = sounds is not None and examples is not None and node_pt >= SMALLEST_NODE_PT
    half = NODE if has_pictures else np.full(2, 0.12)

    rank = graph.affinity.mask(np.eye(len(places), dtype=bool)).rank(ascending=False, method="first")
    solid = graph.edges.query("affinity > 0") if tested is None else tested[tested["related"]]
    solid_pairs = set(zip(solid["a"], solid["b"], strict=True))
    for a, b, affinity in graph.edges[["a", "b", "affinity"]][::-1].itertuples(index=False):
        is_strong = affinity > LOWEST_P_NORM and min(rank.at[a, b], rank.at[b, a]) <= STRONGEST_EDGES
        if (a, b) in solid_pairs or is_strong:
            look = {"color": layout.INK} if (a, b) in solid_pairs else {"color": "#888888", "dashes": (3, 1.5)}
            width = np.interp(affinity, (-6, 0, 3), (0.5, 2, 5)) * np.clip(node_pt / 70, 0.4, 1)
            axes.plot(*_edge(places, a, b, half).T, linewidth=width, solid_capstyle="butt", zorder=4, **look)

    shown = {label: examples[label] for label in places.index} if has_pictures and examples else {}
    band = Calls.of(sounds).band(list(shown.values())) if shown else None
    names = palette.distinct(places.index, width=int(np.clip(node_pt / 3, 10, 20)))
    size_pt = np.clip(min(1.7 * node_pt / max(map(len, names)), 0.17 * node_pt), 5.5, 10 * layout.type_scale())
    text = {"ha": "center", "zorder": 5, "bbox": {"color": "white", "pad": 0, "alpha": 0.8}, "in_layout": False}
    for name, (label, (x, y)) in zip(names, places.iterrows(), strict=True):
        axes.add_patch(Rectangle((x - half[0], y - half[1]), *2 * half, color=colours[label], linewidth=node_pt / 20))
        axes.text(x, y + half[1] + 0.04, name, va="bottom", fontsize=size_pt, **text)
        if band:
            view = Calls.of(sounds).view(shown[label], band, shape=(160, 110))
            paint(axes, view, (x - half[0], x + half[0], y - half[1], y + half[1]), zorder=3)
            duration = f"{view.duration_s:.2g} s" if view.duration_s > 1 else f"{1000 * view.duration_s:.3g} ms"
            axes.text(x, y - half[1] - 0.05, duration, va="top", fontsize=max(5.5, 0.8 * size_pt), **text)
    middle = (places.min() + places.max()).to_numpy() / 2
    low, high = middle - span / 2, middle + span / 2
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()
    spanned = f"Spectrograms span {band}, and the time written under each." if band else ""
    note = f"{KEY if tested is None else TESTED_KEY} {spanned} {note}"
    return layout.finish(figure, CAPTION, note=note, labels=places.index)
