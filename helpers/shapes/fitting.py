"""Fitting one call type, and the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from helpers.errors import CallmapError
from helpers.parallel import progress_bar, run_tasks
from helpers.shapes import checks, sampling
from helpers.shapes.latent import Kernel
from helpers.shapes.warping import CORE, Packed, pack, view

MIN_CALLS, FEW_CALLS = 5, 15
MIN_CALLERS = 3
MIN_KNOTS, MAX_KNOTS = 24, 96
MAX_BANDS = 128
MIN_ITERATIONS, MAX_ITERATIONS = 20, 20_000
ROUNDS = (500, 1000, 2000, 4000)  # iterations of each chain, tried in turn until they agree
MAX_DRAWS = 1000  # kept from each chain; longer chains are thinned
BLOCK = 50  # iterations between updates of the progress bar


@dataclass(frozen=True)
class ShapeFit:
    """The latent shape of a call type. Levels are in dB; what was not computed is NaN."""

    field: np.ndarray  # (knots, bands) on latent time [0, 1]; outside the core it rests on few calls
    field_sd: np.ndarray  # its posterior standard deviation, which is too small for real calls
    margin: np.ndarray  # half-width of its 90% bootstrap band
    estimates: np.ndarray  # (calls, 4): start, end, offset from the average level, noise standard deviation
    estimates_sd: np.ndarray  # their posterior standard deviations
    kernel_summary: np.ndarray  # (6, 4): see `kernel`
    chain_summary: np.ndarray  # (6, 3): see `diagnostics`
    subgroup: np.ndarray  # (calls,) True for the smaller group, if the calls fall into two
    iterations: int  # of each chain; 0 for the quick estimate
    callers_resampled: int  # 0 if the bootstrap resampled calls

    @property
    def shape(self) -> np.ndarray:
        """The average call, (64, bands): the core of the field."""
        return view(self.field)

    @property
    def warps(self) -> np.ndarray:
        """The latent times of each call's first and last frame, (calls, 2)."""
        return self.estimates[:, :2]

    @property
    def kernel(self) -> pd.DataFrame:
        """Each kernel parameter's posterior median, 90% interval and R-hat. Variances are in dB squared."""
        return pd.DataFrame(self.kernel_summary, list(Kernel._fields), ["median", "low", "high", "rhat"])

    @property
    def diagnostics(self) -> pd.DataFrame:
        """How well the chains agree on each kind of quantity."""
        columns = ["median_rhat", "share_above_1.1", "median_ess"]
        return pd.DataFrame(self.chain_summary, list(checks.QUANTITIES), columns)

    @property
    def converged(self) -> bool:
        """Whether chains were run and agree."""
        return self.iterations > 0 and not checks.unsettled(self.chain_summary)

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt this fit, in plain words. Each opens with a short verdict and a colon."""
        count, smaller, found = len(self.warps), self.subgroup.sum(), []
        if smaller:
            found.append(
                f"Looks like a mixture: the calls fall into two groups, of {count - smaller} and {smaller}, and the "
                "shape blends them. They may be two types, sexes or callers. Listen to both, and fit them apart."
            )
        if (share := checks.share_at_limit(self.warps)) > checks.MAX_SHARE_AT_LIMIT:
            found.append(
                f"Hard to align: {share:.0%} of the calls are shifted as far as the model allows. "
                "They may be cut very differently, mix several types, or have no landmark in time."
            )
        if self.iterations and not self.converged:
            found.append(
                f"Not converged: after {self.iterations:,} iterations, independent runs have not settled on the same "
                f"{', '.join(checks.unsettled(self.chain_summary))}. Do not report this fit. "
                "Leave out `iterations`, and they run until they agree."
            )
        if count < FEW_CALLS:
            found.append(
                f"Few calls: with under {FEW_CALLS}, the shape and its band are rough, and a mixture can hide."
            )
        return found

    def table(self, durations_s: Sequence[float] | np.ndarray) -> pd.DataFrame:
        """List each call's parameters. Its time t, in seconds, lies at latent time alpha + beta t."""
        start, end, offset, noise = self.estimates.T
        columns = {"alpha": start, "beta_per_s": (end - start) / np.asarray(durations_s), "end": end}
        return pd.DataFrame(columns | {"offset_db": offset, "noise_db": noise, "subgroup": self.subgroup})


