"""Results kept on disk under a hash of everything that they depend on, so that none can be stale."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from helpers.files import atomic
from helpers.representation.ragged import Ragged

LIBRARIES = ("callmap", "numpy", "scipy", "soundfile", "umap-learn", "hdbscan", "scikit-learn", "faiss-cpu")

_ABSENT_OR_DAMAGED = (OSError, ValueError, EOFError, zipfile.BadZipFile)


def digest(key: Any) -> str:
    """Hash any nest of plain values and arrays."""

    def plain(value: Any) -> Any:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
        return array.tolist() if array.ndim else repr(value)

    return hashlib.sha256(json.dumps(key, default=plain, sort_keys=True).encode()).hexdigest()[:20]


@cache
def versions() -> dict[str, str]:
    """Give the installed versions of the libraries that results depend on."""
    return {name: version(name) for name in LIBRARIES}


@cache
def _code_key() -> str:
    # Students edit the package, so its version number alone would not do.
    package = Path(__file__).resolve().parents[1]
    patterns = ("input/audio.py", "representation/*.py", "analysis/**/*.py", "study/*.py")
    sources = [path.read_text(encoding="utf-8") for pattern in patterns for path in sorted(package.glob(pattern))]
    return digest([sources, versions()])


class Cache:
    """A study's `cache` folder. Each method returns what `compute` gave for this `name` and `key`, at most once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, name: str, key: Any, suffix: str) -> Path:
        return self.folder / f"{name}-{digest([_code_key(), key])}{suffix}"

    def arrays(self, name: str, key: Any, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Keep named arrays of numbers or text."""
        path = self._path(name, key, ".npz")
        with suppress(*_ABSENT_OR_DAMAGED), np.load(path) as stored:
            return dict(stored)
        arrays = compute()
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        return arrays

    def json(self, name: str, key: Any, compute: Callable[[], Any]) -> Any:
        """Keep plain values."""
        path = self._path(name, key, ".json")
        with suppress(*_ABSENT_OR_DAMAGED):
            return json.loads(path.read_bytes())
        content = json.dumps(compute()).encode()
        with atomic(path) as scratch:
            scratch.write_bytes(content)
        return json.loads(content)

    def ragged(self, name: str, key: Any, compute: Callable[[], Iterable[Ragged]]) -> Ragged:
        """Keep float32 arrays of unequal length. They are written part by part and memory-mapped, never all held."""
        values, starts = self._path(name, key, ".npy"), self._path(name, key, ".starts.npy")
        with suppress(*_ABSENT_OR_DAMAGED):
            return Ragged.mapped(values, np.load(starts))
        lengths: list[int] = []
        with atomic(values) as scratch, scratch.open("wb") as file:
            for part in compute():
                lengths += part.lengths.tolist()
                # The format leaves room in its header for the first axis to grow.
                header = {"descr": "<f4", "fortran_order": False, "shape": (sum(lengths), part.values.shape[1])}
                file.seek(0)
                np.lib.format.write_array_header_1_0(file, header)
                file.seek(0, 2)
                file.write(np.ascontiguousarray(part.values, "<f4").data)
        with atomic(starts) as scratch, scratch.open("wb") as file:
            np.save(file, np.cumsum([0, *lengths], dtype=np.int64))
        return Ragged.mapped(values, np.load(starts))
