"""The other plots of `helpers.plots`, for a study. Their options are described there."""

from typing import Any

from callmap.presentation.plots import style
from callmap.presentation.plots.calls import calls_of
from callmap.study.study import Study
from helpers import features, plots, structure
from helpers.plots.layout import Figure


@style.styled
def within_between(study: Study, distances: Any, *, ax: Any = None) -> Figure:
    """Show distances within and between labels, in the study's colours."""
    return plots.within_between(distances, ax=ax)


@style.styled
def silhouettes(study: Study, found: Any, labels: Any = None, *, ax: Any = None) -> Figure:
    """Show every call's silhouette, by default under the study's labels."""
    return plots.silhouettes(found, study.labels if labels is None else labels, ax=ax)


@style.styled
def classify(study: Study, votes: Any, *, ax: Any = None) -> Figure:
    """Show how many new calls were given each label, in the study's colours."""
    return plots.classify(votes, ax=ax)


@style.styled
def acoustic_features(study: Study, table: Any = None, labels: Any = None, *, ax: Any = None) -> Figure:
    """Show features by label; `table` is indexed by rows of `study.calls`."""
    table = study.features[list(features.MAP_COLUMNS)] if table is None else table
    return plots.acoustic_features(table, study.labels[table.index] if labels is None else labels, ax=ax)


@style.styled
def neighbourhood_graph(study: Study, graph: Any, examples: Any = None, **options: Any) -> Figure:
    """Draw the graph of labels, by default with the typical call of each."""
    if examples is None:
        examples = structure.typical_calls(study.space, study.labels, seed=study.settings.seed)
        if not set(graph.positions.index) <= set(examples):  # a graph of labels that a review has since replaced
            examples = structure.typical_calls(study.space, study.source_labels, seed=study.settings.seed) | examples
    return plots.neighbourhood_graph(graph, calls_of(study), examples, **options)


@style.styled
def latent_shapes(study: Study, result: Any, *, distances: bool = True) -> Figure:
    """Show each label's shape at its median duration, and then the distances between the shapes."""
    durations_s = {label: study.calls["duration_s"].iloc[result.rows[label]].median() for label in result.fits}
    below = result.distances if distances else None
    return plots.latent_shapes(
        result.fits, durations_s=durations_s, frequencies_hz=result.frequencies_hz, distances=below
    )
