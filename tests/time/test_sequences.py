"""Long tables as users have them, and dynamic networks in other programs' forms."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from tests import mixed
from tests.time.test_inference import gappy, hmm, long, random_dynamic

K2 = bp.priors.Symmetric(1)
CHAIN = bp.Structure("[x|x(t-1)]", states={"x": ["a", "b"]})


def visits(times, values="abab", ids="pppp"):
    return pd.DataFrame({"id": list(ids), "time": times, "x": list(values)})


def test_complete_data_is_plain_counting_in_any_order():
    model = bp.fit(CHAIN, long(visits([3, 1, 2, 9], "bbaa", "pppq")), method="mle")
    assert model.counts["x"].tolist() == [[0, 1], [1, 0]]
    assert model.initial.cpt("x").values.tolist() == [0.5, 0.5]
    assert (model.report.rows, model.report.objective, model.parents("x")) == (
        4,
        (),
        (bp.previous("x"),),
    )


@pytest.mark.parametrize(
    ("times", "step"),
    [
        ([0, 2, 6, 8], 2),
        (["2024-02-27", "2024-02-28", "2024-03-01", "2024-03-02"], "1D"),
        (pd.to_datetime(["2023-12-31", "2024-01-31", "2024-03-31", "2024-04-30"]), "1ME"),
        (
            pd.to_datetime(["2024-03-29", "2024-03-30", "2024-04-01", "2024-04-02"]).tz_localize(
                "Europe/Berlin"
            ),
            "1D",
        ),
    ],
)
def test_a_skipped_step_is_an_unobserved_one(times, step):
    want = bp.fit(CHAIN, bp.Sequences({"x": ["a", "b", None, "a", "b"]}), prior=K2)
    data = visits(times).set_axis(list("wxyz"))[::-1]
    assert bp.fit(CHAIN, long(data, step=step), prior=K2) == want
    assert bp.predict(want, long(data, step=step), "x", ahead=0).index.equals(data.index)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (long(visits([1, 2, 2, 3])), "row 2, the subject 'p' has a repeated time"),
        (long(visits([1, 2, None, 3])), "'p' has a missing time"),
        (long(visits([1, 2, 4, 5])), "'p' has uneven times.*step"),
        (long(visits([1, 3, 4, 6]), step=2), "'p' has a time that is not a whole number of steps"),
        (long(visits(["01/02/2024"] * 4)), "ambiguous"),
        (long(visits([1, 2, 3, 4]), step="1D"), "numbers, which the step"),
        (
            long(visits([1, 2, 3, 4], ids=["p", None, "p", "p"])),
            "row 1, the subject 'id' is missing",
        ),
        (long(visits([1, 2, 3, 1e12]), step=1), "skipped steps"),
        (visits([1, 2, 3, 4]), "Sequences"),
    ],
)
def test_faults_are_named_with_their_subject(data, message):
    with pytest.raises(bp.BayesNetError, match=message):
        bp.fit(CHAIN, data)


def test_files_and_dask_frames_stream_by_sequence(tmp_path, monkeypatch):
    network, em = hmm(0), bp.EMOptions(tol=1e-4)
    data = gappy(network, 800, 5, 0, 0.1).sample(frac=1, random_state=0)
    want = mixed.flat(bp.fit(network, long(data), em=em))
    data.to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr(bp.settings, "em_bytes", 1)
    for source in (tmp_path / "a.csv", dd.from_pandas(data, npartitions=3)):
        assert mixed.flat(bp.fit(network, long(source), em=em)) == pytest.approx(want, abs=1e-9)


def test_samples_follow_the_steps():
    network = random_dynamic(2, 1, 1)
    data = bp.sample(network, 300, steps=300, seed=0)
    assert mixed.flat(bp.fit(network, long(data))) == pytest.approx(mixed.flat(network), abs=0.05)


@pytest.mark.filterwarnings("ignore:GeNIe may refuse")
@pytest.mark.parametrize("seed", range(4))
def test_genie_and_pgmpy_keep_a_dynamic_network(seed, tmp_path):
    network = random_dynamic(seed, 3, 0)
    bp.save(network, tmp_path / "a.xdsl")
    for back in (bp.load(tmp_path / "a.xdsl"), bp.from_pgmpy(bp.to_pgmpy(network))):
        assert bp.kl_divergence(bp.unroll(network, 3), bp.unroll(back, 3)) < 1e-12
    with pytest.raises(bp.FormatError, match="edges across time"):
        bp.save(network, tmp_path / "a.bif")


def test_an_edge_list_and_the_plain_verbs(write):
    assert bp.load_structure(write("a.csv", "from,to\nh(t-1),h\nh,o\n")) == bp.Structure(
        "[h|h(t-1)][o|h]"
    )
    with pytest.raises(bp.StructureError, match="unroll"):
        bp.query(hmm(0), "h")


def test_pgmpy_keeps_a_gaussian_network():
    network = bp.unroll(random_dynamic(0, 0, 3), 1)
    network = bp.fit(
        bp.Structure("[a][b|a][c|b:a]", kinds=dict.fromkeys("abc", bp.kinds.Gaussian())),
        bp.sample(network, 50, seed=0).set_axis(list("abc"), axis=1),
    )
    theirs, data = bp.to_pgmpy(network), bp.sample(network, 20, seed=0)
    assert bp.from_pgmpy(theirs) == network
    assert theirs.log_likelihood(data) == pytest.approx(np.sum(bp.log_likelihood(network, data)))
