"""Labels that are not text, as JSON: in a model file, or in a closing comment of other formats."""

import datetime
import json
import math
import re
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd

from bnlearn_params.errors import FormatError, shown
from bnlearn_params.graph.labels import Label, plain
from bnlearn_params.graph.structure import Structure

_NOTE = "bnlearn-params-types"
_NOTE_PATTERN = re.compile(rb"(?:\n//|\n%|\n<!--) " + _NOTE.encode() + rb" ([\w%.~]++)")

DECODING_ERRORS = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
)


def encoded(label: Label) -> Any:
    label = plain(label)
    if type(label) in (str, int, bool) or (type(label) is float and math.isfinite(label)):
        return label
    if isinstance(label, float):
        return {"float": repr(label)}
    if isinstance(label, tuple):
        return {"tuple": [encoded(item) for item in label]}
    if isinstance(label, pd.Interval):
        return {"interval": [encoded(label.left), encoded(label.right), label.closed]}
    if isinstance(label, datetime.date):
        return {"timestamp" if isinstance(label, datetime.datetime) else "date": label.isoformat()}
    raise FormatError(
        f"The label {shown(label)} is a {type(label).__name__}, which a file cannot hold. "
        "Use text, numbers, Booleans, intervals, dates, or tuples of these."
    )


def decoded(value: Any) -> Any:
    match value:
        case str() | int() | float():
            return value
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(map(decoded, items))
        case {"interval": [left, right, closed]}:
            return pd.Interval(decoded(left), decoded(right), closed)
        case {"timestamp": str(text)}:
            return pd.Timestamp(text)
        case {"date": str(text)}:
            return datetime.date.fromisoformat(text)
    raise ValueError(f"{shown(value)} is not a label")


def type_note(structure: Structure) -> str:
    """Return a comment's text that restores labels' types, or "" if all labels are text."""
    nodes = [[node, *(structure.states(node) or ())] for node in structure.nodes]
    typed = [list(map(encoded, x)) for x in nodes if any(type(label) is not str for label in x)]
    # Percent-encoding leaves nothing that another program's reader could trip on.
    text = quote(json.dumps(typed, separators=(",", ":")), safe="").replace("-", "%2D")
    return f"{_NOTE} {text}" if typed else ""


def typed_nodes(
    content: bytes, states: dict[str, list[str]], source: str
) -> dict[str, tuple[Label, list[Label]]]:
    """Read the note. A label that has been edited in the file since stays text."""
    match = _NOTE_PATTERN.search(content) if _NOTE.encode() in content else None
    result = {}
    try:
        for entry in json.loads(unquote(match[1].decode())) if match else ():
            node, *labels = map(decoded, entry)
            by_text = {str(label): label for label in labels}
            if str(node) in states:
                result[str(node)] = node, [by_text.get(text, text) for text in states[str(node)]]
    except DECODING_ERRORS:
        raise FormatError(f"{source}: the closing {_NOTE} comment is damaged; delete it.") from None
    return result
