"""Where a study lives, and which source it belongs to. docs/study-folder.md describes the folder."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from callmap import files
from callmap.errors import FolderTakenError, SourceMovedError
from callmap.input import examples
from callmap.text import nfc
from helpers.log import log

SETTINGS = "settings.toml"
UNSAVED = ".callmap-unsaved.toml"  # the settings of a study that has been used, as in a lesson, but never saved
REVIEWS = files.REVIEWS
OWNER = ".callmap-source.json"
MOVED = ".callmap-moved"  # marks a study whose name may no longer follow from its source's
COURSE = "study.toml"

Source = str | Path  # an example's name, or an absolute path


def as_source(source: str | Path, base: Path = Path()) -> Source:
    """Tell an example's name from a path, which starts at `base`. A folder with an example's name needs `./`."""
    if isinstance(source, str) and source in examples.NAMES:
        return source
    return (base / Path(source).expanduser()).resolve()


def course_file() -> Path:
    """Find the course's study.toml: that which `CALLMAP_COURSE` names, else the nearest, else the package's own."""
    if "CALLMAP_COURSE" in os.environ:
        return Path(os.environ["CALLMAP_COURSE"])
    nearby = [Path(COURSE), Path("..", COURSE), *sorted(Path().glob(f"*/{COURSE}"))]
    return next(filter(Path.is_file, nearby), files.bundled("notebooks") / COURSE)


def _studies_of_course(course: Path) -> Path:
    return (course.parent if course.name == "notebooks" else course) / "studies"


def studies_folders() -> list[Path]:
    """List where studies are looked for. New ones go in the first.

    A command is often typed in the folder that holds a copy of the course, so each also looks in the other's.
    """
    here = Path.cwd()
    for course in (here, here.parent):
        if (course / COURSE).is_file():
            return [_studies_of_course(course), course.parent / "studies"]
    return [here / "studies", *(_studies_of_course(path.parent) for path in sorted(here.glob(f"*/{COURSE}")))]


def record_of(folder: Path) -> Path | None:
    """Give the file that says most about a study, or None if the folder is no study."""
    if (folder / files.PENDING).is_dir() and files.is_writable(folder):
        with turn(folder):
            pass
    there = {name for name in (SETTINGS, UNSAVED, OWNER, REVIEWS, "skipped.csv") if (folder / name).is_file()}
    records = (SETTINGS, UNSAVED, OWNER) if REVIEWS in there else (SETTINGS, UNSAVED)
    return next((folder / name for name in records if name in there and len(there) > 1), None)


@contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Wait until no other run is writing this study, and complete any save that was cut short."""
    lock = FileLock(folder / ".callmap.lock", is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another run on %s to finish.", folder)
        lock.acquire()
    try:
        files.finish_replacing(folder)
        yield
    finally:
        lock.release()


def sources_of(folder: Path) -> list[Source]:
    """List the names that a study's source goes by: where it was, and where it is if they were moved together."""
    with suppress(OSError, ValueError):
        return [as_source(name, folder) for name in json.loads((folder / OWNER).read_bytes())]
    return []


def is_there(source: Source) -> bool:
    """Tell whether a source still exists, and is more than an emptied folder."""
    return isinstance(source, str) or source.is_file() or any(path.is_file() for path in source.rglob("[!.]*"))


def _is_among(source: Source, sources: list[Source]) -> bool:
    return nfc(str(source)) in (nfc(str(other)) for other in sources)  # a Mac takes either spelling of an accent


def _names_for(source: Source) -> list[str]:
    """List names for a source's study, each with one more of its parent folders in front than the last."""
    if isinstance(source, str):
        return [source]
    parts = [*source.parts[1:-1], source.name if source.is_dir() else source.stem]
    names = ["-".join(parts[-count:]) for count in range(1, min(len(parts), 4) + 1)]
    numbered = [f"{names[0]}-{number}" for number in range(2, 100)]
    return [name for name in names + numbered if name not in examples.NAMES]


def default_folder(source: Source) -> Path:
    """Give the source's study if it has one, and otherwise a free `studies/<source name>`."""
    names, places = [nfc(name) for name in _names_for(source)], studies_folders()
    studies = [path for place in dict.fromkeys(places) for path in sorted(place.glob("*/"))]
    owners = {study: sources_of(study) for study in studies if nfc(study.name) in names or (study / MOVED).exists()}
    if own := [study for study in owners if _is_among(source, owners[study])]:
        return max(own, key=lambda study: (study / REVIEWS).is_file())
    for study, sources in owners.items():
        if nfc(study.name) in names and sources and (study / REVIEWS).is_file() and not any(map(is_there, sources)):
            problem = f"The study {study} holds decisions, and its source, {sources[0]}, is gone. Have the data moved?"
            raise SourceMovedError(problem, folder=study.as_posix(), source=Path(source).as_posix())
    return next(folder for name in names if not sources_of(folder := places[0] / name))


def check_owner(folder: Path, source: Source, stated: Source | None) -> None:
    """Refuse the study of another source, unless that is gone, or the study's settings have `stated` this one."""
    if folder.is_file():
        raise FolderTakenError(f"{folder} is a file, and a study is a folder.", folder=folder)
    owners = [*sources_of(folder), *([stated] if stated else [])]
    if not _is_among(source, owners) and any(map(is_there, owners)):
        raise FolderTakenError(
            f"The study {folder} belongs to {owners[0]}, not to {source}. If these are the same calls, copy its "
            "reviews.csv to the new study, and your decisions will follow.",
            folder=folder,
        )


def take_ownership(folder: Path, source: Source, calls: pd.DataFrame) -> None:
    """Record whose study a folder is. A study passes to a new source only if they have recordings in common."""
    owners = sources_of(folder)
    if owners and not _is_among(source, owners):
        tables = filter(Path.exists, (folder / "calls.csv", folder / REVIEWS))
        known = [path.read_text("utf-8", "ignore") for path in tables]
        # Split at any separator, so that it does not matter how a spreadsheet has saved the files.
        cells = set(re.split(r' ?[,;\t"/\n] ?', nfc("\n".join(known))))
        names = (nfc(name.rpartition("/")[2]) for name in calls["filename"])
        if known and cells.isdisjoint([*calls["samples_hash"], *names]):
            problem = f"The study {folder} belongs to {owners[0]}, not to {source}. They have no call in common."
            raise FolderTakenError(problem, folder=folder)
        log.info("The study %s was made from %s. Its source is now %s.", folder, owners[0], source)
        (folder / MOVED).touch()
    if set(owners) != {source} and files.is_writable(folder):
        spellings = [source] if isinstance(source, str) else [source.as_posix(), files.relative_path(source, folder)]
        files.write_whole(folder / OWNER, json.dumps(spellings).encode())


def copy_decisions(old: Path, new: Path) -> None:
    """Give a study that is made from another the other's decisions, unless it has some of its own."""
    if (old / REVIEWS).is_file() and not (new / REVIEWS).exists():
        for path in [*old.glob(".callmap-verified.json"), *old.glob(".callmap-reviews.csv"), old / REVIEWS]:
            files.write_whole(new / path.name, path.read_bytes())
        log.info("The decisions of %s were copied to %s. From now on each study has its own.", old, new)
