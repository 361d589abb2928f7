"""What every engine does for a batch of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.factor_graph import FactorGraph, Values
from bnlearn_params.engines.outcomes import Answers, Choice, Expectation


@dataclass(frozen=True)
class Task:
    """What is wanted from the `factors`: P(targets | row), or gradients, or completions.

    With `prunes`, a variable that nothing observed depends on may be left out row by row. With
    `settled`, factors that are fully observed in a row have been dealt with. Parts of a row that
    do not bear on the targets are summed only where `has_zeros` could make the row impossible.
    `passes` guesses how often the rows will be run.
    """

    factors: Flags
    targets: Sequence[int] = ()
    gradients: bool = False
    prunes: bool = False
    settled: bool = False
    has_zeros: Flags | None = None
    passes: int = 1


class Solver(ABC):
    """A batch of rows, planned once for one task, to be run with any values."""

    graph: FactorGraph
    approximate_count = 0
    """How many rows are solved by sampling or by quadrature."""

    @abstractmethod
    def answers(self, values: Values) -> Answers: ...

    @abstractmethod
    def expectation(self, values: Values, weights: Floats) -> Expectation: ...

    @abstractmethod
    def completions(self, values: Values, choice: Choice) -> tuple[Floats, Rows]:
        """Return log P per row, and a row for each completion, with a column per variable."""

    @abstractmethod
    def drawn(self, values: Values, choice: Choice) -> Expectation:
        """Return the statistics of random completions. The score is only finite or not."""
