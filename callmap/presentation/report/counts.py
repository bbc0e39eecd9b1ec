"""The current labels: how many calls have each, and who gave it."""

import pandas as pd

from callmap.presentation.plots import style
from callmap.presentation.report.parts import Section, labelling
from callmap.study.study import Study

ORDER = 35
TITLE = "The labels"
LINK = "Labels"


def build(study: Study) -> Section | None:
    """Count each label's calls and callers."""
    given = labelling(study)
    if not given.labelled and not given.changed and not study.reviews.not_a_call.any():
        return None
    by_model = style.given_by_model(study)
    by_person = (study.labels != study.source_labels) & ~by_model
    calls = pd.DataFrame({"caller": study.callers, "person": by_person, "model": by_model}).replace(
        {"caller": {"": None}}
    )
    counts = calls.groupby(study.labels).agg(
        calls=("model", "size"), callers=("caller", "nunique"), person=("person", "sum"), model=("model", "sum")
    )
    order = [name for name in [*given.names, ""] if name in counts.index]
    return Section({"counts": counts.loc[order], "junk": int(study.reviews.not_a_call.sum())})
