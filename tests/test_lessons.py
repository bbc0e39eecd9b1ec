"""The course: nbval runs every lesson, with its solutions and sliders, and each has the same parts."""

import ast
import base64
import io
import os
import re
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
import soundfile
import tomli_w

from callmap.files import bundled
from callmap.input.examples import example_table
from callmap.presentation import lessons
from helpers import CallmapError, NotDefinedError, Study, listen, read_calls

COURSE = bundled("notebooks")
LESSONS = {path.name[:2]: path.name for path in COURSE.glob("*.ipynb")}
ORDER = sorted(LESSONS)
ON_ARRAYS = ORDER[:7]
WARNINGS_FAIL = ",".join(f"error::{kind}" for kind in ("UserWarning", "RuntimeWarning", "FutureWarning"))
MOST_STEPS = 3
MOST_STEPS_OF_A_FIGURE = 4  # which cannot be spread over cells
MOST_STATEMENTS = 8  # with those inside loops and functions

SKIP_NO_STEP = """
import contextlib, callmap.presentation.lessons
callmap.presentation.lessons.if_possible = contextlib.nullcontext
"""
COLLECT_LESS = "import gc; gc.set_threshold(100_000)"  # as in conftest.py
MOVE_THE_SLIDERS = """
import helpers

def moving(interact):
    def decorator(**controls):
        def decorate(function):
            ends = [c if isinstance(c, list) else getattr(c, "options", 0) or (c.min, c.max) for c in controls.values()]
            for end in (0, -1):
                function(**{name: values[end] for name, values in zip(controls, ends)})
            return interact(**controls)(function)
        return decorate
    return decorator

helpers.lessons.interact = moving(helpers.lessons.interact)
"""


def cells_of(number):
    return nbformat.read(COURSE / LESSONS[number], 4).cells


def count_statements(nodes):
    return sum(isinstance(node, ast.stmt) and not isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)


def make_course(folder, **choices):
    """A folder to run lessons in, so that their studies are made away from the checkout."""
    course = folder / "notebooks"
    course.mkdir()
    shutil.copy(COURSE / "study.toml", course)
    if choices:
        (course / "study.toml").write_text(tomli_w.dumps(choices), encoding="utf-8")
    return course


def decisions_in(course):
    return {path: path.read_bytes() for path in course.parent.rglob("reviews.csv")}


def run_lesson(course, number, *, may_skip=False, edits=None):
    """Run a lesson with other values for the variables in `edits`, and with its sliders at both ends."""
    notebook = nbformat.read(COURSE / LESSONS[number], 4)
    for name, value in (edits or {}).items():
        (cell,) = [cell for cell in notebook.cells if re.search(rf"(?m)^{name} = ", cell.source)]
        cell.source = re.sub(rf"(?m)^{name} = .*", lambda _, line=f"{name} = {value!r}": line, cell.source)
    first = COLLECT_LESS + MOVE_THE_SLIDERS + ("" if may_skip else SKIP_NO_STEP)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(first))
    nbformat.write(notebook, course / LESSONS[number])

    before = decisions_in(course)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    options = ["-xq", "--nbval-lax", "--nbval-current-env", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, LESSONS[number]],
        cwd=course,
        env=environment | {"PYTHONWARNINGS": WARNINGS_FAIL},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-1000:]
    assert decisions_in(course) == before, "a lesson must make no decisions of its own"


def some_synthetic_calls(folder, count, columns):
    """Write part of the synthetic example's table, and give the settings that read it."""
    example = example_table("synthetic")
    pd.read_csv(example)[columns][:count].to_csv(folder / "my_calls.csv", index=False)
    return {"source": str(folder / "my_calls.csv"), "audio": str(example.parent / "audio")}


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return make_course(tmp_path_factory.mktemp("small"), source="synthetic", synthetic_calls=300)


@pytest.fixture(scope="session")
def unlabelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    return make_course(folder, **some_synthetic_calls(folder, 300, ["filename"]))


