"""Write docs/api.md, an index of what `from helpers import ...` gives, from the docstrings' first lines."""

import inspect
import json
import re
from pathlib import Path
from typing import Any

import helpers

ROOT = Path(__file__).resolve().parents[1]
OPENING = """# API index

Import each of these with `from helpers import ...`. In a notebook, `name?` gives its parameters, shapes and units.
This page lists what the lessons and the manual use, and is made by `python docs/make_api.py`.
"""


def used_code() -> str:
    """Join the lessons' code and the manual's text."""
    cells = [cell for path in ROOT.glob("notebooks/*.ipynb") for cell in json.loads(path.read_bytes())["cells"]]
    pages = [path for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if path.stem not in ("api", "architecture")]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return "\n".join(code + [path.read_text(encoding="utf-8") for path in pages])


def used_names() -> dict[str, dict[str, Any]]:
    """Give, under each heading, the functions and classes by name."""
    called = set(re.findall(r"(\w+)\.(\w+)\(", used_code()))
    offered = {name: getattr(helpers, name) for name in sorted(helpers.__all__)}
    found = {
        "Functions and classes": {name: value for name, value in offered.items() if callable(value)},
        "Study": {f"study.{name}": value for name, value in inspect.getmembers(helpers.Study) if name[0] != "_"},
    }
    for home, module in offered.items():
        names = sorted(name for owner, name in called if owner == home and hasattr(module, name))
        if inspect.ismodule(module) and names:
            found[home] = {f"{home}.{name}": getattr(module, name) for name in names}
    return found


def render() -> str:
    """Make the page."""
    text = OPENING
    for heading, members in used_names().items():
        summaries = {name: (inspect.getdoc(value) or "").partition("\n")[0] for name, value in members.items()}
        text += f"\n## {heading}\n\n" + "".join(f"- `{name}`: {summary}\n" for name, summary in summaries.items())
    return text


if __name__ == "__main__":
    (ROOT / "docs/api.md").write_text(render(), encoding="utf-8")
