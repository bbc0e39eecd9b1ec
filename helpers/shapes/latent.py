"""The Gaussian process behind a shape, and its exact posterior once the calls' warps, means and noise are given."""

from copy import copy
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs

LEVEL_VARIANCE = 100.0  # leaves the field's overall level free, since it trades off with the calls' means


class Kernel(NamedTuple):
    """The covariance of the field. Latent time and the frequency axis both run from 0 to 1."""

    variance: float = 1.0  # sigma squared
    time_decay: float = 5.0  # psi_t
    band_decay: float = 5.0  # psi_h
    ripple_variance: float = 0.1  # sigma_c squared
    ripple_decay: float = 20.0  # psi_c
    ripple_period: float = 0.2  # gamma

    def ripple(self, lag: np.ndarray) -> np.ndarray:
        """Give the circular term: the covariance of a periodic loudness ripple that all bands share."""
        phase = np.abs(lag) % self.ripple_period
        return self.ripple_variance * np.exp(-self.ripple_decay * np.minimum(phase, self.ripple_period - phase))

    def covariance(self, times: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """Give the (n, n) covariance between n points of the field."""
        lag, gap = np.abs(times[:, None] - times), np.abs(bands[:, None] - bands)
        return self.variance * np.exp(-self.time_decay * lag - self.band_decay * gap) + self.ripple(lag)


@lru_cache(maxsize=16)
def _lags(size: int) -> np.ndarray:
    return np.abs(np.subtract.outer(np.arange(size), np.arange(size)))


def correlation(size: int, decay: float) -> np.ndarray:
    """Give the (size, size) exponential correlation between equally spaced points on [0, 1]."""
    return np.exp(-decay * np.arange(size) / (size - 1))[_lags(size)]


def precision(size: int, decay: float) -> np.ndarray:
    """Invert `correlation`. It is tridiagonal, which is why three neighbours make the NNGP exact on a grid."""
    rho = np.exp(-decay / (size - 1))
    matrix = np.concatenate([[1 + rho**2, -rho], np.zeros(size - 2)])[_lags(size)]
    matrix[0, 0] = matrix[-1, -1] = 1
    return matrix / (1 - rho**2)


def ripple_covariance(size: int, kernel: Kernel) -> np.ndarray:
    """Give the ripple's (size, size) covariance at the knots. It can be singular: never invert it."""
    return kernel.ripple(np.arange(size) / (size - 1))[_lags(size)]


@lru_cache(maxsize=16)
def _band_basis(size: int, decay: float) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.eigh(correlation(size, decay))


class Posterior:
    """The field given a kernel and the output of `warping.summarise`. Its cost does not depend on the number of calls.

    In the right bases for time and for bands, the separable term splits into independent numbers. The ripple then
    sees the data as one noisy observation. `log_likelihood` has the field integrated out, and is relative to a field
    of zeros.
    """

    def __init__(self, weights: np.ndarray, sums: np.ndarray, kernel: Kernel) -> None:
        self.weights, self.sums, self.kernel = weights, sums, kernel
        self._solve_time()
        self._solve_separable()
        self._solve_ripple()

    def under(self, kernel: Kernel) -> "Posterior":
        """Give the posterior from the same data under another kernel, redoing only what the change touches."""
        other = copy(self)
        other.kernel = kernel
        if kernel.time_decay != self.kernel.time_decay:
            other._solve_time()
        if kernel[:3] != self.kernel[:3]:
            other._solve_separable()
        other._solve_ripple()
        return other

    def _solve_time(self) -> None:
        size, decay = len(self.sums), self.kernel.time_decay
        root = np.linalg.cholesky(correlation(size, decay))
        strength, rotation = np.linalg.eigh(root.T @ self.weights @ root)
        self.strength, self.basis = np.maximum(strength, 0), root @ rotation
        self.inverse = self.basis.T @ precision(size, decay)

    def _solve_separable(self) -> None:
        spectrum, self.band_basis = _band_basis(self.sums.shape[1], self.kernel.band_decay)
        self.flat = self.band_basis.sum(axis=0)
        self.data = self.basis.T @ self.sums @ self.band_basis
        shrink = 1 / (1 + self.kernel.variance * np.outer(self.strength, spectrum))
        self.variances = self.kernel.variance * spectrum * shrink
        self.separable_term = (np.log(shrink) + self.variances * self.data**2).sum() / 2
        gain = np.sqrt(self.strength * (shrink @ self.flat**2))
        reached = self.strength > 1e-9 * self.strength.max()
        self.seen = np.divide((shrink * self.data) @ self.flat, gain, out=np.zeros(len(gain)), where=reached)
        self.design = gain[:, None] * self.inverse

    def _solve_ripple(self) -> None:
        self.ripple = ripple_covariance(len(self.sums), self.kernel) + LEVEL_VARIANCE
        self.root = np.linalg.cholesky(np.eye(len(self.sums)) + self.design @ self.ripple @ self.design.T)
        ripple_term = self.seen @ (self.seen - self._divide(self.seen)) / 2 - np.log(self.root.diagonal()).sum()
        self.log_likelihood = float(self.separable_term + ripple_term)

    def _divide(self, vector: np.ndarray) -> np.ndarray:
        return dpotrs(self.root.T, vector)[0]

    def field(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """Draw a (knots, bands) field or, without `rng`, give the posterior mean."""
        size = len(self.sums)
        ripple, error, scatter = np.zeros(size), np.zeros(size), np.zeros(self.data.shape)
        if rng is not None:
            ripple = np.linalg.cholesky(self.ripple + 1e-9 * np.eye(size)) @ rng.standard_normal(size)
            error, scatter = rng.standard_normal(size), rng.standard_normal(self.data.shape)
        ripple = ripple + self.ripple @ (self.design.T @ self._divide(self.seen - self.design @ ripple - error))
        rest = self.variances * (self.data - np.outer(self.strength * (self.inverse @ ripple), self.flat))
        return self.basis @ (rest + np.sqrt(self.variances) * scatter) @ self.band_basis.T + ripple[:, None]
