"""The explorer: a map to colour, filter, hover over, listen to and lasso."""

from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd

from callmap import files
from callmap.analysis.bouts import Bouts
from callmap.columns import MAP_COLUMNS, RESULTS
from callmap.presentation import palette
from callmap.presentation.dashboards import queues, traces
from callmap.presentation.dashboards.labelling import NEIGHBOURS, NOT_DETAILS, StudyPage
from callmap.presentation.dashboards.naming import FoundType, Grain
from callmap.presentation.dashboards.pictures import Picture, stretch_picture
from callmap.presentation.dashboards.widget import Dashboard, Request
from callmap.study import timeline
from callmap.study.study import Study
from callmap.text import counted
from helpers import features
from helpers.errors import CallmapError
from helpers.labels import encode

BOUT_SHOWN = 24  # calls in the picture of a bout
GALLERY = 24
MAX_CHOICES = 300  # values of one column to offer in a list; past that, the user types part of one
FEW_NUMBERS = 12  # a user's column with no more values than this is a set of groups, even if they are numbers
LABELS = ("label", "original_label", "suggested_label", "predicted_label")
FEATURE = "feature:"  # keeps a feature apart from a user's column of the same name
MORE_FEATURES = ("lowest_hz", "highest_hz", "spectral_entropy", "snr_db")
TITLES = {"individual": "caller", "duration_s": "duration (s)", "filename": "file"}
NOTHING = np.empty(0, int)


def _title(name: str) -> str:
    return TITLES.get(name, name.replace("_", " ") if name in RESULTS else name.removeprefix(FEATURE))


