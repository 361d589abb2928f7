"""The `terms` of a regression as users write them. `nodes/features.py` makes columns of them.

A term is a parent, or a tuple of parents for their interaction. A node's own name may be a tuple
too, as in an unrolled network, so a term is first looked for among the parents.
"""

from collections.abc import Collection, Iterable, Mapping, Set
from typing import Literal, TypeAlias

from bnlearn_params.errors import StructureError, advice, listed, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, LabelIndex, plain
from bnlearn_params.graph.time import Previous

Terms: TypeAlias = tuple[Label, ...] | Literal["additive"] | None
"""The field of a kind, once it is read."""
TermsLike: TypeAlias = Iterable[object] | str | None

_HOW = 'a list of parents and tuples of parents, such as ["a", "x", ("a", "x")], or "additive"'


def read_terms(terms: TermsLike) -> Terms:
    """Return a user's argument in a form that can be hashed. No parent is known yet."""
    if terms is None:
        return None
    if isinstance(terms, str) and terms == "additive":
        return "additive"
    if not isinstance(terms, Iterable) or isinstance(terms, str | Set | Mapping):
        raise StructureError(f"terms must be {_HOW}; not {shown(terms)}.")
    read = tuple(tuple(map(plain, x)) if isinstance(x, list | tuple) else plain(x) for x in terms)
    try:
        hash(read)
    except TypeError:
        raise StructureError(f"terms must be {_HOW}; not {shown(terms)}.") from None
    return read


def members_of(term: Label, parents: Collection[Label]) -> tuple[Label, ...]:
    return term if isinstance(term, tuple) and term not in parents else (term,)


def _term_of(members: Iterable[Label]) -> Label:
    first, *others = members
    return (first, *others) if others else first


def checked_terms(terms: Terms, graph: Graph, v: int) -> Terms:
    """Return node v's terms with each parent under its own name, or refuse them."""
    if not isinstance(terms, tuple):
        return terms
    parents, node = LabelIndex(graph.parent_names(v)), graph.name(v)

    def parent(name: Label) -> int:
        if (at := parents.find(name)) is None:
            hint = ""
            if any(mark in str(name) for mark in ":*"):
                hint = " Write an interaction as " + advice('("a", "b").', "a:b.")
            raise StructureError(
                f"The terms of {node} name {shown(name)}, which is not one of its parents: "
                f"[{listed(parents.labels)}].{hint}"
            )
        return graph.parents[v][at]

    found: dict[frozenset[int], Label] = {}
    for term in terms:
        members = [parent(name) for name in members_of(term, parents.labels)]
        if not members or sum(u in graph.continuous for u in members) > 1:
            raise StructureError(
                f"The term {shown(term)} of {node} must have a parent, and at most one that is "
                "continuous. For a square or a product of numbers, add it to the data as a node."
            )
        if len(set(members)) < len(members) or frozenset(members) in found:
            raise StructureError(f"The term {shown(term)} of {node} repeats a parent or a term.")
        found[frozenset(members)] = _term_of(graph.nodes[u] for u in members)
    if left_out := [u for u in graph.parents[v] if not any(u in term for term in found)]:
        raise StructureError(
            f"No term of {node} has its parent {graph.name(left_out[0])}. Add it to the terms, or "
            "remove the edge."
        )
    return tuple(found.values())


def renamed_terms(terms: Terms, names: Mapping[Label, Label]) -> Terms:
    if not isinstance(terms, tuple):
        return terms
    return tuple(_term_of(names[x] for x in members_of(term, names)) for term in terms)


def terms_within_step(terms: Terms) -> Terms:
    """Return the terms of a first step, in which (previous(state), x) is just x."""
    if not isinstance(terms, tuple):
        return terms
    found: dict[frozenset[Label], Label] = {}
    for term in terms:
        if members := [x for x in members_of(term, ()) if not isinstance(x, Previous)]:
            found.setdefault(frozenset(members), _term_of(members))
    return tuple(found.values())
