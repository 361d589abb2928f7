"""The choices of a fit, and the estimators that they make of a graph's local models."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.errors import BayesNetError
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.ties import sharing_error
from bnlearn_params.graph.time import First
from bnlearn_params.model.assembly import Assembly, Statistics
from bnlearn_params.model.hidden_units import with_hidden_units
from bnlearn_params.model.knowledge import (
    FixedEntries,
    Places,
    fixed_places,
    marked,
    marked_entries,
)
from bnlearn_params.nodes.estimator import Estimator, Frozen, Prior, Setup, Stage
from bnlearn_params.nodes.imagined import NetworkPrior
from bnlearn_params.nodes.table.constraints import Constraint
from bnlearn_params.nodes.table.estimator import TableEstimator
from bnlearn_params.nodes.table.priors import DEFAULT_PRIORS

Priors = Prior | Mapping[Any, Prior] | None
"""What `prior=` takes: one prior, a prior for each of some nodes, or None for the defaults."""


@dataclass(frozen=True)
class FitConfig:
    """The arguments of `fit`, checked, which `update` carries on with. Nodes are given by number.

    `fixed` has the nodes that are kept whole, and `fixed_entries` those that are kept in part.
    `impossible` has the structural zeros, and `start_zeros` those of EM's start that no prior
    lifted. Ties are in the graph. A model from an older file `has_untilted_prior` for its tables,
    or `has_version_2_defaults` for its other nodes, on which an expert then has no say either.
    The tables' `absorbing` states wait there until the data has given all the states, and then
    become `impossible` places.
    """

    method: str
    prior: Priors
    missing: str = "em"
    hidden: tuple[int, ...] = ()
    fixed: tuple[int, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    interventions: tuple[tuple[int, Label], ...] = ()
    start_zeros: Places = ()
    has_version_2_defaults: bool = False
    has_untilted_prior: bool = False
    fixed_entries: FixedEntries = ()
    impossible: Places = ()
    absorbing: tuple[tuple[int, Label], ...] = ()

    @property
    def restricts_parameters(self) -> bool:
        """Whether any parameter is fixed, bounded, ordered or held at zero."""
        return bool(self.fixed or self.fixed_entries or self.constraints or self.impossible)


def priors_by_node(assembly: Assembly, config: FitConfig) -> dict[int, Prior]:
    """Give a single prior to the nodes whose kinds take it, and check those given by node."""
    if config.prior is None:
        return {}
    if isinstance(config.prior, Prior):
        found = dict.fromkeys(_takers(assembly, config.prior, config), config.prior)
    else:
        found = _checked_by_node(assembly, config.prior)
    for first, *others in assembly.nodes_of[1:]:
        if isinstance(prior := found.get(first), NetworkPrior):
            for v in others:
                ours, theirs = (prior.parameters(assembly.graph, u) for u in (first, v))
                if not np.allclose(ours, theirs, rtol=1e-6):
                    raise sharing_error(
                        assembly.graph, first, v, f"numbers in their prior, {prior!r}"
                    )
    return found


def _takers(assembly: Assembly, prior: Prior, config: FitConfig) -> list[int]:
    """Return the nodes that a prior for the whole network goes to."""
    takers = assembly.nodes_where(lambda model: isinstance(prior, model.prior_types))
    graph, objections = assembly.graph, {}
    if isinstance(prior, NetworkPrior):
        objections = {v: prior.objection(graph, v) for v in takers}
        if all(prior.is_silent_on(graph, v) for v in takers) and takers:
            return []  # a file with no tables yet is no mistake
        takers = [
            v
            for v in takers
            if (assembly.is_table(v) or not config.has_version_2_defaults)
            and not _is_objected_to(assembly, v, objections)
        ]
    if not takers and prior not in DEFAULT_PRIORS.values():
        why = next(filter(None, objections.values()), "")
        raise BayesNetError(
            f"No node of this network is of a kind that takes {prior!r}. {why}".strip()
        )
    return takers


def _is_objected_to(assembly: Assembly, v: int, objections: Mapping[int, str]) -> bool:
    """Tied tables are heard if one of them is, and then must agree. Other kinds need all."""
    reasons = [objections.get(u) for u in assembly.sharers_of(v)]
    return all(reasons) if assembly.is_table(v) else any(reasons)


def _checked_by_node(assembly: Assembly, priors: Mapping[Any, Prior]) -> dict[int, Prior]:
    """A node's prior serves its first step too, and the nodes that it is tied to."""
    graph = assembly.graph
    found = {graph.position(node): own for node, own in priors.items()}
    firsts = (x for x, node in enumerate(graph.nodes) if isinstance(node, First))
    found = {x: found[graph.sources[x]] for x in firsts if graph.sources[x] in found} | found
    for v, own in list(found.items()):
        if not isinstance(own, assembly.model_of(v).prior_types):
            kind = graph.kinds[v]
            raise BayesNetError(f"{graph.name(v)} is a {kind}, which cannot take {own!r}.")
        if isinstance(own, NetworkPrior) and (objection := own.objection(graph, v)):
            raise BayesNetError(f"{graph.name(v)} cannot take {own!r}. {objection}")
        for u in assembly.sharers_of(v):
            if u != v and found.setdefault(u, own) != own:
                raise sharing_error(graph, v, u, "prior")
    return found


