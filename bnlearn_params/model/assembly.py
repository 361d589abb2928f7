"""A graph's local models, put together into one array of parameters θ and one factor graph.

An engine sees the whole network, and a local model sees one family. `Assembly` goes between them:

    θ ──── values ────▶ cells and densities ──▶ engine
    statistics ◀─── expect ─── counts and summaries ◀──┘

Take "[a][x|a][y|a][z|x]", where x is Gaussian, z is logistic, and a and y are plain tables:

    k   models[k]         nodes_of[k]   its part of θ
    0   Tables            a, y          both tables, end to end
    1   GaussianModel     x             an intercept and an sd for each state of a
    2   RowByRowLogistic  z             an intercept and a slope

All plain tables are one model, so that one NumPy call serves them all. Nodes that share their
parameters (by `Graph.ties` or `Kind.sharing_key`) have one k too. Each keeps a factor of its own,
those factors are filled from the same part of θ, and their statistics add.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, ranges, starts_of
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.density import Density, Summary
from bnlearn_params.engines.factor_graph import FactorGraph, Values
from bnlearn_params.engines.junction_tree.single_row import SingleRowQueries
from bnlearn_params.engines.sequences.two_slice import TwoSliceGraph
from bnlearn_params.engines.solver import Expectation
from bnlearn_params.errors import StructureError
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.groups import merged_groups
from bnlearn_params.graph.kind import Input, Table
from bnlearn_params.graph.ties import kind_by_position, require_same_form, sharing_error, untied
from bnlearn_params.graph.time import First, Previous
from bnlearn_params.nodes.lagged import InputModel
from bnlearn_params.nodes.local_model import AnyModel
from bnlearn_params.nodes.notation import Entry
from bnlearn_params.nodes.table.checks import checked_tables, flattened
from bnlearn_params.nodes.table.layout import check_table_size
from bnlearn_params.nodes.table.model import Tables


class Statistics(tuple[Any, ...]):
    """The statistics of each model of an assembly, in that model's own type. They add and scale."""

    @property
    def of_tables(self) -> Floats:
        """The counts of the plain tables, laid out as those tables are."""
        counts: Floats = self[0]
        return counts

    def __add__(self, other: tuple[Any, ...]) -> "Statistics":
        return Statistics(a + b for a, b in zip(self, other, strict=True))

    def __mul__(self, factor: Any) -> "Statistics":
        return Statistics(part * factor for part in self)


