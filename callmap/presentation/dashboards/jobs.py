"""Long tasks, each in a process of its own. Reloading a page ends its Python, but not these.

A job is a folder: job.json says what to do, process.json who does it, log.txt how far it is, outcome.json the end.
"""

import json
import logging
import os
import re
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import psutil

from callmap.files import atomic
from callmap.presentation.dashboards.wording import FORM_CURES, worded
from helpers.errors import CallmapError
from helpers.log import log

JOBS = ".runs"
# A kernel that ends takes its descendants with it. This go-between exits at once, and leaves the job with no parent.
DETACH = """
import subprocess, sys
with open(sys.argv[1], "wb") as log:
    print(subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True).pid)
"""


@dataclass(frozen=True)
class Job:
    """One task, running or finished."""

    folder: Path

    @classmethod
    def start(cls, studies: Path, task: str, arguments: dict[str, Any], **notes: Any) -> Self:
        """Call the function that `task` names, as `module:name`. The `notes` are kept for the page."""
        job = cls(studies / JOBS / uuid.uuid4().hex[:12])
        job._write("job", {"task": task, "arguments": arguments, **notes})
        python = [sys.executable, "-P", "-W", "ignore"]  # -P: a helpers.py of the user's must not hide this package
        command = [*python, "-c", DETACH, str(job.folder / "log.txt"), *python, "-u", "-m", __name__, str(job.folder)]
        pid = int(subprocess.check_output(command))
        with suppress(psutil.NoSuchProcess):
            job._write("process", {"pid": pid, "started": psutil.Process(pid).create_time()})
        return job

    @classmethod
    def running_in(cls, studies: Path) -> Self | None:
        """Give a job that is still at work, if there is one."""
        jobs = (cls(path.parent) for path in (studies / JOBS).glob("*/process.json"))
        return next((job for job in jobs if job.outcome() is None), None)

    def _write(self, name: str, values: dict[str, Any]) -> None:
        with atomic(self.folder / f"{name}.json") as scratch:
            scratch.write_text(json.dumps(values), encoding="utf-8")

    def read(self, name: str = "job") -> dict[str, Any]:
        """Read one of the job's records; it is empty if there is none."""
        path = self.folder / f"{name}.json"
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def _process(self) -> psutil.Process | None:
        record = self.read("process")
        with suppress(psutil.Error, KeyError):
            process = psutil.Process(record["pid"])
            # Process numbers are used again, so the starting time must match too.
            if abs(process.create_time() - record["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def outcome(self) -> dict[str, Any] | None:
        """Give what the task returned, or a `problem`; None while it runs."""
        alive = self._process()  # asked first, since a job writes its outcome before it ends
        if outcome := self.read("outcome"):
            return outcome
        return None if alive else {"problem": f"The work stopped early, and replaced nothing. {self.latest()}"}

    def latest(self) -> str:
        """Give the last line of the log."""
        path = self.folder / "log.txt"
        text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        return re.split(r"[\r\n]", text.strip())[-1]

    def stop(self) -> None:
        """End the task. A study's results are replaced all at once, so it keeps the old ones."""
        if process := self._process():
            process.terminate()
            self._write("outcome", {"problem": "Stopped."})

    def carry_out(self) -> None:
        """Do the task, in this process."""
        record = self.read()
        try:
            outcome = resolve_name(record["task"])(**record["arguments"])
        except (CallmapError, OSError) as error:
            outcome = {"problem": worded(error, FORM_CURES)}
        self._write("outcome", outcome)


def _end_with(server: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(server).wait()
    os._exit(1)


if __name__ == "__main__":
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler(sys.stdout))
    if "CALLMAP_SERVER" in os.environ:  # Ctrl-C there stops everything
        threading.Thread(target=_end_with, args=[int(os.environ["CALLMAP_SERVER"])], daemon=True).start()
    Job(Path(sys.argv[1])).carry_out()
