"""A comparison in words: its sentences for a paper, and its notes. Nothing is tested here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from callmap.analysis.comparison import Evidence
from callmap.analysis.differences import MIN_REPLICATES
from callmap.analysis.repertoires import Repertoires
from callmap.input.metadata import case_twins
from callmap.study.variables import Variable
from callmap.text import counted, quote_list
from helpers.shuffling import ALPHA

MEASURED = 0.8  # a trait that was measured on a smaller share of the calls is marked
USUAL = ("f0_mean_hz", "duration_99_s", "peak_hz", "centroid_hz")  # quoted before the traits that go with them
# Applied in turn to a feature's name without its unit.
TITLES = {
    "duration_99": "duration",
    "cpp": "cepstral peak prominence",
    "f0_change": "pitch change",
    r"f0_(\w+)": r"\1 pitch",
    r"dominant_(\w+)": r"\1 dominant frequency",
    "(peak|lowest|highest|centroid)": r"\1 frequency",
    r"(\w+)_90": r"\1 of 90% of the energy",
    r"freq_(\w+)": r"frequency_\1",
    r"(\w+)_q0?(\d+)": r"\1 at \2% of the energy",
    r"(\w+)_median": r"median \1",
    r"(\w+)_iqr": r"interquartile \1 range",
}


def trait_title(trait: str) -> tuple[str, str]:
    """Give a feature's name in words, and its unit.

    Examples
    --------
    >>> trait_title("f0_mean_hz"), trait_title("spectral_entropy")
    (('mean pitch', 'Hz'), ('spectral entropy', ''))
    """
    name, _, suffix = trait.rpartition("_")
    unit = {"hz": "Hz", "s": "s", "db": "dB"}.get(suffix, "")
    name = name if unit else trait
    for pattern, words in TITLES.items():
        name = re.sub(f"^{pattern}$", words, name)
    return name.replace("_", " "), unit


def _p(p: float) -> str:
    return f"p = {p:.3f}" if p >= 0.001 else f"p = {p:.1g}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


@dataclass(frozen=True, repr=False)
class Comparison(Evidence):
    """Whether and how calls differ: the `Evidence`, with what it was drawn from. Printing it gives it in words.

    Attributes
    ----------
    by, variable : the column, and how it was read.
    asked : the options of `compare`.
    rows, dropped : the calls that were compared, and how many were not, by reason.
    callers, types : how many of each those calls have.
    found_types, types_by_model : whether the types are groups that callmap found, and how many a model gave.
    independent : False if the groups are labels that were given with the help of the same distances.
    relabelled : whether the labels that were compared are not the current ones.
    adapted : whether the plain outline stood in for `distance=adapted`.
    repertoires : how the groups use the call types, or None.
    background : the same comparison of the quiet sound around the calls, or None.
    """

    by: str
    variable: Variable
    asked: dict[str, Any]
    rows: np.ndarray
    dropped: dict[str, int]
    callers: int
    types: int
    found_types: bool
    types_by_model: int
    independent: bool
    relabelled: bool
    adapted: bool
    repertoires: Repertoires | None
    background: Evidence | None

    @property
    def of_callers(self) -> bool:
        """Whether the groups are the callers."""
        return self.variable.column == "individual"

    @property
    def _compared(self) -> str:
        return "callers" if self.of_callers else "groups"

    @property
    def per(self) -> str:
        """What a slope is per, such as "per day"; "" for groups."""
        return {"date": "per day", "measurement": f"per unit of {self.by}"}.get(self.variable.kind, "")

    @property
    def traits(self) -> pd.DataFrame:
        """The contents of compare-<column>-traits.csv: a row for each trait and contrast. `mark` is a caution."""
        table = self.effects.copy()
        other = self.groups.index[0] if len(self.groups) == 2 else "the rest"
        table["contrast"] = "between callers" if self.of_callers else self.per or table["group"] + f" vs {other}"
        scarce = table["measured"][table["measured"] < MEASURED].map("measured on only {:.0%} of the calls".format)
        noisy = np.where(table["follows_snr"], "follows the signal-to-noise ratio", "")
        table["mark"] = (scarce.astype(str).reindex(table.index, fill_value="") + "; " + noisy).str.strip("; ")
        table = table[["trait", "contrast", "effect", "low", "high", "p", "p_adjusted", "measured", "mark"]]
        return table.assign(repeatability=table["effect"]) if self.of_callers else table

    @property
    def leading(self) -> pd.DataFrame:
        """The `traits`, clearest first, with only one each of pitch, timing, the spectrum and the rest."""
        table = self.traits.dropna(subset="effect")
        order = {
            "doubtful": table["p_adjusted"] >= ALPHA,
            "marked": table["mark"] != "",
            "unusual": ~table["trait"].isin(USUAL),
            "p": table["p_adjusted"],
            "size": -(table["effect"] / (table["high"] - table["low"])).abs(),
        }
        table = table.loc[pd.DataFrame(order).sort_values(list(order)).index]
        return table[~table["trait"].str.extract("(^f0|_s$|_hz$|$)")[0].duplicated()]

    @property
    def sentence(self) -> str:
        """The result, worded for a paper."""
        parts = [self._verdict(), self.limits, self._sizes(), self.trait_sentence, self.background_note]
        return " ".join(filter(None, [*parts, self._repertoire(), self.types_note]))

    @property
    def shuffled(self) -> str:
        """What was shuffled, in words."""
        design, nouns = self.shuffles, self.levels
        if not nouns:
            return "single calls"
        whole, within = design.movable & (design.depths == 0), design.movable & (design.depths > 0)
        several, count = np.bincount(design.blocks) > 1, len(set(design.units[within]))
        depths = np.unique(design.depths[within])
        kinds = [f"whole {nouns[depth]}" for depth in depths if several[design.depths == depth].any()]
        kinds += ["calls"] * (len(kinds) < len(depths))
        where = f"each of {count:,}" if count > 1 else "one of the"
        parts = [f"{_listed(kinds)} within {where} {nouns[0]}"] if count else []
        return ", and of ".join(parts + [f"{whole.sum():,} whole {nouns[0]}"] * bool(whole.any()))

    @property
    def sample(self) -> str:
        """Which calls were compared, in words."""
        kind = f" of type “{self.asked['call_type']}”" if self.asked["call_type"] else ""
        units = f" from {self.units:,} {self.control}" if self.control and not self.of_callers else ""
        within = ", compared within call types" * self.asked["within_types"]
        return f"{counted(self.groups['calls'].sum(), 'call')}{kind}{units}{within}"

    def _verdict(self) -> str:
        count, names = len(self.test.statistics), [f"“{name}”" for name in self.groups.index]
        tried = f"all {count:,} arrangements" if self.test.exact else counted(count - 1, "permutation")
        method = f"{self.sample}; {tried} of {self.shuffled}"
        claim = f"differed by {self.by}, between {_listed(names) if len(names) < 5 else f'{len(names)} groups'}"
        if self.of_callers:
            claim = f"differed between {len(names)} callers"
        if self.variable.amounts is not None:
            ends = self.variable.values[self.rows[self.variable.amounts[self.rows].argsort()[[0, -1]]]]
            claim = f"changed with {self.by}, between {ends[0]} and {ends[1]}"
        if not self.test.can_answer:
            best = f"at best it could give {_p(self.smallest_p)}"
            return f"This design cannot answer whether calls {claim}: {best} ({method})."
        found = "Calls" if self.p < ALPHA else "We found no evidence that the overall sound of calls"
        return f"{found} {claim} (permutation test, {_p(self.p)}; {method})."

    @property
    def limits(self) -> str:
        """What the result cannot speak for; "" if nothing."""
        parts = []
        if not self.control:
            parts.append("Calls were treated as independent, which they may not be.")
        if self.callers == 1:
            parts.append("All calls came from one caller, so the result holds for that animal only.")
        elif self.control and not self.callers:
            parts.append(f"Callers were unknown, so {self.control} were treated as independent.")
        if self.crossed_units and self.test.can_answer and not self.test.general and not self.of_callers:
            few = f"Fewer than {MIN_REPLICATES} {self.control} allowed the same comparison"
            parts.append(f"{few}, so the result holds for these {self.control} only.")
        if not self.independent:
            parts.append("The labels were given with the help of the same distances, so the test is not independent.")
        return " ".join(parts)

    def _sizes(self) -> str:
        if not self.test.can_answer and self.beecher_bits is None:
            return ""
        within = f" within {self.control}" if self.design == "crossed" else ""
        cause = "The trend" if self.per else f"The {self._compared}"
        text = f"{cause} explained {max(self.effect_size, 0):.1%} of the variance{within} (adjusted R²)."
        if self.confusion is not None:
            some = f", among {len(self.confusion)} of the {self._compared}" * (len(self.confusion) < len(self.groups))
            text += (
                f" A linear discriminant had a balanced accuracy of {self.accuracy:.1%} on left-out {self.left_out}"
                f" (chance {self.chance:.1%}{some})."
            )
        if self.beecher_bits is not None:
            text += f" Beecher's information statistic was {self.beecher_bits:z.2f} bits."
        return text

    @property
    def trait_sentence(self) -> str:
        """How the calls differ, in up to three traits, worded for a paper; "" if the design cannot tell."""
        if not self.test.can_answer:
            return ""
        table, leading = self.traits, self.leading.dropna(subset="low")
        contrasts = table["contrast"].nunique()
        tests = f"{table['trait'].nunique()} traits" + f" in {contrasts} groups" * (contrasts > 1)
        clauses = [self._clause(row) for row in leading[leading["p_adjusted"] < ALPHA].head(3).itertuples()]
        if not clauses:
            return f"No single trait showed a clear effect after adjusting for {tests}."
        text = _listed(clauses)
        return f"{text[0].upper()}{text[1:]}, with p adjusted for {tests}."

    def _clause(self, row: Any) -> str:
        name, unit = trait_title(row.trait)
        scale, unit = (1000, "ms") if unit == "s" and abs(row.effect) < 1 else (1, unit)
        scale = 1 if self.of_callers else scale * np.sign(row.effect)
        low, high = sorted([scale * row.low, scale * row.high])
        digits = 2 if self.of_callers else max(0, -int(np.floor(np.log10(max((high - low) / 6, 1e-4 * high)))))
        size = f"{scale * row.effect:,.{digits}f}"
        details = f"95% CI {low:z,.{digits}f} to {high:z,.{digits}f}; {_p(row.p_adjusted)}; {row.mark}".strip("; ")
        if self.of_callers:
            return f"{name} had a repeatability of {size} ({details})"
        size = f"{size} {unit}".strip()
        if self.per:
            return f"{name} {'rose' if row.effect > 0 else 'fell'} by {size} {self.per} ({details})"
        in_time = ("shorter", "longer") if re.match("duration|time_iqr", row.trait) else ("earlier", "later")
        more = in_time if row.trait.endswith("_s") else ("lower", "higher")
        other = f"“{self.groups.index[0]}”" if len(self.groups) == 2 else "the rest"
        group = f"{self.by} “{self.effects['group'][row.Index]}”"
        return f"{name} was {size} {more[int(row.effect > 0)]} for {group} than for {other} ({details})"

    @property
    def background_note(self) -> str:
        """Whether the sound around the calls tells the groups apart as well; "" if that was not tested."""
        if self.background is None or not self.background.test.can_answer:
            return ""
        test = _p(self.background.p)
        if self.background.classification:
            test += f"; accuracy {self.background.accuracy:.1%}, chance {self.background.chance:.1%}"
        if self.background.p >= ALPHA:
            return f"We found no evidence that the background alone differed ({test})."
        return f"The background alone also differed ({test}), so the difference may not lie in the calls alone."

    def _repertoire(self) -> str:
        if self.repertoires is None or not self.repertoires.test.can_answer:
            return ""
        p, shared, count = self.repertoires.test.p, len(self.repertoires.shared), len(self.repertoires.use)
        found = f"{'The' if p < ALPHA else 'We found no evidence that the'} {self._compared} differed"
        tally = "" if self.found_types else f"; {shared} of {count} types were shared"  # their number is no finding
        return f"{found} in how often they used each call type ({_p(p)}){tally}."

    @property
    def types_note(self) -> str:
        """That a model gave or found the call types, if the result rests on them."""
        if not (self.asked["call_type"] or self.asked["within_types"] or self.repertoires):
            return ""
        if self.found_types:
            return "Most calls had no label, so groups that were found from the sound stood in for call types."
        return f"A model gave the type of {counted(self.types_by_model, 'call')}." if self.types_by_model else ""

    @property
    def notes(self) -> list[str]:
        """How the column was read, what was left out, and what the result does not show."""
        left_out = self.dropped | {f"with no other {self.by} to swap with": int((~self.tested).sum())}
        notes = [f"Left out: {counted(count, 'call')} {reason}." for reason, count in left_out.items() if count]
        return [*self._notes_on_reading(), *self._notes_on_design(), *notes]

    def _notes_on_reading(self) -> Iterator[str]:
        if self.per:
            kind = "a measurement" if self.variable.kind == "measurement" else "dates, a measurement in days"
            yield f"{self.by} was read as {kind}. If its values are names, read it as groups (--as, or read_as)."
        elif self.variable.numbered and not self.of_callers:
            yield f"{self.by} was read as names of groups. For a slope, read it as a measurement (--as, or read_as)."
        if self.variable.unread:
            yield f"These could not be read, and count as missing: {quote_list(self.variable.unread)}."
        if twins := case_twins(list(self.groups.index)):
            yield f"These differ only by case, and count as different groups: {quote_list(twins)}."
        if not self.per and (missing := sorted(set(self.variable.values[self.rows]) - set(self.groups.index))):
            yield f"No shuffle could reach {quote_list(missing)}, so the test says nothing about them."
        if self.relabelled:
            yield "Labels that a model gave, or that replaced the source's, were not used: they follow the sound."
        if self.adapted:
            yield "The plain outline was used, since distance=adapted takes out what tells callers apart."

    def _notes_on_design(self) -> Iterator[str]:
        control, (_, p), *others = self.control, *self.p_by_level.items()
        if not control:
            wanted = "days" if self.of_callers else "callers, days"
            yield (
                "The calls are not independent if an animal or a recording gave more than one, and p, the intervals "
                f"and the accuracy are then too good. Add a column of {wanted} or recordings."
            )
        elif not self.test.can_answer:
            yield (
                f"There is too little to shuffle, however many calls there are. It takes about 8 {self.levels[0]}, "
                f"or {self.levels[0]} that were each recorded on several occasions with different values of {self.by}."
            )
        for noun, other_p in others:
            yield (
                f"Most {noun} have one value of {self.by} and span several {control}, so whole {noun} were shuffled "
                f"too ({_p(other_p)}, against {_p(p)}). The larger p and the wider intervals are reported."
            )
        if self.own_p is not None and self.own_p < ALPHA:
            yield (
                f"Within these {control} the calls did differ ({_p(self.own_p)}), but not in a way that the {control} "
                "share. Each may change in its own way, or its groups may come from different sittings."
            )
        if self.per and self.crossed_units and not self.nested_units:
            yield f"The slopes are within {control}. For slopes between {control}, give each one value of {self.by}."
        if self.of_callers and self.control != "days":
            yield "No days could be left out, so a day's sound or a microphone may pass for a voice."
        if not self.per and self.classification is None:
            yield f"There is no accuracy: it needs at least two groups that each have two {control or 'calls'}."
        elif self.confusion is not None and (missing := self.groups.index.difference(self.confusion.index).tolist()):
            yield f"The accuracy leaves out {quote_list(missing)}: too few {self.left_out} to learn from."
        if self.p < ALPHA and self.classification and self.classification.accuracy <= self.classification.chance:
            yield f"The accuracy is no better than chance: {self.left_out} differ more than the groups do."
        if self.p < ALPHA and self.background is None:
            yield "The background was not compared: most calls are cut too closely, or lie in digital silence."
        uses_differ = self.repertoires.test.p < ALPHA if self.repertoires else self.types > 1 and self.p < ALPHA
        if uses_differ and not self.asked["within_types"]:
            yield "Using the types differently can alone make calls sound different. Compare within types too."

    def __repr__(self) -> str:
        return f"<Comparison by {self.by!r}: {self.design}, p = {self.p:.3g}>"

    def __str__(self) -> str:
        counts = f" ({self.control} with several values: {self.crossed_units:,}; with one: {self.nested_units:,})"
        design = f"Design: {self.design}{counts if self.control else ''}."
        return "\n".join([design, self.sentence, *(f"- {note}" for note in self.notes)])

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))  # a notebook must show the notes too
