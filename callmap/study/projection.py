"""Placing new calls on a study's map, and letting the study's labelled calls vote on them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap.columns import MAP_COLUMNS, SEAL
from callmap.input.audio import Clips
from callmap.input.authorship import prediction_seals
from callmap.representation.calls import Calls, options_of
from callmap.representation.distances import represent
from callmap.settings import READING, LayoutSettings, Settings, check_names
from callmap.study.calls import CallSet, load_calls
from callmap.study.folder import as_source
from helpers import embedding, hybrids
from helpers.errors import CallmapError
from helpers.ragged import Ragged
from helpers.spaces import Neighbours, Space
from helpers.spectrograms import band_centres


@dataclass(frozen=True, repr=False)
class Projection:
    """New calls as a study sees them. Like a study, it can be handed to `plots.gallery` and `listen`.

    Attributes
    ----------
    calls : DataFrame
        A row per new call: its own columns, its place on both maps, `unfamiliar`, and `hybrids.classify`'s vote.
    skipped : DataFrame
        `filename` and `reason` for each row that could not be placed.
    neighbours, voters : Neighbours
        Each new call's nearest calls of the study, in the original space, and its nearest labelled ones.
    spectrograms : Ragged
        (frames, bands) in dB for each new call.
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

    def __repr__(self) -> str:
        return f"<Projection of {len(self.calls):,} calls, {self.calls['unfamiliar'].sum():,} of them unfamiliar>"

    def audio(self, call: int) -> tuple[np.ndarray, float]:
        """Read one new call as (samples,) with its rate in Hz."""
        return self.clips[call]


@dataclass(frozen=True)
class Reference:
    """What new calls are placed among: a study's calls, with (calls,) `ids` and `labels`, and `maps` by dimensions."""

    calls: Calls
    space: Space
    ids: np.ndarray
    labels: np.ndarray
    maps: dict[int, np.ndarray]


def settings_for_new_calls(settings: Settings, changes: dict[str, Any]) -> Settings:
    """Give a study's settings with `changes`, which may only say how to read the new calls and how to vote."""
    check_names(changes)
    fixed = sorted(set(changes) - {*READING, "features_file", "k", "min_confidence"})
    if fixed:
        raise CallmapError(f"{fixed[0]} cannot be changed here: new calls are measured with the study's own settings.")
    if settings.features_file and not changes.get("features_file"):
        raise CallmapError("The study maps your own features. Give those of the new calls with features_file=FILE.")
    if changes.get("features_file") and not settings.features_file:
        raise CallmapError("The study was not made from a features_file, so new calls cannot be placed by one.")
    return Settings.of(**settings.model_dump(exclude=set(LayoutSettings.model_fields)) | changes)


def read_new_calls(source: str | Path, audio: str | Path | None, settings: Settings) -> CallSet:
    """Read the calls to be projected. Here `min_confidence` is the vote's, and filters no rows."""
    reading = settings.model_copy(update={"min_confidence": 0.0})
    return load_calls(as_source(source), Path(audio) if audio else None, reading).covering(settings.fmax_hz or 0)


def project(reference: Reference, rows: CallSet, new: Calls) -> Projection:
    """Place and classify the `new` calls, which are those of `rows`."""
    settings, n_known = new.settings, len(reference.space)
    frequencies_hz = band_centres(**options_of(settings))
    space, spectrograms = reference.space, Ragged(np.empty((0, len(frequencies_hz)), np.float32), np.zeros(1, int))
    if len(new):
        space, spectrograms = space.joined(represent(new, fitted_to=reference.calls)), new.spectrograms
    added = np.arange(n_known, len(space))
    known = np.arange(len(space)) < n_known
    labelled = np.pad(reference.labels != "", (0, len(new)))
    neighbours = space.neighbours(min(settings.n_neighbors, n_known), rows=added, among=known)
    voters = space.neighbours(settings.k, rows=added, among=labelled)

    results: dict[str, Any] = {}
    for dimensions, columns in MAP_COLUMNS.items():
        results |= zip(columns, embedding.place(neighbours, reference.maps[dimensions]).T, strict=True)
    results |= hybrids.classify(voters, reference.labels, min_confidence=settings.min_confidence)
    results["unfamiliar"] = hybrids.unfamiliar(neighbours.distances, reference.space.neighbours(settings.k).distances)
    results["nearest_id"] = reference.ids[neighbours.indices[:, 0]]
    calls = rows.calls.drop(columns="other_hashes")
    calls = calls.rename(columns={name: f"{name}_source" for name in results}).assign(**results)
    calls[SEAL] = prediction_seals(calls)
    return Projection(
        calls, rows.skipped, neighbours, voters, spectrograms, frequencies_hz, settings, rows.notes, new.clips
    )
