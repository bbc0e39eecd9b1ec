"""The latent-shape model against dense Gaussian algebra and planted truths."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal, norm

from helpers import shapes
from helpers.errors import CallmapError
from helpers.shapes import checks, fitting, latent, warping
from helpers.shapes.simulation import KERNEL

SMALL = {"bands": 10, "frames": (15, 30), "knots": 32}


def quick(calls, **options):
    return shapes.fit_shape(calls, **{"iterations": 0, "resamples": 0} | options)


def field_covariance(kernel, knots, bands):
    """The paper's kernel, written out anew, between all points of a grid."""
    u, h = np.repeat(np.linspace(0, 1, knots), bands), np.tile(np.linspace(0, 1, bands), knots)
    du, dh = abs(u[:, None] - u), abs(h[:, None] - h)
    variance, psi_t, psi_h, ripple, psi_c, gamma = kernel
    circular = abs(du - gamma * np.round(du / gamma))
    return variance * np.exp(-psi_t * du - psi_h * dh) + ripple * np.exp(-psi_c * circular)


def design(truth, knots):
    """The matrix that takes a flattened field to all pixels."""
    times = np.concatenate([np.linspace(*w, len(call)) for w, call in zip(truth.warps, truth.calls, strict=True)])
    weights = np.column_stack([np.interp(times, np.linspace(0, 1, knots), unit) for unit in np.eye(knots)])
    return np.kron(weights, np.eye(truth.field.shape[1]))


def noise_covariance(truth):
    return block_diag(*[sd**2 * np.eye(call.size) for sd, call in zip(truth.noise, truth.calls, strict=True)])


@pytest.fixture(scope="module")
def tiny():
    return shapes.simulate(4, knots=24, bands=5, frames=(6, 12))


@pytest.mark.parametrize("period", [0.17, 5 / 23], ids=["any period", "singular ripple"])
def test_posterior_equals_dense_gaussian_algebra(tiny, period):
    kernel = KERNEL._replace(ripple_period=period)
    prior, to_pixels, noise = field_covariance(kernel, 24, 5) + 100, design(tiny, 24), noise_covariance(tiny)
    pixels = np.concatenate([call.ravel() - offset for call, offset in zip(tiny.calls, tiny.offsets, strict=True)])
    covariance = to_pixels @ prior @ to_pixels.T + noise
    gain = np.linalg.solve(covariance, to_pixels @ prior).T

    summary = warping.summarise(warping.pack(tiny.calls), tiny.warps, tiny.offsets, tiny.noise**2, 24)
    others = [kernel._replace(**{name: 0.3}) for name in kernel._fields]
    for posterior in [
        latent.Posterior(*summary, kernel),
        *(latent.Posterior(*summary, k).under(kernel) for k in others),
    ]:
        density = posterior.log_likelihood + norm.logpdf(pixels, 0, np.sqrt(noise.diagonal())).sum()
        assert density == pytest.approx(multivariate_normal(cov=covariance).logpdf(pixels), abs=1e-8)
        np.testing.assert_allclose(posterior.field().ravel(), gain @ pixels, atol=1e-8, rtol=0)

    rng = np.random.default_rng(0)
    spread = np.std([posterior.field(rng).ravel() for _ in range(4000)], axis=0)
    np.testing.assert_allclose(spread, np.sqrt((prior - gain @ to_pixels @ prior).diagonal()), rtol=0.05)


def test_three_neighbours_are_exact_on_a_grid():
    knots, bands = 7, 5
    covariance = field_covariance(shapes.Kernel(1.3, 6, 5, 0), knots, bands)
    values = np.linalg.cholesky(covariance) @ np.random.default_rng(0).standard_normal(knots * bands)
    density = 0
    for i, (k, j) in enumerate(np.ndindex(knots, bands)):
        near = [a * bands + b for a, b in [(k - 1, j), (k, j - 1), (k - 1, j - 1)] if min(a, b) >= 0]
        weights = np.linalg.solve(covariance[np.ix_(near, near)], covariance[near, i])
        density += norm.logpdf(values[i], weights @ values[near], np.sqrt(1.3 - weights @ covariance[near, i]))
    assert density == pytest.approx(multivariate_normal(cov=covariance).logpdf(values), abs=1e-10)
    ours = np.kron(latent.precision(knots, 6), latent.precision(bands, 5)) / 1.3
    np.testing.assert_allclose(ours @ covariance, np.eye(knots * bands), atol=1e-10)


