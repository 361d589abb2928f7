"""Exact samples from a network."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.errors import BayesNetError, shown, whole_number
from bnlearn_params.graph.layout import Codes, Floats, Layout
from bnlearn_params.graph.structure import Structure, label_index
from bnlearn_params.inference import engine
from bnlearn_params.inference.evidence import EvidenceLike, read_evidence
from bnlearn_params.inference.plan import evidence_tables, make_plan
from bnlearn_params.model.network import Network, require_network
from bnlearn_params.parallel import run_all, spans

Seed = int | np.random.Generator | None

_TASK_CELLS = 2**20
_CHUNK = 1024


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise BayesNetError(
            f"seed must be a whole number, 0 or more, or a Generator, not {shown(seed)}."
        ) from None


def stream_seed(random: np.random.Generator) -> np.uint64:
    """Return a seed for the kernels, whose numbers depend on the row and not on the thread."""
    return np.uint64(random.integers(2**64, dtype=np.uint64))


def _thresholds(layout: Layout, theta: Floats) -> Floats:
    """Return cumulative sums in which every state from a row's last possible one on has 1."""
    thresholds = np.empty_like(theta)
    for v in range(len(layout.cards)):
        sums = layout.table(theta, v).cumsum(-1)
        layout.table(thresholds, v)[...] = sums / sums[..., -1:]
    return thresholds


class _Sampler:
    """Draws the evidence's ancestors through the engine, and the rest from their parents."""

    def __init__(self, network: Network, evidence: EvidenceLike, seed: Seed) -> None:
        self.layout = layout = require_network(network).structure._layout
        self.evidence = read_evidence(network.structure, evidence)
        self.seed = stream_seed(generator(seed))
        self.given = engine.parameters(layout, network._theta, self.evidence.likelihood)
        above = evidence_tables(layout, self.evidence.roles) if self.evidence.roles.any() else None
        self.plan = None if above is None else make_plan(layout, self.evidence.roles, above)
        self.order = layout.order if above is None else layout.order[~above[layout.order]]
        self.thresholds = _thresholds(layout, network._theta)

    def draw(self, first: int, count: int) -> Codes:
        """Return the draws numbered from `first`, with axes (node, draw)."""
        from bnlearn_params.inference.kernels import sample_forward

        layout = self.layout
        codes = np.empty((len(layout.cards), count), dtype=layout.code_type)
        graph = layout.family_start, layout.family, layout.strides, layout.offsets, layout.cards

        def task(span: tuple[int, int]) -> None:
            self._draw_ancestors(first + span[0], codes[:, span[0] : span[1]])
            scratch = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK), np.empty(_CHUNK, np.int32)
            sample_forward(
                *graph, self.order, self.thresholds, self.seed, first, *span, scratch, codes
            )

        run_all(task, spans(count, max(_TASK_CELLS // len(codes), _CHUNK)) or [(0, 0)])
        return codes

    def _draw_ancestors(self, first: int, codes: Codes) -> None:
        if plan := self.plan:
            case, repeats = self.evidence.codes_for(plan), np.array([codes.shape[1]])
            log_p, cells = engine.completions(plan, self.given, case, repeats, self.seed, first)
            self.evidence.check_possible(log_p)
            codes[plan.tables] = engine.states_of(self.layout, plan, cells)


def categorical(structure: Structure, v: int, codes: Codes) -> pd.Categorical:
    kind = pd.CategoricalDtype(structure._pandas_index(v).rename(None))
    return pd.Categorical.from_codes(codes, dtype=kind, validate=False)


def sample_blocks(
    network: Network, n: int, evidence: EvidenceLike, seed: Seed, block_rows: int
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `sample` a block at a time."""
    n = whole_number("n", n, 0)
    sampler = _Sampler(network, evidence, seed)
    for start, stop in spans(n, block_rows) or [(0, 0)]:
        codes = sampler.draw(start, stop - start)
        columns = {v: categorical(network.structure, v, codes[v]) for v in range(len(codes))}
        frame = pd.DataFrame(columns, pd.RangeIndex(start, stop), copy=False)
        frame.columns = label_index(network.nodes)
        yield frame


def sample(
    network: Network, n: int, *, evidence: EvidenceLike = None, seed: Seed = None
) -> pd.DataFrame:
    """Return `n` independent, exact draws given the evidence, as categorical columns."""
    return next(sample_blocks(network, n, evidence, seed, 2**62))
