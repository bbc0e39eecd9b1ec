"""Whose calls neighbour whose, under the current labels."""

from functools import partial

from callmap.presentation import plots
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.presentation.report.scores import groups_of, scores_across
from callmap.study.study import Study
from helpers import evaluation

ORDER = 50
TITLE = "Which types are confused?"
LINK = "Matrices"


def build(study: Study) -> Section | None:
    """Set the original space beside the score across groups or, without groups, beside the map."""
    scores = attempt(evaluation.neighbour_scores, study.space, study.labels, k=study.settings.k)
    if not scores:
        return None  # the scores' section says why
    draw = partial(plots.neighbour_scores, note=labelling(study).caveat)
    figures = {"matrices": partial(draw, {"Original space": scores})}
    across = scores_across(study, study.labels)
    if across:
        figures = {"matrices-across": partial(draw, {f"Across {groups_of(study)[0]}": across})} | figures
    else:
        on_map = evaluation.neighbour_scores(study.map_space, study.labels, k=study.settings.k)
        figures["matrices-map"] = partial(draw, {"3D map": on_map})
    return Section({"names": list(figures)}, figures)
