"""The catalogue: the groups that were found without labels, and what lies between them."""

from functools import partial
from typing import Any

import pandas as pd

from callmap.analysis import inventory
from callmap.analysis.types import Types, branches
from callmap.presentation import plots
from callmap.presentation.report.parts import Section, attempt, labelling
from callmap.study.catalogue import catalogue, hash_order
from callmap.study.study import Study
from helpers import clustering
from helpers.plots import palette

TITLE = "Groups to listen to"
LINK = "Groups"
FULL_ENTRIES = 24  # smaller groups get one typical and one borderline call, which keeps the page small
NAMED = 0.5  # the share of a group's labelled calls that a label needs, to be written beside it


def build(study: Study) -> Section | None:
    """Show every group with its calls, then their tree and, where no gap parts them, calls from end to end."""
    types = study.types
    if not types.count:
        return None
    table = catalogue(study)
    curves = [inventory.accumulation(types.labels), attempt(inventory.accumulation, types.labels, study.callers)]
    curves = [curve for curve in curves if isinstance(curve, pd.Series)]
    facts: dict[str, Any] = {
        "types": types,
        "directions": inventory.main_directions(study.space, hash_order(study)) if types.parted == 1 else [],
        "entries": [_entry(study, types, number) | row for number, row in table.to_dict("index").items()],
        "type_colours": palette.colours(types.labels, palette=palette.OTHER_PALETTE),
        "borders": list(zip(branches(types.tree), types.borders.itertuples(), strict=True)),
        "climbing": [curve.index.name for curve in curves if inventory.still_climbing(curve)],
        "agreement": attempt(clustering.agreement, types.assignments, labelling(study).headline),
    }
    figures = {
        "type-calls": partial(plots.type_examples, study),
        "type-tree": partial(plots.type_tree, types, table["label"].where(table["label_share"] > NAMED, "")),
        "type-accumulation": partial(plots.accumulation, *curves),
    }
    if facts["directions"]:
        figures["continuum"] = partial(plots.continuum, study, facts["directions"])
    if facts["agreement"]:
        counts = clustering.composition(types.assignments, labelling(study).headline)
        figures["type-labels"] = partial(plots.composition, counts, groups="group")
    return Section(facts, figures)


def _entry(study: Study, types: Types, number: Any) -> dict[Any, Any]:
    full = number < FULL_ENTRIES
    typical = inventory.typical(types, number, n=3 if full else 1, callers=study.callers)
    borderline = [call for call in inventory.borderline(types, number, n=2 if full else 1) if call not in typical]
    titles = ["typical"] * len(typical) + [f"borderline ({types.membership[call]:.1f})" for call in borderline]
    return {"number": number, "examples": typical + borderline, "titles": titles, "set": types.sets[typical[0]] + 1}
