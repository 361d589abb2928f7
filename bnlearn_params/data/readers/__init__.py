"""One module for each source of cases. Each gives blocks of raw columns."""
