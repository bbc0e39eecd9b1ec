"""From a folder of clips, a call table or annotations to one table of calls. See docs/input-formats.md."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.errors import AudioNotFoundError, AudioOptionError
from callmap.files import relative_path, unescape
from callmap.input import annotations, filters, headers, metadata, pairing, tables
from callmap.input.folders import tables_in
from callmap.input.headers import COLUMNS, NO_COLUMN, SYNONYMS
from callmap.input.layouts import PLAIN
from callmap.input.numbers import as_numbers
from callmap.input.pairing import Listing
from callmap.input.recordings import AudioFolder, Recordings, is_audio_name, walk
from callmap.input.roles import Tables, alike, find_roles
from callmap.input.skipped import read_skipped
from callmap.settings import MAX_CALLS, Settings
from callmap.text import counted, quote_list
from helpers.errors import CallmapError

_NUMERIC = ("onset_s", "offset_s", "low_hz", "high_hz", "recording_onset_s")
# The settings that only some sources have a use for, and what each needs.
_NEEDS = {
    "sheet": "an xlsx workbook",
    "tier": "Praat or ELAN annotations",
    "encoding": "a text file",
    "recording": "a call table or annotations",
    "filename_column": "a call table",
    "onset_column": "a call table",
    "offset_column": "a call table",
    "label_column": "a call table, or a name_pattern with a field of that name",
    "individual_column": "a call table, or a name_pattern with a field of that name",
}


class UnusedSettingError(CallmapError):
    """A setting would have no effect on this source. Facts: `names`, all such settings."""


@dataclass(frozen=True)
class Source:
    """The calls that a source lists, before any audio is decoded.

    Attributes
    ----------
    rows
        One row per input call: `filename` (relative to `audio_folder`), `onset_s` and `offset_s` (file time; NaN for
        the start or the end), `channel` (from 1; 0 if not named), `label`, `individual` ("" if none), `low_hz`,
        `high_hz` (the file's own; NaN if none), `problem` ("" or why the row is not analysed), then the user's
        columns as text.
    notes
        Sentences that tell the user how the source was read.
    confidence_filtered
        Whether `min_confidence` was spent on the source's own confidences, and so is no threshold for votes.
    unsearched
        By file name, why `segment` could not search a recording for calls.
    columns_read
        The columns that `label_column` and `individual_column` were taken to be, if any.
    """

    rows: pd.DataFrame
    audio_folder: Path
    notes: list[str]
    confidence_filtered: bool = False
    unsearched: dict[str, str] = field(default_factory=dict)
    columns_read: dict[str, str] = field(default_factory=dict)


def read_source(path: Path, settings: Settings, *, audio: Path | None = None, ours_too: bool = False) -> Source:
    """Read a folder of clips, a call table, an annotation file or a folder of them. `audio` holds the recordings.

    With `ours_too`, callmap's own exports in a folder are read even if it holds other things.
    """
    for given, error in ((path, CallmapError), (audio or path, AudioOptionError)):
        if not given.exists():
            raise error(f"{given} does not exist. Check the spelling; paths start from {Path.cwd()}.")
    if audio and not audio.is_dir():
        raise AudioOptionError(f"{audio} is not a folder of recordings. One file is named with recording=NAME.")
    if settings.listed_calls:
        source = _listed(Path(settings.listed_calls), path, audio)
    else:
        source = _read(path.absolute(), settings, audio, ours_too=ours_too)
    return _with_more_calls(source, Path(settings.more_calls), settings) if settings.more_calls else source


def folder_of(filenames: pd.Series, path: Path, audio: Path | None) -> Path | None:
    """Give the folder that holds all these recordings of the source at `path`, if one does."""
    folders = _audio_folders(AudioFolder((path if path.is_dir() else path.parent).resolve()), audio)
    return next((one.root for one in folders if all((one.root / name).is_file() for name in set(filenames))), None)


def _listed(table: Path, path: Path, audio: Path | None) -> Source:
    """Take the rows that were once read from `path` as they stand in a `table`, with nothing left to work out."""
    cure = "To read the source itself, unset listed_calls."
    try:
        rows = pd.read_csv(table, dtype=str, na_filter=False).map(unescape)
        rows = rows.reindex(columns=list(dict.fromkeys([*COLUMNS, *rows])), fill_value="")
        rows = rows.assign(**{name: as_numbers(rows[name]) for name in _NUMERIC if name in rows})
        rows["channel"] = rows["channel"].replace("", "0").astype(int)
    except (OSError, ValueError) as error:
        raise CallmapError(f"listed_calls={str(table)!r} cannot be read ({error}). {cure}") from None
    if not (folder := folder_of(rows.loc[rows["problem"] == "", "filename"], path, audio)):
        raise AudioNotFoundError(f"Some of the recordings that {table} lists are gone. {cure}")
    note = (
        f"The calls and labels come from {table}, as an earlier callmap read them. This one would read {path} "
        "differently, and perhaps better. Edits there have no effect."
    )
    return Source(rows, folder, [f"{note} {cure}"], bool(rows["problem"].str.contains("min_confidence").any()))


def _read(path: Path, settings: Settings, audio: Path | None, *, ours_too: bool) -> Source:
    notes: list[str] = []
    home = AudioFolder((path if path.is_dir() else path.parent).resolve())
    recordings = Recordings(_audio_folders(home, audio))
    per_recording, reading = metadata.read_recordings_table(settings, [home.root, audio or home.root], notes)
    if path.is_dir() or is_audio_name(path.name):
        home.files, others = walk(home.root) if path.is_dir() else ([path.name], [])
        found = tables_in(home, others, recordings, reading, notes, ours_too=ours_too)
    else:
        found = {path.name: annotations.read_table(path, reading)}
    chosen_fields = _chosen_fields(found, reading)
    reading = reading.model_copy(update={f"{role}_column": "none" for role in chosen_fields})

    listings: list[Listing] = []
    if found:
        listings, folder = _read_listings(found, home.root, recordings, reading, notes)
        rows = _joined(listings)
        if _is_in_khz(rows, listings):
            rows[["low_hz", "high_hz"]] *= 1000
            notes.append(
                "The frequency bounds name no unit and are too low for hertz, so they are read as kHz. "
                "If they are hertz, end their headers in (Hz)."
            )
        if path.is_dir() and (unused := sorted(set(folder.files) - set(rows["filename"]))):
            notes.append(f"No call is listed in {counted(len(unused), 'audio file')}: {quote_list(unused, most=3)}.")
    elif audio and audio.resolve() != home.root:
        raise AudioOptionError(f"{path} holds no call table or annotations, so a folder of recordings has no use.")
    else:
        rows, folder = _clips(home), home
    _check_used(reading, found, path)
    rows = rows.fillna({name: "" for name in rows if name not in _NUMERIC})
    rows = rows.astype({name: str for name in rows if rows[name].dtype == object})
    metadata.describe(rows, folder.root, per_recording, settings, notes, clips=not found, chosen_fields=chosen_fields)
    confidence_filtered = _filter(rows, listings, settings, notes)
    unsearched = read_skipped(home.root / listings[0].name) if len(listings) == 1 else {}
    read = {f"{role}_column": name for one in listings for role in metadata.ROLES if (name := one.roles[role])}
    return Source(rows, folder.root, list(dict.fromkeys(notes)), confidence_filtered, unsearched, read)


def _with_more_calls(source: Source, path: Path, settings: Settings) -> Source:
    """Add a second source. Where both list a recording, the second is taken to be a correction."""
    audio = Path(settings.more_audio) if settings.more_audio else None
    try:
        more = read_source(path, Settings(missing=settings.missing), audio=audio, ours_too=True)
    except (AudioNotFoundError, AudioOptionError) as error:
        raise CallmapError(f"{error.problem} Give the recordings of more_calls with more_audio=FOLDER.") from None
    names = {
        name: relative_path(more.audio_folder / name, source.audio_folder).removeprefix("./")
        for name in set(more.rows["filename"])
    }
    replaced = source.rows["filename"].isin(names.values())
    rows = pd.concat([source.rows[~replaced], more.rows.assign(filename=more.rows["filename"].map(names))])
    instead = f", in place of the source's {replaced.sum():,} in the same recordings" * bool(replaced.any())
    notes = [*source.notes, *more.notes, f"{counted(len(more.rows), 'row')} came from {path}{instead}."]
    rows = rows.fillna({name: "" for name in rows if name not in _NUMERIC}).reset_index(drop=True)
    return replace(source, rows=rows, notes=list(dict.fromkeys(notes)))


def _audio_folders(home: AudioFolder, audio: Path | None) -> list[AudioFolder]:
    """List where the recordings may be: `audio`, else beside the source or in an audio folder near it."""
    if audio:
        return [home if audio.resolve() == home.root else AudioFolder(audio.resolve())]
    nearby = [base / name for base in (home.root, home.root.parent) for name in ("audio", "Audio")]
    return [home, *(AudioFolder(path) for path in nearby if path.is_dir())]


def _chosen_fields(found: Tables, settings: Settings) -> dict[str, str]:
    """Give, by role, the fields of `name_pattern` that a column setting names. A table's own column comes first."""
    in_tables = {headers.normalise(name) for table in found.values() for name in table}
    free = [r for r in metadata.ROLES if headers.normalise(getattr(settings, f"{r}_column") or "") not in in_tables]
    return {role: name for role in free if (name := metadata.pattern_field(settings, role))}


def _check_used(settings: Settings, found: Tables, path: Path) -> None:
    """Refuse settings that this source has no use for: whoever gave them expects something else."""
    used = {name for table in found.values() for name in table.attrs.get("used", ())}
    for name in _NEEDS:
        says_none = name.endswith("_column") and (getattr(settings, name) or "").casefold() in NO_COLUMN
        if says_none or (found and name not in ("sheet", "tier", "encoding")):
            used.add(name)
    if settings.recordings_table or settings.features_file:
        used.add("encoding")
    if unused := [name for name in _NEEDS if getattr(settings, name) and name not in used]:
        name = unused[0]
        kind = "" if found else ", a folder of clips"
        raise UnusedSettingError(
            f"{name}={getattr(settings, name)!r} has no effect on {path}{kind}: it needs {_NEEDS[name]}. Leave it out.",
            names=unused,
        )


def _clips(home: AudioFolder) -> pd.DataFrame:
    if not home.files:
        raise CallmapError(f"{home.root} holds no audio files, call table or annotations. Check the folder.")
    values = (home.files, np.nan, np.nan, 0, "", "", np.nan, np.nan, "")
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))


