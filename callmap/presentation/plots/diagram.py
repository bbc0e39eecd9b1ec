"""The diagram of transitions: Graphviz places the nodes and routes the arrows, and matplotlib draws them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from callmap.analysis.markov import Chain
from callmap.presentation import closeups
from callmap.presentation.plots.syntax import chain_title, finish, step_name, type_colours
from callmap.study.sequences import Sequences
from callmap.study.study import Study
from helpers.errors import NotDefinedError
from helpers.plots import layout, palette
from helpers.plots.calls import paint
from helpers.plots.closeups import CloseUp
from helpers.structure import typical_calls

MAX_NODES, NAMED_STEPS = 24, 8
RARE_TYPE, RARE_STEP = 0.005, 0.05
NODE_PT, NAME_PT = np.array([62.0, 56.0]), 13.0


def _arrows(chain: Chain) -> pd.Series:
    """Choose the steps to draw: all but the rare ones, and each type's likeliest way in and way on."""
    calls = chain.types["calls"]
    kept = calls[calls >= RARE_TYPE * calls.sum()].nlargest(MAX_NODES).index
    steps = chain.steps.loc[[chain.start, *kept], [*kept, chain.end]]
    counts = steps.mul([chain.types["first"].sum(), *calls[kept]], axis=0)
    moves = counts.mask(np.equal.outer(counts.index.to_numpy(), counts.columns.to_numpy()), 0)  # repeats aside
    likeliest = (moves.eq(moves.max()) | moves.eq(moves.max(axis=1), axis=0)) & (moves > 0)
    drawn = ((steps >= RARE_STEP) & (counts > 1.5)) | likeliest | steps.eq(steps.max(axis=1), axis=0)
    return steps.where(drawn & (steps > 0)).stack().dropna()


def _left_out(chain: Chain, arrows: pd.Series) -> str:
    """Name the steps that are not drawn, the likeliest first."""
    steps = chain.steps.stack().drop(arrows.index).sort_values(ascending=False, kind="stable")
    names = [f"{step_name(*pair)} ({share:.1%})" for pair, share in steps[steps > 0].items()]
    if not names:
        return "Every step is drawn."
    rest = f", and {len(names) - NAMED_STEPS:,} less likely ones; the matrix has all" * (len(names) > NAMED_STEPS)
    return f"Rare steps that are not drawn: {', '.join(names[:NAMED_STEPS])}{rest}."


def _point(text: str) -> list[float]:
    return [float(number) for number in text.removeprefix("e,").split(",")]


def _layout(chain: Chain, arrows: pd.Series) -> tuple[dict[str, np.ndarray], list[np.ndarray], np.ndarray]:
    """Give each node's centre, each arrow's Bézier points, and the whole's size, in points."""
    import pygraphviz

    # Nodes are numbers: Graphviz would interpret quotes, backslashes and angle brackets in a label.
    names = list(dict.fromkeys([*arrows.index.get_level_values(0), *arrows.index.get_level_values(1)]))
    page = np.array([450, 1100] if layout.is_narrow() else [900, 900])  # beyond this the nodes get too small
    graphs = []
    for program, direction in (("dot", "LR"), ("dot", "TB"), ("neato", "LR")):
        graph = pygraphviz.AGraph(directed=True, strict=False, rankdir=direction, nodesep=0.4, ranksep=0.6)
        graph.graph_attr.update(overlap="false", splines="true", sep="+16", start=1)
        for number, name in enumerate(names):
            width, height = (0.5, 0.25) if name in (chain.start, chain.end) else NODE_PT / 72
            graph.add_node(number, shape="box", fixedsize=True, width=width, height=height, label="")
        for (a, b), share in arrows.items():
            look = {"weight": 1 + round(9 * share), "len": 2.5 - 0.5 * share}
            graph.add_edge(names.index(a), names.index(b), **look)
        graph.layout(program)
        size = np.array(_point(graph.graph_attr["bb"])[2:])
        graphs.append(((size / page).max(), size, graph))
        if (size < page).all():  # ranks read best, but a long song needs the more compact springs
            break
    _, size, graph = min(graphs, key=lambda each: each[0])
    centres = {name: np.array(_point(graph.get_node(number).attr["pos"])) for number, name in enumerate(names)}
    curves = []
    for a, b in arrows.index:
        edge = graph.get_edge(names.index(a), names.index(b))
        tip, *controls = map(_point, edge.attr["pos"].split())
        curves.append(np.array([*controls, tip]))
    return centres, curves, size


