"""A function's argument, its flag and its key in a spec file give the same result."""

import json

import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.cli import main
from bnlearn_params.constraints import Tied, Zeros
from tests.mixed import flat

pytestmark = pytest.mark.filterwarnings("ignore::bnlearn_params.BayesNetWarning")

STRUCTURE = bp.Structure(
    "[h][a|h][b|h][c|h][y|h]",
    states=dict.fromkeys("habc", ("no", "yes")),
    kinds={"y": bp.kinds.Gaussian()},
)
RATER = [[0.9, 0.1], [0.2, 0.8]]
GUESS = bp.Network(
    STRUCTURE,
    {"h": [0.6, 0.4], "a": RATER, "b": RATER, "c": [[1, 0], [0.3, 0.7]]}
    | {"y": {"intercept": [0, 3], "sd": [1, 2]}},
)


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bp.save(GUESS, "guess.json")
    rows = bp.sample(GUESS, 120, seed=0).assign(w=[0.5, 1, 2.5] * 40, site=list(range(12)) * 10)
    rows.to_csv("rows.csv", index=False)
    return "rows.csv"


def answer(line, capsys):
    assert main([*line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "flags", "spec"),
    [
        ({"constraints": [Tied(["a", "b"])]}, "--tied a,b", 'tied = ["a", "b"]'),
        ({"constraints": [Zeros(GUESS)]}, "--zeros guess.json", 'zeros = "guess.json"'),
        ({"fixed": {"y": ["sd"]}}, "--fixed y=sd", 'nodes.y.fixed = ["sd"]'),
        ({"fixed": ["y"]}, "--fixed y", "nodes.y.fixed = true"),
        ({"hidden": ["h"]}, "--hidden h", "nodes.h.hidden = true"),
    ],
)
def test_what_is_known_of_a_model(rows, arguments, flags, spec, write):
    want = flat(bp.fit(GUESS, rows, **arguments))
    assert want.tolist() != flat(bp.fit(GUESS, rows)).tolist()
    for words in flags.split(), ["--spec", str(write("spec.toml", spec))]:
        assert main(["fit", "guess.json", rows, "-o", "fit.json", *words]) == 0
        assert flat(bp.load("fit.json")) == pytest.approx(want)


def test_a_survey_is_given_alike_to_every_command_that_takes_one(rows, capsys):
    design, flags = bp.Survey("w", cluster="site"), "--weights w --cluster site"
    model = bp.fit(GUESS, rows, weights=design)
    answer(f"fit guess.json {rows} -o fit.json {flags}", capsys)
    scores = answer(f"evaluate fit.json {rows} --target a {flags}", capsys)
    assert scores == pytest.approx(bp.evaluate(model, rows, "a", weights=design).to_dict())
    effect = answer(f"effect fit.json y h --data {rows} {flags}", capsys)[1]
    want = bp.effect(model, "y", "h", data=rows, weights=design).iloc[1]
    assert [effect[name] for name in want.index] == pytest.approx(want.tolist())


def test_the_report_takes_its_data_under_both_names(rows, tmp_path):
    bp.save(bp.fit(GUESS, rows), "fit.json")
    for flag in "data", "test":
        assert main(["report", "fit.json", f"{flag}.html", f"--{flag}", rows]) == 0
    page = (tmp_path / "data.html").read_text()
    assert "Scores" in page
    assert page == (tmp_path / "test.html").read_text()


def test_occupancy(tmp_path, capsys):
    visits = bp.Sequences("datasets/visits.csv", id="patient", time="date", step="7D")
    bp.save(model := bp.fit("[symptom|symptom(t-1)]", visits), path := tmp_path / "chain.json")
    line = f"occupancy {path} datasets/visits.csv symptom --id patient --time date --step 7D"
    got = pd.DataFrame(answer(f"{line} --steps 4 --level 0.8", capsys))
    want = bp.occupancy(model, visits, "symptom", steps=4, level=0.8)
    assert got.set_index(["step", "symptom"]).to_numpy() == pytest.approx(want.to_numpy())
    assert main(["occupancy", str(path), "datasets/visits.csv", "symptom"]) == 1
    assert "--id" in capsys.readouterr().err


def test_occupancy_heeds_the_weights(tmp_path, capsys):
    rows = pd.DataFrame({"id": [0, 0, 1, 1], "t": [0, 1] * 2, "s": list("abba"), "w": [3, 3, 1, 1]})
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    model = bp.fit("[s|s(t-1)]", bp.Sequences(rows, id="id", time="t"))
    bp.save(model, path := tmp_path / "chain.json")
    got = answer(f"occupancy {path} {data} s --id id --time t --weights w", capsys)
    assert [row["observed"] for row in got] == pytest.approx([0.75, 0.25, 0.25, 0.75])


def test_the_strata_reach_the_design(rows, capsys):
    answer(f"fit guess.json {rows} -o fit.json --strata site", capsys)
    want = bp.credible_interval(bp.fit(GUESS, rows, weights=bp.Survey(strata="site")), "a")
    got = bp.credible_interval(bp.load("fit.json"), "a")
    assert got.to_numpy() == pytest.approx(want.to_numpy(), rel=1e-5)
