"""The parts of a model file: nodes, kinds, priors and constraints."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, cast

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import FormatError, shown, whole_number
from bnlearn_params.formats.typed_labels import decoded, decoded_ranges, encoded, encoded_ranges
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.states import States, checked_labels, has_own_order
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.graph.time import source_of
from bnlearn_params.learning.expert import Expert
from bnlearn_params.learning.recipes import read_prior
from bnlearn_params.model.assembly import Assembly, Joint, assembly_of
from bnlearn_params.model.estimators import Priors
from bnlearn_params.model.network import joint_of, network_of
from bnlearn_params.nodes.gaussian.model import Gaussian
from bnlearn_params.nodes.gaussian.prior import NormalGamma
from bnlearn_params.nodes.logistic.model import Logistic
from bnlearn_params.nodes.noisy_max.model import NoisyMax
from bnlearn_params.nodes.table.checks import check_entries, checked_tables
from bnlearn_params.nodes.table.constraints import Between, Monotone
from bnlearn_params.nodes.table.priors import BDeu, Hierarchical, PseudoCounts, Symmetric

_CLASSES: dict[str, Any] = {
    "symmetric": Symmetric,
    "bdeu": BDeu,
    "hierarchical": Hierarchical,
    "pseudo_counts": PseudoCounts,
    "normal_gamma": NormalGamma,
    "gaussian": Gaussian,
    "logistic": Logistic,
    "noisy_max": NoisyMax,
    "between": Between,
    "monotone": Monotone,
}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def write_value(value: Any) -> Any:
    """Write one of `_CLASSES` by its arguments, and a mapping as pairs, to keep its keys' types."""
    if type(value) in _NAMES:
        return {"kind": _NAMES[type(value)]} | {
            x.name: write_value(getattr(value, x.name)) for x in fields(value)
        }
    if isinstance(value, Mapping):
        return {"pairs": [[encoded(key), write_value(item)] for key, item in value.items()]}
    if isinstance(value, Kind):
        raise FormatError(f"A model file cannot hold the kind {value!r}.")
    return (
        value.tolist()
        if isinstance(value, np.ndarray)
        else None
        if value is None
        else encoded(value)
    )


def read_value(value: Any) -> Any:
    match value:
        case {"kind": kind, **arguments}:
            return _CLASSES[kind](
                **{str(name): read_value(item) for name, item in arguments.items()}
            )
        case {"pairs": pairs}:
            return {decoded(key): read_value(item) for key, item in pairs}
    return decoded(value) if isinstance(value, dict) else value


def fits_version_1(prior: Priors) -> bool:
    if isinstance(prior, Expert):
        return joint_of(prior.network).assembly.is_plain
    return not isinstance(prior, Mapping)


def write_prior(prior: Priors) -> Any:
    if isinstance(prior, Mapping):
        return {
            "kind": "by_node",
            "priors": [[encoded(node), write_prior(own)] for node, own in prior.items()],
        }
    if isinstance(prior, Expert):
        nodes = write_nodes(joint_of(prior.network))
        return {
            "kind": "expert",
            "nodes": nodes,
            "ess": write_value(prior.ess),
            "per_row": prior.per_row,
        }
    return write_value(prior)


def read_saved_prior(entry: Any) -> Any:
    match entry:
        case None:
            return None
        case {"kind": "by_node", "priors": pairs}:
            return read_prior({decoded(node): read_saved_prior(own) for node, own in pairs})
        case {"kind": "expert", "nodes": nodes, "ess": ess, "per_row": per_row}:
            return Expert(network_of(read_nodes(nodes)), read_value(ess), per_row=per_row)
    return read_prior(read_value(entry))


def per_node(assembly: Assembly, parts: Sequence[Floats | None]) -> list[list[float]]:
    """Deal out one flat array per local model to the nodes."""
    found: list[list[float]] = [[] for _ in assembly.graph.nodes]
    for model, part in zip(assembly.models, parts, strict=True):
        for v in model.nodes if part is not None else ():
            cells = model.part(v) if model is assembly.tables else slice(None)
            found[v] = cast(Floats, part)[cells].tolist()
    return found


