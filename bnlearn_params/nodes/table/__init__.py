"""Plain tables, all of a network's together in one flat array."""
