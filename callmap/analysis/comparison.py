"""One comparison of groups of calls: its test, effect size, accuracy and repertoires (docs/comparing.md)."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from callmap.analysis import differences, discriminant
from callmap.analysis.repertoires import Repertoires
from callmap.text import counted, quote_list
from helpers.errors import NotDefinedError
from helpers.labels import encode
from helpers.shuffling import ALPHA, PERMUTATIONS, Design, combine, has_one_group


@dataclass(frozen=True, repr=False)
class Comparison:
    """Whether groups of calls sound different. Printing it gives the result in words.

    Attributes
    ----------
    by : the column that gave the groups.
    groups : a row for each group that the test could compare, with its `calls` and `units`.
    design : "crossed" (shuffled within each unit), "nested" (whole units shuffled) or "uncontrolled".
    control : what the units are, such as "callers"; "" if uncontrolled.
    crossed_units, nested_units : how many units have several groups, and how many only one.
    shuffled : what was shuffled, in words.
    p, smallest_p : the permutation p, and the least that this design could give.
    effect_size : the share of variance that the groups explain, beyond shuffled groups.
    accuracy, chance : balanced accuracy on the `left_out` units, and that of a guess; 0 to 1, or None.
    confusion : true groups by predicted groups, as shares; or None.
    beecher_bits : Beecher's information statistic, when callers are compared.
    repertoires : how the groups use the call types, or None.
    background : the same comparison of the quiet sound around the calls, or None.
    types_note : that a model gave or found the call types, if one did.
    scope : which calls were compared, in words, if not all alike.
    independent : False if the groups are labels that were given with the help of the same distances.
    notes : what was left out, and what the result does not show.
    """

    by: str
    groups: pd.DataFrame
    design: str
    control: str
    crossed_units: int
    nested_units: int
    shuffled: str
    test: differences.PermutationTest
    effect_size: float
    classification: discriminant.Classification | None
    left_out: str
    beecher_bits: float | None = None
    repertoires: Repertoires | None = None
    background: "Comparison | None" = None
    types_note: str = ""
    scope: str = ""
    independent: bool = True
    notes: list[str] = field(default_factory=list)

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

    @property
    def sentence(self) -> str:
        """The result, worded for a paper."""
        parts = [self._verdict(), self._sizes(), self.background_note, self._repertoire(), self.types_note]
        return " ".join(filter(None, parts))

    @property
    def background_note(self) -> str:
        """Whether the sound around the calls tells the groups apart as well; "" if that was not tested."""
        if self.background is None or not self.background.test.can_answer:
            return ""
        test = f"p = {self.background.p:.3g}"
        if self.background.classification:
            test += f"; accuracy {self.background.accuracy:.1%}, chance {self.background.chance:.1%}"
        if self.background.p >= ALPHA:
            return f"We found no evidence that the background alone differed ({test})."
        return f"The background alone also differed ({test}), so the difference may not lie in the calls alone."

    def _verdict(self) -> str:
        count = len(self.test.statistics)
        tried = f"all {count:,} arrangements" if self.test.exact else counted(count - 1, "permutation")
        method = f"{counted(self.groups['calls'].sum(), 'call')}{self.scope}; {tried} of {self.shuffled}"
        subject = f"by {self.by} ({quote_list(self.groups.index)})"
        if not self.test.can_answer:
            return (
                f"This design cannot answer whether calls differ {subject}: the smallest p that it could give is "
                f"{self.smallest_p:.3g} ({method})."
            )
        found = "Calls differed" if self.p < ALPHA else "We found no evidence that calls differed"
        caveat = "" if self.control else ", treating calls as independent, which they may not be"
        caveat += "" if self.independent else " (not independent: the labels were given with the help of the map)"
        return f"{found} {subject}{caveat}: p = {self.p:.3g} ({method})."

    def _sizes(self) -> str:
        if not self.test.can_answer and self.beecher_bits is None:
            return ""
        within = f" within {self.control}" if self.design == "crossed" else ""
        text = f"The groups explained {max(self.effect_size, 0):.1%} of the variance{within} (adjusted R²)."
        if self.classification:
            text += (
                f" A linear discriminant had a balanced accuracy of {self.accuracy:.1%} on left-out {self.left_out}"
                f" (chance {self.chance:.1%})."
            )
        if self.beecher_bits is not None:
            text += f" Beecher's information statistic was {self.beecher_bits:z.2f} bits."
        return text

    def _repertoire(self) -> str:
        if self.repertoires is None or not self.repertoires.test.can_answer:
            return ""
        p, shared, count = self.repertoires.test.p, len(self.repertoires.shared), len(self.repertoires.use)
        found = "The groups differed" if p < ALPHA else "We found no evidence that the groups differed"
        return f"{found} in how often they used each call type (p = {p:.3g}); {shared} of {count} types were shared."

    def __repr__(self) -> str:
        return f"<Comparison by {self.by!r}: {self.design}, p = {self.p:.3g}>"

    def __str__(self) -> str:
        return "\n".join([f"Design: {self._design()}.", self.sentence, *(f"- {note}" for note in self.notes)])

    def _design(self) -> str:
        if not self.control:
            return self.design
        if self.crossed_units and self.nested_units:
            counts = f"{self.crossed_units:,} with several groups and {self.nested_units:,} with only one"
            return f"a mixture of crossed and nested (of the {self.control}, {counts})"
        if self.crossed_units:
            return f"crossed with {self.control} (each has several groups)"
        return f"nested ({self.control} each have one group)"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))  # a notebook must show the notes too


def compare_groups(
    points: np.ndarray,
    groups: Any,
    levels: Mapping[str, np.ndarray],
    *,
    by: str = "group",
    types: np.ndarray | None = None,
    measures: np.ndarray | None = None,
    individuality: bool = False,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Comparison:
    """Compare groups of calls, given as arrays. `helpers.compare` does this for a column of a study.

    Parameters
    ----------
    points : (calls, dimensions) array
        From `differences.principal_coordinates`.
    groups : (calls,) array-like of str
        Every call must have one.
    levels : dict of plural noun -> (calls,) array
        What makes calls alike: the control, such as "callers", then smaller units, such as "recordings".
    by : str
        What to call the groups.
    types : (calls,) array, optional
        Compare within these.
    measures : (calls, few) array, optional
        From `differences.plain_measures`. Only the test uses them.
    individuality : bool
        The groups are the callers.
    permutations, seed : int

    Returns
    -------
    Comparison
    """
    names, codes = encode(groups)
    control, units = next(iter(levels.items()), ("", np.arange(len(codes))))
    if types is not None:
        points = differences.without_types(points, types, units)
        measures = None if measures is None else differences.without_types(measures, types, units)
    blocks = dict(levels)
    if individuality and "days" in levels:
        # Two animals recorded on one day rarely share a microphone, so each one's day is a unit of its own.
        blocks["days"] = combine(levels["days"], codes)

    options: dict[str, Any] = {"types": types, "measures": measures, "permutations": permutations, "seed": seed}
    design, test = differences.difference_test(points, codes, list(blocks.values()), **options)
    if not design.movable.any():
        raise NotDefinedError(f"No two calls that could be compared differ in {by}.")
    whole = design.depths == 0
    nested, crossed = int(whole.sum()), len(np.unique(design.units[~whole]))
    shuffled = _shuffled(design, list(levels))
    notes = _design_notes(control, test, crossed)

    if levels and test.general and test.p >= ALPHA and not nested:
        own = differences.difference_test(points, codes, list(blocks.values()), general=False, **options)[1]
        if own.p < ALPHA:
            notes.append(
                f"Within these {control} the groups did differ (p = {own.p:.3g}), but not in a way that the {control} "
                "share. Each may change in its own way, or its groups may come from different bouts or sittings."
            )

    for noun in _straddling(codes, levels):
        # Such units tie calls together across the control's, so the claim must survive shuffling them as well.
        other_design, other = differences.difference_test(points, codes, [levels[noun]], **options)
        notes.append(
            f"Most {noun} have one value of {by} and span several {control}, so whole {noun} were shuffled too "
            f"(p = {other.p:.3g}, against {test.p:.3g}). The larger p is reported."
        )
        if other.p > test.p:
            test, shuffled = other, _shuffled(other_design, [noun])

    noun = independent_level(codes, levels)
    held_out = levels if noun == control else {noun: levels[noun]}
    classification, left_out = _classify(points, groups, held_out, crossed=crossed > 0, seed=seed)
    if classification is None:
        notes.append(f"There is no accuracy: it needs at least two groups that each have two {control or 'calls'}.")
    elif missing := [name for name in names if name not in classification.confusion]:
        notes.append(f"The accuracy leaves out {quote_list(missing)}: too few {left_out} to learn from.")
    if classification and classification.accuracy <= classification.chance and test.p < ALPHA:
        notes.append(f"The accuracy is no better than chance: {left_out} differ more than the groups do.")
    bits = None
    if individuality:
        with suppress(NotDefinedError):
            bits = discriminant.beecher(points, codes)

    tested = design.movable[design.blocks]
    sizes = pd.Series(units[tested]).groupby(codes[tested]).agg(calls="size", units="nunique")
    sizes = sizes.rename(index=dict(enumerate(names)))
    if not tested.all():
        untested = [name for name in names if name not in sizes.index]
        which = f", among them all of {quote_list(untested)}" if untested else ""
        notes.append(f"The test leaves out {counted((~tested).sum(), 'call')} with no other {by} to swap with{which}.")
    kind = "crossed" if crossed >= nested else "nested"
    return Comparison(
        by=by,
        groups=sizes,
        design=kind if levels else "uncontrolled",
        control=control,
        crossed_units=crossed,
        nested_units=nested if levels else 0,
        shuffled=shuffled,
        test=test,
        effect_size=differences.effect_size(points, design, seed=seed),
        classification=classification,
        left_out=left_out,
        beecher_bits=bits,
        notes=notes,
    )


def _shuffled(design: Design, nouns: list[str]) -> str:
    """Say in words what a design shuffles."""
    if not nouns:
        return "single calls"
    whole, within = design.movable & (design.depths == 0), design.movable & (design.depths > 0)
    parts = []
    if within.any():
        several = np.bincount(design.blocks) > 1
        kinds = [f"whole {nouns[depth]}" for depth in np.unique(design.depths[within & several])]
        kinds += ["calls"] if (within & ~several).any() else []
        count = len(np.unique(design.units[within]))
        where = f"each of {count:,}" if count > 1 else "one of the"
        parts.append(f"{' and '.join(kinds)} within {where} {nouns[0]}")
    if whole.any():
        parts.append(f"{whole.sum():,} whole {nouns[0]}")
    return ", and of ".join(parts)


def _design_notes(control: str, test: differences.PermutationTest, crossed: int) -> list[str]:
    if not control:
        return [
            "The calls are not independent if an animal or a recording gave more than one, and nothing here could be "
            "controlled for. The p and the accuracy are then too good. Add the callers as a column, or name a control."
        ]
    if not test.can_answer and crossed:
        return [f"There is too little to shuffle. It needs more {control}, or more days or recordings of each group."]
    if not test.can_answer:
        return [
            f"The groups cannot be told from the {control} themselves, however many calls there are. Two groups need "
            f"about 4 {control} each, or {control} that have both."
        ]
    if crossed and not test.general:
        return [
            f"Fewer than {differences.MIN_REPLICATES} {control} have the same groups to compare, so the result holds "
            f"for these {control} only."
        ]
    return []


def _straddling(codes: np.ndarray, levels: Mapping[str, np.ndarray]) -> list[str]:
    """Name the smaller levels that, for most calls, hold one group but several of the control's units."""
    if not levels:
        return []
    (_, units), *smaller = levels.items()
    return [
        noun
        for noun, values in smaller
        if noun != "days" and (has_one_group(codes, values) & ~has_one_group(units, values)).mean() > 0.5
    ]


def independent_level(groups: np.ndarray, levels: Mapping[str, np.ndarray]) -> str:
    """Name the level whose units are replicates: the control, unless it cuts across callers that have one group."""
    return "callers" if "callers" in _straddling(groups, levels) else next(iter(levels), "")


def _classify(
    points: np.ndarray, groups: Any, levels: Mapping[str, np.ndarray], *, crossed: bool, seed: int
) -> tuple[discriminant.Classification | None, str]:
    """Leave out the control's units. If each has groups of its own, as with song syllables, leave out smaller ones."""
    candidates = {**levels, "calls": np.arange(len(points))}
    (noun, units), *smaller = candidates.items()
    with suppress(NotDefinedError):
        return discriminant.classify_left_out(points, groups, units, seed=seed), noun
    for noun, values in smaller if crossed else []:
        with suppress(NotDefinedError):
            return discriminant.classify_left_out(points, groups, values, within=units, seed=seed), noun
    return None, ""
