"""Large studies are read by worker processes, which must change nothing but the time taken."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from callmap.input import audio
from callmap.representation import pictures
from helpers import Study, parallel


def test_processes_give_the_results_of_threads(clips, tmp_path, monkeypatch):
    def results(folder):
        study = Study(clips, out=tmp_path / folder)
        return study.calls["samples_hash"], study.spectrograms.values, study.features, study.space.calls.values

    on_threads = results("threads")
    for module, size in ((audio, "CALLS_PER_TASK"), (pictures, "CALLS_PER_PART")):
        monkeypatch.setattr(module, size, 7)
        monkeypatch.setattr(module, "MANY_CALLS", 1)
    for found, expected in zip(results("processes"), on_threads, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(psutil.cpu_count() == 1, reason="one core needs no workers")
def test_workers_end_once_threads_take_over():
    workers = set(parallel.run_tasks(os.getpid, [()] * 4, processes=True))
    assert os.getpid() not in workers
    running = [psutil.Process(pid) for pid in workers]
    assert set(parallel.run_tasks(os.getpid, [()] * 4)) == {os.getpid()}
    assert not psutil.wait_procs(running, timeout=60)[1]


def test_compressed_files_are_decoded_by_one_process():
    names = ["a.WAV", "b.flac"] * audio.MANY_CALLS
    assert audio.needs_processes(names) and not audio.needs_processes([*names, "c.mp3"])


def test_a_users_script_in_the_current_folder_is_not_imported_by_workers(tmp_path):
    (tmp_path / "joblib.py").write_text("raise SystemExit('the wrong module')")
    code = "from helpers import parallel; print(sum(parallel.run_tasks(abs, [(-1,), (-2,)], processes=True)))"
    done = subprocess.run([sys.executable, "-P", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("3", "")
