"""Placing new calls on a study's map, and classifying them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from callmap import files
from callmap.analysis.classifier import JUNK, Classifier
from callmap.columns import MAP_COLUMNS, SEAL
from callmap.input.authorship import prediction_seals
from callmap.input.export import export_annotations
from callmap.input.skipped import write_skipped
from callmap.representation.calls import Calls
from callmap.representation.coordinates import Axes
from callmap.representation.distances import represent
from callmap.settings import Settings
from callmap.study.calls import CallSet
from callmap.study.pipeline import Audible
from helpers import embedding, hybrids
from helpers.parallel import as_task, progress_bar
from helpers.spaces import Neighbours, Space

BATCH_CALLS = 1000  # whose spectrograms are held at once


@dataclass(frozen=True, repr=False)
class Projection(Audible):
    """New calls as a study sees them. Like a study, it can be handed to `plots.gallery` and `listen`.

    Attributes
    ----------
    calls : DataFrame
        A row per new call: its own columns, its place on both maps, the classifier's `predicted_label`, `confidence`
        and `not_a_call`, the `tie` and `share_<label>` of the paper's vote, and `unfamiliar`.
    skipped : DataFrame
        `filename` and `reason` for each row that could not be placed.
    neighbours, voters : Neighbours
        Each new call's nearest calls of the study, in the original space, and its nearest labelled ones.
    """

    calls: pd.DataFrame
    skipped: pd.DataFrame
    neighbours: Neighbours
    voters: Neighbours
    notes: list[str]
    _calls: Calls

    @property
    def settings(self) -> Settings:
        """What the new calls were measured with."""
        return self._calls.settings

    def __repr__(self) -> str:
        return f"<Projection of {len(self.calls):,} calls, {self.calls['unfamiliar'].sum():,} of them unfamiliar>"

    def save(self, out: str | Path, *, to: Literal["raven", "audacity"] | None = None) -> list[Path]:
        """Write `calls` as CSV and, beside it, what was skipped. No file that was edited is replaced.

        Parameters
        ----------
        out : str or Path
        to : {"raven", "audacity"}, optional
            Also write each recording's predictions there as annotations, with their confidence.

        Returns
        -------
        list of Path
            The annotation files.
        """
        out = Path(out)
        files.write_ours(out, files.csv_bytes(self.calls), writer="project")
        write_skipped(out, self.skipped, writer="project")
        predicted = self.calls.assign(label=self.calls["predicted_label"], labelled_by="model")
        return export_annotations(predicted, out.parent, kind=to) if to and len(predicted) else []


@dataclass(frozen=True)
class Reference:
    """What new calls are placed among: a study's calls, with (calls,) `ids` and `labels`, and `maps` by dimensions."""

    calls: Calls
    space: Space
    ids: np.ndarray
    labels: np.ndarray
    maps: dict[int, np.ndarray]
    axes: Axes
    classifier: Classifier


def _place(reference: Reference, new: Calls) -> tuple[pd.DataFrame, Neighbours, Neighbours]:
    """Give the results for a batch of new calls, with their neighbours and voters. None depends on the others."""
    settings, n_known = new.settings, len(reference.space)
    space = reference.space.joined(represent(new, fitted_to=reference.calls)) if len(new) else reference.space
    added = np.arange(n_known, len(space))
    known = np.arange(len(space)) < n_known
    labelled = np.pad(reference.labels != "", (0, len(new)))
    neighbours = space.neighbours(min(settings.n_neighbors, n_known), rows=added, among=known)
    voters = space.neighbours(settings.k, rows=added, among=labelled)

    results: dict[str, Any] = {}
    for dimensions, columns in MAP_COLUMNS.items():
        results |= zip(columns, embedding.place(neighbours, reference.maps[dimensions]).T, strict=True)
    results |= hybrids.classify(voters, reference.labels, min_confidence=settings.min_confidence)
    labels, confidence = reference.classifier.predict(space, added, reference.axes.place_each(space, added))
    labels[confidence < settings.min_confidence] = ""
    junk = labels == JUNK
    results |= {"predicted_label": np.where(junk, "", labels), "confidence": confidence, "not_a_call": junk}
    results["unfamiliar"] = hybrids.unfamiliar(neighbours.distances, reference.space.neighbours(settings.k).distances)
    results["nearest_id"] = reference.ids[neighbours.indices[:, 0]]
    return pd.DataFrame(results), neighbours, voters


def project(reference: Reference, rows: CallSet, new: Calls) -> Projection:
    """Place and classify the `new` calls, which are those of `rows`, a batch at a time."""
    batches = np.split(np.arange(len(new)), range(BATCH_CALLS, len(new), BATCH_CALLS))
    placed = (as_task(_place, reference, new.take(batch)) for batch in progress_bar(batches, "Classifying calls"))
    tables, *nearest = zip(*placed, strict=True)
    neighbours, voters = (
        Neighbours(np.vstack([part.indices for part in parts]), np.vstack([part.distances for part in parts]))
        for parts in nearest
    )
    results = pd.concat(tables, ignore_index=True)
    calls = rows.calls.drop(columns="other_hashes").rename(columns={name: f"{name}_source" for name in results})
    calls = calls.join(results)
    calls[SEAL] = prediction_seals(calls)
    return Projection(calls, rows.skipped, neighbours, voters, rows.notes, new)
