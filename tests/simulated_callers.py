"""Points that stand for calls, with strong caller effects and very uneven counts, in several designs."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from callmap.analysis import comparison, differences
from callmap.analysis.traits import trait_table

DESIGNS = (
    "nested",  # one group a caller
    "lopsided",  # the same, but one group has few callers, with few calls each
    "crossed",  # every caller in both groups, each in its own proportion
    "mixed",  # half of the callers in both
    "own shifts",  # crossed, and each caller changes in its own direction
    "recordings",  # crossed, but a recording has one group and a sound of its own
    "few callers",  # the same with three callers
    "types",  # nested, and the groups prefer different call types
    "types, like voices",  # the same, but callers hardly differ
    "days",  # one caller or none; a day has one group and a sound of its own
    "shared days",  # the same, but every caller is heard on those days
    "bouts",  # three callers with a recording each, whose bouts have one group and a sound of their own
    "copies",  # no units, and five copies of every call
    "mass",  # a measurement, with one value for each caller
    "temperature",  # a measurement that varies between each caller's recordings, which have sounds of their own
    "date",  # a measurement of the days on which all callers are heard
)
TRAITS = ["pitch", "duration", *"abcdef"]


def simulate(design, rng, *, effect=0.0, dimensions=8, n_callers=14):
    """Make calls whose two groups lie `effect` apart, where calls and callers both have a spread of 1.

    Along a measurement, `effect` is the change over two standard deviations, as it is between two equal groups.
    """
    n_callers = {"few callers": 3, "bouts": 3, "days": 1, "copies": 1}.get(design, n_callers)
    sizes = np.ceil(rng.lognormal(2.8, 1, n_callers)).astype(int) + 3
    own_group = np.arange(n_callers) % 2
    if design == "lopsided":
        own_group = (np.arange(n_callers) < 4).astype(int)
        sizes[:4] = 3
    if n_callers <= 3:
        sizes += 120 // n_callers
    callers = np.repeat(np.arange(n_callers), sizes)

    def spread(codes, size=1.0):
        return size * rng.normal(size=(codes.max() + 1, dimensions))[codes]

    points = spread(np.arange(len(callers))) + spread(callers, 0.3 if design == "types, like voices" else 1)
    either = (rng.random(len(callers)) < rng.uniform(0.2, 0.8, n_callers)[callers]).astype(int)
    groups, levels, types = own_group[callers], {"callers": callers}, None
    if design in ("crossed", "own shifts"):
        groups = either
    if design == "own shifts":
        points += spread(2 * callers + groups, 0.7)
    if design == "mixed":
        groups = np.where(callers < n_callers / 2, either, groups)
    if design in ("recordings", "few callers", "bouts", "temperature"):
        sittings = 6 * callers + rng.integers(6, size=len(callers))
        groups = sittings % (6 if design == "temperature" else 2)
        levels |= {"recordings": callers, "bouts": sittings} if design == "bouts" else {"recordings": sittings}
        points += spread(sittings, 0.7)
    if design in ("days", "shared days", "date"):
        days = rng.permutation(len(callers)) % 14
        groups, levels = days if design == "date" else days % 2, (levels if n_callers > 1 else {}) | {"days": days}
        points += spread(days, 0.7)
    if design == "copies":
        copies = np.repeat(np.arange(24), 5)
        kept = copies[~comparison.repeats(copies, copies % 2)]
        points, callers, groups, levels = points[kept], callers[kept], kept % 2, {}
    if design == "mass":
        groups = callers
    amounts = rng.normal(0, 0.5, groups.max() + 1) if design in ("mass", "temperature", "date") else None
    if design.startswith("types"):
        types = (rng.random(len(callers)) < 0.2 + 0.6 * groups).astype(int)
        points = points + spread(types, 3)
    points[:, 0] += effect * (groups if amounts is None else amounts[groups])
    return SimpleNamespace(points=points, groups=groups, callers=callers, levels=levels, types=types, amounts=amounts)


def p_of(calls, permutations, seed=0):
    """Test simulated calls as `compare` does. The second view holds no effect, so it can only cost power."""
    points = calls.points
    if calls.types is not None:
        points = differences.without_types(points, calls.types, calls.callers)
    views, options = [points, points[:, -3:]], {"permutations": permutations, "seed": seed}
    return max(differences.difference_test(views, cells, **options).p for cells in _designs(calls))


def traits_of(calls, permutations, seed=0):
    """Give the table of traits, by name. The planted effect is in pitch."""
    noise = np.random.default_rng(seed).normal(size=len(calls.points))
    traits = pd.DataFrame(calls.points, columns=TRAITS).assign(snr_db=noise)
    tables = [trait_table(traits, cells, ["a", "b"], permutations=permutations, seed=seed) for cells in _designs(calls)]
    return comparison.most_cautious(tables).set_index("trait")


def _designs(calls):
    return comparison.designs(calls.groups, calls.levels, calls.types, calls.amounts).values()
