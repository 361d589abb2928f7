"""Partly filled files and influence diagrams: loading them, and learning from them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnlearn_params as bp
from tests.formats.experts import CASES, DNE, FILES, LEAK, NET, WEAR, XDSL, refined


@pytest.fixture
def expert(write):
    return bp.load(write("pump.dne", DNE), partial=True)


@pytest.mark.parametrize("name", FILES)
def test_what_is_there_is_loaded(write, name):
    path = write(name, FILES[name])
    with pytest.raises(bp.FormatError, match="partial=True"):
        bp.load(path)
    network = bp.load(path, partial=True)
    assert network.nodes == ("Service", "Wear", "Noise", "Leak")
    assert network.structure.decisions == (() if name == "pump.bif" else ("Service",))
    assert_allclose(network.cpt("Wear").values, WEAR)
    assert_allclose(network.cpt("Leak").values, LEAK)
    assert (network.cpt("Noise").values == 0.5).all()
    assert repr(network).endswith("not filled in: 'Noise'>")
    assert bp.load_structure(path, partial=True) == network.structure


@pytest.mark.parametrize("method", ["bayes", "map"])
@pytest.mark.parametrize("per_row", [True, False])
def test_a_node_with_no_table_has_the_default_prior(expert, method, per_row):
    prior = bp.priors.Expert(expert, 1000, per_row=per_row)
    model = bp.fit(expert, CASES, prior=prior, method=method)
    assert_allclose(
        model.cpt("Noise").values,
        bp.fit(expert, CASES, method=method).cpt("Noise").values,
        atol=0.02,
    )
    assert_allclose(model.cpt("Wear").values, WEAR, atol=0.02)
    assert "no table for 'Noise'" in " ".join(model.report.notes)


def test_a_file_with_no_tables_at_all(write):
    network = bp.load(write("a.net", 'node a { states = ("x" "y"); }'), partial=True)
    assert refined(network, {"a": ["x"] * 9}) == bp.fit(network, {"a": ["x"] * 9})


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.dne", "@undef, @undef"),
        *(("a.net", row) for row in ("1 1", "0 0", "NaN NaN")),
        ("a.bif", "(y) -1, -1;"),
        ("a.bif", ""),
    ],
)
def test_a_row_that_is_not_filled_in(write, name, row):
    text = {
        "a.dne": "bnet n { node a { states = (x, y); probs = (0.3, 0.7); };"
        "node b { states = (p, q); parents = (a); probs = (0.9, 0.1, ROW); }; };",
        "a.net": 'node a { states = ("x" "y"); } node b { states = ("p" "q"); }'
        "potential (a) { data = (0.3 0.7); } potential (b | a) { data = (0.9 0.1 ROW); }",
        "a.bif": "variable a { type discrete [2] {x, y}; } variable b { type discrete [2] {p, q}; }"
        "probability (a) { table 0.3, 0.7; } probability (b | a) { (x) 0.9, 0.1; ROW }",
    }[name]
    path = write(name, text.replace("ROW", row))
    with pytest.raises(bp.FormatError, match="partial=True"):
        bp.load(path)
    network = bp.load(path, partial=True)
    cases = {"a": ["x"] * 10 + ["y"] * 10, "b": ["q"] * 20}
    model = refined(network, cases)
    assert_allclose(model.cpt("b").values[0], [0.45, 0.55])
    assert_allclose(model.cpt("b").values[1], bp.fit(network, cases).cpt("b").values[1])
    bp.save(model, path, like=path)
    assert_allclose(bp.load(path).cpt("b").values, model.cpt("b").values)


def test_a_certain_node_of_one_state_is_filled_in(write):
    text = 'node a { states = ("x"); } potential (a) { data = (1); }'
    assert "not filled" not in repr(bp.load(write("a.net", text), partial=True))


def test_a_half_set_row_is_named(write):
    text = "bnet n { node a { states = (x, y, z); probs = (0.3, @undef, @undef); }; };"
    with pytest.warns(bp.BayesNetWarning, match="'a' has a row in which only some cells are set"):
        bp.load(write("a.dne", text), partial=True)


def test_other_faults_of_a_table_stay_errors(write):
    with pytest.raises(bp.FormatError, match=r"sums to 1\.3") as error:
        bp.load(write("a.net", NET.replace("0.6 0.3", "0.6 0.6")), partial=True)
    assert "partial" not in str(error.value)


def test_a_continuous_node_with_no_data(write):
    text = "continuous node x { } continuous node y { } potential (y | x) { }"
    path = write("a.net", text + " potential (x) { data = normal(5, 4); }")
    network = bp.load(path, partial=True)
    cases = {"x": [1.0, 2, 3, 4, 6], "y": [101.0, 104, 105, 109, 112]}
    model = refined(network, cases)
    assert model.cpd("y").to_frame().equals(bp.fit(network, cases).cpd("y").to_frame())
    bp.save(model, path, like=path)
    assert_allclose(bp.load(path).cpd("y").to_frame(), model.cpd("y").to_frame())


LEARNERS = {
    "fit": lambda x: bp.fit(x, CASES),
    "mle": lambda x: bp.fit(x, CASES, method="mle"),
    "structure": lambda x: bp.fit(x.structure, CASES),
    "extended": lambda x: bp.fit(bp.Structure(x, kinds={"Leak": bp.kinds.Logistic()}), CASES),
    "fixed": lambda x: bp.fit(x, CASES, fixed=["Wear"]),
    "gaps": lambda x: refined(x, CASES.assign(Wear=["hi", None] * 5)),
    "counts": lambda x: bp.fit(x.structure, bp.count(x, CASES)),
    "update": lambda x: bp.update(refined(x), CASES),
    "gibbs": lambda x: bp.sample_posterior(x.structure, CASES, draws=20, seed=0).mean,
    "discriminative": lambda x: bp.fit_discriminative(x, CASES, "Leak"),
    "do": lambda x: bp.fit(bp.do(x, {"Noise": "loud"}), CASES),
}


@pytest.mark.filterwarnings("ignore::bnlearn_params.ConvergenceWarning")
@pytest.mark.parametrize("way", LEARNERS)
def test_a_decision_is_never_learned(expert, way):
    assert_allclose(LEARNERS[way](expert).cpt("Service").values, 0.5)


def test_a_decision_is_no_parameter_and_is_not_checked(expert):
    assert "13 free parameters" in repr(expert)
    assert "Service" not in set(bp.check_tables(expert, CASES)["node"])
    assert bp.effect(refined(expert), "Leak", "Service")["lower"].notna().any()


def test_arcs_into_a_decision_are_dropped_and_an_idle_one_needs_no_column(write):
    text = NET + 'decision Sell { states = ("no" "yes"); } potential (Sell | Leak) { }'
    path = write("a.net", text)
    network = bp.load(path, partial=True)
    assert network.parents("Sell") == ()
    cases = CASES.assign(Sell="no")
    assert_allclose(refined(network).cpt("Leak").values, refined(network, cases).cpt("Leak").values)
    with pytest.raises(bp.DataError, match="no column for the node 'Service'"):
        refined(network, cases.drop(columns="Service"))
    # A model may lack it, too.
    without = refined(bp.load(write("b.net", NET), partial=True))
    bp.save(without, path, like=path)
    assert_allclose(bp.load(path, partial=True).cpt("Leak").values, without.cpt("Leak").values)


@pytest.mark.filterwarnings("ignore:The data cannot identify")
def test_gaps_in_a_decision_draw_a_warning(expert):
    cases = CASES.assign(Service=["skip", None] * 5)
    with pytest.warns(bp.BayesNetWarning, match="lack the decisions 'Service'"):
        refined(expert, cases)
    with pytest.warns(bp.BayesNetWarning, match="lack the decisions 'Service'"):
        refined(expert, CASES.drop(columns="Service"), hidden=["Service"])
    refined(expert, cases, missing="available")


def test_a_parent_in_another_file_is_an_input(write):
    text = "bnet n { param a { states = (x, y); }; node b { states = (p, q); parents = (a); }; };"
    assert bp.load(write("a.dne", text), partial=True).structure.decisions == ("a",)


def test_other_nodes_are_left_out_aloud_or_refused(write):
    equation = '<equation id="Heat"><definition>Heat=1</definition></equation></nodes>'
    text = XDSL.replace("</nodes>", equation)
    with pytest.warns(bp.BayesNetWarning, match="'Heat' are not chance nodes"):
        assert "Heat" not in bp.load(write("a.xdsl", text), partial=True).nodes
    for parent in "Heat", "Cost":
        path = write("a.xdsl", text.replace("<parents>Wear<", f"<parents>{parent}<"))
        with pytest.raises(bp.FormatError, match=f"'{parent}' is of type"):
            bp.load(path, partial=True)


def test_update_learns_what_a_file_with_experience_lacks(write):
    text = DNE.replace('\ttitle = "Bearing', '\tnumcases = 10;\n\ttitle = "Bearing')
    network = bp.load(write("a.dne", text), partial=True)
    with pytest.warns(bp.BayesNetWarning, match=r"no experience for 'Leak', so .*priors\.Expert"):
        model = bp.update(network, CASES)
    assert_allclose(model.cpt("Wear").values[0], [0.3, 0.35, 0.35])
    assert_allclose(
        model.cpt("Noise").values, bp.fit(network, CASES).cpt("Noise").values, atol=0.02
    )
    assert_allclose(model.cpt("Leak").values, LEAK)


def test_update_of_plain_tables_points_to_the_expert_prior(expert):
    with pytest.raises(bp.BayesNetError, match=r"priors\.Expert\(network, 10, per_row=True\)"):
        bp.update(expert, CASES)


def test_a_tie_takes_the_one_table_that_is_filled_in(write):
    text = 'node a { states = ("x" "y"); } node b { states = ("x" "y"); }'
    network = bp.load(write("a.net", text + "potential (b) { data = (0.9 0.1); }"), partial=True)
    cases = pd.DataFrame({"a": ["y"] * 5, "b": ["y"] * 5})
    model = refined(network, cases, constraints=[bp.constraints.Tied(["a", "b"])])
    assert_allclose(model.cpt("a").values, [0.45, 0.55])


@pytest.mark.parametrize("through", ["json", "pickle"])
def test_the_model_file_keeps_what_is_not_filled_in(expert, tmp_path, through):
    def copied(model):
        if through == "pickle":
            return pickle.loads(pickle.dumps(model))
        bp.save(model, tmp_path / "m.json")
        assert json.loads((tmp_path / "m.json").read_text())["version"] == 3
        return bp.load(tmp_path / "m.json")

    again = copied(expert)
    assert again.structure.decisions == ("Service",)
    assert refined(again) == refined(expert)
    updated = bp.update(copied(refined(expert)), CASES)
    assert np.allclose(
        updated.cpt("Noise").values, bp.update(refined(expert), CASES).cpt("Noise").values
    )
    with pytest.warns(bp.BayesNetWarning, match=r"titles and utilities of pump\.dne"):
        bp.save(updated, tmp_path / "m.net")


def test_the_experience_of_a_row_that_is_not_filled_in_is_void(write):
    text = "bnet n { node a { states = (x, y); probs = (0.5, 0.5); numcases = 2; };"
    text += "node b { states = (p, q); parents = (a); probs = (0.9, 0.1, @undef, @undef);"
    network = bp.load(write("a.dne", text + " numcases = (10, 1000); }; };"), partial=True)
    model = bp.update(network, {"a": ["y"] * 20, "b": ["q"] * 20})
    assert model.cpt("b").values[1, 1] > 0.9


@pytest.mark.parametrize("missing", ["em", "error"])
def test_an_idle_decision_with_no_column_is_no_gap(write, missing):
    network = bp.load(write("a.net", NET + 'decision Sell { states = ("n" "y"); }'), partial=True)
    model = refined(network, missing=missing)
    assert (model.report.iterations, model.counts["Sell"].sum()) == (0, 0)
    assert "Table rows with no data: 5 of 11" in repr(model.report)


def test_the_expert_needs_no_ess_where_it_has_no_say(expert):
    prior = bp.priors.Expert(expert, {"Wear": 10, "Leak": 10}, per_row=True)
    assert bp.fit(expert, CASES, prior=prior) == refined(expert)


def test_a_row_that_nothing_fills_is_named(expert):
    notes = " ".join(refined(expert).report.notes)
    assert "Neither the expert nor any case speaks of some rows of 'Noise'" in notes
    assert "graph alone" not in notes
    everywhere = CASES.assign(Wear=["lo", "mid"] * 4 + ["hi"] * 2)
    assert "Neither" not in " ".join(refined(expert, everywhere).report.notes)
