"""Arrays of unequal length, kept end to end so that nothing is padded to the longest call."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    """A sequence of (frames, bands) arrays.

    Attributes
    ----------
    values : (total frames, bands) array, in memory or memory-mapped.
    starts : (calls + 1,) array; call i is `values[starts[i]:starts[i + 1]]`.
    """

    values: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, arrays: Iterable[np.ndarray]) -> Self:
        """Join (frames, bands) arrays in memory."""
        arrays = list(arrays)
        return cls(np.concatenate(arrays), np.cumsum([0, *map(len, arrays)], dtype=np.int64))

    @classmethod
    def mapped(cls, path: str | Path, starts: np.ndarray) -> Self:
        """Memory-map `values` from a .npy file."""
        return cls(np.load(path, mmap_mode="r"), starts)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Frames in each call, shape (calls,)."""
        return np.diff(self.starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        return np.asarray(self.values)[self.starts[index] : self.starts[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def parts(self, size: int) -> list[Self]:
        """Split the calls into parts of `size`, which share these `values`."""
        return [type(self)(self.values, self.starts[first : first + size + 1]) for first in range(0, len(self), size)]

    @property
    def _file(self) -> str:
        """The file that `values` maps, or "". A mapping outlives its file, which a later run may have deleted."""
        path = str(getattr(self.values, "filename", ""))
        return path if Path(path).is_file() else ""

    def transformed(self, step: Callable[[np.ndarray], np.ndarray]) -> "Ragged":
        """Put each call through a `step`, giving float32 in memory."""
        # A mapping of its own, so that a large file leaves memory part by part as it is read.
        calls = self.mapped(self._file, self.starts) if self._file else self
        return Ragged.of(step(call).astype(np.float32, copy=False) for call in calls)

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers map the same file, which spares sending them a copy with every task.
        if self._file:
            return self.mapped, (self._file, self.starts)
        return type(self), (np.asarray(self.values[self.starts[0] : self.starts[-1]]), self.starts - self.starts[0])
