"""Finding the line of a file that names the nodes."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from bnlearn_params.data.guard import tidy, unguarded
from bnlearn_params.data.request import Request
from bnlearn_params.errors import DataError, advice, listed, warn
from bnlearn_params.graph.labels import loose_key

MOST_TITLE_ROWS = 100


class Header(NamedTuple):
    """`score` is how many nodes the row numbered `position` names."""

    score: int
    position: int
    names: list[Any]


def _name(cell: Any, request: Request) -> Any:
    if not isinstance(cell, str):
        return "" if cell is None else cell
    for spelling in (unguarded(cell), cell):
        if request.nodes.exact_matches(spelling):
            return spelling
    return tidy(cell)


def _filled(header: Header) -> int:
    return sum(name != "" for name in header.names)


def find_header(rows: Iterable[Sequence[Any]], request: Request) -> Header | None:
    """Return the first of the opening rows that names the nodes, or None if all are empty."""
    candidates = []
    for position, row in enumerate(islice(rows, MOST_TITLE_ROWS)):
        names = [_name(cell, request) for cell in row]
        named = {v for name in names if name != "" for v in request.nodes.matches(name)}
        header = Header(len(named), position, names)
        if named and named.issuperset(request.wanted) and len(named) > 1:
            return header
        if _filled(header):
            candidates.append(header)
    if not candidates:
        return None
    best = max(candidates, key=lambda header: header.score)
    # A row of data may hold labels that are also names of nodes; the header is as full, and first.
    return next(h for h in candidates if h is best or (h.score and _filled(h) >= _filled(best)))


def checked_header(header: Header | None, request: Request, source: str) -> Header:
    if header is None:
        raise DataError(f"{source} is empty. It needs a header that names the nodes, then rows.")
    if header.score == 0:
        raise DataError(
            f"{source} has no header: none of its first {MOST_TITLE_ROWS} lines names a node "
            f"({listed(request.nodes.labels, 6)}). Its first line holds {listed(header.names, 6)}. "
            "Check the column names, and "
            + advice(
                "the sep and encoding options of DataFile. If it has no header, give columns.",
                "--sep and --encoding. If it has no header, give --columns.",
            )
        )
    return header


def no_rows(source: str) -> DataError:
    return DataError(f"{source} has a header but no rows of data.")


def warn_if_header_is_data(
    names: list[Any], rows: Sequence[Sequence[Any]], request: Request, source: str
) -> None:
    """Warn if every name of a node in the header could as well be a state in its column."""

    def is_state(at: int, v: int) -> bool:
        if states := request.graph.declared[v]:
            return bool(states.matches(names[at]))
        return any(
            at < len(cells) and loose_key(cells[at]) == loose_key(names[at]) for cells in rows
        )

    if all(is_state(at, v) for at, name in enumerate(names) for v in request.nodes.matches(name)):
        warn(
            f"The line of {source} that is taken as its header, {listed(names, 6)}, could as well "
            "be a row of states. If the file has no header, name its columns with "
            f"{_columns_option()}."
        )


def refuse_header(first: Sequence[Any], names: list[Any], request: Request, source: str) -> None:
    """Refuse a file that was said to have no header, but starts with the very names given."""
    nodes = [request.graph.declared[v] for name in names for v in request.nodes.matches(name)]
    could_be_data = all(
        states and states.matches(name) for states, name in zip(nodes, names, strict=False)
    )
    if list(map(loose_key, first)) == list(map(loose_key, names)) and not could_be_data:
        raise DataError(f"{source} starts with a header, so leave out {_columns_option()}.")


def _columns_option() -> str:
    return advice("DataFile(path, columns=[...])", "--columns")
