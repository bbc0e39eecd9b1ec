"""What the explorer and the review share: showing and playing a study's calls, deciding, undoing and downloading."""

import getpass
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from helpers import files
from helpers.errors import CallmapError
from helpers.presentation.dashboards.pictures import Picture, picture
from helpers.presentation.dashboards.widget import Dashboard, Page, Request
from helpers.presentation.listening import call_sound
from helpers.presentation.plots import style
from helpers.study.study import Study


class StudyPage(Page):
    """A page about one study. Calls are named by their rows in `study.calls`."""

    kinds: ClassVar[dict[str, type["StudyPage"]]] = {}

    def __init_subclass__(cls) -> None:
        StudyPage.kinds[cls.name] = cls

    def __init__(self, board: Dashboard, study: Study) -> None:
        super().__init__(board)
        self.study, self.login = study, getpass.getuser()
        self.actions: list[str] = []
        self._stamp: int | None = None
        self.catch_up()

    def catch_up(self) -> bool:
        """Take in new decisions, from this window or another, and tell whether there were any."""
        path = self.study.folder / "reviews.csv"
        stamp = path.stat().st_size if path.exists() else 0
        if stamp == self._stamp:
            return False
        self.study.refresh()
        self.labels, self.colours = self.study.labels, style.study_colours(self.study)
        in_use = set(self.labels)
        self.types = [label for label in self.colours if label and label in in_use]
        self._stamp = stamp
        return True

    def picture(self, call: int) -> Picture:
        """Paint a call's spectrogram."""
        return picture(self.study.spectrograms[call], self.study.calls["duration_s"].iat[call], self.study.settings)

    def span_s(self, *groups: list[int]) -> float:
        """Choose one time scale for groups of calls shown together, on which the shorter calls are still legible."""
        durations = self.study.calls["duration_s"].to_numpy()[[call for group in groups for call in group]]
        return min(durations.max(), 6 * np.quantile(durations, 0.25)) if len(durations) else 1.0

    def details(self, call: int) -> dict[str, Any]:
        """Give what is known about a call, by the name to show it under."""
        row = self.study.calls.iloc[call]
        known = {
            "File": row["filename"],
            "Caller": row["individual"],
            "Duration": f"{row['duration_s'] * 1000:,.0f} ms"
            + (f", from {row['onset_s']:.3f} s" if row["onset_s"] else ""),
            "Original label": style.shown(row["original_label"]) if row["original_label"] != row["label"] else "",
            **row.iloc[row.index.get_loc("samples_hash") + 1 :].dropna(),
        }
        return {name: value for name, value in known.items() if value != ""}

    def decide(self, calls: Sequence[int], label: str | None, request: Request, **how: Any) -> None:
        """Save a decision under the name in the page's reviewer field."""
        self.actions.append(self.study.review(calls, label, reviewer=self._reviewer(request), **how))
        self.catch_up()

    def _reviewer(self, request: Request) -> str:
        return request.get("reviewer", "").strip() or self.login

    def take_back(self, request: Request) -> list[int]:
        """Undo this window's latest decision or, as after a reload, this reviewer's. Returns the calls it was about."""
        self.catch_up()
        applied, reviewer = self.study.reviews.applied, self._reviewer(request)
        own = applied[applied["action"].isin(self.actions)]
        own = own if len(own) else applied[applied["reviewer"] == reviewer]
        if own.empty:
            raise CallmapError(f"There is no decision by {reviewer} to undo.")
        last = own[own["action"] == own["action"].iat[-1]]
        self.study.undo(last["action"].iat[0], reviewer=reviewer)
        self.catch_up()
        self.board.say(f"Took back the decision on {len(last):,} call{'s' * (len(last) != 1)}.")
        return last["call"].tolist()

    def on_play(self, request: Request) -> None:
        """Play a call at the chosen speed."""
        speed = float(request["speed"]) if request.get("speed") else None
        sound, note = call_sound(self.study, int(request["call"]), speed=speed)
        self.board.reply(sound, sound=note)

    def on_download(self, request: Request) -> None:
        """Send the corrected table, or the record of decisions."""
        self.catch_up()
        if request["what"] == "reviews":
            self.board.reply((self.study.folder / "reviews.csv").read_bytes(), download="reviews.csv")
        else:
            self.board.reply(files.csv_bytes(self.study.table()), download=f"{self.study.name}-corrected.csv")

    def on_go(self, request: Request) -> None:
        """Change between the explorer and the review."""
        self.board.go(self.kinds[request["to"]](self.board, self.study))
