"""An independent reference for networks with Gaussian nodes: one joint normal per configuration."""

import itertools

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal

import bnlearn_params as bp
from tests import oracle


def random_mixed(seed, discrete=3, continuous=4):
    random, base = np.random.default_rng(seed), oracle.random_network(seed, discrete, zeros=False)
    names, edges = [f"x{i}" for i in range(continuous)], list(base.structure.edges)
    entries = {v: base.cpt(v).values for v in base.nodes}
    for i, v in enumerate(names):
        parents = [
            str(u) for u in random.permutation([*base.nodes, *names[:i]])[: random.integers(4)]
        ]
        shape = [len(base.states(u)) for u in parents if u in base.nodes]
        edges += [(u, v) for u in parents]
        entries[v] = {
            "intercept": random.normal(size=shape),
            "coefficients": {u: random.normal(size=shape) for u in parents if u in names},
            "sd": 0.3 + random.random(shape),
        }
    states = {v: base.states(v) for v in base.nodes}
    kinds = dict.fromkeys(names, bp.kinds.Gaussian())
    return bp.Network(
        bp.Structure(edges, nodes=sorted(entries, reverse=True), states=states, kinds=kinds),
        entries,
    )


def components(network, row):
    """Yield, per configuration that fits the row: it, its weight, and each number's mean and
    variance."""
    numbers = [v for v in network.nodes if not network.states(v)]
    discrete = [v for v in network.nodes if network.states(v)]
    known = {v: x for v, x in row.items() if v in network.nodes and not pd.isna(x)}
    seen = [i for i, v in enumerate(numbers) if v in known]
    choices = (
        [network.states(v).index(known[v])] if v in known else range(len(network.states(v)))
        for v in discrete
    )
    for codes in itertools.product(*choices):
        code = dict(zip(discrete, codes, strict=True))
        weight = np.prod(
            [
                network.cpt(v).values[tuple(code[u] for u in (*network.parents(v), v))]
                for v in discrete
            ]
        )
        links, level, noise = np.eye(len(numbers)), np.zeros(len(numbers)), np.zeros(len(numbers))
        for i, v in enumerate(numbers):
            at = tuple(code[u] for u in network.parents(v) if u in code)
            entry = network.cpd(v).parameters
            level[i], noise[i] = np.asarray(entry["intercept"])[at], np.asarray(entry["sd"])[at]
            for u, slope in entry["coefficients"].items():
                links[i, numbers.index(u)] = -np.asarray(slope)[at]
        mean, root = np.linalg.solve(links, level), np.linalg.inv(links) * noise
        covariance, values = root @ root.T, np.array([known[numbers[i]] for i in seen])
        if seen:
            weight *= multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).pdf(values)
            gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
            mean = mean + gain @ (values - mean[seen])
            covariance = covariance - gain @ covariance[seen]
        yield (
            code,
            weight,
            dict(zip(numbers, zip(mean, covariance.diagonal(), strict=True), strict=True)),
        )


def likelihood(network, row):
    return sum(weight for _, weight, _ in components(network, row))


def answer(network, target, row):
    """P(target | the rest of the row), or its mean and variance."""
    codes, weights, moments = zip(*components(network, {**row, target: None}), strict=True)
    weights = np.array(weights) / sum(weights)
    if network.states(target):
        return np.bincount([code[target] for code in codes], weights)
    means, variances = np.array([own[target] for own in moments]).T
    return np.array([weights @ means, weights @ (variances + (means - weights @ means) ** 2)])


def flat(value):
    """Every number of a network, or of a dict of parameters."""
    if isinstance(value, bp.Network):
        value = {v: value.cpd(v).parameters for v in value.nodes}
    return (
        np.concatenate([[], *map(flat, value.values())])
        if isinstance(value, dict)
        else np.ravel(value)
    )
