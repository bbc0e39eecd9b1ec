"""The plot of `helpers.analysis.graph`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.patches import Rectangle

from helpers.analysis.graph import LOWEST_P_NORM, TypeGraph
from helpers.analysis.structure import typical_calls
from helpers.presentation.plots import style

if TYPE_CHECKING:
    from helpers.study.study import Study

STRONGEST_EDGES = 2  # drawn for each type, besides those above chance: all 435 edges of 30 types would hide the nodes


@style.styled
def neighbourhood_graph(study: "Study", graph: TypeGraph, examples: Mapping[str, int] | None = None) -> style.Figure:
    """Draw the graph with a spectrogram on each node: by default the typical call of each of the source's labels."""
    if examples is None:
        examples = typical_calls(study.space, study.source_labels, seed=study.settings.seed)
    places, palette = graph.positions, style.colours_in(study, graph.positions.index)
    low, high = places.min() - 0.65, places.max() + 0.65
    span = (high - low).to_numpy()
    inches = np.clip(9 / span.max(), 0.75, 1.4)  # the side of a node
    figure, ax = style.subplots(size=(max(span[0] * inches, 6), span[1] * inches + 0.5))

    rank = graph.affinity.mask(np.eye(len(places), dtype=bool)).rank(ascending=False, method="first")
    for a, b, affinity in graph.edges.itertuples(index=False):
        if affinity > 0 or (affinity > LOWEST_P_NORM and min(rank.at[a, b], rank.at[b, a]) <= STRONGEST_EDGES):
            look = {"color": style.INK} if affinity > 0 else {"color": "#888888", "linestyle": (0, (3, 1.5))}
            ax.plot(*places.loc[[a, b]].to_numpy().T, linewidth=np.interp(affinity, (-6, 0, 3), (0.5, 2.5, 6)), **look)

    for label, (x, y) in places.iterrows():
        call, box = examples[label], (x - 0.48, x + 0.48, y - 0.36, y + 0.3)
        image = np.asarray(study.spectrograms[call]).T
        limits = {"vmin": -study.settings.floor_db, "vmax": 0}
        ax.imshow(image, style.SPECTROGRAM_COLOURS, origin="lower", extent=box, zorder=3, **limits)
        ax.add_patch(Rectangle((box[0], box[2]), 0.96, 0.66, fill=False, color=palette[label], linewidth=3, zorder=4))
        text = {"ha": "center", "zorder": 5, "bbox": {"color": "white", "pad": 0.5}}
        name = style.shown(label, width=20)
        ax.text(
            x, y + 0.35, name, va="bottom", weight="bold", fontsize=np.clip(110 * inches / len(name), 6, 10), **text
        )
        ax.text(x, y - 0.41, f"{1000 * study.calls['duration_s'].iat[call]:,.0f} ms", va="top", fontsize=7, **text)

    ax.set(xlim=(low["x"], high["x"]), ylim=(low["y"], high["y"]), aspect="equal")
    ax.set_axis_off()
    band = f"{study.frequencies_hz[0] / 1000:.3g} to {study.frequencies_hz[-1] / 1000:.3g} kHz"
    key = "Thicker: neighbours more often. Solid: above chance. Dashed: below chance."
    figure.supxlabel(f"{key}\nSpectrograms span {band}.", fontsize=8)
    return figure
