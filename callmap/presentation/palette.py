"""The colours and names of a study's labels. It loads quickly, without matplotlib."""

from typing import Any

import numpy as np

from callmap.study.study import Study
from helpers.labels import encode
from helpers.plots.palette import PALETTE, assign


def study_colours(study: Study) -> dict[str, str]:
    """Give the colour of each of a study's call types. Relabelling calls changes no type's colour.

    Parameters
    ----------
    study : Study
        Its `colours` setting comes first, and the other types take colour-blind safe ones.

    Returns
    -------
    dict
        A hex colour for each label, and grey for "".
    """
    # Reviewers' new labels follow in the order in which they were made up, so one more moves no other.
    added = [label for label in study.reviews.applied["label"].unique() if label]
    usual = assign([*study.label_names, *added, *encode(study.labels)[0]])
    chosen = {label: _as_hex(colour) for label, colour in (study.settings.colours or {}).items()}
    spare = (colour for colour in PALETTE if colour not in {*usual.values(), *chosen.values()})
    for label, colour in usual.items():
        if label in chosen:
            usual[label] = chosen[label]
        elif label and colour in chosen.values():
            usual[label] = next(spare, colour)
    return usual


def _as_hex(colour: str) -> str:
    from matplotlib.colors import to_hex

    return to_hex(colour)


def display_name(study: Any, label: str) -> str:
    """Give the name that a study's `display_names` setting has for a label, or else the label."""
    return (study.settings.display_names or {}).get(label, label)


def unused_settings(study: Study) -> list[str]:
    """Give a sentence for each of `colours` and `display_names` that names a label which no call has."""
    known, sentences = {*study.labels, *study.source_labels}, []
    for setting in ("colours", "display_names"):
        unknown = [repr(label) for label in getattr(study.settings, setting) or {} if label not in known]
        if unknown:
            sentences.append(f"The setting {setting} names {', '.join(unknown)}, but no call has such a label.")
    return sentences


def given_by_model(study: Any) -> np.ndarray:
    """Mark the calls whose label a model gave, shape (calls,)."""
    return getattr(study, "by_model", np.zeros(len(study.calls), bool))  # projected calls keep their source's labels
