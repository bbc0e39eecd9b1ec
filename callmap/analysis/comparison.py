"""The statistics of one comparison, on arrays: its test, effect size, accuracy and traits (docs/comparing.md)."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from callmap.analysis import differences, discriminant
from callmap.analysis.differences import Cells
from callmap.analysis.traits import trait_table
from helpers.errors import NotDefinedError
from helpers.headline import across
from helpers.labels import encode
from helpers.shuffling import ALPHA, PERMUTATIONS, Design, combine, find_design, has_one_group, standardised

# Different voices that all rise in pitch move in different directions among spectrograms, but in the same one in these.
PLAIN_TRAITS = ["centroid_hz", "bandwidth_hz", "duration_99_s"]


@dataclass(frozen=True, repr=False)
class Evidence:
    """What `compare_groups` found.

    Attributes
    ----------
    groups : a row for each group that the test could compare, with its `calls` and `units`. A measurement has one.
    units, tested : how many units took part, and (calls,) whether a shuffle could move each call.
    control : what the units are, such as "callers"; "" if there are none.
    crossed_units, nested_units : how many units have several groups, and how many only one.
    test, shuffles, levels : the test that is reported, the design that it shuffled, and that design's kinds of unit.
    p_by_level : the p from shuffling the control, and from each smaller unit that cuts across it. The largest counts.
    own_p : if crossed units do not agree, the p of any difference within them; else None.
    effect_size : the share of variance that the groups explain, beyond shuffled groups.
    classification, left_out : how well left-out calls were classified, or None, and what was left out in turn.
    beecher_bits : Beecher's information statistic, when callers are compared.
    effects, unit_means : the `traits.trait_table`, and the traits' means by `unit` and `group`. Empty without traits.
    """

    groups: pd.DataFrame
    units: int
    tested: np.ndarray
    control: str
    crossed_units: int
    nested_units: int
    test: differences.PermutationTest
    shuffles: Design
    levels: list[str]
    p_by_level: dict[str, float]
    own_p: float | None
    effect_size: float
    classification: discriminant.Classification | None
    left_out: str
    beecher_bits: float | None
    effects: pd.DataFrame
    unit_means: pd.DataFrame

    @property
    def design(self) -> str:
        """The design of most units: "crossed" (shuffled within each), "nested" (whole) or "uncontrolled"."""
        return (
            "uncontrolled" if not self.control else "crossed" if self.crossed_units >= self.nested_units else "nested"
        )

    @property
    def p(self) -> float:
        """The permutation p."""
        return self.test.p

    @property
    def smallest_p(self) -> float:
        """The least p that this design could give."""
        return self.test.smallest_p

    @property
    def accuracy(self) -> float | None:
        """The balanced accuracy on left-out units, 0 to 1."""
        return self.classification.accuracy if self.classification else None

    @property
    def chance(self) -> float | None:
        """The balanced accuracy of a guess, 0 to 1."""
        return self.classification.chance if self.classification else None

    @property
    def confusion(self) -> pd.DataFrame | None:
        """True groups by predicted groups. Each row adds up to 1."""
        return self.classification.confusion if self.classification else None


def compare_groups(
    points: np.ndarray,
    groups: Any,
    levels: Mapping[str, np.ndarray],
    *,
    amounts: np.ndarray | None = None,
    types: np.ndarray | None = None,
    traits: pd.DataFrame | None = None,
    plain_traits: bool = False,
    individuality: bool = False,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Evidence:
    """Compare groups of calls, given as arrays. `helpers.compare` does this for a column of a study.

    Parameters
    ----------
    points : (calls, dimensions) array
        Such as `study.coordinates`.
    groups : (calls,) array-like of str
        Every call must have one.
    levels : dict of plural noun -> (calls,) array
        What makes calls alike: the control, such as "callers", then smaller units, such as "recordings".
    amounts : (calls,) array, optional
        The number that each call's group stands for, to test for a trend along it.
    types : (calls,) array, optional
        Compare within these.
    traits : DataFrame, optional
        As for `traits.trait_table`.
    plain_traits : bool
        Let the test look at the `PLAIN_TRAITS` too.
    individuality : bool
        The groups are the callers.
    permutations, seed : int

    Returns
    -------
    Evidence
    """
    groups, (names, codes) = np.asarray(groups), encode(groups)
    control, units = next(iter(levels.items()), ("", np.arange(len(codes))))
    values = None if amounts is None else differences.means_by(amounts, codes)
    views = [points]
    if traits is not None and plain_traits:
        views.append(standardised(np.log(traits[PLAIN_TRAITS].to_numpy())))
    if types is not None:
        views = [differences.without_types(view, types, units) for view in views]
        traits = None if traits is None else traits - traits.groupby(types).transform("mean") + traits.mean()
    if individuality and "days" in levels:
        # Two animals recorded on one day rarely share a microphone, so each one's day is a unit of its own.
        levels = {**levels, "days": combine(levels["days"], codes)}

    cells = designs(codes, levels, types, values)
    design = cells[control].design
    if not design.movable.any():
        raise NotDefinedError("No two calls that could be compared are in different groups.")
    options: dict[str, Any] = {"permutations": permutations, "seed": seed}
    tests = {noun: differences.difference_test(views, one, **options) for noun, one in cells.items()}
    weakest = max(tests, key=lambda noun: tests[noun].p)
    kinds = {noun: levels if noun == control else {noun: levels[noun]} for noun in cells}
    nested, crossed = int((design.depths == 0).sum()), len(set(design.units[design.depths > 0]))
    own_p = None
    if tests[control].general and tests[control].p >= ALPHA and not nested:
        own_p = differences.difference_test(views, cells[control], general=False, **options).p

    classification, left_out, bits, effects, unit_means = None, "", None, pd.DataFrame(), pd.DataFrame()
    if amounts is None:
        classification, left_out = _classify(views[0], groups, [*kinds.values()][-1], crossed > 0, seed)
    if individuality:
        with suppress(NotDefinedError):
            bits = discriminant.beecher(views[0], codes)
        # Callers who were each recorded once have only their calls to be set against.
        options["sittings"] = units if tests[weakest].can_answer else np.arange(len(codes))
    if traits is not None:
        effects = most_cautious([trait_table(traits, one, names, **options) for one in cells.values()])
        unit_means = traits.assign(unit=units, group=groups if amounts is None else amounts)
        unit_means = unit_means.groupby(["unit", "group"]).mean()

    tested = design.movable[design.blocks]
    sizes = pd.Series(units[tested]).groupby(codes[tested] * (amounts is None)).agg(calls="size", units="nunique")
    return Evidence(
        groups=sizes.rename(index=dict(enumerate(names if amounts is None else ["all"]))),
        units=len(set(units[tested])),
        tested=tested,
        control=control,
        crossed_units=crossed,
        nested_units=nested if levels else 0,
        test=tests[weakest],
        shuffles=cells[weakest].design,
        levels=list(kinds[weakest]),
        p_by_level={noun: test.p for noun, test in tests.items()},
        own_p=own_p,
        effect_size=differences.effect_size(views[0], cells[control], seed=seed),
        classification=classification,
        left_out=left_out,
        beecher_bits=bits,
        effects=effects,
        unit_means=unit_means,
    )


def designs(codes: np.ndarray, levels: Mapping[str, np.ndarray], types: Any, amounts: Any) -> dict[str, Cells]:
    """Give the shuffles that a claim must survive: the control's, then those of units that cut across it."""
    shuffled = {next(iter(levels), ""): [*levels.values()]}
    shuffled |= {noun: [levels[noun]] for noun in straddling(codes, levels)}
    return {noun: Cells(find_design(codes, units, types=types), types, amounts) for noun, units in shuffled.items()}