class ExplorerPage(StudyPage):
    """The map, the call under the pointer, and a `panel`: the types, the selection, or a call's neighbours or bout.

    `only` holds the values chosen in the legend, by column. They narrow the filter.
    """

    name = "explorer"
    max_choices, neighbours = MAX_CHOICES, NEIGHBOURS

    def __init__(self, board: Dashboard, study: Study) -> None:
        super().__init__(board, study)
        self.maps = {n: study.embedding(n).astype(float).round(3) for n in MAP_COLUMNS}
        results = [name for name in RESULTS if not any(name in axes for axes in MAP_COLUMNS.values())]
        own = study.calls.columns.drop(["id", "samples_hash", *NOT_DETAILS], errors="ignore")
        groups = {
            "Calls": dict.fromkeys(["label", "individual", *own]),
            "Results": results,
            "Acoustic features": [FEATURE + name for name in dict.fromkeys([*features.MAP_COLUMNS, *MORE_FEATURES])],
        }
        self.groups = {group: {name: _title(name) for name in names} for group, names in groups.items()}
        self.columns = {name: title for names in self.groups.values() for name, title in names.items()}
        self.selection = self.visible = NOTHING
        self.only: dict[str, str] = {}
        self.picked: int | None = None
        self.panel, self.colour = "nearest", ""
        self.found: dict[str, FoundType] = {}
        self.grain: Grain | None = None  # kept while the page is open, so that no type changes its number

    def show(self) -> None:
        """Draw the whole page afresh."""
        super().show()
        self.selection, self.only, self.picked, self.panel = NOTHING, {}, None, "nearest"
        self.grain, self.colour = None, ""
        colour = "label" if self.types else "found_type"
        self.fill("page", colour=colour)
        self.on_draw({"colour": colour})
        self.on_hover({"call": 0})

    # Columns

    def column(self, name: str) -> np.ndarray:
        """Give a column, shape (calls,): floats if it measures something, and otherwise text."""
        if name == "label":
            return self.labels
        if name == "found_type":
            return self._grain().labels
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
            name = self.found[value].name
            return f"{value} = {palette.shown(self.named(name))}" if name else value
        return palette.shown(value, empty="(strays)" if column == "found_type" else "(none)")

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
            self.panel = "types"
        self.colour = name
        if self.panel == "group" and not len(self.selection):
            self.panel = "types" if name == "found_type" else "nearest"
        if self.grain:
            self.found = self.grain.listed(self.given)
        hollow = self.by_model & (name == "label")
        if values.dtype.kind == "f":
            drawn = traces.by_number(points, rows, values, self.selection)
        else:
            colours = self.colours if name in LABELS else palette.colours(values, palette=palette.OTHER_PALETTE)
            painted = np.array([colours[value] for value in values], dtype=object)
            drawn = traces.by_colour(points, rows, painted, hollow, self.selection)
            counts = Counter(values[self._filtered(request, except_in=name)])
            entries = [(value, colour, counts[value]) for value, colour in colours.items() if counts[value]]
        if self.panel == "bout":
            drawn.append(traces.path(points, self.bout()))
        self.board.reply(traces=drawn, extent=traces.extent(points))
        self.fill("legend", column=name, entries=entries, rings=int(hollow[rows].sum()))
        self.fill("grain", "tools", "panel", "record")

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
        self.fill("current", row=int(request["call"]))

    def on_pick(self, request: Request) -> None:
        """Play a call, point it out, and show its neighbours."""
        self.picked = call = int(request["call"])
        had_path = self.panel == "bout"
        self.panel = "bout" if had_path and len(self.bout()) else "nearest"
        self.on_play(request)
        self.on_hover(request)
        if had_path:
            self.on_draw(request)
        else:
            self.fill("panel")
        self.board.reply(mark={"call": call, **{n: points[call].tolist() for n, points in self.maps.items()}})

    def on_panel(self, request: Request) -> None:
        """Change what the panel shows."""
        self.panel = request["to"]
        if self.panel == "types":
            request = request | {"colour": "found_type"}
            self.fill("colouring", colour="found_type")
        self.on_draw(request)

    def on_find(self, request: Request) -> None:
        """Pick the call with this row, id or file name, and bring it into view. Several that match are selected."""
        text, calls = request["find"].strip().casefold(), self.study.calls
        if not text:
            return
        names = calls["filename"].str.casefold()
        exact = (calls["id"] == text) | ("#" + calls.index.astype(str) == text) | (names == text)
        found = np.flatnonzero(exact if exact.any() else names.str.contains(text, regex=False))
        if not len(found):
            raise CallmapError(f"No call matches {request['find']!r}. Type part of a file name, an id, or a row: #12.")
        shown = np.intersect1d(found, self.visible)
        note = f" The filter hides {len(found) - len(shown):,}." if len(shown) < len(found) else ""
        if not len(shown):
            self.on_show_all(request)
            request, shown, note = request | {"filter": ""}, found, " The filter was in the way, and has been lifted."
        self.on_pick(request | {"call": shown[0]})
        self.on_select(request | {"calls": shown if len(shown) > 1 else []})
        if len(shown) > 1:
            self.board.reply(focus="[name=new_label]")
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
        picture = stretch_picture(*timeline.span_audio(self.study, rows.tolist()), self.study.settings)
        events = self._bouts.events[self._bouts.events["call"].isin(rows)]
        times = events[["onset_s", "offset_s"]] - events["onset_s"].min()
        left, right = (100 * times / picture.duration_s).clip(upper=100).to_numpy().T
        return picture, events[["call"]].assign(left=left, width=right - left)

    def colour_of(self, call: int) -> str:
        """Give a call the colour of its found type if the map shows those, and otherwise of its label."""
        if self.colour == "found_type":
            return self.type_colours()[self._grain().labels[call]]
        return self.colours[self.labels[call]]

    def on_play_bout(self, request: Request) -> None:
        """Play the picked call's bout."""
        self.play(*timeline.span_audio(self.study, self.bout().tolist()), self.speed)

    # Found types

    def _grain(self) -> Grain:
        if not self.grain:
            with self.board.progress("Finding the types…"):
                self.grain = Grain(self.study.types)
            self.found = self.grain.listed(self.given)
        return self.grain

    def type_colours(self) -> dict[str, str]:
        """Give each found type's colour on the map."""
        return palette.colours(self.found, palette=palette.OTHER_PALETTE)

    def on_grain(self, request: Request) -> None:
        """Show one type more, or one fewer."""
        self._grain().cut(self._grain().count + int(request["step"]))
        self.found = self._grain().listed(self.given)
        self.only.pop("found_type", None)  # the numbers now mean other types
        (self.on_filter if request.get("filter") == "found_type" else self.on_draw)(request)

    def on_name(self, request: Request) -> None:
        """Label the calls of one found type, but for those that a person has decided on one by one."""
        label, chosen = self.typed_label(request["type_name"]), self.found[request["type"]]
        self.catch_up()
        latest = self.applied.drop_duplicates("call", keep="last")
        own = queues.judged(self.study, latest)[chosen.rows]
        if own.all():
            raise CallmapError("Each call of this type has been decided on by itself. Select them to change them all.")
        more = f" {counted(int(own.sum()), 'call')} decided on singly did not change." if own.any() else ""
        self.decide(chosen.rows[~own].tolist(), label, more, how="lasso")
        self.redraw(request, [])
        later = [kind for kind in self.found.values() if not kind.name and int(kind.number) > int(chosen.number)]
        if later:
            self.board.reply(focus=f'[data-type="{later[0].number}"] input')

    def on_select_type(self, request: Request) -> None:
        """Select the calls of one found type."""
        self.on_select(request | {"calls": self.found[request["number"]].rows})

    # The selection

    def on_select(self, request: Request) -> None:
        """Select the lassoed `calls`, or `add` them, or select every call shown, or none."""
        chosen = self.visible if request.get("all") else np.array(request.get("calls", []), int)
        self.selection = np.union1d(self.selection, chosen) if request.get("add") else chosen
        if len(self.selection):
            self.panel = "group"
        self.on_draw(request)

    def gallery(self) -> list[int]:
        """Give some calls, spread evenly over the selection."""
        chosen = self.selection
        return chosen[np.linspace(0, len(chosen) - 1, min(GALLERY, len(chosen))).astype(int)].tolist()

    def make_up(self, name: str) -> list[tuple[str, int]]:
        """Count the selection's values of a column, the commonest first."""
        return Counter(self.column(name)[self.selection]).most_common()

    def on_label(self, request: Request) -> None:
        """Give the selection a label, or mark it as `junk`."""
        if not len(self.selection):
            raise CallmapError("No call is selected. Drag around some on the 2D map first.")
        junk = "junk" in request
        self.decide(
            self.selection.tolist(),
            None if junk else self.typed_label(request["new_label"]),
            not_a_call=junk,
            how="lasso",
        )
        self.selection = NOTHING
        self.redraw(request, [])

    def redraw(self, request: Request, calls: list[int]) -> None:
        """Show the labels as they are now."""
        self.only = {name: value for name, value in self.only.items() if value in self.column(name)}
        if request.get("filter") == "label":  # its list of values may have changed
            kept = request.get("equals", "")
            self.on_filter(request | {"value": kept if kept[1:] in self.labels else ""})
        else:
            self.on_draw(request)
        self.on_hover({"call": request.get("current", 0)})
        self.fill("known_labels")

    def on_download_selection(self, request: Request) -> None:
        """Send the selected rows of the corrected table."""
        self.catch_up()
        table = self.study.table().iloc[self.selection]
        self.board.reply(files.csv_bytes(table), download=f"{self.study.name}-selection.csv")
