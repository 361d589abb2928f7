"""The verbs that judge a model take numbers that are not Gaussian, and shared parameters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnlearn_params as bp
from bnlearn_params.engines.density import ContinuousDensity
from bnlearn_params.nodes.estimator import Estimator
from bnlearn_params.nodes.local_model import DensityModel
from bnlearn_params.nodes.notation import ArrayNotation
from tests.clinic import BINARY, cases_of


@dataclass(frozen=True)
class Rate(bp.kinds.Kind):
    """A number with a mean for each state of its parent. All nodes of one `group` share those."""

    is_continuous = True
    is_count: bool = True
    group: str | None = None

    def local_model(self, graph, v):
        return RateModel(graph, v)

    def sharing_key(self, graph, v):
        return self.group


@dataclass
class RateDensity(ContinuousDensity):
    means: np.ndarray
    is_count: bool

    def distribution(self, codes, reals):
        means = self.means[codes[0]]
        return stats.poisson(means) if self.is_count else stats.expon(scale=means)

    def summarise(self, codes, reals, weights):
        return np.array([np.bincount(codes[0], w, 2) for w in (weights, weights * reals[-1])])


class RateModel(DensityModel):
    size = free_parameters = 2

    def density(self, theta):
        return RateDensity(theta, self.graph.kinds[self.v].is_count)

    def notation(self, v):
        return ArrayNotation(self.graph, v, "mean", bounds=(0, np.inf))

    def estimator(self, setup):
        return RateEstimator()

    def counts(self, statistics, v):
        return statistics[0]

    def log_likelihood(self, statistics, theta):
        return statistics[1] @ np.log(theta) - statistics[0] @ theta


class RateEstimator(Estimator):
    is_blind = False

    def maximise(self, statistics, theta):
        return statistics[1] / statistics[0]

    def log_prior(self, theta):
        return 0.0

    def gradient(self, statistics, theta):
        return statistics[1] / theta - statistics[0]

    def start(self, random, is_noisy):
        return np.ones(2)


def ward(means=(0.7, 4), kind=Rate(), over_time=False):
    graph = bp.Structure(
        ("[ill|ill(t-1)]" if over_time else "[ill]") + "[cough|ill][calls|ill][visits|ill]",
        states=dict.fromkeys(["ill", "cough"], BINARY),
        kinds={"calls": kind, "visits": kind},
    )
    entries = {
        "ill": [[0.8, 0.2], [0.3, 0.7]] if over_time else [0.6, 0.4],
        "cough": [[0.9, 0.1], [0.1, 0.9]],
        "calls": {"mean": (0.7, 4)},
        "visits": {"mean": means},
    }
    return bp.Network(graph, entries, **{"initial": {"ill": [0.5, 0.5]}} if over_time else {})


SETTINGS = {
    "complete": ({}, 1000, {}),
    "gaps": ({}, 1000, {"gaps": 0.3}),
    "hidden": ({}, 1000, {"gaps": 0.1, "hidden": ["ill"]}),
    "no count": ({"kind": Rate(is_count=False)}, 2000, {"gaps": 0.3}),
    "over time": ({"over_time": True}, 150, {"gaps": 0.1, "hidden": ["ill"]}),
}


@pytest.mark.parametrize(("form", "count", "blanks"), SETTINGS.values(), ids=SETTINGS)
def test_a_changed_rate_comes_first(form, count, blanks):
    data = cases_of(ward((0.7, 5.5), **form), count, 0, **blanks)
    worst = bp.check_tables(ward(**form), data).iloc[0]
    assert worst[["node", "given", "state"]].tolist() == ["visits", "ill=yes", "mean"]
    assert worst[["expected", "observed"]].tolist() == pytest.approx([4, 5.5], abs=0.4)
    assert worst["p_value"] < 1e-6


def assert_uniform(checks):
    checks = pd.concat(checks)
    assert stats.kstest(checks["p_value"][checks["node"] == "visits"], "uniform").pvalue > 0.005


@pytest.mark.parametrize(("form", "count", "blanks"), SETTINGS.values(), ids=SETTINGS)
def test_p_values_are_uniform_on_the_models_own_cases(form, count, blanks):
    model = ward(**form)
    assert_uniform(
        bp.check_tables(model, cases_of(model, count // 5, seed, **blanks)) for seed in range(30)
    )


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_a_weight_counts_cases_that_are_randomised_apart(gaps):
    def checked(seed):
        data = cases_of(ward(), 3000, seed, gaps).value_counts(dropna=False).reset_index(name="n")
        return bp.check_tables(ward(), data, weights="n")

    assert_uniform(map(checked, range(20)))
    pd.testing.assert_frame_equal(checked(0), checked(0))


def test_a_far_count_has_a_finite_deviance_and_an_impossible_one_has_not():
    data = cases_of(ward(), 200, 0)
    data.loc[0, ["calls", "visits"]] = [5000, 2.5]
    checks = bp.check_tables(ward(), data)
    assert checks.loc[0, ["node", "state", "p_value"]].tolist() == ["visits", "impossible", 0]
    assert checks["node"][1] == "calls"
    assert np.isfinite(checks["deviance"][1:]).all()


def test_nodes_that_share_parameters_are_each_checked_on_their_own_column():
    model = bp.fit(ward(kind=Rate(group="all")).structure, cases_of(ward(), 2000, 1))
    checks = bp.check_tables(model, cases_of(ward((0.7, 5.5)), 1000, 0, gaps=0.1))
    assert set(checks["node"][checks["p_value"] < 1e-4]) == {"visits"}


@pytest.mark.parametrize("verb", [bp.cross_validate, bp.bootstrap_632])
def test_validation_finds_that_unlike_nodes_should_not_share(verb):
    data = cases_of(ward((0.7, 8)), 300, 0)
    apart, shared = (
        verb(ward(kind=kind).structure, data, ["mle"]).iloc[0] for kind in (Rate(), Rate(group="a"))
    )
    assert apart["held_out"] > shared["held_out"] + 0.1
    model = bp.fit(ward(kind=Rate(group="a")).structure, data, method="mle")
    assert shared["training"] == pytest.approx(bp.log_likelihood(model, data).mean(), abs=0.01)


def test_discriminative_fitting_leaves_shared_parameters_alone():
    structure, data = ward(kind=Rate(group="all")).structure, cases_of(ward(), 300, 0)
    tuned, plain = bp.fit_discriminative(structure, data, "ill"), bp.fit(structure, data)
    for node in "calls", "visits":
        assert tuned.cpd(node).parameters["mean"] == pytest.approx(
            plain.cpd("calls").parameters["mean"]
        )
    assert (bp.predict(tuned, data, "ill") == data["ill"]).mean() > 0.9
