"""Kernels that decide which tables a job needs, and in which order to sum nodes out.

They run once per new set of observed nodes, so they are compiled to keep a lone query fast. They
avoid NumPy functions and slice assignment, which cost seconds to compile.
"""

import numpy as np

from bnlearn_params.graph.layout import MOST_AXES, Flags, Floats, Ints
from bnlearn_params.inference.roles import OBSERVED, UNOBSERVED
from bnlearn_params.parallel import kernel, subkernel

_NEVER = 1e300


@subkernel
def _root(group: Ints, v: int) -> int:
    while group[v] != v:
        group[v] = group[group[v]]
        v = group[v]
    return v


@kernel
def group_tables(
    family_start: Ints, family: Ints, order: Ints, free: Flags, wanted: Flags, group: Ints
) -> None:
    """Extend `wanted` to its ancestors, and group the wanted tables that share a free node.

    `group[v]` becomes one node that stands for the group of v's table, or −1 for a table that
    has no free node or is not wanted.
    """
    for v in range(len(order)):
        group[v] = v
    for i in range(len(order) - 1, -1, -1):
        v = order[i]
        if not wanted[v]:
            continue
        # An observed node joins nothing else, so it can stand for its own table.
        for k in range(family_start[v], family_start[v + 1] - 1):
            u = family[k]
            wanted[u] = True
            if free[u]:
                group[_root(group, u)] = _root(group, v)
    for v in range(len(order)):
        group[v] = _root(group, v)
    for v in range(len(order)):
        has_free = False
        for k in range(family_start[v], family_start[v + 1]):
            has_free |= free[family[k]]
        if not (wanted[v] and has_free):
            group[v] = -1


@kernel
def add_checks(
    family_start: Ints, family: Ints, order: Ints, roles: Ints, has_zeros: Flags, tables: Flags
) -> None:
    """Add to `tables` those that decide whether the evidence is possible at all."""
    for i in range(len(order) - 1, -1, -1):
        v = order[i]
        tables[v] |= has_zeros[v] and roles[v] != UNOBSERVED
        if tables[v]:
            for k in range(family_start[v], family_start[v + 1]):
                tables[family[k]] |= roles[family[k]] != OBSERVED


# The moral graph is a set of linked lists. `nodes` has one row per field below, and each row of
# `links` is (neighbour, next link); `links[0, 0]` counts the links in use.
_HEAD, _DEGREE, _MARK, _STALE, _RANK = range(5)


@subkernel
def _neighbours(nodes: Ints, links: Ints, v: int, found: Ints) -> int:
    """List v's remaining neighbours, unlinking those that have been eliminated."""
    count, previous, link = 0, 0, nodes[_HEAD, v]
    while link:
        following = links[link, 1]
        if nodes[_RANK, links[link, 0]] < 0:
            found[count] = links[link, 0]
            count += 1
            previous = link
        elif previous:
            links[previous, 1] = following
        else:
            nodes[_HEAD, v] = following
        link = following
    return count


@subkernel
def _mark_neighbours(nodes: Ints, links: Ints, v: int) -> None:
    link = nodes[_HEAD, v]
    while link:
        nodes[_MARK, links[link, 0]] = v
        link = links[link, 1]


@subkernel
def _connect(nodes: Ints, links: Ints, clique: Ints, count: int) -> int:
    """Join every pair in `clique`, and return the number of links that were new."""
    before = links[0, 0]
    for i in range(count - 1):
        u = clique[i]
        _mark_neighbours(nodes, links, u)
        for j in range(i + 1, count):
            if nodes[_MARK, clique[j]] != u:
                for a, b in ((u, clique[j]), (clique[j], u)):
                    link = links[0, 0]
                    links[link, 0], links[link, 1] = b, nodes[_HEAD, a]
                    nodes[_HEAD, a] = link
                    nodes[_DEGREE, a] += 1
                    links[0, 0] += 1
    return links[0, 0] - before  # type: ignore[no-any-return]


