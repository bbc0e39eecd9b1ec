"""Telling which of a folder's files list its calls."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from callmap.errors import SeveralTablesError
from callmap.input import annotations, headers, outputs
from callmap.input.layouts import PLAIN
from callmap.input.metadata import setting_file
from callmap.input.recordings import AudioFolder, finder, is_audio_name, is_study, recording_names
from callmap.settings import Settings
from callmap.text import counted, quote_list
from helpers.errors import CallmapError

# An error in one of these, or in a file named after a recording, stops the run. Any other file may be anything.
_TABLE_NAME = re.compile(r"\.(csv|tsv|tab|txt|lab|table|xlsx|xlsm|textgrid|mat|eaf|json)$", re.I)
_ALWAYS_MEANT = re.compile(r"\.(xls|xlsb|ods|numbers|textgrid|table|eaf|svl|not\.mat)$", re.I)
_NEVER_MEANT = re.compile(r"_(spec|cnn)_features\.csv$|\.(json|mat)$", re.I)
_NUMBERS = re.compile(r"\d[\d.:]*")

Tables = dict[str, pd.DataFrame]  # by relative path


def _has_spans(table: pd.DataFrame, settings: Settings) -> bool:
    onset, offset, duration = (headers.candidates(table, role, settings) for role in ("onset", "offset", "duration"))
    return bool(onset and (offset or duration))


def _kind(name: str, table: pd.DataFrame, settings: Settings, exists: Callable[[str], bool]) -> str:
    """Tell a `call table` from `annotations`, of which a source may have many, and from a `stray` table."""
    layout = headers.layout_of(table)
    columns = headers.file_columns(table, settings, exists)
    if not columns:
        # Notes can have a line that looks like a header, so the other columns must bear it out.
        named = any(any(table[column]) for column in headers.candidates(table, "filename", settings))
        labelled = headers.candidates(table, "label", settings)
        if layout is PLAIN and named:
            return "call table" if labelled or _has_spans(table, settings) else "stray"
        timed = _has_spans(table, settings) or (labelled and headers.candidates(table, "onset", settings))
        return "annotations" if layout is not PLAIN or timed else "stray"
    if not (_TABLE_NAME.search(name) or headers.candidates(table, "filename", settings) or _has_spans(table, settings)):
        return "stray"  # a log or a script that mentions recordings
    if layout.selections:
        return "annotations"
    recordings = {recording_names(cell)[0].casefold() for cell in set(table[columns[0]])}
    named_after_its_one = len(recordings) == 1 and recordings <= {stem.casefold() for stem in recording_names(name)}
    by_program = len(recordings) == 1 and layout.per_recording
    return "annotations" if _has_spans(table, settings) and (named_after_its_one or by_program) else "call table"


def _why_meant(path: Path, folders: list[AudioFolder]) -> str | None:
    """Say why a file in which no calls were found was still meant to list them, if it seems so."""
    if _ALWAYS_MEANT.search(path.name):
        return "it is damaged, or in a format that callmap does not read"
    if not _TABLE_NAME.search(path.name) or _NEVER_MEANT.search(path.name):
        return None
    with path.open("rb") as file:
        head = file.read(8192)
    beside_one = any(folder.is_named_after_one(path.name) for folder in folders)
    if head.startswith(b"PK\x03\x04"):
        return "it is named after a recording, but has no columns of start and end times" if beside_one else None
    if annotations.is_binary(head):
        return "it is damaged" if beside_one or path.suffix.casefold() != ".txt" else None
    lines = [line for line in head.replace(b"\0", b"").decode("latin-1").splitlines() if line.strip()]
    rows = [[cell.strip(' "') for cell in re.split(r"[\t,;|]", line)] for line in lines]
    if 2 * sum(len(row) > 1 and any(map(is_audio_name, row)) for row in rows) > len(rows):
        return "it lists recordings, but has no header"
    timed = sum(sum(map(bool, map(_NUMBERS.fullmatch, re.split(r'[\s,;|"]+', line)))) > 1 for line in lines)
    if lines and 2 * timed >= len(lines) and beside_one:
        return "it is named after a recording, but has no header that names its start and end times"
    return None


def _check_strays(strays: list[str], read: Tables, root: Path, folders: list[AudioFolder]) -> None:
    """Refuse to pass over a file that seems to list calls, unless it was saved again in a format that we read."""
    stems = {Path(name).with_suffix("") for name in read}
    for name in strays:
        if (
            (root / name).is_file()
            and Path(name).with_suffix("") not in stems
            and (why := _why_meant(root / name, folders))
        ):
            raise CallmapError(
                f"{root / name} cannot be read as calls: {why}. Save it as CSV or xlsx with a header such as filename, "
                "start, end, label, or name its columns with onset_column and offset_column. If it does not list "
                "calls, move it out of the folder."
            )


def _sort_files(
    root: Path, names: list[str], settings: Settings, exists: Callable[[str], bool], *, ours_too: bool
) -> defaultdict[str, Tables]:
    """Parse files, and group them by `_kind`, or as `output`. With `ours_too`, outputs are treated like any file."""
    is_output = outputs.output_finder()
    kinds: defaultdict[str, Tables] = defaultdict(dict)
    nothing = pd.DataFrame()
    for name in names:
        if not ours_too and is_output(root / name):
            kinds["output"][name] = nothing
            continue
        try:
            table = annotations.parse(root / name, settings)
        except CallmapError:
            if _TABLE_NAME.search(name) or exists(recording_names(name)[-1]):
                raise
            table = None
        if table is None:
            kinds["stray"][name] = nothing
        elif not ours_too and outputs.is_output_table(table):
            kinds["output"][name] = nothing
        else:
            kinds[_kind(name, table, settings, exists)][name] = table
    return kinds


def tables_in(
    home: AudioFolder, names: list[str], folders: list[AudioFolder], settings: Settings, notes: list[str]
) -> Tables:
    """Read a folder's one call table, else its annotation files. Empty for a folder of clips.

    `names` are its files other than audio, and `folders` are where its recordings may be.
    """
    root = home.root
    exists = finder(folders)
    spoken_for = {
        setting_file(name, root).resolve() for name in (settings.recordings_table, settings.features_file) if name
    }
    names = [name for name in names if not spoken_for or (root / name).resolve() not in spoken_for]
    kinds = _sort_files(root, names, settings, exists, ours_too=False)
    has_other_source = kinds["call table"] or kinds["annotations"] or (home.files and home in folders)
    if kinds["output"] and not has_other_source:  # the folder of exports itself was given
        kinds |= _sort_files(root, list(kinds.pop("output")), settings, exists, ours_too=True)
    call_tables, marks = kinds["call table"], kinds["annotations"]
    _check_strays(list(kinds["stray"]), call_tables | marks, root, folders)

    if marks and (untimed := [name for name, table in call_tables.items() if not _has_spans(table, settings)]):
        raise CallmapError(
            f"{root} holds annotations, and also {untimed[0]!r}, which lists files without times. If that describes "
            f"the recordings, set recordings_table={untimed[0]}. If it lists the calls, give it as the source."
        )
    if len(call_tables) > 1:
        raise SeveralTablesError(
            f"{root} holds several call tables: {quote_list(call_tables)}.",
            tables=[root / name for name in call_tables],
        )
    if call_tables:
        unused = f", not from the {counted(len(marks), 'annotation file')}" if marks else ""
        notes.append(f"The calls come from the table {quote_list(call_tables)}{unused}.")
    if passed_over := [name for name in kinds["output"] if not is_study((root / name).parent)]:
        notes.append(
            f"Passed over, as callmap's own output: {quote_list(passed_over, most=3)}. To use such a file, with any "
            "changes that you made to it, give it as the source, or a folder that holds nothing else."
        )
    if kinds["stray"]:
        notes.append(f"Ignored, as neither audio, call table nor annotations: {quote_list(kinds['stray'], most=3)}.")
    return call_tables or marks
