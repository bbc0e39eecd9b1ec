"""From a table of text, in any program's layout, to one row per call."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.input import headers
from callmap.input.headers import COLUMNS, layout_of, matching, normalise
from callmap.input.layouts import PLAIN, Layout
from callmap.input.numbers import as_numbers, check_units, read_channel, read_numbers
from callmap.settings import Settings
from callmap.text import counted, quote_list
from helpers.errors import CallmapError

MODEL_MARK = " [model]"  # ends a model's label in exports that have no column to say so
_TIMES = ("onset", "offset", "duration", "file_offset")
_NO = ("0", "false", "no", "falsch", "faux", "falso")

Roles = dict[str, str | None]  # each role's column


def _merge_selections(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Count a Raven selection once, though it has a row in each view and channel, keeping what any of them says."""
    views, channels, numbers = (matching(table, name)[:1] for name in ("view", "channel", "selection"))
    keys = numbers + matching(table, "begintimes|endtimes|beginfile|beginpath|soundfiles|filename")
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


def one_row_per_call(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the rows that a program writes to hold a place, and merge those that it writes for one selection."""
    layout, attrs = layout_of(table), table.attrs
    if layout.placeholder:
        column, pattern = layout.placeholder
        holds_place = table[matching(table, column)[0]].str.fullmatch(pattern, case=False).to_numpy(dtype=bool)
        if holds_place.any():
            table = table[~holds_place]
            notes.append(f"The rows that {layout.program} writes where there is no call are left out.")
    if layout.selections:
        table = _merge_selections(table, notes)
    table.attrs = attrs
    return table


def _find_roles(
    table: pd.DataFrame, path: Path, settings: Settings, notes: list[str], exists: Callable[[str], bool]
) -> Roles:
    roles = {"filename": headers.find_file_column(table, path, settings, notes, exists)}
    settings = settings.model_copy(
        update={
            "filename_column": roles["filename"],
            "label_column": settings.label_column or table.attrs.get("label_column"),
        }
    )
    for role in ("label", "individual", "onset", "offset", "channel", "low", "high"):
        roles[role] = headers.find_column(table, role, path, settings, notes)
    needs_duration = roles["onset"] and not roles["offset"] and settings.offset_column is None
    roles["duration"] = headers.find_column(table, "duration", path, settings, notes) if needs_duration else None
    in_sequence = layout_of(table).selections and roles["onset"] in matching(table, "begintimes")
    roles["file_offset"] = headers.find_column(table, "file_offset", path, settings, notes) if in_sequence else None

    for has, lacks in (("onset", "offset"), ("offset", "onset")):
        if roles[has] and not (roles[lacks] or roles["duration"]) and getattr(settings, f"{lacks}_column") is None:
            raise CallmapError(
                f"{path} has the {has} column {roles[has]!r} but no {lacks}. Name it with {lacks}_column=NAME, "
                f"or set {has}_column=none if each file is one call."
            )
    if not roles["onset"] and settings.onset_column is None and settings.offset_column is None:
        _check_for_unknown_times(table, roles, path, notes)
    check_units([name for role in _TIMES if (name := roles[role])], path)
    return roles


def _check_for_unknown_times(table: pd.DataFrame, roles: Roles, path: Path, notes: list[str]) -> None:
    """Do not take whole files for calls in silence when the table may give times under headers that we do not know."""
    head = table[:1000]
    numeric = [name for name in head if name not in roles.values() and np.isfinite(as_numbers(head[name][:20])).any()]
    starts, ends = (matching(numeric, words) for words in (".*(onset|start|begin).*", ".*(offset|end|stop).*"))
    check_units(matching(numeric, "(onset|start|begin)(sample|frame)s?"), path)
    cure = "name their columns with onset_column=NAME and offset_column=NAME"
    files = head[roles["filename"]] if roles["filename"] else pd.Series("", index=head.index)
    if files.duplicated(keep=False).mean() > 0.5:
        if varying := [name for name in numeric if head[name].groupby(files).nunique().max() > 1]:
            raise CallmapError(
                f"{path} has several rows for a recording, so it seems to give times, perhaps in "
                f"{quote_list(varying)}. If so, {cure}; if each file is one call, set onset_column=none."
            )
    elif starts and ends:
        notes.append(f"Each file is one call. If {starts[0]!r} and {ends[0]!r} are times within it, {cure}.")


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
    ends = [role for role in _TIMES[:3] if roles[role]]
    half = np.isnan([values[role] for role in ends]).sum(axis=0) == 1 if len(ends) == 2 else False
    by_program = layout_of(table) is not PLAIN
    for role in (role for role in _TIMES if roles[role]):
        # NA beside a real time, or a gap in a program's table, is a lost value, not a wish for the whole recording.
        lost = np.isnan(values[role]) & (by_program | half & (table[roles[role]] != "").to_numpy())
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


def _spans(
    table: pd.DataFrame, roles: Roles, values: dict[str, np.ndarray], path: Path, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """Give onsets and offsets within each row's file. Raven's own times run on through a sequence of files."""
    onset, in_file = values["onset"], values["file_offset"]
    offset = np.round(onset + values["duration"], 9) if roles["duration"] else values["offset"]
    if not roles["file_offset"]:
        by_raven = layout_of(table).selections and re.match("begin|end", normalise(roles["filename"] or ""))
        if by_raven and len(set(table[roles["filename"]]) - {""}) > 1:
            raise CallmapError(
                f"{path} covers several recordings, but does not say where in its file each selection starts. In "
                "Raven, add the measurement 'File Offset (s)' and save the table again."
            )
        return onset, offset
    later = np.abs(onset - in_file) > 1e-3  # File Offset is rounded, so the first file keeps its own times
    if later.any() and not (roles["filename"] and all(table[roles["filename"]][later])):
        all_in_one = np.nanmax(onset - in_file) - np.nanmin(onset - in_file) < 0.01
        if not (roles["filename"] or (settings.recording and all_in_one)):
            raise CallmapError(
                f"{path} was made on a sequence of recordings, as its {roles['file_offset']!r} shows, but does not say "
                "which one each selection is in. In Raven, add the measurement 'Begin File' and save the table again."
            )
    return np.where(later, in_file, onset), np.where(later, np.round(in_file + offset - onset, 9), offset)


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


def _without_model_labels(table: pd.DataFrame, labels: list[str], notes: list[str]) -> list[str]:
    """Blank the labels that our own output marks as a model's, which must not come back as a person's."""
    by_model = np.array([label.endswith(MODEL_MARK) for label in labels], dtype=bool)
    for name in matching(table, "labelledby(callmap)?"):
        by_model |= (table[name] == "model").to_numpy(dtype=bool)
    if by_model.any():
        notes.append("Labels that a model gave in callmap are not read: those calls are unlabelled.")
    return ["" if blank else label for label, blank in zip(labels, by_model, strict=True)]


def calls_of_table(
    table: pd.DataFrame,
    path: Path,
    settings: Settings,
    notes: list[str],
    *,
    exists: Callable[[str], bool] = lambda _: False,
) -> pd.DataFrame:
    """Turn a table of text into rows with `COLUMNS` and the user's columns, indexed by their rows in the table.

    `filename` is as typed, and left out if the table names no files. `exists` tells whether a name is a recording's.
    """
    layout = layout_of(table)
    table = one_row_per_call(table, notes)
    roles = _find_roles(table, path, settings, notes, exists)

    def text(role: str) -> list[str]:
        return table[roles[role]].tolist() if roles[role] else [""] * len(table)

    values = read_numbers(table, {role: roles[role] for role in (*_TIMES, "low", "high")})
    problem = _time_problems(table, roles, values, path, notes)
    if unreadable := int((np.isinf(values["low"]) | np.isinf(values["high"])).sum()):
        notes.append(f"Unreadable frequency bounds are not used: {counted(unreadable, 'row')} of {path.name}.")
    values = {role: np.where(np.isinf(numbers), np.nan, numbers) for role, numbers in values.items()}
    if layout.selections and (values["low"] == 0).all() and len(set(values["high"])) == 1:
        values["low"][:] = values["high"][:] = np.nan  # full-height selections say nothing about the band
    onset, offset = _spans(table, roles, values, path, settings)

    channels = {cell: read_channel(cell, first=layout.first_channel) for cell in set(text("channel"))}
    channel = np.array([channels[cell] for cell in text("channel")], dtype=int)
    if layout.first_channel == 0 and (channel > 0).any():
        notes.append(f"{layout.program} counts channels from 0, so its 0 is read as channel 1, the left one.")
    for row in np.flatnonzero(channel < 0):
        cell = table[roles["channel"]].iat[row]
        problem[row] = f"unreadable channel: {cell!r} is not a whole number from {layout.first_channel}"
    if _ends_in_total(onset, offset):
        problem[-1] = f"a total, not a call: the last row of {path.name} sums the others"
    for name in matching(table, layout.accepted):
        problem[table[name].str.casefold().isin(_NO).to_numpy()] = f"rejected in {layout.program}"
    for row in np.flatnonzero(table[""] != ""):
        problem[row] = f"more cells than the header: row {table.index[row]} of {path.name}; is a separator unquoted?"

    filenames = _paths(table, text("filename"), layout, exists)
    labels = text("label") if settings.label_column else _without_model_labels(table, text("label"), notes)
    ours = (filenames, onset, offset, channel.clip(0), labels, text("individual"), values["low"], values["high"])
    columns = dict(zip(COLUMNS, (*ours, problem), strict=True))
    if not roles["filename"]:
        del columns["filename"]
    redundant = {"", *roles.values(), *(matching(table, "beginfile") if layout.selections else ())}
    for name in table:
        if name not in redundant:
            columns[headers.unique_name(name.strip(), columns, notes)] = table[name].tolist()
    return pd.DataFrame(columns, index=table.index)
