"""reviews.csv as a file: rows are only ever added, and are read back even after a spreadsheet has saved them."""

import csv
import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit
from filelock import FileLock

from callmap.files import atomic, escape, unescape
from helpers.errors import CallmapError

CALL_FIELDS = (
    "id",
    "filename",
    "onset_s",
    "offset_s",
    "channel",
    "low_hz",
    "high_hz",
    "samples_hash",
    "original_label",
)
# `action` comes last, so that a row cut off by a crash cannot pass for a whole one.
FIELDS = (
    *CALL_FIELDS,
    "old_label",
    "decision",
    "label",
    "how",
    "reviewer",
    "time",
    "overlaps",
    "exact",
    "undoes",
    "action",
)
OPTIONAL = ("low_hz", "high_hz", "overlaps", "exact")  # format 1 lacks these
ACTION = "a[0-9a-f]{12}"

_HAS_ACTION = re.compile(rf"\b{ACTION}\b".encode())


def one_line(text: object) -> str:
    """Give a cell as it is stored. One row is one line, so that a damaged row can never swallow the next."""
    text = str(text)
    return re.sub(r"[\r\n]+", " ", text) if "\n" in text or "\r" in text else text


def _encoding(content: bytes) -> str:
    if content.isascii() or content.startswith(b"\xef\xbb\xbf"):
        return "utf-8"
    # Only whole lines count: a crash may have cut one inside a character.
    whole = b"\n".join(filter(_HAS_ACTION.search, content.splitlines()))
    return UnicodeDammit(whole, user_encodings=["utf-8", "windows-1252"]).original_encoding or "utf-8"


class ReviewFile:
    """Reads what is new in the file, and adds rows in whichever separator, encoding and columns it now has."""

    def __init__(self, path: Path) -> None:
        self.path, self._content = path, b""
        self._header, self._separator, self._encoding = list(FIELDS), ",", "utf-8"

    def _on_disk(self) -> bytes:
        try:
            return self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def changed(self) -> bool:
        """Tell whether the file differs from what was last read."""
        return self._on_disk() != self._content

    def read(self) -> tuple[pd.DataFrame, bool]:
        """Give the rows not read before, as text, and whether they follow those or the file was rewritten."""
        content = self._on_disk()
        follows = content.startswith(self._content) and (self._content.endswith(b"\n") or content == self._content)
        if follows:
            lines = self._lines(content[len(self._content) :])
        else:
            self._encoding = _encoding(content)
            lines = self._lines(content)
            self._take_header(lines.pop(0) if lines else ",".join(FIELDS))
        self._content = content
        return self._table(lines), follows

    def _lines(self, content: bytes) -> list[str]:
        text = content.decode(self._encoding, errors="replace").removeprefix("\ufeff").replace("\0", "")
        return [line for line in text.replace("\r", "\n").split("\n") if line.strip(" \t,;")]

    def _take_header(self, line: str) -> None:
        separator = max(",;\t", key=line.count)
        header = [name.strip().casefold() for name in next(csv.reader([line], delimiter=separator))]
        if missing := [name for name in FIELDS if name not in (*header, *OPTIONAL)]:
            raise CallmapError(
                f"The first line of {self.path} lacks the columns {', '.join(missing)}. Nothing was changed. "
                "Restore its header and save it as CSV, or move the file away if callmap did not write it."
            )
        self._header, self._separator = header, separator

    def _cells(self, line: str) -> list[str]:
        if '"' not in line and "'" not in line and f"{self._separator} " not in line:
            return line.split(self._separator)
        # A space before the action shows that someone spaced the row out. In other rows it belongs to the label.
        spaced = bool(re.search(rf"{self._separator} +{ACTION}\b", line))
        cells = next(csv.reader([line], delimiter=self._separator, skipinitialspace=spaced))
        return [unescape(cell) for cell in cells]

    def _table(self, lines: list[str]) -> pd.DataFrame:
        width = len(self._header)
        blank = [""] * width
        cells = [tuple(self._cells(line) + blank)[:width] for line in lines]
        table = pd.DataFrame(cells, columns=self._header, dtype=object)
        if "exact" not in self._header:
            table["exact"] = table["undoes"]
        return table.loc[:, ~table.columns.duplicated()].reindex(columns=list(FIELDS), fill_value="")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other windows and processes from writing, so that what was read is still true when rows are added."""
        try:
            with FileLock(self.path.with_name(".reviews.lock")):
                yield
        except (OSError, UnicodeEncodeError) as error:
            raise CallmapError(
                f"The decision was not saved: {self.path} cannot be written ({error}). Check that the disk has room. "
                "If a spreadsheet has the file open, close it; if one has saved it, save it again as CSV UTF-8."
            ) from None

    def append(self, rows: pd.DataFrame) -> None:
        """Add all of the rows or none of them. Call it while `locked`, after `read`."""
        if "exact" not in self._header:  # a file of format 1, where a decision leaves `undoes` empty
            rows = rows.assign(undoes=rows["undoes"].where(rows["undoes"] != "", rows["exact"]))
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._separator, lineterminator="\n")
        if not self._lines(self._content[:1000]):
            text.write("" if self._content else "\ufeff")  # tells Excel that it is UTF-8
            writer.writerow(self._header)
        elif not self._content.endswith(b"\n"):
            text.write("\n")
        table = rows.reindex(columns=self._header, fill_value="")
        writer.writerows(zip(*(_as_cells(column.tolist()) for _, column in table.items()), strict=True))
        content = text.getvalue().encode(self._encoding)
        if len(rows) == 1 and self._content:
            _add(self.path, content)
            return
        # A kill can stop a write between two rows, so several go into a copy that then takes the file's place.
        with atomic(self.path.resolve()) as scratch:
            _add(scratch, self._content + content)
            if self.path.exists():
                self.path.open("r+b").close()  # a locked or read-only file is not to be replaced either
                shutil.copymode(self.path, scratch)


def _as_cells(values: list[object]) -> list[str]:
    cells = {value: escape(one_line(value)) for value in set(values)}
    return [cells[value] for value in values]


def _add(path: Path, content: bytes) -> None:
    """Append to a file and flush it to disk, or leave it as it was."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        if path.exists() and path.stat().st_size > size:
            os.truncate(path, size)
        raise
