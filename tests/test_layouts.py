"""Other programs' files, each marking a peep at 0.5-0.7 s and a trill at 1-1.25 s of a.wav."""

import json

import numpy as np
import pytest
import soundfile as sf

from callmap.input.sources import read_source
from callmap.settings import Settings
from helpers.errors import CallmapError

EXPECTED = [["a.wav", 0.5, 0.7, "peep"], ["a.wav", 1.0, 1.25, "trill"]]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"
BIRDNET = "Start (s),End (s),Scientific name,Common name,Confidence,File\n"
KALEIDOSCOPE = "INDIR,FOLDER,IN FILE*,CHANNEL,OFFSET,DURATION,Fmin,AUTO ID*,MANUAL ID\n"
DEEPSQUEAK = "File,ID,Label,Accepted,Score,Begin Time (s),End Time (s),Call Length (s)\n"
BATDETECT = "id,det_prob,start_time,end_time,high_freq,low_freq,class,class_prob\n"


def eaf():
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{ms}" TIME_VALUE="{ms}"/>' for ms in (500, 700, 1000, 1250))
    marks = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="t{onset * 1000:g}" TIME_SLOT_REF2="t{offset * 1000:g}">'
        f"<ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
        for _, onset, offset, label in EXPECTED
    )
    body = f'<TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID="default"/><TIER TIER_ID="calls">{marks}</TIER>'
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>'


def batdetect(factor):
    box = {"low_freq": 1000 * factor, "high_freq": 3000 * factor, "det_prob": 0.6, "class_prob": 0.5}
    calls = [
        box | {"start_time": onset / factor, "end_time": offset / factor, "class": label, "individual": "-1"}
        for _, onset, offset, label in EXPECTED
    ]
    return json.dumps({"id": "a.wav", "time_exp": factor, "annotation": calls}, indent=2)


