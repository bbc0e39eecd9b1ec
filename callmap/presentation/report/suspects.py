"""The labels that their neighbours dispute."""

from functools import partial

from callmap.presentation import plots
from callmap.presentation.report.parts import Section, labelling
from callmap.study.study import Study
from helpers import spotter

TITLE = "Which labels deserve a second listen?"
LINK = "Suspects"
SUSPECTS = 6


def build(study: Study) -> Section | None:
    """Show the most suspect calls beside their neighbours; list them all, and identical audio under two labels."""
    if len(labelling(study).names) < 2:
        return None  # the scores' section says why
    table = study.suspects
    outvoted = spotter.ranked(table).query("suspicion > 0.5")
    top = [
        {"call": study.calls.loc[row.Index], "vote": row, "calls": [row.Index, *spotter.evidence(table, row.Index)[:4]]}
        for row in outvoted.head(SUSPECTS).itertuples()
    ]
    copies = table.loc[table["duplicate_of"] >= 0, "duplicate_of"]
    pairs = sorted({(min(pair), max(pair)) for pair in copies.items()})
    facts = {
        "outvoted": len(outvoted),
        "suspects": top,
        "listed": list(study.calls.join(outvoted[["suspicion", "suggested_label"]], how="right").itertuples()),
        "duplicates": [[study.calls.loc[call] for call in pair] for pair in pairs],
        "voters": spotter.VOTERS,
    }
    return Section(facts, {"suspects": partial(plots.spot, study, n=len(top))} if top else {})
