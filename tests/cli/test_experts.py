"""The command hands an expert's file back, and says what changed."""

import json
from pathlib import Path

import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.cli import main
from tests.formats.experts import CASES, DNE, FILES, NET, refined

pytestmark = pytest.mark.filterwarnings("always::bnlearn_params.BayesNetWarning")
FIT = "fit {0} cases.csv --partial --prior expert-per-row:10:{0}"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    CASES.to_csv("cases.csv", index=False)
    for name, text in FILES.items():
        write(name, text)


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("name", FILES)
def test_fit_writes_into_a_copy_of_its_input(run, name):
    assert not run(f"{FIT.format(name)} -o new_{name}").err
    bp.save(refined(bp.load(name, partial=True)), f"api_{name}", like=name)
    assert Path(f"new_{name}").read_bytes() == Path(f"api_{name}").read_bytes()


def test_update_and_convert_do_too(run):
    run(f"{FIT.format('pump.dne')} -o m.json")
    assert not run("convert m.json a.dne --like pump.dne").err
    assert not run("update a.dne cases.csv --partial -o a.dne").err
    run("convert a.dne b.dne --partial")
    assert Path("a.dne").read_text() == Path("b.dne").read_text()
    assert "Bearing wear" in Path("b.dne").read_text()
    assert bp.load("b.dne", partial=True).cpt("Wear").values[0] == pytest.approx(
        [6 / 30, 11 / 30, 13 / 30]
    )


@pytest.mark.parametrize(
    "flags", ["-o a.net", "-o a.dne --plain", "-o a.dne --states Leak=no,yes,x"]
)
def test_any_other_save_says_what_it_drops(run, flags):
    assert "--partial --like pump.dne" in run(f"fit pump.dne cases.csv --partial {flags}").err


def test_the_encoding_of_a_network(run, write):
    write("old.net", NET.encode("cp1252"))
    assert "--network-encoding" in run("show old.net --partial", 1).err
    run(f"{FIT.format('old.net')} --network-encoding cp1252 -o new.net")
    assert "é".encode("cp1252") in Path("new.net").read_bytes()
    run("convert new.net utf8.net --encoding cp1252 --partial")
    bp.load("utf8.net")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("query pump.dne Leak", "use --partial"),
        ("update pump.dne cases.csv --partial", "--prior expert-per-row:10:FILE"),
        ("fit pump.dne cases.csv --like pump.dne", "needs --output"),
        ("fit pump.dne absent.csv --like pump.dne -o a.net", "End it with .dne"),
        ("fit pump.dne absent.csv --like absent.dne -o a.dne", "absent.dne"),
        ("fit [Wear] cases.csv --like pump.dne -o a.dne", "does not match"),
        ("fit pump.dne cases.csv --baseline pump.dne", "needs --report"),
        ("compare pump.dne asia", "nodes differ"),
    ],
)
def test_mistakes(run, command, message):
    run("show pump.dne --partial")  # which must not outlast its command
    assert message in run(command, 1).err


def test_a_spec_with_a_general_expert_and_a_prior_of_its_own(run, write):
    write("s.toml", 'prior = "expert-per-row:10:pump.dne"\n[nodes.Leak]\nprior = "k2"')
    run("fit pump.dne cases.csv --partial --spec s.toml -o m.json")
    assert bp.load("m.json").cpt("Wear").values[0] == pytest.approx([0.3, 0.35, 0.35])


def test_compare(run, write):
    write("pump.dne", DNE.replace("mid", '"=mid"'))
    CASES.replace("mid", "=mid").to_csv("cases.csv", index=False)
    run(f"{FIT.format('pump.dne')} -o m.json --report a.html --baseline pump.dne")
    run("report m.json b.html --baseline pump.dne")
    assert all("What changed" in Path(x).read_text("utf-8") for x in ("a.html", "b.html"))
    summary, _, first, *rest = run("compare pump.dne m.json --rows 2 --plot a.svg").out.splitlines()
    assert "in 1 of them" in summary
    assert first.split()[:7] == ["Wear", "Service=skip", "lo", "10", "0.3000", "0.6000", "0.3000"]
    assert (len(rest), Path("a.svg").exists()) == (1, True)
    records = json.loads(run("compare pump.dne m.json --json").out)
    assert [x["contradicted"] for x in records].count(True) == 1
    run("compare pump.dne m.json -o c.csv")
    assert pd.read_csv("c.csv")["distance"].tolist() == pytest.approx(
        [x["distance"] for x in records]
    )


def test_a_changed_structure_is_named_as_the_cause_of_a_plain_save(run):
    warnings = run("fit pump.dne cases.csv --partial -o a.dne --states Leak=no,yes,x").err
    assert "a.dne gets only the network" in warnings
    assert "The states of 'Leak' differ" in warnings


def test_without_partial_the_output_loads_without_it(run, write):
    write("a.net", NET.replace("decision", "node"))
    assert "--partial --like a.net" in run("fit a.net cases.csv -o b.net").err
    run("show b.net")


def test_a_fit_with_no_prior_says_that_the_tables_had_no_say(run):
    assert "gave only the graph" in run("fit pump.dne cases.csv --partial -o a.dne").out
    assert "gave only the graph" not in run(f"{FIT.format('pump.dne')} -o a.dne").out
    run("update a.dne cases.csv --partial --report a.html --baseline a.dne")
    assert "What changed" in Path("a.html").read_text("utf-8")
