"""`save(..., like=)`: the tables change, and nothing else does."""

import gzip
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bnlearn_params as bp
from bnlearn_params.formats.editor import Editor
from tests.clinic import cases_of
from tests.formats.experts import (
    BIF,
    CASES,
    DNE,
    FILES,
    LEAK,
    NET,
    NUMBER,
    XDSL,
    XMLBIF,
    assert_same_tables,
    is_subsequence,
    refined,
)
from tests.time.test_inference import hmm

BINARY = 'node a { states = ("x" "y"); } node b { states = ("p" "q"); }\n'
TWO_CASES = {"a": ["x", "y"], "b": ["q", "q"]}


@pytest.fixture
def rewrite(write, tmp_path):
    """Write a file, change the network in it, and return the new file's text."""

    def rewrite(name, text, change, **options):
        source, out = write(name, text), tmp_path / f"out_{name}"
        model = change(bp.load(source, partial=True, **options))
        bp.save(model, out, like=source)
        assert_same_tables(model, bp.load(out, partial=True, **options))
        return out.read_bytes().decode()

    return rewrite


def with_tables(**tables):
    return lambda x: bp.Network(x, {node: x.cpd(node) for node in x.nodes} | tables)


def skeleton(text):
    return NUMBER.sub("#", re.sub(r"\tbelief.*\n", "", text))


@pytest.mark.parametrize("name", FILES)
def test_an_unchanged_model_gives_the_same_bytes(rewrite, name):
    assert rewrite(name, FILES[name], lambda x: x) == FILES[name]
    once = rewrite(name, FILES[name], refined)
    assert rewrite(name, once, lambda x: x) == once


@pytest.mark.parametrize("name", FILES)
def test_only_numbers_change_and_only_tables_are_added(rewrite, name):
    text = rewrite(name, FILES[name], refined)
    assert is_subsequence(skeleton(FILES[name]), skeleton(text))
    assert all(kept in text for kept in ("0.80", ".15", "2019"))  # a row with no cases is one
    assert "belief" not in text
    added = [line for line in skeleton(text).split("\n") if line not in skeleton(FILES[name])]
    assert 0 < len(added) < 9


def test_the_very_text_of_a_dne_file(rewrite):
    def change(expert):
        prior = {
            "Noise": bp.priors.Symmetric(1),
            "Wear": bp.priors.Expert(expert, 10, per_row=True),
        }
        return bp.fit(expert, CASES, prior=prior, fixed=["Leak"])

    expected = re.sub(r"\tbelief.*\n", "", DNE).replace("0.6, 0.3, 1e-1", "0.3, 0.35, 0.35")
    expected = expected.replace("// act ;\n", "// act ;\n\tnumcases = (20, 10);\n")
    noise = f"((0.5, 0.5),\n\t\t({1 / 6}, {5 / 6}),\n\t\t(0.25, 0.75));\n\tnumcases = (2, 6, 8);"
    assert rewrite("a.dne", DNE, change) == expected.replace(
        "to do\n", f"to do\n\tprobs = {noise}\n"
    )


@pytest.mark.parametrize("name", ["pump.dne", "pump.net"])
def test_an_update_of_the_file_goes_on_from_the_fit(write, name):
    path = write(name, FILES[name])
    expert = bp.load(path, partial=True)
    bp.save(refined(expert), path, like=path)
    for batches in 2, 3:
        bp.save(bp.update(bp.load(path, partial=True), CASES), path, like=path)
        at_once = refined(expert, weights=np.full(len(CASES), batches))
        for node in "Wear", "Leak":
            assert_allclose(bp.load(path, partial=True).cpt(node).values, at_once.cpt(node).values)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "codec", "mark"),
    [
        ("utf-8", "utf-8", "\ufeff"),
        ("utf-8-sig", "utf-8", ""),
        ("cp1252", "cp1252", ""),
        ("utf-16", "utf-16-le", "\ufeff"),
        ("utf-16", "utf-16-be", "\ufeff"),
    ],
)
def test_encodings_and_line_ends_stay(rewrite, write, name, line_end, encoding, codec, mark):
    def as_saved(text):
        declared = {"utf-8-sig": "UTF-8", "cp1252": "ISO-8859-1"}.get(encoding, encoding)
        return (mark + text.replace("UTF-8", declared).replace("\n", line_end)).encode(codec)

    expected = as_saved(rewrite(name, FILES[name], refined))
    path = write(name, as_saved(FILES[name]))
    bp.save(refined(bp.load(path, partial=True, encoding=encoding)), path, like=path)
    assert path.read_bytes() == expected


