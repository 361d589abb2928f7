"""A default fit under `Survey` beside R's survey package, on the real surveys that come with it."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from scipy import stats

import bnlearn_params as bp
from benchmarks.tools import NO_R, RSCRIPT, table

GAUSSIAN = bp.kinds.Gaussian()
DESIGNS = {
    "apistrat": bp.Survey("pw", strata="stype"),
    "apiclus1": bp.Survey("pw", cluster="dnum"),
    "apiclus2": bp.Survey("pw", cluster="dnum"),
    "nhanes": bp.Survey("WTMEC2YR", cluster="SDMVPSU", strata="SDMVSTRA"),
}
NHANES_FREEDOM = 31 - 15


def of_query(fit, edges, target, evidence=None, kinds=None):
    model = fit(bp.Structure(edges, nodes=[target], kinds=kinds))
    return bp.credible_interval(model, target, evidence).iloc[-1, :2]


def of_slope(fit, node, kind):
    model = fit(bp.Structure([("meals", node)], kinds={"meals": GAUSSIAN, node: kind}))
    return model.posterior(node).to_frame().iloc[1, :2]


def of_difference(fit):
    """`effect` gives bounds and no standard error, so that is taken back out of their width."""
    found = bp.effect(fit([("RIAGENDR", "HI_CHOL")]), "HI_CHOL", "RIAGENDR").iloc[-1]
    width = found["upper"] - found["lower"]
    return found["difference"], width / 2 / stats.t.ppf(0.975, NHANES_FREEDOM)


def of_prevalence(group, fit):
    """The study in the manual, in which a gap is filled in by age and sex."""
    edges = [("agecat", "RIAGENDR"), ("agecat", "HI_CHOL"), ("RIAGENDR", "HI_CHOL")]
    return of_query(fit, edges, "HI_CHOL", group)


QUESTIONS = {
    "share": lambda fit: of_query(fit, [], "sch.wide"),
    "share in a domain": lambda fit: of_query(
        fit, [("stype", "sch.wide")], "sch.wide", {"stype": "E"}
    ),
    "mean": lambda fit: of_query(fit, [], "api00", kinds={"api00": GAUSSIAN}),
    "slope": lambda fit: of_slope(fit, "api00", GAUSSIAN),
    "logistic slope": lambda fit: of_slope(fit, "awards", bp.kinds.Logistic()),
    "share with gaps": lambda fit: of_query(fit, [], "HI_CHOL"),
    "difference with gaps": of_difference,
    "everyone": partial(of_prevalence, {}),
    "adults": partial(of_prevalence, {"agecat": {"(19,39]", "(39,59]", "(59,Inf]"}}),
    "women over 59": partial(of_prevalence, {"agecat": "(59,Inf]", "RIAGENDR": 2}),
}


def rows(folder):
    for study, question, estimate, error in pd.read_csv(folder / "results.csv").to_numpy():

        def fit(structure, study=study):
            return bp.fit(structure, folder / f"{study}.csv", weights=DESIGNS[study])

        ours, our_error = QUESTIONS[question](fit)
        figures = f"{estimate:.4g} ({error:.3g})", f"{ours:.4g} ({our_error:.3g})"
        yield study, question, *figures, f"{our_error / error:.3f}"


def survey():
    with tempfile.TemporaryDirectory() as folder:
        command = [RSCRIPT, Path(__file__).with_suffix(".R"), folder]
        if not RSCRIPT or subprocess.run(command, capture_output=True).returncode:
            print(f"\nR's survey package is {NO_R}.")
            return
        header = ["Data", "Question", "R survey", "We give", "Ratio of the errors"]
        table("Estimates and standard errors under a design", header, rows(Path(folder)))
