"""The commands that ask a network: about one case, about each row of a table, or for samples."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from typer import Argument, Option

import bnlearn_params as bp
from bnlearn_params.cli import options
from bnlearn_params.cli.option_groups import DataOptions
from bnlearn_params.cli.parsing import Findings, evidence_from, read_model
from bnlearn_params.cli.printing import (
    aligned,
    interval_note,
    json_text,
    print_network,
    print_result,
    printable,
)
from bnlearn_params.cli.saving import SaveOptions
from bnlearn_params.cli.steps import over_steps
from bnlearn_params.cli.writing import write_table
from bnlearn_params.data.cells import cell_values
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.readers.frames import block_rows
from bnlearn_params.data.request import other_key
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import tail_probability
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.inference import prediction
from bnlearn_params.inference.forecasts import COLUMNS, block_intervals
from bnlearn_params.inference.imputation import drawn_blocks, imputed_blocks
from bnlearn_params.inference.non_normal_roots import non_normal_roots, warn_if_integrated_over
from bnlearn_params.inference.prediction import Scoring
from bnlearn_params.inference.sampling import categorical, sample_blocks
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.plot.style import Distribution


def _number_summary(
    model: Model, node: Label, findings: Findings, distribution: Distribution, level: float
) -> pd.DataFrame:
    """Return the mean, std and interval of a continuous node, given its queried `distribution`.

    `predict_interval` adds the uncertainty of the parameters. It reads a row of data, though, which
    cannot hold a set of states or likelihoods.
    """
    index = label_index([node], "node")
    if any(isinstance(finding, set | dict) for finding in findings.values()):
        tail = tail_probability(level)
        ends = distribution.icdf(tail), distribution.icdf(1 - tail)
        numbers = [distribution.mean(), distribution.standard_deviation(), *ends]
        return pd.DataFrame([numbers], index, COLUMNS, dtype=float)
    cells: dict[Label, object] = {**findings} or {str(node): None}  # a row needs a column
    case = pd.DataFrame([cells], columns=label_index(cells))
    with warnings.catch_warnings(action="ignore"):  # the query has already given them
        return bp.predict_interval(model, case, node, level=level).set_axis(index)


def _answer(
    model: Any, nodes: list[Label], findings: Findings, level: float
) -> tuple[pd.DataFrame, str]:
    """Return the answer, and the sort of interval that it has, or "" if it has none.

    A number has the range of a new case, and a probability its uncertainty if the model knows that.
    """
    posterior = posterior_of(model)
    answer = bp.query(model, nodes, findings)
    if not isinstance(answer, pd.Series):
        return _number_summary(model, nodes[0], findings, answer, level), "prediction"
    if not posterior.has_uncertainty:
        return answer.to_frame(), ""
    frame = bp.credible_interval(model, nodes, findings, level=level)
    if not posterior.learned.chains:
        # A fit shows the answer of its own tables, which under MAP is not the posterior mean.
        frame = frame.assign(probability=answer)
    return frame, posterior.interval_name


def _as_json(
    answer: pd.DataFrame, nodes: list[Label], findings: Findings, interval: dict[str, object]
) -> str:
    keys = answer.index.get_level_values(0) if len(nodes) == 1 else answer.index
    rows = answer.to_dict("records")
    states = [{"state": key, **row} for key, row in zip(keys, rows, strict=True)]
    evidence = {node: sorted(x) if isinstance(x, set) else x for node, x in findings.items()}
    return json_text({"target": nodes, "evidence": evidence, **interval, "states": states})


def query(
    network: options.NetworkPath,
    target: Annotated[list[str], Argument(help="Nodes, then any node=state or node=number.")],
    evidence: options.Evidence = None,
    level: options.Level = 0.95,
    as_json: options.Json = False,
) -> None:
    """Print P(target | evidence), with an interval.

    A probability gets a credible interval, or a confidence interval from an MLE fit. A number gets
    a prediction interval, which is the range of a new case.

    Over time, name each node with its step, from 0, as in dead@5 dead@0=no. A static node has none.
    """
    model = over_steps(read_model(network), [*target, *(evidence or ())])
    graph = graph_of(model)
    # Evidence may follow the targets with no flag.
    conditions = [item for item in target if "=" in item and not graph.index.matches(item)]
    names = [item for item in target if item not in conditions]
    conditions += evidence or []
    findings = evidence_from(model, conditions)
    nodes = [graph.nodes[graph.position(name)] for name in names]
    answer, sort = _answer(model, nodes, findings, level)
    given = f" | {', '.join(conditions)}" if conditions else ""
    note = interval_note(sort, level)
    interval: dict[str, object] = {"level": level, "interval": sort} if sort else {}
    title = printable(f"P({', '.join(map(str, nodes))}{given}){note}")
    print(_as_json(answer, nodes, findings, interval) if as_json else f"{title}\n{aligned(answer)}")


def show(
    network: options.NetworkPath,
    node: Annotated[list[str] | None, Argument(help="Nodes to show; by default all.")] = None,
    as_json: options.Json = False,
) -> None:
    """Print a network's parameters, with the cases behind each row. Draws show their means."""
    model = read_model(network)
    print_network(model, node or model.structure.nodes, as_json)


