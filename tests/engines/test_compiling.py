"""A job gives the same bits compiled or not, and small jobs never wait for the compiler."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import bnlearn_params as bp
from bnlearn_params import jit
from bnlearn_params.inference import one_case
from bnlearn_params.nodes.table.hierarchical.sweep_kernels import sweep
from tests import mixed, oracle
from tests.time.test_inference import gappy, long, random_dynamic

ROOT = Path(__file__).parents[2]
BRIEF = bp.EMOptions(tol=1e-3)


def both_ways(job):
    results = []
    for compiled in (False, True):
        jit.force(compiled)
        try:
            results.append([np.asarray(part).tolist() for part in job()])
        finally:
            jit.force(None)
    return results


@settings(max_examples=12)
@given(seed=oracle.seeds)
def test_tables_give_the_same_bits(engine, seed):
    def job():
        network = oracle.random_network(seed, 6)
        complete = bp.sample(network, 40, seed=seed)
        data, evidence = oracle.mixed_gaps(complete, seed), complete.iloc[0, :2]
        yield complete
        yield from bp.count(network, complete).values()
        yield from bp.count(network, data, weights=np.arange(40) / 7).values()
        yield bp.log_likelihood(network, complete)
        yield bp.log_likelihood(network, data)
        yield bp.predict_proba(network, data, "n0")
        yield bp.impute(network, data)
        yield bp.sample(network, 20, evidence=evidence, seed=seed)
        yield mixed.flat(bp.fit(network, data, em=BRIEF))

    uncompiled, compiled = both_ways(job)
    assert uncompiled == compiled


@pytest.mark.parametrize("size", [1, 2, 7, 16])
def test_a_sweep_inverts_and_solves_with_the_same_bits(size):
    random = np.random.default_rng(size)
    roots, targets = random.normal(size=(3, 5, size, size + 2)), random.normal(size=(3, 5, size))
    matrices = roots @ roots.swapaxes(2, 3)

    def job():
        arrays = [np.moveaxis(x, 1, -1).copy() for x in (matrices, targets)]
        sweep(*arrays)
        return [np.moveaxis(x, -1, 1) for x in arrays]

    uncompiled, compiled = both_ways(job)
    assert uncompiled == compiled
    want = np.linalg.inv(matrices), np.linalg.solve(matrices, targets[..., None])[..., 0]
    for got, own in zip(compiled, want, strict=True):
        np.testing.assert_allclose(got, own, atol=1e-9)


@given(seed=oracle.seeds)
def test_single_row_queries_give_the_same_bits(seed):
    """One network takes them all, so that each finds what the last has left in the workspace."""
    network, random = oracle.random_network(seed, 8), np.random.default_rng(seed)
    targets = [random.permutation(network.nodes)[: 1 + k % 3].tolist() for k in range(7)]
    # The targets and the evidence change in turns.
    questions = [
        (targets[(k + 1) // 2], oracle.random_evidence(network, k // 2)) for k in range(12)
    ]

    def job():
        for k, (targets, evidence) in enumerate(questions):
            for _ in range(1 + k % 2):
                try:
                    yield bp.query(network, targets, evidence)
                except bp.ImpossibleEvidenceError:
                    yield "impossible"

    uncompiled, compiled = both_ways(job)
    assert uncompiled == compiled


def test_a_single_row_query_takes_one_call_and_keeps_to_the_limit(monkeypatch):
    alarm = bp.example("alarm")
    want = bp.query(alarm, "BP", {"HR": "LOW"})
    monkeypatch.setattr(jit, "_forced", True)
    with monkeypatch.context() as patch:
        patch.delattr(one_case, "_solved")
        assert bp.query(alarm, "BP", {"HR": "LOW"}).equals(want)
    monkeypatch.setattr(bp.settings, "tree_cells", 20)
    with pytest.raises(bp.TooLargeError):
        bp.query(alarm, "BP", {"HR": "LOW"})


@pytest.mark.parametrize(("rows", "most_states"), [(63, 4), (5000, 4), (30_000, 200)])
def test_samples_of_any_size_give_the_same_bits(rows, most_states):
    network = oracle.random_network(3, 5, most_states=most_states)
    assert max(len(network.states(v)) for v in network.nodes) == most_states
    uncompiled, compiled = both_ways(lambda: [bp.sample(network, rows, seed=0)])
    assert uncompiled == compiled


@pytest.mark.parametrize("sizes", [(2, 0), (0, 2), (1, 1)])
def test_sequences_give_the_same_bits(sizes):
    def job():
        network = random_dynamic(1, *sizes)
        data = long(gappy(network, 8, 5, 0, 0.2))
        return bp.impute(network, data), mixed.flat(bp.fit(network, data, em=BRIEF))

    uncompiled, compiled = both_ways(job)
    assert uncompiled == compiled


def test_a_first_job_and_the_help_import_no_compiler(tmp_path, monkeypatch):
    script = """
