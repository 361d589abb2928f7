"""What a job knows about each node, over all the rows that share one plan."""

UNOBSERVED = 0
"""Never observed: summed out, or pruned if nothing below it is observed."""

OBSERVED = 1
"""Always observed: tables are sliced at its state, so it never enters a clique."""

PARTLY_OBSERVED = 2
"""Has gaps or soft evidence: stays in the cliques, times a likelihood vector."""