def _draw_node(ax: Axes, view: CloseUp, centre: np.ndarray, name: str, colour: str, scale: float) -> None:
    (left, bottom), (right, top) = centre - NODE_PT / 2, centre + NODE_PT / 2
    ax.add_patch(Rectangle((left, bottom), *NODE_PT, facecolor="white", linewidth=0, zorder=2))
    paint(ax, view, (left, right, bottom, top - NAME_PT), zorder=3)
    ax.add_patch(Rectangle((left, bottom), *NODE_PT, fill=False, color=colour, linewidth=2.5 * scale, zorder=4))
    size_pt = scale * min(10, 95 / len(name))
    overhang = {"facecolor": "white", "linewidth": 0, "pad": 0} if size_pt < 5 else None  # the frame would cut it
    place = centre[0], top - NAME_PT / 2 - 1
    ax.text(*place, name, ha="center", va="center", size=max(size_pt, 5), bbox=overhang, zorder=5)


def transition_diagram(
    study: Study, result: Sequences, caller: str | None = None, *, ax: Axes | None = None
) -> layout.Figure:
    """Draw what follows what, with a typical call on each node and percentages on the arrows.

    Parameters
    ----------
    study : Study
    result : Sequences
    caller : str, optional
        As for `result.chain`.
    ax : Axes, optional
    """
    chain, colours = result.chain(caller), type_colours(study, result)
    arrows = _arrows(chain)
    if arrows.empty:
        raise NotDefinedError("Every type and every transition is too rare to draw.")
    centres, curves, size = _layout(chain, arrows)
    own = np.isin(np.arange(len(result.labels)), chain.events["call"]) & np.isin(result.labels, list(centres))
    examples = typical_calls(study.space, np.where(own, result.labels, ""), seed=study.settings.seed)
    inches = (size + 8) * min(1.15, 760 / size.max()) / 72
    if layout.asked_width():
        inches *= min(layout.asked_width() / inches[0], 8.5 / inches[1]) / layout.type_scale()
    figure, ax = layout.subplots(size=(max(inches[0], 5), inches[1] + 0.4), ax=ax)
    scale = min(72 * (ax.bbox.size / figure.dpi / size).min() * 1.15, 1.15)

    for share, points in zip(arrows, curves, strict=True):
        path = Path(points, [Path.MOVETO, *[Path.CURVE4] * (len(points) - 2), Path.LINETO])
        look: dict[str, Any] = {"color": str(0.55 - 0.45 * share), "linewidth": (0.6 + 2.6 * share) * scale}
        ax.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=12 * scale, **look))
        segments = (len(points) - 2) // 3
        middle = BezierSegment(points[3 * (segments // 2) :][:4])(segments % 2 / 2)
        text = {"ha": "center", "va": "center", "zorder": 6, "bbox": {"color": "white", "pad": 0.3}}
        ax.text(*middle, f"{100 * share:.0f}", fontsize=max(9 * scale, 5.5), **text)
    scope = f"{result.main[0] if caller is None else caller}:"  # from scope_labels; the title names the caller
    band = closeups.band_for(study, examples.values())
    whole = [palette.named(name, width=200).removeprefix(scope) for name in centres]
    for short, (name, centre) in zip(palette.distinct(whole, width=16, types=False), centres.items(), strict=True):
        if name in (chain.start, chain.end):
            ax.text(*centre, name.strip("()"), ha="center", va="center", weight="bold", fontsize=max(10 * scale, 5.5))
        else:
            view = closeups.close_up(study, examples[name], band=band, margin_s=0, shape=(160, 110))
            _draw_node(ax, view, centre, short, colours[name], scale)
    ax.set(xlim=(-10, size[0] + 10), ylim=(-8, size[1] + 8), aspect="equal", title=chain_title(result, caller))
    ax.set_axis_off()
    spanned = f"Spectrograms span {band}, and their call's length."
    note = f"Numbers are percentages of what follows. {_left_out(chain, arrows)} {spanned}"
    return finish(figure, result, chain.events, "What follows what, with a typical call on each node.", note)
