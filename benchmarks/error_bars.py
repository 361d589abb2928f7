"""What error bars cost, each beside the answer without them; and Gibbs sampling beside JAGS."""

from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bnlearn_params as bp
from benchmarks import jags
from benchmarks.gaps import K2, per_iteration
from benchmarks.tools import NO_R, duration, in_turns, number, ratio, table, timed
from tests.oracle import blanked
from tests.standard import standard

ROWS = 5000
CHAINS, DRAWS = 4, 1000


def with_gaps(name):
    network = standard(name)
    return network, blanked(bp.sample(network, ROWS, seed=0), 0.2)


def em_pass(network, data):
    return per_iteration(network, data, many=15) * len(data)


def first_and_later(fit, ask):
    """Return the times of a question to a new fit, and to one that has been asked before."""
    models = [fit() for _ in range(4)]
    first = min(timed(partial(ask, model), 1, warm=False)[0] for model in models)
    return first, timed(partial(ask, models[0]), 3)[0]


def interval_rows():
    alarm, data = with_gaps("alarm")
    fit = partial(bp.fit, alarm, data)

    def ask(model):
        return bp.credible_interval(model, "HYPOVOLEMIA", {"BP": "LOW", "CVP": "HIGH"})

    fitting, (first, later), unit = (
        timed(fit, 3)[0],
        first_and_later(fit, ask),
        em_pass(alarm, data),
    )
    yield "Alarm with gaps: a default fit and one interval", fitting + first, "an EM pass", unit
    yield "the fit alone", fitting, "an EM pass", unit
    yield "a later interval", later, "an EM pass", unit


def gibbs_rows():
    """Warm-up and diagnostics are in the cost of a kept draw."""
    asia, data = with_gaps("asia")
    sampling = timed(partial(bp.sample_posterior, asia, data, seed=0), 3)[0]
    job = f"A kept Gibbs draw on Asia, {ROWS:,} rows with 20% gaps"
    yield job, sampling / (CHAINS * DRAWS), "an EM pass", em_pass(asia, data)


def effect_rows():
    random, causes = np.random.default_rng(0), list("abcdef")
    data = pd.DataFrame(random.integers(2, size=(ROWS, 6)), columns=causes)
    data["y"] = (random.logistic(size=ROWS) < data @ np.linspace(1, -1, 6)).astype(int)
    structure = bp.Structure([(v, "y") for v in causes], kinds={"y": bp.kinds.Logistic()})
    fit = partial(bp.fit, structure, data)
    first, later = first_and_later(fit, lambda model: bp.effect(model, "a", "y"))
    model = fit()
    unit = timed(lambda: [bp.query(bp.do(model, {"a": state}), "y") for state in (0, 1)])[0]
    arms = [bp.do(model, {"a": state}) for state in (0, 1)]
    bare = timed(lambda: [bp.query(arm, "y") for arm in arms])[0]
    yield "`effect` on a logistic outcome with six causes", first, "its two queries", unit
    yield "a later call", later, "its two queries", unit
    yield "the first call", first, "those, with `do` done beforehand", bare


def forecast_rows():
    random, steps = np.random.default_rng(0), 10_000
    states = (random.integers(3, size=steps) * (random.random(steps) < 0.1)).cumsum() % 3
    data = bp.Sequences(pd.DataFrame({"y": random.normal(3 * states)}))
    edges, kinds = [(bp.previous("h"), "h"), ("h", "y")], {"y": bp.kinds.Gaussian()}
    fit = partial(bp.fit, bp.Structure(edges, states={"h": range(3)}, kinds=kinds), data)
    model = fit(hidden=["h"])
    ask = partial(bp.predict_interval, model, data, "y")
    first = timed(ask, 1, warm=False)[0]
    later, unit = in_turns(ask, partial(bp.predict, model, data, "y"))
    yield f"`predict_interval` on a Bayes HMM of {steps:,} rows", first, "`predict`", unit
    yield "a later call", later, "`predict`", unit


def least_ess(draws):
    return array_stats.ess(np.moveaxis(draws, -1, 0), chain_axis=-2, draw_axis=-1).min()


def sampler_rows():
    """JAGS's time leaves out starting R and compiling the model. Ours is the whole call."""
    asia, data = with_gaps("asia")
    seconds, drawn = timed(partial(bp.sample_posterior, asia, data, prior=K2, seed=0), 3)
    ours = np.concatenate([drawn[v][..., 1].reshape(CHAINS, DRAWS, -1) for v in asia.nodes], -1)
    rate = least_ess(ours) / seconds
    yield ["`sample_posterior`", duration(seconds / CHAINS / DRAWS), number(rate), ""]
    codes = np.column_stack([data[v].cat.codes for v in asia.nodes]).astype(int)
    forms = {"gaps as nodes": jags.augmented, "gaps summed out": jags.marginalised}
    for name, form in forms.items():
        if not jags.has_jags():
            yield [f"JAGS, {name}", NO_R, "", ""]
            continue
        seconds, theirs = jags.run_jags(*form(asia, codes), chains=2, draws=500)
        ess, sds = least_ess(theirs), ours.std((0, 1))
        error = np.sqrt(1 / ess + 1 / least_ess(ours))
        assert (np.abs(theirs.mean((0, 1)) - ours.mean((0, 1))) < 4 * error * sds).all()
        assert np.allclose(theirs.std((0, 1)), sds, rtol=5 * error, atol=0)
        times = duration(seconds / 1000), number(ess / seconds)
        yield [f"JAGS, {name}", *times, ratio(rate, ess / seconds)]


def costs():
    groups = interval_rows(), gibbs_rows(), effect_rows(), forecast_rows()
    table(
        "What error bars cost",
        ["Job", "Time", "Beside", "Its time", "Ratio"],
        (
            [job, duration(time), beside, duration(unit), f"{number(time / unit)}×"]
            for group in groups
            for job, time, beside, unit in group
        ),
    )
    table(
        f"Sampling the posterior of Asia, {ROWS:,} rows with 20% gaps",
        ["Sampler", "A kept draw", "Effective draws a second, worst parameter", "Ratio"],
        sampler_rows(),
    )
