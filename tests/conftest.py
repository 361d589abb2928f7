import os

import hypothesis
import pytest

import bnlearn_params as bp
from bnlearn_params import jit
from bnlearn_params.engines import choice, e_step
from bnlearn_params.engines.junction_tree.single_row import SingleRowQueries

os.environ["MPLBACKEND"] = "agg"
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", "40")),
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def asia():
    return bp.example("asia")


@pytest.fixture(scope="session")
def alarm():
    return bp.example("alarm")


@pytest.fixture
def cases(asia):
    return bp.sample(asia, 400, seed=1)


@pytest.fixture
def write(tmp_path):
    """Write text or bytes, exactly as given, to a new file."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(params=["tree", "components"])
def engine(request, monkeypatch):
    """Run a test on each engine, whichever would be cheaper."""
    if request.param == "components":
        for module in (choice, e_step):
            monkeypatch.setattr(module, "needs_components", lambda *arguments: True)
        monkeypatch.setattr(SingleRowQueries, "answer", lambda *arguments: None)


@pytest.fixture(autouse=bool(os.environ.get("KERNELS")))
def compiles_nothing():
    """With KERNELS=1, every test runs compiled, and fails if `compile_kernels` left it waiting."""
    if not all(family.is_on for family in jit._families):
        bp.compile_kernels()
    before = jit.loaded_kernels()
    yield
    assert jit.loaded_kernels() == before
