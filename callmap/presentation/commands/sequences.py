"""`callmap sequences`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from callmap.presentation.commands import Changes, StudyFolder, parse_changes
from helpers.errors import NotDefinedError
from helpers.log import log

if TYPE_CHECKING:
    import pandas as pd

    from callmap.analysis.markov import Chain
    from callmap.study.sequences import Sequences

MOST_CHAINS = 30  # in sequences.json; transitions.csv has all


def _records(table: "pd.DataFrame") -> Any:
    return json.loads(table.to_json(orient="records"))


def _chain_record(chain: "Chain") -> dict[str, Any]:
    tables = {"types": chain.types.reset_index(), "runs": chain.runs, "gaps": chain.gaps.reset_index()}
    tables["phrases"] = chain.phrases().drop(columns="calls")
    try:
        order = chain.order
    except NotDefinedError:
        record: dict[str, Any] = {"p": None, "order": None}
    else:
        record = {"p": order.p, "order": order.best, "shuffles": order.shuffles}
        tables |= {"entropy": order.entropy.reset_index(), "prediction": order.prediction.reset_index()}
        tables["common"] = order.common
    return record | {name: _records(table) for name, table in tables.items()}


def _record(result: "Sequences") -> bytes:
    try:
        answers = _records(result.answers)
    except NotDefinedError:
        answers = []
    record = {
        "bout_gap_s": result.bouts.gap_s,
        "found_types": result.found_types,
        "labels_by_model": int(result.by_model.sum()),
        "notes": result.notes,
        "chains": {caller: _chain_record(chain) for caller, chain in list(result.chains.items())[:MOST_CHAINS]},
        "answer_s": result.answer_s,
        "answers": answers,
    }
    return json.dumps(record, indent=1).encode()


def sequences(
    study: StudyFolder,
    types: Annotated[bool, Option("--types", help="use the found types, even if there are labels")] = False,
    changes: Changes = None,
) -> None:
    """Find bouts, and what follows what in them."""
    from callmap import files
    from callmap.presentation import plots
    from callmap.presentation.report import render_report
    from callmap.presentation.report.sequences import section
    from callmap.settings import check_names
    from callmap.study import sequences as analysis
    from callmap.study.study import Study

    given = parse_changes(changes)
    check_names(given)
    opened = Study.open(study).vary(**given) if given else Study.open(study)
    result = analysis.sequences(opened, found_types=types or None)
    log.info("%s", result)
    bouts = result.bouts.table().drop(columns="first_call")
    if result.by_model.any():
        calls = result.bouts.events.query("call >= 0")
        bouts["by_model"] = calls.assign(marked=result.by_model[calls["call"]]).groupby("bout")["marked"].sum()
    contents = {
        "transitions.csv": files.csv_bytes(result.transitions),
        "bouts.csv": files.csv_bytes(bouts.reset_index()),
        "transitions.png": plots.transition_diagram(opened, result).png(200),
        "sequences.json": _record(result),
        "sequences.html": render_report(opened, only={"sequences": section(opened, result)}).encode(),
    }
    files.write_all_ours({opened.folder / name: content for name, content in contents.items()})
    log.info("Wrote %s. Open %s", ", ".join(contents), opened.folder / "sequences.html")
    if given:
        log.info("To keep a setting, and to use it in the report, give it to callmap run.")