def standardise(calls: Sequence[np.ndarray]) -> tuple[Packed, float, float, int]:
    """Pack calls in the units that the priors assume. Also returns their level and scale in dB, and a knot count."""
    if len(calls) < MIN_CALLS:
        raise CallmapError(f"A shape needs at least {MIN_CALLS} calls, and there are {len(calls)}. Add more calls.")
    packed = pack(calls)
    if packed.frames.shape[1] > MAX_BANDS:
        raise CallmapError(f"The calls have {packed.frames.shape[1]} bands. Shapes need n_bands={MAX_BANDS} or fewer.")
    level = packed.frames.mean()
    scale = np.sqrt(np.average([call.var() for call in packed.split()], weights=packed.pixels))
    if scale < 1e-9:
        raise CallmapError("Every call is silent or constant, so there is no shape to fit. Check the audio.")
    frames = np.median(np.diff(packed.spans))
    n_knots = int(np.clip(round(frames / (CORE[1] - CORE[0])), MIN_KNOTS, MAX_KNOTS))
    return Packed((packed.frames - level) / scale, packed.spans), level, scale, n_knots


Chain = tuple[sampling.State, np.random.Generator]


class _Draws(NamedTuple):
    """What the chains visited after their first quarter, each as (chains, draws, ...), and how well they agree."""

    fields: np.ndarray
    estimates: np.ndarray
    kernels: np.ndarray
    summary: np.ndarray
    iterations: int


