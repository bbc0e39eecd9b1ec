import pytest

from callmap.files import write_ours
from callmap.input.headers import COLUMNS
from callmap.input.sources import read_source
from callmap.settings import Settings
from helpers.errors import CallmapError


@pytest.fixture
def make(tmp_path):
    def make(*names, **texts):
        for name, text in (dict.fromkeys(names, "") | {f"{name}.csv": text for name, text in texts.items()}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path

    return make


def column(path, name, **settings):
    return read_source(path, Settings(**settings)).rows[name].tolist()


def test_subfolders_label_clips_and_strays_are_ignored(make):
    folder = make("bark/2.WAV", "bark/1.flac", "007/x.wav", "unknown/y.wav", "z.wav", "bark/._1.wav", ".git/a.wav")
    make("studies/old/.callmap-source.json", "studies/old/cache/x.npy", "studies/old/reviews.csv")
    write_ours(folder / "studies/old/calls.csv", b"filename,samples_hash\nz.wav,f0\n")
    (folder / "notes.txt").write_text("Recording\nIt rained, and the file was lost.\n")
    (folder / "junk.txt").write_bytes(bytes(range(256)))
    (folder / "bark/take3").write_bytes(b"RIFF\0\0\0\0WAVEfmt ")
    source = read_source(folder, Settings())
    assert tuple(source.rows) == COLUMNS
    assert dict(zip(source.rows["filename"], source.rows["label"], strict=True)) == {
        **{"007/x.wav": "007", "bark/1.flac": "bark", "bark/2.WAV": "bark", "bark/take3": "bark"},
        **{"unknown/y.wav": "", "z.wav": ""},
    }
    assert any("'junk.txt', 'notes.txt'" in note for note in source.notes)


def test_folder_levels_give_labels_and_callers(make):
    folder = make("audio/ann/bark/1.wav", "audio/bob/howl/1.wav")
    assert column(folder, "label") == ["bark", "howl"]
    assert column(folder, "label", label_folder=1) == ["ann", "bob"]
    assert column(folder, "label", label_folder=0) == ["", ""]
    assert column(folder, "label", individual_folder=1) == ["bark", "howl"]
    assert column(folder, "label", individual_folder=1, scope_labels=True) == ["ann:bark", "bob:howl"]
    with pytest.raises(CallmapError, match="label_folder=3"):
        column(folder, "label", label_folder=3)
    with pytest.raises(CallmapError, match="needs callers"):
        column(folder, "label", scope_labels=True)


@pytest.mark.parametrize("pattern", ["{individual}_{day}-{label}", r"(?P<caller>\w+)_(?P<day>\d+)-(?P<label>\w+)"])
def test_names_give_labels_callers_and_other_columns(make, pattern):
    source = read_source(make("x/ann_0412-bark.wav", "x/odd.wav"), Settings(name_pattern=pattern))
    assert source.rows[["individual", "day", "label"]].to_numpy().tolist() == [["ann", "0412", "bark"], ["", "", ""]]
    assert any("x/odd.wav" in note for note in source.notes)


@pytest.mark.parametrize("pattern", ["{label}+{label}", "(?P<label>", "plain", "{label}+*"])
def test_a_useless_pattern_is_refused(make, pattern):
    with pytest.raises(CallmapError, match="name_pattern"):
        column(make("ann_1.wav"), "label", name_pattern=pattern)


def test_a_recordings_table_describes_annotated_recordings(make):
    folder = make("a.wav", "b.wav", a="start,end,label\n1,2,x\n3,4,y", b="start,end,label\n1,2,x")
    make(birds="File;Ring;site\nB.WAV;R2;north\na;R1;south")
    with pytest.raises(CallmapError, match=r"recordings_table=birds\.csv"):
        column(folder, "label")
    rows = read_source(folder, Settings(recordings_table="birds.csv", individual_column="ring")).rows
    assert rows[["individual", "site"]].to_numpy().tolist() == [["R1", "south"], ["R1", "south"], ["R2", "north"]]


def test_a_table_in_a_folder_beats_subfolder_names(make):
    folder = make("bark/1.wav", "bark/2.wav", calls="filename,label\n1.wav,howl")
    source = read_source(folder, Settings())
    assert source.rows[["filename", "label"]].to_numpy().tolist() == [["bark/1.wav", "howl"]]
    assert any("bark/2.wav" in note for note in source.notes)
    with pytest.raises(CallmapError, match="several call tables"):
        column(make(more="filename\n2.wav"), "label")


def test_the_authors_layout_works_as_it_is(make):
    folder = make("audio/c1.wav", **{"data/info_file": "filename;label;indv;ori_label\nc1.wav;cc;HMB;CC x"})
    for path in (folder, folder / "data", folder / "data/info_file.csv"):
        source = read_source(path, Settings())
        assert source.audio_folder == folder / "audio"
        assert source.rows.loc[0, ["filename", "label", "individual", "ori_label"]].tolist() == [
            "c1.wav",
            "cc",
            "HMB",
            "CC x",
        ]


def test_a_row_never_gets_a_file_from_the_wrong_folder(make):
    typed = ["day1/a.wav", "day2/a.wav", "C:\\old\\day2\\a.wav", "C:/x/b.wav", "C:/y/b.wav", "day1/b.wav"]
    folder = make("day1/a.wav", "b.wav", calls="\n".join(["filename", *typed]))
    assert [bool(problem) for problem in column(folder, "problem")] == [False, True, True, True, True, True]
    assert column(folder, "filename") == typed
    make("day2/a.wav", calls="filename\na.wav")
    with pytest.raises(CallmapError, match=r"'day1/a.wav', 'day2/a.wav'.*audio="):
        column(folder, "filename")
    assert read_source(folder, Settings(), audio=folder / "day2").rows["filename"].tolist() == ["a.wav"]


def test_a_foreign_path_matches_by_its_last_folders(make):
    folder = make("day1/a.wav", "b.wav", calls="filename\nb.wav\nD:/old/day1/a.wav\nD:/old/day2/a.wav")
    assert [bool(problem) for problem in column(folder, "problem")] == [False, False, True]


def test_recordings_that_moved_from_outside_the_tables_folder_are_found_in_the_given_one(make):
    folder = make("new/dawn.wav", "new/day1/a.wav", **{"t/calls": "filename\n../old/dawn.wav\n../old/day2/a.wav"})
    rows = read_source(folder / "t/calls.csv", Settings(), audio=folder / "new").rows
    assert (rows["filename"][0], [bool(problem) for problem in rows["problem"]]) == ("dawn.wav", [False, True])


def test_file_names_stay_the_same_when_rows_are_added(make):
    folder = make("audio/x/grünt.wav", "audio/y/b.wav", calls="filename\ngru\u0308nt.wav")
    before = column(folder / "calls.csv", "filename")
    make(calls="filename\nb.wav\nlost.wav\ngrünt.wav")
    assert column(folder / "calls.csv", "filename")[2:] == before


def test_missing_audio_and_paths_are_explained(make):
    folder = make(calls="filename\na.wav")
    with pytest.raises(CallmapError, match=r"'a\.wav': file not found.*audio="):
        column(folder / "calls.csv", "label")
    with pytest.raises(CallmapError, match="does not exist"):
        column(folder / "typo", "label")


def test_the_marks_for_missing_are_a_setting(make):
    folder = make("a.wav", calls="filename,label\na.wav,NA\na.wav,Unknown\na.wav,?")
    assert column(folder, "label") == ["", "", "?"]
    assert column(folder, "label", missing=("?",)) == ["NA", "Unknown", ""]


def test_a_column_setting_can_name_a_field_of_the_pattern(make):
    folder = make("x/ann-bark.wav", "x/bob-howl.wav")
    settings = {"name_pattern": "{ring}-{kind}", "label_column": "Kind", "individual_column": "ring"}
    assert column(folder, "individual", **settings) == ["ann", "bob"]
    assert column(folder, "label", **settings) == ["bark", "howl"]
    make(calls="file,label\nann-bark.wav,other")
    assert column(folder, "label", **settings) == ["bark"]


@pytest.mark.parametrize("name", ["label_column", "onset_column", "recording", "tier", "sheet", "encoding"])
def test_clips_refuse_settings_that_have_no_effect(make, name):
    with pytest.raises(CallmapError, match=f"{name}='x' has no effect"):
        column(make("bark/1.wav"), "label", **{name: "x"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("calls.xls", b"\xd0\xcf\x11\xe0\0\0\0", "does not read"),
        ("calls.xlsx", b"PK\x03\x04 cut short", "damaged"),
        ("calls.csv", bytes(range(256)), "damaged"),
        ("calls.csv", b"a.wav,bark\nb.wav,howl\nand,so on", "no header"),
        ("b.TextGrid", b"ooBinaryFile\x08TextGrid", "does not read"),
        ("b_marks.csv", b"von;bis;Ruf\n1,5;2,5;x\n3;4;y", "start and end"),
        ("b.txt", b"1.5 2.5 bark", "start and end"),
        ("b.wav.json", b'{"annotation": [{"start_time": 0.1', "BatDetect2"),
    ],
)
def test_a_file_in_a_folder_that_cannot_be_read_stops_the_run(make, name, content, message):
    folder = make("a.wav", "b.wav", a="start,end,label\n1,2,x")
    (folder / name).write_bytes(content)
    with pytest.raises(CallmapError, match=f"{name}.*{message}"):
        column(folder, "label")


def test_tables_of_other_things_are_only_noted(make):
    folder = make("bark/a.wav", weather="day,rain\n1,0.5\n2,0", birds="bird,sex\nann,f")
    (folder / "bark/a.json").write_text('{"lat": 1.5, "lon": 2.5}')
    assert column(folder, "label") == ["bark"]


@pytest.mark.parametrize("out", [".", "bark", "bark/study"])
def test_a_study_among_the_clips_hides_none(make, out):
    folder = make("bark/1.wav", "howl/2.wav", f"{out}/.callmap-source.json", f"{out}/settings.toml")
    make(
        **{f"{out}/calls": "filename,label,samples_hash\nbark/1.wav,x,f0", f"{out}/skipped": "filename,reason\nz.wav,"}
    )
    assert column(folder, "label") == ["bark", "howl"]


def test_projections_are_no_source_but_segmented_calls_are(make):
    folder = make("bark/1.wav", edited="id,filename,label\nc0123456789abcdef,bark/1.wav,x")
    write_ours(folder / "new.skipped.csv", b"filename,reason,onset_s,offset_s\nbark/1.wav,silent,,", writer="project")
    write_ours(folder / "for_r.csv", b"sound.files,selec,start,end\nbark/1.wav,1,0,1")
    assert column(folder, "label") == ["bark"]
    write_ours(folder / "found.csv", b"filename,onset_s,offset_s,label\nbark/1.wav,1,2,", writer="segment")
    assert column(folder, "onset_s") == [1]
    make(found="filename,onset_s,offset_s,label\nbark/1.wav,1,2,typed")
    assert column(folder, "label") == ["typed"]


def test_real_tables_find_all_their_audio(real_data):
    rows = read_source(real_data / "zebra_finch/calls.csv", Settings()).rows
    assert (len(rows), rows["individual"].nunique(), set(rows["problem"])) == (1570, 20, {""})
