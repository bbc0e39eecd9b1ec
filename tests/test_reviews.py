"""Decisions survive everything that users do to a study, and are never applied to the wrong call."""

import re
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap.presentation.cli import main
from callmap.study.reviews import CallChangedError
from helpers import CallmapError, Study


@pytest.fixture
def reopen(clips, tmp_path):
    return lambda **settings: Study(clips, out=tmp_path / "study", **settings)


def label_of(study, filename):
    return study.calls.set_index("filename").at[filename, "label"]


def edit(table, change):
    change(pd.read_csv(table, dtype=str)).to_csv(table, index=False)


@pytest.mark.parametrize("label", ["=1+1", 'a"b', "<b>x</b>", "grünt", "007", "a,b;c"])
def test_a_decision_survives_other_settings_and_a_reordered_table(reopen, clips, label):
    source = clips.read_bytes()
    reopen().review([4], label, reviewer="=me")
    assert clips.read_bytes() == source
    edit(clips, lambda table: table[::-1])
    study = reopen(distance="pad", fmax_hz=3000)
    assert label_of(study, "4.wav") == label and (study.labels != study.source_labels).sum() == 1
    assert ",=" not in (study.folder / "reviews.csv").read_text(encoding="utf-8")


def test_undo_only_appends_and_restores_the_decision_before(reopen):
    study = reopen()
    study.review([0, 1], "first", how="lasso")
    action = study.review([1, 2], "second")
    before = (study.folder / "reviews.csv").read_bytes()
    study.undo(action)
    study.review([0], unsure=True)
    assert (study.folder / "reviews.csv").read_bytes().startswith(before)
    assert reopen().labels[:3].tolist() == ["first", "first", "flat"]
    assert reopen().reviews.decisions[:3].tolist() == ["unsure", "relabel", ""]


def test_a_decision_follows_a_renamed_file_but_not_changed_audio_or_labels(reopen, clips):
    reopen().review(range(5), "new")
    audio = clips.parent / "audio"
    (audio / "0.wav").rename(audio / "renamed.wav")
    samples, rate = sf.read(audio / "1.wav")
    sf.write(audio / "1.wav", samples[::-1], rate)
    for name in ("twin1.wav", "twin2.wav"):
        (audio / name).write_bytes((audio / "4.wav").read_bytes())
    text = clips.read_text().replace("\n0.wav", "\nrenamed.wav").replace("\n2.wav,flat", "\n2.wav,up")
    clips.write_text(text.replace("\n3.wav", "\ngone.wav").replace("\n4.wav", "\ntwin1.wav") + "twin2.wav,down,\n")
    study = reopen()
    assert study.calls.loc[study.labels == "new", "filename"].tolist() == ["renamed.wav"]
    assert study.reviews.unapplied["reason"].tolist() == [
        "the call's audio has changed",
        "the label in the source has changed",
        "no call matches",
        "several calls have this audio",
    ]


def test_a_decision_survives_added_calls_that_change_the_loudest_channel(tmp_path):
    stereo = np.random.default_rng(0).uniform(-0.1, 0.1, (16000, 2)) * [2, 1]
    stereo[12000:, 1] *= 9
    sf.write(tmp_path / "a.wav", stereo, 8000)
    table = pd.DataFrame({"filename": "a.wav", "onset_s": np.arange(20) / 10, "offset_s": np.arange(1, 21) / 10})
    table[:12].to_csv(tmp_path / "t.csv", index=False)
    first = Study(tmp_path / "t.csv", out=tmp_path / "study")
    first.review([3], "new")
    table.to_csv(tmp_path / "t.csv", index=False)
    second = Study(tmp_path / "t.csv", out=tmp_path / "study")
    assert (first.calls["channel"][3], second.calls["channel"][3], second.labels[3]) == (1, 2, "new")


def test_a_row_cut_off_by_a_crash_harms_no_other(reopen):
    study = reopen()
    study.review([0], "kept")
    study.review([1], 'grünt, "torn"')
    path = study.folder / "reviews.csv"
    content = path.read_bytes()
    path.write_bytes(content[: content.index("ü".encode()) + 1])
    reopen().review([2], "später")
    assert reopen().labels[:3].tolist() == ["kept", "down", "später"]
    assert reopen().reviews.unapplied["reason"].tolist() == ["the row is incomplete"]


def test_the_file_still_works_after_a_spreadsheet_has_saved_it(reopen):
    study = reopen()
    study.review([0], "grünt")
    path = study.folder / "reviews.csv"
    pd.read_csv(path).assign(note="mine").to_csv(path, sep=";", decimal=",", encoding="cp1252", index=False)
    reopen().review([1], "später")
    assert reopen().labels[:2].tolist() == ["grünt", "später"]
    header, rest = path.read_bytes().split(b"\n", 1)
    path.write_bytes(header.title() + b"\n  \n" + rest.replace(b";", b"; "))
    assert reopen().labels[:2].tolist() == ["grünt", "später"] and reopen().reviews.unapplied.empty
    path.write_text("something,else\n")
    with pytest.raises(CallmapError, match="lacks the columns"):
        reopen().review([2], "x")
    assert path.read_text() == "something,else\n"


