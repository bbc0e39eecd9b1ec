"""The dashboards in a real browser, started by the real commands."""

import io
import os
import random
import re
import shutil
import zipfile
from contextlib import closing, nullcontext

import numpy as np
import pandas as pd
import psutil
import pytest
from browsing import Cable, expect, lasso, launched, places, running, settle, until, visit
from dashboard_data import AWKWARD, folder, made_study, write_recording  # noqa: F401
from hosts import LABELLED, Host, lasso_one_side, lone_calls, one_side, press, reload, type_in

from callmap.presentation.dashboards.labelling import CLOSE_SHAPE
from helpers import Study

# ruff: noqa: F811

BROWSERS = os.environ.get("CALLMAP_TEST_BROWSERS", "chromium").split()
HOSTS = ["voila", "jupyterlab"] if "chromium" in BROWSERS else ["voila"]
LABELS = ["buzz", "yap", "lux"]  # Z, Y, P, L, U and X are keys in the review


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    if not shutil.which(request.param):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the browser tests need `{request.param}` on the PATH")
    with launched(request.param) as started:
        yield started


# The two pages that people work in for days are tried in every browser. These tests would add minutes.
in_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


@pytest.fixture(scope="module", params=HOSTS)
def host(request, browser, made_study, tmp_path_factory):
    with Host(request.param, browser, made_study / "data" / "calls.csv", tmp_path_factory.mktemp("host")) as host:
        host.page = host.enter_context(host.tab())
        yield host


@pytest.fixture
def page(host):
    host.start_again(host.page)
    return host.page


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


def given(calls, label):
    """Give what a label does to some calls, if nobody agrees to replace the source's."""
    return {call: label for call in calls if call >= LABELLED}


def test_exploring(host, page):
    study, plays = host.study, page.evaluate("plays")
    for label in AWKWARD.values():
        expect(page.locator(".legend")).to_contain_text(label)
    for part in (".map", ".spectrogram", ".record"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)

    call = lone_calls(page)[0]
    page.mouse.move(*places(page)[call])
    expect(page.locator("[data-slot=current]")).to_contain_text(study.calls["filename"][call])
    expect(page.locator("[data-slot=current] img")).to_have_js_property("naturalHeight", CLOSE_SHAPE[1])
    for again in (1, 2):
        page.mouse.click(*places(page)[call])
        page.wait_for_function(f"plays === {plays + again} && document.querySelector('.callmap audio').currentTime > 0")
    page.select_option("[name=speed]", label="10× slower")
    page.locator(".nearest .tile").nth(1).click()
    expect(page.locator(".callmap footer")).to_contain_text("10× slower")
    settle(page)

    ticks, frame = page.locator(".close-up u"), page.locator("[data-box]").bounding_box()
    whole = ticks.all_inner_texts()
    page.mouse.move(frame["x"] + 10, frame["y"] + 0.7 * frame["height"])
    page.mouse.down()
    page.mouse.move(frame["x"] + 200, frame["y"] + frame["height"] + 20)
    page.mouse.up()
    expect(ticks).not_to_have_text(whole)
    press(page, "Fit the call")
    expect(ticks).to_have_text(whole)

    page.select_option("[name=colour]", "weight")  # which has no legend, so the map grows
    settle(page)
    assert traces(page, "trace.marker.color") == [study.calls["weight"].astype(float).tolist()]
    chosen = lasso_one_side(page)
    assert downloaded_table(page, "Download selection")["id"].tolist() == study.calls["id"][chosen].tolist()
    page.keyboard.down("Shift")
    lasso_one_side(page, right=True)
    page.keyboard.up("Shift")
    expect(page.locator(".selection h3")).to_have_text(f"{len(study.calls)} selected")
    page.select_option("[name=colour]", "label")
    settle(page)

    extent = "map => map.layout.yaxis.range"
    whole = page.locator(".map").evaluate(extent)
    press(page, "(no label)")
    assert page.locator(".map").evaluate(extent) == whole
    page.locator(".map").evaluate("map => Plotly.relayout(map, {'xaxis.range': [900, 901]})")
    page.fill("[name=find]", f"#{call}")
    press(page, "Find")
    box = page.locator(".map").bounding_box()
    assert 0 < places(page)[call][0] - box["x"] < box["width"]
    page.check("[name=dimensions][value='3']")
    settle(page)
    assert traces(page, "[trace.type, trace.z.length]") == [["scatter3d", (study.labels == "").sum()]]


