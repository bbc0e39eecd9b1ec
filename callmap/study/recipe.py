"""What a study is made from: its source, its folder, and the settings that its user gave, now or earlier."""

import io
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from callmap import files
from callmap.errors import NoStudyError, SourceGoneError
from callmap.input.feature_tables import as_matrix
from callmap.representation.store import digest
from callmap.settings import PATH_SETTINGS, READING, Settings, overridden
from callmap.study import folder as folders
from callmap.study import settings_file
from callmap.study.calls import CallSet
from callmap.study.folder import Source, as_source
from callmap.study.settings_file import SettingsFile
from helpers.errors import CallmapError
from helpers.log import log


@dataclass(frozen=True)
class Part:
    """The calls of a subset, with their rows of any `features_file`."""

    call_set: CallSet
    supplied: pd.DataFrame | None
    relabelled: bool  # its labels are stand-ins, to which no decision applies


@dataclass(frozen=True)
class Recipe:
    """All that defines a study.

    Attributes
    ----------
    given : the settings that the user chose, by name.
    pinned : values that are not to be worked out again, because the study was opened as saved or is a subset.
    kept : the names in `given` that come from an earlier run.
    file, from_file : a settings file, and the names in `given` that it stays in charge of.
    saved : the `[record]` of its settings.toml, if it was opened as saved.
    is_variant : it was made from another study by `vary`, and does not speak for the folder.
    """

    source: Source
    audio: Path | None
    folder: Path
    given: dict[str, Any]
    pinned: dict[str, Any] = field(default_factory=dict)
    kept: tuple[str, ...] = ()
    file: Path | None = None
    from_file: tuple[str, ...] = ()
    saved: dict[str, Any] = field(default_factory=dict)
    is_variant: bool = False
    part: Part | None = None

    def asked(self) -> Settings:
        """Check the settings. Those that are still `None` are to be worked out from the audio."""
        return Settings.of(**self.pinned | self.given)

    def derived(self, settings: Settings) -> list[str]:
        """Name the resolved `settings` that the user left to be worked out."""
        unset = [name for name, value in Settings.of(**self.given) if value is None]
        return [name for name in unset if getattr(settings, name) is not None]

    def varied(self, changes: dict[str, Any], *, is_variant: bool = True) -> Self:
        """Give this recipe with some settings changed."""
        changes, part = with_absolute_paths(changes, self.folder), self.part
        pinned = {} if "preset" in changes else overridden(self.pinned, changes)
        if "features_file" in changes:
            pinned.pop("scale_features", None)
            part = part and replace(part, supplied=None)
        pinned = {name: value for name, value in pinned.items() if name not in changes}
        given, kept = overridden(self.given, changes), tuple(name for name in self.kept if name not in changes)
        return replace(self, given=given, pinned=pinned, kept=kept, is_variant=is_variant, part=part)

    def toml(self, settings: Settings, record: dict[str, Any]) -> bytes:
        """Write settings.toml, with what it takes to tell later which settings are the user's."""
        whose = {"given": sorted(self.given), "from_file": sorted(self.from_file), "derived": self.derived(settings)}
        return SettingsFile(self.source, self.audio, None, settings.model_dump(), record | whose).render(self.folder)

    def note_unsaved(self) -> None:
        """Let the command and the dashboards open a study that has been worked on, but not saved."""
        noted = (self.folder / folders.SETTINGS).is_file() or (self.is_variant and folders.record_of(self.folder))
        if not noted and files.is_writable(self.folder):
            files.write_whole(self.folder / folders.UNSAVED, self.toml(Settings.of(**self.given), {}))


def with_absolute_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolve the settings that name files. An array of features becomes a file in the study's `folder`."""
    settings, features = dict(settings), settings.get("features_file")
    if features is not None and not isinstance(features, str | Path):
        content = io.BytesIO()
        np.save(content, as_matrix(features, "The array of features"))
        settings["features_file"] = folder / f"features-{digest(np.frombuffer(content.getvalue(), 'u1'))[:8]}.npy"
        files.write_ours(settings["features_file"], content.getvalue())
    for name in filter(settings.get, PATH_SETTINGS):
        path = Path(settings[name]).expanduser()
        settings[name] = str(path.resolve()) if path.exists() else str(settings[name])
    return settings


def as_saved(folder: Path) -> Recipe:
    """Give the recipe of the study in `folder` as it stands. Its source must still exist."""
    saved = settings_file.of_study(folder)
    if not (saved and saved.source):
        raise NoStudyError(f"There is no study in {folder}.", folder=folder.as_posix())
    if isinstance(saved.source, Path) and not saved.source.exists():
        safe = " Its decisions are safe in reviews.csv." if (folder / folders.REVIEWS).is_file() else ""
        problem = f"The study {folder} was made from {saved.source}, which is no longer there.{safe}"
        raise SourceGoneError(problem, folder=folder.as_posix())
    return replace(_carried_over(saved, saved.source, folder), pinned=saved.values, saved=saved.record)


