"""Dirichlet priors for `fit`."""

from bnlearn_params.model.priors import BDeu, Expert, Hierarchical, Prior, PseudoCounts, Symmetric

__all__ = ["BDeu", "Expert", "Hierarchical", "Prior", "PseudoCounts", "Symmetric"]
