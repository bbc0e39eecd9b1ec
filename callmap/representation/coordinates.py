"""Principal coordinates: a short row of numbers for each call, which keeps the distances of any space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh

from helpers.spaces import Space, as_space

DIMENSIONS = 100
LANDMARKS = 1000
CHUNK = 8192  # calls placed at once


@dataclass(frozen=True)
class Axes:
    """The axes of classical scaling, which place any call by its distances to a few (de Silva & Tenenbaum 2004).

    Attributes
    ----------
    landmarks : (landmarks,) the rows of those calls.
    mean_squares : (landmarks,) each one's mean squared distance to the others.
    weights : (landmarks, dimensions), with the axis of greatest variance first.
    """

    landmarks: np.ndarray
    mean_squares: np.ndarray
    weights: np.ndarray

    def place(self, space: Space, rows: Any) -> np.ndarray:
        """Give the coordinates of the calls at `rows`, as (rows, dimensions) float32."""
        points = np.empty((len(rows), self.weights.shape[1]), np.float32)
        for start in range(0, len(rows), CHUNK):
            squares = squared(space.distances(rows[start : start + CHUNK], self.landmarks), space.metric)
            points[start : start + CHUNK] = (self.mean_squares - squares) @ self.weights
        return points

    def place_each(self, space: Space, rows: np.ndarray) -> np.ndarray:
        """Do as `place` for calls that are no landmarks, so that not even the rounding depends on the other `rows`."""
        near = space.neighbours(len(self.landmarks), rows=rows, among=self.landmarks)  # measured pair by pair
        by_row = np.take_along_axis(near.distances, near.indices.argsort(axis=1), axis=1)
        squares = squared(by_row[:, self.landmarks.argsort().argsort()], space.metric)
        return np.array([(self.mean_squares - one) @ self.weights for one in squares], np.float32)


def squared(distances: np.ndarray, metric: str) -> np.ndarray:
    """Square distances. A cosine distance is a squared length already."""
    return distances if metric in ("cosine", "correlation") else distances**2


def principal_axes(space: Space, shuffled: np.ndarray) -> Axes:
    """Find the axes of the first of the `shuffled` rows. Identical calls have one axis, and all lie at its zero."""
    landmarks = shuffled[: min(LANDMARKS, space.sample_limit // 2)]
    squares = squared(space.distances(landmarks, landmarks), space.metric)
    means, size = squares.mean(axis=0), len(landmarks)
    products = (means + means[:, None] - means.mean() - squares) / 2
    variances, vectors = eigh(products, subset_by_index=(max(size - DIMENSIONS, 0), size - 1))
    kept = np.flatnonzero(variances > max(1e-5 * variances[-1], 0))[::-1]
    weights = vectors[:, kept] / np.sqrt(4 * variances[kept]) if len(kept) else np.zeros((size, 1))
    return Axes(landmarks, means, weights - weights.mean(axis=0))


def principal_coordinates(space: Space, rows: Any = None, *, seed: int = 0) -> np.ndarray:
    """Turn any space into coordinates that keep its distances, by classical scaling. No label plays a part.

    Parameters
    ----------
    space : Space
    rows : (n,) int array, optional
        The calls to place; all by default.
    seed : int
        Draws the at most 1,000 calls that fix the axes.

    Returns
    -------
    (n, at most 100) float32 array
        The axis of greatest variance is first. For Euclidean vectors these are the principal components.
    """
    rows = np.arange(len(space)) if rows is None else np.asarray(rows)
    return principal_axes(space, np.random.default_rng(seed).permutation(rows)).place(space, rows)


def coordinates_of(X: Any) -> np.ndarray:
    """Give the `principal_coordinates` of a Space or an array, unless it has as few columns as they would."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] <= DIMENSIONS and np.isfinite(X).all():
        return np.asarray(X, np.float32)
    return principal_coordinates(as_space(X))
