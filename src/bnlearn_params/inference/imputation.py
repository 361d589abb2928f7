"""Filling the gaps of a table with each row's jointly most probable completion."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.dataset import case_blocks
from bnlearn_params.data.encoding import Block, state_lookup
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


def _as_in_the_data(
    structure: Structure, v: int, block: Block, old: pd.Series, codes: Codes
) -> Any:
    """Return a completed column in the spelling, and where possible the dtype, that it came in."""
    column, states = block.raw.columns[v], structure._state_index(v).labels
    lookup = state_lookup(structure, v, column, block.raw)
    spelling = {state: label for label, state in zip(column.labels, lookup, strict=True)}
    labels = [spelling.get(state, label) for state, label in enumerate(states)]
    gaps = np.array([*lookup, GAP])[column.codes] == GAP
    if not gaps.any():
        return old.array
    if isinstance(old.dtype, pd.CategoricalDtype):
        kept = [label for label, state in zip(column.labels, lookup, strict=True) if state != GAP]
        categories = label_index(dict.fromkeys([*kept, *labels]))
        own = np.append(categories.get_indexer(label_index(column.labels)), GAP)[column.codes]
        filled = np.append(categories.get_indexer(label_index(labels)), GAP)[codes]
        return pd.Categorical.from_codes(np.where(gaps, filled, own), categories, old.cat.ordered)
    values = old.to_numpy(dtype=object, copy=True)
    values[gaps] = label_index([*labels, None]).to_numpy(dtype=object)[codes[gaps]]
    result = pd.Series(values, dtype=object)
    keeps_type = all(state in spelling for state in np.unique(codes[gaps]) if state != GAP)
    return (result.astype(old.dtype) if keeps_type else result.infer_objects()).array


def imputed_blocks(network: Network, data: Any) -> Iterator[pd.DataFrame]:
    """Yield the rows of `impute` a block at a time."""
    structure = require_network(network).structure
    impossible = ImpossibleRows("their gaps are left as NaN")
    for block in case_blocks(structure, data, whole=True):
        codes, failed = _complete(network, block)
        impossible.add(block, failed)
        frame, places = block.raw.frame, block.raw.frame_columns
        assert frame is not None
        assert places is not None
        columns = {at: column.array for at, (_, column) in enumerate(frame.items())}
        for v in range(len(codes)):
            if v in places and isinstance(data, pd.DataFrame):
                old = frame.iloc[:, places[v]]
                columns[places[v]] = _as_in_the_data(structure, v, block, old, codes[v])
            else:
                columns[places.get(v, len(columns))] = categorical(structure, v, codes[v])
        result = pd.DataFrame(columns, frame.index)
        added = [structure.nodes[v] for v in block.absent]
        result.columns = label_index([*frame.columns, *added]) if added else frame.columns
        yield result
    impossible.warn()


def impute(network: Network, data: Any) -> pd.DataFrame:
    """Return a copy of the data with each row's gaps filled by its most probable completion.

    Observed cells and extra columns are kept. Nodes that have no column are added at the end.
    """
    return joined(imputed_blocks(network, data), data)
