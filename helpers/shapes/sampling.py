"""Estimating a shape in standardised units: the quick start, Markov chains from it, and the bootstrap."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import stdtrit

from helpers.shapes import warping
from helpers.shapes.latent import Kernel, Posterior
from helpers.shapes.warping import CORE, LEEWAY, NOISE_SCALE, NOISE_SHAPE, Packed, recentre, view

GRID = 16  # local search alone leaves calls stuck on the wrong feature
BLURS = (4, 4, 2, 2, 1, 1, 0, 0, 0, 0)
WARP_MOVES, WARP_LEAPS = 8, 2  # small steps, and long ones to another alignment
RIPPLE_EVERY = 4  # iterations; its moves are dear, and little else depends on it
SCATTER_KNOTS = 0.5  # some three posterior standard deviations of a warp
LONGEST_PERIOD = 1 / 3

# The chain moves the kernel's logs, with decay x period in place of the ripple's decay. The period's prior is flat.
PRIOR_CENTRE, PRIOR_SD = np.log([1, 5, 5, 0.1, 4]), np.array([1.5, 1.5, 1.5, 1.5, 1])
# Direction, smallest and largest step.
KERNEL_MOVES = (
    ((1, 0, 0, 0, 0, 0), 0.05, 0.3),
    ((0, 1, 0, 0, 0, 0), 0.2, 0.8),
    ((0, 0, 1, 0, 0, 0), 0.2, 0.8),
    ((0, 0, 0, 1, 0, 0), 0.3, 2),
    ((0, 0, 0, 0, 1, 0), 0.3, 2),
    ((0, 0, 0, 0, 0, 1), 0.001, 0.1),
)


class State(NamedTuple):
    """Every unknown but the field: warps (calls, 2), means and noise variances (calls,), and the kernel."""

    warps: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    kernel: Kernel


def _summary(calls: Packed, state: State, n_knots: int) -> tuple[np.ndarray, np.ndarray]:
    return warping.summarise(calls, state.warps, state.means, state.variances, n_knots)


def mean_field(calls: Packed, state: State, n_knots: int) -> np.ndarray:
    """Give the posterior mean of the field, (knots, bands)."""
    return Posterior(*_summary(calls, state, n_knots), state.kernel).field()


def _realign(calls: Packed, state: State, field: np.ndarray, grid: int) -> State:
    warps = state.warps.copy()
    squares, means = warping.search(calls, field, warps, grid)
    variances = (NOISE_SCALE + squares / 2) / (NOISE_SHAPE + calls.pixels / 2)
    return State(recentre(warps), means, variances, state.kernel)


def start(calls: Packed, n_knots: int, rng: np.random.Generator) -> State:
    """Alternate between averaging the calls and aligning them to the average, blurred less each round."""
    warps = np.add(CORE, rng.uniform(-0.02, 0.02, (len(calls.spans), 2)))
    state = State(warps, np.array([call.mean() for call in calls.split()]), np.full(len(warps), 0.5), Kernel())
    for blur in BLURS:
        field = mean_field(calls, state, n_knots)
        state = _realign(calls, state, gaussian_filter1d(field, blur, axis=0, mode="nearest") if blur else field, GRID)
    return state


def _logs(kernel: Kernel) -> np.ndarray:
    return np.log(kernel._replace(ripple_decay=kernel.ripple_decay * kernel.ripple_period))


def _moved(kernel: Kernel, step: np.ndarray, shape: tuple[int, ...]) -> Kernel:
    factors = np.exp(step)
    factors[4] /= factors[5]
    # The data fix how much the field changes from knot to knot far better than its variance, so a decay's move keeps
    # that. In the logs this is a shear, which leaves the move symmetric.
    rates = -2 * np.array(kernel[1:3]) / np.subtract(shape, 1)
    factors[0] *= np.prod(np.expm1(rates) / np.expm1(rates * factors[1:3]))
    return Kernel(*(factors * kernel).tolist())


def _log_prior(kernel: Kernel) -> float:
    return -(((_logs(kernel)[:5] - PRIOR_CENTRE) / PRIOR_SD) ** 2).sum() / 2


def start_chain(calls: Packed, n_knots: int, rng: np.random.Generator) -> tuple[State, np.random.Generator]:
    """Run `start`, then scan the ripple's period, whose likelihood has many peaks."""
    state = start(calls, n_knots, rng)
    posterior = Posterior(*_summary(calls, state, n_knots), state.kernel)
    periods = np.geomspace(4 / (n_knots - 1), LONGEST_PERIOD, 200)
    kernels = [Kernel(ripple_decay=np.exp(PRIOR_CENTRE[4]) / period, ripple_period=period) for period in periods]
    return state._replace(kernel=max(kernels, key=lambda k: posterior.under(k).log_likelihood)), rng


