"""The one table of how often each sort of 95% interval holds the truth, and how wide it is.

TRIALS and SEED in the environment change the run. The published one has the defaults, and takes
over an hour.
"""

import os
import warnings
from functools import partial

import numpy as np

import bnlearn_params as bp
from benchmarks import designs
from benchmarks.tools import table
from bnlearn_params.model.network import joint_of
from tests.oracle import blanked
from tests.standard import standard

TRIALS = int(os.environ.get("TRIALS", "200"))
"""A coverage near 95% is then known to within ±3%, at two standard errors."""
SEED = int(os.environ.get("SEED", "2027"))
SORTS = "A probability or a mean", "The parameters of y", "An effect", "A new case"


def scored(bounds, truth):
    """Return the share of some intervals that hold their truth, and their mean width."""
    lower, upper = np.asarray(bounds["lower"]), np.asarray(bounds["upper"])
    return np.mean((lower <= truth) & (truth <= upper)), np.mean(upper - lower)


class Questions:
    """What each model of one truth is asked, with the true answers."""

    def __init__(self, truth, over_time):
        self.truth, self.over_time = truth, over_time
        self.y, self.t = (("y", 2), ("t", 2)) if over_time else "yt"
        self.given = {("age", 2) if over_time else "age": 0.5} if "age" in truth.nodes else {}
        self.is_number = not truth.states("y")
        plain = bp.unroll(truth, 3) if over_time else truth
        answer = bp.query(plain, self.y, self.given | {self.t: 1})
        self.answer = answer.mean() if self.is_number else answer[1]
        self.effect = bp.effect(plain, self.y, self.t, self.given)["difference"].iloc[-1]
        joint = joint_of(truth)
        self.parameters = joint.theta[joint.assembly.part(joint.graph.position("y"))]

    def scores(self, model, random):
        """Yield the coverage and the width of each of the `SORTS`, or NaN where there is none."""
        answer = bp.credible_interval(model, self.y, self.given | {self.t: 1})
        yield scored(answer.iloc[-1], self.answer)
        if getattr(model, "method", "bayes") == "mle":
            yield np.nan, np.nan
        else:
            summary = model.posterior("y").to_frame()
            varies = summary["std"].to_numpy() > 1e-12
            yield scored(summary[varies], self.parameters[varies])
        yield scored(bp.effect(model, self.y, self.t, self.given).iloc[-1], self.effect)
        yield self.new_cases(model, random) if self.is_number else (np.nan, np.nan)

    def new_cases(self, model, random):
        rows = bp.sample(self.truth, 20, steps=3 if self.over_time else None, seed=random)
        known = rows.drop(columns=["x", "z"] if "m1" in rows else "z")
        known = bp.Sequences(known, id="id", time="time") if self.over_time else known
        return scored(bp.predict_interval(model, known, "y"), rows["y"].to_numpy())


def row(kind, data, trial, trials=TRIALS):
    """Run a trial again and again. It yields a coverage and a width for each of some `SORTS`."""
    results, warned = [], 0
    for random in np.random.default_rng(SEED).spawn(trials):
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always", bp.BayesNetWarning)
            warnings.filterwarnings("ignore", ".*could confound it")  # a hidden x always draws it
            results.append(list(trial(random)))
        warned += any(issubclass(own.category, bp.BayesNetWarning) for own in heard)
    return [kind, data, trials, *cells(np.mean(results, axis=0)), f"{warned / trials:.0%}"]


def cells(scores):
    texts = ["" if np.isnan(hits) else f"{100 * hits:.1f} ({width:.2g})" for hits, width in scores]
    return texts + [""] * (len(SORTS) - len(texts))


def crossed_rows(outcomes=designs.OUTCOMES, names=designs.DESIGNS):
    for outcome in outcomes:
        for name in names:
            learn, is_hidden, over_time = designs.DESIGNS[name]
            questions = Questions(designs.truth_of(outcome, is_hidden, over_time), over_time)

            def trial(random, questions=questions, learn=learn):
                return questions.scores(learn(questions.truth, random), random)

            is_slow = "age" in questions.truth.nodes or "Gibbs" in name
            yield row(outcome, name, trial, TRIALS // 2 if is_slow else TRIALS)


def network_trial(network, gaps, answers, random):
    """Ask 20 random queries with two findings, and score the answers that lie in a range."""
    rows, results = bp.sample(network, 1020, seed=random), []
    model = bp.fit(network.structure, blanked(rows[:1000], gaps, seed=random))
    for case in rows[1000:].to_dict("records"):
        target, *others = random.permutation(network.nodes)[:3].tolist()
        evidence = {v: case[v] for v in others}
        truth, bounds = (
            bp.query(network, target, evidence),
            bp.credible_interval(model, target, evidence),
        )
        results += [scored(bounds.loc[x], truth[x]) for x in truth.index[truth.between(*answers)]]
    yield np.mean(results, axis=0)


def network_rows():
    common, rare = (0.02, 0.5), (1e-6, 0.02)
    for name, gaps, answers, trials in [
        ("asia", 0.5, common, TRIALS // 2),
        ("alarm", 0.2, common, TRIALS // 4),
        ("alarm", 0.5, common, TRIALS // 4),
        ("alarm", 0.5, rare, TRIALS // 4),
        ("hailfinder", 0.2, common, TRIALS // 10),
    ]:
        kind = name.capitalize() + (", answers under 2%" if answers is rare else "")
        trial = partial(network_trial, standard(name), gaps, answers)
        yield row(kind, f"1,000 rows, {gaps:.0%} gaps", trial, trials)


def sparse_trial(study, gaps, random):
    graph, data, truth = study(random)
    model = bp.fit(graph, blanked(data, gaps, seed=random) if gaps else data)
    return (np.nan, np.nan), (np.nan, np.nan), scored(bp.effect(model, "y", "t").iloc[-1], truth)


def sparse_rows():
    for name, study in designs.SPARSE_STUDIES.items():
        yield row("Sparse table", name, partial(sparse_trial, study, 0))
        yield row(
            "Sparse table", "The same, 10% gaps", partial(sparse_trial, study, 0.1), TRIALS // 2
        )


def all_rows():
    from benchmarks.imputation import imputation_rows

    yield from crossed_rows()
    yield from network_rows()
    yield from sparse_rows()
    for name, *scores in imputation_rows(TRIALS):
        yield ["Imputation", name, TRIALS, *cells([scores]), ""]


def coverage():
    title = "Coverage of 95% intervals, in percent, and their mean width"
    table(title, ["Kind", "Data", "Trials", *SORTS, "Warned"], all_rows())
