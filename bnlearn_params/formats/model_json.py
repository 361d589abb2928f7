"""The model file: everything that a network or a fitted model holds, as JSON.

`docs/files.md` describes it. A change to it needs a new `VERSION` and a reader for the old one.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import FormatError, TooLargeError, one_of, shown, whole_number
from bnlearn_params.formats.scanner import check_item_count, check_nesting
from bnlearn_params.formats.typed_labels import DECODING_ERRORS, decoded, encoded
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.learning.expert import Expert
from bnlearn_params.model.assembly import Joint, Statistics, assembly_of
from bnlearn_params.model.counts import Tally
from bnlearn_params.model.estimators import Recipe
from bnlearn_params.model.fitted import Fit, FittedNetwork, fit_of
from bnlearn_params.model.network import Network, joint_of, network_of
from bnlearn_params.model.report import Course
from bnlearn_params.nodes.local_model import Prior
from bnlearn_params.nodes.table.checks import check_entries, checked_tables
from bnlearn_params.nodes.table.priors import BDeu, Hierarchical, PseudoCounts, Symmetric

FORMAT = "bnlearn-params"
VERSION = 1


def write(network: Network) -> Iterator[str]:
    document = {"format": FORMAT, "version": VERSION, "nodes": _write_nodes(joint_of(network))}
    if isinstance(network, FittedNetwork):
        document["fit"] = _write_fit(fit_of(network))
    yield json.dumps(document, allow_nan=False)


def _per_node(graph: Graph, flat: Floats) -> list[list[float]]:
    return [
        part.tolist() for part in np.split(flat, assembly_of(graph).tables.layout.offsets[1:-1])
    ]


def _write_nodes(joint: Joint) -> list[dict[str, Any]]:
    graph = joint.graph
    return [
        {
            "name": encoded(graph.nodes[v]),
            "states": [encoded(state) for state in graph.states(v).labels],
            "parents": graph.parents[v],
            "table": table,
        }
        for v, table in enumerate(_per_node(graph, joint.theta))
    ]


def _write_fit(fit: Fit) -> dict[str, Any]:
    recipe, tally, course, graph = fit.recipe, fit.tally, fit.course, fit.joint.graph
    return {
        "method": recipe.method,
        "prior": _write_prior(recipe.prior),
        "missing": recipe.missing,
        "hidden": recipe.hidden,
        "fixed": recipe.fixed,
        "counts": _per_node(graph, tally.statistics[0]),
        "pseudo_counts": None if fit.stored[0] is None else _per_node(graph, fit.stored[0]),
        "report": {
            "rows": tally.rows,
            "empty_rows": tally.empty_rows,
            "gaps": tally.gaps.tolist(),
            "objective": course.objective,
            "iterations": course.iterations,
            "converged": course.converged,
            "restarts": course.restarts,
        },
    }


def _write_value(value: Any) -> Any:
    """Write a number or an array as it is, and a mapping as pairs, whose keys keep their types."""
    if isinstance(value, Mapping):
        return {"pairs": [[encoded(key), _write_value(item)] for key, item in value.items()]}
    return np.asarray(value).tolist()


def _read_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {decoded(key): _read_value(item) for key, item in value["pairs"]}
    return value


def _write_prior(prior: Prior | None) -> dict[str, Any] | None:
    match prior:
        case Symmetric():
            return {"kind": "symmetric", "alpha": prior.alpha}
        case BDeu():
            return {"kind": "bdeu", "ess": prior.ess}
        case Hierarchical():
            return {"kind": "hierarchical"}
        case PseudoCounts():
            return {"kind": "pseudo_counts", "tables": _write_value(prior.tables)}
        case Expert():
            nodes, ess = _write_nodes(joint_of(prior.network)), _write_value(prior.ess)
            return {"kind": "expert", "nodes": nodes, "ess": ess, "per_row": prior.per_row}
    return None


def _read_prior(entry: Any) -> Prior | None:
    match entry:
        case None:
            return None
        case {"kind": "symmetric", "alpha": alpha}:
            return Symmetric(alpha)
        case {"kind": "bdeu", "ess": ess}:
            return BDeu(ess)
        case {"kind": "hierarchical"}:
            return Hierarchical()
        case {"kind": "pseudo_counts", "tables": tables}:
            return PseudoCounts(_read_value(tables))
        case {"kind": "expert", "nodes": nodes, "ess": ess, "per_row": per_row}:
            return Expert(_read_network(nodes), _read_value(ess), per_row=per_row)
    raise ValueError(f"{shown(entry)} is not a prior")


def read(text: str, source: str) -> Network:
    check_nesting(text, "[]{}", source)
    check_item_count(text.count("[") + text.count("{") + text.count('"') // 2, 8, "items", source)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{source} is truncated or is not JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FormatError(f"{source} is not a {FORMAT} model file.")
    if document.get("version") != VERSION:
        raise FormatError(
            f"{source} has format version {shown(document.get('version'))}, and this release "
            f"reads version {VERSION}. If a newer release wrote it, upgrade {FORMAT}."
        )
    try:
        network = _read_network(document["nodes"])
        return _read_fit(network, document["fit"]) if "fit" in document else network
    except TooLargeError:
        raise
    except DECODING_ERRORS as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{source} is a damaged model file: {fault}") from None


def _positions(values: Any, count: int) -> tuple[int, ...]:
    if any(whole_number("A node's number", v, 0) >= count for v in values):
        raise ValueError(f"{shown(values)} are not all numbers of nodes")
    return tuple(values)


def _read_flat(structure: Structure, tables: Any) -> Floats:
    layout = assembly_of(graph_of(structure)).tables.layout
    sizes = layout.sizes.tolist()
    arrays = [np.array(table, dtype=np.float64) for table in tables]
    if [array.shape for array in arrays] != [(size,) for size in sizes]:
        raise ValueError("a table has the wrong number of cells")
    flat = np.concatenate(arrays)
    check_entries(layout, flat)
    return flat


def _read_network(nodes: Any) -> Network:
    names = [decoded(node["name"]) for node in nodes]
    edges = [
        (names[u], name)
        for name, node in zip(names, nodes, strict=True)
        for u in _positions(node["parents"], len(names))
    ]
    states = {
        name: list(map(decoded, node["states"])) for name, node in zip(names, nodes, strict=True)
    }
    structure = Structure(edges, nodes=names, states=states)
    theta = _read_flat(structure, [node["table"] for node in nodes])
    graph = graph_of(structure)
    return network_of(Joint(graph, checked_tables(assembly_of(graph).tables.layout, theta)))


def _read_fit(network: Network, fit: Any) -> FittedNetwork:
    structure, facts = network.structure, fit["report"]
    one_of("method", fit["method"], ("mle", "map", "bayes", "discriminative"))
    one_of("missing", fit["missing"], ("em", "available", "error"))
    hidden, fixed = (_positions(fit[key], len(network.nodes)) for key in ("hidden", "fixed"))
    recipe = Recipe(fit["method"], _read_prior(fit["prior"]), fit["missing"], hidden, fixed)
    rows, empty_rows, iterations = (
        whole_number(key, facts[key], 0) for key in ("rows", "empty_rows", "iterations")
    )
    gaps = np.array(facts["gaps"], dtype=np.int64).reshape(len(network.nodes))
    counts = Statistics([_read_flat(structure, fit["counts"])])
    tally = Tally(
        counts, gaps, rows, empty_rows, recipe.missing == "em" and bool(hidden or gaps.any())
    )
    objective, restarts = (tuple(map(float, facts[key])) for key in ("objective", "restarts"))
    course = Course(objective, iterations, bool(facts["converged"]), restarts)
    pseudo = None if fit["pseudo_counts"] is None else _read_flat(structure, fit["pseudo_counts"])
    return FittedNetwork(Fit(joint_of(network), recipe, tally, counts, (pseudo,), course))
