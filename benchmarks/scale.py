"""Whole runs on ever more synthetic calls, and how many true neighbours the approximate search finds.

scale.py [CALLS ...]; by default up to 500,000, which take a quarter of an hour to synthesise, and 11 GB of disk.
"""

import sys
import tempfile

import numpy as np
from common import CALLMAP, PAPER_CALLS, process_cost, recall

from callmap.input.examples import example_table
from helpers import Study

base = None
for n_calls in map(int, sys.argv[1:] or (PAPER_CALLS, 100_000, 500_000)):
    with tempfile.TemporaryDirectory() as folder:
        table = example_table("synthetic", synthetic_calls=n_calls)
        cost = process_cost(*CALLMAP, "run", table, "--out", folder)
        base = base or cost
        study = Study.open(folder)
        assert study.calls["samples_hash"].nunique() == n_calls
        rows = np.random.default_rng(0).choice(n_calls, 1000, replace=False)
        true = study.vary(search="exact").space.neighbours(15, rows=rows).indices
        print(
            f"{n_calls:,} calls: {cost}, {cost.seconds / base.seconds:.1f} times the first; "
            f"{recall(study.space.neighbours(15).indices[rows], true):.1%} of the true 15 nearest; "
            f"report {(study.folder / 'report.html').stat().st_size / 1e6:.1f} MB",
            flush=True,
        )
