"""The graph of types, under the current labels."""

from functools import partial

from callmap.presentation import plots
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.presentation.report.scores import scores_across
from callmap.study.grouping import smaller_units
from callmap.study.study import Study
from helpers import evaluation, graph

TITLE = "Which labels resemble each other?"
LINK = "Graph"


def build(study: Study) -> Section | None:
    """Lay out the types, across callers if that loses none of them, and name the pairs that pass a test."""
    scores = attempt(evaluation.neighbour_scores, study.space, study.labels, k=study.settings.k)
    if not scores:
        return None  # the scores' section says why
    group_name, across = scores_across(study, study.labels)
    across_types = len(across.P) if across else 0
    drawn = across if across_types == len(scores.P) else scores
    tested = across if across_types >= max(2, len(scores.P) / 2) else scores
    (shuffled, groups), seed = study.groups, study.settings.seed
    types = graph.neighbourhood_graph(drawn, seed=seed)
    pairs = graph.related_types(tested, groups, within=smaller_units(study), seed=seed)
    facts = {
        "related": list(pairs[pairs["related"]].itertuples()),
        "drawn_across": drawn is across,
        "tested_across": tested is across,
        "untested": [name for name in scores.P.index if name not in tested.P.index],
        "group_name": group_name,
        "shuffled": shuffled,
    }
    draw = partial(plots.neighbourhood_graph, study, types, tested=pairs, note=labelling(study).caveat)
    return Section(facts, {"graph": draw})
