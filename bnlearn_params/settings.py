"""Process-wide limits. Assign to change one: `bp.settings.table_cells = 10**8`."""

__all__ = [
    "approximate_draws",
    "em_bytes",
    "file_bytes",
    "file_labels",
    "file_nesting",
    "table_cells",
    "threads",
    "tree_cells",
]

table_cells: int = 20_000_000
"""Most cells in one table, and in all tables of a network together."""

tree_cells: int = 250_000_000
"""Most numbers (8 bytes each) that exact inference may hold per thread."""

approximate_draws: int | None = None
"""Draws with which to sample a part of a row that is past `tree_cells`. None refuses the row."""

file_bytes: int = 64 * 2**20
"""Largest network file, after unpacking."""

file_labels: int = 400_000
"""Most nodes and states, counted together, in a network file."""

file_nesting: int = 100
"""Deepest nesting of brackets or elements in a network file."""

em_bytes: int = 256 * 2**20
"""Encoded rows that EM keeps in memory. The rest goes to a temporary file."""

threads: int | None = None
"""Threads for a call that does not name a number. None means every available core."""
