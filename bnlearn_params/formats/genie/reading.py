"""Reading XDSL. Deterministic nodes become tables, and by default so do noisy-MAX nodes."""

import math
from collections.abc import Sequence

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.errors import FormatError, listed, shown
from bnlearn_params.formats.genie.annotations import annotate
from bnlearn_params.formats.network_builder import Entry, NetworkBuilder, Shape
from bnlearn_params.formats.state_meanings import StateMeanings
from bnlearn_params.formats.tables import from_agrum_order, without_rounding_errors
from bnlearn_params.formats.xml_tree import Element, has_comments, parse
from bnlearn_params.nodes.noisy_max.links import expanded
from bnlearn_params.nodes.noisy_max.model import NoisyMax
from bnlearn_params.nodes.table.checks import as_probabilities
from bnlearn_params.nodes.table.layout import RowLayout

_CHANCE_TAGS = ("cpt", "deterministic", "noisymax", "noisyadder")


def read(content: bytes, source: str, expand: bool) -> NetworkBuilder:
    """Read an XDSL file. Without `expand`, noisy-MAX nodes keep that kind, unless over time."""
    builder, nodes, transitions = read_nodes(content, source)
    for node in nodes:
        if node.tag in _CHANCE_TAGS:
            builder.add_node(node.name, node.states, node.line)
        else:
            read_states = node.read_states if node.tag == "decision" else None
            builder.add_non_chance_node(node.name, node.tag, node.line, read_states)
    states = {node.name: node.states for node in nodes}
    builder.static = _contemporals(nodes, transitions)
    is_over_time = bool(transitions or builder.static)
    for node in nodes:
        if node.tag == "noisymax" and not expand and not is_over_time:
            builder.add_family(node.family(len(nodes)), node.line, node.read_noisy_max)
            builder.kinds[node.name] = node.noisy_max_kind(node.family(len(nodes)), states)
        elif node.tag in _CHANCE_TAGS:
            builder.add_family(node.family(len(nodes)), node.line, node.read_table)
    _add_transitions(nodes, transitions)
    return builder


def read_nodes(content: bytes, source: str) -> tuple[NetworkBuilder, list["Node"], list["Node"]]:
    """Return a builder that has only the annotations, the nodes, and their later steps."""
    root, builder = parse(content, source, "smile"), NetworkBuilder(source)
    layouts = [element for element in _inside(root, "extensions") if element.tag == "genie"]
    is_agrum = any(layout.attributes.get("app", "").startswith("aGrUM") for layout in layouts)
    nodes = [Node(builder, element, is_agrum) for element in _inside(root, "nodes")]
    builder.annotator.note("comments", has_comments(content))
    annotate(builder.annotator, root)
    return builder, nodes, [Node(builder, element) for element in _inside(root, "dynamic")]


def _inside(root: Element, tag: str) -> list[Element]:
    """Return the children of those children of the root that have this tag."""
    return [element for group in root.find_all(tag) for element in group.children]


def _contemporals(nodes: list["Node"], transitions: list["Node"]) -> list[str]:
    """Return the nodes off the plate, if there is one. Anchors and terminal nodes are refused."""
    places = [node.element.attributes.get("dynamic") for node in nodes]
    for node, place in zip(nodes, places, strict=True):
        if place not in (None, "plate") and node.tag in _CHANCE_TAGS:
            raise node.error(
                f"has dynamic={shown(place)}, so it is an anchor or a terminal node, which is "
                "linked to the first or the last step alone. In GeNIe, move it onto the plate or "
                "among the contemporals, or unroll the network."
            )
    off_plate = [node.name for node, place in zip(nodes, places, strict=True) if place is None]
    for node in transitions:
        if node.name in off_plate:
            raise node.error("is off the temporal plate, so it can have no arcs across time.")
    return off_plate if "plate" in places else []


def _add_transitions(nodes: list["Node"], transitions: list["Node"]) -> None:
    for node in transitions:
        order = node.element.attributes.get("order", "1")
        if order != "1" or node.tag not in ("cpt", "deterministic"):
            raise node.error("needs a table with arcs of order 1: edges reach one step back.")
        node.builder.add_transition(node.family(len(nodes)), node.line, node.read_table)