def test_enter_and_a_button_work_in_every_box_and_a_reload_keeps_the_work(host, page):
    page.locator("[name=reviewer]").fill("ann")
    press(page, "Groups")
    press(page, "Finer")
    grain, groups = page.locator("[data-slot=grain] b").inner_text(), page.locator(".group")
    first, second = (map(int, groups.nth(n).locator("a").get_attribute("data-calls").split(",")) for n in (0, 1))
    groups.nth(0).locator("input").click()
    type_in(page, "buzz\n\tyap")
    groups.nth(1).get_by_role("button", name="Label", exact=True).click()
    settle(page)
    expected = given(first, "buzz") | given(second, "yap")
    assert host.said() == expected and set(host.study.reviews.applied["reviewer"]) == {"ann"}
    for box in groups.locator("input").all():
        expect(box).to_have_value("")

    reload(page)
    expect(page.locator("[name=reviewer]")).to_have_value("ann")
    table = downloaded_table(page, "Download corrected table")
    assert table["label"][table["labelled_by"] == "person"].to_dict() == expected
    press(page, "Groups")
    expect(page.locator("[data-slot=grain] b")).to_have_text(grain)
    page.select_option("[name=filter]", "weight")
    page.locator("[name=most]").click()
    type_in(page, "2\n")
    expect(page.locator(".tools")).to_contain_text("5 calls shown")

    press(page, "Review")
    call = shown(page)
    type_in(page, "lkazu1\n")
    other = shown(page)
    page.keyboard.press("u")  # after Enter, the keys are the review's again
    settle(page)
    assert host.said() == expected | {call: "kazu1", other: "unsure"}
    assert np.flatnonzero(downloaded_table(page, "Download corrected table")["unsure"]).tolist() == [other]
    if host.name == "voila":
        until(lambda: len(psutil.Process(host.server.pid).children()) == 1)  # the reload left no kernel behind
    else:
        expect(page.get_by_text("Jupyter news")).to_have_count(0)
        expect(page.locator(".callmap-rerun")).to_be_hidden()
        page.keyboard.press("a")  # to JupyterLab, this would add a cell
        settle(page)
        before = host.said()
        page.locator(".jp-Cell .cm-content").click()
        type_in(page, " # uk")
        settle(page)
        assert host.said() == before and page.locator(".jp-Notebook .jp-Cell").count() == 1


def test_typing_is_only_ever_typing(host, page):
    call = lone_calls(page)[0]
    page.mouse.click(*places(page)[call])
    type_in(page, "lux\n")
    settle(page)
    for place in (".nearest .tile >> nth=1", "[data-slot=current] h3", "[data-do=undo]", "[data-do=redo]"):
        page.locator(place).click()
        type_in(page, "buzz ")
        settle(page)
        assert host.said() == ({} if "undo" in place else {call: "lux"})

    press(page, "Groups")
    boxes, links = page.locator(".group input"), page.locator(".group a")
    calls = [[int(call) for call in link.get_attribute("data-calls").split(",")] for link in links.all()]
    with host.slow():
        page.locator(".group .tile").first.click()
        type_in(page, "buzz\n\tyap\n\tlx")
        page.keyboard.press("ArrowLeft")
    settle(page)  # both answers have come in the middle of a word
    assert boxes.nth(2).evaluate("box => box === document.activeElement")
    with host.slow():
        page.locator("[data-slot=current] .primary").click()  # its answer would replace the groups with neighbours
        boxes.nth(2).focus()
    settle(page)
    type_in(page, "u\n")
    settle(page)
    assert host.said() == given(calls[0], "buzz") | given(calls[1], "yap") | given(calls[2], "lux") | {call: "lux"}


