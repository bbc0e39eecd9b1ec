"""What keeps the lessons' cells short, and lets every lesson run on any study, with or without labels."""

import atexit
import html
import io
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import soundfile
from matplotlib.figure import Figure
from scipy.signal import resample

from callmap import files
from callmap.input.sound_files import Recording
from callmap.presentation.listening import data_uri
from callmap.presentation.plots import style
from callmap.representation.calls import options_of
from callmap.settings import READING
from callmap.study.projection import Projection
from callmap.study.sounds import Sounds, what_was_read
from callmap.study.study import Study
from callmap.text import counted
from helpers.embedding import embed
from helpers.errors import CallmapError, NotDefinedError
from helpers.graph import MAX_NODES
from helpers.headline import across
from helpers.labels import comparable_types, decode
from helpers.spectrograms import choose_settings
from helpers.stft import Options, Sound

# For `study.vary`: it undoes any change in study.toml to the steps that a lesson follows by hand.
PLAIN = dict.fromkeys(["distance", "features_file", "decibels", "subtract_median", "zscore", "clip", "metric"])

STAND_INS = """For now, pieces of the map stand in for labels. Their scores are circular, since they were cut from the
very map that they are scored on. Follow the lesson for the method, and report none of these scores."""


def say_what_was_read(study: Study) -> None:
    """Print how many calls a study has, how many rows were skipped and why, and which labels were lost with them.

    Parameters
    ----------
    study : Study
    """
    print(*what_was_read(study.calls, study.source_rows, study.skipped, [study.credit, *study.notes]), sep="\n")


def spectrogram_settings(sounds: Sequence[Sound]) -> dict[str, Any]:
    """Give every keyword of `spectrograms.spectrogram`: those that `read_calls` was given, and the others as chosen.

    Parameters
    ----------
    sounds : list of (samples, rate)
    """
    return options_of(sounds.settings) if isinstance(sounds, Sounds) else Options(**choose_settings(sounds))._asdict()


def study_of(sounds: Sequence[Sound]) -> Study:
    """Open the study of the calls that `read_calls` gave, in the same order.

    Parameters
    ----------
    sounds : list of (samples, rate)
    """
    if not isinstance(sounds, Sounds):
        raise NotDefinedError("A study needs the calls' files, so the sounds must come straight from read_calls.")
    study = Study(**sounds.origin)
    study._to_decide()
    return study


def units_of(sounds: Sequence[Sound], callers: np.ndarray) -> dict[str, np.ndarray]:
    """Give what makes calls alike, as `Study.units` does, with these `callers` and without copies.

    Parameters
    ----------
    sounds : list of (samples, rate)
    callers : (calls,) array of str
    """
    units = study_of(sounds).units if isinstance(sounds, Sounds) else {}
    known = {noun: values for noun, values in units.items() if noun != "copies"}
    if len(set(callers) - {""}) < 2:
        return known
    return (known if "callers" in known else {"callers": callers} | known) | {"callers": callers}


def varied_calls(study: Study | pd.DataFrame, count: int) -> pd.Index:
    """Draw calls at random from each label in turn, leaving out the shortest quarter of each.

    Parameters
    ----------
    study : Study, or a table of calls with `label` and `duration_s`
    count : int

    Returns
    -------
    (at most `count`,) Index
        Rows of the calls, in the order of their labels.
    """
    calls = study.calls if isinstance(study, Study) else study
    length_rank = calls.groupby("label")["duration_s"].rank(method="first", pct=True)
    shuffled = calls[length_rank >= 0.25].sample(frac=1, random_state=0)
    turn = shuffled.groupby("label").cumcount()
    return shuffled.loc[turn.nsmallest(count).index].sort_values("label").index


def length_s(recording: str | Path) -> float:
    """Give a recording's length in seconds, in any format that callmap reads.

    Parameters
    ----------
    recording : path

    Returns
    -------
    float
    """
    try:
        with Recording(Path(recording)) as sound:
            return sound.duration_s
    except CallmapError as error:
        raise CallmapError(f"Cannot read {Path(recording).resolve()} ({error}).") from None


def caveat(study: Study, labels: np.ndarray) -> str:
    """Say why scores of some labels are not an independent check, as small print for a figure.

    Parameters
    ----------
    study : Study
    labels : (calls,) array of str
        From `labels_or_clusters`.

    Returns
    -------
    str
        Empty if the labels are the source's.
    """
    if (labels != study.human_labels)[labels != ""].any():
        return "Not independent: these labels are stand-ins, cut from the map."
    changed = int((study.human_labels != study.source_labels).sum())
    note = f"Not independent: {counted(changed, 'label')} changed in callmap, with the map or the vote in view."
    return note if changed else ""


