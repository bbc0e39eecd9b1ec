"""The dashboards' Python half, driven with the requests that a browser would send."""

import base64
import html
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from dashboard_data import AWKWARD, PLANTED, Screen, folder, made_study, write_recording  # noqa: F401
from matplotlib.image import imread

from callmap import files
from callmap.presentation.dashboards import Explorer, Review, wording
from callmap.presentation.dashboards.pictures import picture, sharp_picture
from helpers import Settings, Study, errors
from helpers.plots.closeups import Band

# ruff: noqa: F811


def test_a_picture_puts_a_sound_where_its_axes_say():
    settings = Settings(fmin_hz=0, fmax_hz=10_100, n_bands=100, scale="linear")  # a band each 100 Hz
    decibels = np.full((5000, 100), -80.0)
    decibels[1001, 39] = 0  # a single frame, at 200 ms and 4 kHz
    drawn = picture(decibels, 1.0, settings)
    pixels = imread(io.BytesIO(base64.b64decode(drawn.uri.partition(",")[2])))[::-1, :, :3].sum(axis=2)
    y, x = (100 * (np.argwhere(pixels == pixels.max())[0] + 0.5) / pixels.shape).tolist()
    for place, ticks, expected in ((x, drawn.times, 200), (y, drawn.frequencies, 4)):
        assert np.interp(place, *np.array(ticks, dtype=float).T) == pytest.approx(expected, rel=0.01)


def test_a_sharp_picture_marks_the_call_where_its_axes_say():
    drawn = sharp_picture(np.sin(np.arange(8000)), 20_000, 1000, 5000, band=Band(500, 8500), shape=(8, 8))
    assert drawn.call == pytest.approx((12.5, 62.5))
    assert {text: place for place, text in drawn.times}["200"] == pytest.approx(62.5)
    assert {text: place for place, text in drawn.frequencies}["4"] == pytest.approx(43.75)


@pytest.mark.parametrize("band", [Band(0, 400), Band(10, 8000, log=True)])
def test_zooming_keeps_a_sound_where_the_axes_say(band):
    seconds = np.arange(32_000) / 16_000
    sound = np.sin(2 * np.pi * 100 * seconds) * np.exp(-(((seconds - 1.2) / 0.1) ** 2))
    drawn = sharp_picture(sound, 16_000, band=band, shape=(200, 200), box=(0.5, 0.75, 0.2, 0.4))
    pixels = imread(io.BytesIO(base64.b64decode(drawn.uri.partition(",")[2])), "jpeg")[::-1].sum(axis=2)
    y, x = 100 * np.argwhere(pixels > 0.97 * pixels.max()).mean(axis=0) / pixels.shape
    assert drawn.unit == "Hz" and (drawn.times[0][1], drawn.times[-1][1]) == ("1000", "1500")
    for place, ticks, expected in ((x, drawn.times, 1200), (y, drawn.frequencies, 100)):
        assert np.interp(place, *np.array(ticks, dtype=float).T) == pytest.approx(expected, rel=0.03)


def test_every_error_with_a_cure_has_one_in_the_pages_words():
    kinds = [kind for kind in vars(errors).values() if isinstance(kind, type) and getattr(kind, "cure", "")]
    for cures in (wording.CURES, wording.FORM_CURES):
        assert set(kinds) <= set(cures) and not re.search(r"--|=|Study\(", " ".join(cures.values()))


def test_filters_show_the_right_calls(folder):
    screen, calls = Screen(Explorer(study := Study.open(folder))), study.calls
    assert screen.drawn == list(range(len(calls)))
    screen.do("only", column="label", value='a"b', filter="weight", most="50")
    assert screen.drawn == calls.index[(calls["label"] == 'a"b') & (calls.index <= 100)].tolist()
    screen.do("only", column="label", value='a"b')
    screen.do("draw", filter="label", equals="=")
    assert screen.drawn == calls.index[calls["label"] == ""].tolist()
    screen.do("draw", colour="weight", filter="weight", least="10", most="12")
    assert screen.last["traces"][0]["marker"]["color"] == [10, 10.5, 11, 11.5, 12]
    screen.do("draw", filter="weight", least="1e9")
    assert screen.drawn == []


