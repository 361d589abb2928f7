"""What happened in a fit."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Flags
from bnlearn_params.model import html
from bnlearn_params.model.counts import Counts


@dataclass(frozen=True)
class Trace:
    """The course of an iterative method. Plain counting leaves the defaults."""

    objective: tuple[float, ...] = ()
    iterations: int = 0
    converged: bool = True
    restarts: tuple[float, ...] = ()


class FitReport:
    """The data behind a `FittedNetwork`, and how the fit went. Prints as a short summary."""

    def __init__(self, counts: Counts, trace: Trace, empty_rows: int = 0) -> None:
        self._counts, self._trace, self._empty_rows = counts, trace, empty_rows

    @property
    def rows(self) -> int:
        """Rows of data, over the fit and every update, whatever their weights."""
        return self._counts._rows

    @property
    def empty_rows(self) -> int:
        """Lines of a file that had separators but no content, and were skipped."""
        return self._empty_rows

    @property
    def missing_cells(self) -> int:
        """Gaps in all columns together."""
        return int(self._counts._gaps.sum())

    @property
    def missing_by_column(self) -> dict[Label, int]:
        """Gaps in each node's column. A hidden node has no column, and so no gaps."""
        return dict(zip(self._counts, self._counts._gaps.tolist(), strict=True))

    @property
    def unseen(self) -> dict[Label, list[tuple[Label, ...]]]:
        """Parent configurations with no data, for the nodes that have any."""
        structure = self._counts.structure
        layout, empty = structure._layout, self._empty()
        result = {}
        for v in np.flatnonzero(np.logical_or.reduceat(empty, layout.first_rows[:-1])):
            states = [structure._state_index(u).labels for u in layout.families[v][:-1]]
            rows = zip(product(*states), empty[layout.first_rows[v] :], strict=False)
            result[structure.nodes[v]] = [labels for labels, is_empty in rows if is_empty]
        return result

    @property
    def objective(self) -> tuple[float, ...]:
        """The objective at the start and after each iteration; empty after plain counting."""
        return self._trace.objective

    @property
    def iterations(self) -> int:
        """Passes over the data after the one that scored the start, in the run that was kept."""
        return self._trace.iterations

    @property
    def converged(self) -> bool:
        return self._trace.converged

    @property
    def restarts(self) -> tuple[float, ...]:
        """The final objective of each of EM's runs. The best one was kept."""
        return self._trace.restarts

    def _empty(self) -> Flags:
        return self._counts.structure._layout.row_sums(self._counts._flat) == 0  # type: ignore[no-any-return]

    def _lines(self) -> list[tuple[str, str]]:
        gaps = sorted(self.missing_by_column.items(), key=lambda pair: -pair[1])
        worst = [f"{node}: {count:,}" for node, count in gaps if count]
        detail = f" ({', '.join(worst[:6] + ['…'] * (len(worst) > 6))})" if worst else ""
        skipped = f" ({self.empty_rows:,} empty rows skipped)" if self.empty_rows else ""
        empty = self._empty()
        lines = [
            ("Rows", f"{self.rows:,}{skipped}"),
            ("Gaps", f"{self.missing_cells:,} cells{detail}"),
            ("Table rows with no data", f"{empty.sum():,} of {len(empty):,}"),
        ]
        if self.objective:
            outcome = "converged" if self.converged else "NOT converged"
            lines.append(("Iterations", f"{self.iterations:,}, {outcome}"))
            lines.append(("Objective", f"{self.objective[-1]:,.4f}"))
        if len(self.restarts) > 1:
            lines.append(("Restarts", ", ".join(f"{value:.2f}" for value in self.restarts)))
        return lines

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, FitReport)
            and (self._lines(), self._trace) == (other._lines(), other._trace)
            and (self.missing_by_column, self.unseen) == (other.missing_by_column, other.unseen)
        )

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self._lines())

    def _repr_html_(self) -> str:
        return html.table("Fit report", [], [html.row(map(html.text, x)) for x in self._lines()])
