"""A source's calls as plain arrays, for the functions of `helpers`. Nothing is written."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from callmap.errors import LongRecordingsError
from callmap.input import examples
from callmap.settings import Settings
from callmap.study import folder as folders
from callmap.study import inputs, recipe
from callmap.study.cache import Cache
from callmap.study.calls import count_reasons, load_calls
from callmap.study.reviews import Reviews
from callmap.study.settings_file import advice_for
from callmap.text import counted, quote_list
from helpers.stft import Sound


class Sounds(list[Sound]):
    """A list of (samples, rate in Hz) that remembers where it was read from.

    Attributes
    ----------
    table : DataFrame
        A row for each call: `filename`, `onset_s`, `duration_s` and the like, and the source's own columns.
    settings : Settings
        Those that were given, and those that suit the audio.
    origin : dict
        The arguments with which `Study` opens the same calls, in the same order.
    """

    table: pd.DataFrame
    settings: Settings
    origin: dict[str, Any]

    def __repr__(self) -> str:
        return f"<list of {len(self):,} (samples, rate)>"


def read_calls(
    source: str | Path | None = None, *, audio: str | Path | None = None, out: str | Path | None = None, **settings: Any
) -> tuple[Sounds, np.ndarray, np.ndarray]:
    """Read calls into memory, and print what was read and what was skipped.

    Parameters
    ----------
    source : str or Path, optional
        A folder of clips, a call table, annotation files or an example's name. By default what study.toml names.
    audio : str or Path, optional
        The folder of recordings, if they are not beside the source.
    out : str or Path, optional
        The folder of the study whose decisions apply, if it is not the usual one.
    **settings
        As for `Study`, such as `name_pattern="{individual}_*"` or `fmax_hz=8000`.

    Returns
    -------
    sounds : list of (samples, rate)
    labels : (calls,) text
        "" for none. If people have reviewed this source's study, their decisions apply; a model's labels never do.
    callers : (calls,) text
        "" for unknown.
    """
    file = None if source else folders.course_file()
    plan = recipe.recall(source, audio=audio, out=out, file=file, fresh=False, changes=settings)
    try:
        with advice_for(file), TemporaryDirectory() as scratch:
            found = load_calls(plan.source, plan.audio, plan.asked(), lambda: Cache(Path(scratch))).require(1)
            chosen = inputs.resolve(found, plan.asked(), 1)
    except LongRecordingsError as error:
        if file or "long_clips" in settings:  # study.toml must say so itself, for the lessons that open a Study
            raise
        print(error.problem, "Each is taken for one call. If they hold several, find the calls first (lesson 12).")
        return read_calls(source, audio=audio, out=out, long_clips=True, **settings)
    found = found.covering(chosen.fmax_hz or 0)

    reviews = Reviews(plan.folder / folders.REVIEWS, found, chosen)
    labels = np.where(reviews.labelled_by == "model", "", reviews.labels)
    sounds = Sounds(found.clips(found.calls))
    sounds.table, sounds.settings = found.calls.drop(columns="other_hashes").assign(label=labels), chosen
    kept = {name: plan.given[name] for name in plan.kept}  # given again, so that they are announced only once
    sounds.origin = {"source": source, "audio": audio, "out": out, "settings_file": file, **kept, **settings}
    credit = examples.credit(plan.source) if isinstance(plan.source, str) else ""
    print(*what_was_read(sounds.table, found.rows, found.skipped, [credit, *found.notes]), sep="\n")
    if changed := (labels != found.calls["label"]).sum():
        print(f"{counted(changed, 'label')} changed in callmap, so their scores are not independent (lesson 03).")
    return sounds, labels, found.calls["individual"].to_numpy(dtype=object, copy=True)


def what_was_read(calls: pd.DataFrame, rows: pd.DataFrame, skipped: pd.DataFrame, notes: list[str]) -> Iterator[str]:
    """Yield lines on the `calls` that were read from a source's `rows`, and on the labels lost with the `skipped`."""
    columns = {"label": calls["label"], "caller": calls["individual"]}
    counts = [counted(len(set(values) - {""}), name) for name, values in columns.items()]
    yield f"{counted(len(calls), 'call')}, {', '.join(counts)}."
    for name, values in columns.items():
        if missing := (values == "").sum():
            yield f"No {name} for {counted(missing, 'call')}."
    yield from filter(None, notes)
    if len(skipped):
        yield f"SKIPPED: {len(skipped):,} of the source's {len(rows):,} rows: {count_reasons(skipped, details=True)}."
    if lost := sorted(set(rows["label"]) - set(rows.loc[rows["problem"] == "", "label"]) - {""}):
        yield f"No call is left of {counted(len(lost), 'label')}: {quote_list(lost)}."
