"""The tables that people take to R: features for each call, a summary for each type, and distances."""

from pathlib import Path

import numpy as np
import pandas as pd

from callmap import files
from callmap.columns import BY_A_MODEL
from callmap.representation.distances import representation_for
from callmap.study.study import Study
from callmap.text import quote_list
from helpers.errors import CallmapError
from helpers.evaluation import stratified_sample
from helpers.labels import encode
from helpers.log import log
from helpers.spaces import Space

MAX_CALLS = 2_000  # their matrix takes about 30 MB
NUMBERED = ("found_type", "cluster")  # -1 is none


GUIDE = """\
Tables from the callmap study {name}. callmap's docs/method.md defines the columns; their names end in their units.

features.csv        A row for each of the {n_calls:,} calls. labelled_by says whether a model gave its label.
call_distances.csv  Distances between {n_compared:,} of them, by id. Beyond {limit:,} calls it is a sample that
                    keeps every type; in_call_distances in features.csv marks it.
type_summary.csv    Each feature's mean, SD and median for each type. A model's labels have rows of their own.
type_distances.csv  The mean distance between calls of two types, or within one type on the diagonal, from at most
                    {limit:,} calls. Labels that a model spread from yours are not used.
Rows marked as not a call are only in features.csv. If no call has a type, the last two files are not written.

{method}

Calls of one animal are not independent: give the caller a place in your model. In R:
    features <- read.csv("features.csv", fileEncoding = "UTF-8-BOM", na.strings = "")
    distances <- as.dist(read.csv("call_distances.csv", row.names = 1))
    types <- as.dist(read.csv("type_distances.csv", row.names = 1, check.names = FALSE, fileEncoding = "UTF-8-BOM"))
"""


def _types(calls: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give each call's `type`, "" for none, and who it was `labelled_by`."""
    if column not in calls:
        raise CallmapError(f"The table has no column={column!r}. Its columns are {quote_list(calls.columns, most=40)}.")
    names = calls[column].astype(str).fillna("")
    if column in NUMBERED:
        names = names.replace("-1", "")
    by_model = calls["labelled_by"] == "model" if column == "label" else column in BY_A_MODEL
    authors = np.where(by_model, "model", "source or person")
    return pd.DataFrame({"type": names, "labelled_by": np.broadcast_to(authors, len(calls))})


def _summary(calls: pd.DataFrame, features: pd.DataFrame, types: pd.DataFrame, column: str) -> pd.DataFrame:
    names = pd.Categorical(types["type"].replace("", None), encode(types["type"])[0])
    keys = [pd.Series(names, name=column), types["labelled_by"]]
    sources = calls[["individual", "filename"]].replace("", None).groupby(keys, observed=True)
    counts = sources.agg(
        n_calls=("filename", "size"), n_callers=("individual", "nunique"), n_recordings=("filename", "nunique")
    )
    statistics = features.select_dtypes("number").groupby(keys, observed=True).agg(["mean", "std", "median"])
    statistics.columns = [f"{name}_{'sd' if kind == 'std' else kind}" for name, kind in statistics.columns]
    return counts.join(statistics).reset_index().astype({column: str})


def _sample(codes: np.ndarray, order: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Draw calls with a code of 0 or more, whatever the order of the source's rows."""
    return np.sort(order[stratified_sample(codes[order], limit, seed=seed)])


def _square(values: np.ndarray, names: list[str], corner: str) -> pd.DataFrame:
    """Name a matrix's columns, and its rows in a first column."""
    symmetric = (values + values.T) / 2  # R's functions test for this to the last digit
    largest = np.nan_to_num(symmetric).max(initial=0) or 1
    table = pd.DataFrame(symmetric.round(5 - int(np.log10(largest))), columns=names)
    table.insert(0, corner, names)
    return table


def _between_types(space: Space, rows: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    names, codes = encode(labels[rows])
    members = np.eye(len(names))[codes]
    sizes = members.sum(axis=0)
    pairs = np.outer(sizes, sizes) - np.diag(sizes)  # no call is paired with itself
    means = members.T @ space.distances(rows, rows) @ members / np.where(pairs > 0, pairs, np.nan)
    return _square(means, names, "")


def statistics_tables(study: Study, *, column: str = "label", max_calls: int = MAX_CALLS) -> dict[str, pd.DataFrame]:
    """Make the tables of `callmap export --to tables`; docs/method.md describes them.

    Parameters
    ----------
    study : Study
    column : str
        The column of calls.csv that holds the types. If it is `label` and no call has one, `found_type` is used.
    max_calls : int
        Distances are among at most this many calls: beyond it, a sample that keeps every type.

    Returns
    -------
    dict of DataFrame
        `features`, with a row for each call, and the square `call_distances`. If any call has a type, also
        `type_summary` and the square `type_distances`.
    """
    calls, features = study.table(), study.features
    if column == "label" and (calls["label"] == "").all():
        column = "found_type"
    types, junk = _types(calls, column), study.reviews.not_a_call
    types.loc[junk, "type"] = ""
    order = calls.sort_values(["samples_hash", "id"]).index.to_numpy()
    seed = study.settings.seed

    codes = np.where(junk, -1, encode(types["type"])[1] + 1)  # calls without a type are one more group
    rows = _sample(codes, order, max_calls, seed)
    ids = calls["id"].iloc[rows].tolist()
    renamed = calls.rename(columns={name: f"{name}_source" for name in features})
    tables = {
        "features": renamed.assign(**features, in_call_distances=calls.index.isin(rows)),
        "call_distances": _square(study.space.distances(rows, rows), ids, "id"),
    }
    if (types["type"] != "").any():
        tables["type_summary"] = _summary(calls, features, types, column)
        # A model gave its labels by distance, so they would make the types look tighter than they are.
        labels = types["type"].mask((types["labelled_by"] == "model") & (column == "label"), "").to_numpy()
        rows = _sample(encode(labels)[1], order, max_calls, seed)
        tables["type_distances"] = _between_types(study.space, rows, labels)
    return tables


def write_tables(study: Study, folder: str | Path, *, column: str = "label") -> list[Path]:
    """Write `statistics_tables` as CSV files, with a README.txt. A file that was edited there is never replaced.

    Parameters
    ----------
    study : Study
    folder : path
    column : str
        As for `statistics_tables`.

    Returns
    -------
    list of Path
    """
    tables = statistics_tables(study, column=column)
    n_calls, n_compared = len(tables["features"]), len(tables["call_distances"])
    method = representation_for(study.settings).describe()
    guide = GUIDE.format(name=study.name, n_calls=n_calls, n_compared=n_compared, limit=MAX_CALLS, method=method)
    contents = {Path(folder) / f"{name}.csv": files.csv_bytes(table) for name, table in tables.items()}
    contents[Path(folder) / "README.txt"] = guide.encode()
    files.write_all_ours(contents, writer="tables")
    log.info("call_distances.csv has %d of the %d calls; its limit is %d.", n_compared, n_calls, MAX_CALLS)
    return list(contents)
