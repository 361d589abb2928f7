"""The posterior of a fit by EM has the prior that the fit ended with."""

import numpy as np
import pytest

import bnlearn_params as bp


def test_hidden_classes_far_apart_have_the_posterior_sds_of_known_classes():
    """The column's own sd is over 200, and so is no guide to those of the classes."""
    random = np.random.default_rng(5)
    classes = random.normal(0, 0.2, 100), random.normal(500, 0.2, 100)
    graph = bp.Structure("[h][y|h]", states={"h": [0, 1]}, kinds={"y": bp.kinds.Gaussian()})
    model = bp.fit(graph, {"y": np.concatenate(classes)}, hidden=["h"])
    got = bp.predict_interval(model, {"h": [0, 1]}, "y").sort_values("mean")["std"]
    assert got.tolist() == pytest.approx([own.std(ddof=1) for own in classes], rel=0.05)
