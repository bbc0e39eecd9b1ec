"""From a user's folder or zip to a finished study: choose, check, adjust, run."""

import io
import itertools
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from callmap import errors, files
from callmap.input import archive
from callmap.input.audio import read_span
from callmap.input.segmentation import trace
from callmap.presentation import palette, plots
from callmap.presentation.comparison import comparison_files
from callmap.presentation.dashboards import downloads, finder, form
from callmap.presentation.dashboards.jobs import Job
from callmap.presentation.dashboards.opening import typed_path
from callmap.presentation.dashboards.page import Page
from callmap.presentation.dashboards.pictures import Picture, picture
from callmap.presentation.dashboards.widget import Dashboard, Request
from callmap.presentation.dashboards.wording import FORM_CURES, SEARCH_BOXES, STUDY_BOXES, with_titles, worded
from callmap.presentation.listening import call_sound, data_uri
from callmap.presentation.results import write_results
from callmap.settings import Settings
from callmap.study import settings_file
from callmap.study.check import check
from callmap.study.comparison import compare
from callmap.study.folder import REVIEWS, SETTINGS, copy_decisions, record_of, sources_of, studies_folders
from callmap.study.study import Study
from callmap.study.variables import comparable_columns
from helpers.errors import CallmapError

EXAMPLES = 6
TABLES = (".csv", ".tsv", ".xlsx")


def make_study(**arguments: Any) -> dict[str, str]:
    """Make or update a study, with exactly these settings. This is the job behind Run."""
    return {"study": str(write_results(Study(**arguments, fresh=True)).parent)}


