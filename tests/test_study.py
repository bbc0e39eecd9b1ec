"""The study folder and `callmap run`: fresh results, no repeated work, and nothing of the user's overwritten."""

import json
import re
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap import files
from callmap.presentation.cli import main
from helpers import CallmapError, NotDefinedError, Settings, Study
from helpers.ragged import Ragged


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return main(["run", *map(str, words), "--only", "map"])


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_a_whole_run_writes_the_contract(clips, tmp_path, capsys):
    sf.write(clips.parent / "audio/tiny.wav", [0.1, -0.2, 0.3], 8000)
    sf.write(clips.parent / "audio/silent.wav", np.zeros(800), 8000)
    with clips.open("a") as file:
        file.write("tiny.wav,up,caller0\nsilent.wav,up,\nabsent.wav,,\n0.wav,up,caller0\n0.wav,down,caller0\n")
    assert main(["run", str(clips)]) == 0
    folder, shown = tmp_path / "studies/sweeps", capsys.readouterr().out
    calls, skipped = read(folder / "calls.csv"), read(folder / "skipped.csv")
    assert skipped["filename"].tolist() == ["silent.wav", "absent.wav", "0.wav"]
    assert len(calls) + len(skipped) == len(read(clips)) and calls["id"].is_unique
    contract = "id filename onset_s offset_s channel duration_s label individual umap_1 umap_2 umap_3 umap2d_1 umap2d_2"
    assert {*contract.split(), "cluster", "suspicion", "suggested_label"} <= set(calls)
    scores = json.loads((folder / "scores.json").read_text())
    assert scores["calls"] == 38 and scores["original"]["S"] > 85 and scores["umap"]["S_cross_caller"] > 80
    assert "Skipped 3" in shown and "window_s=" in shown and (folder / "report.html").is_file()

    assert run(clips, "--set", "seed=1") == 0
    assert not (folder / "scores.json").exists() and not (folder / "report.html").exists()


def test_settings_toml_repeats_the_study(clips, tmp_path):
    assert run(clips, "--out", "first", "--set", "distance=shift", "--set", "seed=3") == 0
    assert run("--settings", "first/settings.toml", "--out", "second") == 0
    assert (tmp_path / "first/calls.csv").read_bytes() == (tmp_path / "second/calls.csv").read_bytes()
    saved = tomllib.loads((tmp_path / "first/settings.toml").read_text())
    assert saved["format_version"] == 2 and saved["fmax_hz"] > 2400 and "umap-learn" in saved["versions"]


def test_a_killed_run_is_finished_by_the_next(clips, tmp_path):
    process = subprocess.Popen([sys.executable, "-m", "callmap", "run", clips, "--out", "killed"])
    while process.poll() is None and not list(tmp_path.glob("killed/cache/*/*.npy")):
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert not (tmp_path / "killed/settings.toml").exists()
    assert run(clips, "--out", "killed") == run(clips, "--out", "whole") == 0
    assert (tmp_path / "killed/calls.csv").read_bytes() == (tmp_path / "whole/calls.csv").read_bytes()


def test_edited_and_foreign_files_are_never_overwritten(clips, tmp_path, capsys):
    assert run(clips, "--out", "study") == 0
    edited = (tmp_path / "study/calls.csv").read_text().replace("flat", "my label")
    (tmp_path / "study/calls.csv").write_text(edited)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/skipped.csv").write_text("my notes")
    assert run(clips, "--out", "study", "--set", "seed=1") == run(clips, "--out", "mine") == 1
    assert (tmp_path / "study/calls.csv").read_text() == edited
    assert (tmp_path / "mine/skipped.csv").read_text() == "my notes"
    assert capsys.readouterr().err.count("will not be overwritten") == 2


def test_a_study_refuses_another_source_and_default_folders_do_not_clash(clips, tmp_path):
    Study(clips).save(only_map=True)
    other = shutil.copytree(clips.parent, tmp_path / "other") / clips.name
    with pytest.raises(CallmapError, match="belongs to"):
        Study(other, out="studies/sweeps")
    assert (Study(clips).name, Study(other).name) == ("sweeps", "other-sweeps")


def test_a_study_moved_with_its_data_opens_with_the_same_map_and_no_umap(clips, tmp_path, tmp_path_factory):
    study = Study(clips)
    study.save()
    moved = tmp_path_factory.mktemp("moved")
    for name in ("data", "studies"):
        shutil.move(tmp_path / name, moved)
    shutil.rmtree(moved / "studies/sweeps/cache")
    code = "import sys, helpers; print(helpers.Study.open(sys.argv[1]).embedding(2).tolist(), 'umap' in sys.modules)"
    shown = subprocess.check_output([sys.executable, "-c", code, moved / "studies/sweeps"], text=True)
    assert shown.strip() == f"{study.embedding(2).tolist()} False"
    (moved / "data/audio/3.wav").unlink()
    with pytest.raises(CallmapError, match="added, changed or lost"):
        Study.open(moved / "studies/sweeps")


