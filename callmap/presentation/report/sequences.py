"""What follows what, where recordings hold several calls."""

from functools import partial
from typing import Any

from callmap.analysis.answers import SPELLS
from callmap.analysis.markov import SHUFFLED_TOGETHER
from callmap.presentation import plots
from callmap.presentation.phrases import Spans
from callmap.presentation.plots.syntax import type_colours
from callmap.presentation.report.parts import Section, attempt, sound
from callmap.study.sequences import Sequences, sequences, title_of
from callmap.study.study import Study
from callmap.study.timeline import in_recordings

TITLE = "What follows what?"
LINK = "Sequences"
PHRASES = 6


def build(study: Study) -> Section | None:
    """Find the sequences under the current labels, or else the found types."""
    if not in_recordings(study.calls).drop_duplicates(["filename", "onset_s"])["filename"].duplicated().any():
        return None
    return section(study, sequences(study))


def section(study: Study, result: Sequences) -> Section:
    """Lay out a result: the pooled callers, or else the first few."""
    figures: dict[str, Any] = {"bout-gaps": partial(plots.bout_gaps, result)}
    chains = []
    for number, caller in enumerate(result.main, 1):
        chain, suffix = result.chains[caller], f"-{number}" if len(result.main) > 1 else ""
        calls = chain.events.loc[chain.events["call"] >= 0].groupby("bout")["call"]
        variety = chain.events.groupby("bout")["label"].nunique()[calls.size().index]
        rich = calls.size()[variety >= variety.quantile(0.75, "higher")].sort_values()
        example = calls.get_group(rich.index[len(rich) // 2]).to_numpy()
        drawings = {
            "bout": partial(plots.bout, study, example, result),
            "bout-rows": partial(plots.bout_rows, study, result, caller),
            "transition-diagram": partial(plots.transition_diagram, study, result, caller),
            "transition-matrix": partial(plots.transition_matrix, result, caller),
            "sequence-order": partial(plots.sequence_order, result, caller),
            "run-lengths": partial(plots.run_lengths, result, caller),
            "transition-gaps": partial(plots.transition_gaps, study, result, caller),
        }
        figures |= {name + suffix: draw for name, draw in drawings.items()}
        order = attempt(getattr, chain, "order")
        phrases = chain.phrases(PHRASES).to_dict("records")
        facts = {"title": title_of(caller), "suffix": suffix, "order": order, "verdict": result.describe_order(caller)}
        facts["common"] = list(order.common.query("p <= 0.05").to_dict("records")) if order else []
        facts["bout_sound"] = partial(sound, Spans(study, [example]), 0)
        facts["phrases"] = [row | {"sound": partial(sound, Spans(study, [row["calls"]]), 0)} for row in phrases]
        chains.append(facts)
    answers = attempt(lambda: result.answers.sort_values(["p", "count"], ascending=[True, False]).to_dict("records"))
    page = {"result": result, "chains": chains, "answers": answers, "type_colours": type_colours(study, result)}
    return Section(page | {"spell_s": SPELLS[0] * result.answer_s, "together": SHUFFLED_TOGETHER}, figures)
