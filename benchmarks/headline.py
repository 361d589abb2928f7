"""The figures that matter most, in a few minutes."""

import itertools

from benchmarks import complete_data, gaps, large_data, numbers, over_time, queries
from benchmarks.tools import comparison


def rows():
    yield from itertools.islice(complete_data.fit_rows("asia", 5000), 3)
    yield from itertools.islice(complete_data.fit_rows("alarm", 1_000_000), 3)
    yield from complete_data.scoring_rows()
    yield next(large_data.csv_rows())
    yield gaps.em_row("insurance", 10_000)
    yield gaps.predict_row()
    yield from queries.summary_rows(queries.all_times())
    yield numbers.complete_row(numbers.gaussian_network())
    yield over_time.row(200, 500)


def headline():
    comparison("Headline figures", rows())
