"""The commands that describe a model over time as a whole."""

from typing import Annotated

from typer import Argument, Option

import bnlearn_params as bp
from bnlearn_params.cli import options
from bnlearn_params.cli.option_groups import DataOptions, WeightOptions
from bnlearn_params.cli.parsing import evidence_from, read_model
from bnlearn_params.cli.printing import aligned, interval_note, print_result, printable
from bnlearn_params.cli.writing import write_table


def transition_table(
    network: options.NetworkPath,
    node: Annotated[str, Argument(help="A node that has its own last step as a parent.")],
    given: Annotated[
        list[str] | None, Argument(help="Other parents to hold, as node=state or node=number.")
    ] = None,
    *,
    steps: Annotated[int, Option(help="The span, in time steps.")] = 1,
    level: options.Level = 0.95,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Print P(node after some steps | node now), with intervals.

    Its other parents are held at one value throughout. A discrete one that is not given gets a
    table for each of its states.
    """
    model = read_model(network)
    held = evidence_from(model, given)
    frame = bp.transition_table(model, node, steps, given=held, level=level, seed=seed)
    sort = frame.attrs.get("interval", "")
    frame = frame if sort else frame[["probability"]]
    rows = []
    for (*states, start, end), numbers in zip(frame.index, frame.to_dict("records"), strict=True):
        parents = held | dict(zip(frame.index.names, states, strict=False))
        rows.append({"given": parents, "from": start, "to": end, **numbers})
    interval = {"level": level, "interval": sort} if sort else {}
    span = f"{steps:,} step{'s' * (steps != 1)}"
    conditions = f", given {', '.join(given)}" if given else ""
    title = printable(f"Transitions of {node} over {span}{conditions}{interval_note(sort, level)}")
    document = {"node": node, "steps": steps, **interval, "transitions": rows}
    print_result(as_json, document, f"{title}\n{aligned(frame)}")


def occupancy(
    network: options.NetworkPath,
    data: options.DataPath,
    node: Annotated[str, Argument(help="A discrete node.")],
    *,
    files: DataOptions,
    by: Annotated[str | None, Option(help="Group the subjects by this node's first state.")] = None,
    steps: Annotated[int | None, Option(help="By default, those of the longest sequence.")] = None,
    level: options.Level = 0.95,
    weighting: WeightOptions,
    unknown: options.Unknown = "error",
    seed: options.Seed = 0,
    output: options.TableOutput = None,
    guard: options.Guard = True,
    as_json: options.Json = False,
) -> None:
    """Write each state's probability at each step, with an interval, beside its observed share."""
    curves = bp.occupancy(
        read_model(network),
        files.open(data),  # type: ignore[arg-type]  # it refuses rows that are no sequences
        node,
        by=by,
        steps=steps,
        level=level,
        weights=weighting.read(),
        unknown=unknown,
        seed=seed,
    )
    write_table(iter([curves.reset_index(allow_duplicates=True)]), output, as_json, guard)


COMMANDS = transition_table, occupancy