def test_an_action_carries_the_calls_that_the_user_saw(host, page):
    target, at = page.locator(".target"), places(page)
    call = next(call for call in lone_calls(page) if call in one_side(page, right=True)[0])
    with host.slow():
        chosen = lasso_one_side(page)
        expect(target).to_have_text(f"{len(chosen)} selected calls")
        page.mouse.click(*at[call])
        expect(target).to_have_text(f"Call #{call}")
        type_in(page, "yap\n")
        lasso_one_side(page)
        type_in(page, "buzz\n")
    settle(page)
    expected = given(chosen, "buzz") | {call: "yap"}
    assert host.said() == expected
    expect(page.locator("[data-do=undo]")).to_contain_text(f"{len(expected) - 1} calls labelled “buzz”")

    page.locator("[name=find]").click()
    for search in ("_0019", "_0018"):
        type_in(page, f"{search}\n")
        expect(target).to_have_text("10 selected calls")
        settle(page)
    with host.slow():  # nobody has seen what this search finds, so the label waits in its box
        type_in(page, "_0017\n")
        page.locator(".tools input").click()
        type_in(page, "lux\n")
        expect(page.locator("footer.problem")).to_contain_text("not saved")
    settle(page)
    expect(page.locator(".tools input")).to_have_value("lux")

    press(page, "Review")
    first = shown(page)
    with host.slow():
        type_in(page, "uxz")
    settle(page)
    assert host.said() == expected | {first: "unsure"}


def test_nothing_that_a_person_said_is_replaced_unless_the_user_agrees(host, page):
    junk = next(call for call in lone_calls(page) if call in one_side(page)[0])
    page.mouse.click(*places(page)[junk])
    press(page, "Not a call")
    expect(page.locator(".legend")).to_contain_text("not a call (1)")
    for label, answer in (("buzz", "Leave as is"), ("buzz", "Replace")):
        with host.slow():
            chosen = lasso_one_side(page)
            type_in(page, f"{label}\n\n")
        held = [junk, *(call for call in chosen if call < LABELLED)]
        expect(page.locator(".questions")).to_contain_text(f"Give {len(held)} calls “buzz”?")
        assert host.said() == given(chosen, "buzz") | {junk: "not_a_call"}
        press(page, answer)
    assert host.said() == dict.fromkeys(chosen, "buzz")

    press(page, "Review")
    call = shown(page)
    with host.slow():
        page.keyboard.press("x")
        host.study.review([call], reviewer="bob")  # Keep, in another window
    expect(page.locator(".questions")).to_contain_text(f"call #{call}")
    press(page, "Leave as is")
    assert host.said()[call] == host.study.labels[call] != ""


def test_a_busy_browser_cuts_no_corner_off_a_lasso(host, page):
    chosen, (left, top, right, bottom) = one_side(page)
    page.mouse.move(left, top)
    page.mouse.down()
    page.mouse.move(right, top, steps=2)
    page.evaluate(  # a browser that falls behind gives several moves as one
        """corners => {
            const moves = corners.map(([clientX, clientY]) => ({clientX, clientY, buttons: 1}));
            const coalescedEvents = moves.map(move => new PointerEvent("pointermove", move));
            dispatchEvent(new PointerEvent("pointermove", {...moves.at(-1), coalescedEvents}));
        }""",
        [(right, bottom), (left, bottom), (left, top + 10)],
    )
    page.mouse.up()
    expect(page.locator(".selection h3")).to_have_text(f"{len(chosen)} selected")


