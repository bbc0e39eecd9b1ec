"""Every setting of a study, with its default, its unit and its limits."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    field_validator,
    model_validator,
)

from callmap.text import nfc
from helpers.errors import CallmapError

MIN_CALLS = 10
MAX_CALLS = 1_000_000
MAX_CALL_S = 60.0
MIN_RATE_HZ, MAX_RATE_HZ = 1_000, 1_000_000

PAPER: dict[str, Any] = {
    "channel": 1,
    "window_s": 0.03,
    "hop_s": 0.00375,
    "fmin_hz": 0.0,
    "n_bands": 40,
    "distance": "pad",
}

PATH_SETTINGS = ("features_file", "recordings_table", "recording", "more_calls", "more_audio", "listed_calls")

DISTANCES = ("outline", "adapted", "pad", "stretch", "shift", "dtw", "features")

# The settings that only some distances read.
_OF_PICTURES = tuple(name for name in DISTANCES if name != "features")
READ_UNDER = {
    "dtw_band": ("dtw",),
    "stretch_frames": ("outline", "adapted", "stretch"),
    "duration_weight": ("outline", "adapted"),
    "scale_features": ("features",),
    "decibels": _OF_PICTURES,
    "subtract_median": _OF_PICTURES,
    "clip": _OF_PICTURES,
}

Positive = Annotated[float, Field(gt=0)]
Distance = Annotated[str, GetPydanticSchema(lambda _, schema_of: schema_of(Literal[*DISTANCES]))]


def _split_at_commas(value: Any) -> Any:
    return [part.strip(" \"'") for part in value.strip("[]").split(",")] if isinstance(value, str) else value


def _split_pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [[side.strip() for side in pair.rsplit("=", 1)] for pair in value.split(",") if pair.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("Write label=value, with commas between labels")
    return dict(pairs)


Words = Annotated[str, AfterValidator(nfc)]  # to be compared with labels or cells
ByLabel = Annotated[dict[Words, str], BeforeValidator(_split_pairs)]


class Group(BaseModel):
    """Settings that one step depends on. A step's cache key is a hash of its whole group."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class LayoutSettings(Group):
    """How one source lists its calls. They say nothing about another source."""

    filename_column: str | None = None
    label_column: str | None = None
    individual_column: str | None = None
    onset_column: str | None = None
    offset_column: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    tier: str | None = None
    recording: str | None = None
    name_pattern: str | None = None
    label_folder: int | None = Field(default=None, ge=0)
    individual_folder: int | None = Field(default=None, ge=1)
    recordings_table: str | None = None
    scope_labels: bool = False
    keep_rows: Words | None = None
    more_calls: str | None = None
    more_audio: str | None = None
    listed_calls: str | None = None


class ReadingSettings(Group):
    """How calls are read, from a study's own source and from any that is projected onto it."""

    missing: Annotated[tuple[Words, ...], BeforeValidator(_split_at_commas)] = ("", "NA", "unknown")
    channel: int | None = Field(default=None, ge=1)
    time_expansion: float = Field(default=1.0, ge=1, le=100)
    long_clips: bool = False
    synthetic_calls: int = Field(default=1500, ge=MIN_CALLS, le=MAX_CALLS)


READING = (*LayoutSettings.model_fields, *ReadingSettings.model_fields)


class SpectrogramSettings(Group):
    """From samples to spectrograms."""

    preset: Literal["auto", "paper"] = "auto"
    window_s: Positive | None = None
    hop_s: Positive | None = None
    fmin_hz: float | None = Field(default=None, ge=0)
    fmax_hz: Positive | None = None
    n_bands: int | None = Field(default=None, ge=2, le=512)
    scale: Literal["mel", "linear"] = "mel"
    floor_db: Positive = 80.0
    bandpass_hz: Annotated[tuple[Positive, Positive] | None, BeforeValidator(_split_at_commas)] = None


class FeatureSettings(Group):
    """From samples to acoustic features, within the spectrograms' band."""

    f0_min_hz: Positive | None = None
    f0_max_hz: Positive | None = None


class DistanceSettings(Group):
    """From spectrograms or features to a space of calls."""

    decibels: bool = True
    subtract_median: bool = False
    zscore: bool = True
    clip: bool = False
    distance: Distance = "outline"
    metric: Literal["euclidean", "cosine", "correlation", "manhattan"] = "euclidean"
    stretch_frames: int = Field(default=32, ge=2, le=512)
    duration_weight: float = Field(default=0.5, ge=0, le=100)
    dtw_band: float = Field(default=0.15, gt=0, le=1)
    features_file: str | None = None
    scale_features: bool | None = None
    search: Literal["auto", "exact", "approximate"] = "auto"


