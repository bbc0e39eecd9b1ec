import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from callmap.files import csv_bytes
from callmap.input.sources import read_source
from callmap.settings import Settings
from helpers.errors import CallmapError

CLEAN = "filename,onset_s,offset_s,label,individual\na.wav,0.5,1.25,grünt,Zoë\nsub/b.wav,3661.5,3662,007,M2\n"
EXPECTED = [["a.wav", 0.5, 1.25, "grünt", "Zoë", ""], ["sub/b.wav", 3661.5, 3662.0, "007", "M2", ""]]
GERMAN = CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25")


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("a.wav", "sub/b.wav"):
        (tmp_path / name).touch()

    def read(content, **settings):
        (tmp_path / "calls.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_source(tmp_path / "calls.txt", Settings(**settings))

    return read


def core(source):
    return source.rows[["filename", "onset_s", "offset_s", "label", "individual", "problem"]].to_numpy().tolist()


def with_header(header):
    return header + CLEAN[CLEAN.index("\n") :]


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": "Calls, by file; 2021\nRecording\n\n" + CLEAN,
    "excel hint": "sep=;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("sub/", CLEAN.splitlines()[0] + "\nsub/"),
    "synonyms": with_header("sound.files,START,End,Call Type,indv"),
    "units": with_header("File,Start time (s),End time (s),call_type,Caller"),
    "clock": CLEAN.replace("3661.5", "1:01:01.500").replace("0.5", "0:00.5"),
    "thousands": CLEAN.replace("3661.5", '"3,661.5"'),
    "german thousands": GERMAN.replace("3661,5", "3.661,5"),
    "milliseconds": "file,start_ms,End (ms),label,caller\na.wav,500,1250,grünt,Zoë\nb.wav,3661500,3662000,007,M2",
    "camel case": "file,StartMs,StopMs,label,caller\na.wav,500,1250,grünt,Zoë\nb.wav,3661500,3662000,007,M2",
    "any name for files": with_header("Aufnahme,start,end,label,caller"),
    "any name, no extension": with_header("take,start,end,label,caller").replace(".wav", ""),
    "duration": "file,start,duration,label,caller\na.wav,0.5,0.75,grünt,Zoë\nb.wav,3661.5,0.5,007,M2",
    "backslashes": CLEAN.replace("sub/", ".\\sub\\"),
    "case": CLEAN.replace("sub/b.wav", "SUB/B.WAV"),
    "no extension": CLEAN.replace(".wav", ""),
    "another computer": CLEAN.replace("sub/", "D:\\field\\sub\\").replace("a.wav", "D:\\field\\a.wav"),
    "R": '"file" "start" "end" "label" "indv"\n"1" "a.wav" 0.5 1.25 "grünt" "Zoë"\n"2" "b.wav" 3661.5 3662 "007" "M2"',
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_gives_the_same_calls_however_it_was_saved(read, way):
    assert core(read(SAVED[way])) == EXPECTED


def test_workbooks_are_read_with_their_times_and_a_choice_of_sheet(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("2021")
    for row in (["My calls"], [], ["File", "Start", "End", "Label", "Caller"], ["a.wav", 0.5, 1.25, "grünt", "Zoë"]):
        sheet.append(row)
    sheet.append(["b.wav", datetime.time(1, 1, 1, 500_000), datetime.timedelta(seconds=3662), "007", "M2"])
    book.save(tmp_path / "book.xlsx")
    assert core(read((tmp_path / "book.xlsx").read_bytes())) == EXPECTED
    book.copy_worksheet(sheet)["D4"] = 7.0
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(CallmapError, match="sheet=NAME"):
        read((tmp_path / "book.xlsx").read_bytes())
    assert read((tmp_path / "book.xlsx").read_bytes(), sheet="2021 copy").rows["label"][0] == "7"


def test_settings_name_any_column_and_encoding(read):
    names = {"filename_column": "Datei", "onset_column": "von", "offset_column": "bis", "label_column": "ruf"}
    assert core(read(with_header("Datei,von,bis,Ruf,Tier"), **names, individual_column="Tier")) == EXPECTED
    assert read("file,label\na.wav,さえずり".encode("shift_jis"), encoding="shift_jis").rows["label"][0] == "さえずり"


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("file,call type,class\na.wav,x,y", {}, "'call type', 'class'.*label_column"),
        ("file,label,label\na.wav,x,y", {}, "label_column"),
        (CLEAN, {"label_column": "kind"}, "no label_column='kind'.*'individual'"),
        (CLEAN, {"encoding": "klingon"}, "klingon"),
        ("file,start,finished\na.wav,1,2", {}, "offset_column"),
        ("what,kind\nx,y", {}, "filename_column"),
        ("a.wav,1,2,x\nb.wav,1,2,y", {}, "with a header"),
        ("in,out,label\na.wav,b.wav,x", {}, "'in', 'out'.*filename_column"),
        ("file,von,bis\na.wav,1,2\na.wav,3,4", {}, "'von', 'bis'.*onset_column"),
        ("file,onset_sample,offset_sample\na.wav,100,200", {}, "counts samples"),
        ("file,StartMs,Stop\na.wav,100,200", {}, "'Stop' names no unit"),
        (CLEAN, {"tier": "calls"}, "tier='calls' has no effect"),
        (CLEAN, {"sheet": "2021"}, "sheet='2021' has no effect"),
        (CLEAN, {"recording": "a.wav"}, "covers several"),
        ("file,start,end\na.wav,1,2", {"recording": "b.wav"}, "its calls are in 'a.wav'"),
        ('file,label\na.wav,"x\nb.wav,y\n', {}, "Row 2.*quotation mark"),
        ("filename,label\n", {}, "no call"),
        (b"", {}, "not a call table"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(read, content, settings, message):
    with pytest.raises(CallmapError, match=message):
        read(content, **settings)


def test_a_bad_row_is_kept_with_its_reason(read):
    lines = ["a.wav,0.5,1,left", "a.wav,soon,1,1", 'a.wav,"1,234",1300.5,1', "a.wav,1,2,0", "a.wav,1,2,1,x", ",1,2,1"]
    rows = read("\n".join(["file,start,end,channel", *lines, "a.wav,NA,,"])).rows
    for problem, part in zip(
        rows["problem"][1:6], ("'soon' in row 3", "'1,234'", "channel", "more cells", "no file"), strict=True
    ):
        assert part in problem
    assert rows["problem"][0] == rows["problem"][6] == ""
    assert rows["channel"][[0, 6]].tolist() == [1, 0]
    assert np.isnan(rows["onset_s"][6])


def test_one_empty_time_is_noted_and_one_lost_time_is_a_problem(read):
    source = read("file,start,end\na.wav,,1\na.wav,NA,1")
    assert [bool(problem) for problem in source.rows["problem"]] == [False, True]
    assert any("One time is empty in 1 row" in note for note in source.notes)


def test_labels_are_text_and_our_own_output_reads_back(read):
    labels = ["0", "007", "-", "1e3", "None", "na", "<b>x</b>", "=1+1", "'=x", "-a", 'a"b', "a\nb", "a;b", "A", "a"]
    table = pd.DataFrame({"id": "h1", "filename": "a.wav", "label": labels, "type": "t", "cluster": 3, "day": "0412"})
    source = read(csv_bytes(table))
    assert source.rows["label"].tolist() == labels
    assert source.rows.iloc[0, 9:].to_dict() == {"source_id": "h1", "type": "t", "source_cluster": "3", "day": "0412"}
    assert any("only by case" in note and "'A', 'a'" in note for note in source.notes)


@pytest.mark.parametrize("label", ["β", "ж", "é", "鳴"])
def test_one_accented_label_is_read_as_utf8(read, label):
    assert read(f"file,label\na.wav,{label}").rows["label"][0] == label


def test_accents_stored_apart_do_not_split_a_label(read):
    assert set(read("file,label\na.wav,grünt\nb.wav,gru\u0308nt").rows["label"]) == {"grünt"}


def test_a_spreadsheets_total_and_thousands_are_not_misread(read):
    rows = read('start,end,high_hz\n1,1.5,"12,000"\n2,2.5,\n4,4.5,\n7,8.5,', recording="a.wav").rows
    assert rows["high_hz"][0] == 12000
    assert ["total" in problem for problem in rows["problem"]] == [False, False, False, True]
    assert "unreadable" in read("file,start_ms,end_ms\na.wav,500,1.250").rows["problem"][0]


def test_clips_with_columns_that_may_be_times_get_a_note(read):
    assert any("'orig_start' and 'orig_end'" in note for note in read("file,orig_start,orig_end\na.wav,1,2").notes)


def test_values_decide_which_column_names_the_files(read):
    assert read("sound,origin\nbark,a.wav").rows["filename"][0] == "a.wav"
    assert read("what,kind\na.wav,x").rows["filename"][0] == "a.wav"


DETECTIONS = """file;start;end;Common name;Confidence;site
a.wav;1;2;Black and white Warbler;0,9;north
a.wav;2;3;Wren;0,5;south
a.wav;3;4;Wren;0,49;north
a.wav;4;5;Owl, barn;;north"""


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("Confidence >= 0.5", [1, 2]),
        ("confidence>0,5", [1]),
        ("common_name = wren", [2, 3]),
        ("label != Wren", [1, 4]),
        ("Common name = Black and white Warbler and Confidence > 0.5", [1]),
        ("site == 'north', start < 4; label = Wren | Owl, barn", [3]),
        ("label = Owl, barn", [4]),
        ("start = 1, 2", [1, 2]),
        ("onset_s ≥ 3", [3, 4]),
    ],
)
def test_filtered_rows_keep_their_place_and_get_a_reason(read, rule, kept):
    rows = read(DETECTIONS, keep_rows=rule).rows
    assert rows["onset_s"].tolist() == [1, 2, 3, 4]
    assert rows.loc[rows["problem"] == "", "onset_s"].tolist() == kept
    assert rows.loc[rows["problem"] != "", "problem"].str.startswith("filtered out: ").all()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("quality > 1", "'quality'.*'Confidence'"),
        ("label = Wrem", "No row.*'Wren'"),
        ("site > 1", "no numbers"),
        ("Confidence > high", "needs a number"),
        ("Confidence > 50", "No row is left"),
        ("site = north or Confidence > 0.5", "cannot read"),
        ("print('hello')", "cannot read"),
    ],
)
def test_a_filter_that_cannot_work_is_refused(read, rule, message):
    with pytest.raises(CallmapError, match=message):
        read(DETECTIONS, keep_rows=rule)


