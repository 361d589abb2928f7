"""`check_tables`: which parts of a model new cases contradict."""

import math
from collections.abc import Iterator

import pandas as pd

from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.request import Data
from bnlearn_params.errors import listed, warn
from bnlearn_params.graph.labels import Label
from bnlearn_params.learning.checking.completing import Completer
from bnlearn_params.learning.checking.node_checks import NodeCheck, checks_of
from bnlearn_params.learning.checking.p_values import TrainingCases
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.posterior import Model, posterior_of

_COLUMNS = ["node", "given", "cases", "state", "expected", "observed", "deviance", "p_value"]


def check_tables(
    model: Model, data: Data, *, weights: object = None, unknown: str = "error"
) -> pd.DataFrame:
    """Test each node, of any kind, against cases that it was not fitted on.

    A node is tested in groups of cases that its parents pick out: a row of its table, a quartile
    of a continuous parent, or one state of one of many parents.

    Parameters
    ----------
    model : Network or PosteriorDraws
        The model to test. The p-values of a fitted one allow for the error in its parameters. Of
        draws it is the mean that is tested, and the p-values allow for their spread about it.
    data : DataFrame, path, DataFile or Sequences
        The new cases. Gaps and hidden nodes are filled by draws from the model, and the test allows
        for what they hide. Leave out any row in which a node was set by hand.
    weights : label or array, optional
        The number of cases that each row stands for, or the name of a column that holds it.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states, as for `evaluate`.

    Returns
    -------
    DataFrame
        One row for each group, the worst first:

        - `node`, `given` and `cases` say which group it is, and how large.
        - `state` is the one that is furthest off, with its `expected` and `observed` share. For a
          continuous node it is "mean" or "sd", with the expected and the observed value.
        - `deviance` is on the scale of χ². For a table's row with no gaps it is the G statistic.
        - `p_value` is for this group alone. Among many groups, some are small by chance.

        `.attrs["unchecked"]` lists the nodes on which no case bears, and so does a warning.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> cases = bp.sample(asia, 1000, seed=0)
    >>> cases.loc[:99, "xray"] = "yes"  # a faulty machine
    >>> checks = bp.check_tables(asia, cases)
    >>> checks.loc[checks["p_value"] < 0.001, "node":"observed"].round(2)
       node      given  cases state  expected  observed
    0  xray  either=no  933.0   yes      0.05      0.14
    """
    posterior = posterior_of(model)
    graph, completer, checks = posterior.graph, Completer(posterior.mean), checks_of(posterior)
    for rows, _ in scored_blocks(graph, data, unknown, weights=weights):
        for block in completer.completions(rows):
            for check in checks:
                check.add(block)
    result = _result(posterior.fit, checks, completer.scoring.impossible.count)
    result.attrs["unchecked"] = [graph.nodes[check.v] for check in checks if not check.cases]
    completer.scoring.warn()
    _warn_of_omissions(result.attrs["unchecked"], completer.refusal)
    if too_large := [graph.nodes[check.v] for check in checks if check.has_left_out]:
        warn(
            f"The tables of {listed(too_large)} are too large to check through gaps, so only the "
            "cases that observe such a node and all its parents count for it."
        )
    _warn_of_interventions(posterior.fit, result)
    if posterior.fit and posterior.fit.history.design:
        warn(
            "This model was fitted to a survey, but these p-values take the rows to be "
            "independent, and so may be too small. Go by the sizes of the misfits."
        )
    return result


def _result(fit: Fit | None, checks: list[NodeCheck], impossible_rows: int) -> pd.DataFrame:
    records = [record for check in checks for record in _records(fit, check)]
    if impossible_rows and all(p_value != 0 for *_, p_value in records):
        # The contradiction lies behind unobserved nodes, so no one family shows it.
        records.append(("(any)", "", impossible_rows, "impossible", 0.0, 1.0, math.inf, 0.0))
    result = pd.DataFrame(records, columns=_COLUMNS)
    return result.sort_values(["p_value", "deviance"], ascending=[True, False], ignore_index=True)


def _records(fit: Fit | None, check: NodeCheck) -> Iterator[tuple[object, ...]]:
    """Yield the result's rows for one node, in the order of `_COLUMNS`."""
    node, training = check.graph.nodes[check.v], TrainingCases(fit, check)
    for misfit in check.misfits():
        *shown, _freedom = misfit.finding
        yield node, misfit.given, misfit.cases, *shown, training.p_value(misfit)


def _warn_of_omissions(unchecked: list[Label], refusal: str) -> None:
    if refusal:
        lost = f", so {listed(unchecked)} could not be checked at all" if unchecked else ""
        warn(f"Some rows count only for the families that they observe in full{lost}. {refusal}")
    elif unchecked:
        warn(
            f"{listed(unchecked)} could not be checked: no case observes such a node, or anything "
            "that depends on it. To check one, give it a column."
        )


def _warn_of_interventions(fit: Fit | None, result: pd.DataFrame) -> None:
    """Warn where a node that fits badly is one that the training rows set by hand."""
    if fit is None:
        return
    rejected = set(result["node"][result["p_value"] < 0.01])
    set_by_hand = [fit.joint.graph.nodes[v] for v, _ in fit.config.interventions]
    if suspects := [node for node in set_by_hand if node in rejected]:
        warn(
            f"The model was fitted with interventions on {listed(suspects)}, but this check takes "
            "every row as observed. Leave out the rows in which a node was set by hand."
        )
