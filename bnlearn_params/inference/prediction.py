"""Exact answers for whole tables of cases."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.cluster import OnWorker, is_dask_frame
from bnlearn_params.data.dataset import case_blocks
from bnlearn_params.data.encoding import Block
from bnlearn_params.errors import warn
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import GAP, Codes, Flags, Floats, Ints
from bnlearn_params.inference import engine
from bnlearn_params.inference.batches import block_log_likelihood, planned
from bnlearn_params.inference.plan import query_tables
from bnlearn_params.inference.sampling import categorical
from bnlearn_params.model.network import Network, require_network

_AS_NAN = "such rows are predicted as NaN"


class ImpossibleRows:
    """Counts rows of probability zero over blocks, for one warning at the end."""

    def __init__(self, outcome: str) -> None:
        self.outcome, self.count, self.first = outcome, 0, ""

    def add(self, block: Block, impossible: Flags) -> None:
        if impossible.any():
            self.first = self.first or block.raw.where(int(impossible.argmax()))
            self.count += int(impossible.sum())

    def warn(self) -> None:
        if self.count:
            rows = "1 row is" if self.count == 1 else f"{self.count:,} rows are"
            warn(
                f"{rows} impossible in this network (the first is {self.first}); {self.outcome}. "
                "A fit with a prior keeps some probability for unseen cases."
            )


def joined(parts: Iterable[Any], data: Any) -> Any:
    """Join the results of blocks. Only pandas has an index to keep; other rows count from 0."""
    listed = list(parts)
    if len(listed) == 1 and isinstance(data, pd.DataFrame):
        return listed[0]
    return pd.concat(listed, ignore_index=not is_dask_frame(data))


def _batch_probabilities(network: Network, block: Block, v: int) -> Iterator[tuple[Ints, Floats]]:
    """Yield row numbers and P(v | row), axes (row, state), for a block in which v has no column."""
    layout = block.layout
    given = engine.parameters(layout, network._theta)

    def tables(roles: Ints) -> Flags:
        return query_tables(layout, roles, [v], network._has_zeros)

    for rows, plan, codes in planned(block, tables, (v,)):
        yield rows, engine.posteriors(plan, given, codes)[1]


def block_probabilities(network: Network, block: Block, v: int) -> Floats:
    """Return P(v | row), axes (row, state), for a block in which v has no column."""
    result = np.empty((len(block), block.layout.cards[v]))
    for rows, values in _batch_probabilities(network, block, v):
        result[rows] = values
    return result


def probability_blocks(network: Network, data: Any, target: Label) -> Iterator[pd.DataFrame]:
    """Yield the rows of `predict_proba` a block at a time."""
    structure = require_network(network).structure
    v, impossible = structure._position(target), ImpossibleRows(_AS_NAN)
    for block in case_blocks(structure, data, ignored=[v]):
        values = block_probabilities(network, block, v)
        impossible.add(block, np.isnan(values[:, 0]))
        yield pd.DataFrame(values, block.raw.index, structure._pandas_index(v), copy=False)
    impossible.warn()


def best_codes(probabilities: Floats) -> Ints:
    """Return each row's most probable state, or GAP for an impossible row."""
    return np.where(np.isnan(probabilities[:, 0]), GAP, probabilities.argmax(axis=1))


def as_states(network: Network, target: Label, codes: Codes, index: pd.Index) -> pd.Series:
    """Return the target's codes as a categorical Series that has its name."""
    v = network.structure._position(target)
    states = categorical(network.structure, v, codes)
    return pd.Series(states, index, name=network.nodes[v], copy=False)


def _predicted_blocks(network: Network, data: Any, target: Label) -> Iterator[pd.Series]:
    structure = require_network(network).structure
    v, impossible = structure._position(target), ImpossibleRows(_AS_NAN)
    for block in case_blocks(structure, data, ignored=[v]):
        codes = np.empty(len(block), dtype=block.layout.code_type)
        for rows, values in _batch_probabilities(network, block, v):
            codes[rows] = best_codes(values)
        impossible.add(block, codes == GAP)
        yield as_states(network, target, codes, block.raw.index)
    impossible.warn()


def _lazily(function: Callable[..., Any], network: Network, data: Any, target: Label) -> Any:
    on_partition = OnWorker(partial(function, network, target=target))
    return data.map_partitions(on_partition, meta=on_partition(data._meta), enforce_metadata=False)


def predict_proba(network: Network, data: Any, target: Label) -> pd.DataFrame:
    """Return P(target | row) with one column per state. The target's own column is ignored.

    Gaps, and nodes with no column, are summed out. A Dask frame gives a lazy Dask frame.
    """
    if is_dask_frame(data):
        return _lazily(predict_proba, network, data, target)
    return joined(probability_blocks(network, data, target), data)


def predict(network: Network, data: Any, target: Label) -> pd.Series:
    """Return the target's most probable state in each row, as a categorical; the first on a tie."""
    if is_dask_frame(data):
        return _lazily(predict, network, data, target)
    return joined(_predicted_blocks(network, data, target), data)


def log_likelihood_blocks(network: Network, data: Any) -> Iterator[Floats]:
    """Yield the values of `log_likelihood` a block at a time."""
    impossible = ImpossibleRows("their log-likelihood is -inf")
    for block in case_blocks(require_network(network).structure, data):
        values = block_log_likelihood(block, network._theta)
        if network._has_zeros.any():
            impossible.add(block, values == -np.inf)
        yield values
    impossible.warn()


def log_likelihood(network: Network, data: Any) -> Floats:
    """Return log P(row) for each row, in nats, with gaps summed out."""
    parts = list(log_likelihood_blocks(network, data))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
