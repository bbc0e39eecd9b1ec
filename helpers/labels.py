"""Labels, callers and other columns of names, as numbers. "" stands for none."""

import re
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import CallmapError, NotDefinedError

MAX_TYPES = 2_000


def encode(labels: Any) -> tuple[list[str], np.ndarray]:
    """Give the distinct labels in reading order, and each call's place in that list.

    Parameters
    ----------
    labels : (calls,) array-like
        Text; "" or None for a call with no label.

    Returns
    -------
    names : list of str
    codes : (calls,) int array
        -1 for no label.

    Examples
    --------
    >>> encode(["10", "2", "", "2"])
    (['2', '10'], array([ 1,  0, -1,  0]))
    """
    codes, found = pd.factorize(np.asarray(labels, dtype=object))
    text = [str(label) for label in found]
    names = sorted(set(text) - {""}, key=_reading_order)
    place = {name: code for code, name in enumerate(names)}
    return names, np.array([*(place.get(label, -1) for label in text), -1])[codes]


def _reading_order(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def encode_for(n_calls: int, labels: Any) -> tuple[list[str], np.ndarray]:
    """`encode` a column that must have one value for each of `n_calls` calls."""
    if len(labels) != n_calls:
        raise CallmapError(f"There are {n_calls:,} calls but {len(labels):,} labels or groups. Give one for each call.")
    return encode(labels)


def comparable_types(n_calls: int, labels: Any) -> tuple[list[str], np.ndarray]:
    """`encode` labels, or say why they hold no types to compare."""
    names, codes = encode_for(n_calls, labels)
    if not names:
        raise NotDefinedError("No call has a label. Label some calls of at least two types.")
    if len(names) == 1:
        raise NotDefinedError(f"Every labelled call has the label “{names[0]}”. Comparing types needs at least two.")
    if len(names) > MAX_TYPES:
        raise NotDefinedError(
            f"There are {len(names):,} labels; at most {MAX_TYPES:,} can be scored. Check label_column."
        )
    if (np.bincount(codes[codes >= 0]) > 1).sum() < 2:
        raise NotDefinedError("Fewer than two labels have more than one call. Label more calls of each type.")
    return names, codes


def decode(names: list[str], codes: np.ndarray) -> np.ndarray:
    """Turn `encode`'s codes back into text, with "" for -1."""
    return np.array([*names, ""], dtype=object)[codes]