def test_every_column_can_colour_and_filter_and_text_stays_text(folder):
    screen = Screen(Explorer(study := Study.open(folder)))
    for name in screen.board.page.columns:
        screen.do("filter", colour=name, filter=name, dimensions="3")
        assert len(screen.drawn) == len(study.calls)
    screen.do("select", calls="0,1,2,3")
    page = "".join(screen.slots.values())
    assert "<b>x" not in page and "<i>planted" not in page and 'a"b' not in page
    assert all(label in html.unescape(page) for label in [*AWKWARD.values(), "<i>planted"])


def test_finding_a_call_plays_it_and_shows_its_true_neighbours(folder):
    screen = Screen(Explorer(study := Study.open(folder)))
    screen.do("find", find=study.calls["filename"][17].upper(), speed="0.5")
    nearest = study.space.distances([17], range(len(study.calls)))[0].argsort()[:8]
    assert re.findall(r'data-call="(\d+)"', screen.slots["panel"]) == [str(call) for call in nearest]
    assert soundfile.info(io.BytesIO(screen.last["file"])).duration == pytest.approx(2 * study.calls["duration_s"][17])
    screen.do("draw", filter="weight", most="2")
    screen.do("find", find="#90", filter="weight", most="2")
    assert 90 in screen.drawn and screen.last["mark"]["call"] == 90
    screen.do("find", find="(nothing")
    assert screen.last["problem"] and "(nothing" in screen.last["status"] and 'data-calls=""' in screen.slots["target"]


def test_a_hidden_call_is_never_relabelled(folder):
    screen = Screen(Explorer(study := Study.open(folder)))
    screen.do("select", calls=",".join(map(str, range(50))))
    screen.do("draw", filter="weight", most="2")
    screen.label(re.findall(r'data-calls="(.*)"', screen.slots["target"]), " @new ")
    assert np.flatnonzero(study.labels == "@new").tolist() == [0, 1, 2, 3, 4]
    screen.do("download", what="table")
    assert screen.table()["label"][0] == "'@new"
    assert screen.table()["original_label"].map(files.unescape).tolist() == list(study.source_labels)


def test_undo_takes_back_only_ones_own_decisions(folder):
    ann, bob = (Screen(Review(Study.open(folder)), reviewer=name) for name in ("ann", "bob"))
    ann.decide(5, "choose", label="one")
    bob.decide(6, "choose", label="two")
    reloaded = Screen(Review(Study.open(folder)))
    reloaded.press("record", "undo")
    assert reloaded.call == 5
    assert reloaded.buttons("record", "undo")[0]["action"] == ""
    assert Study.open(folder).reviews.applied[["call", "reviewer"]].to_numpy().tolist() == [[6, "bob"]]


def test_undo_names_what_it_took_back_and_redo_restores_it(folder):
    screen = Screen(Explorer(study := Study.open(folder)))
    screen.label([1, 2, 3], "buzz")
    screen.label([3, 4], "hum")
    screen.press("record", "undo")
    screen.press("record", "undo")
    assert "3 calls labelled “buzz”" in screen.last["status"] and list(study.labels) == list(study.source_labels)
    reloaded = Screen(Explorer(study))
    reloaded.press("record", "redo")
    reloaded.press("record", "redo")
    assert study.labels[1:5].tolist() == ["buzz", "buzz", "hum", "hum"]
    reloaded.press("record", "undo")
    reloaded.label([4], "later")
    assert reloaded.buttons("record", "redo")[0]["action"] == ""


