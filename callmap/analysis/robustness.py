"""How far a score depends on the calls at hand, the settings and the seed (docs/robustness.md).

Each study gives a table with a row per run. `calls` is how many calls the run had, which is about `limit` at most.
`S` and its `evaluation.chance_level`, `chance`, are in percent. `S_across` is S with neighbours from other `groups`,
or NaN if there are none. Nothing is written to disk.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from callmap.representation.calls import Calls, resolve_spectrograms
from callmap.representation.distances import represent
from callmap.settings import MIN_CALLS, DistanceSettings, Settings, SpectrogramSettings
from helpers import clustering
from helpers.defaults import table_of
from helpers.embedding import embed
from helpers.errors import CallmapError, NotDefinedError
from helpers.evaluation import chance_level, neighbour_scores, stratified_sample
from helpers.labels import comparable_types, decode, encode_for
from helpers.log import log
from helpers.parallel import run_tasks
from helpers.spaces import Neighbours, Space, as_space

LIMIT = 2000
MAX_RECIPES = 1000
SCORES = ("calls", "S", "S_across", "chance")
_RECIPE = DistanceSettings.model_fields | SpectrogramSettings.model_fields
# Not `fmax_hz`, which decides which recordings a study can use at all.
_FIXED = ("fmax_hz", "preset", "features_file", "scale_features", "search")
GRID_SETTINGS = [name for name in _RECIPE if name not in _FIXED]

Row = dict[str, Any]


def compare_spaces(
    spaces: Mapping[str, Any], labels: Any, *, k: int = 5, groups: Any = None, within: Sequence[Any] = ()
) -> pd.DataFrame:
    """Score named spaces that hold the same calls.

    Parameters
    ----------
    spaces : dict of name -> (calls, features) array, or Space
    labels : (calls,) text
    k : int
        Neighbours to score.
    groups : (calls,) text, optional
        Such as callers, for `S_across` and `chance`.
    within : sequence of (calls,) text
        Smaller units, as for `evaluation.chance_level`.

    Returns
    -------
    DataFrame
        `space` and the scores.
    """
    tasks = [(space, labels, _units(len(space), groups, within), k) for space in spaces.values()]
    return _table([{"space": name} for name in spaces], _score, tasks, "Spaces")


def sample_size(
    space: Any,
    labels: Any,
    settings: Settings,
    *,
    groups: Any = None,
    within: Sequence[Any] = (),
    sizes: Sequence[int] = (10, 20, 40, 80, 160),
    repeats: int = 5,
    limit: int = LIMIT,
) -> pd.DataFrame:
    """Draw each of `sizes` calls of every type, `repeats` times, and score them as they are and on their own 3D map.

    A type with too few calls gives all it has. Sizes stop at the commonest type's, or at `limit` calls in all.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) text
    settings : Settings
        Supplies k, the seed and UMAP's parameters.
    groups : (calls,) text, optional
        Such as callers, for `S_across` and `chance`.
    within : sequence of (calls,) text
        Smaller units, as for `evaluation.chance_level`.
    sizes : sequence of int
        Calls a type.
    repeats : int
    limit : int
        About the most calls in one run.

    Returns
    -------
    DataFrame
        `per_type`, `repeat`, `short_types` (how many had too few), `space` ("original", "map") and the scores.
    """
    labels, codes = _checked(len(space), labels, limit)
    units = _units(len(space), groups, within)
    _at_least(2, sizes=min(sizes, default=0))
    _at_least(1, repeats=repeats)
    counts, rng = np.bincount(codes[codes >= 0]), np.random.default_rng(settings.seed)
    most = max((n for n in range(2, min(counts.max(), limit) + 1) if np.minimum(counts, n).sum() <= limit), default=2)
    if max(sizes) > most:
        log.info("Stopping at %d calls a type: %s.", most, "no type has more" if most == counts.max() else f"{limit=}")
        sizes = [*(size for size in sizes if size < 0.75 * most), most]  # a size just short of the last adds nothing
    runs, tasks = [], []
    for size, repeat in itertools.product(sorted(set(sizes)), range(1, repeats + 1)):
        rows = _draw(codes, np.minimum(counts, size), rng)
        runs.append({"per_type": size, "repeat": repeat, "short_types": int((counts < size).sum())})
        tasks.append((space, rows, labels[rows], units[rows], _with(settings, seed=int(rng.integers(2**31)))))
    return _table(runs, _score_subset, tasks, "Sample sizes")


def class_imbalance(
    space: Any, labels: Any, settings: Settings, *, repeats: int = 3, limit: int = LIMIT
) -> pd.DataFrame:
    """Score each type in the "full" set, in a "balanced" one, and in one "reduced" to that size but not balanced.

    Balanced means as many of each type as the rarest has in the full set, but 10 where calls and `limit` allow.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) text
    settings : Settings
        Supplies k, the seed and UMAP's parameters.
    repeats : int
    limit : int
        About the most calls in one run.

    Returns
    -------
    DataFrame
        `set`, `repeat`, `space` ("original", "map"), `label`, its `calls`, its same-label `P`, and as `chance` its
        share of the set's calls.
    """
    labels, codes = _checked(len(space), labels, limit)
    _at_least(1, repeats=repeats)
    counts, rng = np.bincount(codes[codes >= 0]), np.random.default_rng(settings.seed)
    if counts.sum() > limit:
        log.info('The "full" set is a seeded sample of about %s of %s calls.', f"{limit:,}", f"{counts.sum():,}")

    def in_proportion(total: int) -> np.ndarray:
        return np.minimum(counts, np.maximum(np.round(counts * total / counts.sum()), 2))

    full = in_proportion(limit)
    balanced = np.minimum(counts, max(full.min(), min(10, limit // len(counts))))
    quotas = {"full": full, "reduced": in_proportion(balanced.sum()), "balanced": balanced}
    runs, tasks = [], []
    for name, repeat in itertools.product(quotas, range(1, repeats + 1)):
        rows = _draw(codes, quotas[name], rng)
        runs.append({"set": name, "repeat": repeat})
        tasks.append((space, rows, labels[rows], _with(settings, seed=int(rng.integers(2**31)))))
    return _table(runs, _score_types, tasks, "Class imbalance")


def umap_parameters(
    space: Any,
    labels: Any,
    settings: Settings,
    *,
    groups: Any = None,
    within: Sequence[Any] = (),
    n_neighbors: Sequence[int] = (5, 15, 50),
    min_dist: Sequence[float] = (0, 0.3, 1),
    dimensions: Sequence[int] = (1, 2, 3, 4, 5),
    limit: int = LIMIT,
) -> pd.DataFrame:
    """Change one of UMAP's parameters at a time, from the 3D map of `settings`.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) text
    settings : Settings
        Supplies k, the seed and UMAP's parameters.
    groups : (calls,) text, optional
        Such as callers, for `S_across` and `chance`.
    within : sequence of (calls,) text
        Smaller units, as for `evaluation.chance_level`.
    n_neighbors, min_dist, dimensions : sequences
        The values to try.
    limit : int
        About the most calls in one run.

    Returns
    -------
    DataFrame
        `parameter`, `value`, the scores, and `clusters` and `unassigned` (%) from HDBSCAN on that map.
    """
    _at_least(1, dimensions=min(dimensions, default=1))
    space, labels, units = _sample(space, labels, _units(len(space), groups, within), limit, settings.seed)
    if max(n_neighbors, default=0) >= len(space):
        log.info("With %d calls, n_neighbors stops at %d.", len(space), len(space) - 1)
    links = sorted({min(n, len(space) - 1) for n in n_neighbors})
    values = {"n_neighbors": links, "min_dist": min_dist}
    maps = [(name, value, _with(settings, **{name: value}), 3) for name in values for value in values[name]]
    maps += [("dimensions", count, settings, count) for count in dimensions]
    neighbours = space.neighbours(max([settings.n_neighbors, *links]) - 1)
    tasks = [(neighbours, labels, units, changed, count) for _, _, changed, count in maps]
    return _table([{"parameter": name, "value": value} for name, value, *_ in maps], _score_map, tasks, "Maps")


def seeds(
    space: Any,
    labels: Any,
    settings: Settings,
    *,
    groups: Any = None,
    within: Sequence[Any] = (),
    repeats: int = 5,
    limit: int = LIMIT,
) -> pd.DataFrame:
    """Map the same calls in 3D with `repeats` seeds, counting up from that of `settings`.

    Parameters
    ----------
    space : (calls, features) array, or Space
    labels : (calls,) text
    settings : Settings
        Supplies k, the seed and UMAP's parameters.
    groups : (calls,) text, optional
        Such as callers, for `S_across` and `chance`.
    within : sequence of (calls,) text
        Smaller units, as for `evaluation.chance_level`.
    repeats : int
    limit : int
        About the most calls in one run.

    Returns
    -------
    DataFrame
        `seed`, the scores, and `clusters` and `unassigned` (%) from HDBSCAN on that map.
    """
    _at_least(1, repeats=repeats)
    space, labels, units = _sample(space, labels, _units(len(space), groups, within), limit, settings.seed)
    neighbours = space.neighbours(settings.n_neighbors - 1)
    runs = [{"seed": (settings.seed + step) % 2**31} for step in range(repeats)]
    return _table(runs, _score_map, [(neighbours, labels, units, _with(settings, **run), 3) for run in runs], "Seeds")


def preprocessing_grid(
    clips: Any,
    labels: Any,
    settings: Settings,
    grid: Mapping[str, Sequence[Any]],
    *,
    groups: Any = None,
    within: Sequence[Any] = (),
    limit: int = LIMIT,
) -> pd.DataFrame:
    """Score the labelled calls, in the original space, under every combination of the values in `grid`.

    Parameters
    ----------
    clips : Clips
        `study.clips`.
    labels : (calls,) text
    settings : Settings
        What the grid varies from.
    grid : dict
        For any of `GRID_SETTINGS`, the values to try, as in `{"zscore": [True, False]}`.
    groups : (calls,) text, optional
        Such as callers, for `S_across` and `chance`.
    within : sequence of (calls,) text
        Smaller units, as for `evaluation.chance_level`.
    limit : int
        About the most calls in one run.

    Returns
    -------
    DataFrame
        A column for each setting in the grid, and the scores.
    """
    labels, codes = _checked(len(clips), labels, limit)
    units = _units(len(clips), groups, within)
    if not grid:
        raise CallmapError('The grid is empty. Give settings and values to try, as in {"zscore": [True, False]}.')
    for name, values in grid.items():
        if name not in GRID_SETTINGS:
            raise CallmapError(f"A grid cannot vary {name!r}. Choose from: {', '.join(GRID_SETTINGS)}.")
        if isinstance(values, str) or not np.iterable(values) or not len(values):
            raise CallmapError(f"The grid gives {name} as {values!r}. Give a list of the values to try.")
    if (count := np.prod([float(len(values)) for values in grid.values()])) > MAX_RECIPES:
        raise CallmapError(f"The grid has {count:,.0f} combinations, and the limit is {MAX_RECIPES:,}. Vary less.")
    runs = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    recipes = [_with(settings, **run, features_file=None) for run in runs]  # a recipe starts from the sound
    if any(recipe.distance == "features" for recipe in recipes):
        raise CallmapError('distance="features" uses no spectrograms. Put others in the grid: {"distance": ["pad"]}.')

    rows = _stated_sample(codes, limit, settings.seed)
    audio = [clips[row] for row in rows]
    calls = table_of(audio)
    sample = Calls(clips.take(rows), settings, units[rows, 0], np.arange(len(rows)))
    drawn: dict[str, Calls] = {}
    tasks = []
    for recipe in recipes:
        recipe = resolve_spectrograms(recipe, calls, audio, boxes_hz=sample.clips.boxes_hz)  # refuses as a study does
        alike = drawn.setdefault(repr(recipe.values_in(SpectrogramSettings)), replace(sample, settings=recipe))
        tasks.append((alike.compared_by(recipe), labels[rows], units[rows]))
    return _table(runs, _score_recipe, tasks, "Recipes")


# Planning the runs. Every random draw is made here, so that results do not depend on where the tasks run.


def _with(settings: Settings, **changes: Any) -> Settings:
    return Settings.of(**settings.model_dump() | changes)


def _at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if value < least:
            raise CallmapError(f"{name} must be at least {least}, not {value}.")


def _checked(n_calls: int, labels: Any, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the labels as an array of text, and their codes."""
    _at_least(MIN_CALLS, limit=limit)
    names, codes = comparable_types(n_calls, labels)
    return decode(names, codes), codes


