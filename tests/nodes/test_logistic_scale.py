"""From few cases, the default prior of a logistic node with no terms learns its scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian, Logistic
from bnlearn_params.model.fitted import fit_of
from tests import mixed

NAMES = [f"x{k}" for k in range(12)]


def cases(rows, sd, is_counted=False, seed=0):
    slopes, random = np.random.default_rng(5).normal(0, sd, 12), np.random.default_rng(seed)
    x = random.integers(2, size=(rows, 12)) if is_counted else random.normal(size=(rows, 12))
    return pd.DataFrame(x, columns=NAMES).assign(
        y=1 * (random.random(rows) < expit((x - x.mean()) @ slopes))
    )


def graph_of(is_counted=False, terms=None):
    kinds = {} if is_counted else dict.fromkeys(NAMES, Gaussian())
    return bp.Structure([(x, "y") for x in NAMES], kinds=kinds | {"y": Logistic(terms=terms)})


def scale_of(model):
    return fit_of(model).estimator_of(model.nodes.index("y")).effect_sd


@pytest.mark.parametrize("is_counted", [False, True])
def test_weak_effects_are_shrunk_and_predict_better(is_counted):
    train, test = cases(100, 0.25, is_counted), cases(4000, 0.25, is_counted, seed=1)
    learned, wide = (bp.fit(graph_of(is_counted, terms), train) for terms in (None, "additive"))
    assert scale_of(learned) < 0.6 < scale_of(wide) == 2.5
    losses = [bp.evaluate(model, test, "y")["log_loss"] for model in (learned, wide)]
    assert losses[0] < losses[1] - 0.03
    assert "are shrunk by about" in learned.report.notes[0]


def test_the_scale_is_the_peak_of_laplaces_evidence_and_the_fit_is_ridge_regression():
    frame = cases(150, 0.6)
    model = bp.fit(graph_of(), frame)
    x, y = ((frame - frame.mean()) / frame.std(ddof=0))[NAMES].to_numpy(), frame["y"].to_numpy()

    def ridge(scale):
        peer = LogisticRegression(C=scale**2, tol=1e-10).fit(x, y)
        p, design = peer.predict_proba(x)[:, 1], np.column_stack([np.ones(150), x])
        curvature = design.T * (p * (1 - p)) @ design + np.diag([0] + [scale**-2] * 12)
        log_p = np.log(np.where(y, p, 1 - p)).sum() - (peer.coef_**2).sum() / scale**2 / 2
        return log_p - 11 * np.log(scale) - np.linalg.slogdet(curvature)[1] / 2, p

    best = max(np.geomspace(0.1, 2.5, 60), key=lambda scale: ridge(scale)[0])
    assert scale_of(model) == pytest.approx(best, rel=0.15)
    assert_allclose(bp.predict_proba(model, frame, "y")[1], ridge(scale_of(model))[1], atol=1e-3)


def test_a_file_and_the_sampler_keep_it_and_many_cases_end_it(tmp_path):
    frame = cases(100, 0.25)
    model = bp.fit(graph_of(), frame)
    bp.save(model, tmp_path / "a.json")
    back = bp.load(tmp_path / "a.json")
    assert back.posterior("y").to_frame().equals(model.posterior("y").to_frame())
    assert scale_of(back) == scale_of(model)
    draws = bp.sample_posterior(graph_of(), frame, draws=300, chains=2, seed=0)
    assert_allclose(
        mixed.flat(draws.posterior("y").mean), mixed.flat(model.cpd("y").parameters), atol=0.05
    )
    assert scale_of(bp.fit(graph_of(), cases(600, 0.25))) == 2.5


def test_an_effect_that_is_shrunk_names_terms():
    frame = cases(100, 0.25, is_counted=True)
    with pytest.warns(bp.BayesNetWarning, match='pull this effect toward none.*terms="additive"'):
        bp.effect(bp.fit(graph_of(True), frame), "y", "x0", data=frame)
    bp.effect(bp.fit(graph_of(True, "additive"), frame), "y", "x0", data=frame)
