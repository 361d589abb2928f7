"""What a graph knows about the kind of a node. The kinds themselves are in `nodes`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar


class Kind:
    """How a node depends on its parents. For type annotations; the kinds are in `kinds`."""

    is_continuous: ClassVar[bool] = False
    takes_numbers: ClassVar[bool] = False
    """Whether its parents may be continuous."""

    def local_model(self, graph: Any, v: int) -> Any:
        """Return the `nodes.local_model.LocalModel` of node v."""
        raise NotImplementedError

    def renamed(self, names: Mapping[Any, Any]) -> "Kind":
        """Return the kind for a copy of the node, whose family has these new names."""
        return self


@dataclass(frozen=True)
class Table(Kind):
    """A free distribution over the node's states for each configuration of its parents."""


@dataclass(frozen=True)
class Input(Kind):
    """A node one step earlier."""


@dataclass(frozen=True)
class NumberInput(Input):
    is_continuous = True
