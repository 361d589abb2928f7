"""The commands that use a network."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Argument, Option

from bnlearn_params.cli import options as o
from bnlearn_params.cli.printing import print_frame, print_json, print_network, printable
from bnlearn_params.cli.writing import write_table
from bnlearn_params.data.intake import case_blocks
from bnlearn_params.data.readers.frames import block_rows
from bnlearn_params.formats.io import load, save
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.inference import prediction, queries
from bnlearn_params.inference.imputation import imputed_blocks
from bnlearn_params.inference.intervals import credible_interval
from bnlearn_params.inference.sampling import categorical, sample_blocks
from bnlearn_params.model.fitted import FittedNetwork, fit_of
from bnlearn_params.model.network import joint_of


def query(
    network: o.NetworkPath,
    target: Annotated[list[str], Argument(help="One or more nodes, then any node=state.")],
    evidence: o.Evidence = None,
    level: Annotated[float, Option(help="The interval's level, for a fitted model.")] = 0.95,
    as_json: o.Json = False,
) -> None:
    """Print P(target | evidence), with an interval if the model has a posterior."""
    model = o.read_network(network)
    structure = model.structure
    pairs = [item for item in target if "=" in item and not graph_of(model).index.matches(item)]
    given = o.read_evidence(structure, [*pairs, *(evidence or ())])
    nodes = [
        structure.nodes[graph_of(model).position(item)] for item in target if item not in pairs
    ]
    answer = queries.query(model, nodes, given).to_frame()
    has_interval = isinstance(model, FittedNetwork) and fit_of(model).has_posterior
    if isinstance(model, FittedNetwork) and has_interval:
        interval = credible_interval(model, nodes, given, level=level)
        answer = interval.assign(probability=answer["probability"])  # for MAP, the model's own
    if as_json:
        rows = zip(answer.index, answer.to_dict("records"), strict=True)
        states = [{"state": key[0] if len(nodes) == 1 else key, **numbers} for key, numbers in rows]
        shown = {node: sorted(x) if isinstance(x, set) else x for node, x in given.items()}
        level_entry = {"level": level} if has_interval else {}
        print_json({"target": nodes, "evidence": shown, **level_entry, "states": states})
        return
    conditions = ", ".join([*pairs, *(evidence or ())])
    title = f"P({', '.join(map(str, nodes))}{conditions and ' | ' + conditions})"
    print(printable(title) + f", with {level * 100:g}% intervals" * has_interval)
    print_frame(answer)


def show(
    network: o.NetworkPath,
    node: Annotated[list[str] | None, Argument(help="Nodes to show; by default all.")] = None,
    as_json: o.Json = False,
) -> None:
    """Print a network's tables."""
    model = o.read_network(network)
    print_network(model, node or model.nodes, as_json)


def sample(
    network: o.NetworkPath,
    n: Annotated[int, Argument(help="The number of rows.")],
    output: o.TableOutput = None,
    evidence: o.Evidence = None,
    seed: o.Seed = None,
    guard: o.Guard = True,
    as_json: o.Json = False,
) -> None:
    """Draw cases from a network."""
    model = o.read_network(network)
    given = o.read_evidence(model.structure, evidence)
    frames = sample_blocks(model, n, given, seed, block_rows(len(model.nodes)) // 2)
    write_table(frames, output, as_json, guard)


def score(
    network: o.NetworkPath,
    data: o.DataPath,
    output: Annotated[Path | None, Option("--output", "-o", help="Write each row's score.")] = None,
    sep: o.Sep = None,
    encoding: o.Encoding = "utf-8",
    na: o.Na = None,
    sheet: o.Sheet = None,
    as_json: o.Json = False,
) -> None:
    """Print the log-likelihood of the data, in nats, with gaps summed out."""
    model, file = o.read_network(network), o.data_file(data, sep, encoding, na, sheet)
    sums: list[tuple[int, float]] = []

    def frames() -> Iterator[pd.DataFrame]:
        for values in prediction.log_likelihood_blocks(model, file, "error"):
            sums.append((len(values), float(values.sum())))
            yield pd.DataFrame({"log_likelihood": values})

    if output:
        write_table(frames(), output, as_json=False, guard=True)
    else:
        for _ in frames():
            pass
    rows, total = sum(size for size, _ in sums), math.fsum(value for _, value in sums)
    if as_json:
        print_json({"rows": rows, "log_likelihood": total, "per_row": total / rows})
    else:
        print(f"Rows: {rows:,}\nLog-likelihood: {total:,.4f}\nPer row: {total / rows:.4f}")


def predict(
    network: o.NetworkPath,
    data: o.DataPath,
    target: Annotated[str, Argument(help="The node to predict.")],
    output: o.TableOutput = None,
    sep: o.Sep = None,
    encoding: o.Encoding = "utf-8",
    na: o.Na = None,
    sheet: o.Sheet = None,
    guard: o.Guard = True,
    as_json: o.Json = False,
) -> None:
    """Write, for each row, the target's most probable state and each state's probability."""
    model, file = o.read_network(network), o.data_file(data, sep, encoding, na, sheet)

    joint, scoring = joint_of(model), prediction.Scoring()
    v = joint.graph.position(target)

    def frames() -> Iterator[pd.DataFrame]:
        for rows, _ in case_blocks(joint.graph, file, "error", [v]):
            probabilities = prediction.block_probabilities([joint], rows, v, scoring)
            best = categorical(joint.graph, v, prediction.best_codes(probabilities.to_numpy()))
            probabilities.columns = [
                f"P({joint.graph.nodes[v]}={state})" for state in probabilities.columns
            ]
            probabilities.insert(0, joint.graph.nodes[v], best)
            yield probabilities
        scoring.warn()

    write_table(frames(), output, as_json, guard)


def impute(
    network: o.NetworkPath,
    data: o.DataPath,
    output: o.TableOutput = None,
    sep: o.Sep = None,
    encoding: o.Encoding = "utf-8",
    na: o.Na = None,
    sheet: o.Sheet = None,
    guard: o.Guard = True,
    as_json: o.Json = False,
) -> None:
    """Write the data with each row's gaps filled by its most probable completion."""
    model, file = o.read_network(network), o.data_file(data, sep, encoding, na, sheet)
    write_table(imputed_blocks(model, file, "error"), output, as_json, guard)


def convert(
    network: o.NetworkPath,
    output: Annotated[Path, Argument(help="A .bif, .xml, .net, .xdsl or .json file.")],
    encoding: Annotated[str | None, Option(help="The network file's encoding.")] = None,
    as_json: o.Json = False,
) -> None:
    """Save a network in another format."""
    model = load(network, encoding=encoding) if encoding else o.read_network(network)
    save(model, output)
    if as_json:
        print_json({"output": output, "nodes": len(model.nodes)})
    else:
        print(f"Wrote {len(model.nodes)} nodes to {printable(output)}")


COMMANDS = query, show, sample, score, predict, impute, convert
