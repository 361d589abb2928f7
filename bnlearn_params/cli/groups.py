"""Flags that several commands share, declared once as the fields of a class."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bnlearn_params.cli.options import Weights, node_and_value, read_structure
from bnlearn_params.cli.spec import Spec, bins_from, read_spec
from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.nodes.gaussian.model import Gaussian
from bnlearn_params.nodes.logistic.model import Logistic


@dataclass(frozen=True)
class DataOptions:
    sep: Annotated[
        str | None, Option(help="The data's separator; by default read off the header.")
    ] = None
    encoding: Annotated[str, Option(help="The data's encoding.")] = "utf-8"
    na: Annotated[list[str] | None, Option(help="A further marker of gaps. Repeatable.")] = None
    sheet: Annotated[str | None, Option(help="The name of the Excel sheet.")] = None
    columns: Annotated[str | None, Option(help="Names for a file with no header: a,b,c.")] = None
    id: Annotated[str | None, Option(help="The column that says whose each row is.")] = None
    time: Annotated[str | None, Option(help="The column of each row's time.")] = None
    step: Annotated[str | None, Option(help="The time between steps, such as 1 or 7D.")] = None

    def open(self, *paths: Path) -> Any:
        sep = "\t" if self.sep in ("\\t", "tab") else self.sep
        columns = (
            None if self.columns is None else [name.strip() for name in self.columns.split(",")]
        )
        files = [
            DataFile(
                path,
                sep=sep,
                encoding=self.encoding,
                na=self.na or (),
                sheet=self.sheet,
                columns=columns,
            )
            for path in paths
        ]
        if self.id is None and self.time is None and self.step is None:
            return files
        return Sequences(files, id=self.id, time=self.time, step=self.step)


@dataclass(frozen=True)
class ModelOptions:
    weights: Weights = None
    missing: Annotated[str, Option(help="What to do with gaps: em, available or error.")] = "em"
    hidden: Annotated[list[str] | None, Option(help="A node that has no column. Repeatable.")] = (
        None
    )
    fixed: Annotated[list[str] | None, Option(help="A node whose table is kept. Repeatable.")] = (
        None
    )
    states: Annotated[list[str] | None, Option(help="Declare states: node=a,b,c. Repeatable.")] = (
        None
    )
    bins: Annotated[
        list[str] | None, Option(help="Bin numbers: age=4 bins, or age=40,65 cuts. Repeatable.")
    ] = None
    gaussian: Annotated[list[str] | None, Option(help="A node that is a number. Repeatable.")] = (
        None
    )
    logistic: Annotated[list[str] | None, Option(help="A logistic node. Repeatable.")] = None
    spec: Annotated[
        Path | None, Option(help="A TOML file of kinds, bins, priors and constraints.")
    ] = None

    def read(self, text: str) -> tuple[Any, Spec, dict[str, Any]]:
        """Return the structure, its spec, and the arguments that all ways of learning share."""
        source = read_structure(text, bool(self.fixed))
        graph = graph_of(source)
        spec = read_spec(self.spec, graph) if self.spec else Spec()
        spec.states |= {
            node: x.split(",")
            for node, x in (node_and_value(graph, item) for item in self.states or ())
        }
        spec.states |= {
            node: bins_from(x)
            for node, x in (node_and_value(graph, item) for item in self.bins or ())
        }
        for names, kind in ((self.gaussian, Gaussian()), (self.logistic, Logistic())):
            listed_names = chain(
                *([x] if graph.index.matches(x) else x.split(",") for x in names or ())
            )
            spec.kinds |= {graph.nodes[graph.position(name)]: kind for name in listed_names}
        shared = {
            "weights": self.weights,
            "missing": self.missing,
            "hidden": self.hidden or (),
            "fixed": self.fixed or (),
        }
        return (
            spec.applied(source),
            spec,
            shared | {"constraints": spec.constraints, "interventions": spec.interventions},
        )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each field of a group as a flag, and hand the command the group whole."""
    parameters = inspect.signature(command).parameters.values()
    groups = {
        p.name: p.annotation for p in parameters if p.annotation in (DataOptions, ModelOptions)
    }
    flags = [
        p.replace(kind=p.KEYWORD_ONLY)
        for group in groups.values()
        for p in inspect.signature(group).parameters.values()
    ]

    def run(**arguments: Any) -> None:
        made = {
            name: group(**{x.name: arguments.pop(x.name) for x in fields(group)})
            for name, group in groups.items()
        }
        command(**arguments, **made)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [*(p for p in parameters if p.name not in groups), *flags]
    )
    run.__annotations__ = {
        p.name: p.annotation for p in (*parameters, *flags) if p.name not in groups
    }
    return run
