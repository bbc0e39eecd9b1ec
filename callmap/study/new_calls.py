"""The calls that a study is asked to classify: those that a source lists, or else those found in its recordings."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap.input import segmentation
from callmap.input.detection import SegmentOptions
from callmap.input.recordings import AudioFolder, Recordings
from callmap.input.sources import Source
from callmap.settings import READING, LayoutSettings, Settings, check_names
from callmap.study.calls import CallSet, measured_calls, read_source
from callmap.study.folder import as_source
from callmap.text import counted
from helpers.errors import CallmapError

SAMPLE_FILES = 15
PADDED_CLIP_S = 2.0  # clips of brief calls are often cut with a margin


def settings_for(settings: Settings, changes: dict[str, Any]) -> Settings:
    """Give a study's settings with `changes`, which may only say how to read the new calls and how to vote."""
    check_names(changes)
    fixed = sorted(set(changes) - {*READING, "features_file", "k", "min_confidence"})
    if fixed:
        raise CallmapError(f"{fixed[0]} cannot be changed here: new calls are measured with the study's own settings.")
    if settings.features_file and not changes.get("features_file"):
        raise CallmapError("The study maps your own features. Give those of the new calls with features_file=FILE.")
    if changes.get("features_file") and not settings.features_file:
        raise CallmapError("The study was not made from a features_file, so new calls cannot be placed by one.")
    return Settings.of(**settings.model_dump(exclude=set(LayoutSettings.model_fields)) | changes)


def _are_recordings(files: list[str], folder: Path, known: pd.DataFrame) -> bool:
    """Tell whether files are mostly too long to be calls like the `known` ones."""
    sample = [(name, "") for name in files[:: -(-len(files) // SAMPLE_FILES)]]
    lengths_s = pd.Series(Recordings([AudioFolder(folder, files)]).lengths_s(sample))
    long_call_s = (known["offset_s"] - known["onset_s"]).quantile(0.95)
    return bool(lengths_s.median() > np.clip(PADDED_CLIP_S, 2 * long_call_s, 20 * long_call_s))


def _searched(source: Source, whole: pd.Series, options: SegmentOptions, *, boxes: bool) -> Source:
    """Put the calls that are found in each `whole` file in the place of its row. They keep its caller and the like."""
    recordings = source.rows[whole].drop_duplicates("filename")
    found, unsearched = segmentation.find_calls(source.audio_folder, recordings["filename"].tolist(), options)
    if not boxes:  # the study's calls were measured over the whole band, so these must be
        found[["low_hz", "high_hz"]] = np.nan
    found = found.merge(recordings.drop(columns=found.columns.drop("filename"), errors="ignore"), on="filename")
    note = (
        f"The files were taken for recordings, and {counted(len(found), 'call')} found in them. "
        "If each file is one call, set long_clips."
    )
    rows = pd.concat([found, source.rows[~whole]], ignore_index=True) if not whole.all() else found
    return replace(source, rows=rows, notes=[*source.notes, note], unsearched=unsearched)


def read(
    source: str | Path, audio: str | Path | None, study: Settings, changes: dict[str, Any], known: pd.DataFrame
) -> tuple[CallSet, Settings]:
    """Read or find new calls, and give the settings to classify them with.

    `changes` may also hold the options of `segment`, which otherwise are those that found the study's `known` calls.
    """
    options = {name: value for name, value in changes.items() if name in SegmentOptions.model_fields}
    rest = {name: value for name, value in changes.items() if name not in options or name in READING}
    settings = settings_for(study, rest)
    # Here `min_confidence` is the classifier's, and filters no rows.
    reading = settings.model_copy(update={"min_confidence": 0.0})
    read_with = partial(read_source, as_source(source), Path(audio) if audio else None)
    listed = read_with(reading)
    whole = listed.rows[["onset_s", "offset_s"]].isna().all(axis=1) & (listed.rows["problem"] == "")
    files = listed.rows.loc[whole, "filename"].tolist()
    as_clips = not files or settings.features_file or (settings.long_clips and "long_clips" in changes)
    if not as_clips and (options.keys() - Settings.model_fields or _are_recordings(files, listed.audio_folder, known)):
        of_study = {"channel": settings.channel, **segmentation.options_used(known)}
        listed = read_with(reading.model_copy(update={"label_folder": 0}))  # a recording's folder is no label
        boxes = "high_hz" in known and known["high_hz"].notna().mean() > 0.5  # a few may have been drawn in Raven
        listed = _searched(listed, whole, SegmentOptions.of(**of_study | options), boxes=boxes)
    elif unused := sorted(options.keys() - rest.keys()):
        raise CallmapError(f"{unused[0]} cannot be changed here: it is for finding calls, and these are already cut.")
    return measured_calls(listed, reading).covering(settings.fmax_hz or 0), settings