def test_what_a_person_said_is_counted_first_and_replaced_only_if_agreed(folder):
    study, other = Study.open(folder), Study.open(folder)
    free, junk, unsure, late = np.flatnonzero(study.labels == "")[:4]
    sourced, same = (np.flatnonzero(study.labels == label)[0] for label in ("close", "short"))
    screen = Screen(Explorer(study))
    other.review([junk, late], not_a_call=True)
    other.review([unsure], unsure=True)
    screen.do("label", calls=f"{free},{junk},{unsure},{late},{sourced},{same}", new_label="short")
    assert "not a call</span> <small>(2)" in screen.slots["legend"]
    assert all(
        part in screen.slots["questions"]
        for part in ("4 calls", "2&nbsp;“✕ not a call”", "1&nbsp;“? unsure”", "1&nbsp;“close”")
    )
    assert study.reviews.applied["call"].tolist()[3:] == [free]

    other.review([late], "theirs")  # after the question was asked, so it is asked about again
    screen.press("questions", "answer", replace="")
    assert "1&nbsp;“theirs”" in screen.slots["questions"]
    screen.do("answer", question=screen.buttons("questions", "answer")[0]["question"])
    assert study.labels[[junk, unsure, sourced, late]].tolist() == ["short"] * 3 + ["theirs"]
    assert not screen.slots["questions"].strip()


def test_lassoed_calls_can_be_disputed_and_unknown_ones_wait_for_a_label(folder):
    study = Study.open(folder)
    wrong, cleared = (np.flatnonzero(study.labels == label)[-1] for label in ("short", "close"))
    study.review([wrong], "=1+1", how="lasso")
    study.review([cleared], "unknown", how="lasso")
    page = (screen := Screen(Review(study))).board.page
    assert wrong in page.waiting.rows[: page.waiting.left]
    screen.do("options", queue="unlabelled", blind=False)
    assert cleared in page.waiting.rows
    first, count = screen.call, page.waiting.left
    screen.decide(first, "typed", new_label="unknown")
    assert page.waiting.rows[-1] == first
    screen.decide(screen.call, "junk")
    assert page.waiting.left == count - 1 and study.reviews.not_a_call.sum() == 1


@pytest.mark.parametrize("blind", [False, True])
def test_a_second_tab_replaces_no_keep_and_no_blind_answer_unasked(folder, blind):
    ann, bob = (Screen(Review(Study.open(folder), blind=blind), reviewer=name) for name in ("ann", "bob"))
    call = ann.call
    bob.press("case", "decide", **({"choice": "choose", "label": "short"} if blind else {"choice": "keep"}))
    ann.press("case", "decide", choice="junk")
    assert f"#{call}" in ann.slots["questions"] and Study.open(folder).reviews.applied["reviewer"].tolist() == ["bob"]
    ann.press("questions", "answer", replace="")
    assert Study.open(folder).reviews.not_a_call[call]


def test_a_label_keeps_its_key_and_the_tenth_has_one(folder):
    def keys():
        return {one["label"]: one["key"] for one in screen.buttons("case", "decide") if one["choice"] == "choose"}

    screen = Screen(Review(Study.open(folder)))
    before = keys()
    for label in ("a", "b", "c", "d", "e"):
        screen.decide(0, "typed", new_label=label)  # each takes the place of the last
        assert before.items() < keys().items()
        before = keys()
    assert len(set(before.values()) - set("kauxzypl")) == len(before) == 12


def test_a_call_seen_in_a_tile_is_not_blind_even_after_a_reload(folder, monkeypatch):
    screen = Screen(Review(study := Study.open(folder)))
    tile = int(re.search(r'"Play #(\d+)"', screen.slots["case"])[1])
    screen.do("options", queue="suspect", blind=True)
    monkeypatch.setenv("CALLMAP_STUDY", str(folder))
    reloaded = Screen(Explorer(), memory=screen.memory)
    assert "Which label fits this call?" in reloaded.slots["case"] and "legend" not in reloaded.slots
    for call in (tile, reloaded.call):
        reloaded.decide(call, "choose", label="short")
    study.reviews.refresh()
    assert study.reviews.applied["how"].tolist() == ["typed", "blind"]


def test_a_reloaded_tab_keeps_its_study_when_the_command_named_another(folder, monkeypatch):
    other = shutil.copytree(folder, folder.with_name("other"))
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("CALLMAP_STUDY", str(folder))
    screen = Screen(Explorer())
    screen.do("home")
    screen.do("explore", folder=str(other))
    reloaded = Screen(Explorer(), memory=screen.memory)
    reloaded.label([0], "mine")
    assert Study.open(other).reviews.applied["label"].tolist() == ["mine"]
    assert not (folder / "reviews.csv").exists()


