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


def get(address):
    """Give the status and the text of a page, having followed any redirection to the login page."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=PATIENCE_S) as page:
            return "login" if "/login" in page.url else page.status, page.read().decode()
    except urllib.error.HTTPError as error:
        return "login" if "/login" in error.url else error.code, ""


def stops_cleanly(server, how):
    family = psutil.Process(server.pid).children(recursive=True)
    before = server.output()
    server.send_signal(how)
    assert server.wait(PATIENCE_S) == 0
    until(lambda: not any(process.is_running() for process in family))
    assert "Traceback" not in server.output().removeprefix(before)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_a_dashboard_is_private_uses_this_python_and_stops_cleanly(tmp_path):
    theirs = tmp_path / "jupyter" / "kernels" / "python3"
    theirs.mkdir(parents=True)
    (theirs / "kernel.json").write_text(
        json.dumps({"argv": ["another-python"], "display_name": "", "language": "python"})
    )
    (tmp_path / "photo.png").write_text("the user's own")
    with running("new", cwd=tmp_path, JUPYTER_PATH=str(tmp_path / "jupyter")) as server:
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
        stops_cleanly(server, signal.SIGINT)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no gentle SIGTERM")
def test_the_lessons_need_the_token_and_stop_cleanly(tmp_path):
    with running("lessons", "course", cwd=tmp_path) as server:
        base, token = server.address.split("lab?")
        for path in ("api/contents/study.toml", "files/study.toml", "api/kernels"):
            assert get(base + path)[0] in ("login", 403)
        assert "source" in get(f"{base}files/study.toml?{token}")[1]
        assert "UMAP" in server.output()
        stops_cleanly(server, signal.SIGTERM)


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
