"""The arguments that commands share, and how their text is read."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.errors import BayesNetError, shown
from bnlearn_params.formats.io import EXAMPLES, example, load, load_structure
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.model.network import Network
from bnlearn_params.nodes.table import priors

_PRIORS = "hierarchical, bdeu:ESS, symmetric:ALPHA, k2, jeffreys or expert:ESS:FILE"

NetworkPath = Annotated[str, Argument(help="A network or model file, or asia or alarm.")]
StructureText = Annotated[
    str, Argument(help="A network file, an edge-list CSV, '[A][B|A]', or asia or alarm.")
]
DataPath = Annotated[Path, Argument(help="A CSV, TSV, Parquet or Excel file.")]
DataPaths = Annotated[list[Path], Argument(help="CSV, TSV, Parquet or Excel files.")]
ModelOutput = Annotated[
    Path | None, Option("--output", "-o", help="Save the model; .json also keeps its counts.")
]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", help="Write .csv, .tsv, .parquet or .json, not stdout.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Guard = Annotated[
    bool, Option(help="In CSV, put ' before labels that a spreadsheet would run as formulas.")
]
Evidence = Annotated[
    list[str] | None,
    Option("--evidence", "-e", help="node=state, node=a|b (one of), or node=a:0.8|b:0.2."),
]
Prior = Annotated[str | None, Option(help=f"One of {_PRIORS}.")]
Weights = Annotated[str | None, Option(help="The column of row weights.")]
Missing = Annotated[str, Option(help="What to do with gaps: em, available or error.")]
Hidden = Annotated[list[str] | None, Option(help="A node that has no column. Repeatable.")]
Fixed = Annotated[list[str] | None, Option(help="A node whose table is kept. Repeatable.")]
States = Annotated[list[str] | None, Option(help="Declare states: node=a,b,c. Repeatable.")]
MaxIter = Annotated[int, Option(help="Most passes of EM over the data.")]
Tol = Annotated[float, Option(help="EM stops at this relative gain.")]
Seed = Annotated[int | None, Option(help="The seed of the random numbers.")]
Threads = Annotated[int | None, Option(help="Threads to use; by default every core.")]
Sep = Annotated[str | None, Option(help="The data's separator; by default read off the header.")]
Encoding = Annotated[str, Option(help="The data's encoding.")]
Na = Annotated[list[str] | None, Option(help="A further marker of gaps. Repeatable.")]
Sheet = Annotated[str | None, Option(help="The name of the Excel sheet.")]


def data_file(
    path: Path, sep: str | None, encoding: str, na: list[str] | None, sheet: str | None
) -> DataFile:
    sep = "\t" if sep in ("\\t", "tab") else sep
    return DataFile(path, sep=sep, encoding=encoding, na=na or (), sheet=sheet)


def _is_example(text: str) -> bool:
    return text.lower() in EXAMPLES and not Path(text).is_file()


def read_network(text: str) -> Network:
    return example(text) if _is_example(text) else load(text)


def read_structure(text: str, states: list[str] | None, fixed: list[str] | None) -> Any:
    """Return a structure, or the whole network if some of its tables are to be kept."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        source: Any = Structure(text)
    else:
        source = read_network(text) if fixed or _is_example(text) else load_structure(text)
    if not states:
        return source
    structure = Structure(source)
    pairs = (_node_and_value(structure, item) for item in states)
    return Structure(source, states={node: value.split(",") for node, value in pairs})


def read_prior(text: str | None) -> priors.Prior | None:
    if text is None:
        return None
    kind, *rest = text.split(":", 2)
    try:
        size = float(rest[0]) if rest else None
    except ValueError:
        kind, size = "", None
    match kind.lower(), size, rest[1:]:
        case "hierarchical", None, []:
            return priors.Hierarchical()
        case "k2" | "jeffreys" as name, None, []:
            return priors.Symmetric(1 if name == "k2" else 0.5)
        case "bdeu", float(ess), []:
            return priors.BDeu(ess)
        case "symmetric", float(alpha), []:
            return priors.Symmetric(alpha)
        case "expert", float(ess), [path]:
            return priors.Expert(read_network(path), ess)
    raise BayesNetError(f"--prior must be one of {_PRIORS}, not {shown(text)}.")


def _node_and_value(structure: Structure, text: str) -> tuple[Any, str]:
    """Split at the first = that follows a node's name, as names and states may hold one."""
    cuts = [at for at, character in enumerate(text) if character == "="]
    if not cuts:
        raise BayesNetError(f"Write node=state, not {shown(text)}.")
    cut = next((at for at in cuts if graph_of(structure).index.matches(text[:at])), cuts[0])
    return structure.nodes[graph_of(structure).position(text[:cut])], text[cut + 1 :]


def read_evidence(structure: Structure, items: list[str] | None) -> dict[Any, Any]:
    evidence: dict[Any, Any] = {}
    for item in items or ():
        node, text = _node_and_value(structure, item)
        if node in evidence:
            raise BayesNetError(f"The evidence names {shown(node)} twice; for either, use a|b.")
        states = graph_of(structure).states(graph_of(structure).position(node))
        choices = text.split("|")
        if states.matches(text) or not set(text) & set("|:"):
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
