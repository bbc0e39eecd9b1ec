import re

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from scipy.io import savemat

from callmap.input.annotations import read_table
from callmap.input.sources import read_source
from callmap.input.tables import calls_of_table
from callmap.settings import Settings
from helpers.errors import CallmapError

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n2\n<exists>\n2\n"TextTier"\n"peaks"\n0\n2\n1\n1\n"p"\n'
    '"IntervalTier"\n"calls"\n0\n2\n3\n0\n5e-05\n""\n5e-05\n1\n"say ""a"" 2!\n"\n1\n2\n"ü"\n'
)


def parse(path, **settings):
    table = read_table(path, Settings(**settings))
    return calls_of_table(table, path, Settings(**settings), [])


def spans(rows):
    return rows[["onset_s", "offset_s", "label"]].to_numpy().tolist()


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def test_raven_views_count_once_and_any_column_can_be_the_label(tmp_path):
    lines = ["1\tWaveform 1\t2\t1.5\t2\t100\t900\t\t", "1\tSpectrogram 1\t2\t1.5\t2\t100\t900\t440\tbark"]
    lines.append("2\tSpectrogram 1\t1\t1.5\t2\t100\t900\t440\thowl")
    path = write(tmp_path, {"a.txt": "\n".join([RAVEN + "Peak Freq (Hz)\tRuf", *lines])}) / "a.txt"
    rows = parse(path)
    assert spans(rows) == [[1.5, 2, "bark"], [1.5, 2, "howl"]]
    assert rows[["channel", "low_hz", "high_hz"]].to_numpy().tolist() == [[2, 100, 900], [1, 100, 900]]
    path.write_text("\n".join([RAVEN + "Quality\tRuf", *lines]))
    with pytest.raises(CallmapError, match=r"'Quality', 'Ruf'.*label_column"):
        parse(path)


def test_a_raven_sequence_without_offsets_is_refused(tmp_path):
    text = RAVEN + "Begin File\n1\tS\t1\t1\t2\t0\t9\ta.wav\n2\tS\t1\t61\t62\t0\t9\tb.wav"
    with pytest.raises(CallmapError, match="File Offset"):
        parse(write(tmp_path, {"t.txt": text}) / "t.txt")


def test_audacity_labels_in_both_forms(tmp_path):
    write(tmp_path, {"a.wav": "", "a_labels.txt": "0,5\t1,25\tclose call\n\\\t-1\t900\n2\t3\n4\t4\tpoint\n"})
    rows = read_source(tmp_path, Settings()).rows
    assert spans(rows) == [[0.5, 1.25, "close call"], [2, 3, ""], [4, 4, "point"]]
    np.testing.assert_equal(rows.loc[0, ["low_hz", "high_hz"]].tolist(), [np.nan, 900])
    assert ["point" in problem for problem in rows["problem"]] == [False, False, True]
    assert spans(parse(write(tmp_path, {"b.txt": '"1"\t"2"\t"a, ""b"""'}) / "b.txt")) == [[1, 2, 'a, "b"']]
    with pytest.raises(CallmapError, match="Line 1"):
        parse(write(tmp_path, {"b.txt": "My labels\n1\t2\ta"}) / "b.txt")
    with pytest.raises(CallmapError, match="Line 2"):
        parse(write(tmp_path, {"b.txt": "1\t2\ta\nthree\t4\tb"}) / "b.txt")


def test_textgrids_keep_exponents_quotes_and_line_breaks(tmp_path):
    path = tmp_path / "a.TextGrid"
    path.write_text(TEXTGRID, encoding="utf-16")
    assert spans(parse(path)) == spans(parse(path, tier="2")) == [[5e-05, 1, 'say "a" 2!'], [1, 2, "ü"]]
    with pytest.raises(CallmapError, match="'peaks', 'calls'"):
        parse(path, tier="words")
    path.write_text(TEXTGRID[:-8], encoding="utf-8")
    with pytest.raises(CallmapError, match="cut short"):
        parse(path)


def test_a_notmat_with_one_syllable_or_too_few_labels(tmp_path):
    savemat(path := tmp_path / "a.wav.not.mat", {"onsets": 500.0, "offsets": 750.0, "labels": "-"})
    assert spans(parse(path)) == [[0.5, 0.75, "-"]]
    savemat(path, {"onsets": [1.0, 3.0], "offsets": [2.0, 4.0], "labels": "a"})
    with pytest.raises(CallmapError, match="2 onsets"):
        parse(path)


