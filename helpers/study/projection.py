"""Placing new calls on a study's map, and letting the study's labelled calls vote on them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from helpers.analysis import hybrids
from helpers.errors import CallmapError
from helpers.input.audio import Clips
from helpers.representation import embedding
from helpers.representation.distances import space_of
from helpers.representation.ragged import Ragged
from helpers.representation.spaces import Neighbours, Space, VectorSpace
from helpers.settings import READING, Settings
from helpers.study import steps
from helpers.study.calls import load_calls
from helpers.study.folder import as_source
from helpers.study.results import MAP_COLUMNS

if TYPE_CHECKING:
    from helpers.study.study import Study


@dataclass(frozen=True)
class Projection:
    """New calls as a study sees them. Like a study, it can be handed to `plots.gallery` and `listen`.

    Attributes
    ----------
    calls : a row per new call: its own columns, its place on both maps, `unfamiliar`, and `hybrids.classify`'s vote.
    skipped : `filename` and `reason` for each row that could not be placed.
    neighbours : each new call's nearest calls of the study, in original space; `voters` are the nearest labelled ones.
    spectrograms : (frames, bands) dB for each new call.
    """

    calls: pd.DataFrame
    skipped: pd.DataFrame
    neighbours: Neighbours
    voters: Neighbours
    spectrograms: Ragged
    frequencies_hz: np.ndarray
    settings: Settings
    notes: list[str]
    clips: Clips

    def audio(self, call: int) -> tuple[np.ndarray, float]:
        """Read one new call as (samples,) with its rate in Hz."""
        return self.clips[call]


def project(study: "Study", source: str | Path, audio: str | Path | None, changes: dict[str, Any]) -> Projection:
    """Do the work of `Study.project`."""
    if fixed := sorted(set(changes) - {*READING, "features_file", "k", "min_confidence"}):
        raise CallmapError(f"{fixed[0]} cannot be changed here: new calls are measured with the study's own settings.")
    if study.settings.features_file and not changes.get("features_file"):
        raise CallmapError("The study maps your own features. Give those of the new calls with features_file=FILE.")
    if changes.get("features_file") and not study.settings.features_file:
        raise CallmapError("The study was not made from a features_file, so new calls cannot be placed by one.")
    # How the study's table was laid out says nothing about the new one.
    inherited = ("missing", "channel", "time_expansion", "synthetic_calls", "long_clips")
    kept = {name: value for name, value in study.settings if name not in READING or name in inherited}
    settings = Settings.of(**kept | changes)
    assert settings.fmax_hz
    new = load_calls(as_source(source), Path(audio) if audio else None, settings).covering(settings.fmax_hz)
    calls, n_old = new.calls.drop(columns="other_hashes"), len(study.calls)
    spectrograms = Ragged(np.empty((0, len(study.frequencies_hz)), np.float32), np.zeros(1, np.int64))

    space = study.space
    if len(calls):
        spectrograms = Ragged.of(call for part in steps.spectrogram_parts(new, settings) for call in part)
        added: Space
        if settings.distance == "features":
            table = (steps.own_features if settings.features_file else steps.measure_features)(new, settings)
            added = VectorSpace(steps.standardised(table, study.feature_matrix), settings.metric)
        else:
            added = space_of(
                Ragged.of(c for part in steps.prepared_parts(spectrograms, settings) for c in part), settings
            )
        space = space.joined(added)
    rows = np.arange(n_old, len(space))
    known, labelled = np.arange(len(space)) < n_old, np.pad(study.labels != "", (0, len(calls)))
    neighbours = space.neighbours(min(settings.n_neighbors, n_old), rows=rows, among=known)
    voters = space.neighbours(settings.k, rows=rows, among=labelled)

    results: dict[str, Any] = {}
    for dimensions, columns in MAP_COLUMNS.items():
        results |= zip(columns, embedding.place(neighbours, study.embedding(dimensions)).T, strict=True)
    results |= hybrids.classify(voters, study.labels, min_confidence=settings.min_confidence)
    results["unfamiliar"] = hybrids.unfamiliar(neighbours.distances, study.space.neighbours(settings.k).distances)
    results["nearest_id"] = study.calls["id"].to_numpy()[neighbours.indices[:, 0]]
    calls = calls.rename(columns={name: f"{name}_source" for name in results}).assign(**results)
    return Projection(
        calls,
        new.skipped,
        neighbours,
        voters,
        spectrograms,
        study.frequencies_hz,
        settings,
        new.notes,
        new.clips(calls),
    )
