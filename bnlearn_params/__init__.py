"""Learn the parameters of Bayesian networks, and query them exactly.

Give a graph and a table of cases to `fit`, and ask questions of the network that it returns. The
table may have gaps, and nodes may be hidden, continuous, or repeated over time.

Graphs
    `Structure`, `Bins`, `previous`, `load_structure`, and the kinds of node in `kinds`.
Data
    Any frame or path, `DataFile` for reading options, and `Sequences` for rows over time.
Learning
    `fit`, `update`, `count`, `sample_posterior` and `fit_discriminative`, with `priors`,
    `constraints` and `EMOptions`.
Questions about one case
    `query`, `marginals`, `most_probable`, `credible_interval`, `explain`, `sensitivity` and
    `value_of_information`; `do` and `effect` for interventions.
Questions about the future
    `unroll`, `transition_table` and `occupancy`.
Questions about many rows
    `predict`, `predict_proba`, `predict_interval`, `impute`, `log_likelihood` and `sample`.
Judging a model
    `evaluate`, `cross_validate`, `bootstrap_632`, `check_tables`, `compare`, `kl_divergence`,
    `log_marginal_likelihood`, `write_report` and `plot`.
Files and other libraries
    `load`, `save`, `example`, `to_pgmpy`, `from_pgmpy` and `integrations.sklearn`.

Errors about the input derive from `BayesNetError`, and warnings from `BayesNetWarning`. Limits on
memory and threads are in `settings`. A service should call `compile_kernels` as it starts.

Examples
--------
>>> import bnlearn_params as bp
>>> cases = {"rain": ["yes", "yes", "no", "no", "no"], "wet": ["yes", "yes", "yes", "no", "no"]}
>>> model = bp.fit([("rain", "wet")], cases, method="mle")
>>> bp.query(model, "rain", {"wet": "yes"}).round(2).to_dict()
{'no': 0.33, 'yes': 0.67}
"""

from bnlearn_params import constraints, kinds, plot, priors, settings
from bnlearn_params.compiling import compile_kernels
from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.data.weights import Survey
from bnlearn_params.errors import (
    ApproximationWarning,
    BayesNetError,
    BayesNetWarning,
    ConvergenceWarning,
    DataError,
    FormatError,
    ImpossibleEvidenceError,
    StructureError,
    TooLargeError,
)
from bnlearn_params.formats.io import example, load, load_structure, save
from bnlearn_params.graph.bins import Bins
from bnlearn_params.graph.structure import Structure
from bnlearn_params.graph.time import previous
from bnlearn_params.inference.causal.effects import effect
from bnlearn_params.inference.causal.interventions import do
from bnlearn_params.inference.divergence import kl_divergence
from bnlearn_params.inference.evaluation import evaluate
from bnlearn_params.inference.explaining import explain
from bnlearn_params.inference.forecasts import predict_interval
from bnlearn_params.inference.imputation import impute
from bnlearn_params.inference.information import value_of_information
from bnlearn_params.inference.intervals import credible_interval
from bnlearn_params.inference.occupancy.verb import occupancy
from bnlearn_params.inference.prediction import log_likelihood, predict, predict_proba
from bnlearn_params.inference.queries import marginals, most_probable, query
from bnlearn_params.inference.sampling import sample
from bnlearn_params.inference.sensitivity import sensitivity
from bnlearn_params.inference.transitions import transition_table
from bnlearn_params.inference.unrolling import unroll
from bnlearn_params.integrations.pgmpy import from_pgmpy, to_pgmpy
from bnlearn_params.learning.checking.verb import check_tables
from bnlearn_params.learning.comparing.verb import compare
from bnlearn_params.learning.discriminative import fit_discriminative
from bnlearn_params.learning.fitting import count, fit, log_marginal_likelihood, update
from bnlearn_params.learning.gibbs import sample_posterior
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.validation import bootstrap_632, cross_validate
from bnlearn_params.model.counts import Counts
from bnlearn_params.model.draws import PosteriorDraws
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.model.network import Network
from bnlearn_params.model.report import FitReport
from bnlearn_params.nodes.table.cpt import CPT
from bnlearn_params.nodes.table.dirichlet import Dirichlet
from bnlearn_params.nodes.views import CPD, Posterior
from bnlearn_params.plot.page import write_report
from bnlearn_params.version import __version__ as __version__

__all__ = [
    "CPD",
    "CPT",
    "ApproximationWarning",
    "BayesNetError",
    "BayesNetWarning",
    "Bins",
    "ConvergenceWarning",
    "Counts",
    "DataError",
    "DataFile",
    "Dirichlet",
    "EMOptions",
    "FitReport",
    "FittedNetwork",
    "FormatError",
    "ImpossibleEvidenceError",
    "Network",
    "Posterior",
    "PosteriorDraws",
    "Sequences",
    "Structure",
    "StructureError",
    "Survey",
    "TooLargeError",
    "bootstrap_632",
    "check_tables",
    "compare",
    "compile_kernels",
    "constraints",
    "count",
    "credible_interval",
    "cross_validate",
    "do",
    "effect",
    "evaluate",
    "example",
    "explain",
    "fit",
    "fit_discriminative",
    "from_pgmpy",
    "impute",
    "kinds",
    "kl_divergence",
    "load",
    "load_structure",
    "log_likelihood",
    "log_marginal_likelihood",
    "marginals",
    "most_probable",
    "occupancy",
    "plot",
    "predict",
    "predict_interval",
    "predict_proba",
    "previous",
    "priors",
    "query",
    "sample",
    "sample_posterior",
    "save",
    "sensitivity",
    "settings",
    "to_pgmpy",
    "transition_table",
    "unroll",
    "update",
    "value_of_information",
    "write_report",
]
