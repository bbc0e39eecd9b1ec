"""The data check of a study, with the faults that only the sounds can show."""

import itertools

import numpy as np
import pandas as pd

from callmap.input.check import DataCheck, check_data
from callmap.study.study import Study

NEAR_COPY = 0.3  # of the way to a call's tenth neighbour: a nearer call is worth comparing sample by sample
FEWEST, MOST = 5, 10  # calls of one label by one caller
MOST_CALLERS, MOST_LABELS = 8, 15
LEAST_AGREEMENT = 0.2  # a cosine: 1 for the same sounds, and about 0 for unrelated ones


def check(study: Study) -> DataCheck:
    """Look a study's calls over for what would mislead the analysis. docs/segmentation.md gives the rules.

    Parameters
    ----------
    study : Study

    Returns
    -------
    DataCheck
        It prints as sentences. `flagged` lists the calls concerned, and `plots.data_check` draws the counts.
    """
    calls, rows = study.calls, study.source_rows
    copies = study.cache.json("copies", [calls["filename"], study.settings.model_dump()], lambda: _copies(study))
    too_low = rows["sample_rate_hz"].between(0, 2 * (study.settings.fmax_hz or 0), inclusive="neither")
    return check_data(
        calls,
        fmax_hz=study.settings.fmax_hz,
        too_low=rows.loc[too_low, "filename"].tolist(),
        copies=copies,
        private_labels=private_labels(study),
    )


def _is_copy(one: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether two sounds share their noise as well as their call, as two renditions of a pure tone do not."""
    if len(one) != len(other) or abs(np.corrcoef(one, other)[0, 1]) < 0.97:
        return False
    window = np.hanning(len(one))
    cross = np.fft.rfft(one * window) * np.fft.rfft(other * window).conj()
    return bool(abs(np.cos(np.angle(cross)).mean()) > 0.5)


def _copies(study: Study) -> list[int]:
    """Find the calls that repeat another's samples at a different gain."""
    calls, nearest = study.calls, study.space.neighbours(10)
    rows, places = np.nonzero((nearest.distances <= NEAR_COPY * nearest.distances[:, -1:]) & (nearest.indices >= 0))
    pairs = np.unique(np.sort(np.column_stack([rows, nearest.indices[rows, places]])), axis=0)
    first, second = (calls.iloc[side].reset_index() for side in pairs.T)

    def same(*columns: str) -> pd.Series:
        return (first[list(columns)] == second[list(columns)]).all(axis=1)

    # Rows of one span, boxed in different bands, have different hashes and yet are no copies.
    possible = same("duration_s", "sample_rate_hz") & ~same("samples_hash") & ~same("filename", "onset_s", "channel")
    copies = [pair for pair in pairs[possible].tolist() if _is_copy(*(study.audio(call)[0] for call in pair))]
    return sorted({call for pair in copies for call in pair})


def _centred(squared_distances: np.ndarray) -> np.ndarray:
    """Turn squared distances between two sets of points into dot products, each set about its own mean."""
    rows = squared_distances - squared_distances.mean(axis=1, keepdims=True)
    return -0.5 * (rows - rows.mean(axis=0))


def private_labels(study: Study) -> list[str]:
    """Name the labels that different callers use for different sounds."""
    key = [study.settings.model_dump(), *(study.calls[name] for name in ("label", "labelled_by", "individual"))]
    return study.cache.json("private-labels", key, lambda: _unlike_labels(study))


def _unlike_labels(study: Study) -> list[str]:
    """Find the labels that stand out from a caller's other labels in one way, and from the next caller's in another.

    Comparing those directions, and not the sounds themselves, leaves the callers' voices out of it.
    """
    calls = study.calls.sort_values("samples_hash")
    calls = calls[(calls["label"] != "") & (calls["individual"] != "") & (calls["labelled_by"] != "model")]
    calls = calls[calls["individual"].isin(calls["individual"].value_counts().index[:MOST_CALLERS])]
    groups = calls.groupby(["individual", "label"])["id"]
    calls = calls[(groups.transform("size") >= FEWEST) & (groups.cumcount() < MOST)]
    calls = calls[calls.groupby("label")["individual"].transform("nunique") > 1]
    calls = calls[calls["label"].isin(calls["label"].value_counts().index[:MOST_LABELS])]
    if calls["label"].nunique() < 2:
        return []
    rows, keys = calls.index, [calls["individual"].to_numpy(), calls["label"].to_numpy()]
    squared = pd.DataFrame(study.space.distances(rows, rows) ** 2).mask(np.eye(len(rows), dtype=bool))
    means = squared.groupby(keys).mean().T.groupby(keys).mean()

    agreements = []
    for one, other in itertools.combinations(calls["individual"].unique(), 2):
        shared = means.loc[one].index.intersection(means.loc[other].index)
        if len(shared) < 2:
            continue
        blocks = [means.loc[a][b].loc[shared, shared].to_numpy() for a, b in ((one, other), (one, one), (other, other))]
        across, first, second = (np.diag(_centred(block)) for block in blocks)
        # A label that is not distinct even within a caller has another fault.
        distinct = (first > 0.1 * np.diag(blocks[1])) & (second > 0.1 * np.diag(blocks[2]))
        agreements.append(pd.Series(across[distinct] / np.sqrt((first * second)[distinct]), shared[distinct]))
    agreement = pd.DataFrame(agreements).mean()
    unlike = agreement < LEAST_AGREEMENT
    # A label that lies amid the others points nowhere in particular, so one low value alone shows little.
    return list(map(str, agreement.index[unlike])) if unlike.mean() >= 0.4 or agreement.min() < -0.3 else []
