"""A study's groups in a table: how many calls, whose, and what they sound like."""

import numpy as np
import pandas as pd

from callmap.analysis.borders import MOSTLY
from callmap.study.study import Study
from helpers.errors import NotDefinedError

MEASURED_CALLS = 12  # of each group; pitch is slow to measure
VOICED = 0.5  # the least periodicity of a call with a pitch


def hash_order(study: Study) -> np.ndarray:
    """Give the rows of the calls that are not junk, in an order that does not depend on the source's.

    Parameters
    ----------
    study : Study

    Returns
    -------
    int array
    """
    return study.calls[~study.reviews.not_a_call].sort_values(["samples_hash", "id"]).index.to_numpy()


def catalogue(study: Study) -> pd.DataFrame:
    """Describe each found group.

    Parameters
    ----------
    study : Study

    Returns
    -------
    DataFrame
        A row for each group, with the columns

        - `calls`, and `callers`: how many known callers made it.
        - `duration_ms`: the median of all its calls as they were cut, with any silence around them.
        - `pitch_hz` and `peak_hz`: the median fundamental and loudest frequency of up to 12 random calls. The pitch
          is NaN if most of them have none.
        - `label` and `label_share`: its commonest label from the source or a person, and that label's share of its
          labelled calls, 0 to 1.
        - `only`: "caller" or "recording", if the study has several and 90% of the group's calls come from one.
    """
    units = {noun: study.units[noun + "s"] for noun in ("recording", "caller") if noun + "s" in study.units}
    calls = study.calls.assign(found_type=study.types.assignments, label=study.human_labels, **units)
    calls = calls.loc[hash_order(study)].query("found_type >= 0")
    if calls.empty:
        raise NotDefinedError("Every call is marked as junk, so there are no groups.")
    by_type = calls.groupby("found_type")

    sample = by_type.head(MEASURED_CALLS).sort_index()
    features = study.subset(sample.index).features.set_axis(sample["found_type"])
    voiced = features["periodicity"] >= VOICED
    pitch = features["f0_mean_hz"].where(voiced).groupby("found_type").median()

    table = pd.DataFrame(
        {
            "calls": by_type.size(),
            "callers": by_type["individual"].agg(lambda callers: len(set(callers) - {""})),
            "duration_ms": 1000 * by_type["duration_s"].median(),
            "pitch_hz": pitch.where(voiced.groupby("found_type").mean() >= 0.5),
            "peak_hz": features["peak_hz"].groupby("found_type").median(),
            "label": by_type["label"].agg(lambda labels: _shares(labels).idxmax()),
            "label_share": by_type["label"].agg(lambda labels: _shares(labels).max()),
            "only": "",
        }
    )
    for noun in units:
        largest = by_type[noun].agg(lambda values: _shares(values).max() * (values != "").mean())
        table.loc[largest >= MOSTLY, "only"] = noun
    return table


def _shares(labels: pd.Series) -> pd.Series:
    shares = labels[labels != ""].value_counts(normalize=True)
    return shares if len(shares) else pd.Series({"": 0.0})
