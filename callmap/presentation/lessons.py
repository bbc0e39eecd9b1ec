"""What keeps the lessons' cells short, and lets every lesson run on any study, with or without labels."""

import atexit
import html
import io
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import soundfile
from matplotlib.figure import Figure

from callmap import files
from callmap.input.sound_files import Recording
from callmap.presentation.listening import data_uri
from callmap.presentation.plots import style
from callmap.settings import MIN_CALLS, READING
from callmap.study.calls import count_reasons
from callmap.study.projection import Projection
from callmap.study.study import Study
from callmap.text import counted, quote_list
from helpers.clustering import SMALLEST_DEFAULT_SIZE, cluster
from helpers.errors import CallmapError, NotDefinedError
from helpers.graph import MAX_NODES
from helpers.labels import comparable_types

# For `study.vary`: it undoes any change in study.toml to the steps that a lesson follows by hand.
PLAIN = dict.fromkeys(["distance", "features_file", "decibels", "subtract_median", "zscore", "clip", "metric"])

MAX_STAND_INS = 30
CIRCULAR = (
    "Labels would add an outside opinion: whether the types that people hear are those that the spectrograms show.\n"
    "Scores of stand-ins are circular, since they were cut from the very map that they are scored on.\n"
    "Follow the lesson for the method, and report none of these scores."
)


def say_what_was_read(study: Study) -> None:
    """Print how many calls a study has, how many rows were skipped and why, and which labels were lost with them.

    Parameters
    ----------
    study : Study
    """
    labels, callers = (len(set(values) - {""}) for values in (study.labels, study.callers))
    print(f"{counted(len(study.calls), 'call')}, {counted(labels, 'label')}, {counted(callers, 'caller')}.")
    for name, values in {"label": study.labels, "caller": study.callers}.items():
        if missing := (values == "").sum():
            print(f"No {name} for {counted(missing, 'call')}.")
    for note in filter(None, [study.credit, *study.notes]):
        print(note)
    if study.skipped.empty:
        print("No row was skipped.")
        return

    rows = study.source_rows
    print(f"SKIPPED: {len(study.skipped):,} of the source's {len(rows):,} rows. `study.skipped` lists them.")
    print(f"Why: {count_reasons(study.skipped, details=True)}.")
    lost = sorted(set(rows["label"]) - set(study.source_labels) - {""})
    if lost:
        print(f"No call is left of {counted(len(lost), 'label')}: {quote_list(lost)}.")


def varied_calls(study: Study, count: int) -> pd.Index:
    """Draw calls at random from each label in turn, leaving out the shortest quarter of each.

    Parameters
    ----------
    study : Study
    count : int

    Returns
    -------
    (at most `count`,) Index
        Rows of `study.calls`, in the order of their labels.
    """
    length_rank = study.calls.groupby("label")["duration_s"].rank(method="first", pct=True)
    shuffled = study.calls[length_rank >= 0.25].sample(frac=1, random_state=0)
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


def _commonest(labels: np.ndarray) -> np.ndarray:
    counts = pd.Series(labels[labels != ""]).value_counts()
    if len(counts) > MAX_NODES:
        print(
            f"A figure can show {MAX_NODES} of the {len(counts)} labels. This lesson takes the commonest, and treats "
            f"the other {counts.iloc[MAX_NODES:].sum():,} calls as unlabelled. `callmap run` scores them all."
        )
    return np.where(pd.Series(labels).isin(counts.index[:MAX_NODES]), labels, "")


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
    current = study.human_labels
    if (labels != current)[labels != ""].any():
        return "Not independent: these labels are stand-ins, cut from the map."
    changed = int((current != study.source_labels).sum())
    if changed:
        return f"Not independent: {counted(changed, 'label')} changed in callmap, with the map or the vote in view."
    return ""


def labels_or_clusters(study: Study, *, fewest: int = 0) -> np.ndarray:
    """Give the current labels, less those from a model, or if they cannot be scored give clusters in their place.

    It prints whatever a reader must know about them.

    Parameters
    ----------
    study : Study
    fewest : int
        How many labelled calls the lesson needs.

    Returns
    -------
    (calls,) array of str
        There are always at least two classes. "" marks a call that belongs to none.
    """
    study.reviews.refresh()
    style.use(study)  # the plots that are given only labels then know their display names
    labels, by_model = study.human_labels, int(study.by_model.sum())
    if by_model:
        print(f"This lesson leaves out {counted(by_model, 'label')} from a model, which would only agree with itself.")
    try:
        comparable_types(len(labels), labels)
    except NotDefinedError as reason:
        print(reason)
        return _stand_ins(study)
    if (labels != "").sum() < min(fewest, len(labels)):
        print(f"This lesson needs {fewest} labelled calls, and there are {(labels != '').sum()}.")
        return _stand_ins(study)
    if note := caveat(study, labels):
        print(f"{note}\nThe scores below use today's labels. Report the source's, if any, as lesson 03 explains.")
    return _commonest(labels)


