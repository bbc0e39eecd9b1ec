"""Starting Voila for a dashboard and JupyterLab for the course: on loopback, behind a token, on this interpreter."""

import json
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Literal

from callmap import files
from helpers.errors import CallmapError
from helpers.log import log

HOST = "127.0.0.1"
COURSE_FILES = ("*.ipynb", "dashboards/*.ipynb", "study.toml", "README.md")
COURSE_COPY = "callmap-course"
# Voila's own page fetches an icon font from a CDN. The dashboards use no icons, and must work offline.
# Its spinner is drawn less often, which counts without a graphics card.
# On a busy computer the page can fail to find its widget, which a reload mends.
OFFLINE_TEMPLATE = """{% extends "voila/templates/lab/index.html.j2" %}
{% block notebook_css %}{{ super() | replace("https://cdn.jsdelivr.net/", "data:text/css,") }}
<style>.spinner { animation-timing-function: steps(8); }</style>
<script>
const retry = setInterval(() => {
  const tries = Number(sessionStorage.callmapTries ?? 0), shown = document.querySelector(".callmap");
  if (!shown && !document.body?.innerText.includes("Error displaying widget")) return;
  clearInterval(retry);
  sessionStorage.callmapTries = shown ? 0 : tries + 1;
  if (!shown && tries < 3) location.reload();
}, 1000);
</script>
{% endblock %}
"""
EARLY_PLOTLY = """{% block extra_css %}
<script id="callmap-plotly" async src="{{ static_url('plotly.min.js') }}" onerror="this.remove()"></script>
{% endblock %}
"""
LAB_SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    # The course's contents page opens as a page, and not as its source.
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}},
}


def _free_port(port: int | None) -> int:
    try:
        with socket.create_server((HOST, port or 0)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError):
        raise CallmapError(
            f"Port {port} is in use or not allowed. Choose another with --port, or leave it out to get a free one."
        ) from None


@contextmanager
def _private_folder(*kernel_options: str) -> Iterator[Path]:
    """Yield a scratch folder that Jupyter searches first, so that `python3` is this interpreter."""
    from ipykernel.kernelspec import get_kernel_dict

    logging.getLogger("tornado").setLevel(logging.ERROR)  # its warnings are about pings and missing icons
    with tempfile.TemporaryDirectory(prefix="callmap-", ignore_cleanup_errors=True) as scratch:
        for name, text in {
            "kernels/python3/kernel.json": json.dumps(get_kernel_dict(list(kernel_options))),
            "voila/templates/callmap/conf.json": json.dumps({"base_template": "lab"}),
            "voila/templates/callmap/index.html.j2": OFFLINE_TEMPLATE,
            "labconfig/default_setting_overrides.json": json.dumps(LAB_SETTINGS),
        }.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        for name in ("JUPYTER_PATH", "JUPYTER_CONFIG_PATH"):
            os.environ[name] = os.pathsep.join(filter(None, [scratch, os.environ.get(name)]))
        os.environ["CALLMAP_SERVER"] = str(os.getpid())  # a page's jobs outlive its kernel, but not this process
        yield Path(scratch)


def _announce(address: str, scratch: Path, browser: bool) -> None:
    log.info("Open this address in a browser, and press Ctrl-C here when you have finished:\n%s", address)
    if browser:
        # Through a private file, because every user of a computer can read a browser's command line.
        page = scratch / "open.html"
        page.write_text(f'<meta http-equiv="refresh" content="0;url={address}">', encoding="utf-8")
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()


def _stop_on_ctrl_c() -> None:
    """Have Ctrl-C do what the server does when it is terminated: end its kernels, and then itself."""
    from tornado.ioloop import PeriodicCallback

    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGTERM))
    PeriodicCallback(lambda: None, 500).start()  # on Windows, Ctrl-C does not wake an idle server


def _serve_plotly(scratch: Path) -> None:
    """Have the page fetch plotly while it waits for Python. Otherwise Python sends it, when a map is first drawn."""
    template = scratch / "voila/templates/callmap"
    (template / "static").mkdir()
    plotly = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    shutil.copy(str(plotly), template / "static")
    (template / "index.html.j2").write_text(OFFLINE_TEMPLATE + EARLY_PLOTLY, encoding="utf-8")


def _set_xsrf_cookie(request: Any, **_: Any) -> None:
    """Let a closing tab stop its kernel. Behind a token that needs this cookie, which Voila does not set."""
    _ = request.xsrf_token


def _course_study() -> Path:
    """Give the folder of the study that the lessons use. The synthetic example is made first if need be."""
    from callmap.study.folder import SETTINGS
    from callmap.study.study import Study

    study = Study.for_course()
    if study.source == "synthetic" and not (study.folder / SETTINGS).is_file():
        log.info("Making the synthetic example in %s. This happens once.", study.folder)
        study.save()
    log.info("Opening the course's study, %s. To open another, name its folder.", study.folder)
    return study.folder


