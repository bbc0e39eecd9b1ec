"""Writing files safely: whole or not at all, never over a person's work, and never as spreadsheet formulas."""

import hashlib
import itertools
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from callmap.errors import FileInUseError, WouldOverwriteError
from callmap.text import nfc
from helpers.errors import CallmapError
from helpers.log import log

if TYPE_CHECKING:  # a dashboard's server starts sooner without it
    import pandas as pd

LEDGER = ".callmap-written.json"
PENDING = ".callmap-pending"  # holds a whole set of new files until each has taken its place
REVIEWS = "reviews.csv"
PAUSES_S = (0.05, 0.1, 0.2, 0.4, 0.8)  # between tries to replace a file that another program holds

Ledger = dict[str, list[str]]  # by file name, the hashes of what callmap wrote there

_NUMBER_OR_SIGN = re.compile(r"[+-]((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?")


def bundled(folder: str) -> Path:
    """Locate the project's `notebooks` or `data` folder, in an installed wheel or in a checkout."""
    package = Path(__file__).resolve().parent
    return (package / "bundled" if (package / "bundled").is_dir() else package.parent) / folder


def relative_path(path: Path, start: Path) -> str:
    """Write `path` as seen from the folder `start`, if that can be done."""
    with suppress(ValueError):  # another drive
        return "./" + Path(os.path.relpath(path, start)).as_posix()
    return path.as_posix()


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


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """Encode a table, without its index, as UTF-8 CSV that is safe to open in a spreadsheet."""
    safe = table.rename(columns=escape)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(escape)
    text = safe.to_csv(index=False, lineterminator="\n")
    # Excel shows accents rightly only after a byte-order mark; plain ASCII needs none.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _in_use(path: Path) -> FileInUseError:
    return FileInUseError(f"{path} cannot be written.", path=path)


def _patiently(step: Callable[[], object], path: Path) -> None:
    """Replace or delete a file. Windows refuses while a spreadsheet, a virus scanner or a sync client holds it."""
    for pause_s in PAUSES_S:
        with suppress(PermissionError):
            step()
            return
        time.sleep(pause_s)
    raise _in_use(path)


def _rename(old: Path, new: Path) -> None:
    _patiently(lambda: old.replace(new), new)


def _scratch_in(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".{uuid.uuid4().hex[:12]}.part"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes."""
    scratch = _scratch_in(path.parent)
    try:
        yield scratch
        _rename(scratch, path)
    except OSError as error:
        if error.filename in (scratch, str(scratch)):  # the user has never heard of that name
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_durably(path: Path, content: bytes, mode: str = "wb") -> None:
    """Write a file and wait for the disk, which may otherwise report that it is full only after the rename."""
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes) -> None:
    """Write one of callmap's own records, whole or not at all. Results go through `write_ours`."""
    with atomic(path) as scratch:
        write_durably(scratch, content)


def is_writable(folder: Path) -> bool:
    """Tell, by trying, whether files can be made in a folder. It is made if need be."""
    try:
        probe = _scratch_in(folder)  # not by `tempfile`, which on Windows tries almost for ever when it is refused
        probe.touch()
    except OSError:
        return False
    _patiently(probe.unlink, probe)
    return True


def ledger_of(folder: Path) -> Ledger:
    """Give the record of what callmap has written in a folder."""
    with suppress(OSError, ValueError):
        return {nfc(name): hashes for name, hashes in json.loads((folder / LEDGER).read_bytes()).items()}
    return {}


def _hash(content: bytes, writer: str) -> str:
    # A table that `segment` wrote is another command's source, so each writer recognises only its own files.
    return hashlib.sha256(writer.encode() + content).hexdigest()


def is_unedited(path: Path, *, writer: str = "", ledger: Ledger | None = None) -> bool:
    """Tell whether a file is, byte for byte, what `write_ours` last put there for this `writer`."""
    ours = (ledger or ledger_of(path.parent)).get(nfc(path.name), [])
    return bool(ours) and path.is_file() and _hash(path.read_bytes(), writer) in ours


def check_not_in_use(path: Path) -> None:
    """Refuse a file that is read-only, or that a spreadsheet has open."""
    try:
        if path.exists():
            path.open("r+b").close()
    except PermissionError:
        raise _in_use(path) from None


def check_replaceable(path: Path, *, writer: str = "", ledger: Ledger | None = None) -> None:
    """Refuse a path that holds a person's work, or is locked. Call it before a long computation, to fail early.

    A command that writes to a name of the user's choice gives its own name as the `writer`.
    """
    if path.is_dir():
        raise CallmapError(f"{path} is a folder. Give the name of a file to write.")
    if path.name.casefold() == REVIEWS:
        raise CallmapError(f"{REVIEWS} is the name of a study's decisions. Give the result another.")
    if path.exists() and not is_unedited(path, writer=writer, ledger=ledger):
        problem = f"{path} was edited, or was not written by this command, so it will not be overwritten."
        raise WouldOverwriteError(problem, path=path)
    check_not_in_use(path)


@contextmanager
def _recording(contents: dict[Path, bytes], writer: str = "") -> Iterator[None]:
    """Enter files in their ledgers. While the block swaps them both versions are ours, so a kill locks nobody out."""
    ledgers = {folder: ledger_of(folder) for folder in {path.parent for path in contents}}

    def enter(*, with_earlier: bool) -> None:
        for path, content in contents.items():
            ledger, name = ledgers[path.parent], nfc(path.name)
            ledger[name] = [*(ledger.get(name, []) if with_earlier else []), _hash(content, writer)]
        for folder, ledger in ledgers.items():
            with atomic(folder / LEDGER) as scratch:
                scratch.write_text(json.dumps(ledger, indent=1), encoding="utf-8")

    enter(with_earlier=True)
    yield
    enter(with_earlier=False)


def write_all_ours(contents: dict[Path, bytes], *, writer: str = "") -> None:
    """Write result files, or none of them if any would replace a person's work or cannot be written whole."""
    ledgers = {folder: ledger_of(folder) for folder in {path.parent for path in contents}}
    for path in contents:
        check_replaceable(path, writer=writer, ledger=ledgers[path.parent])
    with _recording(contents, writer), ExitStack() as swaps:
        for path, content in contents.items():
            swaps.enter_context(atomic(path)).write_bytes(content)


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
        _rename(staging, folder / PENDING)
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
                _patiently(target.unlink, target)
            path.unlink()
            continue
        if target.exists() and not is_unedited(target):
            _set_aside(target)
        with _recording({target: path.read_bytes()}):
            _rename(path, target)
    pending.rmdir()


def _set_aside(path: Path) -> None:
    """Keep a copy of a file that a person edited, under a free name beside it, and say so."""
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    write_whole(copy, path.read_bytes())
    log.info("Your edited %s is kept as %s.", path.name, copy)
