"""How often `compare` marks a row: when the expert is right, and when one row is wrong."""

from functools import partial

import numpy as np

import bnlearn_params as bp
from benchmarks.tools import table
from tests.clinic import admitted, cases_of, clinic, course, marker

TRIALS = 400


def by_expert(expert, truth, size, seed, ess=10, **blanks):
    prior = bp.priors.Expert(expert, ess, per_row=True)
    cases = cases_of(truth, size, seed, **blanks)
    return expert, bp.fit(expert, cases, prior=prior, hidden=blanks.get("hidden", ()))


def by_default(expert, truth, size, seed, **blanks):
    return expert, bp.fit(expert, cases_of(truth, size, seed, **blanks))


def by_update(expert, truth, size, seed, **blanks):
    old = bp.fit(expert, cases_of(expert, size, TRIALS + seed, **blanks))
    return old, bp.update(old, cases_of(truth, size, seed, **blanks))


def by_update_of_expert(expert, truth, size, seed, **blanks):
    _, old = by_expert(expert, expert, size // 10, TRIALS + seed, **blanks)
    return old, bp.update(old, cases_of(truth, size, seed, **blanks))


def by_bdeu(expert, truth, size, seed, **blanks):
    return expert, bp.fit(expert, cases_of(truth, size, seed, **blanks), prior=bp.priors.BDeu(10))


WAYS = {
    "BDeu(10)": by_bdeu,
    "update of a small Expert fit": by_update_of_expert,
    "Expert": by_expert,
    "weak Expert": partial(by_expert, ess=1),
    "default": by_default,
    "update": by_update,
}


def share_marked(way, expert, truth, size, blanks, node=None):
    frames = (bp.compare(*WAYS[way](expert, truth, size, k, **blanks)) for k in range(TRIALS))
    marked = (set(frame["node"][frame["contradicted"]]) for frame in frames)
    return f"{np.mean([node in nodes if node else bool(nodes) for nodes in marked]):.3f}"


def experts():
    asia, alarm, gaps = bp.example("asia"), bp.example("alarm"), {"gaps": 0.3}
    tables = {node: asia.cpd(node) for node in asia.nodes}
    smokers = bp.Network(asia, tables | {"lung": [[0.2, 0.8], [0.01, 0.99]]}), "lung"
    spread, slope = (
        (clinic(marker=marker(sd=(1.3, 2))), "marker"),
        (clinic(admitted=admitted(-6, 0.1)), "admitted"),
    )
    studies = [
        ("Asia", asia, "Expert", 30, {}, None),
        ("Asia", asia, "Expert", 500, {}, smokers),
        ("Asia", asia, "update", 500, {}, smokers),
        ("Asia, 30% gaps", asia, "Expert", 500, gaps, smokers),
        ("Asia, 30% gaps", asia, "default", 500, gaps, smokers),
        ("Asia, 30% gaps", asia, "update", 500, gaps, smokers),
        ("Asia, 50% gaps", asia, "weak Expert", 300, {"gaps": 0.5}, None),
        ("Asia, 30% gaps", asia, "BDeu(10)", 500, gaps, smokers),
        ("Asia", asia, "update of a small Expert fit", 1000, {}, None),
        ("Asia, 50% gaps", asia, "default", 300, {"gaps": 0.5}, None),
        ("Alarm", alarm, "Expert", 2000, {}, None),
        ("Alarm, 30% gaps", alarm, "Expert", 500, gaps, None),
        ("Every kind", clinic(), "Expert", 500, {}, slope),
        ("Every kind", clinic(), "default", 30, {}, None),
        ("Every kind", clinic(), "default", 500, {}, spread),
        ("Every kind", clinic(), "update", 500, {}, spread),
        ("Every kind, 30% gaps", clinic(), "Expert", 500, gaps, spread),
        ("Sequences of 10 steps, a hidden node", course(), "Expert", 50, {"hidden": ["ill"]}, None),
    ]
    rows = (
        [
            *(name, way, size, share_marked(way, expert, expert, size, blanks)),
            share_marked(way, expert, wrong[0], size, blanks, wrong[1]) if wrong else "",
        ]
        for name, expert, way, size, blanks, wrong in studies
    )
    header = ["Model", "Fit", "Cases", "Any mark, if it is right", "The wrong node is marked"]
    table(f"Marks of `compare`, as a share of {TRIALS} samples", header, rows)