def _run_chains(calls: Packed, n_knots: int, chains: list[Chain], iterations: int, progress: bool) -> _Draws:
    """Advance the `chains`, in place."""
    wanted = range(iterations // 4, iterations, -(-(iterations - iterations // 4) // MAX_DRAWS))
    kept: list[list[tuple[np.ndarray, ...]]] = [[] for _ in chains]
    for done in progress_bar(range(0, iterations, BLOCK), "Sampling" if progress else ""):
        tasks = [(calls, n_knots, *chain, min(BLOCK, iterations - done)) for chain in chains]
        for number, (draws, rng) in enumerate(run_tasks(sampling.advance, tasks)):
            chains[number] = draws[-1][0], rng
            kept[number] += [_identified(*draw) for at, draw in enumerate(draws, done) if at in wanted]
    fields, estimates, kernels = (np.array([[draw[part] for draw in chain] for chain in kept]) for part in range(3))
    core, logs = fields[:, :, np.abs(np.linspace(0, 1, n_knots) - 0.5) <= CORE[1] - 0.5], np.log(kernels)
    parts = core, estimates[..., :2], estimates[..., 2], estimates[..., 3], logs[..., :3], logs[..., 3:]
    return _Draws(fields, estimates, kernels, np.array([checks.diagnose(part) for part in parts]), iterations)


def _sample(
    calls: Packed, n_knots: int, rngs: list[np.random.Generator], iterations: int | None, progress: bool
) -> _Draws | None:
    """Run chains for `iterations` or, by default, until they agree. None if they never do."""
    chains = list(run_tasks(sampling.start_chain, [(calls, n_knots, rng) for rng in rngs]))
    if iterations:
        return _run_chains(calls, n_knots, chains, iterations, progress)
    for length in ROUNDS:
        draws = _run_chains(calls, n_knots, chains, length, progress)
        if not checks.unsettled(draws.summary):
            return draws
        # A chain can lock into a worse alignment of many calls at once, which no run of any length would leave.
        misfit = np.log(draws.estimates[:, -100:, :, 3]).mean(axis=1) @ calls.pixels
        best = chains[misfit.argmin()][0]
        chains = [sampling.restart_chain(best, n_knots, rng) for _, rng in chains]
    return None


def _identified(state: sampling.State, field: np.ndarray) -> tuple[np.ndarray, ...]:
    # The field's level and the calls' means wander together by design; only these combinations mean anything.
    level = float(state.means.mean())
    estimates = np.column_stack([state.warps, state.means - level, np.sqrt(state.variances)])
    return field + level, estimates, np.array(state.kernel)


def fit_shape(
    calls: Sequence[np.ndarray],
    *,
    callers: Sequence[str] | np.ndarray | None = None,
    iterations: int | None = None,
    chains: int = 2,
    resamples: int = 100,
    knots: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> ShapeFit:
    """Fit the latent shape of one call type, from (frames, bands) spectrograms in dB.

    Parameters
    ----------
    calls : sequence of (frames, bands) arrays
    callers : (calls,) text, optional
        If three or more are named, the band resamples whole callers; "" then counts as one more.
    iterations : int, optional
        Of each chain. By default the chains run until they agree, and if they never do, the result is the quick
        estimate. 0 gives the quick estimate at once.
    chains, resamples : int
        The number of Markov chains, and of bootstrap fits behind the band (0 for no band).
    knots : int, optional
        Points in latent time; about one a frame by default.
    seed : int
    progress : bool

    Returns
    -------
    ShapeFit
    """
    callers = np.full(len(calls), "") if callers is None else np.asarray(callers, dtype=str)
    if len(callers) != len(calls):
        raise CallmapError(f"There are {len(calls)} calls but {len(callers)} callers. Give one caller for each call.")
    named = len(set(callers) - {""})
    for name, value, low, high, off in (
        ("iterations", iterations, MIN_ITERATIONS, MAX_ITERATIONS, [None, 0]),
        ("chains", chains, 2, 16, []),
        ("resamples", resamples, 20, 2000, [0]),
        ("knots", knots, MIN_KNOTS, 256, [None]),
    ):
        if value not in off and value not in range(low, high + 1):
            choices = " or ".join([*map(str, off), f"a whole number from {low} to {high:,}"])
            raise CallmapError(f"{name}={value!r} is impossible. Choose {choices}.")

    packed, level, scale, n_knots = standardise(calls)
    n_knots = knots or n_knots
    resampler, *rngs = np.random.default_rng(seed).spawn(chains + 1)
    kernel_summary, chain_summary = np.full((6, 4), np.nan), np.full((6, 3), np.nan)
    with threadpool_limits(1, user_api="blas"):  # the matrices are too small to gain from more
        sampled = None if iterations == 0 else _sample(packed, n_knots, rngs, iterations, progress)
        if sampled:
            fields, draws, kernels, chain_summary, _ = sampled
            field, field_sd = fields.mean(axis=(0, 1), dtype=float), fields.std(axis=(0, 1), dtype=float)
            estimates, estimates_sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
            kernel, logs = Kernel(*np.median(kernels, axis=(0, 1))), np.log(kernels)
            quantiles = np.quantile(kernels, [0.5, 0.05, 0.95], axis=(0, 1)) * [scale**2, 1, 1, scale**2, 1, 1]
            kernel_summary = np.column_stack([*quantiles, [checks.diagnose(logs[..., i])[0] for i in range(6)]])
        else:
            state = sampling.start(packed, n_knots, rngs[0])
            field, estimates, _ = _identified(state, sampling.mean_field(packed, state, n_knots))
            field_sd, estimates_sd, kernel = field * np.nan, estimates * np.nan, state.kernel

        state = sampling.State(estimates[:, :2].copy(), estimates[:, 2].copy(), estimates[:, 3] ** 2, kernel)
        by_caller = named >= MIN_CALLERS and resamples > 0
        margin = field * np.nan
        if resamples:
            units = callers if by_caller else np.arange(len(calls))
            margin = sampling.bootstrap_margin(packed, n_knots, state, units, resamples, resampler)
        subgroup = checks.subgroup(packed, field, state.warps)

    to_db = np.array([1, 1, scale, scale])
    return ShapeFit(
        field=level + scale * field,
        field_sd=scale * field_sd,
        margin=scale * margin,
        estimates=estimates * to_db,
        estimates_sd=estimates_sd * to_db,
        kernel_summary=kernel_summary,
        chain_summary=chain_summary,
        subgroup=subgroup,
        iterations=sampled.iterations if sampled else 0,
        callers_resampled=len(set(callers)) if by_caller else 0,
    )