import sys, bnlearn_params as bp, bnlearn_params.cli
bnlearn_params.cli.main(["--help"])
model = bp.fit(bp.load("structures/asia.bif"), "datasets/asia.csv")
bp.credible_interval(model, "lung", {"xray": "yes"})
sys.exit("numba" in sys.modules)
"""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True).returncode
        == 0
    )


def test_many_small_calls_move_to_the_kernels():
    family = jit.KernelFamily("example", compile_seconds=1)
    assert not family.pays(0.001)
    family.spent = 1.0
    assert family.pays(0.001)


AFTER_COMPILING = """
import pickle, pkgutil, sys, importlib, warnings
import bnlearn_params as bp
from bnlearn_params import jit
from bnlearn_params.cli import main
from tests import oracle
from tests.time.test_inference import gappy, long, random_dynamic

assert main(["compile-kernels"]) == 0
for module in pkgutil.walk_packages(bp.engines.__path__, "bnlearn_params.engines."):
    importlib.import_module(module.name)
before = jit.loaded_kernels()
assert len(before) > 30 and all(before.values()), before

warnings.simplefilter("ignore")
brief = bp.EMOptions(max_iter=3)
for network in bp.example("alarm"), oracle.random_network(3, 5, most_states=200):
    network = pickle.loads(pickle.dumps(network))  # which leaves its arrays read-only
    rows = bp.sample(network, 300, seed=0)
    data, (target, seen) = oracle.blanked(rows, 0.3), network.nodes[:2]
    bp.log_likelihood(network, rows), bp.log_likelihood(network, data), bp.impute(network, data)
    bp.marginals(network), bp.sample(network, 5, evidence={seen: rows[seen][0]})
    bp.query(network, target, {seen: rows[seen][0]})
model = bp.fit(bp.example("asia"), "datasets/asia_gaps.csv")
bp.effect(model, "dysp", "smoke"), bp.credible_interval(model, "lung")
for sizes in (2, 0), (0, 2), (1, 1):
    network = random_dynamic(1, *sizes)
    data = long(gappy(network, 8, 5, 0, 0.2))
    bp.impute(bp.fit(network, data, em=brief), data)
assert jit.loaded_kernels() == before, set(jit.loaded_kernels().items()) - set(before.items())
"""


def test_after_compile_kernels_no_job_compiles():
    """A new process has loaded nothing else. `KERNELS=1 pytest` asks the same of every test."""
    done = subprocess.run([sys.executable, "-c", AFTER_COMPILING], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_compile_kernels_respects_a_disabled_compiler(monkeypatch):
    monkeypatch.setattr(jit, "_is_disabled", lambda: True)
    monkeypatch.setattr(jit, "_families", [family := jit.KernelFamily("example", 1)])
    before = jit.loaded_kernels()
    bp.compile_kernels()
    assert not family.is_on
    assert jit.loaded_kernels() == before


@pytest.mark.parametrize("case", ["complete", "other order", "a gap"])
def test_many_weighted_rows_are_counted_as_one_by_one(alarm, case):
    """Complete ones go into joint tables, whose margins are the counts."""
    rows = bp.sample(alarm, 60_000, seed=0)
    if case == "other order":
        rows["HR"] = rows["HR"].cat.reorder_categories(alarm.states("HR")[::-1])
    if case == "a gap":
        rows.loc[7, "HR"] = None
    weights = np.random.default_rng(0).exponential(size=len(rows))
    uncompiled, compiled = both_ways(lambda: bp.count(alarm, rows, weights=weights).values())
    assert uncompiled == compiled
    for node, counts in zip(alarm.nodes, compiled, strict=True):
        family = [*alarm.parents(node), node]
        codes = [rows[v].cat.set_categories(alarm.states(v)).cat.codes for v in family]
        is_seen, want = np.min(codes, axis=0) >= 0, np.zeros(np.shape(counts))
        np.add.at(want, tuple(x[is_seen] for x in codes), weights[is_seen])
        np.testing.assert_allclose(counts, want, rtol=1e-11)
