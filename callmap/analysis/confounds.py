"""Labels that may describe the recording rather than the call (docs/scores.md)."""

from typing import Any

import numpy as np
import pandas as pd

from helpers.labels import encode, encode_for

MIN_CALLS = 10
SEGREGATED = 0.75  # of the way from mixed at random to never sharing a recording with another label
CONFINED = 0.9  # of a label's calls in one recording


def following_recordings(labels: Any, recordings: Any) -> list[str]:
    """Name the labels that follow the recording, so that its background or microphone could tell them apart.

    Such a label has its recordings largely to itself, or nearly all its calls in one that holds a minority of all.

    Parameters
    ----------
    labels, recordings : (calls,) array-like of str
        Calls with "" in either, or alone in their recording, tell nothing. A label needs 10 others.

    Returns
    -------
    list of str

    Examples
    --------
    >>> following_recordings(["a"] * 20 + ["b", "c"] * 20, [1, 2] * 10 + [3, 3, 4, 4] * 10)
    ['a']
    """
    names, codes = encode(labels)
    calls = pd.DataFrame({"label": codes, "recording": encode_for(len(codes), recordings)[1]})
    calls = calls[(calls >= 0).all(axis=1)]
    calls["company"] = calls.groupby("recording").transform("size") - 1
    calls = calls[calls["company"] > 0]
    if calls["label"].nunique() < 2:
        return []
    calls["with_label"] = calls.groupby(["recording", "label"]).transform("size")
    calls["alike"] = (calls["with_label"] - 1) / calls["company"]
    calls["in_minority"] = calls["with_label"].where(calls["company"] < len(calls) / 2, 0)

    by_label = calls.groupby("label").agg(count=("alike", "size"), alike=("alike", "mean"), most=("in_minority", "max"))
    share = by_label["count"] / len(calls)
    segregated = (by_label["alike"] - share) / (1 - share) >= SEGREGATED
    confined = by_label["most"] >= CONFINED * by_label["count"]
    enough = by_label["count"] >= np.maximum(MIN_CALLS, np.bincount(codes[codes >= 0])[by_label.index] / 2)
    return [names[code] for code in by_label.index[enough & (segregated | confined)]]
