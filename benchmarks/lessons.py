"""What a student waits for: each lesson in turn on an empty study, then a first run with nothing compiled."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from common import CALLMAP, process_cost

from callmap.files import bundled

# nbclient's stand-in for a slider's output writes to the socket on which it awaits the cell's reply. Now and then it
# misses that reply and waits for ever (jupyter/nbclient#312), so it is switched off. The sliders' functions still run.
RUN_LESSON = """
import os, sys, nbclient, nbformat
os.chdir(os.path.dirname(sys.argv[1]))
client = nbclient.NotebookClient(nbformat.read(sys.argv[1], 4), timeout=600)
client.comm_open_handlers.clear()
client.execute()
"""

with tempfile.TemporaryDirectory() as scratch:
    course = shutil.copytree(bundled("notebooks"), Path(scratch, "notebooks"))
    costs = []
    for lesson in sorted(course.glob("*.ipynb")):
        costs.append(process_cost(sys.executable, "-c", RUN_LESSON, lesson))
        print(f"{lesson.stem}: {costs[-1]} (targets: 120 s, 1,000 MB)", flush=True)
    print(f"01 to 07: {sum(cost.seconds for cost in costs[:7]):.0f} s (target 180)")

    os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/compiled"
    for name in ("first", "second"):
        print(f"{name} callmap run on a machine: {process_cost(*CALLMAP, 'run', '--out', Path(scratch, name))}")
    print(f"rerun with nothing changed: {process_cost(*CALLMAP, 'run', Path(scratch, name))}")
