"""Make the dashboards' pictures in docs/images, from synthetic calls. Needs `chromium` on the PATH."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent / "tests"))
from browsing import launched, places, running, settle, visit  # noqa: E402


def shoot(page: Page, name: str) -> None:
    """Save the window as a JPEG of under 200 kB."""
    settle(page)
    page.mouse.move(0, 0)
    picture = page.screenshot(type="jpeg", quality=85)
    assert len(picture) < 200_000, f"{name} takes {len(picture):,} bytes"
    (DOCS / "images").mkdir(exist_ok=True)
    (DOCS / "images" / f"{name}.jpg").write_bytes(picture)


with tempfile.TemporaryDirectory() as scratch, launched() as browser:
    with running("explore", cwd=scratch) as server, visit(browser, server.address) as page:
        settle(page)
        page.fill("[name=reviewer]", "me")
        page.mouse.click(*places(page)[20])
        page.locator(".nearest .tile").first.wait_for()
        shoot(page, "explorer")
        page.get_by_role("button", name="Review").click()
        shoot(page, "review")
    with running("new", cwd=scratch) as server, visit(browser, server.address) as page:
        page.fill("[name=source]", "synthetic")
        page.keyboard.press("Tab")
        shoot(page, "new_species")
