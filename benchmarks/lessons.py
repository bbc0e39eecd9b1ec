"""What a student waits for: each lesson in turn on an empty study, then a first run with nothing compiled."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from common import CALLMAP, process_cost

from callmap.files import bundled

with tempfile.TemporaryDirectory() as scratch:
    course = shutil.copytree(bundled("notebooks"), Path(scratch, "notebooks"))
    costs = []
    for lesson in sorted(course.glob("*.ipynb")):
        costs.append(process_cost(sys.executable, "-m", "jupyter", "execute", "--inplace", lesson))
        saved_mb = lesson.stat().st_size / 1e6
        print(f"{lesson.stem}: {costs[-1]}, saved in {saved_mb:.1f} MB (targets: 120 s, 1,000 MB, 10 MB)", flush=True)
    print(f"01 to 07: {sum(cost.seconds for cost in costs[:7]):.0f} s (target 180)")

    os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/compiled"
    for name in ("first", "second"):
        print(f"{name} callmap run on a machine: {process_cost(*CALLMAP, 'run', '--out', Path(scratch, name))}")
    print(f"rerun with nothing changed: {process_cost(*CALLMAP, 'run', Path(scratch, name))}")
