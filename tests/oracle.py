"""An independent reference: every answer by enumerating the joint, through the public API only."""

import itertools

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import bnlearn_params as bp


def random_network(seed, nodes=5, zeros=True, most_states=4):
    """Unequal cardinalities, one-state nodes, shuffled parents, zeros and disconnected parts."""
    random = np.random.default_rng(seed)
    names = [f"n{i}" for i in random.permutation(nodes)]
    cards = random.choice([1, 2, 2, 3, most_states], nodes)
    states = {
        v: [f"s{i}" for i in random.permutation(r)] for v, r in zip(names, cards, strict=True)
    }
    edges = [
        (names[j], child)
        for i, child in enumerate(names)
        for j in random.permutation(i)[: random.integers(0, 4)]
    ]
    structure = bp.Structure(edges, nodes=sorted(names), states=states)
    tables = {}
    for v in names:
        shape = [len(states[u]) for u in (*structure.parents(v), v)]
        table = random.random(shape) + 0.02
        if zeros and random.random() < 0.5:
            table *= (random.random(shape) < 0.7) | (table == table.max(-1, keepdims=True))
        tables[v] = table / table.sum(-1, keepdims=True)
    return bp.Network(structure, tables)


seeds = st.integers(0, 2**32 - 1)


def networks(zeros=True):
    return st.builds(random_network, seeds, st.integers(1, 7), st.just(zeros))


def shuffled(network, seed=0):
    """The same distribution, with nodes, parents and states in another order."""
    random = np.random.default_rng(seed)

    def mixed(items):
        return [items[i] for i in random.permutation(len(items))]

    states = {v: mixed(network.states(v)) for v in network.nodes}
    structure = bp.Structure(
        mixed(network.structure.edges), nodes=mixed(network.nodes), states=states
    )
    return bp.Network(structure, {v: table_like(network, structure, v) for v in network.nodes})


def table_like(network, structure, node, values=None):
    """One of the network's arrays, with the axes and the states' order of another structure."""
    old, new = [*network.parents(node), node], [*structure.parents(node), node]
    values = network.cpt(node).values if values is None else values
    values = values.transpose([old.index(v) for v in new])
    return values[np.ix_(*[[network.states(v).index(s) for s in structure.states(v)] for v in new])]


def joint(network):
    """P(every node), with one axis per node in node order."""
    nodes = list(network.nodes)
    families = [[nodes.index(u) for u in (*network.parents(v), v)] for v in nodes]
    tables = [network.cpt(v).values for v in nodes]
    result = np.ones([len(network.states(v)) for v in nodes])
    for case in itertools.product(*map(range, result.shape)):
        for table, family in zip(tables, families, strict=True):
            result[case] *= table[tuple(case[u] for u in family)]
    return result


def weighted(network, evidence, table=None):
    """The joint times the evidence's likelihoods, not normalised. Gaps are ignored."""
    result = joint(network) if table is None else table
    for axis, node in enumerate(network.nodes):
        value = evidence.get(node)
        if not isinstance(value, set | dict):
            if pd.isna(value):
                continue
            value = {value}
        weights = value if isinstance(value, dict) else dict.fromkeys(value, 1.0)
        vector = np.array([weights.get(state, 0.0) for state in network.states(node)])
        result = result * vector.reshape([-1 if k == axis else 1 for k in range(result.ndim)])
    return result


def margin(network, table, nodes):
    return np.einsum(table, range(table.ndim), [network.nodes.index(v) for v in nodes])


def expected_counts(network, frame, weights=None):
    table = joint(network)
    weights = np.ones(len(frame)) if weights is None else weights
    total = np.zeros_like(table)
    for row, weight in zip(frame.to_dict("records"), weights, strict=True):
        given = weighted(network, row, table)
        total += weight * given / given.sum()
    return {v: margin(network, total, [*network.parents(v), v]) for v in network.nodes}


def random_evidence(network, seed):
    random = np.random.default_rng(seed)
    evidence = {}
    for node in network.nodes:
        states = network.states(node)
        picks = [states[i] for i in random.integers(len(states), size=2)]
        kinds = [picks[0], picks[1], set(picks), {state: 3 * random.random() for state in picks}]
        if random.random() < 0.4:
            evidence[node] = kinds[random.integers(4)]
    return evidence


def blanked(frame, share=0.3, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def mixed_gaps(frame, seed):
    """Some columns complete, some with gaps, some with nothing but gaps."""
    random = np.random.default_rng(seed)
    return frame.mask(random.random(frame.shape) < random.choice([0, 0.3, 0.3, 1], frame.shape[1]))


def assert_same_tables(got, want, atol=1e-12):
    assert set(got.nodes) == set(want.nodes)
    for node in want.nodes:
        assert got.states(node) == want.states(node)
        assert got.parents(node) == want.parents(node)
        np.testing.assert_allclose(got.cpt(node).values, want.cpt(node).values, rtol=0, atol=atol)
