"""Do groups of calls differ? A permutation test and its effect size (docs/comparing.md)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from helpers.shuffling import ALPHA, PERMUTATIONS, Design, combine, find_design, p_value, standardised

SHRINKAGE = 1.0  # added to every variance, as a multiple of their mean, so that faint directions are not blown up
MIN_REPLICATES = 5  # fewer callers cannot show that they agree
MAX_REPLICATES = 50  # more are pooled at random, which bounds the work


def means_by(values: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Average the rows of `values` (n, d) by `codes` (n,), which number their sets from 0 without a gap."""
    weights = np.ones(len(codes)) if weights is None else weights
    shares = weights / np.bincount(codes, weights)[codes]
    return csr_array((shares, (codes, np.arange(len(codes))))) @ values


def centred(values: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Subtract from each row of `values` the mean of its set."""
    return values - means_by(values, codes, weights)[codes]


def equal_weights(*columns: np.ndarray) -> np.ndarray:
    """Weight calls so that every combination of the (calls,) columns counts once, however many calls it has."""
    cells = combine(*columns)
    return 1 / np.bincount(cells)[cells]


def whitener(residuals: np.ndarray, points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Give the (d, d) matrix that plays down the directions in which `residuals` (n, d) vary most."""
    covariance = np.atleast_2d(np.cov(residuals, rowvar=False, aweights=weights, ddof=0))
    variances, axes = np.linalg.eigh(covariance)
    # The second term is for residuals that are all zero, as with one call a caller.
    floor = SHRINKAGE * variances.mean() + 1e-6 * points.var(axis=0).mean() + 1e-300
    return axes / np.sqrt(variances + floor)


@dataclass(frozen=True)
class PermutationTest:
    """The outcome of `permutation_test`.

    Attributes
    ----------
    statistics : (arrangements,) the observed statistic, then those of the shuffles.
    exact : whether those are all the arrangements that there are.
    general : whether the statistic asks for a difference that the units share, and not just any difference.
    """

    statistics: np.ndarray
    exact: bool
    general: bool

    def __repr__(self) -> str:
        return f"<PermutationTest: p = {self.p:.3g} from {len(self.statistics):,} arrangements>"

    @property
    def p(self) -> float:
        """The share of arrangements in which the groups differ at least as much as they really do."""
        return p_value(self.statistics, self.statistics[0])

    @property
    def smallest_p(self) -> float:
        """The p of the most extreme arrangement: the best that this design could give."""
        return p_value(self.statistics, self.statistics.max())

    @property
    def can_answer(self) -> bool:
        """Whether any outcome could be significant."""
        return self.smallest_p < ALPHA


def permutation_test(
    points: np.ndarray,
    design: Design,
    *,
    types: np.ndarray | None = None,
    general: bool = True,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> PermutationTest:
    """Test whether the groups' means differ, by shuffling them as the design allows.

    Each unit (caller) gives a contrast between the groups. The statistic is the sum of the products of different
    units' contrasts, over the root of their summed squares. So it is large only if units agree, and no single unit
    can carry it. With fewer than five units it is the squared length of the summed contrasts.

    Parameters
    ----------
    points : (calls, dimensions) array
    design : Design
        From `shuffling.find_design`.
    types : (calls,) array, optional
        Every arrangement's groups are contrasted within each of these, so its use of them plays no part.
    general : bool
        False takes the summed contrasts however many units there are, which says nothing about other units.
    permutations : int
        Where there are no more arrangements than this, all are tried.
    seed : int

    Returns
    -------
    PermutationTest
    """
    # A cell is a block's calls of one type, and is set against the other cells of its stratum: its pool and type.
    kinds = np.zeros(len(points), int) if types is None else types
    cells = combine(design.blocks, kinds)
    _, first, sizes = np.unique(cells, return_index=True, return_counts=True)
    blocks = design.blocks[first]
    strata = combine(design.pools[blocks], kinds[first])
    weights = sizes / (sizes + 1)  # a lone call counts half as much as many
    weights /= np.bincount(blocks, weights)[blocks]
    vectors = centred(means_by(points, cells), strata, weights) * (weights * design.movable[blocks])[:, None]
    vectors /= _unit_scales(vectors, design.units[blocks], design.depths[blocks])[:, None]

    general = general and _comparable_units(design) >= MIN_REPLICATES
    replicates = np.zeros_like(blocks)
    if general:
        order = np.random.default_rng(seed).permutation(design.units.max() + 1)
        replicates = combine(np.where(design.movable, order[design.units], -1))[blocks] % MAX_REPLICATES
    n_groups = design.groups.max() + 1
    group_scales = np.sqrt(np.bincount(design.groups[design.movable], minlength=n_groups).clip(min=1))

    def sums(values: np.ndarray, sets: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Add up the cells' (cells, d) values into (arrangements, sets, groups, d)."""
        shape = (len(batch), sets.max() + 1, n_groups)
        rows = np.ravel_multi_index((np.arange(len(batch))[:, None], sets, batch[:, blocks]), shape).ravel()
        columns = np.tile(np.arange(len(blocks)), len(batch))
        members = csr_array((np.ones(len(rows)), (rows, columns)), shape=(np.prod(shape), len(blocks)))
        return (members @ values).reshape(*shape, -1)

    pairs = combine(replicates, strata)
    _, one_of_pair, pair_sizes = np.unique(pairs, return_index=True, return_counts=True)
    totals = means_by(vectors, pairs) * pair_sizes[:, None]
    owned = [replicates[one_of_pair] == replicate for replicate in range(replicates.max() + 1)]

    def expected(batch: np.ndarray) -> np.ndarray:
        """Give the replicates' sums if each cell were split between the groups as its stratum is."""
        shares = sums(weights[:, None], strata, batch)[..., 0] / np.bincount(strata, weights)[:, None]
        shares = shares[:, strata[one_of_pair]].mT
        return np.stack([shares[..., own] @ totals[own] for own in owned], axis=1)

    statistics, usual = [], expected(design.groups[None])  # without types, no shuffle changes those shares
    for batch in design.arrangements(permutations, seed=seed):
        contrasts = sums(vectors, replicates, batch) - (usual if types is None else expected(batch))
        contrasts = (contrasts / group_scales[:, None]).reshape(len(batch), len(owned), -1)
        statistics.append(_agreement(contrasts) if general else np.square(contrasts).sum(axis=(1, 2)))
    return PermutationTest(np.concatenate(statistics), design.is_exact(permutations), general)


def without_types(points: np.ndarray, types: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Subtract from each call the mean of its type, in which every unit (caller) counts once."""
    return centred(points, combine(types), equal_weights(units, types))


def difference_test(
    points: np.ndarray,
    groups: np.ndarray,
    levels: Sequence[np.ndarray] = (),
    *,
    types: np.ndarray | None = None,
    measures: np.ndarray | None = None,
    general: bool = True,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> tuple[Design, PermutationTest]:
    """Find the design, play down what varies from call to call within a caller, and run the `permutation_test`.

    Parameters
    ----------
    points : (calls, dimensions) array
        From `principal_coordinates`, and then `without_types` if `types` are given.
    groups, levels, types
        As for `shuffling.find_design`.
    measures : (calls, few) array, optional
        A second description of the calls, such as `plain_measures`. Each arrangement counts with the larger of its two
        standardised statistics, so that looking twice does not make p too small.
    general, permutations, seed
        As for `permutation_test`.

    Returns
    -------
    Design, PermutationTest

    Examples
    --------
    Two animals a group cannot give a p below a third, however different they sound.

    >>> callers = np.repeat([0, 1, 2, 3], 50)
    >>> points = np.random.default_rng(0).normal(size=(200, 3)) + 9 * (callers[:, None] > 1)
    >>> difference_test(points, callers // 2, [callers])[1]
    <PermutationTest: p = 0.333 from 6 arrangements>
    """
    design = find_design(groups, levels, types=types)
    units = combine(levels[0]) if levels else np.zeros(len(points), int)
    tests = []
    for view in [points] if measures is None else [points, measures]:
        whitened = view @ whitener(centred(view, units), view)
        tests.append(
            permutation_test(whitened, design, types=types, general=general, permutations=permutations, seed=seed)
        )
    statistics = standardised(np.column_stack([test.statistics for test in tests])).max(axis=1)
    return design, replace(tests[0], statistics=statistics)


def plain_measures(spectrograms: Iterable[np.ndarray], durations_s: np.ndarray) -> np.ndarray:
    """Give each call's mean band, the spread about it and its log duration, as z-scores of shape (calls, 3).

    Callers with different voices who all raise their pitch move in different directions among spectrograms, but in
    the same direction here. `spectrograms` are (frames, bands) arrays in dB.
    """
    spectra = np.array([(10 ** (decibels / 10)).sum(axis=0) for decibels in spectrograms], dtype=float)
    spectra /= spectra.sum(axis=1, keepdims=True)
    bands = np.arange(spectra.shape[1])
    centres = spectra @ bands
    spreads = np.sqrt((spectra * np.square(bands - centres[:, None])).sum(axis=1))
    return standardised(np.column_stack([centres, spreads, np.log(durations_s)]))


def _unit_scales(vectors: np.ndarray, units: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Give each vector's divisor, so that no unit dominates for having many calls or an odd voice."""
    sizes = np.bincount(units, np.square(vectors).sum(axis=1))
    whole = np.bincount(units, depths) == 0
    # Adding the usual size keeps a unit with next to no information from being scaled up to a full vote.
    usual = np.ones(len(sizes))
    for kind in (whole, ~whole):
        if (sizes[kind] > 0).any():
            usual[kind] = np.median(sizes[kind & (sizes > 0)])
    return np.sqrt(sizes + usual)[units]


def _comparable_units(design: Design) -> int:
    """Count the units that have a pair of groups to contrast which another unit has too."""
    shares = means_by(np.eye(design.groups.max() + 1)[design.groups], design.pools)
    has_group = means_by(shares[design.pools] * design.movable[:, None], design.units) > 0
    kinds, counts = np.unique(has_group.astype(int), axis=0, return_counts=True)
    partners = (kinds @ kinds.T >= 2) @ counts - 1
    return int(counts[partners > 0].sum())


def _agreement(contrasts: np.ndarray) -> np.ndarray:
    """Reduce (arrangements, units, values) to how well different units agree, in standard deviations."""
    first, second = np.triu_indices(contrasts.shape[1], 1)
    products = (contrasts @ contrasts.transpose(0, 2, 1))[:, first, second]
    return products.sum(axis=1) / np.maximum(np.linalg.norm(products, axis=1), 1e-12)


def effect_size(points: np.ndarray, design: Design, *, seed: int = 0) -> float:
    """Give the share of the variance between calls that the groups explain, beyond what shuffled groups explain.

    Differences between pools, such as callers in a crossed design, are taken out first, and each unit counts once.

    Parameters
    ----------
    points : (calls, dimensions) array
    design : Design
    seed : int

    Returns
    -------
    float
        An adjusted partial R². It is at most 1, and scatters around 0 when the groups do not differ.
    """
    weights = equal_weights(design.units[design.blocks]) * design.movable[design.blocks]
    weights += 1e-12  # a pool with nothing to swap must still have a mean
    residuals = centred(points, design.pools[design.blocks], weights)
    total = weights @ np.square(residuals).sum(axis=1)
    block_weights = np.bincount(design.blocks, weights)
    block_means = means_by(residuals, design.blocks, weights)

    def explained(groups: np.ndarray) -> float:
        indicators = centred(np.eye(groups.max() + 1)[groups], design.pools, block_weights)
        weighted = indicators.T * block_weights
        sums = weighted @ block_means
        return np.sum(sums * (np.linalg.pinv(weighted @ indicators, 1e-9, hermitian=True) @ sums))

    observed, *shuffled = [explained(groups) for batch in design.arrangements(99, seed=seed) for groups in batch]
    by_chance = np.mean(shuffled or [observed])
    return float((observed - by_chance) / max(total - by_chance, 1e-300))
