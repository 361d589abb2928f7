"""The manual shows what its examples give, and the sample data is what its script makes."""

import re
import runpy

import pytest

from tools import examples
from tools.examples import ROOT

PAGES = {page.relative_to(ROOT).as_posix(): page for page in examples.PAGES}


@pytest.mark.parametrize("name", [name for name in PAGES if examples.has_examples(PAGES[name])])
def test_a_page_shows_what_its_examples_give(name):
    problems = list(examples.outdated(PAGES[name], examples.run_page(PAGES[name])))
    assert not problems, "\n".join([*problems, "If that is right, run `make examples`."])


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)[)#]", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+\.py)`", PAGES["docs/architecture.md"].read_text("utf-8"))
    files = [
        path.as_posix()
        for top in ("bnlearn_params", "tests")
        for path in (ROOT / top).rglob("*.py")
    ]
    assert len(named) > 10
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_samples_are_what_their_script_makes(tmp_path):
    runpy.run_path(str(ROOT / "datasets" / "make.py"))["main"](tmp_path)
    made = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert len(made) == 5
    assert made == {name: (ROOT / "datasets" / name).read_text() for name in made}
