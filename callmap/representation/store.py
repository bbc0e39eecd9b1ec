"""Where computed steps are kept. This store keeps nothing; a study's `Cache` keeps them on disk."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import numpy as np

from helpers.ragged import Ragged

Arrays = dict[str, np.ndarray]
T = TypeVar("T")


def digest(key: Any) -> str:
    """Hash any nest of plain values and arrays."""

    def to_json(value: Any) -> Any:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
        return array.tolist() if array.ndim else repr(value)

    return hashlib.sha256(json.dumps(key, default=to_json, sort_keys=True).encode()).hexdigest()[:20]


def restored(kind: Callable[..., T], arrays: Arrays) -> T:
    """Rebuild a result from `vars` of one, after a cache has made arrays of its numbers and text."""
    return kind(**{name: value if np.ndim(value) else np.asarray(value).item() for name, value in arrays.items()})


class Store:
    """Each method gives what `compute` does. `name` names the step, and `key` holds all that it depends on."""

    def within(self, key: Any) -> Self:
        """Give a store for steps that all depend on `key`, and so need not repeat it."""
        return self

    def arrays(self, name: str, key: Any, compute: Callable[[], Arrays]) -> Arrays:
        """Keep named arrays of numbers or text."""
        return compute()

    def ragged(self, name: str, key: Any, compute: Callable[[], Iterable[Ragged]]) -> Ragged:
        """Keep float32 arrays of unequal length, which `compute` gives in parts."""
        return Ragged.of(call for part in compute() for call in part)
