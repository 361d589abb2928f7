"""The graph, its labels and the flat layout of its tables."""
