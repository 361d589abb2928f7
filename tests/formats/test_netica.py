"""Netica's constants, delays, titles, values and escapes."""

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp

A = "node A {states = (a, b); probs = (.3, .7);};"
ROWS = "probs = (.1, .9, .2, .8, .3, .7, .4, .6);"


@pytest.fixture
def dne(write):
    return lambda body: write("a.dne", f"// ~->[DNET-1]->~\nbnet N {{\n{body}\n}};\n")


@pytest.mark.parametrize("kind", ["CONSTANT", "ASSUME", "assume"])
@pytest.mark.parametrize("fields", ["discrete = FALSE;", "states = (x, y); probs = (.5, .5);"])
def test_a_constant_is_no_node(dne, kind, fields):
    assert bp.load(dne(A + f"node K {{kind = {kind}; {fields}}};")).nodes == ("A",)


@pytest.mark.parametrize(
    "fields",
    [
        "states = (x, y); evidence = y;",
        "states = (x, y); evidence = #1;",
        "discrete = FALSE; levels = (0, 1, 5); value = 3;",
    ],
)
@pytest.mark.parametrize(
    ("parents", "chances", "cases"), [("K, A", [0.3, 0.4], [3, 4]), ("A, K", [0.2, 0.4], [2, 4])]
)
def test_a_constant_parent_picks_its_rows(dne, fields, parents, chances, cases):
    child = f"node B {{states = (p, q); parents = ({parents}); {ROWS} numcases = (1, 2, 3, 4);}};"
    network = bp.load(dne(f"{A} node K {{kind = CONSTANT; {fields}}}; {child}"))
    assert network.parents("B") == ("A",)
    assert network.cpt("B").values[:, 0].tolist() == chances
    assert network.counts["B"].sum(1) == pytest.approx(cases)


def test_a_constant_parent_with_no_value(dne):
    child = f"node B {{states = (p, q); parents = (K, A); {ROWS}}};"
    path = dne(f"{A} node K {{kind = CONSTANT; states = (x, y);}}; {child}")
    with pytest.raises(bp.FormatError, match=r"'K'.*constant with no value"):
        bp.load(path)
    with pytest.warns(bp.BayesNetWarning, match="'K'.*left out"):
        assert bp.load_structure(path).parents("B") == ("A",)
    path = dne(f"{A} node K {{kind = ASSUME; states = (x, y); probs = (1, 0);}}; {child}")
    with pytest.warns(bp.BayesNetWarning, match="'K'.*taken as a chance node"):
        assert bp.load(path).parents("B") == ("K", "A")


@pytest.mark.parametrize("delays", ["((1), (0))", "(1, 0)", "((1), )", '(("1"), ())'])
def test_a_delay_is_an_edge_from_the_step_before(dne, delays):
    fields = f"parents = (B, A); delays = {delays}; {ROWS}"
    path = dne(f"{A} node B {{states = (p, q); {fields}}};")
    assert bp.load_structure(path).parents("B") == ("A", bp.previous("B"))
    with pytest.warns(bp.BayesNetWarning, match="'B'.*delay.*first step"):
        network = bp.load(path)
    assert network.cpt("B").values[..., 0].tolist() == [[0.1, 0.3], [0.2, 0.4]]
    assert network.initial.cpt("B").values[:, 0] == pytest.approx([0.2, 0.3])


def test_experience_over_time_is_not_kept_and_says_so(dne):
    fields = "parents = (B); delays = ((1)); probs = (1, 0, 0, 1); numcases = 3;"
    with pytest.warns(bp.BayesNetWarning) as heard:
        assert type(bp.load(dne(f"node B {{states = (p, q); {fields}}};"))) is bp.Network
    assert any("experience" in str(warning.message) for warning in heard)


def test_delays_of_zero_and_of_two(dne):
    child = "node B {{states = (p, q); parents = (A); delays = (({})); probs = (1, 0, 0, 1);}};"
    assert bp.load(dne(A + child.format(0))).parents("B") == ("A",)
    with pytest.raises(bp.FormatError, match=r"'B' has the delays.*one step back"):
        bp.load_structure(dne(A + child.format(2)))


