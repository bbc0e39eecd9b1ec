"""Exact against approximate search at several sizes, which is what `Space.exact_limit` rests on."""

import tempfile
from itertools import islice

from common import PAPER_CALLS, timed

from callmap.representation.index import SketchIndex
from helpers import Study
from helpers.ragged import Ragged
from helpers.spaces import Space

with tempfile.TemporaryDirectory() as scratch:
    for distance in ("outline", "pad"):
        calls = Study("synthetic", out=scratch, distance=distance, synthetic_calls=10 * PAPER_CALLS).space.calls
        for n_calls in (3000, 12_500, 25_000, 50_000):  # the first also loads the kernels
            some, indexed = (Space(Ragged.of(islice(calls, n_calls))) for _ in range(2))
            indexed.choose_search("approximate", SketchIndex)
            exact, approximate = (timed(space.neighbours, 15)[1] for space in (some, indexed))
            print(f"{distance}, {n_calls:,} calls: exact {exact:.1f} s, approximate {approximate:.1f} s", flush=True)
