"""The dashboards in a real browser, started by the real commands."""

import io
import os
import shutil
import zipfile
from contextlib import closing

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
from browsing import Cable, expect, lasso, launched, places, running, settle, until, visit
from dashboard_data import AWKWARD, folder, made_study, write_recording  # noqa: F401

from callmap.presentation.dashboards.labelling import CLOSE_SHAPE
from helpers import Study

# ruff: noqa: F811


@pytest.fixture(scope="module", params=os.environ.get("CALLMAP_TEST_BROWSERS", "chromium").split())
def browser(request):
    if not shutil.which(request.param):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the browser tests need `{request.param}` on the PATH")
    with launched(request.param) as started:
        yield started


# The two pages that people work in for days are tried in every browser. These tests would add minutes.
in_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


def press(page, name):
    page.locator(".callmap").get_by_role("button", name=name).first.click()
    settle(page)


def download(page, name):
    """Press a button, and give the bytes that it saves."""
    if page.context.browser.browser_type.name == "chromium":
        with page.expect_download() as event:
            press(page, name)
        return event.value.path().read_bytes()
    press(page, name)  # Playwright is told of no download by a stock Firefox
    return bytes(page.evaluate("async () => [...new Uint8Array(await lastFile.arrayBuffer())]"))


def downloaded_table(page, name):
    return pd.read_csv(io.BytesIO(download(page, name)))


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
    expect(page.locator("[data-slot=current] img")).to_have_js_property("naturalHeight", CLOSE_SHAPE[1])
    for plays in (1, 2):
        page.wait_for_timeout(500)  # to plotly, two clicks within 300 ms are one double click
        page.mouse.click(*at[call])
        page.wait_for_function(f"plays === {plays} && document.querySelector('.callmap audio').currentTime > 0")
    return call


def lasso_one_side(page, *, right=False, typing=""):
    """Lasso the calls left, or `right`, of the widest gap on the map, and return their rows."""
    at, box = places(page), page.locator(".map").bounding_box()
    xs = np.sort([x for x, _ in at.values()])
    edge = (xs[:-1] + xs[1:])[np.diff(xs).argmax()] / 2
    ys = [y for _, y in at.values()]
    start, stop = (edge, xs[-1] + 10) if right else (max(xs[0] - 10, box["x"] + 24), edge)
    lasso(page, start, min(ys) - 10, stop, max(ys) + 10, typing=typing)
    return sorted(call for call, (x, _) in at.items() if (x > edge) == right)


def test_explorer(browser, folder, tmp_path):
    study = Study.open(folder)
    with running("explore", folder, cwd=tmp_path) as server, visit(browser, server.address, (1280, 720)) as page:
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

        chosen = lasso_one_side(page)
        assert downloaded_table(page, "Download selection")["id"].tolist() == study.calls["id"][chosen].tolist()
        page.keyboard.down("Shift")
        lasso_one_side(page, right=True)
        page.keyboard.up("Shift")
        expect(page.locator("[data-slot=group] h3")).to_have_text(f"{len(study.calls)} selected")

        page.fill("[name=reviewer]", "ann")
        for label in ("oops", "buzz", "fizzy"):  # P, Z and Y are keys too, but not straight after a lasso
            assert lasso_one_side(page, typing=label) == chosen
            page.keyboard.press("Enter")
            expect(page.locator(".legend")).to_contain_text(f"{label} ({len(chosen)})")
            settle(page)
            assert not any(traces(page, "trace.selectedpoints"))
        for key, said in (("z", "Undid"), ("y", "Redid"), ("z", "Undid")):
            page.keyboard.press(key)
            expect(page.locator("footer")).to_contain_text(f"{said}: {len(chosen)} calls labelled “fizzy”")
            settle(page)
        assert page.evaluate("plays") == 3

        page.reload(wait_until="commit")
        expect(page.locator(".legend")).to_contain_text(f"buzz ({len(chosen)})")
        expect(page.locator("[name=reviewer]")).to_have_value("ann")
        table = downloaded_table(page, "Download corrected table")
        assert table.index[table["label"] == "buzz"].tolist() == chosen
        assert set(decisions(folder)[["reviewer", "how"]].itertuples(index=False)) == {("ann", "lasso")}

        page.locator(".map").evaluate("map => Plotly.relayout(map, {'xaxis.range': [900, 901]})")
        page.fill("[name=find]", "nothing like it")
        page.keyboard.press("Enter")
        expect(page.locator("footer.problem")).to_be_visible()
        extent = "map => map.layout.yaxis.range"
        whole = page.locator(".map").evaluate(extent)
        press(page, "buzz")
        assert page.locator(".map").evaluate(extent) == whole
        expect(page.locator("footer.problem")).to_have_count(0)
        page.fill("[name=find]", f"#{chosen[0]}")
        page.keyboard.press("Enter")
        settle(page)
        box = page.locator(".map").bounding_box()
        assert 0 < places(page)[chosen[0]][0] - box["x"] < box["width"]

        page.check("[name=dimensions][value='3']")
        settle(page)
        assert traces(page, "[trace.type, trace.z.length]") == [["scatter3d", len(chosen)]]

        press(page, "Show all")
        page.check("[name=dimensions][value='2']")
        press(page, "Types")
        page.locator("[data-type='0'] input").fill("first type")
        page.keyboard.press("Enter")
        expect(page.locator(".legend")).to_contain_text("0 = first type")
        until(lambda: len(psutil.Process(server.pid).children()) == 1)  # the reload left no kernel behind


