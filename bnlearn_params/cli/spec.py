"""What is said of a model beyond its graph, and the TOML file (`--spec`) that says it.

`docs/command.md` shows such a file. Messages here continue the "In FILE, KEY:" of `_blaming`.
"""

import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bnlearn_params.cli.parsing import prior_from, read_model
from bnlearn_params.data.datafile import read_marks
from bnlearn_params.errors import BayesNetError, FormatError, listed, nearest, one_of, shown
from bnlearn_params.graph.bins import Bins
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.groups import merged_groups
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.states import checked_labels
from bnlearn_params.graph.structure import StructureLike, graph_of
from bnlearn_params.kinds import Gaussian, Logistic, NoisyMax, Table
from bnlearn_params.learning.absorbing import Absorbing
from bnlearn_params.learning.arguments import AnyConstraint, read_request
from bnlearn_params.learning.fixing import read_entry_names
from bnlearn_params.learning.tying import Tied, tied_nodes
from bnlearn_params.learning.zeros import Zeros
from bnlearn_params.model.estimators import Priors
from bnlearn_params.model.posterior import Model
from bnlearn_params.nodes.estimator import Prior
from bnlearn_params.nodes.table.constraints import Between, Constraint, Monotone, read_constraints
from bnlearn_params.priors import Expert, NormalGamma, Symmetric

_Toml = dict[str, Any]
"""A table of a TOML file. Its values are checked by whatever they are passed to."""

_CONSTRAINT_KEYS = "increases_with", "decreases_with", "between"
_STATE_KEYS = "states", "bins", "closed", "labels"
_KIND_KEYS = "kind", "absent", "transform", "power", "terms"
_OTHER_KEYS = "set_when", "fixed", "na", "hidden", "static", "absorbing"
_NODE_KEYS = *_KIND_KEYS, *_STATE_KEYS, "prior", *_CONSTRAINT_KEYS, *_OTHER_KEYS
KINDS = {
    "table": Table(),
    "gaussian": Gaussian(),
    "logistic": Logistic(),
    "ordinal": Logistic(ordinal=True),
}
"""The kinds that need no other key, by their names in a file."""
_KINDS_OF_PRIOR = {NormalGamma: (Gaussian,), Symmetric: (Table, NoisyMax), Expert: (Kind,)}
"""The kinds of node that a type of prior suits. Any other prior suits only tables."""


@dataclass
class Spec:
    """Arguments for `Structure`, `fit` and `DataFile`. `prior` serves nodes not in `priors`."""

    states: dict[Label, Iterable[Label] | Bins] = field(default_factory=dict)
    kinds: dict[Label, Kind] = field(default_factory=dict)
    priors: dict[Label, Prior] = field(default_factory=dict)
    constraints: list[AnyConstraint] = field(default_factory=list)
    fixed: dict[Label, list[str] | None] = field(default_factory=dict)
    interventions: dict[Label, Label] = field(default_factory=dict)
    prior: Prior | None = None
    hidden: list[Label] = field(default_factory=list)
    static: list[Label] = field(default_factory=list)
    na: list[Label] = field(default_factory=list)

    def priors_for(self, structure: StructureLike, flag: str | None) -> Priors:
        """Return the nodes' own priors, and a general one for the other nodes that it suits.

        The text of `--prior`, if any, takes the place of the file's general prior.
        """
        general = self.prior if flag is None else prior_from(flag)
        if not self.priors or general is None:
            return self.priors or general
        graph = graph_of(structure)
        kinds = _KINDS_OF_PRIOR.get(type(general), (Table,))
        ties = merged_groups(tied_nodes(graph, x) for x in self.constraints if isinstance(x, Tied))
        with_own = set(map(graph.position, self.priors))
        with_own.update(*(group for group in ties if not with_own.isdisjoint(group)))
        others = (v for v in range(graph.width) if v not in with_own)
        suited = [graph.nodes[v] for v in others if isinstance(graph.kinds[v], kinds)]
        if isinstance(general, Expert):
            suited = [x for x in suited if _has_a_say(general, graph, graph.position(x))]
        return dict.fromkeys(suited, general) | self.priors