def test_pixel_nngp_approaches_the_exact_process(tiny):
    covariance = shapes.pixel_covariance(tiny.calls, tiny.warps, tiny.noise, KERNEL)
    pixels = np.concatenate(tiny.calls).ravel()
    exact = multivariate_normal(cov=covariance).logpdf(pixels)
    assert shapes.exact_log_density(pixels, covariance) == pytest.approx(exact, abs=1e-8)
    assert shapes.nngp_log_density(pixels, covariance, len(pixels)) == pytest.approx(exact, abs=1e-8)
    divergences = [shapes.nngp_divergence(covariance, m) for m in (0, 1, 3, 10, 30, len(pixels))]
    assert all(more > less for more, less in pairwise(divergences))
    assert divergences[-1] == pytest.approx(0, abs=1e-10)


def test_grid_approaches_the_continuous_process():
    truth = shapes.simulate(20, bands=2, frames=(8, 14))
    exact = shapes.pixel_covariance(truth.calls, truth.warps, truth.noise, KERNEL)
    divergences = []
    for knots in (32, 64, 128):
        to_pixels = design(truth, knots)
        grid = to_pixels @ field_covariance(KERNEL, knots, 2) @ to_pixels.T + noise_covariance(truth)
        ratio = np.linalg.solve(grid, exact)
        divergences.append((np.trace(ratio) - len(ratio) - np.linalg.slogdet(ratio)[1]) / 2)
    assert all(3 < coarse / fine < 4.5 for coarse, fine in pairwise(divergences))


def test_recovers_a_simulated_truth_with_honest_bands():
    truths = [shapes.simulate(30, seed=seed) for seed in (0, 1)]
    fits = [shapes.fit_shape(truth.calls, iterations=200, resamples=0, knots=64) for truth in truths]
    covered = []
    for truth, fit in zip(truths, fits, strict=True):
        error = (fit.field - truth.field)[10:54]
        assert np.sqrt(np.mean(error**2)) < 0.13
        assert 0.85 < np.mean(abs(error) < 1.645 * fit.field_sd[10:54]) < 0.95
        assert np.sqrt(np.mean((fit.warps - truth.warps) ** 2)) < 0.0025
        np.testing.assert_allclose(fit.estimates[:, 2], truth.offsets, atol=0.08)
        np.testing.assert_allclose(fit.estimates[:, 3], truth.noise, rtol=0.1)
        np.testing.assert_allclose(fit.kernel["median"][:3], KERNEL[:3], rtol=0.4)
        error = fit.estimates - np.column_stack([truth.warps, truth.offsets, truth.noise])
        covered.append(abs(error) < 1.645 * fit.estimates_sd)
    assert 0.83 < np.mean(covered) < 0.96


def test_alpha_and_beta_map_seconds_to_latent_time():
    truth = shapes.simulate(20, **SMALL)
    durations = np.linspace(0.1, 0.3, 20)
    table = quick(truth.calls).table(durations)
    np.testing.assert_allclose(table.alpha + table.beta_per_s * durations, truth.warps[:, 1], atol=0.03)


