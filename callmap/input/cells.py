"""From delimited text or a workbook, as people save them, to a table of text."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from callmap.files import unescape
from callmap.input.headers import HEADER_WITHIN_ROWS, find_header
from callmap.settings import MAX_CALLS, Settings
from callmap.text import nfc, quote_list
from helpers.errors import CallmapError


def split(text: str, delimiter: str) -> Iterator[list[str]]:
    """Split delimited text into rows of cells."""
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def text_table(text: str, path: Path, settings: Settings) -> pd.DataFrame | None:
    """Read delimited text as a table of text indexed by row number, or `None` if it has no header that we know."""
    head = text[:100_000]
    delimiter = max(",\t;| ", key=lambda mark: find_header(split(head, mark), settings)[0] * _can_split(head, mark))
    if not find_header(split(head, delimiter), settings)[0]:
        return None
    try:
        rows = list(islice(split(text, delimiter), 2 * MAX_CALLS + HEADER_WITHIN_ROWS))
    except csv.Error as error:
        raise CallmapError(
            f"{path} cannot be read ({error}). Look for a quotation mark that is never closed."
        ) from None
    if '"' in text:
        width = max(len(rows[find_header(rows, settings)[1]]) - 1, 1)
        for number, row in enumerate(rows, start=1):
            if any(cell.partition("\n")[2].count(delimiter) >= width for cell in row if "\n" in cell):
                raise CallmapError(
                    f"Row {number} of {path} has a quotation mark that swallows the rows below. Close or remove it."
                )
    return _frame(rows, path, settings)


def _can_split(text: str, delimiter: str) -> bool:
    # Spaces separate columns only in R's write.table, which quotes its header; elsewhere they would make prose a table.
    return delimiter != " " or bool(re.match(r'"[^"\n]*" "', text))


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    text = "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return nfc(text).strip()


def workbook_table(path: Path, settings: Settings) -> pd.DataFrame | None:
    """Read the one sheet of an xlsx workbook that lists calls, or the one that `settings.sheet` names."""
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = islice(sheet.values, 2 * MAX_CALLS + HEADER_WITHIN_ROWS)
                sheets[sheet.title] = [[_cell_text(value) for value in row] for row in rows]
    except (KeyError, OSError, ValueError, SyntaxError, zipfile.BadZipFile):
        if path.suffix.casefold() not in (".xlsx", ".xlsm"):  # many other documents are zip files too
            return None
        raise CallmapError(f"{path} is damaged, or is not an xlsx workbook. Save it again as xlsx or CSV.") from None
    if settings.sheet is None:
        names = [name for name, rows in sheets.items() if find_header(rows, settings)[0]]
        names = [name for name in names if find_header(sheets[name], settings)[0] > 1] or names
    elif not (names := [name for name in sheets if name.strip().casefold() == settings.sheet.strip().casefold()]):
        raise CallmapError(f"{path} has no sheet={settings.sheet!r}. Its sheets are {quote_list(sheets, most=20)}.")
    if len(names) > 1:
        raise CallmapError(
            f"The sheets {quote_list(names)} of {path} could each list the calls. Choose with sheet=NAME."
        )
    return _frame(sheets[names[0]], path, settings) if names and find_header(sheets[names[0]], settings)[0] else None


def table_of(header: Sequence[str], rows: Iterable[Sequence[object]]) -> pd.DataFrame:
    """Lay out what a file without a header holds like any other table, so that the same settings and checks apply."""
    width = len(header) + 1
    cells = [[*map(_cell_text, row), *[""] * (width - len(row))] for row in rows]
    return pd.DataFrame(cells, columns=[*header, ""], index=range(1, len(cells) + 1), dtype=object)


def _frame(rows: list[list[str]], path: Path, settings: Settings) -> pd.DataFrame:
    """Turn cells into a table. Cells beyond the header's width, which show a shifted row, go to the column `""`."""
    start = find_header(rows, settings)[1]
    header = [cell.strip() for cell in rows[start]]
    body = {number: list(map(str.strip, row)) for number, row in enumerate(rows[start + 1 :], start + 2)}
    body = {number: row for number, row in body.items() if any(row) and row != header}
    if len(rows) >= 2 * MAX_CALLS + HEADER_WITHIN_ROWS:
        raise CallmapError(f"{path} has more rows than the limit of {MAX_CALLS:,} calls allows. Split it.")
    if body and all(len(row) == len(header) + 1 and row[0].isdigit() and row[-1] for row in body.values()):
        header.insert(0, "")  # R writes row names without a header
    width = len(header)
    columns: dict[str, list[str]] = {}
    for position, name in enumerate(header):
        cells = [row[position] if position < len(row) else "" for row in body.values()]
        if name or any(cells):
            name = unescape(name) or f"column_{position + 1}"
            while name in columns:
                name += " "  # still the same to `normalise`, so a repeated label column is seen to be ambiguous
            columns[name] = [unescape(cell) if cell[:1] == "'" else cell for cell in cells]
    columns[""] = ["".join(row[width:]) for row in body.values()]
    return pd.DataFrame(columns, index=list(body), dtype=object)
