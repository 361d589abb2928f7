"""The arguments that commands share, and how their text is read."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from bnlearn_params.errors import BayesNetError, TooLargeError, shown
from bnlearn_params.files import extension
from bnlearn_params.formats.io import EXAMPLES, example, load, load_structure
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.structure import Structure
from bnlearn_params.model.draws import mean_network
from bnlearn_params.model.network import Network

NetworkPath = Annotated[str, Argument(help="A network or model file, or asia or alarm.")]
StructureText = Annotated[
    str, Argument(help="A network file, an edge-list CSV, '[A][B|A]', or asia or alarm.")
]
DataPath = Annotated[Path, Argument(help="A text, Parquet, Excel, ARFF or case file.")]
DataPaths = Annotated[list[Path], Argument(help="Text, Parquet, Excel, ARFF or case files.")]
ModelOutput = Annotated[
    Path | None, Option("--output", "-o", help="Save the model; .json also keeps its counts.")
]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", help="Write .csv, .tsv, .xlsx, .parquet or .json.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Guard = Annotated[
    bool, Option(help="In CSV, put ' before labels that a spreadsheet would run as formulas.")
]
Evidence = Annotated[
    list[str] | None,
    Option("--evidence", "-e", help="node=state, node=a|b (one of), or node=a:0.8|b:0.2."),
]
Weights = Annotated[str | None, Option(help="The column of row weights.")]
MaxIter = Annotated[int, Option(help="Most passes of EM over the data.")]
Tol = Annotated[float, Option(help="EM stops at this relative gain.")]
Seed = Annotated[int | None, Option(help="The seed of the random numbers.")]
Threads = Annotated[int | None, Option(help="Threads to use; by default every core.")]
ModelPath = Annotated[str, Argument(help="A model that fit saved as .json.")]
Level = Annotated[float, Option(help="The level of the intervals.")]
ScoredTarget = Annotated[str | None, Option(help="Score predictions of this node.")]
Unknown = Annotated[str, Option(help="An unknown label is an error, or with gap a counted gap.")]


def _is_example(text: str) -> bool:
    return text.lower() in EXAMPLES and not Path(text).is_file()


def read_model(text: str) -> Any:
    """Return a network, a fitted model or draws. Noisy-MAX nodes too large to expand stay so."""
    try:
        return example(text) if _is_example(text) else load(text)
    except TooLargeError:
        if extension(Path(text)) != ".xdsl":
            raise
        return load(text, expand=False)


def read_network(text: str) -> Network:
    model = read_model(text)
    return cast(Network, mean_network(model))


def read_structure(text: str, needs_tables: bool) -> Any:
    """Return a structure, or the whole network if some of its tables are to be kept."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        return Structure(text)
    return (
        example(text) if _is_example(text) else load(text) if needs_tables else load_structure(text)
    )


def node_and_value(graph: Graph, text: str) -> tuple[Any, str]:
    """Split at the first = that follows a node's name, as names and states may hold one."""
    cuts = [at for at, character in enumerate(text) if character == "="]
    if not cuts:
        raise BayesNetError(f"Write node=state, not {shown(text)}.")
    cut = next((at for at in cuts if graph.index.matches(text[:at])), cuts[0])
    return graph.nodes[graph.position(text[:cut])], text[cut + 1 :]


def evidence_from(graph: Graph, items: list[str] | None) -> dict[Any, Any]:
    evidence: dict[Any, Any] = {}
    for item in items or ():
        node, text = node_and_value(graph, item)
        if node in evidence:
            raise BayesNetError(f"The evidence names {shown(node)} twice; for either, use a|b.")
        states, choices = graph.declared[graph.position(node)], text.split("|")
        if states is None or states.matches(text) or not set(text) & set("|:"):
            evidence[node] = text
        elif all(states.matches(choice) or ":" not in choice for choice in choices):
            evidence[node] = set(choices)
        else:
            evidence[node] = dict(map(_state_and_likelihood, choices))
    return evidence


def _state_and_likelihood(text: str) -> tuple[str, float]:
    state, _, number = text.rpartition(":")
    try:
        return state, float(number)
    except ValueError:
        raise BayesNetError(f"{shown(text)} is neither a state nor state:likelihood.") from None