@pytest.fixture(scope="session")
def finches(tmp_path_factory, real_data):
    folder = tmp_path_factory.mktemp("finches")
    pd.read_csv(real_data / "zebra_finch/single_calls.csv")[::3].to_csv(folder / "finches.csv", index=False)
    return make_course(folder, source=str(folder / "finches.csv"), audio=str(real_data / "zebra_finch"))


@pytest.fixture(scope="session")
def rumbles(tmp_path_factory):
    """A folder of long, low, untrimmed synthetic clips, two of them nearly the same."""
    folder, rng, rate = tmp_path_factory.mktemp("clips"), np.random.default_rng(0), 2000
    for number in range(36):
        label, pitch_hz = [("rumble", 18), ("roar", 60), ("trumpet", 150)][number % 3]
        phase = 2 * np.pi * pitch_hz * rng.uniform(0.9, 1.1) * np.arange(rng.integers(2 * rate, 4 * rate)) / rate
        call = sum(np.sin(n * phase) / 8 for n in range(1, 6)) * np.hanning(len(phase))
        clip = np.pad(call, rng.integers(rate, 3 * rate, 2))
        clip += rng.normal(0, 0.005, len(clip))
        (folder / label).mkdir(exist_ok=True)
        soundfile.write(folder / label / f"{number}.wav", clip, rate)
    soundfile.write(folder / label / "again.wav", clip + rng.normal(0, 3e-5, len(clip)), rate)
    return folder


# Each class goes to one worker, so the runs are split into several.


class TestTheMethod:
    """Most lessons get a fifth of the synthetic example. benchmarks/lessons.py runs them all on the whole of it."""

    def test_as_shipped(self, tmp_path):
        run_lesson(make_course(tmp_path), "01")

    @pytest.mark.parametrize("number", ORDER[1:7])
    def test_on_synthetic_calls(self, small, number):
        run_lesson(small, number)


class TestGoingDeeper:
    """Lessons 12 to 14 are run after a learner's work, below."""

    @pytest.mark.parametrize("number", [*ORDER[7:11], "15"])
    def test_on_synthetic_calls(self, small, number):
        run_lesson(small, number)


class TestOtherCalls:
    """Lessons whose steps by hand read the audio meet real calls; those that lean most on labels go without."""

    @pytest.mark.parametrize("number", ["01", "07"])
    def test_on_zebra_finches(self, finches, number):
        run_lesson(finches, number, may_skip=True)

    @pytest.mark.parametrize("number", ["03", "04", "13"])
    def test_on_unlabelled_calls(self, unlabelled, number):
        run_lesson(unlabelled, number, may_skip=True)


class TestALearnersWork:
    @pytest.mark.parametrize("number", ["02", "07"])
    def test_one_line_takes_a_lesson_to_long_low_clips(self, rumbles, tmp_path, number):
        course = make_course(tmp_path, source="nowhere")  # so a cell that opened the course's study would fail
        run_lesson(course, number, may_skip=True, edits={"source": str(rumbles)})

    @pytest.mark.parametrize("number", ["13", "14"])
    def test_after_a_label_was_renamed(self, tmp_path, monkeypatch, number):
        monkeypatch.chdir(course := make_course(tmp_path, source="synthetic", synthetic_calls=300))
        study = Study.for_course()
        study.review(study.labels == "short", "chirp")
        run_lesson(course, number)

    def test_lesson_12_spares_a_recording_and_reports_the_labels_given_earlier(self, tmp_path, monkeypatch):
        course = make_course(tmp_path, **some_synthetic_calls(tmp_path, 120, ["filename", "label", "individual"]))
        monkeypatch.chdir(course)
        study = Study.for_course()
        study.review([0, 1, 2], "mine")
        own = tmp_path / "my recording.wav"
        soundfile.write(own, np.random.default_rng(0).normal(0, 0.1, (90_000, 2)), 44_100)
        content = own.read_bytes()

        run_lesson(course, "12", edits={"recording": str(own), "changes": {"n_bands": 20}})

        assert own.read_bytes() == content
        assert [folder.name for folder in study.folder.parent.iterdir() if folder.is_dir()] == [study.name]
        assert pd.read_csv(study.folder / "calls.csv")["label"][:3].tolist() == ["mine"] * 3
        assert "mine" in (study.folder / "report.html").read_text(encoding="utf-8")
        assert (course / f"{study.name}-report.html").is_file()  # where JupyterLab can open it
        assert sum("\tmine\t" in path.read_text() for path in (study.folder / "raven").glob("*.txt")) == 3
        assert Study.open(study.folder).settings.n_bands == 40  # the changes were only a preview


