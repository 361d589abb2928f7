"""The decisions of an influence diagram, which a fit takes as observed and never learns."""

from bnlearn_params.errors import advice, listed, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.estimators import FitConfig


def warn_of_unobserved_decisions(
    graph: Graph, config: FitConfig, sufficient: SufficientStatistics
) -> None:
    """EM fills a decision's gaps from its uniform table, which is no one's real policy."""
    unobserved = (v for v in sorted(graph.decisions) if sufficient.gaps[v] or v in config.hidden)
    names = [graph.nodes[v] for v in unobserved if graph.has_children(v)]
    if names and config.missing == "em":
        way = advice('missing="available"', "--missing available")
        warn(
            f"Some cases lack the decisions {listed(names)}, whose choices are then taken as "
            "equally likely. If they were not, that biases the nodes that depend on them. Fill "
            f"those gaps, or use {way}."
        )
