"""Files whose meaning only their values and the lengths of their recordings can tell."""

import json
import struct

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from callmap.input.feature_tables import read_features
from callmap.input.sources import read_source
from callmap.settings import Settings
from helpers.errors import CallmapError

RATE = 1000
CALLS = pd.DataFrame(
    {
        "file": ["a.wav"] * 6 + ["b.wav"] * 6,
        "start": [*np.arange(0.5, 3.1, 0.5), *np.arange(0.75, 3.3, 0.5)],
        "label": ["peep", "trill"] * 6,
        "n": [*range(1, 7)] * 2,
    }
).assign(end=lambda calls: calls["start"] + 0.25)
FILE, START, END, LABEL, N = (CALLS[name] for name in ("file", "start", "end", "label", "n"))
EXPECTED = CALLS[["file", "start", "end", "label"]].to_numpy().tolist()
TIMED = {"file": FILE, "start": START, "end": END}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.wav", "b.wav"):
        record(tmp_path / name, 4)
    return tmp_path


def record(path, seconds):
    path.parent.mkdir(parents=True, exist_ok=True)
    sf.write(path, np.zeros(round(seconds * RATE)), RATE)


def rows_of(folder, columns=None, **settings):
    if columns:
        pd.DataFrame(columns).to_csv(folder / "calls.csv", index=False)
    return read_source(folder, Settings(**settings)).rows


def calls(rows):
    return rows.loc[rows["problem"] == "", ["filename", "onset_s", "offset_s", "label"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"Name": LABEL, "Type": "Cue", "Description": ["", "faint", "loud"] * 4},
        {"cluster": LABEL, "species": "unknown"},
        {"Behavior": LABEL, "Behavioral category": ["a", "b", "b"] * 4, "Behavior type": ["STATE", "POINT"] * 6},
        {"species": "Wren", "songtype": LABEL, "site": FILE.str[0] * 3},
        {"syllable": N, "Ruf": LABEL, "checked": ["yes", "no"] * 6, "quality": ["A", "B"] * 6},
        {"label": "Marker " + N.astype(str), "kind": LABEL},
        {"label": "call", "call type": LABEL},
        {"habitat": ["wood"] * 6 + ["field"] * 6, "Ruf": LABEL},
    ],
    ids=lambda columns: ", ".join(columns),
)
def test_the_label_is_the_column_whose_names_recur(folder, columns):
    assert calls(rows_of(folder, TIMED | columns)) == EXPECTED


@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ({"Name": "Marker 0" + N.astype(str), "Type": "Cue"}, {""}),
        ({"Name": "peep", "Type": "Cue"}, {"peep"}),
        ({"call": N, "sex": ["f", "m"] * 6}, {""}),
        ({"label": "peep", "side": ["left", "right"] * 6}, {"peep"}),
        ({"label": "", "name": LABEL}, {""}),
        ({"cluster": [0, 1] * 6}, {"0", "1"}),
    ],
)
def test_what_only_counts_or_describes_is_no_label(folder, columns, labels):
    assert set(rows_of(folder, TIMED | columns)["label"]) == labels


def test_a_file_with_one_type_is_read_like_its_fellows(folder):
    table = pd.DataFrame({"start": START, "end": END, "type": "vocal", "name": ["peep"] * 6 + list(LABEL[6:])})
    table[:6].to_csv("a.csv", index=False)
    table[6:].to_csv("b.csv", index=False)
    assert rows_of(folder)["label"].tolist() == table["name"].tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"Syllable number": N, "USV start time (sec)": START, "USV end time (sec)": END, "start freq (kHz)": 1.0},
        {"score": 0.3, "y1": 0.75, "y2": 1.25, "x1": START, "x2": END},
        {"x1": START, "y1": 750, "x2": END, "y2": 1250},
        {"start": START, "peak time": START + 0.1, "length": 0.25},
        {"start": START, "finish": END, "file length": 4},
        {"offset": START, "duration": 0.25},
        {"Time (ms)": START * 1000, "Call length (ms)": 250},
        {"n": N, "bis": END, "von": START},
    ],
    ids=lambda columns: ", ".join(columns),
)
@pytest.mark.parametrize("one_table", [True, False])
def test_times_are_the_columns_that_fit_the_recordings(folder, columns, one_table):
    table = pd.DataFrame({"file": FILE, **columns, "label": LABEL})
    for name, part in [("calls", table)] if one_table else table.set_index("file").groupby(level=0):
        part.to_csv(f"{name}.csv", index=False)
    assert calls(rows_of(folder)) == EXPECTED


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (TIMED | {"Ruf": LABEL, "Typ": ["p", "p", "q"] * 4}, "'Ruf', 'Typ'.*label_column"),
        ({"file": FILE, "t1": START, "t2": START + 0.1, "t3": END}, "could each be times"),
        ({"file": FILE, "x1": START * 10, "x2": END * 10}, "seems to give times"),
        ({"file": FILE, "start": START, "length": 250}, "offset_column"),
    ],
)
def test_values_that_fit_two_readings_or_none_are_refused(folder, columns, message):
    with pytest.raises(CallmapError, match=message):
        rows_of(folder, columns)