def title_of(number):
    return cells_of(number)[0].source.splitlines()[0].removeprefix("# ")


def test_the_contents_page_lists_the_lessons_in_order():
    rows = re.findall(r"(?m)^\| \[(.*)\]\((.*ipynb)\) .* (\d+) \|$", (COURSE / "README.md").read_text(encoding="utf-8"))
    minutes = [re.search(r"about (\d+) minutes", cells_of(number)[0].source)[1] for number in ORDER]
    assert rows == list(zip(map(title_of, ORDER), map(LESSONS.get, ORDER), minutes, strict=True))


@pytest.mark.parametrize("number", ORDER)
def test_lesson_has_its_parts_and_no_outputs(number):
    cells = cells_of(number)
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for part in ("**Time:**", "**Aims.**", "**How to read it.**", "## Exercises", "## Adapt this to your species"):
        assert part in prose
    solutions = [cell for cell in cells if cell.source.startswith("# Solution")]
    assert sum("(click to unfold)" in cell.source for cell in solutions) == prose.count("### Exercise") > 0
    assert all(cell.metadata.jupyter.source_hidden for cell in solutions)
    assert not any(cell.get("outputs") for cell in cells)

    assert all((COURSE / link).is_file() for link in re.findall(r"\]\(([\w/]+\.(?:ipynb|toml|md))", prose))
    assert "docs/" not in prose  # a copy of the course has none
    following = f"{int(number) + 1:02}"
    link = f"[{title_of(following)}]({LESSONS[following]})" if following in LESSONS else "[contents](README.md)"
    assert " ".join(prose.split()).rstrip(".").endswith(link)

    if any(re.search(r"interact\(|Explorer\(|Review\(", cell.source) for cell in cells):
        assert "reopened" in prose


@pytest.mark.parametrize("number", ORDER)
def test_cells_are_short_and_write_no_file_unguarded(number):
    sources = [cell.source for cell in cells_of(number) if cell.cell_type == "code"]
    for source in sources[:-1] if number == "07" else sources:  # which ends with the whole method in one cell
        tree = ast.parse(source)
        assert count_statements(tree.body) <= (MOST_STEPS_OF_A_FIGURE if "plt.subplots(" in source else MOST_STEPS), (
            source
        )
        assert count_statements(ast.walk(tree)) <= MOST_STATEMENTS, source
    code = "\n".join(sources)
    # These replace whatever file a learner points them at. The helpers refuse to.
    assert not re.search(r"\.(write(_text|_bytes)?|to_csv|to_excel|savez?|savefig)\(|\sopen\(", code)
    assert not re.search(r"(?m)^ *(from|import) callmap|^ *@interact", code)
    if number in ON_ARRAYS:
        assert "sounds, labels, callers = read_calls(source)" in sources[0]
        assert not re.search(r"\bStudy\b|\bassert ", code)


def test_the_course_uses_the_settings_of_the_command():
    assert Study(settings_file=COURSE / "study.toml").recipe.from_file == ()


def test_lessons_use_the_current_labels_but_never_a_models(clips, capsys):
    table = pd.read_csv(clips)
    table.loc[1, "label"] = ""
    table.to_csv(clips, index=False)
    study = Study(clips, out=clips.parent / "study")
    assert (lessons.labels_or_clusters(study) == study.source_labels).all()
    assert capsys.readouterr().out == ""

    study.review([0], "down")
    study.reviews.accept([1], ["up"])
    labels = lessons.labels_or_clusters(study)
    assert study.labels[:2].tolist() == ["down", "up"]
    assert labels.tolist() == ["down", "", *study.source_labels[2:]]
    assert "Not independent" in capsys.readouterr().out
    assert "Not independent" in lessons.caveat(study, labels)

    source, current = lessons.headline_scores(study)["S among all calls"]
    assert source == 100 > current


