"""Use an installed callmap from an empty folder: `run`, then the pages of `explore`, `review` and `lessons`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil

from callmap import files

CALLMAP = [sys.executable, "-m", "callmap"]


def page_of(folder: str, *words: str) -> str:
    """Start a server, fetch the address that it prints, and stop it."""
    command = [*CALLMAP, *words, "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://127\.0\.0\.1\S+", line)))
            return build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(address, timeout=300).read().decode()
        finally:
            for process in psutil.Process(server.pid).children(recursive=True) if os.name == "nt" else []:
                process.kill()  # Windows ends a process without letting it end its own
            server.terminate()


if "--wheel" in sys.argv:
    assert files.bundled("notebooks").parent.name == "bundled", "this is the checkout, not an installed copy"
with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    subprocess.run([*CALLMAP, "run", "--set", "synthetic_calls=200"], cwd=folder, check=True)
    assert Path(folder, "studies/synthetic/report.html").is_file()
    for command in ("explore", "review"):
        assert "application/vnd.jupyter.widget-view+json" in page_of(folder, command), command
    assert "JupyterLab" in page_of(folder, "lessons", "course")
    assert Path(folder, "course/12_your_own_species.ipynb").is_file()
print("The installed copy works.")
