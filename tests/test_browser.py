"""The dashboards in real Chromium, started by the real commands."""

import io
import os
import shutil
import zipfile

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
from browsing import chromium, expect, lasso, places, running, settle, until, visit
from dashboard_data import AWKWARD, folder, made_study  # noqa: F401

from helpers import Study

# ruff: noqa: F811


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser tests need `chromium` on the PATH")
    with chromium() as launched:
        yield launched


def press(page, name):
    page.locator(".callmap").get_by_role("button", name=name).first.click()
    settle(page)


def download(page, name):
    with page.expect_download() as event:
        press(page, name)
    return event.value.path()


def traces(page, expression):
    return page.locator(".map").evaluate(f"map => map.data.map(trace => {expression})")


def decisions(folder):
    return Study.open(folder).reviews.applied


def hover_and_click_twice(page, study):
    """Do so on the call that is furthest from any other, and return its row."""
    at = places(page)
    call = max(at, key=lambda one: min(np.hypot(*np.subtract(at[one], at[other])) for other in at if other != one))
    page.mouse.move(*at[call])
    expect(page.locator("[data-slot=current]")).to_contain_text(study.calls["filename"][call])
    expect(page.locator("[data-slot=current] img")).to_have_js_property("naturalHeight", study.settings.n_bands)
    for plays in (1, 2):
        page.mouse.click(*at[call])
        page.wait_for_function(f"plays === {plays} && document.querySelector('.callmap audio').currentTime > 0")
    return call


def lasso_the_left(page):
    """Lasso the calls left of the widest gap on the map, and return their rows."""
    at, box = places(page), page.locator(".map").bounding_box()
    xs = np.sort([x for x, _ in at.values()])
    edge = (xs[:-1] + xs[1:])[np.diff(xs).argmax()] / 2
    ys = [y for _, y in at.values()]
    lasso(page, max(xs[0] - 10, box["x"] + 24), min(ys) - 10, edge, max(ys) + 10)
    return sorted(call for call, (x, _) in at.items() if x < edge)


def test_explorer(browser, folder, tmp_path):
    study = Study.open(folder)
    with running("explore", folder, cwd=tmp_path) as server, visit(browser, server.address) as page:
        settle(page)
        for label in AWKWARD.values():
            expect(page.locator(".legend")).to_contain_text(label)
        for part in (".map", ".spectrogram", ".record"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)

        hover_and_click_twice(page, study)
        page.select_option("[name=speed]", label="10× slower")
        page.locator("[data-slot=nearest] .tile").nth(1).click()
        page.wait_for_function("plays === 3")
        expect(page.locator("footer")).to_contain_text("10× slower")

        page.select_option("[name=colour]", "weight")
        settle(page)
        assert traces(page, "trace.marker.color") == [study.calls["weight"].astype(float).tolist()]
        page.select_option("[name=colour]", "label")
        settle(page)

        chosen = lasso_the_left(page)
        assert pd.read_csv(download(page, "Download selection"))["id"].tolist() == study.calls["id"][chosen].tolist()
        page.fill("[name=reviewer]", "ann")
        for label in ("buzz", "oops"):
            page.locator("[name=new_label]").press_sequentially(label)  # Z and P are keys too, but not in here
            press(page, "Label selection")
            expect(page.locator(".legend")).to_contain_text(f"{label} ({len(chosen)})")
            assert not any(traces(page, "trace.selectedpoints"))
            if label == "buzz":
                assert lasso_the_left(page) == chosen
        press(page, "Undo")
        assert page.evaluate("plays") == 3

        page.reload(wait_until="commit")
        expect(page.locator(".legend")).to_contain_text(f"buzz ({len(chosen)})")
        expect(page.locator("[name=reviewer]")).to_have_value("ann")
        table = pd.read_csv(download(page, "Download corrected table"))
        assert table.index[table["label"] == "buzz"].tolist() == chosen
        assert set(decisions(folder)[["reviewer", "how"]].itertuples(index=False)) == {("ann", "lasso")}

        press(page, "buzz")
        page.check("[name=dimensions][value='3']")
        settle(page)
        assert traces(page, "[trace.type, trace.z.length]") == [["scatter3d", len(chosen)]]
        until(lambda: len(psutil.Process(server.pid).children()) == 1)  # the reload left no kernel behind


