"""The model file: everything that a network, a fitted model or draws hold, as JSON.

`docs/files.md` describes it. A model is written in the lowest version that can hold it.
"""

import base64
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bnlearn_params.data.weights import Weighting
from bnlearn_params.errors import (
    FormatError,
    TooLargeError,
    nonnegative_number,
    one_of,
    shown,
    whole_number,
)
from bnlearn_params.formats.json_values import (
    finite_numbers,
    fits_version_1,
    needs_version_3,
    per_model,
    per_node,
    positions,
    read_nodes,
    read_saved_prior,
    read_value,
    without_defaults,
    write_nodes,
    write_prior,
    write_source,
    write_value,
)
from bnlearn_params.formats.scanner import check_item_count, check_nesting
from bnlearn_params.formats.typed_labels import DECODING_ERRORS, Json, decoded, encoded
from bnlearn_params.graph.graph import Graph
from bnlearn_params.learning.expert import Expert
from bnlearn_params.learning.fixing import read_entry_names
from bnlearn_params.model.assembly import Assembly, Joint, Statistics
from bnlearn_params.model.cases import Cases
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.draws import Chains, PosteriorDraws
from bnlearn_params.model.estimators import FitConfig, stored_for_tables
from bnlearn_params.model.fitted import Fit, FittedNetwork
from bnlearn_params.model.information import Deferred, Design, Information
from bnlearn_params.model.knowledge import FixedEntries, Knowledge, Places
from bnlearn_params.model.network import joint_of, network_of
from bnlearn_params.model.posterior import Model, ParameterPosterior, posterior_of
from bnlearn_params.model.report import FitHistory, without_folders
from bnlearn_params.nodes.statistics import as_numbers, from_numbers
from bnlearn_params.nodes.table.constraints import Constraint, read_constraints
from bnlearn_params.nodes.table.priors import PseudoCounts

FORMAT = "bnlearn-params"
VERSIONS = 1, 2, 3
_UNTILTED_RULE, _TILTED_RULE = 1, 2
"""How `priors.Hierarchical` learns. Earlier releases wrote no rule, and ignore the key."""


def write(model: Model) -> Iterator[str]:
    posterior = posterior_of(model)
    nodes = write_nodes(posterior.mean)
    document = {"format": FORMAT, "version": _lowest_version(posterior), "nodes": nodes}
    document |= without_defaults(
        step=posterior.graph.time_step, source=write_source(posterior.graph.annotations)
    )
    if posterior.fit:
        document["fit"] = _write_fit(posterior.fit)
    if posterior.chains:
        document["draws"] = _write_draws(posterior.chains)
    yield json.dumps(document, allow_nan=False)


def _lowest_version(posterior: ParameterPosterior) -> int:
    is_plain, knowledge = posterior.mean.assembly.is_plain, posterior.knowledge
    joint = posterior.mean
    if joint.graph.ties or needs_version_3(joint) or (knowledge and _write_knowledge(knowledge)):
        return 3
    if posterior.chains:
        return 3 if posterior.fixed or posterior.constraints else 2
    if not posterior.fit:
        return 1 if is_plain else 2
    config = posterior.fit.config
    if (
        config.start_zeros
        or not is_plain
        or posterior.fit.information()
        or posterior.fit.history.design
    ):
        return 3
    priors = config.prior.values() if isinstance(config.prior, Mapping) else [config.prior]
    if any(isinstance(prior, PseudoCounts) and prior.initial is not None for prior in priors):
        return 3
    if any(isinstance(x, Expert) and needs_version_3(joint_of(x.network)) for x in priors):
        return 3
    is_simple = fits_version_1(config.prior) and not (config.constraints or config.interventions)
    return 1 if is_simple else 2


def _write_knowledge(knowledge: Knowledge) -> dict[str, Json]:
    return without_defaults(fixed_entries=knowledge.fixed_entries, impossible=knowledge.impossible)


def _packed(array: NDArray[Any], dtype: DTypeLike) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _unpacked(text: str, dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)