def start_with_zeros(assembly: Assembly, zeros: Places) -> Floats | None:
    """Return a stand-in for EM's start that has only its zeros, and ones elsewhere."""
    return 1.0 - marked(assembly, zeros) if zeros else None


def _if_any(marks: Flags | None, part: slice) -> Flags | None:
    return marks[part] if marks is not None and marks[part].any() else None


def stored_for_tables(assembly: Assembly, alpha: Floats | None) -> tuple[Floats | None, ...]:
    """Return a fit's `stored` where only the plain tables keep numbers: their pseudo-counts."""
    return alpha, *[None] * (len(assembly.models) - 1)


@dataclass(eq=False)
class Estimators:
    """One `Estimator` for each model of an assembly, which together act on all of θ.

    The fields are those of `Setup`, but for the whole network. Each method calls that of `each`
    estimator on its own part, and joins the results.
    """

    assembly: Assembly
    config: FitConfig
    available: Statistics
    given: Floats | None = None
    em_start: Floats | None = None
    restored: Sequence[Floats | None] | None = None
    expected: Statistics | None = None
    imitates_mle: bool = False
    sequences: float = math.inf
    stage: Stage = "em"

    def __post_init__(self) -> None:
        assembly, entries, zeros = self.assembly, self.config.fixed_entries, self.config.impossible
        self._is_fixed = marked_entries(assembly, entries) if entries else None
        self._is_impossible = marked(assembly, zeros) if zeros else None
        self.priors = priors_by_node(assembly, self.config)
        self.each = [self._estimator(k, own) for k, own in enumerate(self._with_hidden_units())]
        self.stored = tuple(estimator.stored for estimator in self.each)
        self.always_climb = all(estimator.always_climbs for estimator in self.each)

    @property
    def of_tables(self) -> TableEstimator:
        """The estimator of the plain tables, which comes first."""
        estimator = self.each[0]
        assert isinstance(estimator, TableEstimator)
        return estimator

    @property
    def is_blind(self) -> bool:
        return any(estimator.is_blind for estimator in self.each)

    @cached_property
    def shrunk_tables(self) -> set[int]:
        """The nodes in which an earlier release's prior biases the effect of a parent."""
        own, tables = self.of_tables, self.assembly.tables
        return set() if own.alpha is None else tables.shrunk_nodes(own.setup, own.alpha)

    @cached_property
    def confounded_tables(self) -> dict[int, list[int]]:
        """By node, the confounding parents that have too many states for its learned prior."""
        own = self.of_tables
        return {} if own.alpha is None else self.assembly.tables.confounded_nodes(own.setup)

    def _with_hidden_units(self) -> Statistics:
        assembly, config = self.assembly, self.config
        is_anything_known = config.fixed or config.fixed_entries or assembly.graph.ties
        if not (assembly.graph.continuous and is_anything_known) or config.has_version_2_defaults:
            return self.available
        given = np.ones(assembly.size) if self.given is None else self.given
        return with_hidden_units(assembly, self.available, given, fixed_places(assembly, config))

    def _estimator(self, k: int, available: Any) -> Estimator[Any]:
        assembly, config, part = self.assembly, self.config, self.assembly.parts[k]
        fixed = {v for v in config.fixed if assembly.owner[v] == k}
        is_tables = k == 0  # which alone may have some nodes fixed, or have constraints
        if fixed and not is_tables and self.given is not None:
            if free := set(assembly.nodes_of[k]) - fixed:
                raise sharing_error(assembly.graph, min(fixed), min(free), "place in fixed")
            return Frozen(self.given[part])
        setup = Setup(
            config.method,
            self.priors,
            available,
            fixed=fixed,
            given=None if self.given is None else self.given[part],
            is_fixed=_if_any(self._is_fixed, part),
            is_impossible=_if_any(self._is_impossible, part),
            start=None if self.em_start is None else self.em_start[part],
            constraints=config.constraints if is_tables else (),
            stored=self.restored[k] if self.restored else None,
            expected=self.expected[k] if self.expected else None,
            has_version_2_defaults=config.has_version_2_defaults,
            has_untilted_prior=config.has_untilted_prior,
            imitates_mle=self.imitates_mle,
            sequences=self.sequences,
            stage=self.stage,
        )
        return assembly.models[k].estimator(setup)

    def relearned(self, expected: Statistics) -> "Estimators | None":
        """Return estimators with new priors, if EM's `expected` statistics contradict these."""
        if not any(e.is_contradicted(s) for e, s in zip(self.each, expected, strict=True)):
            return None
        return replace(self, restored=self.stored, expected=expected)

    def at_stage(self, stage: Stage, expected: Statistics) -> "Estimators":
        """Return estimators with the priors for what follows EM, given where that has ended."""
        if not any(estimator.is_provisional for estimator in self.each):
            return self
        return replace(self, restored=self.stored, expected=expected, stage=stage)

    def reference(self) -> "Estimators":
        """Return the Bayes estimators whose posterior gives the intervals of these ones' fit.

        For MLE, each row of a table has one pseudo-case, spread over the cells that may be
        positive. With two states that is Jeffreys' prior. Other kinds see `Setup.imitates_mle`.
        """
        config = replace(self.config, method="bayes")
        if self.config.method != "mle":
            return self if self.config.method == "bayes" else replace(self, config=config)
        start = start_with_zeros(self.assembly, config.start_zeros + config.impossible)
        allowed = np.ones(self.assembly.size) if start is None else start
        alpha = self.assembly.tables.layout.normalised(allowed[self.assembly.parts[0]])
        config = replace(config, has_version_2_defaults=False)
        restored = stored_for_tables(self.assembly, alpha)
        return replace(self, config=config, restored=restored, imitates_mle=True)

    def _with_theta(self, theta: Floats) -> Iterator[tuple[Estimator[Any], Floats]]:
        return zip(self.each, (theta[part] for part in self.assembly.parts), strict=True)

    def _with(
        self, statistics: Statistics, theta: Floats | None
    ) -> Iterator[tuple[Estimator[Any], Any, Any]]:
        """Yield each estimator e, with its statistics s and its part t of θ."""
        parts = (None if theta is None else theta[part] for part in self.assembly.parts)
        return zip(self.each, statistics, parts, strict=True)

    def maximise(self, statistics: Statistics, theta: Floats | None) -> Floats:
        return _joined(e.maximise(s, t) for e, s, t in self._with(statistics, theta))

    def finish(self, statistics: Statistics, theta: Floats | None) -> Floats:
        return _joined(e.finish(s, t) for e, s, t in self._with(statistics, theta))

    def gradient(self, statistics: Statistics, theta: Floats) -> Floats:
        return _joined(e.gradient(s, t) for e, s, t in self._with(statistics, theta))

    def free_gradient(self, statistics: Statistics, theta: Floats) -> Floats:
        return _joined(e.free_gradient(s, t) for e, s, t in self._with(statistics, theta))

    def is_spurious(self, statistics: Statistics, theta: Floats) -> bool:
        return any(e.is_spurious(s, t) for e, s, t in self._with(statistics, theta))

    def notes(self, statistics: Statistics, theta: Floats) -> tuple[str, ...]:
        return tuple(line for e, s, t in self._with(statistics, theta) for line in e.notes(s, t))

    def draw(self, statistics: Statistics, theta: Floats, random: np.random.Generator) -> Floats:
        return _joined(e.draw(s, t, random) for e, s, t in self._with(statistics, theta))

    def draws(
        self, statistics: Statistics, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        return _joined(e.draws(s, t, random, count) for e, s, t in self._with(statistics, theta))

    def exact_draws(
        self, statistics: Statistics, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        triples = self._with(statistics, theta)
        return _joined(e.exact_draws(s, t, random, count) for e, s, t in triples)

    def log_prior(self, theta: Floats) -> float:
        return sum(estimator.log_prior(own) for estimator, own in self._with_theta(theta))

    def start(self, random: np.random.Generator, is_noisy: bool) -> Floats:
        return _joined(estimator.start(random, is_noisy) for estimator in self.each)

    def admitted(self, theta: Floats) -> Floats:
        return _joined(estimator.admitted(own) for estimator, own in self._with_theta(theta))

    def resumed(self, theta: Floats) -> Floats:
        return _joined(estimator.resumed(own) for estimator, own in self._with_theta(theta))

    def to_free(self, theta: Floats) -> Floats:
        return _joined(estimator.to_free(own) for estimator, own in self._with_theta(theta))

    def from_free(self, point: Floats) -> Floats:
        return _joined(estimator.from_free(own) for estimator, own in self._with_theta(point))


def _joined(parts: Iterable[Floats]) -> Floats:
    """Lay the models' parts of θ end to end. They may have an axis of draws in front."""
    first, *others = parts
    return np.concatenate([first, *others], axis=-1) if others else first
