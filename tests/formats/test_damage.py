"""Damaged files of the newer formats give a result or our own error, never another exception."""

from contextlib import suppress

import numpy as np
import pytest

import bnlearn_params as bp
from tests.data.test_other_tables import TABLES
from tests.formats import experts, samples
from tests.formats.test_version_2 import FIXTURE
from tests.nodes.test_noisy_max import noisy_or
from tests.time.test_inference import hmm

pytestmark = pytest.mark.filterwarnings("ignore::bnlearn_params.BayesNetWarning")
PAIR = bp.Structure(
    "[a][x|a][y|x]", states={"a": ["p", "q"]}, kinds=dict.fromkeys("xy", bp.kinds.Gaussian())
)
CASES = bp.sample(bp.example("asia"), 50, seed=0)
MODELS = {
    "normal.net": lambda: bp.Network(
        PAIR,
        {
            "a": [0.5, 0.5],
            "x": {"intercept": [0, 1], "sd": [1, 2]},
            "y": {"intercept": 1, "coefficients": {"x": 2}, "sd": 1},
        },
    ),
    "noisy.xdsl": lambda: noisy_or(2)[0],
    "dynamic.xdsl": lambda: hmm(0, 2, 2),
    "experience.net": lambda: bp.fit("[smoke][lung|smoke]", CASES),
    "draws.json": lambda: bp.sample_posterior(
        "[smoke][lung|smoke]", CASES, draws=8, chains=2, seed=0
    ),
    "version2.json": lambda: bp.load(FIXTURE),
}


def variants(original, count=300):
    random = np.random.default_rng(0)
    return (samples.damaged(original, random, truncate=k % 5 == 0) for k in range(count))


@pytest.mark.parametrize("name", [*MODELS, "a.dne"])
def test_networks(name, write, tmp_path):
    if name in MODELS:
        bp.save(MODELS[name](), tmp_path / name)
    original = (tmp_path / name).read_bytes() if name in MODELS else samples.DNE.encode()
    refused = 0
    for content in variants(original):
        try:
            bp.load(write(name, content), expand=False)
        except bp.BayesNetError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("name", TABLES)
def test_tables(name, write):
    graph = bp.Structure(
        "[sky][lawn|sky]", states={"sky": ["sun", "light rain"], "lawn": ["dry", "wet"]}
    )
    for content in variants(TABLES[name].encode(), 100):
        with suppress(bp.BayesNetError):
            assert bp.count(graph, write(name, content))["lawn"].min() >= 0


def slips(original, count):
    """Yield the file with one byte lost or added, which often leaves it readable."""
    random = np.random.default_rng(0)
    for k, at in enumerate(random.integers(len(original), size=count)):
        added = bytes([random.choice(list(b' \n\r,;()"0-/%\xff'))]) if k % 2 else b""
        yield original[:at] + added + original[at + (not added) :]


@pytest.mark.parametrize("name", experts.FILES)
def test_files_to_write_into(name, write, tmp_path):
    """What loads can be written back whole, and a refusal leaves no file."""
    original, out = experts.FILES[name].replace("\n", "\r\n").encode(), tmp_path / f"new_{name}"
    sound = experts.refined(bp.load(write(name, original), partial=True))
    written = 0
    for content in [*variants(original, 30), *slips(original, 90)]:
        path = write(name, content)
        try:
            bp.save(sound, out, like=path)
        except bp.BayesNetError:
            assert not out.exists()
            continue
        with suppress(bp.FormatError):  # only its encoding can be at fault now
            network = bp.load(path, partial=True)
            assert bp.compare(sound, bp.load(out, partial=True))["distance"].max() < 1e-9
            bp.save(network, out, like=path)
            assert out.read_bytes() == content
            written += 1
        out.unlink()
    assert 10 < written < 90
