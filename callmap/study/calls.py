"""From a source to the calls that can be analysed, and the reason for each row that cannot."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from callmap.errors import LongRecordingsError
from callmap.input import examples, sources
from callmap.input.audio import TOO_LONG, Clips, Measurement, Span, measure_calls
from callmap.input.headers import COLUMNS
from callmap.input.skipped import skipped_table
from callmap.input.sound_files import stamp
from callmap.representation.store import digest
from callmap.settings import MIN_CALLS, Settings
from callmap.study.cache import Cache
from callmap.study.folder import Source
from callmap.text import counted, quote_list
from helpers.errors import CallmapError

LONG_CLIP_S = 5.0
NOT_IN_SUBSET = "not in this subset"


@dataclass(frozen=True, kw_only=True)
class CallSet(sources.Source):
    """Every row of a source, measured. A row is a call when its `problem` is empty."""

    time_expansion: float | dict[str, float]  # the setting, or else the slowed files' own, by name
    files_key: str  # changes whenever one of the audio files does
    backgrounds: dict[str, tuple[int, int]]  # the size and date of each file that holds more than one call's sound

    @cached_property
    def calls(self) -> pd.DataFrame:
        """The rows that can be analysed, numbered from 0."""
        return self.rows[self.rows["problem"] == ""].drop(columns="problem").reset_index(drop=True)

    @cached_property
    def order(self) -> np.ndarray:
        """The calls in the order of their hashes, so that a sample depends neither on the rows' order nor on labels."""
        return np.argsort(
            np.array((self.calls["samples_hash"] + self.calls["id"]).tolist(), dtype=bytes), kind="stable"
        )

    @cached_property
    def sound_key(self) -> str:
        """A hash of all that the calls' sound depends on. It stays the same when a folder is moved or relabelled."""
        numbers = self.calls[["onset_s", "duration_s", "sample_rate_hz"]].to_numpy()
        boxes = self.calls.filter(items=["low_hz", "high_hz"]).to_numpy(float)
        # The background around a call counts too, and is in no hash.
        files = self.calls["filename"].unique().tolist() if self.backgrounds else []
        return digest([self.calls["samples_hash"], numbers, boxes, [self.backgrounds.get(name) for name in files]])

    @property
    def skipped(self) -> pd.DataFrame:
        """The rows that cannot be analysed: `filename`, `reason`, `onset_s` and `offset_s`."""
        unusable = ~self.rows["problem"].isin(["", NOT_IN_SUBSET])
        skipped = self.rows.loc[unusable, ["filename", "problem", "onset_s", "offset_s"]]
        skipped = skipped.rename(columns={"problem": "reason"}).reset_index(drop=True)
        return pd.concat([skipped, skipped_table(self.unsearched)], ignore_index=True) if self.unsearched else skipped

    def clips(self, calls: pd.DataFrame) -> Clips:
        """Give access to the audio of some of the calls."""
        return Clips(calls, self.audio_folder, self.time_expansion)

    def covering(self, fmax_hz: float) -> Self:
        """Skip the calls whose sample rate is too low for a band that reaches `fmax_hz`."""
        low = (self.rows["problem"] == "") & (self.rows["sample_rate_hz"] < 2 * fmax_hz)
        if not low.any():
            return self
        rows = self.rows.copy()
        rows.loc[low, "problem"] = [
            f"sample rate too low: {rate:g} Hz cannot cover the study's band, which reaches {fmax_hz:g} Hz"
            for rate in rows.loc[low, "sample_rate_hz"]
        ]
        return replace(self, rows=rows)

    def require(self, least: int = MIN_CALLS) -> Self:
        """Refuse too few calls, and say where the others went."""
        if (count := int((self.rows["problem"] == "").sum())) < least:
            why = f" Skipped: {count_reasons(self.skipped, details=True)}." if len(self.skipped) else ""
            too_long = (self.rows["problem"] == TOO_LONG).any()
            kind = LongRecordingsError if too_long else CallmapError
            raise kind(f"Only {count} usable calls were found, and at least {least} are needed.{why}")
        return self


def count_reasons(skipped: pd.DataFrame, *, details: bool = False) -> str:
    """Sum up a table of skipped rows in a phrase; with `details`, each kind of reason comes with an example."""
    kinds = skipped.groupby(skipped["reason"].str.partition(":")[0], sort=False)
    parts = [
        f"{len(rows):,} {kind}" + (f" ({rows['filename'].iloc[0]}: {rows['reason'].iloc[0]})" if details else "")
        for kind, rows in kinds
    ]
    return "; ".join(parts[:8]) + ("; and more" if len(parts) > 8 else "")


def call_id(filename: str, onset_s: float, offset_s: float, channel: int) -> str:
    """Hash what makes a call that call. Stored reviews rely on this never changing."""
    return "c" + hashlib.sha256(f"{filename}|{onset_s:.6f}|{offset_s:.6f}|{channel}".encode()).hexdigest()[:16]


def read_source(source: Source, audio: Path | None, settings: Settings) -> sources.Source:
    """List the calls of an example or a path."""
    if isinstance(source, str):
        source = examples.example_table(source, synthetic_calls=settings.synthetic_calls)
    return sources.read_source(source, settings, audio=audio)


def load_calls(
    source: Source, audio: Path | None, settings: Settings, cache: Callable[[], Cache] | None = None
) -> CallSet:
    """Read a source and check its audio."""
    return measured_calls(read_source(source, audio, settings), settings, cache)