def sample(
    network: options.NetworkPath,
    n: Annotated[int, Argument(help="The number of rows, or of sequences.")],
    *,
    output: options.TableOutput = None,
    evidence: options.Evidence = None,
    steps: Annotated[int | None, Option(help="The length of each sequence, over time.")] = None,
    seed: options.Seed = None,
    guard: options.Guard = True,
    as_json: options.Json = False,
) -> None:
    """Draw cases from a network."""
    model = read_model(network)
    findings = evidence_from(model, evidence)
    blocks = sample_blocks(
        model, n, findings, seed, block_rows(len(model.structure.nodes)) // 2, steps=steps
    )
    write_table(blocks, output, as_json, guard)


def score(
    network: options.NetworkPath,
    data: options.DataPath,
    *,
    files: DataOptions,
    output: Annotated[Path | None, Option("--output", "-o", help="Write each row's score.")] = None,
    unknown: options.Unknown = "error",
    as_json: options.Json = False,
) -> None:
    """Print the log-likelihood of the data, in nats, with gaps summed out."""
    model = read_model(network)
    sizes, sums = [], []

    def frames() -> Iterator[pd.DataFrame]:
        for values in prediction.log_likelihood_blocks(model, files.open(data), unknown):
            sizes.append(len(values))
            sums.append(float(values.sum()))
            yield pd.DataFrame({"log_likelihood": values})

    if output:
        write_table(frames(), output, as_json=False, guard=True)
    else:
        for _ in frames():
            pass
    rows, total = sum(sizes), math.fsum(sums)
    text = f"Rows: {rows:,}\nLog-likelihood: {total:,.4f}\nPer row: {total / rows:.4f}"
    print_result(as_json, {"rows": rows, "log_likelihood": total, "per_row": total / rows}, text)


def _predictions(model: Model, rows: Rows, v: int, scoring: Scoring, level: float) -> pd.DataFrame:
    """Return a column named after node v, then its interval or the probabilities of its states."""
    graph = graph_of(model)
    if v in graph.continuous:
        frame = block_intervals(model, rows, v, scoring, tail_probability(level))
        return frame.rename(columns={"mean": graph.nodes[v]})
    frame = prediction.block_probabilities(posterior_of(model).predictive, rows, v, scoring)
    best = categorical(graph, v, prediction.best_codes(frame.to_numpy()))
    frame.columns = [f"P({graph.nodes[v]}={state})" for state in frame.columns]
    frame.insert(0, graph.nodes[v], best)
    return frame