def test_expected_failures_are_messages(clips, tmp_path, capsys):
    read(clips)[:4].to_csv(clips.with_name("few.csv"), index=False)
    (tmp_path / "long").mkdir()
    sf.write(tmp_path / "long/night.wav", np.random.default_rng(0).uniform(-1, 1, 8000 * 20), 8000)
    failures = {
        "Only 4 usable calls": [clips.with_name("few.csv")],
        "callmap segment": ["long"],
        "does not exist": ["nowhere"],
        "k='0'": [clips, "--set", "k=0"],
        "Cannot read the settings file": ["--settings", "absent.toml"],
    }
    for message, words in failures.items():
        assert run(*words) == 1
        assert message in capsys.readouterr().err


def test_a_stray_low_rate_file_is_skipped_with_its_reason(clips):
    sf.write(clips.parent / "audio/0.wav", np.random.default_rng(0).uniform(-1, 1, 200), 2000)
    study = Study(clips)
    assert study.settings.fmax_hz > 2400 and study.skipped["reason"].str.contains("sample rate too low").tolist() == [
        True
    ]


@pytest.mark.parametrize(
    "text", ["=1+1", "+a", "-a", "@a", "'=1", "''@", "\t=1", "-", "+", "-1.5", "007", "'a", "grünt"]
)
def test_spreadsheet_escaping_round_trips(text):
    assert files.unescape(files.escape(text)) == text
    assert (files.escape(text) == text) == (text in ("-", "+", "-1.5", "007", "'a", "grünt"))


def test_own_features_are_matched_by_name(clips):
    table = read(clips)
    matrix = np.random.default_rng(0).normal(size=(36, 3)) * [1, 100, 0]
    pd.DataFrame(matrix).add_prefix("f").assign(File="C:\\field\\" + table["filename"])[::-1].to_csv("net.csv")
    study = Study(clips, features_file="net.csv")
    scaled = matrix[:, :2] / matrix[:, :2].std(axis=0)
    np.testing.assert_allclose(
        study.space.distances([0], range(36))[0], np.linalg.norm(scaled - scaled[0], axis=1), atol=1e-6
    )
    read("net.csv")[1:].to_csv("net.csv", index=False)
    with pytest.raises(CallmapError, match=r"0 rows for a call in 35\.wav"):
        Study(clips, features_file="net.csv").embedding()


def test_a_table_that_segment_wrote_is_never_replaced_by_results(clips, tmp_path):
    table = tmp_path / "found/calls.csv"
    files.write_ours(table, clips.read_bytes(), writer="segment")
    audio = ["--audio", str(clips.parent / "audio")]
    assert run(table, *audio, "--out", "found") == run("found", *audio, "--out", "found") == 1
    assert run(table, *audio, "--out", "study") == 0
    for out in (table, tmp_path / "study/calls.csv"):
        before = out.read_bytes()
        assert main(["project", "study", str(table), *audio, "--out", str(out)]) == 1
        assert out.read_bytes() == before
    assert table.read_bytes() == clips.read_bytes()


