"""The commands that learn from data."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bnlearn_params.cli import options as o
from bnlearn_params.cli.groups import DataOptions, ModelOptions
from bnlearn_params.cli.printing import print_json, print_network, print_table
from bnlearn_params.cli.spec import prior_from
from bnlearn_params.extras import require
from bnlearn_params.formats.io import check_writable, save
from bnlearn_params.learning import fitting, validation
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.plot.page import write_report

_EM = EMOptions()


def _finish(model: FittedNetwork, output: Path | None, as_json: bool) -> None:
    """Save the model, or else print its tables."""
    if output:
        save(model, output)
    print_network(model, () if output and not as_json else model.nodes, as_json)


def fit(
    structure: o.StructureText,
    data: o.DataPaths,
    files: DataOptions,
    choices: ModelOptions,
    output: o.ModelOutput = None,
    method: Annotated[str, Option(help="mle, map or bayes.")] = "bayes",
    prior: Annotated[
        str | None, Option(help="Such as hierarchical, bdeu:5, k2 or expert:ESS:FILE.")
    ] = None,
    max_iter: o.MaxIter = _EM.max_iter,
    tol: o.Tol = _EM.tol,
    restarts: Annotated[int | None, Option(help="Runs of EM; by default 5 if hidden.")] = None,
    seed: o.Seed = 0,
    threads: o.Threads = None,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML page.")] = None,
    as_json: o.Json = False,
) -> None:
    """Learn a network's parameters from data."""
    if output:
        check_writable(output)
    if report:
        require("matplotlib", "plot")
    graph, spec, shared = choices.read(structure)
    priors = spec.prior_with(graph, None if prior is None else prior_from(prior))
    em = EMOptions(max_iter=max_iter, tol=tol, restarts=restarts, seed=seed)
    model = fitting.fit(
        graph, files.open(*data), method=method, prior=priors, em=em, threads=threads, **shared
    )
    _finish(model, output, as_json)
    if report:
        write_report(model, report)


def update(
    model: o.ModelPath,
    data: o.DataPaths,
    files: DataOptions,
    output: o.ModelOutput = None,
    weights: o.Weights = None,
    decay: Annotated[float, Option(help="Multiply the old counts by this first.")] = 1.0,
    max_iter: o.MaxIter = _EM.max_iter,
    tol: o.Tol = _EM.tol,
    threads: o.Threads = None,
    as_json: o.Json = False,
) -> None:
    """Add new cases to a fitted model. Only --output saves the result."""
    if output:
        check_writable(output)
    em, old = EMOptions(max_iter=max_iter, tol=tol), o.read_model(model)
    _finish(
        fitting.update(
            old, files.open(*data), weights=weights, decay=decay, em=em, threads=threads
        ),
        output,
        as_json,
    )


def validate(
    structure: o.StructureText,
    data: o.DataPaths,
    files: DataOptions,
    choices: ModelOptions,
    method: Annotated[list[str] | None, Option(help="A method to compare. Repeatable.")] = None,
    prior: Annotated[list[str] | None, Option(help="A prior to compare, as for fit.")] = None,
    target: o.ScoredTarget = None,
    folds: Annotated[int, Option(help="Folds of cross-validation.")] = 5,
    resamples: Annotated[int | None, Option(help="Use the .632 bootstrap instead.")] = None,
    groups: Annotated[
        str | None, Option(help="The column whose groups are held out whole.")
    ] = None,
    metric: Annotated[list[str] | None, Option(help="A metric of evaluate. Repeatable.")] = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Compare methods and priors on held-out cases."""
    graph, spec, shared = choices.read(structure)
    priors = [spec.prior_with(graph, prior_from(text)) for text in prior or ()]
    priors = priors or [spec.prior_with(graph, None)]
    methods = method or (["bayes"] if priors[0] else ["mle", "map", "bayes"])
    candidates = [
        (name, choice) for name in methods for choice in ([None] if name == "mle" else priors)
    ]
    shared |= {"target": target, "groups": groups, "metrics": metric, "seed": seed}
    cases = files.open(*data)
    if resamples is None:
        scores = validation.cross_validate(graph, cases, candidates, folds=folds, **shared)
    else:
        scores = validation.bootstrap_632(graph, cases, candidates, resamples=resamples, **shared)
    if as_json:
        print_json(scores.to_dict("records"))
    else:
        print_table(scores.columns, ((row[:3], row[3:]) for row in scores.to_numpy()))


COMMANDS = fit, update, validate
