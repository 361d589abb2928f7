"""A model file of version 2, which has every kind of node, must open in every later release."""

from pathlib import Path

import pandas as pd
import pytest

import bnlearn_params as bp

FIXTURE = Path(__file__).parents[1] / "fixtures" / "model_v2.json"


def test_it_opens_whole_and_learning_goes_on():
    model, rows = bp.load(FIXTURE), pd.read_csv(FIXTURE.with_suffix(".csv"))
    data = bp.Sequences(rows, id="id", time="t")
    assert bp.log_likelihood(model, data).sum() == pytest.approx(-285.2445496608954, rel=1e-12)
    assert model.structure.kind("c") == bp.kinds.NoisyMax("no")
    assert model.prior["x"] == bp.priors.NormalGamma(0, 1, 2, 2)
    later = bp.update(model, bp.Sequences(rows.assign(b="yes"), id="id", time="t"), decay=0.01)
    assert later.cpt("b").values[:, 1] == pytest.approx(0.9)  # the stored constraint still binds
    assert later.states("age") == model.states("age")
