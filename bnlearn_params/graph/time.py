"""The nodes that a dynamic graph has beside the user's own.

`Previous(u)` stands for u one step earlier. `First(v)` holds the parameters that v has in the first
step, where it lacks such parents.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from bnlearn_params.errors import StructureError
from bnlearn_params.graph.labels import Label, plain

_SUFFIX = re.compile(r"(.+?)\s*\(\s*t\s*[-−]\s*1\s*\)")


@dataclass(frozen=True)
class Previous:
    node: Label

    def __str__(self) -> str:
        return f"{self.node}(t-1)"

    def __repr__(self) -> str:
        return f"previous({self.node!r})"


@dataclass(frozen=True)
class First:
    node: Label

    def __repr__(self) -> str:
        return f"{self.node}(t=0)"


def previous(node: Label) -> Previous:
    """As the parent in an edge: that node one step earlier. All steps share their parameters."""
    if isinstance(node, Previous):
        raise StructureError(
            "An edge reaches one step back. For more, add a node that copies the last."
        )
    return Previous(plain(node))


def source_of(label: Label) -> Label:
    """Return the user's node that a label belongs to."""
    return label.node if isinstance(label, Previous | First) else label


def as_parent(name: str, nodes: Collection[Label], children: Collection[Label]) -> Label:
    """Read "state(t-1)" as `previous("state")`, unless it is a node in its own right."""
    match = _SUFFIX.fullmatch(name)
    return Previous(match[1]) if match and match[1] in nodes and name not in children else name
