"""The course: nbval runs every lesson, solutions included, and each has the same parts."""

import os
import re
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
import tomli_w

from helpers import Study
from helpers.files import bundled
from helpers.input.examples import example_table
from helpers.presentation.lessons import labels_or_clusters

COURSE = bundled("notebooks")
LESSONS = sorted(path.name for path in COURSE.glob("*.ipynb"))
WARNINGS_FAIL = ",".join(f"error::{kind}" for kind in ("UserWarning", "RuntimeWarning", "FutureWarning"))


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """A copy of the course, so that its studies are made away from the checkout."""
    return shutil.copytree(COURSE, tmp_path_factory.mktemp("course") / "notebooks")


def run_lesson(course, lesson, **choices):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    (course / "study.toml").write_text(tomli_w.dumps({"distance": "pad"} | choices), encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-xq", "--nbval-lax", "--nbval-current-env", "-p", "no:cacheprovider", lesson],
        cwd=course,
        env=environment | {"PYTHONWARNINGS": WARNINGS_FAIL},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-1000:]


@pytest.mark.parametrize("lesson", LESSONS)
def test_lesson_on_the_synthetic_example(course, lesson):
    run_lesson(course, lesson, source="synthetic")


@pytest.mark.parametrize("lesson", LESSONS[:7])
def test_lesson_on_zebra_finches(course, lesson, real_data):
    run_lesson(course, lesson, source=str(real_data / "zebra_finch/single_calls.csv"))


@pytest.mark.parametrize("lesson", LESSONS[:7])
def test_lesson_on_unlabelled_calls_with_the_default_distance(course, lesson):
    example = example_table("synthetic")
    pd.read_csv(example)[["filename"]][:400].to_csv(course / "unlabelled.csv", index=False)
    run_lesson(course, lesson, source="unlabelled.csv", audio=str(example.parent / "audio"), distance="outline")


@pytest.mark.parametrize("lesson", LESSONS)
def test_lesson_has_its_parts_and_no_outputs(lesson):
    cells = nbformat.read(COURSE / lesson, 4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for part in ("**Time:**", "**Aims.**", "**How to read it.**", "## Exercises", "## Adapt this to your species"):
        assert part in prose
    links = re.findall(r"\]\(([\w/]+\.ipynb)", prose)
    assert all((COURSE / link).is_file() for link in links)
    assert set(LESSONS[LESSONS.index(lesson) + 1 :][:1]) <= set(links)
    solutions = [cell for cell in cells if cell.source.startswith("# Solution")]
    assert len(solutions) == prose.count("### Exercise") > 0
    assert all(cell.metadata.jupyter.source_hidden for cell in solutions)
    assert not any(cell.get("outputs") for cell in cells)


def test_of_too_many_labels_the_lessons_keep_the_commonest(tmp_path, capsys):
    example = example_table("synthetic")
    labels = [f"common {i}" for i in range(60)] * 3 + [f"rare {i}" for i in range(10)] * 2
    pd.read_csv(example)[["filename"]][:200].assign(label=labels).to_csv(tmp_path / "many.csv", index=False)
    kept = labels_or_clusters(Study(tmp_path / "many.csv", audio=example.parent, out=tmp_path / "study"))
    assert kept.tolist() == labels[:180] + [""] * 20
    assert "60 of the 70 labels" in capsys.readouterr().out