def test_a_file_in_another_encoding_than_the_model_had(write):
    model = refined(bp.load(write("a.net", NET), partial=True))
    path = write("b.net", NET.encode("cp1252"))
    bp.save(model, path, like=path)
    assert "wear, é".encode("cp1252") in path.read_bytes()
    path = write("b.net", NET.encode("utf-16"))
    with pytest.raises(bp.FormatError):
        bp.save(model, path, like=path)
    bp.save(model, path, like=path, encoding="utf-16")
    assert_same_tables(model, bp.load(path, partial=True, encoding="utf-16"))


def test_gzip_on_either_side(write, tmp_path):
    packed = write("a.dne.gz", gzip.compress(DNE.encode()))
    bp.save(bp.load(packed, partial=True), tmp_path / "b.dnet", like=packed)
    assert (tmp_path / "b.dnet").read_bytes() == DNE.encode()


@pytest.mark.parametrize("name", FILES)
def test_the_model_may_be_in_any_order(write, name):
    path = write(name, FILES[name])
    expert = bp.load(path, partial=True)
    states = {node: expert.states(node)[::-1] for node in expert.nodes}
    turned = bp.Structure(expert.structure.edges[::-1], states=states)
    bp.save(bp.fit(turned, CASES, prior=bp.priors.Symmetric(1)), path, like=path)
    ours, theirs = bp.fit(expert, CASES, prior=bp.priors.Symmetric(1)), bp.load(path, partial=True)
    assert_same_tables(ours, theirs)
    if name in ("pump.dne", "pump.net"):
        assert_allclose(theirs.counts["Leak"], ours.counts["Leak"] + 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Leak", "Drip", "the model lacks 'Drip'"),
        ('"mid"', '"fair"', "states of 'Wear' differ: the model lacks 'fair' and also has 'mid'"),
        (
            "(Noise | Wear)",
            "(Noise)",
            r"parents of 'Noise' .* has \['Wear'\] where the file has \[\]",
        ),
        ("node Leak", "utility Leak", "the file lacks 'Leak'"),
    ],
)
def test_a_model_that_does_not_match_is_refused(write, old, new, message):
    model = refined(bp.load(write("a.net", NET), partial=True))
    path = write("b.net", NET.replace(old, new))
    with pytest.raises(bp.FormatError, match=f"does not match .*b.net.*{message}"):
        bp.save(model, path, like=path)
    assert path.read_text() == NET.replace(old, new)


def test_other_edges_of_bins_are_refused(write):
    text = "bnet n { node a { discrete = FALSE; states = (x, y); levels = (0, 5, 9); }; };"
    model = bp.fit(bp.load(write("a.dne", text), partial=True), {"a": [1, 7]})
    path = write("b.dne", text.replace("5", "6"))
    with pytest.raises(bp.FormatError, match="bins of 'a' differ"):
        bp.save(model, path, like=path)


def test_other_formats_are_refused(asia, write, tmp_path):
    with pytest.raises(bp.FormatError, match=r"End it with \.net"):
        bp.save(asia, tmp_path / "b.dne", like=write("a.net", NET))
    with pytest.raises(bp.FormatError, match="cannot be written into"):
        bp.save(asia, tmp_path / "b.json", like=write("a.json", "{}"))
    with pytest.raises(bp.BayesNetError, match="plain save writes UTF-8"):
        bp.save(asia, tmp_path / "b.net", encoding="cp1252")


def test_a_result_that_would_load_otherwise_is_not_written(write):
    text = XDSL.replace("0.9 0.1 0.8", "0.9 0.1</probabilities><probabilities>0.8")
    path = write("a.xdsl", text)
    with pytest.raises(bp.FormatError):
        bp.save(refined(bp.load(path, partial=True)), path, like=path)
    assert path.read_text() == text


def test_a_table_that_is_learned_to_be_uniform_is_added(rewrite):
    cases = {"a": ["x", "y"], "b": ["p", "q"]}
    assert rewrite("a.net", BINARY, lambda x: bp.fit(x, cases, method="mle")).count("data") == 2
    with pytest.warns(bp.BayesNetWarning, match="'b' is not filled in, so fixing it"):
        assert rewrite("a.net", BINARY, lambda x: bp.fit(x, cases, fixed=["b"])).count("data") == 1
    assert rewrite("a.net", BINARY, lambda x: bp.do(x, {"a": "x"})).count("data") == 1
    assert rewrite("a.net", BINARY, with_tables()).count("data") == 2