def test_the_queue_brings_up_planted_mistakes_and_unsure_calls_return(folder):
    screen = Screen(Review(study := Study.open(folder)))
    planted, met = np.flatnonzero(study.calls["<i>planted"] == "True"), []
    for _ in range(15):
        met.append(screen.call)
        screen.decide(screen.call, "unsure")
    assert len(set(met)) == 15 and len(set(met) & set(planted)) == PLANTED
    assert study.suspects["suspicion"][met].is_monotonic_decreasing
    screen.do("options", queue="unsure", blind=False)
    assert screen.call == met[0]


def test_blind_mode_shows_the_same_page_whatever_the_old_label(folder):
    screen = Screen(Review(study := Study.open(folder)))
    seen, pages = screen.call, {}
    screen.do("options", queue="suspect", blind=True)
    assert screen.call != seen
    for _ in range(10):
        case, call = screen.slots["case"], screen.call
        assert study.calls["filename"][call] not in case
        assert f'"Play #{call}"' not in case  # it is no label's typical call
        # Only the spectrogram and the row may differ, in the half of the page that is about this call.
        pages[study.labels[call]] = re.sub(
            r'(?s)<figure.*?</figure>|data-(call|id)="\d+', "", case.split("</section>")[0]
        )
        screen.decide(call, "unsure")
    assert len(pages) > 1 and len(set(pages.values())) == 1
    assert set(study.reviews.applied["how"]) == {"blind"}


@pytest.fixture
def unlabelled(made_study, tmp_path):
    shutil.copytree(made_study / "study" / "cache", tmp_path / "study" / "cache")
    return Study(made_study / "data" / "calls.csv", out=tmp_path / "study", label_column="none")


def test_groups_are_split_and_named_and_a_reload_keeps_the_grain(unlabelled):
    study, screen = unlabelled, Screen(Review(unlabelled), colour="found_type")
    assert "no labels to review" in screen.slots["case"]
    screen.do("go", to="explorer")
    assert f"0 of {study.types.count} named" in screen.slots["panel"]
    screen.do("grain", step="1")
    rows = np.flatnonzero(study.types.cut(study.types.count + 1) == 1)
    study.review(rows[:1], "odd one")
    screen.do("label", group="1", calls=screen.buttons("panel", "select")[1]["calls"], new_label="007")
    assert np.flatnonzero(study.labels == "007").tolist() == rows[1:].tolist() and study.labels[rows[0]] == "odd one"
    assert f"1 of {study.types.count + 1} named" in screen.slots["panel"] and "1 = 007" in screen.slots["legend"]
    screen.press("record", "undo")
    assert "007" not in study.labels and "= 007" not in screen.slots["legend"]
    reloaded = Screen(Explorer(study), memory=screen.memory)
    reloaded.do("panel", to="groups")
    assert f"{study.types.count + 1} groups" in reloaded.slots["grain"]


def test_from_a_few_answers_to_accepted_and_checked_predictions(unlabelled, folder):
    study, truth = unlabelled, Study.open(folder).labels
    screen = Screen(Review(study))
    screen.do("options", queue="unlabelled", blind=False)
    for _ in range(25):
        assert screen.call == next(row for row in study.predictions.order if not study.reviews.decisions[row])
        screen.decide(screen.call, "typed", new_label=truth[screen.call] or "unknown")
    taught, predictions = study.labels, study.predictions
    screen.do("confidence", min_confidence="0.5")
    offer = screen.slots["accept"]
    screen.do("accept")
    accepted = (predictions.confidence >= 0.5) & (study.reviews.decisions == "")
    assert accepted.sum() > 20 and ((study.reviews.labelled_by == "model") == accepted).all()
    assert f"for {accepted.sum()} calls" in offer
    screen.press("record", "undo")
    assert list(study.labels) == list(taught)
    screen.press("record", "redo")

    screen.do("options", queue="check", blind=False)
    for wrong in (False, True, False, False):
        assert accepted[screen.call] and "predicts" not in screen.slots["case"]
        screen.decide(screen.call, "choose", label="other" if wrong else study.labels[screen.call])
    screen.press("record", "undo")
    screen.decide(screen.call, "choose", label="other")  # a second answer
    assert "3 of 4 model labels were right" in screen.slots["case"]

    screen.do("go", to="explorer")
    by_model = np.flatnonzero(study.reviews.labelled_by == "model").tolist()
    rings = [trace["customdata"] for trace in screen.last["traces"] if trace["marker"]["symbol"] == "circle-open"]
    assert sorted(np.concatenate(rings)) == by_model
    screen.do("hover", call=by_model[0])
    assert "A model gave this label" in screen.slots["current"]


