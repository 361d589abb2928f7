"""Dirichlet priors for `fit`."""

from bnlearn_params.learning.expert import Expert
from bnlearn_params.nodes.local_model import Prior
from bnlearn_params.nodes.table.priors import BDeu, Hierarchical, PseudoCounts, Symmetric

__all__ = ["BDeu", "Expert", "Hierarchical", "Prior", "PseudoCounts", "Symmetric"]
