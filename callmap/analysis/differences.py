"""Do groups of calls differ? A permutation test and its effect size (docs/comparing.md)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from helpers.shuffling import ALPHA, PERMUTATIONS, Design, combine, p_value, standardised

SHRINKAGE = 1.0  # added to every variance, as a multiple of their mean, so that faint directions are not blown up
MIN_REPLICATES = 5  # fewer callers cannot show that they agree
MAX_REPLICATES = 50  # more are pooled at random, which bounds the work


def sums_by(values: np.ndarray, codes: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Add up the rows of `values` (n, d) by `codes` (n,)."""
    return csr_array((weights * np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values


def means_by(values: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Average the rows of `values` (n, d) by `codes` (n,), which number their sets from 0 without a gap."""
    weights = np.ones(len(codes)) if weights is None else weights
    return sums_by(values, codes, weights / np.bincount(codes, weights)[codes])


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


class Cells:
    """A design's calls as they are compared. A cell is a block's calls of one type; its stratum is its pool and type.

    Parameters
    ----------
    design : Design
    types : (calls,) array, optional
        Every arrangement's groups are contrasted within each of these, so its use of them plays no part.
    amounts : (groups,) array, optional
        The measurement that each group stands for. There is then one contrast, the trend along it.

    Attributes
    ----------
    of_call : (calls,) each call's cell.
    blocks, strata, units, weights : (cells,)
    whole : (cells,) whether the cell's unit is shuffled whole.
    general : whether there are enough units, such as callers, to show that they agree.
    """

    def __init__(self, design: Design, types: np.ndarray | None = None, amounts: np.ndarray | None = None) -> None:
        kinds = np.zeros(len(design.blocks), int) if types is None else types
        self.design, self.amounts, self.of_call = design, amounts, combine(design.blocks, kinds)
        _, first, sizes = np.unique(self.of_call, return_index=True, return_counts=True)
        self.blocks = design.blocks[first]
        self.strata = combine(design.pools[self.blocks], kinds[first])
        self.units, self.whole = design.units[self.blocks], design.depths[self.blocks] == 0
        weights = sizes / (sizes + 1)  # a lone call counts half as much as many
        self.weights = weights / np.bincount(self.blocks, weights)[self.blocks]
        comparable = _comparable_units(design) if amounts is None else len(set(design.units[design.movable]))
        self.general = comparable >= MIN_REPLICATES

    def contrasts(self, vectors: np.ndarray, apart: bool, permutations: int, seed: int) -> Iterator[np.ndarray]:
        """Yield batches (arrangements, units, groups, d) of how far each group's `vectors` (cells, d) exceed its share.

        The first arrangement is the observed one. Unless the units are kept `apart`, they are added up into one.
        """
        design, blocks, strata = self.design, self.blocks, self.strata
        replicates = np.zeros_like(blocks)
        if apart:
            order = np.random.default_rng(seed).permutation(design.units.max() + 1)
            replicates = combine(np.where(design.movable, order[design.units], -1))[blocks] % MAX_REPLICATES
        scales = np.sqrt(np.bincount(design.groups[design.movable], minlength=design.groups.max() + 1).clip(min=1))
        scales = scales if self.amounts is None else np.ones(1)

        def sums(values: np.ndarray, sets: np.ndarray, batch: np.ndarray) -> np.ndarray:
            """Add up the cells' (cells, d) values into (arrangements, sets, groups, d)."""
            shape, groups = (len(batch), sets.max() + 1, len(scales)), batch[:, blocks]
            factors = np.ones(groups.shape) if self.amounts is None else self.amounts[groups]
            rows = np.ravel_multi_index((np.arange(len(batch))[:, None], sets, groups % len(scales)), shape).ravel()
            columns = np.tile(np.arange(len(blocks)), len(batch))
            members = csr_array((factors.ravel(), (rows, columns)), shape=(np.prod(shape), len(blocks)))
            return (members @ values).reshape(*shape, -1)

        pairs = combine(replicates, strata)
        one_of_pair, totals = np.unique(pairs, return_index=True)[1], sums_by(vectors, pairs)
        owned = [replicates[one_of_pair] == replicate for replicate in range(replicates.max() + 1)]

        def expected(batch: np.ndarray) -> np.ndarray:
            """Give the replicates' sums if each cell were split between the groups as its stratum is."""
            shares = sums(self.weights[:, None], strata, batch)[..., 0] / np.bincount(strata, self.weights)[:, None]
            shares = shares[:, strata[one_of_pair]].mT
            return np.stack([shares[..., own] @ totals[own] for own in owned], axis=1)

        # If every stratum is a whole pool, no shuffle changes those shares.
        usual = expected(design.groups[None]) if strata.max() == design.pools.max() else None
        for batch in design.arrangements(permutations, seed=seed):
            yield (sums(vectors, replicates, batch) - (expected(batch) if usual is None else usual)) / scales[:, None]


def permutation_test(
    points: np.ndarray, cells: Cells, *, general: bool = True, permutations: int = PERMUTATIONS, seed: int = 0
) -> PermutationTest:
    """Test whether the groups' means differ, by shuffling them as the design allows.

    Each unit (caller) gives a contrast between the groups. The statistic is the sum of the products of different
    units' contrasts, over the root of their summed squares. So it is large only if units agree, and no single unit
    can carry it. With fewer than five units it is the squared length of the summed contrasts.

    Parameters
    ----------
    points : (calls, dimensions) array
    cells : Cells
    general : bool
        False takes the summed contrasts however many units there are, which says nothing about other units.
    permutations : int
        Where there are no more arrangements than this, all are tried.
    seed : int

    Returns
    -------
    PermutationTest
    """
    weights = cells.weights * cells.design.movable[cells.blocks]
    vectors = centred(means_by(points, cells.of_call), cells.strata, cells.weights) * weights[:, None]
    vectors /= _unit_scales(vectors, cells.units, cells.whole)[:, None]
    general, statistics = general and cells.general, []
    for batch in cells.contrasts(vectors, general, permutations, seed):
        contrasts = batch.reshape(*batch.shape[:2], -1)
        statistics.append(_agreement(contrasts) if general else np.square(contrasts).sum(axis=(1, 2)))
    return PermutationTest(np.concatenate(statistics), cells.design.is_exact(permutations), general)


def without_types(points: np.ndarray, types: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Subtract from each call the mean of its type, in which every unit (caller) counts once."""
    return centred(points, combine(types), equal_weights(units, types))


def difference_test(views: Sequence[np.ndarray], cells: Cells, **options: Any) -> PermutationTest:
    """Play down what varies from call to call within a caller, and run the `permutation_test`.

    Parameters
    ----------
    views : sequence of (calls, dimensions) arrays
        Descriptions of the calls, `without_types` if `cells` has types. Each arrangement counts with the largest of
        its standardised statistics, so that looking twice does not make p too small.
    cells : Cells
    **options
        For `permutation_test`.

    Returns
    -------
    PermutationTest

    Examples
    --------
    Two animals a group cannot give a p below a third, however different they sound.

    >>> from helpers.shuffling import find_design
    >>> callers = np.repeat([0, 1, 2, 3], 50)
    >>> points = np.random.default_rng(0).normal(size=(200, 3)) + 9 * (callers[:, None] > 1)
    >>> difference_test([points], Cells(find_design(callers // 2, [callers])))
    <PermutationTest: p = 0.333 from 6 arrangements>
    """
    units = cells.units[cells.of_call]
    units = units if np.bincount(units).max() > 1 else np.zeros_like(units)
    tests = [permutation_test(view @ whitener(centred(view, units), view), cells, **options) for view in views]
    return replace(tests[0], statistics=standardised(np.column_stack([test.statistics for test in tests])).max(axis=1))


def _unit_scales(vectors: np.ndarray, units: np.ndarray, is_whole: np.ndarray) -> np.ndarray:
    """Give each vector's divisor, so that no unit dominates for having many calls or an odd voice."""
    sizes = np.bincount(units, np.square(vectors).sum(axis=1))
    whole = np.bincount(units, is_whole) > 0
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


def effect_size(points: np.ndarray, cells: Cells, *, seed: int = 0) -> float:
    """Give the share of the variance between calls that the groups explain, beyond what shuffled groups explain.

    Differences between pools, such as callers in a crossed design, are taken out first, and each unit counts once.

    Parameters
    ----------
    points : (calls, dimensions) array
    cells : Cells
    seed : int

    Returns
    -------
    float
        An adjusted partial R². It is at most 1, and scatters around 0 when the groups do not differ.
    """
    design = cells.design
    weights = equal_weights(design.units[design.blocks]) * design.movable[design.blocks]
    weights += 1e-12  # a pool with nothing to swap must still have a mean
    residuals = centred(points, design.pools[design.blocks], weights)
    total = weights @ np.square(residuals).sum(axis=1)
    block_weights = np.bincount(design.blocks, weights)
    block_means = means_by(residuals, design.blocks, weights)

    def explained(groups: np.ndarray) -> float:
        indicators = np.eye(groups.max() + 1)[groups] if cells.amounts is None else cells.amounts[groups, None]
        indicators = centred(indicators, design.pools, block_weights)
        weighted = indicators.T * block_weights
        sums = weighted @ block_means
        return np.sum(sums * (np.linalg.pinv(weighted @ indicators, 1e-9, hermitian=True) @ sums))

    observed, *shuffled = [explained(groups) for batch in design.arrangements(99, seed=seed) for groups in batch]
    by_chance = np.mean(shuffled or [observed])
    return float((observed - by_chance) / max(total - by_chance, 1e-300))
