"""Which acoustic traits differ, and by how much? Effects, intervals and repeatability (docs/comparing.md)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtri, stdtr, stdtrit

from callmap.analysis.differences import MAX_REPLICATES, Cells, means_by, sums_by
from helpers.shuffling import ALPHA, TIE, combine, largest_p, p_value, standardised

SNR = "snr_db"
FOLLOWS_SNR = 2 / 3  # of an effect
TINY = 1e-300
HELD = 1_000_000  # numbers in an array


def trait_table(
    traits: pd.DataFrame,
    cells: Cells,
    names: Sequence[str],
    *,
    sittings: np.ndarray | None = None,
    permutations: int,
    seed: int = 0,
) -> pd.DataFrame:
    """Estimate and test every trait's difference between the groups, its slope, or its repeatability.

    Parameters
    ----------
    traits : DataFrame
        A row for each call, with NaN where a trait could not be measured. `snr_db` is the signal-to-noise ratio.
    cells : Cells
        With `amounts`, effects are slopes. Otherwise they set each group against the rest.
    names : sequence of str
        The groups.
    sittings : (calls,) array, optional
        Give these, such as days, if the groups are callers. The effect is then the repeatability.
    permutations, seed : int
        The shuffles are those of `differences.permutation_test`.

    Returns
    -------
    DataFrame
        A row for each `trait` and `group` ("" for a slope or a repeatability; of two groups, the second): `effect` and
        its 95% interval from `low` to `high`, `p`, `p_adjusted` for all the rows (max-T), the share of the calls that
        were `measured`, their `sd`, and whether the effect `follows_snr`.
    """
    design = cells.design
    weights, residuals = _weighted_residuals(traits, cells)
    tested = np.unique(design.groups[design.movable])
    tested = tested[1:] if len(tested) == 2 else tested
    coding = np.eye(design.groups.max() + 1)[:, tested] if cells.amounts is None else cells.amounts[:, None]
    contrasts = np.array(names)[tested] if cells.amounts is None and sittings is None else [""]

    def estimate(values: pd.DataFrame) -> np.ndarray:
        """Give the effects and their limits, shape (3, contrasts, traits)."""
        if sittings is not None:
            return repeatability(values, design.groups[design.blocks], sittings)[:, None]
        weighted = _weighted_residuals(values, cells)
        return np.stack([_slopes(x, *weighted, cells) for x in coding[design.groups[cells.blocks]].T], axis=1)

    if sittings is None:
        step = HELD // (coding.shape[1] * len(weights)) + 1
        arrangements = design.arrangements(permutations, seed=seed)
        batches = (some[start : start + step] for some in arrangements for start in range(0, len(some), step))
        scores = np.concatenate([_surprise(batch, coding, weights, residuals, cells) for batch in batches])
    else:
        sums = cells.contrasts(weights * residuals, False, permutations, seed)
        scores = standardised(np.concatenate([np.square(batch).sum(axis=(1, 2)) for batch in sums]))

    effect, low, high = estimate(traits).reshape(3, -1)
    noise = residuals[:, [traits.columns.get_loc(SNR)]]
    per_db = (weights * noise * residuals).sum(axis=0) / ((weights * noise**2).sum(axis=0) + TINY)
    beyond_snr = estimate(traits - np.outer(traits[SNR], per_db))[0].ravel()
    table = pd.MultiIndex.from_product([contrasts, traits], names=["group", "trait"]).to_frame(False)
    table = table.assign(effect=effect, low=low, high=high, p=[p_value(column, column[0]) for column in scores.T])
    is_trait = (table["trait"] != SNR).to_numpy()
    snr_differs = np.repeat(table["p"].to_numpy()[~is_trait] < ALPHA, traits.shape[1])
    table = table.join(pd.DataFrame({"measured": traits.notna().mean(), "sd": traits.std()}), on="trait")
    table["follows_snr"] = snr_differs & (table["p"] < ALPHA) & (beyond_snr * effect < (1 - FOLLOWS_SNR) * effect**2)
    return table[is_trait].assign(p_adjusted=largest_p(scores[:, is_trait])).reset_index(drop=True)


def _weighted_residuals(traits: pd.DataFrame, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Give the cells' weights, and their means less their stratum's, both of shape (cells, traits)."""
    means = traits.groupby(cells.of_call).mean().to_numpy()
    shares = cells.weights / np.bincount(cells.units, cells.weights)[cells.units]
    # A unit's weight levels off as its calls grow in number, so that a talkative one cannot dominate.
    noise = np.bincount(cells.units, shares**2)[cells.units]
    kinds = combine(cells.whole)
    shares /= noise + means_by(noise, kinds, shares)[kinds]
    weights = (shares * cells.design.movable[cells.blocks])[:, None] * np.isfinite(means)
    residuals = _less_strata(np.nan_to_num(means), weights, cells.strata)
    # Whole callers differ more than one caller's calls do, so in a mixture of the two they count for less.
    variances = sums_by(weights * residuals**2, kinds) / (sums_by(weights, kinds) + TINY)
    relative = variances / (variances.max(axis=0) + TINY)
    return weights / np.where(relative > 0, relative, 1)[kinds], residuals


