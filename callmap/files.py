"""Writing files safely: whole or not at all, never over a person's work, and never as spreadsheet formulas."""

import hashlib
import itertools
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from callmap.errors import WouldOverwriteError
from helpers.errors import CallmapError
from helpers.log import log

if TYPE_CHECKING:  # a dashboard's server starts sooner without it
    import pandas as pd

LEDGER = ".callmap-written.json"
PENDING = ".callmap-pending"  # holds a whole set of new files until each has taken its place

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


def csv_bytes(table: "pd.DataFrame", *, header: bool = True) -> bytes:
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
    except OSError as error:
        if error.filename in (scratch, str(scratch)):  # the user has never heard of that name
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_durably(path: Path, content: bytes) -> None:
    """Write a file and wait for the disk, which may otherwise report that it is full only after the rename."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def is_writable(folder: Path) -> bool:
    """Tell, by trying, whether files can be made in a folder. It is made if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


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
    if path.is_dir():
        return CallmapError(f"{path} is a folder. Give the name of a file to write.")
    problem = f"{path} was edited, or was not written by this command, so it will not be overwritten."
    return WouldOverwriteError(problem, path=path)


def is_unedited(path: Path, *, writer: str = "") -> bool:
    """Tell whether a file is, byte for byte, what `write_ours` last put there for this `writer`."""
    return path.is_file() and _hash(path.read_bytes(), writer) in _ledger(path.parent).get(path.name, [])


def check_replaceable(path: Path, *, writer: str = "") -> None:
    """Refuse a path that holds a person's work, or is locked. Call it before a long computation, to fail early."""
    if not path.exists():
        return
    if not is_unedited(path, writer=writer):
        raise _refusal(path)
    try:
        path.open("r+b").close()
    except PermissionError:
        raise CallmapError(f"{path} cannot be written. If a spreadsheet has it open, close it.") from None


def write_all_ours(contents: dict[Path, bytes], *, writer: str = "") -> None:
    """Write result files, or none of them if any would replace a person's work or cannot be written whole."""
    ledgers = {folder: _ledger(folder) for folder in {path.parent for path in contents}}
    for path, content in contents.items():
        # Both versions count as ours until the swap is done, so being killed in between locks nobody out.
        ours = ledgers[path.parent].setdefault(path.name, [])
        ours.append(_hash(content, writer))
        if path.exists() and not (path.is_file() and _hash(path.read_bytes(), writer) in ours):
            raise _refusal(path)
    with ExitStack() as swaps:
        for path, content in contents.items():
            swaps.enter_context(atomic(path)).write_bytes(content)
        for folder, ledger in ledgers.items():
            _save_ledger(folder, ledger)
    for path in contents:
        del ledgers[path.parent][path.name][:-1]
    for folder, ledger in ledgers.items():
        _save_ledger(folder, ledger)


def write_ours(path: Path, content: bytes, *, writer: str = "") -> None:
    """Write one result file, unless that would replace a person's work."""
    write_all_ours({path: content}, writer=writer)


def replace_together(folder: Path, contents: dict[str, bytes], *, remove: Iterable[str] = ()) -> None:
    """Replace a set of files as one step, for a caller who holds the folder's lock.

    The step is the renaming of a full staging folder to `PENDING`. Before it nothing has changed, and after it
    `finish_replacing` can always complete the work.
    """
    staging = folder / f"{PENDING}.part"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir()
        for name, content in (contents | {f"{name}.remove": b"" for name in remove}).items():
            write_durably(staging / name, content)
        staging.rename(folder / PENDING)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    finish_replacing(folder)


def finish_replacing(folder: Path) -> None:
    """Complete a `replace_together` that was cut short, if there is one."""
    pending = folder / PENDING
    if not pending.is_dir():
        return
    for path in sorted(pending.iterdir()):
        target = folder / path.name.removesuffix(".remove")
        if path.suffix == ".remove":
            if is_unedited(target):
                target.unlink()
            path.unlink()
            continue
        if target.exists() and not is_unedited(target):
            set_aside(target)
        ledger = _ledger(folder)
        ledger.setdefault(path.name, []).append(_hash(path.read_bytes(), ""))
        _save_ledger(folder, ledger)
        path.replace(target)
        _save_ledger(folder, ledger | {path.name: ledger[path.name][-1:]})
    pending.rmdir()


def set_aside(path: Path) -> None:
    """Keep a copy of a file that a person edited, under a free name beside it, and say so."""
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    with atomic(copy) as scratch:
        write_durably(scratch, path.read_bytes())
    log.info("Your edited %s is kept as %s.", path.name, copy)
