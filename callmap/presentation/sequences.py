"""The files that `callmap sequences` writes, and the pages offer for download."""

import json
from typing import Any

import pandas as pd

from callmap import files
from callmap.analysis.markov import Chain
from callmap.presentation import plots
from callmap.presentation.report import render_report
from callmap.presentation.report.parts import attempt
from callmap.presentation.report.sequences import section
from callmap.study.sequences import Sequences
from callmap.study.study import Study
from helpers.errors import NotDefinedError

MOST_CHAINS = 30  # in sequences.json; transitions.csv has all


def _records(table: pd.DataFrame) -> Any:
    return json.loads(table.to_json(orient="records"))


def _chain_record(chain: Chain) -> dict[str, Any]:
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


def _record(result: Sequences) -> bytes:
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


def sequence_files(study: Study, result: Sequences) -> dict[str, bytes]:
    """Give the contents of each file, by name."""
    bouts = result.bouts.table().drop(columns="first_call")
    if result.by_model.any():
        calls = result.bouts.events.query("call >= 0")
        bouts["by_model"] = calls.assign(marked=result.by_model[calls["call"]]).groupby("bout")["marked"].sum()
    contents = {
        "transitions.csv": files.csv_bytes(result.transitions),
        "bouts.csv": files.csv_bytes(bouts.reset_index()),
        "sequences.json": _record(result),
        "sequences.html": render_report(study, only={"sequences": section(study, result)}).encode(),
    }
    diagram = attempt(plots.transition_diagram, study, result)
    return contents | ({"transitions.png": diagram.png(200)} if diagram else {})
