"""Diagrams with a file's titles and positions, and the picture and the report of what changed."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bnlearn_params as bp
from tests.clinic import clinic, marker
from tests.formats.experts import DNE, FILES, NET, XDSL, refined


@pytest.fixture(autouse=True)
def _closing_figures():
    yield
    plt.close("all")


def outlines(ax):
    boxes = [x for x in ax.patches if isinstance(x, plt.Rectangle) and not x.get_fill()]
    return [box.get_bbox() for box in boxes]


def assert_apart(boxes):
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("name", FILES)
def test_cards_stand_where_the_file_has_them(write, tmp_path, name):
    bp.save(refined(bp.load(write(name, FILES[name]), partial=True)), tmp_path / "m.json")
    ax = bp.plot.network(bp.load(tmp_path / "m.json"))
    x, y = np.array([box.get_points().mean(axis=0) for box in outlines(ax)]).T
    assert (x - x[0]) / (x[3] - x[0]) == pytest.approx([0, 0, -0.8, 1], abs=0.01)
    assert (np.diff(y) > 0).all()
    assert_apart(outlines(ax))
    has_title = name not in ("pump.bif", "pump.xml")
    assert ("Bearing wear, é" in [text.get_text() for text in ax.texts]) == has_title


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.dne", DNE.replace("(20, 220)", "(100, 120)")),
        ("a.dne", DNE.replace("(20, 220)", "(1e300, nan)")),
        ("a.dne", DNE.replace("(20, 220)", "(100.001, 120)").replace("(200, 320)", "(9e8, 9e8)")),
        (
            "a.net",
            NET.replace("position = (100", "place = (100").replace("Bearing wear", "word " * 99),
        ),
        (
            "a.xdsl",
            XDSL.replace('<node id="Noise">', '<submodel><node id="Noise">').replace(
                "</genie>", "</submodel></genie>"
            ),
        ),
    ],
    ids=range(5),
)
def test_awkward_positions_and_titles_still_give_a_readable_diagram(write, name, text):
    ax = bp.plot.network(bp.load(write(name, text), partial=True))
    assert_apart(outlines(ax))
    assert ax.figure.get_size_inches().max() < 15


def test_hugin_writes_no_position_at_the_origin(write):
    network = bp.load(write("a.net", NET.replace("position = (200 20);", "")), partial=True)
    boxes = outlines(bp.plot.network(network))
    assert boxes[3].x0 < boxes[2].x0 < boxes[1].x0 == boxes[0].x0
    assert (boxes[2].x0 - boxes[3].x0) / (boxes[1].x0 - boxes[3].x0) == pytest.approx(0.2)


def test_the_picture_has_the_contradicted_row_first(write):
    expert = bp.load(write("a.dne", DNE), partial=True)
    ax = bp.plot.changes(expert, refined(expert), rows=3)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert (len(labels), labels[0]) == (3, "Bearing wear, é: lo  (n = 10)\nService=skip")
    assert list(ax.lines[0].get_xdata()) == pytest.approx([0.6, 0.3])
    assert [line.get_marker() for line in ax.lines[2:9:3]] == ["D", "o", "o"]


def test_a_number_is_written_out():
    ax = bp.plot.changes(clinic(), clinic(marker=marker(sd=(1, 3))), rows=1)
    assert [text.get_text() for text in ax.texts] == ["2 → 3"]


def test_the_report(write, tmp_path):
    text = DNE.replace("Bearing wear", "<script>$x$").replace("skip", '"<b>"')
    expert = bp.load(write("a.dne", text), partial=True)
    cases = {
        "Service": ["<b>"] * 10,
        "Wear": ["hi"] * 10,
        "Noise": ["loud"] * 10,
        "Leak": ["yes"] * 10,
    }
    bp.write_report(refined(expert, cases), tmp_path / "r.html", baseline=expert)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Of 8 rows, 2 moved by more than 0.05." in page
    assert "Another 3 had no numbers before. In 2 of those there are no cases" in page
    assert "worth 10 cases in each row" in page
    assert "contradict the old numbers in 1 of them" in page
    assert page.count('class="marked"') == 1
    assert "<h3>&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>" not in page


def test_a_contradicted_row_comes_before_one_that_moved_further():
    graph = bp.Structure("[far][sure]", states={"far": [0, 1], "sure": [0, 1]})
    old = bp.Network(graph, {"far": [0.5, 0.5], "sure": [0.5, 0.5]})
    cases = {"far": [1] * 3 + [None] * 997, "sure": [0] * 400 + [1] * 600}
    ax = bp.plot.changes(old, bp.fit(old, cases, method="mle", missing="available"))
    assert [x.get_text().partition(":")[0] for x in ax.get_yticklabels()] == ["sure", "far"]


def test_unbbayes_has_its_y_downward(write):
    text = NET.replace("HR_Grid_X", "UnBBayes_Color_Utility")
    boxes = outlines(bp.plot.network(bp.load(write("a.net", text), partial=True)))
    assert (np.diff([box.y0 for box in boxes]) < 0).all()


def test_a_submodel_stands_below_the_main_diagram(write):
    text = XDSL.replace('<node id="Leak">', '<submodel><node id="Leak">')
    text = text.replace("</genie>", "</submodel></genie>").replace("310 220 330", "10 220 30")
    *others, leak = outlines(bp.plot.network(bp.load(write("a.xdsl", text), partial=True)))
    assert all(leak.y0 > box.y1 for box in others)


def test_what_is_not_filled_in_or_is_fixed_says_so(write, tmp_path):
    expert = bp.load(write("a.dne", DNE.replace("Bearing wear, é", "W" * 99)), partial=True)
    assert "Noise (not filled in)" in [x.get_text() for x in bp.plot.network(expert).texts]
    model = refined(expert, fixed=["Wear"])
    assert bp.plot.changes(expert, model).get_yticklabels()[0].get_text().startswith("W" * 50)
    bp.write_report(model, tmp_path / "r.html", baseline=expert)
    assert "contradicted, but fixed" in (tmp_path / "r.html").read_text("utf-8")
