import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import bnlearn_params as bp
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore:GeNIe may refuse")


def cuts(model, node="x"):
    return [state.right for state in model.states(node)[:-1]]


def binned(bins):
    return bp.Structure("[x]", states={"x": bins})


@given(oracle.seeds)
def test_learned_cuts_are_weighted_quantiles_wherever_the_data_is(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": random.normal(size=90) * 10.0 ** random.integers(-9, 9),
            "w": random.integers(0, 4, 90),
        }
    )
    want = np.quantile(
        data["x"].repeat(data["w"]), [0.25, 0.5, 0.75], method="inverted_cdf"
    ).tolist()
    for source in (
        data,
        [data[:7], data[7:]],
        *[dd.from_pandas(data, npartitions=2)] * (seed % 10 == 0),
    ):
        assert cuts(bp.fit(binned(bp.Bins(4)), source, weights="w")) == want


@pytest.mark.parametrize("closed", ["left", "right"])
def test_given_cuts_count_as_pandas_does_and_updates_keep_learned_ones(closed):
    data = pd.DataFrame({"x": [1, 40, 40, 41.5, 65, 99, None]})
    want = pd.cut(data["x"], [-np.inf, 40, 65, np.inf], right=closed == "right").value_counts(
        sort=False
    )
    for source in (data, data.astype(str), data.astype("float32")):
        model = bp.fit(binned(bp.Bins([40, 65], closed)), source, missing="available")
        assert dict(zip(model.states("x"), model.counts["x"], strict=True)) == want.to_dict()
    first = bp.fit(binned(bp.Bins(2, closed)), data.dropna())
    assert bp.update(first, data.dropna() + 100).states("x") == first.states("x")


def test_tied_cuts_are_merged_aloud_and_plain_floats_point_to_bins():
    with pytest.warns(bp.BayesNetWarning, match="2 bins, not 4"):
        assert cuts(bp.fit(binned(bp.Bins(4)), {"x": [0] * 9 + [1]})) == [0]
    with pytest.warns(bp.BayesNetWarning, match="Bins"):
        bp.fit("[x]", {"x": np.arange(300) / 7})


def test_each_fold_learns_its_own_cuts():
    # Were the held-out row to set the cut, the middle rows would be predicted better than this.
    data = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [0, 0, 1, 1]})
    graph = bp.Structure("[x][y|x]", states={"x": bp.Bins(2)})
    want = [
        bp.evaluate(bp.fit(graph, data.drop(k)), data.loc[[k]], "y")["log_loss"] for k in range(4)
    ]
    assert bp.cross_validate(graph, data, ["bayes"], target="y", folds=4)["held_out"][
        0
    ] == pytest.approx(np.mean(want))


@pytest.mark.parametrize("extension", ["json", "bif", "xml", "net", "xdsl", "dne"])
@pytest.mark.parametrize("labels", [None, ["young", "mid", "old"]])
def test_bins_survive_saving(tmp_path, extension, labels):
    model = bp.fit(binned(bp.Bins([40, 65], labels=labels)), {"x": [1, 50, 70]})
    bp.save(model, path := tmp_path / f"a.{extension}")
    copies = [bp.load(path)]
    assert copies[0].structure == model.structure
    if extension in ("net", "dne"):  # these hold bins themselves, for other programs to read
        path.write_text(path.read_text().replace("bnlearn-params", ""))
        copies.append(bp.load(path))
    for back in copies:
        assert [bp.query(back, "x", {"x": x}).argmax() for x in (-5, 40, 40.001, 65, 1e9)] == [
            0,
            0,
            1,
            1,
            2,
        ]


def test_intervals_from_pandas_take_numbers_and_a_number_outside_them_is_unknown():
    model = bp.fit(
        "[x][y|x]", {"x": pd.cut([1, 7, 12], [0, 5, 10, 20]), "y": [0, 1, 1]}, method="mle"
    )
    with pytest.raises(bp.DataError, match=r"row 1.*25"):
        bp.predict(model, {"x": [3, 25]}, "y")
    with pytest.warns(bp.BayesNetWarning, match="2 in column 'x'") as heard:
        got = bp.predict_proba(model, {"x": [3, 25, "new", 10]}, "y", unknown="gap")
    assert len(heard) == 1
    assert got[1].tolist() == pytest.approx([0, 2 / 3, 2 / 3, 1])


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_long_column_is_cut_at_its_quantiles(closed, is_weighted):
    random = np.random.default_rng(0)
    x = random.normal(size=300_000) + np.linspace(0, 9, 300_000)  # no part is like the whole
    weights = random.integers(1, 4, len(x)) if is_weighted else None
    graph = bp.Structure("[x]", states={"x": bp.Bins(5, closed)})
    counts = bp.count(graph, {"x": x}, weights=weights)["x"]
    assert counts == pytest.approx([counts.sum() / 5] * 5, abs=3 * is_weighted)
