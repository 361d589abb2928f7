"""Turning the text of arguments into the library's values: models, evidence, priors and bins."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bnlearn_params as bp
from bnlearn_params.errors import BayesNetError, TooLargeError, shown
from bnlearn_params.files import extension
from bnlearn_params.formats.io import EXAMPLES
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, as_number
from bnlearn_params.graph.structure import StructureLike, graph_of
from bnlearn_params.model.posterior import Model
from bnlearn_params.nodes.estimator import Prior

Findings = dict[Label, str | set[str] | dict[str, float]]
"""Evidence: for each node a state or number, a set of states, or {state: likelihood}."""


@dataclass(frozen=True)
class NetworkOptions:
    """How to read network files. Every command has these flags, and they serve all its files."""

    partial: Annotated[
        bool, Option("--partial", help="Take a partly filled network, or an influence diagram.")
    ] = False
    network_encoding: Annotated[
        str | None, Option(help="The encoding of network files, if it is not UTF-8.")
    ] = None


_options: ContextVar[NetworkOptions] = ContextVar("network options")


def network_options() -> NetworkOptions:
    return _options.get(NetworkOptions())


@contextmanager
def reading_networks(options: NetworkOptions) -> Iterator[None]:
    """Apply some options within a block. A prior or a spec file may name a network too."""
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)


def _load_keywords() -> dict[str, Any]:
    options = network_options()
    return {"partial": options.partial, "encoding": options.network_encoding or "utf-8"}


def _is_example(text: str) -> bool:
    return text.lower() in EXAMPLES and not Path(text).is_file()


def read_model(text: str, **overrides: Any) -> Any:
    """Load a file or an example. Noisy-MAX nodes that are too large to expand stay as they are.

    As with `load`, the file decides the type, and each verb refuses a model that it cannot use.
    `overrides` are arguments of `load`.
    """
    keywords = _load_keywords() | overrides
    try:
        return bp.example(text) if _is_example(text) else bp.load(text, **keywords)
    except TooLargeError:
        if extension(Path(text)) != ".xdsl" or "expand" in overrides:
            raise
        return bp.load(text, expand=False, **keywords)


def read_baseline(text: str | None) -> Model | None:
    """Load a model that is only compared, for which it need not be whole."""
    return None if text is None else read_model(text, partial=True)


def read_structure(text: str, needs_tables: bool) -> StructureLike:
    """Return a structure, or the whole network if some of its tables are to be kept."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        return bp.Structure(text)
    if _is_example(text):
        return bp.example(text)
    read: Callable[..., StructureLike] = bp.load if needs_tables else bp.load_structure
    return read(text, **_load_keywords())


def node_and_value(graph: Graph, text: str) -> tuple[Label, str]:
    """Split node=value at the first = that follows a node's name, as both sides may hold one."""
    cuts = [at for at, character in enumerate(text) if character == "="]
    if not cuts:
        raise BayesNetError(f"Write node=state, not {shown(text)}.")
    cut = next((at for at in cuts if graph.index.matches(text[:at])), cuts[0])
    return graph.nodes[graph.position(text[:cut])], text[cut + 1 :]


def nodes_from(graph: Graph, items: Iterable[str] | None) -> list[Label]:
    """Read the nodes that a flag names. Each item is a name, or several with commas between."""
    lists = ([item] if graph.index.matches(item) else item.split(",") for item in items or ())
    return [graph.nodes[graph.position(name)] for names in lists for name in names]


def evidence_from(model: Model, items: Iterable[str] | None) -> Findings:
    """Read node=state, node=a|b (one of these) and node=a:0.8|b:0.2 (likelihoods).

    A state whose own name holds | or : is taken as that state.
    """
    graph = graph_of(model)
    evidence: Findings = {}
    for item in items or ():
        node, text = node_and_value(graph, item)
        if node in evidence:
            raise BayesNetError(f"The evidence names {shown(node)} twice; for either, use a|b.")
        states = graph.declared[graph.position(node)]
        choices = text.split("|")
        if states is None or states.matches(text) or set(text).isdisjoint("|:"):
            evidence[node] = text
        elif all(states.matches(choice) or ":" not in choice for choice in choices):
            evidence[node] = set(choices)
        else:
            evidence[node] = dict(map(_state_and_likelihood, choices))
    return evidence


def setting_from(model: Model, node: str, text: str) -> str | dict[str, float]:
    """Read a state or a number, or a lottery such as a:0.4|b:0.6."""
    graph = graph_of(model)
    states = graph.declared[graph.position(node)]
    if states is None or states.matches(text) or ":" not in text:
        return text
    return dict(map(_state_and_likelihood, text.split("|")))


def _state_and_likelihood(text: str) -> tuple[str, float]:
    state, _, number = text.rpartition(":")
    try:
        return state, float(number)
    except ValueError:
        raise BayesNetError(f"{shown(text)} is neither a state nor state:likelihood.") from None


def _numbers(texts: list[str]) -> list[float] | None:
    """Return the numbers that some texts spell, or None if one of them spells none."""
    numbers = [float(number) for number in map(as_number, texts) if number is not None]
    return numbers if len(numbers) == len(texts) else None


def prior_from(text: str) -> Prior:
    """Read a prior's name and its arguments, separated by colons, as in bdeu:5."""
    name, *arguments = text.split(":")
    match name.lower(), _numbers(arguments):
        case "hierarchical", []:
            return bp.priors.Hierarchical()
        case "k2", []:
            return bp.priors.Symmetric(1)
        case "jeffreys", []:
            return bp.priors.Symmetric(0.5)
        case "bdeu", [ess]:
            return bp.priors.BDeu(ess)
        case "symmetric", [alpha]:
            return bp.priors.Symmetric(alpha)
        case "normal-gamma", [mean, weight, shape, rate]:
            return bp.priors.NormalGamma(mean, weight, shape, rate)
        case "expert" | "expert-per-row" as sort, _ if len(arguments) > 1 and (
            sizes := _numbers(arguments[:1])
        ):
            path = ":".join(arguments[1:])  # a path may hold colons of its own
            return bp.priors.Expert(read_model(path), sizes[0], per_row=sort != "expert")
    raise BayesNetError(
        "--prior must be one of hierarchical, bdeu:ESS, symmetric:ALPHA, k2, jeffreys, "
        "expert:ESS:FILE, expert-per-row:ESS:FILE or normal-gamma:MEAN:WEIGHT:SHAPE:RATE, not "
        f"{shown(text)}."
    )


def bins_from(text: str) -> bp.Bins:
    """Read "4" as a number of bins, and "40,65" as cuts. A lone cut is "40," or "40.0"."""
    cuts = _numbers(text.removesuffix(",").split(","))
    if cuts is None:
        raise BayesNetError(
            "--bins takes a number of bins, as in age=4, or cuts, as in age=40,65; "
            f"not {shown(text)}."
        )
    return bp.Bins(int(text) if text.strip().isdecimal() else cuts)
