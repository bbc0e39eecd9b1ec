import re
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from test_plots import LABELS, write_tones

from callmap import files
from callmap.presentation import cli, journal, report
from helpers import Study, evaluation, graph, plots
from helpers.plots import layout, maps


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = write_tones(tmp_path_factory.mktemp("tones"), LABELS * 6)
    study.save()
    return study


@pytest.fixture
def only_map(monkeypatch):
    monkeypatch.setattr(journal, "_drawings", lambda study: {"map": partial(plots.call_map, study)})


def figures(study, out, *options):
    return cli.main(["figures", str(study.folder), "--out", str(out), *options])


def test_every_figure_fits_one_column_with_truetype_text(study, tmp_path, capsys):
    assert figures(study, tmp_path, "--width-mm", "85") == 0
    said = capsys.readouterr().out
    assert "hard to read" not in said
    written = {path.stem: path.read_bytes() for path in tmp_path.glob("*.pdf")}
    assert all(name in written or f"{name}.pdf was not drawn" in said for name in report.report_figures(study))
    assert written.keys() >= {"map", "matrices", "graph", "data-check", "label-calls"}
    captions = {path.stem: path.read_text("utf-8") for path in tmp_path.glob("*.txt")}
    for name, content in written.items():
        width_pt = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1])
        assert width_pt * 25.4 / 72 == pytest.approx(85), name
        assert b"/FontFile2" in content and b"/Type3" not in content, name
        assert float(re.search(rb"/MediaBox \[ 0 0 [\d.]+ ([\d.]+)", content)[1]) * 25.4 / 72 <= 225, name
        assert re.fullmatch(r"[A-Z].{30,} Drawn from .*42 calls, by \d callers?\.\n", captions[name]), name
    assert b"/Subtype /Image" not in written["map"]


def test_a_catalogue_of_twelve_types_fits_a_page(study):
    with plots.style.drawing(study, width_mm=85):
        figure = plots.call_grid(study, [[0, 1, 2]] * 12, [["typical"] * 3] * 12, row_titles=["type 10"] * 12)
    assert figure.get_figheight() * 25.4 < 230


@pytest.mark.usefixtures("only_map")
def test_svg_and_png_have_the_asked_width_and_the_chosen_look(study, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(report, "render_report", lambda study: "")
    looks = ["--set", "colours=grünt=#123456,gruff=red", "--set", "display_names=grünt=Low grunt"]
    assert figures(study, tmp_path, "--format", "png", "--width-mm", "127", *looks) == 0
    assert "colours names 'gruff', but no call has" in capsys.readouterr().out
    with Image.open(tmp_path / "map.png") as image:
        assert (image.width, round(image.info["dpi"][0])) == (3000, 600)

    assert figures(study, tmp_path, "--format", "svg") == 0  # the study remembers
    drawing = ElementTree.parse(tmp_path / "map.svg").getroot()
    assert float(drawing.get("width").removesuffix("pt")) * 25.4 / 72 == pytest.approx(180)
    assert {"Low grunt", "<b>x</b>", "$\\x$"} <= set(drawing.itertext())
    assert sum("#123456" in part.get("style", "") for part in drawing.iter()) >= 6
    assert "grünt" in Study.open(study.folder).labels


@pytest.mark.usefixtures("only_map")
def test_bad_requests_and_edited_figures_are_refused(study, tmp_path, capsys):
    (tmp_path / "map.pdf").write_text("retouched")
    for options, reason in [([], "edited"), (["--width-mm", "8.5"], "not 8.5"), (["--set", "k=3"], "not 'k'")]:
        assert figures(study, tmp_path, *options) == 1
        assert reason in capsys.readouterr().err
    assert (tmp_path / "map.pdf").read_text() == "retouched"


@pytest.mark.parametrize(("count", "is_picture"), [(20_000, False), (30_000, True)])
def test_points_are_vectors_up_to_a_limit(count, is_picture):
    ax = layout.subplots(size=(3, 3))[1]
    assert maps.scatter(ax, np.zeros((count, 2)), "red").get_rasterized() == is_picture


def test_what_cannot_be_made_to_fit_is_reported():
    @layout.styled
    def faults(n_rows, title):
        figure, ax = layout.subplots(size=(3, 2))
        layout.label_ticks(ax.yaxis, range(n_rows))
        ax.set_title(title)
        journal.fit(figure)
        return journal.faults_of(figure)

    assert not faults(14, "a $x_$ title that is far too long for one line of such a small figure")
    assert faults(60, "x" * 99) == ["the labels along an axis overlap", f"{'x' * 99!r} runs off the page"]


@pytest.mark.usefixtures("only_map")
def test_a_figure_that_is_no_longer_drawn_is_named(study, tmp_path, capsys):
    files.write_ours(tmp_path / "graph.pdf", b"from when the study had labels")
    assert figures(study, tmp_path) == 0
    assert "as it is: graph.pdf." in capsys.readouterr().out


def test_a_caption_counts_the_calls_and_callers_that_are_drawn(study):
    caption = journal.caption(study, plots.gallery(study, [0, 6, 1], sharp=True))  # callers u, u and v
    assert caption.endswith("Drawn from 3 of the study's 42 calls, by 2 callers.\n") and " kHz" in caption


@pytest.mark.parametrize("width_mm", [85, 180])
def test_figures_of_45_labels_fit_a_page(width_mm):
    rng, codes = np.random.default_rng(0), np.arange(450) % 45
    points, labels = rng.normal(size=(45, 2))[codes] + rng.normal(0, 0.1, (450, 2)), [f"note {n}" for n in codes]
    scores = evaluation.neighbour_scores(points, labels)
    with layout.drawing(width_mm=width_mm):
        drawn = [maps.call_map(points, labels), plots.neighbour_scores(scores, show=["P"])]
        for figure in [*drawn, plots.neighbourhood_graph(graph.neighbourhood_graph(scores))]:
            journal.fit(figure)
            assert figure.get_figheight() * 25.4 <= 225 and not journal.faults_of(figure)
    shown = len(drawn[1].axes[0].get_xticklabels())
    assert shown == 45 if width_mm == 180 else f"The {shown} commonest of 45" in drawn[1].get_supxlabel()
