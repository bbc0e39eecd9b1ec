"""The new-species page's Python half, driven with the requests that a browser would send."""

import html
import io
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import soundfile
from dashboard_data import Screen, write_recording

from callmap.presentation.dashboards import NewSpecies, form
from callmap.presentation.dashboards.jobs import Job
from callmap.presentation.report import render_report
from helpers import Study, compare


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def screen(monkeypatch):
    """The page, with its jobs done at once in this process. The browser tests run real ones."""

    def start(studies, task, arguments, **notes):
        job = Job(studies / ".runs" / "trial")
        job._write("job", {"task": task, "arguments": arguments, **notes})
        job.carry_out()
        return job

    monkeypatch.setattr(Job, "start", start)
    return Screen(NewSpecies())


def finish(screen, action):
    screen.do(action)
    screen.do("poll")
    assert not screen.last["problem"], screen.last["status"]
    return screen.board.page.study


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_no_search_replaces_a_table_or_a_study(screen, tmp_path):
    for year, pitch in (("2023", 0.6), ("2024", 0.9)):
        write_recording(tmp_path / year / "site1" / "audio" / "dawn.wav", pitch=pitch)
    screen.do("check", source=str(tmp_path / "2023/site1/audio"))
    finish(screen, "segment")
    assert "14 calls in 1 file" in screen.slots["overview"]
    first = finish(screen, "run")
    first.review([0, 1], "mine")
    kept = {path: path.read_bytes() for path in [first.source, *first.folder.glob("*.*")]}

    screen.do("check", source=str(tmp_path / "2024/site1/audio"))
    assert "Explore the map" not in screen.slots["run"]
    second = finish(screen, "segment")
    assert "earlier search" not in screen.slots["overview"]
    screen.do("check", source=str(tmp_path / "2023/site1/audio"))
    assert finish(screen, "segment").folder == first.folder  # the very same search
    screen.do("finder", source=screen.board.page.form["recordings"], search_threshold_db="20")
    third = finish(screen, "segment")
    assert "earlier search" in screen.slots["overview"]
    screen.do("inherit", folder=str(first.folder))
    assert screen.board.page.study.labels[:3].tolist() == ["mine", "mine", ""]

    assert len({study.folder for study in (first, second, third)}) == 3
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert [path.name for path in (tmp_path / "2023/site1/audio").iterdir()] == ["dawn.wav"]


def test_calls_are_found_in_uploaded_recordings(screen, tmp_path):
    write_recording(tmp_path / "dawn.wav")
    content = zipped({"dawn.wav": (tmp_path / "dawn.wav").read_bytes()})
    screen.do("upload", file="field.zip", size=len(content), offset=0, buffers=[content])
    assert len(finish(screen, "segment").calls) == 14


def test_the_finder_passes_over_damage_and_silence_and_plays_what_it_shows(screen, tmp_path):
    write_recording(tmp_path / "field" / "b.wav", start_s=20)
    write_recording(tmp_path / "field" / "c.wav")
    (tmp_path / "field" / "a.wav").write_text("damaged")
    screen.do("check", source=str(tmp_path / "field"))
    assert "a.wav" in screen.slots["trace"] and "<img" in screen.slots["trace"]
    assert '"b.wav" selected' in screen.slots["stretch"] and 19 < float(screen.board.page.form["search_start_s"]) < 27
    screen.do("listen", recording="b.wav")
    assert soundfile.info(io.BytesIO(screen.last["file"])).duration == pytest.approx(5)
    screen.do("recording", recording="c.wav")
    assert '"c.wav" selected' in screen.slots["stretch"]
    screen.do("preview", recording="c.wav", search_threshold_db="1")
    assert "“Above the noise (dB)”" in screen.slots["trace"] and "threshold_db" not in screen.slots["trace"]

    screen.do("preview", recording="c.wav", search_threshold_db="")
    assert '"auto: 12"' in screen.slots["search"] and '"auto: 8000"' in screen.slots["search"]
    study = finish(screen, "segment")
    assert "a.wav" in screen.slots["overview"] and "a.wav" in render_report(study)


def test_a_study_brings_back_its_settings_and_downloads_have_the_current_labels(screen, clips):
    (study := Study(clips, n_bands=24, missing=["", "a,b"], scope_labels=True)).save()
    screen.do("check", source=str(clips))
    assert screen.board.page.study.settings == study.settings and 'value="24"' in screen.slots["form"]
    screen.do("check", n_bands="", study_name="second")
    assert 'data-study_name="sweeps"' in screen.slots["overview"]
    assert screen.board.page.study.settings.n_bands != 24

    study.review([0], "brand new")
    screen.do("report", folder=str(study.folder))
    assert b"brand new" in screen.last["file"]


