import gzip
import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnlearn_params as bp
from tests import oracle
from tests.formats import samples
from tests.formats.samples import BIF, GARDEN, NET, XDSL, XMLBIF


@pytest.mark.parametrize(("name", "text"), samples.NAMED.items(), ids=samples.NAMED)
def test_every_dialect_gives_the_same_network(write, name, text):
    for variant in (text, text.replace("\n", "\r\n").strip(), text.replace("\n", "\r")):
        assert bp.load(write(name, variant)) == GARDEN
    assert bp.load(write(name + ".GZ", gzip.compress(text.encode()))) == GARDEN
    assert bp.load(write(name, "\ufeff" + text)) == GARDEN


def test_uai_tables_follow_their_scopes(write):
    network = bp.load(write("a.uai", samples.UAI))
    assert network.parents("2") == ("0", "1")
    assert (oracle.joint(network) == oracle.joint(GARDEN)).all()


def test_unquoted_bif_names_may_hold_spaces_and_signs(write):
    text = BIF.replace("sky", "Sky type").replace("cloud", "<5 $ (low)").replace("on", "a/b]")
    network = bp.load(write("a.bif", text))
    assert network.states("Sky type") == ("sun", "<5 $ (low)", "rain")
    assert (oracle.joint(network) == oracle.joint(GARDEN)).all()


def with_lawn(element):
    return XDSL[: XDSL.index('<cpt id="lawn">')] + element + "</nodes></smile>"


def test_a_deterministic_node_expands(write):
    node = """<deterministic id="lawn"><state id="wet"/><state id="dry"/><parents>sky hose</parents>
    <resultingstates>wet dry wet dry wet wet</resultingstates></deterministic>"""
    table = bp.load(write("a.xdsl", with_lawn(node))).cpt("lawn").values
    assert table[..., 0].tolist() == [[1, 0], [1, 0], [1, 1]]


def test_a_noisy_max_node_is_the_strongest_of_its_causes(write):
    sky = {2: [0.6, 0.3, 0.1], 0: [0.1, 0.2, 0.7], 1: [0, 0, 1]}
    hose, leak = {0: [0.5, 0.4, 0.1], 1: [0, 0, 1]}, [0.01, 0.04, 0.95]
    numbers = " ".join(map(str, itertools.chain(*sky.values(), *hose.values(), leak)))
    node = f"""<noisymax id="lawn"><state id="soaked"/><state id="damp"/><state id="dry"/>
    <parents>sky hose</parents><strengths>2 0 1 0 1</strengths>
    <parameters>{numbers}</parameters></noisymax>"""
    want = np.zeros((3, 2, 3))
    for s, h, (a, b, c) in itertools.product(sky, hose, itertools.product(range(3), repeat=3)):
        want[s, h, min(a, b, c)] += sky[s][a] * hose[h][b] * leak[c]
    np.testing.assert_allclose(bp.load(write("a.xdsl", with_lawn(node))).cpt("lawn").values, want)


def test_hugin_nodes_with_empty_labels_take_their_values(write):
    text = NET.replace("(on off);", '("" ""); subtype = interval; state_values = (0 1 infinity);')
    assert bp.load(write("a.net", text)).states("hose") == ("0 - 1", "1 - infinity")


