"""The last stage of loading: the tables and the experience that a `NetworkBuilder` was told of."""

from collections.abc import Mapping

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.errors import FormatError, StructureError, shown, warn
from bnlearn_params.formats.experience import with_experience
from bnlearn_params.formats.network_builder import USE_STRUCTURE, Entry, NetworkBuilder, use_partial
from bnlearn_params.formats.tables import unset_rows, without_rounding_errors
from bnlearn_params.graph.kind import Input
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.model.assembly import Joint, assembly_of
from bnlearn_params.model.network import Network, network_of
from bnlearn_params.nodes.table.checks import TableError

# Experience from here on counts as infinite, so that sums and products of counts cannot overflow.
_INFINITE_EXPERIENCE = 1e100


class TableReader:
    """Reads the numbers for the structure that the `builder` gave.

    The graph's first nodes are the file's. A dynamic graph has more, which stand for those in the
    previous step and in the first. `names` has the file's name for each.
    """

    def __init__(self, builder: NetworkBuilder, structure: Structure) -> None:
        self.builder, self.graph = builder, graph_of(structure)
        own_names = list(builder.places)
        self.names = [own_names[v] for v in self.graph.sources]
        self._families = [
            builder.family(name, in_first_step=v >= self.graph.width)
            for v, name in enumerate(self.names)
        ]
        self._unset: dict[int, Flags] = {}

    def network(self) -> Network:
        """Return a fitted network if the file has experience, and else a plain one."""
        joint = self.joint()
        tables = (v for v in range(self.graph.width) if joint.assembly.is_table(v))
        experience = {v: cases for v in tables if (cases := self.experience(v)) is not None}
        if experience and self.graph.is_dynamic:
            fault = "the experience of a network over time is not kept."
            warn(f"{self.builder.source}: {fault} To learn its tables, fit it to Sequences.")
            experience = {}
        self.builder.give_warnings()
        return with_experience(joint, experience) if experience else network_of(joint)

    def joint(self) -> Joint:
        """Read and check every node's entry."""
        graph = self.graph
        try:
            assembly = assembly_of(graph)  # refuses tables that are too large
            entries = [self._entry(v) for v in range(len(graph.nodes))]
            tables = [np.asarray(entries[v]) for v in assembly.tables.nodes]
            flat = without_rounding_errors(np.concatenate([np.empty(0), *tables], axis=None))
            return Joint(graph, assembly.read(entries, flat), self._unset)
        except TableError as error:
            raise self._row_error(error, np.asarray(entries[error.node])) from None
        except StructureError as error:
            raise FormatError(f"{self.builder.source}: {error}") from None

    def _row_error(self, error: TableError, table: Floats) -> FormatError:
        family = self._families[error.node]
        assert family is not None
        place = family.row_place(error.row) if family.row_place else family.place
        is_unset = unset_rows(table.reshape(-1, self.graph.cards[error.node]))[error.row]
        remedy = f"{use_partial()} " if is_unset else ""
        return self.builder.error(place, f"{error} {remedy}{USE_STRUCTURE}")

    def _entry(self, v: int) -> Entry | None:
        graph, family, name = self.graph, self._families[v], self.names[v]
        if isinstance(graph.kinds[v], Input):  # a node of the previous step has no parameters
            return None
        entry = family.read(graph.shape(graph.discrete_family(v))) if family else None
        if self.builder.is_partial and not isinstance(entry, Mapping):
            return self._with_stand_ins(v, entry)
        if entry is None:
            place = family.place if family else self.builder.places[name]
            fault = f"the node {shown(name)} has no table, or not all of one."
            raise self.builder.error(place, f"{fault} {use_partial()} {USE_STRUCTURE}")
        return entry

    def _with_stand_ins(self, v: int, cells: Floats | None) -> Entry:
        """Return an entry that is uniform, or a standard normal, where the file has none."""
        graph, shape = self.graph, (self.graph.row_count(v), self.graph.cards[v])
        table = np.full(shape, np.nan) if cells is None else cells.reshape(shape)
        is_unset, is_blank = unset_rows(table), np.isnan(table)
        if is_unset.any() and v not in graph.decisions:
            self._unset[v] = is_unset
        if (is_blank.any(axis=1) & ~is_blank.all(axis=1)).any():
            fault = "has a row in which only some cells are set. All of that row counts as not set."
            self.builder.warn_later(self.names[v], fault)
        if v in graph.continuous:
            slopes = {graph.nodes[u]: 0 for u in graph.continuous_parents(v)}
            return {"intercept": 0, "coefficients": slopes, "sd": 1}
        return np.where(is_unset[:, None], 1 / graph.cards[v], table)

    def experience(self, v: int) -> Floats | None:
        """Return the cases behind each row, if the file gives them. A stand-in has none."""
        name = self.names[v]
        if name not in self.builder.experience:
            return None
        cases = self.builder.experience[name](self.graph.row_count(v))
        if not (np.abs(cases) < _INFINITE_EXPERIENCE).all():
            fault = f"the experience of {shown(name)} must be finite."
            raise self.builder.error(self.builder.places[name], fault)
        return np.where(self._unset.get(v, False), 0.0, cases)
