"""Reading the nodes and potentials of a NET file."""

import math
import re
from functools import partial
from itertools import pairwise

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import advice, shown
from bnlearn_params.formats.annotating import Annotator
from bnlearn_params.formats.editor import Span, Statement
from bnlearn_params.formats.hugin.normals import read_normals
from bnlearn_params.formats.network_builder import Entry, NetworkBuilder, Shape
from bnlearn_params.formats.probability_block import family_names
from bnlearn_params.formats.scanner import Scanner, check_nesting, split_words, unquoted
from bnlearn_params.formats.state_meanings import StateMeanings, bins_between
from bnlearn_params.graph.labels import as_number
from bnlearn_params.nodes.gaussian.kind import Gaussian

NON_CHANCE_TYPES = ("decision", "utility", "function")
HIDING_MARK = "% bnlearn-params-only "
"""Opens a comment whose line is read as a statement all the same."""
_KEPT_KEYS = ("states", "state_values", "subtype", "data", "experience")
_USED_KEYS = (*_KEPT_KEYS, "fading", "model_data")
_SHOWN_KEYS = ("label", "position")
_EXTRA_OF_KEY = {"hr_desc": "comments", "model_data": "equations"}
_NOT_BRACKET = re.compile(r"[^\s()]")


def read(text: str, source: str) -> NetworkBuilder:
    return read_blocks(text, source)[0]


def read_blocks(text: str, source: str) -> tuple[NetworkBuilder, dict[str, "Attributes"], Span]:
    """Do as `read` does. Also return each child's potential, and where the last block stands."""
    scanner = Scanner(text.replace(HIDING_MARK, " " * len(HIDING_MARK)), source, "%")
    builder = scanner.builder
    potentials = []
    in_class, last_block = False, (0, 0)
    while word := scanner.next():
        token, place = word.lower(), scanner.token_start
        if token in ("node", "continuous", *NON_CHANCE_TYPES, "instance", "temporal"):
            _read_node(scanner, token, place)
            last_block = place, scanner.position
        elif token == "potential":
            scanner.expect("(")
            header = scanner.until("{", barred=";}").rpartition(")")[0]
            potentials.append((header, Attributes(scanner), place))
            builder.check_table_count(len(potentials), place)
            last_block = place, scanner.position
        elif token == "net":
            scanner.expect("{")
            Attributes(scanner)
        elif token == "class" and not in_class:
            builder.annotator.note_network_name(scanner.until("{"))
            in_class = True
        elif token == "}" and in_class:
            in_class = False
        elif in_class and scanner.accept("="):  # an attribute of the class itself
            _note_attribute(builder.annotator, token, scanner.until(";", barred="{}"))
        elif token not in ("discrete", ";"):
            found = f"{word} {scanner.next()}".strip()
            raise scanner.unexpected(found, "'net', 'node' or 'potential'")
    if in_class:
        raise scanner.unexpected("", "'}'")
    _settle_positions(builder)
    return builder, dict(_add_potential(*potential) for potential in potentials), last_block


def is_from_unbbayes(builder: NetworkBuilder) -> bool:
    return "UnBBayes_" in builder.text


def _settle_positions(builder: NetworkBuilder) -> None:
    """Hugin writes no position for a node at the origin, and its y grows upward."""
    positions = builder.annotator.positions
    if positions and len(lacking := builder.places.keys() - positions.keys()) == 1:
        positions[lacking.pop()] = 0.0, 0.0
    if not is_from_unbbayes(builder):  # that program's y grows downward, as ours does
        positions |= {name: (x, -y) for name, (x, y) in positions.items()}


def _read_node(scanner: Scanner, node_type: str, place: int) -> None:
    """Read the rest of a node, whose first word was its `node_type`."""
    builder = scanner.builder
    if node_type != "node" and not scanner.accept("node") and node_type == "continuous":
        raise scanner.unexpected(f"continuous {scanner.next()}".strip(), "'continuous node'")
    if node_type in ("instance", "temporal"):
        raise builder.unsupported(place, scanner.next(), node_type)
    name, attributes = scanner.block_name(), Attributes(scanner)
    builder.annotator.add_title(name, unquoted(attributes.texts.get("label", "").strip()))
    builder.annotator.add_position(name, attributes.items("position"))
    read_states = partial(_read_states, name, attributes, place)
    if node_type == "node":
        labels, meanings = read_states()
        builder.add_node(name, labels, place, meanings)
    elif node_type == "continuous":
        builder.kinds[name] = Gaussian()
        builder.add_node(name, [], place)
    else:
        builder.add_non_chance_node(
            name, node_type, place, read_states if node_type == "decision" else None
        )