def test_a_filter_sees_labels_as_they_were_typed(read):
    rows = read("file,label\na.wav,unknown\nb.wav,", keep_rows="label != unknown").rows
    assert [bool(problem) for problem in rows["problem"]] == [True, False]


def test_min_confidence_filters_only_a_source_that_has_confidences(read):
    source = read(DETECTIONS, min_confidence=0.5)
    assert source.confidence_filtered
    assert [bool(problem) for problem in source.rows["problem"]] == [False, False, True, False]
    source = read(CLEAN, min_confidence=0.5)
    assert (core(source), source.confidence_filtered) == (EXPECTED, False)


def test_warbler_bounds_are_in_kilohertz(read):
    rows = read("sound.files,selec,start,end,bottom.freq,top.freq\na.wav,1,0.1,0.2,2.25,8.5").rows
    assert rows.loc[0, ["low_hz", "high_hz"]].tolist() == [2250, 8500]


@pytest.mark.parametrize(
    ("unit", "row", "box_hz"),
    [
        ("", "1,3,2.5,8", [2500, 8000]),
        ("", "1,1.01,20,110", [20_000, 110_000]),
        ("", "1,5,12,110", [12, 110]),
        (" (Hz)", "1,1.01,20,110", [20, 110]),
    ],
    ids=["bird", "bat", "elephant", "named"],
)
def test_bounds_with_no_unit_are_kilohertz_if_they_cannot_be_hertz(read, unit, row, box_hz):
    source = read(f"file,start,end,Low Freq{unit},High Freq{unit}\na.wav,{row}")
    assert source.rows[["low_hz", "high_hz"]].to_numpy().tolist() == [box_hz]
    assert any("read as kHz" in note for note in source.notes) == (box_hz[0] > 1000)