WRITTEN = {
    "BirdNET CSV": {
        "a.BirdNET.results.csv": BIRDNET + "0.5,0.7,Avis,peep,0.7,/x/a.wav\n1,1.25,Avis,trill,0.7,/x/a.wav",
        "b.BirdNET.results.csv": BIRDNET,
    },
    "BirdNET Audacity": {"a.BirdNET.results.txt": "0.5\t0.7\tpeep\t0.5000\n1.0\t1.25\ttrill\t1.0", "b.txt": ""},
    "BirdNET in two forms": {
        "a.BirdNET.results.txt": "0.5\t0.7\tAvis, peep\t0.7\n1.0\t1.25\tAvis, trill\t0.7",
        "a.BirdNET.results.csv": BIRDNET + "0.5,0.7,Avis,peep,0.7,/x/a.wav\n1,1.25,Avis,trill,0.7,/x/a.wav",
    },
    "BirdNET nocall": {
        "all.txt": RAVEN + "Common Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)\n"
        "1\tS\t1\t0\t3\tnocall\tnocall\t1.0\tb.wav\t0\n2\tS\t1\t9.5\t9.7\tpeep\tp\t0.8\ta.wav\t0.5\n"
        "3\tS\t1\t10\t10.25\ttrill\tt\t0.8\ta.wav\t1"
    },
    "Kaleidoscope": {"id.csv": KALEIDOSCOPE + "D:\\x,,a.wav,0,0.5,0.2,9,peep,\nD:\\x,n1,a.wav,0,1,0.25,9,trill,"},
    "DAS": {
        "a_annotations.csv": "name,start_seconds,stop_seconds,channel\npeep,0.5,0.7,-1\ntrill,1,1.25,0\nsine,,0.0,-1",
        "a_definitions.csv": "peep,segment\ntrill,segment",
    },
    "DeepSqueak": {
        "run_Stats.csv": DEEPSQUEAK + "C:\\a 2030-01-01  9_00 AM.mat,1,peep,1,0.9,0.5,0.7,0.2\n"
        "C:\\a 2030-01-01  9_00 AM.mat,2,trill,TRUE,0.9,1,1.25,0.25\nC:\\b.mat,1,x,FALSE,0.1,2,3,1"
    },
    "crowsetta": {
        "all.csv": "label,onset_s,offset_s,notated_path,annot_path\npeep,0.5,0.7,None,a.wav.not.mat\n"
        "trill,1,1.25,None,a.wav.not.mat"
    },
    "Rraven": {
        "all.csv": "Selection,Begin.Time..s.,End.Time..s.,Delta.Time..s.,Begin.File,File.Offset,selec.file,Ruf\n"
        "1,0.5,0.7,0.2,a.wav,0.5,x.txt,peep\n2,1,1.25,0.25,a.wav,1,x.txt,trill"
    },
    "Raven on two channels": {
        "a.txt": RAVEN + "Annotation\n1\tS 1\t1\t0.5\t0.7\tpeep\n1\tS 1\t2\t0.5\t0.7\tpeep\n2\tS 1\t2\t1\t1.25\ttrill"
    },
    "ELAN": {
        "a.txt": '"#file:///x/a.wav -- offset: 0"\n\nBegin Time - ss.msec\tEnd Time - ss.msec\tdefault\tsong type\n'
        "0.5\t0.7\t\tpeep\n1.0\t1.25\t\ttrill"
    },
    "ELAN in milliseconds": {"a.txt": "Begin Time - msec\tDuration - msec\tmine\n500\t200\tpeep\n1000\t250\ttrill"},
    "ELAN without a header": {
        "a.txt": "calls\t\t00:00:00.500\t0.5\t00:00:00.700\t0.7\t00:00:00.200\t0.2\tpeep\n"
        "calls\t\t00:00:01.000\t1.0\t00:00:01.250\t1.25\t00:00:00.250\t0.25\ttrill"
    },
    "ELAN with a tier called sound": {"a.txt": "sound\tann\t0.5\t0.7\t0.2\tpeep\nsound\tann\t1.0\t1.25\t0.25\ttrill"},
    "ELAN's own file": {"a.eaf": eaf()},
    "Praat table": {
        "a.Table": "tmin\ttier\ttext\ttmax\n0\tc\t?\t0.5\n0.5\tc\tpeep\t0.7\n0.6\tpeaks\tp\t0.6\n1\tc\ttrill\t1.25"
    },
    "BatDetect2": {
        "a.wav.csv": BATDETECT + "0,0.6,0.05,0.07,30000,10000,peep,0.5\n1,0.6,0.1,0.125,30000,10000,trill,0.5",
        "a.wav.json": batdetect(10),
        "a.wav_spec_features.csv": "duration,low_freq_bb\n0.02,10000\n0.025,10000",
    },
    "Sonic Visualiser": {"a.csv": "0.500000000,7,0.200000000,peep\n1.000000000,7.5,0.250000000,trill"},
}


@pytest.fixture
def read(tmp_path):
    for name in ("a.wav", "b.wav"):
        sf.write(tmp_path / name, np.zeros(8), 8000)

    def read(texts, **settings):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return read_source(tmp_path, Settings(**settings)).rows

    return read


def calls(rows):
    return rows.loc[rows["problem"] == "", ["filename", "onset_s", "offset_s", "label"]].to_numpy().tolist()


@pytest.mark.parametrize("program", WRITTEN)
def test_each_program_is_read_with_no_settings(read, program):
    assert calls(read(WRITTEN[program])) == EXPECTED


def test_kaleidoscope_names_folders_and_counts_channels_from_zero(read):
    table = KALEIDOSCOPE + "D:\\x,n1,c.wav,0,1,1,9,auto,peep\nD:\\x,n2,c.wav,1,1,1,9,auto,"
    rows = read({"n1/c.wav": "", "n2/c.wav": "", "id.csv": table})
    assert rows[["filename", "channel", "label"]].to_numpy().tolist() == [["n1/c.wav", 1, "peep"], ["n2/c.wav", 2, ""]]


