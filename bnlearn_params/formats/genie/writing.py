"""Writing a network as XDSL, with its noisy-MAX nodes or else its temporal plate."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from bnlearn_params.errors import FormatError, listed, warn
from bnlearn_params.formats.node_texts import NodeText, Parameters, identifier, node_texts
from bnlearn_params.formats.xml_tree import escaped, spelt_numbers
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.states import States
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.model.assembly import Joint, assembly_of
from bnlearn_params.model.network import Network, joint_of, network_of
from bnlearn_params.nodes.noisy_max.model import NoisyMax

# An id in GeNIe: a letter, then letters, digits or _.
_ID = re.compile(r"[A-Za-z]\w*", re.ASCII)


def write(network: Network) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<smile version="1.0" id="unknown" numsamples="10000">'
    graph = graph_of(network)
    if len(graph.static) == graph.width:
        fault = "XDSL cannot hold a network whose nodes are all static, as its plate is empty."
        raise FormatError(f"{fault} Save as .json, or save network.initial.")
    if graph.is_dynamic:
        yield from _node_lines(network.initial, on_plate=set(range(graph.width)) - graph.static)
        yield from _transition_lines(joint_of(network))
    else:
        yield from _node_lines(_with_absent_last(network), on_plate=())
    yield "</smile>"


def _node_lines(network: Network, on_plate: Collection[int]) -> Iterator[str]:
    """Yield the ``nodes``. Those `on_plate` repeat in each step; with any, all become tables."""
    graph = graph_of(network)
    nodes = node_texts(network, "XDSL", None if on_plate else NoisyMax)
    _check_ids(nodes)
    yield "  <nodes>"
    for v in graph.order:  # GeNIe needs parents before their children
        node = nodes[v]
        tag = "noisymax" if node.parameters else "cpt"
        plate = ' dynamic="plate"' if v in on_plate else ""
        yield f'    <{tag} id="{node.name}"{plate}>'
        yield from (f'      <state id="{escaped("XDSL", state)}" />' for state in node.states)
        if node.parents:
            yield _field("parents", " ".join(parent.name for parent in node.parents))
        if node.parameters:
            yield from _noisy_max_lines(graph, v, node.parameters)
        else:
            yield _field("probabilities", " ".join(map(" ".join, node.rows)))
        yield f"    </{tag}>"
    yield "  </nodes>"


def _check_ids(nodes: list[NodeText]) -> None:
    """Refuse names that XDSL cannot hold. Warn of what we can read back and GeNIe cannot."""
    node_ids = [identifier("XDSL", node.name) for node in nodes]
    state_ids = [state for node in nodes for state in node.states]
    for role, names in (("nodes", node_ids), ("states", state_ids)):
        if invalid := [name for name in dict.fromkeys(names) if not _ID.fullmatch(name)]:
            rule = "its ids start with a letter, and have only ASCII letters, digits and _"
            warn(f"GeNIe may refuse the {role} {listed(invalid, 6)}: {rule}. Rename them.")
    if constant := [node.name for node in nodes if len(node.states) < 2]:
        fault = f"GeNIe may refuse the nodes {listed(constant, 6)}, which have only one state."
        warn(f"{fault} Declare a second, or leave them out.")


def _with_absent_last(network: Network) -> Network:
    """Reverse the states of each noisy-MAX child whose absent state is first, as GeNIe needs."""
    joint = joint_of(network)
    graph = joint.graph
    reversed_states = {
        v: States(graph.states(v).labels[::-1])
        for v, kind in enumerate(graph.kinds)
        if isinstance(kind, NoisyMax) and kind.absent_code(graph, v) == 0
    }
    if not reversed_states:
        return network
    new_graph = graph.with_states(reversed_states)
    theta = assembly_of(new_graph).aligned(joint.theta, graph, "the network")
    return network_of(Joint(new_graph, theta))


def _noisy_max_lines(graph: Graph, v: int, parameters: Parameters) -> Iterator[str]:
    kind = graph.kinds[v]
    assert isinstance(kind, NoisyMax)
    strengths, rows = [], []
    for u, links in zip(graph.parents[v], parameters["links"].values(), strict=True):
        absent = kind.absent_code(graph, u)
        order = [code for code in range(graph.cards[u]) if code != absent] + [absent]
        strengths += order
        rows.append(links[order])
    yield _field("strengths", spelt_numbers(strengths))
    yield _field("parameters", spelt_numbers(np.vstack([*rows, parameters["leak"]])))


def _transition_lines(joint: Joint) -> Iterator[str]:
    """Yield the table for later steps of each node that has parents in the previous step."""
    graph = joint.graph
    yield '  <dynamic numslices="10">'
    for v, parents in enumerate(graph.parents[: graph.width]):
        lagged = [str(graph.nodes[graph.sources[u]]) for u in parents if u >= graph.width]
        if not lagged:
            continue
        lagged_last = np.argsort([u >= graph.width for u in parents], kind="stable")
        table = joint.assembly.table(joint.theta, v).transpose(*lagged_last, -1)
        yield f'    <cpt id="{graph.nodes[v]}" order="1">'
        yield _field("parents", " ".join(lagged))
        yield _field("probabilities", spelt_numbers(table))
        yield "    </cpt>"
    yield "  </dynamic>"


def _field(tag: str, text: str) -> str:
    return f"      <{tag}>{text}</{tag}>"
