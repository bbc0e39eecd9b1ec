"""Each call's nearest labelled calls, kept up to date while a person labels them one by one."""

from copy import copy

import numpy as np

from helpers.spaces import Space

FEW_CHANGES = 100
HOPS = 3


class LabelledSearch:
    """Search a `space` for `k` neighbours among the labelled calls, which at `first` (calls,) are the source's."""

    def __init__(self, space: Space, k: int, first: np.ndarray) -> None:
        self._space, self._k, self._labelled = space, k, first
        self._found: tuple[np.ndarray, np.ndarray] | None = None
        # A few calls are sooner measured against all than an index is asked. The copy keeps no search on disk.
        self._exact = copy(space)
        self._exact.choose_search("exact")

    def among(self, labelled: np.ndarray) -> np.ndarray:
        """Give the rows (calls, k) of each call's nearest among the calls that are `labelled` (calls,) now."""
        changed = np.flatnonzero(labelled != self._labelled)
        if len(changed) > FEW_CHANGES:
            self._labelled, self._found, changed = labelled, None, changed[:0]
        if self._found is None:
            found = self._space.neighbours(self._k, among=self._labelled)
            self._found = found.indices.copy(), found.distances[:, -1].copy()
        indices, reach = self._found
        if len(changed):
            # Only a call that has one of the changed calls within reach can gain or lose a neighbour.
            rows = np.flatnonzero(self._around(changed, indices)[indices].any(axis=1))
            to_changed = self._exact.distances(rows, changed).min(axis=1)
            rows = rows[to_changed <= 1.001 * reach[rows] + 1e-3]  # `distances` rounds more coarsely
            for allowed in (labelled & self._around(np.r_[rows, changed], indices)[:-1], labelled):
                again, before = self._exact.neighbours(self._k, rows=rows, among=allowed), reach[rows]
                indices[rows], reach[rows] = again.indices, again.distances[:, -1]
                rows = rows[~(reach[rows] < 1.2 * before)]  # these may have nearer calls elsewhere
        self._labelled = labelled
        return indices.copy()

    def _around(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Mark where to look for what is near some calls, shape (calls + 1,); the last is for the index -1.

        Where search is approximate anyway, that is among their neighbours' neighbours. Otherwise it is everywhere.
        """
        near = np.full(len(indices) + 1, not self._space.approximate)
        near[rows] = near[-1] = True
        for _ in range(HOPS):
            near[indices[near[:-1]]] = True
        return near
