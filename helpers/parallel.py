"""Running independent tasks on this machine's cores or on a Dask cluster, with a progress bar."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib
from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from helpers.errors import CallmapError
from helpers.log import log

CONNECT_TIMEOUT_S = 10
MOST_PROCESSES = 8  # each takes about 80 MB

Result = TypeVar("Result")

_in_task = ContextVar("in_task", default=False)  # a task's own bars would garble the outer one
_idle_processes = threading.Event()


def as_task(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function as one step of something longer, so that it shows no progress bars of its own."""
    token = _in_task.set(True)
    try:
        return function(*arguments)
    finally:
        _in_task.reset(token)


def _in_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with threadpool_limits(1, user_api="blas"):
        return as_task(function, *arguments)


def progress_bar(steps: Iterable[Result], title: str, total: int | None = None) -> Iterable[Result]:
    """Show a bar while `steps` are gone through, if there is a `title` and the wait is noticeable."""
    # Notebooks paint stderr red, as if something had gone wrong.
    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
    shown = bool(title) and log.isEnabledFor(logging.INFO) and not _in_task.get()
    style = "{desc}: {percentage:3.0f}%|{bar:30}| {elapsed}<{remaining}"
    return tqdm(steps, title, total, file=stream, disable=not shown, delay=0.5, bar_format=style)


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep processes that start here from importing a user's own signal.py, say, from the current folder."""
    before = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = before


def _on_processes(function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    _idle_processes.clear()
    n_jobs = min(joblib.cpu_count(), MOST_PROCESSES)
    pool = joblib.Parallel(n_jobs, prefer="processes", return_as="generator", batch_size=1, max_nbytes=None)
    with _safe_path():
        results = pool(joblib.delayed(_in_process)(function, *task) for task in tasks)
    yield from results
    _idle_processes.set()  # they stay, since the next step often needs them too


def _on_threads(function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> Iterator[Result]:
    if _idle_processes.is_set():  # the steps from here on need their memory
        _idle_processes.clear()
        get_reusable_executor(reuse=True).shutdown(wait=False)
    # One BLAS thread a task: the tasks already fill the cores, and results then match on any machine size.
    with threadpool_limits(1, user_api="blas"):
        pool = joblib.Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)
        yield from pool(joblib.delayed(as_task)(function, *task) for task in tasks)


def run_tasks(
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], *, title: str = "", processes: bool = False
) -> Iterator[Result]:
    """Yield `function(*task)` for each task, in order. A `title` shows a progress bar.

    Tasks run on threads, which gain only where they release the GIL; or on `processes`, which take most of a second
    to start; or else on the workers of `cluster`.
    """
    if len(tasks) <= 1:
        yield from (function(*task) for task in tasks)
        return
    run = _on_processes if processes and not _in_task.get() else _on_threads
    yield from progress_bar(run(function, tasks), title, len(tasks))


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """Send every `run_tasks` inside the block to the Dask scheduler at `address`.

    Parameters
    ----------
    address : str
        As the scheduler prints it, such as "tcp://127.0.0.1:8786".
    """
    try:
        from distributed import Client
    except ImportError:
        raise CallmapError('--scheduler needs Dask. In the project folder, run: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise CallmapError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check the address, or leave out --scheduler."
        ) from None
    with client, joblib.parallel_config(backend="dask"):
        if not client.nthreads():
            log.info("The scheduler at %s has no workers yet; waiting for one.", address)
            client.wait_for_workers(1)
        yield
