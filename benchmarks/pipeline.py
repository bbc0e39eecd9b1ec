"""callmap's map and its whole run beside the plain recipe's map, and a whole run on every zebra finch clip."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import CALLMAP, PAPER_CALLS, Cost, process_cost, real_data

from callmap.input.examples import example_table
from helpers.evaluation import neighbour_scores

REPEATS = 3

table = example_table("synthetic", synthetic_calls=PAPER_CALLS)
labels = pd.read_csv(table, dtype=str)["label"]
costs: dict[str, list[Cost]] = {"plain": [], "map": [], "whole run": []}
scores: dict[str, list[float]] = {"plain": [], "map": []}

with tempfile.TemporaryDirectory() as scratch:
    for repeat in range(REPEATS + 1):  # the first round only warms the compiler's and the disk's caches
        points, study = Path(scratch, "plain.npy"), Path(scratch, str(repeat))
        costs["plain"].append(process_cost(sys.executable, Path(__file__).with_name("plain_recipe.py"), table, points))
        options = ["--preset", "paper", "--only", "map", "--set", f"seed={repeat}"]
        costs["map"].append(process_cost(*CALLMAP, "run", table, "--out", study, *options))
        costs["whole run"].append(process_cost(*CALLMAP, "run", table, "--out", Path(scratch, f"whole-{repeat}")))
        maps = {"plain": np.load(points), "map": pd.read_csv(study / "calls.csv").filter(like="umap_")}
        for name, layout in maps.items():
            scores[name].append(neighbour_scores(layout, labels).S)
    finches = process_cost(*CALLMAP, "run", real_data() / "zebra_finch/calls.csv", "--out", Path(scratch, "finches"))

typical = {name: Cost(*np.median(runs[1:], axis=0)) for name, runs in costs.items()}
for name, cost in typical.items():
    on_map = f"; S {np.mean(scores[name][1:]):.1f}" if name in scores else ""
    print(f"{name}: {cost}, of {[round(run.seconds, 1) for run in costs[name][1:]]} s{on_map}")
whole = typical["whole run"].seconds / typical["plain"].seconds
speed, memory = np.divide(typical["plain"], typical["map"])
print(f"the map is {speed:.1f} times as quick (target 4), in {1 / memory:.2f} of its memory (target 0.5)")
print(f"a whole run takes {whole:.2f} of the plain map's time (target 1)")
print(f"whole run on all zebra finch clips: {finches} (target 1,000 MB)")
