"""The front door of learning: counting, fitting, updating and scoring a structure."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from bnlearn_params.data.blocks import LocalBlocks
from bnlearn_params.data.intake import Intake, learning_blocks
from bnlearn_params.data.request import Data
from bnlearn_params.data.survey import Sample, read_sample
from bnlearn_params.data.training import with_columns_learned
from bnlearn_params.data.weights import Survey, Weights
from bnlearn_params.errors import (
    BayesNetError,
    DataError,
    StructureError,
    advice,
    keeping_warnings,
    listed,
    nonnegative_number,
    warn,
)
from bnlearn_params.graph.alignment import with_powers_of
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import StructureLike, graph_of
from bnlearn_params.learning.arguments import (
    AnyConstraint,
    Fixed,
    intake_for,
    read_options,
    read_prior,
    read_request,
)
from bnlearn_params.learning.estimating import FitRequest, fit_blocks, fit_statistics
from bnlearn_params.learning.expert import is_from_experience
from bnlearn_params.learning.given_tables import has_note_on_given_tables, with_note_on_given_tables
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.over_time import reader_class
from bnlearn_params.learning.updating import past_of
from bnlearn_params.model.assembly import assembly_of
from bnlearn_params.model.counts import (
    Counts,
    SufficientStatistics,
    counts_of,
    sufficient_statistics_of,
)
from bnlearn_params.model.estimators import Estimators, FitConfig, Priors, priors_by_node
from bnlearn_params.model.fitted import Fit, FittedNetwork, fit_of
from bnlearn_params.model.network import Network
from bnlearn_params.nodes.table.priors import DEFAULT_PRIORS, Hierarchical
from bnlearn_params.threads import using_threads


def given_counts(
    graph: Graph, counts: Counts, weights: object
) -> tuple[Graph, SufficientStatistics]:
    """Take a user's counts, and from them any states and powers that the graph lacks."""
    if weights is not None:
        raise DataError("Counts have no rows to weigh. Scale them instead, as in 0.5 * counts.")
    graph = with_powers_of(graph_of(counts), graph)
    if graph.undeclared:
        theirs = graph_of(counts)
        states = {v: theirs.states(theirs.position(graph.nodes[v])) for v in graph.undeclared}
        graph = graph.with_states(states)
    return graph, sufficient_statistics_of(counts, graph)


def _counted(
    graph: Graph, data: Data | Counts, weights: object, remedy: str = ""
) -> tuple[Graph, SufficientStatistics]:
    """Return the statistics of complete families. With a `remedy`, a gap is an error."""
    if isinstance(data, Counts):
        return given_counts(graph, data, weights)
    graph, blocks = learning_blocks(graph, data, Intake(weights, may_hide=False))
    for v in assembly_of(graph).nodes_where(lambda model: model.needs_passes):
        raise StructureError(
            f"{graph.name(v)} is a {graph.kinds[v]}, whose statistics depend on its parameters, so "
            "it cannot be counted in one pass. Use fit and update."
        )
    return graph, blocks.total(reader_class(graph)(graph, remedy=remedy).summary).sufficient


def count(structure: StructureLike, data: Data | Counts, *, weights: Weights = None) -> Counts:
    """Count each node's family in the rows that are complete for it.

    Counts add, so sites can pool them without sharing their rows.

    Parameters
    ----------
    structure, data, weights
        As for `fit`.

    Returns
    -------
    Counts
        `fit`, `update` and `sample_posterior` take them in place of data.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> cases = pd.DataFrame({"rain": ["no", "no", "yes", None], "wet": ["no", "yes", "yes", "no"]})
    >>> bp.count("[rain][wet|rain]", cases)["wet"].tolist()
    [[1.0, 1.0], [0.0, 1.0]]
    """
    return counts_of(*_counted(graph_of(structure), data, weights))


def _fit_data(request: FitRequest, data: Data | Counts, intake: Intake, options: EMOptions) -> Fit:
    if isinstance(data, Counts):
        graph, sufficient = given_counts(request.graph, data, intake.weights)
        return fit_statistics(request._replace(graph=graph), sufficient)
    if isinstance(intake.weights, Survey):
        graph, sample = read_sample(request.graph, data, intake, intake.weights)
        return _fit_survey(request, graph, sample, options, intake.progress)
    graph, blocks = learning_blocks(request.graph, data, intake)
    return fit_blocks(request._replace(graph=graph), blocks, options, intake.progress)


def _fit_survey(
    request: FitRequest, graph: Graph, sample: Sample, options: EMOptions, progress: bool | None
) -> Fit:
    graph, rows = with_columns_learned(graph, sample.rows, sample.rows.row_weights())
    if request.config.missing == "available" and (rows.codes() < 0).any():
        raise BayesNetError(
            "A survey's intervals need every row whole, so its gaps take "
            + advice('missing="em".', "--missing em.")
        )
    blocks, sample = LocalBlocks([rows]), replace(sample, rows=rows)
    return fit_blocks(request._replace(graph=graph), blocks, options, progress, sample)


