"""Do groups use different call types? Repertoires compared with the caller as the unit (docs/comparing.md)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from callmap.analysis.differences import Cells, PermutationTest, means_by, permutation_test
from helpers.errors import NotDefinedError
from helpers.labels import encode, encode_for
from helpers.shuffling import PERMUTATIONS, combine, find_design, largest_p, standardised

MAX_TYPES = 200


@dataclass(frozen=True)
class Repertoires:
    """How each group uses each type.

    Attributes
    ----------
    use : types by groups: the type's share of a caller's calls, 0 to 1, averaged over the group's callers.
    users : types by groups: how many callers gave the type at all.
    units : how many callers each group has.
    test : whether the groups' use differs, over all types together.
    p_by_type : the same for each type, allowing for the number of types.
    """

    use: pd.DataFrame
    users: pd.DataFrame
    units: pd.Series
    test: PermutationTest
    p_by_type: pd.Series

    def __repr__(self) -> str:
        return f"<Repertoires: {len(self.shared)} of {len(self.use)} types shared, p = {self.test.p:.3g}>"

    @property
    def shared(self) -> list[str]:
        """The types that more than one group gave."""
        return [name for name in self.users.index if name not in self.private]

    @property
    def private(self) -> dict[str, str]:
        """The types that were recorded from one group only, and that group. A rare type can be private by luck."""
        alone = (self.users > 0).sum(axis=1) == 1
        return self.users[alone].idxmax(axis=1).to_dict()


def compare_repertoires(
    types: Any, groups: Any, units: Any = None, *, permutations: int = PERMUTATIONS, seed: int = 0
) -> Repertoires:
    """Compare how often groups use each type. A caller counts once in a group, however much it called.

    Parameters
    ----------
    types, groups : (calls,) array-like of str
        Calls with "" in either are left out.
    units : (calls,) array-like, optional
        The callers. Without them each call is taken to be independent.
    permutations, seed : int

    Returns
    -------
    Repertoires
    """
    known = (encode(types)[1] >= 0) & (encode_for(len(types), groups)[1] >= 0)
    type_names, type_codes = encode(np.asarray(types)[known])
    group_names, group_codes = encode(np.asarray(groups)[known])
    if not 2 <= len(type_names) <= MAX_TYPES or len(group_names) < 2:
        raise NotDefinedError(f"Comparing repertoires needs 2 to {MAX_TYPES} call types, in at least two groups.")
    units = np.flatnonzero(known) if units is None else np.asarray(units)[known]

    cells = combine(units, group_codes)
    first = np.unique(cells, return_index=True)[1]
    shares, cell_groups = means_by(np.eye(len(type_names))[type_codes], cells), group_codes[first]
    design = Cells(find_design(cell_groups, [units[first]]))
    test = permutation_test(shares, design, permutations=permutations, seed=seed)
    # One seed gives every type the same shuffles.
    each = [permutation_test(share[:, None], design, permutations=permutations, seed=seed) for share in shares.T]

    by_group = pd.Categorical.from_codes(cell_groups, group_names)
    table = pd.DataFrame(shares, columns=type_names)
    return Repertoires(
        use=table.groupby(by_group).mean().T.set_axis(group_names, axis=1),
        users=(table > 0).groupby(by_group).sum().T.set_axis(group_names, axis=1),
        units=pd.Series(np.bincount(cell_groups), group_names),
        test=test,
        p_by_type=pd.Series(largest_p(standardised(np.column_stack([one.statistics for one in each]))), type_names),
    )