def test_batdetect_boxes_are_brought_to_the_slowed_file(read):
    table = {"a.wav.csv": WRITTEN["BatDetect2"]["a.wav.csv"]}
    rows = read(table, time_expansion=10)
    assert calls(rows) == EXPECTED
    assert rows.loc[0, ["low_hz", "high_hz"]].tolist() == [1000, 3000]
    with pytest.raises(CallmapError, match="Set time_expansion"):
        read(table)
    assert calls(read({"a.wav.csv": "", "a.wav.json": batdetect(1)}, time_expansion=10)) == EXPECTED


def test_a_detection_file_that_exists_is_not_taken_for_the_recording(read, tmp_path):
    table = DEEPSQUEAK + f"{tmp_path / 'renamed.mat'},1,peep,1,0.9,0.5,0.7,0.2"
    assert calls(read({"renamed.mat": "", "a_Stats.csv": table})) == EXPECTED[:1]


@pytest.mark.parametrize(
    "text",
    [
        "Begin Time - ss.msec\tEnd Time - ss.msec\tbout\tcalls\n0.1\t2\tlong\t\n0.5\t0.7\t\tpeep",
        "bout\t\t0.1\t2.0\t1.9\tlong\ncalls\t\t0.5\t0.7\t0.2\tpeep",
        "tmin,tier,text,tmax\n0.1,bout,long,2\n0.5,calls,peep,0.7",
    ],
)
def test_several_tiers_need_a_choice(read, text):
    with pytest.raises(CallmapError, match=r"'bout', 'calls'.*tier=NAME"):
        read({"a.txt": text})
    assert calls(read({}, tier="calls")) == EXPECTED[:1]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"a.txt": RAVEN + "File Offset (s)\n1\tS\t1\t1\t2\t1\n2\tS\t1\t61\t62\t1"}, "Begin File"),
        ({"a.marks": "tmin,tier,text,tmax\n0.1,bout,long,2\n0.5,calls,peep,0.7"}, "tier=NAME"),
        ({"a.txt": "0.5\t7\t0.2\tpeep\n1\t7\t0.25\ttrill"}, "more than three columns"),
        ({"a.txt": "0.5\t7\t0.2\n1\t8\t0.25"}, "a value and a duration"),
        ({"a.txt": "0.5\t0.2\tpeep\n1\t0.25\ttrill"}, "less than its first"),
        ({"a.txt": "0.500000000\t440\tpeep"}, "Sonic Visualiser"),
        ({"a.txt": "calls\t\t500\t700\tpeep"}, "no header"),
        ({"a.wav.csv": BATDETECT + "0,0.6,0.5,0.7,3000,1000,peep,0.5", "a.wav.json": batdetect(1)}, "different calls"),
        ({"a.txt": "1\t2\tpeep", "a_labels.txt": "1\t2\ttrill"}, "same calls with different labels"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(read, texts, message):
    with pytest.raises(CallmapError, match=message):
        read(texts)


def test_every_field_case_gives_its_calls(real_data):
    cases = sorted(real_data.glob("*field_cases/*/expected.json"))
    assert cases
    for path in cases:
        case = json.loads(path.read_text())
        source, settings = path.parent / "input" / case["source"], Settings.of(**case["settings"])
        if "recording" in case["settings"] and len({call[0] for call in case["calls"]}) > 1:
            with pytest.raises(CallmapError, match="covers several"):
                read_source(source, settings)
            continue
        if path.parent.name == "raven_sequence_later_file":  # it does not say which files came before
            with pytest.raises(CallmapError, match="File Offset"):
                read_source(source, settings)
            continue
        rows = read_source(source, settings).rows.fillna({"onset_s": 0, "offset_s": case["calls"][0][2]})
        assert sorted(calls(rows.round(6))) == sorted(case["calls"]), path.parent.name
