"""The methods work on plain arrays, without the application."""

import subprocess
import sys

import numpy as np
import pytest

from helpers import CallmapError, clustering, evaluation, hybrids, spotter, structure

WHOLE_METHOD = """
import sys
import numpy as np
from helpers import clustering, distances, embedding, evaluation, graph, hybrids, spectrograms, spotter

rng = np.random.default_rng(0)
labels, callers = ["low", "mid", "high"] * 20, ["ann", "bob"] * 30
tones = [np.sin(np.arange(rng.integers(2000, 3000)) * 0.3 * (1 + call % 3)) for call in range(60)]
sounds = [(tone + rng.normal(0, 0.05, len(tone)), 16_000) for tone in tones]

pictures = [spectrograms.spectrogram(samples, rate, fmax_hz=8000) for samples, rate in sounds]
X = distances.padded(pictures)
xyz = embedding.embed(X, n_components=3)
scores = evaluation.neighbour_scores(X, labels, groups=callers)
assert scores.S > 90 and evaluation.neighbour_scores(distances.outline(pictures), labels).S > 90
assert clustering.cluster(xyz).count >= 3
assert len(graph.neighbourhood_graph(scores).edges) == 3
assert spotter.spot(X, labels)["suspicion"].max() < 0.5
assert hybrids.vote(X[6:], labels[6:], X[:6])["predicted_label"].tolist() == labels[:6]
assert not [name for name in sys.modules if name.partition(".")[0] == "callmap"]
"""


def test_the_whole_method_imports_nothing_of_the_application_and_writes_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", WHOLE_METHOD], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "method",
    [
        evaluation.neighbour_scores,
        evaluation.score_by_k,
        evaluation.silhouettes,
        structure.within_between,
        structure.typical_calls,
        spotter.spot,
        lambda X, labels: evaluation.baselines({"X": X}, labels, np.ones(len(X))),
        lambda X, labels: structure.neighbour_preservation(X, X[:, 1:]),
        lambda X, labels: structure.distance_correlation(X[:, 1:], X),
        lambda X, labels: clustering.cluster(X),
        lambda X, labels: hybrids.vote(X[:5], labels[:5], X),
    ],
)
def test_an_array_will_do_and_its_gaps_are_named(method):
    X, labels = np.random.default_rng(0).normal(size=(30, 3)), [1, 2, 3] * 10
    method(X, labels)
    X[[7, 21], 0] = np.nan, np.inf
    with pytest.raises(CallmapError, match="rows 7, 21"):
        method(X, labels)
