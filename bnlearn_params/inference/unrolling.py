"""A dynamic network as a plain one over so many steps."""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np

from bnlearn_params import settings
from bnlearn_params.arrays import Floats, Ints, ranges
from bnlearn_params.errors import StructureError, TooLargeError, listed, whole_number
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.states import States
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.graph.time import First, Previous, source_of
from bnlearn_params.model.assembly import assembly_of
from bnlearn_params.model.network import Network, network_of
from bnlearn_params.model.posterior import Model, ParameterPosterior, UnrolledNetwork, posterior_of
from bnlearn_params.model.unrolled import Copies, UnrolledPosterior

_Namer = Callable[[Label, int], Label]
"""From a node and a step to the name of its copy."""


def _pair(node: Label, t: int) -> Label:
    return node, t


def copies_of_nodes(graph: Graph, steps: int) -> list[tuple[int, int]]:
    """Return the node and the step of each node of the unrolled graph. A static one has step 0."""
    pairs = product(range(steps), range(graph.width))
    return [(v, t) for t, v in pairs if t == 0 or v not in graph.static]


def _holder(graph: Graph, v: int, t: int) -> int:
    """Return the node that holds v's parameters for step t."""
    firsts = graph.index.exact_matches(First(graph.nodes[v])) if t == 0 else []
    return next(iter(firsts), v)


def unrolled(graph: Graph, steps: int, name_of: _Namer = _pair) -> tuple[Graph, Ints]:
    """Return the plain graph, and where each of its parameters lies among the dynamic ones."""
    if steps * graph.width > settings.file_labels:
        raise TooLargeError(
            f"Unrolling {listed(graph.nodes[: graph.width], 6)} over {steps:,} steps would make "
            f"{steps * graph.width:,} nodes, past the limit of {settings.file_labels:,}. Take at "
            f"most {settings.file_labels // graph.width:,} steps, or raise "
            "bnlearn_params.settings.file_labels. Predicting from Sequences has no such limit."
        )
    states: dict[Label, States] = {}
    kinds: dict[Label, Kind] = {}
    edges = []
    sources = []  # for each copy, the node whose parameters it takes
    static = {graph.nodes[v] for v in graph.static}

    def name_at(label: Label, t: int) -> Label:
        if label in static:
            return label
        return name_of(source_of(label), t - 1 if isinstance(label, Previous) else t)

    for v, t in copies_of_nodes(graph, steps):
        node = graph.nodes[v]
        sources.append(_holder(graph, v, t))
        name, names = name_at(node, t), {u: name_at(u, t) for u in graph.parent_names(sources[-1])}
        if name in kinds:
            raise StructureError(
                f"The static node {name} is named as a step of another. Rename it."
            )
        edges += [(parent, name) for parent in names.values()]
        kinds[name] = graph.kinds[sources[-1]].renamed({node: name} | names)
        if v not in graph.continuous:
            states[name] = graph.states(v)
    result = graph_of(Structure(edges, nodes=kinds, states=states, kinds=kinds))
    in_layout_order = (x for model in assembly_of(result).models for x in model.nodes)
    parts = [assembly_of(graph).part(sources[x]) for x in in_layout_order]
    return result, ranges(*np.array([(part.start, part.stop) for part in parts]).T)


def unrolled_posterior(
    posterior: ParameterPosterior, steps: int, name_of: _Namer = _pair
) -> UnrolledPosterior:
    """Return the posterior of the `unrolled` graph."""
    graph, places = unrolled(posterior.graph, steps, name_of)
    copies = copies_of_nodes(posterior.graph, steps)
    holders = [posterior.holder(_holder(posterior.graph, v, t)) for v, t in copies]
    hidden = tuple(x for x, (v, _) in enumerate(copies) if v in posterior.hidden)
    constants: Floats = np.empty(0)
    if isinstance(posterior, UnrolledPosterior):
        places, constants = posterior.copies.places[places], posterior.copies.constants
    return UnrolledPosterior(posterior.learned, Copies(graph, places, holders, hidden, constants))


def up_to_last_step(posterior: ParameterPosterior, names: Iterable[object]) -> ParameterPosterior:
    """Unroll a posterior over time as far as some names (node, t) reach. Leave any other."""
    if not posterior.graph.is_dynamic:
        return posterior
    last = max((_step_of(posterior.graph, name) for name in names), default=0)
    return unrolled_posterior(posterior, last + 1)


def _step_of(graph: Graph, name: object) -> int:
    """Return the step that a user's name speaks of. That of a static node is 0."""
    if graph.index.find(name) in graph.static:
        return 0
    if not isinstance(name, tuple) or len(name) != 2:
        node = graph.nodes[graph.sources[graph.position(name)]]
        raise StructureError(
            "Over time, name each node of the question as (node, t), with t from 0, such as "
            f"{(node, 5)!r}. Only a static node has no step."
        )
    if graph.index.find(name[0]) in graph.static:
        raise StructureError(f"{name[0]!r} is static, so name it with no step.")
    return whole_number("t", name[1], 0)


def unroll(network: Model, steps: int) -> Network:
    """Return a network over time as a plain one, with a copy of each node for each step.

    A fitted model, or posterior draws, keep the uncertainty of their parameters, which all steps
    share. `credible_interval`, `effect`, `sensitivity` and `impute(draws=)` use it, also after
    `do`. Every other function, including `save`, sees only the point estimates.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. For draws, the result's parameters are their mean.
    steps : int
        The number of steps, at least 1.

    Returns
    -------
    Network
        Its nodes are the pairs (node, t), for t from 0 to `steps` − 1, and the static nodes under
        their plain names. It does not have a fit's counts.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> structure = bp.Structure("[rain|rain(t-1)]", states={"rain": ["no", "yes"]})
    >>> moves = {"rain": [[0.8, 0.2], [0.4, 0.6]]}
    >>> three_days = bp.unroll(bp.Network(structure, moves, initial={"rain": [0.5, 0.5]}), 3)
    >>> bp.query(three_days, ("rain", 2), {("rain", 0): "yes"}).round(2).tolist()
    [0.56, 0.44]
    """
    posterior = unrolled_posterior(posterior_of(network), whole_number("steps", steps, 1))
    return UnrolledNetwork(posterior) if posterior.has_uncertainty else network_of(posterior.mean)
