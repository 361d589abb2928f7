"""Filling the gaps of a table with each row's jointly most probable completion."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.dataset import case_blocks
from bnlearn_params.data.encoding import Block, state_lookup
from bnlearn_params.data.raw import narrowed
from bnlearn_params.graph.layout import GAP, Codes, Flags
from bnlearn_params.graph.structure import Structure, label_index
from bnlearn_params.inference import engine
from bnlearn_params.inference.batches import all_codes, planned
from bnlearn_params.inference.prediction import ImpossibleRows, joined
from bnlearn_params.inference.sampling import categorical
from bnlearn_params.model.network import Network, require_network


def _complete(network: Network, block: Block) -> tuple[Codes, Flags]:
    """Return completed codes, axes (node, row), and the impossible rows, which keep their gaps."""
    layout, given = block.layout, engine.parameters(block.layout, network._theta)
    result, impossible = all_codes(block, (0, len(block))), np.zeros(len(block), dtype=np.bool_)
    for rows, plan, codes in planned(block, lambda roles: np.ones(len(roles), dtype=np.bool_)):
        log_p, cells = engine.completions(plan, given, codes)
        possible = log_p > -np.inf
        impossible[rows] = ~possible
        result[:, rows[possible]] = engine.states_of(layout, plan, cells[possible])
    return result, impossible


def _recoded(codes: Codes, labels: list[Any], categories: pd.Index) -> Codes:
    places = np.append(categories.get_indexer(label_index(labels)), GAP)
    return narrowed(places, len(categories))[codes]


def _as_in_the_data(
    structure: Structure, v: int, block: Block, old: pd.Series, codes: Codes
) -> Any:
    """Return a completed column in the spelling, and where possible the dtype, that it came in."""
    column, states = block.raw.columns[v], structure._state_index(v).labels
    lookup = state_lookup(structure, v, column, block.raw)
    spelling = {state: label for label, state in zip(column.labels, lookup, strict=True)}
    labels = [spelling.get(state, label) for state, label in enumerate(states)]
    gaps = (np.array([*lookup, GAP]) == GAP)[column.codes]
    if not gaps.any():
        return old.array.copy()
    if isinstance(old.dtype, pd.CategoricalDtype):
        kept = [label for label, state in zip(column.labels, lookup, strict=True) if state != GAP]
        categories = label_index(dict.fromkeys([*kept, *labels]))
        own = _recoded(column.codes, column.labels, categories)
        filled = _recoded(codes, labels, categories)
        return pd.Categorical.from_codes(np.where(gaps, filled, own), categories, old.cat.ordered)
    values = old.to_numpy(dtype=object, copy=True)
    values[gaps] = label_index([*labels, None]).to_numpy(dtype=object)[codes[gaps]]
    result = pd.Series(values, dtype=object)
    keeps_type = all(state in spelling for state in np.unique(codes[gaps]) if state != GAP)
    return (result.astype(old.dtype) if keeps_type else result.infer_objects()).array


def _filled_frame(
    structure: Structure, block: Block, codes: Codes, is_pandas: bool
) -> pd.DataFrame:
    """Return the block's frame with its nodes' columns completed, sharing no memory with it."""
    frame, places = block.raw.frame, block.raw.frame_columns
    assert frame is not None
    assert places is not None
    node_at, columns = {at: v for v, at in places.items()}, []
    for at, (_, old) in enumerate(frame.items()):
        if (v := node_at.get(at)) is None:
            columns.append(old.array.copy())
        elif is_pandas:
            columns.append(_as_in_the_data(structure, v, block, old, codes[v]))
        else:
            columns.append(categorical(structure, v, codes[v]))
    columns += [categorical(structure, v, codes[v].copy()) for v in block.absent]
    result = pd.DataFrame(dict(enumerate(columns)), frame.index, copy=False)
    added = [structure.nodes[v] for v in block.absent]
    result.columns = label_index([*frame.columns, *added]) if added else frame.columns
    return result


def imputed_blocks(network: Network, data: Any) -> Iterator[pd.DataFrame]:
    """Yield the rows of `impute` a block at a time."""
    structure = require_network(network).structure
    impossible = ImpossibleRows("their gaps are left as NaN")
    for block in case_blocks(structure, data, whole=True):
        codes, failed = _complete(network, block)
        impossible.add(block, failed)
        yield _filled_frame(structure, block, codes, isinstance(data, pd.DataFrame))
    impossible.warn()


def impute(network: Network, data: Any) -> pd.DataFrame:
    """Return a copy of the data with each row's gaps filled by its most probable completion.

    Observed cells and extra columns are kept. Nodes that have no column are added at the end.
    """
    return joined(imputed_blocks(network, data), data)
