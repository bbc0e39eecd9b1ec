"""A study's result files: what goes into scores.json, and how one run's files replace another's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap import files
from callmap.analysis.types import Types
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
from callmap.study.reviews import Reviews
from callmap.study.settings_file import SettingsFile
from helpers import clustering, evaluation
from helpers.errors import CallmapError, NotDefinedError
from helpers.headline import Headline, across
from helpers.labels import encode
from helpers.log import log
from helpers.spaces import Space

Makers = Mapping[str, Callable[[], bytes]]

# Written by a whole run, and by the commands that build on one.
WHOLE_RUN = ("scores.json", "report.html")
LATER = ("shape_distances.csv", "shapes.png", "compare-*", "transitions.*", "sequences.*", "bouts.*")


def label_scores(
    spaces: Mapping[str, Space], labels: np.ndarray, callers: np.ndarray, units: Mapping[str, Any], settings: Settings
) -> Any:
    """Score one set of labels in each named space."""
    groups, scores = across(units, labels)[1], {}
    for name, space in spaces.items():
        found = evaluation.summarise(space, labels, k=settings.k, callers=callers, seed=settings.seed)
        found["S_across"] = None
        if groups is not None and found["S"] is not None:
            found["S_across"] = evaluation.neighbour_scores(space, labels, k=settings.k, groups=groups).S
        scores[name] = found
    return scores


def headline_record(compute: Callable[[], Headline]) -> dict[str, Any] | None:
    """Give the headline score with its sentence, if the labels allow one."""
    try:
        found = compute()
    except NotDefinedError:
        return None
    return asdict(found) | {"few_labels": found.few_labels, "sentence": found.sentence}


def type_scores(types: Types, labels: np.ndarray) -> dict[str, Any]:
    """Describe the found types, and their agreement with `labels`, in which strays count as one more group."""
    from sklearn.metrics import adjusted_rand_score

    names, codes = encode(labels)
    agreement = adjusted_rand_score(codes[codes >= 0], types.assignments[codes >= 0]) if len(names) > 1 else None
    found = {"count": types.count, "range": [types.low, types.high], "structure": types.structure}
    return found | {"sure": bool(types.sure), "ARI": agreement}


def cluster_scores(clusters: clustering.Clusters, labels: np.ndarray) -> dict[str, Any]:
    """Describe HDBSCAN's clusters, and their agreement with `labels`."""
    try:
        agreement = asdict(clustering.agreement(clusters.assignments, labels))
    except NotDefinedError:
        agreement = dict.fromkeys(("RI", "ARI", "RI_all", "ARI_all"))
    return agreement | {"count": clusters.count, "unassigned": clusters.unassigned}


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


def maps_still_hold(folder: Path, saved: SettingsFile, now: dict[str, Any]) -> bool:
    """Tell whether a saved study's maps are those of its calls and settings as they are `now`, or refuse to open it."""
    changed = {name for name in now if saved.record.get(name) != now[name]}
    if saved.format_version == 1:  # its hashes of compressed audio cannot be repeated, and its settings have none
        log.info("An earlier callmap saved the study in %s. Its files stay as they are until it is run again.", folder)
        return "audio_hash" not in changed and files.is_unedited(folder / folders.SETTINGS)
    since = f"Since the study in {folder} was saved,"
    if "settings_hash" in changed:
        raise StaleStudyError(f"{since} its settings.toml was edited.", folder=folder.as_posix())
    if "audio_hash" in changed:
        what = f"calls of {saved.source}" + (" or their features" if "features_file" in saved.values else "")
        raise StaleStudyError(f"{since} {what} were added, changed or lost.", folder=folder.as_posix())
    if "source_hash" in changed:
        log.info("%s its source was edited. The files there are outdated until it is run again.", since)
    return "callers_hash" not in changed  # a space can be fitted to them


@contextmanager
def saving(folder: Path) -> Iterator[None]:
    """Take a turn at writing a study."""
    if not files.is_writable(folder):
        raise CallmapError(f"The study {folder} is read-only, so its results cannot be saved. Work on a copy of it.")
    with folders.turn(folder):
        yield


def save(folder: Path, makers: Makers, *, opened_as: str) -> bool:
    """Make every file, then let them replace the last run's in one step. Tell whether there was anything to do.

    A study that was opened passes the `settings_hash` that it found, so that it cannot undo a later run's settings.
    """
    path, settings = folder / folders.SETTINGS, makers[folders.SETTINGS]()
    earlier, now = settings_file.read(path).record if path.is_file() else {}, settings_file.record_in(settings)
    if opened_as and earlier.get("settings_hash") not in (None, opened_as, now["settings_hash"]):
        raise CallmapError(f"The study {folder} was run with other settings since it was opened here. Open it again.")
    unchanged = path.is_file() and path.read_bytes() == settings
    if now["only_map"] and earlier == now | {"only_map": False} and files.is_unedited(path):
        unchanged = files.is_unedited(folder / "calls.csv")  # the whole run that is there has the same map
    wanted = [name for name in makers if not (unchanged and files.is_unedited(folder / name))]
    if not wanted:
        log.info("Nothing has changed since the last run.")
        return False
    for name in wanted:
        if not (name == folders.SETTINGS and earlier):  # edits to it have been taken up, and a copy is kept
            files.check_replaceable(folder / name)
    log.info("Making the map.")
    contents = {name: makers[name]() for name in wanted}
    outdated = [] if unchanged else [*WHOLE_RUN, *_outdated(folder, earlier, now)]
    files.replace_together(folder, contents, remove=[name for name in outdated if name not in contents])
    (folder / folders.UNSAVED).unlink(missing_ok=True)
    return True


def _outdated(folder: Path, earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Name the files of later commands that describe other calls, labels or settings than this run's."""
    paths = [path for pattern in LATER for path in folder.glob(pattern) if files.is_unedited(path)]
    if all(earlier.get(name) == now[name] for name in ("audio_hash", "source_hash", "settings_hash")):
        reviews = folder / folders.REVIEWS
        decided = reviews.stat().st_mtime_ns if reviews.exists() else 0
        paths = [path for path in paths if path.stat().st_mtime_ns < decided]
    names = sorted(path.name for path in paths)
    if names:
        log.info("These describe other calls, labels or settings, and are removed: %s.", ", ".join(names))
    return names


def saved_maps(folder: Path, ids: pd.Series) -> dict[int, np.ndarray]:
    """Read the maps in an unedited calls.csv, by dimensions. They outlast the cache and a change of machine."""
    if not files.is_unedited(folder / "calls.csv") or (folder / files.PENDING).exists():
        return {}
    wanted = {"id", *MAP_COLUMNS[3], *MAP_COLUMNS[2]}
    saved = pd.read_csv(folder / "calls.csv", usecols=lambda name: name in wanted, index_col="id").reindex(ids)
    maps = {n: saved.reindex(columns=names).to_numpy(np.float32) for n, names in MAP_COLUMNS.items()}
    return {n: points for n, points in maps.items() if np.isfinite(points).all()}
