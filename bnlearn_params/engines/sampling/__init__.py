"""Random variates, ancestral sampling, and the counts of many completions at once."""
