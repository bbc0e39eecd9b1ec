"""A study remembers its source and settings, and no failure, move or edit loses a user's work."""

import json
import os
import shutil
import threading
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from callmap import errors, files
from callmap.presentation.cli import main
from callmap.presentation.results import result_files
from callmap.study import folder as folders
from helpers import Study
from helpers.errors import CallmapError


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CALLMAP_COURSE", raising=False)


def run(*words):
    return main(["run", *map(str, words), "--only", "map"])


def saved(folder="studies/sweeps"):
    return tomllib.loads(Path(folder, "settings.toml").read_text())


def visible(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


@pytest.fixture
def scoped(clips):
    """A study whose one decision rests on two settings."""
    pd.read_csv(clips).rename(columns={"individual": "ring"}).to_csv(clips, index=False)
    assert run(clips, "--set", "individual_column=ring", "--set", "scope_labels=true", "--set", "k=3") == 0
    Study.open("studies/sweeps").review([0], "mine")
    return clips


@pytest.mark.parametrize("by", ["source", "study", "file"])
def test_a_rerun_keeps_the_users_settings_and_derives_the_others_again(scoped, by, capsys):
    before = saved()
    table = pd.read_csv(scoped)
    table[(table["label"] == "flat") | (table.index == 0)].to_csv(scoped, index=False)
    own_file = ["--settings", "studies/sweeps/settings.toml", "--out", "studies/sweeps"]
    assert run(*{"source": [scoped], "study": ["studies/sweeps"], "file": own_file}[by]) == 0
    assert Study.open("studies/sweeps").labels[:2].tolist() == ["mine", "caller2:flat"]
    assert saved()["k"] == 3 and saved()["fmin_hz"] != before["fmin_hz"]
    assert by == "file" or "individual_column=ring, scope_labels=True, k=3" in capsys.readouterr().out


def test_there_are_ways_back_to_the_defaults(scoped):
    assert run(scoped, "--unset", "k") == 0
    assert (saved()["k"], saved()["scope_labels"]) == (5, True)
    assert run(scoped, "--set", "window_s=0.01") == run(scoped, "--preset", "paper") == 0
    assert (saved()["window_s"], saved()["distance"], saved()["scope_labels"]) == (0.03, "pad", True)
    assert run(scoped, "--fresh") == 0
    assert Study.open("studies/sweeps").settings == Study(scoped, out="new").settings
    assert run(scoped, "--unset", "kk") == 1


def test_decisions_made_before_any_save_reach_the_command(clips):
    Study(clips, scope_labels=True, distance="pad").review([0], "mine")
    assert Study.open("studies/sweeps").settings.distance == "pad"
    assert run(clips) == 0
    assert pd.read_csv("studies/sweeps/calls.csv")["label"][0] == "mine" and saved()["distance"] != "pad"


@pytest.mark.parametrize("course", ["notebooks", "callmap-course"])
def test_lessons_and_commands_see_one_study(clips, tmp_path, monkeypatch, course):
    (tmp_path / course).mkdir()
    (tmp_path / course / "study.toml").write_text('source = "../data/sweeps.csv"\nfmax_hz = 3000')
    monkeypatch.chdir(tmp_path / course)
    lesson = Study.for_course()
    lesson.vary(preset="paper").review([0], "mine")
    monkeypatch.chdir(tmp_path)
    assert Study.for_course().folder == Study(clips).folder == lesson.folder
    assert Study.open(lesson.folder).labels[0] == "mine"
    assert Study.open(lesson.folder).settings == lesson.settings

    assert run(clips, "--set", "k=3") == 0
    Study.for_course().save(only_map=True)
    (tmp_path / course / "study.toml").write_text('source = "../data/sweeps.csv"')
    assert Study.for_course().settings.k == 3 and "fmax_hz" in Study.for_course().derived


def test_sources_with_the_same_names_each_get_a_study(clips, tmp_path):
    sources = [shutil.copytree(clips.parent / "audio", tmp_path / year / "site1/audio") for year in "1234"]
    for _ in range(2):
        made = [Study(source) for source in sources if len(Study(source).calls)]
        assert [study.name for study in made] == ["audio", "site1-audio", "3-site1-audio", "4-site1-audio"]


def test_moved_data_lead_back_to_their_study(scoped, tmp_path, capsys):
    moved = Path(shutil.move(scoped.parent, tmp_path / "disk"), "sweeps.csv")
    assert run("studies/sweeps") == 1
    assert "no longer there. Its decisions are safe" in capsys.readouterr().err
    assert run(moved) == run(moved) == 1
    assert f'--out "{(tmp_path / "studies/sweeps").as_posix()}"' in capsys.readouterr().err
    assert run(moved, "--out", "studies/sweeps") == run(moved) == 0
    assert Study(moved).labels[0] == "mine" and saved()["source"] == moved.as_posix()
    renamed = moved.rename(moved.with_name("renamed.csv"))
    assert run(renamed, "--out", "studies/sweeps") == 0 and Study(renamed).labels[0] == "mine"


def test_an_orphaned_study_is_not_given_to_other_calls(scoped):
    scoped.unlink()
    before = visible("studies/sweeps")
    with pytest.raises(errors.FolderTakenError, match="no call in common"):
        Study("synthetic", synthetic_calls=60, out="studies/sweeps", fresh=True).save()
    assert visible("studies/sweeps") == before


@pytest.mark.parametrize(("old", "new"), [("k = 3", "k = 4"), ("n_bands = 40", "n_bands = 20")])
def test_an_edited_settings_file_is_stale_then_obeyed_and_kept(scoped, old, new):
    path = Path("studies/sweeps/settings.toml")
    path.write_text(path.read_text().replace(old, f"{new}  # my note"))
    with pytest.raises(errors.StaleStudyError, match=r"settings\.toml was edited"):
        Study.open(path.parent)
    assert run(path.parent) == run(path.parent) == 0
    assert new in path.read_text() and "my note" in path.with_stem("settings.edited-1").read_text()
    assert "window_s" in Study.open(path.parent).derived


def test_edited_source_labels_are_never_answered_with_old_results(clips, caplog):
    Study(clips).save()
    pd.read_csv(clips).assign(label=list("ab") * 18).to_csv(clips, index=False)
    with caplog.at_level("INFO", "callmap"):
        study = Study.open("studies/sweeps")
    assert "outdated" in caplog.text
    current = json.loads(result_files(study)["scores.json"])["original"]
    assert current == Study(clips, out="new").scores["original"]
    assert current != json.loads(Path("studies/sweeps/scores.json").read_text())["original"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), Killed()], ids=["full disk", "killed"])