class Assembly:
    """The local models of one graph. Get it from `assembly_of`, which builds it once.

    Nodes that share parameters each have a copy of the local model, which `model_of` returns and
    which knows that node's columns. Only the first copy is in `models` and makes an estimator. So
    an estimator must be told the node before it reads any column of `Rows`.

    Attributes
    ----------
    models
        One local model for each set of parameters. The first is `tables`, which may be empty.
    nodes_of, parts
        For each model: the nodes that it serves, and its slice of θ.
    owner
        For each node, the number of its model.
    has_only_tables
        Whether every node is a plain table.
    is_plain
        Whether, besides, none are tied, so that θ is just the cells of the factors.
    needs_passes
        Whether some model must read even complete rows again at each θ.
    """

    def __init__(self, graph: Graph, for_maximising: bool = False) -> None:
        self.graph = graph
        self.tables = Tables(graph, [v for v, x in enumerate(graph.kinds) if type(x) is Table])
        for first, *others in graph.ties:
            for v in others:
                require_same_form(graph, first, v)
        # A kind writes its model for one node. Of those that share parameters, the first estimates
        # for all, and the others only say which columns and variables are theirs.
        self._copies: list[list[AnyModel]] = [[self.tables], *_other_models(graph, for_maximising)]
        self._model_of = {v: copy for copy in chain(*self._copies) for v in copy.nodes}
        self.models = [copies[0] for copies in self._copies]
        self.nodes_of = [[v for copy in copies for v in copy.nodes] for copies in self._copies]
        self.owner = {v: k for k, nodes in enumerate(self.nodes_of) for v in nodes}
        ends = starts_of(model.size for model in self.models).tolist()
        self.parts, self.size = [slice(*pair) for pair in pairwise(ends)], ends[-1]
        self.has_only_tables = len(self.models) == 1
        self.is_plain = self.has_only_tables and not self.tables.has_ties
        self.needs_passes = any(model.needs_passes for model in self.models)

    # Nodes and their parameters

    def is_table(self, v: int) -> bool:
        return self.owner[v] == 0

    def model_of(self, v: int) -> AnyModel:
        return self._model_of[v]

    def sharers_of(self, v: int) -> list[int]:
        """Return the nodes that have node v's parameters, with v itself."""
        return list(self.graph.tied_with(v)) if self.is_table(v) else self.nodes_of[self.owner[v]]

    def nodes_where(self, holds: Callable[[AnyModel], bool]) -> list[int]:
        """Return the nodes of whose local model something holds."""
        return [v for k, model in enumerate(self.models) if holds(model) for v in self.nodes_of[k]]

    def local(self, theta: Floats, v: int) -> tuple[AnyModel, Floats]:
        """Return node v's model and that model's part of θ, which may have draws in front."""
        return self._model_of[v], theta[..., self.parts[self.owner[v]]]

    def split(self, theta: Floats) -> Iterator[tuple[AnyModel, Floats]]:
        """Yield each model with its part of θ."""
        return ((model, theta[part]) for model, part in zip(self.models, self.parts, strict=True))

    def part(self, v: int) -> slice:
        """Return where node v's parameters lie in θ."""
        start, own = self.parts[self.owner[v]].start, self._model_of[v].part(v)
        return slice(start + own.start, start + own.stop)

    def distinct(self, nodes: Iterable[int]) -> list[int]:
        """Return the nodes, but for those that share the parameters of an earlier one."""
        by_part: dict[tuple[int, int], int] = {}
        for v in nodes:
            by_part.setdefault((self.owner[v], self.part(v).start), v)
        return list(by_part.values())

    def free_parameters(self, v: int) -> int:
        if not self.is_table(v):
            return self._model_of[v].free_parameters
        return math.prod(self.graph.shape(self.graph.parents[v])) * (self.graph.cards[v] - 1)

    # The factor graph

    @cached_property
    def _scopes(self) -> tuple[list[int], dict[AnyModel, dict[int, tuple[int, ...]]]]:
        """The states of every variable, and each model's scopes. Auxiliary variables come last."""
        cards, scopes = list(self.graph.cards), {}
        for copy in chain(*self._copies):
            scopes[copy] = copy.scopes(first_auxiliary=len(cards))
            cards += copy.auxiliary
        return cards, scopes

    def variables_of(self, v: int) -> list[int]:
        """Return the variables whose factors make up P(v | parents): v, then auxiliary ones."""
        return [v] if self.is_table(v) else sorted(self._scopes[1][self._model_of[v]])

    @cached_property
    def factors(self) -> FactorGraph:
        cards, by_model = self._scopes
        scopes = {v: scope for own in by_model.values() for v, scope in own.items()}
        densities = [model.density_scope for model in by_model if model.density_scope]
        return FactorGraph(cards, [scopes[v] for v in range(len(cards))], densities)

    @cached_property
    def slices(self) -> TwoSliceGraph:
        """The factor graph of a network over time, with what joins one step to the next."""
        nodes, sources = self.graph.nodes, self.graph.sources
        inputs = {sources[x]: x for x, node in enumerate(nodes) if isinstance(node, Previous)}
        firsts = {sources[x]: x for x, node in enumerate(nodes) if isinstance(node, First)}
        auxiliary = {v: self.variables_of(v)[1:] for v in chain(*self.nodes_of[1:])}
        static = sorted(self.graph.static)
        return TwoSliceGraph(self.factors, self.graph.width, inputs, firsts, auxiliary, static)

    def factors_but(self, nodes: Iterable[int]) -> Flags:
        """Mark every factor except those of some nodes."""
        return self.factors.all_but([u for v in nodes for u in self.variables_of(v)])

    def factors_of(self, nodes: Iterable[int]) -> Flags:
        """Mark just the factors of some nodes."""
        return ~self.factors_but(nodes)

    @cached_property
    def _cells(self) -> list[Ints]:
        """For each model, the places of its factors among all cells. Axes: (copy, cell)."""
        offsets, scopes = self.factors.offsets, self._scopes[1]

        def places(copy: AnyModel) -> Ints:
            variables = np.array(sorted(scopes[copy]), dtype=np.int64)
            return ranges(offsets[variables], offsets[variables + 1])

        return [np.array([places(copy) for copy in copies]) for copies in self._copies]

    def counts_by_model(self, counts: Floats) -> list[Floats]:
        """Deal out the counts of all cells to the models. Those of shared parameters add."""
        return [counts] if self.is_plain else [counts[cells].sum(0) for cells in self._cells]

    # From θ to what an engine takes

    @cached_property
    def _forms(self) -> list[int]:
        """For each model, the first that makes the same factors from the same parameters."""
        graph, firsts = self.graph, dict[object, int]()

        def form(v: int) -> object:
            family = [*graph.parents[v], v]
            states = tuple(x and x.labels for x in (graph.declared[u] for u in family))
            return kind_by_position(graph, v), states

        return [
            0,
            *(firsts.setdefault(form(nodes[0]), k) for k, nodes in enumerate(self.nodes_of) if k),
        ]

    def values(self, theta: Floats) -> Values:
        """Return the numbers of the factor graph at θ."""
        if self.is_plain:
            return Values(theta)
        cells = np.empty(self.factors.size)
        densities: list[Density] = []
        made: dict[tuple[int, bytes], Floats] = {}  # an unrolled network repeats each step's tables
        for (model, own), places, form in zip(
            self.split(theta), self._cells, self._forms, strict=True
        ):
            key = form, own.tobytes() if form else b""
            if key not in made:
                made[key] = model.factors(own)
            cells[places] = made[key]
            if model.density_scope:
                densities += [model.density(own)] * len(places)
        return Values(cells, densities)

    def drawing_values(self, theta: Floats) -> Values:
        """Return the values under which a Gibbs sweep draws the completions for `complete`."""
        pairs = (self.local(theta, scope.variable) for scope in self.factors.density_scopes)
        densities = [model.drawing_density(own) for model, own in pairs]
        return self.values(theta)._replace(densities=densities)

    # From rows, and from what an engine gives, to statistics

    def observe(self, rows: Rows, counts: Floats) -> Statistics:
        """Return the statistics of complete families, given the factors' counts in those rows."""
        if self.is_plain:
            return Statistics([counts])

        def observed(copy: AnyModel, cells: Ints) -> Any:
            is_set_by_hand = rows.set_by_hand and set(copy.nodes) <= set(rows.set_by_hand)
            return copy.observe(rows.take(slice(0)) if is_set_by_hand else rows, counts[cells])

        pairs = zip(self._copies, self._cells, strict=True)
        return Statistics(reduce(operator.add, map(observed, *pair)) for pair in pairs)

    @cached_property
    def nothing(self) -> Statistics:
        """The statistics of no rows."""
        codes = np.empty((len(self.graph.nodes), 0), dtype=self.graph.code_type)
        rows = Rows(codes, reals=dict.fromkeys(self.graph.continuous, np.empty(0)))
        return self.observe(rows, np.zeros(self.factors.size))

    def settled(self, observed: Statistics, counts: Floats) -> Statistics:
        """Return the statistics that the E-step leaves out, as every iteration has the same."""
        triples = zip(self.models, observed, self.counts_by_model(counts), strict=True)
        return Statistics(model.settled(own, counted) for model, own, counted in triples)

    def _shares(
        self, expectation: Expectation, theta: Floats
    ) -> Iterator[tuple[AnyModel, Floats, Summary | None, Floats]]:
        """Yield each model with its counts, the sum of its densities' summaries, and its θ."""
        summaries = expectation.summaries
        for k, counts in enumerate(self.counts_by_model(expectation.counts)):
            model = self.models[k]
            nodes = self.nodes_of[k] if model.density_scope else ()
            own = [summaries[v] for v in nodes if v in summaries]
            yield model, counts, reduce(operator.add, own) if own else None, theta[self.parts[k]]

    def expect(self, expectation: Expectation, theta: Floats) -> Statistics:
        """Return the expected statistics, from an engine's E-step at θ."""
        shares = self._shares(expectation, theta)
        return Statistics(model.expect(n, summary, own) for model, n, summary, own in shares)

    def complete(
        self, drawn: Expectation, theta: Floats, random: np.random.Generator
    ) -> Statistics:
        """Return the statistics of completions that were drawn at θ."""
        shares = self._shares(drawn, theta)
        return Statistics(x.complete(n, summary, own, random) for x, n, summary, own in shares)

    def log_likelihood(self, statistics: Statistics, theta: Floats) -> float:
        """Return the log-likelihood at θ of the complete cases behind the statistics."""
        pairs = zip(self.split(theta), statistics, strict=True)
        return sum(model.log_likelihood(counts, own) for (model, own), counts in pairs)

    # Between θ and what users write

    def read(self, entries: Sequence[object], tables: Floats | None = None) -> Floats:
        """Check each node's entry, and return θ. A file's plain `tables` may come end to end."""
        if lacking := self.graph.lacking_power:
            raise StructureError(
                f"The parameters of {self.graph.name(lacking[0])} mean nothing without the power "
                'of its transform. Give it, as in Gaussian("yeo-johnson", power=0.5).'
            )
        layout = self.tables.layout
        if tables is None:
            tables = flattened(layout, [entries[v] for v in layout.nodes], "a table")
        parts = [checked_tables(layout, tables)]
        for first, *others in self.nodes_of[1:]:
            parts.append(self._model_of[first].notation(first).read(entries[first]))
            for v in others:
                if not np.array_equal(self._model_of[v].notation(v).read(entries[v]), parts[-1]):
                    raise sharing_error(self.graph, first, v, "entry")
        return np.concatenate(parts)

    def entry(self, theta: Floats, v: int) -> Entry:
        """Return node v's parameters as users write them."""
        return self._model_of[v].notation(v).entry(theta[self.part(v)])

    def table(self, theta: Floats, v: int) -> Floats:
        """Return P(v | parents) in full. Axes: the parents in order, then v."""
        graph, family = self.graph, [*self.graph.parents[v], v]
        if numbers := [u for u in family if u in graph.continuous]:
            raise StructureError(
                f"{graph.name(v)} has no table, as {graph.name(numbers[0])} is continuous. Use cpd."
            )
        if not self.is_table(v):
            check_table_size(graph.nodes[v], graph.shape(family))
        model, own = self.local(theta, v)
        return model.table(own, v)

    def aligned(self, theta: Floats, source: Graph, role: str) -> Floats:
        """Return, in this layout, the θ of the same network written in another order.

        A node that is a plain table here may be of any discrete kind in the `source`. `role` names
        the source in errors. Nodes that are tied here take the parameters of the first of them.
        """
        if source is self.graph:
            return theta
        if self.graph.ties:
            return self.from_untied(assembly_of(untied(self.graph)).aligned(theta, source, role))
        alignment, theirs = Alignment(source, self.graph, role), assembly_of(source)

        def entry_of(v: int) -> Entry | Floats:
            u, kind = alignment.node(v), self.graph.kinds[v]
            alignment.check_parents(v)
            if self.is_table(v):
                return alignment.table(theirs.table(theta, u), v)
            if not kind.can_take(source.kinds[u]):
                name = self.graph.name(v)
                raise StructureError(f"{name} is a {kind}, but in {role} a {source.kinds[u]}.")
            return self._model_of[v].notation(v).realigned(theirs.entry(theta, u), alignment)

        return self.read([entry_of(v) for v in range(len(self.graph.nodes))])

    def from_untied(self, theta: Floats) -> Floats:
        """Lay out a θ of the untied graph. Tied nodes take the parameters of the first of them."""
        apart, result = assembly_of(untied(self.graph)), np.empty(self.size)
        for v in self.distinct(range(len(self.graph.nodes))):
            result[self.part(v)] = theta[apart.part(v)]
        return result


