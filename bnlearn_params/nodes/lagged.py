"""The local model of a node one step earlier: an input, with no parameters of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.nodes.local_model import Estimator, Frozen, LocalModel, Setup


class InputModel(LocalModel):
    size = free_parameters = 0

    def factors(self, theta: Floats) -> Floats:
        return np.ones(self.graph.cards[self.nodes[0]])

    def estimator(self, setup: Setup) -> Estimator:
        return Frozen(np.empty(0))

    def read(self, entries: Sequence[Any]) -> Floats:
        return np.empty(0)

    def parameters(self, theta: Floats, v: int) -> dict[str, Any]:
        return {}

    def realigned(self, entry: dict[str, Any], alignment: Alignment, v: int) -> Any:
        return entry
