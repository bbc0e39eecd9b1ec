"""From a table of text, in any program's layout, to one row per call."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.input import authorship, headers, times
from callmap.input.headers import COLUMNS, Roles, layout_of, matching, normalise
from callmap.input.layouts import PLACEHOLDERS, PLAIN, REJECTIONS, Layout
from callmap.input.numbers import read_channel, read_numbers, seconds
from callmap.input.recordings import Recordings, is_annotation_name
from callmap.input.roles import TIMES, find_roles
from callmap.settings import Settings
from callmap.text import counted
from helpers.errors import CallmapError


def _merge_selections(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Count a Raven selection once, though it has a row in each view and channel, keeping what any of them says."""
    views, channels, numbers = (matching(table, name)[:1] for name in ("view", "channel", "selection"))
    keys = numbers + matching(table, "begintimes|endtimes|beginfile|beginpath|soundfiles|filename|selecfile")
    if not numbers:
        keys, channels = keys + channels, []
    if not (views or channels) or not table.duplicated(keys).any():
        return table.drop(columns=views)
    repeat = table.groupby([*keys, *views, *channels], sort=False).cumcount()
    groups = table.groupby([*keys, repeat], sort=False).ngroup()
    merged = table.mask(table == "").groupby(groups).first().fillna("").astype(object)
    if channels and (on_several := table[channels[0]].groupby(groups).nunique() > 1).any():
        merged.loc[on_several, channels[0]] = ""
        notes.append("A selection that is listed on several channels counts as one call.")
    return merged.set_axis(table.index[~groups.duplicated()]).drop(columns=views)


def _says(table: pd.DataFrame, cells: dict[str, str]) -> np.ndarray:
    """Mark the rows in which a column has one of some cells. Both are given as patterns."""
    found = [table[name].str.fullmatch(cells[key], case=False) for key in cells for name in matching(table, key)]
    return np.any([np.zeros(len(table)), *found], axis=0)