def measured_calls(read: sources.Source, settings: Settings, cache: Callable[[], Cache] | None = None) -> CallSet:
    """Check the audio of a source's rows.

    A study passes its `cache`. Without one the calls are new ones to project: each is measured as if it were alone.
    """
    rows = read.rows.reset_index(drop=True)
    rows["channel"] = rows["channel"].where(rows["channel"] > 0, settings.channel or 0)
    usable = rows.loc[rows["problem"] == "", ["filename", *Span._fields]]

    def measure() -> list[Measurement]:
        return measure_calls(usable, read.audio_folder, time_expansion=settings.time_expansion, each_alone=not cache)

    stamps = {name: stamp(f"{read.audio_folder}/{name}") for name in usable["filename"].unique().tolist()}
    spans = usable[list(Span._fields)].to_numpy(float)
    key = digest([str(read.audio_folder), usable["filename"], spans, [*stamps.values()], settings.time_expansion])
    found = cache().json("audio", key, measure) if cache else measure()
    measured = pd.DataFrame(found, index=usable.index, columns=Measurement._fields)
    measured = measured.reindex(rows.index).fillna(Measurement()._asdict())

    good = (rows["problem"] == "") & (measured["problem"] == "")
    tagged = measured["tagged_expansion"].astype(float)
    rate = measured["rate_hz"].astype(float) * (tagged if settings.time_expansion == 1 else settings.time_expansion)
    table = pd.DataFrame(
        {
            "filename": rows["filename"],
            **{name: measured[name].where(good, rows[name]).astype(float) for name in ("onset_s", "offset_s")},
            "channel": measured["channel"].astype(int),
            "duration_s": measured["n_samples"].astype(float) / rate,
            **rows[["label", "individual"]],
            "sample_rate_hz": rate.astype(int) if (rate % 1 == 0).all() else rate,
            **measured[["clipped", "samples_hash", "other_hashes"]],
            **rows[["low_hz", "high_hz"]].dropna(axis=1, how="all"),
            **rows.drop(columns=list(COLUMNS)),
            "problem": rows["problem"].where(rows["problem"] != "", measured["problem"]),
        }
    )
    fields = (table[name].tolist() for name in ("filename", "onset_s", "offset_s", "channel"))
    table.insert(0, "id", pd.array(list(map(call_id, *fields)), dtype="str"))
    _skip_repeats(table)

    whole = table.loc[good & rows["onset_s"].isna() & rows["offset_s"].isna(), "duration_s"]
    if cache and len(whole) > good.sum() / 2 and whole.median() > LONG_CLIP_S and not settings.long_clips:
        lasting = f"These files last {whole.median():.0f} s (median)"
        problem = f"{lasting}, so they look like recordings rather than single calls."
        raise LongRecordingsError(" ".join([problem, *read.notes]))
    slowed = dict(zip(rows.loc[tagged != 1, "filename"], tagged[tagged != 1], strict=True))
    expansion = slowed if slowed and settings.time_expansion == 1 else settings.time_expansion
    notes = [*read.notes, *_channel_notes(table), *_expansion_notes(slowed, settings.time_expansion)]
    if cut := rows.loc[measured["cut_short"].astype(bool), "filename"].unique().tolist():
        notes.append(f"Cut short, so only the calls before the cut were used: {quote_list(cut)}.")
    surrounded = rows.loc[measured["surrounded"].astype(bool), "filename"].unique().tolist()
    backgrounds = {name: (stamps[name][0], stamps[name][1] // 10**9) for name in surrounded}
    of_source = vars(replace(read, rows=table, notes=notes))
    return CallSet(**of_source, time_expansion=expansion, files_key=key, backgrounds=backgrounds)


def _channel_notes(rows: pd.DataFrame) -> Iterator[str]:
    chosen = rows.loc[(rows["problem"] == "") & (rows["other_hashes"] != ""), "channel"].value_counts().sort_index()
    if len(chosen):
        parts = [f"channel {channel} for {counted(count, 'call')}" for channel, count in chosen.items()]
        yield (
            f"Where a recording has several channels, the one that holds its calls best was used: {', '.join(parts)}. "
            "The channel setting chooses one for all."
        )


def _expansion_notes(slowed: dict[str, float], setting: float) -> Iterator[str]:
    for factor, count in sorted(Counter(slowed.values()).items()):
        tagged = f"GUANO metadata give a time expansion of {factor:g} for {counted(count, 'recording')}"
        if setting == 1:
            yield f"{tagged}, so durations and frequencies are the animal's own. Onsets and offsets are the file's."
        elif factor != setting:
            yield f"{tagged}, but time_expansion={setting:g} was used, as it was set."


def _skip_repeats(table: pd.DataFrame) -> None:
    """Keep one row for a call listed twice alike. Under two labels or in two bands, both stay."""
    calls = table.loc[table["problem"] == ""].reindex(columns=["id", "label", "low_hz", "high_hz"])
    repeated = calls.duplicated()
    table.loc[calls.index[repeated], "problem"] = "repeated row: an earlier one has the same file, span and label"
    calls = calls[~repeated]
    doubles = calls[calls.duplicated("id", keep=False)]
    # Their ids must differ, and must not depend on the order of the rows.
    names = doubles["label"].astype(object)
    in_bands = doubles.duplicated(["id", "label"], keep=False)
    names[in_bands] = [f"{label}|{low}|{high}" for _, label, low, high in doubles[in_bands].to_numpy().tolist()]
    suffixes = [hashlib.sha256(name.encode()).hexdigest()[:4] for name in names]
    table.loc[doubles.index, "id"] = doubles["id"] + "-" + np.array(suffixes, dtype=object)
