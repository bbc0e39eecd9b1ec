"""Time the store of decisions in a large study, of whose calls a model has labelled nearly all."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap.settings import Settings
from callmap.study.calls import CallSet
from callmap.study.reviews import Reviews


def timed(name: str, step: Callable[[], Any]) -> Any:
    """Run a step, and print how long it took."""
    wall, processor = time.perf_counter(), time.process_time()
    result = step()
    print(f"{name}: {time.perf_counter() - wall:.3f} s ({time.process_time() - processor:.3f} s of processor time)")
    return result


count = int(sys.argv[1]) if len(sys.argv) > 1 else 64_280
rows = pd.DataFrame({"filename": [f"{i // 100}.wav" for i in range(count)], "onset_s": np.arange(count) % 100 * 0.37})
rows = rows.assign(offset_s=rows["onset_s"] + 0.2, channel=1, label="", other_hashes="", problem="")
rows = rows.assign(id=[f"c{i:016x}" for i in range(count)], samples_hash=[f"h{i:016x}" for i in range(count)])
with tempfile.TemporaryDirectory() as folder:
    call_set = CallSet(rows, Path(folder), [], time_expansion=1.0, files_key="", backgrounds={})
    reviews = Reviews(Path(folder, "reviews.csv"), call_set, Settings())
    timed("First decision", lambda: reviews.decide([0], "whine"))
    most = range(count * 14 // 15)
    timed(f"Accept {len(most):,} predictions", lambda: reviews.accept(most, [f"type {i % 7}" for i in most]))
    reviews = timed("Open", lambda: Reviews(reviews.path, call_set, Settings()))
    timed("One decision", lambda: reviews.decide([1], "whine"))
    action = timed("A lasso of 500", lambda: reviews.decide(range(500), "buzz", how="lasso"))
    timed("Undo", lambda: reviews.undo(action))
    timed("List those in force", lambda: reviews.applied)
    timed("List the others", lambda: (reviews.unapplied, reviews.undone))
    timed("Look for changes", reviews.refresh)