def test_experience_that_is_stale_is_removed(rewrite):
    for name, field in ("pump.dne", "numcases"), ("pump.net", "experience"):
        once = rewrite(name, FILES[name], refined)
        with pytest.warns(bp.BayesNetWarning, match="experience of 'Leak' is removed"):
            text = rewrite(name, once, with_tables(Leak=LEAK))
        assert (once.count(field), text.count(field)) == (3, 2)


def test_hugins_rows_that_are_not_to_be_learned(rewrite):
    text = BINARY + "potential (a) { data = (0.5 0.5); experience = 2; }"
    text += "potential (b | a) { data = (0.5 0.5 0.5 0.5); experience = (-3 2); }"
    assert "experience = (-3 3)" in rewrite("a.net", text, lambda x: bp.update(x, TWO_CASES))


def test_an_oobn_gets_its_potential_inside_the_class(rewrite):
    text = rewrite("a.oobn", f"class c {{\n{BINARY}}} % end\n", with_tables(a=[0.25, 0.75]))
    assert text.endswith("\n} % end\n")


DETERMINISTIC = {
    "a.dne": "bnet n { node a { states = (x, y); probs = (0.5, 0.5); };"
    "node b { chance = DETERMIN; states = (p, q); parents = (a); functable = (p, q); }; };",
    "a.xdsl": '<smile><nodes><cpt id="a"><state id="x"/><state id="y"/>'
    '<probabilities>0.5 0.5</probabilities></cpt><deterministic id="b"><state id="p"/>'
    '<state id="q"/><parents>a</parents><resultingstates>p q</resultingstates></deterministic>'
    "</nodes></smile>",
}


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_a_deterministic_node(rewrite, name):
    agreeing = rewrite(name, DETERMINISTIC[name], lambda x: refined(x, {"a": ["y"], "b": ["q"]}))
    assert agreeing.endswith(DETERMINISTIC[name][-80:])
    with pytest.warns(bp.BayesNetWarning, match="'b' override deterministic"):
        text = rewrite(name, DETERMINISTIC[name], lambda x: bp.fit(x, TWO_CASES))
    assert not re.search("DETERMIN|functable|deterministic|resultingstates", text)


@pytest.mark.filterwarnings("ignore:.*model_data")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.dne", 'bnet n { node a { states = (x, y); equation = "p(a) = 0.5"; }; };'),
        ("a.net", 'node a { states = ("x" "y"); } potential (a) { model_data = (p(a) = 0.5); }'),
    ],
)
def test_an_equation_stays_and_is_named(rewrite, name, text):
    with pytest.warns(bp.BayesNetWarning, match="'a' override their equations"):
        assert "p(a) = 0.5" in rewrite(name, text, with_tables(a=[0.25, 0.75]))


def test_neticas_constants_marks_and_old_layout(rewrite):
    text = (
        "bnet n { node c { kind = CONSTANT; states = (u, v); evidence = v; };"
        "node a { states = (x, y); probs = (0.5); };"
        "node b { states = (p, q); parents = (a, c); numcases = 4;"
        " probs = (0.1, 0.9, 0.2, 0.8, @imposs, @imposs, 0.4, 0.6); }; };"
    )
    result = rewrite(
        "a.dne",
        text,
        lambda x: bp.fit(x, {"a": ["x"] * 2, "b": ["q"] * 2}, prior=bp.priors.Symmetric(1)),
    )
    assert "probs = (0.75, 0.25);" in result
    assert "probs = (0.1, 0.9, 0.25, 0.75, @imposs, @imposs, 0.5, 0.5);" in result
    assert "numcases = ((4, 4), (4, 2));" in result


def test_a_table_from_a_class_is_overridden_in_the_node(rewrite):
    text = "bnet n { define node c { states = (x, y); probs = (0.5, 0.5); }; node a (c) { };"
    result = rewrite("a.dne", text + " node b (c) { }; };", with_tables(a=[0.25, 0.75]))
    assert result.startswith(text.removesuffix("};") + "probs = (0.25, 0.75); };")


