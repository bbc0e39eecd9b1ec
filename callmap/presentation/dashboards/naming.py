"""The found groups as the explorer lists them, with the names that people gave."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

EXAMPLES = 4
NAMED = 0.5  # the share of a group's calls that must have one label, for that to be its name


@dataclass(frozen=True)
class Group:
    """One group: its `rows`, a few `examples` of them, and the `name` that a `share` of them have ("" for none)."""

    rows: np.ndarray
    examples: list[int]
    name: str
    share: float


def described(rows: np.ndarray, offset: np.ndarray, given: np.ndarray) -> Group:
    """Describe the group of `rows`, from every call's `offset` from its centre and the label that it was `given`."""
    shares = pd.Series(given[rows]).value_counts(normalize=True)
    # Spread over the more typical calls: the very nearest to the centre are often one caller's.
    ranked = rows[np.argsort(offset[rows], kind="stable")]
    places = np.unique(np.linspace(0, 0.6 * (len(rows) - 1), EXAMPLES).astype(int))
    return Group(rows, ranked[places].tolist(), str(shares.index[0]) if shares.iat[0] > NAMED else "", shares.iat[0])
