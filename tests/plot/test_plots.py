import itertools
import json
import os
import shutil
import subprocess
from urllib.parse import unquote

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from matplotlib.text import Text
from scipy import stats

import bnlearn_params as bp
from bnlearn_params import markup
from bnlearn_params.cli import main
from bnlearn_params.plot.placement import place
from tests import oracle

NODE, STATE = '<b>$\\x$ "n"', "_$\\y$<script>alert('s')</script>"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def awkward():
    return pd.DataFrame({NODE: [STATE, "b", STATE, None], "c": [STATE, STATE, "d", "d"]})


def texts(ax):
    ax.figure.canvas.draw()  # a label taken for a formula fails here
    return [text.get_text() for text in ax.figure.findobj(Text)]


def test_labels_appear_as_typed_on_the_axes_given(awkward):
    model, (_, axes) = bp.fit([(NODE, "c")], awkward.dropna()), plt.subplots(3)
    assert bp.plot.network(model, ax=axes[0]) is axes[0]
    assert bp.plot.intervals(model, "c", ax=axes[1]) is axes[1]
    assert bp.plot.density(model, "c", STATE, {NODE: "b"}, ax=axes[2]) is axes[2]
    assert {NODE, STATE, f"P(c | {NODE})", f"P(c = {STATE} | {NODE} = b)"} <= set(texts(axes[0]))


@given(oracle.networks())
def test_every_node_and_edge_is_placed_downward_without_overlap(network):
    nodes = network.nodes
    placement = place([list(map(nodes.index, network.parents(v))) for v in nodes])
    assert sorted((nodes[u], nodes[v]) for u, v, _ in placement.routes) == sorted(
        network.structure.edges
    )
    for u, v, between in placement.routes:
        layers = [layer for _, layer in (placement.nodes[u], *between, placement.nodes[v])]
        assert set(np.diff(layers)) == {1}
    assert len(placement.nodes) == len(nodes)
    for (x, layer), (other_x, other_layer) in itertools.combinations(placement.nodes.values(), 2):
        assert layer != other_layer or abs(x - other_x) >= 1 - 1e-9


