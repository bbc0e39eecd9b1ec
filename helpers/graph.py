"""The neighbourhood graph: call types drawn closer the more often their calls are neighbours (lesson 05)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import NotDefinedError
from helpers.evaluation import NeighbourScores
from helpers.labels import encode_for
from helpers.shuffling import ALPHA, largest_p, shuffled_labels, standardised

MAX_NODES = 60
# Types that never meet have a P_norm of -13.3 by convention. Unclipped, that would squash every real difference.
LOWEST_P_NORM = -6.0
NODE_GAP = 1.3
POINTS_PER_INCH = 72


@dataclass(frozen=True)
class TypeGraph:
    """A laid-out graph of call types.

    Attributes
    ----------
    affinity : labels by labels, P_norm averaged with its transpose. Above 0, two types meet more often than their
        shares of the calls would give. That is no test: see `related_types`.
    lengths : labels by labels, the edge lengths that the layout aims for.
    positions : `x` and `y` of each label. A square of side 1 around each overlaps no other.
    """

    affinity: pd.DataFrame
    lengths: pd.DataFrame
    positions: pd.DataFrame

    def __repr__(self) -> str:
        a, b, affinity = self.edges.iloc[0]
        return f"<TypeGraph of {len(self.positions)} types: the closest are {a!r} and {b!r}, affinity {affinity:.2f}>"

    @property
    def edges(self) -> pd.DataFrame:
        """Every pair of types (`a`, `b`) with its `affinity`, closest first."""
        pairs = [(a, b, self.affinity.at[a, b]) for a, b in combinations(self.affinity.index, 2)]
        table = pd.DataFrame(pairs, columns=["a", "b", "affinity"])
        return table.sort_values("affinity", ascending=False, kind="stable", ignore_index=True)

    @property
    def circular_order(self) -> list[str]:
        """The labels as met on a walk around the graph, so that similar types are mostly side by side."""
        x, y = (self.positions - self.positions.mean()).to_numpy().T
        return list(self.positions.index[np.argsort(np.arctan2(y, x))])


def neighbourhood_graph(scores: NeighbourScores, *, seed: int = 0) -> TypeGraph:
    """Lay out the scored types with Graphviz's neato, with edge lengths that fall as symmetrised P_norm rises.

    Parameters
    ----------
    scores : NeighbourScores
        From `evaluation.neighbour_scores`, with 2 to 60 scored types.
    seed : int
        Starts the layout.

    Returns
    -------
    TypeGraph
    """
    import networkx as nx

    names = list(scores.P_norm.index)
    if not 2 <= len(names) <= MAX_NODES:
        raise NotDefinedError(f"A readable graph has 2 to {MAX_NODES} types, and {len(names)} have a score.")
    ratios = scores.P_norm[names].to_numpy().clip(min=LOWEST_P_NORM)
    affinity = (ratios + ratios.T) / 2
    # Negated as in the paper, then shifted and scaled, since a length must be positive and leave room for two nodes.
    apart = affinity[~np.eye(len(names), dtype=bool)].max() - affinity
    lengths = NODE_GAP + apart / max(apart.max(), 1) * np.sqrt(len(names))
    np.fill_diagonal(lengths, 0)

    # Nodes are numbers: Graphviz would interpret quotes, backslashes and angle brackets in a label.
    graph = nx.from_numpy_array(lengths, edge_attr="len")
    graph.graph["graph"] = {"overlap": "vpsc", "start": seed + 1}
    graph.graph["node"] = {"shape": "box", "width": 1.1, "height": 1.1, "fixedsize": True, "label": ""}
    layout = nx.nx_agraph.graphviz_layout(graph, prog="neato")
    positions = np.array([layout[node] for node in graph]) / POINTS_PER_INCH
    return TypeGraph(
        pd.DataFrame(affinity, names, names),
        pd.DataFrame(lengths, names, names),
        pd.DataFrame(positions, names, ["x", "y"]),
    )


def related_types(
    scores: NeighbourScores, groups: Any = None, *, within: Sequence[Any] = (), seed: int = 0
) -> pd.DataFrame:
    """Test which pairs of types are each other's neighbours more often than shuffled labels are.

    Parameters
    ----------
    scores : NeighbourScores
        Best those across callers. At most 60 types.
    groups, within
        The callers and any smaller units, which the shuffles respect as in `evaluation.chance_level`.
    seed : int
        Draws 99 to 499 shuffles: the more, the fewer the calls.

    Returns
    -------
    DataFrame
        A row for each pair `a`, `b`, the clearest first. `times` is how often they meet, over how often shuffled labels
        do. `p` allows for the number of pairs, and `related` says whether it is below 0.05.
    """
    names, n_types = scores.P.columns, len(scores.P.columns)
    if not 2 <= len(scores.P) <= MAX_NODES:
        raise NotDefinedError(f"Pairs are tested among 2 to {MAX_NODES} types, and {len(scores.P)} have a score.")
    first, second = names.get_indexer(scores.P.index)[np.array(np.triu_indices(len(scores.P), 1))]
    calls, neighbours = scores.links
    levels = [] if groups is None else [encode_for(len(scores.codes), level)[1] for level in (groups, *within)]

    permutations = int(np.clip(1_000_000 // len(scores.codes), 99, 499))
    rates = []
    for codes in shuffled_labels(scores.codes, levels, permutations, seed=seed):
        met = np.bincount(codes[calls] * n_types + codes[neighbours], minlength=n_types**2).reshape(n_types, n_types)
        sizes = np.bincount(codes[codes >= 0], minlength=n_types)
        rates.append((met[first, second] + met[second, first]) / (sizes[first] * sizes[second]).clip(min=1))
    observed, by_chance = rates[0], np.mean(rates[1:] or rates, axis=0)  # the labels may allow no shuffle at all
    times = np.divide(observed, by_chance, out=np.where(observed > 0, np.inf, 0), where=by_chance > 0)
    # The root evens out the long tails of rare types, which would otherwise set the bar for every pair.
    p = largest_p(standardised(np.sqrt(rates)))
    table = pd.DataFrame({"a": names[first], "b": names[second], "times": times, "p": p, "related": p < ALPHA})
    return table.sort_values(["p", "times"], ascending=[True, False], ignore_index=True)