class Walk:
    """A person who acts at random, and writes down the `rows` that reviews.csv should gain."""

    def __init__(self, host, seed):
        self.host, self.random, self.rows, self.actions = host, random.Random(seed), [], []

    def said(self):
        said = {call: label for call, label in enumerate(self.host.study.source_labels) if label}
        return said | {call: label for _, calls, label in self.actions for call in calls}

    def confirm(self, page, calls, label):
        if calls:
            self.actions.append((page, calls, label))
            self.rows += [(call, label) for call in calls]

    def choose(self, page):
        """Click a call or lasso a rectangle, whose sides are clear of every point."""
        at, box = places(page), page.locator(".map").bounding_box()
        call = self.random.choice(lone_calls(page)[:20])
        if self.random.random() < 0.5:
            page.mouse.click(*at[call])
            return [call]
        points, (x, y) = np.array(list(at.values())), at[call]
        while True:
            low = np.maximum(
                [x - self.random.randint(5, 90), y - self.random.randint(5, 90)], [box["x"] + 25, box["y"] + 26]
            )
            high = np.array([x + self.random.randint(8, 90), y + self.random.randint(12, 90)])
            outer, inner = (((points > low - pad) & (points < high + pad)).all(axis=1) for pad in (1.5, -1.5))
            if (outer == inner).all():
                lasso(page, *low, *high)
                return sorted(np.array(list(at))[inner].tolist())

    def label(self, page):
        label = self.random.choice([*LABELS, "not_a_call"])
        with self.host.slow() if self.random.random() < 0.5 else nullcontext():
            calls = self.choose(page)
            if label in LABELS:
                type_in(page, f"{label}\n")
            else:
                page.get_by_role("button", name="Not a call", exact=True).click()
        said = self.said()
        self.confirm(page, [call for call in calls if call not in said], label)
        self.answer(page, [call for call in calls if said.get(call, label) != label], label)

    def answer(self, page, held, label):
        settle(page)
        assert page.locator(".questions > div").count() == bool(held)
        if held:
            agrees = self.random.random() < 0.5
            press(page, f"Replace {len(held)}" if agrees else "Leave as is")
            self.confirm(page, held * agrees, label)

    def dither(self, page):
        self.choose(page)
        type_in(page, self.random.choice(LABELS))

    def search(self, page):
        page.locator("[name=find]").fill("")
        type_in(page, f"_001{self.random.randint(0, 9)}\n#{self.random.randint(0, 99)}\n")

    def undo(self, page):
        if self.actions and self.actions[-1][0] is page:
            self.actions.pop()
            self.rows.append((-1, "undo"))
            press(page, "Undo")

    def review(self, page):
        press(page, "Review")
        call, (key, label) = shown(page), self.random.choice([("u", "unsure"), ("x", "not_a_call")])
        meddled = self.random.random() < 0.5
        if meddled:
            other = next(tab for tab in self.tabs if tab is not page)
            other.locator("[name=find]").fill(f"#{call}")
            press(other, "Find")
            other.locator(".tools input").fill(f"step {len(self.rows)}")
            other.keyboard.press("Enter")
            settle(other)
            press(other, "Replace 1")
            self.confirm(other, [call], f"step {len(self.rows)}")
        page.keyboard.press(key)
        self.confirm(page, [call] * (not meddled), label)
        self.answer(page, [call] * meddled, label)
        press(page, "Explore")

    def reload(self, page):
        reload(page)
        self.actions = [(None if tab is page else tab, *rest) for tab, *rest in self.actions]

    def go(self, *tabs):
        self.tabs = tabs
        steps = [self.label] * 12 + [self.dither, self.search, self.undo, self.review] * 3 + [self.reload] * 2
        for step in self.random.sample(steps, len(steps)):
            step(page := self.random.choice(tabs))
            settle(page)


@in_chromium
@pytest.mark.parametrize("host", ["voila"], indirect=True)
def test_a_random_walk_leaves_exactly_the_decisions_that_were_confirmed(host, page):
    def rows():
        path, ids = host.study.reviews.path, pd.Index(host.study.calls["id"])
        table = (
            pd.read_csv(path, dtype=str).fillna("")
            if path.exists()
            else pd.DataFrame(columns=["id", "decision", "label"])
        )
        said = table["label"].where(table["decision"] == "relabel", table["decision"])
        return list(zip(ids.get_indexer(table["id"]).tolist(), said, strict=True))

    before, walk = rows(), Walk(host, seed=0)
    with host.tab() as second:
        walk.go(page, second)
    assert len(walk.rows) > 30 and rows() == before + walk.rows


def shown(page):
    settle(page)
    return int(page.locator("[data-key=p]").first.get_attribute("data-call"))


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
        for hint in ("Keep", "Accept", "own label", ".wav", "suspicion"):
            expect(page.locator("main")).not_to_contain_text(hint)
        press(page, "grünt")
        assert decisions(folder)["how"].tolist() == ["suggestion", "typed", "typed", "typed", "blind"]
        assert download(page, "reviews.csv") == (folder / "reviews.csv").read_bytes()
        assert downloaded_table(page, "Download corrected table")["label"][calls[3]] == "kazu1"

        page.check("[value=unlabelled]")
        page.fill("[name=min_confidence]", "0.3")
        settle(page)
        press(page, "Accept predictions")
        expect(page.locator("footer")).to_contain_text("labelled by the model")

        server.terminate()
        server.wait()
        with running("review", folder, "--port", cable.port, cwd=tmp_path):
            expect(page.get_by_role("alert")).to_contain_text("has been restarted. Open the new address")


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
        page.keyboard.press("Enter")
        expect(page.locator(".examples img").first).to_have_js_property("naturalHeight", 24)
        settle(page)

        expect(page.locator("[name=fmax_hz]")).to_have_attribute("placeholder", re.compile(r"auto: \d"))
        page.get_by_role("button", name="Run").dblclick(delay=50)
        settle(page)
        assert len(list(tmp_path.glob("studies/.runs/*"))) == 2  # the search, and one run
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
