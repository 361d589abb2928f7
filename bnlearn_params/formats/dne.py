"""Netica's DNE."""

import math
import re
from collections import ChainMap
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.data.findings import indexed_state
from bnlearn_params.errors import FormatError, shown
from bnlearn_params.formats.dne_syntax import Block, Fields, list_items, parse_blocks
from bnlearn_params.formats.network_builder import Meaning, NetworkBuilder
from bnlearn_params.formats.node_texts import cannot_hold, node_texts
from bnlearn_params.graph.intervals import between
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.model.network import Network

_CHANCE_KINDS = ("NATURE", "ASSUME")
_NAME = re.compile(r"[A-Za-z]\w{0,29}", re.ASCII)


def read(text: str, source: str) -> NetworkBuilder:
    root, builder = parse_blocks(text, source)
    networks = [block for block in root.blocks if block.kind == "bnet"]
    if len(networks) != 1:
        raise FormatError(
            f"{source} has {len(networks)} bnet blocks; it is empty or not one network."
        )
    classes, nodes = dict[str, Fields](), []
    for block in networks[0].blocks:
        if unknown := [
            name for name in block.classes if name not in classes and block.kind == "node"
        ]:
            raise builder.error(block.place, f"the class {shown(unknown[0])} is not defined.")
        fields = ChainMap(block.fields, *(classes.get(name, {}) for name in block.classes))
        if block.kind == "define":
            classes[block.name] = dict(fields)
        elif block.kind == "param":
            builder.add_other(block.name, "param: a parent that lives in another file", block.place)
        elif block.kind == "node":
            nodes.append(_Node(builder, block, dict(fields)))
    chance = [node for node in nodes if node.declare()]
    for node in chance:
        builder.add_family([node.name, *node.items("parents")], node.place, node.table)
        if "numcases" in node.fields:
            builder.experience[node.name] = node.experience
    return builder


def _level_text(level: float) -> str:
    return f"{level:.15g}".replace("inf", "INFINITY")