def test_a_run_that_fails_at_any_file_operation_leaves_one_whole_run(clips, monkeypatch, failure):
    def save(folder, seed):
        Study(clips, out=folder, seed=seed).save(also={"report.html": lambda: b"report %d" % seed})

    save("a", 1)
    new = visible("a")
    save("a", 0)
    old = visible("a")
    shutil.copytree("a", "start")
    outcomes = []

    def failing(usual, countdown):
        def operation(*arguments, **options):
            countdown[0] -= 1
            # Once killed, a process cleans nothing up.
            if countdown[0] == 0 or (countdown[0] < 0 and isinstance(failure, Killed)):
                raise failure
            return usual(*arguments, **options)

        return operation

    for step in range(1, 200):
        shutil.rmtree("a")
        shutil.copytree("start", "a")
        countdown = [step]
        with monkeypatch.context() as patch:
            for name in ("replace", "rename", "unlink", "rmdir", "fsync"):
                patch.setattr(os, name, failing(getattr(os, name), countdown))
            with suppress(OSError, Killed):
                save("a", 1)
        seed = Study.open("a").settings.seed
        assert visible("a") == (new if seed else old)
        outcomes.append(seed)
        if countdown[0] > 0:
            break
    assert outcomes[0] == 0 and outcomes[-1] == 1 and len(outcomes) > 15


def test_two_runs_take_turns(clips):
    events, started = [], threading.Event()

    def slow_report():
        started.set()
        second.join(0.5)
        events.append("first")
        return b"first"

    def second_run():
        started.wait()
        Study(clips, out="a", k=3).save(also={"report.html": lambda: events.append("second") or b"second"})

    second = threading.Thread(target=second_run)
    second.start()
    Study(clips, out="a").save(also={"report.html": slow_report})
    second.join()
    assert events == ["first", "second"] and saved("a")["k"] == 3 and visible("a")["report.html"] == b"second"


def test_a_read_only_study_opens_and_exports(scoped, tmp_path, read_only):
    folder = tmp_path / "studies/sweeps"
    shutil.rmtree(folder / "cache")

    read_only(folder)
    before = sorted(folder.rglob("*"))
    assert main(["export", str(folder), "--out", "raven"]) == 0
    assert "mine" in next(Path("raven").rglob("0.*")).read_text()
    with pytest.raises(CallmapError, match="read-only"):
        Study.open(folder).save()
    assert sorted(folder.rglob("*")) == before


def test_an_unchanged_rerun_makes_nothing_but_a_decision_does(clips):
    made = []
    report = {"report.html": lambda: made.append(1) or b"report"}
    Study(clips).save(also=report)
    files.write_ours(Path("studies/sweeps/compare-sex.json"), b"{}")
    Study(clips).save(only_map=True)
    Study(clips).save(also=report)
    assert len(made) == 1 and "compare-sex.json" in visible("studies/sweeps")
    Study(clips).review([0], "mine")
    Study(clips).save(also=report)
    assert len(made) == 2 and "compare-sex.json" not in visible("studies/sweeps")
    assert pd.read_csv("studies/sweeps/calls.csv")["labelled_by"][:2].tolist() == ["person", "source"]


