"""Reading and writing the ``data`` of Hugin's continuous nodes, which are our Gaussian ones.

::

    potential ( growth | rain warmth ) {
      data = ( normal ( 1.5 + 0.2 * warmth, 0.25 )
               normal ( 4 - 0.1 * warmth, 1.21 ) );
    }

There is one ``normal ( mean, variance )`` for each configuration of the discrete parents, with the
last changing fastest. The mean is linear in the continuous parents.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import shown
from bnlearn_params.formats.network_builder import NetworkBuilder, Shape
from bnlearn_params.formats.node_texts import Parameters

# "normal ( mean, variance )", where neither argument has brackets or commas.
NORMAL = re.compile(r"normal\s*+\(([^(),]*+),([^(),]*+)\)", re.I)
_SIGNS = r"(?P<signs>(?:[+-]\s*+)*+)"  # any number of + and -
_NUMBER = r"(?P<number>(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?)"  # 4, 0.1, .1 or 1e-3
_TIMES_NAME = r"\s*+\*\s*+(?P<name>[A-Za-z_]\w*+)"  # "* warmth"
# One term of a sum, such as "- 0.1 * warmth", "+ 4" or a bare "warmth".
_TERM = re.compile(rf"\s*+{_SIGNS}(?:{_NUMBER}(?:{_TIMES_NAME})?|(?P<bare>[A-Za-z_]\w*+))\s*+")


def read_normals(
    builder: NetworkBuilder, names: list[str], text: str, place: int, shape: Shape
) -> Parameters:
    """Return the parameters of the family `names`, as arrays over its discrete parents' `shape`."""
    child, *parents = names
    continuous = [parent for parent in parents if parent not in builder.states]
    normals, count = NORMAL.findall(text), math.prod(shape)
    if len(normals) != count or NORMAL.sub("", text).strip("() \t\n"):
        fault = f"{shown(child)} needs {count:,} times normal ( mean, variance )."
        raise builder.error(place, fault)
    try:
        rows = [[*_linear(mean, continuous), *_linear(variance, ())] for mean, variance in normals]
    except ValueError as error:
        fault = f"is not linear in the continuous parents of {shown(child)}."
        raise builder.error(place, f"{shown(error.args[0])} {fault}") from None
    intercept, *coefficients, variance = np.array(rows).T.reshape(-1, *shape)
    return {
        "intercept": intercept,
        "coefficients": dict(zip(continuous, coefficients, strict=True)),
        "sd": np.sqrt(np.maximum(variance, 0)),
    }


def _linear(text: str, names: Sequence[str]) -> Floats:
    """Read a sum of terms as its intercept and each name's coefficient, or raise ValueError."""
    columns = [None, *names]
    coefficients = np.zeros(len(columns))
    position = 0
    while term := _TERM.match(text, position):
        name = term["name"] or term["bare"]
        if name not in columns or (position > 0 and not term["signs"]):
            break
        sign = (-1) ** term["signs"].count("-")
        coefficients[columns.index(name)] += sign * float(term["number"] or 1)
        position = term.end()
        if position == len(text):
            return coefficients
    raise ValueError(text.strip())


def normal_texts(parameters: Parameters) -> list[str]:
    """Return the ``normal`` of a Gaussian node for each configuration of its discrete parents."""
    arrays = [parameters["intercept"], parameters["sd"], *parameters["coefficients"].values()]
    texts = []
    for intercept, sd, *coefficients in np.column_stack(list(map(np.ravel, arrays))).tolist():
        mean = repr(intercept)
        for parent, coefficient in zip(parameters["coefficients"], coefficients, strict=True):
            mean += f" {'-' if coefficient < 0 else '+'} {abs(coefficient)!r} * {parent}"
        texts.append(f"normal ( {mean}, {sd * sd!r} )")
    return texts
