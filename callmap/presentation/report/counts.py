"""The current labels: how many calls have each, and who gave it."""

import pandas as pd

from callmap.analysis.spreading import blind_check
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.study.study import Study

TITLE = "The labels"
LINK = "Labels"


def build(study: Study) -> Section | None:
    """Count each label's calls and callers."""
    given = labelling(study)
    if not given.labelled and not given.changed and not study.reviews.not_a_call.any():
        return None
    by_model = study.by_model
    by_person = (study.labels != study.source_labels) & ~by_model & ~study.reviews.not_a_call
    calls = pd.DataFrame({"caller": study.callers, "person": by_person, "model": by_model}).replace(
        {"caller": {"": None}}
    )
    counts = calls.groupby(study.labels).agg(
        calls=("model", "size"), callers=("caller", "nunique"), person=("person", "sum"), model=("model", "sum")
    )
    order = [name for name in [*given.names, ""] if name in counts.index]
    blind = attempt(blind_check, study.reviews.applied, undone=study.reviews.undone)
    return Section({"counts": counts.loc[order], "blind": blind, "junk": int(study.reviews.not_a_call.sum())})
