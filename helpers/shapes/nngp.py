"""The paper's nearest-neighbour Gaussian process (NNGP) over pixels. For teaching and checking: fits use a grid."""

from collections.abc import Sequence

import numpy as np

from helpers.errors import CallmapError
from helpers.shapes.latent import Kernel

MAX_PIXELS = 3000


def pixel_covariance(calls: Sequence[np.ndarray], warps: np.ndarray, noise: np.ndarray, kernel: Kernel) -> np.ndarray:
    """Give the exact covariance of all pixels, in the order call, frame, band.

    Parameters
    ----------
    calls : sequence of (frames, bands) arrays
    warps : (calls, 2) array
        Each call's start and end in latent time.
    noise : (calls,) array
        Standard deviations.
    kernel : Kernel

    Returns
    -------
    (pixels, pixels) array
    """
    sizes, n_bands = [call.size for call in calls], calls[0].shape[1]
    if sum(sizes) > MAX_PIXELS:
        raise CallmapError(
            f"These calls have {sum(sizes):,} pixels. Use fewer or smaller ones, {MAX_PIXELS:,} at most."
        )
    times = np.concatenate([np.linspace(a, b, len(call)) for call, (a, b) in zip(calls, warps, strict=True)])
    exact = kernel.covariance(np.repeat(times, n_bands), np.tile(np.linspace(0, 1, n_bands), len(times)))
    return exact + np.diag(np.repeat(noise, sizes) ** 2)


def _conditionals(covariance: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Regress each pixel on its m most correlated predecessors: weights (n, n) and residual variances (n,)."""
    weights, variances = np.zeros(covariance.shape), covariance.diagonal().copy()
    for pixel in range(1, len(covariance)):
        # Ranked by covariance, which is the kernel's correlation: the noise lies on the diagonal alone.
        near = np.argsort(-covariance[pixel, :pixel], kind="stable")[:m]
        weights[pixel, near] = np.linalg.solve(covariance[np.ix_(near, near)], covariance[near, pixel])
        variances[pixel] -= weights[pixel, near] @ covariance[near, pixel]
    return weights, variances


def nngp_log_density(values: np.ndarray, covariance: np.ndarray, m: int) -> float:
    """Give the log-density of (n,) zero-mean pixels when each depends only on its m most correlated predecessors.

    Parameters
    ----------
    values : (n,) array
    covariance : (n, n) array
        From `pixel_covariance`.
    m : int
        The number of neighbours.
    """
    weights, variances = _conditionals(covariance, m)
    return float(-(np.log(2 * np.pi * variances) + (values - weights @ values) ** 2 / variances).sum() / 2)


def exact_log_density(values: np.ndarray, covariance: np.ndarray) -> float:
    """Give the log-density of (n,) zero-mean pixels under the exact Gaussian process.

    Parameters
    ----------
    values : (n,) array
    covariance : (n, n) array
        From `pixel_covariance`.
    """
    return float(-(np.linalg.slogdet(2 * np.pi * covariance)[1] + values @ np.linalg.solve(covariance, values)) / 2)


def nngp_divergence(covariance: np.ndarray, m: int) -> float:
    """Give the log-density that m neighbours lose on average, per pixel (Kullback-Leibler divergence; 0 is exact).

    Parameters
    ----------
    covariance : (n, n) array
        From `pixel_covariance`.
    m : int
        The number of neighbours.
    """
    lost = np.log(_conditionals(covariance, m)[1]).sum() - np.linalg.slogdet(covariance)[1]
    return float(lost / 2 / len(covariance))