def predict(
    network: options.NetworkPath,
    data: options.DataPath,
    target: Annotated[str, Argument(help="The node to predict.")],
    *,
    files: DataOptions,
    output: options.TableOutput = None,
    keep: Annotated[list[str] | None, Option(help="A column to copy over. Repeatable.")] = None,
    ahead: Annotated[int | None, Option(help="Steps to forecast, from the rows so far.")] = None,
    level: options.Level = 0.95,
    unknown: options.Unknown = "error",
    guard: options.Guard = True,
    as_json: options.Json = False,
) -> None:
    """Write the target's best state and probabilities, row by row.

    A number gets its mean and a prediction interval, which is the range of a new case.
    """
    model = read_model(network)
    graph = graph_of(model)
    v = graph.position(target)
    prediction.check_ahead(graph, ahead)
    copied = list(dict.fromkeys(name for name in [files.id, files.time, *(keep or ())] if name))
    others = [(name, "--keep") for name in copied]

    def frames() -> Iterator[pd.DataFrame]:
        scoring, roots = Scoring(ahead=ahead), set(non_normal_roots(posterior_of(model)))
        for rows, raws in scored_blocks(graph, files.open(data), unknown, [v], others=others):
            roots -= warn_if_integrated_over(graph, roots, [v], [rows], ahead)
            frame = prediction.in_data_order(_predictions(model, rows, v, scoring, level), rows)
            for k, name in enumerate(copied):
                cells = [cell_values(raw.labelled(other_key(k)), raw) for raw in raws]
                frame.insert(k, f"{name} (given)" if name in frame else name, np.concatenate(cells))
            yield frame
        scoring.warn()

    write_table(frames(), output, as_json, guard)


def _numbered(completions: Iterator[tuple[int, pd.DataFrame]]) -> Iterator[pd.DataFrame]:
    """Put each completion's number in a first column. The data's own columns keep their names."""
    for number, frame in completions:
        name = "draw"
        while name in frame:
            name += "_"
        frame.insert(0, name, number)
        yield frame


def impute(
    network: options.NetworkPath,
    data: options.DataPath,
    *,
    files: DataOptions,
    output: options.TableOutput = None,
    draws: Annotated[int | None, Option(help="Write so many random completions.")] = None,
    seed: options.Seed = 0,
    unknown: options.Unknown = "error",
    guard: options.Guard = True,
    as_json: options.Json = False,
) -> None:
    """Write the data with each row's gaps filled by its most probable completion.

    With --draws it is multiple imputation: each row is written that many times, under a column
    draw that says which completion it belongs to.
    """
    model, cases = read_model(network), files.open(data)
    if draws is None:
        blocks = imputed_blocks(model, cases, unknown)
    else:
        blocks = _numbered(drawn_blocks(model, cases, unknown, draws, seed, is_streamed=True))
    write_table(blocks, output, as_json, guard)


def convert(
    network: options.NetworkPath,
    output: Annotated[Path, Argument(help="A .bif, .xml, .net, .dne, .xdsl or .json file.")],
    *,
    saving: SaveOptions,
    encoding: Annotated[
        str, Option(help="The network file's encoding, to write it as UTF-8.")
    ] = "",
    expand: Annotated[bool, Option(help="Turn noisy-MAX nodes into tables.")] = True,
    as_json: options.Json = False,
) -> None:
    """Save a network in another format. Of draws, any format but .json gets their means."""
    saving = replace(saving, plain=True) if encoding and not saving.like else saving
    saving.check(network, output)
    overrides: dict[str, object] = {"encoding": encoding} if encoding else {}
    model = read_model(network, **overrides, **({} if expand else {"expand": False}))
    saving.save(model, network, output)
    document = {"output": output, "nodes": len(model.structure.nodes)}
    print_result(as_json, document, f"Wrote {document['nodes']} nodes to {printable(output)}")


COMMANDS = query, show, sample, score, predict, impute, convert
