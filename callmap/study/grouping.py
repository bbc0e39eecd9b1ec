"""The units of a study whose calls are not independent: callers, days, recordings, bouts and copies."""

import re

import numpy as np
import pandas as pd

from callmap import columns
from callmap.input.headers import normalise
from callmap.study.timeline import Study, bouts
from helpers.errors import CallmapError

SHARED = 0.2  # of the calls
DAY = re.compile("(recording|rec)?(date|day|night|session)(id|time|recorded)?|timestamp")
TIME_OF_DAY = r"[T\s,_]+\d{1,2}:\d\d.*"
MADE_FROM_SOUND = (*columns.RESULTS, "duration_s", "low_hz", "high_hz")


def text_of(study: Study, column: str) -> np.ndarray:
    """Give a column as (calls,) text, with "" where the value is missing."""
    if column in MADE_FROM_SOUND:
        raise CallmapError(
            f"{column!r} was worked out from the sound itself, so its groups are bound to sound different, and a test "
            "of them would be circular. Use something that is known without listening, such as context or sex."
        )
    return study.settings.blanked(study.calls[column].astype(str).fillna("").tolist())


def day_column(study: Study) -> str | None:
    """Name the column that says on which day or in which session a call was recorded, if there is one."""
    return next((column for column in study.calls if DAY.fullmatch(normalise(column))), None)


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
        is_known = (
            not are_clips(values) if column == "filename" else column == "individual" or np.mean(values != "") >= 0.5
        )
        if column == control or (is_known and len(set(values) - {""}) > 1):
            found[noun] = values
    numbers = bouts(study).numbers
    numbers = np.where(numbers < 0, -1 - np.arange(len(calls)), numbers)
    if not are_clips(numbers) and numbers.max() > 0:
        found["bouts"] = numbers.astype(str).astype(object)
    if calls["samples_hash"].duplicated().any():
        found["copies"] = calls["samples_hash"].to_numpy(object)
    return found


def are_clips(units: np.ndarray) -> bool:
    """Tell whether so few calls share a file or a bout that it says nothing about how they were recorded."""
    return bool(pd.Series(units).duplicated(keep=False).mean() < SHARED)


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
