"""Time of every result of the sequence analysis on 100,000 calls, and how often it claims an order or an answer.

Run: python benchmarks/sequences.py [CALLS [TRIALS]]
Targets: under 30 s, shuffles included; p <= 0.05 in about 5% of the trials with no effect, or fewer.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf

from callmap.analysis.answers import answers
from callmap.analysis.bouts import find_bouts
from callmap.analysis.markov import Chain
from callmap.study.sequences import sequences
from helpers import Study

RATE, PER_FILE, TYPES = 4000, 1000, 12


def write_calls(folder: Path, n_calls: int) -> Path:
    """Write recordings of noise, and a table in which 20 callers, two to a recording, follow one Markov chain."""
    rng = np.random.default_rng(0)
    steps, codes = rng.dirichlet([0.3] * TYPES, TYPES).cumsum(axis=1), [0]
    for draw in rng.random(n_calls - 1):
        codes.append(np.searchsorted(steps[codes[-1]], draw))
    file, starts_bout = np.arange(n_calls) // PER_FILE, rng.random(n_calls) < 0.08
    onsets = pd.Series(0.05 + np.where(starts_bout, 0.8, 0.02) * rng.lognormal(0, 0.2, n_calls)).groupby(file).cumsum()
    for number, end_s in onsets.groupby(file).max().items():
        sf.write(folder / f"{number}.wav", rng.normal(0, 0.1, int((end_s + 1) * RATE)), RATE)
    table = pd.DataFrame({"filename": [f"{number}.wav" for number in file], "onset_s": onsets, "label": codes})
    table = table.assign(offset_s=onsets + 0.05, individual=(2 * file + starts_bout.cumsum() % 2) % 20)
    table.to_csv(folder / "calls.csv", index=False)
    return folder / "calls.csv"


def has_order(bouts: list[np.ndarray]) -> bool:
    events = pd.DataFrame({"label": np.concatenate(bouts), "bout": np.repeat(range(len(bouts)), list(map(len, bouts)))})
    return Chain(events, shuffles=39).order.p <= 0.0501


def has_answers(onsets_s: list[np.ndarray]) -> bool:
    calls = pd.DataFrame([(t, name) for name, own in zip("ab", onsets_s, strict=True) for t in own.ravel()])
    calls = calls.set_axis(["onset_s", "individual"], axis=1)
    calls = calls.assign(offset_s=calls["onset_s"] + 0.1, filename="a", channel=1, label="x", call=calls.index)
    events = find_bouts(calls, calls[:0], n_calls=len(calls), gap_s=1).events
    return answers(events, within_s=1, shifts=39)["p"].min() <= 0.0501


def claims(rng: np.random.Generator) -> dict[str, bool]:
    """Test one draw of each design. Those that start with "planted" have an effect."""
    spells_s = np.cumsum(rng.uniform(20, 35, (60, 1)), axis=0)
    in_spells = [spells_s + rng.uniform(0, 6, (60, 4)) for _ in "ab"]
    steady_s = rng.uniform(0.6, 1.4, (2, 120)).cumsum(axis=1)
    moves = rng.choice(3, 300, p=[0.25, 0.5, 0.25])
    orders = {
        "bouts that differ": [rng.choice(5, rng.integers(2, 20), p=rng.dirichlet([1] * 5)) for _ in range(30)],
        "drift in one long bout": [rng.binomial(1, np.linspace(0.1, 0.9, 1000))],
        "drift in each bout of 40": [rng.binomial(1, np.linspace(0.1, 0.9, 40)) for _ in range(25)],
        "planted: a weak cycle, 300 calls": [moves.cumsum() % 3],
    }
    timings = {
        "shared spells": in_spells,
        "shared spells among other calls": [np.append(own, rng.uniform(0, spells_s[-1], 240)) for own in in_spells],
        "rhythms in shared spells": [spells_s + s * (rng.random((60, 1)) + np.arange(6 // s)) for s in (1.5, 1.2)],
        "quick rhythms": list(0.7 * steady_s),
        "quick rhythms in long spells": [(0.7 * own + 60 * (0.7 * own // 25)) for own in steady_s],
        "planted: half answered, in spells": [
            in_spells[0],
            np.hstack([in_spells[0][:, :2] + 0.4, in_spells[1][:, :2]]),
        ],
        "planted: each answers the other": [8 * steady_s[0], 8 * steady_s[0] + rng.choice([-0.4, 0.4], 120)],
        "planted: a duet": [0.7 * steady_s[0], 0.7 * steady_s[0] + 0.2],
    }
    return {f"order, {name}": has_order(bouts) for name, bouts in orders.items()} | {
        f"answers, {name}": has_answers(onsets_s) for name, onsets_s in timings.items()
    }


def main(n_calls: int = 100_000, trials: int = 200) -> None:
    with tempfile.TemporaryDirectory() as folder:
        study = Study(write_calls(Path(folder), n_calls), out=Path(folder, "study"))
        print(study)
        start, cpu = time.perf_counter(), time.process_time()
        result = sequences(study)
        tables = [result.transitions, result.answers]
        for chain in result.chains.values():
            tables += [chain.order.common, chain.runs, chain.gaps, chain.phrases()]
        print(
            f"{len(result.chains)} chains: {time.perf_counter() - start:.1f} s, {time.process_time() - cpu:.1f} CPU s"
        )
        print(result)
    print(f"Percent of {trials} trials with p <= 0.05:")
    print(100 * pd.DataFrame(claims(np.random.default_rng(seed)) for seed in range(trials)).mean())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
