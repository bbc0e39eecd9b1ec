"""The explorer under Voila or in JupyterLab, with a Python that can be made slow, and what a person does there."""

from contextlib import ExitStack, contextmanager

import nbformat
import numpy as np
import pandas as pd
from browsing import expect, lasso, places, running, settle, visit

from helpers import Study

KEY_MS = 70  # a quick typist
LABELLED = 40  # the first calls, which keep their source's labels
# IPython runs this as each kernel starts.
SLOW = """
import os, time, comm

def handle(self, message, handle=comm.base_comm.BaseComm.handle_msg):
    while os.path.exists(os.environ["IPYTHONDIR"] + "/hold"):
        time.sleep(0.02)
    handle(self, message)

comm.base_comm.BaseComm.handle_msg = handle
"""


class Host(ExitStack):
    """A server, `name`d "voila" or "jupyterlab", and a `page` on it, for a partly labelled copy of some `calls`."""

    def __init__(self, name, browser, calls, home):
        super().__init__()
        self.name, self.browser, self.home, self.notebooks = name, browser, home, 0
        table = pd.read_csv(calls, dtype=str, keep_default_na=False)
        table.assign(
            label=table["label"].replace("unknown", "odd").replace("", "odd").where(table.index < LABELLED)
        ).to_csv(home / "calls.csv", index=False)
        self.study = Study(home / "calls.csv", audio=calls.parent, out=home / "study", n_types=5)
        self.study.save()
        (home / "profile_default" / "startup").mkdir(parents=True)
        (home / "profile_default" / "startup" / "slow.py").write_text(SLOW)
        command = ("explore", self.study.folder) if name == "voila" else ("lessons", home)
        self.server = self.enter_context(running(*command, cwd=home, IPYTHONDIR=str(home)))

    @contextmanager
    def tab(self):
        """Open the explorer, with a Python of its own."""
        if self.name == "voila":
            with visit(self.browser, self.server.address, (1280, 720)) as page:
                settle(page)
                yield page
            return
        self.notebooks += 1
        code = "from helpers import Study, dashboards\ndashboards.Explorer(Study.open('study'))"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, path := self.home / f"{self.notebooks}.ipynb")
        address = self.server.address.replace("/lab?", f"/lab/workspaces/{path.stem}/tree/{path.name}?")
        with visit(self.browser, address, (1366, 1000)) as page:
            expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
            page.locator(".jp-Cell .cm-content").click()
            page.keyboard.press("Control+Enter")
            settle(page)
            while "widget-view" not in path.read_text():  # so that a reload finds the dashboard
                page.keyboard.press("Control+s")
                page.wait_for_timeout(300)
            yield page

    @contextmanager
    def slow(self):
        """Let Python answer nothing until the block ends."""
        (self.home / "hold").touch()
        try:
            yield
        finally:
            (self.home / "hold").unlink()

    def said(self):
        """Give what is in force for each call that has been decided on: a label, or else the kind of decision."""
        self.study.reviews.refresh()
        rows = self.study.reviews.applied
        return dict(
            zip(
                rows["call"],
                rows["label"].where(rows["decision"].isin(["keep", "relabel"]), rows["decision"]),
                strict=True,
            )
        )

    def start_again(self, page):
        """Undo every decision, and draw the explorer afresh."""
        self.study.reviews.refresh()
        for action in self.study.reviews.applied["action"].unique():
            self.study.undo(action)
        while page.locator(".questions button").count():
            press(page, "Leave as is")
        if page.locator(".explorer").count():
            press(page, "Review")
        press(page, "Explore")


def press(page, name):
    page.locator(".callmap").get_by_role("button", name=name).first.click()
    settle(page)


def type_in(page, text):
    for key in text:
        page.keyboard.press({"\n": "Enter", "\t": "Tab"}.get(key, key), delay=KEY_MS)


def reload(page):
    page.reload(wait_until="commit")
    settle(page)


def lone_calls(page):
    """List the unlabelled calls, from the one that is furthest from any other on the map."""
    at = places(page)
    gaps = {one: sorted(np.hypot(*np.subtract(list(at.values()), at[one]).T))[1] for one in at if one >= LABELLED}
    return sorted(gaps, key=gaps.get, reverse=True)


def one_side(page, *, right=False):
    """Give the calls left, or `right`, of the widest gap on the map, and a rectangle around them."""
    at, box = places(page), page.locator(".map").bounding_box()
    xs, ys = (np.sort(values) for values in zip(*at.values(), strict=True))
    edge = (xs[:-1] + xs[1:])[np.diff(xs).argmax()] / 2
    start, stop = (edge, xs[-1] + 10) if right else (max(xs[0] - 10, box["x"] + 24), edge)
    return sorted(call for call, (x, _) in at.items() if (x > edge) == right), (start, ys[0] - 10, stop, ys[-1] + 10)


def lasso_one_side(page, *, right=False):
    """Lasso one side of the map without waiting for the page, and give its calls."""
    calls, rectangle = one_side(page, right=right)
    lasso(page, *rectangle)
    return calls
