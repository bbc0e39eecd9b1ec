"""Reading times, frequencies and channels as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from callmap.input.headers import normalise
from helpers.errors import CallmapError

_BLANK = {"", "na", "nan", "n/a", "#n/a", "null", "none", "-"}
_UNIT_WORDS = {
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "us|μs|microseconds?",
    "s": "s|secs?|seconds?",
    "min": "mins|minutes?",
    "samples": "samples?|frames?|idx|index",
}
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "min": 1 / 60}
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d*)?)")


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """Collect the decimal marks that cells prove to be in use. `1,234` proves nothing."""
    proofs = (cell for cell in cells if not _COULD_BE_THOUSANDS.fullmatch(cell))
    return {match[1] for cell in proofs if (match := re.search(r"([.,])\d*$", cell))}


def _number(cell: str, marks: set[str]) -> float:
    """Read a number or h:mm:ss.fff. Blank gives NaN; unreadable or ambiguous gives infinity."""
    if not cell:
        return np.nan
    if len(cell) < 8 and (match := _COULD_BE_THOUSANDS.fullmatch(cell)) and match[1] not in marks:
        return np.inf
    try:
        return float(cell)
    except ValueError:
        if cell.casefold() in _BLANK:
            return np.nan
    cell = re.sub(r"^'|\s*(s|secs?|Hz)$|(?<=\d)[\s'’](?=\d{3}\b)", "", unicodedata.normalize("NFKC", cell))
    if "," in cell and "." in cell:
        cell = cell.replace(min(",.", key=cell.rfind), "")
    cell = cell.replace(",", ".")
    if match := _CLOCK.fullmatch(cell):
        return round(int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3]), 9)
    try:
        return float(cell)
    except ValueError:
        return np.inf


def _words(header: str) -> list[str]:
    """Split `StopMs`, `stop_ms` or `Stop (ms)` into `stop` and `ms`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def time_unit(header: str) -> str | None:
    """Give the unit that a header names, as a key of `_PER_SECOND`, or `samples`."""
    if re.search("ss(ms|msec)$|(?<!t)hms$", normalise(header)):  # how the time is written, as in `ss.msec`
        return "s"
    words = _words(header)
    for unit, spellings in _UNIT_WORDS.items():
        if any(re.fullmatch(spellings, word) for word in words):
            return unit
    if re.search(r"[(\[]min[)\]]", header.casefold()):  # a bare `min` is a minimum
        return "min"
    return "ms" if re.search("(ms|msecs?|millis|milliseconds)$", normalise(header)) else None


def check_units(columns: list[str], path: Path) -> None:
    """Refuse columns of times whose unit is unusable or in doubt."""
    units = {time_unit(name): name for name in columns}
    if "samples" in units:
        raise CallmapError(f"{units['samples']!r} in {path} counts samples or frames. Convert it to seconds.")
    if None in units and (others := [name for unit, name in units.items() if unit not in (None, "s")]):
        raise CallmapError(
            f"In {path}, {others[0]!r} is not in seconds, and {units[None]!r} names no unit. "
            "End its header in (s) or (ms)."
        )


def read_numbers(table: pd.DataFrame, columns: dict[str, str | None]) -> dict[str, np.ndarray]:
    """Read columns in seconds or hertz, by role. A role with no column is all NaN."""
    cells = {role: table[name].tolist() for role, name in columns.items() if name}
    marks = _decimal_marks(cell for column in cells.values() for cell in column[:5000])
    values = {role: np.full(len(table), np.nan) for role in columns}
    for role, column in cells.items():
        name = str(columns[role])
        is_frequency = role in ("low", "high")
        in_khz = re.fullmatch(".*khz|(bottom|top)freq", normalise(name))  # warbleR's bounds are in kHz
        per_second = 1 if is_frequency else _PER_SECOND[time_unit(name) or "s"]
        # With no proof either way, 1,234 s has a decimal mark, but 1,234 ms or Hz may well have none.
        assumed = {"."} if per_second > 1 or (is_frequency and not in_khz) else {".", ","}
        if per_second > 1 and any(cell.isdigit() for cells_of_role in cells.values() for cell in cells_of_role[:5000]):
            assumed = set()  # among whole milliseconds, 1.250 may be one too
        if is_frequency and not in_khz and len(marks) == 1:  # with one mark proven, the other groups thousands
            grouping = "," if "." in marks else "."
            column = [cell.replace(grouping, "") if _COULD_BE_THOUSANDS.fullmatch(cell) else cell for cell in column]
        numbers = np.array([_number(cell, marks or assumed) for cell in column], dtype=float)
        if per_second != 1:
            numbers /= [1 if ":" in cell else per_second for cell in column]
        values[role] = numbers * 1000 if in_khz else numbers
    return values


def seconds(table: pd.DataFrame, *names: str) -> np.ndarray:
    """Read columns of times, as (columns, rows). Anything that is no time gives NaN."""
    values = np.array(list(read_numbers(table, {f"time {name}": name for name in names}).values()))
    return np.where(np.isinf(values), np.nan, values)


def as_float(text: str) -> float:
    """Read a number that a program wrote, with either decimal mark."""
    return float(text.replace(",", "."))


def as_numbers(cells: Iterable[str]) -> np.ndarray:
    """Read cells with either decimal mark. Anything that is no number gives NaN."""
    numbers = np.array([_number(cell, {".", ","}) for cell in cells], dtype=float)
    return np.where(np.isinf(numbers), np.nan, numbers)


def read_channel(cell: str, *, first: int = 1) -> int:
    """Read a channel that is counted from `first`, and count it from 1. Gives 0 if blank, -1 if unreadable."""
    if match := re.fullmatch(r"(-?\d{1,4})([.,]0+)?", cell):
        channel = int(match[1]) - first + 1
        means_any = channel == 0 and first == 0
        return channel if channel > 0 or means_any else -1
    return 0 if cell.casefold() in _BLANK else {"l": 1, "left": 1, "r": 2, "right": 2}.get(cell.casefold(), -1)
