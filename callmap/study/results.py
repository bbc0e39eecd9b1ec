"""What goes into scores.json."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from callmap.analysis.types import Types
from callmap.settings import Settings
from helpers import clustering, evaluation
from helpers.errors import NotDefinedError
from helpers.headline import Headline, across
from helpers.labels import encode
from helpers.spaces import Space


def label_scores(
    spaces: Mapping[str, Space], labels: np.ndarray, callers: np.ndarray, units: Mapping[str, Any], settings: Settings
) -> Any:
    """Score one set of labels in each named space."""
    groups, scores = across(units, labels)[1], {}
    for name, space in spaces.items():
        found = evaluation.summarise(space, labels, k=settings.k, callers=callers, seed=settings.seed)
        found["S_across"] = None
        if groups is not None and found["S"] is not None:
            found["S_across"] = evaluation.neighbour_scores(space, labels, k=settings.k, groups=groups).S
        scores[name] = found
    return scores


def if_defined(compute: Callable[[], Any]) -> Any:
    """Give a part of scores.json, or None if these data do not allow it."""
    with suppress(NotDefinedError):
        return compute()
    return None


def only_renamed(labels: np.ndarray, source: np.ndarray) -> bool:
    """Tell whether `labels` sort the labelled calls just as the `source`'s do, and so owe nothing to the map."""
    pairs = {("", ""), *zip(labels[labels != ""], source[labels != ""], strict=True)}
    return len(pairs) == len({new for new, _ in pairs}) == len({old for _, old in pairs})


def headline_record(found: Headline) -> dict[str, Any]:
    """Give the headline score with its sentence."""
    return asdict(found) | {"few_labels": found.few_labels, "sentence": found.sentence}


def type_scores(types: Types, labels: np.ndarray) -> dict[str, Any]:
    """Describe the found groups, and their agreement with `labels`. The calls in none count as one more group."""
    from sklearn.metrics import adjusted_rand_score

    names, codes = encode(labels)
    agreement = adjusted_rand_score(codes[codes >= 0], types.assignments[codes >= 0]) if len(names) > 1 else None
    undecided = int((types.borders["verdict"] == "cannot tell").sum())
    found = {name: getattr(types, name) for name in ("count", "parted", "follows", "sentence", "structure", "sure")}
    return found | {"range": [types.parted, types.parted + undecided], "ARI": agreement}


def cluster_scores(clusters: clustering.Clusters, labels: np.ndarray) -> dict[str, Any]:
    """Describe HDBSCAN's clusters, and their agreement with `labels`."""
    agreement = if_defined(lambda: asdict(clustering.agreement(clusters.assignments, labels)))
    agreement = agreement or dict.fromkeys(("RI", "ARI", "RI_all", "ARI_all"))
    return agreement | {"count": clusters.count, "unassigned": clusters.unassigned}
