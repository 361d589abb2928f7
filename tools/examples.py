"""Run the manual's examples, and write their results into it: python -m tools.examples [page ...]

A page runs from top to bottom, in a folder that has `datasets` and `structures`:

- A `python` block runs in the page's one namespace.
- In a `sh` block, the lines that begin with `bnlearn-params` run.
- The `toml` blocks together are the file `spec.toml`.

What a block prints or warns of stands right after it, in a `text` block. If it draws a figure, a
link to a PNG file comes next. This script writes the text and the file, and the tests check both.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

from bnlearn_params import BayesNetWarning
from bnlearn_params.cli import main as run_command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_EXAMPLE = re.compile(
    r"^(?P<block>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
    r"(?P<link>\n!\[[^\]]*\]\((?P<image>[^)]+\.png)\)\n)?",
    re.MULTILINE | re.DOTALL,
)
_SPEC = re.compile(r"^```toml\n(.*?)^```", re.MULTILINE | re.DOTALL)
_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_WIDTH = 100
"""Frames and warnings are wrapped at this many characters."""
_THUMBNAIL = (64, 48)
_MOST_SHADE = 12
"""Figures are alike if no pixel of their thumbnails differs by more, on a scale of 255."""


@dataclass(frozen=True)
class Result:
    """What one example printed, and the PNG of the figure that it drew, if any."""

    example: re.Match[str]
    output: str
    figure: bytes | None


def has_examples(page: Path) -> bool:
    return bool(re.search(r"^(```python|bnlearn-params )", page.read_text("utf-8"), re.MULTILINE))


def run_page(page: Path) -> list[Result]:
    """Run each of a page's examples, in a folder of its own."""
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    with _own_folder(), pd.option_context("display.width", _WIDTH, "display.max_columns", 30):
        Path("spec.toml").write_text("".join(_SPEC.findall(text)), "utf-8")
        return [_run(example, namespace, page) for example in _EXAMPLE.finditer(text)]


@contextlib.contextmanager
def _own_folder() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in ("datasets", "structures"):
            shutil.copytree(ROOT / name, name)
        yield


def _run(example: re.Match[str], namespace: dict[str, str], page: Path) -> Result:
    plt.close("all")
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), _warnings_printed():
        if example["language"] == "python":
            # Blank lines in front give a traceback the page's own line numbers.
            code = "\n" * _line_of(example) + example["code"]
            exec(compile(code, str(page), "exec"), namespace)
        else:
            with contextlib.redirect_stderr(printed):
                _run_commands(example["code"])
    lines = printed.getvalue().strip("\n").splitlines()
    return Result(example, "".join(f"{line.rstrip()}\n" for line in lines), _drawn_figure())


@contextlib.contextmanager
def _warnings_printed() -> Iterator[None]:
    """Make the library's warnings a part of the output, since a reader will see them too."""

    def show(message: Warning | str, category: type[Warning], *place: object) -> None:
        if issubclass(category, BayesNetWarning):
            print(textwrap.fill(f"{category.__name__}: {message}", _WIDTH))

    with warnings.catch_warnings():
        warnings.simplefilter("always", BayesNetWarning)
        warnings.showwarning = show
        yield


def _run_commands(script: str) -> None:
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("bnlearn-params ") and run_command(shlex.split(line, comments=True)[1:]):
            raise RuntimeError(f"This command failed: {line}")


def _drawn_figure() -> bytes | None:
    """Return the open figure as a PNG of 256 colours, which is a third of the size."""
    if not plt.get_fignums():
        return None
    drawn, small = io.BytesIO(), io.BytesIO()
    plt.savefig(drawn, dpi=130, bbox_inches="tight")
    plt.close("all")
    Image.open(drawn).convert("RGB").quantize(256).save(small, "png", optimize=True)
    return small.getvalue()


def _line_of(example: re.Match[str]) -> int:
    return example.string.count("\n", 0, example.start()) + 1


def is_same_output(shown: str, printed: str) -> bool:
    """Compare two outputs but for spacing. Machines may round a last decimal differently."""
    pieces = [_NUMBER.split(text) for text in (shown, printed)]
    words = [["".join(word.split()) for word in some[::2]] for some in pieces]
    return words[0] == words[1] and all(map(_is_same_number, pieces[0][1::2], pieces[1][1::2]))


def _is_same_number(shown: str, printed: str) -> bool:
    mantissa, _, exponent = shown.partition("e")
    decimals = len(mantissa.partition(".")[2])
    last_place = 10.0 ** (int(exponent or 0) - decimals) if decimals else 0
    return abs(float(shown) - float(printed)) <= 1.5 * last_place


def is_same_figure(path: Path, figure: bytes) -> bool:
    """Compare thumbnails, since versions of matplotlib differ in single pixels."""
    if not path.exists():
        return False
    saved, drawn = (
        np.asarray(Image.open(io.BytesIO(png)).convert("RGB").resize(_THUMBNAIL), dtype=int)
        for png in (path.read_bytes(), figure)
    )
    return bool(np.abs(saved - drawn).max() <= _MOST_SHADE)


def outdated(page: Path, results: list[Result]) -> Iterator[str]:
    """Describe each place where a page does not show what its examples give."""
    for result in results:
        example = result.example
        place = f"{page.name}, line {_line_of(example)}"
        if not is_same_output(example["output"] or "", result.output):
            yield f"{place}: the example prints\n{result.output}"
        if result.figure and not example["image"]:
            yield f"{place}: the example draws a figure, so put a link to a PNG file after it."
        elif result.figure and not is_same_figure(page.parent / example["image"], result.figure):
            yield f"{place}: the example draws another figure than {example['image']}."


def refresh(page: Path) -> list[str]:
    """Write a page's outputs and figures again. Return what its author still has to mend."""
    results = run_page(page)
    text = page.read_text("utf-8")
    for result in reversed(results):  # so that the earlier offsets hold
        example = result.example
        output = f"\n```text\n{result.output}```\n" if result.output else ""
        shown = example["block"] + output + (example["link"] or "")
        text = text[: example.start()] + shown + text[example.end() :]
        if result.figure and example["image"]:
            (page.parent / example["image"]).write_bytes(result.figure)
    page.write_text(text, "utf-8")
    rewritten = zip(_EXAMPLE.finditer(text), results, strict=True)
    return list(outdated(page, [Result(new, old.output, old.figure) for new, old in rewritten]))


if __name__ == "__main__":
    plt.switch_backend("agg")
    chosen = [Path(name).resolve() for name in sys.argv[1:]] or filter(has_examples, PAGES)
    sys.exit("\n".join(problem for page in chosen for problem in refresh(page)) or None)