def test_a_call_leads_to_its_bout_and_its_path(tmp_path):
    write_recording(tmp_path / "dawn.wav")
    onsets = 0.5 + 0.8 * np.array([3, 0, 1, 2, 4, 7, 8, 9, 10, 11, 12])
    table = pd.DataFrame({"filename": "dawn.wav", "onset_s": onsets, "offset_s": onsets + 0.1, "label": "peep"})
    table.to_csv(tmp_path / "calls.csv", index=False)
    screen = Screen(Explorer(study := Study(tmp_path / "calls.csv", out=tmp_path / "study", bout_gap_s=1)))
    screen.do("pick", call=2)
    screen.do("panel", to="bout")
    assert screen.last["traces"][-1]["x"] == pytest.approx(study.embedding(2)[[1, 2, 3, 0, 4], 0], abs=1e-3)
    lefts = [float(left) for left in re.findall(r"left:([\d.]+)%;width", screen.slots["panel"])]
    assert lefts == pytest.approx(100 * 0.8 * np.arange(5) / 3.3, abs=0.1)
    screen.do("play_bout")
    assert soundfile.info(io.BytesIO(screen.last["file"])).duration == pytest.approx(3.3, abs=0.01)


def test_decisions_that_are_not_applied_can_be_attached_or_dropped(folder):
    (study := Study.open(folder)).review([0], "x")
    path = folder / "reviews.csv"
    path.write_bytes(path.read_bytes().replace(study.calls["samples_hash"][0].encode(), b"other"))
    screen = Screen(Explorer(study))
    (reason,) = study.reviews.unapplied["reason"]
    assert reason in html.unescape(screen.slots["record"])
    screen.do("unapplied", step="drop", reason=reason)
    assert "not applied" not in screen.slots["record"] and study.labels[0] != "x"
    screen.press("record", "undo")
    screen.do("unapplied", step="attach", reason=reason)
    assert "not applied" not in screen.slots["record"] and study.labels[0] == "x"


def test_a_study_whose_data_moved_or_changed_is_mended_in_the_page(clips, tmp_path, monkeypatch):
    (study := Study(clips, out=tmp_path / "study")).save()
    study.review([3], "mine")
    moved = clips.parent.rename(tmp_path / "moved")
    monkeypatch.setenv("CALLMAP_STUDY", str(study.folder))
    screen = Screen(Explorer())
    assert 'name="source"' in screen.slots["page"]
    screen.do("update", source=str(moved / clips.name))
    assert len(screen.drawn) == 36 and "mine" in screen.slots["legend"]
    (moved / "audio" / "0.wav").unlink()
    screen = Screen(Explorer())
    assert "Bring it up to date" in screen.slots["page"] and "Study(" not in screen.slots["page"]


def test_with_no_study_named_the_course_file_above_is_used(folder, tmp_path, monkeypatch):
    source = (folder.parent / "data" / "calls.csv").as_posix()
    (tmp_path / "study.toml").write_text(f'source = "{source}"\nout = "{folder.as_posix()}"')
    (tmp_path / "dashboards").mkdir()
    monkeypatch.chdir(tmp_path / "dashboards")
    monkeypatch.delenv("CALLMAP_COURSE", raising=False)
    assert Screen(Review()).board.page.study.folder == folder


def test_opening_a_finished_study_imports_nothing_heavy(folder):
    script = f"""
import sys
from helpers import Study
from callmap.presentation.dashboards import Explorer
board = Explorer(Study.open({str(folder)!r}))
for request in ({{"do": "start"}}, {{"do": "pick", "call": 3}}, {{"do": "go", "to": "review"}}):
    board.answer(request)
print(board.page.name, *{{"umap", "hdbscan", "sklearn", "seaborn", "matplotlib.pyplot"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["review"]
