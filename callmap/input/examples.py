"""The example data sets, made or downloaded on first use and kept in a per-user cache."""

import hashlib
import io
import os
import re
import shutil
import tomllib
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import soundfile

from callmap import files
from callmap.input import synthetic
from helpers.errors import CallmapError
from helpers.log import log

NAMES = ("synthetic", "synthetic_hybrids", "synthetic_bouts", "zebra_finch")

_FINCH_FILE = re.compile(r"(?P<bird>[^_-]+)[_-]+(?P<date>\d+)[_-]+(?P<tag>.*)")


def _cache() -> Path:
    if chosen := os.environ.get("CALLMAP_DATA"):
        return Path(chosen).expanduser().resolve()
    import pooch

    return pooch.os_cache("callmap")


def _made_once(name: str, inputs: list[Path], make: Callable[[Path], object]) -> Path:
    """Return the folder that `make` fills, named after the files it depends on. It appears whole or not at all."""
    key = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:10]
    folder = _cache() / f"{name}-{key}"
    if (folder / "calls.csv").is_file():
        return folder
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            # Another process may have made it while this one waited.
            if not (folder / "calls.csv").is_file():
                scratch = folder.with_name(f".{folder.name}.part")
                for leftover in (scratch, folder):
                    shutil.rmtree(leftover, ignore_errors=True)
                scratch.mkdir()
                make(scratch)
                scratch.rename(folder)
    except OSError as error:
        raise CallmapError(
            f"Cannot keep the example data in {folder.parent} ({error}). "
            "Set the environment variable CALLMAP_DATA to a folder that you can write to."
        ) from None
    return folder


def _synthetic(n_calls: int, *, bouts: bool = False) -> Path:
    name, write = ("synthetic_bouts", synthetic.write_bouts) if bouts else ("synthetic", synthetic.write_repertoire)

    def make(folder: Path) -> None:
        log.info("Synthesising %s example calls. This happens once.", f"{n_calls:,}")
        write(folder, n_calls=n_calls)

    inputs = [files.bundled("data") / "synthetic.toml", Path(synthetic.__file__)]
    return _made_once(f"{name}-{n_calls}", inputs, make)


def _listing(name: str) -> dict[str, Any]:
    return tomllib.loads((files.bundled("data") / "downloads.toml").read_text(encoding="utf-8"))[name]


def _download(name: str) -> Path:
    """Fetch an archive, unless the cache holds one with the right checksum."""
    import pooch

    listing, archive = _listing(name), _cache() / f"{name}.zip"
    by_hand = f"Download {listing['url']} in a browser, save it as {archive} without unzipping it, and run again."
    # pooch would replace such a file, which may be a person's own.
    if archive.exists() and f"md5:{pooch.file_hash(archive, 'md5')}" != listing["checksum"]:
        raise CallmapError(f"{archive} is incomplete or is another file: its checksum is wrong. {by_hand}")
    if not archive.exists():
        log.info("Downloading the %s example (%s MB). This happens once.", name, listing["megabytes"])
        pooch.get_logger().setLevel("WARNING")
        try:
            pooch.retrieve(listing["url"], listing["checksum"], fname=archive.name, path=archive.parent)
        except (OSError, ValueError) as error:
            cause = "the network or the server failed" if isinstance(error, OSError) else "its checksum is wrong"
            raise CallmapError(
                f"Could not download the {name} example: {cause}. {by_hand} The example 'synthetic' needs no network."
            ) from error
    return archive


def _unpack_zebra_finch(folder: Path) -> None:
    """Copy the single calls out of the archive, wherever they lie in it, and list them in calls.csv."""
    listing = _listing("zebra_finch")
    rows: list[tuple[str, ...]] = []
    (folder / "audio").mkdir()
    with zipfile.ZipFile(_download("zebra_finch")) as archive:
        paths = [PurePosixPath(member) for member in archive.namelist()]
        clips = [path for path in paths if path.suffix.lower() == ".wav" and not path.name.startswith(".")]
        for clip in clips:
            parts = _FINCH_FILE.fullmatch(clip.stem)
            bird, date, tag = parts.groups() if parts else ("", "", "")
            label = listing["types"].get(tag[:2].lower(), "")
            if "seq" in clip.stem.lower() or label in listing["bouts"]:
                continue
            content = archive.read(str(clip))
            if soundfile.info(io.BytesIO(content)).duration <= listing["longest_s"]:
                taken = (folder / "audio" / clip.name).exists()
                filename = f"{clip.stem}-{len(rows)}.wav" if taken else clip.name
                (folder / "audio" / filename).write_bytes(content)
                rows.append((filename, label, bird, date))
    table = pd.DataFrame(sorted(rows), columns=["filename", "label", "individual", "date"])
    # One bird is spelt in several letter cases; its commonest spelling stands for all.
    birds = table["individual"].mask(table["individual"].str.lower().str.startswith(listing["not_a_bird"]), "")
    table["individual"] = birds.groupby(birds.str.lower()).transform(lambda spellings: spellings.mode().iloc[0])
    files.write_ours(folder / "calls.csv", files.csv_bytes(table))
    log.info("Kept the %d single calls among the archive's %d clips. %s", len(table), len(clips), listing["credit"])


def _check_name(name: str) -> None:
    if name not in NAMES:
        raise CallmapError(f"There is no example called {name!r}. Choose from: {', '.join(NAMES)}.")


def example_table(name: str, *, synthetic_calls: int = 1500) -> Path:
    """Return the path of an example's call table, making or downloading the example on first use.

    Examples are kept in the user's cache folder, or in the folder that the environment variable CALLMAP_DATA names.
    """
    _check_name(name)
    if name == "zebra_finch":
        inputs = [files.bundled("data") / "downloads.toml", Path(__file__)]
        return _made_once(name, inputs, _unpack_zebra_finch) / "calls.csv"
    folder = _synthetic(synthetic_calls, bouts=name == "synthetic_bouts")
    return folder / ("hybrids.csv" if name == "synthetic_hybrids" else "calls.csv")


def credit(name: str) -> str:
    """Say in a sentence where an example comes from, and under what licence."""
    _check_name(name)
    if name == "zebra_finch":
        return _listing(name)["credit"]
    return "These calls are synthetic: callmap's synthesiser made them (MIT licence), and no animal was recorded."


def synthetic_truth(synthetic_calls: int = 1500) -> pd.DataFrame:
    """Return what was planted in the synthetic example, with a row for each row of its call table.

    The columns are filename, label (as given), true_label, wrong and unlabelled (both boolean), and blend (how far,
    from 0 to 0.5, a call of a graded type lies towards its partner).
    """
    return pd.read_csv(_synthetic(synthetic_calls) / "truth.csv", keep_default_na=False)


def synthetic_chain() -> pd.DataFrame:
    """Return the Markov chain planted in `synthetic_bouts`: the chance that a row's type is followed by a column's.

    The row "start" says how bouts begin, and the column "end" how they finish.

    Examples
    --------
    >>> float(synthetic_chain().loc["lead", "close"])
    0.8
    """
    return pd.DataFrame(synthetic.read_recipe()["bouts"]["steps"]).T.fillna(0.0)