class MapSettings(Group):
    """From a space to a map."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    n_neighbors: int = Field(default=15, ge=2, le=500)
    min_dist: float = Field(default=0.0, ge=0, le=1)


class AnalysisSettings(Group):
    """What is asked of a space and its map."""

    k: int = Field(default=5, ge=1, le=500)
    n_types: int | None = Field(default=None, ge=1)
    min_cluster_size: int | None = Field(default=None, ge=2)
    group_column: str | None = None
    min_confidence: float = Field(default=0.0, ge=0, le=1)
    bout_gap_s: Positive | None = None


class FigureSettings(Group):
    """How labels appear in every figure and page."""

    colours: ByLabel | None = None
    display_names: ByLabel | None = None

    @field_validator("colours")
    @classmethod
    def _check_colours(cls, colours: dict[str, str] | None) -> dict[str, str] | None:
        for label, colour in (colours or {}).items():
            from matplotlib.colors import is_color_like, to_rgba

            if not is_color_like(colour) or not to_rgba(colour)[3]:
                raise ValueError(f"{colour!r}, for {label!r}, is no colour. Give a name such as teal, or #0072b2")
        return colours


# Pydantic lists the last base's fields first, so settings.toml reads in the order of the steps.
class Settings(
    FigureSettings,
    AnalysisSettings,
    MapSettings,
    DistanceSettings,
    FeatureSettings,
    SpectrogramSettings,
    ReadingSettings,
    LayoutSettings,
):
    """What a study is computed with. `None` means "work it out from the data". See docs/settings.md.

    Examples
    --------
    >>> Settings(preset="paper", n_bands="20").window_s
    0.03
    """

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: dict[str, Any]) -> dict[str, Any]:
        return implied_by(values.get("preset"), values.get("features_file")) | values

    def values_in(self, *groups: type[Group]) -> dict[str, Any]:
        """Give the values of the settings in some groups, by name."""
        return self.model_dump(include={name for group in groups for name in group.model_fields})

    def without_effect(self) -> list[str]:
        """Give a sentence for each changed setting that the distance does not read."""
        return [
            f"{name}={getattr(self, name)} has no effect under distance={self.distance}, only under {', '.join(under)}."
            for name, under in READ_UNDER.items()
            if self.distance not in under and getattr(self, name) != Settings.model_fields[name].default
        ]

    def blanked(self, values: list[str]) -> np.ndarray:
        """Give labels or callers as an array of the same length, with "" for each that is one of `missing`."""

        def folded(text: str) -> str:
            return text.casefold() if len(text) > 2 else text  # `na` may well be a syllable

        marks = set(map(folded, self.missing))
        blank = {value for value in set(values) if folded(value) in marks}
        return np.array(["" if value in blank else value for value in values], dtype=object)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Check settings given by name, as values or as text, with errors that are meant for users."""
        check_names(values)
        if values.get("features_file") and (distance := values.get("distance", "features")) != "features":
            raise CallmapError(f"A features_file has no use under distance={distance}. Set distance=features.")
        try:
            return cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            why = problem["msg"].removeprefix("Value error, ")
            raise CallmapError(f"The setting {name}={values[name]!r} is impossible. {why}.") from None


def implied_by(preset: Any, features_file: Any) -> dict[str, Any]:
    """Give the settings that these two bring with them, unless the user says otherwise."""
    return (PAPER if preset == "paper" else {}) | ({"distance": "features"} if features_file else {})


def check_names(names: Iterable[str]) -> None:
    """Refuse a name that is no setting, and suggest those that are near it."""
    known = list(Settings.model_fields)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=3, cutoff=0.5)
            hint = f"Did you mean {' or '.join(close)}?" if close else f"Choose from: {', '.join(known)}."
            raise CallmapError(f"There is no setting called {name!r}. {hint}")


def overridden(earlier: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Apply `changes` to `earlier` settings, dropping those that they contradict. `None` restores a default."""
    dropped = set(changes)
    if changes.get("preset") == "paper" and earlier.get("preset") != "paper":
        dropped |= {*PAPER, "features_file"}
    if changes.get("distance", "features") != "features" and not changes.get("features_file"):
        dropped.add("features_file")
    if changes.get("features_file"):
        dropped.add("distance")
    layout = changes.keys() & LayoutSettings.model_fields.keys() - {"more_calls", "more_audio"}
    if any(changes[name] != earlier.get(name) for name in layout):
        dropped.add("listed_calls")
    kept = {name: value for name, value in earlier.items() if name not in dropped}
    return kept | {name: value for name, value in changes.items() if value is not None}
