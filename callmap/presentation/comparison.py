"""The files of a comparison, as the command and the pages write them."""

import hashlib
import json
import re
from typing import Any

from callmap import files
from callmap.presentation import plots
from callmap.study.study import Study
from callmap.study.verdict import Comparison

RECORDED = (
    "by design control crossed_units nested_units shuffled p smallest_p effect_size accuracy chance left_out "
    "independent beecher_bits sentence trait_sentence notes asked"
)


def file_stem(by: str) -> str:
    """Name a comparison's files. A column whose name is not safe in a file name gets a mark that keeps it apart."""
    safe = re.sub(r'[\\/:*?"<>|\x00-\x1f]|-(?=traits$)', "_", by)[:50]
    mark = "" if safe == by else "-" + hashlib.sha256(by.encode()).hexdigest()[:6]
    return f"compare-{safe}{mark}"


def comparison_files(study: Study, found: Comparison) -> dict[str, bytes]:
    """Give a comparison's record, its table of traits and its two figures, by file name. Nothing is written."""
    stem = file_stem(found.by)
    return {
        f"{stem}.json": json.dumps(_record(found), indent=2, allow_nan=False).encode(),
        f"{stem}.png": plots.compare(study, found).png(200),
        f"{stem}-traits.csv": files.csv_bytes(found.traits),
        f"{stem}-traits.png": plots.traits(study, found).png(200),
    }


def _record(found: Comparison) -> dict[str, Any]:
    uses = found.repertoires
    return {name: getattr(found, name) for name in RECORDED.split()} | {
        "read_as": found.variable.kind,
        "can_answer": found.test.can_answer,
        "arrangements": len(found.test.statistics),
        "exact": found.test.exact,
        "groups": found.groups.to_dict("index"),
        "confusion": None if found.confusion is None else found.confusion.to_dict("index"),
        "background": found.background and {"p": found.background.p, "accuracy": found.background.accuracy},
        "repertoires": uses
        and {"p": uses.test.p, "smallest_p": uses.test.smallest_p, "shared": uses.shared, "private": uses.private}
        | {name: getattr(uses, name).to_dict() for name in ("use", "users", "p_by_type")},
    }
