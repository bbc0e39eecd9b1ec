"""Giving each row of a source its recording, and its times in that recording."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import soundfile as sf

from callmap.errors import AudioNotFoundError
from callmap.input.headers import Roles, layout_of, matching
from callmap.input.metadata import setting_file
from callmap.input.numbers import as_numbers
from callmap.input.recordings import AudioFolder, Key, Recordings, locate
from callmap.input.wave_headers import guano_expansion
from callmap.settings import Settings
from callmap.text import quote_list
from helpers.errors import CallmapError


@dataclass(frozen=True)
class Listing:
    """One file's calls: its relative path, its `table` of text, and the same `rows` in our columns."""

    name: str
    table: pd.DataFrame
    rows: pd.DataFrame
    roles: Roles


def _given_recording(listings: list[Listing], keys: set[Key], folders: list[AudioFolder], recording: str) -> Key:
    """Follow the setting `recording`, unless the source shows that its calls are elsewhere."""
    if len(listings) > 1 or len(keys) > 1:
        raise CallmapError(
            f"recording={recording!r} names one file, but the source covers several: "
            f"{quote_list(sorted(name for name, _ in keys))}. Leave the setting out, or give one recording's "
            "annotations as the source."
        )
    root = folders[0].root
    given = setting_file(recording, root)
    name = str(given.absolute()) if given.is_file() and not (root / recording).is_file() else recording
    if "filename" in listings[0].rows:
        typed = listings[0].rows["filename"].iat[0]
        named, chosen = (
            {(f.root / file).resolve() for f in folders for file in f.match(n).files} for n in (typed, name)
        )
        if named and chosen and not named & chosen and Path(typed).stem != Path(name).stem:
            raise CallmapError(
                f"recording={recording!r}, but {listings[0].name} says that its calls are in {typed!r}, which is there "
                "too. Leave the setting out, or add filename_column=none to overrule the table."
            )
    return name, ""


def find_recordings(
    listings: list[Listing], recordings: Recordings, settings: Settings, notes: list[str]
) -> AudioFolder:
    """Set each row's `filename`, or its `problem`, and give the folder that holds the recordings."""
    folders = recordings.folders
    keys = [recordings.keys(list(one.rows.get("filename", ())), one.name, len(one.rows)) for one in listings]
    if settings.recording:
        key = _given_recording(listings, {key for some in keys for key in some}, folders, settings.recording)
        keys = [[key] * len(keys[0])]
    folder, found = locate((key for some in keys for key in some), folders, notes)
    if all(problem for _, problem in found.values()):
        typed, problem = next(iter(found.values()))
        places = " or ".join(str(folder.root) for folder in folders)
        advice = " If the calls are in a recording of another name, set recording=NAME." if len(found) == 1 else ""
        if any(folder.files for folder in folders):  # those may be the calls themselves
            advice += " If the file does not list calls, move it away."
        raise AudioNotFoundError(
            f"None of the recordings for {quote_list((listing.name for listing in listings), most=3)} is in {places} "
            f"({typed!r}: {problem}).{advice}"
        )
    for listing, its_keys in zip(listings, keys, strict=True):
        rows = listing.rows
        rows["filename"] = [found[key][0] for key in its_keys]
        rows["problem"] = [own or found[key][1] for own, key in zip(rows["problem"].tolist(), its_keys, strict=True)]
    return folder


def _marks(rows: pd.DataFrame, columns: list[str]) -> set[tuple[object, ...]]:
    values = (rows[name].to_numpy().round(3).astype(str) for name in columns)
    return set(zip(rows["filename"].tolist(), rows["channel"].to_numpy().clip(1).tolist(), *values, strict=True))


def _is_copy(listing: Listing, fuller: Listing) -> bool:
    """Tell whether a file says nothing more than another. Two versions of the same marks are refused."""
    spans, others = (_marks(one.rows, ["onset_s", "offset_s"]) for one in (listing, fuller))
    boxes = [_marks(one.rows, ["low_hz", "high_hz"]) for one in (listing, fuller) if one.rows["high_hz"].notna().all()]
    if 2 * len(spans & others) <= min(len(spans), len(others)) or (boxes[1:] and not boxes[0] & boxes[1]):
        return False
    labels = [sorted(one.rows["label"].tolist()) for one in (listing, fuller)]
    # BirdNET words a species differently in each format.
    one_result = tuple(listing.table) != tuple(fuller.table) and matching(listing.table, "confidence")
    if spans == others and (labels[0] == labels[1] or not any(labels[0]) or one_result):
        return True
    how = "the same calls with different labels" if spans == others else "some of the same, and some different calls"
    raise CallmapError(f"{fuller.name!r} and {listing.name!r} mark {how}. Keep one of them in the folder.")


def without_copies(listings: list[Listing], notes: list[str]) -> list[Listing]:
    """Keep one of the files that mark the very same spans, as a program's results in two formats do."""
    by_recording: dict[str, list[Listing]] = defaultdict(list)
    copies = set()
    for listing in sorted(listings, key=lambda one: (not any(one.rows["label"]), -len(one.table.columns))):
        fuller = by_recording[min(listing.rows["filename"].tolist())]
        if "" in listing.rows["problem"].tolist() and any(_is_copy(listing, other) for other in fuller):
            copies.add(listing.name)
        else:
            fuller.append(listing)
    if copies:
        notes.append(f"Passed over, since another file marks the same calls: {quote_list(sorted(copies), most=3)}.")
    return [listing for listing in listings if listing.name not in copies]


def _slowing(listing: Listing, root: Path, settings: Settings) -> pd.Series:
    """Give each row's factor of time expansion: the table's own, else the setting, else its recording's GUANO."""
    rows = listing.rows
    if stated := matching(listing.table, "timeexp"):
        return pd.Series(as_numbers(listing.table[stated[0]]), index=rows.index).fillna(1).clip(lower=1)
    if settings.time_expansion != 1:
        return pd.Series(settings.time_expansion, index=rows.index)
    found = set(rows.loc[rows["problem"] == "", "filename"])
    return rows["filename"].map({name: guano_expansion(root / name) for name in found}).astype(float).fillna(1)


def to_file_time(listing: Listing, root: Path, settings: Settings, notes: list[str]) -> None:
    """Turn the animal's time and pitch, which some programs give for a slowed recording, into the file's own."""
    layout, rows = layout_of(listing.table), listing.rows
    if not layout.real_time:
        return
    factors = _slowing(listing, root, settings)
    rows[["onset_s", "offset_s"]] = rows[["onset_s", "offset_s"]].mul(factors, axis=0).round(9)
    rows[["low_hz", "high_hz"]] = rows[["low_hz", "high_hz"]].div(factors, axis=0)
    factor = factors.max()
    if factor != 1:
        notes.append(f"{layout.program} gives real times, so its calls lie {factor:g} times later in the files.")
    for filename, low_hz in rows[rows["problem"] == ""].groupby("filename")["low_hz"].median().items():
        if factor != settings.time_expansion == guano_expansion(root / filename) == 1:
            notes.append(f"To measure the calls at their real pitch and length, set time_expansion={factor:g}.")
        try:
            limit_hz = sf.info(root / filename).samplerate / 2
        except sf.SoundFileError:
            continue
        if low_hz >= limit_hz:
            raise CallmapError(
                f"{listing.name} has calls at {low_hz:g} Hz, but {filename} reaches only {limit_hz:g} Hz, so it was "
                f"slowed. Set time_expansion to the factor that {layout.program} was given."
            )