def _stand_ins(study: Study) -> np.ndarray:
    points = study.embedding(3)
    # Coarser than the study's own clusters, of which there can be too many to draw.
    found = cluster(points, min_cluster_size=max(len(points) // MAX_STAND_INS, SMALLEST_DEFAULT_SIZE))
    if found.count >= 2 and (found.labels != "").sum() >= 3 * MIN_CALLS:  # enough to hold some out
        print(f"For now {found.count} large clusters (see lesson 04), called groups, stand in for labels.\n{CIRCULAR}")
        return np.array([f"group {name}" if name else "" for name in found.labels], dtype=object)
    print(f"The map has no large clusters either, so for now its two halves stand in for labels.\n{CIRCULAR}")
    place = points[:, points.std(axis=0).argmax()].argsort().argsort()
    return np.where(place < len(place) / 2, "half 1", "half 2").astype(object)


def headline_scores(study: Study) -> pd.DataFrame:
    """Give S in the original space for the source's labels and, if people have changed any, for the current ones.

    Parameters
    ----------
    study : Study

    Returns
    -------
    DataFrame
        In percent, as in scores.json. It has no row for labels that cannot be scored.
    """
    versions = {"The source's labels": study.scores, "Current labels (not independent)": study.scores["reviewed"]}
    rows = {name: scores["original"] for name, scores in versions.items() if scores and scores["original"]["S"]}
    columns = {"S_cross_caller": "S across callers", "S": "S among all calls"}
    table = pd.DataFrame(rows.values(), index=list(rows), columns=list(columns), dtype=float)
    return table.rename(columns=columns).round(1)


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


# Sounds to practise on. Each function chooses its own temporary folder, or refuses to replace another's file.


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
    return _write_sounds(study, sounds, scratch_folder() / "sounds.csv")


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
    return Study(table, out=table.with_suffix(""), long_clips=True, **_measuring(study))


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


def practice_hybrids(study: Study, parents: Projection) -> str | Path:
    """Give a source of synthetic hybrids: those of the synthetic example, or else mixtures of some calls.

    Parameters
    ----------
    study : Study
    parents : Projection
        Labelled calls that are not on the map.

    Returns
    -------
    str or Path
    """
    return "synthetic_hybrids" if study.source == "synthetic" else write_mixtures(parents, scratch_folder())


def _measuring(study: Study) -> dict[str, Any]:
    """Give the settings that measure other sounds as a study measures its own."""
    dropped = {*READING, "group_column", "features_file", "scale_features"} - {"missing", "time_expansion"}
    return {name: value for name, value in study.settings if name not in dropped}


def _write_sounds(study: Study | Projection, sounds: Iterable[tuple[str, np.ndarray, float]], table: Path) -> Path:
    rows = []
    for number, (label, samples, rate) in enumerate(sounds, start=1):
        rows.append((f"synthetic_{number:04}.wav", label))
        write_sound(study, samples, rate, table.parent / rows[-1][0])
    files.write_ours(table, files.csv_bytes(pd.DataFrame(rows, columns=["filename", "label"])))
    return table


def write_sound(study: Study | Projection, samples: np.ndarray, rate: float, path: Path) -> None:
    """Save (samples,) at their true `rate` in Hz as a WAV file, slowed as the study's own recordings are."""
    content, slowed_hz = io.BytesIO(), round(rate / study.settings.time_expansion)
    soundfile.write(content, 0.8 * samples / np.abs(samples).max(), slowed_hz, format="WAV")
    files.write_ours(path, content.getvalue())


def write_mixtures(parents: Projection, folder: Path, *, pairs: int = 4, each: int = 20) -> Path:
    """Make synthetic hybrids, up to `each` for some `pairs` of the commonest labels of `parents`, and give their table.

    A hybrid starts as one call and fades into the end of the other. It lasts the mean of their lengths.
    """
    from scipy.signal import resample

    labels, rng = parents.calls["label"], np.random.default_rng(0)
    sounds = []
    for pair in islice(combinations(labels[labels != ""].value_counts().index[:pairs], 2), pairs):
        ones, others = (rng.permutation(labels.index[labels == label]) for label in pair)
        for calls in islice(zip(ones, others, strict=False), each):
            (first, rate), (second, second_rate) = map(parents.audio, rng.permutation(calls))
            second = resample(second, round(len(second) * rate / second_rate))
            length = (len(first) + len(second)) // 2
            start, end = np.pad(first / first.std(), (0, length)), np.pad(second / second.std(), (length, 0))
            fade = np.interp(np.arange(length), len(first) / 2 + np.array([-0.1, 0.1]) * length, [0, 1])
            sounds.append(("+".join(pair), (1 - fade) * start[:length] + fade * end[-length:], rate))
    return _write_sounds(parents, sounds, folder / "mixtures.csv")