def labels_or_clusters(study: Study, *, fewest: int = 0) -> np.ndarray:
    """Give a study's current labels, less those from a model, as `usable_labels` does.

    Parameters
    ----------
    study : Study
    fewest : int
    """
    study.reviews.refresh()
    style.use(study)  # the plots that are given only labels then know their display names
    if by_model := study.by_model.sum():
        print(f"This lesson leaves out {counted(by_model, 'label')} from a model, which would only agree with itself.")
    labels = usable_labels(study.human_labels, study.space, fewest=fewest)
    if note := caveat(study, labels):
        print(note)
    return labels


def usable_labels(labels: Any, X: Any, *, fewest: int = 0) -> np.ndarray:
    """Give labels that a lesson can score and draw: the 60 commonest or else, with a warning, pieces of the map.

    Parameters
    ----------
    labels : (calls,) array-like of str
    X : (calls, features) array, or Space
    fewest : int
        How many labelled calls the lesson needs.

    Returns
    -------
    (calls,) array of str
        There are always at least two classes. "" marks a call that belongs to none.
    """
    try:
        names, codes = comparable_types(len(X), labels)
        if (codes >= 0).sum() < min(fewest, len(codes)):
            raise NotDefinedError(f"This lesson needs {fewest} labelled calls, and there are {(codes >= 0).sum()}.")
    except NotDefinedError as reason:
        print(reason, STAND_INS, sep="\n")
        return _stand_ins(embed(X))
    rare = np.isin(codes, np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[MAX_NODES:])
    if rare.any():
        print(
            f"A figure can show {MAX_NODES} of the {len(names)} labels. This lesson takes the commonest, and treats "
            f"the other {rare.sum():,} calls as unlabelled. `callmap run` scores them all."
        )
    return decode(names, np.where(rare, -1, codes))


