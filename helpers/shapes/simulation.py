"""Synthetic calls drawn from the model, whose true shape and warps are known."""

from dataclasses import dataclass

import numpy as np

from helpers.shapes.latent import Kernel, correlation, ripple_covariance
from helpers.shapes.warping import CORE, recentre, view

KERNEL = Kernel(variance=1, time_decay=6, band_decay=5, ripple_variance=0.2, ripple_decay=20, ripple_period=0.17)


@dataclass(frozen=True)
class Simulation:
    """Synthetic calls and the truth behind them."""

    calls: list[np.ndarray]  # each (frames, bands)
    field: np.ndarray  # (knots, bands)
    warps: np.ndarray  # (calls, 2), averaging to the core
    offsets: np.ndarray  # (calls,), averaging to 0
    noise: np.ndarray  # (calls,) standard deviations


def simulate(
    n_calls: int,
    *,
    field: np.ndarray | None = None,
    kernel: Kernel = KERNEL,
    knots: int = 64,
    bands: int = 32,
    frames: tuple[int, int] = (20, 70),
    shift: float = 0.1,
    noise: tuple[float, float] = (0.4, 0.8),
    offset_sd: float = 1.0,
    seed: int = 0,
) -> Simulation:
    """Draw synthetic calls from the model.

    Parameters
    ----------
    n_calls : int
    field : (knots, bands) array, optional
        The true shape. By default one of `knots` by `bands` is drawn from `kernel`.
    frames, noise : (low, high)
        The ranges of the calls' lengths, and of their noise's standard deviation in the field's units.
    shift : float
        How far a start or an end may lie from the average call's, in latent time; at most 0.15.
    offset_sd : float
        The spread of the calls' loudness.
    seed : int

    Returns
    -------
    Simulation

    Examples
    --------
    >>> simulate(3, bands=8, frames=(20, 20)).calls[0].shape
    (20, 8)
    """
    rng = np.random.default_rng(seed)
    if field is None:
        time = np.linalg.cholesky(correlation(knots, kernel.time_decay))
        band = np.linalg.cholesky(correlation(bands, kernel.band_decay))
        ripple = np.linalg.cholesky(ripple_covariance(knots, kernel) + 1e-9 * np.eye(knots))
        separable = np.sqrt(kernel.variance) * time @ rng.standard_normal((knots, bands)) @ band.T
        field = separable + ripple @ rng.standard_normal((knots, 1))
    warps = recentre(np.add(CORE, rng.uniform(-shift, shift, (n_calls, 2))))
    offsets = rng.normal(0, offset_sd, n_calls)
    offsets -= offsets.mean()
    sds, lengths = rng.uniform(*noise, n_calls), rng.integers(*frames, n_calls, endpoint=True)
    calls = [rng.normal(offsets[g] + view(field, warps[g], lengths[g]), sds[g]) for g in range(n_calls)]
    return Simulation(calls, field, warps, offsets, sds)