def finite_numbers(values: Any) -> Floats:
    array = np.array(values, dtype=np.float64)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise ValueError("a list of numbers is not flat and finite")
    return array


def per_model(assembly: Assembly, lists: Any) -> list[Floats]:
    """Undo `per_node`."""
    arrays, layout = list(map(finite_numbers, lists)), assembly.tables.layout
    if (
        len(arrays) != len(assembly.graph.nodes)
        or [len(arrays[v]) for v in layout.nodes] != layout.sizes.tolist()
    ):
        raise ValueError("a table has the wrong number of cells")
    parts = [
        np.concatenate([np.empty(0), *(arrays[v] for v in model.nodes)])
        for model in assembly.models
    ]
    check_entries(layout, parts[0])
    return parts


def positions(values: Any, count: int) -> tuple[int, ...]:
    if any(whole_number("A node's number", v, 0) >= count for v in values):
        raise ValueError(f"{shown(values)} are not all numbers of nodes")
    return tuple(values)


def _write_states(states: States) -> dict[str, Any]:
    optional = {
        "ordered": states.is_ordered and not has_own_order(states.labels),
        "ranges": states.given_ranges and encoded_ranges(states.given_ranges),
        "aliases": [[encoded(alias), code] for alias, code in states.aliases],
    }
    return {"states": list(map(encoded, states.labels))} | {
        key: x for key, x in optional.items() if x
    }


def _read_states(node: Any) -> States:
    labels = checked_labels(node["name"], list(map(decoded, node["states"])))
    aliases = [
        (decoded(alias), *positions([code], len(labels))) for alias, code in node.get("aliases", ())
    ]
    ranges = decoded_ranges(node["ranges"], len(labels)) if "ranges" in node else None
    return States(
        labels, bool(node.get("ordered")) or has_own_order(labels), ranges, cast(Any, aliases)
    )


def _key(assembly: Assembly, v: int) -> str:
    return "table" if assembly.is_table(v) else "parameters"


def write_nodes(joint: Joint) -> list[dict[str, Any]]:
    graph, assembly, nodes = joint.graph, joint.assembly, []
    for v, numbers in enumerate(per_node(assembly, [joint.theta[part] for part in assembly.parts])):
        node, states = {"name": encoded(graph.nodes[v])}, graph.declared[v]
        node |= _write_states(states) if states is not None and v < graph.width else {}
        node |= (
            {"kind": write_value(graph.kinds[v])}
            if v < graph.width and not assembly.is_table(v)
            else {}
        )
        nodes.append(node | {"parents": graph.parents[v], _key(assembly, v): numbers})
    return nodes


def read_nodes(nodes: Any) -> Joint:
    names = [decoded(node["name"]) for node in nodes]
    own = {name: node for name, node in zip(names, nodes, strict=True) if source_of(name) is name}
    graph = graph_of(
        Structure(
            [
                (names[u], name)
                for name, node in own.items()
                for u in positions(node["parents"], len(names))
            ],
            nodes=own,
            states={
                name: cast(Any, _read_states(node))
                for name, node in own.items()
                if "states" in node
            },
            kinds={name: read_value(node["kind"]) for name, node in own.items() if "kind" in node},
        )
    )
    if list(graph.nodes) != names:
        raise ValueError("its nodes are repeated, or do not fit its edges")
    assembly = assembly_of(graph)
    tables, *others = per_model(
        assembly,
        [node[_key(assembly, v)] for v, node in enumerate(nodes)],
    )
    pairs = zip(assembly.models[1:], others, strict=True)
    checked = (
        model.read([model.parameters(x.reshape(model.size), model.nodes[0])]) for model, x in pairs
    )
    return Joint(graph, np.concatenate([checked_tables(assembly.tables.layout, tables), *checked]))
