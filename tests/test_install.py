"""The ways to install: one set of versions, and an editable install that needs no .pth file."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_binder_has_the_same_environment():
    assert text("binder/environment.yml").partition("\n")[2] == re.sub(
        r"(-c |-e )(\.$)?", lambda found: found[1] + (".." if found[2] else "../"), text("environment.yml"), flags=re.M
    )


def test_conda_is_given_one_version_of_every_dependency():
    assert "-c constraints.txt" in text("environment.yml")
    fixed = set(re.findall(r"^([\w.-]+)==", text("constraints.txt"), re.M))
    declared = tomllib.loads(text("pyproject.toml"))["project"]["dependencies"]
    assert {canonicalize_name(Requirement(line).name) for line in declared} <= fixed


def test_the_editable_install_survives_accents_and_an_ignored_pth_file(tmp_path):
    checkout, site = tmp_path / "Álvaro's 鳥", tmp_path / "site"
    for package in ("helpers", "callmap"):
        (checkout / package).mkdir(parents=True)
        (checkout / package / "__init__.py").touch()
    (checkout / "callmap/__main__.py").write_text("import helpers; print(ascii(helpers.__file__))")
    for name in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(ROOT / name, checkout)
    subprocess.run(
        [sys.executable, "-c", "import hatchling.build as b; b.build_editable('.')"], cwd=checkout, check=True
    )
    zipfile.ZipFile(next(checkout.glob("*.whl"))).extractall(site)

    # Windows' local code page can misread only what is not ASCII, and -S skips .pth files as a Mac skips hidden ones.
    assert all(path.read_bytes().isascii() for path in [*site.rglob("*.py"), *site.rglob("*.pth")])
    printed = subprocess.check_output([sys.executable, "-S", "-E", "-m", "callmap"], cwd=site, text=True)
    assert printed.strip() == ascii(str(checkout / "helpers/__init__.py"))
