"""The editable install, without the usual .pth file.

Python skips a .pth file that iCloud has marked as hidden, and on Windows 3.11 misreads one whose path has accents.
Here each package is installed as a stub, which hands over to the checkout.
"""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STUB = """\
import importlib.util
import sys

spec = importlib.util.spec_from_file_location(__name__, {path!a})
sys.modules[__name__] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])
"""


class EditableStubs(BuildHookInterface):
    """Hatchling finds this class by the file's name."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Put the stubs in the packages' place."""
        if version != "editable":
            return
        self.scratch = tempfile.TemporaryDirectory()
        for package in ("helpers", "callmap"):
            stub = Path(self.scratch.name, package)
            stub.write_text(STUB.format(path=str(Path(self.root, package, "__init__.py"))), encoding="ascii")
            build_data["force_include_editable"][str(stub)] = f"{package}/__init__.py"
