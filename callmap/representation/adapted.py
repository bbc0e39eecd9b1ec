"""`distance="adapted"`: the outline, less what only tells callers apart. It is learned without labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from callmap.representation import voices
from callmap.representation.calls import Calls
from callmap.representation.pictures import CALLS_PER_PART, Outline
from callmap.representation.store import Arrays, digest
from helpers.labels import encode
from helpers.ragged import Ragged
from helpers.spaces import Space

WEIGHT = 1.2  # the spread of the directions that callers share, against the whole outline's


class Adapted(Outline):
    """The outline, with more weight on the directions in which callers agree.

    Where callers are unknown, or share no types, there is nothing to learn and it is the outline itself.
    """

    def depends_on(self, calls: Calls) -> Any:
        return [super().depends_on(calls), calls.callers]

    def fit(self, calls: Calls) -> Arrays:
        from sklearn.decomposition import PCA

        sample = calls.order[: voices.SAMPLE_CALLS]
        outlines = np.asarray(self.prepared(calls).values[sample])
        if len(sample) < voices.FEWEST_CALLS or not outlines.var(axis=0).any():
            return {}
        pca = PCA(min(voices.COMPONENTS, *outlines.shape), svd_solver="randomized", random_state=0).fit(outlines)
        points = pca.transform(outlines)
        callers = encode(calls.callers)[1][sample]
        if voices.sharing(points, callers) != "shared":
            return {}
        directions = voices.steady_directions(points, callers)
        scale = WEIGHT * np.sqrt(outlines.var(axis=0).sum() / voices.place(points, directions).var(axis=0).sum())
        if self.settings.metric == "manhattan":  # which gives few large numbers less say than many small ones
            scale *= np.sqrt(outlines.shape[1] / directions.shape[1])
        return {"mean": pca.mean_, "directions": pca.components_.T @ directions, "scale": np.array(scale)}

    def space(self, calls: Calls, state: Arrays) -> Space:
        outlines = self.prepared(calls)
        if not len(state):
            return self.compare(outlines)

        def extend(outline: np.ndarray) -> np.ndarray:
            # One call at a time, since a matrix product rounds differently in different company.
            shared = state["scale"] * voices.place(outline - state["mean"], state["directions"])
            return np.hstack([outline, shared])

        def compute() -> Iterator[Ragged]:
            return (part.transformed(extend) for part in outlines.parts(CALLS_PER_PART))

        return self.compare(calls.store.within(self.depends_on(calls)).ragged("adapted", digest(dict(state)), compute))

    def describe(self) -> str:
        return (
            f"{super().describe()} If the callers shared their types, the outlines were extended by the "
            f"{voices.DIRECTIONS} directions in which calls differed least from their nearest matches among other "
            "callers, learned without labels."
        )
