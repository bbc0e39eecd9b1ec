"""From calls and their settings to a space, by the representation that the setting `distance` names."""

import numpy as np

from callmap.representation.adapted import Adapted
from callmap.representation.calls import Calls
from callmap.representation.feature_space import Features
from callmap.representation.index import SketchIndex
from callmap.representation.pictures import Outline, Padded, Representation, Shifted, Stretched, Warped
from callmap.settings import Settings
from helpers.ragged import Ragged
from helpers.spaces import Space

REPRESENTATIONS: dict[str, type[Representation]] = {
    "outline": Outline,
    "adapted": Adapted,
    "pad": Padded,
    "stretch": Stretched,
    "shift": Shifted,
    "dtw": Warped,
    "features": Features,
}


def representation_for(settings: Settings) -> Representation:
    """Give the representation that `settings.distance` names."""
    return REPRESENTATIONS[settings.distance](settings)


def represent(calls: Calls, *, fitted_to: Calls | None = None) -> Space:
    """Make the space of `calls` under their settings, with a state that is learned from them or from `fitted_to`."""
    representation, known = representation_for(calls.settings), fitted_to or calls
    store = known.store.within(representation.depends_on(known))
    space = representation.space(calls, store.arrays("fitted", None, lambda: representation.fit(known)))
    space.choose_search(calls.settings.search, SketchIndex)
    if not fitted_to:
        space.store = store
    return space


def prepare(decibels: np.ndarray, settings: Settings) -> np.ndarray:
    """Turn one spectrogram into what `settings.distance` compares. No other call is consulted.

    Parameters
    ----------
    decibels : (frames, bands) array
        In dB, as in `study.spectrograms[i]`.
    settings : Settings

    Returns
    -------
    (frames, bands) float32 array
        An outline is a single row.
    """
    return representation_for(settings).prepare(decibels).astype(np.float32, copy=False)


def space_of(prepared: Ragged, settings: Settings) -> Space:
    """Make a space of calls that have been through `prepare`. Nothing is fitted to them.

    Parameters
    ----------
    prepared : Ragged
    settings : Settings
        Its `distance`, `metric` and `search` count.

    Examples
    --------
    >>> settings = Settings(distance="pad", zscore=False)
    >>> calls = Ragged.of(prepare(np.full((frames, 4), -1.0), settings) for frames in (2, 3))
    >>> space_of(calls, settings).distances([0], [1])
    array([[2.]])
    """
    space = representation_for(settings).compare(prepared)
    space.choose_search(settings.search, SketchIndex)
    return space


def describe(settings: Settings) -> str:
    """Say in a sentence, for a methods section, how calls were compared under `settings`."""
    return representation_for(settings).describe()
