"""What lets every lesson run on any study, with or without labels."""

from typing import TYPE_CHECKING

import numpy as np

from helpers.analysis.evaluation import comparable_types
from helpers.errors import CallmapError

if TYPE_CHECKING:
    from helpers.study.study import Study

CIRCULAR = (
    "Labels would add an outside opinion: whether the types that people hear are those that the spectrograms show.\n"
    "Scores of stand-ins are circular, since they were cut from the very map that they are scored on.\n"
    "Follow the lesson for the method, and report none of these scores."
)


def labels_or_clusters(study: "Study") -> np.ndarray:
    """Give the source's labels, shape (calls,), or if they cannot be scored say so and give clusters in their place.

    There are always at least two classes. "" marks a call that belongs to none.
    """
    try:
        comparable_types(len(study.calls), study.source_labels)
    except CallmapError as reason:
        print(reason)
    else:
        return study.source_labels

    if study.clusters.count >= 2:
        print(f"For now the map's {study.clusters.count} clusters (lesson 04) stand in for labels.\n{CIRCULAR}")
        return np.array([f"cluster {name}" if name else "" for name in study.clusters.labels], dtype=object)
    print(f"The map has no clusters either, so for now its two halves stand in for labels.\n{CIRCULAR}")
    points = study.embedding(3)
    place = points[:, points.std(axis=0).argmax()].argsort().argsort()
    return np.where(place < len(place) / 2, "half 1", "half 2").astype(object)