def repeats(copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Mark the calls (calls,) whose group already has a copy of them. They are no further evidence."""
    return pd.Series(combine(copies, groups)).duplicated().to_numpy()


def straddling(groups: np.ndarray, levels: Mapping[str, np.ndarray]) -> list[str]:
    """Name the smaller levels that, for most calls, hold one group but several of the control's units."""
    control, *smaller = [*levels] or [""]
    spanning = {noun: ~has_one_group(levels[control], levels[noun]) for noun in reversed(smaller)}
    return [noun for noun, spans in spanning.items() if np.mean(spans & has_one_group(groups, levels[noun])) > 0.5]


def most_cautious(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Give the first table of traits, with the largest p and the widest interval that any of them has."""
    table, *others = (one.set_index(["group", "trait"]) for one in tables)
    for other in (one.reindex(table.index) for one in others):
        table[["p", "p_adjusted"]] = np.maximum(table[["p", "p_adjusted"]], other[["p", "p_adjusted"]].fillna(1))
        table["low"] = np.minimum(table["low"], table["effect"] + other["low"] - other["effect"])
        table["high"] = np.maximum(table["high"], table["effect"] + other["high"] - other["effect"])
    return table.reset_index()


def _classify(
    points: np.ndarray, groups: Any, levels: Mapping[str, np.ndarray], crossed: bool, seed: int
) -> tuple[discriminant.Classification | None, str]:
    """Leave out the control's units. If each has groups of its own, as with song syllables, leave out smaller ones."""
    (noun, units), *smaller = {**levels, "calls": np.arange(len(points))}.items()
    with suppress(NotDefinedError):
        return discriminant.classify_left_out(points, groups, units, seed=seed), noun
    noun, values = across(dict(smaller), groups)
    if crossed and noun:
        with suppress(NotDefinedError):
            return discriminant.classify_left_out(points, groups, values, within=units, seed=seed), noun
    return None, ""