def raven(shift_s, rows=slice(None)):
    times = {"Begin Time (s)": START + shift_s, "End Time (s)": END + shift_s}
    return dict(pd.DataFrame({"Selection": N, **times, "Begin File": FILE, "Annotation": LABEL})[rows])


@pytest.mark.parametrize("shift_s", [0, 4 * (FILE == "b.wav")], ids=["stacked", "running on"])
def test_the_lengths_of_the_files_tell_how_ravens_times_run(folder, shift_s):
    assert calls(rows_of(folder, raven(shift_s))) == EXPECTED


@pytest.mark.parametrize(
    ("lengths_s", "table", "message"),
    [
        ({"b.wav": 9}, raven(4 * (FILE == "b.wav")), "allow both"),
        ({}, raven(9 * (FILE == "b.wav")), "fit neither"),
        ({"a2.wav": 0.5}, raven(4.5 * (FILE == "b.wav")), "allow both"),
        ({"a.wav": 0.5}, raven(0.5, slice(6, None)), "allow both"),
        ({"a.wav": 1}, raven(1, slice(6, None)), "fit neither"),
    ],
)
def test_raven_times_that_could_cut_the_wrong_place_are_refused(folder, lengths_s, table, message):
    for name, seconds in lengths_s.items():
        record(folder / name, seconds)
    with pytest.raises(CallmapError, match=f"{message}.*File Offset"):
        rows_of(folder, table)


@pytest.mark.parametrize(
    ("marks", "recording"),
    [
        ("rec1_labels_final.txt", "rec1.wav"),
        ("rec10 (checked).txt", "rec10.wav"),
        ("rec1_dawn-v2.txt", "rec1_dawn.wav"),
        ("rec1labels.txt", "rec1.wav"),
        ("x.WAV.Table.1.selections.txt", "x.WAV.wav"),
        ("x.txt", "x.WAV.wav"),
        ("rec11_labels.txt", None),
        ("x_2.txt", None),
    ],
)
def test_annotations_find_the_longest_name_that_they_start_with(folder, marks, recording):
    for name in ("rec1.wav", "rec10.wav", "rec1_dawn.wav", "x.WAV.wav", "x_1.wav"):
        record(folder / name, 1)
    for name in ("a.txt", marks):
        (folder / name).write_text("0.1\t0.2\tpeep")
    assert [call[0] for call in calls(rows_of(folder))][1:] == [recording] * bool(recording)


def regions(name):
    return [{"start": s, "end": e, "channel": 0, "labels": [label]} for file, s, e, label in EXPECTED if file == name]


def task(name):
    result = [{"id": "r", "value": value} for value in regions(name)]
    result.append({"value": {key: result[-1]["value"][key] for key in ("start", "end")} | {"choices": ["faint"]}})
    other = [{"value": {"start": 0, "end": 0.1, "labels": ["wrong"]}}]
    annotations = [{"result": result, "prediction": {"result": other}}, {"result": other, "was_cancelled": True}]
    data = {"audio": f"/data/upload/1/0a1b2c3d-{name}"}
    return {"annotations": annotations, "predictions": [{"result": other}], "data": data}


