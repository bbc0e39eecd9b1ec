"""The index for large studies, against a brute-force search."""

import numpy as np

from callmap.representation.index import SketchIndex


def test_the_index_finds_the_nearest_and_a_call_does_not_depend_on_its_batch():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 30))).astype(np.float32)
    everyone, some = np.arange(5000), np.arange(0, 5000, 50)
    found = SketchIndex(points.__getitem__, 5000).shortlist(everyone, everyone, everyone, 10)
    truth = np.argsort(((points[some, None] - points) ** 2).sum(axis=2))[:, 1:11]
    assert (found[some, :, None] == truth[:, None]).any(axis=2).mean() > 0.99
    again = SketchIndex(points.__getitem__, 5000).shortlist(some, everyone, everyone, 10)
    np.testing.assert_array_equal(np.sort(again), np.sort(found[some]))