def _units(n_calls: int, groups: Any, within: Sequence[Any]) -> np.ndarray:
    """Give (calls, levels) text: each call's group, then its smaller units."""
    levels = ([""] * n_calls if groups is None else groups, *within)
    return np.column_stack([decode(*encode_for(n_calls, level)) for level in levels])


def _draw(codes: np.ndarray, quotas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    drawn = [rng.choice(np.flatnonzero(codes == code), int(quota), replace=False) for code, quota in enumerate(quotas)]
    return np.sort(np.concatenate(drawn))


def _stated_sample(codes: np.ndarray, limit: int, seed: int) -> np.ndarray:
    rows = stratified_sample(codes, limit, seed=seed)
    if len(rows) < (codes >= 0).sum():
        log.info("Using a seeded sample of %s of %s calls.", f"{len(rows):,}", f"{(codes >= 0).sum():,}")
    return rows


def _sample(space: Any, labels: Any, units: np.ndarray, limit: int, seed: int) -> tuple[Space, np.ndarray, np.ndarray]:
    """Keep the unlabelled calls too, since they are on the study's own map."""
    labels, codes = _checked(len(space), labels, limit)
    rows = _stated_sample(codes + 1, limit, seed)
    return as_space(space).subset(rows), labels[rows], units[rows]


def _table(runs: list[Row], task: Callable[..., list[Row]], arguments: list[Any], title: str) -> pd.DataFrame:
    results = run_tasks(task, arguments, title=title)
    return pd.DataFrame([run | row for run, rows in zip(runs, results, strict=True) for row in rows])


# The tasks


def _score(space: Any, labels: Any, units: np.ndarray, k: int) -> list[Row]:
    groups = units[:, 0] if (units[:, 0] != "").any() else None
    scores, across = neighbour_scores(space, labels, k=k), np.nan
    if groups is not None:
        with suppress(NotDefinedError):  # no label is shared by two groups
            across = neighbour_scores(space, labels, k=k, groups=groups).S
    chance = chance_level(scores, groups, within=list(units.T[1:])).mean()
    return [{"calls": len(space), "S": scores.S, "S_across": across, "chance": chance}]


def _map(calls: Space | Neighbours, settings: Settings, dimensions: int = 3) -> np.ndarray:
    return embed(calls, n_components=dimensions, **settings.model_dump(include={"n_neighbors", "min_dist", "seed"}))


def _both_spaces(space: Any, rows: np.ndarray, settings: Settings) -> dict[str, Any]:
    part = as_space(space).subset(rows)
    return {"original": part, "map": _map(part, settings)}


def _score_subset(space: Any, rows: np.ndarray, labels: Any, units: np.ndarray, settings: Settings) -> list[Row]:
    spaces = _both_spaces(space, rows, settings)
    return [{"space": name} | _score(one, labels, units, settings.k)[0] for name, one in spaces.items()]


def _score_types(space: Any, rows: np.ndarray, labels: np.ndarray, settings: Settings) -> list[Row]:
    spaces = _both_spaces(space, rows, settings)
    found = {name: neighbour_scores(one, labels, k=settings.k) for name, one in spaces.items()}
    return [
        {"space": name, "label": label, "calls": (labels == label).sum(), "P": share, "chance": scores.chance[label]}
        for name, scores in found.items()
        for label, share in scores.same_label.items()
    ]


def _score_map(
    neighbours: Neighbours, labels: Any, units: np.ndarray, settings: Settings, dimensions: int
) -> list[Row]:
    points = _map(neighbours, settings, dimensions)
    clusters = clustering.cluster(points, min_cluster_size=settings.min_cluster_size)
    found = {"clusters": clusters.count, "unassigned": 100 * clusters.unassigned}
    return [_score(points, labels, units, settings.k)[0] | found]


def _score_recipe(calls: Calls, labels: Any, units: np.ndarray) -> list[Row]:
    return _score(represent(calls), labels, units, calls.settings.k)
