"""`distance="adapted"`: the outline, less what only tells callers apart. It is learned without labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from callmap.representation.calls import Calls
from callmap.representation.pictures import CALLS_PER_PART, Outline
from callmap.representation.store import Arrays, digest
from helpers.labels import encode
from helpers.ragged import Ragged
from helpers.spaces import Space

SAMPLE_CALLS = 3000  # learning holds all their pairwise distances at once
FEWEST_CALLS = 10
COMPONENTS, DIRECTIONS = 120, 20
PARTNERS, HUB_NEIGHBOURS = 5, 10
RIDGE, ROUNDS = 2.0, 3
LEAST_RETURNED, MOST_REMOTE = 0.5, 1.65  # see `_share_types`
WEIGHT = 1.2  # the spread of the directions that callers share, against the whole outline's


class Adapted(Outline):
    """The outline, with more weight on the directions in which callers agree.

    Where callers are unknown, or share no types, there is nothing to learn and it is the outline itself.
    """

    def depends_on(self, calls: Calls) -> Any:
        return [super().depends_on(calls), calls.callers]

    def fit(self, calls: Calls) -> Arrays:
        from sklearn.decomposition import PCA

        sample = calls.order[:SAMPLE_CALLS]
        outlines = np.asarray(self.prepared(calls).values[sample])
        if len(sample) < FEWEST_CALLS or not outlines.var(axis=0).any():
            return {}
        pca = PCA(min(COMPONENTS, *outlines.shape), svd_solver="randomized", random_state=0).fit(outlines)
        points = pca.transform(outlines)
        callers = encode(calls.callers)[1][sample]
        if not _share_types(points, callers):
            return {}
        directions = _shared_directions(points, callers)
        scale = WEIGHT * np.sqrt(outlines.var(axis=0).sum() / _place(points, directions).var(axis=0).sum())
        if self.settings.metric == "manhattan":  # which gives few large numbers less say than many small ones
            scale *= np.sqrt(outlines.shape[1] / directions.shape[1])
        return {"mean": pca.mean_, "directions": pca.components_.T @ directions, "scale": np.array(scale)}

    def space(self, calls: Calls, state: Arrays) -> Space:
        outlines = self.prepared(calls)
        if not len(state):
            return self.compare(outlines)

        def extend(outline: np.ndarray) -> np.ndarray:
            # One call at a time, since a matrix product rounds differently in different company.
            shared = state["scale"] * _place(outline - state["mean"], state["directions"])
            return np.hstack([outline, shared])

        def compute() -> Iterator[Ragged]:
            return (part.transformed(extend) for part in outlines.parts(CALLS_PER_PART))

        return self.compare(calls.store.within(self.depends_on(calls)).ragged("adapted", digest(dict(state)), compute))

    def describe(self) -> str:
        return (
            f"{super().describe()} If the callers shared their types, the outlines were extended by the "
            f"{DIRECTIONS} directions in which calls differed least from their nearest matches among other "
            "callers, learned without labels."
        )


def _choices(points: np.ndarray, k: int, callers: np.ndarray | None = None) -> csr_array:
    """Let each point choose its `k` nearest, giving a (points, points) matrix of ones.

    With `callers` (codes; -1 for unknown) only the calls of known callers choose, and only among the other callers'.
    """
    from sklearn.metrics import euclidean_distances

    distances = euclidean_distances(points)
    np.fill_diagonal(distances, np.inf)
    if callers is not None:
        distances[(callers[:, None] == callers) | (callers[:, None] < 0) | (callers < 0)] = np.inf
    # A bland call is near to everything. Without a handicap, it would be everyone's choice.
    count = min(HUB_NEIGHBOURS, len(points) - 1)
    nearest = np.ma.masked_invalid(np.partition(distances, count, axis=1)[:, :count])
    distances -= nearest.mean(axis=1).filled(0).astype(distances.dtype) / 2

    k = min(k, len(points) - 1)
    chosen = np.argpartition(distances, k, axis=1)[:, :k]
    rows, places = np.nonzero(np.isfinite(np.take_along_axis(distances, chosen, axis=1)))
    return csr_array((np.ones(len(rows)), (rows, chosen[rows, places])), shape=distances.shape)


def _share_types(points: np.ndarray, callers: np.ndarray) -> bool:
    """Tell whether the callers (codes; -1 for unknown) make the same kinds of call.

    If they do, a call's matches among other callers mostly choose it in return, and are not much farther from it than
    its nearest neighbours are. If they do not, whole types crowd onto the few calls that happen to face them.
    """
    if len(np.unique(callers[callers >= 0])) < 2:
        return False

    def reach(chosen: csr_array) -> float:
        rows, columns = chosen.nonzero()
        return float(np.median(np.linalg.norm(points[rows] - points[columns], axis=1)))

    matches = _choices(points, 2 * PARTNERS, callers)
    returned = (matches * matches.T).sum() / matches.sum() >= LEAST_RETURNED
    close = reach(matches) <= MOST_REMOTE * reach(_choices(points, 2 * PARTNERS))
    return returned and close


def _shared_directions(points: np.ndarray, callers: np.ndarray) -> np.ndarray:
    """Find the directions in which calls vary most, for how little matching calls differ. Gives (dimensions, <= 20).

    A call's matches are its nearest calls of other `callers` (codes; -1 for unknown).
    """
    total = np.atleast_2d(np.cov(points, rowvar=False))
    directions, placed = np.eye(len(total)), points
    for _ in range(ROUNDS):
        rows, columns = _choices(placed, PARTNERS, callers).nonzero()
        differences = points[rows] - points[columns]
        within = differences.T @ differences / len(differences)
        # The second term serves where matches are exact copies.
        ridge = RIDGE * within.diagonal().mean() + 1e-6 * total.trace() + 1e-12
        directions = scipy.linalg.eigh(total, within + ridge * np.eye(len(total)))[1][:, ::-1][:, :DIRECTIONS]
        placed = _place(points, directions)
    return directions


def _place(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Give centred `points` along `_shared_directions`, as float32."""
    placed = points @ directions.astype(np.float32)
    if directions.shape[1] < DIRECTIONS:
        return placed
    # Among many directions, the length mostly says how marked a voice is. Among few, it is needed.
    return placed / np.linalg.norm(placed, axis=1, keepdims=True).clip(min=1e-9)