NAMES = ("a.wav", "b.wav")
LISTS = CALLS.rename(columns={"start": "onset", "end": "offset", "label": "cluster"}).groupby("file")
DOCUMENTS = {
    "Label Studio": {"export.json": list(map(task, NAMES))},
    "a task a file": {f"{number}.json": task(name) for number, name in enumerate(NAMES)},
    "its short form": {"x.json": [{"audio": f"/data/local-files/?d={name}", "label": regions(name)} for name in NAMES]},
    "WhisperSeg": {f"{name[0]}.json": rows.drop(columns="file").to_dict("list") | {"sr": 8} for name, rows in LISTS},
    "by file": {"x.json": {name: [dict(region, channel=1) for region in regions(name)] for name in NAMES}},
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_spans_are_found_in_json(folder, kind):
    for name, content in DOCUMENTS[kind].items():
        (folder / name).write_text(json.dumps(content))
    (folder / "b_recorder.json").write_text('{"start": 0, "duration": 4}')
    assert calls(rows_of(folder)) == EXPECTED


def test_spans_are_found_in_the_cells_of_a_table(folder):
    assert calls(rows_of(folder, {"audio": NAMES, "label": [json.dumps(regions(name)) for name in NAMES]})) == EXPECTED


def mark(path, spans):
    def chunk(name, content):
        return name + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2)

    cues, about = struct.pack("<I", len(spans)), b"adtl"
    for cue, (start, end, label) in enumerate(spans, 1):
        cues += struct.pack("<II4s3I", cue, 0, b"data", 0, 0, round(start * RATE))
        about += chunk(b"labl", struct.pack("<I", cue) + label.encode() + b"\0")
        about += chunk(b"ltxt", struct.pack("<II4s8x", cue, round((end - start) * RATE), b"rgn "))
    path.write_bytes(chunk(b"RIFF", path.read_bytes()[8:] + chunk(b"LIST", about) + chunk(b"cue ", cues)))


def test_regions_inside_recordings_are_calls_unless_left_over_in_clips(folder):
    for name in NAMES:
        mark(folder / name, [(0, 4, "all"), (1, 1, "point"), *(call[1:] for call in EXPECTED if call[0] == name)])
    assert calls(rows_of(folder)) == EXPECTED
    assert calls(rows_of(folder / "b.wav")) == EXPECTED[6:]
    for number in range(20):
        record(folder / f"bark/{number}.wav", 0.1)
    assert len(rows_of(folder)) == 22


@pytest.mark.parametrize("line", ["{0}\t{1}", "{1},{0}", "{0} {1}", '"{0}";"{1}";0.5'])
@pytest.mark.parametrize("labels", [["sound", "call"], ["0", "1"]])
def test_a_list_with_no_header_keeps_its_first_line(folder, line, labels):
    (folder / "list.txt").write_text(
        "\n".join(map(line.format, NAMES, labels)).replace(";0.5", ";0.5" * (labels[0] != "0"))
    )
    assert rows_of(folder)[["filename", "label"]].to_numpy().T.tolist() == [list(NAMES), labels]


@pytest.mark.filterwarnings("error")
def test_a_table_with_only_a_header_is_passed_over_quietly(folder):
    (folder / "log.csv").write_text("file,first,second\n")
    assert len(rows_of(folder, TIMED)) == 12


def test_a_bare_list_of_files_is_a_source_only_when_given(folder):
    (folder / "list.txt").write_text("a.wav\n")
    assert [len(rows_of(source)) for source in (folder, folder / "list.txt")] == [2, 1]


def test_a_row_of_units_is_no_call(folder):
    (folder / "a.csv").write_text("start,end,label\ns,s,\n0.5,0.75,peep")
    assert calls(rows_of(folder)) == EXPECTED[:1]


def test_a_list_with_no_header_may_give_times(folder):
    (folder / "list.txt").write_text("\n".join(",".join(map(str, call)) for call in EXPECTED))
    assert calls(rows_of(folder)) == EXPECTED


@pytest.mark.parametrize("place", ["{split}/{label}", "{label}/{split}", "{split}/{label}/wav", "ann/{label}"])
def test_the_nearest_folder_that_can_be_a_label_is(folder, place):
    for number, (split, label) in enumerate(
        zip(["train", "val", "test"] * 2, ["bark", "gru\u0308nt"] * 3, strict=True)
    ):
        record(folder / "clips" / place.format(split=split, label=label) / f"{number}.wav", 0.1)
    assert sorted(rows_of(folder / "clips")["label"]) == ["bark"] * 3 + ["gr\u00fcnt"] * 3


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("a_scores.csv", {"peep": [0.1, 0.9] * 3, "trill": 0.95}),
        ("a_scores.csv", {"start": START[:6], "end": END[:6]}),
        ("scores.csv", {"file": FILE}),
    ],
)
def test_a_side_table_does_not_stop_the_run(folder, name, side):
    CALLS[["start", "end", "label"]][:6].to_csv("a.csv", index=False)
    pd.DataFrame(side).assign(n=N, score=0.5).to_csv(name, index=False)
    assert calls(rows_of(folder)) == EXPECTED[:6]


