"""Three ways to shortlist a call's neighbours: every pair, a tree for maps, and an index for large studies.

Each returns (len(rows), count) indices of calls in `allowed` from other `groups`, with -1 where there are too few.
"""

from collections.abc import Callable

import numpy as np

from helpers.parallel import run_tasks
from helpers.representation import kernels

Tile = Callable[[np.ndarray, np.ndarray], np.ndarray]

BLOCK_CALLS = 512
BLOCK_FRAMES = 2**16
MOST_TASKS = 16
SKETCH_DIMENSIONS = 128


def length_sorted_blocks(calls: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """Split the positions in `calls` into blocks of like length, so that padding within a block wastes little."""
    order = np.argsort(lengths[calls], kind="stable")
    frames = lengths[calls][order]
    blocks, start = [], 0
    while start < len(order):
        alike = np.searchsorted(frames, frames[start] * 1.2 + 1, side="right") - start
        size = min(alike, BLOCK_CALLS, max(1, BLOCK_FRAMES // frames[start]))
        blocks.append(order[start : start + size])
        start += size
    return blocks


def _scan(
    tile: Tile, pairs: list[tuple[np.ndarray, np.ndarray, bool]], groups: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    indices, costs = np.full((len(groups), count), -1), np.full((len(groups), count), np.inf)
    for first, second, mirror in pairs:
        kernels.keep_nearest(indices, costs, tile(first, second), first, second, groups, mirror)
    return indices[rows], costs[rows]


def exhaustive(
    tile: Tile, lengths: np.ndarray, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Compare every pair, a tile at a time. Calls that are both asked about and allowed are compared once."""
    both, asked, offered = (
        [calls[block] for block in length_sorted_blocks(calls, lengths)]
        for calls in (np.intersect1d(rows, allowed), np.setdiff1d(rows, allowed), np.setdiff1d(allowed, rows))
    )
    pairs = [(first, second, second is not first) for i, first in enumerate(both) for second in both[i:]]
    pairs += [(first, second, False) for first in both for second in offered]
    pairs += [(first, second, False) for first in asked for second in both + offered]
    n_tasks = int(np.clip(len(rows) * len(allowed) // 5_000_000, 2, MOST_TASKS))
    tasks = [(tile, pairs[i::n_tasks], groups, rows, count) for i in range(n_tasks)]

    indices, costs = np.empty((len(rows), 0), int), np.empty((len(rows), 0))
    for more_indices, more_costs in run_tasks(_scan, tasks, title="Finding neighbours"):
        indices, costs = np.hstack([indices, more_indices]), np.hstack([costs, more_costs])
        order = np.argsort(costs, axis=1, kind="stable")[:, :count]
        indices, costs = np.take_along_axis(indices, order, 1), np.take_along_axis(costs, order, 1)
    return indices


def without_own_group(found: np.ndarray, rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Keep, in order, the first `count` of each row of `found` that come from another group."""
    found = np.where((found < 0) | (groups[found] == groups[rows, None]), -1, found)
    return np.take_along_axis(found, np.argsort(found < 0, axis=1, kind="stable")[:, :count], 1)


def by_tree(
    points: np.ndarray, power: int, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Ask a k-d tree, which is exact and quick in a few dimensions. Rows deep inside their own group come up short."""
    from scipy.spatial import KDTree

    reach = count + min(np.bincount(groups).max(), 64)
    _, found = KDTree(points[allowed]).query(points[rows], reach, p=power, workers=-1)
    return without_own_group(np.append(allowed, -1)[found], rows, groups, count)


class SketchIndex:
    """A faiss index over the first principal components of vectors too long to hold in memory together.

    `vectors(rows)` gives (len(rows), dimensions) float32.
    """

    def __init__(self, vectors: Callable[[np.ndarray], np.ndarray], n_calls: int) -> None:
        import faiss
        from sklearn.decomposition import PCA

        sample = vectors(np.sort(np.random.default_rng(0).permutation(n_calls)[:4000]))
        pca = PCA(min(SKETCH_DIMENSIONS, *sample.shape), svd_solver="randomized", random_state=0).fit(sample)

        def sketch(rows: np.ndarray) -> np.ndarray:
            centred = vectors(rows) - pca.mean_
            kept = centred @ pca.components_.T
            # What the components miss is mostly noise, which adds its own size to every distance.
            missed = np.sqrt(np.maximum((centred**2).sum(axis=1) - (kept**2).sum(axis=1), 0))
            return np.column_stack([kept, missed]).astype(np.float32)

        self.sketches = np.vstack([sketch(rows) for rows in np.array_split(np.arange(n_calls), n_calls // 2000 + 1)])
        cells = max(1, int(np.sqrt(n_calls)) if n_calls > 2000 else n_calls // 50)
        self.index = faiss.index_factory(self.sketches.shape[1], f"IVF{cells},Flat")
        self.index.train(self.sketches)
        self.index.add(self.sketches)
        self.sketches[:, -1] = 0
        self.probes = max(16, cells // 12)

    def shortlist(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """Search the cells near each call, passing over the calls that it may not have."""
        import faiss

        mask = np.isin(np.arange(len(groups)), allowed)
        # Small groups can be weeded out afterwards; a large one might fill the whole list, so it gets its own search.
        batches = np.where(np.bincount(groups)[groups[rows]] > 16, groups[rows], -1)
        found = np.empty((len(rows), count + 16), int)
        for batch in np.unique(batches):
            bitmap = np.packbits(mask & (groups != batch), bitorder="little")
            # faiss's type stubs lack these documented forms.
            selector = faiss.IDSelectorBitmap(bitmap)  # type: ignore
            options = faiss.SearchParametersIVF(sel=selector, nprobe=self.probes)  # type: ignore
            found[batches == batch] = self.index.search(
                self.sketches[rows[batches == batch]], count + 16, params=options
            )[1]
        return without_own_group(found, rows, groups, count)
