"""MkDocs hooks: the pages that are not in `docs`, and formulas that need no script to show."""

import html
import importlib
import re
from collections import defaultdict
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import bnlearn_params as bp

ROOT = Path(__file__).parents[1]
_CREDITS = "datasets/README.md", "structures/README.md"
_MODULES = "kinds", "priors", "constraints", "plot"
_PAGES = {
    "inputs": ("Graphs and data", ["graph", "data"]),
    "learning": ("Fitting and validating", ["learning"]),
    "inference": ("Asking", ["inference"]),
    "results": ("Results", ["model", "nodes"]),
    "files": ("Files and other libraries", ["formats", "integrations", "plot", "compiling"]),
    "errors": ("Errors and warnings", ["errors"]),
}
"""The title of each page of the API reference, and the layers whose public names it has."""
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def _entry(path: str, value: object) -> str:
    """Ask mkdocstrings for an object. Of a class that users make, just the arguments are public."""
    is_plain = (
        path.split(".")[1] in (*_MODULES, "integrations") or "Error" in path or "Warning" in path
    )
    options = "    options: {members: false}\n" if is_plain and isinstance(value, type) else ""
    return f"::: {path}\n{options}"


def api_pages() -> dict[str, str]:
    """Return the Markdown of each page, which together have every public name."""
    page_of = {layer: page for page, (_, layers) in _PAGES.items() for layer in layers}
    entries = defaultdict(list)
    for name in sorted(bp.__all__, key=str.lower):
        if callable(value := getattr(bp, name)):
            layer = value.__module__.split(".")[1]
            entries[page_of[layer]].append(_entry(f"bnlearn_params.{name}", value))
    for name in *_MODULES, "integrations.sklearn":
        module = importlib.import_module(f"bnlearn_params.{name}")
        own = (_entry(f"{module.__name__}.{x}", getattr(module, x)) for x in module.__all__)
        entries[name if name in _MODULES else "files"] += own
    entries["settings"] = [
        "::: bnlearn_params.settings\n    options: {members: false, show_root_heading: false}\n"
    ]
    titles = {page: title for page, (title, _) in _PAGES.items()}
    return {
        f"api/{page}.md": "\n".join([f"# {titles.get(page, f'bp.{page}')}\n", *own])
        for page, own in entries.items()
    }


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = api_pages() | {name: (ROOT / name).read_text("utf-8") for name in _CREDITS}
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **context: object) -> str:
    """In the repository the credits lie beside `docs`, and on the site within it."""
    for name in _CREDITS:
        markdown = markdown.replace(f"../{name}", name)
    return markdown


def on_page_content(content: str, **context: object) -> str:
    """Turn LaTeX into MathML, which browsers draw themselves."""

    def as_mathml(formula: re.Match[str]) -> str:
        tag, latex = formula[1], html.unescape(formula[2])
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        return f'<{tag} class="formula">{mathml}</{tag}>'

    return _FORMULA.sub(as_mathml, content)
