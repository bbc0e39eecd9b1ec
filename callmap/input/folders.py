"""Telling which of a folder's files list its calls."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from callmap.errors import SeveralTablesError
from callmap.input import annotations, headers, outputs
from callmap.input.layouts import PLAIN
from callmap.input.metadata import setting_file
from callmap.input.recordings import AudioFolder, Recordings, is_audio_name, is_named_after, is_study
from callmap.input.roles import Tables, alike, give_spans
from callmap.settings import Settings
from callmap.text import counted, quote_list
from helpers.errors import CallmapError

# An error in one of these, or in a file named after a recording, stops the run. Any other file may be anything.
_TABLE_NAME = re.compile(r"\.(csv|tsv|tab|txt|lab|table|xlsx|xlsm|textgrid|mat|eaf|json)$", re.I)
_ALWAYS_MEANT = re.compile(r"\.(xls|xlsb|ods|numbers|textgrid|table|eaf|svl|not\.mat)$", re.I)
_NUMBERS = re.compile(r"\d[\d.:]*")
_NOTHING = pd.DataFrame()


def _kinds(tables: Tables, settings: Settings, recordings: Recordings) -> dict[str, str]:
    """Say what each of some tables with one header is.

    A source has one `call table` or `list of clips`, or any number of `annotations`. A `stray` lists no calls.
    """
    table, timed = max(tables.values(), key=len), give_spans(tables, settings, recordings)
    layout, columns = headers.layout_of(table), headers.file_columns(table, settings, recordings.exists)
    filenames, labels, onsets = (headers.candidates(table, role, settings) for role in ("filename", "label", "onset"))
    listing = "call table" if timed else "list of clips"
    headerless = table.attrs.get("headerless")
    if headerless and list(table) == ["filename", ""]:  # a playlist, or one part of a split
        return dict.fromkeys(tables, "stray")
    if not columns:
        # Notes can have a line that looks like a header, so the other columns must bear it out.
        if layout is PLAIN and any(any(table[column]) for column in filenames):
            return dict.fromkeys(tables, listing if labels or timed else "stray")
        return dict.fromkeys(tables, "annotations" if layout is not PLAIN or timed or (labels and onsets) else "stray")
    files = {name: list(set(table[columns[0]])) for name, table in tables.items()}
    named = [file for some in files.values() for file in some]
    one_each = len(tables) > 1 and len(set(named)) == len(named) and all(len(some) < 2 for some in files.values())

    def kind(name: str) -> str:
        of_its_own = len(files[name]) == 1 and is_named_after(name, files[name][0])
        if layout.selections or (timed and (of_its_own or one_each)):
            return "annotations"
        is_log = not (timed or (filenames and not headerless) or _TABLE_NAME.search(name))
        if is_log or (of_its_own and not labels):
            return "stray"
        return "side table" if not timed and 2 * len(files[name]) <= len(tables[name]) else listing

    return {name: kind(name) for name in tables}


def _why_meant(path: Path, *, beside_one: bool) -> str | None:
    """Say why a file in which no calls were found was still meant to list them, if it seems so."""
    if _ALWAYS_MEANT.search(path.name):
        return "it is damaged, or in a format that callmap does not read"
    if not _TABLE_NAME.search(path.name) or path.suffix.casefold() in (".json", ".mat"):
        return None
    with path.open("rb") as file:
        head = file.read(8192)
    if head.startswith(b"PK\x03\x04"):
        return "it is named after a recording, but has no columns of start and end times" if beside_one else None
    if annotations.is_binary(head):
        return "it is damaged" if beside_one or path.suffix.casefold() != ".txt" else None
    lines = [line for line in head.replace(b"\0", b"").decode("latin-1").splitlines() if line.strip()]
    rows = [[cell.strip(' "') for cell in re.split(r"[\t,;|]", line)] for line in lines]
    if 2 * sum(len(row) > 1 and any(map(is_audio_name, row)) for row in rows) > len(rows):
        return "it lists recordings in most lines, and has no header"
    timed = sum(sum(map(bool, map(_NUMBERS.fullmatch, re.split(r'[\s,;|"]+', line)))) > 1 for line in lines)
    if lines and 2 * timed >= len(lines) and beside_one:
        return "it is named after a recording, but has no header that names its start and end times"
    return None


def _check_strays(strays: Tables, tables: Tables, marks: Tables, root: Path, recordings: Recordings) -> None:
    """Refuse to pass over a file that seems to list calls, unless a file that we read stands for it."""
    stems = {Path(name).with_suffix("") for name in tables | marks}
    listed = {recordings.named_in(name) for name in marks} if strays else set()
    for name in strays:
        recording = recordings.named_in(name)
        # It was saved again in another format, or is a side table of a recording whose calls are known.
        if Path(name).with_suffix("") in stems or (recording and (tables or recording in listed)):
            continue
        if (root / name).is_file() and (why := _why_meant(root / name, beside_one=bool(recording))):
            raise CallmapError(
                f"{root / name} cannot be read as calls: {why}. Save it as CSV or xlsx with a header such as filename, "
                "start, end, label, or name its columns with onset_column and offset_column. If it does not list "
                "calls, move it out of the folder."
            )


def _sort_files(
    root: Path, names: list[str], settings: Settings, recordings: Recordings, *, ours_too: bool
) -> defaultdict[str, Tables]:
    """Parse files, and group them by `_kinds`, or as `output`. With `ours_too`, outputs are treated like any file."""
    is_output = outputs.output_finder()
    kinds: dict[str, str] = {}
    tables: Tables = {}
    for name in names:
        if not ours_too and is_output(root / name):
            kinds[name] = "output"
            continue
        try:
            table = annotations.parse(root / name, settings)
        except CallmapError:
            if _TABLE_NAME.search(name) or recordings.exists(Path(name).stem):
                raise
            table = None
        if table is not None and not ours_too and outputs.is_output_table(table):
            kinds[name] = "output"
        elif table is not None:
            tables[name] = table
    for group in alike(tables):
        kinds |= _kinds(group, settings, recordings)
    by_kind: defaultdict[str, Tables] = defaultdict(dict)
    for name in names:
        by_kind[kinds.get(name, "stray")][name] = tables.get(name, _NOTHING)
    return by_kind


def _regions_inside(home: AudioFolder, notes: list[str]) -> Tables:
    """Read the regions that were marked inside the recordings, unless a few are only left over in a folder of clips."""
    waves = (name for name in home.files if name.lower().endswith((".wav", ".bwf")))
    marked = {name: table for name in waves if (table := annotations.marked_regions(f"{home.root}/{name}")) is not None}
    if marked and sum(map(len, marked.values())) < len(home.files):
        notes.append(
            f"Passed over, as most files have none: the regions marked in {quote_list(marked, most=3)}. "
            "To use them, put those files in a folder of their own."
        )
        return {}
    return marked


def tables_in(
    home: AudioFolder,
    names: list[str],
    recordings: Recordings,
    settings: Settings,
    notes: list[str],
    *,
    ours_too: bool = False,
) -> Tables:
    """Read a folder's one call table, else its annotations. Empty for a folder of clips. `names` are not audio."""
    root = home.root
    spoken_for = {
        setting_file(name, root).resolve() for name in (settings.recordings_table, settings.features_file) if name
    }
    names = [name for name in names if not spoken_for or (root / name).resolve() not in spoken_for]
    kinds = _sort_files(root, names, settings, recordings, ours_too=False)
    has_audio = home.files and home in recordings.folders
    if ours_too or not (has_audio or kinds.keys() - {"output", "stray"}):  # a folder of exports was given
        ours = outputs.annotations_among(kinds["output"]) or list(kinds["output"])  # where corrections are made
        kinds["output"] = {name: table for name, table in kinds["output"].items() if name not in ours}
        for kind, tables in _sort_files(root, ours, settings, recordings, ours_too=True).items():
            kinds[kind] |= tables
    marks, untimed = kinds["annotations"], kinds["list of clips"]
    # Beside annotations, a table with several rows a recording and no times only says more of their calls.
    call_tables = kinds["call table"] or untimed | ({} if marks else kinds["side table"])
    _check_strays(kinds["stray"], call_tables, marks, root, recordings)

    if marks and (first := min(call_tables.keys() & untimed, default=None)):
        raise CallmapError(
            f"{root} holds annotations, and also {first!r}, which lists files without times. If that describes "
            f"the recordings, set recordings_table={first}. If it lists the calls, give it as the source."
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
            "changes that you made to it, give it as the source or in more_calls. For annotations, give their folder."
        )
    if ignored := [name for name in kinds["stray"] | kinds["side table"] | untimed if name not in call_tables]:
        notes.append(f"Ignored, as neither audio, call table nor annotations: {quote_list(ignored, most=3)}.")
    whole_files = settings.onset_column in headers.NO_COLUMN and settings.offset_column is None
    return call_tables or ({} if whole_files else marks or _regions_inside(home, notes))
