"""The plots of `helpers.plots`, given a study or a projection in place of arrays. Their options are described there."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from callmap.presentation.palette import given_by_model
from callmap.presentation.plots import style
from callmap.representation.calls import band, box_of
from callmap.study.study import Study
from helpers import features, plots, structure
from helpers.errors import CallmapError
from helpers.plots import layout, palette
from helpers.plots.calls import Calls
from helpers.plots.layout import Figure

MAX_DISTINCT_NUMBERS = 20  # a text column of numbers with more values than this is a scale
UNGROUPED = {"cluster": "unassigned", "found_type": "(no group)", "individual": "(no caller)"}


def calls_of(study: Any, *, sharp: bool = True) -> Calls:
    """Give a study's calls as sounds with the recording around them, or as the pictures that are analysed."""
    settings, durations_s = study.settings, study.calls["duration_s"].to_numpy()
    calls = Calls(study.clips, study.calls["label"].to_numpy(), given_by_model(study), durations_s=durations_s)
    if sharp:
        return replace(calls, limits_hz=(settings.fmin_hz, settings.fmax_hz), with_margin=study.clips.with_margin)
    return replace(calls, items=study.spectrograms, frequencies_hz=study.frequencies_hz, hop_s=settings.hop_s)


@style.styled
def call_title(study: Any, call: int) -> str:
    """Name a call by its row and label, and say if a model gave that."""
    return calls_of(study).title(call)


def spectrogram(study: Any, i: int, ax: Any = None) -> Figure:
    """Show a call as the analysis sees it, in the study's bands. To judge a call by eye, use `close_up`."""
    return plots.close_up(calls_of(study, sharp=False), i, ax=ax)


def close_up(study: Any, call: int, **options: Any) -> Figure:
    """Show a sharp spectrogram of a call, between dashed lines, with the sound around it."""
    return plots.close_up(calls_of(study), call, **options)


def call_grid(study: Any, calls: Any, titles: Any = None, *, sharp: bool = True, **options: Any) -> Figure:
    """Show rows of a study's calls."""
    return plots.call_grid(calls_of(study, sharp=sharp), calls, titles, **options)


def gallery(study: Any, indices: Any, titles: Any = None, *, sharp: bool = False, **options: Any) -> Figure:
    """Show some calls side by side, as the analysis sees them or, with `sharp=True`, as close-ups."""
    return plots.gallery(calls_of(study, sharp=sharp), indices, titles, **options)


def neighbours(study: Any, indices: Any, *, space: Any = None, sharp: bool = True, **options: Any) -> Figure:
    """Show some calls beside their nearest neighbours, by default in the original space."""
    space = study.space if space is None else space
    return plots.neighbours(calls_of(study, sharp=sharp), indices, space=space, **options)


def spot(study: Any, suspects: Any = None, **options: Any) -> Figure:
    """Show the most suspect calls beside their neighbours."""
    return plots.spot(calls_of(study), study.suspects if suspects is None else suspects, **options)


def subtypes(study: Any, found: Any, **options: Any) -> Figure:
    """Show random calls of each subtype of one label."""
    return plots.subtypes(calls_of(study), found, **options)


def pitch(study: Any, indices: Any, *, ax: Any = None) -> Figure:
    """Draw the pitch that `study.features` measures over the spectrograms of some calls."""
    settings, calls = study.vary(distance="features", features_file=None).settings, calls_of(study)
    ranges: Any = {"band_hz": band(settings), "f0_range_hz": (settings.f0_min_hz, settings.f0_max_hz)}
    boxes_hz = {call: box_of(study.clips.boxes_hz[call], settings) for call in indices}
    contours = {call: features.pitch(*calls[call], **ranges, box_hz=box) for call, box in boxes_hz.items()}
    figure = plots.pitch(calls, contours, ax=ax)
    layout.title(figure, f"Pitch, sought between {settings.f0_min_hz:,.0f} and {settings.f0_max_hz:,.0f} Hz")
    return figure