@pytest.mark.parametrize(
    "columns",
    [
        {"recording": "tape.wav", "start": [12.5, 70], "end": [16.5, 74]},
        {"Recording ID": "tape.wav", "start": [12.5, 70], "end": [12.7, 70.2]},
        {"recording": "tape.wav", "Start time": ["0:12.5", "1:10"]},
        {"recording": "tape.wav", "onset_s": 0, "offset_s": 4, "recording_onset_s": [12.5, 70]},
        {"source file": "tape.wav", "start in recording (ms)": [12500, 70000]},
    ],
)
def test_clips_keep_their_place_in_a_recording_and_are_not_cut_there(folder, columns):
    rows = rows_of(folder, {"clip": NAMES, "Date": "0412", **columns}).fillna({"onset_s": 0, "offset_s": 4})
    assert calls(rows) == [[name, 0, 4, ""] for name in NAMES]
    kept = rows[["recording", "recording_onset_s", "Date"]].to_numpy().tolist()
    assert kept == [["tape.wav", 12.5, "0412"], ["tape.wav", 70, "0412"]]


def test_times_within_clips_still_cut_them(folder):
    rows = rows_of(folder, {"file": NAMES, "recording": "tape", "start": [0.5, 1], "end": [0.7, 1.5]})
    assert (rows["onset_s"].tolist(), "recording_onset_s" in rows) == ([0.5, 1], False)


def elan(texts):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{ms}" TIME_VALUE="{ms}"/>' for ms in range(0, 4000, 250))
    tiers, parent = [], None
    for tier, values in texts.items():
        marks = ""
        for row, text in enumerate(values):
            times = f'TIME_SLOT_REF1="t{START[row] * 1000:g}" TIME_SLOT_REF2="t{END[row] * 1000:g}"'
            tag, where = ("REF", f'ANNOTATION_REF="{parent}{row}"') if parent else ("ALIGNABLE", times)
            value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
            marks += f'<ANNOTATION><{tag}_ANNOTATION ANNOTATION_ID="{tier}{row}" {where}>{value}</{tag}_ANNOTATION>'
            marks += "</ANNOTATION>"
        tiers.insert(0, f'<TIER TIER_ID="{tier}" PARENT_REF="{parent or ""}">{marks}</TIER>')
        parent = tier
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{''.join(tiers)}</ANNOTATION_DOCUMENT>"


@pytest.mark.parametrize(
    ("texts", "tier"),
    [
        ({"calls": [""] * 6, "Ruf": LABEL[:6]}, None),
        ({"calls": N[:6], "caller": ["ann", "ann", "bob"] * 2, "Ruf": LABEL[:6]}, None),
        ({"calls": LABEL[:6], "Ruf": ["x", "y"]}, None),
        ({"calls": ["x", "y"] * 3, "Ruf": LABEL[:6]}, "ruf"),
    ],
)
def test_labels_on_a_dependent_elan_tier(folder, texts, tier):
    (folder / "a.eaf").write_text(elan(texts))
    rows = rows_of(folder, tier=tier)
    assert calls(rows) == EXPECTED[:6]
    assert rows["individual"].tolist() == texts.get("caller", [""] * 6)


def features(folder, table, name="measured.csv", rows=slice(None)):
    source = CALLS.rename(columns={"file": "filename", "start": "onset_s", "n": "selec"}).assign(id="c", channel=1)
    table.sample(frac=1, random_state=0).to_csv(folder / name, index=False)
    return read_features(folder / name, source[rows], np.ones(12, bool), audio=folder, encoding=None).to_dict("list")


def test_features_go_to_their_own_calls(folder):
    own = {"pitch": list(range(12))}
    selections = pd.DataFrame(raven(4 * (FILE == "b.wav")) | {"Selection": range(12), "Peak Time (s)": START})
    views = pd.concat([selections.assign(View="Waveform 1"), selections.assign(View="Spectrogram 1", **own)])
    assert features(folder, views) == own
    of_one = views[views["Begin File"] == "a.wav"].drop(columns="Begin File")
    assert features(folder, of_one, "a.Table.1.selections.txt", slice(6)) == {"pitch": own["pitch"][:6]}
    assert features(folder, pd.DataFrame({"sound.files": FILE, "selec": N, **own})) == own
    with pytest.raises(CallmapError, match="any of several calls"):
        features(folder, pd.DataFrame({"filename": NAMES, "pitch": [1, 2]}))
    with pytest.raises(CallmapError, match="0 rows for a call"):
        features(folder, pd.DataFrame({"sound.files": FILE, "selec": N + 1, **own}))
