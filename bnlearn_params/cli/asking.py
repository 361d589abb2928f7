"""The commands that use a network."""

import math
import warnings
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
from typer import Argument, Option

from bnlearn_params.cli import options as o
from bnlearn_params.cli.groups import DataOptions
from bnlearn_params.cli.printing import print_frame, print_json, print_network, printable
from bnlearn_params.cli.writing import write_table
from bnlearn_params.data.cells import cell_values
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.raw import Column
from bnlearn_params.data.readers.frames import block_rows
from bnlearn_params.data.request import other_key
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import tail_probability
from bnlearn_params.formats.io import load, save
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.inference import prediction, queries
from bnlearn_params.inference.forecasts import COLUMNS, block_intervals, predict_interval
from bnlearn_params.inference.imputation import imputed_blocks
from bnlearn_params.inference.intervals import credible_interval
from bnlearn_params.inference.prediction import Scoring
from bnlearn_params.inference.sampling import categorical, sample_blocks
from bnlearn_params.model.draws import PosteriorDraws, mean_network
from bnlearn_params.model.fitted import FittedNetwork, fit_of


def _number_answer(
    source: Any, node: Label, given: dict[Any, Any], answer: Any, level: float
) -> pd.DataFrame:
    """Summarise a number's distribution, `answer`, with the parameters' doubt where it can be."""
    index = label_index([node], "node")
    if any(isinstance(x, set | dict) for x in given.values()):
        tail = tail_probability(level)
        ends = answer.icdf(tail), answer.icdf(1 - tail)
        numbers = [answer.mean(), answer.standard_deviation(), *ends]
        return pd.DataFrame([numbers], index, COLUMNS, dtype=float)
    cells = given or {str(node): None}
    case = pd.DataFrame([cells], columns=label_index(cells))
    with warnings.catch_warnings(action="ignore"):  # the query has given them
        return predict_interval(source, case, node, level=level).set_axis(index)


def _answer(source: Any, nodes: list[Label], given: dict[Any, Any], level: float) -> pd.DataFrame:
    """Return the answer, with an interval if it is a number or the model has a posterior."""
    answer = queries.query(mean_network(source), nodes, given)
    if not isinstance(answer, pd.Series):
        return _number_answer(source, nodes[0], given, answer, level)
    if isinstance(source, PosteriorDraws):
        return credible_interval(source, nodes, given, level=level)
    if isinstance(source, FittedNetwork) and fit_of(source).has_posterior:
        # For MAP, the model's own answer is not the posterior mean.
        return credible_interval(source, nodes, given, level=level).assign(probability=answer)
    return answer.to_frame()


def _print_as_json(
    answer: pd.DataFrame, nodes: list[Label], given: dict[Any, Any], level: float
) -> None:
    keys = answer.index.get_level_values(0) if len(nodes) == 1 else answer.index
    states = [
        {"state": key, **row} for key, row in zip(keys, answer.to_dict("records"), strict=True)
    ]
    findings = {node: sorted(x) if isinstance(x, set) else x for node, x in given.items()}
    interval = {"level": level} if "lower" in answer else {}
    print_json({"target": nodes, "evidence": findings, **interval, "states": states})


def query(
    network: o.NetworkPath,
    target: Annotated[
        list[str], Argument(help="One or more nodes, then any node=state or node=number.")
    ],
    evidence: o.Evidence = None,
    level: o.Level = 0.95,
    as_json: o.Json = False,
) -> None:
    """Print P(target | evidence), with an interval if the model has a posterior."""
    model = o.read_model(network)
    graph = graph_of(model)
    pairs = [item for item in target if "=" in item and not graph.index.matches(item)]
    given = o.evidence_from(graph, [*pairs, *(evidence or ())])
    nodes = [graph.nodes[graph.position(item)] for item in target if item not in pairs]
    answer = _answer(model, nodes, given, level)
    if as_json:
        _print_as_json(answer, nodes, given, level)
        return
    conditions = ", ".join([*pairs, *(evidence or ())])
    title = f"P({', '.join(map(str, nodes))}{conditions and ' | ' + conditions})"
    print(printable(title) + f", with {level * 100:g}% intervals" * ("lower" in answer))
    print_frame(answer)


def show(
    network: o.NetworkPath,
    node: Annotated[list[str] | None, Argument(help="Nodes to show; by default all.")] = None,
    as_json: o.Json = False,
) -> None:
    """Print a network's parameters, with the cases behind each row."""
    model = o.read_network(network)
    print_network(model, node or model.nodes, as_json)


