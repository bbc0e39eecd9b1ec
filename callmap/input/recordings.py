"""Finding the recordings in a folder, and the one that a typed name means."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from callmap.errors import AudioNotFoundError
from callmap.files import relative_path
from callmap.input.sound_files import Recording
from callmap.settings import MAX_CALLS
from callmap.text import counted, nfc, quote_list
from helpers.errors import CallmapError

_AUDIO = re.compile(
    r"(\.(wave?|flac|mp3|ogg|oga|opus|aif[fc]?|au|snd|caf|w64|rf64|bwf|nist|sph|voc|ircam|sf|paf|pvf|svx|avr|htk|sd2|sds"
    # Not all of these can be decoded, but all are recordings, which belong in skipped.csv and not among stray files.
    r"|m4a|m4b|mp4|3gp|amr|webm|aac|wma|wv|wac|w4v|cbin))+$",  # a converter may add its own: a.WAV.wav
    re.I,
)
_AUDIO_START = re.compile(rb"(RIF[FX]|RF64)....WAVE|fLaC|OggS|FORM....AIF|caff|\.snd|NIST_1A|ID3[\x02-\x04]", re.S)
_ABSOLUTE = re.compile(r"/|[a-zA-Z]:/")
_STUDY_FILES = {"settings.toml", "skipped.csv", "reviews.csv", "scores.json", "report.html"}
_ANNOTATION_EXTENSION = re.compile(r"\.(not\.mat|mat|eaf|textgrid|txt|csv|xml)$", re.I)
_END_OF_WORD = re.compile(r"[\W_]|(?<=\d)(?=[^\W\d]{3})|(?<=[a-z])(?=[A-Z][a-z]{2})|$")
# What a web service puts before the name of a file. Label Studio adds eight characters to an upload's.
_SERVED = re.compile(r".*(/upload/(\d+/)?([0-9a-f]{8}-)?|\?d=|://[^/]*(?=/))|^[0-9a-f]{8}-")

Key = tuple[str, str]  # a recording's name as typed, and the folder of the file that it was typed in


def is_audio_name(name: str) -> bool:
    """Tell whether a name ends like an audio file's."""
    return bool(_AUDIO.search(name))


def is_annotation_name(name: str) -> bool:
    """Tell whether a name ends like an annotation file's."""
    return bool(_ANNOTATION_EXTENSION.search(name))


def _fold(name: str) -> str:
    # macOS stores accents apart from their letters.
    return name.lower() if name.isascii() else nfc(name).casefold()


def _stem(path: str) -> str:
    return _AUDIO.sub("", _fold(path).replace("\\", "/").rpartition("/")[2])


def _starts(path: str) -> list[str]:
    """List the ways in which a file's name starts, in whole words, longest first."""
    name = nfc(path).replace("\\", "/").rpartition("/")[2]
    return [name[: mark.start()] for mark in _END_OF_WORD.finditer(name) if mark.start()][::-1]


def is_named_after(name: str, recording: str) -> bool:
    """Tell whether a file's name starts with a recording's."""
    return _stem(recording) in map(_fold, _starts(name))


def _is_audio(entry: os.DirEntry | Path) -> bool:
    if is_audio_name(entry.name):
        return True
    try:
        with Path(entry).open("rb") as file:
            return bool(_AUDIO_START.match(file.read(12)))
    except OSError:
        return False


def is_study(folder: Path) -> bool:
    """Tell whether a study is kept in a folder."""
    saved = ("settings.toml", "skipped.csv", "calls.csv")
    return (folder / ".callmap-source.json").exists() or all((folder / name).exists() for name in saved)


def walk(root: Path) -> tuple[list[str], list[str]]:
    """List a folder's audio files and other files as sorted relative POSIX paths, without hidden or studies' ones."""
    audio: list[str] = []
    others: list[str] = []
    pending: list[tuple[str, tuple[Path, ...]]] = [("", ())]
    while pending:
        prefix, above = pending.pop()
        folder = (root / prefix).resolve()
        if folder in above:  # a link to a parent
            continue
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError:
            others.append(prefix)
            continue
        study = is_study(folder)  # its audio and annotations are the user's all the same
        for name, entry in entries.items():
            if name.startswith((".", "~$")) or name == "__MACOSX" or (study and name in _STUDY_FILES):
                continue
            if entry.is_dir():
                if not (study and name == "cache") or any(is_audio_name(file.name) for file in Path(entry).iterdir()):
                    pending.append((f"{prefix}{name}/", (*above, folder)))
            elif is_audio_name(name) or entry.is_file():
                (audio if _is_audio(entry) else others).append(prefix + name)
        if len(audio) > MAX_CALLS:
            raise CallmapError(f"{root} holds more than the limit of {MAX_CALLS:,} audio files. Choose a subfolder.")
    return sorted(audio), sorted(others)


