"""Sufficient statistics: how often each family of states occurred."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats, Ints, read_only
from bnlearn_params.data.weights import UNWEIGHTED, Weighting
from bnlearn_params.errors import StructureError, listed, nonnegative_number
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import Structure, StructureLike, graph_of, structure_of
from bnlearn_params.graph.transforms import YeoJohnson
from bnlearn_params.model.assembly import Statistics, assembly_of
from bnlearn_params.nodes.statistics import as_numbers
from bnlearn_params.nodes.table.checks import by_position, flattened


@dataclass(frozen=True)
class SufficientStatistics:
    """A network's statistics, with the number of `rows` behind them and of `gaps` in each column.

    `empty_rows` counts the lines of a file that held nothing. The statistics are `expected` ones if
    EM has filled in gaps or hidden nodes. They are of transformed values, and `log_jacobian` is
    what a log-likelihood gains in the columns' own units.
    """

    statistics: Statistics
    gaps: Ints
    rows: int = 0
    empty_rows: int = 0
    expected: bool = False
    weighting: Weighting = UNWEIGHTED
    log_jacobian: float = 0.0

    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        return SufficientStatistics(
            self.statistics + other.statistics,
            self.gaps + other.gaps,
            self.rows + other.rows,
            self.empty_rows + other.empty_rows,
            self.expected or other.expected,
            self.weighting.merged(other.weighting),
            self.log_jacobian + other.log_jacobian,
        )

    def __mul__(self, factor: float) -> "SufficientStatistics":
        statistics, log_jacobian = self.statistics * factor, self.log_jacobian * factor
        return replace(self, statistics=statistics, log_jacobian=log_jacobian)


class UnknownNodeError(StructureError, KeyError):
    """A key that a mapping from nodes lacks."""

    __str__ = StructureError.__str__


class Counts(Mapping[Label, Floats]):
    """A mapping from each node to its weighted counts, which `fit` and `update` take as data.

    Counts of the same structure add, matched by name, and scale: `a + b`, `0.9 * a`. `count` makes
    them from rows. A Gaussian node then shows the cases in each configuration of its discrete
    parents, and carries its sums and products unseen.

    Parameters
    ----------
    structure : Structure
        Its nodes must be plain tables, with declared states.
    tables : {node: array}
        The counts of every node. Axes: its parents in order, then the node.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> structure = bp.Structure("[coin]", states={"coin": ["heads", "tails"]})
    >>> monday = bp.Counts(structure, {"coin": [3, 1]})
    >>> (monday + 0.5 * monday)["coin"].tolist()
    [4.5, 1.5]
    """

    __array_ufunc__ = None  # so that a NumPy scalar times counts comes to __rmul__

    def __init__(self, structure: StructureLike, tables: Mapping[Any, object]) -> None:
        self._graph = graph = graph_of(structure)
        if not assembly_of(graph).is_plain:
            raise StructureError("Counts can be written out only for plain tables. Use count.")
        layout = assembly_of(graph).tables.layout
        flat = flattened(layout, by_position(graph, tables, "counts"), "counts")
        rows = round(np.add.reduceat(flat, layout.offsets[:-1]).max())
        no_gaps = np.zeros(len(graph.nodes), dtype=np.int64)
        self._sufficient = SufficientStatistics(Statistics([flat]), no_gaps, rows)

    @property
    def structure(self) -> Structure:
        return structure_of(self._graph)

    def __getitem__(self, node: Label) -> Floats:
        try:
            v, assembly = self._graph.position(node), assembly_of(self._graph)
        except StructureError as error:
            raise UnknownNodeError(*error.args) from None
        statistics = self._sufficient.statistics[assembly.owner[v]]
        return read_only(assembly.model_of(v).counts(statistics, v))

    def __contains__(self, node: object) -> bool:
        return self._graph.index.find(node) is not None

    def get(self, node: Label, default: Any = None) -> Any:
        """Look up a node's counts, as a dict does.

        Parameters
        ----------
        node : label
        default : object
            What to return if there is no such node.

        Returns
        -------
        ndarray
        """
        return default if self._graph.index.find(node) is None else self[node]

    def __iter__(self) -> Iterator[Label]:
        return iter(self.structure.nodes)

    def __len__(self) -> int:
        return len(self.structure.nodes)

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        if other._graph.ties and not self._graph.ties:
            return other + self
        theirs = sufficient_statistics_of(other, self._graph)
        return counts_of(self._graph, self._sufficient + theirs)

    def __radd__(self, other: object) -> "Counts":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, factor: float) -> "Counts":
        return counts_of(
            self._graph, self._sufficient * nonnegative_number("A factor on counts", factor)
        )

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Counts) or self.structure != other.structure:
            return False
        if _tied_names(self._graph) != _tied_names(other._graph):
            return False
        theirs = sufficient_statistics_of(other, self._graph).statistics
        pairs = zip(self._sufficient.statistics, theirs, strict=True)
        return all(np.array_equal(as_numbers(a), as_numbers(b)) for a, b in pairs)

    def __repr__(self) -> str:
        return f"<Counts: {len(self)} nodes, {self._sufficient.rows:,} rows>"


def _tied_names(graph: Graph) -> set[frozenset[Label]]:
    return {frozenset(graph.nodes[v] for v in group) for group in graph.ties}


def counts_of(graph: Graph, sufficient: SufficientStatistics) -> Counts:
    counts = Counts.__new__(Counts)
    counts._graph, counts._sufficient = graph, sufficient
    return counts


def sufficient_statistics_of(counts: Counts, graph: Graph) -> SufficientStatistics:
    """Return what is inside a user's counts, in the layout of `graph`."""
    source, sufficient = counts._graph, counts._sufficient
    if source is graph:
        return sufficient
    alignment, theirs = Alignment(source, graph, "the counts' structure"), assembly_of(source)
    for v, kind in enumerate(graph.kinds):
        if kind != source.kinds[alignment.node(v)]:
            theirs_and_ours = f"{source.kinds[alignment.node(v)]}, not {kind}"
            fault = (
                f"The counts are for another kind of node at {graph.name(v)}: {theirs_and_ours}."
            )
            if isinstance(kind.scale, YeoJohnson):
                fault += " Count all rows with one structure that has the power, such as "
                fault += "counts.structure."
            raise StructureError(fault)
    ours, tables = assembly_of(graph), []
    for first in ours.tables.layout.nodes:
        pairs = _nodes_to_add(alignment, ours.sharers_of(first))
        tables.append(sum(alignment.table(counts[source.nodes[u]], v) for v, u in pairs))
    parts = [np.concatenate([np.empty(0), *tables], axis=None)]
    for nodes in ours.nodes_of[1:]:
        for v in nodes:
            alignment.require_same_order(v)
        shares = (
            sufficient.statistics[theirs.owner[u]] for _, u in _nodes_to_add(alignment, nodes)
        )
        parts.append(reduce(operator.add, shares))
    gaps = sufficient.gaps[[alignment.node(v) for v in range(len(graph.nodes))]]
    return replace(sufficient, statistics=Statistics(parts), gaps=gaps)


def _nodes_to_add(alignment: Alignment, sharers: list[int]) -> list[tuple[int, int]]:
    """Pair nodes that share parameters with the source's, but once only where that has added them.

    Counts that were added cannot be taken apart again, so they are refused for any other nodes.
    """
    theirs, ours_of = assembly_of(alignment.source), {alignment.node(v): v for v in sharers}
    distinct = theirs.distinct(ours_of)
    for u in distinct:
        if not ours_of.keys() >= set(pooled := theirs.sharers_of(u)):
            names = listed((theirs.graph.nodes[x] for x in pooled), 6)
            raise StructureError(
                f"These counts come from a fit in which {names} were tied, and hold only their "
                "sum. Tie them again with constraints.Tied, or count the rows."
            )
    return [(ours_of[u], u) for u in distinct]