def _has_a_say(expert: Expert, graph: Graph, v: int) -> bool:
    """Whether the expert has this node with its kind and parents. A table must be there."""
    theirs = graph_of(expert.network)
    if expert.is_silent_on(graph, v):
        return False
    if isinstance(graph.kinds[v], Table):
        return True
    u = theirs.index.find(graph.nodes[v])
    if u is None or theirs.kinds[u] != graph.kinds[v]:
        return False
    return set(theirs.parent_names(u)) == set(graph.parent_names(v))


def _check_keys(table: object, known: Sequence[str]) -> None:
    if not isinstance(table, dict):
        raise BayesNetError(f"it must be a table with some of {listed(known)}, not {shown(table)}.")
    for key in table:
        if key not in known:
            raise BayesNetError(f"there is no key {shown(key)}. {nearest(key, known)}")


def with_options(kind: Kind, **options: Any) -> Kind:
    """Return a kind with a `transform` or with `terms`, or say that it takes none."""
    for key in options:
        if not hasattr(kind, key):
            takers = "gaussian" if key != "terms" else "gaussian, logistic or ordinal"
            raise BayesNetError(f"only a {takers} node takes {key}.")
    return replace(kind, **options)  # type: ignore[type-var]


def read_terms_of(graph: Graph, node: Label, terms: object) -> object:
    """Find the parents that some terms name. One may be a list, or text as in "a:x" or "y(t-1)"."""
    if not isinstance(terms, list):
        return terms
    parents = {str(parent): parent for parent in graph.parent_names(graph.position(node))}

    def term(item: object) -> object:
        if isinstance(item, str) and item not in parents and ":" in item:
            item = [name.strip() for name in item.split(":")]
        if isinstance(item, list):
            return tuple(parents.get(str(name), name) for name in item)
        return parents.get(str(item), item)

    return list(map(term, terms))


def _kind(entry: _Toml) -> Kind:
    one_of("it", entry["kind"], (*KINDS, "noisy-max", "noisy-or"))
    if entry["kind"] in KINDS:
        return KINDS[entry["kind"]]
    if "absent" not in entry:
        raise BayesNetError('it needs the state in which a node is off, such as absent = "no".')
    return NoisyMax(entry["absent"])


def _prior(value: object) -> Prior:
    """Read the text that `--prior` takes, or a table with all the arguments of `Expert`."""
    if not isinstance(value, dict):
        return prior_from(str(value))
    _check_keys(value, ("expert", "ess", "per_row"))
    if not value.keys() >= {"expert", "ess"}:
        raise BayesNetError('it needs a file and a size, as in { expert = "old.bif", ess = 10 }.')
    if not isinstance(per_row := value.get("per_row", False), bool):
        raise BayesNetError(f"per_row must be true or false, not {shown(per_row)}.")
    return Expert(_network(value["expert"]), value["ess"], per_row=per_row)


def _network(value: object) -> Model:
    if not isinstance(value, str) or not value.strip():
        raise BayesNetError(f"it must name a network's file, not {shown(value)}.")
    model: Model = read_model(value)
    return model


def _fixed(value: object) -> list[str] | None:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and names and all(isinstance(name, str) for name in names):
        return names
    if value is not True:
        raise BayesNetError(f'it must be true, or names such as ["intercept"], not {shown(value)}.')
    return None


def _ties(graph: Graph, value: object) -> list[Tied]:
    """Read one list of nodes, or a list of such lists."""
    if not isinstance(value, list):
        raise BayesNetError(
            f'it must list nodes, as in [["a", "b"], ["c", "d"]], not {shown(value)}.'
        )
    ties = list(map(Tied, value if all(isinstance(item, list) for item in value) else [value]))
    for tie in ties:
        tied_nodes(graph, tie)
    return ties


def _between(node: Label, entry: _Toml) -> Between:
    _check_keys(entry, ("state", "low", "high", "given"))
    if "state" not in entry:
        raise BayesNetError("each entry needs a state.")
    return Between(node, **{"low": 0, "high": 1, **entry})


def _constraints(node: Label, entry: _Toml, key: str) -> list[Constraint]:
    """Read one of the `_CONSTRAINT_KEYS`, which holds one item or a list of them."""
    items = entry[key] if isinstance(entry[key], list) else [entry[key]]
    if key == "between":
        return [_between(node, item) for item in items]
    return [Monotone(node, parent, increasing=key == "increases_with") for parent in items]


