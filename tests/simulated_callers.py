"""Points that stand for calls, with strong caller effects and very uneven counts, in several designs."""

from types import SimpleNamespace

import numpy as np

from callmap.analysis import differences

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
)


def simulate(design, rng, *, effect=0.0, dimensions=8, n_callers=14):
    """Make calls whose two groups lie `effect` apart, where calls and callers both have a spread of 1."""
    n_callers = 3 if design == "few callers" else n_callers
    sizes = np.ceil(rng.lognormal(2.8, 1, n_callers)).astype(int) + 3
    own_group = np.arange(n_callers) % 2
    if design == "lopsided":
        own_group = (np.arange(n_callers) < 4).astype(int)
        sizes[:4] = 3
    if design == "few callers":
        sizes += 40
    callers = np.repeat(np.arange(n_callers), sizes)

    def spread(codes, size=1.0):
        return size * rng.normal(size=(codes.max() + 1, dimensions))[codes]

    points = spread(np.arange(len(callers))) + spread(callers, 0.3 if design == "types, like voices" else 1)
    either = (rng.random(len(callers)) < rng.uniform(0.2, 0.8, n_callers)[callers]).astype(int)
    groups, levels, types = own_group[callers], [callers], None
    if design in ("crossed", "own shifts"):
        groups = either
    if design == "own shifts":
        points += spread(2 * callers + groups, 0.7)
    if design == "mixed":
        groups = np.where(callers < n_callers / 2, either, groups)
    if design in ("recordings", "few callers"):
        recordings = 6 * callers + rng.integers(6, size=len(callers))
        groups, levels = recordings % 2, [callers, recordings]
        points += spread(recordings, 0.7)
    if design.startswith("types"):
        types = (rng.random(len(callers)) < 0.2 + 0.6 * groups).astype(int)
        points = points + spread(types, 3)
    points[:, 0] += effect * groups
    return SimpleNamespace(points=points, groups=groups, callers=callers, levels=levels, types=types)


def p_of(calls, permutations, seed=0):
    """Test simulated calls as `compare` does. The second view holds no effect, so it can only cost power."""
    points = (
        calls.points if calls.types is None else differences.without_types(calls.points, calls.types, calls.callers)
    )
    options = {"types": calls.types, "measures": points[:, -3:], "permutations": permutations, "seed": seed}
    return differences.difference_test(points, calls.groups, calls.levels, **options)[1].p
