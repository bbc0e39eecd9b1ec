"""How often `compare` and the report claim a difference where there is none, and find one that was planted.

Usage: python benchmarks/calibration.py [RUNS]
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import real_data

from callmap.analysis import differences
from callmap.study.comparison import compare
from helpers import Study, evaluation, graph
from helpers.shuffling import combine

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from simulated_callers import DESIGNS, p_of, simulate

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 500
PERMUTATIONS = 99
rng = np.random.default_rng(0)


def rate(p_values: list[float]) -> str:
    return f"{np.mean(np.array(p_values) <= 0.05):.1%}"


print("| Design | No effect | Effect of 1 | Effect of 2.5 |\n|---|---|---|---|")
for design in DESIGNS:
    trials = [(0, RUNS), (1, RUNS // 10), (2.5, RUNS // 10)]
    rates = [
        rate([p_of(simulate(design, rng, effect=size), PERMUTATIONS, seed) for seed in range(n)]) for size, n in trials
    ]
    print(f"| {design} |", " | ".join(rates), "|", flush=True)

with tempfile.TemporaryDirectory() as scratch:
    study = Study(real_data() / "zebra_finch/single_calls.csv", out=scratch)
    points = study.coordinates
    measures = differences.plain_measures(study.spectrograms, study.calls["duration_s"].to_numpy())
    test = partial(differences.difference_test, points, measures=measures, permutations=PERMUTATIONS)
    birds = combine(study.callers)
    days = combine(birds, study.calls["date"].to_numpy())
    for name, units in {"bird": birds, "bird's day": days}.items():
        splits = [rng.permutation(units.max() + 1)[units] % 2 for _ in range(RUNS * 2 // 5)]
        ours = rate([test(split, [birds, days])[1].p for split in splits])
        naive = rate([test(split)[1].p for split in splits[:20]])
        print(f"Zebra finches split at random by {name}: {ours}; shuffling single calls, {naive}", flush=True)

    excluded, named, rng = [], [], np.random.default_rng(1)
    for _ in range(RUNS * 3 // 5):
        halves = rng.permutation(birds.max() + 1)[birds] % 2
        table = evaluation.score_table(study.space, halves, groups=birds)
        excluded.append((table["low"] > table["chance"]) | (table["high"] < table["chance"]))
        scores = evaluation.neighbour_scores(study.space, rng.permutation(study.labels), groups=birds)
        named.append(graph.related_types(scores, birds)["related"].any())
    plain, across = np.mean(excluded, axis=0)
    print(f"Birds split at random: the interval excludes chance for S {plain:.1%}, and across callers {across:.1%}")
    print(f"Shuffled labels with a related pair: {np.mean(named):.1%}")

    for column in ("label", "individual"):
        start = time.process_time()
        found = compare(study, column)
        print(f"{time.process_time() - start:.1f} s of processor time. {found}")
