"""`compare` and `save(..., like=)`, with every other feature of a fit."""

import numpy as np
import pytest

import bnlearn_params as bp
from tests.properties.studies import each_study


@each_study(most=5)
def test_the_distances_are_those_of_the_tables_either_way_round(study):
    model = study.fit()
    if study.has("quantiles"):
        with pytest.raises(bp.StructureError, match="bins of 'z' differ"):
            bp.compare(study.truth, model)
        return
    there, back = bp.compare(study.truth, model), bp.compare(model, study.truth)
    assert there["p_value"].dropna().between(0, 1).all()
    assert there["distance"].between(0, 1).all()
    assert bp.compare(model, model)["distance"].max() < 1e-9
    for node in model.nodes:
        if all(model.states(x) for x in (node, *model.parents(node))):
            ours, theirs = (x.cpt(node).to_frame() for x in (model, study.truth))
            exact = np.sort((ours - theirs).abs().sum(axis=1)) / 2
            for frame in there, back:
                found = np.sort(frame.loc[frame["node"] == node, "distance"])
                assert found == pytest.approx(exact, abs=1e-9), node


@each_study(most=5)
def test_a_fit_goes_back_into_any_file_that_holds_its_truth(study, tmp_path):
    model = study.fit()
    start = study.fit(method="map") if study.has("quantiles") else study.truth  # with its bins
    for name in "a.dne", "a.net", "a.xdsl", "a.bif", "a.xml":
        try:
            bp.save(start, path := tmp_path / name)
        except bp.FormatError:  # the format lacks one of its kinds
            continue
        bp.save(model, path, like=path)
        assert bp.compare(bp.load(path), model)["distance"].max() < 1e-9, name
