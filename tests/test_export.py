import numpy as np
import pandas as pd
import pytest

from callmap import files
from callmap.input.export import export_annotations
from callmap.input.sources import read_source
from callmap.settings import Settings
from helpers.errors import CallmapError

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


@pytest.mark.parametrize("kind", ["raven", "audacity"])
@pytest.mark.parametrize("change", ["none", "edited", "copied without the ledger"])
def test_exports_inside_a_source_are_not_read_as_it(table, tmp_path, kind, change):
    before = read_source(tmp_path, Settings()).rows
    paths = export_annotations(table, tmp_path / "audio", kind=kind, column="cluster")
    if change == "edited":
        paths[0].write_text(paths[0].read_text().replace("0.123456000", "0.2"), newline="\r\n")
    elif change != "none":
        for ledger in tmp_path.rglob(files.LEDGER):
            ledger.unlink()
    source = read_source(tmp_path, Settings())
    pd.testing.assert_frame_equal(source.rows, before)
    assert any("callmap's own output" in note for note in source.notes)
    assert read_source(paths[0], Settings()).rows["label"].tolist() == ["-1", "0"]


def test_an_edited_export_of_the_first_release_is_known_by_the_ledger(table, tmp_path):
    text = "Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\tIndividual\n1\t1\t2\tcluster\t\n"
    files.write_ours(path := tmp_path / "out/young_raven.Table.1.selections.txt", text.encode())
    path.write_text(text.replace("cluster", "mended"))
    (tmp_path / "young_raven.txt").write_text("1\t2\tmine")
    assert read_source(tmp_path, Settings()).rows["label"].tolist() == ["mine"]


@pytest.mark.parametrize("kind", ["raven", "audacity"])
def test_a_models_label_is_marked_and_never_comes_back_as_a_persons(table, tmp_path, kind):
    (path,) = export_annotations(table[8:].assign(labelled_by=["model", "person"]), tmp_path / "out", kind=kind)
    assert "model" in path.read_text()
    rows = read_source(path, Settings()).rows
    assert rows[["label", "labelled_by"]].to_numpy().tolist() == [["$x$", "model"], ["a, b", "person"]]


def test_files_stay_inside_the_folder_and_labels_on_one_line(table, tmp_path):
    odd = table[:1].assign(filename="../../rec/a.wav", label="a\tb\nc")
    (path,) = export_annotations(odd, tmp_path / "out", kind="audacity")
    assert path == tmp_path / "out/rec/a.labels.txt"
    assert path.read_text() == "0.123456000\t1.500000000\ta b c\n"
