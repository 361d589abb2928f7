"""The front door for data: a structure with all its states, and encoded blocks for one pass."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from bnlearn_params.data.blocks import Blocks
from bnlearn_params.data.discovery import Sightings, sight
from bnlearn_params.data.encoding import Block, encode
from bnlearn_params.data.raw import RawBlock, Request
from bnlearn_params.data.sources import open_data
from bnlearn_params.errors import StructureError, listed, shown, warn
from bnlearn_params.graph.structure import Structure

_HELD_BYTES = 2**25


def _request(structure: Structure, skipped: Collection[int], **options: bool) -> Request:
    wanted = tuple(v for v in range(len(structure.nodes)) if v not in skipped)
    return Request(structure._node_index, wanted, **options)


def _sight(structure: Structure, raw: RawBlock) -> tuple[Sightings, RawBlock]:
    return sight(structure, raw), raw


def learning_blocks(
    structure: Structure,
    data: Any,
    weights: Any = None,
    hidden: Collection[int] = (),
    progress: bool | None = None,
) -> tuple[Structure, Blocks[Block]]:
    """Open data in which every node but the hidden ones has a column.

    Undeclared states take a first pass, which keeps the codes so that the source is read once.
    """
    undeclared = structure._undeclared()
    for v in set(hidden).intersection(undeclared):
        node = shown(structure.nodes[v])
        raise StructureError(
            f"The hidden node {node} has no column to take its states from. "
            f"Declare them with Structure(..., states={{{node}: [...]}})."
        )
    raws = open_data(data, _request(structure, hidden, learning=True), weights, progress)
    if undeclared:
        sightings, raws = raws.split(partial(_sight, structure), _HELD_BYTES)
        structure = sightings.declared()
    structure._layout  # noqa: B018 (refuses oversized tables before any row is counted)
    return structure, raws.map(partial(encode, structure))


def case_blocks(
    structure: Structure, data: Any, ignored: Collection[int] = (), whole: bool = False
) -> Iterator[Block]:
    """Yield data to predict from, in which any node may lack a column."""
    request = _request(structure, ignored, learning=False, whole=whole)
    for number, raw in enumerate(open_data(data, request)):
        if number == 0 and request.wanted and not raw.columns:
            warn(f"No column of the data is evidence; the nodes are {listed(structure.nodes, 6)}.")
        yield encode(structure, raw)
