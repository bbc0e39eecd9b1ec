"""From coordinates to groups of similar calls: callers' offsets, Louvain's method, and joining (docs/types.md)."""

import warnings
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from callmap.analysis.borders import Groups, centres_of, crossing, rows_of, usual_distance

SAMPLE_CALLS = 3000  # groups are learned from these, and the other calls follow their neighbours
NEIGHBOURS = 15
RESOLUTION = 0.5
CENTRES, ROUNDS, PRIOR_CALLS = 10, 20, 5  # see `without_offsets`
OUTLYING = 1.5  # times as far from its neighbours as others are from theirs
RARE = range(6, 2 * NEIGHBOURS + 1)  # the sizes of the groups that Louvain's method overlooks
SEVERAL = 3  # groups, where no gap parts the calls
JOIN, LEAST_CROSSING = 2.5, 0.1  # see `joined`


def k_means(points: np.ndarray, k: int, *, seed: int = 0) -> Any:
    """Fit scikit-learn's k-means. Too few distinct `points` leave centres unused, which does no harm here."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(min(k, len(points)), n_init=1, random_state=seed).fit(points)


def without_offsets(points: np.ndarray, units: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Move each unit's calls by the one step that best lays them over the others' (as Korsunsky et al. 2019 do).

    Subtracting a caller's mean would be wrong where callers favour different types. So the offset is its calls' mean
    difference from their nearest k-means centres, and is drawn towards 0 for a caller with few calls.
    `units` are codes, with -1 for unknown, and `sample` the rows that the centres are learned from.
    """
    if units.max() < 1:
        return points
    known = np.flatnonzero(units >= 0)
    members = csr_array((np.ones(len(known), np.float32), (known, units[known])), (len(points), units.max() + 1))
    sizes = members.sum(axis=0)[:, None]
    moved = points - members @ (members.T @ (points - points[sample].mean(axis=0)) / sizes.clip(min=1))
    for seed in range(ROUNDS):
        fit = k_means(moved[sample], CENTRES, seed=seed)
        differences = points - fit.cluster_centers_[fit.predict(moved)]
        moved = points - members @ (members.T @ differences / (sizes + PRIOR_CALLS))
    return moved


def nearest_among(points: np.ndarray, sample: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each point's `k` nearest of the rows in `sample`, itself aside: distances, and places in `sample`."""
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points[sample])
    distances, places = index.kneighbors(points)
    distances[sample], places[sample] = index.kneighbors()
    return distances, places


def outlying(sample_points: np.ndarray, reach: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
    """Mark the calls whose `reach` to a `neighbour` is long for that one, long for the study, and long in itself."""
    usual = np.maximum(reach[neighbour], np.quantile(reach, 0.95))
    return reach > np.maximum(OUTLYING * usual, usual_distance(sample_points) / 2)


def choices(nearest: np.ndarray) -> csr_array:
    """Turn (calls, k) neighbours into a (calls, calls) matrix with a 1 where a row's call chose a column's."""
    calls, k = nearest.shape
    return csr_array((np.ones(nearest.size), nearest.flatten(), k * np.arange(calls + 1)), (calls, calls))


def louvain(links: csr_array) -> np.ndarray:
    """Give each call's community (Blondel et al. 2008) in the graph of symmetric `links`."""
    import networkx as nx

    codes = np.empty(links.shape[0], int)
    graph = nx.from_scipy_sparse_array(triu(links))
    for code, members in enumerate(nx.community.louvain_communities(graph, resolution=RESOLUTION, seed=0)):
        codes[list(members)] = code
    return codes


def communities(links: csr_array, mutual: csr_array) -> Groups:
    """Give `louvain`'s groups, and apart from them each handful of calls that no outsider has as `mutual` neighbours.

    A type with fewer calls than a call has neighbours must link to another, and Louvain's method gives it to that one.
    """
    component = connected_components(mutual)[1]
    rare = np.isin(np.bincount(component), RARE)[component]
    return rows_of(np.where(rare, len(component) + component, louvain(links)))


def joined(points: np.ndarray, links: csr_array, groups: Groups, sets: np.ndarray) -> tuple[Groups, np.ndarray]:
    """Join the pieces of a large type, but none from different `sets`. Gives their sets too.

    Two groups are joined when the `crossing` between them is high for the squared distance between their centres,
    which is taken as a share of the mean one. So a repertoire of evenly spaced, graded types is not run together.
    """
    weights = np.sqrt([len(one) * len(other) for one, other in combinations(groups, 2)])
    usual = pdist(centres_of(points, groups), "sqeuclidean") @ weights / max(weights.sum(), 1)

    def rows(piece: tuple[int, ...]) -> np.ndarray:
        return np.concatenate([groups[number] for number in piece])

    @cache
    def likeness(pair: tuple[tuple[int, ...], ...]) -> float:
        first, second = map(rows, pair)
        (apart,) = pdist(centres_of(points, [first, second]), "sqeuclidean") + 1e-12
        return (crossing(links, first, second) + LEAST_CROSSING) * usual / apart

    pieces: list[tuple[int, ...]] = [(number,) for number in range(len(groups))]
    while len(pieces) > (sets.max() + 1 if sets.any() else SEVERAL):
        best = max((pair for pair in combinations(pieces, 2) if sets[pair[0][0]] == sets[pair[1][0]]), key=likeness)
        if likeness(best) < JOIN:
            break
        pieces = [*(piece for piece in pieces if piece not in best), best[0] + best[1]]
    return [rows(piece) for piece in pieces], sets[[piece[0] for piece in pieces]]
