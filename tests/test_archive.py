import io
import zipfile

import pytest

from callmap.input.archive import unpack
from helpers.errors import CallmapError


def zipped(*names, content=b"sound", method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer


def test_a_wrapping_folder_is_the_source_and_clutter_is_left_out(tmp_path):
    source = unpack(zipped("mine/", "mine/grünt/1.wav", "mine\\2.wav", "__MACOSX/mine/x", ".DS_Store"), tmp_path / "up")
    assert source == tmp_path / "up/mine"
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {source / "grünt/1.wav", source / "2.wav"}
    assert (source / "2.wav").read_bytes() == b"sound"
    assert unpack(zipped("1.wav"), tmp_path / "flat") == tmp_path / "flat"


@pytest.mark.parametrize("name", ["../x.wav", "a/../../x.wav", "..\\x.wav", "{tmp}/x.wav", "C:x.wav"])
def test_nothing_is_written_outside_the_folder(tmp_path, name):
    with pytest.raises(CallmapError, match="outside"):
        unpack(zipped("fine.wav", name.format(tmp=tmp_path)), tmp_path / "up")
    assert not any(tmp_path.iterdir())


def test_a_link_becomes_a_plain_file(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    assert (unpack(zipped(link, content=b".."), tmp_path / "up") / "link").read_bytes() == b".."


@pytest.mark.parametrize(
    ("archive", "limits", "message"),
    [
        (zipped("a.wav", content=bytes(3_000_000)), {"max_bytes": 2_000_000}, "3 MB.*limit is 2 MB"),
        (zipped("a.wav", "b.wav", "c.wav"), {"max_files": 2}, "3 files.*2 files"),
        (zipped("a.wav", "./a.wav"), {}, "twice"),
        (zipped("a.wav", method=zipfile.ZIP_BZIP2), {}, "neither stored nor deflated"),
        (zipped("a.wav", method=zipfile.ZIP_LZMA), {}, "neither stored nor deflated"),
        (zipped(), {}, "no files"),
        (io.BytesIO(zipped("a.wav").getvalue()[:-30]), {}, "cannot be unpacked"),
    ],
)
def test_a_refused_zip_leaves_nothing_behind(tmp_path, archive, limits, message):
    with pytest.raises(CallmapError, match=message):
        unpack(archive, tmp_path / "up", **limits)
    assert not any(tmp_path.iterdir())


def test_a_folder_with_files_is_left_alone(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"mine")
    with pytest.raises(CallmapError, match="not an empty folder"):
        unpack(zipped("a.wav"), tmp_path)
    assert (tmp_path / "a.wav").read_bytes() == b"mine"
