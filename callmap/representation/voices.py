"""Coordinates for any space of calls, and the directions in them that do not depend on who is calling."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array

from helpers.labels import encode, encode_for
from helpers.spaces import Space

SAMPLE_CALLS = 3000  # learning holds all their pairwise distances at once
LANDMARKS = 600
CHUNK = 4096
COMPONENTS = 120
DIRECTIONS = 20
PARTNERS = 5
RIDGE = 2.0
ROUNDS = 3
HUB_NEIGHBOURS = 10
LEAST_RETURNED = 0.5
MOST_REMOTE = 1.65
STRAY_REACH = 1.5
FEWEST_CALLS = 10


def coordinates(space: Space, order: np.ndarray) -> np.ndarray:
    """Place every call by its distances to the first calls in `order`, giving (calls, at most 120) float32.

    This is landmark scaling (de Silva & Tenenbaum). Where calls are vectors, it gives their principal components.
    """
    landmarks = order[: min(LANDMARKS, space.sample_limit // 3)]

    def squares(rows: np.ndarray) -> np.ndarray:
        distances = space.distances(rows, landmarks)
        # A cosine distance is a squared length already.
        return distances if space.metric in ("cosine", "correlation") else distances**2

    among = squares(landmarks)
    typical = among.mean(axis=0)
    products = (typical + typical[:, None] - typical.mean() - among) / 2
    variances, axes = np.linalg.eigh(products)
    kept = np.flatnonzero(variances > 1e-5 * variances[-1])[::-1][:COMPONENTS]
    if not len(kept):  # all the calls are alike
        return np.zeros((len(space), 1), np.float32)
    axes = axes[:, kept] / np.sqrt(variances[kept])

    points = np.zeros((len(space), len(kept)), np.float32)
    for start in range(0, len(order), CHUNK):
        rows = order[start : start + CHUNK]
        points[rows] = (typical - squares(rows)) @ axes / 2
    return points


def between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give the Euclidean distances from each of the `first` points to each of the `second`."""
    squares = first @ second.T
    squares *= -2
    squares += (first**2).sum(axis=1)[:, None]
    squares += (second**2).sum(axis=1)
    return np.sqrt(squares.clip(min=0, out=squares), out=squares)


def choices(points: np.ndarray, k: int, callers: np.ndarray | None = None) -> csr_array:
    """Let each point choose its `k` nearest, giving a (points, points) matrix of ones.

    With `callers` (codes; -1 for unknown) only the calls of known callers choose, and only among the other callers'.
    """
    distances = between(points, points)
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


def sharing(points: np.ndarray, callers: np.ndarray) -> str:
    """Tell whether the callers (codes; -1 for unknown) make the same kinds of call: "shared", "none" or "unknown".

    If they do, a call's matches among other callers mostly choose it in return, and are not much farther from it than
    its nearest neighbours are. If they do not, whole types crowd onto the few calls that happen to face them.
    """
    if len(np.unique(callers[callers >= 0])) < 2:
        return "unknown"

    def reach(chosen: csr_array) -> float:
        rows, columns = chosen.nonzero()
        return float(np.median(np.linalg.norm(points[rows] - points[columns], axis=1)))

    matches = choices(points, 2 * PARTNERS, callers)
    returned = (matches * matches.T).sum() / matches.sum() >= LEAST_RETURNED
    close = reach(matches) <= MOST_REMOTE * reach(choices(points, 2 * PARTNERS))
    if returned != close:
        return "unknown"
    return "shared" if close else "none"


def steady_directions(points: np.ndarray, callers: np.ndarray | None = None) -> np.ndarray:
    """Find the directions in which calls vary most, for how little matching calls differ. Gives (dimensions, <= 20).

    A call's matches are its nearest calls of other `callers` (codes; -1 for unknown), or else its nearest of all.
    """
    total = np.atleast_2d(np.cov(points, rowvar=False))
    directions, placed = np.eye(len(total)), points
    for _ in range(ROUNDS):
        rows, columns = choices(placed, PARTNERS, callers).nonzero()
        differences = points[rows] - points[columns]
        within = differences.T @ differences / len(differences)
        # The second term serves where matches are exact copies.
        ridge = RIDGE * within.diagonal().mean() + 1e-6 * total.trace() + 1e-12
        directions = scipy.linalg.eigh(total, within + ridge * np.eye(len(total)))[1][:, ::-1][:, :DIRECTIONS]
        placed = place(points, directions)
    return directions


def place(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Give centred `points` along `steady_directions`, as float32."""
    placed = points @ directions.astype(np.float32)
    if directions.shape[1] < DIRECTIONS:
        return placed
    # Among many directions, the length mostly says how marked a voice is. Among few, it is needed.
    return placed / np.linalg.norm(placed, axis=1, keepdims=True).clip(min=1e-9)


def both_ways(chosen: csr_array, one_way: float) -> csr_array:
    """Link calls by 1 where each chose the other, and by `one_way` where only one did."""
    mutual = chosen * chosen.T
    return mutual + one_way * (chosen + chosen.T - 2 * mutual)


def nearest_among(points: np.ndarray, sample: np.ndarray, k: int) -> np.ndarray:
    """Give each point's `k` nearest among the rows in `sample`, itself included, as places in `sample`."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points[sample]).kneighbors(points)[1]


def strays(space: Space, order: np.ndarray) -> np.ndarray:
    """Mark the calls that are like no others, and those that `order` leaves out, giving (calls,) booleans."""
    stray = ~np.isin(np.arange(len(space)), order)
    near = space.neighbours(3)
    reach = near.distances[:, -1]
    ordinary = np.median(space.distances(order[:200], order[:200]))
    # Far for its neighbourhood, far for this study, and not merely a sparse spot in a tight repertoire.
    usual = np.maximum(reach[near.indices[:, -1]], np.quantile(reach, 0.95))
    return stray | (reach > np.maximum(STRAY_REACH * usual, ordinary / 2))


class Layout:
    """What types and labelling both start from.

    Attributes
    ----------
    order, sample : the rows in use, and those among them that are learned from.
    points : (calls, dimensions) `coordinates` of the original space.
    placed : (calls, directions), those along the `steady_directions`.
    sharing : see `sharing`.
    callers : (sample,) codes, if the callers share their types; otherwise None.
    """

    def __init__(self, space: Space, callers: Any, order: np.ndarray) -> None:
        self.order, self.sample = order, order[:SAMPLE_CALLS]
        self.points = coordinates(space, order)
        codes = np.full(len(self.sample), -1) if callers is None else encode(callers)[1][self.sample]
        self.sharing = sharing(self.points[self.sample], codes)
        self.callers = codes if self.sharing == "shared" else None
        self.placed = place(self.points, steady_directions(self.points[self.sample], self.callers))


def checked_order(space: Space, callers: Any, order: Any) -> np.ndarray:
    """Give `order` as an array, or a fixed shuffle of all the rows. `callers` must have a value for each call."""
    if callers is not None:
        encode_for(len(space), callers)
    return np.random.default_rng(0).permutation(len(space)) if order is None else np.asarray(order, dtype=int)
