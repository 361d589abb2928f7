"""The commands that learn from data."""

from pathlib import Path
from typing import Annotated

from typer import Option

import bnlearn_params as bp
from bnlearn_params.cli import options
from bnlearn_params.cli.option_groups import DataOptions, ModelOptions, WeightOptions
from bnlearn_params.cli.parsing import read_baseline, read_model
from bnlearn_params.cli.printing import aligned, print_network, print_result, printable
from bnlearn_params.cli.saving import SaveOptions
from bnlearn_params.errors import BayesNetError
from bnlearn_params.extras import require
from bnlearn_params.files import extension
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.model.draws import as_network
from bnlearn_params.model.posterior import Model

_EM = bp.EMOptions()
"""The defaults of the flags for EM."""

_Report = Annotated[Path | None, Option(help="Write a self-contained HTML page.")]
_Prior = Annotated[
    str | None,
    Option(help="Such as hierarchical, bdeu:5, k2, expert:ESS:FILE or expert-per-row:ESS:FILE."),
]


def _print_model(model: Model, output: Path | None, as_json: bool) -> None:
    """Print how it was learned, and its tables unless they go to a file. JSON always has them."""
    print_network(model, model.structure.nodes if as_json or not output else (), as_json)


def _baseline_for(report: Path | None, baseline: str | None) -> Model | None:
    if report:
        require("matplotlib", "plot")
    elif baseline is not None:
        raise BayesNetError("--baseline adds a section to the report, so it needs --report.")
    return read_baseline(baseline)


def _note_unheard_expert(model: bp.FittedNetwork, has_prior: bool) -> None:
    """Leaving out the prior is the likeliest slip in refining a file, and loses all its numbers."""
    annotations = graph_of(model).annotations
    if annotations.extras and not has_prior:
        print(
            f"Note: {printable(annotations.source)} gave only the graph. To build on its tables, "
            "add --prior expert-per-row:ESS:FILE."
        )


def fit(
    structure: options.StructureText,
    data: options.DataPaths,
    *,
    files: DataOptions,
    choices: ModelOptions,
    output: options.ModelOutput = None,
    saving: SaveOptions,
    method: Annotated[str, Option(help="mle, map or bayes.")] = "bayes",
    prior: _Prior = None,
    weighting: WeightOptions,
    max_iter: options.MaxIter = _EM.max_iter,
    tol: options.Tol = _EM.tol,
    restarts: Annotated[
        int | None, Option(help="Runs of EM. By default, many short ones if a node is hidden.")
    ] = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    report: _Report = None,
    baseline: options.Baseline = None,
    as_json: options.Json = False,
) -> None:
    """Learn a network's parameters from data.

    With --survey, --cluster or --strata the rows are a survey: the scale of its weights means
    nothing, and intervals follow its design.
    """
    # Fail before a long fit, not after it.
    saving.check(structure, output)
    earlier = _baseline_for(report, baseline)
    graph, spec, keywords = choices.read(structure)
    keywords |= {"method": method, "prior": spec.priors_for(graph, prior)}
    keywords["weights"] = weighting.read()
    em = bp.EMOptions(max_iter=max_iter, tol=tol, restarts=restarts, seed=seed)
    model = bp.fit(graph, files.open(*data, na=spec.na), em=em, threads=threads, **keywords)
    if output:
        saving.save(model, structure, output)
    _print_model(model, output, as_json)
    if output and not as_json:
        _note_unheard_expert(model, has_prior=method == "mle" or keywords["prior"] is not None)
    if report:
        bp.write_report(model, report, baseline=earlier)


def sample_posterior(
    structure: options.StructureText,
    data: options.DataPaths,
    *,
    files: DataOptions,
    choices: ModelOptions,
    output: Annotated[Path | None, Option("--output", "-o", help="Save them as .json.")] = None,
    prior: _Prior = None,
    weights: options.Weights = None,
    draws: Annotated[int, Option(help="Draws to keep from each chain.")] = 1000,
    chains: Annotated[int, Option(help="Independent chains.")] = 4,
    start: Annotated[str | None, Option(help="A model at which every chain begins.")] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Draw the parameters from their posterior. The saved draws serve wherever a network does."""
    if output and extension(output) != ".json":
        raise BayesNetError(f"Only .json can hold draws, so {output} would lose them.")
    graph, spec, keywords = choices.read(structure)
    if keywords.pop("missing") != "em":
        raise BayesNetError("The sampler always draws the gaps, so leave out --missing.")
    keywords |= {"prior": spec.priors_for(graph, prior), "draws": draws, "chains": chains}
    first = None if start is None else as_network(read_model(start))
    cases = files.open(*data, na=spec.na)
    result = bp.sample_posterior(graph, cases, weights=weights, start=first, seed=seed, **keywords)
    if output:
        bp.save(result, output)
    _print_model(result, output, as_json)


def update(
    model: options.ModelPath,
    data: options.DataPaths,
    *,
    files: DataOptions,
    output: options.ModelOutput = None,
    saving: SaveOptions,
    weights: options.Weights = None,
    decay: Annotated[float, Option(help="Multiply the old counts by this first.")] = 1.0,
    max_iter: options.MaxIter = _EM.max_iter,
    tol: options.Tol = _EM.tol,
    threads: options.Threads = None,
    report: _Report = None,
    baseline: options.Baseline = None,
    as_json: options.Json = False,
) -> None:
    """Add new cases to a fitted model. Only --output saves the result."""
    saving.check(model, output)
    earlier = _baseline_for(report, baseline)
    em = bp.EMOptions(max_iter=max_iter, tol=tol)
    old = read_model(model)
    new = bp.update(old, files.open(*data), weights=weights, decay=decay, em=em, threads=threads)
    if output:
        saving.save(new, model, output)
    _print_model(new, output, as_json)
    if report:
        bp.write_report(new, report, baseline=earlier)


def validate(
    structure: options.StructureText,
    data: options.DataPaths,
    *,
    files: DataOptions,
    choices: ModelOptions,
    method: Annotated[list[str] | None, Option(help="A method to compare. Repeatable.")] = None,
    prior: Annotated[list[str] | None, Option(help="A prior to compare, as for fit.")] = None,
    target: options.ScoredTarget = None,
    ahead: options.Ahead = None,
    folds: Annotated[int, Option(help="Folds of cross-validation.")] = 5,
    resamples: Annotated[int | None, Option(help="Use the .632 bootstrap instead.")] = None,
    groups: Annotated[str | None, Option(help="The column of groups to hold out whole.")] = None,
    weighting: WeightOptions,
    metric: Annotated[list[str] | None, Option(help="A metric of evaluate. Repeatable.")] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Compare methods and priors on held-out cases."""
    graph, spec, keywords = choices.read(structure)
    keywords["ahead"] = ahead
    priors = [spec.priors_for(graph, text) for text in prior or (None,)]
    # With a prior the question is which prior; with none, which method.
    methods = method or (["bayes"] if priors[0] else ["mle", "map", "bayes"])
    candidates = [(name, p) for name in methods for p in ([None] if name == "mle" else priors)]
    keywords |= {"target": target, "groups": groups, "metrics": metric, "seed": seed}
    keywords["weights"] = weighting.read()
    cases = files.open(*data, na=spec.na)
    if resamples is None:
        scores = bp.cross_validate(graph, cases, candidates, folds=folds, **keywords)
    else:
        scores = bp.bootstrap_632(graph, cases, candidates, resamples=resamples, **keywords)
    table = aligned(scores.set_index(["method", "prior", "metric"]))
    print_result(as_json, scores.to_dict("records"), table)


COMMANDS = fit, sample_posterior, update, validate
