# Needs Python 3.11 or later. To choose one: make test PYTHON=python3.13
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs examples bench

demo: .venv/.base
	$(BIN)/bnlearn-params fit structures/asia.bif datasets/asia.csv --output .venv/asia.json
	$(BIN)/bnlearn-params query .venv/asia.json lung smoke=yes xray=yes
	$(BIN)/bnlearn-params fit structures/alarm.bif datasets/alarm_gaps.csv --output .venv/alarm.json
	$(BIN)/bnlearn-params query .venv/alarm.json HYPOVOLEMIA BP=LOW CVP=HIGH

# The workers fill the cores, so the idle threads of BLAS would only spin in their way.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the site into site/. Any warning is an error.
docs: .venv/.dev
	$(BIN)/python -m tools.site

# Writes what the manual's examples print and draw into its pages. For some: PAGES=docs/time.md
examples: .venv/.dev
	$(BIN)/python -m tools.examples $(PAGES)

# To run some sections only: make bench SECTIONS="fit em"
bench: .venv/.bench
	$(BIN)/python -m benchmarks $(SECTIONS)

.venv/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

.venv/.bench: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@