def serve(
    page: Literal["explorer", "review", "new_species"], study: Path | None, *, port: int | None, browser: bool
) -> None:
    """Serve one dashboard until Ctrl-C. The explorer and the review open the `study`, or else the course's."""
    from traitlets.config import Config
    from voila.app import Voila

    port, token = _free_port(port), secrets.token_hex(24)
    if page != "new_species":
        folder = (study or _course_study()).expanduser().resolve()
        os.environ["CALLMAP_STUDY"] = str(folder)
        if not folder.is_dir():
            log.info("There is no study in %s. The page helps you to make one.", folder)

    # The kernel works in the user's folder, where a helpers.py of their own must not hide this package.
    # Collecting garbage less often shortens its imports.
    collector = "--IPKernelApp.exec_lines=import gc; gc.set_threshold(100_000)"
    with _private_folder("--IPKernelApp.ignore_cwd=True", collector) as scratch:

        class Server(Voila):
            def launch_browser(self) -> None:  # Voila calls this once it is listening
                _announce(f"http://{HOST}:{port}/?token={token}", scratch, browser)

        if page == "explorer":
            _serve_plotly(scratch)
        options = {
            "notebook_path": str(shutil.copy(files.bundled("notebooks") / "dashboards" / f"{page}.ipynb", scratch)),
            "config_file_paths": [],
            "connection_dir_root": str(scratch),
            "cookie_secret": secrets.token_bytes(32),
            "tornado_settings": {"allow_remote_access": False},
        }
        config = {
            "VoilaConfiguration": {
                "template": "callmap",
                "file_allowlist": [],
                "prelaunch_hook": _set_xsrf_cookie,
                "extension_denylist": ["jupyterlab-plotly"],  # a second copy of plotly, which only slows the start
            },
            "MappingKernelManager": {"root_dir": str(Path.cwd()), "transport_encryption": "auto"},
        }
        server = Server(ip=HOST, port=port, port_retries=0, token=token, config=Config(config), **options)
        server.open_browser, server.log_level = True, logging.ERROR
        server.initialize([])
        _stop_on_ctrl_c()
        server.start()


def copy_course(directory: Path) -> list[Path]:
    """Copy the course into a folder without replacing anything. Returns the files there that differ from ours."""
    course, kept = files.bundled("notebooks"), []
    for source in sorted(path for kind in COURSE_FILES for path in course.glob(kind)):
        target = directory / source.relative_to(course)
        if not target.exists():
            files.write_whole(target, source.read_bytes())
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            kept.append(target.relative_to(directory))
    return kept


def _course(directory: Path | None) -> Path:
    course = files.bundled("notebooks")
    if directory is None and course.parent.name != "bundled":
        return course
    directory = (directory or Path(COURSE_COPY)).expanduser().resolve()
    if directory.is_file():
        raise CallmapError(f"{directory} is a file. Name a folder to copy the course into.")
    if kept := copy_course(directory):
        names = ", ".join(path.as_posix() for path in kept)
        log.info("Kept your own version of: %s. Rename a file and run this again to get a fresh copy.", names)
    return directory


def open_lessons(directory: Path | None, *, port: int | None, browser: bool) -> None:
    """Run JupyterLab until Ctrl-C, on a copy of the course in `directory` or else on the checkout's own."""
    from jupyterlab.labapp import LabApp

    port, token, course = _free_port(port), secrets.token_hex(24), _course(directory)
    log.info("The course is in %s. Its contents page is README.md.", course)
    options = {
        "ServerApp.ip": HOST,
        "ServerApp.port": port,
        "ServerApp.port_retries": 0,
        "ServerApp.root_dir": course,
        "ServerApp.allow_root": True,
        "ServerApp.answer_yes": True,
        "ServerApp.open_browser": False,
        "ServerApp.log_level": "ERROR",
        "IdentityProvider.token": token,
        "MappingKernelManager.transport_encryption": "auto",
        "VoilaConfiguration.template": "callmap",
        "LabApp.open_browser": False,
        "LabApp.log_level": "ERROR",
        # These three would otherwise go online.
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    with _private_folder() as scratch:
        with warnings.catch_warnings(record=True):  # Jupyter turns on warnings about its own deprecated options
            server = LabApp.initialize_server([f"--{name}={value}" for name, value in options.items()])
        log.info("Compiling UMAP in the background. On a new computer that takes a minute or two, once.")
        quiet = subprocess.DEVNULL
        with subprocess.Popen([sys.executable, "-m", "helpers.warm"], cwd=scratch, stdout=quiet, stderr=quiet) as warm:
            try:
                server.io_loop.add_callback(_announce, f"http://{HOST}:{port}/lab?token={token}", scratch, browser)
                _stop_on_ctrl_c()
                server.start()
            finally:
                warm.terminate()
