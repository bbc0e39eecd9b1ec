"""What the decisions in reviews.csv mean for a study's calls, and making new ones. See docs/decisions.md."""

import getpass
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from callmap.input.authorship import carried
from callmap.settings import Settings
from callmap.study import migration
from callmap.study.calls import CallSet
from callmap.study.matching import Matcher
from callmap.study.review_file import ACTION, CALL_FIELDS, FIELDS, GuardedFile, as_written, exact_cell, one_line
from callmap.text import nfc, quote_list
from helpers.errors import CallmapError

DECISIONS = ("keep", "relabel", "unsure", "not_a_call")
AMENDMENTS = ("undo", "redo", "drop")
WAYS = ("suggestion", "lasso", "blind", "typed")
MODEL = "model"
RENAMED = "renamed"  # a `how`: the label got another name, and nobody judged the call


class CallChangedError(CallmapError):
    """A call is no longer as the reviewer saw it. Facts: `calls`, their rows, and `labels`, as now."""

    cure = "Look at it again, then decide."


class Reviews:
    """The decisions in reviews.csv, and what they mean for a study's calls, as of the last `refresh`.

    Every method that decides saves one action, whole or not at all, and returns its id for `undo`.

    Attributes
    ----------
    labels : (calls,) text
        Each call's label after review; "" for none.
    labelled_by : (calls,) text
        "source", "person", "model", or "" for a call with no label.
    decisions : (calls,) text
        A person's latest decision: "keep", "relabel", "unsure", "not_a_call", or "" for none.
    not_a_call : (calls,) bool
        Marked as junk. These have no label.
    earlier : (calls,) text
        What a new decision would replace: one of `decisions`, "blind" for a blind answer, "source" for the source's
        label, or "" where there is nothing or only a model's label.
    stamps : (calls,) text
        The id of a person's latest action on each call, or "". `decide` takes them, to notice another window's.
    revision : int
        Rises whenever any of those may have changed.
    """

    def __init__(self, path: Path, call_set: CallSet, settings: Settings) -> None:
        self.path, self._calls, self._settings, self.revision = path, call_set.calls, settings, 0
        self._file, self._matcher = GuardedFile(path), Matcher(call_set, path.parent)
        self._audio_folder = call_set.audio_folder
        # A source that callmap wrote brings people's decisions and a model's labels of its own.
        self._carried = {name: cells.to_numpy(object) for name, cells in carried(self._calls).items()}
        is_junk, authors = self._carried["not_a_call"] != "", self._carried["labelled_by"]
        self._carried["decision"] = np.select([is_junk, authors == "person"], ["not_a_call", "relabel"], "")
        self._source_labels = np.where(is_junk | (authors == MODEL), "", self._carried["label"])
        self._spelled = {one_line(label): label for label in set(self._source_labels)}
        self._rows = pd.DataFrame()
        self.refresh()

    # Reading

    def refresh(self) -> None:
        """Read the file again, to see decisions made in another window."""
        if self.revision and not self._file.changed():
            return
        new, follows = self._file.read()
        new = self._interpreted(new)
        rows = pd.concat([self._rows, new], ignore_index=True) if follows and len(self._rows) else new
        # A spreadsheet may have sorted the rows, so time says which decision is the latest.
        self._rows = rows if rows["when"].is_monotonic_increasing else rows.sort_values("when", kind="stable")
        self._settle()
        self.revision += 1

    def _interpreted(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add `when`, the `call` and the label `meant`, and the `reason` if a row cannot be applied."""
        rows = rows.assign(decision=rows["decision"].str.strip().str.lower())
        actions = [action for action in rows["action"].unique() if re.fullmatch(ACTION, action)]
        whole = rows["decision"].isin(DECISIONS + AMENDMENTS) & rows["action"].isin(actions)
        decided = whole & rows["decision"].isin(DECISIONS)
        when = pd.to_datetime(rows["time"], format="mixed", utc=True, errors="coerce").dt.as_unit("us")
        rows = rows.assign(when=when.ffill().fillna(pd.Timestamp(0, tz="UTC")))
        calls, meant = np.full(len(rows), -1), rows["label"].to_numpy(copy=True)
        reasons = np.where(whole, "", "the row is incomplete").astype(object)
        if decided.any():
            today = migration.upgraded_decisions(rows[decided], self._calls, self._audio_folder, self.path.parent)
            rows.loc[decided, "when"] = today["when"]
            found, doubts = self._matcher.match(today)
            sources = np.append(self._source_labels, [None])[found]
            texts = (today[name].tolist() for name in ("label", "original_label", "exact"))
            meant[decided], objections = zip(*map(cache(self._judge_labels), *texts, sources), strict=True)
            calls[decided] = np.where(pd.isna(meant[decided]), -1, found)
            reasons[decided] = np.where(doubts == "", np.array(objections, dtype=object), doubts)
        return rows.assign(
            call=calls,
            meant=pd.Series(meant, dtype=object),
            reason=pd.Series(reasons, dtype=object),
            usable=reasons == "",
            amends=whole & ~decided,
            by_model=rows["how"] == MODEL,
        )

    def _judge_labels(self, label: str, original: str, exact: str, source: str | None) -> tuple[str | None, str]:
        """Give the label that a row means for a call whose source says `source`, and any reason not to apply it."""
        meant, original = as_written(label, original, exact)
        if meant != label:
            return meant or None, "a spreadsheet has changed the label"
        now = original if source is None else one_line(source)
        if now.casefold() not in (original.casefold(), label.casefold(), ""):
            if now.endswith(f":{original}") or original.endswith(f":{now}"):
                return label, f"it was made {'with' if len(original) > len(now) else 'without'} scope_labels"
            return label, "the label in the source has changed"
        if now != original and label not in self._spelled:  # the source's case changed, and the decision follows
            label = next((other for other in (now, *self._spelled) if other.casefold() == label.casefold()), label)
        return self._spelled.get(label, label), ""

    def _settle(self) -> None:
        """Work out which rows count, and from them each call's label."""
        rows = self._rows
        amendments = rows[rows["amends"]]
        switches = amendments[amendments["decision"] != "drop"].drop_duplicates("undoes", keep="last")
        self._undone = switches.loc[switches["decision"] == "undo", "undoes"].tolist()
        self._counts = ~rows["amends"].to_numpy() & ~rows["action"].isin(self._undone).to_numpy()
        drops = amendments[(amendments["decision"] == "drop") & ~amendments["action"].isin(self._undone)]
        if len(drops):
            suspect = self._counts & rows["action"].isin(drops["undoes"].unique()).to_numpy()
            named = rows.loc[suspect, "action"] + rows.loc[suspect, "id"]
            self._counts[suspect] = ~named.isin(drops["undoes"] + drops["id"])

        usable = self._counts & rows["usable"].to_numpy(bool)
        in_force = rows if usable.all() else rows[usable]
        self._applied = self._shown(in_force)
        in_force = in_force[["call", "meant", "decision", "by_model", "how", "action"]]
        people, models = in_force[~in_force["by_model"]], in_force[in_force["by_model"]]
        labelling, judged = people[people["decision"] != "unsure"], people[people["how"] != RENAMED]
        decided, authors = self._carried["decision"], self._carried["labelled_by"]
        self.stamps = _overlaid(np.full(len(decided), ""), people, people["action"])
        is_free = (self._source_labels == "") & (decided == "") & (self.stamps == "")
        models = models[is_free[models["call"]]]

        labels = np.where(is_free & (authors == MODEL), self._carried["label"], self._source_labels)
        self.labels = _overlaid(_overlaid(labels, models, models["meant"]), labelling, labelling["meant"])
        authors = _overlaid(_overlaid(np.where(authors == "", "source", authors), models, MODEL), labelling, "person")
        self.labelled_by = _frozen(np.where(self.labels == "", "", authors))
        self.not_a_call = _frozen(_overlaid(decided, labelling, labelling["decision"]) == "not_a_call")
        self.decisions = _overlaid(decided, judged, judged["decision"])
        earlier = np.where((decided == "") & (self._source_labels != ""), "source", decided)
        self.earlier = _overlaid(earlier, judged, judged["decision"].mask(judged["how"] == "blind", "blind"))

    @property
    def applied(self) -> pd.DataFrame:
        """The decisions in force, oldest first: the file's columns, and the row of their call in `call`."""
        return self._applied.copy(deep=False)

    @property
    def undone(self) -> pd.DataFrame:
        """Like `applied`, the decisions that `redo` can bring back. The one taken back last comes last."""
        rows = self._rows[self._rows["action"].isin(self._undone) & self._rows["usable"] & ~self._rows["amends"]]
        place = {action: number for number, action in enumerate(self._undone)}
        return self._shown(rows.sort_values("action", key=lambda actions: actions.map(place), kind="stable"))

    def _shown(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(label=rows["meant"])[[*FIELDS, "call"]].reset_index(drop=True)

    @property
    def unapplied(self) -> pd.DataFrame:
        """The decisions that are kept but not used: each with its `reason`, and the `call` that `attach` would take.

        `call` is -1 where there is no likely one. A decision that a later one has replaced is not listed.
        """
        return self._unapplied()[[*FIELDS, "reason", "call"]]

    def _unapplied(self) -> pd.DataFrame:
        rows = self._rows[self._counts & ~self._rows["usable"]]
        if len(rows):
            people = self._rows[self._counts & self._rows["usable"] & ~self._rows["by_model"]]
            people = people[(people["decision"] != "unsure") & (people["how"] != RENAMED)]  # which overrule nothing
            decided = people.groupby("call")["when"].max().reindex(rows["call"]).set_axis(rows.index)
            rows = rows[~(decided > rows["when"])]
        return rows.reset_index(drop=True)

    # Deciding

    def decide(
        self,
        calls: Iterable[int],
        label: str | None = None,
        *,
        unsure: bool = False,
        not_a_call: bool = False,
        seen: str | Sequence[str] | None = None,
        stamps: Sequence[str] | np.ndarray | None = None,
        how: str = "typed",
        reviewer: str = "",
    ) -> str:
        """Record a person's decision on some calls.

        Parameters
        ----------
        calls : rows of `study.calls`
        label : str, optional
            Their new label. Without one, each keeps the label that it has.
        unsure, not_a_call : bool
            Leave them undecided, or mark them as junk, which takes their label away.
        seen : str or (calls,) text, optional
            The label that the reviewer saw on each. If one has changed since, `CallChangedError` is raised.
        stamps : (calls,) text, optional
            Their `stamps` when the reviewer saw them. With these, any decision made or undone since raises it.
        how : {"typed", "suggestion", "lasso", "blind"}
        reviewer : str
            The user's login name by default.
        """
        if how not in WAYS:
            raise CallmapError(f"how={how!r} is not one of {', '.join(WAYS)}.")
        if not isinstance(label, str | None):
            raise CallmapError(f"The label {label!r} is not text. Give one label, in quotes, for all these calls.")
        chosen = rows_of(calls, len(self._calls))
        with self._up_to_date():
            old = self.labels[chosen]
            for now, then in ((old, seen), (self.stamps[chosen], stamps)):
                if then is not None:
                    _refuse_changed(chosen, old, now != np.asarray(then, dtype=object))
            if not_a_call:
                new, decision = np.full(len(chosen), ""), np.full(len(chosen), "not_a_call")
            elif unsure:
                new, decision = old, np.full(len(chosen), "unsure")
            elif label is None:
                new, decision = old, np.where(self.not_a_call[chosen], "not_a_call", "keep")
            else:
                new = self._typed(label, len(chosen))
                decision = np.where(new == old, "keep", "relabel")
            return self._save(self._about(chosen, new, decision=decision, how=how), reviewer)

    def accept(self, calls: Iterable[int], labels: Iterable[str], *, reviewer: str = "") -> str:
        """Give each of `calls` its own label, marked as a model's; "" takes a model's earlier label away.

        Calls that the source has labelled, or that a person has decided on, are left alone. If that leaves nothing
        to change, the id is "".
        """
        chosen, new = rows_of(calls, len(self._calls)), self._settings.blanked([nfc(label) for label in labels])
        if len(new) != len(chosen):
            raise CallmapError(f"There are {len(chosen):,} calls but {len(new):,} labels. Give one for each call.")
        with self._up_to_date():
            free = (self._source_labels[chosen] == "") & (self.decisions[chosen] == "")
            free &= new != self.labels[chosen]
            return self._save(self._about(chosen[free], new[free], decision="relabel", how=MODEL), reviewer)

    def rename(self, old: str, new: str, *, reviewer: str = "") -> str:
        """Give every call labelled `old` the label `new`, which may be in use. A model's labels stay a model's."""
        with self._up_to_date():
            chosen = np.flatnonzero((self.labels == self._typed(old, 1)[0]) & (self.labels != ""))
            if not len(chosen):
                in_use = quote_list(sorted(set(self.labels) - {""}), most=30) or "none"
                raise CallmapError(f"No call has the label {old!r}. The labels are: {in_use}.")
            labels = self._typed(new, len(chosen))
            if labels[0] in ("", self.labels[chosen[0]]):
                raise CallmapError(f"{new!r} is no new name for {old!r}. Give another label.")
            how = np.where(self.labelled_by[chosen] == MODEL, MODEL, RENAMED)
            return self._save(self._about(chosen, labels, decision="relabel", how=how), reviewer)

    def _typed(self, label: str, count: int) -> np.ndarray:
        label = nfc(label)
        return self._settings.blanked([label if label in self._spelled else label.strip()] * count)

    def undo(self, action: str, *, reviewer: str = "") -> None:
        """Take back an action by its id. That is one more row in the file; nothing is erased."""
        self._switch("undo", action, reviewer)

    def redo(self, action: str, *, reviewer: str = "") -> None:
        """Bring back an action that `undo` took back. Decisions made after it still come first."""
        self._switch("redo", action, reviewer)

    def _switch(self, decision: str, action: str, reviewer: str) -> None:
        if not action:  # the id of an action on no calls
            return
        with self._up_to_date():
            if not (self._rows["action"] == action).any():
                raise CallmapError(f"There is no action {action!r} in {self.path}.")
            self._save(pd.DataFrame({"decision": [decision], "undoes": [action]}), reviewer)

    def attach(self, rows: Iterable[int] | None = None, *, reviewer: str = "") -> str:
        """Apply the `unapplied` decisions (all, or these rows of it) that have a likely call, on the user's word."""
        with self._up_to_date():
            old = self._waiting(rows)
            old = old[old["call"] >= 0]
            kept = {name: old[name].to_numpy() for name in ("decision", "how", "reviewer")}
            new = self._about(old["call"].to_numpy(), old["meant"].to_numpy(), **kept)
            # One row a call, the latest, so that the rows of this action have no order to lose.
            new = new.assign(unsure=new["decision"] == "unsure", model=new["how"] == MODEL)
            new = new.drop_duplicates(["id", "unsure", "model"], keep="last")
            return self._save(pd.concat([_dropping(old), new]), reviewer)

    def drop(self, rows: Iterable[int] | None = None, *, reviewer: str = "") -> str:
        """Stop listing the `unapplied` decisions (all, or these rows of it). They stay in the file."""
        with self._up_to_date():
            return self._save(_dropping(self._waiting(rows)), reviewer)

    def _waiting(self, rows: Iterable[int] | None) -> pd.DataFrame:
        return self._unapplied() if rows is None else self._unapplied().iloc[sorted(rows)]

    def _about(self, calls: np.ndarray, labels: np.ndarray, **cells: object) -> pd.DataFrame:
        """Make the rows that give `calls` their `labels`."""
        rows = self._calls.iloc[calls].reindex(columns=list(CALL_FIELDS)).astype(object)
        original, cells["overlaps"] = self._source_labels[calls], self._matcher.overlaps(calls)
        exact = list(map(exact_cell, labels.tolist(), original))
        return rows.assign(original_label=original, old_label=self.labels[calls], label=labels, exact=exact, **cells)

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        with self._file.locked():
            self.refresh()
            yield
        self.refresh()

    def _save(self, rows: pd.DataFrame, reviewer: str) -> str:
        if rows.empty:
            return ""
        when = pd.Timestamp.now("UTC")
        if len(self._rows):  # a new decision is the latest even if this computer's clock is behind
            when = max(when, self._rows["when"].iat[-1] + pd.Timedelta(microseconds=1))
        action = "a" + uuid.uuid4().hex[:12]
        rows = rows.reindex(columns=list(FIELDS)).astype(object).fillna("")
        rows.loc[rows["reviewer"] == "", "reviewer"] = reviewer or getpass.getuser()
        self._file.append(rows.assign(time=when.isoformat(timespec="microseconds"), action=action))
        return action


def rows_of(chosen: Any, count: int) -> np.ndarray:
    """Check a number, numbers or (count,) booleans that choose calls, and give their rows."""
    rows = np.array(list(chosen) if np.iterable(chosen) else [chosen])
    if rows.dtype == bool and len(rows) == count:
        return np.flatnonzero(rows)
    if len(rows) and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= count):
        raise CallmapError(f"Calls are chosen by their rows, 0 to {count - 1}, and not by {quote_list(rows)}.")
    return rows.astype(int)


def _frozen(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False
    return values


def _overlaid(values: np.ndarray, rows: pd.DataFrame, cells: pd.Series | str) -> np.ndarray:
    """Give (calls,) `values` with the cell of each call's last row in their place."""
    last = ~rows["call"].duplicated(keep="last")
    values = values.astype(object)
    values[rows["call"][last]] = cells if isinstance(cells, str) else cells[last]
    return _frozen(values)


def _dropping(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"id": rows["id"], "decision": "drop", "undoes": rows["action"]})


def _refuse_changed(calls: np.ndarray, labels: np.ndarray, changed: np.ndarray) -> None:
    if changed.any():
        first = labels[changed][0]
        what = "This call has" if len(calls) == 1 else f"{changed.sum():,} of these calls have"
        raise CallChangedError(
            f"Nothing was saved. {what} been decided in another window: {repr(first) if first else 'no label'}.",
            calls=calls[changed].tolist(),
            labels=labels[changed].tolist(),
        )