def test_a_table_older_than_its_equation_draws_a_warning(dne):
    node = "node A {{states = (a, b); probs = (.3, .7); EqnDirty = {}; {}}};"
    equation = 'equation = "P(A|) = 0.5";'
    path = dne(node.format("TRUE", equation))
    with pytest.warns(bp.BayesNetWarning, match="'A'.*EqnDirty"):
        assert bp.load(path).cpt("A").values.tolist() == [0.3, 0.7]
    # Any other warning fails a test.
    assert bp.load_structure(path).nodes == ("A",)
    assert bp.load(dne(node.format("FALSE", equation))) == bp.load(dne(node.format("TRUE", "")))


@pytest.mark.parametrize(
    ("encoding", "title", "text"),
    [
        ("cp1252", r"5\B0C \80", "5°C €"),
        ("utf-8", "\\C3\\\n   \\A9t\\C3\\A9", "été"),
        ("utf-8-sig", r"é\C3\A9", "éé"),
        ("shift_jis", r"\83A\83\\", "アソ"),
    ],
)
def test_escaped_bytes_are_in_the_given_encoding(dne, encoding, title, text):
    path = dne(f'node A {{statetitles = ("{title}", "b");}};')
    assert bp.load_structure(path, encoding=encoding).states("A") == (text, "b")


def test_escapes_in_another_encoding_draw_a_warning(dne):
    with pytest.warns(bp.BayesNetWarning, match="'A'.*not UTF-8.*cp1252"):
        bp.load_structure(dne(r'node A {statetitles = ("5\B0C", "b");};'))


def test_we_write_ascii(tmp_path):
    graph = bp.Structure([], states={"A": ["élevé", '结 "\\', "\x7f\nAB"]})
    bp.save(bp.Network(graph, {"A": [0.5, 0.25, 0.25]}), path := tmp_path / "a.dne")
    assert path.read_bytes().isascii()
    assert bp.load(path).structure == graph


BINNED = 'discrete = FALSE; statetitles = ("1", "2", "3"); levels = (0, 10, 20, 30);'


def test_a_number_goes_to_its_bin_whatever_the_titles(dne, write):
    network = bp.load(dne(f"node A {{states = (lo, mid, hi); {BINNED} probs = (.2, .3, .5);}};"))
    for data in (write("a.cas", "A\n2\n3\n15\n"), pd.DataFrame({"A": [2, 3, 15]})):
        assert bp.count(network, data)["A"].tolist() == [2, 1, 0]
    assert bp.log_likelihood(network, write("b.cas", "A\n{3, hi}\n")) == pytest.approx(np.log(0.7))


def test_bins_named_only_by_numbers_outside_them_are_renamed(dne, write):
    net = 'node A {subtype = interval; states = ("1" "2" "3"); state_values = (0 10 20 30);}'
    for path in (dne(f"node A {{{BINNED}}};"), write("a.net", net)):
        with pytest.warns(bp.BayesNetWarning, match="'A' are named by numbers"):
            graph = bp.load_structure(path)
        assert bp.count(graph, {"A": [2, 3, 15]})["A"].tolist() == [2, 1, 0]
    middles = BINNED.replace('"1", "2", "3"', '"5", "15", "25"')
    assert bp.load_structure(dne(f"node A {{{middles}}};")).states("A") == ("5", "15", "25")


@pytest.mark.parametrize("extension", ["dne", "net", "bif", "xml", "xdsl", "json"])
@pytest.mark.parametrize("levels", [(4, 2), (2, 4)])
@pytest.mark.filterwarnings("ignore:A plain save drops")
def test_values_and_titles_survive_a_save(dne, tmp_path, extension, levels):
    fields = f'states = (Bad, Good); statetitles = ("not so good", ); levels = {levels};'
    network, path = bp.load(dne(f"node M {{{fields} probs = (.3, .7);}};")), tmp_path / "b"
    for _ in range(2):
        bp.save(network, path.with_suffix(f".{extension}"))
        network = bp.load(path.with_suffix(f".{extension}"))
    likelihoods = np.exp(bp.log_likelihood(network, {"M": [*levels, "not so good"]}))
    assert likelihoods == pytest.approx([0.3, 0.7, 0.3])
    bp.save(network, path.with_suffix(".dne"))
    assert f"levels = {levels};" in path.with_suffix(".dne").read_text()