def one_row_per_call(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the rows that a program writes to hold a place, and merge those that it writes for one selection."""
    layout, attrs = layout_of(table), table.attrs
    if (holds_place := _says(table, PLACEHOLDERS | layout.placeholders)).any():
        table = table[~holds_place]
        notes.append("The rows that the program writes where there is no call are left out.")
    if layout.selections:
        table = _merge_selections(table, notes)
    table.attrs = attrs
    return table


def _ends_in_total(onset: np.ndarray, offset: np.ndarray) -> bool:
    """Tell whether the last row only sums the others, as a spreadsheet's total does."""
    return len(onset) > 3 and all(
        abs(np.nansum(times[:-1]) - times[-1]) < 1e-6 < times[-1] for times in (onset, offset)
    )


def _time_problems(
    table: pd.DataFrame, roles: Roles, values: dict[str, np.ndarray], path: Path, notes: list[str]
) -> np.ndarray:
    """Give each row's reason why its times cannot be used, or ""."""
    problem = np.full(len(table), "", dtype=object)
    ends = [role for role in TIMES[:3] if roles[role]]
    half = np.isnan([values[role] for role in ends]).sum(axis=0) == 1 if len(ends) == 2 else False
    # Among one recording's spans, a row with no time at all is a row of units or a note.
    untimed = np.isnan(values["onset"]) & ~np.asarray(half) & (not roles["filename"])
    is_needed = untimed | (layout_of(table) is not PLAIN)
    for role in filter(roles.get, TIMES):
        # NA beside a real time, or a gap in a program's table, is a lost value, not a wish for the whole recording.
        lost = np.isnan(values[role]) & (is_needed | half & (table[roles[role]] != "").to_numpy())
        for row in np.flatnonzero(np.isinf(values[role]) | lost):
            problem[row] = (
                f"unreadable time: {table[roles[role]].iat[row]!r} in row {table.index[row]} of {path.name}; "
                "write seconds without a thousands separator, or h:mm:ss.fff"
            )
    if open_ended := int(np.sum(half & (problem == ""))):
        notes.append(
            f"One time is empty in {counted(open_ended, 'row')} of {path.name}, so the file's start or end is used."
        )
    return problem


def _in_sequence(
    onset: np.ndarray, in_file: np.ndarray, files: list[str], path: Path, settings: Settings
) -> np.ndarray:
    """Give the time at which each row's file begins, from Raven's `File Offset`."""
    starts = np.where(np.abs(onset - in_file) > 1e-3, onset - in_file, 0)  # it is rounded
    unnamed = any(start and (not file or is_annotation_name(file)) for start, file in zip(starts, files, strict=True))
    if unnamed and not (settings.recording and np.ptp(starts) < 0.01):
        raise CallmapError(
            f"{path} was made on a sequence of recordings, as its 'File Offset' shows, but does not say which one "
            "each selection is in. In Raven, add the measurement 'Begin File' and save the table again."
        )
    return starts


def _paths(table: pd.DataFrame, names: list[str], layout: Layout, exists: Callable[[str], bool]) -> list[str]:
    """Put each file's folders before its name: the innermost, or all of them if that leads to no recording."""
    folders = [table[column].tolist() for pattern in layout.folders for column in matching(table, pattern)[:1]]
    if not folders:
        return names
    rows = list(zip(*folders, names, strict=True))
    paths = {}
    for parts in set(rows):
        inner, whole = ("/".join(filter(None, some)) for some in (parts[-2:], parts))
        paths[parts] = parts[-1] and (inner if exists(inner) else whole)
    return [paths[parts] for parts in rows]


def calls_of_table(
    table: pd.DataFrame,
    path: Path,
    settings: Settings,
    notes: list[str],
    *,
    recordings: Recordings | None = None,
    roles: Roles | None = None,
) -> pd.DataFrame:
    """Turn a table of text into rows with `COLUMNS` and the user's columns, indexed by their rows in the table.

    `filename` is as typed, and left out if the table names no files. `path` starts from the source's folder.
    """
    layout, recordings, name = layout_of(table), recordings or Recordings([]), path.as_posix()
    table = one_row_per_call(table, notes)
    roles = roles or find_roles({name: table}, path, settings, notes, recordings)

    def text(role: str) -> list[str]:
        return table[roles[role]].tolist() if roles[role] else [""] * len(table)

    values = read_numbers(table, {role: roles[role] for role in (*TIMES, "low", "high")})
    problem = _time_problems(table, roles, values, path, notes)
    if unreadable := int((np.isinf(values["low"]) | np.isinf(values["high"])).sum()):
        notes.append(f"Unreadable frequency bounds are not used: {counted(unreadable, 'row')} of {path.name}.")
    values = {role: np.where(np.isinf(numbers), np.nan, numbers) for role, numbers in values.items()}
    filenames = _paths(table, text("filename"), layout, recordings.exists)
    onset = values["onset"]
    offset = np.round(onset + values["duration"], 9) if roles["duration"] else values["offset"]
    starts = np.zeros(len(table))  # Raven's own times run on through a sequence of files
    if roles["file_offset"]:
        starts = _in_sequence(onset, values["file_offset"], filenames, path, settings)
    elif (
        layout.selections and re.match("begin|end|sound", normalise(roles["filename"] or "")) and not settings.recording
    ):
        starts = times.sequence_starts(onset, offset, filenames, recordings, name)
    onset, offset = (np.where(starts, np.round(time - starts, 9), time) for time in (onset, offset))

    channels = {cell: read_channel(cell, first=layout.first_channel) for cell in set(text("channel"))}
    channel = np.array([channels[cell] for cell in text("channel")], dtype=int)
    if layout.first_channel == 0 and (channel > 0).any():
        notes.append(f"{layout.program} counts channels from 0, so its 0 is read as channel 1, the left one.")
    for row in np.flatnonzero(channel < 0):
        cell = table[roles["channel"]].iat[row]
        problem[row] = f"unreadable channel: {cell!r} is not a whole number from {layout.first_channel}"
    if _ends_in_total(onset, offset):
        problem[-1] = f"a total, not a call: the last row of {path.name} sums the others"
    problem[_says(table, REJECTIONS | layout.rejections)] = f"rejected in {layout.program}"
    for row in np.flatnonzero(table[""] != ""):
        problem[row] = f"more cells than the header: row {table.index[row]} of {path.name}; is a separator unquoted?"

    carried = authorship.read(table, roles["label"], np.column_stack([onset, offset, values["low"], values["high"]]))
    problem[carried.get("not_a_call") == "model"] = "not a call, in a model's judgement"
    if layout.selections and (values["low"] == 0).all() and len(set(values["high"])) == 1:
        values["low"][:] = values["high"][:] = np.nan  # full-height selections say nothing about the band
    ours = (filenames, onset, offset, channel.clip(0), text("label"), text("individual"), values["low"], values["high"])
    columns = dict(zip(COLUMNS, (*ours, problem), strict=True))
    columns |= {name: cells.tolist() for name, cells in carried.items()}
    if not roles["filename"]:
        del columns["filename"]
    of_clips = {"recording": text("recording")} if roles["recording"] else {}
    if start := roles["recording_onset"]:
        of_clips["recording_onset_s"] = seconds(table, start)[0].tolist()
    columns |= of_clips  # under our names, and under the user's own as well
    redundant = {"", *of_clips, *(column for role, column in roles.items() if not role.startswith("recording"))}
    redundant |= set(matching(table, "beginfile") if layout.selections else ())
    redundant |= set(matching(table, authorship.OWN_COLUMNS) if carried else ())
    for column in table:
        if column not in redundant:
            columns[headers.unique_name(column.strip(), columns, notes)] = table[column].tolist()
    return pd.DataFrame(columns, index=table.index)