def test_a_label_that_vanishes_with_skipped_rows_is_named(clips, capsys):
    table = pd.read_csv(clips)
    table.loc[::2, "label"] = "slow"  # every call at 8 kHz
    table.to_csv(clips, index=False)
    lessons.say_what_was_read(Study(clips, out=clips.parent / "study", fmax_hz=8000))
    said = capsys.readouterr().out
    assert "18 of the source's 36 rows" in said
    assert "sample rate too low" in said
    assert "'slow'" in said


def test_calls_are_read_as_their_study_has_them_and_nothing_is_written(clips, tmp_path, monkeypatch, capsys):
    (home := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(home)
    table = pd.read_csv(clips)
    table.loc[1, "label"], table.loc[2, "filename"] = "", "gone.wav"
    table.to_csv(clips, index=False)
    sounds, labels, callers = read_calls(clips)
    assert "1 of the source's 36 rows" in capsys.readouterr().out
    assert not list(home.iterdir())

    study = lessons.study_of(sounds)
    assert (labels == study.labels).all() and (callers == study.callers).all() and sounds.settings == study.settings
    assert all(np.array_equal(samples, study.audio(call)[0]) for call, (samples, _) in enumerate(sounds))
    study.review([0], "mine")
    study.reviews.accept([1], ["up"])
    assert read_calls(clips)[1].tolist() == ["mine", "", *labels[2:]]
    assert "not independent" in capsys.readouterr().out


def test_a_slider_redraws_without_an_output_widget(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", shown.append)
    lessons.interact(label=["a", "<b>"])(lambda label: (label, plt.figure(figsize=(1, 1))))
    menu, view = shown[0].children
    menu.value = "<b>"
    assert view.value.startswith("<pre>&lt;b&gt;</pre><img") and not plt.get_fignums()


def test_a_disagreement_is_told_and_stops_nothing(capsys):
    lessons.agree([1, 2], np.array([1, 2.0001]))
    assert "the same" in capsys.readouterr().out
    with pytest.warns(UserWarning, match="differ"):
        lessons.agree([1, 2], [1, 2.1])


def test_a_long_sound_is_played_whole_from_a_small_page():
    tone = np.sin(2 * np.pi * 440 * np.arange(20 * 44_100) / 44_100)
    page = listen([(tone, 44_100)], [0], labels=["long"]).data
    heard, rate = soundfile.read(io.BytesIO(base64.b64decode(re.search(r'base64,(.*?)"', page)[1])))
    assert "#0 long" in page and len(page) < 150_000
    assert len(heard) / rate == pytest.approx(20, abs=0.2)
    assert np.abs(np.fft.rfft(heard)).argmax() * rate / len(heard) == pytest.approx(440, abs=1)


def test_only_a_step_that_the_data_do_not_allow_is_skipped(capsys):
    with lessons.if_possible():
        raise NotDefinedError("No callers.")
    assert "No callers." in capsys.readouterr().out
    with pytest.raises(CallmapError), lessons.if_possible():
        raise CallmapError("A mistake.")


def test_of_too_many_labels_the_lessons_keep_the_commonest(tmp_path, capsys):
    example = example_table("synthetic")
    labels = [f"common {i}" for i in range(60)] * 3 + [f"rare {i}" for i in range(10)] * 2
    pd.read_csv(example)[["filename"]][:200].assign(label=labels).to_csv(tmp_path / "many.csv", index=False)
    kept = lessons.labels_or_clusters(Study(tmp_path / "many.csv", audio=example.parent, out=tmp_path / "study"))
    assert kept.tolist() == labels[:180] + [""] * 20
    assert "60 of the 70 labels" in capsys.readouterr().out
