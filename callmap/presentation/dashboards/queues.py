"""Which calls the review asks about, and in what order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from callmap.study.study import Study

DISPUTED = 0.5  # the suspicion above which another label outvotes a call's own


@dataclass(frozen=True)
class Queue:
    """The `rows` that wait, in order. The first `left` of them are worth a reviewer's time."""

    rows: np.ndarray
    left: int


def judged(study: Study, latest: pd.DataFrame) -> np.ndarray:
    """Mark the calls that a person has decided on, given each call's `latest` decision.

    A label given to many calls at once was no verdict on any one of them.
    """
    marks = study.reviews.decisions != ""
    in_bulk = (latest["how"].isin(["lasso", "renamed"]) & latest["decision"].isin(["keep", "relabel"])).to_numpy()
    marks[latest["call"].to_numpy()[in_bulk]] = False
    return marks


def suspect(study: Study, latest: pd.DataFrame, last: np.ndarray) -> Queue:
    """Line up the labelled calls: the disputed ones, then the rest. Those marked in `last` end each part."""
    suspicion = study.suspects["suspicion"].to_numpy()
    rows = np.flatnonzero(np.isfinite(suspicion) & ~judged(study, latest))
    disputed = (suspicion[rows] > DISPUTED) | (study.suspects["duplicate_of"].to_numpy()[rows] >= 0)
    return Queue(rows[np.lexsort((-suspicion[rows], last[rows], ~disputed))], int(disputed.sum()))


def unsure(study: Study, latest: pd.DataFrame, last: np.ndarray) -> Queue:
    """Line up the calls that were marked unsure, the oldest first."""
    rows = latest.loc[latest["decision"] == "unsure", "call"].to_numpy(int)
    return Queue(rows, len(rows))


def unlabelled(study: Study, latest: pd.DataFrame, last: np.ndarray) -> Queue:
    """Line up the calls with no label, those that would teach most first."""
    reviews, rows = study.reviews, study.predictions.order
    rows = rows[(reviews.labels[rows] == "") & (reviews.decisions[rows] != "unsure")]
    # A call that was just set to unknown must not come straight back.
    turns = np.zeros(len(last), int)
    turns[latest["call"]] = np.arange(1, len(latest) + 1)
    return Queue(rows[np.lexsort((last[rows], (turns * judged(study, latest))[rows]))], len(rows))


def check(study: Study, latest: pd.DataFrame, last: np.ndarray) -> Queue:
    """Line up a model's labels at random, without those that the reviewer has seen."""
    rows = np.flatnonzero((study.reviews.labelled_by == "model") & ~last)
    ids = study.calls["id"].to_numpy()[rows].astype(str)  # hashes, so the order is the same after a reload
    return Queue(rows[ids.argsort()], len(rows))


QUEUES = {"suspect": suspect, "unsure": unsure, "unlabelled": unlabelled, "check": check}
