"""What the benchmarks share: data, and the time and memory of whole processes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

PAPER_CALLS = 6428  # the size of the paper's data set
CALLMAP = [sys.executable, "-m", "callmap"]


class Cost(NamedTuple):
    """Wall-clock seconds, and peak resident memory in MB."""

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def real_data() -> Path:
    if not os.environ.get("CALLMAP_TEST_DATA"):
        sys.exit("Set CALLMAP_TEST_DATA to the folder of real recordings.")
    return Path(os.environ["CALLMAP_TEST_DATA"]).resolve()


def process_cost(*command: object) -> Cost:
    """Run a command to its end. Its memory, with that of its children and mapped files, is sampled every 50 ms."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(part.memory_info().rss for part in [process, *process.children(recursive=True)]))
        except psutil.Error:
            continue
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"Failed: {command}")
    return Cost(time.perf_counter() - start, peak / 1e6)


def timed(compute: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return compute(*args), time.perf_counter() - start


def recall(found: Any, true: Any) -> float:
    """Give the share of the `true` neighbours (calls, k) that are among those `found`."""
    return float((true[:, :, None] == found[:, None, :]).any(axis=2).mean())
