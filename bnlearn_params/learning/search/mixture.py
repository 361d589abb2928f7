"""EM for a finite mixture from many starts at once.

A latent node h and its children are a mixture, whose classes k are the states of h. If they are
tables and Gaussians, the log-density of a row is linear in some features φ of its observed cells:

    log P(row, h = k) = η_k(θ) · φ(row).

The features are the same for every start. So the E-step of all starts is one matrix product and a
softmax, and their statistics are one more product. A pass for a hundred starts then costs about as
much as an engine's pass for one, as small models spend their time in Python and not on arithmetic.

Parameters are *points* in the estimators' free coordinates. Arrays have the axis (start) first.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from bnlearn_params.arrays import Flags, Floats, starts_of
from bnlearn_params.learning.pilot import Pilot
from bnlearn_params.learning.search.terms import Family, Regressions, Tables
from bnlearn_params.model.estimators import Estimators
from bnlearn_params.nodes.gaussian.estimator import GaussianEstimator
from bnlearn_params.nodes.regression_kind import terms_of
from bnlearn_params.nodes.table.estimator import TableEstimator

_MOST_FEATURE_CELLS = 2**23
"""Families that would take the features past so many numbers are left out of the mixture."""
LEAST_LOG = -300
"""A class is taken to be at most so many nats behind, since subnormal numbers are slow."""


def _slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(*pair) for pair in pairwise(starts_of(sizes).tolist())]


class Mixture:
    """The mixture that a latent node h forms with its children, in the pilot's rows.

    It leaves out the families of other kinds, and counts the rest where only h is unobserved. It
    knows no constraint. So in general it only makes starts. But it `is_exact` if nothing that bears
    on h is left out, and then its objective is EM's own, up to a constant.

    Responsibilities are P(h = k | row), with the axes (start, class, row). The coefficients η and
    the `sums` of the features have the axes (start, class, feature).
    """

    def __init__(self, estimators: Estimators, pilot: Pilot, h: int) -> None:
        self.estimators, self.pilot, self.h = estimators, pilot, h
        self.classes = estimators.assembly.graph.cards[h]
        self.families = list(self._families())
        by_width = defaultdict(list)
        for family in self.families:
            by_width[len(family.reals)].append(family)
        self.terms: list[Tables | Regressions] = [
            Regressions(estimators, pilot, own) if width else Tables(estimators, own)
            for width, own in by_width.items()
        ]
        self.features = np.vstack([np.empty((0, len(pilot))), *(x.features for x in self.terms)])
        self.weighted_features = (self.features * pilot.weights).T
        self._point_parts = _slices(term.size for term in self.terms)
        self._feature_parts = _slices(len(term.features) for term in self.terms)
        labels = pilot.codes[h]
        self.is_possible = (labels < 0) | (labels == np.arange(self.classes)[:, None])
        self.has_labels = not self.is_possible.all()

    @property
    def _nodes(self) -> list[int]:
        """h and its children."""
        by_node = enumerate(self.estimators.assembly.graph.parents)
        return [v for v, parents in by_node if v == self.h or self.h in parents]

    def _families(self) -> Iterator[Family]:
        estimators, room = self.estimators, _MOST_FEATURE_CELLS // len(self.pilot)
        assembly = estimators.assembly
        for v in assembly.distinct(self._nodes):
            is_gaussian = isinstance(estimators.each[assembly.owner[v]], GaussianEstimator)
            is_gaussian &= terms_of(assembly.graph, v) is None
            if (assembly.is_table(v) or is_gaussian) and v not in estimators.config.fixed:
                family = Family(assembly.graph, self.pilot, self.h, v)
                if family.counts.any() and family.feature_count <= room:
                    room -= family.feature_count
                    yield family

    @property
    def has_children(self) -> bool:
        return any(family.v != self.h for family in self.families)

    @property
    def is_exact(self) -> bool:
        return not self.estimators.assembly.graph.is_dynamic and self._leaves_nothing_out

    @property
    def _leaves_nothing_out(self) -> bool:
        """A gap in a node with no children is no obstacle, since that node sums to 1."""
        assembly, config = self.estimators.assembly, self.estimators.config
        graph, tables = assembly.graph, self.estimators.of_tables
        nodes = {family.v for family in self.families}
        is_complete = nodes.issuperset(self._nodes) and nodes.isdisjoint(config.fixed)
        is_unconstrained = type(tables) is TableEstimator and bool(tables.allowed.all())
        is_plain = not config.fixed_entries and all(len(assembly.sharers_of(v)) == 1 for v in nodes)
        parents = {graph.sources[u] for own in graph.parents for u in own} - {self.h}
        are_parents_known = bool((self.pilot.codes[sorted(parents)] >= 0).all())
        return is_complete and is_unconstrained and is_plain and are_parents_known

    def _coefficients(self, points: Floats) -> tuple[Floats, Floats]:
        """Return η, and each start's log prior."""
        parts = zip(self.terms, self._split(points), strict=True)
        etas, log_priors = zip(*(term.coefficients(own) for term, own in parts), strict=True)
        return np.concatenate(etas, axis=2), np.sum(log_priors, axis=0)

    def expect(self, points: Floats) -> tuple[Floats, Floats]:
        """The E-step: return each start's objective, and its sums."""
        eta, log_priors = self._coefficients(points)
        logs = (eta.reshape(-1, eta.shape[2]) @ self.features).reshape(*eta.shape[:2], -1)
        if self.has_labels:
            logs[:, ~self.is_possible] = -np.inf
        peaks = logs.max(axis=1, keepdims=True)
        logs -= peaks
        responsibilities = np.exp(np.maximum(logs, LEAST_LOG, out=logs), out=logs)
        totals = responsibilities.sum(axis=1, keepdims=True)
        responsibilities /= totals
        log_likelihoods = (peaks + np.log(totals))[:, 0] @ self.pilot.weights
        return log_likelihoods + log_priors, self.sums(responsibilities)

    def sums(self, responsibilities: Floats) -> Floats:
        """Return Σ weight · responsibility · φ over the rows."""
        sums = responsibilities.reshape(-1, len(self.pilot)) @ self.weighted_features
        return sums.reshape(*responsibilities.shape[:2], -1)

    def _split(self, points: Floats) -> list[Floats]:
        return [points[:, part] for part in self._point_parts]

    def maximise(self, sums: Floats) -> tuple[Floats, Flags]:
        """The M-step: return the points, and mark those in which a variance has collapsed."""
        pairs = zip(self.terms, self._feature_parts, strict=True)
        points, collapses = zip(*(term.maximise(sums[..., x]) for term, x in pairs), strict=True)
        return np.hstack(points), np.logical_or.reduce(collapses)

    def are_spurious(self, points: Floats, sums: Floats) -> Flags:
        """Mark the points that have a class on a spike of the likelihood."""
        triples = zip(self.terms, self._feature_parts, self._split(points), strict=True)
        by_term = [term.are_spurious(sums[..., at], own) for term, at, own in triples]
        return np.asarray(np.any(by_term, axis=0))

    def placed(self, points: Floats, thetas: Floats) -> Floats:
        """Return the network's `thetas`, with the mixture's parameters taken from the points."""
        result = np.array(np.broadcast_to(thetas, (len(points), thetas.shape[-1])))
        for term, own in zip(self.terms, self._split(points), strict=True):
            result[:, term.places] = term.thetas(own)
        return result

    def points_of(self, thetas: Floats) -> Floats:
        """Undo `placed`."""
        return np.hstack([term.points(thetas[:, term.places]) for term in self.terms])
