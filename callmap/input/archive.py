"""Unpacking a zip of recordings, within stated limits and never outside its folder."""

import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO

from helpers.errors import CallmapError

MAX_UNPACKED_BYTES = 4 * 10**9
MAX_FILES = 200_000


def unpack(
    archive: Path | str | BinaryIO, folder: Path, *, max_bytes: int = MAX_UNPACKED_BYTES, max_files: int = MAX_FILES
) -> Path:
    """Unpack a zip into a new or empty folder, whole or not at all, and return the folder to use as a source.

    That is `folder` itself or, if the zip wraps everything in one folder, that one.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CallmapError(f"{folder} is not an empty folder, and nothing in it will be overwritten. Choose another.")
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = _members(zipped, max_bytes, max_files)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unpacking-") as scratch:
                for parts, member in members:
                    target = Path(scratch, "files", *parts)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    # zipfile stops at the declared size, and a link is written as a plain file.
                    with zipped.open(member) as packed, target.open("xb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
                if folder.exists():
                    folder.rmdir()
                Path(scratch, "files").rename(folder)
    except FileExistsError as error:
        raise CallmapError(f"The zip holds {Path(error.filename).name!r} twice in one folder. Rename one.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError, OSError) as error:
        raise CallmapError(f"The zip cannot be unpacked ({error}). Make it again as an ordinary .zip.") from None
    tops = {parts[0] if len(parts) > 1 else "" for parts, _ in members}
    return folder / tops.pop() if len(tops) == 1 else folder


def _members(zipped: zipfile.ZipFile, max_bytes: int, max_files: int) -> list[tuple[list[str], zipfile.ZipInfo]]:
    """Check the zip's index, before anything is written, and list each file with the parts of its path."""
    entries = [member for member in zipped.infolist() if not member.filename.endswith(("/", "\\"))]
    size = sum(member.file_size for member in entries)
    if size > max_bytes or len(entries) > max_files:
        raise CallmapError(
            f"The zip unpacks to {size / 1e6:,.0f} MB in {len(entries):,} files, and the limit is "
            f"{max_bytes / 1e6:,.0f} MB in {max_files:,} files. Unpack it yourself and choose the folder."
        )
    members = []
    for member in entries:
        name = member.filename
        if not member.flag_bits & 0x800:  # macOS writes names in UTF-8 without saying so
            name = name.encode("cp437", "replace").decode("utf-8", "replace")
            name = member.filename if "\ufffd" in name or "?" in name else name
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
        if not parts or name[0] in "/\\" or any(not part.strip(". ") or re.match("[a-zA-Z]:", part) for part in parts):
            raise CallmapError(f"The zip holds {name!r}, which points outside its folder. Make the zip again.")
        if member.flag_bits & 1:
            raise CallmapError("The zip needs a password. Make it again without one.")
        # zipfile expands the other methods without limit: 830 bytes of bzip2 can take 2 GB.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise CallmapError(
                f"{name!r} in the zip is neither stored nor deflated. Make an ordinary .zip (the method 'Deflate'), "
                "or unpack it yourself and choose the folder."
            )
        if parts[0] != "__MACOSX" and not parts[-1].startswith("."):
            members.append((parts, member))
    if not members:
        raise CallmapError("The zip holds no files. Put your recordings in it, with their table or annotations.")
    return members
