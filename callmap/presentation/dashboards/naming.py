"""The found types as the explorer shows them: at a coarser or finer grain, and with the names that people gave."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from callmap.analysis.types import Types

EXAMPLES = 4
NAMED = 0.5  # the share of a type's calls that must have one label, for that to be its name


@dataclass(frozen=True)
class FoundType:
    """One type: its `rows`, a few `examples` of them, and the `name` that a `share` of them have ("" for none)."""

    number: str
    rows: np.ndarray
    examples: list[int]
    name: str
    share: float


class Grain:
    """A study's `types`, cut into `count`."""

    def __init__(self, types: Types) -> None:
        self.types = types
        self.cut(types.count)

    def cut(self, count: int) -> None:
        """Change the number of types, within what is possible."""
        self.count = int(np.clip(count, 1, self.types.most))
        assignments = self.types.assignments if self.count == self.types.count else self.types.cut(self.count)
        self.labels = np.where(assignments < 0, "", assignments.astype(str)).astype(object)
        self._rows = {str(number): np.flatnonzero(assignments == number) for number in range(self.count)}

    def listed(self, given: np.ndarray) -> dict[str, FoundType]:
        """Describe each type, by its number, under the (calls,) labels that were `given` by people or the source."""
        return {number: self._described(number, rows, given) for number, rows in self._rows.items() if len(rows)}

    def _described(self, number: str, rows: np.ndarray, given: np.ndarray) -> FoundType:
        shares = pd.Series(given[rows]).value_counts(normalize=True)
        name = str(shares.index[0]) if shares.iat[0] > NAMED else ""
        # Spread over the more typical calls: the very nearest to the centre are often one caller's.
        ranked = rows[np.argsort(self.types.offset[rows], kind="stable")]
        places = np.unique(np.linspace(0, 0.6 * (len(rows) - 1), EXAMPLES).astype(int))
        return FoundType(number, rows, ranked[places].tolist(), name, shares.iat[0])
