"""The explorer: a map to colour, filter, hover over, listen to and lasso."""

from collections import Counter
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from callmap import files
from callmap.analysis.bouts import Bouts
from callmap.analysis.types import Types
from callmap.columns import MAP_COLUMNS, RESULTS
from callmap.presentation.dashboards import naming, traces
from callmap.presentation.dashboards.labelling import JUNK, NEIGHBOURS, NOT_DETAILS, StudyPage, calls_in
from callmap.presentation.dashboards.pictures import Picture, sharp_picture
from callmap.presentation.dashboards.widget import Dashboard, Request
from callmap.study import timeline
from callmap.study.study import Study
from callmap.text import counted
from helpers import features
from helpers.errors import CallmapError
from helpers.labels import encode
from helpers.plots import palette

BOUT_SHOWN = 24  # calls in the picture of a bout
BOUT_SHAPE = (1000, 200)
GALLERY = 24
MAX_CHOICES = 300  # values of one column to offer in a list; past that, the user types part of one
FEW_NUMBERS = 12  # a user's column with no more values than this is a set of groups, even if they are numbers
LABELS = ("label", "original_label", "suggested_label", "predicted_label")
FEATURE = "feature:"  # keeps a feature apart from a user's column of the same name
MORE_FEATURES = ("lowest_hz", "highest_hz", "spectral_entropy", "snr_db")
TITLES = {"individual": "caller", "duration_s": "duration (s)", "filename": "file", "found_type": "found group"}
NOTHING = np.empty(0, int)


def _title(name: str) -> str:
    return TITLES.get(name, name.replace("_", " ") if name in RESULTS else name.removeprefix(FEATURE))