def test_a_comparison_is_the_commands_and_the_download_has_it_with_figures_and_transitions(screen, tmp_path):
    for name, pitch in (("north", 0.6), ("south", 1.2)):
        write_recording(tmp_path / f"{name}.wav", pitch=pitch)
    onsets = np.tile(0.5 + 0.8 * np.arange(14), 2)
    sites = np.repeat(["north", "south"], 14)
    table = pd.DataFrame({"filename": [f"{site}.wav" for site in sites], "onset_s": onsets, "offset_s": onsets + 0.1})
    table.assign(label=["loud", "faint"] * 14, site=sites).to_csv(tmp_path / "dawn.csv", index=False)
    screen.do("check", source=str(tmp_path / "dawn.csv"), others="bout_gap_s = 1")
    assert '"auto: label"' in screen.slots["form"]
    study = finish(screen, "run")
    screen.press("run", "compare")
    assert 'value="site"' in screen.slots["comparison"]
    screen.do("compare", **screen.buttons("comparison", "compare")[0], by="site", read_as="", within=False)
    assert compare(study, "site").sentence in html.unescape(screen.slots["compared"])
    study.review([0], "brand new")
    screen.press("run", "download")
    with zipfile.ZipFile(io.BytesIO(screen.last["file"])) as results:
        assert pd.read_csv(results.open("dawn/calls.csv"))["label"][0] == "brand new"
        names = {name.removeprefix("dawn/") for name in results.namelist()}
    assert names >= {"calls.csv", "compare-site-traits.csv", "figures/compare-site.pdf", "transitions.csv"}


def test_settings_stay_with_their_source_and_auto_shows_its_value(screen, clips):
    screen.do("check", n_bands="24")
    screen.do("check", source=str(clips))
    settings = screen.board.page.study.settings
    assert settings.n_bands == 24 and f'"auto: {settings.fmax_hz:g}"' in screen.slots["form"]
    screen.do("check", study_name="mine", others="scope_labels = true")
    screen.do("check", source=str(shutil.copy(clips, clips.with_name("other.csv"))))
    study = screen.board.page.study
    assert study.name == "other" and study.settings.n_bands != 24 and not study.settings.scope_labels
    assert 'value="24"' not in screen.slots["form"]


def test_the_count_of_labels_follows_decisions_made_elsewhere(screen, clips):
    screen.do("check", source=str(clips))
    for label, count, action in (("fourth", 4, "poll"), ("fifth", 5, "home")):
        Study(clips).review([count], label)
        screen.do(action)
        assert f"{count} labels" in screen.slots["overview"]


def test_errors_can_be_acted_on_in_the_page(screen, clips, tmp_path):
    shutil.copy(clips, clips.with_name("other.csv"))
    screen.do("check", source=str(clips.parent))
    tables = re.findall(r'data-source="([^"]+)"', screen.slots["problem"])
    assert len(tables) == 2
    screen.do("check", source=tables[0], study_name="first", same_calls="")
    assert screen.board.page.study.folder == tmp_path / "studies" / "first"
    screen.do("check", source=tables[1], study_name="first")
    assert "Name of the study" in screen.slots["problem"] and "--" not in screen.slots["problem"]

    Study(clips).review([0], "mine")
    moved = clips.parent.rename(tmp_path / "moved")
    screen.do("check", source=str(moved / clips.name))
    screen.do("check", study_name=re.search(r'data-study_name="([^"]+)"', screen.slots["problem"])[1])
    assert screen.board.page.study.labels[0] == "mine"


def test_a_job_that_is_stopped_or_dies_says_so(tmp_path):
    job = Job.start(tmp_path, "signal:pause", {})
    assert Job.running_in(tmp_path) == job
    job.stop()
    assert job.outcome() == {"problem": "Stopped."} and not Job.running_in(tmp_path)
    assert "stopped early" in Job(tmp_path / "vanished").outcome()["problem"]


@pytest.mark.parametrize(
    ("content", "size", "message"),
    [(b"text", 4, "cannot be unpacked"), (b"", 5e9, "over 4 GB"), (zipped({"../a.wav": b""}), 0, "outside its folder")],
    ids=["not a zip", "too large", "a path that leaves the folder"],
)
def test_a_bad_upload_is_refused(screen, tmp_path, content, size, message):
    screen.do("upload", file="calls.zip", size=size or len(content), offset=0, buffers=[content])
    assert screen.last["problem"] and message in screen.last["status"]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"hop_s": "-1"}, "“Hop (s)” = '-1'"),
        ({"others": "out = x"}, "no setting"),
        ({"others": "k"}, "name ="),
        ({"study_name": "../up"}, "cannot name a folder"),
    ],
)
def test_a_bad_box_is_explained_and_cannot_be_run(screen, tmp_path, fields, message):
    screen.do("check", **dict.fromkeys(form.FIELDS, "") | {"source": str(tmp_path)} | fields)
    assert message in html.unescape(screen.slots["problem"]) and 'data-do="run" disabled' in screen.slots["run"]
