"""What the explorer and the review share: showing and playing a study's calls, deciding, undoing and downloading."""

import getpass
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from callmap import files
from callmap.presentation import palette
from callmap.presentation.closeups import close_up
from callmap.presentation.dashboards.page import Page
from callmap.presentation.dashboards.pictures import Picture, sharp_picture
from callmap.presentation.dashboards.widget import Dashboard, Request
from callmap.presentation.listening import call_sound
from callmap.presentation.results import REPORT, result_files
from callmap.study.folder import REVIEWS
from callmap.study.study import Study
from callmap.text import counted
from helpers.errors import CallmapError

NEIGHBOURS = 7
CLOSE_SHAPE = (480, 320)
TILE_SHAPE = (96, 128)
NOT_DETAILS = ("found_by",)


class StudyPage(Page):
    """A page about one study. Calls are named by their rows in `study.calls`."""

    def __init__(self, board: Dashboard, study: Study) -> None:
        super().__init__(board)
        self.study, self.login, self.ids = study, getpass.getuser(), pd.Index(study.calls["id"])
        self.durations_s = study.calls["duration_s"].to_numpy()
        self.picture, self.tile = lru_cache(8)(self._picture), lru_cache(500)(self._tile)
        self.actions: list[str] = []  # made in this window
        self.drops: list[str] = []
        self.siblings = {self.name: self}
        self._revision = -1
        self.catch_up()

    def catch_up(self) -> None:
        """Take in new decisions, from this window or another."""
        reviews = self.study.reviews
        reviews.refresh()
        if reviews.revision == self._revision:
            return
        self.labels, self.by_model = self.study.labels, reviews.labelled_by == "model"
        self.given = np.where(self.by_model, "", self.labels)  # by the source or a person
        self.applied, self.unapplied = reviews.applied, reviews.unapplied
        self.colours = palette.study_colours(self.study)
        in_use = set(self.labels.tolist())
        self.types = [label for label in self.colours if label and label in in_use]
        self._revision = reviews.revision

    def show(self) -> None:
        """Note where the tab is, so that a reload comes back here."""
        self.catch_up()
        chosen_here = self.board.home or self.board.memory.get("folder")  # and not by the command or the course
        self.board.remember(page=self.name, folder=str(self.study.folder) if chosen_here else None)

    def on_go(self, request: Request) -> None:
        """Change between the explorer and the review."""
        if request["to"] not in self.siblings:
            page = self.siblings[request["to"]] = self.board.make(request["to"], self.study)
            page.siblings, page.actions, page.drops = self.siblings, self.actions, self.drops
        self.board.go(self.siblings[request["to"]])

    # Showing calls

    def named(self, label: str) -> str:
        """Give a label's display name."""
        return palette.display_name(self.study, label)

    def _picture(self, call: int) -> Picture:
        return sharp_picture(close_up(self.study, call, shape=CLOSE_SHAPE))

    def _tile(self, call: int) -> Picture:
        return sharp_picture(close_up(self.study, call, margin_s=0, shape=TILE_SHAPE))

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
        original = palette.shown(self.named(row["original_label"]))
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

    def decide(self, calls: Sequence[int], label: str | None, more: str = "", **how: Any) -> None:
        """Save a decision, and say so and `more`."""
        self.saved(self.study.review(calls, label, reviewer=self.reviewer, **how), more)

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
        by_name = {self.named(label): label for label in self.types}
        return text if text in self.types else by_name.get(text, text)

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
        label = palette.shown(self.named(labels.pop()), empty="")
        return f"{calls} labelled “{label}”" if label else f"{calls} left with no label"

    def _own_last(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Pick this window's last action or, as after a reload, this reviewer's."""
        own = rows[rows["action"].isin(self.actions)]
        if own.empty:
            own = rows[rows["reviewer"] == self.reviewer]
        return own[own["action"].isin(own["action"][-1:])]

    def redoable(self) -> pd.DataFrame:
        """Give the rows of what was last undone, unless the reviewer has decided something since."""
        undone = self._own_last(self.study.reviews.undone)
        done = self._own_last(self.applied) if len(undone) else undone
        superseded = len(done) and done["time"].iat[0] > undone["time"].iat[0]
        return undone[:0] if superseded else undone

    def _drop_is_latest(self) -> bool:
        # Dropping is the one kind of action that has no row in `applied`.
        if not self.drops:
            return False
        since = self.actions[self.actions.index(self.drops[-1]) :]
        return not self.applied["action"].isin(since).any()

    def on_undo(self, request: Request) -> None:
        """Take back the latest action, and say which."""
        self.catch_up()
        if self._drop_is_latest():
            self.study.undo(self.drops.pop(), reviewer=self.reviewer)
            self._changed(request, [], "The dropped decisions are listed again.")
            return
        last = self._own_last(self.applied)
        if last.empty:
            raise CallmapError(f"There is no decision by {self.reviewer} to undo.")
        action = last["action"].iat[0]
        self.study.undo(action, reviewer=self.reviewer)
        self.actions.append(action)
        self._changed(request, last["call"].tolist(), f"Undid: {self.describe(last)}. Press Y to redo it.")

    def on_redo(self, request: Request) -> None:
        """Bring back what was last undone."""
        self.catch_up()
        last = self.redoable()
        if last.empty:
            raise CallmapError("There is nothing to redo.")
        self.study.reviews.redo(last["action"].iat[0], reviewer=self.reviewer)
        self._changed(request, [], f"Redid: {self.describe(last)}.")

    def on_unapplied(self, request: Request) -> None:
        """Attach or drop the decisions that are not applied for one `reason`."""
        self.catch_up()
        rows = np.flatnonzero(self.unapplied["reason"] == request["reason"])
        if request["step"] == "attach":
            rows = rows[self.unapplied["call"].to_numpy()[rows] >= 0]
            self.actions.append(self.study.reviews.attach(rows, reviewer=self.reviewer))
        else:
            self.drops.append(self.study.reviews.drop(rows, reviewer=self.reviewer))
            self.actions.append(self.drops[-1])
        done = "Attached" if request["step"] == "attach" else "Dropped"
        self._changed(request, [], f"{done} {counted(len(rows), 'decision')}. Press Z to undo that.")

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
        with self.board.progress("Writing the report…"):
            report = result_files(self.study)[REPORT]
        self.board.reply(report, opens=True, download=f"{self.study.name}-{REPORT}")
