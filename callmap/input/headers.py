"""Telling which row of a table is its header, and which column plays which role."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice
from pathlib import Path

import pandas as pd

from callmap import columns
from callmap.input.layouts import LAYOUTS, PLAIN, SYNONYMS, Layout
from callmap.input.recordings import is_audio_name
from callmap.settings import Settings
from callmap.text import quote_list
from helpers.errors import CallmapError

COLUMNS = ("filename", "onset_s", "offset_s", "channel", "label", "individual", "low_hz", "high_hz", "problem")
RESERVED = (*COLUMNS, *columns.MEASURED, "other_hashes", *columns.RESULTS, columns.SEAL)
HEADER_WITHIN_ROWS = 50
NO_COLUMN = ("", "none")

_ROLE_PATTERNS = {role: re.compile("|".join(patterns)) for role, patterns in SYNONYMS.items()}
_WITH_UNIT = re.compile(r"[(（]|\.\.")  # a measurement such as `Peak Freq (Hz)`, which R spells `Peak.Freq..Hz.`
_DECIMAL = re.compile(r"-?\d+[.,]\d+")
_SAMPLE_ROWS = 1000

Roles = dict[str, str | None]  # each role's column


@lru_cache(maxsize=4096)
def normalise(header: str) -> str:
    """Reduce a header to its lower-case letters and digits, so that `Call Type` equals `call.type`."""
    return re.sub(r"[\W_]", "", header.casefold())


def matching(headers: Iterable[str], pattern: str | None) -> list[str]:
    """Pick the headers that match a pattern once normalised."""
    return [name for name in headers if name and pattern and re.fullmatch(pattern, normalise(name))]


def layout_of(headers: Iterable[str]) -> Layout:
    """Tell from a table's headers which program wrote it."""
    return _layout_of(tuple(headers))


@lru_cache(maxsize=256)
def _layout_of(headers: tuple[str, ...]) -> Layout:
    return next((layout for layout in LAYOUTS if all(matching(headers, name) for name in layout.signature)), PLAIN)


@lru_cache(maxsize=4096)
def role_of(header: str) -> str | None:
    """Name the role that a header usually has, if any."""
    return next((role for role, pattern in _ROLE_PATTERNS.items() if pattern.fullmatch(normalise(header))), None)


def _is_value(cell: str) -> bool:
    return is_audio_name(cell.strip()) or bool(re.fullmatch(r"[-\d.,: ]+", cell))


def _heads_numbers(row: list[str], below: list[str]) -> bool:
    return len(row) >= len(below) and not any(map(_is_value, row)) and sum(map(_is_value, below)) > 1


def find_header(rows: Iterable[list[str]], settings: Settings) -> tuple[int, int]:
    """Find the row that looks most like a header: (how many of its cells we know, its index). 0 cells if none."""
    chosen = {role: getattr(settings, f"{role}_column") for role in ("filename", "onset", "offset")}
    named = {normalise(name): role for role, name in chosen.items() if name and name.casefold() not in NO_COLUMN}
    filled = {index: row for index, row in enumerate(islice(rows, HEADER_WITHIN_ROWS)) if any(row)}
    first_audio = next((index for index, row in filled.items() if any(is_audio_name(c.strip()) for c in row)), 0)
    above_audio = max((index for index in filled if index < first_audio), default=None)
    best = (0, 0)
    for index, row in filled.items():
        roles = [named.get(normalise(cell)) or role_of(cell) for cell in row]
        known = sum(map(bool, roles))
        several = sum(map(bool, row)) > 1
        if signature := layout_of(row).signature:
            known += len(signature)
        elif index == above_audio and several:
            known += 1  # the column of files, whatever it is called
        elif not {"filename", "onset"} & set(roles):
            # A label or caller alone makes a header only at the top, where it cannot be a value.
            at_top = several and index == min(filled) and not any(map(_is_value, row))
            known = int((at_top and known > 0) or _heads_numbers(row, filled.get(index + 1, [])))
        if known > best[0]:
            best = (known, index)
    return best


def candidates(table: pd.DataFrame, role: str, settings: Settings) -> list[str]:
    """List the columns that could play a role."""
    chosen = normalise(getattr(settings, f"{role}_column", None) or "")
    return matching(table, "|".join(filter(None, [*layout_of(table).patterns(role), chosen])))


def added_columns(table: pd.DataFrame) -> list[str]:
    """List the columns that a user added to a program's table, leaving out measurements."""
    layout = layout_of(table)
    if layout.built_in is None:
        return table.attrs.get("added", [])
    added = [name for name in table if name and not matching([name], layout.built_in)]
    if layout.column_per_tier:
        return added
    return [name for name in added if not (role_of(name) or is_measurement(table[name]) or names_audio(table[name]))]


def is_measurement(column: pd.Series) -> bool:
    """Tell whether a column has a unit in its header, or mostly decimals."""
    values = _sample(column)
    decimals = sum(map(bool, map(_DECIMAL.fullmatch, values)))
    return bool(_WITH_UNIT.search(str(column.name))) or 2 * decimals > len(values)


