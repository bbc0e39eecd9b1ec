"""What follows what within bouts, and whether that order is more than chance. See docs/sequences.md."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from helpers.errors import NotDefinedError
from helpers.labels import encode
from helpers.shuffling import combine, excess_p, largest_p

FEWEST_PAIRS = 20
MAX_TYPES = 150
MAX_ORDER = 3
FOLDS = 10
LEAST_GAIN_BITS = 0.01  # that earns a model one more order
LONGEST_PHRASE = 12
SHUFFLED_TOGETHER = 6  # successive calls; shuffling a whole long bout would take a slow drift for an order
SMOOTHING = 4.0 ** np.arange(-2, 5)  # the weights, in observations, with which a model may lean on the order below


def _entropy(values: np.ndarray) -> float:
    """Estimate entropy in bits, with Miller and Madow's correction for small samples."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log2(shares) + (len(shares) - 1) / (2 * len(values) * np.log(2)))


def _count_among(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.bincount(values[among], minlength=values.max() + 1)[values]


def _bracketed(word: str, taken: list[str]) -> str:
    """Put a word in as many brackets as set it apart from every label."""
    return _bracketed(f"({word})", taken) if f"({word})" in taken else f"({word})"


@dataclass(frozen=True, repr=False)
class Order:
    """How well earlier calls foretell the next.

    Attributes
    ----------
    p : float
        How often shuffles among nearby calls of a bout lower the entropy as far, given one earlier call or two.
    best : int
        The lowest order of Markov model, from 1, that predicts left-out bouts about as well as any; 0 if `p` > 0.05.
    entropy : DataFrame
        By the number of earlier calls that are known, 0 to 2: `bits`, the `shuffled` mean, the `low` and `high` of
        95% of the shuffles, and `p`.
    prediction : DataFrame
        By order, 0 to 3: the surprise of left-out calls in `bits`, and the standard `error` of its gap from the least.
    common : DataFrame
        Each observed `from_label` and `to_label`: `count`, `expected` in shuffles, and `p`, allowing for all pairs.
    shuffles : int
    """

    p: float
    best: int
    entropy: pd.DataFrame
    prediction: pd.DataFrame
    common: pd.DataFrame
    shuffles: int

    def __repr__(self) -> str:
        return f"<Order: p = {self.p:.2g} against shuffles; Markov order {self.best}>"


class Chain:
    """The bouts of one caller, or of several pooled. Each result is computed when first asked for.

    Parameters
    ----------
    events : DataFrame
        In order, with `label` ("" breaks the chain) and `bout`; for timing and phrases, as in `Bouts`.
    shuffles, seed : int
        For `order`.

    Examples
    --------
    >>> Chain(pd.DataFrame({"label": list("abab") + ["", "b"], "bout": 0})).counts.loc["a", "b"].item()
    2
    """

    def __init__(self, events: pd.DataFrame, *, shuffles: int = 999, seed: int = 0) -> None:
        self.events, self.shuffles, self.seed = events.reset_index(drop=True), shuffles, seed
        self.names, self._codes = encode(events["label"])
        self.start, self.end = _bracketed("start", self.names), _bracketed("end", self.names)
        self._bouts = pd.factorize(events["bout"])[0]
        self._starts = np.diff(self._bouts, prepend=-1) != 0
        self._ends = np.roll(self._starts, -1)
        follows = ~self._starts & (self._codes >= 0) & (np.roll(self._codes, 1) >= 0)
        places = np.arange(len(events))
        self._known = places - np.maximum.accumulate(np.where(follows, 0, places))  # unbroken calls before each
        self.n_pairs = int(follows.sum())

    def __repr__(self) -> str:
        return f"<Chain: {self.n_pairs:,} transitions among {len(self.names)} types in {self._starts.sum():,} bouts>"

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row per transition, under the place of its second call in `events`: `from_label`, `to_label`, `gap_s`."""
        later = self.events.reindex(columns=["label", "gap_s"]).rename(columns={"label": "to_label"})
        later.insert(0, "from_label", self.events["label"].shift())
        return later[self._known > 0]

    @cached_property
    def counts(self) -> pd.DataFrame:
        """How often the type of each row is followed by the type of each column, shape (types, types)."""
        size = len(self.names)
        counts = np.bincount(self._phrase_codes(self._codes, 1), minlength=size**2).reshape(size, size)
        return pd.DataFrame(counts, pd.Index(self.names, name="from_label"), pd.Index(self.names, name="to_label"))

    @property
    def probabilities(self) -> pd.DataFrame:
        """`counts` as shares of each row: what comes next, if the bout goes on."""
        return self.counts.div(self.counts.sum(axis=1), axis=0)

    @cached_property
    def types(self) -> pd.DataFrame:
        """By type: its number of `calls`, and how many of them are the `first` or the `last` of a bout."""
        table = pd.DataFrame({"calls": 1, "first": self._starts, "last": self._ends})
        return table.groupby(self.events["label"]).sum().loc[self.names]

    @property
    def steps(self) -> pd.DataFrame:
        """`probabilities` with a first row "(start)" and a last column "(end)", which takes its share of each row."""
        ending = self.types["last"] / self.types["calls"]
        steps = self.probabilities.fillna(0).mul(1 - ending, axis=0).assign(**{self.end: ending})
        starting = (self.types["first"] / self.types["first"].sum()).to_frame(self.start).T
        return pd.concat([starting, steps]).fillna(0)

    @property
    def gaps(self) -> pd.DataFrame:
        """By transition, commonest first: its `count`, and the median and quartiles of its silence in seconds."""
        gaps = self.pairs.groupby(["from_label", "to_label"])["gap_s"]
        columns = {"count": gaps.size(), "lower_s": gaps.quantile(0.25), "median_s": gaps.median()}
        table = pd.DataFrame(columns).assign(upper_s=gaps.quantile(0.75))
        return table.sort_values("count", ascending=False, kind="stable")

    @property
    def runs(self) -> pd.DataFrame:
        """The `count` of each `label` and `length` of run. Runs that touch a break are left out: they may be longer."""
        first = np.flatnonzero(self._starts | (self._codes != np.roll(self._codes, 1)))
        last = np.append(first[1:], len(self._codes)) - 1
        has_start = self._starts[first] | (self._known[first] > 0)
        has_end = self._ends[last] | (np.roll(self._known, -1)[last] > 0)
        runs = pd.DataFrame({"label": self.events["label"].to_numpy()[first], "length": last - first + 1})
        return runs[has_start & has_end & (self._codes[first] >= 0)].value_counts().sort_index().reset_index()

    def phrases(self, most: int = 8) -> pd.DataFrame:
        """List the `most` commonest phrases of 3 to 12 calls and several types, less those that others cover.

        Returns
        -------
        DataFrame
            `phrase` (a tuple of labels), `count`, and `calls`, the rows of an instance of middling duration.
        """
        # Number the phrases of each length by the call that they end on; -1 where the chain is too short.
        numbers = [self._codes]
        for earlier in range(1, LONGEST_PHRASE):
            longer = pd.Series(np.roll(numbers[-1], 1) * len(self.names) + self._codes)
            numbers.append(pd.factorize(longer.where(self._known >= earlier))[0])
        counts = [np.where(number >= 0, np.bincount(number + 1)[number + 1], 0) for number in numbers]
        counts.append(np.zeros_like(self._codes))
        changes = np.cumsum(self._codes != np.roll(self._codes, 1))
        found = []
        for earlier in range(2, LONGEST_PHRASE):
            extended = np.maximum(counts[earlier + 1], np.roll(counts[earlier + 1], -1))
            table = pd.DataFrame({"count": counts[earlier], "extended": extended, "earlier": earlier})
            table = table.assign(number=numbers[earlier])[changes > np.roll(changes, earlier)]
            table = table.groupby("number", as_index=False).max()
            found.append(table[(table["count"] > 1) & (table["extended"] < 0.75 * table["count"])])
        rows: list[tuple[Any, ...]] = []
        covered = np.zeros(len(self._codes), bool)
        onsets_s, offsets_s = self.events[["onset_s", "offset_s"]].to_numpy().T
        for best in pd.concat(found).nlargest(20 * most, ["count", "earlier"]).itertuples():
            ends = np.flatnonzero(numbers[best.earlier] == best.number)
            places = ends[:, None] - np.arange(best.earlier + 1)
            if len(rows) == most or covered[places].mean() > 0.8:  # such as the same song, begun one call later
                continue
            covered[places] = True
            durations = offsets_s[ends] - onsets_s[ends - best.earlier]
            end = ends[np.argsort(durations)[len(ends) // 2]]
            instance = self.events.iloc[end - best.earlier : end + 1]
            rows.append((tuple(instance["label"]), len(ends), instance["call"].tolist()))
        return pd.DataFrame(rows, columns=["phrase", "count", "calls"])

    def _phrase_codes(self, codes: np.ndarray, earlier: int) -> np.ndarray:
        """Write each call that has `earlier` unbroken ones before it, and those, as the digits of one number."""
        places = np.flatnonzero((self._known >= earlier) & (self._codes >= 0))
        return sum(codes[places - back] * len(self.names) ** back for back in range(earlier + 1))  # type: ignore[return-value]

    def _entropy_given(self, codes: np.ndarray, earlier: int) -> float:
        phrases = self._phrase_codes(codes, earlier)
        return _entropy(phrases) - _entropy(phrases // len(self.names)) if len(phrases) else np.nan

    def _predict(self) -> pd.DataFrame:
        """Score Markov models on left-out bouts. Each leans on the order below as far as predicts best."""
        places, size = np.flatnonzero(self._codes >= 0), len(self.names)
        codes, known, units = self._codes[places], self._known[places], self._bouts[places]
        if len(set(units)) < FOLDS:  # too few bouts: leave out stretches instead
            units = np.arange(len(places)) * FOLDS // len(places)
        units = pd.factorize(units)[0]
        folds = np.random.default_rng(self.seed).permutation(units.max() + 1)[units] % FOLDS
        left_out = folds, np.arange(len(codes))
        before_chain = np.where(self._starts[places - known], size, size + 1)  # the bout's start, or a break
        context, chances, bits = np.zeros_like(codes), np.full((FOLDS, len(codes)), 1 / size), []
        for order in range(MAX_ORDER + 1):
            if order:
                earliest = np.where(known >= order, np.roll(codes, order), before_chain)
                context = pd.factorize(context * (size + 2) + earliest)[0]
            outcome = pd.factorize(context * size + codes)[0]
            hits, tries = (np.array([_count_among(of, folds != n) for n in range(FOLDS)]) for of in (outcome, context))
            models = ((hits + weight * chances) / (tries + weight) for weight in SMOOTHING)
            chances = max(models, key=lambda model: np.log2(model[left_out]).sum())
            bits.append(-np.log2(chances[left_out]))
        means = np.mean(bits, axis=1)
        gaps = [each - bits[means.argmin()] for each in bits]
        errors = [np.linalg.norm(np.bincount(units, gap - gap.mean())) / len(gap) for gap in gaps]
        return pd.DataFrame({"bits": means, "error": errors}).rename_axis("order")

    @cached_property
    def order(self) -> Order:
        """Test the order against shuffles among nearby calls of each bout, and choose a Markov model."""
        size = len(self.names)
        if self.n_pairs < FEWEST_PAIRS or not 2 <= size <= MAX_TYPES:
            raise NotDefinedError(
                f"A test of order needs {FEWEST_PAIRS} transitions among 2 to {MAX_TYPES} types, "
                f"and there are {self.n_pairs:,} among {size:,}."
            )
        rng, codes = np.random.default_rng(self.seed), self._codes.copy()
        places = np.flatnonzero(codes >= 0)  # breaks stay where they are
        bouts = pd.Series(places).groupby(self._bouts[places])
        sizes = bouts.transform("size")
        stretches = combine(self._bouts[places], bouts.cumcount() * np.ceil(sizes / SHUFFLED_TOGETHER) // sizes)
        counts, bits = np.empty((1 + self.shuffles, size**2), np.int32), np.empty((1 + self.shuffles, 3))
        bits[:, 0] = _entropy(codes[places])
        for turn in range(len(bits)):
            counts[turn] = np.bincount(self._phrase_codes(codes, 1), minlength=size**2)
            bits[turn, 1:] = self._entropy_given(codes, 1), self._entropy_given(codes, 2)
            codes[places] = codes[places[np.argsort(stretches + rng.random(len(places)))]]

        drops = np.nan_to_num((bits.mean(axis=0) - bits) / (bits.std(axis=0) + 1e-9))[:, 1:].round(4)
        low, high = np.quantile(bits[1:], [0.025, 0.975], axis=0)
        entropy = pd.DataFrame({"bits": bits[0], "shuffled": bits[1:].mean(axis=0), "low": low, "high": high})
        entropy["p"] = pd.Series((drops >= drops[0]).mean(axis=0), index=[1, 2])
        common = self.counts.stack().to_frame("count").assign(expected=counts[1:].mean(axis=0), p=excess_p(counts))
        common = common[common["count"] > 0].sort_values(["p", "count"], ascending=[True, False]).reset_index()
        prediction = self._predict()
        surprise, p = prediction["bits"][1:], float(largest_p(drops).min())
        is_as_good = surprise - surprise.min() <= np.maximum(prediction["error"][1:], LEAST_GAIN_BITS)
        best = int(is_as_good.idxmax()) if p <= 0.05 else 0
        return Order(p, best, entropy.rename_axis("earlier"), prediction, common, self.shuffles)
