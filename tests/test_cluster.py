"""Work sent to a real Dask cluster on this machine gives the local results."""

import socket
import threading
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

from callmap.analysis import robustness
from callmap.input import audio
from callmap.presentation.cli import main
from helpers import Study, parallel


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local, Client(local, set_as_default=False) as client:
        yield client


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_a_run_on_two_workers_equals_the_local_one(client, clips, tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "CALLS_PER_TASK", 4)
    words = ["run", str(clips), "--only", "map", "--set", "distance=shift", "--out"]
    assert main([*words, str(tmp_path / "here")]) == 0
    assert main([*words, str(tmp_path / "there"), "--scheduler", client.scheduler.address]) == 0
    assert (tmp_path / "here/calls.csv").read_bytes() == (tmp_path / "there/calls.csv").read_bytes()
    assert min(tasks_done(client).values()) > 0 and sum(tasks_done(client).values()) >= 11


def test_a_sweep_on_two_workers_equals_the_local_one(client, clips, tmp_path):
    study = Study(clips, out=tmp_path / "study")
    sweep = partial(robustness.sample_size, study.space, study.labels, study.settings, sizes=[6, 10], repeats=2)
    here, before = sweep(), sum(tasks_done(client).values())
    with parallel.cluster(client.scheduler.address):
        pd.testing.assert_frame_equal(sweep(), here)
    assert sum(tasks_done(client).values()) >= before + 4


def test_a_worker_killed_midway_changes_nothing(client, tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "CALLS_PER_TASK", 5)
    address, victim = next(iter(client.run(lambda: psutil.Process().pid).items()))
    before, finished, killed = tasks_done(client)[address], threading.Event(), threading.Event()

    def kill_once_busy():
        while not finished.wait(0.01):
            if tasks_done(client)[address] > before + 10:
                psutil.Process(victim).kill()
                return killed.set()

    threading.Thread(target=kill_once_busy, daemon=True).start()
    with parallel.cluster(client.scheduler.address):
        there = Study(out=tmp_path / "there", distance="pad").space.neighbours(15)
    finished.set()
    here = Study(out=tmp_path / "here", distance="pad").space.neighbours(15)
    assert killed.is_set()
    np.testing.assert_array_equal(there.indices, here.indices)
    np.testing.assert_array_equal(there.distances, here.distances)


def test_an_unreachable_scheduler_is_a_message(clips, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(parallel, "CONNECT_TIMEOUT_S", 1)
    with socket.socket() as ours:  # bound but not listening, so nobody else can be there
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert main(["run", str(clips), "--out", str(tmp_path / "study"), "--scheduler", address]) == 1
    assert f"Cannot reach a Dask scheduler at {address}" in capsys.readouterr().err
