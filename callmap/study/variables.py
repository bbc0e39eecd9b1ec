"""Reading the column that a comparison is by: as groups, as a measurement or as dates (docs/comparing.md)."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd

from callmap import columns
from callmap.input.headers import SYNONYMS, normalise
from callmap.input.numbers import as_numbers
from callmap.study.grouping import MADE_FROM_SOUND, TIME_OF_DAY, day_column, text_of
from callmap.study.study import Study
from callmap.text import quote_list
from helpers.errors import CallmapError

NAMES = re.compile(
    r"individual|filename|label|channel|recording|.*(?<!hum)id|"
    r"(site|group|colony|nest|population|pack|pod|family|litter|cage|plot|recorder|treatment|context)(no|nr|number|code)?"
)
AMOUNTS = re.compile("age|day|.*(mass|weight|temp|length|size|distance|year).*")
MOST_NUMBERED = 12  # a longer run of whole numbers is taken for a measurement


@dataclass(frozen=True)
class Variable:
    """What calls are compared by.

    Attributes
    ----------
    column : its name in `study.calls`.
    kind : "groups", "measurement" or "date".
    values : (calls,) text, "" where it is missing. Dates are written as 2024-05-31.
    amounts : (calls,) numbers, which for dates are days; None for groups.
    unread : the values that are no number or date, although most are. They count as missing.
    numbered : whether the groups' names are numbers, which could also have been read as a measurement.
    """

    column: str
    kind: str
    values: np.ndarray
    amounts: np.ndarray | None = None
    numbered: bool = False
    unread: tuple[str, ...] = ()


def find_column(study: Study, name: str) -> str:
    """Give the column of `study.calls` that a user means, who may know it by its header in the source."""
    known = [*study.calls, *columns.RESULTS]
    if name in known:
        return name
    wanted = normalise(name)
    alike = [column for column in known if wanted and normalise(column) == wanted]
    if len(alike) == 1:
        return alike[0]
    for role in ("individual", "label", "filename"):
        patterns = "|".join(SYNONYMS[role])
        if name == getattr(study.settings, f"{role}_column") or re.fullmatch(f"({patterns})s?", wanted):
            return role
    offered = quote_list(comparable_columns(study), most=40)
    raise CallmapError(f"The calls have no column called {name!r}. Choose from: {offered}.")


def comparable_columns(study: Study) -> list[str]:
    """Name the columns that vary, and that were not made from the sound."""
    unhelpful = {*columns.MEASURED, *MADE_FROM_SOUND, "onset_s", "offset_s", "recording_onset_s", "found_by"}
    return [name for name in study.calls if name not in unhelpful and len(set(text_of(study, name)) - {""}) > 1]


def read_variable(study: Study, column: str, read_as: str | None = None, bins: int | None = None) -> Variable:
    """Read a column as `read_as` says ("groups" or "measurement"), or else as its header and values suggest."""
    if column == "label":
        return Variable(column, "groups", study.source_labels if any(study.source_labels) else study.human_labels)
    values, header = text_of(study, column), normalise(column)
    cells, measured = sorted(set(values) - {""}), bool(bins) or read_as == "measurement"
    if read_as == "groups" or (not measured and (len(cells) < 3 or NAMES.fullmatch(header))):
        return Variable(column, "groups", values, numbered=bool(np.isfinite(as_numbers(cells)).all()))

    days = _days(cells, column, compact=column == day_column(study))
    numbers = _numbers(cells, column) if days is None else days
    if numbers is None and measured:
        raise CallmapError(f"{column!r} holds neither numbers nor dates, but {quote_list(cells) or 'nothing'}.")
    if numbers is None:
        return Variable(column, "groups", values)
    known = pd.Series(numbers, cells).dropna()
    numbered = len(cells) <= MOST_NUMBERED and sorted(known - (known.min() > 0)) == list(range(len(known)))
    if numbered and not (measured or AMOUNTS.fullmatch(header)):
        return Variable(column, "groups", values, numbered=True)

    amounts = known.reindex(values).reset_index(drop=True)
    names = amounts.map("{:.10g}".format) if days is None else pd.to_datetime(amounts, unit="D").astype(str)
    kind = "measurement" if days is None else "date"
    if bins:
        ranges = names[amounts.sort_values().index].groupby(pd.qcut(amounts, bins, labels=False, duplicates="drop"))
        kind, names = "groups", (ranges.transform("first") + " to " + ranges.transform("last")).sort_index()
    unread = tuple(cell for cell in cells if cell not in known)
    values = names.where(amounts.notna(), "").to_numpy(object)
    return Variable(column, kind, values, None if bins else amounts.to_numpy(), unread=unread)


def _numbers(cells: list[str], column: str) -> np.ndarray | None:
    """Read cells that are numbers, with at most one unit after them. None if most are not."""
    parts = pd.Series(cells, dtype=str).str.extract(r"^(.*?)\s*([^\d\s.,]*)$")
    numbers = as_numbers(parts[0].str.replace("\N{MINUS SIGN}", "-"))
    if 2 * np.isfinite(numbers).sum() <= len(cells) or len(set(parts[1][np.isfinite(numbers)]) - {""}) > 1:
        return None
    # Only a comma that cannot be grouping thousands shows that commas are decimal marks.
    commas = parts[0][parts[0].str.contains(",")]
    if len(commas) and commas.str.fullmatch(r"[1-9]\d{0,2},\d{3}").all():
        raise CallmapError(
            f"In {column!r}, {quote_list(commas)} are ambiguous: the comma could mark decimals or thousands. "
            "Write decimals with a point, and thousands without a mark."
        )
    return numbers


def _days(cells: list[str], column: str, *, compact: bool) -> np.ndarray | None:
    """Read cells as days since 1970, in the one order that fits. `compact` allows 240531. None if most are no dates."""
    read = pd.DataFrame({order: [_day(cell, order, compact) for cell in cells] for order in ("ymd", "dmy", "mdy")})
    dates = read.dropna(how="all")
    if 2 * len(dates) <= len(cells):
        return None
    fitting = dates.dropna(axis=1)
    spans = fitting.max() - fitting.min()
    fitting = fitting.loc[:, spans <= max(10 * spans.min(), 366)]  # days taken for years spread a season over decades
    unclear = (dates if fitting.empty else fitting).nunique(axis=1) > 1
    if fitting.empty or unclear.any():
        raise CallmapError(
            f"The dates in {column!r}, such as {cells[unclear.idxmax()]!r}, are ambiguous: no single order of day, "
            "month and year is the only one to fit them all. Write them as 2024-05-31."
        )
    return read[fitting.columns[0]].to_numpy()


def _day(cell: str, order: str, compact: bool) -> float:
    words = re.findall(r"\d+|[^\W\d_]{3}", re.sub(TIME_OF_DAY + r"|(?<=[^\W\d_]{3})[^\W\d_]+", "", cell))
    if len(words) == 3 or (compact and re.fullmatch(r"\d{6}(\d\d)?", "".join(words))):
        # A year in front, or a month's name, leaves no doubt about the order.
        order = "ymd" if len(words[0]) == 4 else "mdy" if words[0].isalpha() else order
        gap = " " if len(words) == 3 else ""
        for year, month in product("y" if len(words[0]) == 6 else "Yy", "mb"):
            pattern = ["%" + {"y": year, "m": month, "d": "d"}[part] for part in order]
            with suppress(ValueError):
                return (datetime.strptime(gap.join(words), gap.join(pattern)) - datetime(1970, 1, 1)).days
    return np.nan
