"""Hugin's continuous nodes: one `normal ( mean, variance )` for each discrete configuration."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import shown
from bnlearn_params.formats.network_builder import NetworkBuilder

_NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)", re.I)
_NUMBER = r"(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_TERM = re.compile(
    rf"\s*+((?:[+-]\s*+)*+)(?:({_NUMBER})(?:\s*+\*\s*+([A-Za-z_]\w*+))?|([A-Za-z_]\w*+))\s*+"
)


def _terms(text: str, names: Sequence[str]) -> Floats:
    """Read a sum of terms as the intercept, then the coefficient of each name."""
    row, at = np.zeros(len(names) + 1), 0
    while at < len(text) or not at:
        term = _TERM.match(text, at)
        if not term or (at and not term[1]) or (name := term[3] or term[4]) not in (None, *names):
            raise ValueError(text.strip())
        row[names.index(name) + 1 if name else 0] += (-1) ** term[1].count("-") * float(
            term[2] or 1
        )
        at = term.end()
    return row


def read_normals(
    builder: NetworkBuilder, names: list[str], data: tuple[str, int] | None, shape: tuple[int, ...]
) -> dict[str, Any] | None:
    """Return a Gaussian node's entry. `shape` has the axes of its discrete parents."""
    if data is None:
        return None
    parents = [name for name in names[1:] if name not in builder.states]
    found = _NORMAL.findall(data[0])
    if len(found) != math.prod(shape) or _NORMAL.sub("", data[0]).strip("() \t\n"):
        raise builder.error(
            data[1],
            f"{shown(names[0])} needs {math.prod(shape):,} times normal ( mean, variance ).",
        )
    try:
        rows = np.array(
            [[*_terms(mean, parents), *_terms(variance, ())] for mean, variance in found]
        )
    except ValueError as error:
        raise builder.error(
            data[1],
            f"{shown(error.args[0])} is not linear in the continuous parents of {shown(names[0])}.",
        ) from None
    intercept, *slopes, variance = rows.T.reshape(-1, *shape)
    return {
        "intercept": intercept,
        "coefficients": dict(zip(parents, slopes, strict=True)),
        "sd": np.sqrt(np.maximum(variance, 0)),
    }


def normal_texts(entry: dict[str, Any]) -> list[str]:
    columns = (
        np.ravel(x).tolist()
        for x in (entry["intercept"], entry["sd"], *entry["coefficients"].values())
    )
    texts = []
    for intercept, sd, *slopes in zip(*columns, strict=True):
        terms = (
            f" {'-' if x < 0 else '+'} {abs(x)!r} * {name}"
            for name, x in zip(entry["coefficients"], slopes, strict=True)
        )
        texts.append(f"normal ( {intercept!r}{''.join(terms)}, {sd * sd!r} )")
    return texts