def relative(path: Path, folder: Path) -> str:
    """Spell the way from a folder to a file, which may lead out of the folder."""
    return relative_path(path.parent.resolve() / path.name, folder.resolve()).removeprefix("./")


class Match(NamedTuple):
    """The files that a name could mean, and how sure that is. `elsewhere` has that name, but in the wrong folder."""

    files: list[str]
    exact: bool = False
    elsewhere: str = ""


class AudioFolder:
    """The recordings under a folder, listed when first needed unless `files` gives them."""

    def __init__(self, root: Path, files: list[str] | None = None) -> None:
        self.root = root
        self._above = _fold(root.as_posix()).rstrip("/")
        if files is not None:
            self.files = files

    @cached_property
    def files(self) -> list[str]:
        """Relative POSIX paths of all audio files."""
        return walk(self.root)[0]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for file in self.files:
            index[_stem(file)].append(file)
        return index

    @cached_property
    def spelled(self) -> set[str]:
        """The same paths, as a set."""
        return set(self.files)

    def count(self, names: list[str]) -> int:
        """Count the names that are paths of its files, letter for letter."""
        return sum(map(self.spelled.__contains__, names))

    @cached_property
    def _folder_names(self) -> set[str]:
        return {
            name for folder in {file.rpartition("/")[0] for file in self.files} for name in _fold(folder).split("/")
        }

    def match(self, typed: str, *, near: str = "", prefer_inside: bool = False) -> Match:
        """Find what a typed name means. `near` is the relative folder of the annotation file that it came from."""
        typed = typed.replace("\\", "/")
        if "./" in typed or "//" in typed:
            typed = posixpath.normpath(typed)
        absolute = bool(_ABSOLUTE.match(typed))
        if near and typed.startswith("../"):
            typed, near = posixpath.normpath(f"{near}/{typed}"), ""
        if absolute or typed.startswith(".") or "/." in typed:  # outside or hidden, and so not among the `files`
            if prefer_inside and absolute and (inside := self._search(typed, near, absolute)).files:
                return inside
            # Path.is_file would raise on an overlong name.
            if os.path.isfile(self.root / typed) and _is_audio(self.root / typed):  # noqa: PTH113
                return Match([relative(self.root / typed, self.root)], exact=True)
        elif not near and typed in self.spelled:
            return Match([typed], exact=True)
        # A path that leads out of the one folder given, to nothing, is as outdated as another computer's.
        return self._search(typed, near, absolute or (prefer_inside and typed.startswith("../")))

    def _search(self, typed: str, near: str, absolute: bool) -> Match:
        folder, _, name = _fold(typed).rpartition("/")
        namesakes = self._by_name.get(_AUDIO.sub("", name), [])
        clues = set(_fold(near).split("/")) & self._folder_names - {""} if near and not folder else set()
        ranked = defaultdict(list)
        for file in namesakes:
            its_folder, _, its_name = _fold(file).rpartition("/")
            if folder:
                full = f"{self._above}/{its_folder}".rstrip("/")
                moved = absolute and f"{folder}/".endswith(f"/{its_folder}/" if its_folder else "/")
                if not (moved or f"/{full}".endswith(f"/{folder}")):
                    continue
            elif not clues <= set(its_folder.split("/")):
                continue
            exact = its_folder == (folder or _fold(near))
            same_case = _AUDIO.sub("", file.rpartition("/")[2]) == _AUDIO.sub("", typed.rpartition("/")[2])
            ranked[exact, len(its_folder) * absolute, its_name == name, same_case].append(file)
        if not ranked:
            return Match([], elsewhere=namesakes[0] if namesakes else "")
        files = ranked[max(ranked)]
        return Match(files, exact=max(ranked)[0] or not (folder or "/" in files[0]))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", _stem(name))


