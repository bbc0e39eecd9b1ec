"""Which of a study's columns give the groups to compare, the call types, and what must be controlled for."""

import re

import numpy as np
import pandas as pd

from callmap import columns
from callmap.input.headers import SYNONYMS, normalise
from callmap.study.study import Study
from callmap.text import counted, quote_list
from helpers.errors import CallmapError
from helpers.labels import encode

MAX_NUMBERS = 60  # more distinct whole numbers than this are a measurement, and not names
MAX_FRACTIONS = 10
SHARED = 0.2  # of the calls
DAY = re.compile("(recording|rec)?(date|day|night|session)(id|time|recorded)?|timestamp")
TIME_OF_DAY = r"[T\s,_]+\d{1,2}:\d\d.*"
MADE_FROM_SOUND = (*columns.RESULTS, "duration_s", "low_hz", "high_hz")


def find_column(study: Study, name: str) -> str:
    """Give the column of `study.calls` that a user means, who may know it by its header in the source."""
    known = [*study.calls, *columns.RESULTS]
    if name in known:
        return name
    wanted = normalise(name)
    alike = [column for column in known if wanted and normalise(column) == wanted]
    if len(alike) == 1:
        return alike[0]
    for role in ("individual", "label", "filename"):
        patterns = "|".join(SYNONYMS[role])
        if name == getattr(study.settings, f"{role}_column") or re.fullmatch(f"({patterns})s?", wanted):
            return role
    unhelpful = {*columns.MEASURED, "onset_s", "offset_s", "found_by"}
    offered = quote_list([column for column in study.calls if column not in unhelpful], most=40)
    raise CallmapError(f"The calls have no column called {name!r}. Choose from: {offered}.")


def text_of(study: Study, column: str) -> np.ndarray:
    """Give a column as (calls,) text, with "" where the value is missing."""
    if column in MADE_FROM_SOUND:
        raise CallmapError(
            f"{column!r} was worked out from the sound itself, so its groups are bound to sound different, and a test "
            "of them would be circular. Use something that is known without listening, such as context or sex."
        )
    return study.settings.blanked(study.calls[column].astype(str).fillna("").tolist())


def groups_of(study: Study, column: str, *, bins: int | None = None) -> tuple[np.ndarray, list[str]]:
    """Give each call's group (calls,), "" for none, and notes on how the groups were made."""
    if column == "label":
        return _independent_labels(study)
    values = text_of(study, column)
    numbers = pd.to_numeric(pd.Series(values).str.replace(",", "."), errors="coerce")
    numeric = np.isfinite(numbers[values != ""]).all() and numbers.nunique() > 1
    if bins is None:
        limit = MAX_FRACTIONS if (numbers % 1 > 0).any() else MAX_NUMBERS
        names = column in ("individual", "filename") or column == day_column(study)
        if names or not numeric or numbers.nunique() <= limit:
            return values, []
    elif not numeric or bins < 2:
        raise CallmapError(f"To be cut into bins, {column!r} must hold only numbers, and bins must be at least 2.")
    ranges = numbers.groupby(pd.qcut(numbers, bins or 3, labels=False, duplicates="drop"))
    low, high = ranges.transform("min"), ranges.transform("max")
    values = np.where(values == "", "", low.map("{:g}".format) + " to " + high.map("{:g}".format))
    return values, [f"{column} is a measurement, so it was cut into {ranges.ngroups} ranges of about as many calls."]


def _independent_labels(study: Study) -> tuple[np.ndarray, list[str]]:
    if (study.source_labels != "").any():
        note = "The source's labels were compared: those changed in callmap are not independent of the sound."
        return study.source_labels, [note] if (study.labels != study.source_labels).any() else []
    note = (
        "These labels were given in callmap, with the help of the same distances, so they are bound to differ. "
        "Do not quote this test as evidence for them. Labels that a model gave were left out."
    )
    return np.where(study.reviews.labelled_by == "model", "", study.labels), [note]


def types_of(study: Study, wanted: str | None = None) -> tuple[np.ndarray, list[str]]:
    """Give each call's type (calls,), with notes: its current label or, where most have none, its found type."""
    labels = study.labels
    if (labels != "").mean() >= 0.5 or (wanted and wanted in labels):
        by_model = int((study.reviews.labelled_by == "model").sum())
        return labels, [f"The call types include {counted(by_model, 'label')} that a model gave."] if by_model else []
    note = "Most calls have no label, so the call types are those that callmap found."
    doubt = "" if study.types.sure else " These calls cannot tell whether those are real types, so look at them first."
    return study.types.labels, [note + doubt]


