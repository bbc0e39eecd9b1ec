"""The time of each neighbour search against the padded one, and how many true neighbours DTW's shortlist keeps."""

import tempfile

import numpy as np
from common import PAPER_CALLS, real_data, recall, timed

from helpers import Study
from helpers.parallel import run_tasks
from helpers.spaces import Space

CHECKED = 500


def bare(study: Study, distance: str) -> Space:
    """Give a space that keeps nothing on disk, with its kernels loaded."""
    space = study.vary(distance=distance).space
    space.store = None
    space.neighbours(5, rows=[0, 1])
    return space


def pair_by_pair(space: Space, rows: np.ndarray) -> np.ndarray:
    """Find the 5 nearest of `rows` with the compiled one-pair kernel, on every core."""
    tasks = [(part, np.tile(np.arange(len(space)), (len(part), 1))) for part in np.array_split(rows, 20)]
    distances = np.vstack(list(run_tasks(space._pairs, tasks)))
    distances[np.arange(len(rows)), rows] = np.inf
    return np.argsort(distances, axis=1)[:, :5]


def sample(space: Space) -> np.ndarray:
    return np.random.default_rng(0).choice(len(space), CHECKED, replace=False)


with tempfile.TemporaryDirectory() as scratch:
    study = Study("synthetic", out=f"{scratch}/synthetic", preset="paper", synthetic_calls=PAPER_CALLS)
    padded = bare(study, "pad")
    base = np.median([timed(padded.neighbours, 15)[1] for _ in range(5)])
    print(f"pad: {base:.2f} s")
    for distance, target in (("shift", 15), ("dtw", 60)):
        space = bare(study, distance)
        found, seconds = timed(space.neighbours, 15)
        true, sampled = timed(pair_by_pair, space, sample(space))
        all_pairs = sampled * len(space) / CHECKED / 2  # each pair once
        print(
            f"{distance}: {seconds:.1f} s, {seconds / base:.1f} times pad (target {target}); pair by pair would take "
            f"{all_pairs:.0f} s; {recall(found.indices[sample(space), :5], true):.1%} of the true 5 nearest"
        )
    space = bare(Study(real_data() / "zebra_finch/single_calls.csv", out=f"{scratch}/finches", preset="paper"), "dtw")
    share = recall(space.neighbours(5).indices[sample(space)], pair_by_pair(space, sample(space)))
    print(f"dtw on zebra finches: {share:.1%} of the true 5 nearest")