class Recordings:
    """The recordings that a source may mean, in any of some folders."""

    def __init__(self, folders: list[AudioFolder]) -> None:
        self.folders = folders
        self.exists = cache(lambda name: any(folder.match(name).files for folder in folders))
        self._length_s = cache(self._measure)

    @cached_property
    def _shapes(self) -> set[str]:
        return {_shape(file) for folder in self.folders for file in folder.files}

    def named_in(self, annotations: str) -> str:
        """Give the longest name of a recording with which a file's name starts, in whole words; "" if none.

        That recording may be missing: among `dawn.wav` and `dawn_1.wav`, `dawn_2.txt` belongs to neither.
        """
        return next((start for start in _starts(annotations) if _shape(start) in self._shapes), "")

    def keys(self, typed: list[str] | None, owner: str, count: int) -> list[Key]:
        """Name the recording of each of `count` rows in the file `owner`. If it names none, its own name does."""
        meant = {name: name for name in typed or [owner]}
        for name in meant:
            if not typed or (is_annotation_name(name) and not self.exists(name)):
                found = self.named_in(name) or (self.named_in(owner) if len(meant) == 1 else "")
                meant[name] = found or Path(name.replace("\\", "/")).stem
            elif _SERVED.match(name) and not self.exists(name):
                meant[name] = unquote(_SERVED.sub("", name))
        near = owner.rpartition("/")[0]
        return [(meant[name], near) for name in typed or [owner] * count]

    def _find(self, key: Key) -> tuple[AudioFolder, str]:
        matches = ((folder, folder.match(key[0], near=key[1]).files) for folder in self.folders)
        return next(((folder, files[0]) for folder, files in matches if files), (AudioFolder(Path(), []), ""))

    def _measure(self, key: Key) -> float:
        folder, file = self._find(key)
        with suppress(CallmapError), Recording(folder.root / file if file else "") as sound:
            return sound.duration_s
        return np.nan

    def lengths_s(self, keys: list[Key]) -> np.ndarray:
        """Give each recording's length; NaN for one that is missing or cannot be read."""
        return np.array(list(map(self._length_s, keys)), dtype=float)

    def with_neighbours(self, keys: list[Key]) -> list[Key]:
        """Add the recordings that lie beside these and come before the last of them, in the order of their names."""
        named = {key: self._find(key)[1] for key in keys}
        folder, last = self._find(max(named, key=named.__getitem__))
        beside = [file for file in folder.files if file < last and posixpath.dirname(file) == posixpath.dirname(last)]
        named |= {(file, ""): file for file in beside if file not in named.values()}
        return sorted(named, key=named.__getitem__)


def _origin(typed: str, near: str) -> str:
    """Name the folder that a file is said to be in, or else the one that its annotations are in."""
    return _fold(typed.replace("\\", "/").rpartition("/")[0] or near).rpartition("/")[2]


Located = dict[Key, tuple[str, str]]  # each name's file, and its problem or ""


def locate(names: Iterable[Key], folders: list[AudioFolder], notes: list[str]) -> tuple[AudioFolder, Located]:
    """Choose the folder that holds the named recordings, and find each of them in it."""
    wanted = list(dict.fromkeys(names))
    relative_names = [typed for typed, _ in wanted if not typed.startswith(("/", "../"))]
    # The usual case needs no search: one folder has most of the files, just as they are typed.
    obvious = next((f for f in folders if f.count(relative_names) > len(wanted) / 2), None)
    if obvious and obvious.count(relative_names) == len(wanted) and not any(near for _, near in wanted):
        return obvious, {key: (key[0], "") for key in wanted}
    tried = []
    for folder in [obvious] if obvious else folders:
        matches = {key: folder.match(key[0], near=key[1], prefer_inside=len(folders) == 1) for key in wanted}
        score = (sum(match.exact for match in matches.values()), sum(bool(match.files) for match in matches.values()))
        tried.append((score, folder, matches))
        if score[0] == len(wanted):
            break
    _, folder, matches = max(tried, key=lambda attempt: attempt[0])

    claims = defaultdict(set)
    for (typed, near), match in matches.items():
        if len(match.files) > 1:
            raise AudioNotFoundError(
                f"{typed!r} could be any of {quote_list(match.files)} in {folder.root}. Write the folder and "
                "extension in the table, or name the file with recording=NAME."
            )
        if match.files and (near or not match.exact) and (origin := _origin(typed, near)):
            claims[match.files[0]].add(near or origin)
    found, converted = {}, []
    for (typed, near), match in matches.items():
        file, problem = typed, "file not found" if typed else "the row names no file"
        contested = match.files and len(claims.get(match.files[0], ())) > 1
        if contested and _origin(typed, near) not in ("", _origin(match.files[0], "")):
            problem = f"file name used in several folders: {match.files[0]} can be only one of them"
        elif match.files:
            file, problem = match.files[0], ""
            if file != typed and (extension := _AUDIO.search(typed)) and not _fold(file).endswith(_fold(extension[0])):
                converted.append(f"{typed!r} as {file!r}")
        elif match.elsewhere:
            problem += f": {match.elsewhere} is in another folder, which is not taken for the one that is named"
        found[typed, near] = file, problem
    if converted:
        notes.append(f"Found with another extension: {counted(len(converted), 'recording')}, such as {converted[0]}.")
    return folder, found
