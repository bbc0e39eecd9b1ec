"""Choosing each role's column, once for all the files of a source that share a header."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.input import authorship, headers, label_columns, times
from callmap.input.headers import Roles, layout_of, matching
from callmap.input.layouts import CUT_FROM
from callmap.input.numbers import as_numbers, check_units
from callmap.input.recordings import Key, Recordings
from callmap.settings import Settings
from callmap.text import quote_list
from helpers.errors import CallmapError

TIMES = ("onset", "offset", "duration", "file_offset")
_NAME_THEM = "name their columns with onset_column=NAME and offset_column=NAME"

Tables = dict[str, pd.DataFrame]  # by relative path


def alike(tables: Tables) -> list[Tables]:
    """Group tables by their header. One recording's table may have too few calls to show what its columns hold."""
    groups: dict[tuple[str, ...], Tables] = defaultdict(dict)
    for name, table in tables.items():
        groups[table.attrs.get("label_column", ""), *table][name] = table
    return list(groups.values())


def _pooled(tables: Tables, column: str | None, recordings: Recordings) -> tuple[pd.DataFrame, list[Key]]:
    """Stack tables, and name each row's recording by its `column`."""
    keys = [recordings.keys(t[column].tolist() if column else None, name, len(t)) for name, t in tables.items()]
    return pd.concat(tables.values(), ignore_index=True), [key for some in keys for key in some]


def give_spans(tables: Tables, settings: Settings, recordings: Recordings) -> bool:
    """Tell whether tables that are `alike` have starts and ends, by their header or by their values."""
    table = max(tables.values(), key=len)
    onset, offset, duration = (headers.candidates(table, role, settings) for role in TIMES[:3])
    if onset and (offset or duration):
        return True
    column = next(iter(headers.file_columns(table, settings, recordings.exists)), None)
    table, keys = _pooled(tables, column, recordings)
    return bool(times.by_values(table, {"filename": column}, keys, recordings))


def find_roles(tables: Tables, path: Path, settings: Settings, notes: list[str], recordings: Recordings) -> Roles:
    """Name each role's column in tables that are `alike`. `path` stands for them in messages."""
    fullest = max(tables.values(), key=len)
    roles = {"filename": headers.find_file_column(fullest, path, settings, notes, recordings.exists)}
    table, keys = _pooled(tables, roles["filename"], recordings)
    if settings.recording:
        keys = [(settings.recording, "")] * len(keys)
    label_column = settings.label_column or authorship.label_column(table) or table.attrs.get("label_column")
    settings = settings.model_copy(update={"filename_column": roles["filename"], "label_column": label_column})
    for role in ("individual", "onset", "offset", "channel", "low", "high"):
        roles[role] = headers.find_column(table, role, path, settings, notes)
    needs_duration = roles["onset"] and not roles["offset"] and settings.offset_column is None
    roles["duration"] = headers.find_column(table, "duration", path, settings, notes) if needs_duration else None
    in_sequence = layout_of(table).selections and roles["onset"] in matching(table, "begintimes")
    roles["file_offset"] = headers.find_column(table, "file_offset", path, settings, notes) if in_sequence else None
    roles["recording"] = next((name for name in matching(table, CUT_FROM) if name not in roles.values()), None)

    unnamed = table.drop(columns=headers.candidates(table, "label", settings))  # labels may be numbers too
    lacks_times = not (roles["onset"] and (roles["offset"] or roles["duration"]))
    if lacks_times and settings.offset_column is None and (roles["onset"] or settings.onset_column is None):
        roles |= _times_by_values(unnamed, roles, keys, recordings, path, notes)
    if matching([roles["onset"] or ""], "x1") and matching(table, "y1") and matching(table, "y2"):  # corners of a box
        roles["low"], roles["high"] = matching(table, "y1")[0], matching(table, "y2")[0]
    roles["recording_onset"] = times.start_in_recording(table, roles, keys, recordings) if roles["filename"] else None
    if roles["onset"] and roles["onset"] == roles["recording_onset"]:
        notes.append(f"Each file is one call, and {roles['onset']!r} is its place in the recording that it came from.")
        roles |= dict.fromkeys(TIMES)
    elif not (roles["onset"] or roles["recording_onset"] or settings.onset_column or settings.offset_column):
        _check_for_unknown_times(unnamed, roles, keys, path, notes)
    for has, lacks in (("onset", "offset"), ("offset", "onset")):
        if roles[has] and not (roles[lacks] or roles["duration"]) and getattr(settings, f"{lacks}_column") is None:
            raise CallmapError(
                f"{path} has the {has} column {roles[has]!r} but no {lacks}. Name it with {lacks}_column=NAME, "
                f"or set {has}_column=none if each file is one call."
            )
    check_units([name for role in TIMES if (name := roles[role])], path)

    ranks = headers.ranked(table, "label", settings)
    if label_column is None:
        ranks = label_columns.ranked(table, ranks, roles, pd.factorize(pd.Series(keys))[0])
    roles["label"] = headers.find_column(table, "label", path, settings, notes, ranks)
    return roles


def _times_by_values(
    table: pd.DataFrame, roles: Roles, keys: list[Key], recordings: Recordings, path: Path, notes: list[str]
) -> Roles:
    readings = times.by_values(table, roles, keys, recordings)
    names = dict.fromkeys(name for reading in readings for name in reading.values() if name)
    if len(readings) > 1:
        raise CallmapError(f"The columns {quote_list(names)} of {path} could each be times; {_NAME_THEM}.")
    if readings:
        what = "end" if readings[0]["offset"] else "duration"
        notes.append(f"Each call's start and {what} come from {quote_list(names)}. To change that, {_NAME_THEM}.")
    return readings[0] if readings else {}


def _check_for_unknown_times(table: pd.DataFrame, roles: Roles, keys: list[Key], path: Path, notes: list[str]) -> None:
    """Do not take whole files for calls in silence when the table may give times that fit no reading."""
    head, files = table[:1000], pd.Series(keys[:1000])
    numeric = [name for name in head if name not in roles.values() and np.isfinite(as_numbers(head[name][:20])).any()]
    check_units(matching(numeric, "(onset|start|begin)(sample|frame)s?"), path)
    if table.attrs.get("headerless") and numeric[1:]:
        raise CallmapError(f"{path} may give times. Start it with a header, such as filename, start, end, label.")
    if files.duplicated(keep=False).mean() > 0.5:
        if varying := [name for name in numeric if head[name].groupby(files).nunique().max() > 1]:
            raise CallmapError(
                f"{path} has several rows for a recording, so it seems to give times, perhaps in "
                f"{quote_list(varying)}. If so, {_NAME_THEM}; if each file is one call, set onset_column=none."
            )
    elif len(bounds := matching(numeric, ".*(onset|start|begin|offset|end|stop).*")) > 1:
        notes.append(f"Each file is one call. If {bounds[0]!r} and {bounds[1]!r} are times within it, {_NAME_THEM}.")
