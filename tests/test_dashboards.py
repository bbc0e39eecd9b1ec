"""The dashboards' Python half, driven with the requests that a browser would send."""

import base64
import html
import io
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import soundfile
from dashboard_data import AWKWARD, PLANTED, folder, made_study  # noqa: F401
from matplotlib.image import imread

from helpers import Settings, Study, files
from helpers.presentation.dashboards import Explorer, NewSpecies, Review, new_species
from helpers.presentation.dashboards.pictures import picture

# ruff: noqa: F811

FORM = dict.fromkeys(["source", "audio", "others", *new_species.NUMBERS, *new_species.CHOICES], "")


class Screen:
    """Keeps what a dashboard sends."""

    def __init__(self, board, **fields):
        self.board, self.slots, self.last = board, {}, {}
        self.fields = {"colour": "label", "dimensions": "2", "filter": "", "reviewer": "ann"} | fields
        board.send = self.receive
        self.do("start")

    def receive(self, message, buffers):
        self.slots |= message.get("slots", {})
        self.last |= message | ({"file": buffers[0]} if buffers else {})

    def do(self, action, **request):
        self.board.answer(self.fields | request | {"do": action})

    @property
    def drawn(self):
        return sorted(call for trace in self.last["traces"] for call in trace["customdata"])

    @property
    def call(self):
        return int(re.search(r'data-call="(\d+)"', self.slots["case"])[1])

    def table(self):
        return pd.read_csv(io.BytesIO(self.last["file"]), dtype=str, keep_default_na=False)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_picture_puts_a_sound_where_its_axes_say():
    settings = Settings(fmin_hz=0, fmax_hz=10_100, n_bands=100, scale="linear")  # a band each 100 Hz
    decibels = np.full((5000, 100), -80.0)
    decibels[1001, 39] = 0  # a single frame, at 200 ms and 4 kHz
    drawn = picture(decibels, 1.0, settings)
    pixels = imread(io.BytesIO(base64.b64decode(drawn.uri.partition(",")[2])))[::-1, :, :3].sum(axis=2)
    y, x = (100 * (np.argwhere(pixels == pixels.max())[0] + 0.5) / pixels.shape).tolist()
    for place, ticks, expected in ((x, drawn.times, 200), (y, drawn.frequencies, 4)):
        assert np.interp(place, *np.array(ticks, dtype=float).T) == pytest.approx(expected, rel=0.01)


def test_filters_show_the_right_calls(folder):
    screen, calls = Screen(Explorer(study := Study.open(folder))), study.calls
    assert screen.drawn == list(range(len(calls)))
    screen.do("filter", column="label", value='=a"b')
    assert screen.drawn == calls.index[calls["label"] == 'a"b'].tolist()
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
    screen.do("select", all="yes")
    page = "".join(screen.slots.values())
    assert "<b>x" not in page and "<i>planted" not in page and 'a"b' not in page
    assert all(label in html.unescape(page) for label in [*AWKWARD.values(), "<i>planted"])


def test_finding_a_call_plays_it_and_shows_its_true_neighbours(folder):
    screen = Screen(Explorer(study := Study.open(folder)))
    screen.do("find", find=study.calls["filename"][17].upper(), speed="0.5")
    nearest = study.space.distances([17], range(len(study.calls)))[0].argsort()[:8]
    assert re.findall(r'data-call="(\d+)"', screen.slots["nearest"]) == [str(call) for call in nearest]
    assert soundfile.info(io.BytesIO(screen.last["file"])).duration == pytest.approx(2 * study.calls["duration_s"][17])
    screen.do("find", find="(nothing")
    assert screen.last["problem"] and "(nothing" in screen.last["status"]


def test_a_hidden_call_is_never_relabelled(folder):
    screen = Screen(Explorer(study := Study.open(folder)))
    screen.do("select", calls=list(range(50)))
    screen.do("draw", filter="weight", most="2")
    screen.do("label", new_label=" @new ")
    assert np.flatnonzero(study.labels == "@new").tolist() == [0, 1, 2, 3, 4]
    screen.do("download", what="table")
    assert screen.table()["label"][0] == "'@new"
    assert screen.table()["original_label"].map(files.unescape).tolist() == list(study.source_labels)


def test_undo_takes_back_only_ones_own_decisions(folder):
    ann, bob = (Screen(Review(Study.open(folder)), reviewer=name) for name in ("ann", "bob"))
    ann.do("decide", call=5, choice="choose", label="one")
    bob.do("decide", call=6, choice="choose", label="two")
    reloaded = Screen(Review(Study.open(folder)))
    reloaded.do("undo")
    assert reloaded.call == 5
    reloaded.do("undo")
    assert reloaded.last["problem"]
    assert Study.open(folder).reviews.applied[["call", "reviewer"]].to_numpy().tolist() == [[6, "bob"]]


