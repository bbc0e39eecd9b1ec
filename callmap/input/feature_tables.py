"""A user's own features, such as BirdNET embeddings, matched to the calls that they describe."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap.input import annotations, headers, tables
from callmap.input.headers import matching
from callmap.input.recordings import AudioFolder, Recordings
from callmap.settings import Settings
from callmap.text import quote_list
from helpers.errors import CallmapError
from helpers.log import log

ARRAY_SUFFIXES = (".npy", ".npz")
ONSET_TOLERANCE_S = 0.001
_TYPED = str.maketrans(",−", ".-")
_MEASUREMENTS = ("duration_s", "low_hz", "high_hz")
_COUNTERS = "selection|selec"
# What says where a call lies, and not how it sounds. `column1` is the nameless column that R and pandas add.
_PLACES = f"{_COUNTERS}|column1|fileoffsets?|(beg|begin|end)(file|clock|date|hour|sample).*|(peak|center|max|min)times"


def _rows_by_file(named: pd.DataFrame, path: Path, folder: AudioFolder) -> dict[str, list[int]]:
    """List the rows of a table that speak of each recording."""
    typed = list(named.get("filename", ()))
    keys = Recordings([folder]).keys(typed, path.name, len(named))
    # Other tools write the path from wherever they ran.
    files = {key: folder.match(key[0]).files or folder.match(f"/{key[0]}").files for key in set(keys)}
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        for file in files[key] or (folder.files if not typed and len(folder.files) == 1 else ()):
            rows[file].append(row)
    return rows


def _match(table: pd.DataFrame, path: Path, calls: pd.DataFrame, root: Path, settings: Settings) -> list[list[int]]:
    """List, for each call, the rows of `table` that name it."""
    for ids in (calls[name] for name in ("id", "source_id") if name in calls and "id" in table):
        # The user's own numbers may start afresh in each recording, or in each table.
        by_place = any(headers.candidates(table, role, settings) for role in ("filename", "onset"))
        if ids.isin(table["id"]).any() and (ids.name == "id" or not by_place):
            by_id = table.groupby("id").indices
            return [list(by_id.get(call_id, [])) for call_id in ids]
    folder = AudioFolder(root, calls["filename"].unique().tolist())
    only_place = settings.model_copy(update={f"{role}_column": "none" for role in ("offset", "label", "individual")})
    named = tables.calls_of_table(table, Path(path.name), only_place, [], recordings=Recordings([folder]))
    rows = _rows_by_file(named, path, folder)
    # Each key is (the rows' values, the calls' values). The first must agree; the rest tell apart what it does not.
    counters = zip(matching(named, _COUNTERS)[:1], matching(calls, _COUNTERS), strict=False)
    keys = [(named[theirs], calls[ours]) for theirs, ours in counters]
    if named["onset_s"].notna().any() or not keys:
        keys.insert(0, (named["onset_s"], calls["onset_s"]))
    keys += [(named[name], calls[name]) for name in ("channel", "low_hz") if name in calls]
    numbers = [[pd.to_numeric(side, errors="coerce").to_numpy(float) for side in key] for key in keys]
    matches = []
    for call, filename in enumerate(calls["filename"]):
        found = np.array(rows[filename], dtype=int)
        for place, (theirs, ours) in enumerate(numbers):
            if place == 0 or len(found) > 1:
                found = found[np.isnan(theirs[found]) | (np.abs(theirs[found] - ours[call]) <= ONSET_TOLERANCE_S)]
        matches.append(found.tolist())
    return matches


def read_features(
    path: Path, calls: pd.DataFrame, analysed: np.ndarray, *, audio: Path, encoding: str | None
) -> pd.DataFrame:
    """Read a `features_file` as (calls, features). `analysed` marks, among the source's rows, those in `calls`."""
    if not path.is_file():
        raise CallmapError(f"features_file={str(path)!r} does not exist. Check the path.")
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return _read_table(path, calls, audio, encoding)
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


def _read_table(path: Path, calls: pd.DataFrame, audio: Path, encoding: str | None) -> pd.DataFrame:
    """Read a table with a row per call, keyed by `id`, or by its file and onset or `selec`, into the order of `calls`.

    The result is (calls, features). Every column of numbers is a feature, except those that say which call it is, its
    label and caller, and callmap's own results.
    """
    settings = Settings(encoding=encoding)
    table = annotations.parse(path, settings.model_copy(update={"filename_column": "id"}))
    if table is None:
        raise CallmapError(f"features_file={path} is not a table with a column `id` or `filename`.")
    table = tables.one_row_per_call(table, [])
    matches = _match(table, path, calls, audio, settings)
    how = "Key the rows by `id`, or by `filename` and, if a file has several calls, `onset_s` or the source's `selec`."
    places: dict[int, tuple[str, float]] = {}
    for name, onset_s, found in zip(calls["filename"], calls["onset_s"], matches, strict=True):
        if len(found) != 1:
            raise CallmapError(f"features_file={path} has {len(found)} rows for a call in {name}, and not one. {how}")
        if places.setdefault(found[0], (name, onset_s)) != (name, onset_s):
            raise CallmapError(
                f"Row {table.index[found[0]]} of {path} could be any of several calls, as in {name}. {how}"
            )
    roles = ("filename", "onset", "offset", "channel", "label", "individual")
    taken = {"", *headers.RESERVED} - set(_MEASUREMENTS)
    taken |= {name for role in roles for name in headers.candidates(table, role, settings)}
    taken |= set(matching(table, _PLACES))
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
