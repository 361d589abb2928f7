"""What happened in a fit."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import compress, product
from pathlib import PurePath

import numpy as np

from bnlearn_params import markup
from bnlearn_params.arrays import Floats
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import structure_of
from bnlearn_params.model.assembly import Statistics, assembly_of
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.knowledge import Places

SAME_OBJECTIVE = 0.02
"""Runs of EM that end within so many nats of each other have reached the same optimum."""


@dataclass(frozen=True)
class FitHistory:
    """How a fit went. `FitReport` explains the fields that it has under the same names.

    `sources` names the files that were read, and `warnings` holds those that were given.
    `skipped_steps` counts the steps of sequences that had no row, over the fit and every update.
    After an update, `first_rows` counts the rows of the fit that it goes back to. `ancestors`
    has the `Fit.fingerprint` of that fit and of the latest updates, each with the weight that its
    cases have left. `design` describes a survey. `non_normal_roots` are the Gaussian roots that
    were always observed, and skewed or heaped.
    """

    objective: tuple[float, ...] = ()
    iterations: int = 0
    converged: bool = True
    restarts: tuple[float, ...] = ()
    approximate_rows: int = 0
    notes: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    skipped_steps: int = 0
    first_rows: int = 0
    ancestors: tuple[tuple[int, float], ...] = ()
    design: str = ""
    starts: int = 0
    starts_at_best: int = 0
    non_normal_roots: tuple[int, ...] = ()


_FILES = re.compile(r"(.+?\.\w+|.+)(?: or |$)")
"""Splits "a.csv or b.csv", the source of rows from several files, but not a folder "a or b".