def restart_chain(state: State, n_knots: int, rng: np.random.Generator) -> tuple[State, np.random.Generator]:
    """Start afresh near another chain's state, with the warps scattered so that agreement has to be earned."""
    warps = recentre(state.warps + rng.normal(0, SCATTER_KNOTS / (n_knots - 1), state.warps.shape))
    return state._replace(warps=warps), rng


def _steps(rng: np.random.Generator, low: float, high: float, shape: tuple[int, ...]) -> np.ndarray:
    # A fresh scale for every step needs no tuning, and keeps the moves symmetric.
    return np.exp(rng.uniform(np.log(low), np.log(high), (*shape[:-1], 1))) * rng.standard_normal(shape)


def _move_kernel(
    summary: tuple[np.ndarray, np.ndarray], kernel: Kernel, rng: np.random.Generator, ripple: bool
) -> Posterior:
    current, shortest = Posterior(*summary, kernel), 4 / (len(summary[0]) - 1)
    for move in (*KERNEL_MOVES, None) if ripple else KERNEL_MOVES[:3]:
        if move:
            step = _steps(rng, move[1], move[2], (1,)) * move[0]
        elif rng.random() < 0.5:  # the last move jumps, since multiples of the period are rival peaks
            step = np.r_[0, 0, 0, 0, 0, rng.uniform(*np.log([shortest, LONGEST_PERIOD])) - _logs(current.kernel)[5]]
        else:
            step = np.array([0, 0, 0, 0, 1, 1]) * np.log(rng.choice([1.5, 2, 3])) * rng.choice([-1, 1])
        kernel = _moved(current.kernel, step, summary[1].shape)
        if shortest <= kernel.ripple_period <= LONGEST_PERIOD:
            trial = current.under(kernel)
            gain = trial.log_likelihood + _log_prior(kernel) - current.log_likelihood - _log_prior(current.kernel)
            if gain > -rng.exponential():
                current = trial
    return current


def advance(
    calls: Packed, n_knots: int, state: State, rng: np.random.Generator, iterations: int
) -> tuple[list[tuple[State, np.ndarray]], np.random.Generator]:
    """Continue a chain. Returns each iteration's state and field, and the generator to go on with."""
    draws, spacing = [], 1 / (n_knots - 1)
    for iteration in range(iterations):
        posterior = _move_kernel(_summary(calls, state, n_knots), state.kernel, rng, iteration % RIPPLE_EVERY == 0)
        # The kernel moved with the field integrated out, so the field must be drawn before anything uses it.
        field, warps = posterior.field(rng), state.warps.copy()
        leaps = _steps(rng, spacing, LEEWAY, (len(warps), WARP_LEAPS, 2))
        steps = np.hstack([leaps, _steps(rng, 0.05 * spacing, spacing, (len(warps), WARP_MOVES, 2))])
        squares, means = warping.wander(calls, field, warps, steps, -rng.exponential(size=steps.shape[:2]))
        variances = (NOISE_SCALE + squares / 2) / rng.gamma(NOISE_SHAPE + (calls.pixels - 1) / 2)
        state = State(warps, rng.normal(means, np.sqrt(variances / calls.pixels)), variances, posterior.kernel)
        draws.append((state, field.astype(np.float32)))
    return draws, rng


def bootstrap_margin(
    calls: Packed, n_knots: int, state: State, units: np.ndarray, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Give the half-width of a 90% band, (knots, bands), by refitting to resampled `units` (one number a call)."""
    members = [np.flatnonzero(units == unit) for unit in np.unique(units)]
    count, fields = len(members), []
    for _ in range(resamples):
        rows = np.concatenate([members[unit] for unit in rng.integers(count, size=count)])
        some = Packed(calls.frames, calls.spans[rows])
        trial = State(recentre(state.warps[rows]), state.means[rows], state.variances[rows], state.kernel)
        for _ in range(3):
            trial = _realign(some, trial, mean_field(some, trial, n_knots), 0)
        field = mean_field(some, trial, n_knots)
        fields.append(field - view(field).mean())
    # With many units this is 1.645 standard deviations. With a handful of callers that would be far too narrow.
    return stdtrit(count - 1, 0.95) * np.sqrt(count / (count - 1)) * np.std(fields, axis=0, ddof=1)