NOISY = (
    '<smile><nodes><cpt id="a"><state id="x"/><state id="y"/><probabilities>0.5 0.5</probabilities>'
    '</cpt><noisymax id="b"><state id="p"/><state id="q"/><parents>a</parents>'
    "<strengths>1 0</strengths><parameters>0.8 0.2 0 1 0.1 0.9</parameters></noisymax>"
    "</nodes></smile>"
)


def test_a_noisy_max_node(rewrite):
    text = rewrite("a.xdsl", NOISY, lambda x: refined(x, TWO_CASES), expand=False)
    assert skeleton(text) == skeleton(NOISY)
    assert "0.8 " not in text
    assert rewrite("a.xdsl", NOISY, lambda x: x) == NOISY
    with pytest.warns(bp.BayesNetWarning, match="'b' override noisy-MAX.*expand=False"):
        text = rewrite("a.xdsl", NOISY, lambda x: refined(x, TWO_CASES))
    assert not re.search("noisymax|strengths|parameters", text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xdsl", XDSL.replace('name="Pump"', 'app="aGrUM"')),
        ("a.xdsl", re.sub("<probabilities>0.99.*", "<probabilities/>", XDSL)),
        ("a.xdsl", re.sub("<probabilities>0.99.*", "", XDSL).replace('name="Pump"', 'app="aGrUM"')),
        ("a.xdsl", "\n " + XDSL.replace("0.99 0.01", "<![CDATA[0.99]]>&#32;0.01")),
        ("a.xml", re.sub("<TABLE>.*?</TABLE>", "", XMLBIF.replace("DEFINITION", "PROBABILITY"))),
        ("a.xml", re.sub("<DEFINITION><FOR>Noise.*", "", XMLBIF)),
        (
            "a.bif",
            BIF.replace("(act) 0.80,", "default 0.80,").replace(
                "(skip) 0.6, /* 0.5; */ 0.3, 1e-1;", ""
            ),
        ),
        ("a.bif", BIF.replace("table 0.99", "(hi, loud) 0.5, 0.5; table 0.99")),
        ("a.bif", BIF.replace('property "to do";', "(hi) 0.1, 0.9")),
        ("a.bif", BIF.replace("table 0.5, 0.5", "default 0.5 0.5")),
        ("a.bif", re.sub(r"probability \( Service.*", "", BIF)),
        ("a.net", NET.replace("Wear)\n{\n", "Wear)\n{\n  data = ( );\n")),
    ],
    ids=lambda value: value[:6],
)
def test_layouts(rewrite, name, text):
    once = rewrite(name, text, lambda x: bp.fit(x, CASES))
    rewrite(name, once, lambda x: bp.fit(x, CASES[:7]))


def test_other_kinds_and_draws_are_written_as_tables(write):
    path = write("a.bif", BIF)
    expert = bp.load(path, partial=True)
    model = bp.fit(bp.Structure(expert, kinds={"Leak": bp.kinds.Logistic()}), CASES)
    draws = bp.sample_posterior(expert, CASES, draws=200, seed=0)
    for source, tables in (model, model), (draws, draws.mean):
        bp.save(source, path, like=path)
        assert_same_tables(tables, bp.load(path))


def test_hugins_normals(write):
    text = 'node a { states = ("x" "y"); } continuous node t { } continuous node y { }'
    text += "potential (a) { data = (0.5 0.5); } potential (t) { data = normal(0, 1); }"
    text += "potential (y | a t) { data = (normal(1 + 2 * t, 4) % x\n normal(3 - t, 0.25)); }"
    path = write("a.net", text)
    expert = bp.load(path)
    cases = bp.sample(expert, 30, seed=0, evidence={"a": "y"})
    model = refined(expert, cases, fixed=["a", "t"])
    bp.save(model, path, like=path)
    assert path.read_text().startswith(text.partition("\n")[0])
    assert_allclose(bp.load(path).cpd("y").to_frame(), model.cpd("y").to_frame())
    skewed = bp.Structure(expert, kinds={"y": bp.kinds.Gaussian("yeo-johnson")})
    with pytest.raises(bp.FormatError, match="in the file a plain Gaussian"):
        bp.save(bp.fit(skewed, bp.sample(expert, 50, seed=0)), path, like=path)


