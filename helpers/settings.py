"""Every setting of a study, with its default, its unit and its limits."""

import difflib
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from helpers.errors import CallmapError

MIN_CALLS = 10
MAX_CALLS = 1_000_000
MAX_CALL_S = 60.0
MIN_RATE_HZ, MAX_RATE_HZ = 1_000, 500_000

PAPER: dict[str, Any] = {
    "channel": 1,
    "window_s": 0.03,
    "hop_s": 0.00375,
    "fmin_hz": 0.0,
    "n_bands": 40,
    "distance": "pad",
}

READING = (
    *("filename_column", "label_column", "individual_column", "onset_column", "offset_column", "encoding", "sheet"),
    *("tier", "recording", "name_pattern", "label_folder", "individual_folder", "recordings_table", "scope_labels"),
    *("missing", "channel", "time_expansion", "long_clips", "synthetic_calls"),
)

Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """What a study is computed with. `None` means "work it out from the data". See docs/settings.md.

    Examples
    --------
    >>> Settings.of(preset="paper", n_bands="20").window_s
    0.03
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    preset: Literal["auto", "paper"] = "auto"
    seed: int = Field(default=0, ge=0, lt=2**31)

    # Reading the source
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
    missing: tuple[str, ...] = ("", "NA", "unknown")
    channel: int | None = Field(default=None, ge=1)
    time_expansion: float = Field(default=1.0, ge=1, le=100)
    long_clips: bool = False
    synthetic_calls: int = Field(default=1500, ge=MIN_CALLS, le=MAX_CALLS)

    # Spectrograms
    window_s: Positive | None = None
    hop_s: Positive | None = None
    fmin_hz: float | None = Field(default=None, ge=0)
    fmax_hz: Positive | None = None
    n_bands: int | None = Field(default=None, ge=2, le=512)
    scale: Literal["mel", "linear"] = "mel"
    floor_db: Positive = 80.0
    bandpass_hz: tuple[Positive, Positive] | None = None

    # Preprocessing and distance
    decibels: bool = True
    subtract_median: bool = False
    zscore: bool = True
    clip: bool = False
    distance: Literal["outline", "pad", "stretch", "shift", "dtw", "features"] = "outline"
    metric: Literal["euclidean", "cosine", "correlation", "manhattan"] = "euclidean"
    stretch_frames: int = Field(default=32, ge=2, le=512)
    duration_weight: float = Field(default=0.5, ge=0, le=100)
    dtw_band: float = Field(default=0.15, gt=0, le=1)
    features_file: str | None = None
    f0_min_hz: Positive | None = None
    f0_max_hz: Positive | None = None
    search: Literal["auto", "exact", "approximate"] = "auto"

    # Map and analyses
    n_neighbors: int = Field(default=15, ge=2, le=500)
    min_dist: float = Field(default=0.0, ge=0, le=1)
    k: int = Field(default=5, ge=1, le=500)
    min_cluster_size: int | None = Field(default=None, ge=2)
    group_column: str | None = None
    min_confidence: float = Field(default=0.0, ge=0, le=1)

    @field_validator("missing", "bandpass_hz", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return [part.strip(" \"'") for part in value.strip("[]").split(",")] if isinstance(value, str) else value

    def blanked(self, values: list[str]) -> np.ndarray:
        """Give labels or callers as an array of the same length, with "" for each that is one of `missing`."""

        def folded(text: str) -> str:
            return text.casefold() if len(text) > 2 else text  # `na` may well be a syllable

        marks = set(map(folded, self.missing))
        blank = {value for value in set(values) if folded(value) in marks}
        return np.array(["" if value in blank else value for value in values], dtype=object)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Check settings given by name, as values or as text, and fill in their preset."""
        preset = PAPER if values.get("preset") == "paper" else {}
        if values.get("features_file") and values.setdefault("distance", "features") != "features":
            raise CallmapError(
                f"A features_file has no use under distance={values['distance']}. Set distance=features."
            )
        try:
            return cls(**preset | values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name in cls.model_fields:
                raise CallmapError(f"The setting {name}={values[name]!r} is impossible. {problem['msg']}.") from None
            close = difflib.get_close_matches(name.lower(), cls.model_fields, n=3, cutoff=0.5)
            hint = f"Did you mean {' or '.join(close)}?" if close else f"Choose from: {', '.join(cls.model_fields)}."
            raise CallmapError(f"There is no setting called {name!r}. {hint}") from None
