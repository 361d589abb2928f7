import html
import io
import json

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.cli import main
from bnlearn_params.data.readers import frames
from bnlearn_params.data.readers import text as text_reader
from tests import oracle


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, cases):
    monkeypatch.chdir(tmp_path)
    cases.to_csv("cases.csv", index=False)
    oracle.blanked(cases, 0.1).assign(id=[f"0{i}" for i in range(400)]).to_csv(
        "gaps.csv", index=False
    )

    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


def test_fit_update_query_show_and_score(run, asia, cases):
    assert "Rows: 400" in run("fit asia cases.csv --prior bdeu:5 -o m.json")
    assert json.loads(run("update m.json cases.csv -o m.json --json"))["report"]["rows"] == 800
    model = bp.fit(asia, [cases, cases], prior=bp.priors.BDeu(5))
    assert bp.load("m.json") == model
    want = bp.credible_interval(model, "lung", {"smoke": "yes", "xray": {"yes": 0.8, "no": 0.2}})
    line = "query m.json lung smoke=yes -e xray=yes:0.8|no:0.2"
    assert json.loads(run(line, "--json"))["states"][0] == {"state": "yes", **want.loc["yes"]}
    assert f"{want.loc['yes', 'upper']:.4f}" in run(line)
    assert "upper" not in run("query asia lung tub -e smoke=yes|no")
    assert "yes    0.1000  0.9000" in run("show asia lung")
    total = json.loads(run("score m.json cases.csv --json -o rows.csv"))["log_likelihood"]
    assert total == pytest.approx(bp.log_likelihood(model, cases).sum())
    assert total == pytest.approx(pd.read_csv("rows.csv")["log_likelihood"].sum())


def test_the_keys_that_scripts_read_from_a_fits_report(run):
    report = json.loads(run("fit asia cases.csv --json"))["report"]
    assert " ".join(report) == (
        "rows empty_rows missing_cells missing_by_column unseen objective iterations converged "
        "restarts starts starts_at_best approximate_rows notes"
    )


@pytest.mark.filterwarnings("ignore:The data cannot identify")
def test_fit_takes_every_kind_of_structure(run, write, cases):
    write("edges.csv", "from,to\nsmoke,lung\n")
    variables = "".join(
        f"variable {v} {{type discrete[2] {{yes, no}};}}" for v in ("smoke", "lung")
    )
    write("bare.bif", variables + "probability (lung | smoke) {table -1 -1 -1 -1;}")
    want = bp.fit([("smoke", "lung")], cases)
    for structure in ("edges.csv", "bare.bif", "[smoke][lung|smoke]"):
        run(f"fit {structure} cases.csv -o m.net")
        assert bp.kl_divergence(want, bp.load("m.net")) < 1e-12
    run("fit [h][lung|h][xray|h] cases.csv --hidden h --states h=a,b -o h.json")
    assert bp.load("h.json").states("h") == ("a", "b")


def test_draws_are_saved_and_every_command_takes_them(run, asia):
    assert "R-hat" in run("sample-posterior asia cases.csv --prior k2 --draws 30 -o d.json")
    draws = bp.sample_posterior(asia, "cases.csv", prior=bp.priors.Symmetric(1), draws=30, seed=0)
    assert np.array_equal(bp.load("d.json")["dysp"], draws["dysp"])
    [answer, _] = json.loads(run("query d.json lung xray=yes --json"))["states"]
    assert answer["probability"] == pytest.approx(bp.query(draws, "lung", {"xray": "yes"})["yes"])
    total = json.loads(run("score d.json gaps.csv --json"))["log_likelihood"]
    assert total == pytest.approx(bp.log_likelihood(draws, "gaps.csv").sum(), rel=1e-12)
    assert json.loads(run("show d.json --json"))["chains"] == 4
    for line in (
        "sample d.json 5",
        "predict d.json gaps.csv lung",
        "impute d.json gaps.csv --draws 2",
        "evaluate d.json cases.csv",
        "effect d.json dysp smoke",
        "explain d.json lung xray=yes",
        "plot d.json d.svg",
        "convert d.json d.bif",
        "report d.json d.html --test cases.csv",
        "fit d.json cases.csv --prior expert:5:d.json",
    ):
        run(line)