def _other_models(graph: Graph, for_maximising: bool) -> Iterable[list[AnyModel]]:
    """Return a model for each node that is no plain table, grouped by their parameters."""
    models, by_key = {}, defaultdict(list)
    for v, kind in enumerate(graph.kinds):
        if type(kind) is Table:
            continue
        model = InputModel(graph, v) if isinstance(kind, Input) else kind.local_model(graph, v)
        _require_leaf_unless_gaussian(graph, v, model)
        models[v] = model.without_auxiliaries() if for_maximising else model
        if (key := kind.sharing_key(graph, v)) is not None:
            by_key[key].append(v)
            require_same_form(graph, by_key[key][0], v)
    first_of = {
        v: nodes[0] for nodes in merged_groups([*graph.ties, *by_key.values()]) for v in nodes
    }
    groups = defaultdict(list)
    for v, model in models.items():
        groups[first_of.get(v, v)].append(model)
    return groups.values()


def _require_leaf_unless_gaussian(graph: Graph, v: int, model: AnyModel) -> None:
    """Where a number is missing, engines can integrate it out only if it is linear Gaussian."""
    scope = model.density_scope
    if scope and scope.is_continuous and not scope.is_linear_gaussian:
        if v in graph.static:
            raise StructureError(f"{graph.name(v)} is a {graph.kinds[v]}, which cannot be static.")
        for child, parents in enumerate(graph.parents):
            if v in (graph.sources[u] for u in parents):
                raise StructureError(
                    f"{graph.name(v)} is a {graph.kinds[v]}, which can have no children, but "
                    f"{graph.name(child)} is one. Make it Gaussian, or give it Bins."
                )


