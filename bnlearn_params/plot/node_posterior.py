"""What the plots and the report show of one node's parameters, for fits and draws alike."""

import pandas as pd

from bnlearn_params.model.posterior import ParameterPosterior
from bnlearn_params.nodes.table.dirichlet import Dirichlet
from bnlearn_params.nodes.table.drawn import DrawnTable
from bnlearn_params.nodes.views import Posterior


def node_posterior(posterior: ParameterPosterior, v: int) -> Dirichlet | DrawnTable | Posterior:
    """Return what a model's `posterior` method does, but give no warning.

    For an MLE fit it is the reference posterior, whose intervals are confidence intervals.
    """
    if (fit := posterior.fit) is None:
        assert posterior.chains is not None
        return posterior.chains.posterior(v)
    return fit.posterior(v) if v in posterior.fixed else fit.uncertainty.of_node(v)


def node_summary(posterior: ParameterPosterior, v: int, level: float = 0.95) -> pd.DataFrame:
    """Return a row for each parameter: its mean or an MLE's estimate, `std`, `lower`, `upper`."""
    frame = node_posterior(posterior, v).to_frame(level)
    if posterior.interval_name == "confidence":
        frame = frame.rename(columns={frame.columns[0]: "estimate"})
        frame["estimate"] = posterior.mean.theta[posterior.mean.assembly.part(v)]
    return frame


def interval_label(posterior: ParameterPosterior, level: float) -> str:
    """Return a name such as "95% credible interval"."""
    return f"{level * 100:g}% {posterior.interval_name} interval"