class NewSpeciesPage(Page):
    """The steps on the left, and what they lead to on the right. `form` holds the fields as last sent."""

    name = "new_species"
    boxes, search, max_gb = STUDY_BOXES, SEARCH_BOXES, archive.MAX_UNPACKED_BYTES / 1e9

    def __init__(self, board: Dashboard) -> None:
        super().__init__(board)
        board.home = self
        self.studies = studies_folders()[0]
        schema = Settings.model_json_schema()["properties"]
        self.choices = {name: (title, schema[name]["enum"]) for name, title in form.CHOICES.items()}
        self.study: Study | None = None
        self.finished = False
        self._upload: IO[bytes] = io.BytesIO()

        remembered = board.memory.get("job")
        self.job = Job(Path(remembered)) if remembered else Job.running_in(self.studies)
        earlier = self.job.read().get("form", {}) if self.job else board.memory.get("form", {})
        self.form: Request = form.EMPTY | earlier

    def show(self) -> None:
        """Draw the whole page afresh."""
        self.board.remember(page=self.name, folder=None)
        self.fill("page")
        if self.job:
            self.fill("working")
        elif self.form["source"]:
            self.on_check({})
        else:
            self.on_browse({})

    def _take(self, fields: Request, *, checking: bool = False) -> None:
        """Note what has changed in the form. Whatever was checked or run before no longer describes it."""
        if self.form["source"] not in ("", fields.get("source", self.form["source"])) and "same_calls" not in fields:
            self.form = dict(form.EMPTY)  # its settings and its name were for the source before
        self.form |= {name: fields[name] for name in self.form if name in fields}
        self.board.remember(form=self.form)
        self.study, self.finished = None, False
        self.fill("form")
        self.fill("run", checking=checking)

    # Choosing

    def saved(self) -> list[Path]:
        """List the finished studies nearby."""
        return sorted({path.parent for place in studies_folders() for path in place.glob(f"*/{SETTINGS}")})

    @staticmethod
    def first_recording(folder: Path) -> str:
        """Name a saved study's first recording, which tells apart studies whose folders had one name."""
        with suppress(OSError, ValueError, KeyError):  # the user may have edited or deleted the table
            return str(pd.read_csv(folder / "calls.csv", nrows=1)["filename"][0]).replace("../", "")
        return ""

    def on_browse(self, request: Request) -> None:
        """List a folder's subfolders and tables to choose from."""
        folder = Path(request.get("folder") or self.studies.parent).expanduser().resolve()
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        tables = [path for path in entries if path.suffix.lower() in TABLES]
        self.fill("browser", folder=folder, folders=list(filter(Path.is_dir, entries)), tables=tables)

    def on_upload(self, request: Request) -> None:
        """Take one part of a zip. After the last, unpack it into a new folder and check it."""
        if not request["offset"]:
            self._take({})
            self._upload = tempfile.TemporaryFile()  # noqa: SIM115 (it stays open from one part to the next)
        if request["size"] > archive.MAX_UNPACKED_BYTES:
            raise CallmapError(f"The zip is over {self.max_gb:g} GB. Unpack it yourself and choose the folder.")
        self._upload.write(request["buffers"][0])
        if self._upload.tell() < request["size"]:
            self.board.say(f"Uploading: {self._upload.tell() / request['size']:.0%}")
            self.board.reply(more=True)
            return
        stem = re.sub(r"[^\w-]+", "_", Path(request["file"]).stem)[:80]
        folders = (self.studies / ".uploads" / (f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
        with self._upload:
            source = archive.unpack(self._upload, next(folder for folder in folders if not folder.exists()))  # type: ignore[arg-type]
        self.on_check({"source": str(source)})

    # Checking

    def _arguments(self) -> dict[str, Any]:
        """Give the arguments of the form's study. One that exists first puts its own settings in the form."""
        place = form.place_of(self.form, self.studies)
        earlier = Study(**place)
        if str(earlier.folder) != self.form["settings_from"] and record_of(earlier.folder):
            self.form |= form.fields_for(earlier.recipe.given) | {"audio": str(earlier.audio_folder or "")}
        self.form["settings_from"] = str(earlier.folder)
        self.board.remember(form=self.form)
        return form.place_of(self.form, self.studies) | form.settings_of(self.form)

    def on_check(self, request: Request) -> None:
        """Read the source with the form's settings and any new `line` of them. Show the data check and examples."""
        if "line" in request:
            request = {"others": f"{self.form['others']}\n{request['line']}".strip()}
        self._take(request, checking=True)  # a click on Run may be what ended the edit, and must still arrive
        try:
            with self.board.progress("Reading the calls…"):
                study = Study(**self._arguments(), fresh=True)
                self._show_study(study)
            self.study = study
        except errors.LongRecordingsError:
            self.on_finder({})
        except (CallmapError, OSError) as error:
            facts = getattr(error, "facts", {})
            moved = Path(facts["folder"]) if isinstance(error, errors.SourceMovedError) else None
            self.fill("problem", text=worded(error, FORM_CURES, STUDY_BOXES), tables=facts.get("tables"), moved=moved)
        self.fill("form", "run")

    def _show_study(self, study: Study) -> None:
        study.reviews.refresh()
        # Spread over the labels, and within them from short to long.
        order = study.calls.sort_values(["label", "duration_s"]).index
        rows = order[(np.arange(EXAMPLES) * 2 + 1) * len(order) // (2 * EXAMPLES)]
        examples = {int(row): self._picture(study, row) for row in rows}
        checked = check(study)
        figure = data_uri(plots.data_check(checked, colours=palette.study_colours(study)).png(90), "image/png")
        self.fill("overview", study=study, examples=examples, findings=checked.findings, figure=figure)

    @staticmethod
    def titled(text: str) -> str:
        """Name settings in a finding as the form does."""
        return with_titles(text, STUDY_BOXES)

    @staticmethod
    def _picture(study: Study, call: int) -> Picture:
        decibels = study.spectrograms[call]
        return picture(decibels, len(decibels) * (study.settings.hop_s or 0), study.settings)

    def on_play(self, request: Request) -> None:
        """Play one of the examples."""
        if self.study:
            sound, note = call_sound(self.study, int(request["call"]))
            self.board.reply(sound, sound=note)

    def namesakes(self, study: Study) -> list[Path]:
        """List the other studies of the same source."""
        return [folder for folder in self.saved() if folder != study.folder and study.source in sources_of(folder)]

    def name_of(self, folder: Path) -> str:
        """Give what to type as a study's name, to mean this folder."""
        return folder.name if folder.parent == self.studies else str(folder)

    def earlier_searches(self, study: Study) -> list[Path]:
        """List the studies with decisions that other searches of the same recordings led to."""
        if Path(study.source).parent != self.studies or (study.folder / REVIEWS).exists():
            return []
        found = []
        for folder in self.saved():
            table = Path(settings_file.read(folder / SETTINGS).source or "")
            if (folder / REVIEWS).is_file() and table.parent == self.studies and table.is_file():
                listed = pd.read_csv(table, usecols=lambda name: name == "filename", encoding_errors="replace")
                found += [folder] * bool(listed.isin(set(study.calls["filename"])).any(axis=None))
        return found

    def on_inherit(self, request: Request) -> None:
        """Start this study's decisions as a copy of another's. Each moves to the call that overlaps its own."""
        if self.study:
            copy_decisions(Path(request["folder"]), self.study.folder)
        self.on_check(request)

    # Finding calls in long recordings

    def _recordings(self) -> Path:
        path = Path(typed_path(self.form["source"])).expanduser().resolve()
        if not self.form["source"].strip() or not path.exists():
            raise CallmapError("First choose the folder of recordings, or upload a zip of them.")
        return path

    def _options(self) -> dict[str, Any]:
        return form.search_options(self.form | {"search_start_s": ""})

    def on_finder(self, request: Request) -> None:
        """Show the search's boxes, and the first recording that has calls."""
        self._take(request)
        self.fill("finder", recordings=list(finder.recordings_in(self._recordings())))
        self.on_recording({})

    def on_recording(self, request: Request) -> None:
        """Preview a stretch that has calls, in the chosen `recording` or else in the first that has any."""
        self._take(request)
        recordings = finder.recordings_in(self._recordings())
        tried = {request["recording"]: recordings[request["recording"]]} if request.get("recording") else recordings
        try:
            with self.board.progress("Looking for calls…"):
                name, start_s, problems = finder.first_with_calls(tried, self._options())
        except CallmapError as error:
            self.fill("trace", figure="", problems=[worded(error, FORM_CURES, SEARCH_BOXES)])
            return
        self.form["search_start_s"] = f"{start_s:g}"
        self.fill("stretch", recordings=list(recordings), chosen=name)
        self._preview(name, problems)

    def on_preview(self, request: Request) -> None:
        """Show the same stretch with other options, or another stretch."""
        self._take(request)
        self._preview(request["recording"], [])

    def _stretch(self, name: str) -> tuple[Path, float]:
        try:
            start_s = float(form.search_options(self.form).get("start_s", 0))
        except ValueError:
            raise CallmapError("Type a number of seconds under start_s.") from None
        return finder.recordings_in(self._recordings())[name], start_s

    def _preview(self, name: str, problems: list[str]) -> None:
        try:
            path, start_s = self._stretch(name)
            figure = plots.segmentation(path, start_s=start_s, duration_s=finder.SHOWN_S, **self._options())
        except CallmapError as error:
            self.fill("trace", figure="", problems=[worded(error, FORM_CURES, SEARCH_BOXES)])
        else:
            self.fill("search", used=trace(path, stop_s=finder.SHOWN_S, **self._options()).options.model_dump())
            self.fill("trace", figure=data_uri(figure.png(), "image/png"), problems=problems)

    def on_listen(self, request: Request) -> None:
        """Play the stretch that is shown, on its loudest channel."""
        path, start_s = self._stretch(request["recording"])
        channels, rate = read_span(path, start_s, start_s + finder.SHOWN_S)
        self.play(channels[:, channels.std(axis=0).argmax()], rate)

    # Jobs

    def on_segment(self, request: Request) -> None:
        """Start finding the calls in every recording."""
        self._take(request)
        arguments = {"recordings": str(self._recordings()), "studies": str(self.studies), "options": self._options()}
        self._start(f"{finder.__name__}:find_calls", arguments, "Finding the calls")

    def on_run(self, request: Request) -> None:
        """Start making the study, with its scores and its report."""
        if self.study:
            self._start(f"{__name__}:make_study", self._arguments(), f"Making the study {self.study.name}")

    def _start(self, task: str, arguments: dict[str, Any], title: str) -> None:
        self.job = self.job or Job.start(self.studies, task, arguments, form=self.form, title=title)
        self.board.remember(job=str(self.job.folder))
        self.fill("form", "run", "working")

    def on_stop(self, request: Request) -> None:
        """Stop the job."""
        if self.job:
            self.job.stop()
        self.on_poll(request)

    def on_poll(self, request: Request) -> None:
        """Show how far the job is, or what it has led to. With no job, count labels given in another window."""
        if not self.job:
            if self.study:
                self._show_study(self.study)
            return
        outcome = self.job.outcome()
        if outcome is None:
            self.fill("latest")
            return
        searched, self.job = "recordings" in self.job.read().get("arguments", {}), None
        self.board.remember(job=None)
        if "table" in outcome:
            self.on_check(
                {"source": outcome["table"], "audio": "", "recordings": self.form["source"], "same_calls": ""}
            )
            self.board.say(f"Found {outcome['calls']:,} calls, listed in {outcome['table']}.")
            return
        (self.on_finder if searched else self.on_check)({})
        if "problem" in outcome:
            self.board.say(with_titles(outcome["problem"], SEARCH_BOXES if searched else STUDY_BOXES), problem=True)
        else:
            self.finished = True
            self.fill("run")
            if self.study:
                self.fill("standing", study=self.study)
            self.board.say(f"The study is saved in {outcome['study']}")

    # Finished studies

    def on_explore(self, request: Request) -> None:
        """Open a finished study in the explorer."""
        self.board.go(self.board.make("opening", request["folder"]))

    @staticmethod
    def _opened(request: Request) -> Study:
        try:
            return Study.open(request["folder"])
        except CallmapError as error:
            raise CallmapError(f"{error.problem} Press “Explore the map” to put that right.") from None

    def on_compare(self, request: Request) -> None:
        """Offer a study's columns. Given one to compare `by`, save and show the comparison, as the command does."""
        study = self._opened(request)
        self.fill("comparison", study=study, columns=comparable_columns(study), asked=request)
        if "chosen" not in request:
            return
        with self.board.progress("Comparing…"):
            found = compare(
                study, request["by"], within_types=bool(request["within"]), read_as=request["read_as"] or None
            )
            contents = comparison_files(study, found)
        figures = [data_uri(content, "image/png") for name, content in contents.items() if name.endswith(".png")]
        self.fill("compared", found=found, figures=figures)
        files.write_all_ours({study.folder / name: content for name, content in contents.items()})

    def on_report(self, request: Request) -> None:
        """Send a study's report, for a new tab."""
        downloads.send_report(self.board, self._opened(request))

    def on_download(self, request: Request) -> None:
        """Send all that the commands would write for a study, as one zip."""
        study = self._opened(request)
        with self.board.progress("Writing the results, with the labels as they are now…"):
            self.board.reply(downloads.zipped(study), download=f"{study.folder.name}-results.zip")