def _column(study: Study, name: str) -> pd.Series:
    if name in ("cluster", "found_type"):
        return pd.Series((study.clusters if name == "cluster" else study.types).labels, name=name)
    table = study.calls if name in study.calls else study.table()
    if name not in table:
        raise CallmapError(f"There is no column {name!r} to colour by. Choose from: {', '.join(table)}.")
    numbers = pd.to_numeric(table[name], errors="coerce")
    is_scale = numbers.nunique() > MAX_DISTINCT_NUMBERS and numbers.count() >= (table[name] != "").sum()
    return numbers if is_scale and name != "individual" and not name.endswith("label") else table[name]


def call_map(
    study: Study, colour_by: Any = "label", *, dimensions: int = 2, points: Any = None, **options: Any
) -> Figure:
    """Draw the calls on the study's map, coloured by a column of `study.table()` or by a value for each call."""
    values = _column(study, colour_by) if isinstance(colour_by, str) else colour_by
    if np.array_equal(values, study.labels):
        options.setdefault("by_model", study.by_model)
    elif getattr(values, "name", None) in UNGROUPED:
        options |= {"colours": palette.colours(values, palette=palette.OTHER_PALETTE), "empty": UNGROUPED[values.name]}
    return plots.call_map(study.embedding(dimensions) if points is None else points, values, **options)


def cluster(study: Study, clusters: Any = None, *, ax: Any = None) -> Figure:
    """Show the 2D map coloured by cluster."""
    return plots.cluster(study.embedding(2), clusters or study.clusters, ax=ax)


def projection(study: Study, points: Any, **options: Any) -> Figure:
    """Mark new calls on the study's map of as many dimensions."""
    known = study.embedding(np.shape(points)[1])
    return plots.projection(known, study.labels, points, by_model=study.by_model, **options)


def sample_maps(study: Study, indices: Any, maps: Any, labels: Any = None, *, ax: Any = None) -> Figure:
    """Show 2D maps of some rows of `study.calls` side by side."""
    labels = study.labels[indices] if labels is None else np.asarray(labels)
    return plots.sample_maps(maps, labels, by_model=study.by_model[indices] & (labels == study.labels[indices]), ax=ax)


def within_between(study: Study, distances: Any, *, ax: Any = None) -> Figure:
    """Show distances within and between labels, in the study's colours."""
    return plots.within_between(distances, ax=ax)


def silhouettes(study: Study, found: Any, labels: Any = None, *, ax: Any = None) -> Figure:
    """Show every call's silhouette, by default under the study's labels."""
    return plots.silhouettes(found, study.labels if labels is None else labels, ax=ax)


def classify(study: Study, votes: Any, *, ax: Any = None) -> Figure:
    """Show how many new calls were given each label, in the study's colours."""
    return plots.classify(votes, ax=ax)


def acoustic_features(study: Study, table: Any = None, labels: Any = None, *, ax: Any = None) -> Figure:
    """Show features by label; `table` is indexed by rows of `study.calls`."""
    table = study.features[list(features.MAP_COLUMNS)] if table is None else table
    return plots.acoustic_features(table, study.labels[table.index] if labels is None else labels, ax=ax)


def neighbourhood_graph(study: Study, graph: Any, examples: Any = None, **options: Any) -> Figure:
    """Draw the graph of labels, by default with the typical call of each."""
    if examples is None:
        examples = structure.typical_calls(study.space, study.labels, seed=study.settings.seed)
        if not set(graph.positions.index) <= set(examples):  # a graph of labels that a review has since replaced
            examples = structure.typical_calls(study.space, study.source_labels, seed=study.settings.seed) | examples
    return plots.neighbourhood_graph(graph, calls_of(study), examples, **options)


def latent_shapes(study: Study, result: Any, *, distances: bool = True) -> Figure:
    """Show each label's shape at its median duration, and then the distances between the shapes."""
    durations_s = {label: study.calls["duration_s"].iloc[result.rows[label]].median() for label in result.fits}
    axes = {"durations_s": durations_s, "frequencies_hz": result.frequencies_hz}
    return plots.latent_shapes(result.fits, distances=result.distances if distances else None, **axes)
