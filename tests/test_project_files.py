"""Files that have to agree with each other."""

import re
from pathlib import Path

from helpers import Settings

ROOT = Path(__file__).parents[1]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_binder_has_the_same_environment():
    assert text("binder/environment.yml").partition("\n")[2] == text("environment.yml").replace("-e .", "-e ..")


def test_every_setting_is_documented():
    assert [name for name in Settings.model_fields if f"`{name}`" not in text("docs/settings.md")] == []


def test_links_in_the_docs_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", text(page))]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
