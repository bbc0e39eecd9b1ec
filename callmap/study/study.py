"""`Study`: the pipeline, with the labels that people give and the files that a run writes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from callmap import files
from callmap.analysis import classifier, spreading
from callmap.analysis.classifier import JUNK, Classifier, ClassifierScore
from callmap.analysis.labelled_search import LabelledSearch
from callmap.analysis.types import Types, find_types, named_units, without_junk
from callmap.columns import MAP_COLUMNS, RESULTS, SEAL
from callmap.input import authorship
from callmap.representation.store import Arrays, Store, restored
from callmap.settings import AnalysisSettings, FigureSettings, MapSettings
from callmap.study import folder as folders
from callmap.study import inputs, new_calls, projection, results, saving
from callmap.study import recipe as recipes
from callmap.study.calls import NOT_IN_SUBSET
from callmap.study.grouping import units_of
from callmap.study.pipeline import Pipeline
from callmap.study.recipe import Part, Recipe
from callmap.study.reviews import Reviews, rows_of
from callmap.study.saving import Makers
from helpers import spotter
from helpers.errors import CallmapError, NotDefinedError
from helpers.headline import Headline, across, headline
from helpers.labels import encode
from helpers.log import log

T = TypeVar("T")


def _until_a_decision(method: Callable[..., T]) -> Callable[..., T]:
    """Keep a result that depends on the labels, until they may have changed."""

    @wraps(method)
    def kept(study: "Study", *arguments: Any) -> T:
        key, revision = (method.__name__, *arguments), study.reviews.revision
        if study._by_revision.get(key, [None])[0] != revision:
            study._by_revision[key] = revision, method(study, *arguments)
        return study._by_revision[key][1]

    return kept


class Study(Pipeline):
    """A repertoire under analysis.

    Parameters
    ----------
    source : str or Path, default "synthetic"
        An example's name, a folder of clips, a call table, annotation files, or the folder of a study to update.
    audio : str or Path, optional
        The folder of recordings, if they are not beside the source.
    out : str or Path, optional
        The study's folder; `studies/<source name>` by default.
    settings_file : str or Path, optional
        A TOML file with any of these arguments.
    fresh : bool
        Forget the settings that this study was last saved with, which are otherwise kept. Decisions always are.
    **settings
        Any of docs/settings.md, by name. `None` restores a default. `features_file` may be a (calls, features) array.

    Examples
    --------
    >>> Study("synthetic", synthetic_calls=60, preset="paper").embedding(2).shape
    (60, 2)
    """

    def __init__(
        self,
        source: str | Path | Recipe | None = None,
        *,
        audio: str | Path | None = None,
        out: str | Path | None = None,
        settings_file: str | Path | None = None,
        fresh: bool = False,
        **settings: Any,
    ) -> None:
        if not isinstance(source, Recipe):
            source = recipes.recall(source, audio=audio, out=out, file=settings_file, fresh=fresh, changes=settings)
        super().__init__(source)
        self._by_revision: dict[tuple, tuple[int, Any]] = {}

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Open a study with the settings and the maps that it was saved with, and today's labels.

        Parameters
        ----------
        folder : str or Path

        Raises
        ------
        StaleStudyError
            If its calls or its settings.toml have changed since. `Study(folder).save()` brings it up to date.
        """
        study = cls(recipes.as_saved(Path(folder).expanduser().resolve()))
        if study.recipe.saved:
            saving.refuse_stale(study.recipe, now := study._record())
            for dimensions, points in saving.saved_maps(study.recipe, study._call_set.calls, now).items():
                study._maps[dimensions, study.settings.seed] = points
                study._saved_map_hash = study.recipe.saved["map_hash"]
        return study

    @classmethod
    def for_course(cls) -> Self:
        """Open the study that the course's study.toml describes, or the file that `CALLMAP_COURSE` names."""
        study = cls(settings_file=folders.course_file())
        study._to_decide()
        return study

    def vary(self, **settings: Any) -> Self:
        """Make a study of the same calls with some settings changed. It shares this one's folder and decisions.

        Parameters
        ----------
        **settings
            As for `Study`.
        """
        other = type(self)(self.recipe.varied(settings))
        if set(settings) <= {*AnalysisSettings.model_fields, *FigureSettings.model_fields}:
            other._maps, other._saved_map_hash = dict(self._maps), self._saved_map_hash
        return other

    def subset(self, rows: Any, *, labels: Any = None) -> Self:
        """Make a study of some of the calls, measured as they are here, with a space and maps of its own.

        Parameters
        ----------
        rows : sequence of int, or (calls,) bool
            Rows of `calls`. They are numbered from 0 in the subset.
        labels : (calls,) text, optional
            Labels for all of this study's calls, to stand in for its own and for its decisions.

        Examples
        --------
        >>> study = Study("synthetic", synthetic_calls=60)
        >>> len(study.subset(range(20)).calls)
        20
        """
        rows, listed = rows_of(rows, len(self._call_set.calls)), self._call_set.rows
        if len(set(rows)) < len(rows):
            raise CallmapError("A subset can hold each call once, and these rows repeat.")
        analysed = listed[listed["problem"] == ""]
        if labels is not None:
            analysed = analysed.assign(label=pd.array(labels, dtype="str"), **dict.fromkeys(authorship.CARRIED, ""))
        # The other rows stay listed, so that their decisions, and their places in a bout, are known to be theirs.
        others = listed.drop(index=analysed.index[rows]).assign(problem=NOT_IN_SUBSET)
        call_set = replace(self._call_set, rows=pd.concat([analysed.iloc[rows], others]))
        supplied = self._calls.supplied
        if supplied is not None:
            supplied = supplied.iloc[rows].reset_index(drop=True)
        part = Part(call_set, supplied, relabelled=labels is not None or self._has_stand_ins)
        return type(self)(replace(self.recipe, pinned=self.settings.model_dump(), part=part))

    @cached_property
    def label_names(self) -> list[str]:
        """The source's labels in reading order. A subset has the whole study's, so that each keeps its colour."""
        listed = self._call_set.rows
        return encode(authorship.carried(listed[listed["problem"].isin(["", NOT_IN_SUBSET])])["original_label"])[0]

    def __repr__(self) -> str:
        return f"<Study {self.name!r}: {len(self.calls):,} calls, distance {self.settings.distance!r}>"

    # Labels

    @property
    @_until_a_decision
    def calls(self) -> pd.DataFrame:
        """A row per analysed call. `label` is the label after review, `original_label` the source's."""
        calls = self._call_set.calls.drop(columns=["other_hashes", *authorship.CARRIED], errors="ignore")
        after = calls.columns.get_loc("individual") + 1
        calls.insert(after, "original_label", pd.array(self.source_labels, dtype="str"))
        calls.insert(after + 1, "labelled_by", pd.array(self.reviews.labelled_by, dtype="str"))
        return calls.assign(label=pd.array(self.reviews.labels, dtype="str"))

    @property
    def labels(self) -> np.ndarray:
        """Each call's label after review, shape (calls,); "" for none. `calls["labelled_by"]` says who gave it."""
        return self.reviews.labels

    @property
    def by_model(self) -> np.ndarray:
        """Whether a model gave each call's label, shape (calls,)."""
        return self.reviews.labelled_by == "model"

    @property
    def human_labels(self) -> np.ndarray:
        """`labels` with "" in place of a model's, shape (calls,). Only these may teach a model or enter a score."""
        return np.where(self.by_model, "", self.labels)

    @property
    @_until_a_decision
    def units(self) -> dict[str, np.ndarray]:
        """What makes calls alike, the largest first: (calls,) text by plural noun; see `grouping.units_of`."""
        return units_of(self)

    @property
    def groups(self) -> tuple[str, np.ndarray | None]:
        """The largest of the `units`, as a name and (calls,) values: `group_column`, callers, days, recordings..."""
        noun, values = across({noun: one for noun, one in self.units.items() if noun != "copies"})
        return self.settings.group_column or noun, values

    # Results

    @property
    @_until_a_decision
    def types(self) -> Types:
        """Groups of similar calls, found without labels, and the gaps between them. Junk is in no group."""
        junk, of_all = self.reviews.not_a_call, self._types_of_all
        rest = self._calls.order[~junk[self._calls.order]]
        return without_junk(of_all, junk, lambda: self._types_among(rest, like=of_all.assignments))

    @cached_property
    def _types_of_all(self) -> Types:
        return self._types_among(self._calls.order)

    def _types_among(self, order: np.ndarray, like: np.ndarray | None = None) -> Types:
        def compute() -> Arrays:
            return vars(find_types(self.coordinates, self.units, order=order, n_types=self.settings.n_types, like=like))

        return restored(Types, self._space_cache.arrays("types", [self._grouping_key, order], compute))

    @property
    def _grouping_key(self) -> list[Any]:
        return [[*named_units(len(self._calls), self.units).items()], self._calls.order, self.settings.n_types]

    @cached_property
    def _call_graph(self) -> spreading.CallGraph:
        def compute() -> Arrays:
            order, types = self._calls.order, self._types_of_all
            return vars(spreading.call_graph(self.coordinates, self.units, order=order, types=types))

        return spreading.CallGraph(**self._space_cache.arrays("graph", self._grouping_key, compute))

    @property
    def _classes(self) -> np.ndarray:
        """What a model learns: people's labels, and junk as one more, so that sounds like it get no label."""
        return np.where(self.reviews.not_a_call, JUNK, self.human_labels)

    @_until_a_decision
    def _learned(self, learn: Callable[..., Any]) -> Arrays:
        """Keep the arrays that `learn` makes of the space, its coordinates, the classes and the rows that teach."""
        labels, order, units = self._classes, self._calls.order, self.units

        def compute() -> Arrays:
            found = learn(self.space, self.coordinates, labels, classifier.teachers(labels, order), units)
            return found if isinstance(found, dict) else vars(found)

        return self._space_cache.arrays(learn.__name__, [labels, order, [*units.items()]], compute)

    @property
    def classifier(self) -> Classifier:
        """What `project` labels new calls with. It learns from the source's and people's labels, and from junk."""
        return Classifier(**self._learned(classifier.fit))

    @property
    def classifier_score(self) -> ClassifierScore:
        """The `classifier`'s precision and recall, on callers or recordings that are left out in turn."""
        arrays = self._learned(classifier.held_out)
        independent = results.only_renamed(self.human_labels, self.source_labels)
        return replace(restored(ClassifierScore, arrays), independent=independent)

    @property
    @_until_a_decision
    def predictions(self) -> spreading.Predictions:
        """A model's label for each call that no source or person has labelled; see `spreading.spread`."""
        labels = self._classes
        if all(labels):
            return spreading.Predictions(np.full(len(labels), "", object), np.full(len(labels), np.nan), np.arange(0))
        found = spreading.spread(self._call_graph, labels)
        junk = found.labels == JUNK
        return replace(
            found, labels=np.where(junk, "", found.labels), confidence=np.where(junk, np.nan, found.confidence)
        )

    @property
    @_until_a_decision
    def suspects(self) -> pd.DataFrame:
        """The spotter's view of the labels after review, a row per call; see `spotter.spot`."""
        labels = self.human_labels
        nearest = self._labelled_search.among(labels != "")
        return spotter.spot(self.space, labels, k=self.settings.k, hashes=self._same_audio, nearest=nearest)

    @cached_property
    def _labelled_search(self) -> LabelledSearch:
        return LabelledSearch(self.space, max(self.settings.k, spotter.VOTERS), self.source_labels != "")

    @cached_property
    def _same_audio(self) -> np.ndarray:
        """A number for each call, shared by its copies."""
        return pd.factorize(self._call_set.calls["samples_hash"])[0]

    @property
    @_until_a_decision
    def headline(self) -> Headline:
        """The score to quote. It is of the source's labels or, marked as not independent, of people's."""
        found = headline(self.space, self.headline_labels, self.units, k=self.settings.k, seed=self.settings.seed)
        return replace(found, independent=bool(self.source_labels.any()))

    @property
    def headline_labels(self) -> np.ndarray:
        """The labels that headline scores are of, shape (calls,): the source's if it has any, else people's."""
        return self.source_labels if self.source_labels.any() else self.human_labels

    @property
    @_until_a_decision
    def scores(self) -> dict[str, Any]:
        """The contents of scores.json. The headline scores use the source's labels, whatever reviewers decided."""

        def scored(labels: np.ndarray) -> dict[str, Any]:
            def compute() -> Any:
                spaces = {"original": self.space, "umap": self.map_space}
                return results.label_scores(spaces, labels, self.callers, self.units, self.settings)

            key = [labels, *self.units.values(), self.settings.values_in(AnalysisSettings, MapSettings)]
            return self._map_cache.json("scores", key, compute)

        labels = self.human_labels
        changed = int((labels != self.source_labels).sum())
        return {
            "calls": len(labels),
            "k": self.settings.k,
            "headline": results.if_defined(lambda: results.headline_record(self.headline)),
            **scored(self.source_labels),
            "types": results.if_defined(lambda: results.type_scores(self.types, self.source_labels)),
            "classifier": results.if_defined(lambda: self.classifier_score.record()),
            "clusters": results.if_defined(lambda: results.cluster_scores(self.clusters, self.source_labels)),
            "reviewed": {"changed": changed, "independent": False, **scored(labels)} if changed else None,
        }

    def table(self, *, only_map: bool = False) -> pd.DataFrame:
        """Give the contents of calls.csv: `calls` with every result or, if `only_map`, with the 3D map."""
        steps: list[Callable[[], Any]] = [
            lambda: zip(MAP_COLUMNS[3], self.embedding(3).T, strict=True),
            lambda: zip(MAP_COLUMNS[2], self.embedding(2).T, strict=True),
            lambda: {"found_type": self.types.assignments, "membership": self.types.membership},
            lambda: {"cluster": self.clusters.assignments},
            lambda: self.suspects.items(),
            lambda: {"predicted_label": self.predictions.labels, "label_confidence": self.predictions.confidence},
        ]
        columns: dict[str, Any] = {} if only_map else dict.fromkeys(RESULTS, np.nan)
        columns |= {"not_a_call": self.reviews.not_a_call, "unsure": self.reviews.decisions == "unsure"}
        for step in steps[:1] if only_map else steps:
            try:
                columns.update(step())
            except NotDefinedError as reason:
                log.info("Some columns of calls.csv are empty. %s", reason)
        table = self.calls.assign(**{name: columns[name] for name in RESULTS if name in columns})
        return table.assign(**{SEAL: authorship.seals(table, self.labels)})

    def _record(self) -> dict[str, Any]:
        return saving.record(self._call_set, self._calls.supplied, self.settings)

    def results(self, *, only_map: bool = False) -> Makers:
        """Give, for each result file by name, a function that makes its contents."""

        def settings_toml() -> bytes:
            record = self._record() | saving.run_record(self._call_set, self.reviews)
            return self.recipe.toml(self.settings, record | {"map_hash": self._map_hash, "only_map": only_map})

        makers = {
            folders.SETTINGS: settings_toml,
            "calls.csv": lambda: files.csv_bytes(self.table(only_map=only_map)),
            "skipped.csv": lambda: files.csv_bytes(self.skipped),
        }
        if not only_map:
            makers["scores.json"] = lambda: json.dumps(self.scores, indent=2, allow_nan=False).encode()
        return makers

    def save(self, *, only_map: bool = False, also: Makers | None = None) -> None:
        """Write settings.toml, calls.csv, skipped.csv and scores.json. The old files stay until all are whole.

        Parameters
        ----------
        only_map : bool
            Stop after the 3D map, and write no scores.
        also : dict, optional
            Further files to save in the same step: for each name, a function that gives its bytes.
        """
        if self._part:
            raise CallmapError("A subset is not saved, since it would replace the whole study. Use its .table().")
        if not files.is_writable(self.folder):
            raise CallmapError(f"The study {self.folder} is read-only, so it cannot be saved. Work on a copy of it.")
        with folders.turn(self.folder):
            self.reviews.refresh()
            _ = self.groups  # a mistyped group_column is refused before it is remembered
            makers = {**self.results(only_map=only_map), **(also or {})}
            if saving.save(self.recipe, makers):
                self._root.prune(keep=self._map_cache)

    def project(
        self, source: "str | Path | Study", *, audio: str | Path | None = None, **settings: Any
    ) -> projection.Projection:
        """Place new calls on the maps, which do not move, and label them with the `classifier`.

        Parameters
        ----------
        source : str, Path or Study
            As for `Study`, or a `subset` that holds the new calls, or long recordings in which to find them.
        audio : str or Path, optional
            Their recordings, if not beside the source.
        **settings
            How to read the source; `min_confidence` for a label; `k` for the vote; the new calls' `features_file`;
            the options of `segment`.

        Returns
        -------
        Projection
        """
        changes = recipes.with_absolute_paths(settings, self._root.folder)
        if self._call_set.confidence_filtered:  # that setting chose the study's rows, and is not meant for the vote
            changes.setdefault("min_confidence", 0.0)
        if isinstance(source, Study):
            changes.setdefault("features_file", source.settings.features_file)
            chosen = new_calls.settings_for(self.settings, changes)
            rows, supplied = source._call_set.covering(chosen.fmax_hz or 0), source._calls.supplied
        else:
            rows, chosen = new_calls.read(source, audio, self.settings, changes, self._call_set.calls)
            supplied = inputs.supplied_features(rows, chosen)
        new = replace(inputs.calls_under(rows, chosen, Store()), supplied=supplied)
        maps = {dimensions: self.embedding(dimensions) for dimensions in MAP_COLUMNS}
        reference = projection.Reference(
            self._calls, self.space, self.calls["id"].to_numpy(), self.human_labels, maps, self._axes, self.classifier
        )
        return projection.project(reference, rows, new)

    # Reviewing

    @cached_property
    def reviews(self) -> Reviews:
        """The decisions in reviews.csv. `reviews.refresh()` takes in those made in another window."""
        folder = self._root.folder / "no decisions" if self._has_stand_ins else self.folder
        return Reviews(folder / folders.REVIEWS, self._call_set, self.settings)

    @property
    def _has_stand_ins(self) -> bool:
        return bool(self._part and self._part.relabelled)

    def _to_decide(self) -> Reviews:
        if self._has_stand_ins:
            raise CallmapError("This subset has stand-in labels, so it takes no decisions. Review the whole study.")
        reviews = self.reviews  # reading the source first refuses one that is not worth noting
        self.recipe.note_unsaved()
        return reviews

    def review(self, calls: Iterable[int], label: str | None = None, **options: Any) -> str:
        """Give calls a label. The decision is on disk when this returns.

        Parameters
        ----------
        calls : sequence of int
            Rows of `calls`.
        label : str, optional
            Without one, each call keeps its own.
        **options
            `unsure=True`, `not_a_call=True`, `how` or `reviewer`; see `Reviews.decide`.

        Returns
        -------
        str
            An id for `undo`.
        """
        return self._to_decide().decide(calls, label, **options)

    def relabel(self, old: str, new: str, *, reviewer: str = "") -> str:
        """Rename a label or, if `new` is in use, merge it into that. Give an id for `undo`."""
        return self._to_decide().rename(old, new, reviewer=reviewer)

    def undo(self, action: str, *, reviewer: str = "") -> None:
        """Take back a decision by its id. That is one more row in reviews.csv; nothing is erased."""
        self.reviews.undo(action, reviewer=reviewer)
