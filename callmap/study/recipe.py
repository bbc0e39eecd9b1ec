"""What a study is made from: its source, its folder, and the settings that its user gave, now or earlier."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from callmap import files
from callmap.errors import NoStudyError, SourceGoneError
from callmap.input.feature_tables import as_matrix
from callmap.representation.store import digest
from callmap.settings import PAPER, PATH_SETTINGS, READING, Settings, overridden
from callmap.study import folder as folders
from callmap.study import settings_file
from callmap.study.settings_file import SettingsFile, Source, as_source
from helpers.errors import CallmapError
from helpers.log import log


@dataclass(frozen=True)
class Recipe:
    """All that defines a study.

    Attributes
    ----------
    given : the settings that the user chose, by name.
    pinned : values that are not to be worked out again, because the study was opened as saved or is a subset.
    kept : the names in `given` that come from an earlier run.
    from_file : the names in `given` that come from a settings file, which stays in charge of them.
    is_variant : it was made from another study by `vary`, and does not speak for the folder.
    opened_as : the `settings_hash` that the study had when it was opened, if it was.
    """

    source: Source
    audio: Path | None
    folder: Path
    given: dict[str, Any]
    out_given: bool = True
    pinned: dict[str, Any] = field(default_factory=dict)
    kept: tuple[str, ...] = ()
    from_file: tuple[str, ...] = ()
    is_variant: bool = False
    opened_as: str = ""

    def asked(self) -> Settings:
        """Check the settings. Those that are still `None` are to be worked out from the audio."""
        return Settings.of(**self.pinned | self.given)

    def derived(self, settings: Settings) -> list[str]:
        """Name the resolved `settings` that the user left to be worked out."""
        unset = [name for name, value in Settings.of(**self.given) if value is None]
        return [name for name in unset if getattr(settings, name) is not None]

    def varied(self, changes: dict[str, Any]) -> Self:
        """Give this recipe with some settings changed."""
        changes = with_absolute_paths(changes, self.folder)
        pinned = {} if "preset" in changes else overridden(self.pinned, changes)
        if "features_file" in changes:
            pinned.pop("scale_features", None)
        pinned = {name: value for name, value in pinned.items() if name not in changes}
        kept = tuple(name for name in self.kept if name not in changes)
        return replace(self, given=overridden(self.given, changes), pinned=pinned, kept=kept, is_variant=True)

    def without(self, names: Iterable[str]) -> Self:
        """Give this recipe with some settings back at their defaults."""
        return replace(self.varied(dict.fromkeys(names)), is_variant=self.is_variant)

    def toml(self, settings: Settings, record: dict[str, Any]) -> bytes:
        """Write settings.toml, with what it takes to tell later which settings are the user's."""
        derived = self.derived(settings)
        record = record | {
            "saved_preset": settings.preset,
            "given": sorted(self.given),
            "from_file": sorted(self.from_file),
            "derived": derived,
            "derived_hashes": [_value_hash(getattr(settings, name)) for name in derived],
        }
        return settings_file.render(self.folder, self.source, self.audio, settings.model_dump(), record)

    def note_unsaved(self) -> None:
        """Let the command and the dashboards open a study that has been worked on, but not saved."""
        known = folders.record_of(self.folder)
        if (known and (known.name == folders.SETTINGS or self.is_variant)) or not files.is_writable(self.folder):
            return
        with files.atomic(self.folder / folders.UNSAVED) as scratch:
            scratch.write_bytes(self.toml(Settings.of(**self.given), {}))


def _value_hash(value: Any) -> str:
    return digest(value)[:6]


def given_in(saved: SettingsFile, path: Path) -> dict[str, Any]:
    """Pick out the user's own from a saved study's settings, counting any that they have since edited by hand."""
    derived = saved.record.get("derived", [])
    if saved.format_version > 1:
        written = dict(zip(derived, saved.record.get("derived_hashes", []), strict=False))
        derived = [name for name in derived if written.get(name) == _value_hash(saved.values.get(name))]
    elif not files.is_unedited(path):  # format 1 does not show which value was edited
        derived = []
    # The values are not checked here, so that a mistyped one can still be replaced.
    preset = saved.record.get("saved_preset", saved.values.get("preset"))
    defaults = Settings().model_dump(mode="json") | (PAPER if preset == "paper" else {})
    if saved.values.get("features_file"):
        defaults["distance"] = "features"
    chosen = {name for name, value in saved.values.items() if value != defaults.get(name)}
    chosen |= set(saved.record.get("given", []))
    return {name: value for name, value in saved.values.items() if name in chosen and name not in derived}


def with_absolute_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolve the settings that name files. An array of features becomes a file in the study's `folder`."""
    settings, features = dict(settings), settings.get("features_file")
    if features is not None and not isinstance(features, str | Path):
        content = io.BytesIO()
        np.save(content, as_matrix(features, "The array of features"))
        settings["features_file"] = folder / f"features-{digest(np.frombuffer(content.getvalue(), 'u1'))[:8]}.npy"
        files.write_ours(settings["features_file"], content.getvalue())
    for name in PATH_SETTINGS:
        if settings.get(name):
            path = Path(settings[name]).expanduser()
            settings[name] = str(path.resolve()) if path.is_file() else str(settings[name])
    return settings


