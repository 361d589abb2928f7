"""From counts to tables."""
