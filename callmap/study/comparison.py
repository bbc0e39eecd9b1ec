"""`compare`: which of a study's calls take part in a comparison, and in what units (docs/comparing.md)."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from callmap.analysis.comparison import Evidence, compare_groups, repeats, straddling
from callmap.analysis.repertoires import compare_repertoires
from callmap.study.backgrounds import backgrounds
from callmap.study.catalogue import VOICED
from callmap.study.grouping import units_of
from callmap.study.study import Study
from callmap.study.variables import Variable, find_column, read_variable
from callmap.study.verdict import Comparison
from callmap.text import counted, quote_list
from helpers.errors import CallmapError, NotDefinedError
from helpers.evaluation import stratified_sample
from helpers.labels import encode
from helpers.shuffling import ALPHA, PERMUTATIONS, combine, has_one_group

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
    read_as: Literal["groups", "measurement"] | None = None,
    bins: int | None = None,
    permutations: int = PERMUTATIONS,
) -> Comparison:
    """Test whether calls differ between groups, or along a measurement, and in which traits, allowing for who called.

    A caller heard in several groups has its calls shuffled among them. A caller heard in one is shuffled whole.

    Parameters
    ----------
    study : Study
    by : str
        A column of `study.calls`, such as "context", "sex", "mass" or "date". "individual" measures individuality.
    control : str, optional
        The column of the units that are independent. By default the largest of `study.units`.
    call_type : str, optional
        Compare only the calls of this type.
    within_types : bool
        Compare like with like, so that groups do not differ just for using different types.
    read_as : "groups" or "measurement", optional
        What a column of numbers or dates holds. By default its header and values decide, and the result says how.
    bins : int, optional
        Cut a measurement into this many ranges, and compare those.
    permutations : int

    Returns
    -------
    Comparison
        With `sentence`, `notes`, `traits`, `design`, `p`, `effect_size`, `accuracy`, `confusion` and `repertoires`.

    Examples
    --------
    >>> compare(Study("synthetic"), "sex").design  # doctest: +SKIP
    'nested'
    """
    asked: dict[str, Any] = {"control": control, "call_type": call_type, "within_types": within_types}
    asked |= {"read_as": read_as, "bins": bins, "permutations": permutations}
    column, control = find_column(study, by), control and find_column(study, control)
    _check(column, **asked | {"control": control})
    variable = read_variable(study, column, read_as, bins)
    types, found_types = _types(study, column, call_type)
    groups, levels, dropped = _select(study, variable, control, types, call_type)
    options: dict[str, Any] = {"permutations": permutations, "seed": study.settings.seed}

    repertoires = None
    if variable.kind == "groups":
        with suppress(NotDefinedError):
            used = {noun: values[groups != ""] for noun, values in levels.items()}
            noun = [next(iter(levels), ""), *straddling(groups[groups != ""], used)][-1]
            repertoires = compare_repertoires(types, groups, levels.get(noun), **options)
    if within_types:
        _drop(groups, types == "", "with no type", dropped)
        in_type = pd.Series(groups).replace("", None).groupby(types).transform("nunique").to_numpy()
        _drop(groups, in_type < 2, "of types that only one group gave", dropped)

    # Samples spare the rare groups and units. A measurement has too many values for that.
    rows, kinds = np.flatnonzero(groups != ""), groups if variable.kind == "groups" else np.full(len(groups), "all")
    strata = combine(*(values[rows] for values in (kinds, *[*levels.values()][:1])))
    rows = rows[stratified_sample(strata, MAX_CALLS, seed=study.settings.seed)]
    _drop(groups, ~np.isin(np.arange(len(groups)), rows), "beyond the sample that was compared", dropped)
    # A space that was fitted to hide the callers' differences hides those between groups of callers too.
    plain = study.vary(distance="outline") if study.settings.distance == "adapted" else study
    points = plain.coordinates[rows].astype(float)
    if np.ptp(points, axis=0).max() <= 1e-4 * plain.coordinates[:, 0].std():
        raise NotDefinedError("These calls are all identical, so no groups of them can differ.")

    def test(points: np.ndarray, rows: np.ndarray, **more: Any) -> Evidence:
        more |= options | {"types": types[rows] if within_types else None, "individuality": column == "individual"}
        amounts = None if variable.amounts is None else variable.amounts[rows]
        units = {noun: values[rows] for noun, values in levels.items()}
        return compare_groups(points, groups[rows], units, amounts=amounts, **more)

    found = test(points, rows, traits=_traits(study, rows), plain_traits=study.settings.distance != "features")
    background = None
    if found.p < ALPHA:
        with suppress(NotDefinedError):
            sampled, spectra = backgrounds(study, encode(np.where(groups != "", kinds, ""))[1])
            background = test(spectra, sampled)
    return Comparison(
        **vars(found),
        by=column if column.casefold() == by.casefold() else by,  # to some disks, compare-Sex is compare-sex
        variable=variable,
        asked=asked,
        rows=rows,
        dropped=dropped,
        callers=len(set(study.callers[rows]) - {""}),
        types=len(set(types[rows]) - {""}),
        found_types=found_types,
        types_by_model=0 if found_types else int(study.by_model[rows].sum()),
        independent=column != "label" or any(study.source_labels),
        relabelled=column == "label" and bool((variable.values != study.labels).any()),
        adapted=plain is not study,
        repertoires=repertoires,
        background=background,
    )


def repeat(study: Study, record: Path) -> Comparison:
    """Make the comparison that a saved `record` describes again, on the study as it is now."""
    saved = json.loads(record.read_bytes())
    return compare(study, saved["by"], **saved.get("asked", {}))


def _check(column: str, **asked: Any) -> None:
    if asked["permutations"] < MIN_PERMUTATIONS:
        raise CallmapError(f"{asked['permutations']} permutations are too few. Ask for at least {MIN_PERMUTATIONS}.")
    if asked["control"] == column:
        raise CallmapError(f"{column!r} cannot be both what is compared and its control.")
    if column == "label" and (asked["call_type"] or asked["within_types"]):
        raise CallmapError("Call types cannot be compared within a call type. Compare another column, or all calls.")
    if asked["read_as"] not in (None, "groups", "measurement"):
        raise CallmapError(f"read_as is 'groups' or 'measurement', and not {asked['read_as']!r}.")
    if asked["bins"] is not None and (asked["bins"] < 2 or asked["read_as"] == "groups"):
        raise CallmapError("Only a measurement can be cut into bins, and into at least 2.")


def _types(study: Study, column: str, wanted: str | None) -> tuple[np.ndarray, bool]:
    """Give each call's type (calls,), and whether those are the groups that callmap found, for want of labels."""
    if column == "label":
        return np.full(len(study.calls), ""), False
    found = (study.labels != "").mean() < 0.5 and not (wanted and wanted in study.labels)
    types = study.types.labels if found else study.labels
    if wanted is not None and wanted not in encode(types)[0]:
        raise CallmapError(f"No call has the type {wanted!r}. The types: {quote_list(encode(types)[0], most=40)}.")
    return types, bool(found)


