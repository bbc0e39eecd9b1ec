"""Writing files safely: whole or not at all, never over a person's work, and never as spreadsheet formulas."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from helpers.errors import CallmapError

LEDGER = ".callmap-written.json"

_NUMBER_OR_SIGN = re.compile(r"[+-]((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?")


def bundled(folder: str) -> Path:
    """Locate the project's `notebooks` or `data` folder, in an installed wheel or in a checkout."""
    package = Path(__file__).resolve().parent
    return (package / "bundled" if (package / "bundled").is_dir() else package.parent) / folder


def _would_run(text: str) -> bool:
    # Looking past apostrophes means that a label which really starts with '= is escaped too, and reads back whole.
    bare = text.lstrip("' \t\r\n")
    return bare.startswith(("=", "+", "-", "@")) and not _NUMBER_OR_SIGN.fullmatch(bare)


def escape(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run. Other cells pass through."""
    return f"'{cell}" if isinstance(cell, str) and _would_run(cell) else cell


def unescape(cell: str) -> str:
    """Undo `escape`."""
    return cell[1:] if cell.startswith("'") and _would_run(cell) else cell


def csv_bytes(table: pd.DataFrame, *, header: bool = True) -> bytes:
    """Encode a table, without its index, as UTF-8 CSV that is safe to open in a spreadsheet."""
    safe = table.rename(columns=escape)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(escape)
    text = safe.to_csv(index=False, header=header, lineterminator="\n")
    # Excel shows accents rightly only after a byte-order mark; plain ASCII needs none.
    return text.encode("utf-8-sig" if header and not text.isascii() else "utf-8")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _ledger(folder: Path) -> dict[str, list[str]]:
    try:
        return json.loads((folder / LEDGER).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _save_ledger(folder: Path, ledger: dict[str, list[str]]) -> None:
    with atomic(folder / LEDGER) as scratch:
        scratch.write_text(json.dumps(ledger, indent=1), encoding="utf-8")


def _hash(content: bytes, writer: str) -> str:
    # A table that `segment` wrote is another command's source, so each writer recognises only its own files.
    return hashlib.sha256(writer.encode() + content).hexdigest()


def _refusal(path: Path) -> CallmapError:
    return CallmapError(
        f"{path} was edited, or was not written by this command, so it will not be overwritten. "
        "Rename or move it and run again, or choose another place with --out."
    )


def is_ours(path: Path, *, writer: str = "") -> bool:
    """Tell whether a file is, byte for byte, what `write_ours` last put there for this `writer`."""
    return path.is_file() and _hash(path.read_bytes(), writer) in _ledger(path.parent).get(path.name, [])


def check_replaceable(path: Path, *, writer: str = "") -> None:
    """Refuse a path that holds a person's work, or is locked. Call it before a long computation, to fail early."""
    if not path.exists():
        return
    if not is_ours(path, writer=writer):
        raise _refusal(path)
    try:
        path.open("r+b").close()
    except PermissionError:
        raise CallmapError(f"{path} cannot be written. If a spreadsheet has it open, close it.") from None


def write_all_ours(contents: dict[Path, bytes], *, writer: str = "") -> None:
    """Write result files in order, or none of them if any would replace a person's work."""
    ledgers = {folder: _ledger(folder) for folder in {path.parent for path in contents}}
    for path, content in contents.items():
        # Both versions count as ours until the swap is done, so being killed in between locks nobody out.
        ours = ledgers[path.parent].setdefault(path.name, [])
        ours.append(_hash(content, writer))
        if path.exists() and not (path.is_file() and _hash(path.read_bytes(), writer) in ours):
            raise _refusal(path)
    for folder, ledger in ledgers.items():
        _save_ledger(folder, ledger)
    for path, content in contents.items():
        with atomic(path) as scratch:
            scratch.write_bytes(content)
        del ledgers[path.parent][path.name][:-1]
    for folder, ledger in ledgers.items():
        _save_ledger(folder, ledger)


def write_ours(path: Path, content: bytes, *, writer: str = "") -> None:
    """Write one result file, unless that would replace a person's work."""
    write_all_ours({path: content}, writer=writer)
