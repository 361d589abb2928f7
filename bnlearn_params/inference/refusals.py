"""Wording, with the nodes' names, what the engines refuse or approximate."""

from collections.abc import Iterator
from contextlib import contextmanager

from bnlearn_params import settings
from bnlearn_params.arrays import Flags
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.outcomes import EntangledError
from bnlearn_params.errors import ApproximationWarning, TooLargeError, listed, warn
from bnlearn_params.graph.graph import Graph

_REMEDY = "Observe more nodes, or ask about fewer."


@contextmanager
def naming(graph: Graph, remedy: str = _REMEDY) -> Iterator[None]:
    """Turn an engine's refusal into one that names the nodes and the rows."""
    try:
        yield
    except EntangledError as error:
        raise named_error(graph, error, remedy) from None


def named_error(graph: Graph, error: EntangledError, remedy: str = _REMEDY) -> TooLargeError:
    nodes = [graph.nodes[v] for v in error.variables if v < len(graph.nodes)]
    rows = [row for row in error.rows if row != "the evidence"]
    more = f" and {len(rows) - 3:,} more" * (len(rows) > 3)
    where = f"In {'; '.join(rows[:3])}{more}, the" if rows else "The"
    sampling = (
        ", or set bnlearn_params.settings.approximate_draws = 2000 to sample just these parts"
    )
    return TooLargeError(
        f"{where} unobserved nodes {listed(nodes, 6)} are too entangled to be summed exactly. "
        f"{error.size}, past the limit of {settings.tree_cells:,}. {remedy} You may also raise "
        f"bnlearn_params.settings.tree_cells{sampling * error.can_sample}."
    )


class ImpossibleRows:
    """Counts rows of probability zero over blocks, for one warning at the end."""

    def __init__(self, outcome: str) -> None:
        self.outcome, self.count, self.first = outcome, 0, ""

    def add(self, rows: Rows, impossible: Flags) -> None:
        if impossible.any():
            self.first = self.first or rows.where(int(impossible.argmax()))
            self.count += int(impossible.sum())

    def warn(self) -> None:
        if self.count:
            rows = "1 row is" if self.count == 1 else f"{self.count:,} rows are"
            warn(
                f"{rows} impossible in this network (the first is {self.first}); {self.outcome}. "
                "A fit with a prior keeps some probability for unseen cases."
            )


def warn_if_approximate(rows: int) -> None:
    if rows:
        what = "The answer is" if rows == 1 else f"The answers for {rows:,} rows are"
        warn(
            f"{what} approximate: an unobserved continuous parent of a logistic node was "
            "integrated by quadrature, or a part past the limit was sampled.",
            ApproximationWarning,
        )