@subkernel
def _score(nodes: Ints, links: Ints, cards: Ints, v: int, attempt: int, near: Ints) -> float:
    """Rate eliminating v next. Attempts cycle through three rules, later ones with noise."""
    if nodes[_DEGREE, v] >= MOST_AXES:
        return _NEVER / 2
    count = _neighbours(nodes, links, v, near)
    size, fill = float(cards[v]), 0.0
    for i in range(count):
        size *= cards[near[i]]
        if attempt % 3 != 2 and i + 1 < count:
            _mark_neighbours(nodes, links, near[i])
            for j in range(i + 1, count):
                if nodes[_MARK, near[j]] != near[i]:
                    fill += cards[near[i]] * cards[near[j]] if attempt % 3 == 0 else 1
    score = size if attempt % 3 == 2 else fill + size / (size + 1e4) * 0.9
    if attempt < 3:
        return score
    noise = (v * 7919 + attempt * 104729 + count * 31) % 1000003
    return score * (1 + (noise * noise % 1009) / 1009)


@subkernel
def _set_score(tree: Floats, v: int, score: float) -> None:
    """Update a tournament tree whose leaves are the scores and whose root is the least."""
    at = len(tree) // 2 + v
    tree[at] = score
    while at > 1:
        at //= 2
        tree[at] = tree[2 * at] if tree[2 * at] < tree[2 * at + 1] else tree[2 * at + 1]


@subkernel
def _best(tree: Floats) -> int:
    at = 1
    while at < len(tree) // 2:
        at = 2 * at if tree[2 * at] == tree[at] else 2 * at + 1
    return at - len(tree) // 2


@kernel
def eliminate(
    family_start: Ints,
    family: Ints,
    cards: Ints,
    free: Flags,
    tables: Ints,
    targets: Ints,
    attempt: int,
    space: tuple[Ints, Ints, Floats, Ints],
) -> int:
    """Rank the free nodes of `tables` in a greedy elimination order, with the targets last.

    Returns how many are eliminated, or −1 if a clique grows past `MOST_AXES` nodes. `space`
    comes from `scratch`.
    """
    nodes, links, tree, lists = space
    clique, near, ring, stale = lists[0], lists[1], lists[2], lists[3]
    for v in tables:
        count = 0
        for k in range(family_start[v], family_start[v + 1]):
            if free[family[k]]:
                clique[count] = family[k]
                count += 1
        if links[0, 0] + MOST_AXES**2 > len(links):
            return -1
        _connect(nodes, links, clique, count)
    for v in targets:
        nodes[_STALE, v] = len(cards) + 1  # so that it is never scored
    changed = 0
    for v in tables:
        if free[v] and nodes[_STALE, v] == 0:
            stale[changed] = v
            changed += 1
    done = 0
    while True:
        for i in range(changed):
            _set_score(tree, stale[i], _score(nodes, links, cards, stale[i], attempt, near))
        if tree[1] == _NEVER:
            break
        v = _best(tree)
        if nodes[_DEGREE, v] >= MOST_AXES or links[0, 0] + MOST_AXES**2 > len(links):
            return -1
        count = _neighbours(nodes, links, v, clique)
        nodes[_RANK, v] = done
        done += 1
        _set_score(tree, v, _NEVER)
        filled = _connect(nodes, links, clique, count) > 0 and attempt % 3 != 2
        changed = 0
        for i in range(count):
            nodes[_DEGREE, clique[i]] -= 1
            # New links also change the fill of the nodes one step further out.
            reach = _neighbours(nodes, links, clique[i], ring) if filled else 0
            ring[reach] = clique[i]
            for j in range(reach + 1):
                if nodes[_STALE, ring[j]] < done:
                    nodes[_STALE, ring[j]] = done
                    stale[changed] = ring[j]
                    changed += 1
    for i in range(len(targets)):
        nodes[_RANK, targets[i]] = done + len(targets) - 1 - i
    return done


def scratch(node_count: int, table_count: int) -> tuple[Ints, Ints, Floats, Ints]:
    """Return fresh space for `eliminate`. It leaves the ranks in the first array's last row."""
    nodes = np.zeros((_RANK + 1, node_count), dtype=np.int64)
    nodes[_MARK] = nodes[_RANK] = -1
    # A graph whose cliques have at most MOST_AXES nodes has under that many edges a node.
    links = np.empty((2 * MOST_AXES * table_count + 2 * MOST_AXES**2, 2), dtype=np.int64)
    links[0, 0] = 1
    tree = np.empty(2 << node_count.bit_length())
    tree.fill(_NEVER)
    return nodes, links, tree, np.empty((4, node_count + 1), dtype=np.int64)
