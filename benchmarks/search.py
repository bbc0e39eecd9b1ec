"""Exact against approximate search at several sizes, which is what `Space.exact_limit` rests on."""

import tempfile
from itertools import islice

from common import PAPER_CALLS, timed

from helpers import Study
from helpers.ragged import Ragged
from helpers.spaces import Space

with tempfile.TemporaryDirectory() as scratch:
    for distance in ("outline", "pad"):
        calls = Study("synthetic", out=scratch, distance=distance, synthetic_calls=10 * PAPER_CALLS).space.calls
        for n_calls in (3000, 12_500, 25_000, 50_000):  # the first also loads the kernels
            some = Ragged.of(islice(calls, n_calls))
            exact, approximate = (timed(Space(some, approximate=way).neighbours, 15)[1] for way in (False, True))
            print(f"{distance}, {n_calls:,} calls: exact {exact:.1f} s, approximate {approximate:.1f} s", flush=True)