def assembly_of(graph: Graph) -> Assembly:
    return graph.derived(Assembly)


def maximising_assembly(graph: Graph) -> Assembly:
    """Return an assembly with no auxiliary variables, over which a maximum would be wrong."""
    assembly = assembly_of(graph)
    return Assembly(graph, True) if any(model.auxiliary for model in assembly.models) else assembly


class Joint:
    """A joint distribution: a graph and one θ. It is a `Network` as the package sees it.

    `unset` marks, for each node that has any, the rows that its file had not filled in. θ has only
    stand-ins there: a uniform row, or a standard normal.
    """

    def __init__(self, graph: Graph, theta: Floats, unset: dict[int, Flags] | None = None) -> None:
        self.graph, self.theta, self.unset = graph, theta, unset or {}

    def __getstate__(self) -> dict[str, object]:
        return {"graph": self.graph, "theta": self.theta, "unset": self.unset}

    def lacks_table(self, v: int) -> bool:
        return v in self.unset and bool(self.unset[v].all())

    @cached_property
    def assembly(self) -> Assembly:
        return assembly_of(self.graph)

    @cached_property
    def factors(self) -> FactorGraph:
        return self.assembly.factors

    @cached_property
    def values(self) -> Values:
        return self.assembly.values(self.theta)

    def untied(self) -> "Joint":
        """Return the same distribution, in which each tied node has a copy of its parameters."""
        if not self.graph.ties:
            return self
        apart = assembly_of(untied(self.graph))
        theta = np.empty(apart.size)
        for v in range(len(self.graph.nodes)):
            theta[apart.part(v)] = self.theta[self.assembly.part(v)]
        return Joint(apart.graph, theta)

    @cached_property
    def has_zeros(self) -> Flags:
        """Marks the factors that can make evidence impossible."""
        return self.factors.zeros_in(self.values.cells)

    @cached_property
    def single_row_queries(self) -> SingleRowQueries:
        return SingleRowQueries(self.factors, self.values.cells, self.has_zeros)
