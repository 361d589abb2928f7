"""What the flags, and a TOML file of the same, say about a model beyond its graph."""

import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from bnlearn_params.cli.options import read_network
from bnlearn_params.errors import BayesNetError, FormatError, listed, nearest, one_of, shown
from bnlearn_params.graph.bins import Bins
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Kind, Table
from bnlearn_params.graph.labels import Label, as_number
from bnlearn_params.graph.states import checked_labels
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.learning.expert import Expert
from bnlearn_params.model.estimators import Priors
from bnlearn_params.nodes.gaussian.model import Gaussian
from bnlearn_params.nodes.gaussian.prior import NormalGamma
from bnlearn_params.nodes.local_model import Prior
from bnlearn_params.nodes.logistic.model import Logistic
from bnlearn_params.nodes.noisy_max.model import NoisyMax
from bnlearn_params.nodes.table.constraints import Between, Constraint, Monotone, read_constraints
from bnlearn_params.nodes.table.priors import BDeu, Hierarchical, Symmetric

_PRIORS = (
    "hierarchical, bdeu:ESS, symmetric:ALPHA, k2, jeffreys, expert:ESS:FILE or "
    "normal-gamma:MEAN:WEIGHT:SHAPE:RATE"
)
_NODE_KEYS = (
    "kind",
    "absent",
    "states",
    "bins",
    "closed",
    "labels",
    "prior",
    "increases_with",
    "decreases_with",
    "between",
    "set_when",
)


@dataclass
class Spec:
    """The arguments of `Structure` and of `fit`, by node."""

    states: dict[Label, Any] = field(default_factory=dict)
    kinds: dict[Label, Kind] = field(default_factory=dict)
    priors: dict[Label, Prior] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)
    interventions: dict[Label, Label] = field(default_factory=dict)
    prior: Prior | None = None

    def applied(self, source: Any) -> Any:
        return (
            Structure(source, states=self.states, kinds=self.kinds)
            if self.states or self.kinds
            else source
        )

    def prior_with(self, structure: Any, general: Prior | None) -> Priors:
        """Return the nodes' own priors, and a general one for the other nodes that can take it."""
        graph, general = graph_of(structure), general or self.prior
        if not self.priors or general is None:
            return self.priors or general
        takers = (
            (Gaussian,)
            if isinstance(general, NormalGamma)
            else (Table, NoisyMax)
            if isinstance(general, Symmetric)
            else (Table,)
        )
        return {
            node: general
            for node, kind in zip(graph.nodes[: graph.width], graph.kinds, strict=False)
            if isinstance(kind, takers)
        } | self.priors


def prior_from(text: str) -> Prior:
    kind, *rest = text.split(":", 2 if text.lower().startswith("expert") else -1)
    sizes = [as_number(part) for part in rest]
    numbers = [float(size) for size in sizes if size is not None]
    match kind.lower(), numbers, len(rest):
        case "hierarchical", [], 0:
            return Hierarchical()
        case "k2" | "jeffreys" as name, [], 0:
            return Symmetric(1 if name == "k2" else 0.5)
        case "bdeu", [ess], 1:
            return BDeu(ess)
        case "symmetric", [alpha], 1:
            return Symmetric(alpha)
        case "expert", [ess], 2 if sizes[0] is not None:
            return Expert(read_network(rest[1]), ess)
        case "normal-gamma", [_, _, _, _], 4:
            return NormalGamma(*numbers)
    raise BayesNetError(f"--prior must be one of {_PRIORS}, not {shown(text)}.")


def bins_from(text: str) -> Bins:
    """Read 4 as a number of bins, and 40,65 or a lone 40, or 40.0 as cuts."""
    cuts = [as_number(part) for part in text.removesuffix(",").split(",")]
    if None in cuts:
        raise BayesNetError(
            "--bins takes a number of bins, as in age=4, or cuts, as in age=40,65; not "
            f"{shown(text)}."
        )
    return Bins(
        int(text) if text.strip().isdecimal() else [float(cast(Decimal, cut)) for cut in cuts]
    )


def _check_keys(table: Any, known: Sequence[str]) -> None:
    if not isinstance(table, dict):
        raise BayesNetError(f"it must be a table with some of {listed(known)}, not {shown(table)}.")
    for key in table:
        if key not in known:
            raise BayesNetError(f"there is no key {shown(key)}. {nearest(key, known)}")


def _kind(entry: dict[str, Any]) -> Kind:
    plain_kinds = {
        "table": Table(),
        "gaussian": Gaussian(),
        "logistic": Logistic(),
        "ordinal": Logistic(ordinal=True),
    }
    one_of("it", entry["kind"], (*plain_kinds, "noisy-max", "noisy-or"))
    if entry["kind"] not in plain_kinds and "absent" not in entry:
        raise BayesNetError('it needs the state in which a node is off, such as absent = "no".')
    return plain_kinds.get(entry["kind"]) or NoisyMax(entry["absent"])


def _between(node: Label, entry: Any) -> Between:
    _check_keys(entry, ("state", "low", "high", "given"))
    if "state" not in entry:
        raise BayesNetError("each entry needs a state.")
    return Between(
        node, entry["state"], entry.get("low", 0), entry.get("high", 1), entry.get("given")
    )


def _read_key(spec: Spec, graph: Graph, node: Label, entry: dict[str, Any], key: str) -> None:
    value, count = entry[key], len(spec.constraints)
    several = value if isinstance(value, list) else [value]
    if key == "absent":
        if not str(entry.get("kind")).startswith("noisy"):
            raise BayesNetError("it has no use without a noisy kind.")
    elif key in ("closed", "labels"):
        if "bins" not in entry:
            raise BayesNetError("it has no use without bins.")
    elif key == "kind":
        spec.kinds[node] = _kind(entry)
    elif key in ("states", "bins"):
        if node in spec.states:
            raise BayesNetError("a node has states or bins, not both.")
        spec.states[node] = (
            checked_labels(node, value)
            if key == "states"
            else Bins(value, entry.get("closed", "right"), entry.get("labels"))
        )
    elif key == "prior":
        spec.priors[node] = prior_from(str(value))
    elif key == "set_when":
        spec.interventions[node] = str(value)
    elif key == "between":
        spec.constraints += [_between(node, item) for item in several]
    else:
        spec.constraints += [Monotone(node, parent, key == "increases_with") for parent in several]
    read_constraints(graph, spec.constraints[count:], ())


@contextmanager
def _at(path: Path, key: str) -> Iterator[None]:
    try:
        yield
    except (BayesNetError, TypeError) as error:
        raise BayesNetError(f"In {path}, {key}: {error}") from None


def read_spec(path: Path, graph: Graph) -> Spec:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise FormatError(f"{path} is not TOML in UTF-8: {error}.") from None
    with _at(path, "at the top"):
        _check_keys(document, ("prior", "nodes"))
    with _at(path, "nodes"):
        _check_keys(document.get("nodes", {}), [str(node) for node in graph.nodes[: graph.width]])
    with _at(path, "prior"):
        spec = Spec(prior=prior_from(str(document["prior"])) if "prior" in document else None)
    for name, entry in document.get("nodes", {}).items():
        with _at(path, f"nodes.{name}"):
            _check_keys(entry, _NODE_KEYS)
        for key in entry:
            with _at(path, f"nodes.{name}.{key}"):
                _read_key(spec, graph, graph.nodes[graph.position(name)], entry, key)
    return spec