class Node:
    """A node's element, whose `tag` is its type. `is_agrum` says that aGrUM wrote its table."""

    def __init__(self, builder: NetworkBuilder, element: Element, is_agrum: bool = False) -> None:
        self.builder, self.element, self.is_agrum = builder, element, is_agrum
        self.tag, self.line = element.tag, element.line
        try:
            self.name = element.attributes["id"]
            self.states = [state.attributes["id"] for state in element.find_all("state")]
        except KeyError:
            raise builder.error(self.line, "every node and state needs an id.") from None

    def error(self, predicate: str) -> FormatError:
        return self.builder.error(self.line, f"{shown(self.name)} {predicate}")

    def text(self, tag: str) -> str:
        return " ".join(self.element.texts(tag))

    def numbers(self, tag: str, count: int) -> Floats:
        return self.builder.numbers(self.text(tag), count, self.line, self.name)

    def family(self, node_count: int) -> list[str]:
        """Return the node and its parents. `node_count` bounds the work on an overlong list."""
        return [self.name, *self.text("parents").split(maxsplit=node_count)]

    def read_states(self) -> tuple[list[str], StateMeanings]:
        return self.states, StateMeanings()

    def read_table(self, shape: Shape) -> Floats | None:
        if self.tag == "deterministic":
            return self._read_deterministic(math.prod(shape[:-1]), shape[-1])
        if self.tag == "noisymax":
            # `expanded` has the child's absent state first, and GeNIe has it last.
            causes = [cause[..., ::-1] for cause in self._read_leak_and_links(shape)]
            return expanded(causes)[..., ::-1]
        if self.tag == "noisyadder":
            remedy = "Make it a table in GeNIe, or use load_structure."
            raise self.error(f"is of type 'noisyadder'. {remedy}")
        if not self.text("probabilities"):
            return None
        cells = self.numbers("probabilities", math.prod(shape))
        return from_agrum_order(cells, shape) if self.is_agrum else cells

    def _read_deterministic(self, rows: int, width: int) -> Floats:
        code_of = {state: code for code, state in enumerate(self.builder.states[self.name])}
        results = self.text("resultingstates").split(maxsplit=rows)
        if len(results) != rows or not set(results) <= code_of.keys():
            raise self.error(f"needs {rows:,} resulting states, each one of {listed(code_of)}.")
        codes = np.array([code_of[state] for state in results])
        return np.where(codes[:, None] == np.arange(width), 1.0, 0.0)

    def noisy_max_kind(self, family: list[str], states: dict[str, list[str]]) -> NoisyMax:
        """Return the node's kind, which names the absent state of each member of its family."""
        if not all(states[name] for name in family):  # a parent is a utility or an equation
            self.builder.require_chance_nodes()
        child, *parents = family
        absent = {child: states[child][-1]}
        strengths = self.read_strengths([len(states[parent]) for parent in parents])
        absent |= {x: states[x][order[-1]] for x, order in zip(parents, strengths, strict=True)}
        return NoisyMax(absent if len(set(absent.values())) > 1 else absent[child])

    def read_noisy_max(self, shape: Shape) -> Entry:
        leak, *links = self._read_leak_and_links(shape)
        return {"leak": leak, "links": dict(zip(self.text("parents").split(), links, strict=True))}

    def _read_leak_and_links(self, shape: Shape) -> list[Floats]:
        """Return the leak, then each parent's links with the axes (its state, child's state)."""
        *cards, width = shape
        rows = self.numbers("parameters", (sum(cards) + 1) * width).reshape(-1, width)
        rows = without_rounding_errors(rows)
        if not (rows >= 0).all():
            raise self.error("has a distribution that is not valid: each must sum to 1.")
        layout = RowLayout(np.full(len(rows), width))
        flat = as_probabilities(
            layout, rows.ravel(), lambda _, fault: self.error(f"has a row that {fault}")
        )
        rows = flat.reshape(rows.shape)
        # Row j of a parent's block is for its state order[j], so the inverse sorts rows by state.
        blocks = zip(_by_parent(rows, cards), self.read_strengths(cards), strict=True)
        return [rows[-1], *(block[order.argsort()] for block, order in blocks)]

    def read_strengths(self, cards: Sequence[int]) -> list[Ints]:
        """Return each parent's states from strongest to absent, by default in their own order."""
        if not self.text("strengths").strip():
            return [np.arange(card) for card in cards]
        orders = _by_parent(self.numbers("strengths", sum(cards)), cards)
        if any(sorted(order) != list(range(len(order))) for order in orders):
            raise self.error("needs strengths that list each state of each parent once.")
        return [order.astype(np.int64) for order in orders]


def _by_parent(array: Floats, cards: Sequence[int]) -> list[Floats]:
    """Cut off a block for each parent, with one row for each of its states, and drop the rest."""
    return np.split(array, np.cumsum(cards, dtype=np.int64))[:-1]
