"""A colour and a name for each call type, the same in every figure and page. It loads quickly, without matplotlib."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from callmap.study.study import Study
from helpers.labels import encode

GREY = "#bbbbbb"
UNLABELLED = "(no label)"
# Six of Okabe and Ito's colours and Tol's indigo. Each later one is the furthest from all before it, as seen with
# normal vision and with each of the three kinds of colour blindness.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#443311", "#55ee77", "#8877ff"),
    *("#661144", "#dd2244", "#884400", "#aaddaa", "#aa0077", "#aaaa55", "#557744", "#ddccff", "#ccdd44", "#ff6688"),
    *("#3355bb", "#8899ff", "#005566", "#882233", "#ee77cc", "#cc6666", "#884499", "#77cc77", "#886699", "#442266"),
    *("#dd8833", "#995566", "#88dddd", "#ddbb55", "#aa77dd", "#1166ee", "#666622", "#dd0088", "#00aabb", "#bb3322"),
)
# For what is not a call type: callers, clusters, spaces.
OTHER_PALETTE = PALETTE[8:] + PALETTE[:8]


def colours(labels: Any, *, palette: tuple[str, ...] = PALETTE) -> dict[str, str]:
    """Give each distinct label a hex colour, in reading order, and "" grey. Past 40 labels, colours repeat.

    For a study's call types use `study_colours`, which does not depend on the calls at hand.
    """
    return _assign(encode(list(labels))[0], palette)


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
    usual = _assign([*encode(study.source_labels)[0], *added, *encode(study.labels)[0]], PALETTE)
    chosen = {label: _as_hex(colour) for label, colour in (study.settings.colours or {}).items()}
    spare = (colour for colour in PALETTE if colour not in {*usual.values(), *chosen.values()})
    for label, colour in usual.items():
        if label in chosen:
            usual[label] = chosen[label]
        elif label and colour in chosen.values():
            usual[label] = next(spare, colour)
    return usual


def colours_in(study: Study, values: Iterable[str]) -> dict[str, str]:
    """Colour `values` as the study's call types if that is what they are, and otherwise so as not to look like them."""
    known, names = study_colours(study), encode(list(values))[0]
    return known if known.keys() >= set(names) else colours(names, palette=OTHER_PALETTE)


def _as_hex(colour: str) -> str:
    from matplotlib.colors import to_hex

    return to_hex(colour)


def _assign(names: list[str], palette: tuple[str, ...]) -> dict[str, str]:
    return {name: palette[place % len(palette)] for place, name in enumerate(dict.fromkeys(names))} | {"": GREY}


def shown(label: Any, *, width: int = 32, empty: str = UNLABELLED) -> str:
    """Give text as typed, but on one line, and without its middle if it is longer than `width`."""
    text = "".join(" " if character < " " else character for character in str(label)) or empty
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width - width // 2 - 1) :]}"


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
    if not hasattr(study, "reviews"):  # projected calls keep their source's labels
        return np.zeros(len(study.calls), bool)
    return np.asarray(study.reviews.labelled_by == "model")
