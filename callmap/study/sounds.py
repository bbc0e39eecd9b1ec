"""A source's calls as plain arrays, for the functions of `helpers`. Nothing is written."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from callmap.settings import MIN_CALLS, Settings
from callmap.study import folder as folders
from callmap.study import inputs, recipe
from callmap.study.cache import Cache
from callmap.study.calls import load_calls
from callmap.study.reviews import Reviews
from callmap.study.settings_file import advice_for

Sound = tuple[np.ndarray, float]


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
    source: str | Path | None = None, *, audio: str | Path | None = None, **settings: Any
) -> tuple[Sounds, np.ndarray, np.ndarray]:
    """Read calls into memory.

    Parameters
    ----------
    source : str or Path, optional
        A folder of clips, a call table, annotation files or an example's name. By default what study.toml names.
    audio : str or Path, optional
        The folder of recordings, if they are not beside the source.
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
    origin = {"source": source, "audio": audio, "settings_file": file}
    plan = recipe.recall(source, audio=audio, out=None, file=file, fresh=False, changes=settings)
    with advice_for(file), TemporaryDirectory() as scratch:
        found = load_calls(plan.source, plan.audio, plan.asked(), lambda: Cache(Path(scratch))).require()
        chosen = inputs.resolve(found, plan.asked(), MIN_CALLS)
    found = found.covering(chosen.fmax_hz or 0)
    calls, reviews = found.calls, Reviews(plan.folder / folders.REVIEWS, found, chosen)
    clips = found.clips(calls)
    sounds = Sounds(clips[row] for row in range(len(calls)))
    sounds.table, sounds.settings, sounds.origin = calls, chosen, origin | settings
    labels = np.where(reviews.labelled_by == "model", "", reviews.labels)
    return sounds, labels, calls["individual"].to_numpy(dtype=object, copy=True)