def test_the_diagram_shows_marginals_and_no_text_overlaps_on_alarm(alarm):
    ax = bp.plot.network(alarm, {"BP": "LOW"})
    assert f"{bp.query(alarm, 'TPR', {'BP': 'LOW'})['LOW']:.1%}" in texts(ax)
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_the_charts_draw_the_models_numbers(asia, cases):
    model = bp.fit(asia, cases, prior=bp.priors.Symmetric(2))
    posterior = model.posterior("lung")
    bars = np.array(bp.plot.intervals(model, "lung").collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(bars, np.array(posterior.interval())[..., 0].T)
    after, before = bp.plot.density(model, "lung", "yes", {"smoke": "no"}).lines
    np.testing.assert_allclose(
        after.get_ydata(), stats.beta(*posterior.alpha[1]).pdf(after.get_xdata())
    )
    np.testing.assert_allclose(before.get_ydata(), stats.beta(2, 2).pdf(before.get_xdata()))
    climbed = bp.fit(asia, oracle.blanked(cases))
    assert tuple(bp.plot.trace(climbed).lines[0].get_ydata()) == climbed.report.objective


PROBE = """<iframe src="page.html" onload="const d = this.contentDocument;
document.body.textContent = 'RESULT ' + encodeURIComponent(JSON.stringify({
 active: d.querySelectorAll('script, b, [src], link').length,
 broken: [...d.querySelectorAll('a')].filter(a => !d.querySelector(a.hash)).map(a => a.hash),
 headings: [...d.querySelectorAll('h2')].map(e => e.innerText),
 drawn: [...d.querySelectorAll('svg')].map(e => e.width.baseVal.value > 50),
 labels: [...d.querySelectorAll('svg text')].map(e => e.textContent),
 rows: [...d.querySelector('#node-1 table').rows].map(r => [...r.cells].map(c => c.innerText))
})) + ' END'"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_page_in_a_browser(awkward, tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    awkward.to_csv("cases.csv", index=False)
    pd.DataFrame({"from": [NODE], "to": ["c"]}).to_csv("edges.csv", index=False)
    assert main(["fit", "edges.csv", "cases.csv", "--report", "page.html"]) == 0
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/profile",
    ]
    shown = subprocess.run(
        [*command, write("probe.html", PROBE).as_uri()], capture_output=True, text=True, timeout=120
    )
    page = json.loads(unquote(shown.stdout.partition("RESULT ")[2].partition(" END")[0]))
    assert (page["active"], page["drawn"]) == (0, [True, True])
    assert page["headings"] == ["The fit", "Nodes"]
    assert page["broken"] == []
    assert {NODE, STATE} <= set(page["labels"])
    header, thinnest, fullest = page["rows"]
    columns = [NODE, STATE, "d", "cases", "seen in full"]
    assert (header, thinnest[0], fullest[0]) == (columns, "b", STATE)
    assert "–" in thinnest[1]


def test_the_calibration_plot_of_a_true_model_follows_the_diagonal(asia):
    axes = bp.plot.calibration(asia, bp.sample(asia, 20_000, seed=0), "bronc")
    said, seen = axes.lines[-1].get_data()
    assert np.median(np.abs(said - seen)) < 0.03


def test_the_calibration_plot_of_a_wrong_model_shows_the_frequencies():
    graph = bp.Structure("[a][b|a]", states={"a": [0, 1], "b": [0, 1]})
    network = bp.Network(graph, {"a": [0.5, 0.5], "b": [[0.85, 0.15], [0.25, 0.75]]})
    data = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "w": [40, 60, 70, 30]})
    curve = bp.plot.calibration(network, data, "b", weights="w").lines[-1]
    assert curve.get_xydata() == pytest.approx(np.array([[0.15, 0.6], [0.75, 0.3]]))


@pytest.mark.parametrize("rows", [10, 117, 5000])
def test_a_calibration_plot_merges_small_bins_and_loses_no_case(rows):
    risks = np.linspace(0.05, 0.95, 10)
    graph = bp.Structure("[a][b|a]", states={"a": range(10), "b": [0, 1]})
    network = bp.Network(graph, {"a": [0.1] * 10, "b": np.column_stack([1 - risks, risks])})
    data = bp.sample(network, rows, seed=0).astype(int)
    said, seen = bp.plot.calibration(network, data, "b").lines[-1].get_data()
    assert len(said) == {10: 1, 117: 3, 5000: 10}[rows]

    # Each point is a run of neighbouring risks, and the runs cover all rows.
    start = 0
    for point in zip(said, seen, strict=True):
        runs = {stop: data[data["a"].between(start, stop - 1)] for stop in range(10, start, -1)}
        start = next(
            stop
            for stop, run in runs.items()
            if len(run) and np.allclose(point, [risks[run["a"]].mean(), run["b"].mean()])
        )
        assert len(runs[start]) >= min(rows, 25)
    assert start == 10


def test_the_report_shows_a_vanishing_bound_as_about_zero(tmp_path):
    graph = bp.Structure("[a][b|a]", states={"a": [0, 1], "b": [0, 1]})
    model = bp.fit(graph, {"a": [0, 1] * 50, "b": [0, 1] * 50}, prior=bp.priors.Symmetric(0.1))
    lower, upper = (bound[0, 1] for bound in model.posterior("b").interval(0.95))
    assert 0 < lower < 1e-15
    bp.write_report(model, tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert f"<small>≈0–{upper:.3f}</small>" in page
    assert f"{lower:.1e}" not in page


def test_a_small_bound_that_the_data_supports_keeps_its_digits():
    frame = pd.DataFrame({"lower": [2e-7, 1e-19, -3e-9], "upper": [9e-7, 0.02, 0.5]})
    shown = markup.frame_table("", frame)
    assert [x in shown for x in ("2.0e-07", "1.0e-19", "≈0", "-3.0e-09")] == [1, 0, 1, 1]


def test_a_wide_interval_keeps_a_lower_bound_that_is_far_from_zero():
    assert "≈0" not in markup.frame_table("", pd.DataFrame({"lower": [2.0], "upper": [9000.0]}))


def test_judging_takes_unknown_labels_and_weights_alike(asia, cases, tmp_path):
    model, odd = bp.fit(asia, cases), cases.astype(object).assign(w=2)
    odd.loc[:40, "smoke"] = "sometimes"
    gaps, options = odd.mask(odd == "sometimes"), {"weights": "w", "unknown": "gap"}

    def page(data, **options):
        bp.write_report(model, tmp_path / "a.html", data=data, target="dysp", **options)
        return (tmp_path / "a.html").read_text()

    with pytest.warns(bp.BayesNetWarning, match="sometimes"):
        got = page(odd, **options)
    assert got == page(gaps, weights="w") != page(gaps)
    with pytest.raises(bp.DataError, match="sometimes"):
        page(odd)


def test_a_density_takes_a_row_of_a_frame(asia, cases):
    ax = bp.plot.density(bp.fit(asia, cases), "dysp", "yes", cases.loc[0, ["bronc", "either"]])
    assert f"bronc = {cases.loc[0, 'bronc']}" in ax.get_xlabel()


def test_a_discriminative_page_names_its_data_and_warnings(asia, cases, tmp_path):
    cases.to_csv(tmp_path / "clinic.csv", index=False)
    with pytest.warns(bp.ConvergenceWarning):
        model = bp.fit_discriminative(asia, tmp_path / "clinic.csv", "dysp", max_iter=1)
    bp.write_report(model, tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert "clinic.csv" in page
    assert "before it had converged" in page


def test_with_gaps_a_density_is_that_of_the_observed_cases():
    rows = pd.DataFrame({"coin": [0] * 30 + [1] * 10 + [None] * 400, "a": 0})
    model = bp.fit("[coin][a|coin]", rows, prior=bp.priors.Symmetric(1))
    x, height = bp.plot.density(model, "coin", 1).lines[0].get_data()
    variance = np.trapezoid((x - 11 / 42) ** 2 * height, x)
    assert variance == pytest.approx(11 * 31 / 42**2 / 43, rel=0.1)


def test_an_mle_fit_shows_its_estimates_with_confidence_intervals(tmp_path):
    model = bp.fit("[coin]", {"coin": [0, 0, 0, 1]}, method="mle")
    ax = bp.plot.intervals(model, "coin")
    assert ax.get_xlabel() == "Estimate and 95% confidence interval"
    assert ax.lines[0].get_xdata() == [0.75]
    legend = bp.plot.density(model, "coin", 0).get_legend().get_texts()
    assert [text.get_text() for text in legend][1:] == ["95% confidence interval"]
    bp.write_report(model, tmp_path / "a.html")
    assert "95% confidence interval" in (tmp_path / "a.html").read_text()


def test_the_page_of_draws_has_their_quantiles_and_their_mixing(tmp_path):
    draws = bp.sample_posterior("[coin]", {"coin": [0, 0, 0, 1]}, seed=0)
    bp.write_report(draws, tmp_path / "a.html")
    page, ends = (
        (tmp_path / "a.html").read_text(),
        np.quantile(draws["coin"][..., 0], [0.025, 0.975]),
    )
    assert "{:.3f}–{:.3f}".format(*ends) in page
    assert "R-hat" in page.partition("<h2")[0]


def test_a_calibration_plot_does_not_depend_on_the_scale_of_a_surveys_weights(asia):
    rows = bp.sample(asia, 100, seed=0)

    def bars(weights):
        return (
            bp.plot.calibration(asia, rows, "bronc", weights=weights).collections[0].get_segments()
        )

    np.testing.assert_allclose(bars(bp.Survey(np.full(100, 1000))), bars(None))
    np.testing.assert_allclose(bars(np.full(100, 0.01)), bars(None))
    with pytest.warns(bp.BayesNetWarning, match="ignore the survey's clusters"):
        bars(bp.Survey(cluster=np.arange(100) // 5))
