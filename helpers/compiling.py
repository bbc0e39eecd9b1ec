"""The wait while numba compiles UMAP on a new installation: shortened where possible, and shown as progress."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib
from numba.core import event

from helpers.log import log
from helpers.parallel import progress_bar

STEPS = 30  # about as many functions as a first map compiles
# UMAP imports pynndescent last, which compiles for 20 s, and the scores then compile the search of a map.
MEANWHILE = """
import numpy, pynndescent
from helpers.spaces import VectorSpace
VectorSpace(numpy.eye(20)).neighbours(5)
"""


class _Watcher(event.Listener):
    """Hears of each function that numba did not find in its cache."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.bar: Any = None

    def on_start(self, compiling: event.Event) -> None:
        if not (compiling.data["dispatcher"].py_func.__module__ or "").startswith("umap."):
            return
        if self.bar is None:
            log.info("Compiling UMAP for this computer. That takes a minute or two, and later maps take seconds.")
            self.bar = progress_bar(None, "Compiling", STEPS)  # type: ignore[arg-type]
            self.cleanup.callback(self._finish)
            self._share_the_work()
        self.bar.update(self.bar.n < STEPS - 1)

    def on_end(self, compiling: event.Event) -> None:
        pass

    def _share_the_work(self) -> None:
        """Have another core put what is needed later in the cache."""
        if "pynndescent" not in sys.modules and joblib.cpu_count() > 1:
            command, quiet = [sys.executable, "-P", "-c", MEANWHILE], subprocess.DEVNULL
            other = self.cleanup.enter_context(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))
            self.cleanup.callback(other.terminate)

    def _finish(self) -> None:
        self.bar.update(STEPS - self.bar.n)
        self.bar.close()


@contextmanager
def watched() -> Iterator[None]:
    """Say so, and show progress, if UMAP has to be compiled inside this block."""
    with ExitStack() as cleanup, event.install_listener("numba:compile", _Watcher(cleanup)):
        yield
