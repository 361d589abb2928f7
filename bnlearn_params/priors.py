"""Priors for `fit`."""

from bnlearn_params.learning.expert import Expert
from bnlearn_params.nodes.gaussian.prior import NormalGamma
from bnlearn_params.nodes.local_model import Prior
from bnlearn_params.nodes.table.priors import BDeu, Hierarchical, PseudoCounts, Symmetric

__all__ = ["BDeu", "Expert", "Hierarchical", "NormalGamma", "Prior", "PseudoCounts", "Symmetric"]