def _stand_ins(points: np.ndarray) -> np.ndarray:
    """Cut a map into a few pieces. Any cut would do, and unlike HDBSCAN's clusters these leave no call out."""
    from sklearn.cluster import KMeans

    pieces = KMeans(int(np.clip(len(points) // 25, 2, 6)), random_state=0).fit_predict(points)
    return np.array([f"stand-in {piece + 1}" for piece in pieces], dtype=object)


def headline_scores(study: Study) -> pd.DataFrame:
    """Give S in the original space for the source's labels and, if people have changed any, for the current ones.

    Parameters
    ----------
    study : Study

    Returns
    -------
    DataFrame
        In percent, as in scores.json. Scores that these labels do not allow are left out.
    """
    versions = {"The source's labels": study.scores, "Current labels (not independent)": study.scores["reviewed"]}
    rows = {name: scores["original"] for name, scores in versions.items() if scores and scores["original"]["S"]}
    columns = {"S_across": f"S across {across(study.units, study.source_labels)[0]}", "S": "S among all calls"}
    table = pd.DataFrame(rows.values(), index=list(rows), columns=list(columns), dtype=float)
    return table.dropna(axis="columns").rename(columns=columns).round(1)


def link_to(report: Path) -> Any:
    """Link to a study's report. JupyterLab opens nothing outside its own folder, so that may be to a copy.

    Parameters
    ----------
    report : Path
        From `write_results`.
    """
    from IPython.display import Markdown

    here, opened = Path.cwd().resolve(), report
    if not report.is_relative_to(here):
        files.write_ours(opened := here / f"{report.parent.name}-{report.name}", report.read_bytes())
    return Markdown(f"**[Open the report]({quote(opened.relative_to(here).as_posix())})**. Its file is `{report}`")


def agree(by_hand: Any, by_helper: Any, *, within: float = 0.001) -> None:
    """Say whether two results are the same, `within` rounding. Unlike `assert`, it lets a lesson go on.

    Parameters
    ----------
    by_hand, by_helper : numbers or arrays
    within : float
    """
    one, other = np.ravel(by_hand).astype(float), np.ravel(by_helper).astype(float)
    if len(one) == len(other) and np.allclose(one, other, atol=within, equal_nan=True):
        print("By hand and by helper: the same.")
    else:
        warnings.warn("By hand and by helper differ, as they will if you have changed a step above.", stacklevel=2)


def interact(**controls: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Show some controls and, below them, what the decorated function returns for their values.

    `ipywidgets.interact` draws into an Output widget, which can hang `jupyter execute` and Voila (nbclient issue 312).

    Parameters
    ----------
    **controls : ipywidgets controls, or lists of choices
        One for each of the function's parameters. It returns a figure, a `listen`, a table, text, or a tuple of them.
    """
    import ipywidgets
    from IPython.display import display

    for name, control in controls.items():
        controls[name] = control if isinstance(control, ipywidgets.Widget) else ipywidgets.Dropdown(options=control)
        controls[name].description, controls[name].style.description_width = name, "initial"
        controls[name].continuous_update = False

    def show(function: Callable[..., Any]) -> Callable[..., Any]:
        def update(_: object = None) -> None:
            try:
                shown = function(**{name: control.value for name, control in controls.items()})
            except CallmapError as error:
                shown = error
            view.value = "".join(map(_as_html, shown if isinstance(shown, tuple) else [shown]))

        view = ipywidgets.HTML()
        update()
        for control in controls.values():
            control.observe(update, "value")
        display(ipywidgets.VBox([*controls.values(), view]))
        return function

    return show


def _as_html(shown: Any) -> str:
    if not isinstance(shown, Figure):
        return shown._repr_html_() if hasattr(shown, "_repr_html_") else f"<pre>{html.escape(str(shown))}</pre>"
    png = io.BytesIO()
    shown.savefig(png, format="png", dpi=100)
    plt.close(shown)  # or the notebook would show it a second time
    return f'<img style="max-width:100%" src="{data_uri(png.getvalue(), "image/png")}">'


@contextmanager
def if_possible() -> Iterator[None]:
    """Around a step that some data do not allow: print the reason, and let the lesson go on."""
    try:
        yield
    except NotDefinedError as reason:
        print(f"This step is not possible with these calls. {reason}")


# Sounds to practise on. Each function makes a temporary folder of its own, so none can replace a user's file.


def scratch_folder() -> Path:
    """Make an empty folder that is removed when Python stops."""
    folder = tempfile.mkdtemp(prefix="callmap-lesson-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def practice_files() -> tuple[Path, Path]:
    """Make a synthetic recording of 20 calls in 20 s, whose background grows louder, and a table of their times.

    Returns
    -------
    recording, table : Path
        A 16 kHz WAV file, and a CSV file with `filename`, `onset_s`, `offset_s` and `label`. Both are temporary.
    """
    rate, rng, folder = 16_000, np.random.default_rng(0), scratch_folder()
    onsets_s = (np.arange(20) + rng.uniform(0.2, 0.6, 20)).round(3)
    offsets_s = (onsets_s + rng.uniform(0.1, 0.25, 20)).round(3)
    sound = rng.normal(size=20 * rate)
    for start, stop in (rate * np.column_stack([onsets_s, offsets_s])).astype(int):
        pitch_hz = rng.uniform(700, 1200) * np.linspace(1, 0.7, stop - start)
        phase = 2 * np.pi * np.cumsum(pitch_hz) / rate
        loudness = rng.uniform(3, 9)
        sound[start:stop] += sum(loudness / harmonic * np.sin(harmonic * phase) for harmonic in (1, 2, 3))

    recording, table = folder / "synthetic_recording.wav", folder / "synthetic_calls.csv"
    soundfile.write(recording, sound * np.geomspace(0.002, 0.04, len(sound)), rate)
    calls = {"filename": recording.name, "onset_s": onsets_s, "offset_s": offsets_s, "label": "synthetic sweep"}
    pd.DataFrame(calls).to_csv(table, index=False)
    return recording, table


def recording_of(study: Study, calls: Iterable[int]) -> Path:
    """Lay some of a study's `calls` end to end in faint noise, and give that WAV file, alone in a temporary folder.

    Parameters
    ----------
    study : Study
    calls : iterable of int
        Rows of `study.calls`.
    """
    sounds, path = [study.audio(call) for call in calls], scratch_folder() / "practice.wav"
    rate = round(study.calls["sample_rate_hz"].max())
    levelled = [resample(0.5 * one / abs(one).max(), round(len(one) * rate / own)) for one, own in sounds]
    pause = np.zeros(max(map(len, levelled), default=0) + rate // 2)
    track = np.concatenate([pause, *(np.r_[samples, pause] for samples in levelled)])
    soundfile.write(path, track + np.random.default_rng(0).normal(0, 0.001, len(track)), rate)
    return path


def table_of_sounds(study: Study | Projection, sounds: Iterable[tuple[str, np.ndarray, float]]) -> Path:
    """Save some sounds in a temporary folder, and give their table, which is a source for `study.project`.

    Parameters
    ----------
    study : Study or Projection
    sounds : iterable of (label, samples, rate)
        The samples have shape (samples,), and the rate is the true one in Hz.

    Returns
    -------
    Path
    """
    table, rows = scratch_folder() / "sounds.csv", []
    for number, (label, samples, rate) in enumerate(sounds, start=1):
        rows.append((f"synthetic_{number:04}.wav", label))
        slowed_hz = round(rate / study.settings.time_expansion)  # as the study's own recordings are
        soundfile.write(table.with_name(rows[-1][0]), 0.8 * samples / np.abs(samples).max(), slowed_hz)
    table.write_bytes(files.csv_bytes(pd.DataFrame(rows, columns=["filename", "label"])))
    return table


def study_of_sounds(study: Study, sounds: Iterable[tuple[str, np.ndarray, float]]) -> Study:
    """Make a temporary study of at least 10 sounds, which measures them as `study` does.

    Parameters
    ----------
    study : Study
    sounds : iterable of (label, samples, rate)
        As for `table_of_sounds`. They become the study's calls, in this order.

    Returns
    -------
    Study
    """
    table = table_of_sounds(study, sounds)
    dropped = {*READING, "group_column", "features_file", "scale_features"} - {"missing", "time_expansion"}
    measuring = {name: value for name, value in study.settings if name not in dropped}
    return Study(table, out=table.with_suffix(""), long_clips=True, **measuring)


def synthetic_study(sounds: Iterable[np.ndarray], rate: int) -> Study:
    """Make a temporary study of at least 10 synthetic sounds, with settings of its own.

    Parameters
    ----------
    sounds : iterable of (samples,) arrays
        From -1 to 1. They become the study's calls, in this order.
    rate : int
        In Hz.

    Returns
    -------
    Study
    """
    clips = scratch_folder()
    for number, samples in enumerate(sounds):
        soundfile.write(clips / f"{number:06}.wav", samples, rate)
    return Study(clips, out=scratch_folder() / "study")


def mixtures(sounds: Sequence[Sound], labels: Any, *, pairs: int = 4, each: int = 20) -> tuple[list[Sound], np.ndarray]:
    """Make synthetic hybrids. Each starts as one call, fades into the end of another, and lasts their mean length.

    Parameters
    ----------
    sounds : list of (samples, rate)
    labels : (calls,) array-like of str
    pairs, each : int
        How many pairs of the commonest labels to mix, and the most hybrids of each.

    Returns
    -------
    sounds : list of (samples, rate)
    labels : (hybrids,) array of str
        Such as "close+short".
    """
    labels, rng = pd.Series(np.asarray(labels)), np.random.default_rng(0)
    mixed, names = [], []
    for pair in islice(combinations(labels[labels != ""].value_counts().index[:pairs], 2), pairs):
        ones, others = (rng.permutation(labels.index[labels == label]) for label in pair)
        for calls in islice(zip(ones, others, strict=False), each):
            (first, rate), (second, second_rate) = (sounds[call] for call in rng.permutation(calls))
            second = resample(second, round(len(second) * rate / second_rate))
            length = (len(first) + len(second)) // 2
            start, end = np.pad(first / first.std(), (0, length)), np.pad(second / second.std(), (length, 0))
            fade = np.interp(np.arange(length), len(first) / 2 + np.array([-0.1, 0.1]) * length, [0, 1])
            mixed.append(((1 - fade) * start[:length] + fade * end[-length:], rate))
            names.append("+".join(pair))
    return mixed, np.array(names, dtype=object)


def practice_hybrids(study: Study, parents: Projection) -> str | Path:
    """Give a source of synthetic hybrids for `study.project`: the synthetic example's, or else `mixtures`.

    Parameters
    ----------
    study : Study
    parents : Projection
        Labelled calls that are not on the map.
    """
    if study.source == "synthetic":
        return "synthetic_hybrids"
    sounds, labels = mixtures(list(parents.clips), parents.calls["label"])
    return table_of_sounds(study, [(label, *sound) for label, sound in zip(labels, sounds, strict=True)])
