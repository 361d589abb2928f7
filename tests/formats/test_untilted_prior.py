"""A model that an earlier release saved keeps the rule by which that release learned its prior.

Commit de9bbbd fitted `OLD_FILE` on a trial of 600 cases. `UPDATED` has the posterior α that its own
`update` then gave for `BATCH`.
"""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from tests import oracle

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD_FILE = FIXTURES / "untilted_prior_v1.json"
UPDATED = json.loads((FIXTURES / "untilted_prior_updated.json").read_text())
BATCH = pd.DataFrame(
    list(itertools.product(*map(range, (3, 3, 3, 2, 2, 3))))[::7], columns=list("abctyw")
)
SHRINKS = "earlier release .* shrinks the effects of the parents of 'y'"


def saved_again(model, tmp_path):
    bp.save(model, tmp_path / "again.json")
    return bp.load(tmp_path / "again.json")


def without_rule(model, tmp_path):
    """Return a model with the same counts that takes the earlier rule at its next update."""
    path = tmp_path / "old.json"
    bp.save(model, path)
    document = json.loads(path.read_text())
    del document["fit"]["prior_rule"]
    path.write_text(json.dumps(document))
    return bp.load(path)


def assert_is_the_old_update(model):
    for node, alpha in UPDATED.items():
        posterior = np.reshape(alpha, model.cpt(node).values.shape)
        want = posterior / posterior.sum(-1, keepdims=True)
        np.testing.assert_allclose(model.cpt(node).values, want, rtol=1e-9)


def test_an_update_equals_the_earlier_release_s_own(tmp_path):
    old = bp.load(OLD_FILE)
    assert_is_the_old_update(bp.update(old, BATCH))
    halfway = saved_again(bp.update(saved_again(old, tmp_path), BATCH[:20]), tmp_path)
    assert_is_the_old_update(bp.update(halfway, BATCH[20:]))


def test_the_rule_survives_do(tmp_path):
    """The tables of one row are pooled apart, so setting a root leaves the others' priors."""
    batch = BATCH.assign(a=0)
    found = bp.update(saved_again(bp.do(bp.load(OLD_FILE), {"a": 0}), tmp_path), batch)
    want = bp.update(bp.load(OLD_FILE), batch)
    np.testing.assert_allclose(found.cpt("y").values, want.cpt("y").values)


def test_a_new_file_keeps_todays_rule_in_version_1(tmp_path):
    old = bp.load(OLD_FILE)
    new = bp.fit(old.structure, old.counts)
    oracle.assert_same_tables(bp.update(saved_again(new, tmp_path), BATCH), bp.update(new, BATCH))
    assert json.loads((tmp_path / "again.json").read_text())["version"] == 1


@pytest.mark.parametrize("rule", [3, 0, "2", None])
def test_an_unknown_rule_is_refused(rule, tmp_path):
    document = json.loads(OLD_FILE.read_text())
    document["fit"]["prior_rule"] = rule
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(bp.FormatError, match="prior_rule"):
        bp.load(tmp_path / "model.json")


def test_a_shrunk_cause_draws_a_caveat_whose_remedy_gives_the_crude_effect():
    old = bp.load(OLD_FILE)
    with pytest.warns(bp.BayesNetWarning, match=SHRINKS):
        bp.credible_interval(bp.update(old, BATCH), "y")
    with pytest.warns(bp.BayesNetWarning, match=SHRINKS):
        shrunk = bp.effect(old, "y", "t").loc[(1, 1), "difference"]
    bp.credible_interval(old, "w")  # which does not depend on y

    mended = bp.effect(bp.fit(old.structure, old.counts), "y", "t").loc[(1, 1), "difference"]
    arms = old.counts["y"].sum((0, 1, 2))
    crude = np.diff(arms[:, 1] / arms.sum(1))[0]
    assert shrunk < crude - 0.04
    assert mended == pytest.approx(crude, abs=0.015)


@pytest.mark.parametrize("rows", [100, 5000])
def test_an_old_model_of_asia_draws_no_caveat(rows, tmp_path):
    asia = bp.example("asia")
    data = bp.sample(asia, rows, seed=0)
    old = bp.update(without_rule(bp.fit(asia, data[:50]), tmp_path), data[50:])
    for node in asia.nodes:
        bp.credible_interval(old, node)
