"""How a model differs from the file that it is to be written into, in that file's own order."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.errors import StructureError
from bnlearn_params.formats.experience import written_experience
from bnlearn_params.formats.network_builder import Shape
from bnlearn_params.formats.node_texts import Parameters
from bnlearn_params.formats.table_reading import TableReader
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.time import First, Previous
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.fitted import FittedNetwork, experience_of
from bnlearn_params.model.network import Network, joint_of
from bnlearn_params.nodes.gaussian.kind import Gaussian
from bnlearn_params.nodes.gaussian.terms_model import by_configuration
from bnlearn_params.nodes.noisy_max.model import NoisyMax

_ROUNDING = 1e-12
"""A row that differs by less, relatively, is unchanged. So one with no cases keeps its digits."""


class Experience(NamedTuple):
    """The `cases` behind each row, and the rows in which the file has another number."""

    cases: Floats
    is_changed: Flags


@dataclass
class Change:
    """The model's numbers for one family of the file. Rows have the last parent changing fastest.

    Attributes
    ----------
    name
        The child, as the file spells it.
    shape
        The numbers of states of the discrete parents.
    is_changed
        Marks the rows to write. A noisy-MAX node that stays one has a single mark.
    table, parameters
        The new table, with the axes (row, state); or else the new entry of the file's own kind.
    experience
        The model's, if it has any for this node.
    is_first_step, is_later_step
        Which of its two tables it is, for a node that has parents in the previous step.
    """

    name: str
    shape: Shape
    is_changed: Flags
    table: Floats
    parameters: Parameters | None = None
    experience: Experience | None = None
    is_first_step: bool = False
    is_later_step: bool = False

    @property
    def cells(self) -> Ints:
        """The number of each cell of the `table`, in its shape."""
        return np.arange(self.table.size).reshape(self.table.shape)

    @property
    def new_experience(self) -> Experience | None:
        """The `experience`, if any of it is to be written."""
        return self.experience if self.experience and self.experience.is_changed.any() else None

    @property
    def outdates_experience(self) -> bool:
        """Whether the table changes, and there is no experience to put in place of the old."""
        return self.experience is None and bool(self.is_changed.any())


def spelt_experience(cases: float) -> str:
    """Experience is a sum of products, whose last digits are only rounding."""
    return f"{cases:.13g}"


def changes_for(model: Network, file: Joint, reader: TableReader, holds: bool) -> list[Change]:
    """Return a change for every family, or raise a `StructureError` at the first mismatch.

    `file` is what the `reader` read. `holds` says that its format can mark a row as not to be
    learned, by negative experience.
    """
    alignment, graph = _checked_alignment(joint_of(model).graph, file.graph), file.graph
    changes = []
    for v in _written_nodes(graph):
        change = _change_of(joint_of(model), file, alignment, v, reader.names[v])
        change.is_first_step = isinstance(graph.nodes[v], First)
        change.is_later_step = any(isinstance(x, Previous) for x in graph.parent_names(v))
        if change.parameters is None and not graph.is_dynamic:  # over time it could not be loaded
            cases = (written_experience if holds else experience_of)(model, alignment.node(v))
            if cases is not None:
                change.experience = _experience(alignment.by_row(cases, v), reader.experience(v))
        if v in file.unset:
            change.is_changed |= file.unset[v] & _is_filled_in(model, alignment, v)
        changes.append(change)
    return changes


def _written_nodes(graph: Graph) -> Iterator[int]:
    for v, node in enumerate(graph.nodes):
        if not isinstance(node, Previous) and v not in graph.decisions:
            yield v


def _checked_alignment(model: Graph, file: Graph) -> Alignment:
    """The model may lack a decision that none of its nodes depends on."""
    alignment = Alignment(model, file, "the model", whole=False, own_role="the file")
    nodes = (v for v in range(file.width) if not file.is_idle_decision(v))
    for v in nodes:
        _check_node(alignment, v)
        if v not in file.decisions:
            alignment.check_parents(v)
    matched = Counter(model.index.find(node) for node in file.nodes[: file.width])
    for u in range(model.width):
        if matched[u] != 1:
            raise StructureError(f"The nodes differ: the file lacks {model.name(u)}.")
    return alignment


def _check_node(alignment: Alignment, v: int) -> None:
    model, file, u = alignment.source, alignment.target, alignment.node(v)
    alignment.check_values(v)
    if (u in model.static) != (v in file.static):
        raise StructureError(f"{file.name(v)} is static in just one of the networks.")
    if v in file.continuous and (not isinstance(model.kinds[u], Gaussian) or u in model.transforms):
        kind = model.kinds[u]
        raise StructureError(f"{file.name(v)} is a {kind}, but in the file a plain Gaussian.")


def _change_of(model: Joint, file: Joint, alignment: Alignment, v: int, name: str) -> Change:
    graph, u = file.graph, alignment.node(v)
    shape = graph.shape(graph.discrete_parents(v))
    if (values := _in_own_kind(model, file, alignment, v)) is not None:
        rows = math.prod(shape) if v in graph.continuous else 1
        is_changed = _differs(values.reshape(rows, -1), file.theta[file.assembly.part(v)])
        entry = file.assembly.model_of(v).notation(v).entry(values)
        return Change(name, shape, is_changed, np.empty((0, 0)), entry)
    table = alignment.table(model.assembly.table(model.theta, u), v).reshape(-1, graph.cards[v])
    return Change(name, shape, _differs(table, file.assembly.table(file.theta, v)), table)


def _in_own_kind(model: Joint, file: Joint, alignment: Alignment, v: int) -> Floats | None:
    """Return the model's θ for a node of the file that is no table, if that kind can hold it."""
    u, notation = alignment.node(v), file.assembly.model_of(v).notation(v)
    if v in file.graph.continuous:
        entry = by_configuration(*model.assembly.local(model.theta, u))
        return notation.read(notation.realigned(entry, alignment))
    if isinstance(file.graph.kinds[v], NoisyMax) and isinstance(model.graph.kinds[u], NoisyMax):
        with suppress(StructureError):  # other states are the absent ones
            return notation.read(
                notation.realigned(model.assembly.entry(model.theta, u), alignment)
            )
    return None


def _differs(new: Floats, old: Floats) -> Flags:
    """Mark the rows of `new` that differ. `old` has the same numbers in any shape."""
    return np.asarray(~np.isclose(new, old.reshape(new.shape), rtol=_ROUNDING, atol=0).all(axis=1))


def _experience(new: Floats, old: Floats | None) -> Experience:
    """All negative numbers mean the same: that the row is not to be learned."""
    old = np.zeros_like(new) if old is None else old
    is_same = np.isclose(new, old, rtol=_ROUNDING, atol=0) | ((new < 0) & (old < 0))
    return Experience(new, ~is_same)


def _is_filled_in(model: Network, alignment: Alignment, v: int) -> Flags | bool:
    """Mark the rows that the model means, even where they equal the file's stand-ins."""
    joint, u = joint_of(model), alignment.node(v)
    if u in joint.unset:
        return np.asarray(alignment.by_row(joint.unset[u], v) == 0)
    if not isinstance(model, FittedNetwork):
        return True
    cases = experience_of(model, u)
    return False if cases is None else alignment.by_row(cases, v) > 0
