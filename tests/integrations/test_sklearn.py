import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import bnlearn_params as bp
from bnlearn_params.integrations.sklearn import BayesianNetworkClassifier
from tests import oracle

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "a row of weight zero still shows which states an undeclared node has"
    ),
}


@pytest.mark.filterwarnings("ignore::bnlearn_params.BayesNetWarning")
@parametrize_with_checks(
    [BayesianNetworkClassifier(handle_unknown="ignore")],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_fit_and_predict_proba_with_sorted_classes(asia, cases):
    data, weights = oracle.blanked(cases, 0.2), np.arange(400) % 3
    x, y = data.drop(columns="dysp"), data["dysp"]
    classifier = clone(BayesianNetworkClassifier(asia, target="dysp")).fit(x, y, weights)
    want = bp.predict_proba(bp.fit(asia, data, weights=weights), x, "dysp")
    assert classifier.classes_.tolist() == ["no", "yes"]
    np.testing.assert_allclose(classifier.predict_proba(x.iloc[:, ::-1]), want[["no", "yes"]])
    assert classifier.predict(x).tolist() == want.idxmax(axis=1).tolist()


def test_partial_fit_equals_one_fit(asia, cases):
    x, y = cases.drop(columns="dysp"), cases["dysp"]
    steps = BayesianNetworkClassifier(asia, target="dysp")
    for start in range(0, 400, 100):
        steps.partial_fit(x[start : start + 100], y[start : start + 100], classes=["no", "yes"])
    assert steps.model_ == clone(steps).fit(x, y).model_


def test_naive_bayes_in_a_pipeline_equals_scikit_learns():
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = (x.sum(axis=1) > 0).astype(int)
    prior = bp.priors.PseudoCounts({"target": [0, 0], **{f"x{i}": [1] * 4 for i in range(3)}})
    ours, theirs = (
        make_pipeline(KBinsDiscretizer(4, encode="ordinal", strategy="uniform"), last).fit(x, y)
        for last in (BayesianNetworkClassifier(prior=prior), CategoricalNB())
    )
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x))


def test_a_parallel_grid_search_prefers_a_sane_prior(asia, cases):
    grid = {"prior": [bp.priors.BDeu(10_000), bp.priors.Hierarchical()]}
    search = GridSearchCV(
        BayesianNetworkClassifier(asia, target="dysp"), grid, scoring="neg_log_loss", n_jobs=2
    )
    search.fit(oracle.blanked(cases.drop(columns="dysp"), 0.1), cases["dysp"])
    assert search.best_params_ == {"prior": bp.priors.Hierarchical()}


def test_unknown_labels_are_errors_unless_ignored_aloud():
    x, new = pd.DataFrame({"a": list("ppq")}), pd.DataFrame({"a": ["r"]})
    with pytest.raises(bp.DataError, match="'r'"):
        BayesianNetworkClassifier().fit(x, [0, 0, 1]).predict(new)
    with pytest.warns(bp.BayesNetWarning, match="taken as gaps.*'r'"):
        assert BayesianNetworkClassifier(handle_unknown="ignore").fit(x, [0, 0, 1]).predict(
            new
        ) == [0]


def test_gaussian_features_equal_scikit_learns_naive_bayes():
    from sklearn.datasets import load_iris
    from sklearn.naive_bayes import GaussianNB

    X, y = load_iris(return_X_y=True, as_frame=True)
    ours = BayesianNetworkClassifier(method="mle", continuous="floats").fit(X, y)
    want = GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(ours.predict_proba(X), want, atol=1e-9)
