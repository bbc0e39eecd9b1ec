"""`compare`: do the groups in a column of a study sound different? See docs/comparing.md."""

import hashlib
import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from callmap.analysis.comparison import Comparison, compare_groups, independent_level
from callmap.analysis.differences import plain_measures
from callmap.analysis.repertoires import Repertoires, compare_repertoires
from callmap.input.metadata import case_twins
from callmap.study import grouping
from callmap.study.backgrounds import backgrounds
from callmap.study.study import Study
from callmap.text import counted, quote_list
from helpers.errors import CallmapError, NotDefinedError
from helpers.evaluation import stratified_sample
from helpers.labels import encode
from helpers.shuffling import ALPHA, PERMUTATIONS, combine

MAX_CALLS = 20_000
MAX_GROUPS = 500
MIN_PERMUTATIONS = 99


def compare(
    study: Study,
    by: str,
    *,
    control: str | None = None,
    call_type: str | None = None,
    within_types: bool = False,
    bins: int | None = None,
    permutations: int = PERMUTATIONS,
) -> Comparison:
    """Test whether the groups in a column sound different, allowing for who called.

    A caller heard in several groups has its calls shuffled among them. A caller heard in one is shuffled whole.

    Parameters
    ----------
    study : Study
    by : str
        A column of `study.calls`, such as "context", "sex" or "label". "individual" measures individuality.
    control : str, optional
        The column of the units that are independent. By default the setting `group_column`, else the callers, else
        the recordings. For individuality it is the days, else the recordings.
    call_type : str, optional
        Compare only the calls of this type.
    within_types : bool
        Compare like with like, so that groups do not differ just for using different types.
    bins : int, optional
        Cut a column of numbers into this many ranges. One with very many values is cut into three by default.
    permutations : int

    Returns
    -------
    Comparison
        With `design`, `p`, `effect_size`, `accuracy`, `chance`, `confusion`, `repertoires`, `sentence` and `notes`.

    Examples
    --------
    >>> compare(Study("synthetic"), "sex").design  # doctest: +SKIP
    'nested'
    """
    if permutations < MIN_PERMUTATIONS:
        raise CallmapError(f"{permutations} permutations are too few. Ask for at least {MIN_PERMUTATIONS}.")
    column, seed = grouping.find_column(study, by), study.settings.seed
    control = _control_column(study, control, column)
    if column == "label" and (call_type or within_types):
        raise CallmapError("Call types cannot be compared within a call type. Compare another column, or all calls.")
    groups, notes = grouping.groups_of(study, column, bins=bins)
    types, type_notes = (np.full(len(groups), ""), []) if column == "label" else grouping.types_of(study, call_type)
    if twins := case_twins(encode(groups)[0]):
        notes.append(f"These differ only by case, and count as different groups: {quote_list(twins)}.")

    if call_type is not None and call_type not in encode(types)[0]:
        raise CallmapError(f"No call has the type {call_type!r}. The types: {quote_list(encode(types)[0], most=40)}.")
    asked = np.full(len(groups), True) if call_type is None else types == call_type
    chosen = _Selection(np.where(asked, groups, ""), np.flatnonzero(asked), by, notes)
    chosen.drop(groups == "", f"with no {by}")
    chosen.drop(study.reviews.not_a_call, "marked as junk")
    levels = grouping.levels_of(study, column, chosen.groups, control)
    noun, units = next(iter(levels.items()), ("", None))
    if column == "individual" and levels and "days" not in levels:
        notes.append("No days could be left out, so a voice may be told apart by its day's sound or its microphone.")
    if units is not None:
        chosen.drop(units == "", f"from unknown {noun}")
    if "callers" in levels:
        chosen.drop(levels["callers"] == "", "from unknown callers")
    chosen.drop(~pd.Series(chosen.groups).duplicated(keep=False).to_numpy(), "alone in a group")

    repertoires = None
    if call_type is None and len(encode(types[chosen.rows])[0]) > 1:
        replicates = levels.get(independent_level(chosen.groups, levels))
        repertoires = _repertoires(types, chosen.groups, replicates, permutations, seed, notes)
    if within_types:
        chosen.drop(types == "", "with no type")
        groups_in_type = pd.Series(chosen.groups).replace("", None).groupby(types).transform("nunique")
        chosen.drop(groups_in_type.to_numpy() < 2, "of types that only one group gave")
    elif repertoires is not None and repertoires.test.p < ALPHA:
        notes.append("Using the types differently can alone make groups sound different. Compare within types too.")

    rows = chosen.rows
    if len(rows) > MAX_CALLS:
        cells = combine(chosen.groups[rows]) if units is None else combine(chosen.groups[rows], units[rows])
        rows = rows[stratified_sample(cells, MAX_CALLS, seed=seed)]
        notes.append(f"The sound was compared in a sample of {len(rows):,} of the {len(chosen.rows):,} calls.")
    if study.settings.distance == "adapted":
        # It was fitted to these callers to hide their differences, and with them any between groups of callers.
        study = study.vary(distance="outline")
        notes.append("The plain outline was used, since distance=adapted takes out what tells callers apart.")

    measures = None
    if study.settings.distance != "features":
        measures = plain_measures(
            (study.spectrograms[row] for row in rows.tolist()), study.calls["duration_s"].to_numpy()[rows]
        )

    def test(points: np.ndarray, rows: np.ndarray, **options: Any) -> Comparison:
        units = {name: values[rows] for name, values in levels.items()}
        options |= {"types": types[rows] if within_types else None, "permutations": permutations, "seed": seed}
        return compare_groups(
            points, chosen.groups[rows], units, by=by, individuality=column == "individual", **options
        )

    if np.ptp(study.coordinates[rows], axis=0).max() <= 1e-4 * study.coordinates[:, 0].std():
        raise NotDefinedError("These calls are all identical, so no groups of them can differ.")
    found = test(study.coordinates[rows].astype(float), rows, measures=measures)
    if not found.test.can_answer and len(found.groups) > 3 and column != "individual":
        notes.append(f"If {by} is a measurement, cut it into a few bins, so that each holds several animals.")
    if levels and "callers" not in levels and column != "individual":
        notes.append(_caller_note(study.callers[rows], noun))
    if np.array_equal(types, study.labels):  # count only the calls that were compared
        by_model = int((study.reviews.labelled_by[chosen.rows] == "model").sum())
        type_notes = [f"A model gave the type of {counted(by_model, 'call')}."] if by_model else []
    background = None
    if found.p < ALPHA:
        try:
            sampled, spectra = backgrounds(study, encode(chosen.groups)[1])
            background = test(spectra, sampled)
        except NotDefinedError as reason:
            notes.append(f"The background was not compared. {reason}")
    return replace(
        found,
        repertoires=repertoires,
        background=background,
        types_note=" ".join(type_notes) if call_type or within_types or repertoires else "",
        scope=f" of type {call_type!r}" if call_type else ", compared within call types" * within_types,
        independent=column != "label" or bool((study.source_labels != "").any()),
        notes=[*found.notes, *notes],
    )


