"""The graph: its labels, states, bins, kinds and edges across time."""
