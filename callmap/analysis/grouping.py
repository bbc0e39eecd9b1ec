"""From a sample of calls to its types: patches, then communities, then only the borders that hold (docs/types.md)."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from callmap.analysis.borders import Terrain, flow
from callmap.representation.voices import both_ways, choices

CLOSE = 10  # neighbours
BROAD = 20
CALLS_PER_PATCH = 6
MOST_PATCHES = 150
RESOLUTION = 0.7
CLEAR_GAP = 0.5  # the most `bridging` of a gap that no continuum has
LEVEL = 0.85  # the least `flow` at which there is no border
VARIANT = 0.52  # groups whose centres are closer, as a share of the usual distance between calls, are one type

Groups = list[np.ndarray]
Likeness = Callable[[np.ndarray, np.ndarray], float]


def rows_of(codes: np.ndarray) -> Groups:
    """List the rows that have each code, leaving out -1."""
    return [np.flatnonzero(codes == code) for code in np.unique(codes[codes >= 0])]


def indicator(codes: np.ndarray) -> csr_array:
    """Give a (calls, codes) matrix with a 1 at each call's code; a row of zeros for -1."""
    rows = np.flatnonzero(codes >= 0)
    return csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), codes.max() + 1))


def neighbour_links(placed: np.ndarray, callers: np.ndarray | None) -> csr_array:
    """Link each call to its neighbours, and to its matches among other `callers` if these share their types."""
    broad = int(np.clip(len(placed) // 30, 5, BROAD))
    if callers is None:
        return both_ways(choices(placed, broad), 0.3)
    return both_ways(choices(placed, min(CLOSE, broad)), 0.3) + both_ways(choices(placed, broad, callers), 0.1)


def smoothed(placed: np.ndarray) -> np.ndarray:
    """Draw each call towards its neighbours, or every odd call would be a patch of its own."""
    links = both_ways(choices(placed, int(np.clip(len(placed) // 30, 3, CLOSE))), 0.3)
    walk = links / links.sum(axis=1)[:, None]
    return walk @ (walk @ placed)


def patches(smooth: np.ndarray, count: int, within: np.ndarray | None = None) -> np.ndarray:
    """Split `smoothed` calls into `count` compact patches, by Ward's method. None has two codes of `within`."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if within is not None:
        smooth = np.column_stack([smooth, indicator(within).toarray() * 1000 * (np.abs(smooth).max() + 1e-9)])
    return fcluster(linkage(smooth, "ward"), count, "maxclust") - 1


def _communities(links: csr_array, patch: np.ndarray) -> np.ndarray:
    """Join patches by Louvain's method, then let each call follow its neighbours. Calls in patch -1 stay out."""
    import networkx as nx

    members = indicator(patch)
    weights = (members.T @ links @ members).toarray()
    graph = nx.from_numpy_array(weights - np.diag(weights.diagonal()) / 2)  # networkx counts a loop twice
    tries = [nx.community.louvain_communities(graph, resolution=RESOLUTION, seed=seed) for seed in range(3)]
    best = max(tries, key=lambda found: nx.community.modularity(graph, found, resolution=RESOLUTION))
    codes = np.full(len(patch), -1)
    for code, community in enumerate(best):
        codes[np.isin(patch, list(community))] = code
    for _ in range(3):
        votes = (links @ indicator(codes) + 1e-3 * indicator(codes)).toarray()
        codes = np.where(patch >= 0, votes.argmax(axis=1), -1)
    return _with_rare_types(links, codes)


def _with_rare_types(links: csr_array, codes: np.ndarray) -> np.ndarray:
    """Set apart the knots of calls that no outsider links back to. Louvain's method gives them to a larger type."""
    from scipy.sparse.csgraph import connected_components

    knots = connected_components(links >= 1, directed=False)[1]
    sizes = np.bincount(knots)[knots]
    rare = (codes >= 0) & (sizes >= CALLS_PER_PATCH) & (sizes <= BROAD)
    return np.where(rare, codes.max() + 1 + knots, codes)


def touching(links: csr_array, groups: Groups) -> list[tuple[int, int]]:
    """List the pairs of groups that have a link between them."""
    reached = [links[rows].sum(axis=0) for rows in groups]
    return [(one, other) for one, other in combinations(range(len(groups)), 2) if reached[one][groups[other]].any()]


def islands(terrain: Terrain, groups: Groups) -> np.ndarray:
    """Number each group's island: the groups that can be reached from it without crossing a clear gap."""
    island = np.arange(len(groups))
    for one, other in touching(terrain.links, groups):
        if island[one] != island[other] and terrain.bridging(groups[one], groups[other]) > CLEAR_GAP:
            island[island == island[other]] = island[one]
    return island


def _joins(likeness: Likeness, links: csr_array, groups: Groups) -> Iterator[tuple[Groups, Groups, float]]:
    """Keep joining the two most alike groups that touch. Yields all groups, the two, and how alike, before each."""
    left = dict(enumerate(groups))
    pairs = {(one, other): likeness(groups[one], groups[other]) for one, other in touching(links, groups)}
    while pairs:
        one, other = max(pairs, key=pairs.__getitem__)
        yield list(left.values()), [left[one], left[other]], pairs[one, other]
        left[one] = np.union1d(left[one], left.pop(other))
        changed = [pair for pair in pairs if one in pair or other in pair]
        pairs = {pair: value for pair, value in pairs.items() if pair not in changed}
        for third in sorted(set(np.ravel(changed).tolist()) - {one, other}):
            pairs[one, third] = likeness(left[one], left[third])


def _island_types(terrain: Terrain, placed: np.ndarray, links: csr_array, groups: Groups) -> Groups:
    """Join an island's groups until they are unlike. Keep those apart only if some border is too thin for chance."""
    whole = np.sort(np.concatenate(groups))
    chance = terrain.chance_flow(whole) if len(groups) > 1 else 0
    if not chance:
        return [whole]
    spread = np.sqrt(2 * placed.var(axis=0).sum())

    def likeness(first: np.ndarray, second: np.ndarray) -> float:
        apart = np.linalg.norm(placed[first].mean(axis=0) - placed[second].mean(axis=0)) / spread
        return max(flow(links, first, second) / LEVEL, VARIANT / max(apart, 1e-9))

    # Where other islands set the scale, the finer links may speak too: they alone can part types of a dozen calls.
    minor = len(whole) < len(placed) / 2
    unlike = None
    for left, pair, alike in _joins(likeness, links + terrain.links, groups):
        if alike < 1:
            unlike = unlike or left
            if flow(terrain.links, *pair) < chance or (minor and 3 * flow(links, *pair) < chance):
                return unlike
    return [whole]


def group(terrain: Terrain, placed: np.ndarray, links: csr_array, patch: np.ndarray) -> Groups:
    """Give the rows of each type. `links` are `neighbour_links`, and calls whose `patch` is -1 are left out."""
    communities = rows_of(_communities(links, patch))
    found = []
    for members in rows_of(islands(terrain, communities)):
        found += _island_types(terrain, placed, links, [communities[member] for member in members])
    return found
