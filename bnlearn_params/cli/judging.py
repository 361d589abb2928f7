"""The commands that judge a model, ask what if, and draw."""

from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Argument, Option

import bnlearn_params as bp
from bnlearn_params import markup
from bnlearn_params.cli import options
from bnlearn_params.cli.option_groups import DataOptions, WeightOptions
from bnlearn_params.cli.parsing import evidence_from, read_baseline, read_model, setting_from
from bnlearn_params.cli.printing import aligned, interval_note, print_result, printable
from bnlearn_params.cli.steps import over_steps
from bnlearn_params.cli.writing import write_table
from bnlearn_params.errors import one_of
from bnlearn_params.files import replacing
from bnlearn_params.plot.change_chart import draw_changes, foremost, titled_graph
from bnlearn_params.plot.change_section import summary_of_changes
from bnlearn_params.plot.style import Axes, save_and_close

_LISTED = 10
"""How many of the most informative nodes `explain` prints."""

_BareEvidence = Annotated[list[str] | None, Argument(help="Any evidence, as node=state.")]


def evaluate(
    network: options.NetworkPath,
    data: options.DataPath,
    *,
    files: DataOptions,
    target: options.ScoredTarget = None,
    ahead: options.Ahead = None,
    weighting: WeightOptions,
    unknown: options.Unknown = "error",
    as_json: options.Json = False,
) -> None:
    """Score a model on data: its likelihood, or how well it predicts a target."""
    model = read_model(network)
    scores = bp.evaluate(
        model, files.open(data), target, ahead=ahead, weights=weighting.read(), unknown=unknown
    )
    print_result(as_json, scores.to_dict(), aligned(scores.rename_axis("metric").to_frame()))


def compare(
    old: Annotated[str, Argument(help="The baseline, such as an expert's file.")],
    new: Annotated[str, Argument(help="The later model. A fit in .json gives the best tests.")],
    *,
    rows: Annotated[int, Option(min=1, help="The most rows to print or to draw.")] = 20,
    output: options.TableOutput = None,
    picture: Annotated[
        Path | None, Option("--plot", help="Draw them as .png, .svg or .pdf.")
    ] = None,
    guard: options.Guard = True,
    as_json: options.Json = False,
) -> None:
    """Print what changed from one model to another, and where the cases contradict the old one.

    Contradicted rows are printed first. --output and --json give all rows, by their distance.
    """
    if picture:
        _check_picture(picture)
    before, after = read_model(old, partial=True), read_model(new, partial=True)
    comparison = bp.compare(before, after)
    listed = foremost(comparison, rows)
    if picture:
        _save_picture(draw_changes(titled_graph(before, after), listed, None), picture)
    if output or as_json:
        write_table(iter([comparison.astype({"node": str, "state": str})]), output, as_json, guard)
    if output or not as_json:
        print(summary_of_changes(comparison), aligned(_in_words(listed)), sep="\n")


def _in_words(comparison: pd.DataFrame) -> pd.DataFrame:
    """Spell the counts and the marks of `compare`, and leave blank what it does not know."""
    frame = comparison.set_index(["node", "given", "state"])
    frame["cases"] = frame["cases"].map(markup.cases, na_action="ignore")
    frame["contradicted"] = frame["contradicted"].map({True: "yes", False: ""})
    return frame.astype(object).where(frame.notna(), "")


def _check_picture(path: Path) -> None:
    one_of("The picture's extension", path.suffix.lower(), (".png", ".svg", ".pdf"))


def _save_picture(ax: Axes, path: Path) -> None:
    with replacing(path) as stream:
        save_and_close(ax, stream, format=path.suffix[1:].lower(), dpi=150)


