"""Bouts and phrases as sound."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from callmap.presentation.listening import listen
from callmap.presentation.palette import display_name, given_by_model
from callmap.study.sequences import Sequences
from callmap.study.study import Study
from callmap.study.timeline import span_audio

if TYPE_CHECKING:
    from IPython.display import HTML


class Spans:
    """Stretches of a study's recordings, which `listening` can play as if each were a call."""

    def __init__(self, study: Study, spans: Sequence[Sequence[int]]) -> None:
        self.study, self.settings, self.spans = study, study.settings, list(spans)
        self.calls = study.calls.iloc[[rows[0] for rows in self.spans]]

    def audio(self, span: int) -> tuple[np.ndarray, float]:
        """Read one stretch, as `Study.audio` reads a call."""
        return span_audio(self.study, self.spans[span])


def listen_in_order(study: Study, spans: Sequence[Sequence[int]], result: Sequences | None = None) -> "HTML":
    """Show a player for each bout or phrase, with the silences as they were recorded.

    Parameters
    ----------
    study : Study
    spans : sequence of sequences of int
        The rows of each one's calls: `chain.phrases()["calls"]`, or `[result.bouts.rows(call)]`.
    result : Sequences, optional
        Whose labels or found types to write in the captions; by default the study's labels.
    """
    labels, by_model = (result.labels, result.by_model) if result else (study.labels, given_by_model(study))
    titles = []
    for rows in map(list, spans):
        names = [display_name(study, label) or "?" for label in labels[rows[:12]]]
        titles.append(" → ".join(names) + " …" * (len(rows) > 12) + " (model)" * bool(by_model[rows].any()))
    return listen(Spans(study, spans), range(len(titles)), titles)  # type: ignore[arg-type]
