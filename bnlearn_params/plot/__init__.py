"""Matplotlib plots, with the `plot` extra. Each takes `ax`, or makes a figure, and returns axes."""

from bnlearn_params.plot.charts import density, intervals, trace
from bnlearn_params.plot.diagram import network
from bnlearn_params.plot.predictions import calibration, sequence

__all__ = ["calibration", "density", "intervals", "network", "sequence", "trace"]
