"""Spaces of calls. Each answers two questions: which calls are nearest, and how far apart are these?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.fft

from helpers import kernels, search
from helpers.errors import CallmapError
from helpers.parallel import run_tasks
from helpers.ragged import Ragged
from helpers.transforms import for_metric, refuse_non_finite, stretch

METRICS = {
    "euclidean": kernels.EUCLIDEAN,
    "cosine": kernels.COSINE,
    "correlation": kernels.COSINE,
    "manhattan": kernels.MANHATTAN,
}
USUAL_K = 15  # smaller requests are cut from a search of this size, so that they share one cached result
SPARE = 5  # matrix products round differently in different company, so a few extra calls are measured pair by pair
CHUNK = 8192
WIDE = 1024
NEAR_COPY = 0.002  # a squared distance under this share of a call's own squares
FOURIER_FRAMES = 2048  # transformed at once; more would outgrow the processor's cache


@dataclass(frozen=True)
class Neighbours:
    """Each call's neighbours, nearest first: `indices` and `distances`, both (calls, k).

    Where too few calls are allowed, the index is -1 and the distance infinite.
    """

    indices: np.ndarray
    distances: np.ndarray


class Space:
    """Calls compared frame by frame, the shorter as if padded with zeros. Subclasses compare them otherwise.

    Parameters
    ----------
    calls : (frames, bands) arrays that have been through `transforms.for_metric`.
    metric : "euclidean", "cosine", "correlation" or "manhattan".

    Attributes
    ----------
    sample_limit : the most calls whose pairwise distances are quick to compute.
    exact_limit : the most calls for which exact search is the quickest.
    store : where searches are kept, if anywhere; a study sets it to its cache.
    index : makes what shortlists the neighbours of very many calls, if anything; see `choose_search`.
    """

    kind = kernels.PAD
    band = 0.0
    sample_limit = 3000
    exact_limit = 15_000
    shortlist_size = 60
    store: Any = None
    index: Callable[..., Any] | None = None

    def __init__(self, calls: Ragged, *, metric: str = "euclidean") -> None:
        if metric not in METRICS:
            raise CallmapError(f"There is no metric called {metric!r}. Choose from: {', '.join(METRICS)}.")
        self.calls, self.metric = calls, metric

    def __len__(self) -> int:
        return len(self.calls)

    def __getstate__(self) -> dict[str, Any]:
        # Cluster workers get the calls and options, but nothing that was worked out from them.
        return vars(self._holding(self.calls)) | {"index": self.index}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} calls, {self.metric}>"

    def _holding(self, calls: Ragged) -> Self:
        space = object.__new__(type(self))
        vars(space).update(calls=calls, metric=self.metric, band=self.band)
        return space

    def _numbers(self, rows: Any) -> np.ndarray:
        """Give the row numbers that `rows` means, whether it lists them or is a mask. `None` means all."""
        everyone = np.arange(len(self))
        if rows is None:
            return everyone
        try:
            return everyone[np.asarray(rows)] if len(rows) else everyone[:0]
        except IndexError as error:
            raise CallmapError(f"Give row numbers, or True or False for all {len(self):,} calls ({error}).") from None

    def subset(self, rows: Any) -> Self:
        """Copy the calls at `rows` into a space of their own, in memory, where they are numbered from 0."""
        part = self._holding(Ragged.of(self.calls[row] for row in self._numbers(rows)))
        part.choose_search("auto", self.index)
        return part

    def choose_search(self, how: str, index: Callable[..., Any] | None = None) -> None:
        """Search in the "exact" way, in the "approximate" way of an `index`, or in whichever is quicker ("auto")."""
        self.index = index if how == "approximate" or (how == "auto" and len(self) > self.exact_limit) else None

    @property
    def approximate(self) -> bool:
        """Whether a true neighbour can be missed. The distances and order of those that are found stay exact."""
        return self.index is not None

    def joined(self, new: Self) -> Self:
        """Append the calls of a like space. The result searches exactly, so new calls cannot sway each other."""
        return self._holding(Ragged.of([*self.calls, *new.calls]))

    def distances(self, rows: Any, columns: Any) -> np.ndarray:
        """Measure every call in `rows` against every call in `columns`.

        Parameters
        ----------
        rows, columns : sequences of int

        Returns
        -------
        (len(rows), len(columns)) array
        """
        rows, columns = self._numbers(rows), self._numbers(columns)
        blocks = [search.length_sorted_blocks(calls, self.calls.lengths) for calls in (rows, columns)]
        places = [(first, second) for first in blocks[0] for second in blocks[1]]
        result = np.empty((len(rows), len(columns)))
        tiles = run_tasks(self._tile, [(rows[first], columns[second]) for first, second in places])
        for place, tile in zip(places, tiles, strict=True):
            result[np.ix_(*place)] = tile
        return result

    def neighbours(self, k: int, *, rows: Any = None, among: Any = None, groups: Any = None) -> Neighbours:
        """Find each call's `k` nearest neighbours. A call is never its own neighbour.

        Parameters
        ----------
        rows : the calls to ask about, as row numbers or (calls,) booleans; all by default.
        among : the calls that may be neighbours, likewise.
        groups : (calls,) values, such as callers; a neighbour never has the call's own value.
        """
        if among is not None and len(among) == len(self) > 2 and np.isin(among, (0, 1)).all():
            among = np.asarray(among, bool)  # a 0 or 1 for every call is a mask too
        codes = np.arange(len(self)) if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
        if len(codes) != len(self):
            raise CallmapError(f"There are {len(codes):,} groups for {len(self):,} calls. Give one for each call.")
        request = (self._numbers(rows), np.unique(self._numbers(among)), codes, max(k, USUAL_K))
        compute = partial(self._search, *request)
        found = self.store.arrays("neighbours", request, compute) if self.store else compute()
        return Neighbours(found["indices"][:, :k], found["distances"][:, :k])

    def _search(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, k: int) -> dict[str, np.ndarray]:
        if not len(rows) or not len(allowed):
            return {"indices": np.full((len(rows), k), -1), "distances": np.full((len(rows), k), np.inf)}
        candidates = self._shortlist(rows, allowed, groups, k)
        size = int(np.clip(len(rows) // 8, 64, 1024))
        tasks = [(rows[i : i + size], candidates[i : i + size], k) for i in range(0, len(rows), size)]
        indices, distances = zip(*run_tasks(self._rank, tasks, title="Ranking neighbours"), strict=True)
        return {"indices": np.vstack(indices), "distances": np.vstack(distances)}

    def _shortlist(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, k: int) -> np.ndarray:
        found = self._quick_shortlist(rows, allowed, groups, k)
        short, count = found[:, k - 1] < 0, found.shape[1]
        if short.any():
            found[short] = search.exhaustive(self._tile, self.calls.lengths, rows[short], allowed, groups, count)
        return found

    def _quick_shortlist(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, k: int) -> np.ndarray:
        """Shortlist without comparing every pair. Rows left with fewer than `k` get the exhaustive search."""
        if self.approximate:
            return self._built_index.shortlist(rows, allowed, groups, k + self.shortlist_size)
        return np.full((len(rows), k + SPARE), -1)

    def _rank(self, rows: np.ndarray, candidates: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances = self._pairs(rows, candidates)
        order = np.lexsort((candidates, distances))[:, :k]
        return np.take_along_axis(candidates, order, 1), np.take_along_axis(distances, order, 1)

    def _pairs(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.array(others, order="C")
        return kernels.pair_distances(*self._arrays, rows, others, self.kind, METRICS[self.metric], self.band)

    def _tile(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.metric == "manhattan" or self.kind == kernels.DTW:
            return self._pairs(rows, np.broadcast_to(columns, (len(rows), len(columns))))
        squares = self._squared_differences(rows, columns)
        # A matrix product loses the distance of near copies in its rounding, so they are measured again.
        close = np.flatnonzero(squares <= NEAR_COPY * self._own_squares(rows)[:, None])
        first, second = np.divmod(close, len(columns))
        squares[first, second] = 0
        tile = np.sqrt(squares, out=squares) if self.metric == "euclidean" else squares / 2
        tile[first, second] = self._pairs(rows[first], columns[second, None])[:, 0]
        return tile

    def _own_squares(self, rows: np.ndarray) -> np.ndarray:
        per_value = self.kind == kernels.SHIFT and self.metric == "euclidean"
        return self._norms[rows] / (self.calls.lengths[rows] * self.calls.values.shape[1] if per_value else 1)

    def _squared_differences(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        # Padding adds nothing to a dot product, so only the frames that both blocks have are multiplied.
        shared = min(self.calls.lengths[rows].max(), self.calls.lengths[columns].max())
        squares = self._dense(rows, shared) @ self._dense(columns, shared).T
        squares *= -2
        squares += self._norms[rows, None]
        squares += self._norms[columns]
        return squares

    def _dense(self, rows: np.ndarray, frames: int) -> np.ndarray:
        return kernels.dense_block(*self._arrays, rows, frames)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        # Always read-only, as mapped files are: numba would compile every kernel again for a writable array.
        values = np.ascontiguousarray(self.calls.values).view(np.ndarray)
        values.flags.writeable = False
        return values, np.array(self.calls.starts)

    @cached_property
    def _norms(self) -> np.ndarray:
        values, starts = self._arrays
        return np.add.reduceat(np.vecdot(values, values)[: starts[-1]], starts[:-1])

    @cached_property
    def _built_index(self) -> Any:
        assert self.index
        frames = int(np.quantile(self.calls.lengths, 0.99))
        return self.index(lambda rows: self._dense(rows, frames), len(self))


class ShiftSpace(Space):
    """Calls slid along each other while 90% of the shorter overlaps; the best position counts."""

    kind = kernels.SHIFT
    sample_limit = 1500
    shortlist_size = 400

    def _squared_differences(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        n, m, bands = self.calls.lengths[rows], self.calls.lengths[columns], self.calls.values.shape[1]
        if n.max() > m.max():  # memory is bounded only if the longer calls are the columns
            return np.ascontiguousarray(self._squared_differences(columns, rows).T)
        # A Fourier transform along time gives the dot products at every shift at once.
        size = scipy.fft.next_fast_len(m.max() + n.max() - kernels.least_overlap(n.min(), m.min()), real=True)

        def spectra(calls: np.ndarray) -> np.ndarray:
            padded = self._dense(calls, size).reshape(len(calls), size, bands)
            return scipy.fft.rfft(padded.transpose(1, 0, 2), axis=0)

        second, best = spectra(columns).transpose(0, 2, 1), []
        step = max(1, FOURIER_FRAMES // size)
        for part in np.split(rows, range(step, len(rows), step)):
            dots = scipy.fft.irfft(spectra(part).conj() @ second, size, axis=0)
            norms = self._norms[part, None] + self._norms[columns]
            best.append(kernels.best_shift(dots, norms, self.calls.lengths[part], m, self.metric == "euclidean"))
        return np.vstack(best) / (bands if self.metric == "euclidean" else 1)


class DtwSpace(Space):
    """Calls aligned by dynamic time warping, which may stray `band` (a share of a call) from plain stretching.

    Only the calls that are nearest once stretched are warped, so in a large study a true neighbour can be missed.
    """

    kind = kernels.DTW
    sample_limit = 800
    shortlist_size = 300

    def __init__(self, calls: Ragged, *, band: float = 0.15, **options: Any) -> None:
        super().__init__(calls, **options)
        self.band = band

    def _shortlist(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, k: int) -> np.ndarray:
        # In parts, because the lists are long and the exhaustive search keeps two numbers for each entry.
        parts = np.array_split(rows, len(rows) // CHUNK + 1)
        size = k + self.shortlist_size
        return np.vstack([self._stretched._search(part, allowed, groups, size)["indices"] for part in parts])

    @cached_property
    def _stretched(self) -> Space:
        space = Space(Ragged.of(stretch(call, 8) for call in self.calls))
        space.index = self.index
        return space


class VectorSpace(Space):
    """Calls as the rows of a (calls, dimensions) matrix: a map, acoustic features or a network's embeddings.

    Parameters
    ----------
    matrix : (calls, dimensions) array-like
    metric : "euclidean", "cosine", "correlation" or "manhattan"

    Examples
    --------
    >>> VectorSpace([[0], [1], [5]]).neighbours(1).indices.ravel()
    array([1, 0, 1])
    """

    sample_limit = 8000

    def __init__(self, matrix: Any, metric: str = "euclidean") -> None:
        points = _finite_rows(matrix)
        if METRICS.get(metric) == kernels.COSINE:
            points = np.array([for_metric(point, metric) for point in points])
        super().__init__(Ragged(points, np.arange(len(points) + 1)), metric=metric)

    def _quick_shortlist(self, rows: np.ndarray, allowed: np.ndarray, groups: np.ndarray, k: int) -> np.ndarray:
        if self.calls.values.shape[1] > 12:
            return super()._quick_shortlist(rows, allowed, groups, k)
        return search.by_tree(self.calls.values, 1 if self.metric == "manhattan" else 2, rows, allowed, groups, k)


def _finite_rows(matrix: Any) -> np.ndarray:
    try:
        points = matrix.to_numpy(float, na_value=np.nan) if isinstance(matrix, pd.DataFrame) else np.asarray(matrix)
        points = points.reshape(len(points), -1)
        # Padded spectrograms are too wide to double.
        points = points if points.dtype == np.float32 and points.shape[1] > WIDE else points.astype(float)
    except (TypeError, ValueError) as error:
        raise CallmapError(
            f"Give a (calls, features) array of numbers, as `distances.padded` makes from spectrograms ({error})."
        ) from None
    refuse_non_finite(np.isfinite(points).all(axis=1), "features")
    return points


def as_space(calls: Any) -> Space:
    """Give a `Space` as it is, and make one of an array, compared by Euclidean distance.

    Parameters
    ----------
    calls : Space, or (calls, features) array or DataFrame
        NaN and infinite values are refused.

    Examples
    --------
    >>> as_space([[0, 0], [3, 4]]).distances([0], [1])
    array([[5.]])
    """
    return calls if isinstance(calls, Space) else VectorSpace(calls)
