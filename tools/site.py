"""Build the manual into `site` with Sphinx: python -m tools.site

The pages in `docs` are plain Markdown, with nothing of Sphinx in them. So they are copied, and the
copy gets the table of contents, the credits and the API pages. Any warning fails the build.
"""

import importlib
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import bnlearn_params as bp

ROOT = Path(__file__).parents[1]
CONTENTS = {
    "Start": "tutorial",
    "Studies": "studies/asia-alarm studies/raters studies/treatment studies/survey studies/cohort",
    "Fit a model": "estimators missing-data numbers regressions knowledge experts hidden time "
    "surveys large-data",
    "Use a model": "queries error-bars forecasts judging command migrating",
    "Reference": "default-priors data-files files model-file limits datasets/README "
    "structures/README architecture",
    "API": "api api/inputs api/learning api/inference api/results api/files api/kinds api/priors "
    "api/constraints api/plot api/settings api/errors",
    "Benchmarks": "benchmarks benchmarks/speed benchmarks/models benchmarks/size "
    "benchmarks/accuracy benchmarks/coverage benchmarks/checks",
}
_SETTINGS = {
    "project": "bnlearn-params",
    "release": bp.__version__,
    "extensions": ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", __spec__.name],
    "myst_enable_extensions": ["dollarmath"],
    "myst_heading_anchors": 3,
    "default_role": "code",  # docstrings quote code in single backticks, as Markdown does
    "add_module_names": False,
    "autodoc_typehints": "none",  # the annotations name the package's inner types
    "napoleon_custom_sections": [("Attributes", "params_style")],
    "napoleon_use_rtype": False,
    "toc_object_entries_show_parents": "hide",
    "smartquotes_action": "D",  # dashes, but no curly quotes around Python's strings
    "html_theme": "furo",
    "html_title": f"bnlearn-params {bp.__version__}",
    "html_math_renderer": "mathml",
    "html_static_path": [str(ROOT / "tools" / "site.css")],
    "html_css_files": ["site.css"],
    "html_copy_source": False,
    "html_show_copyright": False,
}
_CREDITS = "datasets/README.md", "structures/README.md"
_MODULES = "kinds", "priors", "constraints", "plot"
_API_PAGES = {
    "inputs": ("Graphs and data", ["graph", "data"]),
    "learning": ("Fitting and validating", ["learning"]),
    "inference": ("Asking", ["inference"]),
    "results": ("Results", ["model", "nodes"]),
    "files": ("Files and other libraries", ["formats", "integrations", "plot", "compiling"]),
    "errors": ("Errors and warnings", ["errors"]),
}
"""The title of each page of `bp`'s own names, and the layers of the package that define them."""


def _entry(path: str, value: object, *, has_members: bool) -> str:
    """Return the directive that documents a public name from its docstring."""
    if not isinstance(value, type):
        return f".. autofunction:: {path}\n"
    if issubclass(value, BaseException):
        return f".. autoexception:: {path}\n"
    members = "   :members:\n   :inherited-members: Mapping\n" if has_members else ""
    no_arguments = "" if "Parameters\n" in (value.__doc__ or "") else "()"  # users do not make it
    return f".. autoclass:: {path}{no_arguments}\n{members}"


def api_pages() -> dict[str, str]:
    """Return the text of each API page, by its file. Together they have every public name."""
    page_of = {layer: page for page, (_, layers) in _API_PAGES.items() for layer in layers}
    entries = defaultdict(list, settings=[".. automodule:: bnlearn_params.settings\n"])
    for name in sorted(bp.__all__, key=str.lower):
        if callable(value := getattr(bp, name)):
            page = page_of[value.__module__.split(".")[1]]
            entries[page].append(_entry(f"bnlearn_params.{name}", value, has_members=True))
    for name in *_MODULES, "integrations.sklearn":
        module = importlib.import_module(f"bnlearn_params.{name}")
        entries[name if name in _MODULES else "files"] += (
            _entry(f"{module.__name__}.{own}", getattr(module, own), has_members=False)
            for own in module.__all__
        )
    titles = {page: _API_PAGES[page][0] if page in _API_PAGES else f"bp.{page}" for page in entries}
    return {
        f"api/{page}.rst": "\n".join([f"{title}\n{'=' * len(title)}\n", *entries[page]])
        for page, title in titles.items()
    }


def _table_of_contents() -> str:
    trees = (
        "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages.split(), "```\n"])
        for caption, pages in CONTENTS.items()
    )
    return "".join(trees)


def _write_sources(folder: Path) -> None:
    shutil.copytree(ROOT / "docs", folder)
    pages = {page.relative_to(folder): page.read_text("utf-8") for page in folder.rglob("*.md")}
    pages[Path("index.md")] += _table_of_contents()
    for name in _CREDITS:  # in the repository they lie beside `docs`, and on the site within it
        pages = {path: text.replace(f"../{name}", name) for path, text in pages.items()}
        pages[Path(name)] = (ROOT / name).read_text("utf-8")
    for path, text in (pages | api_pages()).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text, "utf-8")


def _write_formula(writer: HTML5Translator, node: nodes.Element) -> None:
    """Write LaTeX as MathML, which browsers draw themselves, so the site needs no network."""
    tag, display = ("span", "inline") if isinstance(node, nodes.math) else ("div", "block")
    writer.body.append(f'<{tag} class="formula">{convert(node.astext(), display=display)}</{tag}>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    """Sphinx calls this, since this module is one of its extensions."""
    app.add_html_math_renderer("mathml", (_write_formula, None), (_write_formula, None))


def build(site: Path) -> int:
    """Build the site, and return the exit status."""
    shutil.rmtree(site, ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        sources, cache = Path(name, "docs"), Path(name, "cache")
        _write_sources(sources)
        app = Sphinx(
            sources, None, site, cache, "html", _SETTINGS, status=None, warningiserror=True
        )
        app.build()
        return app.statuscode


if __name__ == "__main__":
    sys.exit(build(ROOT / "site"))
