"""The latent shape of every call type in a study, and the distances between them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import pandas as pd

from helpers.analysis import shapes
from helpers.analysis.evaluation import encode_for
from helpers.analysis.shapes.fitting import MAX_BANDS
from helpers.errors import CallmapError
from helpers.parallel import log, run_tasks
from helpers.representation.spectrograms import SPECTROGRAM

if TYPE_CHECKING:
    from helpers.study.cache import Cache
    from helpers.study.study import Study

MAX_TYPES = 100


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
        """Every fit's warnings, each after its label."""
        return [f"{label!r}. {warning}" for label, fit in self.fits.items() for warning in fit.warnings]


def _choose(
    study: "Study", names: list[str], codes: np.ndarray, max_calls: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Pick each label's calls, and say what that leaves out."""
    frames = np.array([len(study.spectrograms[i]) for i in range(len(codes))])
    rows, sampled = {}, []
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
            notes.append(f"Left out {label!r}: a shape needs {shapes.MIN_CALLS} calls, and it has {len(usable)}.")
            continue
        if len(usable) > max_calls:
            sampled.append(f"{label!r} (of {len(usable):,})")
            usable = np.sort(np.random.default_rng(study.settings.seed).choice(usable, max_calls, replace=False))
        if long := (frames[usable] > shapes.MAX_FRAMES).sum():
            notes.append(f"{label!r}: long calls ({long:,}) were thinned to {shapes.MAX_FRAMES} evenly spaced frames.")
        rows[label] = usable
    if sampled:
        notes.append(f"Fitted to a random {max_calls:,} calls each: {', '.join(sampled)}.")
    return rows, notes


def _fit(cache: "Cache", key: Any, calls: list[np.ndarray], options: dict[str, Any]) -> tuple[shapes.ShapeFit, float]:
    def compute() -> dict[str, np.ndarray]:
        floor = shapes.noise_floor(calls, seed=options["seed"])
        return {k: np.asarray(v) for k, v in (asdict(shapes.fit_shape(calls, **options)) | {"floor": floor}).items()}

    parts = {name: array if array.ndim else array.item() for name, array in cache.arrays("shape", key, compute).items()}
    floor = parts.pop("floor")
    return shapes.ShapeFit(**parts), floor


def latent_shapes(
    study: "Study",
    *,
    labels: Sequence[str] | np.ndarray | None = None,
    iterations: int | None = None,
    resamples: int = 100,
    max_calls: int = 500,
) -> LatentShapes:
    """Fit every label with enough calls, to a seeded sample of `max_calls` if it has more. Fits are cached.

    `labels` holds one label a call, by default the reviewed ones; calls labelled "" are left out.
    `iterations` and `resamples` are those of `fit_shape`: `iterations=0` gives the quick estimate.
    """
    names, codes = encode_for(len(study.calls), study.labels if labels is None else labels)
    if max_calls < shapes.MIN_CALLS:
        raise CallmapError(f"max_calls={max_calls} is impossible. A shape needs at least {shapes.MIN_CALLS} calls.")
    if not names:
        raise CallmapError("Shapes are fitted to call types, and no call has a label. Label some with callmap review.")
    coarser = len(study.frequencies_hz) > MAX_BANDS
    study = study.vary(n_bands=MAX_BANDS) if coarser else study
    rows, notes = _choose(study, names, codes, max_calls)
    notes += [f"Shapes use spectrograms of {MAX_BANDS} bands, the most they allow."] * coarser
    if not rows:
        raise CallmapError(" ".join(["No call type has enough calls for a shape.", *notes[:10]]))
    if len(rows) > MAX_TYPES:
        raise CallmapError(
            f"{len(rows):,} labels have enough calls, and shapes can be compared for {MAX_TYPES}. "
            "Check that the labels are call types, or split the study."
        )

    tasks, settings = [], study.settings.model_dump(include={*SPECTROGRAM, "time_expansion"})
    for chosen in rows.values():
        callers = [str(caller) for caller in study.callers[chosen]]
        options = {"callers": callers, "iterations": iterations, "resamples": resamples, "seed": study.settings.seed}
        audio = study.calls[["samples_hash", "sample_rate_hz"]].iloc[chosen].to_numpy().tolist()
        calls = [np.array(study.spectrograms[i]) for i in chosen]
        key = [audio, settings, options]
        tasks.append((study.cache, key, calls, options | {"progress": len(rows) == 1}))
    log.info("Fitting the shape of %d call %s.", len(rows), "type" if len(rows) == 1 else "types")
    # Chains spend much of their time in Python, where threads would only take turns.
    with nullcontext() if iterations == 0 else joblib.parallel_config(backend="loky"):
        fits, floors = zip(*run_tasks(_fit, tasks, title="Shapes"), strict=True)

    for (label, chosen), fit in zip(rows.items(), fits, strict=True):
        fewer, more = (set(study.callers[chosen[group]]) - {""} for group in (fit.subgroup, ~fit.subgroup))
        if fewer and more and not fewer & more:
            notes.append(f"{label!r} falls into two groups of callers. The smaller is {', '.join(sorted(fewer))}.")
    distances = np.diag(floors)
    for a, b in combinations(range(len(fits)), 2):
        distances[a, b] = distances[b, a] = shapes.shape_distance(fits[a].field, fits[b].field)
    table = pd.DataFrame(distances, list(rows), list(rows))
    return LatentShapes(dict(zip(rows, fits, strict=True)), rows, table, study.frequencies_hz, notes)
