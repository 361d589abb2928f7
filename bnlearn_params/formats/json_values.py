"""The parts of a model file: nodes, kinds, priors and constraints."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.errors import FormatError, shown, whole_number
from bnlearn_params.formats.typed_labels import (
    Json,
    decoded,
    decoded_ranges,
    encoded,
    encoded_ranges,
)
from bnlearn_params.graph.annotations import Annotations
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import KINDS_BY_NAME, Kind, Table
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.states import States, checked_labels, has_own_order
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.graph.ties import with_ties
from bnlearn_params.graph.time import source_of
from bnlearn_params.learning.arguments import read_prior
from bnlearn_params.learning.expert import Expert
from bnlearn_params.model.assembly import Assembly, Joint, assembly_of
from bnlearn_params.model.estimators import Priors
from bnlearn_params.model.network import joint_of, network_of
from bnlearn_params.nodes.gaussian.prior import NormalGamma
from bnlearn_params.nodes.regression_kind import RegressionKind, absorbing_of, terms_of
from bnlearn_params.nodes.table.checks import check_entries
from bnlearn_params.nodes.table.constraints import Between, Monotone
from bnlearn_params.nodes.table.priors import BDeu, Hierarchical, PseudoCounts, Symmetric

_CLASSES: dict[str, type] = {
    "symmetric": Symmetric,
    "bdeu": BDeu,
    "hierarchical": Hierarchical,
    "pseudo_counts": PseudoCounts,
    "normal_gamma": NormalGamma,
    "between": Between,
    "monotone": Monotone,
}
"""The priors and constraints, by their names in a file. A kind has its own name, as `saved_as`."""
_NAMES = {cls: name for name, cls in _CLASSES.items()}


def write_value(value: Any) -> Json:
    """Write a kind, prior or constraint by its fields, and a mapping as pairs with typed keys."""
    name = _NAMES.get(type(value))
    if isinstance(value, Kind) and KINDS_BY_NAME.get(name := value.saved_as) is not type(value):
        raise FormatError(f"A model file cannot hold the kind {value!r}.")
    if name:
        given = {x.name: getattr(value, x.name) for x in fields(value)}
        if isinstance(value, RegressionKind):  # earlier releases know none of its optional fields
            given = {field: item for field, item in given.items() if item is not None}
        return {"kind": name} | {field: write_value(item) for field, item in given.items()}
    if isinstance(value, Mapping):
        return {"pairs": [[encoded(key), write_value(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return None if value is None else encoded(value)


def read_value(value: Json) -> Any:
    """Undo `write_value`."""
    match value:
        case {"kind": name, **arguments}:
            if (cls := _CLASSES.get(name) or KINDS_BY_NAME.get(name)) is None:
                raise ValueError(f"it names {shown(name)}, which is no kind or prior known here")
            return cls(**{str(field): read_value(item) for field, item in arguments.items()})
        case {"pairs": pairs}:
            return {decoded(key): read_value(item) for key, item in pairs}
    return decoded(value) if isinstance(value, dict) else value


def needs_version_3(joint: Joint) -> bool:
    """Whether some node or kind has a field that version 2 lacks, and could not ignore."""
    graph = joint.graph
    has_terms = any(terms_of(graph, v) is not None for v in range(graph.width))
    absorbs = any(map(absorbing_of, graph.kinds))
    return (
        has_terms
        or absorbs
        or bool(graph.transforms or graph.static or graph.decisions or joint.unset)
    )


def fits_version_1(prior: Priors) -> bool:
    if isinstance(prior, Expert):
        return joint_of(prior.network).assembly.is_plain
    return not isinstance(prior, Mapping)


def write_prior(prior: Priors) -> Json:
    if isinstance(prior, Mapping):
        pairs = [[encoded(node), write_prior(own)] for node, own in prior.items()]
        return {"kind": "by_node", "priors": pairs}
    if isinstance(prior, Expert):
        nodes, ess = write_nodes(joint_of(prior.network)), write_value(prior.ess)
        return {"kind": "expert", "nodes": nodes, "ess": ess, "per_row": prior.per_row}
    written = write_value(prior)
    if isinstance(prior, PseudoCounts) and prior.initial is None:
        del written["initial"]  # which earlier releases do not know
    return written


def read_saved_prior(entry: Json) -> Priors:
    match entry:
        case None:
            return None
        case {"kind": "by_node", "priors": pairs}:
            return read_prior({decoded(node): read_saved_prior(own) for node, own in pairs})
        case {"kind": "expert", "nodes": nodes, "ess": ess, "per_row": per_row}:
            return Expert(network_of(read_nodes(nodes)), read_value(ess), per_row=per_row)
    return read_prior(read_value(entry))


def per_node(assembly: Assembly, parts: Sequence[Floats | None]) -> list[list[float]]:
    """Deal out one flat array per local model to the nodes. Sharers each get a copy."""

    def numbers_of(v: int) -> list[float]:
        part = parts[assembly.owner[v]]
        if part is None:
            return []
        return list((part[assembly.part(v)] if assembly.is_table(v) else part).tolist())

    return [numbers_of(v) for v in range(len(assembly.graph.nodes))]


def per_model(assembly: Assembly, lists: Json) -> list[Floats]:
    """Undo `per_node`, and check what can be checked without knowing what the numbers are."""
    arrays, layout = list(map(finite_numbers, lists)), assembly.tables.layout
    has_every_node = len(arrays) == len(assembly.graph.nodes)
    if not has_every_node or [len(arrays[v]) for v in layout.nodes] != layout.sizes.tolist():
        raise ValueError("a table has the wrong number of cells")
    tables = np.concatenate([np.empty(0), *(arrays[v] for v in layout.nodes)])
    check_entries(layout, tables)
    for first, *others in (*assembly.graph.ties, *assembly.nodes_of[1:]):
        if not all(np.array_equal(arrays[v], arrays[first]) for v in others):
            raise ValueError(f"{assembly.graph.name(first)} and a sharer of it differ")
    return [tables, *(arrays[nodes[0]] for nodes in assembly.nodes_of[1:])]


def finite_numbers(values: Json) -> Floats:
    array = np.array(values, dtype=np.float64)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise ValueError("a list of numbers is not flat and finite")
    return array


def positions(values: Json, count: int) -> tuple[int, ...]:
    """Check that the values are whole numbers from 0 up to `count`, as those of nodes are."""
    if any(whole_number("A node's number", v, 0) >= count for v in values):
        raise ValueError(f"{shown(values)} are not all numbers of nodes")
    return tuple(values)


def without_defaults(**fields: Json) -> dict[str, Json]:
    """Leave out what is empty or false, so that a file has no field that an old version lacks."""
    return {key: value for key, value in fields.items() if value}


def _write_states(states: States) -> dict[str, Json]:
    return {"states": list(map(encoded, states.labels))} | without_defaults(
        ordered=states.is_ordered and not has_own_order(states.labels),
        ranges=states.given_ranges and encoded_ranges(states.given_ranges),
        aliases=[[encoded(alias), code] for alias, code in states.aliases],
    )


def _read_states(node: Json) -> States:
    labels = checked_labels(node["name"], list(map(decoded, node["states"])))
    aliases = [(decoded(alias), code) for alias, code in node.get("aliases", ())]
    positions([code for _, code in aliases], len(labels))
    ranges = decoded_ranges(node["ranges"], len(labels)) if "ranges" in node else None
    return States(labels, bool(node.get("ordered")) or has_own_order(labels), ranges, aliases)


def _key(assembly: Assembly, v: int) -> str:
    return "table" if assembly.is_table(v) else "parameters"


def write_nodes(joint: Joint) -> list[dict[str, Json]]:
    """Write every node. The copies that time adds take their states and kind from their source."""
    graph, assembly, nodes = joint.graph, joint.assembly, []
    for v, (name, states) in enumerate(zip(graph.nodes, graph.declared, strict=True)):
        node = {"name": encoded(name)}
        if v < graph.width and states is not None:
            node |= _write_states(states)
        if v < graph.width and not assembly.is_table(v):
            node["kind"] = write_value(graph.kinds[v])
        if v in graph.static:
            node["static"] = True
        if v < graph.width and (first := graph.tied_with(v)[0]) != v:
            node["tied_to"] = first
        node |= _write_from_file(joint, v)
        numbers = joint.theta[assembly.part(v)].tolist()
        nodes.append(node | {"parents": graph.parents[v], _key(assembly, v): numbers})
    return nodes


def _write_from_file(joint: Joint, v: int) -> dict[str, Json]:
    """Write what an expert's file said of node v."""
    graph = joint.graph
    return without_defaults(
        decision=v in graph.decisions,
        unset=np.flatnonzero(joint.unset.get(v, ())).tolist(),
        title=graph.annotations.titles.get(graph.nodes[v]),
        position=graph.annotations.positions.get(graph.nodes[v]),
    )


