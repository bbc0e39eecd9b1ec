"""Whether to believe a fit: did the chains agree, and are these calls one type?"""

import numpy as np

from helpers.shapes.warping import CORE, LEEWAY, Packed, view

QUANTITIES = ("shape", "warps", "offsets", "noise", "kernel", "ripple")
MAX_RHAT, MAX_SHARE_ABOVE, MIN_ESS = 1.1, 0.1, 50
MAX_SHARE_AT_LIMIT = 0.25
MIN_GROUP_CALLS, MIN_GROUP_SHARE = 3, 0.1


def diagnose(draws: np.ndarray) -> tuple[float, float, float]:
    """Summarise (chains, draws, ...) as median split R-hat, share above 1.1, and median effective sample size."""
    from arviz_stats.base import array_stats

    draws = draws.reshape(*draws.shape[:2], -1)
    rhat = array_stats.rhat(draws, chain_axis=0, draw_axis=1, method="split")
    some = np.linspace(0, draws.shape[2] - 1, min(draws.shape[2], 300)).astype(int)  # plenty for a median
    ess = array_stats.ess(draws[:, :, some], chain_axis=0, draw_axis=1, method="mean")
    return float(np.median(rhat)), float(np.mean(~(rhat <= MAX_RHAT))), float(np.median(ess))


def unsettled(diagnostics: np.ndarray) -> list[str]:
    """Name the QUANTITIES whose rows of `diagnose` fail."""
    # The kernel only sets how much to smooth, so agreement is enough. Real calls rarely determine the ripple at all.
    rows = zip(QUANTITIES[:-1], diagnostics, strict=False)
    return [name for name, (_, above, ess) in rows if above > MAX_SHARE_ABOVE or (ess < MIN_ESS and name != "kernel")]


def share_at_limit(warps: np.ndarray) -> float:
    """Give the share of calls whose start or end has moved about as far as the model allows."""
    return float((np.abs(warps - CORE) > LEEWAY - 0.01).any(axis=1).mean())


def _best_cut(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each column where its two sides lie furthest apart for their spread (Ashman's D). Returns D and the cut."""
    ordered, count = np.sort(values, axis=0), len(values)
    smallest = max(MIN_GROUP_CALLS, round(MIN_GROUP_SHARE * count))
    sizes = np.arange(smallest, count - smallest + 1)
    sums, squares = ordered.cumsum(axis=0), (ordered**2).cumsum(axis=0)
    left, right = sizes[:, None], count - sizes[:, None]
    low, high = sums[sizes - 1] / left, (sums[-1] - sums[sizes - 1]) / right
    spread = squares[sizes - 1] / left - low**2 + (squares[-1] - squares[sizes - 1]) / right - high**2
    separation = (high - low) / np.sqrt(np.maximum(spread, 1e-12) / 2)
    return separation.max(axis=0), ordered[sizes[separation.argmax(axis=0)] - 1, np.arange(values.shape[1])]


def subgroup(calls: Packed, field: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Mark the smaller of two distinct groups of calls, if there are two: (calls,) bool, all False otherwise.

    Groups are sought along the three main directions in which aligned calls differ from the shape. They count if
    they are better separated than in 99.8% of samples from a flat distribution, the hardest case with no gap.
    """
    if len(warps) < 2 * MIN_GROUP_CALLS:
        return np.zeros(len(warps), bool)
    times, rows = np.linspace(*CORE, 32), []
    for call, (start, end) in zip(calls.split(), warps, strict=True):
        residual = call - view(field, (start, end), len(call))
        reached = (start <= times) & (times <= end)  # elsewhere the call says nothing, so it does not differ
        aligned = view(residual - residual.mean(), np.subtract(CORE, start) / (end - start), len(times))
        rows.append((aligned * reached[:, None]).ravel())
    residuals = np.array(rows) - np.mean(rows, axis=0)
    directions, sizes, _ = np.linalg.svd(residuals, full_matrices=False)
    scores = directions[:, :3] * sizes[:3]
    separation, cuts = _best_cut(scores)
    # In pure noise the main directions are just the noisiest calls. A real one is shared, so it outweighs its calls.
    separation *= sizes[:3] ** 2 > 2 * (residuals**2).sum(axis=1) @ directions[:, :3] ** 2
    by_chance, _ = _best_cut(np.random.default_rng(0).random((len(scores), 2000)))
    best = separation.argmax()
    above = scores[:, best] > cuts[best]
    return (above if above.mean() <= 0.5 else ~above) & (separation[best] > np.quantile(by_chance, 0.998))
