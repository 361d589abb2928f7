"""Guesses at each row of a table from the table's other rows.

Arrays have the axes (table, parents..., child): tables of one shape are handled together. Every
guess leaves out the row's own counts, so that those can then judge it.
"""

import numpy as np

from bnlearn_params.arrays import Floats

# Pseudo-counts that pull each pool of rows toward the next coarser guess.
_MARGIN_SMOOTHING = 6.0
_PARENT_SMOOTHING = 2.0
_NEAR_SMOOTHING = 0.3
_DROP_SMOOTHING = 1.0
# A row lends this much less for each parent in which it differs, if that parent has no effect.
_DECAY = 0.3
# How fast the decay shrinks with a parent's effect, in nats per row.
_RELEVANCE = 8.0
# Log prior weights of the kinds of guess, against the uniform one.
_LOG_MARGIN = -1.0
_LOG_SINGLE = 0.0
_LOG_PRODUCT = -0.5
_LOG_NEAR = -1.5
_LOG_DROP = -1.5

_MOST_CELLS = 2**25


def _normalised(values: Floats) -> Floats:
    return values / values.sum(-1, keepdims=True)  # type: ignore[no-any-return]


def _pooled(lent: Floats, over: tuple[int, ...], toward: Floats) -> Floats:
    return _normalised(np.maximum(lent.sum(over, keepdims=True) - lent, 0) + toward)


def guesses(counts: Floats) -> tuple[Floats, Floats]:
    """Return the guesses, stacked on a new first axis with the uniform first, and log priors."""
    axes = tuple(range(1, counts.ndim - 1))
    uniform = np.full(counts.shape, 1 / counts.shape[-1])
    found = [(uniform, 0.0)]
    if axes:
        # A row is one example of a row however many cases it has, so it lends as one case.
        lent = counts / np.maximum(counts.sum(-1, keepdims=True), 1)
        margin = _pooled(lent, axes, _MARGIN_SMOOTHING * uniform)
        found.append((margin, _LOG_MARGIN))
    if len(axes) > 1:
        found += _from_shared_parents(lent, margin, axes)
    means, log_priors = zip(*found, strict=True)
    return np.array(means), np.array(log_priors)


def _from_shared_parents(
    lent: Floats, margin: Floats, axes: tuple[int, ...]
) -> list[tuple[Floats, float]]:
    """Guess from rows that share one parent's state, all but one, or as many as possible."""
    has_room = 2 * len(axes) * lent[0].size <= _MOST_CELLS  # for two guesses a parent
    share, cells = -np.log(len(axes)), (*axes, lent.ndim - 1)
    found, logs, blurred = [], np.log(margin), lent
    for axis in axes:
        single = _pooled(lent, tuple(set(axes) - {axis}), _PARENT_SMOOTHING * margin)
        if has_room and len(axes) > 2:
            found.append((single, _LOG_SINGLE + share))
        lift = np.log(single / margin)
        logs += lift
        effect = (lent * lift).sum(cells, keepdims=True) / (lent.sum(cells, keepdims=True) + 2)
        decay = np.minimum(_DECAY * np.exp(-_RELEVANCE * effect), 1)
        blurred = blurred + decay * (blurred.sum(axis, keepdims=True) - blurred)
    product = _normalised(np.exp(np.maximum(logs - logs.max(-1, keepdims=True), -30)))
    near = _normalised(np.maximum(blurred - lent, 0) / _DECAY + _NEAR_SMOOTHING * product)
    found += [(product, _LOG_PRODUCT), (near, _LOG_NEAR)]
    for axis in axes if has_room else ():
        found.append((_pooled(lent, (axis,), _DROP_SMOOTHING * near), _LOG_DROP + share))
    return found