def _read_annotations(own: Mapping[Label, Json], source: Json) -> Annotations:
    titles = {name: str(node["title"]) for name, node in own.items() if "title" in node}
    pairs = {x: finite_numbers(node["position"]) for x, node in own.items() if "position" in node}
    places = {name: (float(x), float(y)) for name, (x, y) in pairs.items()}
    if not source:
        return Annotations(titles, places)
    extras = tuple(map(str, source["extras"]))
    return Annotations(titles, places, str(source["name"]), str(source["encoding"]), extras)


def write_source(annotations: Annotations) -> dict[str, Json] | None:
    """Name the expert's file, if `save` would have to warn of what that holds."""
    if not annotations.extras:
        return None
    name, encoding, extras = annotations.source, annotations.encoding, annotations.extras
    return {"name": name, "encoding": encoding, "extras": extras}


def _read_decisions(graph: Graph, nodes: Json) -> frozenset[int]:
    decisions = frozenset(v for v, node in enumerate(nodes) if node.get("decision"))
    if any(graph.parents[v] or type(graph.kinds[v]) is not Table for v in decisions):
        raise ValueError("a decision is not a plain root")
    return decisions


def _read_unset(graph: Graph, v: int, rows: Json) -> Flags:
    is_unset = np.zeros(graph.row_count(v), np.bool_)
    is_unset[list(positions(rows, len(is_unset)))] = True
    return is_unset