def _select(
    study: Study, variable: Variable, control: str | None, types: np.ndarray, call_type: str | None
) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, int]]:
    """Give each call's group ("" if it takes no part), their units, and how many calls were left out, by reason."""
    asked = np.full(len(types), True) if call_type is None else types == call_type
    groups = np.where(asked, variable.values, "").astype(object)
    dropped = {f"with no {variable.column}": int((asked & (groups == "")).sum())}
    _drop(groups, study.reviews.not_a_call, "marked as junk", dropped)
    # Along dates, the calls of a day are still alike. Between days as groups, that is the very question.
    levels = units_of(study, control, without=variable.column if variable.kind == "groups" else "")
    if "copies" in levels:
        _drop(groups, repeats(levels.pop("copies"), groups), "that repeated a clip (identical copies)", dropped)

    named = next(iter(levels), "") if control or study.settings.group_column else ""
    levels = {noun: values for noun, values in levels.items() if noun == named or _can_control(values, groups)}
    if "days" in levels and "recordings" in levels and named != "days":
        # A day can be left out only for callers who were recorded on several.
        repeated = set(groups[~has_one_group(levels["days"], groups)]) - {""}
        if named == "recordings" or (variable.column == "individual" and len(repeated) < 2):
            del levels["days"]
    for noun in dict.fromkeys([*levels][:1] + ["callers"] * ("callers" in levels)):
        _drop(groups, levels[noun] == "", f"from unknown {noun}", dropped)
    if variable.kind == "groups":
        _drop(groups, ~pd.Series(groups).duplicated(keep=False).to_numpy(), "alone in a group", dropped)
        if (count := len(set(groups) - {""})) > MAX_GROUPS:
            raise NotDefinedError(f"{variable.column!r} has {count:,} values; at most {MAX_GROUPS} can be compared.")
    return groups, levels, dropped


def _can_control(units: np.ndarray, groups: np.ndarray) -> bool:
    known = (units != "") & (groups != "")
    return len(set(units[known])) > 1 and len(set(groups[known])) > 1


def _drop(groups: np.ndarray, unfit: np.ndarray, reason: str, dropped: dict[str, int]) -> None:
    """Take calls out of their `groups`, and count them. Two groups must remain."""
    dropped[reason] = int((unfit & (groups != "")).sum())
    groups[unfit] = ""
    if (count := len(set(groups) - {""})) < 2:
        without = "".join(f", without {counted(n, 'call')} {why}" for why, n in dropped.items() if n)
        raise NotDefinedError(f"A comparison needs two groups, and there {'is 1' if count else 'are none'}{without}.")


def _traits(study: Study, rows: np.ndarray) -> pd.DataFrame:
    """Give the acoustic features of some calls, with no pitch for those that are not periodic."""
    features = study.subset(rows).features if len(study.calls) > MAX_CALLS else study.features.iloc[rows]
    traits = features.select_dtypes("number").astype(float).reset_index(drop=True)
    traits.loc[traits["periodicity"] < VOICED, traits.columns.str.startswith("f0_")] = np.nan
    return traits