def test_a_saved_map_is_never_passed_off_as_that_of_other_boxes_or_code(clips, monkeypatch):
    table = pd.read_csv(clips).assign(low_hz=500, high_hz=3000)
    table.to_csv(clips, index=False)
    assert run(clips) == 0
    monkeypatch.setattr("callmap.study.pipeline.code_keys", lambda: {"representation": "edited"})
    Study.open("studies/sweeps").save(only_map=True)
    borrowed = saved()["record"]["map_hash"]
    assert run(clips) == 0 and saved()["record"]["map_hash"] != borrowed
    table.assign(high_hz=2000).to_csv(clips, index=False)
    with pytest.raises(errors.StaleStudyError):
        Study.open("studies/sweeps")


def test_a_line_added_at_the_end_a_preset_and_a_mistake_in_settings_toml(scoped):
    path = Path("studies/sweeps/settings.toml")
    path.write_text(path.read_text().replace('\npreset = "auto"', '\npreset = "paper"') + "min_cluster_size = 4\n")
    assert run(path.parent) == 0
    assert [saved()[name] for name in ("min_cluster_size", "distance", "window_s")] == [4, "pad", 0.03]
    path.write_text(path.read_text().replace("k = 3", "k = 0"))
    assert (run(path.parent), run(path.parent, "--set", "k=4")) == (1, 0)


def test_files_that_settings_name_are_followed_when_the_data_move(clips, tmp_path):
    pd.read_csv(clips)[["filename"]].assign(site="north").to_csv("data/sites.csv", index=False)
    np.save("data/x.npy", np.arange(36.0))
    Path("data/audio").rename("data/sounds")
    assert run(clips, "--audio", "data/sounds", "--set", "recordings_table=data/sites.csv") == 0
    assert run(clips, "--set", "features_file=data/x.npy") == 0
    Path("data").rename("moved")
    assert run("moved/sweeps.csv", "--out", "studies/sweeps") == 0
    assert saved()["features_file"] == (tmp_path / "moved/x.npy").as_posix()
    Path("moved/sounds").rename("moved/audio")
    assert run("studies/sweeps", "--unset", "features_file") == 0
    assert saved()["distance"] == "outline" and set(Study.open("studies/sweeps").calls["site"]) == {"north"}


def test_a_settings_file_stays_in_charge_of_its_lines(clips):
    Path("my.toml").write_text('source = "data/sweeps.csv"\nk = 3')
    assert run("--settings", "my.toml") == run("studies/sweeps") == 0 and saved()["k"] == 3
    Path("my.toml").write_text('source = "data/sweeps.csv"')
    assert run("--settings", "my.toml") == 0 and saved()["k"] == 5


@pytest.mark.parametrize("arguments", [([0], 3), ([-1], "x"), ([0, 1], ["a", "b"]), (["0.wav"], "x")], ids=str)
def test_a_mistaken_decision_is_refused(clips, arguments):
    with pytest.raises(CallmapError):
        Study(clips).review(*arguments)
    assert not Path("studies/sweeps/reviews.csv").exists()


def test_moved_data_with_other_times_still_lead_back_to_their_decisions(scoped, tmp_path):
    moved = Path(shutil.move(scoped.parent, tmp_path / "disk"), "sweeps.csv")
    pd.read_csv(moved).assign(onset_s=0.002, offset_s=0.099).to_csv(moved, index=False)
    assert (run(moved), run(moved, "--out", "studies/sweeps")) == (1, 0)
    assert Study(moved).labels[0] == "mine"


def test_a_study_made_from_another_has_its_decisions_and_an_open_one_undoes_no_later_run(scoped):
    left_open = Study.open("studies/sweeps")
    assert run("studies/sweeps", "--out", "second") == run("studies/sweeps", "--set", "k=4") == 0
    assert Study.open("second").labels[0] == "mine"
    with pytest.raises(CallmapError, match="Open it again"):
        left_open.save(only_map=True)
    assert saved()["k"] == 4


def test_a_format_1_study_that_was_never_saved_opens(clips):
    Study(clips).review([0], "mine")
    Path("studies/sweeps", folders.UNSAVED).unlink()
    assert Study.open("studies/sweeps").labels[0] == "mine"


def test_junk_is_not_exported_as_a_call(clips):
    Study(clips).review([0], not_a_call=True)
    assert main(["export", "studies/sweeps", "--out", "raven"]) == 0
    assert len(list(Path("raven").rglob("*.txt"))) == 35 and not list(Path("raven").rglob("0.*"))
