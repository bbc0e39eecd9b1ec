"""Starting our servers and driving them in a browser. Shared by the tests, the benchmark and docs/screenshots.py."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

PATIENCE_S = 300  # a loaded machine is slow; a passing test never waits this long
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
LOCAL = re.compile(r"(https?|wss?)://127\.0\.0\.1[:/]|data:|blob:|about:")
WATCH = """
window.plays = 0;
addEventListener("play", () => window.plays++, true);
const addressOf = URL.createObjectURL;
URL.createObjectURL = (file) => addressOf((window.lastFile = file));
"""

expect.set_options(timeout=PATIENCE_S * 1000)


def until(condition):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


@contextmanager
def running(*arguments, cwd, start=("-m", "callmap"), **env):
    """Run a `callmap` server command. Yields the process, with the `address` and the `output` that it printed."""
    with tempfile.TemporaryDirectory() as home:
        log = Path(home, "log")
        own = {f"JUPYTER{name}_DIR": home for name in ("_CONFIG", "_RUNTIME", "LAB_SETTINGS", "LAB_WORKSPACES")}
        command = [sys.executable, *start, *map(str, arguments), "--no-browser"]
        with log.open("wb") as out:
            server = subprocess.Popen(command, cwd=cwd, env=os.environ | own | env, stdout=out, stderr=out)
        try:
            server.output = lambda: log.read_text(errors="replace")
            pattern = re.compile(r"http://\S+token=\w+(?=\n)")
            until(lambda: pattern.search(server.output()) or server.poll() is not None)
            assert server.poll() is None, server.output()
            server.address = pattern.search(server.output())[0]
            yield server
        finally:
            server.terminate()
            server.wait(PATIENCE_S)


class Cable:
    """A link to one of our own servers that can be pulled out, as when a laptop sleeps. Browse to its `address`."""

    def __init__(self, address):
        self.port, self.plugged, self.links = urlsplit(address).port, True, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = address.replace(f":{self.port}/", f":{self.listener.getsockname()[1]}/")
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                near, _ = self.listener.accept()
            except OSError:
                return
            self.links.append(near)
            try:
                if not self.plugged:
                    raise ConnectionError
                far = socket.create_connection(("127.0.0.1", self.port))
            except OSError:
                near.close()
                continue
            self.links.append(far)
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._carry, args=ends, daemon=True).start()

    @staticmethod
    def _carry(source, target):
        with suppress(OSError):
            while content := source.recv(2**16):
                target.sendall(content)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def pull(self):
        self.plugged = False
        for link in self.links:
            with suppress(OSError), link:
                link.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.pull()
        self.listener.close()


@contextmanager
def launched(name="chromium"):
    """Start `chromium` or `firefox-esr`, with no way to look up another machine."""
    with tempfile.TemporaryDirectory() as downloads, sync_playwright() as playwright:
        if name == "chromium":
            yield playwright.chromium.launch(executable_path=shutil.which(name), args=[*QUIET, OFFLINE])
        else:
            settings = {"network.dns.disabled": True, "media.autoplay.default": 0}
            settings |= {"browser.download.folderList": 2, "browser.download.dir": downloads}
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=shutil.which(name), firefox_user_prefs=settings
            )


@contextmanager
def visit(browser, address, size=(1366, 768)):
    """Open a page that counts the sounds it plays. It must raise no error, and ask for nothing off this machine."""
    with browser.new_context(viewport={"width": size[0], "height": size[1]}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE_S * 1000)
        context.on("request", lambda request: LOCAL.match(request.url) or faults.append(request.url))
        page.on("pageerror", lambda error: "blob:" in (error.stack or "") and faults.append(error.stack))
        page.add_init_script(WATCH)
        page.goto(address, wait_until="commit")
        yield page
        assert not faults, faults


def settle(page):
    """Wait until Python has answered every request, and the map is drawn."""
    expect(page.locator(".callmap").first).to_be_visible()
    expect(page.locator(".callmap:not([aria-busy=false])")).to_have_count(0)


def places(page):
    """Give each call on the 2D map its place in the window, in pixels."""
    found = page.locator(".map").evaluate(
        """map => {
            const {xaxis: x, yaxis: y} = map._fullLayout, box = map.getBoundingClientRect();
            return map.data.flatMap(trace => (trace.customdata ?? []).map((call, i) =>
                [call, box.x + x._offset + x.l2p(trace.x[i]), box.y + y._offset + y.l2p(trace.y[i])]));
        }"""
    )
    return {call: (x, y) for call, x, y in found}


def drag_around(page, left, top, right, bottom):
    """Drag around a rectangle, and keep the button down."""
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom), (left, top + 10)):
        page.mouse.move(*corner, steps=2)


def lasso(page, left, top, right, bottom):
    """Drag around a rectangle and let go, without waiting for the page."""
    drag_around(page, left, top, right, bottom)
    page.mouse.up()
