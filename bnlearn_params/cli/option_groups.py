"""Groups of flags that several commands share, each declared once as the fields of a class.

A command takes a group as one parameter, and `with_groups` shows Typer its fields as flags.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bnlearn_params as bp
from bnlearn_params.cli.options import Weights
from bnlearn_params.cli.parsing import (
    NetworkOptions,
    bins_from,
    node_and_value,
    nodes_from,
    read_model,
    read_structure,
    reading_networks,
)
from bnlearn_params.cli.saving import SaveOptions
from bnlearn_params.cli.spec import KINDS, Spec, check_spec, read_spec, read_terms_of, with_options
from bnlearn_params.constraints import Absorbing, Tied, Zeros
from bnlearn_params.data.datafile import TypedMark
from bnlearn_params.errors import BayesNetError
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import StructureLike, graph_of
from bnlearn_params.kinds import Gaussian, Table
from bnlearn_params.learning.arguments import AnyConstraint
from bnlearn_params.nodes.regression_kind import RegressionKind

_Text = str | None
_Texts = list[str] | None


@dataclass(frozen=True)
class DataOptions:
    """How to read the data: the arguments of `DataFile`, then those of `Sequences`."""

    sep: Annotated[_Text, Option(help="The data's separator; by default from the header.")] = None
    encoding: Annotated[str, Option(help="The data's encoding.")] = "utf-8"
    na: Annotated[
        _Texts, Option(help="A mark of gaps: -999, or smoking=7 in one column. Repeatable.")
    ] = None
    sheet: Annotated[_Text, Option(help="The name of the Excel sheet.")] = None
    columns: Annotated[_Text, Option(help="Names for a file with no header: a,b,c.")] = None
    id: Annotated[_Text, Option(help="The column that says whose each row is.")] = None
    time: Annotated[_Text, Option(help="The column of each row's time.")] = None
    step: Annotated[_Text, Option(help="The time between steps, such as 1 or 7D.")] = None
    snap: Annotated[bool, Option("--snap", help="Move each time to the nearest step.")] = False

    def open(self, *paths: Path, na: Iterable[Label] = ()) -> list[bp.DataFile] | bp.Sequences:
        """Return the `data` argument for some files, with a spec's `na`. Nothing is read yet."""
        sep = "\t" if self.sep in ("\\t", "tab") else self.sep
        names = None if self.columns is None else list(map(str.strip, self.columns.split(",")))
        marks = [*map(TypedMark, self.na or ()), *na]
        data_file = partial(bp.DataFile, encoding=self.encoding, na=marks, sheet=self.sheet)
        files = [data_file(path, sep=sep, columns=names) for path in paths]
        if self.id is None and self.time is None and self.step is None and not self.snap:
            return files
        return bp.Sequences(files, id=self.id, time=self.time, step=self.step, snap=self.snap)


@dataclass(frozen=True)
class WeightOptions:
    """The `weights` of a verb that takes a `Survey`."""

    weights: Weights = None
    survey: Annotated[bool, Option("--survey", help="--weights are sampling weights.")] = False
    cluster: Annotated[_Text, Option(help="A survey's column of clusters.")] = None
    strata: Annotated[_Text, Option(help="A survey's column of strata.")] = None

    def read(self) -> bp.Survey | str | None:
        if self.survey or self.cluster is not None or self.strata is not None:
            return bp.Survey(self.weights, cluster=self.cluster, strata=self.strata)
        return self.weights


