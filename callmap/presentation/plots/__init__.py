"""A plot for each analysis, under the same name. Each returns a matplotlib figure; `figure.savefig(path)` saves it.

Plots that show calls or the colours of call types take the study first. The rest take only the analysis's result.
Whatever a module here lists in its `__all__` is found under `plots`, and is imported when first used.
"""

import ast
import re
from pathlib import Path

import lazy_loader


def _exported(path: Path) -> list[str]:
    # Reading the list from the source spares importing seaborn and every analysis.
    found = re.search(r"^__all__ = (\[.*?\])", path.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return ast.literal_eval(found[1]) if found else []


_NAMES = {path.stem: _exported(path) for path in Path(__file__).parent.glob("[!_.]*.py")}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=_NAMES, submod_attrs=_NAMES)
