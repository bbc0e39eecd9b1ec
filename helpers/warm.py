"""`python -m helpers.warm` compiles UMAP and our own kernels now, so that no later map has to wait for it."""

import warnings

import numpy as np

from helpers.embedding import embed
from helpers.ragged import Ragged
from helpers.spaces import ShiftSpace, VectorSpace


def warm() -> None:
    """Run every compiled path once, on random calls. Numba keeps the machine code on disk."""
    rng = np.random.default_rng(0)
    ShiftSpace(Ragged.of(rng.random((frames, 4), dtype=np.float32) for frames in range(5, 40))).neighbours(5)
    VectorSpace(rng.random((40, 20))).neighbours(5)
    # UMAP takes other paths for larger maps.
    for n_calls in (300, 5000):
        neighbours = VectorSpace(rng.random((n_calls, 5))).neighbours(14)
        for dimensions in (2, 3):
            embed(neighbours, n_components=dimensions)
    # The course also shows UMAP with its own defaults, which run other code.
    import umap

    with warnings.catch_warnings(action="ignore"):
        umap.UMAP(random_state=0).fit_transform(rng.random((300, 20), dtype=np.float32))


if __name__ == "__main__":
    warm()
