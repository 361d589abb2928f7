"""Transforms, terms and effects over rows, from flags and from a spec file."""

import json

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.cli import main
from bnlearn_params.kinds import Gaussian

GRAPH = "[arm][age][cost|arm:age]"
KINDS = {"age": Gaussian(), "cost": Gaussian("log", ["arm", "age", ("arm", "age")])}
SPEC = """
[nodes.age]
kind = "gaussian"
[nodes.cost]
terms = ["arm", "age", %s]
transform = "log"
kind = "gaussian"
"""


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": random.choice(["a", "b"], 200), "age": random.normal(50, 9, 200)})
    frame["cost"] = random.lognormal(frame["age"] / 50 + (frame["arm"] == "b"), 0.8)
    frame.to_csv("a.csv", index=False)
    return frame


def fit(*flags):
    return main(["fit", GRAPH, "a.csv", "-o", "a.json", *flags])


@pytest.mark.parametrize("interaction", [None, '"arm:age"', '["arm", "age"]'])
def test_flags_and_the_spec_give_the_kinds(interaction, tmp_path, capsys):
    (tmp_path / "a.toml").write_text(SPEC % interaction)
    flags = "--gaussian age --transform cost=log --terms cost=arm,age,arm:age"
    assert fit(*("--spec a.toml" if interaction else flags).split()) == 0
    assert bp.load("a.json").structure.kind("cost") == KINDS["cost"]
    assert main(["show", "a.json", "cost"]) == 0
    assert "arm=b:age" in capsys.readouterr().out


def test_terms_may_name_the_last_step(frame):
    frame.assign(id=frame.index // 5).to_csv("a.csv", index=False)
    line = "fit [age][arm|age:arm(t-1)] a.csv -o a.json --id id --gaussian age --logistic arm"
    assert main([*line.split(), "--terms", "arm=arm(t-1),arm(t-1):age"]) == 0
    last = bp.previous("arm")
    assert bp.load("a.json").structure.kind("arm").terms == (last, (last, "age"))


def test_effect_takes_rows_a_scale_and_a_lottery(frame, capsys):
    model = bp.fit(bp.Structure(GRAPH, kinds=KINDS), frame)
    bp.save(model, "a.json")
    line = "effect a.json cost arm --data a.csv --scale ratio --value a --value a:0.5|b:0.5 --json"
    assert main(line.split()) == 0
    got = json.loads(capsys.readouterr().out)[1]
    values = ["a", {"a": 0.5, "b": 0.5}]
    want = bp.effect(model, "cost", "arm", values=values, data=frame, scale="ratio").iloc[1]
    assert [got[name] for name in want.index] == pytest.approx(want.tolist())


@pytest.mark.parametrize(
    ("flags", "spec", "message"),
    [
        ("--gaussian age,cost", "", "--transform cost=log, or --bins"),
        ("--gaussian age --terms cost=additive", "", "needs --gaussian cost or --logistic cost"),
        ("--gaussian age --transform cost=sqrt", "", 'transform must be "log"'),
        ("--gaussian age --logistic arm --transform arm=log", "", "is for a Gaussian node"),
        ("--gaussian age,cost --terms cost=arm*age", "", "Write an interaction as a:b"),
        ("--spec a.toml", '[nodes.cost]\nkind = "gaussian"\npower = 1', 'for "yeo-johnson" alone'),
        ("--spec a.toml", '[nodes.cost]\ntransform = "log"', "nodes.cost.transform: it has no use"),
        ("--spec a.toml", '[nodes.arm]\nkind = "logistic"\ntransform = "log"', "only a gaussian"),
        ("--spec a.toml", SPEC % '"sex"', "'sex', which is not one of its parents"),
    ],
)
@pytest.mark.filterwarnings("default::bnlearn_params.BayesNetWarning")
def test_messages_name_the_flag_or_the_key(flags, spec, message, tmp_path, capsys):
    (tmp_path / "a.toml").write_text(spec)
    fit(*flags.split())
    assert message in capsys.readouterr().err
