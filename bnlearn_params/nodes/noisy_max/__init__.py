"""Nodes on which each cause acts alone, and the strongest effect shows."""