class ExplorerPage(StudyPage):
    """The map, the call under the pointer, and a `panel`: the groups, the selection, or a call's neighbours or bout.

    The `selection` is what the label box is about, be it one call. `picked` is the call whose neighbours are shown.
    `only` holds the values chosen in the legend, by column. They narrow the filter.
    """

    name = "explorer"
    max_choices, neighbours = MAX_CHOICES, NEIGHBOURS

    def __init__(self, board: Dashboard, study: Study) -> None:
        super().__init__(board, study)
        self.maps = {n: study.embedding(n).astype(float).round(3) for n in MAP_COLUMNS}
        results = [name for name in RESULTS if not any(name in axes for axes in MAP_COLUMNS.values())]
        own = study.calls.columns.drop(["id", "samples_hash", *NOT_DETAILS], errors="ignore")
        menu = {
            "Calls": dict.fromkeys(["label", "individual", *own]),
            "Results": results,
            "Acoustic features": [FEATURE + name for name in dict.fromkeys([*features.MAP_COLUMNS, *MORE_FEATURES])],
        }
        self.menu = {heading: {name: _title(name) for name in names} for heading, names in menu.items()}
        self.columns = {name: title for names in self.menu.values() for name, title in names.items()}
        self.selection = self.visible = NOTHING
        self.only: dict[str, str] = {}
        self.picked: int | None = None
        self.panel, self.colour = "nearest", ""
        self._grouped = lru_cache(1)(self._group)

    def show(self) -> None:
        """Draw the whole page afresh."""
        super().show()
        self.selection, self.only, self.picked, self.panel, self.colour = NOTHING, {}, None, "nearest", ""
        self.fill("page")
        self.on_filter({"colour": "label" if self.known else "found_type", "dimensions": 2, "filter": ""})
        self.on_hover({"call": 0})

    # Columns

    def column(self, name: str) -> np.ndarray:
        """Give a column, shape (calls,): floats if it measures something, and otherwise text."""
        if name == "label":
            return self.labels
        if name == "found_type":
            return self.numbers
        if name == "cluster":
            return self.study.clusters.labels
        if name.startswith(FEATURE):
            return self._features[name.removeprefix(FEATURE)].to_numpy(float)
        values = (self.study.table().reindex(columns=[name]) if name in RESULTS else self.study.calls)[name]
        if values.dtype.kind == "f":
            return values.to_numpy(float)
        text = values.astype(str).fillna("")
        if name not in (*LABELS, "individual") and text.nunique() > FEW_NUMBERS:
            numbers = pd.to_numeric(text, errors="coerce").to_numpy(float)
            if (np.isfinite(numbers) | (self.study.settings.blanked(text.tolist()) == "")).all():
                return numbers
        return text.to_numpy(dtype=object)

    @cached_property
    def _features(self) -> pd.DataFrame:
        with self.board.progress("Measuring the acoustic features…"):
            return self.study.features

    def value_name(self, column: str, value: str) -> str:
        """Word one value of a column."""
        if column in LABELS:
            return palette.shown(self.named(value))
        if column == "found_type" and value:
            name = self.groups[value].name
            return f"{value} = {palette.shown(self.named(name))}" if name else value
        return palette.shown(value, empty="(no group)" if column == "found_type" else "(none)")

    def _filtered(self, request: Request, *, except_in: str = "") -> np.ndarray:
        """Give the rows that pass the filter and the choices in the legend, `except_in` one column."""
        keep = np.ones(len(self.labels), bool)
        for name, value in self.only.items():
            if name != except_in:
                keep &= self.column(name) == value
        if request.get("filter"):
            values = self.column(request["filter"])
            if request.get("equals"):
                keep &= values == request["equals"].removeprefix("=")
            if request.get("contains"):
                keep &= pd.Series(values).str.contains(request["contains"].strip(), case=False, regex=False).to_numpy()
            if request.get("least"):
                keep &= values >= float(request["least"])
            if request.get("most"):
                keep &= values <= float(request["most"])
        return np.flatnonzero(keep)

    # The map

    def on_draw(self, request: Request) -> None:
        """Draw the map, its legend and the panel."""
        self.catch_up()
        self.visible = rows = self._filtered(request)
        self.selection = np.intersect1d(self.selection, rows)  # so that no hidden call is ever relabelled
        name, points = request["colour"], self.maps[int(request.get("dimensions", 2))]
        values, entries = self.column(name), []
        if name != self.colour and name == "found_type" and not len(self.selection):
            self.panel = "groups"
        self.colour = name
        if self.panel == "selection" and not len(self.selection):
            self.panel = "groups" if name == "found_type" else "nearest"
        lit = self.selection if len(self.selection) > 1 else NOTHING  # one call is pointed out instead
        hollow = self.by_model & (name == "label")
        if values.dtype.kind == "f":
            drawn = traces.by_number(points, rows, values, lit)
        else:
            colours = self.colours if name in LABELS else palette.colours(values, palette=palette.OTHER_PALETTE)
            painted = np.array([colours[value] for value in values], dtype=object)
            drawn = traces.by_colour(points, rows, painted, hollow, lit)
            counts = Counter(values[self._filtered(request, except_in=name)])
            entries = [(value, colour, counts[value]) for value, colour in colours.items() if counts[value]]
        if self.panel == "bout":
            drawn.append(traces.path(points, self.bout()))
        self.fill("legend", column=name, entries=entries, rings=int(hollow[rows].sum()))
        self.fill("colouring", "grain", "tools", "known_labels", "record", "questions")
        self.board.reply(traces=drawn, extent=traces.extent(points))  # after the legend, which decides the map's size
        self._show_selection()

    def _show_selection(self) -> None:
        self.fill("target", "panel")
        marks = [
            {"call": call, **{n: xy[call].tolist() for n, xy in self.maps.items()}}
            for call in self.selection[:2].tolist()
        ]
        self.board.reply(mark=marks[0] if len(marks) == 1 else None)

    def on_filter(self, request: Request) -> None:
        """Offer the values of the column to filter by."""
        name, equals = request["filter"], request.get("value", "")
        values = self.column(name) if name else np.empty(0, object)
        choices = None if values.dtype.kind == "f" else encode(values)[0] + [""] * ("" in values)
        self.fill("condition", column=name, choices=choices, equals=equals)
        self.on_draw({key: request[key] for key in ("colour", "dimensions")} | {"filter": name, "equals": equals})

    def on_only(self, request: Request) -> None:
        """Show only one `value` of a `column` in the legend, or, at the second click, all again."""
        if self.only.pop(request["column"], None) != request["value"]:
            self.only[request["column"]] = request["value"]
        self.on_draw(request)

    def on_show_all(self, request: Request) -> None:
        """Lift the filter and the choices in the legend."""
        self.only = {}
        self.on_filter(request | {"filter": ""})

    # One call

    def on_hover(self, request: Request) -> None:
        """Show a call's spectrogram and details."""
        self.current = int(request["call"])
        self.fill("current", row=self.current)

    def on_pick(self, request: Request) -> None:
        """Select one call and play it. Show its neighbours, unless the panel is to `stay` as it is."""
        call, plain = int(request["call"]), len(self.selection) < 2 and self.panel != "bout"
        self.selection = np.array([call])
        if "stay" not in request:
            self.picked = call
            self.panel = "bout" if self.panel == "bout" and len(self.bout()) else "nearest"
        self.on_play(request)
        self.on_hover(request)
        if plain:
            self._show_selection()
        else:
            self.on_draw(request)

    def on_panel(self, request: Request) -> None:
        """Change what the panel shows."""
        self.panel = request["to"]
        self.on_draw(request | {"colour": "found_type"} if self.panel == "groups" else request)

    def on_find(self, request: Request) -> None:
        """Select the calls with this row, id or part of a file name, bring them into view, and play the first."""
        text, calls = request["find"].strip().casefold(), self.study.calls
        names = calls["filename"].str.casefold()
        exact = (calls["id"] == text) | ("#" + calls.index.astype(str) == text) | (names == text)
        found = np.flatnonzero(exact if exact.any() or not text else names.str.contains(text, regex=False))
        if not len(found):
            self.on_select(request | {"calls": ""})
            raise CallmapError(f"No call matches {request['find']!r}. Type part of a file name, an id, or a row: #12.")
        shown = np.intersect1d(found, self.visible)
        note = f" The filter hides {len(found) - len(shown):,}." if len(shown) < len(found) else ""
        if not len(shown):
            self.on_show_all(request)
            request, shown, note = request | {"filter": ""}, found, " The filter was in the way, and has been lifted."
        self.on_pick(request | {"call": shown[0]})
        if len(shown) > 1:
            self.on_select(request | {"calls": ",".join(map(str, shown))})
        self.board.say(f"Found {counted(len(found), 'call')}.{note}")
        places = self.maps[2][shown]
        self.board.reply(reveal=[places.min(axis=0).tolist(), places.max(axis=0).tolist()])

    # Bouts

    @cached_property
    def _bouts(self) -> Bouts | None:
        return None if timeline.in_recordings(self.study.calls)["filename"].is_unique else timeline.bouts(self.study)

    def bout(self) -> np.ndarray:
        """Give the rows of the picked call's bout, in order; none if the call stands alone."""
        rows = NOTHING if self.picked is None or not self._bouts else self._bouts.rows(self.picked)
        return rows if len(rows) > 1 else NOTHING

    def bout_view(self) -> tuple[Picture, pd.DataFrame]:
        """Paint the bout around the picked call. Also gives each `call` in view, and its `left` and `width` in %."""
        assert self._bouts
        rows = self.bout()
        first = np.clip((rows == self.picked).argmax() - BOUT_SHOWN // 2, 0, max(0, len(rows) - BOUT_SHOWN))
        rows = rows[first : first + BOUT_SHOWN]
        picture = sharp_picture(
            *timeline.span_audio(self.study, rows.tolist()), band=self.band(*rows), shape=BOUT_SHAPE
        )
        events = self._bouts.events[self._bouts.events["call"].isin(rows)]
        times = events[["onset_s", "offset_s"]] - events["onset_s"].min()
        left, right = (100 * times / picture.duration_s).clip(upper=100).to_numpy().T
        return picture, events[["call"]].assign(left=left, width=right - left)

    def colour_of(self, call: int) -> str:
        """Give a call the colour of its group if the map shows those, and otherwise of its label."""
        if self.colour == "found_type":
            return self.group_colours()[self.numbers[call]]
        return self.colours[self.labels[call]]

    def on_play_bout(self, request: Request) -> None:
        """Play the picked call's bout."""
        self.play(*timeline.span_audio(self.study, self.bout().tolist()), self.speed)

    # Groups

    @cached_property
    def found(self) -> Types:
        """The study's groups. They are kept while the page is open, so that none changes its number."""
        with self.board.progress("Finding the groups…"):
            return self.study.types

    @property
    def grain(self) -> int:
        """How many groups the page shows. The tab keeps this for each study."""
        return max(1, min(self.board.memory.get(f"grain of {self.study.folder}", self.found.count), self.found.most))

    def _group(self, grain: int, revision: int) -> tuple[np.ndarray, dict[str, naming.Group]]:
        numbers = self.found.assignments if grain == self.found.count else self.found.cut(grain)
        rows = {str(number): np.flatnonzero(numbers == number) for number in np.unique(numbers[numbers >= 0])}
        groups = {number: naming.described(calls, self.found.offset, self.given) for number, calls in rows.items()}
        return np.where(numbers < 0, "", numbers.astype(str)).astype(object), groups

    @property
    def numbers(self) -> np.ndarray:
        """Each call's group as text, shape (calls,); "" for none."""
        return self._grouped(self.grain, self._revision)[0]

    @property
    def groups(self) -> dict[str, naming.Group]:
        """The groups by number, with their names as the labels are now."""
        return self._grouped(self.grain, self._revision)[1]

    def group_colours(self) -> dict[str, str]:
        """Give each group's colour on the map."""
        return palette.colours(self.groups, palette=palette.OTHER_PALETTE)

    def on_grain(self, request: Request) -> None:
        """Show one group more, or one fewer."""
        self.board.remember(**{f"grain of {self.study.folder}": self.grain + int(request["step"])})
        self.only.pop("found_type", None)  # the numbers now mean other groups
        self.panel = "groups"
        (self.on_filter if request.get("filter") == "found_type" else self.on_draw)(request | {"colour": "found_type"})

    # The selection

    def on_select(self, request: Request) -> None:
        """Select the `calls` that were lassoed, or that a button named."""
        self.selection, self.panel = calls_in(request), "selection"
        self.on_draw(request)

    def gallery(self) -> list[int]:
        """Give some calls, spread evenly over the selection."""
        chosen = self.selection
        return chosen[np.linspace(0, len(chosen) - 1, min(GALLERY, len(chosen))).astype(int)].tolist()

    def make_up(self, name: str) -> list[tuple[str, int]]:
        """Count the selection's values of a column, the commonest first."""
        return Counter(self.column(name)[self.selection]).most_common()

    def on_label(self, request: Request) -> None:
        """Give a label to the `calls` of the selection or of a `group`, or mark them as `junk`."""
        calls = calls_in(request)
        label = JUNK if "junk" in request else self.typed_label(request["new_label"])
        self.decide(calls, label, "lasso" if len(calls) > 1 else "typed")
        self.selection = NOTHING
        if "group" in request:
            self.panel = "groups"
        self.redraw(request, [])

    def redraw(self, request: Request, calls: list[int]) -> None:
        """Show the labels as they are now."""
        self.only = {name: value for name, value in self.only.items() if value in self.column(name)}
        if request.get("filter") == "label":  # its list of values may have changed
            kept = request.get("equals", "")
            self.on_filter(request | {"value": kept if kept[1:] in self.labels else ""})
        else:
            self.on_draw(request)
        self.fill("current", row=self.current)

    def on_download_selection(self, request: Request) -> None:
        """Send the selected rows of the corrected table."""
        self.catch_up()
        table = self.study.table().iloc[calls_in(request)]
        self.board.reply(files.csv_bytes(table), download=f"{self.study.name}-selection.csv")
