"""Options for EM."""

from dataclasses import dataclass

from bnlearn_params.errors import real_number, whole_number
from bnlearn_params.model.network import Network, joint_of


@dataclass(frozen=True, kw_only=True)
class EMOptions:
    """How EM runs.

    It stops when the objective's relative gain is at most `tol`, or after `max_iter` passes over
    the data. `restarts` is the number of runs, of which the best is kept: by default 5 if there
    are hidden nodes and no `start`, and otherwise 1. `start` is the network that the first run
    begins from, and `seed` makes the other beginnings. `accelerate` turns on SQUAREM.
    """

    max_iter: int = 1000
    tol: float = 1e-9
    restarts: int | None = None
    start: Network | None = None
    seed: int | None = 0
    accelerate: bool = True

    def __post_init__(self) -> None:
        whole_number("max_iter", self.max_iter, 1)
        real_number("tol", self.tol)
        if self.restarts is not None:
            whole_number("restarts", self.restarts, 0)
        if self.start is not None:
            joint_of(self.start, "start")
