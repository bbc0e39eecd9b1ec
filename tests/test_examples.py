import functools
import hashlib
import http.server
import io
import shutil
import threading
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import soundfile
import tomli_w

from callmap import files
from callmap.input import examples, synthetic
from helpers.errors import CallmapError


def read(path):
    return pd.read_csv(path, keep_default_na=False, dtype=str)


def wav(samples, rate):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, format="WAV")
    return buffer.getvalue()


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def recipes(tmp_path, monkeypatch):
    """An empty cache, and a copy of the recipes that holds no download address until `publish` writes a local one."""
    (tmp_path / "recipes").mkdir()
    shutil.copy(files.bundled("data") / "synthetic.toml", tmp_path / "recipes")
    listing = tomllib.loads((files.bundled("data") / "downloads.toml").read_text(encoding="utf-8"))
    del listing["zebra_finch"]["url"]
    (tmp_path / "recipes" / "downloads.toml").write_bytes(tomli_w.dumps(listing).encode())
    monkeypatch.setattr(files, "bundled", lambda _: tmp_path / "recipes")
    monkeypatch.setenv("CALLMAP_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "recipes"


@pytest.fixture
def publish(tmp_path, recipes):
    """Zip {name: bytes} and offer it as the zebra finch download, on a local server."""
    archive = tmp_path / "served" / "finch.zip"
    archive.parent.mkdir()
    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=archive.parent))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def publish(members):
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, content in members.items():
                zipped.writestr(name, content)
        listing = tomllib.loads((recipes / "downloads.toml").read_text(encoding="utf-8"))
        listing["zebra_finch"]["url"] = f"http://127.0.0.1:{server.server_port}/finch.zip"
        listing["zebra_finch"]["checksum"] = f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}"
        (recipes / "downloads.toml").write_bytes(tomli_w.dumps(listing).encode())
        return archive

    yield publish
    server.shutdown()
    server.server_close()


SHORT, LONG = wav(np.ones(80) / 2, 8000), wav(np.ones(8000) / 2, 8000)
ONE_CALL = {"Ab01_110302-DC-01.wav": SHORT}


def test_synthetic_is_made_once_even_by_two_at_a_time(monkeypatch):
    made, write = [], synthetic.write_repertoire
    monkeypatch.setattr(synthetic, "write_repertoire", lambda *args, **options: made.append(write(*args, **options)))
    with ThreadPoolExecutor(2) as pool:
        names = ["synthetic", "synthetic_hybrids"]
        table, hybrids = pool.map(functools.partial(examples.example_table, synthetic_calls=20), names)
    assert list(examples.synthetic_truth(20).filename) == list(read(table).filename)
    assert (len(made), len(read(table)), len(read(hybrids))) == (1, 20, 120)


def test_a_changed_recipe_or_size_is_never_served_stale(recipes):
    before = read(examples.example_table("synthetic", synthetic_calls=20))
    assert len(read(examples.example_table("synthetic", synthetic_calls=21))) == 21
    recipe = recipes / "synthetic.toml"
    recipe.write_text(recipe.read_text().replace("north", "east"))
    after = read(examples.example_table("synthetic", synthetic_calls=20))
    assert (set(before.group), set(after.group)) == ({"north", "south"}, {"east", "south"})


def test_an_interrupted_example_is_finished_next_time(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(synthetic, "_write_hybrids", interrupt)
        examples.example_table("synthetic", synthetic_calls=10)
    assert examples.example_table("synthetic_hybrids", synthetic_calls=10).is_file()


def test_an_unusable_cache_folder_names_the_fix(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(CallmapError, match="CALLMAP_DATA"):
        examples.example_table("synthetic")


def test_names_and_credits():
    assert "synthetic" in examples.credit("synthetic_hybrids")
    assert "Theunissen" in examples.credit("zebra_finch")
    with pytest.raises(CallmapError, match=r"'meerkat'.*zebra_finch"):
        examples.example_table("meerkat")


def test_the_archive_is_searched_at_any_depth_and_its_names_are_read(publish):
    publish(
        {
            "a/b/HPi01_110302-TetC-01.wav": SHORT,
            "c/HPi01_110302-TetC-01.wav": SHORT,
            "a/Hpi01_110303_DC-02.WAV": SHORT,
            "Ab02_110304-Odd-01.wav": SHORT,
            "Unknown00_110304-Tet-01.wav": SHORT,
            "Ab02_110304-NestCSeq-01.wav": SHORT,
            "Ab02_110304-Song-01.wav": SHORT,
            "Ab02_110304-DC-01.wav": LONG,
            "__MACOSX/a/._Ab02_110304-DC-02.wav": b"junk",
            "notes.txt": b"junk",
        }
    )
    path = examples.example_table("zebra_finch")
    table = read(path)
    assert table[["label", "individual"]].values.tolist() == [
        ["", "Ab02"],
        ["tet", "HPi01"],
        ["tet", "HPi01"],
        ["distance", "HPi01"],
        ["tet", ""],
    ]
    assert sorted(clip.name for clip in (path.parent / "audio").iterdir()) == list(table.filename)


def test_a_failed_download_says_how_to_place_the_archive_and_that_works(publish, tmp_path):
    elsewhere = publish(ONE_CALL).rename(tmp_path / "by hand.zip")
    with pytest.raises(CallmapError, match=r"network.*save it as .*zebra_finch\.zip"):
        examples.example_table("zebra_finch")
    elsewhere.rename(tmp_path / "cache" / "zebra_finch.zip")
    assert list(read(examples.example_table("zebra_finch")).label) == ["distance"]


def test_a_wrong_checksum_is_refused_whether_downloaded_or_placed(publish, tmp_path):
    publish(ONE_CALL).write_bytes(b"a login page")
    with pytest.raises(CallmapError, match=r"Could not download.*checksum"):
        examples.example_table("zebra_finch")
    placed = tmp_path / "cache" / "zebra_finch.zip"
    placed.write_bytes(b"half a download")
    with pytest.raises(CallmapError, match="incomplete"):
        examples.example_table("zebra_finch")
    assert placed.read_bytes() == b"half a download"


def test_the_real_recordings_give_the_reference_single_calls(publish, real_data):
    clips = (real_data / "zebra_finch" / "audio").glob("*.flac")
    publish({f"Adults/{clip.stem}.wav": wav(*soundfile.read(clip, dtype="int16")) for clip in clips})
    table = read(examples.example_table("zebra_finch"))
    expected = read(real_data / "zebra_finch" / "single_calls.csv")
    expected["filename"] = expected.filename.str.replace(".flac", ".wav")
    assert sorted(table.values.tolist()) == sorted(expected.values.tolist())
