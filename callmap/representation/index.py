"""The index that shortlists neighbours in large studies, where comparing every pair would take too long."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from helpers import kernels
from helpers.parallel import progress_bar, run_tasks
from helpers.search import TITLE

SKETCH_DIMENSIONS = 128
CELL_CALLS = 320  # cells stop growing at this size, so that a search takes as long in any larger study
PROBES = 26
ROWS_PER_TASK = 4096


def _sketches(vectors: Callable[[np.ndarray], np.ndarray], n_calls: int) -> np.ndarray:
    """Give each call's first principal components and, last, the size of what they miss."""
    from sklearn.decomposition import PCA

    sample = vectors(np.sort(np.random.default_rng(0).permutation(n_calls)[:4000]))
    pca = PCA(min(SKETCH_DIMENSIONS, *sample.shape), svd_solver="randomized", random_state=0).fit(sample)

    def sketch(rows: np.ndarray) -> np.ndarray:
        centred = vectors(rows) - pca.mean_
        kept = centred @ pca.components_.T
        # What the components miss is mostly noise, which adds its own size to every distance.
        missed = np.sqrt(np.maximum((centred**2).sum(axis=1) - (kept**2).sum(axis=1), 0))
        return np.column_stack([kept, missed]).astype(np.float32)

    return np.vstack([sketch(rows) for rows in np.array_split(np.arange(n_calls), n_calls // 2000 + 1)])


def _costs(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Give squared distances, each row less a constant of its own."""
    costs = queries @ (-2 * points.T)
    costs += (points**2).sum(axis=1)
    return costs


def _search_cells(
    queries: np.ndarray,
    own_groups: np.ndarray,
    centres: np.ndarray,
    cells: list[np.ndarray],
    sketches: np.ndarray,
    groups: np.ndarray,
    count: int,
) -> np.ndarray:
    probes = min(PROBES, len(centres))
    probed = np.argpartition(_costs(queries, centres), probes - 1, axis=1)[:, :probes].ravel()
    askers = pd.Series(probed).groupby(probed).indices
    # The kernel numbers both sides in one series, so the queries come first and the calls after them.
    numbered, first = np.concatenate([own_groups, groups]), len(queries)
    found, costs = np.full((first, count), -1), np.full((first, count), np.inf)
    for cell, places in askers.items():
        rows, members = places // probes, cells[cell]
        tile = _costs(queries[rows], sketches[members])
        kernels.keep_nearest(found, costs, tile, rows, members + first, numbered, False)
    return np.maximum(found - first, -1)


class SketchIndex:
    """Calls sorted into cells, by the first principal components of vectors too long to hold in memory together.

    `vectors(rows)` gives (len(rows), dimensions) float32.
    """

    def __init__(self, vectors: Callable[[np.ndarray], np.ndarray], n_calls: int) -> None:
        from sklearn.cluster import KMeans

        count = max(int(np.sqrt(n_calls)), n_calls // CELL_CALLS)
        with threadpool_limits(1):  # sums round differently on more threads
            self.sketches = _sketches(vectors, n_calls)
            sample = self.sketches[np.random.default_rng(0).permutation(n_calls)[: 64 * count]]
            cells = KMeans(count, init=sample[:count], max_iter=10).fit(sample)
            self.centres, self.cell_of = cells.cluster_centers_, cells.predict(self.sketches)

    def shortlist(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """Search the cells near each call, passing over the calls that it may not have."""
        # A group that could fill half of the cells around its calls is taken out of them first.
        sizes = np.bincount(groups[allowed], minlength=groups.max() + 1)
        large = (sizes > PROBES / 2 * len(allowed) / len(self.centres)) & (sizes < len(allowed))
        if not large.any():
            return self._probe(rows, allowed, groups, count, title=TITLE)
        left_out = np.where(large[groups[rows]], groups[rows], -1)
        found = np.empty((len(rows), count), int)
        for group in progress_bar(np.unique(left_out), TITLE):
            part = left_out == group
            found[part] = self._probe(rows[part], allowed[groups[allowed] != group], groups, count, title="")
        return found

    def _probe(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, count: int, title: str) -> np.ndarray:
        # Cells with no allowed call are left out, so that a search among few calls still finds enough.
        members = pd.Series(allowed).groupby(self.cell_of[allowed]).indices
        centres, cells = self.centres[list(members)], [allowed[places] for places in members.values()]
        # Calls of one cell ask about much the same cells, which makes for large matrix products.
        order = np.argsort(self.cell_of[rows], kind="stable")
        queries = self.sketches[rows[order]]
        queries[:, -1] = 0
        parts = (slice(start, start + ROWS_PER_TASK) for start in range(0, len(rows), ROWS_PER_TASK))
        shared = (centres, cells, self.sketches, groups, count)
        tasks = [(queries[part], groups[rows[order[part]]], *shared) for part in parts]
        found = np.empty((len(rows), count), int)
        with threadpool_limits(1, user_api="blas"):
            found[order] = np.vstack(list(run_tasks(_search_cells, tasks, title=title)))
        return found
