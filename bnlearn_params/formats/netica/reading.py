"""Reading nodes, states and tables from the blocks of a DNE file."""

import math
import re
from functools import partial
from itertools import pairwise, zip_longest

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.data.findings import indexed_state
from bnlearn_params.errors import FormatError, listed, shown, warn
from bnlearn_params.formats.netica.annotations import annotate
from bnlearn_params.formats.netica.links import Constant, Links
from bnlearn_params.formats.netica.syntax import CONSTANT_KINDS, Block, list_items, parse_blocks
from bnlearn_params.formats.network_builder import NetworkBuilder, Shape
from bnlearn_params.formats.state_meanings import StateMeanings, bins_between
from bnlearn_params.formats.tables import without_rounding_errors
from bnlearn_params.graph.labels import as_number
from bnlearn_params.graph.states import States

_PARAM, _UNSET_CONSTANT = "param: a parent that lives in another file", "constant with no value"
# The kinds whose state comes from outside the network, so that the cases can give it.
_INPUT_KINDS = ("DECISION", _PARAM, _UNSET_CONSTANT)
# Netica's marks for a cell that is not yet set and for parents' states that cannot occur together,
# with the numbers that stand for them while a table is read.
NUMBER_OF_MARK = {"@undef": math.nan, "@imposs": -math.inf}
_PUNCTUATION_TO_SPACES = str.maketrans("(),", "   ")
_NOT_PUNCTUATION = re.compile(r"[^\s(),]")
# A whole number of up to nine digits.
_COUNT = re.compile(r"\d{1,9}")


def read(text: str, source: str, encoding: str) -> NetworkBuilder:
    """Read a DNE file. `encoding` is that of the bytes that its strings hold as escapes."""
    return read_nodes(text, source, encoding)[0]


def read_nodes(text: str, source: str, encoding: str) -> tuple[NetworkBuilder, list["Node"]]:
    """Do as `read` does, and return every node's block too."""
    blocks, builder = parse_blocks(text, source)
    networks = [block for block in blocks if block.kind == "bnet"]
    if len(networks) != 1:
        fault = f"has {len(networks)} bnet blocks; it is empty or not one network."
        raise FormatError(f"{source} {fault}")
    nodes = [Node(builder, block, encoding) for block in _node_blocks(builder, networks[0])]
    constants = _settle_constants(nodes)
    for node in nodes:
        node.declare()
    for node in nodes:
        if node.kind == "NATURE":
            node.add_families(constants)
    annotate(builder.annotator, networks[0], encoding)
    return builder, nodes


def _node_blocks(builder: NetworkBuilder, network: Block) -> list[Block]:
    """Return the nodes' blocks, each with the fields that it inherits.

    ``define node c { ... };`` makes a class. ``node x (c, d) { ... };`` takes its own fields first,
    then those of c, then those of d.
    """
    classes: dict[str, dict[str, str]] = {}
    nodes = []
    for block in network.blocks:
        for name in block.classes:
            block.fields = classes.get(name, {}) | block.fields
        if block.kind == "define":
            classes[block.name] = block.fields
        elif block.kind == "param":
            nodes.append(block)
        elif block.kind == "node":
            if unknown := [name for name in block.classes if name not in classes]:
                raise builder.error(block.place, f"the class {shown(unknown[0])} is not defined.")
            nodes.append(block)
    return nodes


def _settle_constants(nodes: list["Node"]) -> dict[str, Constant]:
    """Return the constants that are parents and have a value, and change the kind of the others.

    A constant that is no chance node's parent is only a note or a number for equations.
    """
    parents = {name for node in nodes if node.kind == "NATURE" for name in node.items("parents")}
    constants = {}
    for node in nodes:
        if node.kind not in CONSTANT_KINDS or node.name not in parents:
            continue
        if constant := node.constant():
            constants[node.name] = constant
        elif "probs" in node.fields and not node.items("parents"):
            warn(
                f"{node.builder.source}: the constant {shown(node.name)} is a parent and has a "
                "table but no value, so it is taken as a chance node. Enter its value in Netica."
            )
            node.kind = "NATURE"
        else:
            node.kind = _UNSET_CONSTANT
    return constants