def read_saved(folder: Path) -> tuple[SettingsFile, Path]:
    """Read the settings of the study in `folder`, whose source must still exist, and give their file too."""
    path = folders.record_of(folder)
    if not path:
        raise NoStudyError(f"There is no study in {folder}.", folder=folder.as_posix())
    saved = settings_file.read(path)
    if isinstance(saved.source, Path) and not saved.source.exists():
        safe = " Its decisions are safe in reviews.csv." if (folder / folders.REVIEWS).is_file() else ""
        problem = f"The study {folder} was made from {saved.source}, which is no longer there.{safe}"
        raise SourceGoneError(problem, folder=folder.as_posix())
    return saved, path


def as_saved(folder: Path) -> tuple[Recipe, SettingsFile | None]:
    """Give the recipe of the study in `folder` as it stands, and its settings.toml if it has been saved."""
    saved, path = read_saved(folder)
    source, from_file = saved.source or "synthetic", tuple(saved.record.get("from_file", ()))
    folders.check_owner(folder, source)
    audio, given = _still_there(saved.audio), given_in(saved, path)
    opened_as = saved.record.get("settings_hash", "")
    recipe = Recipe(source, audio, folder, given, pinned=saved.values, from_file=from_file, opened_as=opened_as)
    return recipe, saved if path.name == folders.SETTINGS else None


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
    stated = settings_file.read(Path(file)) if file else SettingsFile(None, None, None, {}, {}, 0)
    origin = as_source(source) if source else stated.source or "synthetic"
    home = Path(out).expanduser().resolve() if out else stated.out
    if isinstance(origin, Path) and origin.suffix == ".toml":
        raise CallmapError(f"{origin} holds settings, not calls. Give it as the settings file, or give its study.")
    memory = origin if isinstance(origin, Path) and folders.record_of(origin) else None
    if memory:
        origin, home = read_saved(memory)[0].source or "synthetic", home or memory
    folder = home or folders.default_folder(origin)
    folders.check_owner(folder, origin)
    if memory:
        folders.copy_decisions(memory, folder)

    path = folders.record_of(memory or folder)
    stated_values, earlier = stated.values, Recipe(origin, None, folder, {})
    if file and stated.record:  # a saved study spells out every setting, and leaves nothing to remember
        updating = path is not None and path.samefile(file)
        if updating or changes.get("preset"):
            stated_values = given_in(stated, Path(file))
    elif path:
        earlier = _remembered(path, origin, whole=bool(memory), for_file=bool(file))

    changes = with_absolute_paths(changes, folder)
    given = overridden(overridden({} if fresh else earlier.given, stated_values), changes)
    kept = tuple(name for name in given if name not in stated_values and name not in changes)
    if kept:
        log.info("Keeping this study's earlier settings: %s.", ", ".join(f"{name}={given[name]}" for name in kept))
    # Told, and not refused: a study keeps such a setting while its user tries another distance.
    for sentence in Settings.of(**given).without_effect():
        log.warning("%s", sentence)
    recordings = Path(audio).expanduser().resolve() if audio else stated.audio or earlier.audio
    from_file = tuple(name for name in stated_values if name in given and name not in changes and not stated.record)
    from_file += tuple(name for name in kept if name in earlier.from_file)
    return Recipe(origin, recordings, folder, given, out_given=bool(home), kept=kept, from_file=from_file)


def _remembered(path: Path, source: Source, *, whole: bool, for_file: bool) -> Recipe:
    """Give the settings and the folder of recordings that a study carries over to its next run."""
    saved = settings_file.read(path)
    earlier, from_file = given_in(saved, path), tuple(saved.record.get("from_file", ()))
    if path.name == folders.UNSAVED and not whole:
        # It was never saved, so only what its decisions rest on is kept: which calls and labels there are.
        earlier = {name: value for name, value in earlier.items() if name in READING}
    if for_file:  # a line that was taken out of the file no longer counts
        earlier = {name: value for name, value in earlier.items() if name not in from_file}
    for name in set(PATH_SETTINGS) & set(earlier):
        if Path(earlier[name]).is_absolute():
            earlier[name] = str(_moved_with_source(Path(earlier[name]), saved.source, source))
    audio = _moved_with_source(saved.audio, saved.source, source) if saved.audio else None
    return Recipe(source, _still_there(audio), path.parent, earlier, from_file=from_file)


def _moved_with_source(path: Path, old: Source | None, new: Source) -> Path:
    """Look for a missing file where it would be if it had moved as the source has."""
    if path.exists() or not (isinstance(old, Path) and isinstance(new, Path)):
        return path
    old_home, new_home = (old, new) if new.is_dir() else (old.parent, new.parent)
    moved = (new_home / settings_file.relative_path(path, old_home)).resolve()
    return moved if moved.exists() else path


def _still_there(audio: Path | None) -> Path | None:
    if audio and not audio.is_dir():
        log.info("The recordings are no longer in %s, so they are looked for beside the source.", audio)
        return None
    return audio
