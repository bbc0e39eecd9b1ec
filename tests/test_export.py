import numpy as np
import pandas as pd
import pytest

from helpers.errors import CallmapError
from helpers.input.export import export_annotations
from helpers.input.sources import read_source
from helpers.settings import Settings

NAMES = ["a.flac", "a.wav", "day1/b.wav", "day2/b.wav", "young_raven.wav"]
LABELS = ["=1+1", '"a"b', "grünt", "007", "", "<b>x</b>", "-", 'a"b', "$x$", "a, b"]


@pytest.fixture
def table(tmp_path):
    for name in NAMES:
        (tmp_path / "audio" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "audio" / name).touch()
    times = {"onset_s": [0.123456, 2.0] * 5, "offset_s": [1.5, 2.25] * 5, "duration_s": [1.376544, 0.25] * 5}
    rest = {"channel": 2, "individual": "ann", "sample_rate_hz": 8000, "cluster": range(-1, 9)}
    return pd.DataFrame({"filename": np.repeat(NAMES, 2), **times, "label": LABELS, **rest})


@pytest.mark.parametrize(("kind", "extras"), [("raven", ["channel", "individual"]), ("audacity", [])])
@pytest.mark.parametrize("bounds", [{"low_hz": np.nan, "high_hz": np.nan}, {"low_hz": 100.0, "high_hz": 900.5}])
def test_exports_read_back(table, tmp_path, kind, extras, bounds):
    table = table.assign(**bounds)
    assert len(export_annotations(table, tmp_path / "out", kind=kind)) == len(NAMES)
    columns = ["filename", "onset_s", "offset_s", "label", "low_hz", "high_hz", *extras]
    pd.testing.assert_frame_equal(read_source(tmp_path / "out", Settings()).rows[columns], table[columns])


def test_clusters_can_be_exported(table, tmp_path):
    export_annotations(table, tmp_path / "out", column="cluster")
    assert read_source(tmp_path / "out", Settings()).rows["label"].tolist() == [str(n) for n in range(-1, 9)]
    with pytest.raises(CallmapError, match="no column='colour'"):
        export_annotations(table, tmp_path / "out", column="colour")


def test_an_edited_export_stops_everything_from_being_replaced(table, tmp_path):
    paths = export_annotations(table, tmp_path / "out")
    paths[-1].write_text("my corrections")
    before = [path.read_bytes() for path in paths]
    with pytest.raises(CallmapError, match="edited"):
        export_annotations(table, tmp_path / "out", column="cluster")
    assert [path.read_bytes() for path in paths] == before


def test_files_stay_inside_the_folder_and_labels_on_one_line(table, tmp_path):
    odd = table[:1].assign(filename="../../rec/a.wav", label="a\tb\nc")
    (path,) = export_annotations(odd, tmp_path / "out", kind="audacity")
    assert path == tmp_path / "out/rec/a.labels.txt"
    assert path.read_text() == "0.123456000\t1.500000000\ta b c\n"