class Node:
    """A node's block. `kind` starts as the file gives it, and is NATURE for the nodes we keep."""

    def __init__(self, builder: NetworkBuilder, block: Block, encoding: str) -> None:
        self.builder, self.encoding = builder, encoding
        self.name, self.place, self.fields = block.name, block.place, block.fields
        self.statements, self.end = block.statements, block.end
        self.kind = _PARAM if block.kind == "param" else self.text("kind").upper() or "NATURE"
        self.links = Links([], [], {})
        self.is_continuous = self.text("discrete").upper() == "FALSE"

    # Fields. One that is absent is empty.

    def text(self, field: str) -> str:
        return self.fields.get(field, "")

    def items(self, field: str) -> list[str]:
        return list_items(self.text(field), self.encoding)

    def numbers(self, field: str, count: int | None = None) -> Floats:
        """Return a field's numbers, of which there must be `count` if that is given."""
        text = self.text(field).translate(_PUNCTUATION_TO_SPACES)
        for mark, number in NUMBER_OF_MARK.items():
            text = text.replace(mark, str(number))
        count = len(text.split()) if count is None else count
        return self.builder.numbers(text, count, self.place, self.name)

    def error(self, message: str) -> FormatError:
        return self.builder.error(self.place, message)

    # States

    def declare(self) -> None:
        """Add the node to the builder, unless it is a constant."""
        if self.kind == "NATURE":
            labels, meanings = self._states()
            if labels or not self.is_continuous:
                self._warn_of_undecoded_titles()
                self.builder.add_node(self.name, labels, self.place, meanings)
                return
            self.kind = "continuous, with no levels"
        if self.kind not in CONSTANT_KINDS:
            read_states = self._states if self.kind in _INPUT_KINDS else None
            self.builder.add_non_chance_node(self.name, self.kind.lower(), self.place, read_states)

    def _warn_of_undecoded_titles(self) -> None:
        if any("\N{REPLACEMENT CHARACTER}" in title for title in self.items("statetitles")):
            titles = f"{self.builder.source}: the state titles of {shown(self.name)}"
            remedy = "Name their encoding, as in load(path, encoding='cp1252')."
            warn(f"{titles} have escaped bytes that are not {self.encoding.upper()} text. {remedy}")

    def constant(self) -> Constant | None:
        """Return a constant's state, or None if it has been given no value."""
        labels, meanings = self._states()
        if not labels:  # a number for equations, whose axis in a child's table has one entry
            return Constant(size=1, code=0)
        states = meanings.states(labels)
        for field in ("evidence", "value"):
            items = self.items(field)
            if items and (code := _state_code(states, items[0])) is not None:
                return Constant(len(labels), code)
        return None

    def _states(self) -> tuple[list[str], StateMeanings]:
        """Return the states' labels, and their bins, values and titles."""
        levels, titles = self.numbers("levels").tolist(), self.items("statetitles")
        is_monotone = sorted(levels) in (levels, levels[::-1])
        if np.isnan(levels).any() or (self.is_continuous and not is_monotone):
            raise self.error(f"the levels of {shown(self.name)} must be numbers in order.")
        level_names = [f"{level:.15g}".replace("inf", "INFINITY") for level in levels]
        if self.is_continuous:
            level_names = [f"{low} to {high}" for low, high in pairwise(level_names)]
        labels = self.items("states") or self._default_labels(titles, level_names)
        if self.is_continuous and not labels:
            return [], StateMeanings()
        if levels and len(level_names) != len(labels):
            fault = f"{shown(self.name)} has {len(levels)} levels for {len(labels)} states."
            raise self.error(fault)
        aliases = [(title, code) for code, title in enumerate(titles[: len(labels)]) if title]
        if not self.is_continuous:
            aliases += [(value, code) for code, value in enumerate(level_names)]
        ranges = bins_between(levels) if self.is_continuous and levels else None
        return labels, StateMeanings(ranges, aliases, level_names, format_has_bins=True)

    def _default_labels(self, titles: list[str], level_names: list[str]) -> list[str]:
        """Name states that have no names: by title, or else by level, or else state0, state1, ...

        A way that would give two states one name is passed over.
        """
        declared = int(self.text("numstates")) if _COUNT.fullmatch(self.text("numstates")) else 0
        self.builder.check_label_count(self.name, declared)
        count = len(level_names) or declared or len(titles)
        numbered = [f"state{code}" for code in range(count)]
        untitled = level_names if len(set(level_names)) == count else numbered
        titled = [title or name for title, name in zip_longest(titles[:count], untitled)]
        return titled if len(set(titled)) == count else untitled

    # Tables

    def add_families(self, constants: dict[str, Constant]) -> None:
        """Add the node's parents to the builder, with the readers of its table and experience."""
        parents = self.items("parents")
        self.links = links = Links(parents, self._delays(len(parents)), constants)
        family = [self.name, *links.chance_parents(delayed=False)]
        read_table = partial(self._read_table, links)
        if delayed := links.chance_parents(delayed=True):
            self.builder.add_family(family, self.place, partial(self._read_first_table, links))
            self.builder.add_transition([self.name, *delayed], self.place, read_table)
        else:
            self.builder.add_family(family, self.place, read_table)
        if "numcases" in self.fields:
            self.builder.experience[self.name] = lambda _: self._read_experience(links)

    def _delays(self, count: int) -> list[bool]:
        """Return whether each of `count` links reaches one step back. An empty slot is no delay."""
        delays = [as_number(item or 0) for item in self.items("delays")]
        if all(delay == 0 for delay in delays):
            return [False] * count
        if self.text("delays").count(",") + 1 != count or not set(delays) <= {0, 1}:
            raise self.error(
                f"{shown(self.name)} has the delays {shown(self.text('delays'))}. Each parent "
                "needs one delay of 0 or 1, since edges reach one step back. Expand the network "
                "over time in Netica, and save that."
            )
        # An empty last slot gives no item.
        return [delay == 1 for delay in delays] + [False] * (count - len(delays))

    def _read_table(self, links: Links, shape: Shape) -> Floats | None:
        file_shape = links.file_shape(self.builder.states)
        rows, width = math.prod(file_shape), shape[-1]
        if (table := self.read_cells(rows, width)) is None:
            return None
        is_impossible = (table == NUMBER_OF_MARK["@imposs"]).any(axis=1)
        table[is_impossible] = 1 / width  # such a row never applies, so any distribution will do
        if np.isnan(table).any() and not self.builder.is_partial:  # some cell is not yet set
            return None
        # Netica leaves this mark on nodes that have no equation, where it means nothing.
        if self.text("eqndirty").upper() == "TRUE" and any(self.items("equation")):
            fault = "has an equation that was changed after its table was made (EqnDirty)."
            remedy = "In Netica, choose Equation to Table, and save again."
            self.builder.warn_later(self.name, f"{fault} The stored table is used. {remedy}")
        return links.in_our_order(table.reshape(*file_shape, width))

    def _read_first_table(self, links: Links, shape: Shape) -> Floats | None:
        """DNE has no table for the first step, so make one by averaging out the delayed parents."""
        table = self._read_table(links, shape)
        if table is None:
            return None
        self.builder.warn_later(
            self.name,
            f"has links with a delay from {listed(links.chance_parents(delayed=True))}, and no "
            "table for the first step, where their states are taken as equally likely. Every node "
            "repeats in each step, even one that Netica would keep once; declare such a node "
            "static. To learn the first step, fit the network to Sequences.",
        )
        return np.asarray(table.reshape(*shape[:-1], -1, shape[-1]).mean(axis=-2))

    def read_cells(self, rows: int, width: int) -> Floats | None:
        """Return the table in the file's own order, with `NUMBER_OF_MARK`, if there is one."""
        if _NOT_PUNCTUATION.search(self.text("probs")):
            return self._read_probs(rows, width)
        return self._read_functable(rows, width) if any(self.items("functable")) else None

    def _read_probs(self, rows: int, width: int) -> Floats:
        cells = self.numbers("probs")
        if len(cells) == rows * (width - 1) and width > 1:  # old files leave out each row's last
            cells = cells.reshape(rows, width - 1)
            return np.column_stack([cells, without_rounding_errors(1 - cells.sum(axis=1))])
        if len(cells) != rows * width:
            self.numbers("probs", rows * width)  # raises an error that says how many are needed
        return cells.reshape(rows, width)

    def _read_functable(self, rows: int, width: int) -> Floats:
        """Read a deterministic node, whose row has a 1 for the state that the file names."""
        results = self.items("functable")
        subject = f"the functable of {shown(self.name)}"
        if len(results) != rows:
            raise self.error(f"{subject} needs {rows:,} entries, not {len(results):,}.")
        labels, meanings = self._states()
        states = meanings.states(labels)
        table = np.zeros((rows, width))
        for row, result in enumerate(results):
            code = _state_code(states, result)
            if code is None and not states.ranges and not states.numbered:
                code = indexed_state(states, f"#{result}")  # a bare number can only be a code
            if result in NUMBER_OF_MARK:
                table[row] = NUMBER_OF_MARK[result]
            elif code is None:
                raise self.error(f"{subject} holds {shown(result)}, which is none of its states.")
            else:
                table[row, code] = 1
        return table

    def _read_experience(self, links: Links) -> Floats:
        """Read the cases behind each row. One number serves all rows, and a mark counts as 0."""
        file_shape = links.file_shape(self.builder.states)
        rows = math.prod(file_shape)
        cases = self.numbers("numcases")
        cases = cases.repeat(rows) if len(cases) == 1 else self.numbers("numcases", rows)
        return links.in_our_order(np.fmax(cases, 0).reshape(*file_shape, 1)).ravel()


def _state_code(states: States, text: str) -> int | None:
    """Find a state by its name, title or value, or by its code as in "#2"."""
    return indexed_state(states, text) if text.startswith("#") else states.find(text)
