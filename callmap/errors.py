"""Errors whose cure differs between Python, the command and a page. Each front end words its own."""

from helpers.errors import CallmapError


class AudioNotFoundError(CallmapError):
    """The recordings that a source names were not found, or were found twice."""

    cure = 'Give their folder with audio="FOLDER".'


class AudioOptionError(CallmapError):
    """The folder of recordings that the user gave is not a folder, or has no use."""

    cure = "Correct audio=, or leave it out."


class SeveralTablesError(CallmapError):
    """A folder holds more than one call table. Facts: `tables`, their paths."""

    cure = "Give one of them as the source."


class LongRecordingsError(CallmapError):
    """The files are whole recordings, whose calls have yet to be found."""

    cure = (
        'Find the calls first with helpers.segment(RECORDINGS, out="calls.csv"), then make a study of calls.csv. '
        "If each file really is one call, set long_clips=True."
    )


class WouldOverwriteError(CallmapError):
    """A file holds a person's work, and is in the way. Facts: `path`."""

    cure = "Rename or move it and try again, or choose another place."


class FileInUseError(CallmapError):
    """A file is read-only, or another program holds it. Facts: `path`."""

    cure = "If a spreadsheet has it open, close it and try again."


class FolderTakenError(CallmapError):
    """A folder cannot hold this study. Facts: `folder`."""

    cure = 'Choose another folder with out="FOLDER".'


class SourceMovedError(CallmapError):
    """A study with decisions and this name has lost its source, which this may be. Facts: `folder`, `source`."""

    cure = (
        'To go on with that study and its decisions, add out="{folder}". '
        "For a new, empty study, give out= another folder."
    )


class SourceGoneError(CallmapError):
    """A saved study's source is no longer where it was. Facts: `folder`."""

    cure = 'If the data have moved, use Study("NEW PLACE", out="{folder}").'


class NoStudyError(CallmapError):
    """A folder holds no study. Facts: `folder`."""

    cure = 'Make one with Study("SOURCE", out="{folder}").save().'


class StaleStudyError(CallmapError):
    """A saved study's results no longer describe its calls or settings. Facts: `folder`."""

    cure = 'Bring it up to date, which keeps your decisions: Study("{folder}").save()'
