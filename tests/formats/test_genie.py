"""GeNIe's optional parts, ids and names of bins."""

import numpy as np
import pytest

import bnlearn_params as bp

STATES = '<state id="on"/><state id="off"/>'


def xdsl(write, nodes):
    return write("a.xdsl", f'<smile version="1.0" id="n"><nodes>{nodes}</nodes></smile>')


@pytest.mark.parametrize("expand", [True, False])
@pytest.mark.parametrize("strengths", ["", "<strengths/>"])
def test_without_strengths_the_states_keep_their_order(write, expand, strengths):
    nodes = (
        f'<cpt id="A">{STATES}<probabilities>.5 .5</probabilities></cpt><noisymax id="B">{STATES}'
        f"<parents>A</parents>{strengths}<parameters>.6 .4 -1e-7 1 .2 .8</parameters></noisymax>"
    )
    network = bp.load(xdsl(write, nodes), expand=expand)
    assert network.cpt("B").values[:, 0] == pytest.approx([1 - 0.4 * 0.8, 0.2])


def test_a_file_with_no_chance_node_names_what_it_has(write):
    equation = xdsl(write, '<equation id="X"><definition>X=1</definition></equation>')
    for path, kind in ((equation, "equation"), (write("a.net", "decision X {}"), "decision")):
        with pytest.raises(bp.FormatError, match=f"'X' is of type '{kind}'"):
            bp.load_structure(path)


@pytest.mark.parametrize(
    ("node", "states", "message"),
    [
        ("_a", ["p", "q"], "nodes '_a'"),
        ("a", ["_p", "q"], "states '_p'"),
        ("a", ["p"], "one state"),
    ],
)
def test_what_genie_refuses_draws_a_warning(tmp_path, node, states, message):
    network = bp.Network(bp.Structure([], states={node: states}), {node: np.eye(len(states))[0]})
    with pytest.warns(bp.BayesNetWarning, match=message):
        bp.save(network, tmp_path / "a.xdsl")
    assert bp.load(tmp_path / "a.xdsl") == network


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        ("s01_below_1 s02_1_2 s03_2_up", [0.9, 1, 2]),
        ("s1_below_2_5 s2_2_5_10 s3_10_up", [2.4, 2.5, 10]),
        ("s1_below_2 s2_2_5_10 s3_5_10_up", [1.9, 5, 5.1]),
        ("S01_below_n67 S02_n67_n0_5 S03_n0_5_3 S04_3_up", [-68, -67, -0.5, 3]),
        ("CO2_b1_below_5 CO2_b2_5_up", [4, 5]),
        ("s01_below_5 s02_5_10 s07_30_35 s12_55_up", [0, 9, 30, 99]),
        ("s3_10_15 s2_5_10", [10, 5]),
        ("s1_below_1 s2_1_1 s3_1_up", [0.9, 1, 1.1]),
    ],
)
def test_bin_names_take_numbers(names, numbers):
    graph = bp.Structure([], states={"A": names.split()})
    weights = np.arange(1, len(numbers) + 1)
    assert bp.count(graph, {"A": numbers}, weights=weights)["A"].tolist() == weights.tolist()


@pytest.mark.parametrize(
    ("names", "number"),
    [
        ("s1_below_5 s3_10_up", 7),  # in a bin that was left out
        ("s1_below_1 s3_2_5_10 s5_20_up", 3),  # 2 to 5.10, or 2.5 to 10
        ("week1_1_7 week2_8_14", 3),
        ("a1_below_5 b2_5_up", 3),
    ],
)
def test_a_number_in_no_sure_bin_is_unknown(names, number):
    with pytest.raises(bp.DataError, match="not one of its states"):
        bp.count(bp.Structure([], states={"A": names.split()}), {"A": [number]})


@pytest.mark.parametrize("expand", [True, False])
def test_a_noisy_max_row_is_rescaled_as_a_tables_is(write, expand):
    states = '<state id="a"/><state id="b"/><state id="c"/>'
    text = f"""<smile version="1.0" id="n"><nodes>
    <cpt id="x"><state id="on"/><state id="off"/><probabilities>.5 .5</probabilities></cpt>
    <noisymax id="y">{states}<parents>x</parents><parameters>ROW 0 0 1 0 0 1</parameters></noisymax>
    </nodes></smile>"""
    with pytest.warns(bp.BayesNetWarning, match="'y' .* sums to 0.99"):
        network = bp.load(write("a.xdsl", text.replace("ROW", ".33 .33 .33")), expand=expand)
    assert network.cpt("y").values[0] == pytest.approx([1 / 3] * 3)
    with pytest.raises(bp.FormatError, match=r"'y' .* sums to 0\.9;"):
        bp.load(write("a.xdsl", text.replace("ROW", ".3 .3 .3")), expand=expand)
