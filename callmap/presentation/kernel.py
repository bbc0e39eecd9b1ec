"""The Python behind a dashboard's first tab. It starts with the command, and imports while the server and browser do.

See `early_start` for the server's half.
"""

import gc
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

# One thread for all that is done ahead, since two that import one package can each get half of it.
AHEAD = ThreadPoolExecutor(1)


def main() -> None:
    """Import what every page needs, and become a kernel when told how on the standard input."""
    gc.set_threshold(100_000)  # collecting garbage less often shortens the imports
    from ipykernel import kernelapp

    AHEAD.submit(import_module, "callmap.study.study")
    orders = sys.stdin.readline()
    if not orders:  # the server has stopped, and no page was opened
        os._exit(0)
    arguments, environment = json.loads(orders)
    os.environ.update(environment)
    kernelapp.launch_new_instance(arguments)