def _read_key(spec: Spec, graph: Graph, node: Label, entry: _Toml, key: str) -> None:
    """Add one key of a node's entry to `spec`. `absent` is read with `kind`, and so on."""
    match key:
        case "absent" if not str(entry.get("kind")).startswith("noisy"):
            raise BayesNetError("it has no use without a noisy kind.")
        case "transform" | "power" | "terms" if entry.get("kind") not in tuple(KINDS):
            raise BayesNetError('it has no use without a kind such as kind = "gaussian".')
        case "closed" | "labels" if "bins" not in entry:
            raise BayesNetError("it has no use without bins.")
        case "states" | "bins" if node in spec.states:
            raise BayesNetError("a node has states or bins, not both.")
        case "kind":
            spec.kinds[node] = _kind(entry)
        case "transform" | "power":
            spec.kinds[node] = with_options(spec.kinds[node], **{key: entry[key]})
        case "terms":
            terms = read_terms_of(graph, node, entry[key])
            spec.kinds[node] = with_options(spec.kinds[node], terms=terms)
        case "states":
            spec.states[node] = checked_labels(node, entry[key])
        case "bins":
            spec.states[node] = Bins(entry[key], entry.get("closed", "right"), entry.get("labels"))
        case "prior":
            spec.priors[node] = _prior(entry[key])
        case "fixed" if entry[key] is not False:
            spec.fixed[node] = _fixed(entry[key])
        case "hidden" | "static" if not isinstance(entry[key], bool):
            raise BayesNetError(f"it must be true or false, not {shown(entry[key])}.")
        case "hidden" if entry[key]:
            spec.hidden.append(node)
        case "static" if entry[key]:
            spec.static.append(node)
        case "absorbing":
            states = entry[key] if isinstance(entry[key], list) else [entry[key]]
            spec.constraints += [Absorbing(node, x) for x in checked_labels(node, states)]
        case "na":
            spec.na += read_marks({node: entry[key]})
        case "set_when":
            spec.interventions[node] = str(entry[key])
        case _ if key in _CONSTRAINT_KEYS:
            spec.constraints += read_constraints(graph, _constraints(node, entry, key), ())


@contextmanager
def _blaming(path: Path, key: str) -> Iterator[None]:
    """Name the file and the key in any error about the input that the block raises."""
    try:
        yield
    except (BayesNetError, TypeError, OSError) as error:
        raise BayesNetError(f"In {path}, {key}: {error}") from None


def read_spec(path: Path, graph: Graph) -> Spec:
    """Read a TOML file with a general `prior`, `tied`, `zeros`, `na`, and entries in `nodes`."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise FormatError(f"{path} is not TOML in UTF-8: {error}.") from None
    with _blaming(path, "at the top"):
        _check_keys(document, ("prior", "tied", "zeros", "na", "nodes"))
    with _blaming(path, "nodes"):
        _check_keys(document.get("nodes", {}), [str(node) for node in graph.nodes[: graph.width]])
    with _blaming(path, "prior"):
        spec = Spec(prior=_prior(document["prior"]) if "prior" in document else None)
    with _blaming(path, "tied"):
        spec.constraints += _ties(graph, document.get("tied", []))
    with _blaming(path, "zeros"):
        spec.constraints += [Zeros(_network(document["zeros"]))] if "zeros" in document else []
    with _blaming(path, "na"):
        spec.na += read_marks(document.get("na", []))
    for name, entry in document.get("nodes", {}).items():
        with _blaming(path, f"nodes.{name}"):
            _check_keys(entry, _NODE_KEYS)
        for key in sorted(entry, key=lambda key: key != "kind"):  # which other keys add to
            with _blaming(path, f"nodes.{name}.{key}"):
                _read_key(spec, graph, graph.nodes[graph.position(name)], entry, key)
    return spec


def check_spec(path: Path, spec: Spec, structure: StructureLike) -> None:
    """Name the key of any mistake that shows only once the nodes have their kinds and states."""
    for key, kind in ("tied", Tied), ("zeros", Zeros):
        with _blaming(path, key):
            own = [constraint for constraint in spec.constraints if isinstance(constraint, kind)]
            read_request(structure, "mle", None, constraints=own)
    graph = graph_of(structure)
    for node, names in spec.fixed.items():
        with _blaming(path, f"nodes.{node}.fixed"):
            read_request(structure, "mle", None, fixed=[node])
            read_entry_names(graph, graph.position(node), names or ())