def test_each_sort_of_interval_is_named(run):
    pd.DataFrame({"a": [0, 1] * 10, "x": np.arange(20.0)}).to_csv("x.csv", index=False)
    run("fit [a][x|a] x.csv --gaussian x -o bayes.json")
    run("fit [a][x|a] x.csv --gaussian x --method mle -o mle.json")
    for line, sort in [
        ("query mle.json a x=3", "confidence"),
        ("query mle.json x", "prediction"),
        ("effect mle.json x a", "confidence"),
        ("query bayes.json a x=3", "credible"),
        ("query bayes.json x a=1", "prediction"),
        ("effect bayes.json x a", "credible"),
    ]:
        assert f"with 90% {sort} intervals" in run(line, "--level", "0.9")
        assert f'"interval": "{sort}"' in run(line, "--json")
    assert "interval" not in run("query asia lung --json") + run("effect asia dysp smoke")


@pytest.mark.parametrize(
    ("flags", "survey"),
    [
        ("--weights w --survey", bp.Survey("w")),
        ("--cluster site", bp.Survey(cluster="site")),
        ("--weights w --strata zone", bp.Survey("w", strata="zone")),
    ],
)
def test_a_surveys_design_reaches_the_intervals_and_the_page(run, cases, tmp_path, flags, survey):
    rows = cases.assign(w=cases.index % 7 + 0.5, site=cases.index // 10, zone=cases.index // 100)
    rows.to_csv("s.csv", index=False)
    model = bp.fit("[smoke]", "s.csv", weights=survey)
    [line] = [line for line in repr(model.report).splitlines() if line.startswith("Weights: ")]
    assert line in run(f"fit [smoke] s.csv {flags} -o s.json --report s.html")
    first_screen = html.unescape((tmp_path / "s.html").read_text().partition("<h2")[0])
    assert "<td>Weights</td><td>" + line.removeprefix("Weights: ") in first_screen
    stds = [state["std"] for state in json.loads(run("query s.json smoke --json"))["states"]]
    assert stds == pytest.approx(bp.credible_interval(model, "smoke")["std"].tolist())


def test_several_imputations_are_the_librarys(run):
    run("fit asia cases.csv -o m.json")
    got = pd.read_csv(io.StringIO(run("impute m.json gaps.csv --draws 3 --seed 4")), dtype=str)
    want = bp.impute(bp.load("m.json"), "gaps.csv", draws=3, seed=4).reset_index("draw")
    assert got.equals(want.reset_index(drop=True).astype(str))
    got.to_csv("again.csv", index=False)
    assert run("impute m.json again.csv --draws 1").startswith("draw_,draw,")


def test_convert_and_validate(run, asia, alarm):
    run("convert alarm a.xdsl")
    assert bp.load("a.xdsl") == alarm
    rows = json.loads(run("validate asia gaps.csv --prior k2 --prior bdeu:1 --target dysp --json"))
    assert [row["prior"] for row in rows[::2]] == ["Symmetric(alpha=1.0)", "BDeu(ess=1.0)"]
    priors = [bp.priors.Symmetric(1), bp.priors.BDeu(1)]
    want = bp.cross_validate(asia, "gaps.csv", priors, target="dysp")
    assert [row["held_out"] for row in rows] == pytest.approx(want["held_out"].tolist())
    line = "validate asia cases.csv --prior k2 --resamples 3 --target dysp --metric brier"
    want = bp.bootstrap_632(
        asia, "cases.csv", priors[:1], target="dysp", resamples=3, metrics=["brier"]
    )
    [row] = json.loads(run(line, "--json"))
    assert (row["metric"], row["estimate"]) == ("brier", pytest.approx(want["estimate"][0]))
    assert f"{row['estimate']:.4f}" in run(line)


def test_effects_take_a_seed_and_a_short_list_says_so(run):
    run("fit asia cases.csv -o a.json")
    first, again, other = (run(f"effect a.json dysp smoke --seed {k} --json") for k in (1, 1, 2))
    assert first == again != other
    assert "The other 25" in run("explain alarm BP HR=LOW")


@pytest.mark.parametrize("output", ["o.csv", "o.tsv.gz", "o.parquet"])
def test_tables_stream_from_file_to_file(run, asia, monkeypatch, output):
    monkeypatch.setattr(text_reader, "CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr(frames, "_BLOCK_CELLS", 1)

    def read():
        if output.endswith("parquet"):
            return pd.read_parquet(output)
        return pd.read_csv(output, sep="," if "csv" in output else "\t", dtype={"id": str})

    run(f"sample asia 3000 --seed 5 -e xray=yes -o {output}")
    assert (
        read()
        .astype(str)
        .equals(bp.sample(asia, 3000, seed=5, evidence={"xray": "yes"}).astype(str))
    )
    gaps = pd.read_csv("gaps.csv", dtype=str)
    run(f"impute asia gaps.csv -o {output}")
    assert read().astype(str).equals(bp.impute(asia, gaps).astype(str))
    run(f"predict asia gaps.csv lung -o {output}")
    np.testing.assert_allclose(read()["P(lung=yes)"], bp.predict_proba(asia, gaps, "lung")["yes"])


def test_output_is_replaced_only_once_it_is_complete(run, write, monkeypatch, tmp_path):
    monkeypatch.setattr(text_reader, "CHUNK_CHARACTERS", 500)
    write("bad.csv", (tmp_path / "cases.csv").read_text() + "x," * 7 + "x\n")
    old = write("o.csv", "old")
    assert "row 401" in run("impute asia bad.csv -o o.csv", status=1)
    assert old.read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_formulas_are_guarded_and_read_back(run, write):
    states = ["=1+1", "'=1+1", "-1", "@x", "+a,b", "\x1b[2J"]
    network = bp.Network(bp.Structure([], nodes=["=n"], states={"=n": states}), {"=n": [1 / 6] * 6})
    bp.save(network, "n.json")
    text = run("sample n.json 200 --seed 0")
    cells = pd.read_csv(io.StringIO(text), dtype=str)["'=n"]
    assert set(cells) == {"'=1+1", "''=1+1", "-1", "'@x", "'+a,b", "\x1b[2J"}
    assert bp.count(network, write("s.csv", text)) == bp.count(
        network, bp.sample(network, 200, seed=0)
    )
    assert run("impute n.json s.csv") == text
    assert set(pd.read_csv(io.StringIO(run("sample n.json 200 --seed 0 --no-guard")))["=n"]) == set(
        states
    )
    assert {row["=n"] for row in json.loads(run("sample n.json 200 --seed 0 --json"))} == set(
        states
    )
    assert "\x1b" not in run("show n.json")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit asia nowhere.csv", 1, "nowhere.csv: No such file"),
        ("fit asia cases.csv -o nowhere/m.json", 1, "nowhere/m.json: No such file"),
        ("fit asia cases.csv -o m.uai", 1, "cannot be written"),
        ("sample-posterior asia cases.csv -o d.bif", 1, "Only .json"),
        ("sample-posterior asia cases.csv --missing available", 1, "leave out --missing"),
        ("impute asia gaps.csv --draws 0", 1, "--draws must be"),
        ("fit asia cases.csv --prior bdeu", 1, "bdeu:ESS"),
        ("fit alarm cases.csv", 1, "no header"),
        ("query asia lung tub=yes either=no", 1, "impossible"),
        ("query asia lungs", 1, "nearest name is 'lung'"),
        ("query asia lung -e smoke", 1, "node=state"),
        ("update asia cases.csv", 1, "expert-per-row"),
        ("sample asia many", 2, "valid integer"),
        ("fit asia", 2, "Missing argument"),
    ],
)
def test_bad_input_gets_one_line(run, line, status, message):
    [said] = run(line, status=status).splitlines()
    assert said.startswith("error: ")
    assert message in said
