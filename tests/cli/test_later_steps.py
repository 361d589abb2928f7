"""The command asks about later steps of a model over time."""

import json

import pytest

import bnlearn_params as bp
from bnlearn_params.cli import main
from tests.time.cohorts import fitted_trial, risk_bounds, trial


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fitted_trial(trial(), prior=bp.priors.Symmetric(1))
    bp.save(model, "trial.json")
    return model


def answer(line, capsys):
    assert main([*line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_query_and_the_transitions_give_the_risk_with_its_interval(model, capsys):
    asked = answer("query trial.json dead@5 dead@0=no -e arm=1", capsys)
    assert (asked["target"], asked["interval"]) == (["dead@5"], "credible")
    table = answer("transition-table trial.json dead --steps 5", capsys)["transitions"]
    held = answer("transition-table trial.json dead arm=1 --steps 5", capsys)["transitions"]
    assert (table[5]["given"], table[5]["from"], table[5]["to"]) == ({"arm": 1}, "no", "yes")
    for got in (asked["states"][1], table[5], held[1]):
        assert got["probability"] == pytest.approx(1 - model.cpt("dead").values[0, 1, 0] ** 5)
        assert [got["lower"], got["upper"]] == pytest.approx(risk_bounds(model, 1, 5), abs=0.012)


def test_an_effect_and_an_explanation_are_about_a_later_step(model, capsys):
    want = bp.effect(model, ("dead", 5), "arm", {("dead", 0): "no"}).iloc[-1]
    got = answer("effect trial.json dead@5 arm dead@0=no", capsys)[-1]
    assert (got["arm"], got["dead@5"]) == (1, "yes")
    assert [got[name] for name in want.index] == pytest.approx(want.tolist())
    assert answer("explain trial.json dead@5 arm=1", capsys)["findings"]["arm"]["yes"] < -0.1


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("dead", "dead@5"),
        ("dead@5 dead=no", "dead@0"),
        ("dead(5)", "node@step"),
        ("dead@-1", "node@step"),
        ("daed@5", "'dead'"),
        ("dead@5 arm@0=1", "static"),
        ("dead@5 dead@0=maybe", "not a state of 'dead@0'"),
        ("dead@99999999999", "limit"),
    ],
)
def test_a_wrong_name_teaches_the_notation(model, capsys, question, said):
    assert main(["query", "trial.json", *question.split()]) == 1
    assert said in capsys.readouterr().err


def test_a_plain_network_keeps_such_a_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    structure = bp.Structure([], nodes=["a@1"], states={"a@1": ["x", "y"]})
    bp.save(bp.Network(structure, {"a@1": [0.25, 0.75]}), "plain.json")
    assert answer("query plain.json a@1", capsys)["states"][0]["probability"] == 0.25