def effect(
    network: options.NetworkPath,
    target: Annotated[str, Argument(help="The node that is affected.")],
    cause: Annotated[str, Argument(help="The node that is set.")],
    findings: _BareEvidence = None,
    *,
    evidence: options.Evidence = None,
    value: Annotated[
        list[str] | None, Option(help="A setting to compare, or a lottery a:0.4|b:0.6. Repeatable.")
    ] = None,
    data: Annotated[Path | None, Option(help="Average over the rows of this file.")] = None,
    files: DataOptions,
    scale: Annotated[str, Option(help="difference, ratio or odds_ratio.")] = "difference",
    weighting: WeightOptions,
    unknown: options.Unknown = "error",
    level: options.Level = 0.95,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Print what setting a cause does to a target, with intervals on the contrasts.

    Over time, name each node with its step, from 0, as in dead@5. A static node has none.
    """
    conditions = [*(findings or ()), *(evidence or ())]
    model = over_steps(read_model(network), [target, cause, *conditions])
    given = evidence_from(model, conditions)
    frame = bp.effect(
        model,
        target,
        cause,
        given,
        level=level,
        values=[setting_from(model, cause, text) for text in value] if value else None,
        seed=seed,
        data=files.open(data) if data else None,
        scale=scale,
        weights=weighting.read(),
        unknown=unknown,
    )
    records = frame.reset_index(allow_duplicates=True).to_dict("records")
    sort = frame.attrs.get("interval", "")
    for record in records if sort else ():
        record.setdefault("interval", sort)  # a node of that name keeps its key
    title = printable(f"The effect of {cause} on {target}{interval_note(sort, level)}")
    print_result(as_json, records, f"{title}\n{aligned(frame)}")


def explain(
    network: options.NetworkPath,
    target: Annotated[str, Argument(help="The node that is asked about.")],
    findings: _BareEvidence = None,
    evidence: options.Evidence = None,
    as_json: options.Json = False,
) -> None:
    """Print what each finding adds to the answer, and what would be best to observe next.

    Over time, name each node with its step, from 0, as in dead@5. A static node has none.
    """
    conditions = [*(findings or ()), *(evidence or ())]
    model = over_steps(read_model(network), [target, *conditions])
    given = evidence_from(model, conditions)
    changes = bp.explain(model, target, given)
    information = bp.value_of_information(model, target, given)
    text = f"The answer, less the answer without the finding\n{aligned(changes)}\n\n"
    text += f"What another node would tell, in nats\n{aligned(information[:_LISTED].to_frame())}"
    if len(information) > _LISTED:
        text += f"\nThe other {len(information) - _LISTED} tell no more; --json lists them."
    document = {"findings": changes.to_dict("index"), "information": information.to_dict()}
    print_result(as_json, document, text)


def plot(
    network: options.NetworkPath,
    output: Annotated[Path, Argument(help="A .png, .svg or .pdf file.")],
    *,
    node: Annotated[str | None, Option(help="Plot this node's intervals, not the graph.")] = None,
    evidence: options.Evidence = None,
    level: options.Level = 0.95,
    as_json: options.Json = False,
) -> None:
    """Draw the graph with its marginals, or one node's parameters."""
    _check_picture(output)
    model = read_model(network)
    if node is None:
        ax = bp.plot.network(model, evidence_from(model, evidence))
    else:
        ax = bp.plot.intervals(model, node, level=level)
    _save_picture(ax, output)
    print_result(as_json, {"output": output}, f"Wrote {printable(output)}")


def report(
    model: Annotated[str, Argument(help="A fit or draws, saved as .json.")],
    output: Annotated[Path, Argument(help="The HTML file to write.")],
    *,
    files: DataOptions,
    test: Annotated[
        Path | None, Option("--data", "--test", help="Data to score it on, best held out.")
    ] = None,
    target: options.ScoredTarget = None,
    ahead: options.Ahead = None,
    weights: options.Weights = None,
    unknown: options.Unknown = "error",
    baseline: options.Baseline = None,
    as_json: options.Json = False,
) -> None:
    """Write one self-contained page about a fit or posterior draws."""
    fitted = read_model(model)
    data = None if test is None else files.open(test)
    bp.write_report(
        fitted,
        output,
        data=data,
        target=target,
        ahead=ahead,
        weights=weights,
        unknown=unknown,
        baseline=read_baseline(baseline),
    )
    print_result(as_json, {"output": output}, f"Wrote {printable(output)}")


COMMANDS = evaluate, compare, effect, explain, plot, report