@dataclass(frozen=True)
class ModelOptions:
    """What to learn, for `fit`, `sample-posterior` and `validate`."""

    missing: Annotated[str, Option(help="What to do with gaps: em, available or error.")] = "em"
    hidden: Annotated[_Texts, Option(help="A node that has no column. Repeatable.")] = None
    fixed: Annotated[
        _Texts, Option(help="A node that is kept, or some entries: y=intercept,sd. Repeatable.")
    ] = None
    tied: Annotated[_Texts, Option(help="Nodes that share parameters: a,b. Repeatable.")] = None
    zeros: Annotated[_Text, Option(help="A network whose zeros are kept.")] = None
    static: Annotated[
        _Texts, Option(help="A node with one value for each subject. Repeatable.")
    ] = None
    absorbing: Annotated[
        _Texts, Option(help="A state that is never left: status=dead. Repeatable.")
    ] = None
    states: Annotated[_Texts, Option(help="Declare states: node=a,b,c. Repeatable.")] = None
    bins: Annotated[
        _Texts, Option(help="Bin numbers: age=4 bins, or age=40,65 cuts. Repeatable.")
    ] = None
    gaussian: Annotated[_Texts, Option(help="A node that is a number. Repeatable.")] = None
    logistic: Annotated[_Texts, Option(help="A logistic node. Repeatable.")] = None
    transform: Annotated[
        _Texts, Option(help="A skewed number: cost=log or cost=yeo-johnson. Repeatable.")
    ] = None
    terms: Annotated[
        _Texts, Option(help="A regression's terms: y=additive, or y=a,x,a:x. Repeatable.")
    ] = None
    spec: Annotated[
        Path | None, Option(help="A TOML file of kinds, bins, priors and constraints.")
    ] = None

    def read(self, text: str) -> tuple[StructureLike, Spec, dict[str, Any]]:
        """Return the structure that `text` names, its spec, and keywords for `fit` or validation.

        Flags override the spec's file.
        """
        structure = read_structure(text, needs_tables=bool(self.fixed))
        graph = graph_of(structure)
        spec = read_spec(self.spec, graph) if self.spec else Spec()
        if spec.fixed and not self.fixed:
            structure = read_structure(text, needs_tables=True)
        for item in self.states or ():
            node, states = node_and_value(graph, item)
            spec.states[node] = states.split(",")
        for item in self.bins or ():
            node, bins = node_and_value(graph, item)
            spec.states[node] = bins_from(bins)
        for items, kind in (self.gaussian, KINDS["gaussian"]), (self.logistic, KINDS["logistic"]):
            spec.kinds |= dict.fromkeys(nodes_from(graph, items), kind)
        self._add_options(graph, spec)
        spec.static += nodes_from(graph, self.static)
        spec.constraints += self._constraints(graph)
        if spec.states or spec.kinds or spec.static:
            declared = bp.Structure(
                structure, states=spec.states, kinds=spec.kinds, static=spec.static
            )
            if not (spec.fixed or self.fixed) or declared != bp.Structure(structure):
                structure = declared  # otherwise a network keeps its tables
        if self.spec:
            check_spec(self.spec, spec, structure)
        fixed = spec.fixed | dict(_fixed_entries(graph, item) for item in self.fixed or ())
        roles = {"hidden": [*spec.hidden, *(self.hidden or ())], "fixed": fixed}
        knowledge = {"constraints": spec.constraints, "interventions": spec.interventions}
        return structure, spec, {"missing": self.missing, **roles, **knowledge}

    def _constraints(self, graph: Graph) -> Iterator[AnyConstraint]:
        yield from (Absorbing(*node_and_value(graph, item)) for item in self.absorbing or ())
        yield from (Tied(nodes_from(graph, [item])) for item in self.tied or ())
        if self.zeros is not None:
            yield Zeros(read_model(self.zeros))

    def _add_options(self, graph: Graph, spec: Spec) -> None:
        """Give kinds their transforms and terms. A transform makes a table Gaussian."""
        for item in self.transform or ():
            node, name = node_and_value(graph, item)
            kind = spec.kinds.get(node, graph.kinds[graph.position(node)])
            if not isinstance(kind, Gaussian | Table):
                raise BayesNetError(f"--transform {item} is for a Gaussian node, not {kind}.")
            spec.kinds[node] = Gaussian(name, kind.terms if isinstance(kind, Gaussian) else None)
        for item in self.terms or ():
            node, text = node_and_value(graph, item)
            kind = spec.kinds.get(node, graph.kinds[graph.position(node)])
            if not isinstance(kind, RegressionKind):
                raise BayesNetError(f"--terms {item} needs --gaussian {node} or --logistic {node}.")
            terms = text if text == "additive" else [term.strip() for term in text.split(",")]
            spec.kinds[node] = with_options(kind, terms=read_terms_of(graph, node, terms))


def _fixed_entries(graph: Graph, item: str) -> tuple[Label, list[str] | None]:
    """Read a node's name, which stands for all of its entries, or node=entry,entry."""
    if "=" not in item or graph.index.matches(item):
        return graph.nodes[graph.position(item)], None
    node, names = node_and_value(graph, item)
    return node, [name.strip() for name in names.split(",")]


_GROUPS = DataOptions, WeightOptions, ModelOptions, SaveOptions


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, so that Typer sees each field of a group as a flag, after the others.

    Every command also gets the flags of `NetworkOptions`.
    """
    own = signature(command).parameters.values()
    groups = {p.name: p.annotation for p in own if p.annotation in _GROUPS}
    flat = [p for p in own if p.name not in groups]
    for group in *groups.values(), NetworkOptions:
        flat += [p.replace(kind=p.KEYWORD_ONLY) for p in signature(group).parameters.values()]

    def run(**arguments: object) -> None:
        def taken(group: Any) -> Any:
            return group(*(arguments.pop(field.name) for field in fields(group)))

        arguments |= {name: taken(group) for name, group in groups.items()}
        with reading_networks(taken(NetworkOptions)):
            command(**arguments)

    # Typer learns about a function from these four attributes.
    run.__name__ = command.__name__
    run.__doc__ = command.__doc__
    run.__annotations__ = {p.name: p.annotation for p in flat}
    vars(run)["__signature__"] = Signature(flat)
    return run
