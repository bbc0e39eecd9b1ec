"""Starting and stopping our own servers, their token, and copying the course."""

import json
import signal
import socket
import sys
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import psutil
import pytest
from browsing import PATIENCE_S, running, until

from callmap import files
from callmap.presentation import servers
from helpers import CallmapError

# On Windows, Ctrl-C goes to a thread of its own, and does not interrupt the main thread's wait for its sockets.
AS_ON_WINDOWS = """
import runpy, signal, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
runpy.run_module("callmap", run_name="__main__")
"""
sends_ctrl_c = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")


def get(address):
    """Give the status and the text of a page, having followed any redirection to the login page."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=PATIENCE_S) as page:
            return "login" if "/login" in page.url else page.status, page.read().decode()
    except urllib.error.HTTPError as error:
        return "login" if "/login" in error.url else error.code, ""


def stops_cleanly(server):
    family = psutil.Process(server.pid).children(recursive=True)
    before = server.output()
    server.send_signal(signal.SIGINT)
    assert server.wait(PATIENCE_S) == 0
    until(lambda: not any(process.is_running() for process in family))
    assert "Traceback" not in server.output().removeprefix(before)


@sends_ctrl_c
def test_a_dashboard_is_private_uses_this_python_and_stops_cleanly(tmp_path):
    theirs = tmp_path / "jupyter" / "kernels" / "python3"
    theirs.mkdir(parents=True)
    (theirs / "kernel.json").write_text(
        json.dumps({"argv": ["another-python"], "display_name": "", "language": "python"})
    )
    (tmp_path / "photo.png").write_text("the user's own")
    with running("new", cwd=tmp_path, start=("-c", AS_ON_WINDOWS), JUPYTER_PATH=str(tmp_path / "jupyter")) as server:
        base, token = server.address.split("?")
        status, page = get(server.address)
        assert status == 200 and "widget-view" in page
        kernel = json.loads(page.split('type="application/json">')[1].split("</script>")[0])["kernelId"]
        assert get(f"{base}api/kernels/{kernel}?{token}")[0] == 200
        for path in ("", "?token=wrong", f"api/kernels/{kernel}", f"api/kernels/{kernel}/channels"):
            assert get(base + path)[0] in ("login", 403)
        for name in ("photo.png", "new_species.ipynb"):
            assert get(f"{base}voila/files/{name}?{token}")[0] == 403

        process = psutil.Process(server.pid)
        listening = [link.laddr for link in process.net_connections() if link.status == psutil.CONN_LISTEN]
        assert listening == [("127.0.0.1", urlsplit(base).port)]
        assert token.removeprefix("token=") not in str([one.cmdline() for one in [process, *process.children()]])
        stops_cleanly(server)


@sends_ctrl_c
def test_ctrl_c_wakes_a_server_that_has_nothing_to_do(tmp_path):
    with running("new", cwd=tmp_path, start=("-c", AS_ON_WINDOWS)) as server:
        assert get(server.address.split("?")[0] + "api/kernels/none")[0] != 200
        until(lambda: psutil.Process(server.pid).status() == psutil.STATUS_SLEEPING)
        stops_cleanly(server)


@sends_ctrl_c
def test_the_lessons_need_the_token_and_stop_cleanly(tmp_path):
    with running("lessons", "course", cwd=tmp_path, start=("-c", AS_ON_WINDOWS)) as server:
        base, token = server.address.split("lab?")
        for path in ("api/contents/study.toml", "files/study.toml", "api/kernels"):
            assert get(base + path)[0] in ("login", 403)
        assert "source" in get(f"{base}files/study.toml?{token}")[1]
        assert "UMAP" in server.output()
        assert get(urllib.request.Request(f"{base}api/kernels?{token}", b"{}"))[0] == 201
        stops_cleanly(server)


def test_a_busy_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(CallmapError, match=r"in use.*--port"):
        servers.serve("new_species", None, port=taken.getsockname()[1], browser=False)


def test_copying_the_course_keeps_a_students_work(tmp_path):
    assert servers.copy_course(tmp_path) == []
    lesson, lost = tmp_path / "01_spectrograms.ipynb", tmp_path / "dashboards" / "review.ipynb"
    lesson.write_text("my answers")
    lost.unlink()
    assert [path.name for path in servers.copy_course(tmp_path)] == [lesson.name]
    assert lesson.read_text() == "my answers"
    assert lost.read_bytes() == (files.bundled("notebooks") / "dashboards" / "review.ipynb").read_bytes()
