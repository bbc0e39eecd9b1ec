"""Where a study lives, and which source it belongs to. docs/study-folder.md describes the folder."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from callmap import files
from callmap.errors import FolderTakenError, SourceMovedError
from callmap.input import examples
from callmap.study import settings_file
from callmap.study.settings_file import Source, as_source, relative_path
from helpers.errors import CallmapError
from helpers.log import log

SETTINGS = "settings.toml"
UNSAVED = ".callmap-unsaved.toml"  # the settings of a study that has been used, as in a lesson, but never saved
REVIEWS = "reviews.csv"
OWNER = ".callmap-source.json"
MOVED = ".callmap-moved"  # marks a study whose name may no longer follow from its source's
COURSE = "study.toml"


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
    """Give the file that holds a study's settings, or None if the folder is no study."""
    if (folder / files.PENDING).is_dir() and files.is_writable(folder):
        with turn(folder):
            pass
    unnoted = (folder / REVIEWS).is_file() and not any((folder / name).is_file() for name in (SETTINGS, UNSAVED))
    if unnoted and sources_of(folder) and files.is_writable(folder):  # format 1, used in lessons and never saved
        source = max(sources_of(folder), key=_is_there)
        with files.atomic(folder / UNSAVED) as scratch:
            scratch.write_bytes(settings_file.render(folder, source, None, {}, {}))
    marked = (folder / OWNER).is_file() or (folder / "skipped.csv").is_file() or (folder / REVIEWS).is_file()
    return next((folder / name for name in (SETTINGS, UNSAVED) if marked and (folder / name).is_file()), None)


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
    with suppress(OSError, CallmapError):
        saved = settings_file.read(folder / SETTINGS)
        return [saved.source] if saved.record and saved.source else []
    return []


def _is_there(source: Source) -> bool:
    return isinstance(source, str) or source.is_file() or any(path.is_file() for path in source.rglob("[!.]*"))


def has_lost_its_source(folder: Path) -> bool:
    """Tell whether a study's source is in none of the places that it knows."""
    sources = sources_of(folder)
    return bool(sources) and not any(map(_is_there, sources))


def _names_for(source: Source) -> list[str]:
    """List names for a source's study, each with one more of its parent folders in front than the last."""
    if isinstance(source, str):
        return [source]
    parts = [*source.parts[1:-1], source.name if source.is_dir() else source.stem]
    names = ["-".join(parts[-count:]) for count in range(1, min(len(parts), 4) + 1)]
    numbered = [f"{names[0]}-{number}" for number in range(2, 100)]
    return [name for name in names + numbered if name not in examples.NAMES]


def _studies() -> list[Path]:
    return [path for place in dict.fromkeys(studies_folders()) for path in sorted(place.glob("*/"))]


def default_folder(source: Source) -> Path:
    """Give the source's study if it has one, and otherwise a free `studies/<source name>`."""
    names = _names_for(source)
    candidates = [folder for folder in _studies() if folder.name in names or (folder / MOVED).exists()]
    own = [folder for folder in candidates if source in sources_of(folder)]
    if own:
        return max(own, key=lambda folder: (folder / REVIEWS).is_file())
    return next(folder for name in names if not sources_of(folder := studies_folders()[0] / name))


def _belongs_elsewhere(folder: Path, source: Source, more: str = "") -> FolderTakenError:
    problem = f"The study {folder} belongs to {sources_of(folder)[0]}, not to {source}. {more}"
    return FolderTakenError(problem.strip(), folder=folder)


def check_owner(folder: Path, source: Source) -> None:
    """Refuse a folder that is the study of another source, unless that is gone and this may be it."""
    if folder.is_file():
        raise FolderTakenError(f"{folder} is a file, and a study is a folder.", folder=folder)
    owners = sources_of(folder)
    if not owners or source in owners or has_lost_its_source(folder):
        return
    retyped = (folder / SETTINGS).is_file() and settings_file.read(folder / SETTINGS).source == source
    if not retyped:
        hint = "If these are the same calls, copy its reviews.csv to the new study, and your decisions will follow."
        raise _belongs_elsewhere(folder, source, hint)


def _mentions(path: Path, words: Iterable[str]) -> bool:
    # Split at any separator, so that it does not matter how a spreadsheet has saved the file.
    return path.is_file() and not set(words).isdisjoint(re.split(r' ?[,;\t"/\n] ?', path.read_text("utf-8", "ignore")))


def _mentions_recordings(path: Path, calls: pd.DataFrame) -> bool:
    """Look for the calls or, since their times may have been changed, for their files' names."""
    return _mentions(path, [*calls["samples_hash"], *(name.rpartition("/")[2] for name in calls["filename"])])


def copy_decisions(old: Path, new: Path) -> None:
    """Give a study that is made from another the other's decisions, unless it has some of its own."""
    if not (old / REVIEWS).is_file() or (new / REVIEWS).exists():
        return
    for path in [*old.glob(".callmap-verified.json"), old / REVIEWS]:
        with files.atomic(new / path.name) as scratch:
            files.write_durably(scratch, path.read_bytes())
    log.info("The decisions of %s were copied to %s. From now on each study has its own.", old, new)


def take_ownership(folder: Path, source: Source, calls: pd.DataFrame) -> None:
    """Record whose study a folder is. A study passes to a new source only if they have recordings in common."""
    owners = sources_of(folder)
    if owners and source not in owners:
        known = [folder / name for name in ("calls.csv", REVIEWS) if (folder / name).is_file()]
        if known and not any(_mentions_recordings(path, calls) for path in known):
            raise _belongs_elsewhere(folder, source, "They have no call in common.")
        log.info("The study %s was made from %s. Its source is now %s.", folder, owners[0], source)
        (folder / MOVED).touch()
    names = [source] if isinstance(source, str) else [source.as_posix(), relative_path(source, folder)]
    if (owners != [source] * len(names) or not (folder / OWNER).is_file()) and files.is_writable(folder):
        with files.atomic(folder / OWNER) as scratch:
            scratch.write_text(json.dumps(names), encoding="utf-8")


def _studies_nearby(source: Source) -> list[Path]:
    """List the studies in the working folder, and in any `studies` beside or above it or the source."""
    starts = [Path.cwd()] if isinstance(source, str) else [Path.cwd(), source]
    places = [Path.cwd(), *(above / "studies" for start in starts for above in [start, *start.parents][:4])]
    marked = [path.parent for place in places for path in sorted(place.glob(f"*/{OWNER}"))]
    return list(dict.fromkeys([*_studies(), *marked]))


def look_for_earlier_work(folder: Path, source: Source, calls: pd.DataFrame, *, chosen: bool) -> None:
    """Before a new study starts empty, point to those nearby that may hold work on the same calls.

    If the data have moved away from one, that is an error, unless the user has `chosen` the new `folder`.
    """
    for other in _studies_nearby(source):
        if other == folder:
            continue
        gone, reviews = has_lost_its_source(other), other / REVIEWS
        decided = _mentions_recordings(reviews, calls) if gone else _mentions(reviews, calls["samples_hash"])
        if decided and gone and not chosen:
            raise SourceMovedError(
                f"The study {other} holds decisions on these calls. Its source, {sources_of(other)[0]}, is gone, "
                "so the data seem to have moved.",
                folder=other.as_posix(),
                source=Path(source).as_posix(),
            )
        if decided:
            log.info(
                "This is a new study, and %s has decisions on these calls. Go on with that one by giving it as the "
                "source, or copy its reviews.csv to %s.",
                other,
                folder,
            )
        elif gone and other.name in _names_for(source):
            log.info("This is a new study. There is an older one, %s, whose source is gone.", other)
