"""Results kept on disk under a hash of everything that they depend on, so that none can be stale."""

import json
import shutil
import tempfile
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np

from callmap.files import atomic, is_writable
from callmap.representation.store import Arrays, Store, digest
from helpers.ragged import Ragged

LIBRARIES = ("callmap", "numpy", "scipy", "soundfile", "av", "umap-learn", "hdbscan", "scikit-learn")
# The helpers that no space or map rests on, so that editing one recomputes neither.
ANALYSES = ("clustering", "evaluation", "graph", "headline", "hybrids", "shuffling", "spotter", "structure")
# The code of each layer. A step depends on its own layer and on those before it.
LAYERS = {
    "input": ("callmap/input/*.py", "callmap/settings.py"),
    "representation": ("callmap/representation/*.py", "helpers/*.py"),
    "analysis": ("helpers/*.py", "helpers/shapes/*.py", "callmap/*.py", "callmap/analysis/*.py", "callmap/study/*.py"),
    "presentation": ("helpers/plots/*.py", "callmap/presentation/**/*.py", "callmap/presentation/report/*.*"),
}
ABANDONED_S = 24 * 3600  # a half-written file this old was left by a killed run
RECENT = 4  # results of one step that outlast a run which did not use them

_ABSENT_OR_DAMAGED = (OSError, ValueError, EOFError, zipfile.BadZipFile)


@cache
def versions() -> dict[str, str]:
    """Give the installed versions of the libraries that results depend on."""
    return {name: version(name) for name in LIBRARIES}


def code_of(layer: str) -> list[Path]:
    """List the files of one of `LAYERS`."""
    root = Path(__file__).resolve().parents[2]
    paths = [path for pattern in LAYERS[layer] for path in sorted(root.glob(pattern))]
    return [path for path in paths if layer != "representation" or path.stem not in ANALYSES]


@cache
def code_keys() -> dict[str, str]:
    """Hash the code that each layer rests on. Students edit the package, so its version number would not do."""
    keys, key = {}, digest(versions())
    for layer in LAYERS:
        key = keys[layer] = digest([key, [path.read_text(encoding="utf-8") for path in code_of(layer)]])[:6]
    return keys


@cache
def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Give the place, until Python ends, for what a read-only study cannot hold."""
    return tempfile.TemporaryDirectory(prefix="callmap-", ignore_cleanup_errors=True)


@dataclass(frozen=True)
class Cache(Store):
    """A folder in a study's `cache`. Each method runs `compute` at most once for a `name` and `key`.

    The folders nest as the steps do: calls and their spectrograms, then a space and what was found in it.
    """

    folder: Path
    layer: str = "analysis"
    used: set[Path] = field(default_factory=set)

    def of_layer(self, layer: str) -> Self:
        """Give this cache for the steps of one of `LAYERS`."""
        return replace(self, layer=layer)

    def within(self, key: Any) -> Self:
        """Give the subfolder for steps that all depend on `key`."""
        return replace(self, folder=self.folder / digest(key)[:12])

    def _places(self, name: str, key: Any, suffix: str) -> Iterator[Path]:
        """Yield where a result may be. The last place can be written to, even if the study is read-only."""
        path = self.folder / f"{name}-{code_keys()[self.layer]}-{digest(key)}{suffix}"
        self.used.add(path)
        yield path
        if not is_writable(self.folder):
            yield Path(scratch_folder().name, digest(str(self.folder)), path.name)

    def arrays(self, name: str, key: Any, compute: Callable[[], Arrays]) -> Arrays:
        """Keep named arrays of numbers or text."""
        for path in self._places(name, key, ".npz"):
            with suppress(*_ABSENT_OR_DAMAGED), path.open("rb") as file:
                return dict(np.load(file))
        arrays = compute()
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        return arrays

    def json(self, name: str, key: Any, compute: Callable[[], Any]) -> Any:
        """Keep plain values."""
        for path in self._places(name, key, ".json"):
            with suppress(*_ABSENT_OR_DAMAGED):
                return json.loads(path.read_bytes())
        content = json.dumps(compute()).encode()
        with atomic(path) as scratch:
            scratch.write_bytes(content)
        return json.loads(content)

    def ragged(self, name: str, key: Any, compute: Callable[[], Iterable[Ragged]]) -> Ragged:
        """Keep float32 arrays of unequal length. They are written part by part and memory-mapped, never all held."""
        for values in self._places(name, key, ".npy"):
            starts = values.with_suffix(".starts.npy")
            self.used.add(starts)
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

    def prune(self, keep: Self) -> None:
        """Delete what a study whose innermost cache is `keep` cannot reach: other calls, settings or code."""
        for folder in [keep.folder, *keep.folder.parents[: len(keep.folder.parts) - len(self.folder.parts)]]:
            unused = defaultdict(list)
            # Only names that a cache makes: a user's folder may happen to be called `cache`.
            for path in folder.glob("[0-9a-f]" * 12 + "/"):
                if not keep.folder.is_relative_to(path):
                    shutil.rmtree(path, ignore_errors=True)
            for path in set(folder.glob("*-" + "[0-9a-f]" * 20 + ".*")) - self.used:
                unused[path.name.rpartition("-")[0]].append(path)
            for path in folder.glob("." + "[0-9a-f]" * 12 + ".part"):
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime > ABANDONED_S:
                        path.unlink()
            for step, paths in unused.items():
                current = step.rpartition("-")[2] in code_keys().values()
                with suppress(OSError):  # Windows refuses while a page has the file mapped; the next run tries again
                    paths.sort(key=lambda path: path.stat().st_mtime, reverse=True)
                    for path in paths[RECENT if current else 0 :]:
                        path.unlink()