def shown(page):
    settle(page)
    return int(page.locator("[data-key=p]").get_attribute("data-call"))


def test_review(browser, folder, tmp_path):
    study = Study.open(folder)
    with (
        running("review", folder, cwd=tmp_path) as server,
        closing(Cable(server.address)) as cable,
        visit(browser, cable.address) as page,
    ):
        calls = [shown(page)]
        assert calls[0] == study.suspects["suspicion"].idxmax()
        page.focus("[name=speed]")
        page.select_option("[name=speed]", label="4× slower")
        for key in "aku2":
            page.keyboard.press(key)
            calls.append(shown(page))
        expect(page.locator("[name=speed]")).to_have_value("0.25")
        saved = decisions(folder)
        assert saved["call"].tolist() == calls[:4] and len(set(calls)) == 5
        assert saved["decision"].tolist()[:3] == ["relabel", "keep", "unsure"]
        assert saved["label"][0] == study.suspects["suggested_label"][calls[0]]

        page.locator(".callmap").evaluate(  # both before Python can answer
            "root => [...'z1'].forEach(key => root.dispatchEvent(new KeyboardEvent('keydown', {key})))"
        )
        assert shown(page) == calls[3] and len(decisions(folder)) == 3
        page.keyboard.press("p")
        page.wait_for_function("plays === 1")
        page.keyboard.type("lkazu1\n")
        settle(page)
        assert decisions(folder)["label"].tolist()[3:] == ["kazu1"]

        cable.pull()
        page.keyboard.press("p")
        expect(page.get_by_role("alert")).to_contain_text("connection to callmap is lost")
        cable.plugged = True
        expect(page.locator("footer")).to_contain_text("was lost for a while")
        settle(page)

        page.check("[name=blind]")
        settle(page)
        (kernel,) = psutil.Process(server.pid).children()
        kernel.kill()
        with page.expect_event("domcontentloaded"):  # the page reloads itself
            page.keyboard.press("p")
        settle(page)
        expect(page.locator("[name=blind]")).to_be_checked()
        expect(page.locator("[data-slot=progress]")).to_contain_text("4 reviewed")
        for hint in ("Keep", "Accept", "own type", ".wav", "suspicion"):
            expect(page.locator("main")).not_to_contain_text(hint)
        press(page, "grünt")
        assert decisions(folder)["how"].tolist() == ["suggestion", "typed", "typed", "typed", "blind"]
        assert download(page, "reviews.csv") == (folder / "reviews.csv").read_bytes()
        assert downloaded_table(page, "Download corrected table")["label"][calls[3]] == "kazu1"

        page.fill("[name=min_confidence]", "0.3")
        press(page, "Accept predictions")
        expect(page.locator("footer")).to_contain_text("labelled by the model")

        server.terminate()
        server.wait()
        with running("review", folder, "--port", cable.port, cwd=tmp_path):
            expect(page.get_by_role("alert")).to_contain_text("has been restarted. Open the new address")


@in_chromium
def test_inside_jupyterlab(browser, folder, tmp_path):
    code = f"from helpers import Study, dashboards\ndashboards.Explorer(Study.open({str(folder)!r}))"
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
            expect(page.locator(".callmap-rerun")).to_have_count(1)
            expect(page.locator(".callmap-rerun")).to_be_hidden()
            page.locator(".record").scroll_into_view_if_needed()
            hover_and_click_twice(page, Study.open(folder))
            page.select_option("[name=colour]", "weight")
            settle(page)
            assert len(traces(page, "trace.type")) == 1
            chosen = lasso_one_side(page)
            page.fill("[name=new_label]", "mine")
            press(page, "Label selection")
            assert decisions(folder)["call"].tolist() == chosen
            press(page, "Undo")
            assert b"mine" not in download(page, "Download corrected table")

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


@in_chromium
def test_from_uploaded_recordings_to_a_map(browser, tmp_path):
    write_recording(tmp_path / "dawn.wav")
    with zipfile.ZipFile(tmp_path / "my calls.zip", "w") as zipped:
        zipped.write(tmp_path / "dawn.wav", "dawn.wav")
        zipped.writestr("broken.wav", "no sound")
        zipped.writestr("photograph.jpg", bytes(11_000_000))  # more than one message can carry
    with running("explore", "nowhere", cwd=tmp_path) as server, visit(browser, server.address) as page:
        expect(page.locator(".callmap")).to_contain_text("There is no study")
        press(page, "Choose your calls")
        page.set_input_files("[type=file]", tmp_path / "my calls.zip")
        expect(page.locator(".preview img")).to_be_visible()
        press(page, "Play")
        page.wait_for_function("plays === 1")
        press(page, "Find calls in all recordings")
        expect(page.locator(".new")).to_contain_text("14 calls in 1 file")
        settle(page)
        page.fill("[name=n_bands]", "24")
        page.keyboard.press("Tab")
        expect(page.locator(".examples img").first).to_have_js_property("naturalHeight", 24)
        settle(page)

        press(page, "Run")
        page.reload(wait_until="commit")
        with zipfile.ZipFile(io.BytesIO(download(page, "Download results"))) as results:
            assert "n_bands = 24" in results.read("my_calls-calls/settings.toml").decode()
            assert len(pd.read_csv(io.BytesIO(results.read("my_calls-calls/calls.csv")))) == 14
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Report").click()
        expect(opened.value.locator("h1")).to_contain_text("my_calls")
        opened.value.close()
        press(page, "Explore the map")
        assert len(places(page)) == 14
