"""Whose calls neighbour whose, under the current labels."""

from functools import partial
from typing import Any

from callmap.presentation import plots
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.presentation.report.scores import scores_across
from callmap.study.study import Study
from helpers import evaluation

TITLE = "Which labels are confused?"
LINK = "Matrices"
MOST_PAIRED = 24  # with more labels, each matrix needs a page of its own


def build(study: Study) -> Section | None:
    """Count neighbours across callers or the like, where possible, and among all calls."""
    scores = attempt(evaluation.neighbour_scores, study.space, study.labels, k=study.settings.k)
    if not scores:
        return None  # the scores' section says why
    draw = partial(plots.neighbour_scores, note=labelling(study).caveat)
    figures: dict[str, Any] = {"matrices": partial(draw, {"Among all calls": scores})}
    noun, across = scores_across(study, study.labels)
    if across:
        figures = {"matrices-across": partial(draw, {f"Across {noun}": across})} | figures
    else:
        figures["matrices-map"] = lambda **options: draw(
            {"On the 3D map": evaluation.neighbour_scores(study.map_space, study.labels, k=study.settings.k)}, **options
        )
    if len(scores.P) > MOST_PAIRED:
        shown = {"": "P", "-normalised": "P_norm"}
        figures = {name + end: partial(figures[name], show=[shown[end]]) for name in figures for end in shown}
    return Section({"main": list(figures)[: len(figures) // 2], "others": list(figures)[len(figures) // 2 :]}, figures)
