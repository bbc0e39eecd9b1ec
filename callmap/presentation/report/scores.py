"""How well the labels hold together, beside the baselines."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from callmap.presentation import plots
from callmap.presentation.report.parts import Absent, Section, attempt, labelling
from callmap.study.backgrounds import backgrounds
from callmap.study.grouping import smaller_units
from callmap.study.study import Study
from helpers import evaluation
from helpers.labels import encode
from helpers.spaces import VectorSpace

ORDER = 40
TITLE = "Do the labels hold together?"
LINK = "Scores"
BACKGROUND = "Background alone"


def build(study: Study) -> Section:
    """Score the headline labels and, if a review has changed them, the current ones beside them."""
    given, k, seed = labelling(study), study.settings.k, study.settings.seed
    group_name, groups = groups_of(study)
    scores = attempt(evaluation.neighbour_scores, study.space, given.headline, k=k)
    spaces = {"Original space": study.space, "3D map": study.map_space}
    facts: dict[str, Any] = {"scores": scores, "group_name": group_name, "has_groups": groups is not None}
    facts["current"] = {}
    if (study.labels != given.headline).any():
        current = {
            name: attempt(evaluation.neighbour_scores, space, study.labels, k=k) for name, space in spaces.items()
        }
        facts["current"] = current if all(current.values()) else {}
    if not scores:
        return Section(facts)

    within, across = smaller_units(study), scores_across(study, given.headline)
    options: dict[str, Any] = {"k": k, "groups": groups, "within": within, "seed": seed}
    table = evaluation.baselines(spaces, given.headline, study.calls["duration_s"], **options)
    background = attempt(_background, study, given.headline)
    if not isinstance(background, Absent):
        table = pd.concat([table, background], ignore_index=True)
    on_map = evaluation.neighbour_scores(study.map_space, given.headline, k=k)
    if given.independent:
        summaries = {"Original space": study.scores["original"], "3D map": study.scores["umap"]}
    else:
        summaries = {
            name: evaluation.summarise(space, given.headline, k=k, seed=seed) for name, space in spaces.items()
        }
    facts |= {
        "across": across,
        "chance": evaluation.chance_level(scores, groups, within=within, seed=seed),
        "chance_across": attempt(evaluation.chance_level, across, groups, within=within, seed=seed),
        "emptied": {name: one for name, one in zip(spaces, (scores, on_map), strict=True) if one.never_met},
        "background": background if isinstance(background, Absent) else next(background.itertuples()),
        "spaces": list(table["space"].unique()),
        "summaries": summaries,
        "resampled": "calls" if groups is None else group_name,
        "baselines": {(row.space, row.across): row for row in table.itertuples()},
        "no_interval": table.loc[table["space"] != BACKGROUND, "low"].isna().any(),
        "capped": sum(1 < (given.headline == label).sum() <= k for label in scores.P.index),
        "scored": int((given.headline != "").sum()),
    }
    note = "" if given.independent else "Not independent: these labels were given in callmap."
    return Section(facts, {"scores": partial(plots.baselines, table, group_name=group_name, note=note)})


def _background(study: Study, labels: np.ndarray) -> pd.DataFrame:
    """Give the rows of `baselines` for the sound around the calls, and the number of `calls` that they rest on."""
    rows, spectra = backgrounds(study, encode(labels)[1])
    # Equal spectra would otherwise be ranked by row, and tables are often sorted by label.
    spectra = spectra + np.random.default_rng(study.settings.seed).normal(0, 1e-3, spectra.shape)
    groups = study.groups[1]
    table = evaluation.score_table(
        VectorSpace(spectra),
        labels[rows],
        k=study.settings.k,
        groups=None if groups is None else groups[rows],
        within=[units[rows] for units in smaller_units(study)],
        seed=study.settings.seed,
    )
    return table.assign(space=BACKGROUND, calls=len(rows))


def groups_of(study: Study) -> tuple[str, Any]:
    """Give the plural name of what is scored across, and each call's group, or None."""
    name, groups = study.groups
    return f"values of {name}" if study.settings.group_column else name or "callers", groups


def scores_across(study: Study, labels: Any) -> Any:
    """Score `labels` with neighbours from other groups only, or tell why that cannot be done."""
    groups = study.groups[1]
    if groups is None:
        return Absent("It needs at least two known callers, or several recordings with many calls in each.")
    return attempt(evaluation.neighbour_scores, study.space, labels, k=study.settings.k, groups=groups)