def read_nodes(nodes: Json, source: Json = None) -> Joint:
    """Undo `write_nodes`, with all the checks that `Structure` and `Network` make."""
    names = [decoded(node["name"]) for node in nodes]
    own = {name: node for name, node in zip(names, nodes, strict=True) if source_of(name) is name}
    edges = [(names[u], x) for x in own for u in positions(own[x]["parents"], len(names))]
    states: dict[Label, Any] = {x: _read_states(own[x]) for x in own if "states" in own[x]}
    kinds = {name: read_value(node["kind"]) for name, node in own.items() if "kind" in node}
    static = [name for name, node in own.items() if node.get("static")]
    graph = graph_of(Structure(edges, nodes=own, states=states, kinds=kinds, static=static))
    if list(graph.nodes) != names:
        raise ValueError("its nodes are repeated, or do not fit its edges")
    graph.annotations = _read_annotations(own, source)
    graph.decisions = _read_decisions(graph, nodes)
    ties = ((v, node["tied_to"]) for v, node in enumerate(nodes) if "tied_to" in node)
    graph = with_ties(graph, [positions(pair, graph.width) for pair in ties])
    assembly = assembly_of(graph)
    parts = per_model(assembly, [node[_key(assembly, v)] for v, node in enumerate(nodes)])
    if [len(part) for part in parts] != [model.size for model in assembly.models]:
        raise ValueError("a node has the wrong number of parameters")
    unchecked = np.concatenate(parts)
    entries = [assembly.entry(unchecked, v) for v in range(len(names))]
    unset = {v: _read_unset(graph, v, x["unset"]) for v, x in enumerate(nodes) if "unset" in x}
    return Joint(graph, assembly.read(entries, tables=parts[0]), unset)
