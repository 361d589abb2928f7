"""Run us beside other libraries: python -m benchmarks [section ...]

Every comparison first checks that the answers agree. R is found as Rscript on the PATH, or through
the RSCRIPT variable. The output is Markdown.
"""

import importlib
import logging
import sys
import warnings

from benchmarks.tools import describe_machine
from bnlearn_params import jit

SECTIONS = {
    "headline": "headline.headline",
    "everyday": "everyday.everyday",
    "fit": "complete_data.fit",
    "rows": "complete_data.score_and_sample",
    "load": "startup.load",
    "start": "startup.start",
    "em": "gaps.em",
    "predict": "gaps.predict",
    "query": "queries.query",
    "treewidth": "treewidth.treewidth",
    "networks": "treewidth.networks",
    "gaussian": "numbers.gaussian",
    "bins": "numbers.bins",
    "wide": "regressions.wide",
    "time": "over_time.time",
    "cohorts": "cohorts.cohorts",
    "optima": "optima.optima",
    "small": "small_models.small_models",
    "costs": "costs.costs",
    "curves": "accuracy.curves",
    "prior": "accuracy.prior",
    "knowledge": "accuracy.knowledge",
    "tables": "real_tables.tables",
    "studies": "real_tables.studies",
    "intervals": "accuracy.intervals",
    "coverage": "interval_coverage.coverage",
    "hidden-coverage": "hidden_coverage.hidden_coverage",
    "effects": "coverage.effects",
    "adjusted": "regressions.adjusted",
    "error-bars": "error_bars.costs",
    "survey": "survey.survey",
    "checks": "checks.checks",
    "experts": "experts.experts",
    "handed-back": "handed_back.handed_back",
    "updates": "updates.updates",
    "sds": "coverage.sds",
    "files": "large_data.files",
    "dask": "large_data.dask",
    "scaling": "scaling.scaling",
}


def main(names):
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"Unknown sections {sorted(unknown)}; choose from {list(SECTIONS)}.")
    jit.force(True)  # warm figures; the section "start" runs new processes
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(describe_machine())
    for name in names or SECTIONS:
        module, function = SECTIONS[name].split(".")
        getattr(importlib.import_module(f"benchmarks.{module}"), function)()


if __name__ == "__main__":
    main(sys.argv[1:])
