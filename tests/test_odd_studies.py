"""Every command, on tiny and odd synthetic studies with random decisions, finishes or says why it cannot.

CALLMAP_TEST_SEEDS=5-40 tries other seeds, and more of them.
"""

import os
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap.presentation import shapes
from callmap.presentation.cli import COMMANDS, main
from helpers import Study

FIRST, LAST = map(int, os.environ.get("CALLMAP_TEST_SEEDS", "0-1").split("-"))
NAMES = ["whine", "(start)", "(end)", "=1+1", "01", "$x_$", "<b>", "é ü", "_hidden", "a/b", "-1", "count", "label"]
RATE = 8000


def some(rng, count, names):
    """Give a column that is empty, constant, all different, mostly empty, lopsided or ordinary."""
    names = rng.permutation(names)
    ordinary = rng.choice(names[: rng.integers(2, 5)], count)
    kinds = [
        [""] * count,
        [names[0]] * count,
        [f"{names[0]}{number}" for number in range(count)],
        np.where(rng.random(count) < 0.8, "", ordinary),
        [names[0]] * (count - 1) + [names[1]],
        *[ordinary] * 3,
    ]
    return kinds[rng.integers(len(kinds))]


def write_source(rng):
    count = rng.choice([10, 11, 14, 24, 40])
    steps = rng.choice(rng.uniform(0.3, 2.5, rng.integers(1, 4)), count) * rng.normal(1, rng.choice([0, 0.03]), count)
    lengths = rng.integers(*[(800, 801), (400, 1200), (40, 1600)][rng.integers(3)], count)
    noise, loudness = rng.choice([0, 0.003, 0.003]), rng.choice([0.4, 0.4, 0.4, 0.002])  # copies; hardly a call
    table = pd.DataFrame({"filename": np.sort(rng.integers(0, rng.choice([1, 3, 10**6]), count))})
    table["filename"] = table["filename"].astype(str) + ".wav"
    slots = pd.Series(rng.choice([0.25, 0.25, rng.choice([0.25, 1.5])], count)).groupby(table["filename"]).cumsum()
    table["onset_s"], table["offset_s"] = slots, slots + lengths / RATE
    Path("data").mkdir()
    for name, rows in table.groupby("filename"):
        samples = rng.normal(0, noise, round((rows["offset_s"].max() + 0.2) * RATE))
        for row, onset_s in rows["onset_s"].items():
            samples[round(onset_s * RATE) :][: lengths[row]] += loudness * np.sin(steps[row] * np.arange(lengths[row]))
        sf.write(f"data/{name}", samples, RATE)
    columns = {"label": NAMES, "individual": ["ann", "bob", "=c", "4"], "sex": ["f", "m", "x", "y"]}
    table = table.assign(**{name: some(rng, count, names) for name, names in columns.items()})
    table.assign(mass=rng.integers(10, rng.choice([11, 13, 90]), count)).to_csv("data/t.csv", index=False)


def decide(rng, study):
    for _ in range(rng.integers(5)):
        labels = study.labels
        rows = [labels == rng.choice(labels), rng.random(len(labels)) < rng.choice([0.1, 0.9, 1])][rng.integers(2)]
        kinds = [{"not_a_call": True}, {"unsure": True}, {"label": str(rng.choice(NAMES))}, {"how": "blind"}]
        action = study.review(rows, **kinds[rng.integers(len(kinds))])
        if rng.random() < 0.2:
            study.undo(action)
    if rng.random() < 0.3:
        study.reviews.accept(range(len(study.labels)), rng.choice(NAMES[:3], len(study.labels)))


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_every_command_finishes_or_says_why(seed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng, tried = np.random.default_rng(seed), set()

    def command(line, *words, may_refuse=False):
        status, printed = main([*line.split(), *words]), capsys.readouterr()
        tried.add(line.split()[0])
        assert status == 0 or (may_refuse and status == 1 and len(printed.err.split()) > 5), (line, printed.err)
        assert not re.search(r"\bnan\b", printed.out + printed.err), (line, printed)

    write_source(rng)
    distance = rng.choice(["outline"] * 6 + ["adapted", "pad", "dtw", "shift", "features"])
    command(f"run data/t.csv --out study --only map --set distance={distance}")
    study = Study.open("study")
    decide(rng, study)
    command("run study")
    assert len(pd.read_csv("study/calls.csv")) == len(study.labels)

    monkeypatch.setattr("callmap.presentation.report.render_report", lambda *_, **__: "")  # once is enough
    monkeypatch.setattr(shapes, "write_shapes", partial(shapes.write_shapes, iterations=0))  # the quick estimate
    for kind in ("raven", "audacity", "tables"):
        command(f"export study --to {kind} --out {kind}", may_refuse=study.reviews.not_a_call.all())
    if seed % 2:  # it is slow, and the report has drawn most of them
        command("figures study --out figures --format svg")
    command("decisions study --attach --drop")
    command("project study data/t.csv --out new/calls.csv --to raven", may_refuse=not any(study.human_labels))
    by = rng.choice(["sex", "mass", "label", "individual"])
    command(f"compare study --by {by} --permutations 99" + " --within-types" * rng.integers(2), may_refuse=True)
    for line in ("sequences study", "sequences study --types", "shapes study", "segment data --out found.csv"):
        command(line, may_refuse=True)
    command("label study --min-confidence 0.5", may_refuse=True)
    command("relabel study --", rng.choice(study.labels), "renamed", may_refuse=True)
    assert {step.__name__ for step in COMMANDS} - tried <= {"figures", "lessons", "new", "explore", "review"}