def test_annotations_pair_by_exact_stem_within_their_own_folders(tmp_path):
    audio = ["audio/day1/a.wav", "audio/day2/a.wav", "audio/day2/b.wav", "audio/young_raven.wav", "audio/c_1.wav"]
    marks = ["day1/a.Table.1.selections", "day1/b", "day2/a.wav", "young_raven.labels", "c"]
    write(tmp_path, dict.fromkeys(audio, "") | {f"marks/{name}.txt": f"1\t2\t{name}" for name in marks})
    rows = read_source(tmp_path / "marks", Settings()).rows.set_index("label")
    assert rows.loc[rows["problem"] == "", "filename"].to_dict() == {
        "day1/a.Table.1.selections": "day1/a.wav",
        "day2/a.wav": "day2/a.wav",
        "young_raven.labels": "young_raven.wav",
    }
    assert read_source(tmp_path / "marks/c.txt", Settings(recording="c_1.wav")).rows["filename"][0] == "c_1.wav"
    with pytest.raises(CallmapError, match="covers several"):
        read_source(tmp_path / "marks", Settings(recording="c_1.wav"))


def test_annotations_do_not_borrow_another_folders_recording(tmp_path):
    write(tmp_path, {"day1/a.txt": "1\t2\tx", "day2/a.txt": "1\t2\ty", "day2/a.wav": ""})
    assert [bool(problem) for problem in read_source(tmp_path, Settings()).rows["problem"]] == [True, False]


@pytest.mark.parametrize(
    ("name", "kind", "options", "count"),
    [
        ("raven/Recording_1_Segment_07.Table.1.selections.txt", "raven", {"annot_col": "Species"}, 279),
        ("raven/raven_with_Annotation_col.txt", "raven", {}, 1),
        ("audacity/spinetail.txt", "aud-bbox", {}, 18),
        ("audacity/405_marron1_June_14_2016_69640887.audacity.txt", "aud-seq", {}, 61),
        ("praat/the_north_wind_and_the_sun.utf8.TextGrid", "textgrid", {}, 15),
        ("praat/the_north_wind_and_the_sun.short.utf16.TextGrid", "textgrid", {}, 15),
        ("praat/mary.TextGrid", "textgrid", {}, 14),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_real_files_agree_with_crowsetta(real_data, name, kind, options, count):
    import crowsetta

    path = real_data / "formats" / name
    theirs = crowsetta.formats.by_name(kind).from_file(path, **options)
    if kind == "textgrid":
        expected = [[item.xmin, item.xmax, item.text] for item in theirs.tiers[0].intervals]
    elif kind == "aud-seq":
        expected = list(zip(theirs.start_times, theirs.end_times, theirs.labels, strict=True))
    else:
        expected = [[box.onset, box.offset, box.label] for box in theirs.to_bbox()]
    rows = parse(path, tier="phone" if "mary" in name else None)
    assert len(rows) == count
    assert rows["label"].tolist() == [label for *_, label in expected]
    np.testing.assert_allclose(rows[["onset_s", "offset_s"]], [item[:2] for item in expected], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raven/EmptyExample.Table.1.selections.txt", "no call"),
        ("praat/mary.TextGrid", "'phone', 'word'.*tier=NAME"),
        ("raven/Recording_1_Segment_07.Table.1.selections.txt", "recording=NAME"),
    ],
)
def test_real_files_that_need_a_decision_say_so(real_data, name, message):
    with pytest.raises(CallmapError, match=message):
        read_source(real_data / "formats" / name, Settings())


def test_a_long_real_textgrid_has_every_labelled_interval(real_data):
    path = real_data / "formats/praat/b06_concat_dtw.TextGrid"  # crowsetta takes many seconds over this one
    labels = re.findall(r'text = "(.+)"', path.read_text())
    assert len(labels) == 12979
    assert parse(path)["label"].tolist() == labels


def test_the_real_raven_sequence_is_cut_from_the_right_places(real_data):
    path = real_data / "formats/raven/LBH multiple selection table warbleR.txt"
    rows = read_source(path, Settings()).rows
    lengths = pd.Series({file.name: sf.info(file).duration for file in sorted(path.parent.glob("Phae*.wav"))})
    in_sequence = rows[["onset_s", "offset_s"]].add(rows["filename"].map(lengths.cumsum() - lengths), axis=0)
    raven = pd.read_csv(path, sep="\t").drop_duplicates("Selection")
    assert (len(rows), rows["filename"].nunique()) == (11, 4)
    np.testing.assert_allclose(in_sequence, raven[["Begin Time (s)", "End Time (s)"]], atol=1e-3)


def test_real_notmat_files_give_the_syllables_of_their_table(real_data):
    settings = Settings(name_pattern="{individual}_*", scope_labels=True)
    ours, table = (
        read_source(real_data / "bengalese_finch" / name, settings).rows.sort_values(["filename", "onset_s"])
        for name in ("annotations", "calls.csv")
    )
    assert len(ours) == 1872
    words = ["filename", "label", "individual", "problem"]
    assert ours[words].to_numpy().tolist() == table[words].to_numpy().tolist()
    np.testing.assert_allclose(ours[["onset_s", "offset_s"]], table[["onset_s", "offset_s"]], atol=1e-6)
