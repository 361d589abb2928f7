"""Chains of linear Gaussian densities whose discrete parents are all observed: Kalman's case.

A step is a quadratic form over (the lagged reals before it, its own reals, 1), in which an observed
real is a dummy with unit variance. A message is such a form over (the lagged reals, 1).
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

import numpy as np

from bnlearn_params.arrays import HALF_LOG_TAU, Flags, Floats, Ints, flat_index
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.factor_graph import Density, Values
from bnlearn_params.engines.moments import Moments
from bnlearn_params.engines.outcomes import Expectation, Mixtures
from bnlearn_params.engines.time.stages import TwoSlices
from bnlearn_params.jit import KernelFamily

KALMAN = KernelFamily("kalman", 0.7)


def linear_chains(slices: TwoSlices, rows: Rows, blind: Collection[int] = ()) -> list[int]:
    """Return the reals that are linked to a lagged real, where Kalman's case holds for them.

    The nodes in `blind` count as having gaps.
    """
    source = {x: v for part in (slices.inputs, slices.firsts) for v, x in part.items()}
    families = [(d, {source.get(x, x) for x in d.reals}) for d in slices.graph.densities]
    chosen: set[int] = set()
    for start in (u for u in slices.inputs if u in rows.reals):
        members, size = {start}, 0
        while size < len(members):
            size = len(members)
            members = members.union(*(own for _, own in families if own & members))
        touching = [d for d, own in families if own & members]
        switches = {source.get(x, x) for d in touching for x in d.discrete}
        if all(d.is_linear for d in touching) and all(
            u not in blind and rows.columns[u].min() >= 0 for u in switches
        ):
            chosen |= members
    return sorted(chosen, key=lambda v: v not in slices.inputs)


@KALMAN.kernel
def _eliminate_along(forms: Floats, is_fresh: Flags, work: Floats, messages: Floats) -> None:
    """Write `messages[t + 1]` from `messages[t]` and step t.

    A form's dimensions are: those that receive, those that are neither, those that send, and 1. A
    step that `is_fresh` receives `messages[0]`.
    """
    size, kept = forms.shape[1], messages.shape[1]
    for t in range(len(forms)):
        given = messages[0 if is_fresh[t] else t]
        for i in range(size):
            for j in range(size):
                work[i, j] = forms[t, i, j]
        for i in range(kept):
            row = i if i < kept - 1 else size - 1
            for j in range(kept):
                work[row, j if j < kept - 1 else size - 1] += given[i, j]
        for k in range(size - kept):
            for i in range(k + 1, size):
                share = work[i, k] / work[k, k]
                for j in range(k + 1, size):
                    work[i, j] -= share * work[k, j]
        for i in range(kept):
            for j in range(kept):
                messages[t + 1, i, j] = work[size - kept + i, size - kept + j]
        messages[t + 1, kept - 1, kept - 1] = 0.0


def _block(indices: Sequence[int]) -> Any:
    return (slice(None), *np.ix_(indices, indices))


def _marginal(forms: Floats, kept: Sequence[int]) -> Floats:
    """Integrate out all dimensions but some, which end with the constant."""
    rest = [k for k in range(forms.shape[1]) if k not in kept]
    cross = forms[:, rest][:, :, kept]
    solved = np.linalg.solve(forms[_block(rest)], cross)
    result: Floats = forms[_block(kept)] - cross.swapaxes(1, 2) @ solved
    result[:, -1, -1] = 0
    return result


def _normal(forms: Floats) -> tuple[Floats, Floats]:
    covariance = np.linalg.inv(forms[:, :-1, :-1])
    return -(covariance @ forms[:, :-1, -1:])[..., 0], covariance


def _log_integral(forms: Floats) -> Floats:
    """Return log ∫ exp(−form / 2), less the powers of 2π."""
    least = forms[:, -1, -1] + (_normal(forms)[0] * forms[:, :-1, -1]).sum(1)
    return -(least + np.linalg.slogdet(forms[:, :-1, :-1])[1]) / 2  # type: ignore[no-any-return]


class Kalman:
    """`nodes` starts with the lagged ones. `points` has the axes (step, real), and NaN gaps."""

    def __init__(self, slices: TwoSlices, rows: Rows, nodes: list[int]) -> None:
        self.slices = slices
        self.rows = rows
        self.nodes = nodes
        self.is_first = cast(Flags, rows.is_first)
        self.lagged = count = sum(v in slices.inputs for v in nodes)
        self.is_last, self.size = np.roll(self.is_first, -1), count + len(nodes)
        own = np.column_stack([rows.reals[v] for v in nodes])
        origins = np.nansum(own, axis=0) / np.maximum((~np.isnan(own)).sum(0), 1)
        self.origins = np.concatenate([origins[:count], origins])
        self.points = np.column_stack([np.roll(own[:, :count], 1, axis=0), own]) - self.origins
        self.points[self.is_first, :count] = 0
        self.column = {slices.inputs[v]: k for k, v in enumerate(nodes[:count])}
        self.column |= {
            x: count + k for k, v in enumerate(nodes) for x in (v, slices.firsts.get(v, v))
        }
        self.before, self.after = [*range(count), self.size], [*range(count, 2 * count), self.size]

    def _uses(
        self, is_first: Flags, is_data: bool = True
    ) -> Iterator[tuple[int, Density, Ints, Ints]]:
        """Yield each density's number, with the steps that use it and their configurations."""
        slices, rows = self.slices, self.rows
        earlier = {x: u for u, x in slices.inputs.items()}
        for number, d in enumerate(slices.graph.densities):
            if d.variable not in self.column:
                continue
            v = self.nodes[self.column[d.variable] - self.lagged]
            used = (is_first == (d.variable != v)) | (v not in slices.firsts)
            steps = (used & ~(rows.interventions.get(v, np.False_) & is_data)).nonzero()[0]
            codes = (
                rows.columns[earlier[u]][steps - 1] if u in earlier else rows.columns[u][steps]
                for u in d.discrete
            )
            shape = slices.graph.cards[list(d.discrete)].tolist()
            yield number, d, steps, flat_index(codes, shape, len(steps))

    def _forms(
        self, values: Values, points: Floats, noise: Floats | float = 0.0, is_data: bool = True
    ) -> tuple[Floats, Floats]:
        """Return each step's form, and the logarithm of its constant factor."""
        residuals = np.zeros((len(points), len(self.nodes), self.size + 1))
        is_gap = np.isnan(points)
        logs = is_gap[:, self.lagged :].sum(1) * HALF_LOG_TAU
        for number, d, steps, at in self._uses(self.is_first & is_data, is_data):
            intercept, slopes, sd = values.forms[number]
            columns = [self.column[x] for x in d.reals]
            row = np.column_stack([-slopes, np.ones(len(sd))])
            row = np.column_stack([row, row @ self.origins[columns] - intercept]) / sd[:, None]
            residuals[steps[:, None], columns[-1] - self.lagged, [*columns, self.size]] = row[at]
            logs[steps] -= np.log(sd)[at] + HALF_LOG_TAU
        residuals[..., -1] += (
            np.einsum("tfv,tv->tf", residuals[..., :-1], np.where(is_gap, 0, points)) + noise
        )
        residuals[..., :-1] *= is_gap[:, None]
        forms = np.einsum("tfi,tfj->tij", residuals, residuals)
        own = np.arange(self.lagged, self.size)
        forms[:, own, own] += ~is_gap[:, self.lagged :]
        return forms, logs

    def _received(self, forms: Floats, is_forward: bool) -> Floats:
        """Return the message that each step gets from the earlier steps, or from the later ones."""
        middle = range(2 * self.lagged, self.size)
        messages = np.zeros((len(forms) + 1, self.lagged + 1, self.lagged + 1))
        if is_forward:
            order, way = [*self.before[:-1], *middle, *self.after], slice(None)
            is_fresh = self.is_first
        else:
            order, way = [*self.after[:-1], *middle, *self.before], slice(None, None, -1)
            is_fresh = self.is_last[::-1].copy()
        messages[0, :-1, :-1] = np.eye(self.lagged) * is_forward
        KALMAN.pays(forms.size * 2e-6)
        ordered = np.ascontiguousarray(forms[way][_block(order)])
        _eliminate_along(ordered, is_fresh, np.empty(forms.shape[1:]), messages)
        return np.where(is_fresh[:, None, None], messages[0], messages[:-1])[way]

    def _with(
        self, forms: Floats, earlier: Floats | float = 0.0, later: Floats | float = 0.0
    ) -> Floats:
        forms = forms.copy()
        forms[_block(self.before)] += earlier
        forms[_block(self.after)] += later
        return forms

    def log_likelihoods(self, values: Values) -> Floats:
        """Return log P(a step's reals | the earlier ones)."""
        forms, logs = self._forms(values, self.points)
        earlier = self._received(forms, True)
        return logs + _log_integral(self._with(forms, earlier)) - _log_integral(earlier)

    def smoothed(self, values: Values, noise: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Return each step's mean and covariance. Standard normal `noise` makes it a draw."""
        forms, is_gap = self._forms(values, self.points, noise)[0], np.isnan(self.points)
        earlier, later = self._received(forms, True), self._received(forms, False)
        mean, covariance = _normal(self._with(forms, earlier, later))
        covariance *= is_gap[:, None] & is_gap[:, :, None]
        return np.where(is_gap, mean, self.points) + self.origins, covariance

    def expectation(
        self, values: Values, weights: Floats, noise: Floats | None = None
    ) -> Expectation:
        """Return the statistics and the log-likelihood of the families that have a gap."""
        mean, covariance = self.smoothed(values, 0.0 if noise is None else noise)
        graph = self.slices.graph
        summaries = {}
        total = float((weights * self.log_likelihoods(values)).sum())
        for number, d, steps, at in self._uses(self.is_first):
            columns = [self.column[x] for x in d.reals]
            intercept, slopes, sd = values.forms[number]
            points = mean[steps][:, columns]
            is_whole = ~np.isnan(self.points[steps][:, columns]).any(axis=1)
            errors = (points[:, -1] - intercept[at] - (slopes[at] * points[:, :-1]).sum(1)) / sd[at]
            total += float(
                (weights[steps] * is_whole * (errors**2 / 2 + np.log(sd)[at] + HALF_LOG_TAU)).sum()
            )
            own = weights[steps] * ~is_whole
            spread = covariance[steps][_block(columns)] * (own * (noise is None))[:, None, None]
            summaries[d.variable] = Moments(own, points, spread).pooled(at, len(sd))
        return Expectation(np.zeros(graph.size), summaries, total)

    def predicted(self, values: Values, v: int, ahead: int | None) -> Mixtures:
        """Return node v's distribution at, or `ahead` of, each step, blind to its value there."""
        k, forms = self.column[v], self._forms(values, self.points)[0]
        earlier, blind = self._received(forms, True), self.points.copy()
        blind[:, k] = np.nan
        own = self._with(forms if ahead else self._forms(values, blind)[0], earlier)
        if ahead is None and k < 2 * self.lagged:
            blind = self.points.copy()
            blind[:, k - self.lagged] = np.nan
            following = self._with(
                self._forms(values, blind)[0], later=self._received(forms, False)
            )
            sent = _marginal(following, self.before)
            own = self._with(own, later=np.roll(sent, -1, axis=0) * ~self.is_last[:, None, None])
        elif ahead is None:
            own = self._with(own, later=self._received(forms, False))
        future = np.full_like(blind, np.nan)
        future[:, : self.lagged] = self.points[:, self.after[:-1]]
        for _ in range(ahead or 0):
            own = self._with(
                self._forms(values, future, is_data=False)[0], _marginal(own, self.after)
            )
            future[:] = np.nan
        mean, covariance = _normal(own)
        means, sds = mean[:, k] + self.origins[k], np.sqrt(covariance[:, k, k])
        return Mixtures(np.arange(len(own)), np.ones(len(own)), means, sds)
