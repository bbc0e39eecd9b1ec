"""Files that have to agree with each other."""

import inspect
import re
import runpy
from pathlib import Path

import grimp
import networkx as nx

from helpers import Settings

ROOT = Path(__file__).parents[1]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_every_setting_is_documented():
    assert [name for name in Settings.model_fields if f"`{name}`" not in text("docs/settings.md")] == []


def test_links_in_the_docs_lead_somewhere():
    def leads_somewhere(page, path, anchor):
        target = page.parent / path if path else page
        if not anchor or not target.exists():
            return target.exists()
        headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md", ROOT / "notebooks/README.md"]
    links = [(page, *link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page))]
    assert links and [(link[0].name, *link[1:]) for link in links if not leads_somewhere(*link)] == []


def test_no_files_import_each_other_in_a_circle():
    imports = grimp.build_graph("helpers", "callmap", cache_dir=None)  # imports inside functions count too
    graph = nx.DiGraph(
        (one, other) for one in imports.modules for other in imports.find_modules_directly_imported_by(one)
    )
    assert [group for group in nx.strongly_connected_components(graph) if len(group) > 1] == []


def test_the_api_reference_is_current_and_every_function_in_it_names_its_parameters():
    make_api = runpy.run_path(ROOT / "docs/make_api.py")
    members = [member for section in make_api["used_names"]().values() for member in section.items()]
    functions = {name: value for name, value in members if inspect.isfunction(value) and not name.startswith("study.")}
    with_parameters = [name for name, value in functions.items() if inspect.signature(value).parameters]
    assert [name for name in with_parameters if "Parameters\n" not in functions[name].__doc__] == []
    assert text("docs/api.md") == make_api["render"](), "run: python docs/make_api.py"
