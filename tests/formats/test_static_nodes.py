"""Static nodes and absorbing states in other programs' formats, and in the diagram."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bnlearn_params as bp

TRIAL = """<smile version="1.0" id="trial"><nodes>
<cpt id="arm"><state id="drug" /><state id="placebo" /><probabilities>0.4 0.6</probabilities></cpt>
<cpt id="ill" dynamic="plate"><state id="no" /><state id="yes" /><parents>arm</parents>
  <probabilities>0.9 0.1 0.5 0.5</probabilities></cpt>
</nodes>
<dynamic numslices="3"><cpt id="ill" order="1"><parents>ill</parents>
  <probabilities>0.8 0.2 0.7 0.3 0.6 0.4 0.1 0.9</probabilities></cpt></dynamic></smile>"""
STATES = {"arm": ["drug", "placebo"], "ill": ["no", "yes"]}
TABLES = {"arm": [0.4, 0.6], "ill": [[0.9, 0.1], [0.5, 0.5]]}


@pytest.fixture
def trial(write):
    return bp.load(write("trial.xdsl", TRIAL))


@pytest.fixture
def repeated():
    """A network whose static node alone makes it one over time."""
    return bp.Network(bp.Structure("[arm][ill|arm]", states=STATES, static=["arm"]), TABLES)


def test_a_node_off_the_plate_is_static(trial, tmp_path):
    assert trial.structure.static == bp.load_structure(tmp_path / "trial.xdsl").static == ("arm",)
    drug, placebo = 0.4 * 0.1 * 0.3, 0.6 * 0.5 * 0.9
    answer = bp.query(bp.unroll(trial, 2), "arm", {("ill", 0): "yes", ("ill", 1): "yes"})
    assert answer["drug"] == pytest.approx(drug / (drug + placebo))


@pytest.mark.filterwarnings("ignore:A plain save drops")
def test_static_nodes_are_written_off_the_plate(trial, repeated, tmp_path):
    for network in trial, repeated:
        bp.save(network, path := tmp_path / "a.xdsl")
        assert '<cpt id="arm">' in path.read_text()
        assert bp.load(path).structure == network.structure
        assert bp.load(path).cpt("ill").values.tolist() == network.cpt("ill").values.tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('id="arm"', 'id="arm" dynamic="anchor"', "'arm'.*an anchor or a terminal node"),
        ('"plate"', '"terminal"', "'ill'.*an anchor or a terminal node"),
        (' dynamic="plate"', "", "'ill' is off the temporal plate"),
        ("<parents>ill", "<parents>arm", "'arm' is static, so it has no last step"),
    ],
)
def test_what_cannot_be_held_is_refused_by_name(write, old, new, message):
    with pytest.raises(bp.FormatError, match=message):
        bp.load(write("a.xdsl", TRIAL.replace(old, new)))


@pytest.mark.parametrize("suffix", ["bif", "xml", "net", "dne"])
def test_other_formats_refuse_static_nodes(repeated, tmp_path, suffix):
    with pytest.raises(bp.FormatError, match="static nodes 'arm'"):
        bp.save(repeated, tmp_path / f"a.{suffix}")


def test_an_empty_plate_and_pgmpy_are_refused(repeated, tmp_path):
    all_static = bp.Network(bp.Structure(repeated, static=["ill"]), TABLES)
    with pytest.raises(bp.FormatError, match="all static"):
        bp.save(all_static, tmp_path / "a.xdsl")
    with pytest.raises(bp.StructureError, match="static nodes 'arm'"):
        bp.to_pgmpy(repeated)
    assert bp.to_pgmpy(bp.unroll(repeated, 2)).check_model()


def test_a_logistic_node_stays_absorbed_as_a_table(tmp_path):
    rows = {"id": [1, 1, 1, 2, 2, 3, 3], "dead": ["no", "no", "yes", "no", "no", "no", "yes"]}
    graph = bp.Structure("[dead|dead(t-1)]", kinds={"dead": bp.kinds.Logistic()})
    death = bp.constraints.Absorbing("dead", "yes")
    model = bp.fit(graph, bp.Sequences(rows, id="id"), constraints=[death])
    bp.save(model, tmp_path / "a.xdsl")
    for network in bp.load(tmp_path / "a.xdsl"), bp.from_pgmpy(bp.to_pgmpy(model)):
        assert np.allclose(network.cpt("dead").values, [[0.5, 0.5], [0, 1]], rtol=0.05, atol=0)
    with pytest.raises(bp.FormatError, match="edges across time"):
        bp.save(model, tmp_path / "a.net")


def test_the_diagram_draws_a_static_node_once(trial):
    texts = [text.get_text() for text in bp.plot.network(trial, {"arm": "drug"}).texts]
    plt.close("all")
    assert [text for text in texts if "arm" in text] == ["arm (static)"]
    assert texts[texts.index("ill") + 4] == f"{0.9 * 0.2 + 0.1 * 0.3:.1%}"
