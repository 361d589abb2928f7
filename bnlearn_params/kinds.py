"""The kinds of node, for `Structure(..., kinds={node: kind})`."""

from bnlearn_params.graph.kind import Kind, Table
from bnlearn_params.nodes.gaussian.kind import Gaussian
from bnlearn_params.nodes.logistic.kind import Logistic
from bnlearn_params.nodes.noisy_max.model import NoisyMax

__all__ = ["Gaussian", "Kind", "Logistic", "NoisyMax", "Table"]
