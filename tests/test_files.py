"""The guard on every written file, also as Windows and Macs behave."""

import os
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import pytest

from callmap import files
from callmap.errors import FileInUseError, WouldOverwriteError
from callmap.presentation.cli import main
from helpers import CallmapError, Study


@pytest.fixture
def hold(monkeypatch, tmp_path):
    """Hold a file as a Windows program does: it can be read, but not written, replaced or deleted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "PAUSES_S", (0,) * len(files.PAUSES_S))
    held = {}  # by name, how many more times it is refused

    def refuse(path):
        if held.get(Path(path).name, 0) > 0:
            held[Path(path).name] -= 1
            raise PermissionError(13, "The file is being used by another process", str(path))

    replace, unlink, open_path = os.replace, os.unlink, Path.open
    monkeypatch.setattr(os, "replace", lambda old, new: refuse(new) or replace(old, new))
    monkeypatch.setattr(os, "unlink", lambda path, **options: refuse(path) or unlink(path, **options))

    def opening(path, mode="r", *arguments, **options):
        if mode not in ("r", "rb") and path.parent.name != f"{files.PENDING}.part":
            refuse(path)
        return open_path(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", opening)
    return held


def test_a_virus_scanner_is_waited_for(hold):
    hold[files.LEDGER] = 3
    files.write_ours(Path("a.csv"), b"new")
    assert files.is_unedited(Path("a.csv")) and hold[files.LEDGER] == 0


def test_a_file_that_is_open_is_named_and_its_set_stays_whole(hold):
    paths = [Path("transitions.csv"), Path("bouts.csv")]
    files.write_all_ours(dict.fromkeys(paths, b"old"))
    hold["bouts.csv"] = 99
    with pytest.raises(FileInUseError, match=r"bouts\.csv cannot be written. If a spreadsheet"):
        files.write_all_ours(dict.fromkeys(paths, b"new"))
    assert [path.read_bytes() for path in paths] == [b"old"] * 2 and not list(Path().glob("*.part"))


@pytest.mark.parametrize("name", ["calls.csv", "bouts.csv", "settings.toml"])
@pytest.mark.parametrize("opened", ["before the run", "during the run"])
def test_a_run_names_the_file_that_is_open_and_loses_nothing(clips, hold, name, opened):
    Study(clips, out="study").save(only_map=True)
    files.write_ours(Path("study/bouts.csv"), b"bouts")
    hold[name] = 99 * (opened == "before the run")
    with pytest.raises(FileInUseError, match=name):
        Study("study", k=3).save(only_map=True, also={"notes": lambda: hold.update({name: 99}) or b""})
    assert Path("study", name).is_file()
    hold.clear()
    assert Study.open("study").settings.k == (5 if opened == "before the run" else 3)


def test_decisions_lost_to_a_spreadsheet_that_is_still_open_apply_meanwhile(clips, hold):
    study = Study(clips, out="study")
    study.review([0], "earlier")
    stale = study.reviews.path.read_bytes()
    study.review([1, 2], "later")
    study.reviews.path.write_bytes(stale)
    hold["reviews.csv"] = 99
    study = Study("study")
    with pytest.raises(CallmapError, match=r"not saved: .*reviews\.csv"):
        study.review([3], "refused")
    assert study.labels[:4].tolist() == ["earlier", "later", "later", "up"]
    hold.clear()
    study.review([3], "last")
    assert study.reviews.applied["label"].tolist() == ["earlier", "later", "later", "last"]
    assert study.reviews.path.read_text(encoding="utf-8").count("later") == 2


def test_a_read_only_folder_is_tried_once_as_windows_would_never_give_up(tmp_path, monkeypatch):
    tries = []

    def refuse(path, *_):
        tries.append(path)
        assert len(tries) < 5
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        patch.setattr("tempfile._os", SimpleNamespace(**vars(os) | {"name": "nt"}))
        patch.setattr("tempfile._O_TMPFILE_WORKS", False)
        assert not files.is_writable(tmp_path)
    assert len(tries) == 1


def test_a_name_that_a_mac_decomposes_is_still_ours(clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    typed, listed = (Path(unicodedata.normalize(form, "cr\xe9.csv")) for form in ("NFC", "NFD"))
    files.write_ours(typed, b"ours")
    assert files.is_unedited(typed.rename(listed))
    for name in (typed, listed):  # one file under both spellings
        clips.with_name(name.name).write_bytes(clips.read_bytes())
    Study(clips.with_name(typed.name)).review([0], "mine")
    assert Study(clips.with_name(listed.name)).labels[0] == "mine"


def test_no_command_takes_anothers_file_for_its_own(clips, hold, capsys):
    Study(clips, out="study").save(only_map=True)
    with pytest.raises(WouldOverwriteError):
        files.write_ours(Path("study/calls.csv"), b"", writer="plot")
    before = {path: path.read_bytes() for path in Path("study").glob("*.*")}
    for name in ("calls.csv", "settings.toml", "reviews.csv"):
        for command in (
            ["segment", "data/audio", "--out", "new.csv", "--plot"],
            ["segment", "data/audio", "--out"],
            ["project", "study", str(clips), "--out"],
        ):
            assert main([*command, f"study/{name}"]) == 1 and name in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("study").glob("*.*")} == before
