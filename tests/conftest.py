import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from helpers.plots import palette


@pytest.fixture(autouse=True)
def colours_last_for_one_test(monkeypatch):
    """A lesson fixes its labels' colours for the rest of the process."""
    monkeypatch.setattr(palette, "_in_use", dict(palette._in_use))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings and published coordinates."""
    if not os.environ.get("CALLMAP_TEST_DATA"):
        pytest.skip("set CALLMAP_TEST_DATA to the folder of real recordings")
    return Path(os.environ["CALLMAP_TEST_DATA"]).resolve()


@pytest.fixture
def clips(tmp_path):
    """A table of 36 short sweeps of three types by four callers, with the audio beside it."""
    rng, rows = np.random.default_rng(0), []
    (tmp_path / "data" / "audio").mkdir(parents=True)
    for i in range(36):
        label, (low, high) = [("up", (600, 2400)), ("down", (2400, 600)), ("flat", (1500, 1500))][i % 3]
        rate = (8000, 16000)[i % 2]
        hz = np.linspace(low, high, int(rate * rng.uniform(0.1, 0.13))) * rng.uniform(0.95, 1.05)
        samples = 0.5 * np.sin(2 * np.pi * np.cumsum(hz) / rate) + rng.normal(0, 0.01, len(hz))
        soundfile.write(tmp_path / "data" / "audio" / f"{i}.wav", samples, rate)
        rows.append((f"{i}.wav", label, f"caller{i % 4}"))
    table = tmp_path / "data" / "sweeps.csv"
    pd.DataFrame(rows, columns=["filename", "label", "individual"]).to_csv(table, index=False)
    return table


@pytest.fixture
def read_only(monkeypatch):
    """Give a function that makes a folder refuse all writing. Permissions would not bind an administrator."""

    def refuse(folder, owner, name):
        usual = getattr(owner, name)

        def refusing(path, *arguments, **options):
            reads = owner is Path and "r" in options.get("mode", (*arguments, "r")[0])
            if not reads and Path(path).absolute().is_relative_to(folder):
                raise PermissionError(13, "Read-only file system")
            return usual(path, *arguments, **options)

        monkeypatch.setattr(owner, name, refusing)

    return lambda folder: [refuse(folder, *where) for where in ((os, "mkdir"), (os, "open"), (Path, "open"))]
