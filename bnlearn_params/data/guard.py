"""Keeping a label in a CSV file from being run as a spreadsheet formula, reversibly."""

import re

from bnlearn_params.graph.labels import as_number

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def guarded(text: str) -> str:
    """Put an apostrophe before what could be a formula. Plain numbers are safe as they are."""
    return "'" + text if _FORMULA.match(text) and as_number(text) is None else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def tidy(text: str) -> str:
    """Return a text file's cell without outer spaces, quotes that those spaces hid, or guard."""
    bare = text.strip()
    if bare != text and len(bare) > 1 and bare[0] == bare[-1] == '"':
        bare = bare[1:-1].replace('""', '"')
    return unguarded(bare)