def test_two_processes_at_once_lose_nothing(reopen, clips):
    folder = reopen().folder
    code = "import sys, helpers; s = helpers.Study(sys.argv[1], out=sys.argv[2]); n = int(sys.argv[3])\n"
    code += "for i in range(n, 36, 2): s.review([i], f'by {n}')"
    processes = [subprocess.Popen([sys.executable, "-c", code, clips, folder, n]) for n in "01"]
    assert [process.wait() for process in processes] == [0, 0]
    assert reopen().labels.tolist() == ["by 0", "by 1"] * 18


def test_headline_scores_stay_on_the_source_labels(reopen):
    study = reopen()
    before = study.scores["original"]
    study.review([0, 1, 2], "up")
    assert study.scores["original"] == before
    assert study.scores["reviewed"]["changed"] == 2 and study.scores["reviewed"]["original"]["S"] < before["S"]


def test_decisions_follow_clips_that_swapped_names(reopen, clips):
    reopen().review([0], "new")
    first, second, spare = (clips.parent / "audio" / name for name in ("0.wav", "3.wav", "spare"))
    first.rename(spare)
    second.rename(first)
    spare.rename(second)
    assert (label_of(reopen(), "0.wav"), label_of(reopen(), "3.wav")) == ("up", "new")


def test_a_label_from_a_folder_keeps_its_leading_space(clips, tmp_path):
    folder = shutil.copytree(clips.parent / "audio", tmp_path / "sorted" / " up").parent
    study = Study(folder, out=tmp_path / "study")
    study.review([0], "new")
    study.review([1])
    assert study.labels[:2].tolist() == ["new", " up"] and study.reviews.unapplied.empty


def test_a_bulk_decision_on_a_full_disk_changes_nothing(reopen):
    resource = pytest.importorskip("resource")
    reviews = reopen().reviews
    reviews.decide([0], "kept")
    before, limits = reviews.path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for calls, room in ((range(36), 2000), ([1], 50)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + room, limits[1]))
        try:
            with pytest.raises(CallmapError, match="not saved"):
                reviews.decide(calls, "lost")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert reviews.path.read_bytes() == before and "lost" not in reviews.labels


def test_redo_brings_back_what_was_undone_last(reopen):
    reviews = reopen().reviews
    first, second = reviews.decide([0, 1], "first"), reviews.decide([1], "second")
    reviews.undo(second)
    reviews.undo(first)
    assert reviews.undone["action"].tolist() == [second, first, first]
    reviews.redo(first)
    assert reopen().labels[:2].tolist() == ["first", "first"] and reviews.undone["action"].tolist() == [second]


def test_keeping_a_label_that_another_window_has_changed_is_refused(reopen):
    mine, theirs = reopen().reviews, reopen().reviews
    theirs.decide([1], "theirs")
    with pytest.raises(CallChangedError, match="theirs"):
        mine.decide([0, 1], seen=["up", "down"])
    assert mine.labels[1] == "theirs" and len(mine.applied) == 1


def test_a_person_beats_a_model_and_junk_has_no_label(reopen, clips):
    edit(clips, lambda table: table.assign(label=table["label"].where(table.index > 4)))
    reviews = reopen().reviews
    reviews.decide([0], "mine")
    reviews.decide([1, 6], not_a_call=True)
    action = reviews.accept(range(6), list("abcdef"))
    reviews.decide([2])
    assert reopen().labels[:7].tolist() == ["mine", "", "c", "d", "e", "flat", ""]
    assert reviews.labelled_by[:7].tolist() == ["person", "", "person", "model", "model", "source", ""]
    assert np.flatnonzero(reviews.not_a_call).tolist() == [1, 6]
    reviews.undo(action)
    assert reviews.labels[:5].tolist() == ["mine", "", "c", "", ""]


@pytest.mark.parametrize("format_1", [False, True])
def test_time_and_not_row_order_says_which_decision_is_latest(reopen, format_1):
    reviews = reopen().reviews
    for label in ("a", "b", "c"):
        reviews.decide([0], label)
    reviews.undo(reviews.decide([0], "d"))
    edit(reviews.path, lambda table: table[::-1])
    if format_1:  # whose times were in whole seconds
        edit(reviews.path, lambda table: table.drop(columns="exact").assign(time="2026-01-01T00:00:00+00:00"))
    assert reopen().labels[0] == "c"


@pytest.mark.parametrize(("label", "changed"), [("01", "1"), ("1-2", "02-Jan"), ("β", "?"), ("1e3", "1000")])
def test_a_label_that_a_spreadsheet_changed_is_noticed_and_can_be_restored(reopen, label, changed):
    reviews = reopen().reviews
    reviews.decide([0], label)
    edit(reviews.path, lambda table: table.assign(label=changed))
    reviews.refresh()
    assert reviews.labels[0] == "up" and reviews.unapplied["reason"].tolist() == ["a spreadsheet has changed the label"]
    reviews.attach()
    assert reopen().labels[0] == label