def _with_warnings(fit: Fit, heard: list[str]) -> FittedNetwork:
    """Keep the warnings in the model, so that its report can repeat them."""
    if heard:
        fit = replace(fit, history=replace(fit.history, warnings=tuple(heard)))
    return FittedNetwork(fit)


def fit(
    structure: StructureLike,
    data: Data | Counts,
    *,
    method: str = "bayes",
    prior: Priors = None,
    weights: Weights = None,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Fixed = (),
    constraints: Iterable[AnyConstraint] = (),
    interventions: Mapping[Any, Label] | None = None,
    em: EMOptions | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> FittedNetwork:
    """Learn every node's parameters from data.

    Parameters
    ----------
    structure : Structure, Network, or anything that `Structure` takes
        The graph. States that it does not declare are taken from the data. A network's own
        parameters have no say, unless they are `fixed` or given as a `priors.Expert`.
    data : DataFrame, path, DataFile, Sequences, Counts, or an iterable of frames or paths
        One row for each case, and one column for each node, matched by name. A frame may be of
        pandas, Polars, Arrow or Dask. A large file is read in blocks.
    method : {"bayes", "map", "mle"}
        The posterior mean, the posterior mode, or maximum likelihood.
    prior : Prior or {node: Prior}, optional
        One prior goes to all the nodes whose kind takes it. Tables have by default
        `priors.Hierarchical()` under "bayes", and `priors.Symmetric(2)` under "map".
    weights : label, array or Survey, optional
        The number of cases that each row stands for, or the name of a column that holds it.
        Sampling weights, clusters and strata go in a `Survey`.
    missing : {"em", "available", "error"}
        What to do with gaps. "em" uses every row, and is right if cells are missing at random.
        "available" fits each node to the rows that are complete for its family. "error" refuses.
    hidden : list of labels
        Nodes that have no column. The states of a discrete one must be declared.
    fixed : list of labels, or {node: list of names}
        Nodes that are not learned, and keep their parameters from the `Network` that is passed as
        `structure`. To keep only some of a node's `parameters`, name them, as in ``{"y":
        ["intercept"]}``; None in place of the names keeps them all. Over time, names apply to the
        later steps, and the node's first step is still learned.
    constraints : list of constraints
        What is known: bounds (`constraints.Between`), directions (`Monotone`), nodes that share
        their parameters (`Tied`), what is impossible (`Zeros`), and states that are never left
        (`Absorbing`).
    interventions : {node: label}, optional
        For each node, the column that is true in the rows where it was set by hand. Those rows
        count for its children but not for the node itself.
    em : EMOptions, optional
        How EM starts and stops.
    threads : int, optional
        The most threads to use. It has no effect on the result.
    progress : bool, optional
        Force the progress bar on or off. By default a long fit shows one.

    Returns
    -------
    FittedNetwork
        Its `report` says how many rows and gaps there were, and how EM went.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> cases = pd.DataFrame({"rain": ["no", "no", "no", "yes"], "wet": ["no", "no", "yes", "yes"]})
    >>> bp.fit("[rain][wet|rain]", cases, method="mle").cpt("wet").values.round(2).tolist()
    [[0.67, 0.33], [0.0, 1.0]]

    Under a prior, one case is not enough to make something certain.

    >>> model = bp.fit("[rain][wet|rain]", cases, prior=bp.priors.Symmetric(1))
    >>> model.cpt("wet").values.round(2).tolist()
    [[0.6, 0.4], [0.33, 0.67]]
    """
    with keeping_warnings() as heard, using_threads(threads):
        request = read_request(
            structure,
            method,
            prior,
            missing=missing,
            hidden=hidden,
            fixed=fixed,
            constraints=constraints,
            interventions=interventions,
        )
        request, options = request._replace(checks_shapes=True), read_options(em)
        result = _fit_data(request, data, intake_for(request.config, weights, progress), options)
    if isinstance(structure, Network):
        result = with_note_on_given_tables(result)
    return _with_warnings(result, heard)


def _fit_with_expert() -> str:
    return advice(
        "fit(network, cases, prior=priors.Expert(network, 10, per_row=True))",
        "fit FILE CASES --prior expert-per-row:10:FILE",
    )


def _require_experience(model: object) -> None:
    if isinstance(model, Network) and not isinstance(model, FittedNetwork):
        raise BayesNetError(
            "update needs a fitted model, or a Netica or Hugin file with experience: the number "
            "of cases behind each row. This network has only its tables. Say how many cases each "
            f"row is worth, such as 10, with {_fit_with_expert()}."
        )


def _warn_of_nodes_without_experience(graph: Graph, config: FitConfig) -> None:
    names = [graph.nodes[v] for v in config.fixed if v not in graph.decisions]
    if names and is_from_experience(config.prior):
        warn(
            f"The model has no experience for {listed(names)}, so those tables stay fixed. To "
            f"learn them too, say what every row is worth with {_fit_with_expert()}."
        )


def update(
    model: FittedNetwork,
    data: Data | Counts,
    *,
    weights: Weights = None,
    decay: float = 1.0,
    em: EMOptions | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> FittedNetwork:
    """Learn from a further batch of cases, without reading the old ones again.

    Every choice of the original fit is kept: its method, prior, bins and constraints, its handling
    of missing values and of interventions, its hidden and fixed nodes, and any zeros in EM's start.

    With complete data, the result equals that of one fit on all the rows. It is approximate if the
    old rows had missing values, or if a logistic node has a continuous parent, because the model
    keeps only a summary of those rows, made at the old estimate. An `ApproximationWarning` says
    when that approximation is poor.

    Parameters
    ----------
    model : FittedNetwork
        From `fit`, `update` or `load`. It is left as it is. To refine a network that has no counts
        or experience, `fit` it under `priors.Expert`.
    data, weights
        The new cases, as for `fit`.
    decay : float
        The factor, from 0 to 1, by which the old cases are weighed down.
    em, threads, progress
        As for `fit`. EM starts from the model, so `em` cannot have a start.

    Returns
    -------
    FittedNetwork

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> model = bp.fit("[coin]", pd.DataFrame({"coin": ["heads", "tails"]}), method="mle")
    >>> bp.update(model, pd.DataFrame({"coin": ["heads", "heads"]})).cpt("coin").values.tolist()
    [0.75, 0.25]
    """
    _require_experience(model)
    old, options, decay = fit_of(model), read_options(em), nonnegative_number("decay", decay, 1)
    graph, config = old.joint.graph, old.config
    if config.method not in DEFAULT_PRIORS:
        raise BayesNetError("A discriminative model cannot be updated. Fit it again on all rows.")
    if old.history.design or isinstance(weights, Survey):
        raise BayesNetError(
            "The weights and clusters of a Survey mean something only beside all its other rows, "
            "so it cannot come in batches. Fit again on all rows, with each wave as a stratum."
        )
    if options.start is not None:
        raise BayesNetError("An update starts from its model, so em cannot have a start.")
    with keeping_warnings() as heard, using_threads(threads):
        _warn_of_nodes_without_experience(graph, config)
        request = FitRequest(graph, config, old.joint.theta, past_of(old, decay))
        intake = replace(intake_for(config, weights, progress), may_hide=False, is_update=True)
        result = _fit_data(request, data, intake, options)
    if has_note_on_given_tables(old):
        result = with_note_on_given_tables(result)
    return _with_warnings(result, heard)


def log_marginal_likelihood(
    structure: StructureLike, data: Data | Counts, prior: Priors, *, weights: Weights = None
) -> float:
    """Return log P(data | structure) with the parameters integrated out, to compare structures.

    A table gives the sum over its rows of log B(n + α) − log B(α), for the counts n, the
    pseudo-counts α and the multivariate beta function B. Logistic and noisy-MAX nodes have no
    closed form, and are refused.

    Parameters
    ----------
    structure, data
        As for `fit`. The data must be complete, or be `Counts`.
    prior : Prior or {node: Prior}
        One that is not learned from the data, such as `priors.BDeu` or `priors.NormalGamma`.
    weights
        As for `fit`.

    Returns
    -------
    float
        In nats.

    Examples
    --------
    Under a uniform prior, heads has probability 1/2, and then tails has 1/3.

    >>> import math
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> tosses = pd.DataFrame({"coin": ["heads", "tails"]})
    >>> round(1 / math.exp(bp.log_marginal_likelihood("[coin]", tosses, bp.priors.Symmetric(1))))
    6
    """
    config = FitConfig("bayes", read_prior(prior))
    remedy = "The marginal likelihood needs complete data, or count(structure, data)."
    graph, sufficient = _counted(graph_of(structure), data, weights, remedy)
    if not sufficient.rows and not isinstance(data, Counts):
        raise DataError("The data has no rows.")
    assembly = assembly_of(graph)
    priors = priors_by_node(assembly, config)
    if learned := [v for v in range(graph.width) if isinstance(priors.get(v), Hierarchical | None)]:
        warn(
            f"The prior of {listed((graph.nodes[v] for v in learned), 4)} is Hierarchical or a "
            "default, which is learned from these same data, so this score flatters them. Use "
            "BDeu, and NormalGamma."
        )
    estimators, terms = Estimators(assembly, config, sufficient.statistics), []
    for k, model in enumerate(assembly.models):
        term = estimators.each[k].log_evidence(sufficient.statistics[k]) if model.size else 0.0
        if term is None:
            name = graph.name(model.nodes[0])
            raise StructureError(f"{name} is of a kind whose evidence has no closed form.")
        terms.append(term)
    return sum(terms) + sufficient.log_jacobian
