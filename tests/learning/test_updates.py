"""Batches equal one fit wherever the old rows can be kept, and draw a warning where it matters."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bnlearn_params as bp
from bnlearn_params.learning import kept_cases
from tests import mixed

GAUSSIAN = bp.kinds.Gaussian()
TIGHT = bp.EMOptions(tol=1e-14, max_iter=5000)
CURVE = bp.Structure(
    "[x][y|x]", states={"y": [0, 1]}, kinds={"x": GAUSSIAN, "y": bp.kinds.Logistic()}
)


def discrete_family(kind, parents, rows):
    """Return a graph, and rows in which y is the strongest of some graded effects."""
    random, causes = np.random.default_rng(parents), [f"c{i}" for i in range(parents)]
    data = pd.DataFrame(1 * (random.random((rows, parents)) < 0.3), columns=causes)
    effects = data * random.binomial(2, random.uniform(0.2, 2, parents) / parents, data.shape)
    data["y"] = np.maximum(effects.max(axis=1), random.binomial(2, 0.06, rows))
    states = dict.fromkeys(causes, (0, 1)) | {"y": [0, 1, 2]}
    return bp.Structure([(u, "y") for u in causes], states=states, kinds={"y": kind}), data


def in_batches(graph, data, cuts, between=lambda model: model, em=None):
    model = bp.fit(graph, data[: cuts[0]], em=em)
    for start, stop in zip(cuts, [*cuts[1:], len(data)], strict=True):
        model = bp.update(between(model), data[start:stop], em=em)
    return model


def of_y(model):
    return mixed.flat(model.cpd("y").parameters)


def standard_errors_apart(model, whole):
    return np.abs((of_y(model) - of_y(whole)) / whole.posterior("y").to_frame()["std"]).max()


@pytest.mark.parametrize("order", [None, "y", "c0"])
@pytest.mark.parametrize(
    ("kind", "parents"),
    [(bp.kinds.NoisyMax(0), 3), (bp.kinds.Logistic(), 3), (bp.kinds.Logistic(True), 17)],
    ids=["noisy-MAX", "small logistic", "logistic too large to count"],
)
def test_a_discrete_family_in_batches_equals_one_fit_through_files(kind, parents, order, tmp_path):
    def reopened(model):
        bp.save(model, tmp_path / "model.json")
        return bp.load(tmp_path / "model.json")

    graph, data = discrete_family(kind, parents, 400)
    data = data.sort_values(order) if order else data
    model, whole = (
        in_batches(graph, data, [150, 151], reopened, TIGHT),
        bp.fit(graph, data, em=TIGHT),
    )
    assert of_y(model) == pytest.approx(of_y(whole), abs=1e-5)
    got, want = (x.posterior("y").to_frame().to_numpy() for x in (model, whole))
    assert got == pytest.approx(want, abs=1e-4)


def test_decay_weighs_the_kept_cases():
    graph, data = discrete_family(bp.kinds.NoisyMax(0), 3, 300)
    data = data.sort_values("c1")
    model = bp.update(bp.fit(graph, data[:180]), data[180:], decay=0.25, em=TIGHT)
    whole = bp.fit(graph, data, weights=[0.25] * 180 + [1] * 120, em=TIGHT)
    assert of_y(model) == pytest.approx(of_y(whole), abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "parents"), [(bp.kinds.NoisyMax(0), 3), (bp.kinds.Logistic(True), 17)]
)
def test_a_family_with_too_many_cases_to_keep_warns_of_sorted_batches(kind, parents, monkeypatch):
    monkeypatch.setattr(kept_cases, "MOST_KEPT_CELLS", 3)
    graph, data = discrete_family(kind, parents, 9000)
    data = data.sort_values("y", kind="stable")  # the default's order of ties varies by processor
    with pytest.warns(bp.ApproximationWarning, match="has moved 'y'"):
        model = in_batches(graph, data, [5400])
    assert standard_errors_apart(model, bp.fit(graph, data)) > 1


def on_a_curve(rows, slope=1.5, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return pd.DataFrame({"x": x, "y": 1 * (random.random(rows) < special.expit(slope * x - 0.5))})


@pytest.mark.parametrize("cuts", [[400], [60], [100, 200, 300, 500], [795, 796, 797, 798, 799]])
def test_alike_batches_of_a_logistic_curve_are_near_one_fit_and_draw_no_warning(cuts):
    data = on_a_curve(800)
    assert standard_errors_apart(in_batches(CURVE, data, cuts), bp.fit(CURVE, data)) < 0.3


@pytest.mark.parametrize(
    ("data", "cuts"),
    [
        (on_a_curve(600).sort_values("y"), [300]),
        (on_a_curve(600).sort_values("y", ascending=False), [200]),
        (pd.concat([on_a_curve(900, 1.1), on_a_curve(900, 0, seed=1)]), [900]),
    ],
    ids=["controls first", "cases first", "the slope vanishes"],
)
def test_batches_that_lead_a_logistic_curve_astray_draw_a_warning(data, cuts):
    with pytest.warns(bp.ApproximationWarning, match="has moved 'y'"):
        model = in_batches(CURVE, data, cuts)
    assert standard_errors_apart(model, bp.fit(CURVE, data)) > 1


def test_a_logistic_curve_that_is_learned_one_row_at_a_time_draws_a_warning():
    with pytest.warns(bp.ApproximationWarning, match="has moved 'y'"):
        in_batches(CURVE, on_a_curve(40), range(1, 40))


def test_rows_without_a_leaf_do_not_count_as_its_cases():
    graph = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", GAUSSIAN))
    random = np.random.default_rng(1)
    x = random.normal(size=500)
    data = pd.DataFrame({"x": x, "y": random.normal(3 * x, 0.5)})
    data.loc[6:449, "y"] = np.nan
    seen = data.dropna()
    (slope, intercept), [squares], *_ = np.polyfit(seen["x"], seen["y"], 1, full=True)
    model = bp.update(bp.fit(graph, data[:450], method="mle"), data[450:])
    assert of_y(model) == pytest.approx([intercept, slope, (squares / len(seen)) ** 0.5])


@pytest.fixture
def wearing_out():
    """A fit from a start by which a worn part never gets better."""
    graph = bp.Structure(
        "[worn|worn(t-1)][noise|worn]", states=dict.fromkeys(["worn", "noise"], (0, 1))
    )
    tables = {"worn": [[0.7, 0.3], [0, 1]], "noise": [[0.85, 0.15], [0.25, 0.75]]}
    start = bp.Network(graph, tables, initial={"worn": [0.8, 0.2]})
    data = bp.sample(start, 150, steps=5, seed=4)
    data.loc[::2, "worn"] = np.nan
    return bp.fit(graph, bp.Sequences(data, id="id"), method="mle", em=bp.EMOptions(start=start))


def test_every_later_update_keeps_the_zeros_of_the_start(wearing_out, tmp_path):
    quieter = bp.Sequences(pd.DataFrame({"worn": [1, None, None, None], "noise": [1, 0, 0, 0]}))
    bp.save(bp.update(wearing_out, quieter), tmp_path / "model.json")
    model = bp.update(bp.load(tmp_path / "model.json"), quieter)
    assert model.cpt("worn").values[1].tolist() == [0, 1]
    gained = model.counts["noise"] - wearing_out.counts["noise"]
    assert gained == pytest.approx(np.array([[0, 0], [6, 2]]), abs=1e-2)


def test_a_complete_row_against_a_kept_zero_is_counted_and_reported():
    graph = bp.Structure("[a][b|a]", states=dict.fromkeys("ab", (0, 1)))
    start = bp.Network(graph, {"a": [0.5, 0.5], "b": [[1, 0], [0.5, 0.5]]})
    data = pd.DataFrame({"a": [0, 0, 1, 1, None], "b": [0, 0, 0, 1, 1]})
    model = bp.fit(graph, data, method="mle", em=bp.EMOptions(start=start))
    with pytest.warns(bp.BayesNetWarning, match="1 of the rows contradict a zero that the model"):
        later = bp.update(model, pd.DataFrame({"a": [1, 0], "b": [1, 1]}))
    assert later.cpt("b").values == pytest.approx(np.array([[2 / 3, 1 / 3], [0.25, 0.75]]))


def with_many_gaps():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers(2, size=(1000, 3)), columns=list("aby"))
    graph = bp.Structure("[a][b][y|a:b]", states=dict.fromkeys("aby", (0, 1)))
    return graph, data.mask(random.random(data.shape) < 0.4)


def test_many_small_batches_with_many_gaps_equal_one_fit_through_a_file_too(tmp_path):
    graph, data = with_many_gaps()
    bp.save(in_batches(graph, data[:900], range(100, 900, 100)), tmp_path / "model.json")
    model, whole = bp.update(bp.load(tmp_path / "model.json"), data[900:]), bp.fit(graph, data)
    got, want = (x.posterior("y").to_frame() for x in (model, whole))
    assert ((got["probability"] - want["probability"]).abs() / want["std"]).max() < 0.25
    assert got["std"].to_numpy() == pytest.approx(want["std"], rel=0.05)


def test_many_small_batches_draw_a_warning_if_the_first_fit_kept_no_information():
    graph, data = with_many_gaps()
    model = bp.fit(graph, bp.fit(graph, data[:100]).counts)
    for start in range(100, 900, 100):
        model = bp.update(model, data[start : start + 100])
    # Counts stand for complete rows, so only the later ones count as filled in.
    with pytest.warns(bp.ApproximationWarning, match="cases of 'y' .* fit on only 100 rows"):
        bp.update(model, data[900:])
    bp.update(model, data[900:], decay=0.9)  # it forgets its start, and so draws no warning


def test_old_rows_of_a_logistic_node_that_were_mostly_filled_in_count_for_what_they_told():
    """Held as EM filled them in, they would leave the slope 0.15 away from that of one fit."""
    data = pd.concat([on_a_curve(600, 1.5), on_a_curve(600, 0.9, seed=1)], ignore_index=True)
    data["z"] = np.random.default_rng(2).normal(data["y"], 3)
    data.loc[60:599, "y"] = np.nan
    kinds = {"x": GAUSSIAN, "y": bp.kinds.Logistic(), "z": GAUSSIAN}
    graph = bp.Structure("[x][y|x][z|y]", states={"y": [0, 1]}, kinds=kinds)
    model = in_batches(graph, data, [600])
    assert np.abs(of_y(model) - of_y(bp.fit(graph, data))).max() < 0.02


@pytest.mark.parametrize("method", ["bayes", "map", "mle"])
@pytest.mark.parametrize("decay", [1, 0.5])
def test_a_thousand_rows_with_ten_values_weigh_as_ten(method, decay):
    old = pd.DataFrame({"a": [0, 1] * 5 + [None] * 990, "b": [0, 1, 1, 0] * 250})
    new = pd.DataFrame({"a": [1] * 27 + [0] * 3, "b": 0})
    how = {"method": method} | ({} if method == "mle" else {"prior": bp.priors.Symmetric(2)})
    model = bp.update(bp.fit("[a][b]", old, **how), new, decay=decay)
    whole = bp.fit("[a]", pd.concat([old[:10], new]), weights=[decay] * 10 + [1] * 30, **how)
    assert model.cpt("a").values == pytest.approx(whole.cpt("a").values, abs=1e-4)
    with warnings.catch_warnings(action="ignore"):  # of weights that are not whole
        want = bp.credible_interval(whole, "a").to_numpy()
    assert bp.credible_interval(model, "a").to_numpy() == pytest.approx(want, abs=1e-3)


@pytest.mark.filterwarnings("ignore:The residuals are badly skewed")
def test_a_batch_that_moves_a_node_far_from_its_old_gaps_draws_a_warning():
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    y = random.normal(x + 4 * (np.arange(2000) >= 1000))
    data = pd.DataFrame({"x": x, "y": y, "z": random.normal(y, 0.3)})
    data.loc[100:999, "y"] = np.nan
    graph = bp.Structure("[x][y|x][z|y]", kinds=dict.fromkeys("xyz", GAUSSIAN))
    with pytest.warns(bp.ApproximationWarning, match="has moved 'y'"):
        model = in_batches(graph, data, [1000])
    assert standard_errors_apart(model, bp.fit(graph, data)) > 1


def test_an_empty_batch_of_sequences_changes_nothing(wearing_out):
    nothing = bp.Sequences(pd.DataFrame({"id": [], "worn": [], "noise": []}), id="id")
    got = bp.update(wearing_out, nothing).cpt("noise").values
    assert got == pytest.approx(wearing_out.cpt("noise").values, abs=1e-4)


@pytest.mark.parametrize("method", ["bayes", "mle"])
@pytest.mark.parametrize(
    "risks",
    [[(0.6, 0.3), (0.4, 0.55)], [(0.6, 0.3), (0.1, 0.9)], [(0.3, 0.5), (0.7, 0.2)]],
    ids=["binds throughout", "binds at first", "binds at last"],
)
def test_an_update_remembers_how_old_rows_with_gaps_pressed_on_a_constraint(risks, method):
    random, batches = np.random.default_rng(0), []
    for own in risks:
        a = random.integers(2, size=500)
        rows = pd.DataFrame({"a": a, "b": 1 * (random.random(500) < np.take(own, a))})
        batches.append(rows.mask(random.random(rows.shape) < 0.2))
    graph = bp.Structure("[a][b|a]", states={"a": [0, 1], "b": [0, 1]})
    options = {"constraints": [bp.constraints.Monotone("b", "a")], "method": method}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bp.BayesNetWarning)
        updated = bp.update(bp.fit(graph, batches[0], **options), batches[1])
        whole = bp.fit(graph, pd.concat(batches), **options)
        got, want = (bp.effect(model, "b", "a").to_numpy() for model in (updated, whole))
    assert got == pytest.approx(want, abs=0.015)