def sample(
    network: o.NetworkPath,
    n: Annotated[int, Argument(help="The number of rows, or of sequences.")],
    output: o.TableOutput = None,
    evidence: o.Evidence = None,
    steps: Annotated[int | None, Option(help="The length of each sequence, over time.")] = None,
    seed: o.Seed = None,
    guard: o.Guard = True,
    as_json: o.Json = False,
) -> None:
    """Draw cases from a network."""
    model = o.read_network(network)
    given = o.evidence_from(graph_of(model), evidence)
    blocks = sample_blocks(model, n, given, seed, block_rows(len(model.nodes)) // 2, steps)
    write_table(blocks, output, as_json, guard)


def score(
    network: o.NetworkPath,
    data: o.DataPath,
    files: DataOptions,
    output: Annotated[Path | None, Option("--output", "-o", help="Write each row's score.")] = None,
    unknown: o.Unknown = "error",
    as_json: o.Json = False,
) -> None:
    """Print the log-likelihood of the data, in nats, with gaps summed out."""
    model, sums = o.read_network(network), list[tuple[int, float]]()

    def frames() -> Iterator[pd.DataFrame]:
        for values in prediction.log_likelihood_blocks(model, files.open(data), unknown):
            sums.append((len(values), float(values.sum())))
            yield pd.DataFrame({"log_likelihood": values})

    if output:
        write_table(frames(), output, as_json=False, guard=True)
    else:
        deque(frames(), maxlen=0)
    rows, total = sum(size for size, _ in sums), math.fsum(value for _, value in sums)
    if as_json:
        print_json({"rows": rows, "log_likelihood": total, "per_row": total / rows})
    else:
        print(f"Rows: {rows:,}\nLog-likelihood: {total:,.4f}\nPer row: {total / rows:.4f}")


def _predictions(model: Any, rows: Rows, v: int, scoring: Scoring, level: float) -> pd.DataFrame:
    graph = graph_of(model)
    if v in graph.continuous:
        frame = block_intervals(model, rows, v, scoring, tail_probability(level))
        return frame.rename(columns={"mean": graph.nodes[v]})
    frame = prediction.block_probabilities(prediction.joints_of(model), rows, v, scoring)
    best = categorical(graph, v, prediction.best_codes(frame.to_numpy()))
    frame.columns = [f"P({graph.nodes[v]}={state})" for state in frame.columns]
    frame.insert(0, graph.nodes[v], best)
    return frame


def predict(
    network: o.NetworkPath,
    data: o.DataPath,
    target: Annotated[str, Argument(help="The node to predict.")],
    files: DataOptions,
    output: o.TableOutput = None,
    keep: Annotated[
        list[str] | None, Option(help="A column to copy to the output. Repeatable.")
    ] = None,
    ahead: Annotated[
        int | None, Option(help="Predict so many steps after each row, from the rows so far.")
    ] = None,
    level: o.Level = 0.95,
    unknown: o.Unknown = "error",
    guard: o.Guard = True,
    as_json: o.Json = False,
) -> None:
    """Write the target's best state and probabilities, or its mean and interval, row by row."""
    model, scoring = o.read_model(network), Scoring(ahead=ahead)
    graph = graph_of(model)
    kept = list(dict.fromkeys(filter(None, [files.id, files.time, *(keep or ())])))
    v, others = graph.position(target), [(name, "--keep") for name in kept]
    prediction.check_ahead(graph, ahead)

    def frames() -> Iterator[pd.DataFrame]:
        for rows, raws in scored_blocks(graph, files.open(data), unknown, [v], others=others):
            frame = prediction.in_data_order(_predictions(model, rows, v, scoring, level), rows)
            for number, name in enumerate(kept):
                cells = [
                    cell_values(cast(Column, raw.columns[other_key(number)]), raw) for raw in raws
                ]
                frame.insert(
                    number, f"{name} (given)" if name in frame else name, np.concatenate(cells)
                )
            yield frame
        scoring.warn()

    write_table(frames(), output, as_json, guard)


def impute(
    network: o.NetworkPath,
    data: o.DataPath,
    files: DataOptions,
    output: o.TableOutput = None,
    unknown: o.Unknown = "error",
    guard: o.Guard = True,
    as_json: o.Json = False,
) -> None:
    """Write the data with each row's gaps filled by its most probable completion."""
    write_table(
        imputed_blocks(o.read_network(network), files.open(data), unknown), output, as_json, guard
    )


def convert(
    network: o.NetworkPath,
    output: Annotated[Path, Argument(help="A .bif, .xml, .net, .dne, .xdsl or .json file.")],
    encoding: Annotated[str, Option(help="The network file's encoding.")] = "",
    expand: Annotated[bool, Option(help="Turn noisy-MAX nodes into tables.")] = True,
    as_json: o.Json = False,
) -> None:
    """Save a network in another format."""
    model = (
        load(network, encoding=encoding or "utf-8", expand=expand)
        if encoding or not expand
        else o.read_model(network)
    )
    save(model, output)
    if as_json:
        print_json({"output": output, "nodes": len(model.structure.nodes)})
    else:
        print(f"Wrote {len(model.structure.nodes)} nodes to {printable(output)}")


COMMANDS = query, show, sample, score, predict, impute, convert
