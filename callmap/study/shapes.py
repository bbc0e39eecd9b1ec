"""The latent shape of every call type in a study, and the distances between them."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from itertools import combinations
from textwrap import shorten
from typing import Any

import joblib
import numpy as np
import pandas as pd

from callmap.representation.store import restored
from callmap.study.cache import Cache
from callmap.study.study import Study
from helpers import shapes
from helpers.errors import CallmapError, NotDefinedError
from helpers.labels import encode_for
from helpers.log import log
from helpers.parallel import run_tasks
from helpers.shapes.fitting import MAX_BANDS

KEPT_FITS = 50  # in the cache; a lesson's quick fits must not push out the command's slow ones


@dataclass(frozen=True)
class LatentShapes:
    """A study's shapes, by label."""

    fits: dict[str, shapes.ShapeFit]
    rows: dict[str, np.ndarray]  # the calls behind each fit, as rows of `study.calls`
    distances: pd.DataFrame  # labels by labels, in dB; the diagonal is the distance between two halves of a type
    frequencies_hz: np.ndarray
    notes: list[str]  # what was left out or sampled, and why

    @property
    def warnings(self) -> list[str]:
        """Every fit's warnings, each after the labels that it applies to."""
        found: dict[str, list[str]] = {}
        for label, fit in self.fits.items():
            for warning in fit.warnings:
                found.setdefault(warning, []).append(repr(label))
        return [f"{', '.join(labels)}. {warning}" for warning, labels in found.items()]


