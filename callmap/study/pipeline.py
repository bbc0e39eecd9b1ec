"""The steps of a study that no decision can change: from a source to calls, a space, maps and clusters."""

from copy import copy
from dataclasses import is_dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from callmap.input import examples
from callmap.input.audio import Clips
from callmap.input.authorship import carried
from callmap.input.sources import UnusedSettingError
from callmap.representation.calls import Calls, options_of
from callmap.representation.coordinates import Axes, principal_axes
from callmap.representation.distances import represent, representation_for
from callmap.representation.store import Arrays, digest
from callmap.settings import MIN_CALLS, MapSettings, Settings
from callmap.study import folder as folders
from callmap.study import inputs
from callmap.study.cache import Cache, code_keys
from callmap.study.calls import CallSet, load_calls
from callmap.study.recipe import Recipe
from callmap.study.settings_file import advice_for, in_toml
from helpers import clustering
from helpers.embedding import embed
from helpers.log import log
from helpers.ragged import Ragged
from helpers.spaces import Space, VectorSpace
from helpers.spectrograms import band_centres


def _copied(value: Any) -> Any:
    """Copy the tables and arrays in a result. What holds every call's sound or spectrogram is read-only instead."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.copy(deep=False)  # pandas copies the cells if they are written to
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if isinstance(value, dict):
        return {name: _copied(item) for name, item in value.items()}
    if is_dataclass(value) and not isinstance(value, Ragged | Clips | Space | Recipe):
        value = copy(value)
        vars(value).update(_copied(vars(value)))
    return value


class Audible:
    """What plots and players need of some calls, whether a study's own or new ones."""

    _calls: Calls

    @property
    def clips(self) -> Clips:
        """The calls' audio, read on demand."""
        return self._calls.clips

    def audio(self, call: int) -> tuple[np.ndarray, float]:
        """Read one call's sound.

        Parameters
        ----------
        call : int
            A row of `calls`.

        Returns
        -------
        samples : (samples,) float32 array
        rate : float
            In Hz, after any time expansion.
        """
        return self.clips[call]

    @property
    def spectrograms(self) -> Ragged:
        """`spectrograms[i]` is call i's (frames, bands) array, in dB below its loudest point."""
        return self._calls.spectrograms

    @property
    def frequencies_hz(self) -> np.ndarray:
        """The centre of each band, shape (bands,)."""
        return band_centres(**options_of(self._calls.settings))


