"""Discrete nodes whose logits add over their parents."""
