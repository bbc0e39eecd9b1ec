"""Compiled inner loops of the neighbour search. Calls arrive as a `Ragged`'s `values` and `starts`."""

import numpy as np
from numba import njit

EUCLIDEAN, COSINE, MANHATTAN = range(3)
PAD, SHIFT, DTW = range(3)

# Reordering sums lets the compiler vectorise them; full fast-math would also assume that nothing is infinite.
compiled = njit(nogil=True, cache=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
# As separate functions, the sums round differently when just compiled and when read from the cache.
inlined = njit(inline="always")


@inlined
def _difference(a: np.ndarray, b: np.ndarray, metric: int) -> float:
    total = a.dtype.type(0)
    if metric == MANHATTAN:
        for i in range(len(a)):
            total += abs(a[i] - b[i])
    else:
        for i in range(len(a)):
            total += (a[i] - b[i]) * (a[i] - b[i])
    return total


@inlined
def _size(a: np.ndarray, metric: int) -> float:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += abs(a[i]) if metric == MANHATTAN else a[i] * a[i]
    return total


@inlined
def _offset_cost(a: np.ndarray, b: np.ndarray, offset: int, metric: int) -> float:
    """Sum the differences of two flat calls, zero-padded to their union, when `a` starts `offset` into `b`."""
    if offset < 0:
        a, b, offset = b, a, -offset
    shared = min(len(a), len(b) - offset)
    outside = _size(b[:offset], metric) + _size(b[offset + shared :], metric) + _size(a[shared:], metric)
    return _difference(a[:shared], b[offset : offset + shared], metric) + outside


@compiled
def least_overlap(n: int, m: int) -> int:
    """Count the frames that calls of `n` and `m` frames must share under time shift: 90% of the shorter."""
    return (9 * min(n, m) + 9) // 10


@inlined
def _shift_cost(a: np.ndarray, b: np.ndarray, bands: int, metric: int) -> float:
    n, m = len(a) // bands, len(b) // bands
    best = np.inf
    for shift in range(least_overlap(n, m) - n, m - least_overlap(n, m) + 1):
        union = max(n + shift, m) - min(shift, 0)
        best = min(best, _offset_cost(a, b, shift * bands, metric) / (1 if metric == COSINE else union * bands))
    return best


@inlined
def _dtw_cost(a: np.ndarray, b: np.ndarray, bands: int, metric: int, band: float) -> float:
    """Find the mean cost along the best path. A diagonal step counts twice, so every path weighs n + m."""
    n, m = len(a) // bands, len(b) // bands
    # The band follows the stretched diagonal, and is never too narrow to hold a path.
    reach = max(int(band * (n - 1) * (m - 1)), n - 1, m - 1)
    above, here = np.full(m + 1, np.inf), np.full(m + 1, np.inf)
    above[0] = 0.0
    for i in range(n):
        first = max(0, -((reach - i * (m - 1)) // (n - 1))) if n > 1 else 0
        last = min(m - 1, (reach + i * (m - 1)) // (n - 1)) if n > 1 else m - 1
        here[:] = np.inf
        frame = a[i * bands : (i + 1) * bands]
        for j in range(first, last + 1):
            cost = _difference(frame, b[j * bands : (j + 1) * bands], metric)
            here[j + 1] = min(above[j] + cost, above[j + 1], here[j]) + cost
        above, here = here, above
    return above[m] / ((n + m) * (1 if metric == COSINE else bands))


@compiled
def pair_distances(
    values: np.ndarray, starts: np.ndarray, rows: np.ndarray, others: np.ndarray, kind: int, metric: int, band: float
) -> np.ndarray:
    """Measure each of `rows` (n,) against its own `others` (n, c), one pair at a time. Index -1 gives infinity."""
    flat, bands = values.reshape(-1), values.shape[1]
    result = np.full(others.shape, np.inf)
    for r in range(len(rows)):
        a = flat[starts[rows[r]] * bands : starts[rows[r] + 1] * bands]
        for c in range(others.shape[1]):
            if others[r, c] < 0:
                continue
            b = flat[starts[others[r, c]] * bands : starts[others[r, c] + 1] * bands]
            if kind == PAD:
                cost = _offset_cost(a, b, 0, metric)
            elif kind == SHIFT:
                cost = _shift_cost(a, b, bands, metric)
            else:
                cost = _dtw_cost(a, b, bands, metric, band)
            result[r, c] = np.sqrt(cost) if metric == EUCLIDEAN else cost / 2 if metric == COSINE else cost
    return result


@compiled
def dense_block(values: np.ndarray, starts: np.ndarray, rows: np.ndarray, frames: int) -> np.ndarray:
    """Cut or zero-pad the calls `rows` to `frames`, giving (len(rows), frames * bands)."""
    flat, bands = values.reshape(-1), values.shape[1]
    block = np.zeros((len(rows), frames * bands), values.dtype)
    for r in range(len(rows)):
        call, row = flat[starts[rows[r]] * bands : starts[rows[r] + 1] * bands], block[r]
        for i in range(min(len(call), len(row))):
            row[i] = call[i]
    return block


@compiled
def best_shift(dots: np.ndarray, norms: np.ndarray, n: np.ndarray, m: np.ndarray, per_frame: bool) -> np.ndarray:
    """Find the least squared difference, (len(n), len(m)), of calls of `n` and `m` frames that overlap enough.

    `dots` is (shifts, len(n), len(m)), with the negative shifts at its end.
    """
    best, weight = np.full_like(norms, np.inf), np.empty(len(m), norms.dtype)
    overlap_needed = least_overlap(n.min(), m.min())
    for shift in range(overlap_needed - n.max(), m.max() - overlap_needed + 1):
        for r in range(len(n)):
            if r == 0 or n[r] != n[r - 1]:
                for c in range(len(m)):
                    overlap = min(n[r] + shift, m[c]) - max(shift, 0)
                    scale = 1 / (n[r] + m[c] - overlap) if per_frame else 1.0
                    weight[c] = scale if overlap >= least_overlap(n[r], m[c]) else 0.0
            products, sums, least = dots[shift, r], norms[r], best[r]
            for c in range(len(m)):
                cost = (sums[c] - products[c] - products[c]) * weight[c]
                least[c] = cost if weight[c] > 0 and cost < least[c] else least[c]
    return best


@compiled
def _insert(indices: np.ndarray, costs: np.ndarray, index: int, cost: float) -> None:
    place = len(costs) - 1
    while place > 0 and costs[place - 1] > cost:
        costs[place], indices[place] = costs[place - 1], indices[place - 1]
        place -= 1
    costs[place], indices[place] = cost, index


@compiled
def keep_nearest(
    indices: np.ndarray,
    costs: np.ndarray,
    tile: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    groups: np.ndarray,
    mirror: bool,
) -> None:
    """Merge a `tile` of costs into every call's sorted list of nearest; with `mirror`, into the columns' lists too."""
    worst = costs[columns, -1] if mirror else np.full(len(columns), -np.inf)
    for r, row in enumerate(rows):
        limit = costs[row, -1]
        for c in range(len(columns)):
            cost = tile[r, c]
            if (cost < limit or cost < worst[c]) and groups[row] != groups[columns[c]]:
                if cost < limit:
                    _insert(indices[row], costs[row], columns[c], cost)
                    limit = costs[row, -1]
                if cost < worst[c]:
                    _insert(indices[columns[c]], costs[columns[c]], row, cost)
                    worst[c] = costs[columns[c], -1]
