"""Netica's and Hugin's networks, and the habits of other writers."""

import numpy as np
import pytest

import bnlearn_params as bp
from tests.formats import samples
from tests.formats.samples import GARDEN

AB = bp.Structure([("a", "b")])


def test_netica_tables_functions_levels_and_classes(write):
    network = bp.load(write("a.dne", samples.DNE))
    assert network.states("rain") == ("0 to 2.5", "2.5 to INFINITY")
    assert network.cpt("lawn").values[..., 0].tolist() == [[1, 0], [1, 1]]
    assert network.cpt("hose").values.tolist() == [0.25, 0.75]
    assert bp.query(network, "lawn", {"rain": 2.5, "hose": "turned, off"})["wet"] == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.dne", samples.DNE),
        (
            "a.net",
            samples.NET.replace("0.25 0.75 );", "0.25 0.75 ); experience = 8;").replace(
                "experience = 7;", ""
            ),
        ),
    ],
    ids=["netica", "hugin"],
)
@pytest.mark.filterwarnings("ignore:A plain save drops")
def test_updates_go_on_from_experience(write, tmp_path, name, text):
    network = bp.load(write(name, text))
    with pytest.warns(bp.BayesNetWarning, match="no experience"):
        updated = bp.update(network, bp.sample(network, 2, evidence={"hose": "on"}, seed=0))
    assert updated.cpt("hose").values == pytest.approx([0.4, 0.6])
    assert np.array_equal(
        updated.cpt(network.parents("lawn")[0]).values,
        network.cpt(network.parents("lawn")[0]).values,
    )
    bp.save(updated, tmp_path / "b.dne")
    assert bp.load(tmp_path / "b.dne").counts["hose"] == pytest.approx([4, 6])


def test_a_netica_node_with_no_table_points_to_load_structure(write):
    path = write("a.dne", samples.DNE.replace("(.25)", "(@undef, @undef)"))
    with pytest.raises(bp.FormatError, match=r"'hose' has no table.*load_structure"):
        bp.load(path)
    assert bp.load_structure(path).parents("lawn") == ("rain", "hose")


def test_hugins_intervals_take_numbers_and_a_blank_label_hides_no_gap(write):
    text = (
        'class c { node x { subtype = interval; states = ("" "high"); state_values = (0 5 10); } '
        "potential (x) { data = (.5 .5); } }"
    )
    network = bp.load(write("a.oobn", text))
    model = bp.fit(network, write("a.csv", "id,x\n1,5\n2,\n3,10\n4,0\n"), missing="available")
    assert (model.states("x"), model.counts["x"].tolist()) == (("0 - 5", "high"), [1, 2])


def test_expressions_and_nodes_that_are_left_out_draw_a_word(write):
    with pytest.warns(bp.BayesNetWarning, match="'hose'.*model_data"):
        bp.load(
            write(
                "a.net",
                samples.NET.replace(
                    "data = ( 0.25 0.75 );",
                    "data = ( 0.25 0.75 ); model_data = (Distribution (1, 0));",
                ),
            )
        )
    with pytest.warns(bp.BayesNetWarning, match="'act', 'gain'"):
        graph = bp.load_structure(
            write(
                "a.net",
                samples.NET + 'decision act { states = ("a"); } utility gain { } '
                "potential (gain | act lawn) { }",
            )
        )
    assert graph == GARDEN.structure


@pytest.mark.filterwarnings("ignore:.*aGrUM")
@pytest.mark.parametrize("extension", ["xdsl", "uai"])
def test_what_pyagrum_writes_has_its_own_order(tmp_path, extension):
    import pyagrum

    from tests.standard import to_pyagrum

    pyagrum.saveBN(to_pyagrum(GARDEN), str(tmp_path / f"a.{extension}"))
    back = bp.load(tmp_path / f"a.{extension}")
    assert bp.query(
        back, sorted(back.nodes, key=lambda v: GARDEN.nodes.index(v) if v in GARDEN.nodes else v)
    ).to_numpy() == pytest.approx(bp.query(GARDEN, list(GARDEN.nodes)).to_numpy(), abs=1e-6)


def test_bif_states_may_be_bare_intervals(write):
    network = bp.load(
        write(
            "a.bif",
            samples.BIF.replace("(on", "((0, 5]")
            .replace(" on", " (0, 5]")
            .replace(" off", " (5, 10]"),
        )
    )
    assert bp.query(network, "lawn", {"hose": 7}).equals(bp.query(GARDEN, "lawn", {"hose": "off"}))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gph", "a, b\n"),
        ("a.csv", "ID,Var1,Dependency,Var2\n1,b,<-,a\n"),
        ("a.csv", ",a,b\na,0,1\nb,0,0\n"),
        ("a.csv", '"b";"a"\n"a";1;0\n"b";0;0\n'),
    ],
)
def test_edge_lists_and_matrices(write, name, text):
    assert bp.load_structure(write(name, text)) == AB


def test_an_undirected_edge_is_refused(write):
    with pytest.raises(bp.FormatError, match=r"line 2.*no one direction"):
        bp.load_structure(write("a.csv", "Var1,Dependency,Var2\na,<->,b\n"))