def _carried_over(saved: SettingsFile, source: Source, folder: Path) -> Recipe:
    """Give what a study remembers. A missing file is looked for where it would be if it had moved as the source has."""

    def followed(path: Path) -> Path:
        if path.exists() or not (isinstance(saved.source, Path) and isinstance(source, Path)):
            return path
        old, new = (saved.source, source) if source.is_dir() else (saved.source.parent, source.parent)
        moved = (new / files.relative_path(path, old)).resolve()
        return moved if moved.exists() else path

    given, audio = saved.given(), saved.audio and followed(saved.audio)
    given |= {name: str(followed(Path(given[name]))) for name in PATH_SETTINGS if Path(given.get(name, "")).root}
    if audio and not audio.is_dir():
        log.info("The recordings are no longer in %s, so they are looked for beside the source.", audio)
        audio = None
    return Recipe(source, audio, folder, given, from_file=tuple(saved.record.get("from_file", ())))


def _remembered(source: Source, folder: Path) -> Recipe:
    """Give what `folder` remembers for a run on `source`, unless it belongs to another."""
    saved = settings_file.of_study(folder) or SettingsFile()
    folders.check_owner(folder, source, saved.source)
    earlier = _carried_over(saved, source, folder)
    if (folder / folders.SETTINGS).is_file():
        return earlier
    # It was never saved, so only what its decisions rest on is kept: which calls and labels there are.
    return replace(earlier, given={name: value for name, value in earlier.given.items() if name in READING})


def _located(source: Source, out: Path | None) -> Recipe:
    """Find the study of a source, or take the study that was given as the source, with what it remembers."""
    if isinstance(source, Path) and source.suffix == ".toml":
        raise CallmapError(f"{source} holds settings, not calls. Give it as the settings file, or give its study.")
    if not (isinstance(source, Path) and folders.record_of(source)):
        return _remembered(source, out or folders.default_folder(source))
    study = as_saved(source)
    if out and out != source:
        _remembered(study.source, out)
        folders.copy_decisions(source, out)
    return replace(study, folder=out or source)


def _keep_corrections(earlier: str | None, now: str | None) -> None:
    """Refuse a second batch of `more_calls` that would take the first, with people's corrections, out of the study."""
    if earlier and now and Path(earlier).exists() and not Path(earlier).is_relative_to(now):
        raise CallmapError(
            f"This study already has more_calls={earlier}, and its corrections would leave the study. Move both "
            "batches into subfolders of one folder, and give that. To drop the earlier one, unset more_calls first."
        )


def recall(
    source: str | Path | None,
    *,
    audio: str | Path | None,
    out: str | Path | None,
    file: str | Path | None,
    fresh: bool,
    changes: dict[str, Any],
) -> Recipe:
    """Join the arguments of `Study` to its settings `file`, and both to what the study's folder remembers."""
    file = Path(file) if file else None
    stated = settings_file.read(file) if file else SettingsFile()
    origin = as_source(source) if source else stated.source or "synthetic"
    earlier = _located(origin, Path(out).expanduser().resolve() if out else stated.out)
    lines, remembered = stated.values, {} if fresh else earlier.given
    if file and stated.record:  # a saved study spells out every setting, and leaves nothing to remember
        stated = settings_file.upgraded(stated, file)
        updating = file.resolve() == earlier.folder / folders.SETTINGS
        lines, remembered = stated.given() if updating or changes.get("preset") else stated.values, {}
    elif file:  # a line that was taken out of the file no longer counts
        remembered = {name: value for name, value in remembered.items() if name not in earlier.from_file}

    changes = with_absolute_paths(changes, earlier.folder)
    given = overridden(overridden(remembered, lines), changes)
    _keep_corrections(remembered.get("more_calls"), given.get("more_calls"))
    kept = tuple(name for name in given if name not in lines and name not in changes)
    if kept:
        log.info("Keeping this study's earlier settings: %s.", ", ".join(f"{name}={given[name]}" for name in kept))
    with settings_file.advice_for(file):
        # Told, and not refused: a study keeps such a setting while its user tries another distance.
        for sentence in Settings.of(**given).without_effect():
            log.warning("%s", sentence)
    recordings = Path(audio).expanduser().resolve() if audio else stated.audio or earlier.audio
    in_a_file = {*(() if stated.record else lines), *(name for name in kept if name in earlier.from_file)}
    from_file = tuple(in_a_file.intersection(given).difference(changes))
    return Recipe(earlier.source, recordings, earlier.folder, given, kept=kept, file=file, from_file=from_file)
