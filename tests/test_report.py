import base64
import io
import re

import numpy as np
import pytest
import soundfile
from bs4 import BeautifulSoup
from matplotlib.text import Text
from test_plots import LABELS, write_tones

from callmap.presentation import report, results
from callmap.presentation.report import parts, skipped, suspects
from helpers import CallmapError, Study, evaluation
from helpers.errors import NotDefinedError


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr(parts, "DPI", 30)
    monkeypatch.setattr(suspects, "SUSPECTS", 1)


def section(page, name):
    """The text from a heading to the next."""
    texts = []
    for part in page.find(id=name).find_next_siblings():
        if part.name == "h2":
            break
        texts.append(part.get_text())
    return " ".join(" ".join(texts).split())


def test_a_full_report(tmp_path):
    labels = LABELS * 12 + [""]
    labels[0], labels[1] = "grünt", "=1+1"
    study = write_tones(tmp_path, labels)
    with (tmp_path / "t.csv").open("a") as table:
        table.write("gone&amp;.wav,0,1,a,u\n")
    study.review([1], LABELS[1], reviewer="test")
    page = BeautifulSoup(results.write_results(study).read_bytes(), "html.parser")

    named = {label.get_text() for label in page.select(".label") if label.parent.name != "h3"}  # those are groups
    assert named == {*LABELS, "(no label)"}
    assert not page.select("script, .label b, .absent")
    assert all(tag["src"].startswith("data:") for tag in page.select("[src]"))
    assert all(tag["href"].startswith(("#", "data:")) for tag in page.select("[href]"))

    original, reviewed = study.scores["original"], study.scores["reviewed"]["original"]
    assert original["S"] < reviewed["S"]
    first = " ".join(page.find(id="summary").get_text().split())
    assert study.scores["headline"]["sentence"] in first and f"{original['S_cross_caller']:.1f}%" in first
    assert not re.search("HDBSCAN|S_norm|Rand|silhouette", first + section(page, "scores"))
    for words in ("not independent", f"{reviewed['S']:.1f}", f"{original['S']:.1f}", "S_norm", "HDBSCAN"):
        assert words in section(page, "appendix")
    assert not page.find(id="appendix").find_next("details").has_attr("open")
    for words in ("Duration alone", "Chance", "from other callers"):
        assert words in section(page, "scores")
    assert "Labelled grünt; its neighbours suggest <b>x</b>" in section(page, "suspects")
    sound = page.find(id="suspects").find_next("audio")["src"].partition(",")[2]
    assert soundfile.info(io.BytesIO(base64.b64decode(sound))).duration == pytest.approx(0.1)
    assert "gone&amp;.wav" in section(page, "skipped")
    for words in ("window of 30 ms", "hop of 3.75 ms", "40 mel bands from 0 to 8000 Hz", "Review changed 1 label."):
        assert words in section(page, "methods")


@pytest.mark.parametrize(
    ("labels", "callers", "reason"),
    [
        ([""] * 14, "u", "No call has a label"),
        (["a"] * 14, "uv", "needs at least two"),
        (["a"] * 13 + ["b"], "uv", "more than one call"),
        (["a", "b"] * 7 + ["c"], "u", "as it has a single call: c"),
        (["a", "b"] * 7, "uv", "Too few labels were shared between callers"),
    ],
)
def test_what_is_absent_is_explained(tmp_path, labels, callers, reason):
    page = BeautifulSoup(report.render_report(write_tones(tmp_path, labels, callers)), "html.parser")
    assert reason in " ".join(page.get_text().split())
    assert page.find(id="map").find_next_sibling().name == "img"
    assert not {"nan", "None", "nan%"} & set(page.get_text(" ").split())


def test_labels_given_since_reach_everything_and_are_marked(tmp_path, monkeypatch):
    study = write_tones(tmp_path, [""] * 28, callers=[""])
    for pitch, label in enumerate(["low", "middle", "high"]):
        study.review([pitch, pitch + 7, pitch + 14], label, reviewer="test")
    study.reviews.accept([21, 22], ["low", "low"])  # the second is wrong
    with (study.folder / "reviews.csv").open("a") as file:
        file.write("cut short\n")
    study.reviews.refresh()
    drawn = []

    def picture(draw):
        drawn.append(" ".join(text.get_text() for text in draw().findobj(Text)))
        return {"src": "", "width": 1}

    monkeypatch.setattr(parts, "picture", picture)
    page = BeautifulSoup(report.render_report(study), "html.parser")
    text = " ".join(page.get_text(" ").split())

    assert "No call has a label" not in text and "people gave or changed 9 labels, and a model gave 2" in text
    assert "No label for 28" not in text and text.count("No caller for") == 1
    rows = [[cell.get_text() for cell in row("td")] for row in page.find(id="counts").find_next("table")("tr")]
    assert ["low", "5", "3", "2"] in rows and ["(no label)", "17", "0", "0"] in rows
    assert sum("middle" in words and "by a model" in " ".join(words.split()) for words in drawn) >= 4
    by_people = evaluation.neighbour_scores(study.space, np.where(np.arange(28) < 21, study.labels, ""))
    first = page.find(id="summary").get_text()
    assert f"{by_people.S:.1f}% shared" in first and "no evidence" in first and "not been checked blind" in first
    assert "1 decision: the row is incomplete" in section(page, "reviews")


