"""Errors in the pages' own words: a cure names a box or a button, never an option of the command or of Python."""

import re

from callmap import errors
from helpers.errors import CallmapError

STUDY_BOXES = {
    "fmin_hz": "Lowest frequency (Hz)",
    "fmax_hz": "Highest frequency (Hz)",
    "window_s": "Window (s)",
    "hop_s": "Hop (s)",
    "n_bands": "Frequency bands",
    "time_expansion": "Time expansion",
    "label_column": "Column of labels",
    "individual_column": "Column of callers",
}
SEARCH_BOXES = {
    "threshold_db": "Above the noise (dB)",
    "fmin_hz": "Ignore below (Hz)",
    "fmax_hz": "Ignore above (Hz)",
    "min_gap_s": "Join gaps under (s)",
    "min_duration_s": "Shortest call (s)",
    "start_s": "Show from (s)",
}
# On the page where data are chosen.
FORM_CURES: dict[type, str] = {
    errors.AudioNotFoundError: "Type where they are under “Folder of recordings”.",
    errors.AudioOptionError: "Correct “Folder of recordings”, or empty it.",
    errors.SeveralTablesError: "Choose one of them.",
    errors.LongRecordingsError: "Find the calls in them first.",
    errors.WouldOverwriteError: "Type another “Name of the study”, or rename that file and press “Check again”.",
    errors.FolderTakenError: "Type another “Name of the study”.",
    errors.SourceMovedError: "Go on with that study and its decisions, or type a “Name of the study” for a new one.",
    errors.SourceGoneError: "Choose the place that the data have moved to.",
    errors.NoStudyError: "Choose your calls and press “Run” to make one.",
    errors.StaleStudyError: "Press “Run” to bring it up to date, which keeps your decisions.",
}
# On every other page.
CURES: dict[type, str] = {
    errors.AudioNotFoundError: "Put them back, or type below where they are now.",
    errors.AudioOptionError: "Put the recordings back, or type below where they are now.",
    errors.SeveralTablesError: "Type below which of them to read.",
    errors.LongRecordingsError: "Press “Choose your calls” to find the calls in them.",
    errors.WouldOverwriteError: "Rename or move that file, and try again.",
    errors.FolderTakenError: "Press “Choose your calls”, and give the study another name there.",
    errors.SourceMovedError: "Press “Choose your calls” to go on with that study, or to start a new one.",
    errors.SourceGoneError: "Put the data back, or type below where they are now.",
    errors.NoStudyError: "Press “Choose your calls” to make one.",
    errors.StaleStudyError: "Bring it up to date, which keeps your decisions.",
}


def worded(error: Exception, cures: dict[type, str] = CURES, boxes: dict[str, str] | None = None) -> str:
    """Give an error's message with its cure for a page. A setting that has one of the `boxes` goes by its title."""
    text = error.worded(cures) if isinstance(error, CallmapError) else str(error)
    return with_titles(text, boxes or {})


def with_titles(text: str, boxes: dict[str, str]) -> str:
    """Put each box's title in place of its setting's name."""
    for name, title in boxes.items():
        text = re.sub(rf"\b{name} ?= ?", f"“{title}” = ", text)
        text = re.sub(rf"(?<![\w/\\]){name}\b", f"“{title}”", text)
    return text
