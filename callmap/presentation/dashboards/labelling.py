"""What the explorer and the review share: showing and playing a study's calls, deciding, undoing and downloading."""

import getpass
import itertools
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from callmap import files
from callmap.presentation import palette
from callmap.presentation.closeups import band_for
from callmap.presentation.dashboards.downloads import send_report
from callmap.presentation.dashboards.page import Page
from callmap.presentation.dashboards.pictures import WHOLE, Picture, sharp_picture
from callmap.presentation.dashboards.widget import Dashboard, Request
from callmap.presentation.listening import call_sound
from callmap.study.folder import REVIEWS
from callmap.study.study import Study
from callmap.text import counted
from helpers.errors import CallmapError
from helpers.plots.closeups import Band, margin_for
from helpers.plots.palette import shown

NEIGHBOURS = 7
CLOSE_SHAPE = (480, 320)
TILE_SHAPE = (96, 128)
NOT_DETAILS = ("found_by",)
# Marks that are shown and counted as labels are.
JUNK, JUNK_COLOUR = "✕ not a call", "#101828"
UNSURE = "? unsure"
NUMBERS = itertools.count()


@dataclass(frozen=True)
class Question:
    """A `label` that is held back from some `calls`, until the user agrees to replace their `earlier` ones.

    `stamps` identify those earlier decisions, so that agreeing replaces no later one.
    """

    calls: np.ndarray
    label: str
    how: str
    stamps: np.ndarray
    earlier: list[tuple[str, int]]


def calls_in(request: Request) -> np.ndarray:
    """Give the rows that a request carries: those that the page named beside its button."""
    return np.array(sorted({int(call) for call in request["calls"].split(",") if call}), int)