@pytest.mark.filterwarnings("ignore:GeNIe may refuse")
def test_a_network_over_time(tmp_path):
    path, truth = tmp_path / "a.xdsl", hmm(0, 2, 2)
    bp.save(truth, path)
    before, expert = path.read_text(), bp.load(path)
    model = bp.fit(expert, cases_of(expert, 20, seed=0))
    bp.save(model, path, like=path)
    assert skeleton(path.read_text()) == skeleton(before)
    assert bp.load(path) == model


@pytest.mark.filterwarnings("ignore:.*has links with a delay")
def test_netica_over_time_has_no_first_step(write):
    node = "states = (x, y); parents = (a); delays = (1); probs = (1, 0, 0, 1);"
    text = f"bnet n {{ node a {{ {node} }}; }};"
    path = write("a.dne", text)
    model = bp.fit(bp.load(path), bp.Sequences({"a": ["x", "x", "y", "x"]}))
    with pytest.warns(bp.BayesNetWarning, match="no table for the first step, so that of 'a'"):
        bp.save(model, path, like=path)
    assert_same_tables(model, bp.load(path))


@pytest.mark.parametrize("name", FILES)
def test_a_plain_save_says_what_it_drops(write, tmp_path, name):
    path = write(name, FILES[name])
    model = refined(bp.load(path, partial=True))
    with pytest.warns(bp.BayesNetWarning, match=f"comments.*positions.* of {name}.*like='{name}'"):
        bp.save(model, tmp_path / f"new_{name}")
    bp.save(model, tmp_path / "m.json")
    # What a plain save wrote has nothing more to lose.
    bp.save(bp.load(tmp_path / f"new_{name}"), tmp_path / f"new_{name}")
    with pytest.warns(bp.BayesNetWarning, match=f"positions.* of {name}"):
        bp.save(bp.example("asia"), path)


@pytest.mark.parametrize(
    ("name", "text", "extra"),
    [
        ("a.net", 'net { name = "Pump"; }', "network's name"),
        ("a.net", "net { size = (1 2); }", "other fields"),
        ("a.net", "% by Ann", "comments"),
        ("a.dne", 'equation = "p";', "equations"),
        ("a.dne", 'title = "A";', "titles"),
    ],
)
def test_each_sort_of_content_alone_is_named(write, tmp_path, name, text, extra):
    whole = {
        "a.net": text + '\nnode a { label = "a"; states = ("x"); } potential (a) { data = (1); }',
        "a.dne": f"bnet Unnamed {{ node a {{ states = (x); probs = (1); {text} }}; }};",
    }
    with pytest.warns(bp.BayesNetWarning, match=f"drops the {extra} of {name}.*save as {name[1:]}"):
        bp.save(bp.load(write(name, whole[name])), tmp_path / "b.bif")


def test_a_plain_save_names_the_stand_ins(write, tmp_path):
    with pytest.warns(bp.BayesNetWarning, match="'a', 'b' is not filled in"):
        bp.save(bp.load(write("a.net", BINARY), partial=True), tmp_path / "b.net")


@pytest.mark.parametrize("name", ["a.bif", "a.net", "a.xdsl", "a.xml"])
def test_other_readers_find_the_new_tables(asia, cases, tmp_path, name):
    from pgmpy import readwrite

    path, model = tmp_path / name, bp.fit(asia, cases)
    bp.save(asia, path)
    bp.save(model, path, like=path)
    reader = {"bif": "BIF", "net": "NET", "xdsl": "XDSL", "xml": "XMLBIF"}[name[2:]] + "Reader"
    assert_same_tables(model, bp.from_pgmpy(getattr(readwrite, reader)(str(path)).get_model()))


def test_a_very_small_change_is_written(rewrite):
    text = BINARY + "potential (a) { data = (0.5 0.5); }"
    assert "0.500000001" in rewrite("a.net", text, with_tables(a=[0.500000001, 0.499999999]))


@pytest.mark.filterwarnings("ignore:GeNIe may refuse")
def test_a_node_that_is_static_only_in_the_model_is_refused(tmp_path):
    path, edges = tmp_path / "a.xdsl", "[site][ill|site:ill(t-1)]"
    cases = bp.Sequences({"site": ["u"] * 3, "ill": ["x", "y", "y"]})
    states = {"site": ["u", "v"]}
    bp.save(bp.fit(bp.Structure(edges, states=states), cases), path)
    model = bp.fit(bp.Structure(edges, states=states, static=["site"]), cases)
    with pytest.raises(bp.FormatError, match="'site' is static in just one"):
        bp.save(model, path, like=path)


