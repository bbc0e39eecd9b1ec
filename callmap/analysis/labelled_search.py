"""Each call's nearest labelled calls, kept up to date while a person labels them one by one."""

from copy import copy

import numpy as np

from helpers.spaces import Space

FEW_CHANGES = 100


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
            to_changed = self._exact.distances(np.arange(len(labelled)), changed).min(axis=1)
            rows = np.flatnonzero(to_changed <= 1.001 * reach + 1e-3)  # `distances` rounds more coarsely
            again = self._exact.neighbours(self._k, rows=rows, among=labelled)
            indices[rows], reach[rows] = again.indices, again.distances[:, -1]
        self._labelled = labelled
        return indices.copy()
