"""Finding dense groups of calls on a map with HDBSCAN, and judging them (lesson 04; docs/scores.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import CallmapError, NotDefinedError
from helpers.labels import comparable_types, encode_for
from helpers.spaces import as_space

UNASSIGNED = -1
SMALLEST_DEFAULT_SIZE = 5
# HDBSCAN keeps this many neighbours of every call. Left at 1% of the calls, its memory would grow quadratically.
MAX_DENSITY_NEIGHBOURS = 100


@dataclass(frozen=True)
class Clusters:
    """A clustering.

    Attributes
    ----------
    assignments : (n,) each call's cluster, from 0; -1 for unassigned calls.
    hierarchy : (clusters - 1, 4) how the clusters merge, as a SciPy linkage matrix; heights are in map units.
    """

    assignments: np.ndarray
    hierarchy: np.ndarray
    min_cluster_size: int

    def __repr__(self) -> str:
        return f"<Clusters: {self.count}, with {self.unassigned:.0%} of the calls unassigned>"

    @property
    def count(self) -> int:
        """The number of clusters."""
        return int(self.assignments.max()) + 1

    @property
    def unassigned(self) -> float:
        """The share of calls in no cluster, 0 to 1."""
        return float((self.assignments == UNASSIGNED).mean())

    @property
    def labels(self) -> np.ndarray:
        """The assignments as text, "" for unassigned, to use wherever labels go."""
        return np.where(self.assignments == UNASSIGNED, "", self.assignments.astype(str)).astype(object)


def cluster(points: Any, *, min_cluster_size: int | None = None) -> Clusters:
    """Cluster map positions with leaf selection, as the paper does.

    Parameters
    ----------
    points : (calls, dimensions) array
    min_cluster_size : int, optional
        By default 1% of the calls, and at least 5.

    Returns
    -------
    Clusters
    """
    import hdbscan

    points = as_space(points).calls.values
    size = max(len(points) // 100, SMALLEST_DEFAULT_SIZE) if min_cluster_size is None else int(min_cluster_size)
    if size < 2:
        raise CallmapError(f"min_cluster_size={size} is impossible. A cluster has at least 2 calls.")
    if len(points) < 2 * size:
        return Clusters(np.full(len(points), UNASSIGNED), np.empty((0, 4)), size)
    model = hdbscan.HDBSCAN(
        min_cluster_size=size,
        min_samples=min(size, MAX_DENSITY_NEIGHBOURS),
        cluster_selection_method="leaf",
        core_dist_n_jobs=1,
    ).fit(np.asarray(points, dtype=float))
    return Clusters(model.labels_.astype(int), _linkage(model.condensed_tree_.to_numpy()), size)


def _linkage(tree: np.ndarray) -> np.ndarray:
    splits = tree[tree["child_size"] > 1]
    # HDBSCAN numbers the leaves in order of their nodes, and a child's node always comes after its parent's.
    leaves = np.setdiff1d(splits["child"], splits["parent"])
    nodes = {node: (number, 1) for number, node in enumerate(leaves)}
    merges = []
    for pair in np.sort(splits, order=["lambda_val", "parent"])[::-1].reshape(-1, 2):
        (left, n_left), (right, n_right) = (nodes[child] for child in pair["child"])
        merges.append((left, right, 1 / pair["lambda_val"][0], n_left + n_right))
        nodes[pair["parent"][0]] = (len(nodes), n_left + n_right)
    return np.array(merges, dtype=float).reshape(-1, 4)


@dataclass(frozen=True)
class Agreement:
    """Rand indices between clusters and labels, over the labelled calls.

    `RI` and `ARI` leave out unassigned calls, as the paper does; `RI_all` and `ARI_all` count them as one more
    cluster. `unassigned` is their share of the labelled calls, 0 to 1.
    """

    RI: float
    ARI: float
    RI_all: float
    ARI_all: float
    unassigned: float


def agreement(assignments: np.ndarray, labels: Any) -> Agreement:
    """Measure how far groups and labels put the same pairs of calls together.

    Parameters
    ----------
    assignments : (calls,) int array
        Clusters or found types; -1 for none.
    labels : (calls,) array-like
        "" for none.
    """
    from sklearn.metrics import adjusted_rand_score, rand_score

    _, codes = comparable_types(len(assignments), labels)
    found, codes = np.asarray(assignments)[codes >= 0], codes[codes >= 0]
    kept = found != UNASSIGNED
    if len(np.unique(codes[kept])) < 2:
        raise NotDefinedError("The clusters hold calls of fewer than two labels.")
    return Agreement(
        RI=float(rand_score(codes[kept], found[kept])),
        ARI=float(adjusted_rand_score(codes[kept], found[kept])),
        RI_all=float(rand_score(codes, found)),
        ARI_all=float(adjusted_rand_score(codes, found)),
        unassigned=float(1 - kept.mean()),
    )


def composition(assignments: np.ndarray, values: Any) -> pd.DataFrame:
    """Count calls by group (rows) and by the values of any column.

    Parameters
    ----------
    assignments : (calls,) int array
        Clusters or found types; -1 for none.
    values : (calls,) array-like
        Calls with no value come under "".
    """
    names, codes = encode_for(len(assignments), values)
    if not names:
        raise NotDefinedError("No call has a value in this column, so there is no composition to show.")
    counts = pd.crosstab(np.asarray(assignments), codes % (len(names) + 1))
    counts.columns = pd.Index([*names, ""])[counts.columns]
    return counts.rename_axis(index="cluster")


def stability(runs: Sequence[np.ndarray]) -> pd.DataFrame:
    """Follow each cluster of the first run through the others (maps from other seeds).

    Returns a row per cluster and a column per other run: the Jaccard overlap with its best match, from 0 to 1.
    """
    if len(runs) < 2:
        raise CallmapError(f"Stability compares at least 2 clusterings, not {len(runs)}. Give more seeds.")
    overlaps = {}
    for number, other in enumerate(runs[1:], 1):
        shared = pd.crosstab(runs[0], other)
        union = np.add.outer(shared.sum(axis=1).to_numpy(), shared.sum(axis=0).to_numpy()) - shared
        jaccard = (shared / union).drop(index=UNASSIGNED, columns=UNASSIGNED, errors="ignore")
        overlaps[number] = jaccard.max(axis=1).fillna(0.0)
    return pd.DataFrame(overlaps).rename_axis(index="cluster", columns="run")


def subtypes(points: np.ndarray, labels: Any, label: str, *, min_cluster_size: int | None = None) -> pd.Series:
    """Cluster the calls of one label by themselves. The default size is a tenth of them, at least 5.

    Returns each call's subtype (-1 for unassigned), indexed by its row in `points`.
    """
    names, codes = encode_for(len(points), labels)
    if label not in names:
        raise CallmapError(f"No call has the label {label!r}. Choose from: {', '.join(names[:50]) or '(no labels)'}.")
    rows = np.flatnonzero(codes == names.index(label))
    size = max(len(rows) // 10, SMALLEST_DEFAULT_SIZE) if min_cluster_size is None else min_cluster_size
    return pd.Series(cluster(np.asarray(points)[rows], min_cluster_size=size).assignments, rows, name="subtype")
