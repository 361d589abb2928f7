"""The model file: everything that a network, a fitted model or draws hold, as JSON.

`docs/files.md` describes it. A model is written in the lowest version that can hold it.
"""

import base64
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np

from bnlearn_params.errors import FormatError, TooLargeError, one_of, shown, whole_number
from bnlearn_params.formats.json_values import (
    finite_numbers,
    fits_version_1,
    per_model,
    per_node,
    positions,
    read_nodes,
    read_saved_prior,
    read_value,
    write_nodes,
    write_prior,
    write_value,
)
from bnlearn_params.formats.scanner import check_item_count, check_nesting
from bnlearn_params.formats.typed_labels import DECODING_ERRORS, decoded, encoded
from bnlearn_params.graph.graph import Graph
from bnlearn_params.model.assembly import Assembly, Joint, Statistics
from bnlearn_params.model.counts import Tally
from bnlearn_params.model.draws import PosteriorDraws, Sample, mean_network, sample_of
from bnlearn_params.model.estimators import Recipe
from bnlearn_params.model.fitted import Fit, FittedNetwork, fit_of, stored_for_tables
from bnlearn_params.model.network import Network, joint_of, network_of
from bnlearn_params.model.report import Course
from bnlearn_params.nodes.table.constraints import read_constraints

FORMAT = "bnlearn-params"
VERSIONS = 1, 2


def write(model: Network | PosteriorDraws) -> Iterator[str]:
    joint = joint_of(mean_network(model))
    is_old = joint.assembly.is_plain
    document = {"format": FORMAT, "version": 1, "nodes": write_nodes(joint)}
    if isinstance(model, FittedNetwork):
        document["fit"], recipe = _write_fit(fit_of(model)), fit_of(model).recipe
        is_old &= fits_version_1(recipe.prior) and not (recipe.constraints or recipe.interventions)
    if isinstance(model, PosteriorDraws):
        thetas, is_old = sample_of(model).thetas, False
        document["draws"] = {
            "shape": thetas.shape,
            "hidden": sample_of(model).hidden,
            "values": base64.b64encode(thetas.astype("<f8").tobytes()).decode(),
        }
    yield json.dumps(document | {"version": 1 if is_old else 2}, allow_nan=False)


def _write_statistics(assembly: Assembly, statistics: Statistics) -> list[Any]:
    """Give each node its counts, or whatever else its kind keeps."""
    parts = (
        model.write_statistics(own) for model, own in zip(assembly.models, statistics, strict=True)
    )
    return per_node(assembly, list(parts))


def _write_fit(fit: Fit) -> dict[str, Any]:
    recipe, tally, course, assembly = fit.recipe, fit.tally, fit.course, fit.joint.assembly
    counts, available = (_write_statistics(assembly, x) for x in (tally.statistics, fit.available))
    optional = {
        "available": available != counts and available,
        "constraints": [write_value(constraint) for constraint in recipe.constraints],
        "interventions": [[v, encoded(column)] for v, column in recipe.interventions],
    }
    report = {
        "rows": tally.rows,
        "empty_rows": tally.empty_rows,
        "gaps": tally.gaps.tolist(),
        "expected": tally.expected,
    }
    return {
        "method": recipe.method,
        "prior": write_prior(recipe.prior),
        "missing": recipe.missing,
        "hidden": recipe.hidden,
        "fixed": recipe.fixed,
        "counts": counts,
        "pseudo_counts": None if fit.stored[0] is None else per_node(assembly, fit.stored),
        "report": report
        | asdict(
            replace(course, objective=_finite(course.objective), restarts=_finite(course.restarts))
        ),
    } | {key: value for key, value in optional.items() if value}


def _finite(values: Sequence[float]) -> tuple[float, ...]:
    """JSON has no infinity, which a start that rules out a row can give."""
    return tuple(max(value, -sys.float_info.max) for value in values)


def read(text: str, source: str) -> Network | PosteriorDraws:
    check_nesting(text, "[]{}", source)
    check_item_count(text.count("[") + text.count("{") + text.count('"') // 2, 8, "items", source)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{source} is truncated or is not JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FormatError(f"{source} is not a {FORMAT} model file.")
    if document.get("version") not in VERSIONS:
        raise FormatError(
            f"{source} has format version {shown(document.get('version'))}, and this release reads "
            f"versions up to {VERSIONS[-1]}. If a newer release wrote it, upgrade {FORMAT}."
        )
    try:
        joint = read_nodes(document["nodes"])
        if "draws" in document:
            return _read_draws(joint, document["draws"])
        return (
            FittedNetwork(_read_fit(joint, document["fit"]))
            if "fit" in document
            else network_of(joint)
        )
    except TooLargeError:
        raise
    except DECODING_ERRORS as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{source} is a damaged model file: {fault}") from None


def _read_draws(joint: Joint, entry: Any) -> PosteriorDraws:
    chains, draws, _ = (whole_number("A size of the draws", size, 1) for size in entry["shape"])
    values = np.frombuffer(base64.b64decode(entry["values"], validate=True), "<f8")
    return PosteriorDraws(
        Sample(
            joint.graph,
            finite_numbers(values).reshape(chains, draws, len(joint.theta)),
            positions(entry["hidden"], len(joint.graph.nodes)),
        )
    )


def _read_statistics(assembly: Assembly, lists: Any) -> Statistics:
    parts = zip(assembly.models, per_model(assembly, lists), strict=True)
    return Statistics(model.read_statistics(numbers) for model, numbers in parts)


def _read_recipe(graph: Graph, fit: Any) -> Recipe:
    one_of("method", fit["method"], ("mle", "map", "bayes", "discriminative"))
    one_of("missing", fit["missing"], ("em", "available", "error"))
    hidden, fixed = (positions(fit[key], len(graph.nodes)) for key in ("hidden", "fixed"))
    constraints = read_constraints(graph, list(map(read_value, fit.get("constraints", ()))), fixed)
    marks = tuple(
        (*positions([v], len(graph.nodes)), decoded(column))
        for v, column in fit.get("interventions", ())
    )
    return Recipe(
        fit["method"],
        read_saved_prior(fit["prior"]),
        fit["missing"],
        hidden,
        fixed,
        constraints,
        cast(Any, marks),
    )


def _read_fit(joint: Joint, fit: Any) -> Fit:
    assembly, facts, recipe = joint.assembly, fit["report"], _read_recipe(joint.graph, fit)
    rows, empty_rows, iterations = (
        whole_number(key, facts[key], 0) for key in ("rows", "empty_rows", "iterations")
    )
    gaps = np.array(facts["gaps"], dtype=np.int64).reshape(len(joint.graph.nodes))
    counts, available = (
        _read_statistics(assembly, fit.get(key, fit["counts"])) for key in ("counts", "available")
    )
    expected = facts.get("expected", recipe.missing == "em" and bool(recipe.hidden or gaps.any()))
    objective, restarts = (tuple(map(float, facts[key])) for key in ("objective", "restarts"))
    texts = {key: tuple(map(str, facts.get(key, ()))) for key in ("notes", "sources", "warnings")}
    approximate = whole_number("approximate_rows", facts.get("approximate_rows", 0), 0)
    course = Course(objective, iterations, bool(facts["converged"]), restarts, approximate, **texts)
    pseudo = None if fit["pseudo_counts"] is None else per_model(assembly, fit["pseudo_counts"])[0]
    stored = stored_for_tables(assembly, pseudo)
    tally = Tally(counts, gaps, rows, empty_rows, bool(expected))
    return Fit(joint, recipe, tally, available, stored, course)
