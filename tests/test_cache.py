"""The cache never gives a stale result, repeats no work, and keeps nothing out of reach."""

import os
import pickle
import shutil
from pathlib import Path

import grimp
import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap import settings
from callmap.study import cache
from helpers import Study

GROUPS = (
    settings.SpectrogramSettings,
    settings.FeatureSettings,
    settings.DistanceSettings,
    settings.MapSettings,
)
# For each setting of those groups: another value, and what it needs to have an effect.
OTHER = {
    "preset": ("paper", {}),
    "window_s": (0.04, {}),
    "hop_s": (0.005, {}),
    "fmin_hz": (900, {}),
    "fmax_hz": (2000, {}),
    "n_bands": (12, {}),
    "scale": ("linear", {}),
    "floor_db": (20, {"distance": "pad"}),
    "bandpass_hz": ((900, 2000), {}),
    "f0_min_hz": (1400, {"distance": "features"}),
    "f0_max_hz": (1000, {"distance": "features"}),
    "decibels": (False, {}),
    "subtract_median": (True, {}),
    "zscore": (False, {"distance": "pad"}),
    "clip": (True, {}),
    "distance": ("dtw", {}),
    "metric": ("manhattan", {}),
    "stretch_frames": (8, {}),
    "duration_weight": (9, {}),
    "dtw_band": (0.01, {"distance": "dtw"}),
    "features_file": (np.arange(72.0).reshape(36, 2) ** 2, {}),
    "scale_features": (False, {"distance": "features"}),
    "search": ("approximate", {}),
    "seed": (1, {}),
    "n_neighbors": (5, {}),
    "min_dist": (0.5, {}),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kept(folder="studies/sweeps"):
    return {path: path.stat().st_mtime_ns for path in Path(folder, "cache").rglob("*.*")}


def steps(paths):
    return sorted(path.name.partition("-")[0] for path in paths)


@pytest.mark.parametrize("name", [name for group in GROUPS for name in group.model_fields])
def test_a_changed_setting_is_never_answered_from_the_cache(clips, name):
    value, needs = OTHER[name]

    def result(**options):
        study = Study(clips, **needs, **options)
        return study.embedding(2) if name in settings.MapSettings.model_fields else study.space.neighbours(5).distances

    before, after = result(), result(**{name: value})
    np.testing.assert_array_equal(after, result(out="new", **{name: value}))
    assert name == "search" or not np.array_equal(before, after)


def test_new_labels_and_a_moved_folder_repeat_no_step(clips, tmp_path):
    expected, before = Study(clips, out="a").table(), kept("a")
    table = pd.read_csv(clips)
    table.assign(label=table["label"].str.upper()).to_csv(clips, index=False)
    again = Study(clips, out="a").table()
    assert again["umap_1"].equals(expected["umap_1"]) and set(again["suggested_label"]) == {"UP", "DOWN", "FLAT"}
    assert kept("a") == before
    copy = shutil.copytree(clips.parent, tmp_path / "copy", copy_function=shutil.copyfile) / clips.name
    shutil.copytree("a/cache", "b/cache")
    Study(copy, out="b").table()
    assert steps(kept("b")) == sorted([*steps(before), "audio"])


def test_editing_an_analysis_keeps_the_spectrograms_and_maps(clips, monkeypatch):
    Study(clips).save()
    before = kept()
    edited = cache.code_keys() | {"analysis": "edited"}
    for module in ("cache", "saving"):
        monkeypatch.setattr(f"callmap.study.{module}.code_keys", lambda: edited)
    Study(clips).save()
    redone = steps(set(before) - set(kept()))
    assert "clusters" in redone and not {"audio", "spectrograms", "prepared", "map"} & set(redone)
    assert steps(kept()) == steps(before)


def test_a_run_drops_what_the_study_can_no_longer_reach(clips):
    Path("studies/sweeps/cache").mkdir(parents=True)
    Path("studies/sweeps/cache/my-notes.txt").write_text("mine")
    for n_bands in (10, 11, 12):
        Study(clips, n_bands=n_bands, distance="pad").save(only_map=True)
    assert steps(kept()).count("prepared") == 2 and steps(kept()).count("map") == 1  # values and starts
    assert Path("studies/sweeps/cache/my-notes.txt").exists()


def test_audio_replaced_with_the_same_size_and_date_is_noticed(clips):
    before, path = Study(clips).spectrograms[0], clips.parent / "audio/0.wav"
    status, (samples, rate) = path.stat(), sf.read(path)
    sf.write(path, samples[::-1], rate)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = Study(clips).spectrograms[0]
    assert before[3].argmax() < before[-3].argmax() and after[3].argmax() > after[-3].argmax()


def test_a_damaged_cache_is_made_again(clips):
    expected = Study(clips).embedding(3)
    shutil.copytree("studies/sweeps", "copy")
    for path in kept("copy"):
        path.write_bytes(path.read_bytes()[:-20])
    np.testing.assert_array_equal(Study(clips, out="copy").embedding(3), expected)


def test_an_edit_to_the_background_after_a_files_first_call_is_noticed(tmp_path):
    rng, rate = np.random.default_rng(0), 8000

    def record(noise):
        for n in range(12):
            call = np.sin(np.arange(1600) * (0.5 + n / 20)) / 2 + np.random.default_rng(n).normal(0, 0.01, 1600)
            sf.write(tmp_path / f"{n}.wav", np.append(call, rng.normal(0, noise, int(3e5 * noise))), rate)

    (tmp_path / "calls.csv").write_text("filename,onset_s,offset_s\n" + "".join(f"{n}.wav,0,0.2\n" for n in range(12)))
    fixed = {"window_s": 0.02, "hop_s": 0.005, "fmin_hz": 100, "fmax_hz": 4000}
    record(0.01)
    before = np.array(Study(tmp_path / "calls.csv", out=tmp_path / "study", **fixed).space.calls.values)
    record(0.1)
    after = Study(tmp_path / "calls.csv", out=tmp_path / "study", **fixed).space.calls.values
    fresh = Study(tmp_path / "calls.csv", out=tmp_path / "fresh", **fixed).space.calls.values
    assert np.array_equal(after, fresh) and not np.array_equal(after, before)


def test_a_steps_key_holds_all_the_code_that_it_imports():
    graph, root = grimp.build_graph("helpers", "callmap", cache_dir=None), Path(cache.__file__).parents[2]

    def modules(*layers):
        paths = [path.relative_to(root) for layer in layers for path in cache.code_of(layer) if path.suffix == ".py"]
        return {".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths}

    plumbing = {"callmap.columns", "callmap.errors", "callmap.files", "callmap.text"}
    early = modules("input", "representation")
    assert set().union(*map(graph.find_upstream_modules, early)) <= early | plumbing
    assert modules(*cache.LAYERS) == graph.modules


def test_a_variant_outlives_the_saving_of_its_study(clips):
    study = Study(clips)
    variant = study.vary(n_bands=20, distance="pad")
    pictures = variant.spectrograms
    study.save(only_map=True)
    assert not Path(pictures.values.filename).exists() or os.name == "nt"
    expected = Study(clips, out="new", n_bands=20, distance="pad").space.neighbours(3).indices
    np.testing.assert_array_equal(variant.space.neighbours(3).indices, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pictures.parts(5)[2]))[1], pictures[11])
