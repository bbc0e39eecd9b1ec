"""From measured calls to what a representation is given: resolved settings, and the calls under them."""

from pathlib import Path

import numpy as np
import pandas as pd

from callmap import files
from callmap.input.feature_tables import ARRAY_SUFFIXES, read_features
from callmap.representation.calls import Calls, resolve_spectrograms
from callmap.representation.distances import representation_for
from callmap.representation.store import Store, digest
from callmap.settings import Settings, SpectrogramSettings
from callmap.study import settings_file
from callmap.study.calls import CallSet
from callmap.study.folder import SETTINGS
from helpers import defaults
from helpers.errors import CallmapError


def resolve(call_set: CallSet, asked: Settings, least_calls: int) -> Settings:
    """Fill in the settings that are worked out from the audio."""
    calls = call_set.calls.iloc[call_set.order]
    clips = call_set.clips(calls)
    sample = (clips[i] for i in range(min(len(clips), defaults.SAMPLE_CALLS)))
    settings = resolve_spectrograms(asked, calls, sample, boxes_hz=clips.boxes_hz)
    usable = call_set.covering(settings.fmax_hz or 0).require(least_calls)
    return representation_for(settings).resolve(calls_under(usable, settings, Store()))


def calls_under(call_set: CallSet, settings: Settings, store: Store) -> Calls:
    """Hand calls to the representation, with a store of their own inside the given one."""
    store = store.within([call_set.sound_key, settings.values_in(SpectrogramSettings)])
    callers = call_set.calls["individual"].to_numpy(dtype=object)
    return Calls(call_set.clips(call_set.calls), settings, callers, call_set.order, store=store)


def supplied_features(call_set: CallSet, settings: Settings) -> pd.DataFrame | None:
    """Read the calls' rows of the user's `features_file`, if there is one."""
    if not settings.features_file:
        return None
    analysed = (call_set.rows["problem"] == "").to_numpy()
    path = Path(settings.features_file)
    return read_features(path, call_set.calls, analysed, audio=call_set.audio_folder, encoding=settings.encoding)


def array_hash(settings: Settings) -> str:
    """Hash a `features_file` that is a bare array; "" if it is none."""
    path = Path(settings.features_file or "")
    return digest(np.fromfile(path, np.uint8)) if path.suffix.lower() in ARRAY_SUFFIXES and path.is_file() else ""


def check_array_order(folder: Path, call_set: CallSet, settings: Settings) -> None:
    """Refuse an array of features that is as it was at the last run, if the source's rows have since been sorted."""
    saved, table = folder / SETTINGS, folder / "calls.csv"
    current = array_hash(settings)
    if not (current and saved.is_file() and files.is_unedited(table)):
        return
    if settings_file.read(saved).record.get("array_hash") != current:
        return
    earlier = pd.read_csv(table, usecols=["samples_hash"])["samples_hash"].drop_duplicates(keep=False)
    places = pd.Index(earlier).get_indexer(call_set.calls["samples_hash"])
    if (np.diff(places[places >= 0]) < 0).any():
        raise CallmapError(
            "The source's rows are in another order than at the last run, but those of the features_file are not, "
            "so they no longer belong together. Put the source back in order, or save the features in its new order."
        )
