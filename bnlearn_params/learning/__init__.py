"""From data to parameters, and judging the ways to get there."""
