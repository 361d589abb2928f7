"""Drawing variables from their parents."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Codes, Floats, Ints, flat_index
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.chance import chosen_states, normals, uniform, uniforms
from bnlearn_params.engines.factor_graph import Density, FactorGraph, Scopes
from bnlearn_params.jit import KernelFamily

SAMPLING = KernelFamily("sampling", 0.7)

_CHUNK = 1024
_SECONDS_A_CELL = 2e-8


class Draws(NamedTuple):
    """`thresholds` holds each factor's cumulative sums; a state is the number of them passed."""

    thresholds: Floats
    seed: np.uint64
    first: int


def thresholds_of(graph: FactorGraph, cells: Floats) -> Floats:
    """Return cumulative sums in which every state from a row's last possible one on has 1."""
    thresholds = np.empty_like(cells)
    for v in range(len(graph)):
        sums = graph.factor(cells, v).cumsum(-1)
        graph.factor(thresholds, v)[...] = sums / sums[..., -1:]
    return thresholds


def draw_forward(
    graph: FactorGraph,
    forms: Sequence[Any],
    order: Ints,
    draws: Draws,
    span: tuple[int, int],
    into: Rows,
) -> None:
    """Fill a span of `into`, whose codes are one array, with the variables in `order`."""
    codes, numbers = cast(Codes, into.columns), draws.first + np.arange(*span)
    if not graph.densities and SAMPLING.pays(codes.size * _SECONDS_A_CELL):
        scratch = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK), np.empty(_CHUNK, np.int32)
        _draw_factors(graph.scopes, order, draws, span, scratch, codes)
        return
    densities = {d.variable: (d, form) for d, form in zip(graph.densities, forms, strict=True)}
    codes, reals = codes[:, slice(*span)], {v: x[slice(*span)] for v, x in into.reals.items()}
    with SAMPLING.uncompiled():
        for v in order.tolist():
            if v in densities:
                _draw_density(graph, *densities[v], draws.seed, numbers, codes, reals)
                continue
            *parents, _ = graph.scope_of[v]
            table = graph.factor(draws.thresholds, v).reshape(-1, graph.cards[v])
            rows = flat_index(codes[parents], graph.shapes[v][:-1], len(numbers))
            chances = uniforms(draws.seed, numbers, v)
            codes[v] = sum(chances >= threshold[rows] for threshold in table.T[:-1])


def _draw_density(
    graph: FactorGraph,
    density: Density,
    form: Any,
    seed: np.uint64,
    numbers: Ints,
    codes: Codes,
    reals: dict[int, Floats],
) -> None:
    v, discrete = density.variable, list(density.discrete)
    parents = np.array([reals[u] for u in density.reals if u != v]).reshape(-1, len(numbers))
    if density.is_linear:
        at = flat_index(codes[discrete], graph.cards[discrete].tolist(), len(numbers))
        mean = form.intercept[at] + np.einsum("rp,pr->r", form.slopes[at], parents)
        codes[v], reals[v][:] = 0, mean + form.sd[at] * normals(seed, numbers, v)
        return
    logs = np.empty((len(numbers), graph.cards[v]))
    for state in range(graph.cards[v]):
        codes[v] = state
        logs[:, state] = form.log_density(codes[discrete], parents)
    codes[v] = chosen_states(np.exp(logs), uniforms(seed, numbers, v))


@SAMPLING.vector_kernel
def _draw_factors(
    scopes: Scopes,
    order: Ints,
    draws: Draws,
    span: tuple[int, int],
    scratch: tuple[NDArray[np.uint32], Floats, NDArray[np.int32]],
    codes: Codes,
) -> None:
    at, chances, states = scratch
    chunk = len(at)
    for first in range(span[0], span[1], chunk):
        size = chunk if first + chunk < span[1] else span[1] - first
        for v in order:
            for i in range(size):
                at[i], states[i] = 0, 0
                chances[i] = uniform(draws.seed, draws.first + first + i, v)
            for k in range(scopes.start[v], scopes.start[v + 1] - 1):
                parent, stride = codes[scopes.members[k], first:], np.uint32(scopes.strides[k])
                for i in range(size):
                    at[i] += np.uint32(parent[i]) * stride
            for state in range(scopes.cards[v] - 1):
                table = draws.thresholds[scopes.offsets[v] + state :]
                for i in range(size):
                    states[i] += chances[i] >= table[at[i]]
            column = codes[v, first:]
            for i in range(size):
                column[i] = states[i]
