import itertools

import numpy as np
import pytest
from hypothesis import given

import bnlearn_params as bp
from tests import mixed, oracle


def random_noisy(seed):
    random = np.random.default_rng(seed)
    states = {
        v: [f"s{i}" for i in range(random.integers(2, 4))]
        for v in [*"abc"[: random.integers(4)], "y"]
    }
    absent = {
        v: str(random.choice([own[0], own[-1]] if v == "y" else own)) for v, own in states.items()
    }
    off, links = 1.0 * np.equal(states["y"], absent["y"]), {}
    for v in list(states)[:-1]:
        links[v] = random.dirichlet(1 + 2 * off, len(states[v]))
        links[v][states[v].index(absent[v])] = off
    graph = bp.Structure(
        [(v, "y") for v in links],
        nodes=states,
        states=states,
        kinds={"y": bp.kinds.NoisyMax(absent)},
    )
    roots = {v: random.dirichlet([5] * len(states[v])) for v in links}
    return bp.Network(graph, roots | {"y": {"leak": random.dirichlet(1 + 9 * off), "links": links}})


def noisy_or(parents, seed=0):
    strengths = np.random.default_rng(seed).uniform(0.1, 0.9, parents)
    names = [f"c{i}" for i in range(parents)]
    graph = bp.Structure(
        [(v, "y") for v in names],
        states=dict.fromkeys([*names, "y"], ("no", "yes")),
        kinds={"y": bp.kinds.NoisyMax("no")},
    )
    links = {v: [[1, 0], [1 - p, p]] for v, p in zip(names, strengths, strict=True)}
    rate = min(2 / parents, 0.4)
    return bp.Network(
        graph,
        dict.fromkeys(names, (1 - rate, rate)) | {"y": {"leak": [0.95, 0.05], "links": links}},
    ), strengths


@given(oracle.seeds)
def test_the_child_is_the_strongest_of_independent_effects(seed):
    network = random_noisy(seed)
    entry, table = network.cpd("y").parameters, network.cpt("y").values
    strongest = max if network.structure.kind("y").absent["y"] == "s0" else min
    for row in np.ndindex(table.shape[:-1]):
        causes = [
            entry["leak"],
            *(link[x] for link, x in zip(entry["links"].values(), row, strict=True)),
        ]
        want = np.zeros(table.shape[-1])
        for effects in itertools.product(range(len(want)), repeat=len(causes)):
            want[strongest(effects)] += np.prod(
                [p[x] for p, x in zip(causes, effects, strict=True)]
            )
        assert table[row] == pytest.approx(want)
    evidence = oracle.random_evidence(network, seed)
    joint = oracle.weighted(network, evidence)
    for v, got in bp.marginals(network, evidence).items():
        assert got.to_numpy() == pytest.approx(oracle.margin(network, joint, [v]) / joint.sum())
    assert oracle.weighted(
        network, bp.most_probable(network, evidence), joint
    ).sum() == pytest.approx(joint.max())


@pytest.mark.parametrize("seed", range(6))
def test_learning_with_gaps_recovers_the_links_and_xdsl_keeps_them(seed, tmp_path):
    truth = random_noisy(seed)
    model = bp.fit(truth, oracle.blanked(bp.sample(truth, 40_000, seed=0), 0.1), method="mle")
    assert bp.kl_divergence(truth, model) < 1e-3
    bp.save(model, tmp_path / "a.xdsl")
    for expand, kind in ((True, bp.kinds.Table), (False, bp.kinds.NoisyMax)):
        back = bp.load(tmp_path / "a.xdsl", expand=expand)
        assert isinstance(back.structure.kind("y"), kind)
        assert bp.kl_divergence(model, back) < 1e-12


def test_a_thousand_parents_are_never_expanded(tmp_path):
    network, strengths = noisy_or(1000)
    assert bp.query(network, "y")["no"] == pytest.approx(0.95 * np.prod(1 - 0.002 * strengths))
    bp.save(network, tmp_path / "a.xdsl")
    assert (
        bp.query(bp.load(tmp_path / "a.xdsl", expand=False), "y", {"c7": "yes"})["yes"]
        > strengths[7]
    )
    with pytest.raises(bp.TooLargeError, match="expand=False"):
        bp.load(tmp_path / "a.xdsl")


def test_intervals_on_the_links_cover_and_agree_with_gibbs_sampling():
    truth, inside = noisy_or(6)[0], []
    want = mixed.flat(truth.cpd("y").parameters)
    for seed in range(30):
        data = bp.sample(truth, 500, seed=seed)
        summary = bp.fit(truth, data).posterior("y").to_frame(0.9)
        inside.append(
            ((summary["lower"] <= want) & (want <= summary["upper"]))[want % 1 > 0].mean()
        )
    assert 0.84 < np.mean(inside) < 0.96
    drawn = bp.sample_posterior(truth, data, draws=2500, chains=2, seed=0)["y"]["links"]["c0"]
    assert drawn[..., 1, 1].std() == pytest.approx(summary["std"]["c0=yes", "yes"], rel=0.2)


def test_the_absent_state_must_exist_and_lie_at_an_end():
    for absent, message in (("none", "'none' is not a state"), (1, "first or its last")):
        graph = bp.Structure("[y]", states={"y": [0, 1, 2]}, kinds={"y": bp.kinds.NoisyMax(absent)})
        with pytest.raises(bp.StructureError, match=message):
            bp.Network(graph, {"y": {"leak": [1, 0, 0]}})