def test_a_seed_repeats_a_fit_and_units_do_not_matter():
    calls = shapes.simulate(8, **SMALL).calls
    first, again, other = (shapes.fit_shape(calls, iterations=60, resamples=20, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.field, again.field)
    np.testing.assert_array_equal(first.margin, again.margin)
    assert not np.array_equal(first.field, other.field)
    np.testing.assert_allclose(quick([3 * call - 40 for call in calls]).field, 3 * quick(calls).field - 40, atol=1e-6)


def test_short_chains_say_so_and_long_ones_do_not():
    calls = shapes.simulate(20, bands=10, frames=(12, 20), knots=24).calls
    short, long = (shapes.fit_shape(calls, iterations=n, resamples=0) for n in (20, 500))
    assert not short.converged
    assert short.warnings[0].startswith("Not converged")
    assert long.converged
    assert long.warnings == []


def test_by_default_chains_run_until_they_agree_or_are_not_used(monkeypatch):
    calls = shapes.simulate(20, bands=10, frames=(12, 20), knots=24).calls
    monkeypatch.setattr(fitting, "ROUNDS", (20, 500, 1000))
    settled = shapes.fit_shape(calls, resamples=0)
    assert settled.converged and settled.iterations >= 500
    monkeypatch.setattr(fitting, "ROUNDS", (20,))
    fallback = shapes.fit_shape(calls, resamples=0)
    assert fallback.iterations == 0 and np.isnan(fallback.field_sd).all()
    np.testing.assert_allclose(fallback.shape, quick(calls).shape, atol=0.2)


def test_chains_that_disagree_are_caught():
    draws = np.random.default_rng(0).standard_normal((2, 400, 10))
    agreeing = checks.diagnose(draws)
    draws[0, :, :3] += 2
    assert checks.unsettled(np.array([agreeing, checks.diagnose(draws), *[agreeing] * 4])) == ["warps"]


def bootstrap_coverage(seed, *, accent, callers):
    """How much of a population's shape lies in the band from 40 of its calls, made by 8 callers."""
    truth, rng = shapes.simulate(400, seed=seed, **SMALL), np.random.default_rng(seed + 100)
    names, accents = np.arange(40) % 8, rng.normal(0, accent, (8, 10))
    calls = [call + accents[name] for call, name in zip(truth.calls, names, strict=False)]
    fit = quick(calls, callers=names if callers else None, resamples=40, knots=32)
    assert fit.callers_resampled == (8 if callers else 0)
    error = (fit.field - truth.field)[5:27]
    return np.mean(abs(error - error.mean()) < fit.margin[5:27])


@pytest.mark.parametrize(
    ("accent", "callers", "low", "high"), [(0, False, 0.85, 0.95), (0.7, True, 0.85, 0.95), (0.7, False, 0, 0.8)]
)
def test_bootstrap_bands_cover_the_population_if_callers_are_resampled(accent, callers, low, high):
    assert low < np.mean([bootstrap_coverage(seed, accent=accent, callers=callers) for seed in range(12)]) < high


@pytest.mark.parametrize(("many", "few"), [(15, 15), (40, 6)])
def test_a_planted_mixture_is_flagged_and_split(many, few):
    for seed in range(3):
        calls = shapes.simulate(many, seed=seed, **SMALL).calls + shapes.simulate(few, seed=seed + 9, **SMALL).calls
        fit = quick(calls)
        assert fit.warnings[0].startswith("Looks like a mixture")
        assert np.mean(fit.subgroup == (np.arange(many + few) >= many)) in (0, 1)


def test_clean_types_get_no_warning():
    for seed in range(20):
        assert quick(shapes.simulate(15 + 3 * seed, seed=seed, **SMALL).calls).warnings == []


def test_new_calls_are_aligned_and_scored():
    truth, other = shapes.simulate(20), shapes.simulate(20, seed=1)
    found = shapes.align(truth.field, truth.calls)
    np.testing.assert_allclose(found.warps, truth.warps, atol=0.005)
    np.testing.assert_allclose(found.offsets_db, truth.offsets, atol=0.08)
    np.testing.assert_allclose(found.errors_db, truth.noise, rtol=0.1)
    assert shapes.align(truth.field, other.calls).errors_db.min() > found.errors_db.max()


def test_distance_ignores_cutting_and_loudness_but_not_type():
    truth, other = shapes.simulate(30), shapes.simulate(30, seed=1)
    recut = shapes.view(truth.field, (0.08, 0.95), 200) + 12
    apart = shapes.shape_distance(truth.field, other.field)
    assert apart == shapes.shape_distance(other.field, truth.field)
    assert shapes.shape_distance(truth.field, truth.field) == pytest.approx(0, abs=1e-6)
    assert shapes.shape_distance(truth.field, recut) < 0.1 * np.std(shapes.view(recut) - shapes.view(truth.field))
    assert 0 < shapes.noise_floor(truth.calls) < apart / 3


def test_long_calls_are_thinned_without_losing_their_warp():
    truth = shapes.simulate(8, bands=10, frames=(1000, 3000))
    assert len(warping.pack(truth.calls).frames) == 8 * shapes.MAX_FRAMES
    np.testing.assert_allclose(shapes.align(truth.field, truth.calls).warps, truth.warps, atol=0.005)


def test_the_smallest_type_is_fitted_with_a_warning():
    calls = shapes.simulate(shapes.MIN_CALLS, **SMALL).calls
    fit = quick(calls, resamples=20)
    assert [warning.partition(":")[0] for warning in fit.warnings] == ["Few calls"]
    assert np.all(fit.margin > 0)
    assert shapes.noise_floor(calls) > shapes.noise_floor(shapes.simulate(40, **SMALL).calls)


CALLS = shapes.simulate(6, **SMALL).calls


@pytest.mark.parametrize(
    ("calls", "options", "message"),
    [
        (CALLS[:4], {}, "at least 5 calls, and there are 4"),
        ([*CALLS, CALLS[0][:3]], {}, "Call 6 has 3 frames"),
        ([*CALLS, CALLS[0][:, :4]], {}, "Call 6 has shape"),
        ([*CALLS, CALLS[0] * np.nan], {}, "Call 6 holds missing"),
        ([np.zeros((9, 4))] * 6, {}, "silent or constant"),
        ([np.eye(9, 200)] * 6, {}, "200 bands"),
        (CALLS, {"callers": ["a"]}, "6 calls but 1 callers"),
        (CALLS, {"iterations": 5}, "iterations=5"),
        (CALLS, {"chains": 1}, "chains=1"),
    ],
)
def test_bad_input_is_named(calls, options, message):
    with pytest.raises(CallmapError, match=message):
        shapes.fit_shape(calls, **options)
