"""How one run's files replace another's, and what settings.toml records so that a later change is noticed."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap import files
from callmap.columns import MAP_COLUMNS
from callmap.errors import StaleStudyError
from callmap.input.segmentation import how_found
from callmap.representation.store import digest
from callmap.settings import PATH_SETTINGS, FigureSettings, Settings
from callmap.study import folder as folders
from callmap.study import settings_file
from callmap.study.cache import code_keys
from callmap.study.calls import CallSet
from callmap.study.inputs import array_hash
from callmap.study.recipe import Recipe
from callmap.study.reviews import Reviews
from helpers.errors import CallmapError
from helpers.log import log

Makers = Mapping[str, Callable[[], bytes]]

# Written by a whole run, and by the commands that build on one.
WHOLE_RUN = ("scores.json", "report.html")
LATER = ("shape_distances.csv", "shapes.png", "compare-*", "transitions.*", "sequences.*", "bouts.*")


def record(call_set: CallSet, supplied: pd.DataFrame | None, settings: Settings) -> dict[str, Any]:
    """Give what settings.toml records, so that a later change to the calls, labels or settings is noticed."""
    calls = call_set.calls["id"] + call_set.calls["samples_hash"]
    calls = calls.iloc[np.argsort(np.array(calls.tolist(), dtype=bytes))]  # far quicker than sorting text
    features = [] if supplied is None else [supplied.loc[calls.index].to_numpy()]
    boxes = call_set.calls.loc[calls.index].filter(items=["low_hz", "high_hz"]).to_numpy(float)
    # Without the defaults, so that the hash stays the same when a later release adds a setting.
    chosen = settings.model_dump(exclude_defaults=True, exclude={*PATH_SETTINGS, *FigureSettings.model_fields})
    return {
        "array_hash": array_hash(settings),
        "found_by": how_found(call_set.calls),
        "audio_hash": digest([*calls.tolist(), *features, *([boxes] if boxes.size else [])]),
        "callers_hash": digest(call_set.calls.loc[calls.index, "individual"]),
        "source_hash": digest(pd.util.hash_pandas_object(call_set.rows)),
        "settings_hash": digest([chosen, settings.distance]),
    }


def run_record(call_set: CallSet, reviews: Reviews) -> dict[str, str]:
    """Add all else that results depend on, so that the same settings.toml means the same results."""
    decisions = np.fromfile(reviews.path, np.uint8) if reviews.path.exists() else None
    return {"run_hash": digest([code_keys(), call_set.sound_key, decisions, reviews.labels, call_set.notes])}


def refuse_stale(recipe: Recipe, now: dict[str, Any]) -> None:
    """Refuse to open a study whose saved results are not those of its calls and settings as they are `now`."""
    changed = {name for name in now if recipe.saved.get(name, now[name]) != now[name]}
    since, folder = f"Since the study in {recipe.folder} was saved,", recipe.folder.as_posix()
    if "settings_hash" in changed:
        raise StaleStudyError(f"{since} its settings.toml was edited.", folder=folder)
    if "audio_hash" in changed:
        others = {"more_calls": " or of more_calls", "features_file": " or their features"}
        what = f"calls of {recipe.source}" + "".join(words for name, words in others.items() if name in recipe.given)
        raise StaleStudyError(f"{since} {what} were added, changed or lost.", folder=folder)
    if "source_hash" in changed:
        log.info("%s its source was edited. The files there are outdated until it is run again.", since)


def save(recipe: Recipe, makers: Makers) -> bool:
    """Make every file, then let them replace the last run's in one step. Tell whether there was anything to do."""
    folder, path, settings = recipe.folder, recipe.folder / folders.SETTINGS, makers[folders.SETTINGS]()
    earlier, now = settings_file.read(path).record if path.is_file() else {}, tomllib.loads(settings.decode())["record"]
    opened_as = recipe.saved.get("settings_hash")
    if opened_as and earlier.get("settings_hash") not in (None, opened_as, now["settings_hash"]):
        raise CallmapError(f"The study {folder} was run with other settings since it was opened here. Open it again.")
    unchanged = path.is_file() and path.read_bytes() == settings
    if now["only_map"] and earlier == now | {"only_map": False} and files.is_unedited(path):
        unchanged = files.is_unedited(folder / "calls.csv")  # the whole run that is there has the same map
    wanted = [name for name in makers if not (unchanged and files.is_unedited(folder / name))]
    if not wanted:
        log.info("Nothing has changed since the last run.")
        return False
    outdated = [] if unchanged else [name for name in _outdated(folder, earlier, now) if name not in wanted]
    for name in [*wanted, *outdated]:
        taken_up = name == folders.SETTINGS and earlier  # edits to it are obeyed, and a copy is kept
        (files.check_not_in_use if taken_up or name in outdated else files.check_replaceable)(folder / name)
    log.info("Analysing the calls.")
    files.replace_together(folder, {name: makers[name]() for name in wanted}, remove=outdated)
    if later := [name for name in outdated if name not in WHOLE_RUN]:
        log.info("These described other calls, labels or settings, and are removed: %s.", ", ".join(later))
    (folder / folders.UNSAVED).unlink(missing_ok=True)
    return True


def _outdated(folder: Path, earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Name our files that describe other calls, labels or settings than this run's."""
    later = [path for pattern in LATER for path in sorted(folder.glob(pattern))]
    if all(earlier.get(name) == now[name] for name in ("audio_hash", "source_hash", "settings_hash")):
        reviews = folder / folders.REVIEWS
        later = [path for path in later if reviews.exists() and path.stat().st_mtime_ns < reviews.stat().st_mtime_ns]
    return [path.name for path in [*map(folder.joinpath, WHOLE_RUN), *later] if files.is_unedited(path)]


def saved_maps(recipe: Recipe, calls: pd.DataFrame, now: dict[str, Any]) -> dict[int, np.ndarray]:
    """Read the maps in an unedited calls.csv, by dimensions. They outlast the cache and a change of machine."""
    path, keys = recipe.folder / "calls.csv", ["id", "samples_hash"]
    same_callers = recipe.saved.get("callers_hash") in (None, now["callers_hash"])  # a space can be fitted to them
    whole = files.is_unedited(path) and not (recipe.folder / files.PENDING).exists()
    if not ("map_hash" in recipe.saved and same_callers and whole):
        return {}
    wanted = {*keys, *MAP_COLUMNS[3], *MAP_COLUMNS[2]}
    saved = calls[keys].merge(pd.read_csv(path, usecols=wanted.__contains__), how="left", on=keys)
    maps = {n: saved.reindex(columns=names).to_numpy(np.float32) for n, names in MAP_COLUMNS.items()}
    return {n: points for n, points in maps.items() if np.isfinite(points).all()}
