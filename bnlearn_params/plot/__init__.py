"""Matplotlib plots, which need the `plot` extra.

Each draws on `ax`, or on a new figure, and returns the axes. Matplotlib is imported only when
something is drawn.
"""

from bnlearn_params.plot.change_chart import changes
from bnlearn_params.plot.density_chart import density
from bnlearn_params.plot.diagram import network
from bnlearn_params.plot.interval_chart import intervals
from bnlearn_params.plot.occupancy_chart import occupancy
from bnlearn_params.plot.predictions import calibration, sequence
from bnlearn_params.plot.trace_chart import trace

__all__ = [
    "calibration",
    "changes",
    "density",
    "intervals",
    "network",
    "occupancy",
    "sequence",
    "trace",
]