def _add_potential(header: str, attributes: "Attributes", place: int) -> tuple[str, "Attributes"]:
    """Add a family to the builder, and return its child with the `attributes`."""
    builder = attributes.builder
    names = family_names(header, builder)
    builder.add_family(names, place, partial(_read_entry, names, attributes))
    if "experience" in attributes.texts:  # the builder reads it only if the node is a table
        builder.experience[names[0]] = partial(attributes.numbers, "experience", names[0])
    return names[0], attributes


def _note_attribute(annotator: Annotator, key: str, text: str) -> None:
    """Note an attribute that a plain save would drop."""
    if key == "name":
        annotator.note_network_name(unquoted(text.strip()))
    elif key not in (*_KEPT_KEYS, *_SHOWN_KEYS):
        annotator.note(_EXTRA_OF_KEY.get(key, "other fields"), text.strip('()" \t\n'))


class Attributes:
    """The ``name = value;`` pairs of a block. Making one moves the scanner to the block's end.

    `texts` has the values of those attributes that we use, and `statements` says where they stand.
    `end` is the place of the closing brace.
    """

    def __init__(self, scanner: Scanner) -> None:
        self.builder = scanner.builder
        self.texts: dict[str, str] = {}
        self.statements: dict[str, Statement] = {}
        while (key := scanner.next().lower()) != "}":
            if key == ";":
                continue
            place = scanner.token_start
            scanner.until("=", barred=";{}")
            # A table holds no "=", so one there shows that its semicolon is missing.
            text = scanner.until(";", barred="{}=" if key == "data" else "{}")
            check_nesting(text, "()", self.builder.source)
            if key in self.texts and key in _USED_KEYS:
                raise self.builder.error(place, f"the attribute {key!r} is given twice.")
            if key in _USED_KEYS or key in _SHOWN_KEYS:
                end = scanner.position
                self.texts[key] = text
                self.statements[key] = Statement((place, end), (end - 1 - len(text), end - 1))
            _note_attribute(self.builder.annotator, key, text)
        self.end = scanner.token_start

    def place(self, key: str) -> int:
        return self.statements[key].whole[0]

    @property
    def has_expressions(self) -> bool:
        return bool(self.texts.get("model_data", "").strip("(), \t\n"))

    def items(self, key: str) -> list[str]:
        """Return the words or strings of a flat list, or none if the attribute is absent."""
        return split_words(self.texts.get(key, "").strip().removeprefix("(").removesuffix(")"))

    def without_brackets(self, key: str) -> str:
        return self.texts.get(key, "").replace("(", " ").replace(")", " ")

    def numbers(self, key: str, node: str, count: int) -> Floats:
        return self.builder.numbers(self.without_brackets(key), count, self.place(key), node)


def _read_states(name: str, attributes: Attributes, place: int) -> tuple[list[str], StateMeanings]:
    """A numbered, interval or Boolean node may leave labels empty, to use its values."""
    builder = attributes.builder
    labels, values = attributes.items("states"), attributes.items("state_values")
    ranges, aliases = None, []
    if attributes.items("subtype") == ["boolean"]:
        values = ["false", "true"]
    elif attributes.items("subtype") == ["interval"] and len(values) > 1:
        edges = builder.numbers(" ".join(values), len(values), place, name).tolist()
        if not all(a <= b for a, b in pairwise(edges)) or len(labels) not in (0, len(edges) - 1):
            fault = f"{shown(name)} needs rising state_values, one more than its states."
            raise builder.error(place, fault)
        ranges = bins_between(edges)
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    if len(values) == len(labels):
        labels = [label or value for label, value in zip(labels, values, strict=True)]
        if not ranges:
            aliases = [(value, code) for code, value in enumerate(values) if value != labels[code]]
    if values and not any(labels):
        labels = values
    return labels, StateMeanings(ranges, aliases, bin_names=values, format_has_bins=True)


def _read_entry(names: list[str], attributes: Attributes, shape: Shape) -> Entry | None:
    """Read a potential's table or, for a continuous node, its Gaussian parameters."""
    builder, child = attributes.builder, names[0]
    if not _NOT_BRACKET.search(attributes.texts.get("data", "")):
        return None
    if child in builder.kinds:
        text, place = attributes.texts["data"], attributes.place("data")
        return read_normals(builder, names, text, place, shape)
    if attributes.has_expressions:
        outcome = "Its stored table is used, and is right if Hugin generated it before saving."
        fault = "has expressions in model_data, which are not evaluated."
        builder.warn_later(child, f"{fault} {outcome}")
    fading_factors = set(attributes.without_brackets("fading").replace(",", " ").split())
    if any(as_number(factor) != 1 for factor in fading_factors):
        fault = "has a fading table, which is not applied: updates forget nothing."
        way = advice("update a decay.", "--decay.")
        builder.warn_later(child, f"{fault} To discount old cases, pass {way}")
    return attributes.numbers("data", child, math.prod(shape))