def test_review(browser, folder, tmp_path):
    def shown(page):
        settle(page)
        return int(page.locator("[data-key=p]").get_attribute("data-call"))

    study = Study.open(folder)
    with running("review", folder, cwd=tmp_path) as server, visit(browser, server.address) as page:
        first = shown(page)
        assert first == study.suspects["suspicion"].idxmax()
        calls = [first]
        for key in "aku1":
            page.keyboard.press(key)
            calls.append(shown(page))
        saved = decisions(folder)
        assert saved["call"].tolist() == calls[:4] and len(set(calls)) == 5
        assert saved["decision"].tolist()[:3] == ["relabel", "keep", "unsure"]
        assert saved["label"][0] == study.suspects["suggested_label"][first]
        page.keyboard.press("z")
        assert shown(page) == calls[3]
        page.keyboard.press("p")
        page.wait_for_function("plays === 1")

        page.locator("[name=new_label]").press_sequentially("kazu1")
        page.keyboard.press("Enter")
        settle(page)
        assert decisions(folder)["label"].tolist()[3:] == ["kazu1"]

        (kernel,) = psutil.Process(server.pid).children()
        with visit(browser, server.address, (1920, 1080)) as other:
            settle(other)
            other.check("[name=blind]")
            settle(other)
            for hint in ("Keep", "Accept", "own type", ".wav", "suspicion"):
                expect(other.locator(".callmap")).not_to_contain_text(hint)
            press(other, "grünt")
        press(page, "Unsure")
        expect(page.locator("[data-slot=progress]")).to_contain_text("6 reviewed")

        kernel.kill()
        page.reload(wait_until="commit")
        settle(page)
        expect(page.locator("[data-slot=progress]")).to_contain_text("6 reviewed")
        assert decisions(folder)["how"].tolist() == ["suggestion", "typed", "typed", "typed", "blind", "typed"]
        assert download(page, "reviews.csv").read_bytes() == (folder / "reviews.csv").read_bytes()
        assert pd.read_csv(download(page, "Download corrected table"))["label"][calls[3]] == "kazu1"


def test_a_missing_study_gets_a_helpful_page(browser, tmp_path):
    with running("explore", "nowhere", cwd=tmp_path) as server, visit(browser, server.address) as page:
        expect(page.locator(".callmap")).to_contain_text("callmap run SOURCE")


def test_inside_jupyterlab(browser, folder, tmp_path):
    code = f"from helpers.presentation.dashboards import Explorer, Study\nExplorer(Study.open({str(folder)!r}))"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "trial.ipynb")
    with running("lessons", tmp_path, cwd=tmp_path) as server:
        address = server.address.replace("/lab?", "/lab/tree/trial.ipynb?")
        with visit(browser, address, (1366, 1000)) as page:
            expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
            page.locator(".jp-Cell .cm-content").click()
            page.keyboard.press("Control+Enter")
            settle(page)
            expect(page.get_by_text("Jupyter news")).to_have_count(0)
            page.locator(".record").scroll_into_view_if_needed()
            hover_and_click_twice(page, Study.open(folder))
            page.select_option("[name=colour]", "weight")
            settle(page)
            assert len(traces(page, "trace.type")) == 1
            chosen = lasso_the_left(page)
            page.fill("[name=new_label]", "mine")
            press(page, "Label selection")
            assert decisions(folder)["call"].tolist() == chosen
            press(page, "Undo")
            assert "mine" not in download(page, "Download corrected table").read_text(encoding="utf-8")

            press(page, "Review")
            for key in "a1":  # to JupyterLab, these would add a cell and make a heading
                page.keyboard.press(key)
                settle(page)
            assert len(decisions(folder)) == 2
            expect(page.locator(".jp-Notebook .jp-Cell")).to_have_count(1)
            page.locator(".jp-Cell .cm-content").click()
            page.keyboard.type("uk")
            settle(page)
            assert len(decisions(folder)) == 2


def test_from_an_uploaded_zip_to_a_map(browser, folder, tmp_path):
    study = Study.open(folder)
    with zipfile.ZipFile(tmp_path / "my calls.zip", "w") as zipped:
        for name, label in zip(study.calls["filename"][:60], study.labels, strict=False):
            zipped.write(next(folder.parent.rglob(name)), f"{'low' if label == 'close' else 'high'}/{name}")
        zipped.writestr("photograph.jpg", bytes(11_000_000))  # more than one message can carry
    with running("new", cwd=tmp_path) as server, visit(browser, server.address) as page:
        settle(page)
        page.set_input_files("[type=file]", tmp_path / "my calls.zip")
        expect(page.locator(".new")).to_contain_text("60 calls in 60 files, with 2 labels")
        page.fill("[name=n_bands]", "24")
        page.keyboard.press("Tab")
        expect(page.locator(".examples img").first).to_have_js_property("naturalHeight", 24)
        settle(page)
        press(page, "Run")
        with zipfile.ZipFile(download(page, "Download results")) as results:
            assert "n_bands = 24" in results.read("my_calls/settings.toml").decode()
            assert len(pd.read_csv(io.BytesIO(results.read("my_calls/calls.csv")))) == 60
            assert "my_calls/report.html" in results.namelist()
        press(page, "Explore the map")
        assert len(places(page)) == 60
        assert (tmp_path / "studies" / "my_calls" / "calls.csv").is_file()
