"""How long the dashboards take to open and to answer, in Chromium.

The argument is a number of synthetic calls, or the folder of a labelled study that has no decisions.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
from common import CALLMAP, PAPER_CALLS, process_cost
from playwright.sync_api import Page

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from browsing import drag_around, launched, places, running, visit

OPENINGS = 3
HOVERS = 30
# Timed in the page, from the pointer's move until the new spectrogram is decoded and a frame is due.
WATCH_HOVER = """() => {
    window.delays = [];
    let moved;
    addEventListener("mousemove", event => moved = event.timeStamp, true);
    const slot = document.querySelector("[data-slot=current]");
    new MutationObserver(() => slot.querySelector("img").decode().then(
        () => requestAnimationFrame(() => delays.push(performance.now() - moved))))
        .observe(slot, {subtree: true, childList: true, attributeFilter: ["src"]});
}"""


def seconds_to(page: Page, action: Callable[[], object], shows: str = "main") -> float:
    """Time an action until the page `shows` an element, awaits no answer, and has drawn its next frame."""
    start = time.perf_counter()
    action()
    # The tests' own waits look ever less often, and would add up to a second.
    page.wait_for_function(f"document.querySelector('.callmap[aria-busy=false] {shows}')", polling=20)
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
    return time.perf_counter() - start


def opening(command: str) -> float:
    """Time a command until its page is drawn, in a window that is open already but has an empty cache."""
    with visit(browser, "about:blank") as page, ExitStack() as servers:
        page.wait_for_timeout(2000)  # a new window is busy with itself

        def start() -> None:
            server = servers.enter_context(running(command, study, cwd=study.parent))
            page.goto(server.address, wait_until="commit")

        return seconds_to(page, start)


def hovering(page: Page, points: list[tuple[float, float]]) -> list[float]:
    page.evaluate(WATCH_HOVER)
    for point in points:
        page.mouse.move(*point)
        page.wait_for_timeout(300)  # a person's pace
    return page.evaluate("delays")


def answering(page: Page) -> None:
    def report(what: str, action: Callable[[], object], shows: str = "main") -> None:
        page.wait_for_timeout(500)  # a person looks before acting
        print(f"{what}: {seconds_to(page, action, shows):.2f} s", flush=True)
        if page.locator("footer.problem").count():
            print("  but the page says:", page.locator("footer").inner_text())

    seconds_to(page, lambda: None)
    at = places(page)
    print(f"{len(at):,} calls")
    delays = hovering(page, [at[call] for call in range(1, len(at), len(at) // HOVERS)])
    print(f"Hover: median {statistics.median(delays):.0f} ms, slowest {max(delays):.0f} ms (target: 150 ms)")

    x, y = at[1]
    report("Click, with neighbours", lambda: page.mouse.click(x, y), ".nearest .tile")
    report("Recolour", lambda: page.select_option("[name=colour]", "individual"))
    drag_around(page, x, y, x + 60, y + 60)
    report("Lasso, from letting go", page.mouse.up, ".selection")
    page.fill("[name=new_label]", "new")
    report("Label the selection", lambda: page.keyboard.press("Enter"))
    report("Replace its earlier labels", page.get_by_role("button", name="Replace").click)
    review = page.get_by_role("button", name="Review", exact=True)
    report("Open the review (target: 3 s, and 0.3 s a decision)", review.click)
    for key, what in (("a", "Accept a suggestion"), ("k", "Keep"), ("x", "Not a call"), ("z", "Undo")):
        report(what, partial(page.keyboard.press, key))
    report("Open the unlabelled queue", partial(page.check, "[value=unlabelled]"))
    report("Label one call", partial(page.keyboard.press, "1"))


with ExitStack() as stack:
    wanted = sys.argv[1] if sys.argv[1:] else str(PAPER_CALLS)
    study = Path(wanted).resolve()
    if wanted.isdigit():
        study = Path(stack.enter_context(tempfile.TemporaryDirectory()), "study")
        process_cost(*CALLMAP, "run", "--out", study, "--set", f"synthetic_calls={wanted}")
    if (study / "reviews.csv").exists():
        sys.exit(f"{study} has decisions. This makes some and deletes them again, so give it a study with none.")
    stack.callback((study / "reviews.csv").unlink, missing_ok=True)

    browser = stack.enter_context(launched())
    for command, target in (("explore", f"; target: 5 s at {PAPER_CALLS:,} calls"), ("review", "")):
        median = statistics.median(opening(command) for _ in range(OPENINGS))
        print(f"callmap {command}: {median:.1f} s from command to drawn page (median of {OPENINGS}{target})")
    with running("explore", study, cwd=study.parent) as server, visit(browser, server.address) as page:
        answering(page)
        (kernel,) = psutil.Process(server.pid).children()
        print(f"Kernel: {kernel.memory_info().rss / 1e6:,.0f} MB")
