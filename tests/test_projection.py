"""New calls on a saved map."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
import soxr
from threadpoolctl import threadpool_limits

from helpers import CallmapError, Study
from helpers.embedding import embed, place
from helpers.spaces import Neighbours, VectorSpace


@pytest.fixture
def new_calls(clips, tmp_path):
    """The last six sweeps, taken out of the table: one at another rate, plus a long noise and a low-rate file."""
    table, folder = pd.read_csv(clips), tmp_path / "new"
    table[:30].to_csv(clips, index=False)
    folder.mkdir()
    for name in table["filename"][30:]:
        shutil.copy(clips.parent / "audio" / name, folder)
    samples, rate = sf.read(folder / "30.wav")
    sf.write(folder / "30.wav", soxr.resample(samples, rate, 44100), 44100)
    sf.write(folder / "noise.wav", np.random.default_rng(0).uniform(-1, 1, 8000), 8000)
    sf.write(folder / "slow.wav", samples, 2000)
    return folder


@pytest.mark.parametrize("distance", ["outline", "pad", "stretch", "shift", "dtw", "features"])
def test_new_calls_are_classified_and_do_not_depend_on_each_other(clips, new_calls, tmp_path, distance):
    study = Study(clips, out=tmp_path / "study", distance=distance)
    together = study.project(new_calls)
    resampled = "" if distance == "features" else "up"  # another rate shifts some features beyond the study's range
    assert together.calls["predicted_label"][:5].tolist() == [resampled, "down", "flat", "up", "down"]
    assert together.calls["share_up"].iat[0] > 0.5
    assert together.calls["unfamiliar"].iat[6]
    assert together.skipped["filename"].tolist() == ["slow.wav"] and "cannot cover" in together.skipped["reason"][0]
    for path in new_calls.iterdir():
        if path.name != "32.wav":
            path.unlink()
    pd.testing.assert_series_equal(
        study.project(new_calls).calls.iloc[0], together.calls.iloc[2], check_names=False, check_exact=True
    )


def test_the_command_uses_the_saved_map_and_reviewed_labels(clips, new_calls, tmp_path):
    study = Study(clips, out=tmp_path / "study", distance="shift")
    study.save()
    study.review(np.flatnonzero(study.labels == "up"), "=rise")
    saved = (study.folder / "calls.csv").read_bytes()
    command = [sys.executable, "-m", "callmap", "project", study.folder, new_calls, "--out", tmp_path / "placed.csv"]
    subprocess.run(command, check=True)
    placed = pd.read_csv(tmp_path / "placed.csv")
    assert placed["predicted_label"][0] == "'=rise" and (study.folder / "calls.csv").read_bytes() == saved
    gaps = np.linalg.norm(study.embedding(3) - placed.filter(like="umap_").to_numpy()[0], axis=1)
    assert study.labels[gaps.argmin()] == "=rise"
    assert pd.read_csv(tmp_path / "placed.skipped.csv")["filename"].tolist() == ["slow.wav"]
    with pytest.raises(CallmapError, match="window_s cannot be changed"):
        study.project(new_calls, window_s=0.01)


def test_nothing_to_place_still_lists_the_reasons(clips, tmp_path):
    (tmp_path / "new").mkdir()
    sf.write(tmp_path / "new/slow.wav", np.sin(np.arange(300)), 2000)
    result = Study(clips, out=tmp_path / "study").project(tmp_path / "new")
    assert (len(result.calls), len(result.skipped)) == (0, 1)


def test_places_use_umaps_membership_strengths():
    from umap.umap_ import smooth_knn_dist

    rng = np.random.default_rng(0)
    distances, points = np.sort(rng.uniform(1, 3, (5, 15)), axis=1).astype("f4"), rng.normal(size=(15, 3))
    sigma, rho = smooth_knn_dist(np.pad(distances, ((0, 0), (1, 0))), 15.0, compatibility_layout=False)
    weights = np.exp(-(distances - rho[:, None]) / sigma[:, None])
    found = place(Neighbours(np.tile(np.arange(15), (5, 1)), distances), points)
    np.testing.assert_allclose(found, weights @ points / weights.sum(axis=1, keepdims=True), atol=1e-4)


def test_a_map_does_not_depend_on_the_number_of_threads():
    neighbours = VectorSpace(np.random.default_rng(0).random((300, 20))).neighbours(14)
    usual = embed(neighbours)
    with threadpool_limits(1):
        np.testing.assert_array_equal(embed(neighbours), usual)
