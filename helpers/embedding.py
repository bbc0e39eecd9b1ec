"""UMAP maps from a list of neighbours, and new calls' places on them."""

import threading
import time
import warnings
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from helpers.errors import CallmapError, NotDefinedError
from helpers.log import log
from helpers.spaces import Neighbours, as_space

# UMAP's newer layout is five times quicker and repeats exactly under a seed. At its default repulsion it leaves
# call types more mixed than the layout that the paper used; at 4 it does as well.
LAYOUT = {"compatibility_layout": False, "repulsion_strength": 4.0}

_ONE_AT_A_TIME = threading.Lock()  # numba's default thread pool aborts if two threads enter it

# Up to this size we give UMAP its start. Its own, by coarsening the graph, takes a minute longer to compile, and is
# only worth that where ours would need too many rounds to reach across a long continuum.
OWN_START_CALLS = 10_000
# Threads meet after each of the layout's many small steps. In a small map that gains little, and on a busy computer
# they wait for each other many times as long as they work.
ONE_THREAD_CALLS = 2_000
# UMAP runs 200 epochs above 10,000 calls and else 500. From our start, 200 do as well from this size on.
MANY_EPOCHS_CALLS = 3_000
SLOW_IMPORT_S = 10  # it takes 2 s once compiled, and 45 s before
COMPILING = "UMAP is slow to load. On a new computer it is being compiled, which takes a minute or two, once."


def embed(
    calls: Any, *, n_components: int = 3, n_neighbors: int | None = None, min_dist: float = 0.0, seed: int = 0
) -> np.ndarray:
    """Lay calls out with UMAP.

    Parameters
    ----------
    calls : (calls, features) array, Space or Neighbours
        A map depends only on each call's neighbours, so those will do if you have them already.
    n_components : int
        The map's dimensions.
    n_neighbors : int, optional
        15 by default, or all of the `Neighbours`. UMAP counts a call among its own, so 15 is `space.neighbours(14)`.
    min_dist : float
        How closely UMAP may pack calls, from 0 to 1.
    seed : int

    Returns
    -------
    (calls, n_components) float32 array
        In arbitrary units.
    """
    if n_neighbors is not None and n_neighbors < 2:
        raise CallmapError(f"n_neighbors={n_neighbors} is impossible. A call counts itself, so give at least 2.")
    neighbours = calls if isinstance(calls, Neighbours) else as_space(calls).neighbours((n_neighbors or 15) - 1)
    n_calls = len(neighbours.indices)
    if n_calls <= max(n_components, 2):
        raise NotDefinedError(f"{n_calls} calls are too few for a map in {n_components} dimensions.")
    count = min(n_neighbors or n_calls, n_calls - 1) - 1
    indices = np.column_stack([np.arange(n_calls), neighbours.indices[:, :count]]).astype(np.int32)
    distances = np.column_stack([np.zeros(n_calls), neighbours.distances[:, :count]]).astype(np.float32)
    start, notice = time.monotonic(), threading.Timer(SLOW_IMPORT_S, log.info, [COMPILING])
    notice.start()
    try:
        import umap
    finally:
        notice.cancel()
    slow = time.monotonic() - start > SLOW_IMPORT_S
    # BLAS rounds differently on more threads, and the layout would turn that into another map.
    with _ONE_AT_A_TIME, threadpool_limits(1, user_api="blas"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r"precomputed_knn\[2\]")  # about `transform`, which `place` replaces
        rough = _rough_positions(indices, max(n_components, 8), seed)
        model = umap.UMAP(
            n_neighbors=indices.shape[1],
            n_components=n_components,
            min_dist=min_dist,
            n_epochs=_epochs(n_calls),
            random_state=seed,
            n_jobs=1 if n_calls <= ONE_THREAD_CALLS else -1,
            precomputed_knn=(indices, distances),
            init=np.ascontiguousarray(_turned(rough)[:, :n_components]) if n_calls <= OWN_START_CALLS else "recursive",
            **LAYOUT,
        )
        points = _turned(model.fit_transform(rough))
    if slow:
        log.info("That took %.0f s. Later maps take seconds.", time.monotonic() - start)
    return points


def describe_start(n_calls: int) -> str:
    """Say, for a methods section, where the layout of this many calls starts."""
    rough = (
        f"seeded Gaussian coordinates in 8 dimensions, averaged {_rounds(n_calls)} times over the neighbour graph, "
        "scaled to unit length and jittered (sd 0.1)"
    )
    if n_calls <= OWN_START_CALLS:
        return f"The layout ran for {_epochs(n_calls)} epochs, and started from the principal components of {rough}."
    return f"In place of the calls themselves, UMAP's recursive initialisation was given {rough}."


def _epochs(n_calls: int) -> int:
    return 500 if n_calls <= MANY_EPOCHS_CALLS else 200


def _rounds(n_calls: int) -> int:
    return max(100, n_calls // 25) if n_calls <= OWN_START_CALLS else 20


def _turned(points: np.ndarray) -> np.ndarray:
    """Centre a map and turn it to lie along its longest direction, as screens do. It has no up or down."""
    centred = points - points.mean(axis=0)
    return centred @ np.linalg.svd(centred, full_matrices=False).Vh.T


def _rough_positions(indices: np.ndarray, dimensions: int, seed: int) -> np.ndarray:
    """Give coordinates to start from: random ones, averaged over neighbours until near calls agree."""
    from scipy import sparse

    starts = np.arange(0, indices.size + 1, indices.shape[1])
    links = sparse.csr_array((np.ones(indices.size, np.float32), indices.ravel(), starts), shape=(len(indices),) * 2)
    links = links + links.T
    averaging = sparse.diags_array(1 / links.sum(axis=1)) @ links
    positions, jitter = np.random.default_rng(seed).standard_normal((2, len(indices), dimensions), dtype=np.float32)
    for _ in range(_rounds(len(indices))):
        positions = averaging @ positions
    positions -= positions.mean(axis=0)
    # A small island averages over few calls and stays large, which would start it far out on its own.
    positions /= np.linalg.norm(positions, axis=1, keepdims=True) + 1e-6
    # UMAP scales its start by the spread of neighbours, so islands that began as single spots would end far apart.
    return positions + 0.1 * jitter


def place(neighbours: Neighbours, embedding: np.ndarray) -> np.ndarray:
    """Place new calls on a map, which does not move.

    Each goes to the mean position of its `neighbours` on the map, weighted by UMAP's membership strengths:
    exp(-excess distance / sigma), with sigma set so that the weights add up to log2(k).

    Parameters
    ----------
    neighbours : Neighbours
        Each new call's nearest calls on the map, with their distances in the original space.
    embedding : (calls, dimensions) array

    Returns
    -------
    (new calls, dimensions) array
    """
    excess = neighbours.distances - neighbours.distances[:, :1]
    target = np.log2(max(excess.shape[1], 2))
    low, high = np.zeros((len(excess), 1)), 10 * excess.max(axis=1, keepdims=True) + 1e-12
    for _ in range(40):
        sigma = (low + high) / 2
        weights = np.exp(-excess / sigma)
        too_wide = weights.sum(axis=1, keepdims=True) > target
        low, high = np.where(too_wide, low, sigma), np.where(too_wide, sigma, high)
    return (weights[:, :, None] * embedding[neighbours.indices]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
