"""HDBSCAN's clusters, and how they compare with the labels."""

from functools import partial

import numpy as np
import pandas as pd

from callmap.presentation import plots
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.study.study import Study
from helpers import clustering, structure

TITLE = "Which dense patches does the map have?"
LINK = "Clusters"
EXAMPLES = 10


def build(study: Study) -> Section:
    """Show the clusters with a central call of the largest, and compare them with the labels."""
    found = study.clusters
    facts = {"clusters": found, "density_neighbours": min(found.min_cluster_size, clustering.MAX_DENSITY_NEIGHBOURS)}
    if not found.count:
        return Section(facts)
    sizes = pd.Series(found.assignments[found.assignments >= 0]).value_counts().head(EXAMPLES)
    largest = np.where(np.isin(found.assignments, sizes.index), found.labels, "")
    typical = structure.typical_calls(study.map_space, largest, seed=study.settings.seed)
    calls = [typical[str(number)] for number in sizes.index]
    titles = [f"cluster {number} ({size:,} calls)" for number, size in sizes.items()]
    facts |= {
        "examples": calls,
        "titles": titles,
        "agreement": attempt(clustering.agreement, found.assignments, labelling(study).headline),
        "one_caller_clusters": attempt(_count_of_one_caller, study),
    }
    figures = {
        "clusters": partial(plots.cluster, study),
        "cluster-calls": partial(plots.gallery, study, calls, titles, columns=5, sharp=True),
    }
    if facts["agreement"]:
        counts = clustering.composition(found.assignments, study.labels)
        figures["cluster-labels"] = partial(plots.composition, counts, note=labelling(study).caveat)
    return Section(facts, figures)


def _count_of_one_caller(study: Study) -> int:
    counts = clustering.composition(study.clusters.assignments, study.callers)
    counts = counts.drop(index=clustering.UNASSIGNED, errors="ignore")
    known = counts.drop(columns="", errors="ignore")
    return int((known.max(axis=1) >= 0.8 * counts.sum(axis=1)).sum()) if known.shape[1] > 1 else 0