def _read_listings(
    found: Tables, root: Path, recordings: Recordings, settings: Settings, notes: list[str]
) -> tuple[list[Listing], AudioFolder]:
    """Turn tables into calls with their recordings, and give the folder that holds those."""
    found = {name: tables.one_row_per_call(table, notes) for name, table in found.items()}
    empty = [name for name, table in found.items() if table.empty]
    listings = []
    for group in alike({name: table for name, table in found.items() if len(table)}):
        roles = find_roles(group, root / next(iter(group)), settings, notes, recordings)
        for name, table in group.items():
            rows = tables.calls_of_table(table, Path(name), settings, notes, recordings=recordings, roles=roles)
            listings.append(Listing(name, table, rows, roles))
    listings.sort(key=lambda listing: listing.name)
    if not listings:
        raise CallmapError(f"There is no call in {quote_list(empty)} (in {root}). A call needs a row or an interval.")
    if empty:
        notes.append(f"There is no call in {quote_list(empty)}.")
    if (count := sum(len(listing.rows) for listing in listings)) > MAX_CALLS:
        raise CallmapError(f"The source lists {count:,} calls, and the limit is {MAX_CALLS:,}. Split it.")
    folder = pairing.find_recordings(listings, recordings, settings, notes)
    listings = pairing.without_copies(listings, notes)
    for listing in listings:
        pairing.to_file_time(listing, folder.root, settings, notes)
    layouts = [headers.layout_of(listing.table) for listing in listings]
    if programs := sorted({layout.program for layout in layouts if layout is not PLAIN}):
        notes.append(f"Read in the layout of {' and '.join(programs)}.")
    return listings, folder


