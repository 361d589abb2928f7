"""`Request`: which columns a job wants from a table, and finding them among its names.

Every column has a *key*. A node's key is its number, and the keys of other columns are negative.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.near_names import near_names
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.errors import DataError, advice, listed, nearest, shown, warn
from bnlearn_params.files import PathLike
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, LabelIndex
from bnlearn_params.graph.time import step_fault


class Frame(Protocol):
    """A table of pandas, Polars, Arrow or Dask. The last three may not be installed."""

    @property
    def columns(self) -> object: ...


Data: TypeAlias = Frame | PathLike | DataFile | Sequences | Iterable[object]
"""What `data=` accepts. An iterable holds frames or paths, or is a mapping of names to columns."""

OtherColumn = tuple[Label, str]
"""The name of a column that is no node's, and its purpose for messages, such as "the groups"."""

WEIGHTS = -1
"""The key of the weights' column."""
TIMES = "the times"
"""The purpose of a column of times, which is the one other column that may come as `Numbers`."""
SUBJECTS, INTERVENTIONS = "the subjects", "the interventions"
"""How the purposes of two more columns begin. Their value labels are read in ways of their own."""
_MOST_GUESSES = 8
"""How many near names one warning lists."""


def other_key(number: int) -> int:
    """Return the key of `Request.others[number]`."""
    return -2 - number


@dataclass(frozen=True)
class Request:
    """What a job wants from a table.

    Attributes
    ----------
    graph
        The graph whose nodes name the columns.
    wanted
        The nodes whose columns are to be read.
    learning
        In learning, every wanted node must have a column, and empty rows are skipped. Prediction
        takes the columns that there are, and keeps empty rows so that its output lines up.
    weights
        The name of the weights' column, if any.
    others
        Further columns, which must exist.
    whole
        Whether each block must also carry all the source's columns, as its `frame`.
    may_hide
        Whether the message about a missing column may suggest `hidden=`.
    averaged
        Whether the answers are averaged over the rows. A file's empty rows are then skipped too.
    """

    graph: Graph
    wanted: tuple[int, ...]
    learning: bool
    weights: Label | None = None
    others: tuple[OtherColumn, ...] = ()
    whole: bool = False
    may_hide: bool = True
    averaged: bool = False

    @property
    def skips_empty_rows(self) -> bool:
        return self.learning or self.averaged

    @property
    def nodes(self) -> LabelIndex:
        return self.graph.index

    @property
    def numeric(self) -> frozenset[int]:
        """The keys of the columns that a reader may deliver as `Numbers`."""
        times = [other_key(k) for k, (_, purpose) in enumerate(self.others) if purpose == TIMES]
        nodes = self.graph.derived(_numeric_nodes)
        return nodes.union(times) if times else nodes

    def locate(self, names: Sequence[Label], source: str) -> dict[int, int]:
        """Return the position among a table's column `names` of each key's column.

        `source` names the table at the start of a message.
        """
        columns = LabelIndex(names)
        positions, lacking = {}, []
        for v in self.wanted:
            node = self.graph.nodes[v]
            if (position := self._find(columns, node, source)) is not None:
                positions[v] = position
            elif self.graph.is_idle_decision(v):
                continue  # only utilities depend on it, so nothing needs its column
            elif self.learning:
                raise self._no_column_error(node, names, source)
            else:
                lacking.append(node)
        # In prediction, a misspelt column would otherwise just leave its node unobserved.
        pairs = near_names(self._unused(names), lacking) if lacking else ()
        if guesses := [f"{shown(name)} (for {shown(node)}?)" for name, node in pairs]:
            warn(
                "Ignored columns are named nearly as nodes that have no column: "
                f"{', '.join(guesses[:_MOST_GUESSES])}. To use one as evidence, rename it."
            )
        required = {other_key(number): other for number, other in enumerate(self.others)}
        if self.weights is not None:
            required[WEIGHTS] = self.weights, "the weights"
        for key, (name, purpose) in required.items():
            if (position := self._find(columns, name, source)) is None:
                hint = nearest(name, names)
                raise DataError(f"{source} has no column {shown(name)} for {purpose}. {hint}")
            positions[key] = position
        return positions

    def _find(self, columns: LabelIndex, name: Label, source: str) -> int | None:
        """Return the position of the one column that has this name, exactly or else loosely."""
        matches = columns.exact_matches(name) or [
            i for i in columns.matches(name) if self._is_free(columns.labels[i], name, source)
        ]
        if len(matches) > 1:
            both = listed(columns.labels[i] for i in matches)
            raise DataError(f"{source} has duplicate columns for {shown(name)}: {both}. Keep one.")
        return matches[0] if matches else None

    def _is_free(self, column: Label, name: Label, source: str) -> bool:
        """Whether a column that loosely fits `name` is not some other node's."""
        owners = [self.nodes.labels[v] for v in self.nodes.matches(column)]
        if len(owners) > 1:
            raise DataError(f"{source} has a column {shown(column)} that fits {listed(owners)}.")
        return owners in ([], [name])

    def _unused(self, names: Sequence[Label]) -> list[Label]:
        taken = [self.weights, *(name for name, _ in self.others)]
        return [name for name in names if not self.nodes.matches(name) and name not in taken]

    def _no_column_error(self, node: Label, names: Sequence[Label], source: str) -> DataError:
        remedy = "Rename the column, or add one whose cells are all empty, as gaps."
        if self.may_hide:
            option = advice("hidden", "--hidden")
            remedy = f"Rename the column or, if the node is never observed, name it in {option}."
        unused = self._unused(names)
        guesses = (f"The nearest name is {shown(name)}." for name, _ in near_names(unused, [node]))
        hint = step_fault(node, self.nodes.labels) or next(guesses, nearest(node, unused or names))
        return DataError(f"{source} has no column for the node {shown(node)}. {hint} {remedy}")


def _numeric_nodes(graph: Graph) -> frozenset[int]:
    """Return the nodes that take numbers: continuous ones, and those whose states are ranges."""
    ranged = (v for v, states in enumerate(graph.declared) if states is not None and states.ranges)
    return graph.continuous.union(graph.to_bin, ranged)