def _less_strata(values: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Subtract the strata's weighted means. What is left only by rounding becomes 0."""
    left = values - (sums_by(weights * values, strata) / (sums_by(weights, strata) + TINY))[strata]
    return np.where((weights > 0) & (np.abs(left) > TIE * np.abs(values)), left, 0)


def _clusters(weights: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell's cluster (its unit or, with few units, its block), and its share in its stratum's mean."""
    shares = weights / (sums_by(weights, cells.strata) + TINY)[cells.strata]
    # A cluster that holds the whole stratum loses nothing to its mean.
    return (cells.units, shares * cells.whole[:, None]) if cells.general else (cells.blocks, shares)


def _regression(products: np.ndarray, squares: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give a slope, its cluster-robust error and its degrees of freedom, from each cluster's sums along axis 0.

    The sums are of x times the trait, of x squared, and of that times the share in the stratum's mean. Residuals are
    enlarged for their leverage, and clusters are counted by their influence. So balanced designs give the t tests.
    """
    with np.errstate(divide="ignore", invalid="ignore"):  # a trait that nothing measured has no slope
        total = squares.sum(axis=0)
        slope, influence = products.sum(axis=0) / total, squares / total
        free = 1 - influence - own / (squares + TINY)
        variance = (np.square(products - slope * squares) / np.where(free > 1e-6, free, np.nan)).sum(axis=0)
        freedom = (influence * free).sum(axis=0) / (influence**2).sum(axis=0)
        return slope, np.sqrt(variance) / total, np.maximum(freedom, 1)


def _slopes(x: np.ndarray, weights: np.ndarray, residuals: np.ndarray, cells: Cells) -> np.ndarray:
    """Regress each trait on `x` (cells,) within strata, giving (3, traits): the slope and its 95% limits."""
    x, (clusters, shares) = _less_strata(x[:, None], weights, cells.strata), _clusters(weights, cells)
    slope, error, freedom = _regression(*(sums_by(weights * x * one, clusters) for one in (residuals, x, x * shares)))
    margin = error * stdtrit(freedom, 0.975)
    return np.array([slope, slope - margin, slope + margin])


def _surprise(batch: np.ndarray, coding: np.ndarray, weights: np.ndarray, residuals: np.ndarray, cells: Cells) -> Any:
    """Give -log p of those regressions for a batch of arrangements, shape (arrangements, contrasts x traits).

    That puts rare groups and common ones on one scale. It need not be exact, since shuffles give the real p.
    """
    clusters, shares = _clusters(weights, cells)
    x = coding[batch[:, cells.blocks].T].reshape(len(clusters), -1)
    x = _less_strata(x, (cells.weights * cells.design.movable[cells.blocks])[:, None], cells.strata)
    pooled = [clusters % MAX_REPLICATES == one for one in np.unique(clusters % MAX_REPLICATES)]
    terms = (x, weights * residuals), (x**2, weights), (x**2, weights * shares)
    sums = [np.array([left[own].T @ right[own] for own in pooled]) for left, right in terms]
    slope, error, freedom = _regression(*sums)
    p = 2 * stdtr(freedom, -np.abs(slope) / (error + 1e-150))
    return np.nan_to_num(-np.log(p + TINY)).reshape(len(batch), -1)


def repeatability(traits: pd.DataFrame, callers: np.ndarray, sittings: np.ndarray) -> np.ndarray:
    """Give the share of each trait's variance that lies between callers, with its 95% interval from the F ratio.

    The analysis of variance is of the means of each caller's sittings, so that a day's sound is not credited to the
    voice. With a sitting for each call this is the usual intraclass correlation.

    Parameters
    ----------
    traits : DataFrame
        A row for each call; NaN is left out.
    callers, sittings : (calls,) arrays

    Returns
    -------
    (3, traits) array
        The repeatability and its limits, 0 to 1.
    """
    by_sitting = traits.groupby([callers, sittings])
    means = by_sitting.mean()
    by_caller = means.groupby(level=0)
    sizes, count = by_caller.count(), means.count()
    between_df, within_df = (sizes > 0).sum() - 1, count - (sizes > 0).sum()
    between = (sizes * (by_caller.mean() - means.mean()) ** 2).sum() / between_df
    within = ((means - by_caller.transform("mean")) ** 2).sum() / within_df
    each = (count - (sizes**2).sum() / count) / between_df
    ratios = (1, fdtri(between_df, within_df, 0.975), fdtri(between_df, within_df, 0.025))
    voices = [((between / ratio - within) / each).clip(lower=0) for ratio in ratios]
    return np.array([voice / (voice + within + by_sitting.var(ddof=0).mean()) for voice in voices])
