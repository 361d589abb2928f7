"""Engines: they plan a factor graph, run it on rows, and know nothing of names or kinds."""
