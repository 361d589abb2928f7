"""Every key of version 3 stands in a stored file, so that none can change its name or meaning."""

import json
from pathlib import Path

import numpy as np
import pytest

import bnlearn_params as bp

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = sorted(FIXTURES.glob("*_v3.json"))
KEYS = {
    "": "step source",
    ".source": "name encoding extras",
    ".nodes": "tied_to static decision unset title position",
    ".nodes.kind": "terms absorbing transform power span",
    ".fit": "zeros impossible fixed_entries version_2_defaults prior_rule cases information",
    ".fit.prior.priors": "initial",
    ".fit.cases": "node states weights",
    ".fit.information": "places cholesky centre design",
    ".fit.information.design": "freedom is_clustered unclustered",
    ".fit.report": "weighting design skipped_steps first_rows ancestors starts starts_at_best "
    "log_jacobian non_normal_roots",
    ".draws": "fixed constraints impossible fixed_entries",
}


def leaves(value, path=()):
    """Yield each number, text or Boolean of a document, with the keys and positions above it."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def leaves_of(file):
    return dict(leaves(json.loads(file.read_text())))


def test_every_key_has_a_value_in_some_file():
    paths = (path for file in FILES for path in leaves_of(file))
    found = {"".join(f".{key}" for key in path if isinstance(key, str)) + "." for path in paths}
    wanted = [f"{parent}.{key}." for parent, keys in KEYS.items() for key in keys.split()]
    assert [key for key in wanted if not any(path.startswith(key) for path in found)] == []


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_all_that_a_file_holds_is_read_and_written_again(file, tmp_path):
    bp.save(bp.load(file), tmp_path / "again.json")
    stored, again = leaves_of(file), leaves_of(tmp_path / "again.json")
    assert {path: again.get(path) for path in stored} == stored


def test_a_survey_keeps_its_transforms_and_the_intervals_of_its_design():
    model = bp.load(FIXTURES / "survey_v3.json")
    row = {"g": ["b"], "cost": [2.0], "skew": [1.0], "y": [1.5]}
    assert bp.log_likelihood(model, row).sum() == pytest.approx(-4.74938756)
    slope = model.cpd("y").to_frame().loc["g=b:log(cost)"]
    assert slope.tolist() == pytest.approx([0.022686, 0.015952, -0.012576, 0.057949], abs=1e-6)
    with pytest.warns(bp.BayesNetWarning, match="takes 'skew' to be normal"):
        bp.query(model, "y", {"g": "b", "cost": 2.0})


def test_a_cohort_keeps_its_tie_its_absorbing_state_and_what_its_gaps_hid():
    model = bp.load(FIXTURES / "cohort_v3.json")
    assert model.structure.static == ("arm",)
    assert model.cpt("dead").values[..., 1] == pytest.approx(
        np.array([[0.144870, 0.231394], [1, 1]]), abs=1e-6
    )
    sds = model.posterior("right").variance[:, 0] ** 0.5
    assert sds == pytest.approx([0.052183, 0.058245], abs=1e-6)


def test_zeros_and_fixed_entries_hold_in_an_update_and_in_draws():
    later = {"a": ["no", "yes"], "b": ["no", "yes"], "x": [-9.0, 9.0]}
    model = bp.update(bp.load(FIXTURES / "knowledge_v3.json"), later)
    assert model.cpt("b").values[0].tolist() == [1, 0]
    assert model.cpd("x").parameters["sd"].tolist() == [2, 2]
    draws = bp.load(FIXTURES / "knowledge_draws_v3.json")
    assert bp.evaluate(draws, later)["parameters"] == 4  # P(a), P(b | a = yes) and two means


def test_a_partly_filled_diagram_keeps_its_decision_and_its_source(tmp_path):
    network = bp.load(FIXTURES / "partial_v3.json")
    assert network.structure.decisions == ("treat",)
    with pytest.warns(bp.BayesNetWarning) as caught:
        bp.save(network, tmp_path / "plain.bif")
    dropped, unset = (str(warning.message) for warning in caught)
    assert "drops the decisions, positions and titles of expert.net" in dropped
    assert "'cured' is not filled in" in unset


def test_a_survey_keeps_which_nodes_had_too_few_clusters():
    model = bp.load(FIXTURES / "unclustered_v3.json")
    with pytest.warns(bp.BayesNetWarning) as caught:
        bp.credible_interval(model, "ill", {"site": 0})
    assert any("cannot allow for the survey's clusters in" in str(x.message) for x in caught)
