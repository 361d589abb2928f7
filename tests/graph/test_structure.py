import pickle

import networkx as nx
import pandas as pd
import pytest

import bnlearn_params as bp


def test_every_way_to_write_a_graph_agrees_and_keeps_parent_order():
    pairs = [("B", "C"), ("A", "C"), ("A", "B")]
    want = bp.Structure(pairs)
    for source in (
        nx.DiGraph(pairs),
        "[A][B|A] [C|B:A]",
        pd.DataFrame(pairs),
        want.to_networkx(),
        want,
    ):
        assert bp.Structure(source) == want
        assert bp.Structure(source).parents("C") == ("B", "A")
    assert pickle.loads(pickle.dumps(want)) == want
    assert want != bp.Structure(pairs[::-1])


def test_lone_nodes_and_partly_declared_states():
    structure = bp.Structure([("a", "b")], nodes=["z"], states={"a": [1, 0]})
    assert structure.nodes == ("z", "a", "b")
    assert (structure.states("a"), structure.states("b")) == ((1, 0), None)
    assert bp.Structure([], states={"coin": ["h", "t"]}).nodes == ("coin",)


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([("x", "a"), ("a", "b"), ("b", "c"), ("c", "a")], {}, "cycle: 'a' -> 'b' -> 'c' -> 'a'"),
        ([("a", "a")], {}, "cycle: 'a' -> 'a'"),
        (["ab"], {}, "pair"),
        ([], {}, "no nodes"),
        ("asia.bif", {}, "load_structure"),
        ("[A][C|A,B]", {}, "colons"),
        (nx.Graph([(1, 2)]), {}, "undirected"),
        ([("smoke", "b")], {"states": {"smok": [1]}}, "nearest name is 'smoke'"),
        ([("a", "b")], {"states": {"a": ["x", "x"]}}, "twice"),
        ([("a", "b")], {"states": {"a": {"x", "y"}}}, "must be a list"),
        ([("a", "b")], {"states": {"a": [None]}}, "cannot be None"),
    ],
)
def test_bad_graphs_name_the_cause(edges, options, message):
    with pytest.raises(bp.StructureError, match=message):
        bp.Structure(edges, **options)


def test_an_oversized_table_is_refused_by_name_and_the_limit_can_be_moved(monkeypatch):
    def star(parents):
        names = [*range(parents), "hub"]
        structure = bp.Structure(
            [(p, "hub") for p in names[:-1]], states=dict.fromkeys(names, range(10))
        )
        return structure, pd.DataFrame([dict.fromkeys(names, 0)])

    with pytest.raises(bp.TooLargeError, match="'hub' would have 1,000,000,000,000,000 cells"):
        bp.fit(*star(14))
    assert bp.count(*star(2))["hub"].sum() == 1
    monkeypatch.setattr(bp.settings, "table_cells", 999)
    with pytest.raises(bp.TooLargeError, match="table_cells"):
        bp.count(*star(2))