A path is the shortest text that ends in an extension before " or ", or else all the rest.
"""


def without_folders(history: FitHistory) -> FitHistory:
    """Return the history as it may be handed on: it names files, but not where they lie."""
    paths = [PurePath(path) for source in history.sources for path in _FILES.findall(source)]
    # Only some sources are listed, so their common folders count too. The longest come first.
    folders = {os.path.join(folder, "") for path in paths for folder in path.parents if folder.name}

    def cleaned(texts: tuple[str, ...]) -> tuple[str, ...]:
        for folder in sorted(folders, key=len, reverse=True):
            # The folder, then any number of names without spaces that each end in a slash.
            with_subfolders = re.escape(folder) + r"(?:[^\s/\\]+[/\\])*"
            texts = tuple(re.sub(with_subfolders, "", text) for text in texts)
        return texts

    names = tuple(dict.fromkeys(path.name for path in paths))
    return replace(
        history, sources=names, notes=cleaned(history.notes), warnings=cleaned(history.warnings)
    )


def supports(graph: Graph, sufficient: SufficientStatistics) -> dict[int, Floats]:
    """Return the cases in each row of the nodes whose rows have parameters of their own."""
    assembly, statistics = assembly_of(graph), sufficient.statistics
    owners = sorted(assembly.owner.items())
    found = ((v, assembly.model_of(v).support(statistics[k], v)) for v, k in owners)
    return {v: rows for v, rows in found if rows is not None}


def support_of(
    graph: Graph,
    sufficient: SufficientStatistics,
    available: Statistics,
    impossible: Places,
    v: int,
) -> markup.Support | None:
    """Return what is behind node v's rows, if they have parameters of their own."""
    assembly = assembly_of(graph)
    model, k = assembly.model_of(v), assembly.owner[v]
    if (cases := model.support(sufficient.statistics[k], v)) is None:
        return None
    seen = model.support(available[k], v) if sufficient.expected else None
    if seen is not None and np.allclose(seen, cases, rtol=1e-9):
        seen = None
    is_known = np.full(len(cases), v in graph.decisions)
    if assembly.is_table(v) and (zeros := dict(impossible).get(v)):
        states = graph.cards[v]
        is_known = np.bincount(np.array(zeros) // states, minlength=len(cases)) == states - 1
    return markup.Support(cases, seen, is_known)


class FitReport:
    """The data behind a `FittedNetwork`, and how the fit went. It prints as a short summary.

    Attributes
    ----------
    rows : int
        Rows of data, over the fit and every update, whatever their weights.
    empty_rows : int
        Lines of a file that had separators but no content, and were skipped.
    missing_cells : int
        Gaps in all columns together.
    missing_by_column : {node: int}
        Gaps in each node's column. A hidden node has no column, and so no gaps.
    unseen : {node: list of tuple}
        Parent configurations with no data, for the nodes that have any. A row that structural
        zeros fix, as for an absorbing state, needs none and is not listed.
    objective : tuple of float
        The objective at the start and after each iteration; empty after plain counting.
    iterations : int
        Passes over the data after the one that scored the start, in the run that was kept.
    converged : bool
        Whether that run met its tolerance.
    restarts : tuple of float
        The final objective of each run that EM finished. The best one was kept.
    starts, starts_at_best : int
        How many starts EM tried, and how many are known to have reached the best optimum. Those
        that lagged far behind were not finished. Both are 0 after plain counting.
    approximate_rows : int
        Rows in which something was integrated by quadrature or by sampling, not exactly.
    notes : tuple of str
        Remarks, such as which constraints bind, and which cases a constraint's zero contradicts.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> cases = pd.DataFrame({"rain": ["no", "yes", None], "wet": ["no", "yes", "yes"]})
    >>> bp.fit("[rain][wet|rain]", cases, missing="available").report
    Rows: 3
    Gaps: 1 cells (rain: 1)
    Table rows with no data: 0 of 3
    """

    def __init__(
        self,
        graph: Graph,
        sufficient: SufficientStatistics,
        history: FitHistory,
        support: Callable[[], Mapping[int, markup.Support]],
    ) -> None:
        self._graph, self._sufficient, self._history = graph, sufficient, history
        self._support = support

    @property
    def rows(self) -> int:
        return self._sufficient.rows

    @property
    def empty_rows(self) -> int:
        return self._sufficient.empty_rows

    @property
    def missing_cells(self) -> int:
        return int(self._sufficient.gaps.sum())

    @property
    def missing_by_column(self) -> dict[Label, int]:
        nodes = structure_of(self._graph).nodes
        return dict(zip(nodes, self._sufficient.gaps.tolist(), strict=False))

    @property
    def unseen(self) -> dict[Label, list[tuple[Label, ...]]]:
        graph, result = self._graph, {}
        for v, (cases, _, is_known) in self._support().items():
            if (is_unseen := (cases == 0) & ~is_known).any():
                rows = product(*(graph.states(u).labels for u in graph.discrete_parents(v)))
                result[graph.nodes[v]] = list(compress(rows, is_unseen))
        return result

    @property
    def objective(self) -> tuple[float, ...]:
        return self._history.objective

    @property
    def iterations(self) -> int:
        return self._history.iterations

    @property
    def converged(self) -> bool:
        return self._history.converged

    @property
    def restarts(self) -> tuple[float, ...]:
        return self._history.restarts

    @property
    def starts(self) -> int:
        return self._history.starts or len(self.restarts)  # older files have only the latter

    @property
    def starts_at_best(self) -> int:
        lowest = max(self.restarts, default=0) - SAME_OBJECTIVE
        return self._history.starts_at_best or sum(value >= lowest for value in self.restarts)

    @property
    def approximate_rows(self) -> int:
        return self._history.approximate_rows

    @property
    def notes(self) -> tuple[str, ...]:
        return self._history.notes

    def _lines(self) -> list[tuple[str, str]]:
        skipped = f" ({self.empty_rows:,} empty rows skipped)" if self.empty_rows else ""
        lines = [("Rows", f"{self.rows:,}{skipped}"), ("Gaps", self._gaps())]
        if weights := self._weights():
            lines.insert(1, ("Weights", weights))
        if steps := self._history.skipped_steps:
            lines.append(("Skipped steps", f"{steps:,} with no row, filled in as unobserved"))
        lines += self._table_rows()
        if self.objective:
            outcome = "converged" if self.converged else "NOT converged"
            method = " of EM" if self.restarts and self._sufficient.expected else ""
            lines.append(("Iterations", f"{self.iterations:,}{method}, {outcome}"))
            lines.append(("Objective", f"{self.objective[-1]:,.4f}"))
        if self.starts > 1:
            lines.append(("Restarts", self._restarts()))
        if rows := self.approximate_rows:
            lines.append(("Approximate rows", f"{rows:,}, by quadrature or sampling"))
        return lines + [("Note", note) for note in self.notes]

    def _restarts(self) -> str:
        text = f"{self.starts_at_best:,} of {self.starts:,} starts reached the best optimum"
        gaps = sorted(max(self.restarts) - value for value in self.restarts)
        if lower := [gap for gap in gaps[self.starts_at_best :] if gap > SAME_OBJECTIVE]:
            text += f"; the next is {lower[0]:,.2f} lower"
        return text

    def _weights(self) -> str:
        weighted, total, are_whole = self._sufficient.weighting
        if self._history.design or not weighted:
            return self._history.design
        cases = f"counts of cases, {self.rows - weighted + total:,.0f} in all"
        return cases if are_whole else f"{cases}, though they are not whole numbers"

    def _gaps(self) -> str:
        gaps = sorted(self.missing_by_column.items(), key=lambda pair: -pair[1])
        worst = [f"{node}: {count:,}" for node, count in gaps if count]
        if len(worst) > 6:
            worst[6:] = ["…"]
        return f"{self.missing_cells:,} cells" + (f" ({', '.join(worst)})" if worst else "")

    def _table_rows(self) -> list[tuple[str, str]]:
        """Count the rows that were to be learned and had no cases, or only those of EM."""
        by_node, parts = self._support(), [np.empty((2, 0))]
        for v in assembly_of(self._graph).distinct(by_node):
            cases, seen, is_known = by_node[v]
            parts.append(np.array([cases, cases if seen is None else seen])[:, ~is_known])
        cases, seen = np.hstack(parts)
        thin = np.count_nonzero((cases > 0) & (cases < markup.LEAST_CASES))
        more = f", and {thin:,} more with under half a case" if thin else ""
        empty = f"{np.count_nonzero(cases == 0):,} of {len(cases):,}{more}"
        lines = [("Table rows with no data", empty)]
        if filled := np.count_nonzero((cases >= markup.LEAST_CASES) & (seen == 0)):
            how = "learned from cases that EM filled in, as none was seen in full"
            lines.append(("Table rows seen indirectly", f"{filled:,} of {len(cases):,}, {how}"))
        return lines

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, FitReport)
            and (self._lines(), self.objective, self.restarts)
            == (other._lines(), other.objective, other.restarts)
            and (self.missing_by_column, self.unseen) == (other.missing_by_column, other.unseen)
        )

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self._lines())

    def _repr_html_(self) -> str:
        rows = [markup.row(map(markup.text, line)) for line in self._lines()]
        return markup.table("Fit report", [], rows)
