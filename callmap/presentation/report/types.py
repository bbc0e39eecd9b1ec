"""The answer in words, and the catalogue: the types that were found without labels, and their borders."""

from functools import partial
from typing import Any

import pandas as pd

from callmap.analysis import inventory
from callmap.analysis.types import ENOUGH_CALLS, branches
from callmap.presentation import plots
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.study.catalogue import catalogue, hash_order
from callmap.study.study import Study
from helpers import clustering
from helpers.plots import palette

TITLE = "What types of call are there?"
LINK = "Types"
FULL_ENTRIES = 24  # rarer types get one typical and one borderline call, which keeps the page small
NAMED = 0.5  # the share of a type's labelled calls that a label needs, to be written beside it


def build(study: Study) -> Section | None:
    """Show every type with its calls, then their tree; or, for a continuum, calls along it."""
    types = study.types
    if (types.assignments < 0).all():
        return None
    facts: dict[str, Any] = {"types": types, "strays": int((types.assignments < 0).sum())}
    facts["few_calls"] = (types.assignments >= 0).sum() < ENOUGH_CALLS
    figures = {}
    if types.structure == "continuous":
        facts["directions"] = inventory.main_directions(study.space, hash_order(study))
        figures["continuum"] = partial(plots.continuum, study, facts["directions"])
    if types.count == 1:
        return Section(facts, figures)

    table = catalogue(study)
    curves = [inventory.accumulation(types.labels), attempt(inventory.accumulation, types.labels, study.callers)]
    curves = [curve for curve in curves if isinstance(curve, pd.Series)]
    facts |= {
        "entries": [_entry(study, number) | row for number, row in table.to_dict("index").items()],
        "type_colours": palette.colours(types.labels, palette=palette.OTHER_PALETTE),
        "borders": list(zip(branches(types.tree), types.borders.itertuples(), strict=True)),
        "verdicts": types.borders["verdict"].value_counts().to_dict(),
        "only": table["only"].value_counts().to_dict(),
        "climbing": [curve.index.name for curve in curves if inventory.still_climbing(curve)],
        "agreement": attempt(clustering.agreement, types.assignments, labelling(study).headline),
    }
    figures |= {
        "type-calls": partial(plots.type_examples, study),
        "type-tree": partial(plots.type_tree, types, table["label"].where(table["label_share"] > NAMED, "")),
        "type-accumulation": partial(plots.accumulation, *curves),
    }
    if facts["agreement"]:
        counts = clustering.composition(types.assignments, labelling(study).headline)
        figures["type-labels"] = partial(plots.composition, counts, groups="group")
    return Section(facts, figures)


def _entry(study: Study, number: Any) -> dict[Any, Any]:
    types, full = study.types, number < FULL_ENTRIES
    typical = inventory.typical(types, number, n=3 if full else 1, callers=study.callers)
    borderline = [call for call in inventory.borderline(types, number, n=2 if full else 1) if call not in typical]
    titles = ["typical"] * len(typical) + [f"borderline ({types.membership[call]:.1f})" for call in borderline]
    return {"number": number, "examples": typical + borderline, "titles": titles}
