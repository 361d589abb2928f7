"""P-values that allow for the error in a model's fitted parameters.

Even if nothing has changed, new cases scatter more about an estimate than about the truth. With n
new cases and N training cases, their variance is multiplied by

    1 + (n − 1) / (N + 1)    for a discrete node, as in a Dirichlet-multinomial distribution;
    1 + n / N                for a continuous node, as in a difference of two means.

The deviance is divided by that factor. It is then χ², or F where the sd too is an estimate.
Posterior draws keep no cases, so their N is the number that would give them the spread they have.
"""

import math

from bnlearn_params.arrays import Floats
from bnlearn_params.learning.checking.node_checks import Misfit, NodeCheck
from bnlearn_params.model.fitted import Fit

_INCOMPLETE_WORTH = 0.25
"""What a case with a gap in the family is taken to tell of a node, where a complete one tells 1."""


def _mean_worth(complete_share: float) -> float:
    return complete_share + (1 - complete_share) * _INCOMPLETE_WORTH


class TrainingCases:
    """The cases that a checked node was fitted on: infinitely many, if it was given or fixed.

    Attributes
    ----------
    cases
        N for the whole node.
    by_row
        N for each configuration of the discrete parents, if each has parameters of its own.
    complete_share
        The share of those cases that had no gap in the family, or 1 if N allows for gaps already.
    """

    def __init__(self, fit: Fit | None, check: NodeCheck) -> None:
        self.check, self.cases, self.complete_share = check, math.inf, 1.0
        self.by_row: Floats | None = None
        v = check.v
        if fit is None or v in fit.config.fixed or fit.config.method == "discriminative":
            return
        assembly, pooled_cases = fit.joint.assembly, fit.cases_of(v)
        # Nodes that share parameters pool their cases. But the others' cases may all lie in rows
        # that this node seldom uses, so it can rely only on its own part of the pool.
        self.cases = pooled_cases / len(assembly.sharers_of(v))
        if assembly.is_table(v):
            self.by_row = fit.experience(v)
        else:
            self.by_row = assembly.model_of(v).support(fit.statistics_of(v), v)
        is_effective = assembly.is_table(v) and fit.information() is not None
        if self.by_row is not None and pooled_cases and not is_effective:
            self.complete_share = fit.complete_cases_of(v) / pooled_cases

    def p_value(self, misfit: Misfit) -> float:
        """Return the probability of so large a deviance, if old and new cases are alike."""
        from scipy.special import chdtrc, fdtrc  # the upper tails of χ² and of F

        graph, v, finding = self.check.graph, self.check.v, misfit.finding
        new, old = self._sizes(misfit)
        if v not in graph.continuous or old == math.inf:
            return float(chdtrc(finding.freedom, finding.deviance / (1 + (new - 1) / (old + 1))))
        coefficients = 1 + len(graph.continuous_parents(v))
        statistic = finding.deviance / (1 + new / max(old, 1)) / finding.freedom
        return float(fdtrc(finding.freedom, max(old - coefficients, 1), statistic))

    def _sizes(self, misfit: Misfit) -> tuple[float, float]:
        """Return n and N. The old cases are discounted if they had more gaps than the new.

        A group with no parameters of its own takes the whole node's n and N, which errs towards a
        large p-value.
        """
        if misfit.worth < math.inf:
            return misfit.cases, misfit.worth
        new_worth = _mean_worth(self.check.complete_cases / self.check.cases)
        discount = min(_mean_worth(self.complete_share) / new_worth, 1)
        if self.by_row is None or misfit.row is None:
            return self.check.cases, self.cases * discount
        return misfit.cases, float(self.by_row[misfit.row]) * discount