def _joined(listings: list[Listing]) -> pd.DataFrame:
    rows = pd.concat([listing.rows for listing in listings], ignore_index=True)
    points = (rows["onset_s"] == rows["offset_s"]) & (rows["problem"] == "")
    rows.loc[points, "problem"] = "a point, not a call: the onset equals the offset"
    return rows[[*COLUMNS, *(name for name in rows if name not in COLUMNS)]]


def _is_in_khz(rows: pd.DataFrame, listings: list[Listing]) -> bool:
    """Tell whether bounds with no unit would, in hertz, lie below any call, or leave calls only a few cycles long."""
    names = [name for listing in listings for name in headers.matching(listing.table, "|".join(SYNONYMS["high"]))]
    if any(headers.matching(names, ".*hz|topfreq")):
        return False
    high_hz = rows["high_hz"].where(rows["high_hz"] > 0)
    cycles = high_hz * (rows["offset_s"] - rows["onset_s"])
    return bool(high_hz.max() < 15 or (high_hz.max() <= 250 and cycles.median() < 8))


def _filter(rows: pd.DataFrame, listings: list[Listing], settings: Settings, notes: list[str]) -> bool:
    """Apply `keep_rows` and `min_confidence`, and tell whether the latter found confidences to go by."""
    if settings.keep_rows:
        as_typed = pd.concat([listing.table for listing in listings] or [pd.DataFrame()], ignore_index=True)
        for role in set(metadata.ROLES) & set(as_typed):  # blanks may have been filled in from elsewhere
            as_typed[role] = as_typed[role].where(as_typed[role].fillna("") != "", rows[role])
        filters.keep_rows(rows, as_typed, settings.keep_rows, notes)
    if not settings.min_confidence:
        return False
    columns = [
        (one.table, headers.find_column(one.table, "confidence", Path(one.name), settings, notes)) for one in listings
    ]
    cells = [cell for table, name in columns for cell in (table[name] if name else [""] * len(table))]
    confidences = pd.Series(cells, name=" or ".join(sorted({name for _, name in columns if name})), dtype=object)
    return filters.keep_confident(rows, confidences, settings.min_confidence, notes)
