"""The commands that learn from data."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from bnlearn_params.cli import options as o
from bnlearn_params.cli.printing import print_json, print_network, print_table
from bnlearn_params.extras import require
from bnlearn_params.formats.io import check_writable, save
from bnlearn_params.learning import fitting, validation
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.plot.page import write_page

_EM = EMOptions()


def _finish(model: FittedNetwork, output: Path | None, as_json: bool) -> None:
    """Save the model, or else print its tables."""
    if output:
        save(model, output)
    print_network(model, () if output and not as_json else model.nodes, as_json)


def fit(
    structure: o.StructureText,
    data: o.DataPaths,
    output: o.ModelOutput = None,
    method: Annotated[str, Option(help="mle, map or bayes.")] = "bayes",
    prior: o.Prior = None,
    weights: o.Weights = None,
    missing: o.Missing = "em",
    hidden: o.Hidden = None,
    fixed: o.Fixed = None,
    states: o.States = None,
    max_iter: o.MaxIter = _EM.max_iter,
    tol: o.Tol = _EM.tol,
    restarts: Annotated[int | None, Option(help="Runs of EM; by default 5 if hidden.")] = None,
    seed: o.Seed = 0,
    threads: o.Threads = None,
    report: Annotated[Path | None, Option(help="Write a self-contained HTML page.")] = None,
    sep: o.Sep = None,
    encoding: o.Encoding = "utf-8",
    na: o.Na = None,
    sheet: o.Sheet = None,
    as_json: o.Json = False,
) -> None:
    """Learn a network's tables from data."""
    if output:
        check_writable(output)
    if report:
        require("matplotlib", "plot")
    model = fitting.fit(
        o.read_structure(structure, states, fixed),
        [o.data_file(path, sep, encoding, na, sheet) for path in data],
        method=method,
        prior=o.read_prior(prior),
        weights=weights,
        missing=missing,
        hidden=hidden or (),
        fixed=fixed or (),
        em=EMOptions(max_iter=max_iter, tol=tol, restarts=restarts, seed=seed),
        threads=threads,
    )
    _finish(model, output, as_json)
    if report:
        write_page(model, report)


def update(
    model: Annotated[str, Argument(help="A model that fit saved as .json.")],
    data: o.DataPaths,
    output: o.ModelOutput = None,
    weights: o.Weights = None,
    decay: Annotated[float, Option(help="Multiply the old counts by this first.")] = 1.0,
    max_iter: o.MaxIter = _EM.max_iter,
    tol: o.Tol = _EM.tol,
    threads: o.Threads = None,
    sep: o.Sep = None,
    encoding: o.Encoding = "utf-8",
    na: o.Na = None,
    sheet: o.Sheet = None,
    as_json: o.Json = False,
) -> None:
    """Add new cases to a fitted model. Only --output saves the result."""
    if output:
        check_writable(output)
    updated = fitting.update(
        cast(FittedNetwork, o.read_network(model)),
        [o.data_file(path, sep, encoding, na, sheet) for path in data],
        weights=weights,
        decay=decay,
        em=EMOptions(max_iter=max_iter, tol=tol),
        threads=threads,
    )
    _finish(updated, output, as_json)


def validate(
    structure: o.StructureText,
    data: o.DataPaths,
    method: Annotated[list[str] | None, Option(help="A method to compare. Repeatable.")] = None,
    prior: Annotated[list[str] | None, Option(help="A prior to compare, as for fit.")] = None,
    target: Annotated[str | None, Option(help="Score predictions of this node.")] = None,
    folds: Annotated[int, Option(help="Folds of cross-validation.")] = 5,
    resamples: Annotated[int | None, Option(help="Use the .632 bootstrap instead.")] = None,
    weights: o.Weights = None,
    missing: o.Missing = "em",
    hidden: o.Hidden = None,
    fixed: o.Fixed = None,
    states: o.States = None,
    seed: o.Seed = 0,
    sep: o.Sep = None,
    encoding: o.Encoding = "utf-8",
    na: o.Na = None,
    sheet: o.Sheet = None,
    as_json: o.Json = False,
) -> None:
    """Compare methods and priors on held-out cases."""
    priors = [o.read_prior(text) for text in prior or ()]
    candidates = [
        (name, choice)
        for name in method or (["bayes"] if priors else ["mle", "map", "bayes"])
        for choice in (priors if priors and name != "mle" else [None])
    ]
    judge: Any = validation.cross_validate if resamples is None else validation.bootstrap_632
    scores = judge(
        o.read_structure(structure, states, fixed),
        [o.data_file(path, sep, encoding, na, sheet) for path in data],
        candidates,
        target=target,
        weights=weights,
        missing=missing,
        hidden=hidden or (),
        fixed=fixed or (),
        seed=seed,
        **({"folds": folds} if resamples is None else {"resamples": resamples}),
    )
    if as_json:
        print_json(scores.to_dict("records"))
    else:
        print_table(scores.columns, ((row[:3], row[3:]) for row in scores.to_numpy()))


COMMANDS = fit, update, validate
