"""The model file: everything that a network or a fitted model holds, as JSON.

`docs/files.md` describes it. A change to it needs a new `VERSION` and a reader for the old one.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bnlearn_params.errors import FormatError, TooLargeError, one_of, shown, whole_number
from bnlearn_params.formats.scanner import check_item_count, check_nesting
from bnlearn_params.formats.typed_labels import DECODING_ERRORS, decoded, encoded
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure
from bnlearn_params.model import priors
from bnlearn_params.model.counts import Counts
from bnlearn_params.model.fitted import FittedNetwork, Recipe
from bnlearn_params.model.network import Network
from bnlearn_params.model.report import FitReport, Trace
from bnlearn_params.model.tables import as_probabilities, check_entries

FORMAT = "bnlearn-params"
VERSION = 1


def write(network: Network) -> Iterator[str]:
    document = {"format": FORMAT, "version": VERSION, "nodes": _write_nodes(network)}
    if isinstance(network, FittedNetwork):
        document["fit"] = _write_fit(network)
    yield json.dumps(document, allow_nan=False)


def _per_node(structure: Structure, flat: Floats) -> list[list[float]]:
    return [part.tolist() for part in np.split(flat, structure._layout.offsets[1:-1])]


def _write_nodes(network: Network) -> list[dict[str, Any]]:
    structure = network.structure
    return [
        {
            "name": encoded(node),
            "states": [encoded(state) for state in network.states(node)],
            "parents": structure._parents[v],
            "table": table,
        }
        for v, (node, table) in enumerate(
            zip(network.nodes, _per_node(structure, network._theta), strict=True)
        )
    ]


def _write_fit(model: FittedNetwork) -> dict[str, Any]:
    recipe, report, structure = model._recipe, model.report, model.structure
    return {
        "method": recipe.method,
        "prior": _write_prior(recipe.prior),
        "missing": recipe.missing,
        "hidden": recipe.hidden,
        "fixed": recipe.fixed,
        "counts": _per_node(structure, model.counts._flat),
        "pseudo_counts": None if model._pseudo is None else _per_node(structure, model._pseudo),
        "report": {
            "rows": report.rows,
            "empty_rows": report.empty_rows,
            "gaps": model.counts._gaps.tolist(),
            "objective": report.objective,
            "iterations": report.iterations,
            "converged": report.converged,
            "restarts": report.restarts,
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


def _write_prior(prior: priors.Prior | None) -> dict[str, Any] | None:
    match prior:
        case priors.Symmetric():
            return {"kind": "symmetric", "alpha": prior.alpha}
        case priors.BDeu():
            return {"kind": "bdeu", "ess": prior.ess}
        case priors.Hierarchical():
            return {"kind": "hierarchical"}
        case priors.PseudoCounts():
            return {"kind": "pseudo_counts", "tables": _write_value(prior.tables)}
        case priors.Expert():
            nodes, ess = _write_nodes(prior.network), _write_value(prior.ess)
            return {"kind": "expert", "nodes": nodes, "ess": ess, "per_row": prior.per_row}
    return None


def _read_prior(entry: Any) -> priors.Prior | None:
    match entry:
        case None:
            return None
        case {"kind": "symmetric", "alpha": alpha}:
            return priors.Symmetric(alpha)
        case {"kind": "bdeu", "ess": ess}:
            return priors.BDeu(ess)
        case {"kind": "hierarchical"}:
            return priors.Hierarchical()
        case {"kind": "pseudo_counts", "tables": tables}:
            return priors.PseudoCounts(_read_value(tables))
        case {"kind": "expert", "nodes": nodes, "ess": ess, "per_row": per_row}:
            return priors.Expert(_read_network(nodes), _read_value(ess), per_row=per_row)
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
    sizes = np.diff(structure._layout.offsets).tolist()
    arrays = [np.array(table, dtype=np.float64) for table in tables]
    if [array.shape for array in arrays] != [(size,) for size in sizes]:
        raise ValueError("a table has the wrong number of cells")
    flat = np.concatenate(arrays)
    check_entries(structure, flat)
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
    return Network._from_flat(structure, as_probabilities(structure, theta))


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
    counts = Counts._from_flat(structure, _read_flat(structure, fit["counts"]), rows, gaps)
    objective, restarts = (tuple(map(float, facts[key])) for key in ("objective", "restarts"))
    trace = Trace(objective, iterations, bool(facts["converged"]), restarts)
    pseudo = None if fit["pseudo_counts"] is None else _read_flat(structure, fit["pseudo_counts"])
    return FittedNetwork(network._theta, pseudo, recipe, FitReport(counts, trace, empty_rows))