def day_column(study: Study) -> str | None:
    """Name the column that says on which day or in which session a call was recorded, if there is one."""
    return next((column for column in study.calls if DAY.fullmatch(normalise(column))), None)


def are_clips(filenames: np.ndarray) -> bool:
    """Tell whether most calls have a file to themselves, so that files say nothing about how they were recorded."""
    return bool(pd.Series(filenames).duplicated(keep=False).mean() < 0.5)


def units_of(study: Study, control: str | None = None, *, without: str = "") -> dict[str, np.ndarray]:
    """Find what makes calls alike, so that they are not independent. Every score and test takes its units from here.

    Parameters
    ----------
    study : Study
    control : str, optional
        A column whose units come first; by default the setting `group_column`.
    without : str
        A column that is itself under test, and so is no unit.

    Returns
    -------
    dict of plural noun -> (calls,) text array
        Those that the calls have of the control, callers, days, recordings, bouts and copies, the largest first.
        "" is unknown.
    """
    from callmap.study.timeline import bouts

    calls, control = study.calls, control or study.settings.group_column
    if control and control not in calls:
        raise CallmapError(f"group_column={control!r} is not one of the columns: {', '.join(calls)}.")
    recording = "recording" if "recording" in calls and (text_of(study, "recording") != "").any() else "filename"
    nouns = {"individual": "callers", day_column(study): "days", recording: "recordings"}
    found = {}
    for column in dict.fromkeys([control, *nouns]):
        if not column or column == without:
            continue
        noun, values = nouns.get(column, f"values of {column}"), text_of(study, column)
        if noun == "days":
            values = pd.Series(values).str.replace(TIME_OF_DAY, "", regex=True).to_numpy(object)
        fit = column in (control, "individual") or (values != "").mean() >= 0.5
        if column == control or (fit and len(set(values) - {""}) > 1 and (column != "filename" or _shared(values))):
            found[noun] = values
    numbers = bouts(study).numbers
    numbers = np.where(numbers < 0, -1 - np.arange(len(calls)), numbers)
    if _shared(numbers) and numbers.max() > 0:
        found["bouts"] = numbers.astype(str).astype(object)
    if calls["samples_hash"].duplicated().any():
        found["copies"] = calls["samples_hash"].to_numpy(object)
    return found


def _shared(units: np.ndarray) -> bool:
    """Tell whether enough calls share a file or a bout for it to say something about how they were recorded."""
    return bool(pd.Series(units).duplicated(keep=False).mean() >= SHARED)


def smaller_units(study: Study) -> list[np.ndarray]:
    """Give the values of `study.units`: what a shuffle within `study.groups` keeps together.

    Parameters
    ----------
    study : Study

    Returns
    -------
    list of (calls,) text arrays
    """
    return list(study.units.values())


def levels_of(study: Study, by: str, groups: np.ndarray, control: str | None = None) -> dict[str, np.ndarray]:
    """Give what makes calls alike apart from their group, by plural name: the control first, then smaller units.

    `groups` is (calls,), with "" for the calls that take no part. With nothing to control for, the result is empty.
    """
    used, day = groups != "", day_column(study)
    nouns = {"individual": "callers", day: "days", "filename": "recordings"}
    found = {column: text_of(study, column) for column in nouns if column and column != by}

    def can_control(column: str) -> bool:
        known = used & (found[column] != "")
        if column == "filename" and are_clips(found[column][used]):
            return False
        if column == day and (by != "individual" or known.sum() < used.sum() / 2):
            return False
        return len(set(found[column][known])) > 1 and len(set(groups[known])) > 1

    if control is None:
        possible = list(filter(can_control, found))
        if possible == [day, "filename"] and not _repeated(groups[used], found[possible[0]][used]):
            possible = ["filename"]
        control = next(iter(possible), None)
    if control is None:
        return {}
    first = {nouns.get(control, f"values of {control}"): text_of(study, control)}
    smaller = [column for column in found if column != control]
    if control == "filename" and day in smaller:
        smaller.remove(day)
    if "individual" in smaller and not can_control("individual"):
        smaller.remove("individual")
    return first | {nouns[column]: found[column] for column in smaller if len(encode(found[column])[0]) > 1}


def _repeated(callers: np.ndarray, days: np.ndarray) -> bool:
    """Tell whether at least two callers were recorded on several days, so that a day can be left out."""
    return bool((pd.Series(days).groupby(callers).nunique() > 1).sum() > 1)
