"""A kind that the package has never heard of works with its verbs."""

from dataclasses import dataclass

import numpy as np
import pytest

import bnlearn_params as bp
from bnlearn_params.nodes.local_model import LocalModel
from bnlearn_params.nodes.table.estimator import DirichletEstimator
from bnlearn_params.nodes.table.layout import RowLayout
from tests import oracle


@dataclass(frozen=True)
class Tied(bp.kinds.Kind):
    """A table whose rows are all the same."""

    def local_model(self, graph, v):
        return TiedModel(graph, v)


class TiedModel(LocalModel):
    def __init__(self, graph, v):
        super().__init__(graph, [v])
        self.size, self.rows = graph.cards[v], np.prod(graph.shape(graph.parents[v]), dtype=int)
        self.free_parameters = self.size - 1

    def factors(self, theta):
        return np.tile(theta, self.rows)

    def expect(self, counts, summary=None, theta=None):
        return counts.reshape(self.rows, -1).sum(0)

    def observe(self, rows, counts):
        return self.expect(counts)

    settled = observe

    def log_likelihood(self, statistics, theta):
        return statistics @ np.log(theta)

    def estimator(self, setup):
        return DirichletEstimator(RowLayout(np.array([self.size])), setup, None)

    def read(self, entries):
        return np.array(entries[0]["row"], dtype=float)

    def parameters(self, theta, v):
        return {"row": theta}


def test_it_is_fitted_with_gaps_queried_and_sampled(asia, cases, engine):
    data = oracle.blanked(cases)
    model = bp.fit(
        bp.Structure(asia, kinds={"bronc": Tied()}), data, method="mle", em=bp.EMOptions(tol=1e-14)
    )
    # With its rows tied, a node is one that has no parents.
    cut = bp.Structure(
        [e for e in asia.structure.edges if e[1] != "bronc"],
        states={v: asia.states(v) for v in asia.nodes},
    )
    want = bp.fit(cut, data, method="mle", em=bp.EMOptions(tol=1e-14))
    assert model.cpd("bronc").parameters["row"] == pytest.approx(want.cpt("bronc").values, abs=1e-5)
    joint = oracle.margin(model, oracle.weighted(model, {"dysp": "yes"}), ["bronc"])
    assert bp.query(model, "bronc", {"dysp": "yes"}).to_numpy() == pytest.approx(
        joint / joint.sum()
    )
    drawn = bp.sample(model, 20_000, evidence={"dysp": "yes"}, seed=0)
    assert (drawn["bronc"] == "yes").mean() == pytest.approx(joint[0] / joint.sum(), abs=0.015)