class _Selection:
    """The calls that take part. Each time some are dropped, a note says so."""

    def __init__(self, groups: np.ndarray, rows: np.ndarray, by: str, notes: list[str]) -> None:
        self.groups, self.rows, self.by, self.notes = groups.astype(object), rows, by, notes

    def drop(self, unfit: np.ndarray, reason: str) -> None:
        dropped, self.rows = self.rows[unfit[self.rows]], self.rows[~unfit[self.rows]]
        self.groups[dropped] = ""
        if len(dropped):
            self.notes.append(f"Left out: {counted(len(dropped), 'call')} {reason}.")
        count = len(set(self.groups[self.rows]))
        if count < 2:
            without = f", without the {counted(len(dropped), 'call')} {reason}," if len(dropped) else ""
            raise NotDefinedError(f"A comparison needs two groups, but {self.by!r}{without} has {count}.")
        if count > MAX_GROUPS:
            raise NotDefinedError(f"{self.by!r} has {count:,} values, and at most {MAX_GROUPS} can be compared.")


def _caller_note(callers: np.ndarray, noun: str) -> str:
    """Say what a test speaks for, when its units are not the callers."""
    if len(set(callers)) == 1 and callers[0]:
        return f"All these calls are from {callers[0]!r}, so the result holds for that animal only."
    return f"The callers could not be controlled for. If several {noun} hold the same animal, p may be too small."


def _control_column(study: Study, control: str | None, by: str) -> str | None:
    if control is None:
        default = study.settings.group_column
        return None if default == by else default
    column = grouping.find_column(study, control)
    if column == by:
        raise CallmapError(f"{control!r} cannot be both what is compared and its control.")
    return column


def _repertoires(
    types: np.ndarray, groups: np.ndarray, units: np.ndarray | None, permutations: int, seed: int, notes: list[str]
) -> Repertoires | None:
    try:
        found = compare_repertoires(types, groups, units, permutations=permutations, seed=seed)
    except NotDefinedError as reason:
        notes.append(str(reason))
        return None
    if not found.test.can_answer:
        notes.append(f"The use of call types cannot be tested: its smallest possible p is {found.test.smallest_p:.3g}.")
    return found


def file_stem(by: str) -> str:
    """Name a comparison's files. A column whose name is not safe in a file name gets a mark that keeps it apart."""
    safe = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", by)[:50]
    mark = "" if safe == by else "-" + hashlib.sha256(by.encode()).hexdigest()[:6]
    return f"compare-{safe}{mark}"


def as_json(found: Comparison) -> bytes:
    """Give the contents of compare-<column>.json."""
    names = "by design control crossed_units nested_units shuffled p smallest_p effect_size accuracy chance left_out"
    record: dict[str, Any] = {name: getattr(found, name) for name in names.split()}
    record |= {
        "independent": found.independent,
        "can_answer": found.test.can_answer,
        "arrangements": len(found.test.statistics),
        "exact": found.test.exact,
        "groups": found.groups.to_dict("index"),
        "confusion": None if found.confusion is None else found.confusion.to_dict("index"),
        "beecher_bits": found.beecher_bits,
        "background": found.background and {name: getattr(found.background, name) for name in ("p", "accuracy")},
        "repertoires": found.repertoires and _repertoire_record(found.repertoires),
        "sentence": found.sentence,
        "notes": found.notes,
    }
    return json.dumps(record, indent=2, allow_nan=False).encode()


def _repertoire_record(found: Repertoires) -> dict[str, Any]:
    return {
        "p": found.test.p,
        "smallest_p": found.test.smallest_p,
        "use": found.use.to_dict(),
        "users": found.users.to_dict(),
        "p_by_type": found.p_by_type.to_dict(),
        "shared": found.shared,
        "private": found.private,
    }
