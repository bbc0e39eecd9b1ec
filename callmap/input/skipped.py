"""The list, beside a table of calls, of the recordings that are not in it because they could not be read."""

from pathlib import Path

import numpy as np
import pandas as pd

from callmap import files


def skipped_path(table: Path) -> Path:
    """Give the place of a table's list: `calls.skipped.csv` for `calls.csv`."""
    return table.with_name(f"{table.stem}.skipped.csv")


def skipped_table(reasons: dict[str, str]) -> pd.DataFrame:
    """Lay out the reason for each file as a study's `skipped` does."""
    return pd.DataFrame({"filename": [*reasons], "reason": [*reasons.values()], "onset_s": np.nan, "offset_s": np.nan})


def write_skipped(table: Path, skipped: pd.DataFrame, *, writer: str) -> None:
    """Write a table's list, or remove an earlier one if nothing was skipped."""
    if len(skipped):
        files.write_ours(skipped_path(table), files.csv_bytes(skipped), writer=writer)
    elif files.is_unedited(skipped_path(table), writer=writer):
        skipped_path(table).unlink()


def read_skipped(table: Path) -> dict[str, str]:
    """Give the reason for each file that `segment` could not search when it wrote a table."""
    if not files.is_unedited(skipped_path(table), writer="segment"):
        return {}
    listed = pd.read_csv(skipped_path(table), dtype=str, na_filter=False)
    return dict(zip(listed["filename"].map(files.unescape), listed["reason"], strict=True))
