"""A colour, a mark and a name for each label, the same in every figure and page. It loads without matplotlib."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from typing import Any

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
EASY_COLOURS = 8  # more are hard to match to a legend, so each further eight labels get another mark
MARKS = "o^sPvDX*<"

_in_use: dict[str, Mapping[str, str]] = {"colours": {}, "names": {}}


def use_labels(
    labels: Any = (), *, colours: Mapping[str, str] | None = None, names: Mapping[str, str] | None = None
) -> None:
    """From now on give each of these labels one colour, also in plots that show only some of them.

    Parameters
    ----------
    labels : (calls,) array-like
    colours, names : dict, optional
        Your own colour, or the name to print, for any of the labels.
    """
    _in_use.update(colours=assign(encode(list(labels))[0]) | dict(colours or {}), names=dict(names or {}))


@contextmanager
def using(**looks: Any) -> Iterator[None]:
    """Apply `use_labels` within a block."""
    before = dict(_in_use)
    use_labels(**looks)
    try:
        yield
    finally:
        _in_use.update(before)


def assign(names: Iterable[str], palette: Iterable[str] = PALETTE) -> dict[str, str]:
    """Give names the colours of a palette in turn, and "" grey."""
    return dict(zip(dict.fromkeys(names), cycle(palette), strict=False)) | {"": GREY}


def colours(labels: Any, *, palette: tuple[str, ...] | None = None) -> dict[str, str]:
    """Give the colour that plots use for each label, and grey for "". Past 40 labels, colours repeat.

    Parameters
    ----------
    labels : (calls,) array-like
        Those known from `use_labels` keep their colours. If none is known they are taken for something else, such as
        callers, and coloured so as not to look like labels.
    palette : tuple of str, optional
        Hand out these colours instead, in reading order.

    Returns
    -------
    dict
    """
    names, known = encode(list(labels))[0], dict(_in_use["colours"])
    if palette or not known.keys() & set(names):
        return assign(names, palette or (OTHER_PALETTE if known else PALETTE))
    spare = [colour for colour in PALETTE if colour not in known.values()]
    return known | assign([name for name in names if name not in known], spare or PALETTE)


def marks(labels: Iterable[str]) -> dict[str, str]:
    """Give each label, in the order of `colours`, a matplotlib marker."""
    labels = filter(None, labels)
    return {label: MARKS[place // EASY_COLOURS % len(MARKS)] for place, label in enumerate(labels)} | {"": "o"}


def shown(label: Any, *, width: int = 32, empty: str = UNLABELLED) -> str:
    """Give text as typed, but on one line, and without its middle if it is longer than `width`."""
    text = "".join(" " if character < " " else character for character in str(label)) or empty
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width - width // 2 - 1) :]}"


def named(label: Any, *, width: int = 32, empty: str = UNLABELLED) -> str:
    """Give a label's display name, as `shown` would."""
    return shown(_in_use["names"].get(label, label), width=width, empty=empty)


def distinct(labels: Iterable[Any], *, width: int = 32, empty: str = UNLABELLED, types: bool = True) -> list[str]:
    """Shorten labels to `width` letters, or as little more as tells them apart. Only call `types` get display names."""
    whole = [(named if types else shown)(label, width=200, empty=empty) for label in labels]
    tries = ([shown(text, width=letters, empty="") for text in whole] for letters in range(min(width, 200), 201))
    return next(texts for texts in tries if len(set(texts)) == len(set(whole)))
