"""Nodes that are normal around a linear function of their continuous parents."""
