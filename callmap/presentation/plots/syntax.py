"""Plots of `helpers.sequences`: bouts, transitions, their order and their timing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from callmap.presentation.closeups import band_for
from callmap.presentation.palette import study_colours
from callmap.study.sequences import Sequences, title_of
from callmap.study.study import Study
from callmap.study.timeline import in_recordings, span_audio
from helpers.errors import NotDefinedError
from helpers.plots import closeups, layout, palette, tables
from helpers.plots.calls import draw_close_up

MAX_BOUT_CALLS = 40
MAX_GAP_ROWS = 20
LONGEST_RUN = 10


def type_colours(study: Study, result: Sequences | None) -> dict[str, str]:
    """Give the colour of each label, or found type, that a result uses."""
    if result and result.found_types:
        return palette.colours(result.labels, palette=palette.OTHER_PALETTE)
    return study_colours(study)


def finish(figure: Any, result: Sequences, events: pd.DataFrame, caption: str, note: str = "") -> layout.Figure:
    """Caption a figure that is drawn from some `events`, and end its `note` with the part that a model played."""
    model = f"A model gave {result.by_model.sum():,} of the labels." if result.by_model.any() else ""
    model = "The groups were found by a model." if result.found_types else model
    return layout.finish(figure, caption, note=f"{note} {model}".strip(), calls=events["call"])


def step_name(first: str, second: str) -> str:
    """Name a transition."""
    return f"{palette.named(first, width=16)} → {palette.named(second, width=16)}"


def chain_title(result: Sequences, caller: str | None) -> str:
    """Name the callers of `result.chain(caller)`."""
    return palette.shown(title_of(result.main[0] if caller is None else caller))


def _mark(ax: Any, x: Any, y: Any, labels: Any, colours: dict[str, str], **place: Any) -> None:
    """Add the legend of some coloured bars, and a mark on those whose colour alone would not tell them apart."""
    marks = palette.marks(pd.Series(labels).value_counts().index)
    names = [label for label in colours if label in set(labels)]
    for label in (label for label in names if marks[label] != "o"):
        look = {"marker": marks[label], "color": colours[label], "edgecolors": layout.INK, "linewidths": 0.3}
        ax.scatter(x[labels == label], y[labels == label], 12, **look, **place)
    layout.legend(ax, {label: layout.dot(colours[label], marks[label]) for label in names})


def bout(
    study: Study, rows: Sequence[int], result: Sequences | None = None, *, ax: Axes | None = None
) -> layout.Figure:
    """Draw a sharp spectrogram of a bout or a phrase, with its first 40 calls marked in their colours.

    Parameters
    ----------
    study : Study
    rows : sequence of int
        Its calls, as from `result.bouts.rows(call)`.
    result : Sequences, optional
        Whose labels or found types to show; by default the study's labels.
    ax : Axes, optional
    """
    shown = np.asarray(rows, dtype=int)[:MAX_BOUT_CALLS]
    samples, rate = span_audio(study, shown.tolist())
    calls, seconds = in_recordings(study.calls.iloc[shown]), len(samples) / rate
    band, call_s = band_for(study, shown), 1.5 * calls["duration_s"].median()
    view = closeups.close_up(samples, rate, band=band, shape=(1500, 256), detail_s=call_s)
    figure, ax = layout.subplots(size=(10, 2.7), ax=ax)
    draw_close_up(ax, view).set_clim(max(-closeups.RANGE_DB, np.nanmedian(view.decibels) - 10))

    labels, by_model = (result.labels, result.by_model) if result else (study.labels, study.by_model)
    colours = type_colours(study, result)
    onsets = (calls["onset_s"] - calls["onset_s"].min()) / study.clips.expansions[shown]
    marks = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    for row, onset_s, duration_s in zip(shown, onsets, calls["duration_s"], strict=True):
        if onset_s < seconds:
            ax.broken_barh([(onset_s, duration_s)], (1.01, 0.07), facecolor=colours[labels[row]], **marks)
            name = palette.named(labels[row], empty="?").removeprefix(f"{calls['individual'].iat[0]}:")
            if 0.011 * len(name) * seconds < 1.3 * duration_s and not layout.is_narrow():
                ax.text(onset_s + duration_s / 2, 1.1, name, transform=marks["transform"], ha="center", size="small")
    ax.set(xlabel="Time (s)", ylabel=f"Frequency ({band.unit})", xlim=(0, seconds))
    ax.set_title(f"{palette.shown(calls['filename'].iat[0], width=50)}, from {calls['onset_s'].min():.2f} s", pad=26)
    middles = np.asarray(onsets + calls["duration_s"] / 2).clip(max=seconds)
    _mark(ax, middles, np.full(len(shown), 1.045), labels[shown], colours, **marks)
    note = f"The first {len(shown)} of {len(rows):,} calls. " if len(shown) < len(rows) else ""
    note += f"A model gave {by_model[shown].sum()} of these labels." * bool(by_model[shown].any())
    caption = f"Spectrogram of one bout, from {band}. A coloured bar spans each call."
    return layout.finish(figure, caption, note=note, calls=shown)


def bout_rows(
    study: Study, result: Sequences, caller: str | None = None, *, most: int = 40, ax: Axes | None = None
) -> layout.Figure:
    """Draw bouts as rows of coloured bars, with those that begin alike together.

    Parameters
    ----------
    study : Study
    result : Sequences
    caller : str, optional
        As for `result.chain`.
    most : int
        Of more bouts than this, a sample is drawn.
    ax : Axes, optional
    """
    events = result.chain(caller).events
    numbers = events.loc[events["bout"].duplicated(), "bout"].drop_duplicates()
    events = events[events["bout"].isin(numbers.sample(min(most, len(numbers)), random_state=0))]
    bouts = events.groupby("bout")
    ranks = bouts["label"].agg(tuple).sort_values().index.get_indexer(events["bout"])
    left, right = (events[edge] - bouts["onset_s"].transform("min") for edge in ("onset_s", "offset_s"))
    corners = np.stack([np.c_[left, right, right, left], np.add.outer(ranks, [0.6, 0.6, 1.4, 1.4])], axis=-1)
    colours = type_colours(study, result)
    figure, ax = layout.subplots(size=(10, max(2.4, 1 + 0.09 * bouts.ngroups)), ax=ax)
    ax.add_collection(PolyCollection(list(corners), facecolors=events["label"].map(colours), linewidths=0))
    lengths_s = right.groupby(events["bout"]).max()
    title = f"{chain_title(result, caller)}: {bouts.ngroups} of {len(numbers):,} bouts of several calls"
    ax.set(xlabel="Time in the bout (s)", ylabel="Bout", title=title, ylim=(bouts.ngroups + 0.7, 0.3))
    ax.set_xlim(0, min(lengths_s.max(), 2 * lengths_s.quantile(0.75, "higher")))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    _mark(ax, (left + right) / 2, ranks + 1, events["label"].to_numpy(), colours)
    return finish(figure, result, events, "Bouts as rows of calls, with those that begin alike together.")


def bout_gaps(result: Sequences, *, ax: Axes | None = None) -> layout.Figure:
    """Draw the silences between each caller's calls, and the one that ends a bout.

    Parameters
    ----------
    result : Sequences
    ax : Axes, optional
    """
    gaps_s, limit_s = result.bouts.events["gap_s"].dropna(), result.bouts.gap_s
    shortest_s = min(0.001, limit_s / 100)
    figure, ax = layout.subplots(size=(6, 2.8), ax=ax)
    gaps_drawn_s = gaps_s.clip(lower=shortest_s)
    ax.hist(gaps_drawn_s, 10 ** np.histogram_bin_edges(np.log10(gaps_drawn_s), 60), color=layout.BAR)
    ax.set_xscale("log")
    ax.axvline(limit_s, color=layout.INK, linestyle="--")
    ax.set(xlabel="Silence between calls (s)", ylabel="Gaps", yscale="log", title=f"A bout ends at {limit_s:g} s")
    ax.set_ylim(bottom=0.6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    caption = "The silences between each caller's calls. One beyond the dashed line ends a bout."
    return layout.finish(figure, caption, note=f"Overlaps are drawn at {shortest_s:g} s." if (gaps_s < 0).any() else "")


def transition_matrix(result: Sequences, caller: str | None = None, *, ax: Axes | None = None) -> layout.Figure:
    """Draw what follows each type, and how bouts start and end, in percent of each row.

    Parameters
    ----------
    result : Sequences
    caller : str, optional
        As for `result.chain`.
    ax : Axes, optional
    """
    chain = result.chain(caller)
    layout.check_drawable(len(chain.names))
    steps = 100 * chain.steps
    side = 3.8 if layout.is_narrow() else 2.3 + 0.26 * len(steps)
    figure, ax = layout.subplots(size=(side + 1, side + 0.6 * layout.is_narrow()), ax=ax)
    mesh = tables.matrix(ax, steps.where(steps > 0), cmap="Blues", vmin=-5, vmax=100)
    counts = [chain.types["first"].sum(), *chain.types["calls"]]
    ax.set_yticklabels([f"{palette.named(name)} ({count:,})" for name, count in zip(steps.index, counts, strict=True)])
    ax.set(xlabel="Next", ylabel="After (number of calls)", title=chain_title(result, caller))
    layout.colour_bar(mesh, "Share of the row (%)", location="top" if layout.is_narrow() else "right")
    return finish(figure, result, chain.events, "What follows each kind of call, in percent of its row.")


def sequence_order(result: Sequences, caller: str | None = None, *, ax: Any = None) -> layout.Figure:
    """Draw the entropy beside that of shuffles, and how well each order of Markov model predicts left-out bouts.

    Parameters
    ----------
    result : Sequences
    caller : str, optional
        As for `result.chain`.
    ax : Axes or two Axes, optional
    """
    chain = result.chain(caller)
    order = chain.order
    entropy, prediction = order.entropy, order.prediction
    figure, (left, right) = layout.panels(2, size=(3.6, 2.8), ax=ax)
    left.fill_between(entropy.index, entropy["low"], entropy["high"], color=palette.GREY, alpha=0.6, linewidth=0)
    left.plot(entropy["shuffled"], "--", color="#777777", label="shuffled, with 95% range")
    left.plot(entropy["bits"], "o-", color=layout.INK, label="observed")
    left.set(xlabel="Earlier calls known", ylabel="Entropy of the next call (bits)", xticks=entropy.index)
    right.errorbar(prediction.index, prediction["bits"], prediction["error"], fmt="o-", color=layout.INK)
    right.plot(order.best, prediction["bits"][order.best], "o", ms=13, mfc="none", mec=layout.LINES[2], label="chosen")
    right.set(xlabel="Order of the model", ylabel="Surprise at left-out calls (bits)", xticks=prediction.index)
    for panel in (left, right):
        panel.set_ylim(0, 1.35 * max(entropy["high"].max(), prediction["bits"].max(), 0.1))
        panel.legend(loc="upper right", fontsize="small")
    layout.title(figure, chain_title(result, caller))
    return finish(figure, result, chain.events, "How well the calls before it predict the next call.")


def run_lengths(result: Sequences, caller: str | None = None, *, ax: Axes | None = None) -> layout.Figure:
    """Draw how many times in a row each type is given.

    Parameters
    ----------
    result : Sequences
    caller : str, optional
        As for `result.chain`.
    ax : Axes, optional
    """
    chain = result.chain(caller)
    runs = chain.runs
    if not (runs["length"] > 1).any():
        raise NotDefinedError("No type is repeated within an unbroken stretch, so every run is one call long.")
    layout.check_drawable(len(chain.names))
    counts = runs.groupby(["label", runs["length"].clip(upper=LONGEST_RUN)])["count"].sum().unstack()
    names = [name for name in chain.names if name in counts.index]
    counts = counts.reindex(names, columns=range(1, counts.columns.max() + 1))
    counts = counts.rename(columns={LONGEST_RUN: f"{LONGEST_RUN}+"})
    figure, ax = layout.subplots(size=(3.2 + 0.4 * counts.shape[1], 1.3 + 0.26 * len(counts)), ax=ax)
    shares = 100 * counts.div(counts.sum(axis=1), axis=0)
    mesh = tables.matrix(ax, shares, numbers=counts, types=(True, False), cmap="Blues", vmin=-5, vmax=100)
    ax.tick_params(axis="x", labelrotation=0)
    ax.set(xlabel="Calls in a row", title=f"{chain_title(result, caller)}: number of runs")
    layout.colour_bar(mesh, "Share of the row (%)").ax.set_ylim(0, 100)
    return finish(figure, result, chain.events, "How many times in a row each kind of call is given.")


def transition_gaps(
    study: Study, result: Sequences, caller: str | None = None, *, ax: Axes | None = None
) -> layout.Figure:
    """Draw the silences in the 20 commonest transitions, each in the colour of its first call.

    Parameters
    ----------
    study : Study
    result : Sequences
    caller : str, optional
        As for `result.chain`.
    ax : Axes, optional
    """
    chain, colours = result.chain(caller), type_colours(study, result)
    counts = chain.gaps["count"].head(MAX_GAP_ROWS)
    counts = counts[counts >= min(5, counts.max())].sort_index()
    places = pd.Series(counts.index.get_indexer(pd.MultiIndex.from_frame(chain.pairs[["from_label", "to_label"]])))
    row_colours: dict[Any, str] = {place: colours[first] for place, (first, _) in enumerate(counts.index)}
    figure, ax = layout.subplots(size=(6, 1.1 + 0.22 * len(counts)), ax=ax)
    tables.boxes(ax, 1000 * chain.pairs["gap_s"], places, row_colours, whiskers=(5, 95))
    ax.set_yticks(range(len(counts)), [f"{step_name(*pair)} ({n:,})" for pair, n in counts.items()])
    ax.set(xlabel="Silence between the calls (ms)", title=chain_title(result, caller))
    note = "Boxes hold half of the gaps, and whiskers 90%."
    return finish(figure, result, chain.events, "The silences within the commonest pairs of calls.", note)
