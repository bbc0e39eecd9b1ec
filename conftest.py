"""Set-up for the tests and for the examples in docstrings."""

import gc
import os
import subprocess
import sys

import matplotlib
import pytest

matplotlib.use("Agg")
# Tests run side by side, where the libraries' threads would spend their time waiting for each other.
for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of the tests' many processes would compile the libraries
gc.set_threshold(100_000)  # as the command does: numba's and matplotlib's many lasting objects are slow to search


def pytest_sessionstart(session):
    """Compile once before the workers start, rather than in all of them at the same time."""
    if session.config.getoption("numprocesses") and not hasattr(session.config, "workerinput"):
        print("Compiling UMAP, which takes a minute or two on a new machine.", flush=True)
        subprocess.run([sys.executable, "-m", "helpers.warm"], check=True)


@pytest.fixture(autouse=True)
def examples_run_quietly_in_a_scratch_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        request.getfixturevalue("caplog").set_level("WARNING", "callmap")  # or a slow step would print its progress
