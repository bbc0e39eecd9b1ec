"""Time of every result of the sequence analysis on 100,000 calls, and how often it finds order where there is none.

Run: python benchmarks/sequences.py [CALLS [TRIALS]]
Targets: under 30 s, shuffles included; p <= 0.05 in about 5% of the trials, or fewer.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf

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


def false_alarms(trials: int) -> pd.Series:
    """Test calls in random order, in bouts that differ in their types."""
    rng, found = np.random.default_rng(0), []
    for seed in range(trials):
        bouts = [rng.choice(list("abcde"), rng.integers(2, 20), p=rng.dirichlet([1] * 5)) for _ in range(30)]
        events = pd.DataFrame({"label": np.concatenate(bouts), "bout": np.repeat(range(30), list(map(len, bouts)))})
        order = Chain(events, shuffles=99, seed=seed).order
        found.append({"order": order.p <= 0.05, "any transition": order.common["p"].min() <= 0.05})
    return pd.DataFrame(found).mean()


def main(n_calls: int = 100_000, trials: int = 1000) -> None:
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
    print(f"Share of {trials} trials with p <= 0.05:", false_alarms(trials).to_dict())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
