"""The spectrogram plots of `helpers.plots`, for a study or a projection. Their options are described there."""

from dataclasses import replace
from typing import Any

from callmap.presentation.plots import style
from callmap.representation.calls import band, box_of
from helpers import features
from helpers.plots import calls as grids
from helpers.plots import clustering, hybrids, layout
from helpers.plots.calls import Calls, frequency_ticks  # noqa: F401


def calls_of(study: Any, *, sharp: bool = True) -> Calls:
    """Give a study's calls as sounds with the recording around them, or as the pictures that are analysed."""
    settings = study.settings
    calls = Calls(
        study.clips,
        study.calls["label"].to_numpy(),
        style.given_by_model(study),
        durations_s=study.calls["duration_s"].to_numpy(),
    )
    if sharp:
        return replace(calls, limits_hz=(settings.fmin_hz, settings.fmax_hz), with_margin=study.clips.with_margin)
    return replace(calls, items=study.spectrograms, frequencies_hz=study.frequencies_hz, hop_s=settings.hop_s)


@style.styled
def call_title(study: Any, call: int) -> str:
    """Name a call by its row and label, and say if a model gave that."""
    return calls_of(study).title(call)


@style.styled
def spectrogram(study: Any, i: int, ax: Any = None) -> layout.Figure:
    """Show a call as the analysis sees it, in the study's bands. To judge a call by eye, use `close_up`."""
    return grids.close_up(calls_of(study, sharp=False), i, ax=ax)


@style.styled
def close_up(study: Any, call: int, **options: Any) -> layout.Figure:
    """Show a sharp spectrogram of a call, between dashed lines, with the sound around it."""
    return grids.close_up(calls_of(study), call, **options)


@style.styled
def call_grid(study: Any, calls: Any, titles: Any = None, *, sharp: bool = True, **options: Any) -> layout.Figure:
    """Show rows of a study's calls."""
    return grids.call_grid(calls_of(study, sharp=sharp), calls, titles, **options)


@style.styled
def gallery(study: Any, indices: Any, titles: Any = None, *, sharp: bool = False, **options: Any) -> layout.Figure:
    """Show some calls side by side, as the analysis sees them or, with `sharp=True`, as close-ups."""
    return grids.gallery(calls_of(study, sharp=sharp), indices, titles, **options)


@style.styled
def neighbours(study: Any, indices: Any, *, space: Any = None, sharp: bool = True, **options: Any) -> layout.Figure:
    """Show some calls beside their nearest neighbours, by default in the original space."""
    space = study.space if space is None else space
    return grids.neighbours(calls_of(study, sharp=sharp), indices, space=space, **options)


@style.styled
def label_examples(study: Any, labels: Any = None, **options: Any) -> layout.Figure:
    """Show calls of each label."""
    return grids.label_examples(calls_of(study), study.labels if labels is None else labels, **options)


@style.styled
def spot(study: Any, suspects: Any = None, **options: Any) -> layout.Figure:
    """Show the most suspect calls beside their neighbours."""
    return hybrids.spot(calls_of(study), study.suspects if suspects is None else suspects, **options)


@style.styled
def cluster_examples(study: Any, clusters: Any = None, **options: Any) -> layout.Figure:
    """Show random calls of the largest clusters."""
    return clustering.cluster_examples(calls_of(study), clusters or study.clusters, **options)


@style.styled
def subtypes(study: Any, found: Any, **options: Any) -> layout.Figure:
    """Show random calls of each subtype of one label."""
    return clustering.subtypes(calls_of(study), found, **options)


@style.styled
def pitch(study: Any, indices: Any, *, ax: Any = None) -> layout.Figure:
    """Draw the pitch that `study.features` measures over the spectrograms of some calls."""
    from helpers.plots.features import pitch

    settings, calls = study.vary(distance="features", features_file=None).settings, calls_of(study)
    ranges = {"band_hz": band(settings), "f0_range_hz": (settings.f0_min_hz, settings.f0_max_hz)}
    boxes_hz = {call: box_of(study.clips.boxes_hz[call], settings) for call in indices}
    figure = pitch(
        calls, {call: features.pitch(*calls[call], **ranges, box_hz=boxes_hz[call]) for call in indices}, ax=ax
    )
    layout.title(figure, f"Pitch, sought between {settings.f0_min_hz:,.0f} and {settings.f0_max_hz:,.0f} Hz")
    return figure
