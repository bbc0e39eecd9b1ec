"""Leaving rows out by what a column says: the settings `keep_rows` and `min_confidence`."""

import operator
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from callmap.input.headers import matching, normalise
from callmap.input.numbers import as_numbers
from callmap.text import counted, quote_list
from helpers.errors import CallmapError

FILTERED = "filtered out"  # how the `problem` of such a row begins

_ORDER = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_SPELLINGS = {"==": "=", "≥": ">=", "≤": "<=", "≠": "!=", "<>": "!=", "=>": ">=", "=<": "<="}
_OPERATOR = "(?:[<>=!]=|<>|=[<>]|[<>=≥≤≠])"
_QUOTED = r"""(?:"[^"]*"|'[^']*'|`[^`]*`)"""
_CONDITION = re.compile(rf"({_QUOTED}|[^<>=!≥≤≠]+?)\s*({_OPERATOR})\s*((?:{_QUOTED}|[^<>=≥≤≠])*)")
# A comma or `and` may also be part of a value, so it ends a condition only where another begins.
_SEPARATOR = re.compile(rf"\s*(?:[;\n]|&&?|,|\sand\s)\s*(?=(?:(?!\sand\s)[^;,&\n])+?{_OPERATOR})", re.I)


@dataclass(frozen=True)
class Condition:
    """A test of one column, such as `Confidence >= 0.5`."""

    column: str
    operator: str
    value: str

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {self.value}"


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def parse_conditions(text: str) -> list[Condition]:
    """Read the text of `keep_rows`.

    Examples
    --------
    >>> [str(condition) for condition in parse_conditions("score>=0,5 and class = peep | trill")]
    ['score >= 0,5', 'class = peep | trill']
    """
    conditions = []
    for part in _SEPARATOR.split(_unquoted(text).strip(" ;")):
        match = _CONDITION.fullmatch(part.strip())
        if not match:
            raise CallmapError(
                f"keep_rows cannot read {part!r}. Write a column, one of = != < <= > >=, and a value, as in "
                "'Confidence >= 0.5; class = peep | trill'. Rows must meet all conditions."
            )
        conditions.append(Condition(_unquoted(match[1]), _SPELLINGS.get(match[2], match[2]), match[3].strip()))
    return conditions


def _equal(cells: pd.Series, value: str) -> np.ndarray:
    """Find the cells that equal a value: as typed; if none does, in any case; if none does, as numbers."""
    found = (cells == value).to_numpy(dtype=bool)
    if not found.any():
        found = (cells.str.casefold() == value.casefold()).to_numpy(dtype=bool)
    number = as_numbers([value])[0]
    return found | (as_numbers(cells) == number) if np.isfinite(number) and not found.any() else found


def _holds(condition: Condition, cells: pd.Series, notes: list[str]) -> np.ndarray:
    known = f"Its values are {quote_list(cells.value_counts().index, most=8)}."
    if condition.operator in _ORDER:
        limit, numbers = as_numbers([_unquoted(condition.value)])[0], as_numbers(cells)
        if np.isnan(limit):
            raise CallmapError(f"In keep_rows, {str(condition)!r} needs a number after {condition.operator}.")
        if np.isnan(numbers).all():
            raise CallmapError(f"keep_rows asks for {str(condition)!r}, but that column holds no numbers. {known}")
        return _ORDER[condition.operator](numbers, limit)
    found = _equal(cells, _unquoted(condition.value))
    if not found.any():
        for value in map(_unquoted, re.split(r"\||\sor\s|,(?!\d)", condition.value)):
            matches = _equal(cells, value)
            found = found | matches
            if not matches.any():
                notes.append(f"keep_rows names {value!r}, which no row has as its {condition.column}. {known}")
    if condition.operator == "=" and not found.any():
        raise CallmapError(f"No row meets {str(condition)!r} in keep_rows. {known}")
    return found if condition.operator == "=" else ~found


def _column(name: str, tables: list[pd.DataFrame]) -> pd.Series:
    """Find a column in the first table that has it, as text. Files may spell its header in different ways."""
    for table in tables:
        found = [name] if name in table else matching(table, re.escape(normalise(name)))
        if found:
            return table[found].bfill(axis=1).iloc[:, 0].fillna("").astype(str)
    known = dict.fromkeys(other for table in tables for other in table if other not in ("", "problem"))
    raise CallmapError(f"keep_rows names {name!r}, which is not one of the columns: {quote_list(known, most=40)}.")


def _leave_out(rows: pd.DataFrame, fails: np.ndarray, rule: str, notes: list[str]) -> None:
    fails = fails & (rows["problem"] == "").to_numpy()
    rows.loc[fails, "problem"] = f"{FILTERED}: it does not meet {rule}"
    notes.append(f"Left out, since they do not meet {rule}: {fails.sum():,} of {counted(len(rows), 'row')}.")
    if fails.any() and (rows["problem"] != "").all():
        raise CallmapError(f"No row is left that meets {rule}. Loosen it.")


def keep_rows(rows: pd.DataFrame, as_typed: pd.DataFrame, text: str, notes: list[str]) -> None:
    """Give a `problem` to the rows that fail a condition, on a column `as_typed` in the source or on one of ours."""
    for condition in parse_conditions(text):
        cells = _column(condition.column, [as_typed, rows])
        _leave_out(rows, ~_holds(condition, cells, notes), f"keep_rows ({condition})", notes)


def keep_confident(rows: pd.DataFrame, confidences: pd.Series, least: float, notes: list[str]) -> bool:
    """Give a `problem` to the rows below `min_confidence`, and tell whether the source has confidences to go by."""
    numbers = as_numbers(confidences)
    if np.isnan(numbers).all() or np.nanmax(numbers) > 1 or np.nanmin(numbers) < 0:
        notes.append(
            f"The source has no column of confidences from 0 to 1, so min_confidence={least:g} leaves no row out. It "
            "is the share of the vote that a predicted label needs. To filter by any column, set keep_rows."
        )
        return False
    _leave_out(rows, numbers < least, f"min_confidence ({confidences.name} >= {least:g})", notes)
    if blank := int(np.isnan(numbers).sum()):
        notes.append(f"min_confidence keeps the {counted(blank, 'row')} with no confidence.")
    return True
