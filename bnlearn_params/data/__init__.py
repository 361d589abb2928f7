"""From users' tables and files to the blocks of `Rows` that the engines read.

    source ── readers/ ──▶ RawBlock ── encoding.py ──▶ Rows

intake.py is the entry point, and runs these steps:

1. A `Request` (request.py) says which columns are wanted, and finds them by name.
2. A reader delivers `RawBlock`s (raw.py), whose cells are still the source's own labels.
3. Where the graph lacks them, a first pass finds states (discovery.py), cuts (cuts.py) and the
   powers of transforms (powers.py).
4. encoding.py turns the labels into the codes of states, which gives `Rows` (rows.py).
5. For `Sequences`, ordering.py sorts the rows by subject (subjects.py) and time (times.py), and
   counts the steps between them (steps.py).

Blocks travel in `Blocks` (blocks.py), whether they are in memory, on disk or on Dask (cluster.py).
A *gap* is a missing cell.
"""