def _write_draws(chains: Chains) -> dict[str, Json]:
    values, constraints = _packed(chains.thetas, "<f8"), list(map(write_value, chains.constraints))
    entry = {"shape": chains.thetas.shape, "hidden": chains.hidden, "values": values}
    return entry | without_defaults(
        fixed=chains.fixed, constraints=constraints, **_write_knowledge(chains)
    )


def _code_type(graph: Graph, v: int) -> str:
    """Return the type in which the states of a family's kept cases are packed."""
    return "u1" if max(graph.table_shape(v)) <= 256 else "<u4"


def _write_cases(graph: Graph, v: int, cases: Cases) -> dict[str, Json]:
    codes = _packed(cases.codes, _code_type(graph, v))
    return {"node": v, "states": codes, "weights": cases.weights.tolist()}


def _write_fit(fit: Fit) -> dict[str, Json]:
    config, sufficient, assembly = fit.config, fit.sufficient, fit.joint.assembly
    counts = per_node(assembly, list(map(as_numbers, sufficient.statistics)))
    available = per_node(assembly, list(map(as_numbers, fit.available)))
    history = without_folders(fit.history)
    report = {
        "rows": sufficient.rows,
        "empty_rows": sufficient.empty_rows,
        "gaps": sufficient.gaps.tolist(),
        "expected": sufficient.expected,
        "weighting": sufficient.weighting,
        **asdict(history),
        "objective": _finite(history.objective),
        "restarts": _finite(history.restarts),
    } | without_defaults(log_jacobian=sufficient.log_jacobian)
    return {
        "method": config.method,
        "prior": write_prior(config.prior),
        "missing": config.missing,
        "hidden": config.hidden,
        "fixed": config.fixed,
        "counts": counts,
        "pseudo_counts": None if fit.stored[0] is None else per_node(assembly, fit.stored),
        "report": report,
    } | without_defaults(
        available=None if available == counts else available,
        constraints=[write_value(constraint) for constraint in config.constraints],
        interventions=[[v, encoded(column)] for v, column in config.interventions],
        zeros=config.start_zeros,
        **_write_knowledge(config),
        cases=[_write_cases(assembly.graph, v, cases) for v, cases in fit.cases.items()],
        version_2_defaults=config.has_version_2_defaults,
        prior_rule=None if config.has_untilted_prior else _TILTED_RULE,
        information=_write_information(fit),
    )


def _write_information(fit: Fit) -> dict[str, Json] | None:
    if (information := fit.information()) is None:
        return None
    triangle = information.cholesky[np.tril_indices(len(information.places))]
    is_at_fit = np.array_equal(information.centre, fit.joint.theta)
    entry = {"places": information.places.tolist(), "cholesky": _packed(triangle, "<f4")}
    return entry | without_defaults(
        centre=None if is_at_fit else _packed(information.centre, "<f8"),
        design=_write_design(information.design) if information.design else None,
    )


def _write_design(design: Design) -> dict[str, Json]:
    return design._asdict() | {"freedom": _packed(design.freedom, "<f8")}


def _finite(values: Sequence[float]) -> tuple[float, ...]:
    """JSON has no infinity, which a start that rules out a row can give."""
    return tuple(max(value, -sys.float_info.max) for value in values)


def read(text: str, source: str) -> Model:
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
        joint = read_nodes(document["nodes"], document.get("source"))
        if (step := document.get("step")) is not None:
            step = step if isinstance(step, str) else float(nonnegative_number("The step", step))
            joint = Joint(joint.graph.with_time_step(step), joint.theta, joint.unset)
        if "draws" in document:
            return _read_draws(joint, document["draws"])
        if "fit" not in document:
            return network_of(joint)
        return FittedNetwork(_read_fit(joint, document["fit"], document["version"]))
    except TooLargeError:
        raise
    except DECODING_ERRORS as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{source} is a damaged model file: {fault}") from None


