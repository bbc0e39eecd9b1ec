"""The maps of `helpers.plots`, for a study. Their options are described there."""

from typing import Any

import numpy as np
import pandas as pd

from callmap.presentation.plots import style
from callmap.study.study import Study
from helpers.errors import CallmapError
from helpers.plots import clustering, layout, maps, palette

MAX_DISTINCT_NUMBERS = 20  # a text column of numbers with more values than this is a scale
UNGROUPED = {"cluster": "unassigned", "found_type": "(no group)", "individual": "(no caller)"}


def _column(study: Study, name: str) -> pd.Series:
    if name in ("cluster", "found_type"):
        return pd.Series((study.clusters if name == "cluster" else study.types).labels, name=name)
    table = study.calls if name in study.calls else study.table()
    if name not in table:
        raise CallmapError(f"There is no column {name!r} to colour by. Choose from: {', '.join(table)}.")
    numbers = pd.to_numeric(table[name], errors="coerce")
    is_scale = numbers.nunique() > MAX_DISTINCT_NUMBERS and numbers.count() >= (table[name] != "").sum()
    return numbers if is_scale and name != "individual" and not name.endswith("label") else table[name]


@style.styled
def call_map(
    study: Study, colour_by: Any = "label", *, dimensions: int = 2, points: Any = None, **options: Any
) -> layout.Figure:
    """Draw the calls on the study's map, coloured by a column of `study.table()` or by a value for each call."""
    values = _column(study, colour_by) if isinstance(colour_by, str) else colour_by
    if list(values) == list(study.labels):
        options.setdefault("by_model", study.by_model)
    elif getattr(values, "name", None) in UNGROUPED:
        options |= {"colours": palette.colours(values, palette=palette.OTHER_PALETTE), "empty": UNGROUPED[values.name]}
    return maps.call_map(study.embedding(dimensions) if points is None else points, values, **options)


@style.styled
def cluster(study: Study, clusters: Any = None, *, ax: Any = None) -> layout.Figure:
    """Show the 2D map coloured by cluster."""
    return clustering.cluster(study.embedding(2), clusters or study.clusters, ax=ax)


@style.styled
def projection(study: Study, points: Any, **options: Any) -> layout.Figure:
    """Mark new calls on the study's map of as many dimensions."""
    known = study.embedding(np.shape(points)[1])
    return maps.projection(known, study.labels, points, by_model=study.by_model, **options)


@style.styled
def sample_maps(study: Study, indices: Any, maps: Any, labels: Any = None, *, ax: Any = None) -> layout.Figure:
    """Show 2D maps of some rows of `study.calls` side by side."""
    from helpers.plots.maps import sample_maps

    labels = study.labels[indices] if labels is None else np.asarray(labels)
    return sample_maps(maps, labels, by_model=study.by_model[indices] & (labels == study.labels[indices]), ax=ax)