class _Node:
    def __init__(self, builder: NetworkBuilder, block: Block, fields: Fields) -> None:
        self.builder, self.name, self.place, self.fields = builder, block.name, block.place, fields

    def text(self, field: str) -> str:
        return self.fields.get(field, "").strip()

    def items(self, field: str) -> list[str]:
        return list_items(self.text(field))

    def numbers(self, field: str, count: int | None = None) -> Floats:
        text = (
            re.sub(r"[(),]", " ", self.text(field))
            .replace("@undef", "nan")
            .replace("@imposs", "-inf")
        )
        return self.builder.numbers(
            text, len(text.split()) if count is None else count, self.place, self.name
        )

    def declare(self) -> bool:
        """Add the node, and return whether it is a chance node."""
        builder, kind = self.builder, self.text("kind").upper() or "NATURE"
        if kind not in _CHANCE_KINDS:
            if kind != "CONSTANT":
                builder.add_other(self.name, kind.lower(), self.place)
            return False
        levels, titles = self.numbers("levels").tolist(), self.items("statetitles")
        is_binned = self.text("discrete").upper() == "FALSE"
        if np.isnan(levels).any() or (is_binned and sorted(levels) not in (levels, levels[::-1])):
            raise builder.error(
                self.place, f"the levels of {shown(self.name)} must be numbers in order."
            )
        by_level = (
            [f"{_level_text(a)} to {_level_text(b)}" for a, b in pairwise(levels)]
            if is_binned
            else list(map(_level_text, levels))
        )
        states = self.items("states") or self._unnamed(titles, by_level)
        if is_binned and not states:
            builder.add_other(self.name, "continuous, with no levels", self.place)
            return False
        if levels and len(by_level) != len(states):
            raise builder.error(
                self.place, f"{shown(self.name)} has {len(levels)} levels for {len(states)} states."
            )
        aliases = [
            (x, code)
            for names in (titles, [] if is_binned else by_level)
            for code, x in enumerate(names[: len(states)])
            if x
        ]
        ranges = between(levels, "left", with_top=True) if is_binned and levels else None
        builder.add_node(self.name, states, self.place, Meaning(ranges, aliases))
        return True

    def _unnamed(self, titles: list[str], by_level: list[str]) -> list[str]:
        count = (
            int(self.text("numstates")) if re.fullmatch(r"\d{1,9}", self.text("numstates")) else 0
        )
        self.builder.check_room(self.name, count)
        numbered = [f"state{code}" for code in range(len(by_level) or count or len(titles))]
        plain = by_level if len(set(by_level)) == len(numbered) else numbered
        named = [
            title or other for title, other in zip(titles + [""] * len(plain), plain, strict=False)
        ]
        return named if len(set(named)) == len(named) else plain

    def table(self, shape: tuple[int, ...]) -> Floats | None:
        rows, width = math.prod(shape[:-1]), shape[-1]
        if "probs" not in self.fields:
            return self._function(rows, width) if "functable" in self.fields else None
        values = self.numbers("probs")
        if len(values) == rows * (width - 1) and width > 1:  # old files leave out each row's last
            values = values.reshape(rows, -1)
            rest = 1 - values.sum(1)
            values = np.column_stack([values, np.where((rest < 0) & (rest > -1e-6), 0, rest)])
        elif len(values) != rows * width:
            self.numbers("probs", rows * width)  # says how many are needed
        return self._settled(values.reshape(rows, width))

    def _settled(self, table: Floats) -> Floats | None:
        """A row of parents that cannot occur is uniform. A cell that is not yet set is no table."""
        table[(table == -np.inf).any(axis=1)] = 1 / table.shape[1]
        return None if np.isnan(table).any() else table

    def _function(self, rows: int, width: int) -> Floats | None:
        results, table = self.items("functable"), np.zeros((rows, width))
        if len(results) != rows:
            raise self.builder.error(
                self.place,
                f"the functable of {shown(self.name)} needs {rows:,} entries, not "
                f"{len(results):,}.",
            )
        states = self.builder.known_states(self.name)
        for row, result in enumerate(results):
            code = indexed_state(states, result) if result.startswith("#") else states.find(result)
            if code is None and not states.ranges and not states.numbered:
                code = indexed_state(states, f"#{result}")
            if result in ("@undef", "@imposs"):
                table[row] = np.nan if result == "@undef" else -np.inf
            elif code is None:
                raise self.builder.error(
                    self.place,
                    f"the functable of {shown(self.name)} holds {shown(result)}, which is none of "
                    "its states.",
                )
            else:
                table[row, code] = 1
        return self._settled(table)

    def experience(self, rows: int) -> Floats:
        values = self.numbers("numcases")
        values = values.repeat(rows) if len(values) == 1 else self.numbers("numcases", rows)
        return np.where(np.isnan(values) | (values == -np.inf), 0, values)


def _string(text: str) -> str:
    return (
        '"'
        + re.sub(
            r'[\x00-\x1f"\\]',
            lambda m: "\\" + (m[0] if m[0] in '"\\' else f"{ord(m[0]):02X}"),
            text,
        )
        + '"'
    )


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network, "Netica's DNE", (FittedNetwork,))
    yield "// ~->[DNET-1]->~\n\nbnet Unnamed {"
    for node in (nodes[v] for v in graph_of(network).order):
        if not _NAME.fullmatch(node.name):
            raise cannot_hold(
                "DNE",
                node.name,
                "a node's name is an ASCII letter and up to 29 more letters, digits or _",
            )
        yield (
            f"\nnode {node.name} "
            f"{{\n\tkind = NATURE;\n\tdiscrete = {'FALSE' if node.edges else 'TRUE'};"
        )
        if all(map(_NAME.fullmatch, node.states)):
            yield f"\tstates = ({', '.join(node.states)});"
        elif all(node.states):
            yield (
                f"\tnumstates = {len(node.states)};\n\tstatetitles = "
                f"({', '.join(map(_string, node.states))});"
            )
        else:
            raise cannot_hold("DNE", "", "a state needs a name")
        if node.edges:
            yield f"\tlevels = ({', '.join(map(repr, node.edges)).replace('inf', 'INFINITY')});"
        yield f"\tparents = ({', '.join(parent.name for parent in node.parents)});"
        yield "\tprobs = (" + ",\n\t\t".join(", ".join(row) for row in node.rows) + ");"
        if node.cases is not None:
            yield f"\tnumcases = ({', '.join(map(repr, node.cases.tolist()))});"
        yield "\t};"
    yield "};"