class Pipeline(Audible):
    """The base of `Study`. Each step is computed when first asked for, and kept in the study's cache."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self._part = recipe, recipe.part
        self.source, self.audio_folder, self.folder = recipe.source, recipe.audio, recipe.folder
        self.name = self.folder.name
        self.credit = examples.credit(self.source) if isinstance(self.source, str) else ""
        self._root = Cache(self.folder / "cache")
        self._maps: dict[tuple[int, int], np.ndarray] = {}
        self._saved_map_hash: str | None = None  # set while the maps are those of calls.csv, however they were made
        recipe.asked()  # an impossible setting is refused before any work

    if not TYPE_CHECKING:  # which would take any name for an attribute

        def __getattribute__(self, name: str) -> Any:
            """Hand out copies, so that editing a table or an array never changes the study."""
            value = super().__getattribute__(name)
            return value if name.startswith("_") else _copied(value)

    def _load(self) -> CallSet:
        try:
            return load_calls(self.source, self.audio_folder, self.recipe.asked(), lambda: self._root.of_layer("input"))
        except UnusedSettingError as error:
            names = set(error.facts["names"])
            if not names <= {*self.recipe.kept, *self.recipe.pinned}:
                raise
            log.info("These earlier settings have no effect on the source, and are dropped: %s.", ", ".join(names))
            self.recipe = self.recipe.varied(dict.fromkeys(names), is_variant=self.recipe.is_variant)
            return self._load()

    @cached_property
    def _measured(self) -> CallSet:
        if self._part:
            return self._part.call_set
        with advice_for(self.recipe.file):
            measured = self._load().require()
        folders.take_ownership(self.folder, self.source, measured.calls)
        return measured

    @cached_property
    def settings(self) -> Settings:
        """Every setting, including those worked out from the audio."""
        measured, asked = self._measured, self.recipe.asked()
        key = [measured.sound_key, measured.calls["filename"], asked.model_dump()]
        cache = self._root.of_layer("representation")
        least = 1 if self._part else MIN_CALLS  # a subset may be only a few calls to project
        with advice_for(self.recipe.file):
            return Settings(**cache.json("settings", key, lambda: inputs.resolve(measured, asked, least).model_dump()))

    @property
    def derived(self) -> list[str]:
        """The names of the settings that were worked out from the audio."""
        return self.recipe.derived(self.settings)

    @cached_property
    def _call_set(self) -> CallSet:
        return self._measured.covering(self.settings.fmax_hz or 0)

    @cached_property
    def _calls(self) -> Calls:  # type: ignore[override]
        calls = inputs.calls_under(self._call_set, self.settings, self._root.of_layer("representation"))
        if self.settings.features_file and self._part and self._part.supplied is not None:
            return replace(calls, supplied=self._part.supplied)
        if not self._part:
            inputs.check_array_order(self.folder, self._call_set, self.settings)
        return replace(calls, supplied=inputs.supplied_features(self._call_set, self.settings))

    @property
    def cache(self) -> Cache:
        """Where to keep an analysis of these calls and spectrograms. Its key must hold all else that it uses."""
        assert isinstance(self._calls.store, Cache)
        return self._calls.store.of_layer("analysis")

    @cached_property
    def _space_cache(self) -> Cache:
        return self.cache.within(representation_for(self.settings).depends_on(self._calls))

    @property
    def _map_hash(self) -> str:
        """Say what the maps were made from, so that a run can tell saved ones from those that it would make."""
        if self._saved_map_hash is not None:
            return self._saved_map_hash
        made_from = self._space_cache.folder.relative_to(self._root.folder).as_posix()
        return digest([made_from, code_keys()["representation"], self.settings.values_in(MapSettings)])

    @property
    def _map_cache(self) -> Cache:
        return self._space_cache.within(self.embedding(3))

    @property
    def skipped(self) -> pd.DataFrame:
        """A row, with its `reason`, for each row of the source that was not analysed."""
        return self._call_set.skipped

    @property
    def source_rows(self) -> pd.DataFrame:
        """Every row of the source, in order. `problem` is empty for those that are among this study's calls."""
        return self._call_set.rows.sort_index()

    @property
    def columns_read(self) -> dict[str, str]:
        """The source's `label_column` and `individual_column`, where it has them."""
        return self._call_set.columns_read

    @property
    def notes(self) -> list[str]:
        """Sentences on how the source was read."""
        return list(map(in_toml, self._measured.notes)) if self.recipe.file else self._measured.notes

    @cached_property
    def source_labels(self) -> np.ndarray:
        """Each call's label as the source gives it, shape (calls,); "" for none."""
        return carried(self._call_set.calls)["original_label"].to_numpy(dtype=object)

    @property
    def callers(self) -> np.ndarray:
        """Each call's caller, shape (calls,); "" for unknown."""
        return self._call_set.calls["individual"].to_numpy(dtype=object)

    @property
    def features(self) -> pd.DataFrame:
        """The acoustic features, a row per call; docs/method.md lists the columns, whose names end in their units."""
        return self._calls.features

    @cached_property
    def space(self) -> Space:
        """The original space: the calls under the study's `distance`."""
        return represent(self._calls)

    @cached_property
    def _axes(self) -> Axes:
        order = self._calls.order
        return Axes(**self._space_cache.arrays("axes", order, lambda: vars(principal_axes(self.space, order))))

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The principal coordinates of the original space, as (calls, at most 100) float32."""

        def compute() -> Arrays:
            order = self._calls.order  # so that not even the rounding depends on the order of the source
            return {"points": self._axes.place(self.space, order)[np.argsort(order)]}

        return self._space_cache.arrays("coordinates", self._calls.order, compute)["points"]

    def embedding(self, n_components: int = 3, *, seed: int | None = None) -> np.ndarray:
        """Give the UMAP map.

        Parameters
        ----------
        n_components : int
            The map's dimensions.
        seed : int, optional
            The study's own by default.

        Returns
        -------
        (calls, n_components) float32 array
            In arbitrary units.
        """
        seed = self.settings.seed if seed is None else int(seed)

        def compute() -> Arrays:
            neighbours = self.space.neighbours(self.settings.n_neighbors - 1)
            return {"points": embed(neighbours, n_components=n_components, min_dist=self.settings.min_dist, seed=seed)}

        if (n_components, seed) not in self._maps:
            key = [self.settings.values_in(MapSettings) | {"seed": seed}, int(n_components)]
            kept = self._space_cache.of_layer("representation").arrays("map", key, compute)
            self._maps[n_components, seed] = kept["points"]
        return self._maps[n_components, seed].copy()

    @cached_property
    def map_space(self) -> Space:
        """UMAP space: the calls at their places on the 3D map."""
        space = VectorSpace(self.embedding(3))
        space.store = self._map_cache.of_layer("representation")
        return space

    @cached_property
    def clusters(self) -> clustering.Clusters:
        """HDBSCAN's clusters on the 3D map."""
        size = self.settings.min_cluster_size
        kept = self._map_cache.arrays(
            "clusters", size, lambda: vars(clustering.cluster(self.embedding(3), min_cluster_size=size))
        )
        return clustering.Clusters(kept["assignments"], kept["hierarchy"], int(kept["min_cluster_size"]))