def test_experience_goes_to_the_rows_of_a_constants_value(rewrite):
    text = (
        "bnet n { node c { kind = CONSTANT; states = (u, v); evidence = v; };"
        "node b { states = (p, q); parents = (c); probs = (0.1, 0.9, 0.2, 0.8);"
        " numcases = (3, 5); }; };"
    )
    assert "numcases = (3, 7);" in rewrite("a.dne", text, lambda x: bp.update(x, {"b": ["q"] * 2}))


def test_a_function_table_beside_the_probabilities_is_removed(rewrite):
    text = DETERMINISTIC["a.dne"].replace("functable", "probs = (1, 0, 0, 1); functable")
    with pytest.warns(bp.BayesNetWarning, match="'b' override deterministic"):
        assert "functable" not in rewrite("a.dne", text, lambda x: bp.fit(x, TWO_CASES))


def test_noisy_max_links_keep_an_order_that_is_not_its_own_inverse(rewrite):
    text = NOISY.replace('"y"/><probabilities>0.5', '"y"/><state id="z"/><probabilities>0.2 0.3')
    text = text.replace(">1 0<", ">1 2 0<").replace("0.8 0.2", "0.8 0.2 0.4 0.6")
    result = rewrite("a.xdsl", text, lambda x: refined(x, TWO_CASES), expand=False)
    assert skeleton(result) == skeleton(text)


def test_an_empty_table_is_filled_in_the_files_order(rewrite):
    text = re.sub("<TABLE>.*?</TABLE>", "<TABLE/>", XMLBIF.replace("DEFINITION", "PROBABILITY"))
    child_slowest = "0.99 0.9 0.8 0.7 0.6 0.25 0.01 0.1 0.2 0.3 0.4 0.75"
    assert child_slowest in rewrite("a.xml", text, with_tables(Leak=LEAK))


def test_an_edit_that_misses_its_table_is_not_written(write, monkeypatch):
    monkeypatch.setattr(Editor, "replace_numbers", lambda *_: None)
    path = write("a.net", NET)
    with pytest.raises(bp.FormatError, match=r"'Wear' .* cannot be replaced"):
        bp.save(refined(bp.load(path, partial=True)), path, like=path)
    assert path.read_bytes() == NET.encode()


@pytest.mark.parametrize("layout", [str, lambda text: text.replace("\n", " ")])
def test_unbbayes_gets_experience_as_a_comment(rewrite, write, layout):
    text = f'net {{ UnBBayes_Color = "1"; }}\n{BINARY}potential (b | a)\n{{\n}}\n'
    once = rewrite("a.net", layout(text), lambda x: bp.fit(x, TWO_CASES, method="mle"))
    twice = rewrite("a.net", once, lambda x: bp.update(x, TWO_CASES))
    assert "experience" not in re.sub("% .*", "", once + twice)
    assert re.sub("% .*", "", twice).count("}") == 5
    assert bp.load(write("b.net", twice)).counts["b"].tolist() == [[0, 2], [0, 2]]
    with pytest.warns(bp.BayesNetWarning, match="experience of 'a' is removed"):
        assert rewrite("a.net", twice, with_tables(a=[0.1, 0.9])).count("%") == 1


def test_comments_stay_where_a_table_is_written_anew(rewrite):
    old = "bnet n { node a { states = (x, y, z); probs = // Ann\n (0.5, /* Bob */ 0.2); }; };"
    new = old.replace("0.5", "0.25").replace("0.2)", "0.2, 0.55)")
    assert rewrite("a.dne", old, with_tables(a=[0.25, 0.2, 0.55])) == new
    assert "<!-- 0.5 -->" in rewrite("a.xdsl", XDSL.replace("0.6 0.3", "0.6&#10;0.3"), refined)


def test_experience_from_a_class_does_not_outlive_its_table(rewrite):
    text = "bnet n { define node c { numcases = 99; }; node a (c) { states = (x); }; };"
    with pytest.warns(bp.BayesNetWarning, match="experience of 'a' is removed"):
        assert "numcases = 0;" in rewrite("a.dne", text, with_tables())


def test_arguments_of_the_wrong_type(asia, write, tmp_path):
    path = write("a.net", NET)
    for call in (
        lambda: bp.save(path, asia),
        lambda: bp.save(asia, path, like=asia),
        lambda: bp.save(asia, path, like=path, encoding=3),
    ):
        with pytest.raises(bp.BayesNetError):
            call()
