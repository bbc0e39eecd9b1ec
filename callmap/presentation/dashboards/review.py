"""The review: queues of calls, one call and one decision at a time."""

from dataclasses import dataclass

import numpy as np

from callmap.analysis import spreading
from callmap.presentation.dashboards import queues
from callmap.presentation.dashboards.labelling import JUNK, UNSURE, StudyPage
from callmap.presentation.dashboards.widget import Dashboard, Request
from callmap.study.study import Study
from helpers import spotter
from helpers.errors import CallmapError, NotDefinedError
from helpers.structure import typical_order

TYPICAL = 5
FEW = 3
KEYS = "1234567890bcdefghijmnoqrstvw"  # the letters that do nothing else


@dataclass(frozen=True)
class Opinion:
    """What other calls say about one: a `label` to suggest, a `note` on it, `neighbours`, and any `duplicate`."""

    label: str
    note: str
    neighbours: list[int]
    duplicate: int = -1


class ReviewPage(StudyPage):
    """One call with its evidence. When `blind`, nothing that hints at its old label reaches the browser."""

    name = "review"

    def __init__(self, board: Dashboard, study: Study, *, blind: bool = False) -> None:
        super().__init__(board, study)
        self.wants_blind, self.queue, self.min_confidence = blind, "suspect", spreading.MIN_CONFIDENCE
        self.keys: dict[str, str] = {}  # it only grows, so that a label keeps its key
        self.offered = (np.empty(0, int), np.empty(0, object))  # the calls and labels behind Accept predictions
        self._typical: dict[str, list[int]] = {}

    @property
    def blind(self) -> bool:
        """Whether old labels are hidden. The check of a model's labels always is blind."""
        return self.wants_blind or self.queue == "check"

    def show(self) -> None:
        """Draw the whole page afresh, as it was before any reload."""
        super().show()
        self.wants_blind = self.wants_blind or self.board.memory.get("blind", False)
        self.queue = self.board.memory.get("queue", self.queue)
        self.board.remember(blind=self.wants_blind)
        self.fill("page")
        self.fill("queues", queues=queues.QUEUES)
        self._next({})

    def seen(self) -> np.ndarray:
        """Mark the calls that this tab has shown with their label, shape (calls,)."""
        return self.ids.isin(self.board.memory.get("seen", []))

    def _line_up(self) -> None:
        """Find the calls that are `waiting`, from the labels as they are now."""
        made = self.applied[["call", "how", "decision"]]
        latest = made[made["how"].to_numpy() != "model"].drop_duplicates("call", keep="last")
        # A call whose label has been on the screen can no longer be judged blind, so it waits its turn.
        self.waiting = queues.QUEUES[self.queue](self.study, latest, self.seen() & self.blind)
        self.decided = int(queues.judged(self.study, latest).sum())

    def opinion(self, call: int) -> Opinion:
        """Give the spotter's view of a call that has a label, and otherwise the model's."""
        if self.given[call]:
            suspects = self.study.suspects
            spot, neighbours = suspects.loc[call], spotter.evidence(suspects, call)[:TYPICAL].tolist()
            return Opinion(
                spot["suggested_label"], f"suspicion {spot['suspicion']:.2f}", neighbours, spot["duplicate_of"]
            )
        label, confidence = self.study.predictions.labels[call], self.study.predictions.confidence[call]
        note = "unlike anything labelled" if len(self.known) > 1 else "predictions need two different labels"
        if label:
            note = f"the model predicts {self.named(label)}, with confidence {confidence:.2f}"
        return Opinion(label, note, self.nearest(call, TYPICAL))

    def typical(self, label: str, call: int, *, few: bool) -> list[int]:
        """Give the most typical calls with one label, or a `few` of them, leaving out the `call` being judged."""
        kept = [row for row in self._typical.get(label, []) if self.given[row] == label]
        if len(kept) <= TYPICAL:
            kept = self._typical[label] = typical_order(self.study.space, self.given, label).tolist()
        others = [row for row in kept if row != call]
        if not self.blind or self.queue in ("unlabelled", "check"):  # their calls are no label's examples
            return others[: FEW if few else TYPICAL]
        # A rare label always shows one call fewer, or the gap would give the label away.
        return others[: min(FEW, len(kept) - 1)]

    def _next(self, request: Request, call: int | None = None) -> None:
        """Show `call`, or else the first that waits."""
        self.catch_up()
        self._line_up()
        for label in self.known:
            self.keys.setdefault(label, KEYS[len(self.keys) : len(self.keys) + 1])
        if call is None and len(self.waiting.rows):
            call = int(self.waiting.rows[0])
        self._offer()
        self.fill("case", row=call)
        self.fill("progress", "record", "questions")
        if call is not None and request.get("autoplay"):
            self.on_play(request | {"call": call})

    def on_options(self, request: Request) -> None:
        """Change the queue, or turn blind mode on or off."""
        self.wants_blind, self.queue = request["blind"], request["queue"]
        self.board.remember(blind=self.wants_blind, queue=self.queue)
        self.board.say("")
        self.fill("queues", queues=queues.QUEUES)
        self._next(request)

    def on_decide(self, request: Request) -> None:
        """Decide on the call shown, whose latest decision was then the one with this `stamp`, and move on."""
        call, choice = int(request["call"]), request["choice"]
        label = self.typed_label(request["new_label"]) if choice == "typed" else request.get("label", "")
        how = "suggestion" if choice == "accept" else "typed"
        if self.blind and not self.seen()[call]:
            how = "blind"
        self.decide(np.array([call]), {"junk": JUNK, "unsure": UNSURE}.get(choice, label), how, request["stamp"])
        self._next(request)

    # A model's labels

    def _offer(self) -> None:
        """Offer the predictions that are confident enough and would be a change, in the queues that are about them."""
        if self.queue in ("unlabelled", "check"):
            labels, rows = self.study.predictions.labels, self.study.predictions.above(self.min_confidence)
            rows = rows[(self.study.reviews.decisions[rows] == "") & (labels[rows] != self.labels[rows])]
            self.offered = (rows, labels[rows])
        self.fill("accept")

    def on_confidence(self, request: Request) -> None:
        """Offer the predictions at or above the confidence in the box. Without one from 0 to 1, there are none."""
        typed = float(request["min_confidence"] or -1)
        self.min_confidence = typed if 0 <= typed <= 1 else np.inf
        self._offer()

    def on_accept(self, request: Request) -> None:
        """Accept the predictions that were offered, as one action."""
        action = self.study.reviews.accept(*self.offered, reviewer=self.reviewer)
        if not action:
            raise CallmapError("There is nothing to accept. Label a few calls of each kind, or lower the confidence.")
        self.saved(action, " Z undoes it; Check tests them.")
        self._next(request)

    def checked(self) -> spreading.BlindCheck | None:
        """Give the result of the blind check so far."""
        try:
            return spreading.blind_check(self.applied, undone=self.study.reviews.undone)
        except NotDefinedError:
            return None

    def redraw(self, request: Request, calls: list[int]) -> None:
        """Go on with the queue, or return to the one call that an undo was about."""
        self._next(request, calls[0] if len(calls) == 1 else None)
