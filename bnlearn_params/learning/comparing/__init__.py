"""What changed from one model to another, row by row, and where the cases contradict the old one.

`verb.py` has `compare`. A plain table is compared in `tables.py`, and tested on its counts. Any
other node is compared in `profiles.py`, through the distributions that it gives to some values of
its parents (`readings.py`), and tested on draws from the posterior. Both give `rows.RowChanges`.
"""