FAULTS = [
    (
        "a.bif",
        BIF.replace("  (cloud, off) 0.4, 0.6;\n", ""),
        r"a\.bif, line 18.*missing the row for \('cloud', 'off'\)",
    ),
    (
        "a.bif",
        BIF.replace("0.4, 0.6", "0.4, 0.58"),
        "line 23.*sky='cloud', hose='off' sums to 0.98",
    ),
    ("a.bif", BIF.replace("(cloud, off)", "(clod, off)"), "line 23.*'clod' is not a state"),
    ("a.bif", BIF.replace("(cloud, off)", "(sun, off)"), "line 23.*twice"),
    ("a.bif", BIF.replace("0.4, 0.6", "0.4, O.6"), "line 23.*not a number"),
    (
        "a.bif",
        BIF.replace("0.4, 0.6", "0.4, 0.6, 0").replace("off) 1, 0", "off) 1"),
        "line 23.*3 numbers",
    ),
    ("a.bif", BIF.replace("| sky,", "| skye,"), "'skye' is not declared.*'sky'"),
    ("a.bif", BIF.replace("( sky )", "( sky | lawn )"), "cycle"),
    ("a.bif", BIF[:-3], "truncated"),
    (
        "a.bif",
        BIF.replace("discrete [ 2 ] { on, off }", "continuous"),
        "'hose' is of type 'continuous'",
    ),
    ("a.bif", BIF.replace("sun", "sün").encode("cp1252"), "encoding option"),
    ("a.bif", "", "no nodes"),
    ("a.bif.gz", BIF, "not a gzip"),
    ("a.net", NET.replace("node hose", "decision hose"), "'hose' is of type 'decision'"),
    ("a.net", NET.replace("node hose", "continuous node hose"), "continuous parent 'hose'"),
    ("a.net", NET.replace("node hose", "gadget hose"), "gadget hose"),
    ("a.xml", XMLBIF.replace('"nature"', '"utility"'), "line 4.*'sky' is of type 'utility'"),
    ("a.xml", XMLBIF.replace("]>", '<!ENTITY x "y"> ]>'), "entities"),
    ("a.xml", XDSL, "xdsl for GeNIe"),
    ("a.xdsl", with_lawn('<equation id="lawn"/>'), "'lawn' is of type 'equation'"),
    ("a.uai", samples.UAI.replace("BAYES", "MARKOV"), "MARKOV"),
    ("a.doc", "", "extension"),
    ("a.neta", "", "Save As"),
    ("a.bif", BIF.replace("variable hose", "/* variable hose").replace("*/", ""), "never closed"),
    ("a.bif", BIF + "network revised; variable B { }", "expected '{'"),
    ("a.dsc", samples.DSC.replace("default :", "function: max; default :"), "function 'max'"),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_faults_are_named(write, name, content, message):
    with pytest.raises(bp.FormatError, match=message):
        bp.load(write(name, content))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.bif", BIF.replace("0.25, 0.75", "-1, -1")),
        ("a.bif", BIF.replace("table 0.25, 0.75;", "")),
        ("a.net", NET.replace("data = ( 0.25 0.75 );", "")),
        ("a.xml", XMLBIF.replace("0.25 0.75", "? ?")),
        ("a.xdsl", XDSL.replace("0.25 0.75", "")),
    ],
    ids=range(5),
)
def test_files_without_tables_give_their_structure(write, name, text):
    assert bp.load_structure(write(name, text)) == GARDEN.structure
    with pytest.raises(bp.FormatError, match=r"'hose'.*load_structure"):
        bp.load(write(name, text))


@pytest.mark.parametrize(
    "text",
    ["a,b\nc,b\nd", "Edges\n\nTo;From\nb;a\nb;c\n;d\n", '"","from","to"\n1,a,b\n2,c,b\n3,d,\n'],
)
def test_edge_lists(write, text):
    assert bp.load_structure(write("e.csv", text)) == bp.Structure("[a][c][d][b|a:c]")


def test_an_edge_list_that_lost_a_column_is_refused(write):
    with pytest.raises(bp.FormatError, match="no edges"):
        bp.load_structure(write("e.csv", "to\nb\nc\n"))


@pytest.mark.parametrize("name", [*samples.ALL, "a.json"])
@given(oracle.seeds, st.booleans())
def test_damaged_files_give_a_valid_network_or_our_error(write, request, name, seed, truncate):
    fixture = request.config.rootpath / "tests" / "fixtures" / "model_v1.json"
    original = samples.ALL[name].encode() if name in samples.ALL else fixture.read_bytes()
    random = np.random.default_rng(seed)
    for _ in range(10):
        content = samples.damaged(original, random, truncate)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", bp.BayesNetWarning)
                network = bp.load(write(name, content))
        except bp.BayesNetError:
            continue
        assert oracle.joint(network).min() >= 0
        assert oracle.joint(network).sum() == pytest.approx(1)
