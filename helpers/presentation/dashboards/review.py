"""The review: the spotter's queue, one call and one decision at a time."""

import numpy as np

from helpers.analysis import spotter
from helpers.errors import CallmapError
from helpers.presentation.dashboards.labelling import StudyPage
from helpers.presentation.dashboards.widget import Dashboard, Request
from helpers.presentation.plots import style
from helpers.study.study import Study

DISPUTED = 0.5  # the suspicion above which another label outvotes a call's own
TYPICAL = 5
TYPICAL_AMONG = 60


class ReviewPage(StudyPage):
    """One call with its evidence. When `blind`, nothing that hints at its old label reaches the browser."""

    name = "review"

    def __init__(self, board: Dashboard, study: Study, *, blind: bool = False) -> None:
        super().__init__(board, study)
        self.blind, self.queue = blind, "suspect"
        self._seen: set[int] = set()
        self._typical: dict[str, list[int]] = {}
        self._sort()

    def _sort(self) -> None:
        """Line up the calls that wait in each queue, from the labels as they are now."""
        self.suspects, reviews = self.study.suspects, self.study.reviews
        waiting = self.suspects[reviews.decisions == ""]
        ranked = spotter.ranked(waiting)
        disputed = (ranked["suspicion"] > DISPUTED) | (ranked["duplicate_of"] >= 0)
        # A call whose label has been on the screen can no longer be judged blind, so it waits its turn.
        order = np.lexsort((ranked.index.isin(self._seen) & self.blind, ~disputed))
        latest = reviews.applied.drop_duplicates("call", keep="last")
        self.queues = {
            "suspect": ranked.index[order].tolist(),
            "unsure": latest.loc[latest["decision"] == "unsure", "call"].tolist(),
            "unlabelled": waiting[waiting["label"] == ""].sort_values("confidence").index[::-1].tolist(),
        }
        self.decided, self.disputed = len(latest), int(disputed.sum())

    def typical(self, label: str, call: int) -> list[int]:
        """Give the calls nearest to the middle of a sample of one type, leaving out the `call` being judged."""
        kept = [row for row in self._typical.get(label, []) if self.labels[row] == label]
        if len(kept) <= TYPICAL:
            rows = np.random.default_rng(0).permutation(np.flatnonzero(self.labels == label))[:TYPICAL_AMONG]
            kept = self._typical[label] = rows[self.study.space.distances(rows, rows).sum(axis=1).argsort()].tolist()
        # When blind, a rare type always shows one call fewer, or the gap would give the label away.
        return [row for row in kept if row != call][: min(3, len(kept) - 1) if self.blind else TYPICAL]

    def show(self) -> None:
        """Draw the whole page afresh."""
        self.fill("page")
        self._next({})

    def _next(self, request: Request, call: int | None = None) -> None:
        """Show `call`, or else the first that waits."""
        self.catch_up()
        self._sort()
        call = next(iter(self.queues[self.queue]), None) if call is None else call
        self.fill("progress", "record")
        if call is None:
            self.fill("case", row=None, evidence=[])
            return
        if not self.blind:
            self._seen.add(call)
        self.fill("case", row=call, evidence=spotter.evidence(self.suspects, call)[:TYPICAL].tolist())
        if request.get("autoplay"):
            self.on_play(request | {"call": call})

    def on_options(self, request: Request) -> None:
        """Change the queue, or turn blind mode on or off."""
        self.blind, self.queue = request["blind"], request["queue"]
        self.board.say("")
        self._next(request)

    def on_decide(self, request: Request) -> None:
        """Save a decision on the call shown, and move on."""
        call, choice = int(request["call"]), request["choice"]
        label = request["new_label"].strip() if choice == "typed" else request.get("label")
        if label == "":
            raise CallmapError("Type the new label first.")
        blind = self.blind and call not in self._seen
        how = "blind" if blind else "suggestion" if choice == "accept" else "typed"
        self.decide([call], label, request, unsure=choice == "unsure", how=how)
        self.board.say(f"Saved: {'unsure' if choice == 'unsure' else style.shown(self.labels[call])}.")
        self._next(request)

    def on_undo(self, request: Request) -> None:
        """Take back the latest decision, and return to its call."""
        calls = self.take_back(request)
        self._next(request, calls[0] if len(calls) == 1 else None)