def test_format_1_labels_that_a_spreadsheet_changed_are_noticed(reopen, clips):
    edit(clips, lambda table: table.assign(label=["01", "02"] * 18))
    reviews = reopen().reviews
    for call, label in enumerate(["02", "1-2", "7"]):
        reviews.decide([call], label)
    edit(
        reviews.path,
        lambda table: table.drop(columns="exact").assign(label=["2", "2-Jan", "7"], original_label=[1, 2, 1]),
    )
    reviews.refresh()
    assert reviews.labels[:3].tolist() == ["01", "02", "7"] and len(reviews.unapplied) == 2


def test_a_kept_label_follows_a_change_of_case_in_the_source(reopen, clips):
    reopen().review([0])
    reopen().review([1], "up")
    edit(clips, lambda table: table.assign(label=table["label"].str.title()))
    assert reopen().labels[:2].tolist() == ["Up", "Up"]


@pytest.mark.parametrize("then", ["open", "decide in an old window", "decide in a spreadsheet's format"])
def test_decisions_come_back_after_an_old_copy_is_saved_over_them(reopen, then, caplog):
    old_window = reopen()
    first = old_window.review([0], "undone")
    path = old_window.reviews.path
    stale = path.read_bytes()
    reopen().review([1, 2], "01")
    reopen().undo(first)
    path.write_bytes(stale)
    if "spreadsheet" in then:
        pd.read_csv(path).assign(note="mine").to_csv(path, sep=";", encoding="cp1252", index=False)
    (reopen() if then == "open" else old_window).review([3], "last")
    assert reopen().labels[:4].tolist() == ["up", "01", "01", "last"] and len(reopen().reviews.applied) == 3
    assert caplog.text.count("had lost 3 decisions") == 1 and (b"mine" in path.read_bytes()) == ("spreadsheet" in then)


def test_deleting_the_file_starts_afresh(reopen):
    reopen().review([0], "old")
    reopen().reviews.path.unlink()
    reopen().review([1], "new")
    assert reopen().labels[:2].tolist() == ["up", "new"]


def test_a_decision_is_refused_if_another_window_has_decided_since(reopen):
    mine, theirs = reopen().reviews, reopen().reviews
    seen = mine.stamps[:3]
    action = theirs.decide([1], how="blind")
    with pytest.raises(CallChangedError) as refusal:
        mine.decide(range(3), "mine", stamps=seen)
    assert refusal.value.facts["calls"] == [1] and mine.earlier[:3].tolist() == ["source", "blind", "source"]
    theirs.undo(action)
    assert mine.decide(range(3), "mine", stamps=seen)


def test_one_word_in_two_unicode_forms_is_one_label_and_one_file_name(reopen, clips):
    composed, decomposed = (unicodedata.normalize(form, "cr\xe9") for form in ("NFC", "NFD"))
    audio = clips.with_name("audio")
    (audio / "0.wav").rename(audio / f"{decomposed}.wav")
    edit(clips, lambda table: table.replace({"0.wav": f"{decomposed}.wav", "up": decomposed}))
    study = reopen(colours={decomposed: "teal"})
    study.review([0, 1], decomposed)
    assert set(study.labels) == {composed, "down", "flat"} and study.reviews.decisions[0] == "keep"
    assert list(study.settings.colours) == [composed]
    (audio / f"{decomposed}.wav").rename(audio / f"{composed}.wav")  # copied off the Mac, then trimmed a little
    edit(clips, lambda table: table.assign(onset_s=0.002, offset_s=0.099))
    assert reopen().reviews.decisions[:3].tolist() == ["keep", "relabel", ""]


def test_relabel_is_one_action_that_leaves_each_label_its_author(reopen, clips, capsys, monkeypatch):
    monkeypatch.setattr("callmap.presentation.results.write_results", lambda study: study.folder)
    edit(clips, lambda table: table.assign(label=table["label"].where(table.index < 30)))
    study = reopen()
    study.reviews.accept([30, 31], ["up", "down"])
    study.review([0], unsure=True)
    before, folder = study.labels.tolist(), str(study.folder)
    assert main(["relabel", folder, "up", "down"]) == 0
    merged = reopen()
    assert merged.labels.tolist() == ["down" if label == "up" else label for label in before]
    assert np.flatnonzero(merged.by_model).tolist() == [30, 31]
    assert merged.reviews.decisions.tolist() == study.reviews.decisions.tolist()  # nobody has listened to them
    assert main(["decisions", folder, "--undo", re.search(r"--undo (\w+)", capsys.readouterr().out)[1]]) == 0
    assert reopen().labels.tolist() == before
    assert main(["relabel", folder, "Up", "x"]) == main(["relabel", folder, "up", " "]) == 1
    assert "The labels are: 'down', 'flat', 'up'" in capsys.readouterr().err