def test_a_new_name_leaves_labels_independent_but_a_merger_does_not_and_junk_is_no_new_label(clips):
    study = Study(clips, out=clips.parent / "study")
    study.relabel("up", "rise")
    assert study.classifier_score.independent and not parts.labelling(study).caveat
    assert "36 calls, 4 callers" in study.classifier_score.sentence
    study.review([1], not_a_call=True)
    assert parts.labelling(study).changed == 12
    study.relabel("flat", "rise")
    assert not study.classifier_score.independent and parts.labelling(study).caveat


def test_a_section_that_fails_costs_only_itself_but_bad_input_stops_the_report(tmp_path, monkeypatch):
    def fail_with(error):
        def build(study):
            raise error

        monkeypatch.setattr(skipped, "build", build)

    monkeypatch.setattr(report, "SECTIONS", [skipped])
    study = write_tones(tmp_path, [""] * 14)
    fail_with(NotDefinedError("Too few."))
    assert section(BeautifulSoup(report.render_report(study), "html.parser"), "skipped") == "Not available. Too few."
    fail_with(ZeroDivisionError("by zero"))
    with pytest.warns(RuntimeWarning, match="by zero"):
        assert "by zero" in section(BeautifulSoup(report.render_report(study), "html.parser"), "skipped")
    fail_with(CallmapError("A mistake."))
    with pytest.raises(CallmapError, match="A mistake"):
        report.render_report(study)


def test_an_edited_report_is_kept(tmp_path):
    study = write_tones(tmp_path, [""] * 14)
    path = results.write_results(study)
    assert report.render_report(Study(study.source, out=study.folder, preset="paper")).encode() == path.read_bytes()
    path.write_text("my notes")
    with pytest.raises(CallmapError, match="edited"):
        results.write_results(study)
    assert path.read_text() == "my notes"


def test_labels_that_differ_only_in_their_recordings_are_exposed(tmp_path, caplog):
    rng, rows = np.random.default_rng(0), ["filename,onset_s,offset_s,label"]
    for number in range(10):
        sound = rng.normal(0, (0.002, 0.02)[number % 2], 20_000)
        for call in range(4):
            start = 2000 + 4500 * call
            sound[start : start + 800] += 0.5 * np.sin(np.arange(800))
            rows.append(f"{number}.wav,{start / 8000},{start / 8000 + 0.1},{'ab'[number % 2]}")
        soundfile.write(tmp_path / f"{number}.wav", sound, 8000)
    (tmp_path / "calls.csv").write_text("\n".join(rows))
    page = BeautifulSoup(report.render_report(Study(tmp_path / "calls.csv", out=tmp_path / "study")), "html.parser")
    assert "These labels follow the recording: a, b." in " ".join(page.get_text().split())
    assert "Background alone 100.0" in " ".join(page.find(id="scores").find_next("table").get_text(" ").split())
    assert "The background noise alone scored 100.0%" in page.find(id="summary").get_text()
    study = Study(tmp_path / "calls.csv", out=tmp_path / "study")
    study.save()
    with caplog.at_level("INFO", "callmap"):
        results.log_scores(study)
    assert "The background noise alone scored 100.0%" in caplog.text


def test_a_long_call_is_played_whole_and_kept_small(tmp_path):
    for number in range(10):
        soundfile.write(tmp_path / f"{number}.wav", 0.5 * np.sin(np.arange(6 * 44_100) / (20 + number)), 44_100)
    sound = base64.b64decode(
        parts.sound(Study(tmp_path, out=tmp_path / "study", long_clips=True), 0)["src"].partition(",")[2]
    )
    assert soundfile.info(io.BytesIO(sound)).duration == pytest.approx(6, abs=0.1) and len(sound) < 100_000
