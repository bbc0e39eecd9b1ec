"""A user's own features, such as BirdNET embeddings, matched to the calls that they describe."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap.input import annotations, headers, tables
from callmap.settings import Settings
from callmap.text import quote_list
from helpers.errors import CallmapError
from helpers.log import log

ARRAY_SUFFIXES = (".npy", ".npz")
ONSET_TOLERANCE_S = 0.001
_TYPED = str.maketrans(",−", ".-")
_MEASUREMENTS = ("duration_s", "low_hz", "high_hz")
_COUNTERS = ("selection", "selec", "fileoffsets", "column1")  # the last is the nameless one that R and pandas add


def _plain_name(filename: str) -> str:
    return filename.replace("\\", "/").casefold()


def _match(table: pd.DataFrame, path: Path, calls: pd.DataFrame, settings: Settings) -> list[list[int]]:
    """List, for each call, the rows of `table` that name it."""
    if "id" in table and calls["id"].isin(table["id"]).any():
        by_id = table.groupby("id").indices
        return [list(by_id.get(call_id, [])) for call_id in calls["id"]]
    rows = defaultdict(list)
    named = tables.calls_of_table(table, path, settings.model_copy(update={"offset_column": "none"}), [])
    if "filename" not in named:
        raise CallmapError(f"features_file={path} needs a column `id` or `filename` to match its rows to calls.")
    for row, (filename, onset_s) in enumerate(zip(named["filename"], named["onset_s"].fillna(0), strict=True)):
        parts = _plain_name(filename).split("/")
        for start in range(len(parts)):  # other tools write the whole path
            rows["/".join(parts[start:])].append((row, onset_s))
    return [
        [row for row, start_s in rows[_plain_name(filename)] if abs(start_s - onset_s) <= ONSET_TOLERANCE_S]
        for filename, onset_s in zip(calls["filename"], calls["onset_s"], strict=True)
    ]


def read_features(path: Path, calls: pd.DataFrame, analysed: np.ndarray, *, encoding: str | None) -> pd.DataFrame:
    """Read a `features_file` as (calls, features). `analysed` marks, among the source's rows, those in `calls`."""
    if not path.is_file():
        raise CallmapError(f"features_file={str(path)!r} does not exist. Check the path.")
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return _read_table(path, calls, encoding)
    matrix = _load_array(path)
    if len(matrix) not in (len(calls), len(analysed)):
        either = "" if analysed.all() else f", of which {len(calls):,} are analysed"
        raise CallmapError(
            f"features_file={path} has {len(matrix):,} rows, and the source lists {len(analysed):,} calls{either}. "
            "Give one row for each, in the source's order."
        )
    matrix = matrix[analysed] if len(matrix) == len(analysed) else matrix
    gaps = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if len(gaps):
        name = calls["filename"].iat[gaps[0]]
        raise CallmapError(f"features_file={path} has NaN or infinity for {len(gaps):,} calls, the first in {name}.")
    return pd.DataFrame(matrix).add_prefix("feature_")


def as_matrix(values: Any, name: str) -> np.ndarray:
    """Check that an array holds a row of numbers for each call, and give it as (calls, features)."""
    matrix = np.asarray(values)
    if matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2) or not matrix.size:
        raise CallmapError(
            f"{name} holds {matrix.dtype} values in the shape {matrix.shape}. It must hold numbers, in the shape "
            "(calls, features). Average a model's frames over time first."
        )
    return matrix.reshape(len(matrix), -1).astype(float)


def _load_array(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise CallmapError(f"features_file={path} is damaged, or holds more than numbers. Use numpy.save.") from None
    # Beside the matrix, an archive may hold names or times.
    matrices = [name for name, array in arrays.items() if array.ndim > 1] or list(arrays)
    if len(matrices) != 1:
        raise CallmapError(f"features_file={path} must hold one matrix, and holds: {quote_list(matrices) or 'none'}.")
    return as_matrix(arrays[matrices[0]], f"features_file={path}")


def _read_table(path: Path, calls: pd.DataFrame, encoding: str | None) -> pd.DataFrame:
    """Read a table with a row per call, keyed by `id` or by `filename` and `onset_s`, into the order of `calls`.

    The result is (calls, features). Every column of numbers is a feature, except those that say which call it is, its
    label and caller, and callmap's own results.
    """
    settings = Settings(encoding=encoding)
    table = annotations.parse(path, settings)
    if table is None:
        settings = Settings(encoding=encoding, filename_column="id")
        table = annotations.parse(path, settings)
    if table is None:
        raise CallmapError(f"features_file={path} is not a table with a column `id` or `filename`.")
    matches = _match(table, path, calls, settings)
    for name, found in zip(calls["filename"], matches, strict=True):
        if len(found) != 1:
            raise CallmapError(
                f"features_file={path} has {len(found)} rows for a call in {name}, and each call needs exactly one. "
                "Key the rows by `id`, or by `filename` and, where a file holds several calls, `onset_s`."
            )
    roles = ("filename", "onset", "offset", "channel", "label", "individual")
    taken = {"", *headers.RESERVED} - set(_MEASUREMENTS)
    taken |= {name for role in roles for name in headers.candidates(table, role, settings)}
    taken |= {name for name in table if headers.normalise(name) in _COUNTERS}
    cells = table.iloc[[found[0] for found in matches]].drop(columns=list(taken), errors="ignore")
    numbers = cells.apply(lambda column: pd.to_numeric(column.str.translate(_TYPED), errors="coerce")).astype(float)
    numbers = numbers.loc[:, numbers.notna().any()]
    if numbers.empty:
        raise CallmapError(f"features_file={path} has no columns of numbers. Give each feature a column of its own.")
    if len(gaps := np.argwhere(~np.isfinite(numbers.to_numpy()))):
        number, name = numbers.index[gaps[0, 0]], numbers.columns[gaps[0, 1]]
        raise CallmapError(f"Row {number} of {path} has {table.at[number, name]!r} for {name!r}. It must be a number.")
    unused = [name for name in table if name and name not in numbers]
    log.info("Features: %s. Not features: %s.", quote_list(numbers, most=12), quote_list(unused, most=12))
    return numbers.reset_index(drop=True)
