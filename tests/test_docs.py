"""The manual shows what its examples give, and the sample data is what its script makes."""

import re
import runpy

import pytest

import bnlearn_params as bp
from tools import examples
from tools.examples import ROOT

PAGES = {
    page.relative_to(ROOT).as_posix(): page for page in [*examples.PAGES, ROOT / "CONTRIBUTING.md"]
}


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
        for top in ("bnlearn_params", "tests", "tools")
        for path in (ROOT / top).rglob("*.py")
    ]
    assert len(named) > 10
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_samples_are_what_their_script_makes(tmp_path):
    runpy.run_path(str(ROOT / "datasets" / "make.py"))["main"](tmp_path)
    made = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert len(made) == 5
    assert made == {name: (ROOT / "datasets" / name).read_text() for name in made}


@pytest.mark.parametrize(
    "page", sorted((ROOT / "docs" / "studies").glob("*.md")), ids=lambda x: x.stem
)
def test_a_study_shows_no_warning_and_ends_by_checking_its_reference(page):
    text = page.read_text("utf-8")
    assert "Warning: " not in text
    assert "assert " in text.rpartition("```python")[2]


def test_the_citation_names_this_version():
    assert f"\nversion: {bp.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


PAGE = """```python
import matplotlib.pyplot as plt, bnlearn_params as bp
print(round(2 / 3, 3), "rows", 12)
plt.bar([0, 1], [1, 2])
```

![Bars](bars.png)
"""


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("0.667 rows", "0.666  rows", None),
        ("0.667 rows", "0.665 rows", "prints"),
        ("rows 12", "rows 13", "prints"),
        ("0.667 rows", "0.667 cases", "prints"),
        ("[1, 2]", "[2, 1]", "another figure"),
        ("![Bars](bars.png)", "", "put a link"),
        ("plt.bar", "bp.errors.warn('Mind.'); plt.bar", "BayesNetWarning: Mind."),
    ],
)
def test_a_page_that_shows_something_else_is_found(write, old, new, problem):
    page = write("page.md", PAGE)
    assert examples.refresh(page) == []
    assert old in page.read_text()
    page.write_text(page.read_text().replace(old, new))
    found = list(examples.outdated(page, examples.run_page(page)))
    assert [problem in text for text in found] == ([] if problem is None else [True])
