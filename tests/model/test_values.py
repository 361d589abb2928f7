import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnlearn_params as bp
from tests import oracle

PAIR = bp.Structure([("a", "b")], states={"a": ["x", "y"], "b": [0, 1, 2]})
TABLES = {"a": [0.25, 0.75], "b": [[0.1, 0.2, 0.7], [0.5, 0.5, 0]]}


def test_tables_are_copied_read_only_and_labelled():
    given = {node: np.array(table) for node, table in TABLES.items()}
    network = bp.Network(PAIR, given)
    given["a"][0] = 9
    assert network.cpt("b").to_frame().loc["x", 2] == 0.7
    for copy in (network, pickle.loads(pickle.dumps(network))):
        assert copy.cpt("a").values.tolist() == TABLES["a"]
        with pytest.raises(ValueError, match="read-only"):
            copy.cpt("a").values[0] = 1


def test_frames_as_tables_are_matched_by_label(asia):
    frames = {node: asia.cpt(node).to_frame().iloc[::-1, ::-1] for node in asia.nodes}
    assert bp.Network(asia.structure, frames) == asia


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[0.1, 0.2, 0.7], [0.5, 0.4, 0]], "'b' for a='y' sums to 0.9"),
        ([[-0.1, 0.4, 0.7], [0.5, 0.5, 0]], "holds -0.1"),
        ([[np.nan, 0.3, 0.7], [0.5, 0.5, 0]], "holds nan"),
        ([[0.5, 0.5]] * 3, r"shape \(2, 3\)"),
    ],
)
def test_bad_tables_name_the_row(table, message):
    with pytest.raises(bp.StructureError, match=message):
        bp.Network(PAIR, {**TABLES, "b": table})


def test_rescaling_is_announced():
    with pytest.warns(bp.BayesNetWarning, match="rescaled"):
        network = bp.Network(PAIR, {**TABLES, "a": [0.249, 0.747]})
    assert network.cpt("a").values == pytest.approx([0.25, 0.75])


def test_counts_add_by_name_and_scale(asia, cases):
    first, rest = bp.count(asia, cases[:100]), bp.count(oracle.shuffled(asia), cases[100:])
    assert first + rest == sum([first, rest]) == bp.count(asia, cases)
    assert (np.float64(0.5) * first)["dysp"].tolist() == (first["dysp"] / 2).tolist()
    with pytest.raises(bp.BayesNetError, match="not negative"):
        -1 * first
    with pytest.raises(bp.StructureError, match="nodes differ"):
        first + bp.Counts(PAIR, TABLES)


def test_the_posterior_is_the_dirichlet_of_counts_plus_pseudo_counts():
    data = pd.DataFrame({"a": ["x"] * 6, "b": [0, 0, 0, 1, 2, 2]})
    posterior = bp.fit(PAIR, data, prior=bp.priors.Symmetric(0.5)).posterior("b")
    assert posterior.alpha.tolist() == [[3.5, 1.5, 2.5], [0.5, 0.5, 0.5]]
    assert posterior.variance[0] == pytest.approx(stats.dirichlet([3.5, 1.5, 2.5]).var())
    assert posterior.mode == pytest.approx(
        np.array([[2.5 / 4.5, 0.5 / 4.5, 1.5 / 4.5], [1 / 3] * 3])
    )
    lower, upper = posterior.interval(0.9)
    assert (lower[0, 0], upper[0, 0]) == pytest.approx(stats.beta(3.5, 4).interval(0.9))
    assert posterior.to_frame(0.9).loc[("x", 0), "upper"] == upper[0, 0]
    with pytest.raises(bp.BayesNetError, match="method='bayes'"):
        bp.fit(PAIR, data, method="mle").posterior("b")


def test_html_is_escaped_short_and_marks_rows_without_data():
    evil = "<script>$x$"
    structure = bp.Structure([(evil, "b")], states={evil: [evil, *range(99)], "b": [evil, "c"]})
    model = bp.fit(structure, pd.DataFrame({evil: [evil] * 7, "b": ["c"] * 7}))
    for value in (model, model.cpt("b"), model.posterior("b")):
        page = value._repr_html_()
        assert "<script>" not in page
        assert "&lt;script&gt;" in page
        assert len(page) < 8000
    table = model.cpt("b")._repr_html_()
    assert "<td>7</td>" in table
    assert "80 more rows" in table
    assert table.count("prior only") == 19
    assert "99 of 101" in model.report._repr_html_()