def _read_draws(joint: Joint, entry: Json) -> PosteriorDraws:
    chains, draws, _ = (whole_number("A size of the draws", size, 1) for size in entry["shape"])
    graph, values = joint.graph, finite_numbers(_unpacked(entry["values"], "<f8"))
    hidden = positions(entry["hidden"], len(graph.nodes))
    fixed = positions(entry.get("fixed", ()), len(graph.nodes))
    thetas = values.reshape(chains, draws, len(joint.theta))
    constraints = _read_constraints(graph, entry, fixed)
    entries, impossible = _read_knowledge(joint.assembly, entry)
    return PosteriorDraws(Chains(graph, thetas, hidden, fixed, constraints, entries, impossible))


def _read_knowledge(assembly: Assembly, entry: Json) -> tuple[FixedEntries, Places]:
    graph, pairs = assembly.graph, entry.get("fixed_entries", ())
    positions([v for v, _ in pairs], len(graph.nodes))
    entries = tuple((v, read_entry_names(graph, v, names)) for v, names in pairs)
    return entries, _read_zeros(assembly, entry.get("impossible", ()))


def _read_constraints(graph: Graph, entry: Json, fixed: Sequence[int]) -> tuple[Constraint, ...]:
    return read_constraints(graph, list(map(read_value, entry.get("constraints", ()))), fixed)


def _read_zeros(assembly: Assembly, pairs: Json) -> Places:
    positions([v for v, _ in pairs], len(assembly.graph.nodes))
    parts = ((v, places, assembly.part(v)) for v, places in pairs)
    return tuple((v, positions(places, part.stop - part.start)) for v, places, part in parts)


def _read_cases(assembly: Assembly, entry: Json) -> tuple[int, Cases]:
    graph, weights = assembly.graph, finite_numbers(entry["weights"])
    [v] = positions([entry["node"]], len(graph.nodes))
    if not assembly.model_of(v).keeps_cases:
        raise ValueError(f"it has cases for {graph.name(v)}, whose kind keeps none")
    cards = np.array(graph.table_shape(v))
    codes = _unpacked(entry["states"], _code_type(graph, v)).reshape(len(cards), len(weights))
    if (codes >= cards[:, None]).any() or (weights < 0).any():
        raise ValueError(f"the cases of {graph.name(v)} have an unknown state or a negative weight")
    return v, Cases(codes.astype(graph.code_type), weights)


def _read_statistics(assembly: Assembly, lists: Json) -> Statistics:
    return Statistics(map(from_numbers, per_model(assembly, lists), assembly.nothing))


def _read_config(assembly: Assembly, fit: Json, version: int) -> FitConfig:
    graph = assembly.graph
    one_of("method", fit["method"], ("mle", "map", "bayes", "discriminative"))
    one_of("missing", fit["missing"], ("em", "available", "error"))
    hidden, fixed = (positions(fit[key], len(graph.nodes)) for key in ("hidden", "fixed"))
    marks = tuple((v, decoded(column)) for v, column in fit.get("interventions", ()))
    positions([v for v, _ in marks], len(graph.nodes))
    has_old_defaults = bool(fit.get("version_2_defaults", version < 3 and not assembly.is_plain))
    prior, constraints = read_saved_prior(fit["prior"]), _read_constraints(graph, fit, fixed)
    config = FitConfig(fit["method"], prior, fit["missing"], hidden, fixed, constraints, marks)
    zeros = _read_zeros(assembly, fit.get("zeros", ()))
    entries, impossible = _read_knowledge(assembly, fit)
    config = replace(config, fixed_entries=entries, impossible=impossible)
    config = replace(config, start_zeros=zeros, has_version_2_defaults=has_old_defaults)
    return replace(config, has_untilted_prior=_read_prior_rule(fit) == _UNTILTED_RULE)


def _read_prior_rule(fit: Json) -> int:
    rule = whole_number("prior_rule", fit.get("prior_rule", _UNTILTED_RULE), _UNTILTED_RULE)
    if rule > _TILTED_RULE:
        raise ValueError(f"its prior_rule is {rule}. If a newer release wrote it, upgrade {FORMAT}")
    return rule


