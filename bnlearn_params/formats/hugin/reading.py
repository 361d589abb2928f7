"""Reading the nodes and potentials of a NET file."""

import math
from functools import partial
from itertools import pairwise

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import advice, shown
from bnlearn_params.formats.hugin.normals import read_normals
from bnlearn_params.formats.network_builder import Entry, NetworkBuilder, Shape
from bnlearn_params.formats.probability_block import family_names
from bnlearn_params.formats.scanner import Scanner, check_nesting, split_words
from bnlearn_params.formats.state_meanings import StateMeanings, bins_between
from bnlearn_params.graph.labels import as_number
from bnlearn_params.nodes.gaussian.kind import Gaussian

NON_CHANCE_TYPES = ("decision", "utility", "function")
_USED_KEYS = ("states", "state_values", "subtype", "data", "experience", "fading", "model_data")


def read(text: str, source: str) -> NetworkBuilder:
    scanner = Scanner(text, source, "%")
    builder = scanner.builder
    potentials = []
    in_class = False
    while word := scanner.next():
        token, place = word.lower(), scanner.token_start
        if token == "node":
            _add_discrete_node(scanner.block_name(), _Attributes(scanner), place)
        elif token == "continuous" and scanner.accept("node"):
            name = scanner.block_name()
            builder.kinds[name] = Gaussian()
            builder.add_node(name, [], place)
            _Attributes(scanner)
        elif token in NON_CHANCE_TYPES:
            scanner.accept("node")
            builder.add_non_chance_node(scanner.block_name(), token, place)
            _Attributes(scanner)
        elif token in ("instance", "temporal"):
            scanner.accept("node")
            raise builder.unsupported(place, scanner.next(), token)
        elif token == "potential":
            scanner.expect("(")
            header = scanner.until("{", barred=";}").rpartition(")")[0]
            potentials.append((header, _Attributes(scanner), place))
            builder.check_table_count(len(potentials), place)
        elif token == "net":
            scanner.expect("{")
            _Attributes(scanner)
        elif token == "class" and not in_class:
            scanner.until("{")
            in_class = True
        elif token == "}" and in_class:
            in_class = False
        elif in_class and scanner.accept("="):  # an attribute of the class itself
            scanner.until(";", barred="{}")
        elif token not in ("discrete", ";"):
            found = f"{word} {scanner.next()}".strip()
            raise scanner.unexpected(found, "'net', 'node' or 'potential'")
    if in_class:
        raise scanner.unexpected("", "'}'")
    for header, attributes, place in potentials:
        names = family_names(header, builder)
        builder.add_family(names, place, partial(_read_entry, names, attributes))
        if "experience" in attributes.texts:  # the builder reads it only if the node is a table
            builder.experience[names[0]] = partial(attributes.numbers, "experience", names[0])
    return builder


class _Attributes:
    """The ``name = value;`` pairs of a block. Making one moves the scanner to the block's end.

    `texts` and `places` have the value and the place of those attributes that we use.
    """

    def __init__(self, scanner: Scanner) -> None:
        self.builder = scanner.builder
        self.texts: dict[str, str] = {}
        self.places: dict[str, int] = {}
        while (key := scanner.next().lower()) != "}":
            if key == ";":
                continue
            place = scanner.token_start
            scanner.until("=", barred=";{}")
            # A table holds no "=", so one there shows that its semicolon is missing.
            text = scanner.until(";", barred="{}=" if key == "data" else "{}")
            check_nesting(text, "()", self.builder.source)
            if key in self.texts:
                raise self.builder.error(place, f"the attribute {key!r} is given twice.")
            if key in _USED_KEYS:
                self.texts[key], self.places[key] = text, place

    def items(self, key: str) -> list[str]:
        """Return the words or strings of a flat list, or none if the attribute is absent."""
        return split_words(self.texts.get(key, "").strip().removeprefix("(").removesuffix(")"))

    def without_brackets(self, key: str) -> str:
        return self.texts.get(key, "").replace("(", " ").replace(")", " ")

    def numbers(self, key: str, node: str, count: int) -> Floats:
        return self.builder.numbers(self.without_brackets(key), count, self.places[key], node)


def _add_discrete_node(name: str, attributes: _Attributes, place: int) -> None:
    """Add a node. A numbered, interval or Boolean one may leave labels empty, to use its values."""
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
    meanings = StateMeanings(ranges, aliases, bin_names=values, format_has_bins=True)
    builder.add_node(name, labels, place, meanings)


def _read_entry(names: list[str], attributes: _Attributes, shape: Shape) -> Entry | None:
    """Read a potential's table or, for a continuous node, its Gaussian parameters."""
    builder, child = attributes.builder, names[0]
    if "data" not in attributes.texts:
        return None
    if child in builder.kinds:
        text, place = attributes.texts["data"], attributes.places["data"]
        return read_normals(builder, names, text, place, shape)
    if attributes.texts.get("model_data", "").strip("(), \t\n"):
        outcome = "Its stored table is used, and is right if Hugin generated it before saving."
        fault = "has expressions in model_data, which are not evaluated."
        builder.warn_later(child, f"{fault} {outcome}")
    fading_factors = set(attributes.without_brackets("fading").replace(",", " ").split())
    if any(as_number(factor) != 1 for factor in fading_factors):
        fault = "has a fading table, which is not applied: updates forget nothing."
        way = advice("update a decay.", "--decay.")
        builder.warn_later(child, f"{fault} To discount old cases, pass {way}")
    return attributes.numbers("data", child, math.prod(shape))