def ranked(table: pd.DataFrame, role: str, settings: Settings) -> list[list[str]]:
    """List the columns that could play a role, by their headers, in groups from the likeliest down."""
    taken = {normalise(getattr(settings, f"{other}_column", None) or "") for other in SYNONYMS}
    free = [name for name in table if normalise(name) not in taken]
    ranks = [matching(free, pattern) for pattern in layout_of(table).patterns(role)]
    if role == "label":
        ranks.append([name for name in added_columns(table) if name in free and role_of(name) is None])
    if role in ("filename", "label", "individual"):  # an empty `Annotation` must not hide a filled `Call`
        blanks = {"None", "NA"} if role == "filename" else set()
        filled = [[name for name in rank if set(table[name].tolist()) - {"", *blanks}] for rank in ranks]
        own = [[name for name in rank if normalise(name) == role] for rank in ranks]
        keeps_own = role != "filename" and layout_of(table) is PLAIN and any(own)
        return own + filled if keeps_own else filled + own
    return ranks


def find_column(
    table: pd.DataFrame,
    role: str,
    path: Path,
    settings: Settings,
    notes: list[str],
    ranks: list[list[str]] | None = None,
) -> str | None:
    """Name the column that plays a role (`filename`, `label`, `onset`, ...), or `None`. Refuses to guess.

    Unless a setting names it, it is the first of `ranks`, which by default go by the headers.
    """
    setting = f"{role}_column"
    headers = [name for name in table if name]
    wanted = getattr(settings, setting, None)
    if wanted is None:
        ranks = ranks or ranked(table, role, settings)
    else:
        ranks = [[name for name in headers if name == wanted], matching(headers, re.escape(normalise(wanted)))]
        if not any(ranks) and wanted.casefold() not in NO_COLUMN:
            raise CallmapError(f"{path} has no {setting}={wanted!r}. Its columns are {quote_list(headers, most=30)}.")
    best = next((rank for rank in ranks if rank), None)
    if best is None:
        return None
    if any(not table[name].equals(table[best[0]]) for name in best[1:]):
        fix = f"Choose with {setting}=NAME, or rename one" if hasattr(settings, setting) else "Rename all but one"
        raise CallmapError(f"The columns {quote_list(best)} of {path} could each give the {role}. {fix}.")
    if role in ("label", "individual") and wanted is None:
        others = list(dict.fromkeys(name for rank in ranks for name in rank if name not in best and any(table[name])))
        if others or normalise(best[0]) != role:
            rivals = f", not {quote_list(others)}" if others else ""
            notes.append(f"The {role} comes from the column {best[0]!r}{rivals}. To change that, set {setting}.")
    return best[0]


def _sample(column: pd.Series) -> set[str]:
    return set(column.iloc[:_SAMPLE_ROWS].tolist()) - {""}


def names_audio(column: pd.Series, exists: Callable[[str], bool] | None = None) -> bool:
    """Tell whether most of a column's values end like audio files, or, if `exists` is given, are known recordings."""
    values = _sample(column)
    return 2 * sum(map(exists or is_audio_name, values)) > len(values)


def file_columns(table: pd.DataFrame, settings: Settings, exists: Callable[[str], bool]) -> list[str]:
    """List the columns whose values name recordings. `exists` knows those that are typed without an extension."""
    named = candidates(table, "filename", settings)
    if found := [name for name in named if any(is_audio_name(cell) or exists(cell) for cell in _sample(table[name]))]:
        return found
    spoken_for = {name for role in SYNONYMS for name in candidates(table, role, settings)}
    others = [name for name in table if name and name not in spoken_for]
    if found := [name for name in others if names_audio(table[name])]:
        return found
    like_labels = [name for name in candidates(table, "label", settings) if normalise(name) != "label"]
    if layout_of(table) is PLAIN and (found := [name for name in like_labels if names_audio(table[name])]):
        return found  # such as a column `call`, of clips
    if candidates(table, "onset", settings):  # a row number is no reason to cut a call from `3.wav`
        others = [name for name in others if not all(re.fullmatch(r"[-\d.,]{1,5}", c) for c in _sample(table[name]))]
    return [name for name in others if names_audio(table[name], exists)]


def find_file_column(
    table: pd.DataFrame, path: Path, settings: Settings, notes: list[str], exists: Callable[[str], bool]
) -> str | None:
    """Name the column of recordings: by its values if they tell, else by its header."""
    found = file_columns(table, settings, exists) if settings.filename_column is None else []
    if not found:
        return find_column(table, "filename", path, settings, notes)
    # A table of clips may also name the recordings that they were cut from, which need not be here.
    found = [name for name in found if found[1:] and any(map(exists, table[name][:20]))] or found
    by_header = [[name for name in rank if name in found] for rank in ranked(table, "filename", settings)]
    best = next((rank for rank in by_header if rank), found)
    base_names = {tuple(table[name].str.replace(r".*[/\\]", "", regex=True)) for name in best} if best[1:] else ()
    if len(base_names) > 1:
        raise CallmapError(
            f"The columns {quote_list(best)} of {path} could each name the recordings. "
            "Choose with filename_column=NAME."
        )
    fullest = max(best, key=lambda name: max(map(len, _sample(table[name]))))
    if not any(by_header):
        notes.append(f"The recordings are named in the column {fullest!r}. To change that, set filename_column.")
    return fullest


def unique_name(name: str, taken: Iterable[str], notes: list[str]) -> str:
    """Give a user's column a name that neither we nor another column use."""
    new, unavailable = name, {*RESERVED, *taken}
    while new in unavailable:
        new = f"source_{new}"
    if new != name:
        notes.append(f"The column {name!r} is kept as {new!r}, since its name is taken.")
    return new
