"""Counts drawn down a circuit, against the moments of completing each case by enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnlearn_params as bp
from bnlearn_params import jit
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.components.solver import ComponentSolver
from bnlearn_params.engines.factor_graph import FactorGraph, Values
from bnlearn_params.engines.junction_tree.solver import JunctionTreeSolver, plan_for
from bnlearn_params.engines.sampling.circuit import Circuit, circuit_for
from bnlearn_params.engines.solver import Task
from bnlearn_params.learning import gibbs
from bnlearn_params.model.draws import chains_of
from tests.oracle import blanked
from tests.standard import standard

GRAPH = FactorGraph([2, 3, 1, 5, 2], [(0,), (0, 1), (1, 2), (0, 2, 3), (3, 1, 4)])
STATES = np.array(list(itertools.product(*map(range, GRAPH.cards))))
TAKEN = np.zeros((len(STATES), GRAPH.size))
"""Marks the cells that each joint state takes."""
for v, scope in enumerate(GRAPH.scope_of):
    own = GRAPH.offsets[v] + np.ravel_multi_index(STATES[:, scope].T, GRAPH.shapes[v])
    TAKEN[np.arange(len(STATES)), own] = 1


def problem(seed):
    """Return cells, of which some are 0, and the codes and weights of possible rows."""
    random = np.random.default_rng(seed)
    cells = random.uniform(0.2, 1, GRAPH.size) * (random.random(GRAPH.size) > 0.1)
    cells[:2] = 0.5
    possible = STATES[(TAKEN @ (cells == 0)) == 0]
    codes = possible[random.integers(len(possible), size=30)].T.astype(np.int8, order="C")
    codes[random.random(codes.shape) < 0.5] = -1
    return cells, codes, random.integers(1, 200, 30).astype(float)


def solver_of(engine, codes):
    task = Task(GRAPH.all_but(), gradients=True, settled=True)
    if engine == "components":
        return ComponentSolver(GRAPH, Rows(codes), task)
    plan = plan_for(GRAPH, GRAPH.roles(Rows(codes)), task, 30)
    return JunctionTreeSolver(GRAPH, plan, task, codes[plan.columns], {})


def exact_moments(cells, codes, weights):
    joint, mean, covariance = np.where(TAKEN, cells, 1).prod(1), 0, 0
    for row, weight in zip(codes.T, weights, strict=True):
        p = joint * ((row == STATES) | (row < 0)).all(1)
        own = p @ TAKEN / p.sum()
        mean += weight * own
        covariance += weight * ((TAKEN.T * p / p.sum()) @ TAKEN - np.outer(own, own))
    return mean, covariance


@pytest.mark.parametrize(("seed", "scale"), [(0, 1), (1, 1), (2, 1e9)])
@pytest.mark.parametrize("kind", ["tree", "components"])
def test_counts_have_the_mean_and_covariance_of_single_completions(kind, seed, scale):
    cells, codes, weights = problem(seed)
    solver, weights, count = solver_of(kind, codes), weights * scale, 4000
    circuit = circuit_for(GRAPH, [(solver.discrete_rows(), weights)], 10**6)
    # Tiny cells would underflow in any product.
    drawn = circuit.drawn_counts(np.tile(cells * 1e-200, (count, 1)), np.random.default_rng(0))
    drawn += solver.observed_counts(weights)
    assert not drawn[:, cells == 0].any()
    assert (drawn[:, :2].sum(1) == weights.sum()).all()

    mean, covariance = exact_moments(cells, codes, weights)
    variances, axes = np.linalg.eigh(covariance)
    moves = variances > 1e-9 * variances.max()
    white = (drawn - mean) @ axes[:, moves] / np.sqrt(variances[moves])
    assert np.abs(white.mean(0)).max() < 4.5 / np.sqrt(count)
    assert np.abs(np.cov(white.T) - np.eye(moves.sum())).max() < 7 / np.sqrt(count)
    assert np.abs((drawn - mean) @ axes[:, ~moves]).max() < 1e-6 * scale


def test_an_impossible_row_has_no_counts_and_a_large_circuit_is_given_up():
    cells, codes, weights = problem(0)
    parts = [(solver_of("tree", codes).discrete_rows(), weights)]
    cells[GRAPH.offsets[4] :] = 0
    assert (
        circuit_for(GRAPH, parts, 10**6).drawn_counts(cells[None], np.random.default_rng(0)) is None
    )
    assert circuit_for(GRAPH, parts, 100) is None


def test_a_billion_cases_are_sampled_from_their_exact_posterior():
    """With gaps only in the child, the posterior is the Dirichlet of the available counts."""
    rows = pd.DataFrame({"a": [0, 0, 1, 1, 0, 1], "b": [0, 1, 0, 1, None, None]}, dtype="Int64")
    weights = np.array([3, 1, 2, 2, 1, 1]) * 1e8
    prior = bp.priors.Symmetric(1)
    draws = bp.sample_posterior("[a][b|a]", rows, prior=prior, weights=weights, seed=0, chains=9)
    thinned = draws["b"][:, ::10, 0, 0].ravel()
    assert stats.kstest(thinned, stats.beta(3e8 + 1, 1e8 + 1).cdf).pvalue > 1e-3


def noisy_or():
    graph = bp.Structure("[a][b][y|a:b]", kinds={"y": bp.kinds.NoisyMax(0)})
    random = np.random.default_rng(0)
    a, b, leak = random.random((3, 600)) < [[0.4], [0.5], [0.1]]
    y = (a & (random.random(600) < 0.7)) | (b & (random.random(600) < 0.4)) | leak
    return graph, pd.DataFrame({"a": a, "b": b, "y": y}).astype(int).astype("category")


def asia():
    return standard("asia"), bp.sample(standard("asia"), 2000, seed=0)


@pytest.mark.parametrize(("study", "draws"), [(asia, 400), (noisy_or, 1000)])
def test_chains_agree_with_those_that_complete_each_case(study, draws, monkeypatch):
    (graph, data), passes, drawn_counts = study(), [], Circuit.drawn_counts
    monkeypatch.setattr(Circuit, "drawn_counts", lambda *x: passes.append(1) or drawn_counts(*x))
    options = {"prior": bp.priors.Symmetric(1), "draws": draws, "chains": 2, "seed": 0}

    def thetas():
        return chains_of(bp.sample_posterior(graph, blanked(data, 0.1), **options)).flat

    at_once = thetas()
    monkeypatch.setattr(gibbs, "_LEAST_REPEATS", np.inf)
    singly = thetas()
    assert len(passes) == 1.5 * draws
    assert (np.abs(at_once.mean(0) - singly.mean(0)) <= 0.4 * singly.std(0) + 1e-12).all()
    assert np.median(at_once.std(0) + 1e-12) == pytest.approx(np.median(singly.std(0)), rel=0.15)


def test_the_draws_are_the_same_compiled_or_not():
    graph, data = asia()
    found = []
    try:
        for compiled in (False, True):
            jit.force(compiled)
            found.append(bp.sample_posterior(graph, blanked(data, 0.1), draws=150, seed=0)["lung"])
    finally:
        jit.force(None)
    assert np.array_equal(*found)


@pytest.mark.parametrize("seed", range(3))
def test_restricted_components_give_the_same_change_in_counts(seed):
    cells, codes, weights = problem(seed)
    solver, sizes = solver_of("components", codes[:, :12].copy()), []
    whole = solver.expectation(Values(cells), weights[:12]).counts
    for v, shape in enumerate(GRAPH.shapes):
        for row in range(np.prod(shape[:-1], dtype=int)):
            moved = cells.copy()
            GRAPH.factor(moved, v).reshape(-1, shape[-1])[row] *= np.arange(2, shape[-1] + 2)
            want, got = solver.expectation(Values(moved), weights[:12]).counts - whole, 0
            if found := solver.restricted(v, row):
                part, chosen = found
                new, old = (
                    part.expectation(Values(x), weights[:12][chosen]) for x in (moved, cells)
                )
                got = new.counts - old.counts
                sizes.append(old.counts.sum())
            assert want == pytest.approx(got, abs=1e-9)
    assert np.median(sizes) < whole.sum()
