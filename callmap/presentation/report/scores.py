"""How well the labels hold together, beside what duration and the background alone achieve."""

from functools import partial
from typing import Any

import pandas as pd

from callmap.analysis.confounds import following_recordings
from callmap.presentation import plots
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.study.backgrounds import background_score, background_warning
from callmap.study.study import Study
from helpers import evaluation
from helpers.headline import across, headline

TITLE = "Do the labels hold together?"
LINK = "Scores"


def build(study: Study) -> Section:
    """Give the headline score by label and beside its baselines, and the paper's other scores."""
    given, found = labelling(study), attempt(getattr, study, "headline")
    noun = "recording" if "recordings" in study.units else "day"
    following = following_recordings(study.labels, study.units.get(f"{noun}s", study.calls["filename"]))
    facts: dict[str, Any] = {"headline": found, "following": following, "followed": noun}
    if not found:
        return Section(facts)

    k, seed = study.settings.k, study.settings.seed
    durations = evaluation.duration_space(study.calls["duration_s"], seed=seed)
    baselines = {
        "The calls' sound": found,
        "Duration alone": headline(durations, given.headline, study.units, k=k, seed=seed),
        "Background alone": attempt(background_score, study),
    }
    among_all = evaluation.neighbour_scores(study.space, given.headline, k=k)
    scores = scores_across(study, given.headline)[1] or among_all
    units = iter(study.units.values())  # the largest first
    facts |= {
        "baselines": baselines,
        "background_warning": background_warning(baselines["Background alone"] or None),
        "scores": scores,
        "among_all": among_all,
        "chance": evaluation.chance_level(scores, next(units, None), within=list(units), seed=seed),
        "capped": sum(1 < (given.headline == label).sum() <= k for label in scores.P.index),
    }
    rows = [(name, bool(one.units), one.S, one.chance, one.low, one.high) for name, one in baselines.items() if one]
    table = pd.DataFrame(rows, columns=["space", "across", "S", "chance", "low", "high"])
    table = table.astype({"low": float, "high": float})
    note = "" if found.independent else "Not independent: these labels were given in callmap."
    return Section(facts, {"scores": partial(plots.baselines, table, group_name=found.across, note=note)})


def scores_across(study: Study, labels: Any) -> tuple[str, Any]:
    """Name the unit that the headline is across, and score `labels` so, or give something false if there is none."""
    noun, groups = across(study.units, labels)
    if groups is None or noun == "copies":
        return "", None
    return noun, attempt(evaluation.neighbour_scores, study.space, labels, k=study.settings.k, groups=groups)
