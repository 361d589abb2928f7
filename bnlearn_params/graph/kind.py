"""What a graph knows about the kind of a node. The kinds themselves are in `nodes`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.transforms import Transform, YeoJohnson

KINDS_BY_NAME: dict[str, type["Kind"]] = {}
"""The kinds that a model file can hold, by the name that it gives them."""


class Kind:
    """How a node depends on its parents. This is the base of the kinds, for type annotations.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> isinstance(bp.example("asia").structure.kind("lung"), bp.kinds.Kind)
    True
    """

    is_continuous: ClassVar[bool] = False
    """Whether the node's column holds numbers, and not states."""
    takes_numbers: ClassVar[bool] = False
    """Whether its parents may be continuous."""
    saved_as: ClassVar[str] = ""
    """Its name in a model file, which also holds its fields. Without one it cannot be saved."""

    def __init_subclass__(cls) -> None:
        if "saved_as" in vars(cls):
            KINDS_BY_NAME[cls.saved_as] = cls

    # `Graph` and `LocalModel` are defined above this module, so they cannot be named here.

    def local_model(self, graph: Any, v: int) -> Any:
        """Return the `nodes.local_model.LocalModel` of node v of a `Graph`."""
        raise NotImplementedError

    def sharing_key(self, graph: Any, v: int) -> Hashable | None:
        """Return a key that is equal for nodes that share parameters, or None if v has its own.

        Such nodes must have the same kind and states, and parents that correspond in order.
        Over time the first step of a node has fewer parents, so it needs a key of its own.
        """
        return None

    def renamed(self, names: Mapping[Label, Label]) -> "Kind":
        """Return the kind for a copy of the node, whose family has these new names."""
        return self

    def can_take(self, other: "Kind") -> bool:
        """Whether its notation can read the parameters of a node of another kind."""
        return self == other

    def _checked(self, graph: Any, v: int) -> "Kind":
        return self

    def _within_step(self) -> "Kind":
        return self

    # For a kind that holds numbers

    @property
    def scale(self) -> Transform | None:
        """The transform that its column takes as it is read, if it has one and that is known."""
        return None

    def _lacks_power(self) -> bool:
        return False

    def _with_power(self, scale: YeoJohnson) -> "Kind":
        return self


# Kinds are public, so what only the graph asks of them is private, and is reached through these.


def checked_kind(kind: Kind, graph: Any, v: int) -> Kind:
    """Return the kind as node v of a `Graph` keeps it, or refuse one that does not suit it."""
    return kind._checked(graph, v)  # noqa: SLF001


def kind_within_step(kind: Kind) -> Kind:
    """Return the kind for its node's first time step, which has no earlier parents."""
    return kind._within_step()  # noqa: SLF001


def lacks_power(kind: Kind) -> bool:
    """Whether the kind has a transform whose power is yet to be learned."""
    return kind._lacks_power()  # noqa: SLF001


def kind_with_power(kind: Kind, scale: YeoJohnson) -> Kind:
    """Return the kind with a learned transform, if it lacks its power, and else as it is."""
    return kind._with_power(scale)  # noqa: SLF001


@dataclass(frozen=True)
class Table(Kind):
    """A free distribution over the node's states for each configuration of its parents.

    It is the kind of every node that is given no other. Its parameters are `{"table": a}`, with
    one axis for each parent in order, and the last for the node.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.Structure("[smoke][lung|smoke]").kind("lung")
    Table()
    """


@dataclass(frozen=True)
class Input(Kind):
    """A node one step earlier, which a step reads but does not model."""


@dataclass(frozen=True)
class NumberInput(Input):
    """A continuous node one step earlier."""

    is_continuous = True
