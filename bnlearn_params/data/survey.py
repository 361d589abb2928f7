"""Reading the rows of a `Survey`, with the cluster and the stratum of each."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats, Ints, number_rows
from bnlearn_params.data.cells import Objects
from bnlearn_params.data.intake import Intake, labelled_rows
from bnlearn_params.data.request import Data
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.sequences import Sequences, table_of
from bnlearn_params.data.subjects import subject_numbers
from bnlearn_params.data.weights import Survey, in_row_order, is_column_name
from bnlearn_params.errors import DataError, shown, warn
from bnlearn_params.graph.graph import Graph


@dataclass(frozen=True)
class Sample:
    """The rows of a survey, all in memory.

    Attributes
    ----------
    rows
        Their weights are scaled to sum, over the cases, to Kish's effective number (Σw)² / Σw².
    cluster_of, stratum_of
        The number of each row's cluster, and of each cluster's stratum. With no clusters in the
        design, each case is one.
    description
        The design in words, for the report.
    """

    rows: Rows
    cluster_of: Ints
    stratum_of: Ints
    is_clustered: bool
    description: str

    @property
    def freedom(self) -> int:
        """The clusters less the strata. A stratum of one cluster loses nothing to its mean."""
        return len(self.stratum_of) - int(np.count_nonzero(np.bincount(self.stratum_of) > 1))


def read_sample(graph: Graph, data: Data, intake: Intake, survey: Survey) -> tuple[Graph, Sample]:
    """Read all rows as `held_rows` does, with the design of each."""
    cluster = survey.cluster
    if cluster is None and isinstance(data, Sequences) and not graph.is_dynamic:
        cluster = data.id  # a subject's rows are not independent
    parts = {"cluster": cluster, "stratum": survey.strata}
    names = {noun: x for noun, x in parts.items() if _is_name(x)}
    columns = [(name, f"each row's {noun}") for noun, name in names.items()]
    graph, rows, labels = labelled_rows(
        graph, data, replace(intake, weights=survey.weights), columns
    )
    found = dict(zip(names, labels, strict=True))
    for noun, given in parts.items():
        if given is not None and noun not in found:
            found[noun] = in_row_order(given, table_of(data), f"{noun} labels").to_numpy()

    case_of = np.arange(len(rows)) if rows.is_first is None else rows.is_first.cumsum() - 1
    numbers = {noun: _numbers(rows, case_of, own, noun) for noun, own in found.items()}
    strata = numbers.get("stratum", np.zeros(len(rows), np.int64))
    # As with nest=TRUE in R, the clusters may be numbered anew within each stratum.
    cluster_of, firsts = number_rows(np.array([strata, numbers.get("cluster", case_of)]))
    weights, cases = _effective_weights(rows)
    sample = Sample(
        replace(rows, weights=weights), cluster_of, strata[firsts], cluster is not None, ""
    )
    _check_clusters(sample, firsts)
    return graph, replace(sample, description=_described(sample, survey, cases))


def _is_name(part: object) -> TypeGuard[Hashable]:
    return part is not None and is_column_name(part)


def _numbers(rows: Rows, case_of: Ints, labels: Objects, noun: str) -> Ints:
    """Number the clusters or strata, given their labels in the data's order."""
    in_data = len(rows) if rows.places is None else np.count_nonzero(rows.places >= 0)
    if len(labels) != in_data:
        raise DataError(
            f"There are {len(labels):,} {noun} labels for {in_data:,} rows. Give one for each row, "
            "or the name of a single column."
        )
    numbers = subject_numbers(labels)
    if rows.places is not None:  # a skipped step belongs with the next row of its sequence
        numbers = numbers[pd.Series(rows.places).where(rows.places >= 0).bfill().astype(np.int64)]
    rows.refuse(numbers < 0, f"the {noun} is missing.")
    varies = (np.diff(numbers, prepend=0) != 0) & (np.diff(case_of, prepend=-1) == 0)
    rows.refuse(varies, f"the {noun} differs from the subject's last. A sequence has just one.")
    return numbers


def kish_scale(weights: Floats) -> float:
    """Return the factor that makes the cases' weights total Kish's number, (Σw)² / Σw²."""
    relative = weights / weights.max()  # so that no square overflows
    return float(relative.sum() / (relative @ relative) / weights.max())


def _effective_weights(rows: Rows) -> tuple[Floats, float]:
    """Return the weights on the scale at which the cases total Kish's number, and that number."""
    weights = rows.row_weights() / rows.row_weights().max()
    of_cases = weights if rows.is_first is None else weights[rows.is_first]
    scale = kish_scale(of_cases)
    return weights * scale, float(of_cases.sum() * scale)


def _check_clusters(sample: Sample, firsts: Ints) -> None:
    """Refuse a design with no variance, and warn of a stratum that has none of its own."""
    noun = "cluster" if sample.is_clustered else "case"
    if len(sample.stratum_of) < 2:
        raise DataError(f"The survey has only one {noun}, so its variance cannot be estimated.")
    is_lonely = np.bincount(sample.stratum_of)[sample.stratum_of] == 1
    if count := np.count_nonzero(is_lonely):
        where = sample.rows.where(firsts[is_lonely].min())
        warn(
            f"{count:,} of the survey's strata have only one {noun}, such as that of {where}. It "
            "is compared with the whole sample, which errs towards wide intervals. To avoid that, "
            "merge each such stratum with a similar one."
        )


def _described(sample: Sample, survey: Survey, effective_cases: float) -> str:
    def named(part: object) -> str:
        return f" ({shown(part)})" if _is_name(part) else ""

    facts = ["a survey with equal weights"]
    if survey.weights is not None:
        worth = f"worth {effective_cases:,.0f} equally weighted cases"
        facts = [f"a survey with sampling weights{named(survey.weights)}, {worth}"]
    if sample.is_clustered:
        facts.append(f"{len(sample.stratum_of):,} clusters{named(survey.cluster)}")
    if survey.strata is not None:
        facts.append(f"{sample.stratum_of.max() + 1:,} strata{named(survey.strata)}")
    return "; ".join(facts)