def test_a_file_that_a_spreadsheet_has_locked_leaves_the_study_whole(clips, tmp_path, monkeypatch, capsys):
    assert run(clips, "--out", "study") == 0
    usual = Path.open

    def locked(path, mode="r", *args, **options):
        if path.name == "calls.csv" and "+" in mode:
            raise PermissionError
        return usual(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", locked)
    assert run(clips, "--out", "study", "--set", "seed=1") == 1
    assert "close it" in capsys.readouterr().err and Study.open("study").settings.seed == 0


def test_a_copy_of_settings_toml_obeys_an_edited_source_and_a_preset(clips, tmp_path):
    assert run(clips, "--out", "first", "--set", "k=3") == 0
    read(clips)[:20].to_csv(clips.with_name("fewer.csv"), index=False)
    saved = (tmp_path / "first/settings.toml").read_text()
    (tmp_path / "first/mine.toml").write_text(saved.replace("sweeps.csv", "fewer.csv", 1))
    assert run("--settings", "first/mine.toml", "--preset", "paper", "--out", "second") == 0
    second = Study.open("second")
    assert len(second.calls) == 20
    assert second.settings == Study(clips, preset="paper", k=3).settings


def test_a_saved_map_is_tied_to_its_features(clips):
    table = read(clips)[["filename"]].assign(onset_s=0, selec=range(36), duration_s=np.arange(36) % 5, f1=range(36))
    table.to_csv("net.csv", index=False)
    study = Study(clips, features_file="net.csv")
    assert study.space.calls.values.shape == (36, 2)
    study.save(only_map=True)
    table[::-1].to_csv("net.csv", index=False)
    with pytest.raises(CallmapError, match="features_file=FILE"):
        Study.open(study.folder).project(clips)
    assert study.project(clips, features_file="net.csv").calls["nearest_id"].tolist() == study.calls["id"].tolist()
    table.assign(f1=table["f1"] ** 2).to_csv("net.csv", index=False)
    with pytest.raises(CallmapError, match="or their features"):
        Study.open(study.folder)
    with pytest.raises(CallmapError, match="no use under distance=pad"):
        Study(clips, features_file="net.csv", distance="pad", fresh=True)
    assert study.vary(distance="pad").settings.features_file is None


def test_unknown_means_none_wherever_it_is_typed(clips):
    read(clips).assign(site=["Unknown", "north", "south"] * 12).to_csv(clips, index=False)
    study = Study(clips, group_column="site")
    study.review([0], " Unknown")
    assert study.groups[1][:3].tolist() == ["", "north", "south"] and study.labels[0] == ""


def test_a_setting_that_the_distance_does_not_read_is_named(clips, tmp_path, caplog):
    Study(clips, out=tmp_path / "warped", distance="dtw", dtw_band=0.3)
    assert "no effect" not in caplog.text
    Study(clips, out=tmp_path / "outline", dtw_band=0.3)
    assert "dtw_band=0.3 has no effect under distance=outline" in caplog.text


def test_a_preset_is_the_papers_recipe_however_settings_are_made():
    settings = Settings(preset="paper", n_bands=20)
    assert (settings.distance, settings.window_s, settings.n_bands) == ("pad", 0.03, 20)


def test_editing_what_a_study_hands_out_leaves_it_alone(clips):
    def parts(value):
        if isinstance(value, np.ndarray | pd.DataFrame):
            yield value
        elif isinstance(value, dict | tuple) or (is_dataclass(value) and not isinstance(value, Ragged)):
            inner = (
                value.values()
                if isinstance(value, dict)
                else value
                if isinstance(value, tuple)
                else vars(value).values()
            )
            for part in inner:
                yield from parts(part)

    def handed_out():
        names = "calls labels source_labels callers skipped source_rows features groups types clusters suspects"
        found = [getattr(study, name) for name in (*names.split(), "predictions", "units")]
        found += [study.embedding(3), study.spectrograms[0], study.space.neighbours(3), study.reviews.labels]
        return [part for value in found for part in parts(value)]

    study = Study(clips)
    before = [part.copy() for part in handed_out()]
    for part in handed_out():
        with suppress(ValueError):  # read-only
            (part.iloc if isinstance(part, pd.DataFrame) else part)[:] = np.array(part)[::-1] if part.ndim else part
    for now, then in zip(handed_out(), before, strict=True):
        assert pd.DataFrame(np.atleast_1d(now)).equals(pd.DataFrame(np.atleast_1d(then)))


def test_a_result_that_is_not_defined_costs_no_other(clips, monkeypatch, capsys):
    def refuse(*_, **__):
        raise NotDefinedError("Too few.")

    for step in ("helpers.clustering.cluster", "helpers.spotter.spot"):
        monkeypatch.setattr(step, refuse)
    assert main(["run", str(clips), "--out", "study"]) == 0 and "Too few." in capsys.readouterr().out
    calls, scores = read("study/calls.csv"), json.loads(Path("study/scores.json").read_text())
    assert set(calls["cluster"]) == set(calls["suspicion"]) == {""} != set(calls["found_type"])
    assert scores["clusters"] is None and scores["original"]["S"] > 85


def test_advice_is_spelt_for_where_the_settings_came_from(tmp_path, capsys):
    Path("long").mkdir()
    for number in range(10):
        sf.write(f"long/{number}.wav", np.random.default_rng(number).uniform(-1, 1, 2000 * 6), 2000)
    Path("study.toml").write_text('source = "long"\n')
    with pytest.raises(CallmapError, match="long_clips=True"):
        _ = Study("long").calls
    assert run("--settings", "study.toml") == 1 and "--set long_clips=true" in capsys.readouterr().err
    with pytest.raises(CallmapError, match=r"study\.toml") as error:
        _ = Study(settings_file="study.toml").calls
    Path("study.toml").write_text('source = "long"\n' + re.search(r"long_clips ?= ?\w+", str(error.value))[0])
    assert len(Study(settings_file="study.toml").calls) == 10