class StudyPage(Page):
    """A page about one study. Calls are named by their rows in `study.calls`."""

    def __init__(self, board: Dashboard, study: Study) -> None:
        super().__init__(board)
        self.study, self.login, self.ids = study, getpass.getuser(), pd.Index(study.calls["id"])
        self.durations_s = study.calls["duration_s"].to_numpy()
        self.tile, self.band = lru_cache(500)(self._tile), lru_cache(50)(lambda *calls: band_for(study, calls))
        self.actions: list[str] = []  # made in this window
        self.drops: list[str] = []
        self.questions: dict[str, Question] = {}
        self._revision = -1
        self.catch_up()

    def catch_up(self) -> None:
        """Take in new decisions, from this window or another."""
        reviews = self.study.reviews
        reviews.refresh()
        if reviews.revision == self._revision:
            return
        self.labels = np.where(reviews.not_a_call, JUNK, self.study.labels)
        self.by_model, self.given = self.study.by_model, self.study.human_labels
        self.applied, self.unapplied = reviews.applied, reviews.unapplied
        colours, in_use = palette.study_colours(self.study), set(self.labels.tolist())
        self.known = [label for label in colours if label and label in in_use]
        self.colours = colours | {JUNK: JUNK_COLOUR}
        self._revision = reviews.revision

    def show(self) -> None:
        """Note where the tab is, so that a reload comes back here."""
        self.catch_up()
        chosen_here = self.board.home or self.board.memory.get("folder")  # and not by the command or the course
        self.board.remember(page=self.name, folder=str(self.study.folder) if chosen_here else None)

    def on_go(self, request: Request) -> None:
        """Change between the explorer and the review."""
        page = self.board.make(request["to"], self.study)
        page.actions, page.drops, page.questions = self.actions, self.drops, self.questions
        self.board.go(page)

    # Showing calls

    def named(self, label: str) -> str:
        """Give a label's display name."""
        return palette.display_name(self.study, label)

    def picture(self, call: int, box: tuple[float, ...] = WHOLE, *, wide: bool = False) -> Picture:
        """Paint a call large, or a `box` of that. The frequencies fit the call or, if `wide`, are all the study's."""
        sound, settings = self.study.clips.with_margin(call, margin_for(self.durations_s[call])), self.study.settings
        band = Band(settings.fmin_hz or 0, settings.fmax_hz or 0) if wide else self.band(call)
        return sharp_picture(*sound, band=band, shape=CLOSE_SHAPE, box=box)

    def _tile(self, call: int, band: Band) -> Picture:
        return sharp_picture(*self.study.clips.with_margin(call, 0), band=band, shape=TILE_SHAPE)

    def on_zoom(self, request: Request) -> None:
        """Show a `box` of the large spectrogram, or all of it."""
        self.fill("close_up", row=int(request["call"]), box=request.get("box", WHOLE), wide="wide" in request)

    def nearest(self, call: int, count: int) -> list[int]:
        """Give a call's nearest neighbours in the original space."""
        return [int(row) for row in self._neighbours[call, :count] if row >= 0]

    @cached_property
    def _neighbours(self) -> np.ndarray:
        # As many as the map asked for, since that search is in the cache.
        return self.study.space.neighbours(max(NEIGHBOURS, self.study.settings.n_neighbors - 1)).indices

    def span_s(self, *groups: list[int]) -> float:
        """Choose one time scale for groups of calls shown together, on which the shorter calls are still legible."""
        durations = self.durations_s[[call for group in groups for call in group]]
        return min(durations.max(), 6 * np.quantile(durations, 0.25)) if len(durations) else 1.0

    def details(self, call: int) -> dict[str, Any]:
        """Give what is known about a call, by the name to show it under."""
        row = self.study.calls.iloc[call]
        start = f", from {row['onset_s']:.3f} s" if row["onset_s"] else ""
        original = shown(self.named(row["original_label"]))
        own = row.iloc[row.index.get_loc("samples_hash") + 1 :].dropna().drop(list(NOT_DETAILS), errors="ignore")
        known = {
            "File": row["filename"],
            "Caller": row["individual"],
            "Duration": f"{row['duration_s'] * 1000:,.0f} ms{start}",
            "Original label": original if row["original_label"] != row["label"] else "",
            **{name: f"{value:g}" if isinstance(value, float) else value for name, value in own.items()},
        }
        return {name: value for name, value in known.items() if value != ""}

    @property
    def speed(self) -> float | None:
        """The speed chosen in the page's list; None for automatic."""
        return float(self.board.request.get("speed") or 0) or None

    def on_play(self, request: Request) -> None:
        """Play a call at the chosen speed."""
        sound, note = call_sound(self.study, int(request["call"]), speed=self.speed)
        self.board.reply(sound, sound=note)

    # Deciding

    @property
    def reviewer(self) -> str:
        """The name in the page's reviewer field."""
        return self.board.request.get("reviewer", "").strip() or self.login

    def decide(self, calls: np.ndarray, label: str, how: str, seen: Any = None) -> None:
        """Give calls a label, `JUNK` or `UNSURE`. Every decision on a page goes through here.

        What a person said of a call, here or in the source, is replaced only if the user has `seen` that very
        decision, given by its stamp. The other calls with one are held back in a `Question`.
        """
        self.catch_up()
        reviews, marks = self.study.reviews, {"not_a_call": label == JUNK, "unsure": label == UNSURE}
        label = self.study.settings.blanked([label])[0]
        stamps, said = reviews.stamps[calls], np.where(reviews.decisions == "unsure", UNSURE, self.labels)[calls]
        free = reviews.earlier[calls] == "" if seen is None else stamps == seen
        held = ~free & (said != label)
        if held.any():
            earlier = Counter(said[held]).most_common()
            self.questions[str(next(NUMBERS))] = Question(calls[held], label, how, stamps[held], earlier)
        notes = {"had that already": (~free & ~held).sum(), "kept what a person said earlier": held.sum()}
        more = "".join(f" {counted(count, 'call')} {note}." for note, count in notes.items() if count)
        if free.any():
            text = None if any(marks.values()) else label
            options = {"how": how, "stamps": stamps[free], "reviewer": self.reviewer}
            self.saved(self.study.review(calls[free], text, **marks, **options), more)
        else:
            self.board.say(f"Nothing was saved.{more}")

    def on_answer(self, request: Request) -> None:
        """Replace the earlier decisions that a question is about, or leave them."""
        question = self.questions.get(request["question"])
        if question and "replace" in request:
            self.decide(question.calls, question.label, question.how, question.stamps)
        self.questions.pop(request["question"], None)
        self.redraw(request, [])

    def saved(self, action: str, more: str = "") -> None:
        """Take in an action of this window's, and say what it was."""
        self.actions.append(action)
        self.catch_up()
        self.board.say(f"Saved: {self.describe(self.applied[self.applied['action'] == action])}.{more}")

    def typed_label(self, text: str) -> str:
        """Give the label that was typed in a box. A display name stands for its label."""
        text = text.strip()
        if not text:
            raise CallmapError("Type a label first, or choose one from the list.")
        by_name = {self.named(label): label for label in self.known}
        return text if text in self.known else by_name.get(text, text)

    def describe(self, rows: pd.DataFrame) -> str:
        """Word the rows of one action, as in `60 calls labelled “buzz”`."""
        calls = f"#{rows['call'].iat[0]}" if len(rows) == 1 else counted(len(rows), "call")
        decisions, labels = set(rows["decision"]), set(rows["label"])
        if set(rows["how"]) == {"model"} and labels != {""}:
            return f"{calls} labelled by the model"
        if decisions == {"unsure"}:
            return f"{calls} marked unsure"
        if decisions == {"not_a_call"}:
            return f"{calls} marked as not a call"
        if len(labels) != 1:
            return f"decisions on {calls}"
        label = shown(self.named(labels.pop()), empty="")
        return f"{calls} labelled “{label}”" if label else f"{calls} left with no label"

    def _own_last(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Pick this window's last action or, as after a reload, this reviewer's."""
        own = rows[rows["action"].isin(self.actions)]
        if own.empty:
            own = rows[rows["reviewer"] == self.reviewer]
        return own[own["action"].isin(own["action"][-1:])]

    def undoable(self) -> tuple[str, str] | None:
        """Give the id and the wording of the action that Undo would take back."""
        # Dropping is the one kind of action that has no row in `applied`.
        if self.drops and not self.applied["action"].isin(self.actions[self.actions.index(self.drops[-1]) :]).any():
            return self.drops[-1], "dropping decisions"
        last = self._own_last(self.applied)
        return (last["action"].iat[0], self.describe(last)) if len(last) else None

    def redoable(self) -> tuple[str, str] | None:
        """Give the same for what was last undone, unless the reviewer has decided something since."""
        undone = self._own_last(self.study.reviews.undone)
        if undone.empty or (self._own_last(self.applied)["time"] > undone["time"].iat[0]).any():
            return None
        return undone["action"].iat[0], self.describe(undone)

    def on_undo(self, request: Request) -> None:
        """Take back the `action` that the button named in its `text`."""
        action = request["action"]
        self.study.undo(action, reviewer=self.reviewer)
        self.actions.append(action)
        self.drops[:] = [drop for drop in self.drops if drop != action]
        calls = self.applied.loc[self.applied["action"] == action, "call"].tolist()
        self._changed(request, calls, f"Undid: {request['text']}.")

    def on_redo(self, request: Request) -> None:
        """Bring back the `action` that the button named."""
        self.study.reviews.redo(request["action"], reviewer=self.reviewer)
        self._changed(request, [], f"Redid: {request['text']}.")

    def on_unapplied(self, request: Request) -> None:
        """Attach or drop the decisions that are not applied for one `reason`."""
        listed = self.unapplied
        self.catch_up()
        if not self.unapplied.equals(listed):
            return self._changed(request, [], "Nothing was saved, since another window has changed this list.")
        rows = np.flatnonzero(self.unapplied["reason"] == request["reason"])
        if request["step"] == "attach":
            rows = rows[self.unapplied["call"].to_numpy()[rows] >= 0]
            self.actions.append(self.study.reviews.attach(rows, reviewer=self.reviewer))
        else:
            self.drops.append(self.study.reviews.drop(rows, reviewer=self.reviewer))
            self.actions.append(self.drops[-1])
        done = "Attached" if request["step"] == "attach" else "Dropped"
        self._changed(request, [], f"{done} {counted(len(rows), 'decision')}.")

    def _changed(self, request: Request, calls: list[int], text: str) -> None:
        self.catch_up()
        self.board.say(text)
        self.redraw(request, calls)

    def redraw(self, request: Request, calls: list[int]) -> None:
        """Show the labels as they are now. `calls` are those that an undo was about."""
        raise NotImplementedError

    # Downloading

    def on_download(self, request: Request) -> None:
        """Send the corrected table, or the record of decisions."""
        self.catch_up()
        if request["what"] == "reviews":
            self.board.reply((self.study.folder / REVIEWS).read_bytes(), download=REVIEWS)
        else:
            self.board.reply(files.csv_bytes(self.study.table()), download=f"{self.study.name}-corrected.csv")

    def on_report(self, request: Request) -> None:
        """Send the report, with the labels as they are now, for a new tab."""
        send_report(self.board, self.study)