def _choose(
    study: Study, names: list[str], codes: np.ndarray, max_calls: int, max_types: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Pick each label's calls, and say what that leaves out."""
    frames = study.spectrograms.lengths
    counts = np.bincount(codes[(codes >= 0) & (frames >= shapes.MIN_FRAMES)], minlength=len(names))
    commonest = np.argsort(-counts, kind="stable")[:max_types]
    rows, few, rare, sampled = {}, [], [], []
    notes = [f"Left out the calls with no label ({(codes < 0).sum():,})."] if -1 in codes else []
    for code, label in enumerate(names):
        if len(short := np.flatnonzero((codes == code) & (frames < shapes.MIN_FRAMES))):
            calls = study.calls.iloc[short]
            named = [f"#{i} ({name} at {onset:g} s)" for i, name, onset in calls[["filename", "onset_s"]].itertuples()]
            notes.append(
                f"Left out {len(short):,} of the {label!r} calls, with under {shapes.MIN_FRAMES} frames "
                f"(a shorter hop_s would keep them): {', '.join(named)}."
            )
        usable = np.flatnonzero((codes == code) & (frames >= shapes.MIN_FRAMES))
        if len(usable) < shapes.MIN_CALLS:
            few.append(f"{label!r} ({len(usable)})")
            continue
        if code not in commonest:
            rare.append(repr(label))
            continue
        if len(usable) > max_calls:
            sampled.append(f"{label!r} (of {len(usable):,})")
            usable = np.sort(np.random.default_rng(study.settings.seed).choice(usable, max_calls, replace=False))
        if long := (frames[usable] > shapes.MAX_FRAMES).sum():
            notes.append(f"{label!r}: long calls ({long:,}) were thinned to {shapes.MAX_FRAMES} evenly spaced frames.")
        rows[label] = usable
    for opening, listed in (
        (f"Left out, with fewer than the {shapes.MIN_CALLS} calls that a shape needs", few),
        (f"Left out, as not among the {max_types} commonest types", rare),
        (f"Fitted to a random {max_calls:,} calls each", sampled),
    ):
        notes += [f"{opening}: {', '.join(listed)}."] if listed else []
    return rows, notes


def _fit(cache: Cache, key: Any, calls: list[np.ndarray], options: dict[str, Any]) -> tuple[shapes.ShapeFit, float]:
    def compute() -> dict[str, np.ndarray]:
        floor = shapes.noise_floor(calls, seed=options["seed"])
        return {k: np.asarray(v) for k, v in (asdict(shapes.fit_shape(calls, **options)) | {"floor": floor}).items()}

    arrays = cache.arrays("shape", key, compute)
    floor = float(arrays.pop("floor"))
    return restored(shapes.ShapeFit, arrays), floor


def _forget_old_fits(cache: Cache, *, keep: int) -> None:
    with suppress(OSError):  # the study may be read-only
        newest_first = sorted(cache.folder.glob("shape-*.npz"), key=lambda path: -path.stat().st_mtime_ns)
        for path in newest_first[keep:]:
            path.unlink()


def latent_shapes(
    study: Study,
    *,
    labels: Sequence[str] | np.ndarray | None = None,
    iterations: int | None = None,
    resamples: int = 100,
    max_calls: int = 500,
    max_types: int = 100,
) -> LatentShapes:
    """Fit each call type's latent shape, and measure the distances between them. Fits are cached.

    Parameters
    ----------
    study : Study
    labels : (calls,) text, optional
        By default the reviewed ones, without any that a model gave. Calls labelled "" are left out.
    iterations, resamples : int
        As in `fit_shape`. `iterations=0` gives the quick estimate.
    max_calls, max_types : int
        The commonest `max_types` labels are fitted, each to a seeded sample of at most `max_calls`.

    Returns
    -------
    LatentShapes
    """
    names, codes = encode_for(len(study.calls), study.human_labels if labels is None else labels)
    for name, value, least in (("max_calls", max_calls, shapes.MIN_CALLS), ("max_types", max_types, 1)):
        if value < least:
            raise CallmapError(f"{name}={value} is impossible. Give {least} or more.")
    if not names:
        raise NotDefinedError("Shapes are fitted to call types, and no call has a label. Label some in the explorer.")
    coarser = len(study.frequencies_hz) > MAX_BANDS
    study = study.vary(n_bands=MAX_BANDS) if coarser else study
    rows, notes = _choose(study, names, codes, max_calls, max_types)
    if labels is None and study.by_model.any():
        notes.append(f"A label that a model gave counts as none here ({study.by_model.sum():,} calls).")
    notes += [f"Shapes use spectrograms of {MAX_BANDS} bands, the most they allow."] * coarser
    if not rows:
        raise NotDefinedError(shorten(" ".join(["No call type has enough calls for a shape.", *notes]), 1000))

    # Not the study's own cache, which starts afresh when any call changes: the other types' fits still hold.
    tasks, cache = [], Cache(study.folder / "cache" / "shapes")
    for chosen in rows.values():
        callers = [str(caller) for caller in study.callers[chosen]]
        options = {"callers": callers, "iterations": iterations, "resamples": resamples, "seed": study.settings.seed}
        calls = [np.array(study.spectrograms[i]) for i in chosen]
        tasks.append((cache, [calls, options], calls, options | {"progress": len(rows) == 1}))
    log.info("Fitting the shape of %d call %s.", len(rows), "type" if len(rows) == 1 else "types")
    # Chains spend much of their time in Python, where threads would only take turns.
    with nullcontext() if iterations == 0 else joblib.parallel_config(backend="loky"):
        fits, floors = zip(*run_tasks(_fit, tasks, title="Shapes"), strict=True)
    _forget_old_fits(cache, keep=max(KEPT_FITS, 2 * len(rows)))

    for (label, chosen), fit in zip(rows.items(), fits, strict=True):
        if iterations is None and not fit.iterations:
            notes.append(
                f"{label!r}: the Markov chains never agreed, so none of their draws are used. "
                "Its shape is the quick estimate, with a bootstrap band as usual."
            )
        fewer, more = (set(study.callers[chosen[group]]) - {""} for group in (fit.subgroup, ~fit.subgroup))
        if fewer and more and not fewer & more:
            notes.append(f"{label!r} falls into two groups of callers. The smaller is {', '.join(sorted(fewer))}.")
    distances = np.diag(floors)
    for a, b in combinations(range(len(fits)), 2):
        distances[a, b] = distances[b, a] = shapes.shape_distance(fits[a].field, fits[b].field)
    table = pd.DataFrame(distances, list(rows), list(rows))
    return LatentShapes(dict(zip(rows, fits, strict=True)), rows, table, study.frequencies_hz, notes)