def test_the_queue_brings_up_planted_mistakes_and_unsure_calls_return(folder):
    screen = Screen(Review(study := Study.open(folder)))
    planted, met = np.flatnonzero(study.calls["<i>planted"] == "True"), []
    for _ in range(15):
        met.append(screen.call)
        screen.do("decide", call=screen.call, choice="unsure")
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
        assert f'"Play #{call}"' not in case  # it is no type's typical call
        # Only the spectrogram and the row may differ, in the half of the page that is about this call.
        pages[study.labels[call]] = re.sub(r'(?s)<figure.*?</figure>|data-call="\d+"', "", case.split("</section>")[0])
        screen.do("decide", call=call, choice="unsure")
    assert len(pages) > 1 and len(set(pages.values())) == 1
    assert set(study.reviews.applied["how"]) == {"blind"}


def test_unlabelled_calls_get_their_first_labels(made_study, tmp_path):
    study = Study(made_study / "data" / "calls.csv", out=tmp_path / "study", label_column="none")
    screen = Screen(Review(study))
    assert "no labels to review" in screen.slots["case"]
    screen.do("go", to="explorer")
    screen.do("filter", column="cluster", value="=0")
    screen.do("select", all="yes", filter="cluster", equals="=0")
    screen.do("label", new_label="007")
    assert ((study.labels == "007") == (study.clusters.assignments == 0)).all()
    screen.do("go", to="review")
    screen.do("options", queue="unlabelled", blind=False)
    assert "Accept 007" in screen.slots["case"]


def test_decisions_that_are_not_applied_are_pointed_out(folder):
    (study := Study.open(folder)).review([0], "x")
    path = folder / "reviews.csv"
    path.write_bytes(path.read_bytes().replace(study.calls["samples_hash"][0].encode(), b"other"))
    assert "audio has changed" in html.unescape(Screen(Explorer(study)).slots["record"])


def test_lost_audio_gives_a_helpful_page(folder, tmp_path, monkeypatch):
    shutil.copytree(folder.parent, tmp_path / "moved")
    next((tmp_path / "moved").rglob(Study.open(folder).calls["filename"][0])).unlink()
    monkeypatch.setenv("CALLMAP_STUDY", str(tmp_path / "moved" / "study"))
    assert "Put them back" in Screen(Explorer()).slots["page"]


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
from helpers.presentation.dashboards import Explorer
board = Explorer(Study.open({str(folder)!r}))
for request in ({{"do": "start"}}, {{"do": "pick", "call": 3}}, {{"do": "go", "to": "review"}}):
    board.answer(request)
print(board.page.name, *{{"umap", "hdbscan", "sklearn", "seaborn", "matplotlib.pyplot"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["review"]


def test_long_recordings_lead_to_the_search_and_then_the_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rate, rng = 16_000, np.random.default_rng(0)
    sound = rng.normal(0, 0.002, 12 * rate)
    for call in range(14):
        start = int((0.5 + 0.8 * call) * rate)
        sound[start : start + 1600] += 0.3 * np.hanning(1600) * np.sin(np.arange(1600) * (0.6 + call / 50))
    (tmp_path / "field").mkdir()
    soundfile.write(tmp_path / "field" / "dawn.wav", sound, rate)
    screen = Screen(NewSpecies(), **FORM)
    screen.do("choose", path=str(tmp_path / "field"))
    assert "Find calls in all recordings" in screen.slots["finder"]
    screen.do("segment", source=str(tmp_path / "field"))
    assert "14 calls in 1 file" in screen.slots["overview"]
    assert [path.name for path in (tmp_path / "field").iterdir()] == ["dawn.wav"]


@pytest.mark.parametrize(
    ("content", "size", "message"),
    [(b"text", 4, "cannot be unpacked"), (b"", 5e9, "over 4 GB"), (zipped({"../a.wav": b""}), 0, "outside its folder")],
    ids=["not a zip", "too large", "a path that leaves the folder"],
)
def test_a_bad_upload_is_refused(tmp_path, monkeypatch, content, size, message):
    monkeypatch.chdir(tmp_path)
    screen = Screen(NewSpecies(), **FORM)
    screen.do("upload", name="calls.zip", size=size or len(content), offset=0, buffers=[content])
    assert screen.last["problem"] and message in screen.last["status"]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"hop_s": "-1"}, "hop_s"), ({"others": "out = x"}, "no setting"), ({"others": "k"}, "name =")],
)
def test_a_bad_setting_is_explained_and_cannot_be_run(tmp_path, monkeypatch, fields, message):
    monkeypatch.chdir(tmp_path)
    screen = Screen(NewSpecies(), **FORM)
    screen.do("check", source=str(tmp_path), **fields)
    assert message in screen.slots["problem"] and "disabled" in screen.slots["run"]