def _read_history(report: Json, nodes: int) -> FitHistory:
    """The fields that version 1 lacks are empty or 0 there."""
    fields: dict[str, Any] = {"converged": bool(report["converged"])}
    fields["iterations"] = whole_number("iterations", report["iterations"], 0)
    for key in "objective", "restarts":
        fields[key] = tuple(map(float, report[key]))
    for key in "notes", "sources", "warnings":
        fields[key] = tuple(map(str, report.get(key, ())))
    for key in "approximate_rows", "skipped_steps", "first_rows", "starts", "starts_at_best":
        fields[key] = whole_number(key, report.get(key, 0), 0)
    fields["ancestors"] = tuple(
        (whole_number("A fingerprint", fingerprint, 0), nonnegative_number("A decay", weight, 1))
        for fingerprint, weight in report.get("ancestors", ())
    )
    fields["non_normal_roots"] = positions(report.get("non_normal_roots", ()), nodes)
    return FitHistory(**fields, design=str(report.get("design", "")))


def _read_weighting(report: Json) -> Weighting:
    rows, total, are_whole = report.get("weighting", Weighting())
    total = nonnegative_number("The weights' total", total)
    return Weighting(whole_number("The weighted rows", rows, 0), total, bool(are_whole))


def _read_design(joint: Joint, entry: Json) -> Design:
    freedom = finite_numbers(_unpacked(entry["freedom"], "<f8")).reshape(joint.theta.shape)
    if (freedom <= 0).any():
        raise ValueError("its survey has no degrees of freedom")
    unclustered = positions(entry["unclustered"], len(joint.graph.nodes))
    return Design(freedom, bool(entry["is_clustered"]), unclustered)


def _read_information(joint: Joint, entry: Json) -> Information:
    places = np.array(positions(entry["places"], len(joint.theta)), dtype=np.int64)
    triangle = finite_numbers(_unpacked(entry["cholesky"], "<f4"))
    if len(triangle) != len(places) * (len(places) + 1) // 2 or (np.diff(places) <= 0).any():
        raise ValueError("its information does not match the parameters that it lists")
    cholesky = np.zeros((len(places), len(places)))
    cholesky[np.tril_indices(len(places))] = triangle
    if (cholesky.diagonal() <= 0).any():
        raise ValueError("its information is not positive")
    centre, assembly = joint.theta, joint.assembly
    if "centre" in entry:
        centre = finite_numbers(_unpacked(entry["centre"], "<f8")).reshape(centre.shape)
        assembly.read([assembly.entry(centre, v) for v in range(len(joint.graph.nodes))])
    design = _read_design(joint, entry["design"]) if "design" in entry else None
    return Information(centre, places, cholesky, design)


def _read_fit(joint: Joint, fit: Json, version: int) -> Fit:
    assembly, report = joint.assembly, fit["report"]
    config = _read_config(assembly, fit, version)
    rows, empty_rows = (whole_number(key, report[key], 0) for key in ("rows", "empty_rows"))
    gaps = np.array(report["gaps"], dtype=np.int64).reshape(len(joint.graph.nodes))
    counts = _read_statistics(assembly, fit["counts"])
    available = _read_statistics(assembly, fit["available"]) if "available" in fit else counts
    expected = report.get("expected", config.missing == "em" and (config.hidden or gaps.any()))
    [log_jacobian] = finite_numbers([report.get("log_jacobian", 0)]).tolist()
    sufficient = SufficientStatistics(
        counts, gaps, rows, empty_rows, bool(expected), _read_weighting(report), log_jacobian
    )
    stored = stored_for_tables(assembly, None)
    if fit["pseudo_counts"] is not None:
        of_tables, *others = per_model(assembly, fit["pseudo_counts"])
        stored = of_tables, *(numbers if len(numbers) else None for numbers in others)
    cases = dict(_read_cases(assembly, entry) for entry in fit.get("cases", ()))
    information = _read_information(joint, fit["information"]) if "information" in fit else None
    history = _read_history(report, len(joint.graph.nodes))
    return Fit(joint, config, sufficient, available, stored, history, cases, Deferred(information))
