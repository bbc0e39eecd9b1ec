"""How often `compare` and the report claim a difference where there is none, and find one that was planted.

Usage: python benchmarks/calibration.py [RUNS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import real_data

from callmap.analysis import differences
from callmap.analysis.comparison import PLAIN_TRAITS
from callmap.analysis.traits import repeatability
from callmap.study.comparison import compare
from helpers import Study, evaluation, graph
from helpers.shuffling import combine, find_design, standardised

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from simulated_callers import DESIGNS, p_of, simulate, traits_of

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 240
PERMUTATIONS = 99
TRIALS = {0: RUNS, 1: RUNS // 6, 2.5: RUNS // 2}  # by the size of the effect
rng = np.random.default_rng(0)


def rate(p_values: list[float]) -> str:
    return f"{np.mean(np.array(p_values) <= 0.05):.1%}"


print("| Design | No effect | Effect of 1 | Effect of 2.5 | Any trait, no effect | Pitch | Duration | Covered |")
print("|---" * 8 + "|")
for design in DESIGNS:
    null, small, large = ([simulate(design, rng, effect=size) for _ in range(n)] for size, n in TRIALS.items())
    rates = [
        rate([p_of(calls, PERMUTATIONS, seed) for seed, calls in enumerate(some)]) for some in (null, small, large)
    ]
    rates.append(rate([traits_of(calls, PERMUTATIONS, seed)["p_adjusted"].min() for seed, calls in enumerate(null)]))
    planted = pd.concat([traits_of(calls, PERMUTATIONS, seed) for seed, calls in enumerate(large)])
    rates += [rate(planted.loc[trait, "p_adjusted"]) for trait in ("pitch", "duration")]
    pitch = planted.loc["pitch"]
    print(
        f"| {design} |",
        " | ".join(rates),
        f"| {((pitch['low'] < 2.5) & (pitch['high'] > 2.5)).mean():.0%} |",
        flush=True,
    )

# Callers, their days and their calls have variances of 1, 1 and 2, so the repeatability is a quarter.
days = rng.integers(14 * 4, size=400)
voices = sum(rng.normal(size=(400, RUNS))[unit] for unit in (days // 4, days, np.arange(400), np.arange(400)))
_, low, high = repeatability(pd.DataFrame(voices), days // 4, days)
print(f"The interval of a repeatability covers the truth: {np.mean((low < 0.25) & (high > 0.25)):.1%}")

with tempfile.TemporaryDirectory() as scratch:
    study = Study(real_data() / "zebra_finch/single_calls.csv", out=scratch)
    views = [study.coordinates.astype(float), standardised(np.log(study.features[PLAIN_TRAITS].to_numpy()))]

    def p_for(split: np.ndarray, *levels: np.ndarray) -> float:
        cells = differences.Cells(find_design(split, levels))
        return differences.difference_test(views, cells, permutations=PERMUTATIONS).p

    birds = combine(study.callers)
    days = combine(birds, study.calls["date"].to_numpy())
    for name, units in {"bird": birds, "bird's day": days}.items():
        splits = [rng.permutation(units.max() + 1)[units] % 2 for _ in range(RUNS * 2 // 5)]
        ours = rate([p_for(split, birds, days) for split in splits])
        naive = rate([p_for(split) for split in splits[:20]])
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
