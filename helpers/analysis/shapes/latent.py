"""The Gaussian process behind a shape, and its exact posterior once the calls' warps, means and noise are given."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, toeplitz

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


def correlation(size: int, decay: float) -> np.ndarray:
    """Give the (size, size) exponential correlation between equally spaced points on [0, 1]."""
    return toeplitz(np.exp(-decay * np.linspace(0, 1, size)))


def precision(size: int, decay: float) -> np.ndarray:
    """Invert `correlation`. It is tridiagonal, which is why three neighbours make the NNGP exact on a grid."""
    rho = np.exp(-decay / (size - 1))
    matrix = toeplitz(np.r_[1 + rho**2, -rho, np.zeros(size - 2)])
    matrix[0, 0] = matrix[-1, -1] = 1
    return matrix / (1 - rho**2)


@lru_cache(maxsize=16)
def _band_basis(size: int, decay: float) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.eigh(correlation(size, decay))


class Posterior:
    """The field given a kernel and the output of `warping.summarise`. Its cost does not depend on the number of calls.

    In the right bases for time and for bands, the separable term splits into independent numbers. The ripple then
    sees the data as one noisy observation. `like` is a posterior from the same data, whose time basis may be reused.
    """

    time: tuple[np.ndarray, np.ndarray, np.ndarray]

    def __init__(self, weights: np.ndarray, sums: np.ndarray, kernel: Kernel, like: "Posterior | None" = None) -> None:
        n_knots, n_bands = sums.shape
        self.kernel: Kernel = kernel
        if like is not None and like.kernel.time_decay == kernel.time_decay:
            self.time = like.time
        else:
            root = np.linalg.cholesky(correlation(n_knots, kernel.time_decay))
            strength, rotation = np.linalg.eigh(root.T @ weights @ root)
            basis = root @ rotation
            self.time = np.maximum(strength, 0), basis, basis.T @ precision(n_knots, kernel.time_decay)
        strength, basis, inverse = self.time
        spectrum, self.band_basis = _band_basis(n_bands, kernel.band_decay)
        self.flat = self.band_basis.sum(axis=0)
        self.data = basis.T @ sums @ self.band_basis
        shrink = 1 / (1 + kernel.variance * np.outer(strength, spectrum))
        self.variances = kernel.variance * spectrum * shrink

        gain = np.sqrt(strength * (shrink @ self.flat**2))
        reached = strength > 1e-9 * strength.max()
        self.seen = np.divide((shrink * self.data) @ self.flat, gain, out=np.zeros(n_knots), where=reached)
        self.design = gain[:, None] * inverse
        # Never inverted: it is singular whenever the period is a whole number of knots.
        self.ripple = toeplitz(kernel.ripple(np.linspace(0, 1, n_knots))) + LEVEL_VARIANCE
        self.root = np.linalg.cholesky(np.eye(n_knots) + self.design @ self.ripple @ self.design.T)

        # With the field integrated out, and relative to a field of zeros.
        self.log_likelihood = float(
            (np.log(shrink) + self.variances * self.data**2).sum() / 2
            - np.log(self.root.diagonal()).sum()
            + self.seen @ (self.seen - self._solve(self.seen)) / 2
        )

    def _solve(self, vector: np.ndarray) -> np.ndarray:
        return cho_solve((self.root, True), vector, check_finite=False)

    def field(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """Draw a (knots, bands) field or, without `rng`, give the posterior mean."""
        strength, basis, inverse = self.time
        size = len(basis)
        ripple, error, scatter = np.zeros(size), np.zeros(size), np.zeros(self.data.shape)
        if rng is not None:
            ripple = np.linalg.cholesky(self.ripple + 1e-9 * np.eye(size)) @ rng.standard_normal(size)
            error, scatter = rng.standard_normal(size), rng.standard_normal(self.data.shape)
        ripple = ripple + self.ripple @ (self.design.T @ self._solve(self.seen - self.design @ ripple - error))
        rest = self.variances * (self.data - np.outer(strength * (inverse @ ripple), self.flat))
        return basis @ (rest + np.sqrt(self.variances) * scatter) @ self.band_basis.T + ripple[:, None]
