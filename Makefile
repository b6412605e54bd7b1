PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FOLDER ?= examples/handbook
QUERY ?= expenses

# Passed through the environment, so that any folder name and any query stay text.
export FOLDER QUERY

.PHONY: run test test-servers lint format bench

run: $(VENV)/.base
	$(BIN)/headrace sync --state .headrace -- "$$FOLDER"
	$(BIN)/headrace search --state .headrace -- "$$QUERY"

test: $(VENV)/.test
	$(BIN)/pytest

test-servers: $(VENV)/.dev
	$(BIN)/pytest tests/servers

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

BENCHMARKS ?= folder upkeep latency embedding staging bulk outputs postgres permissions \
	buckets sql web watch serve http_api web_console

bench: $(VENV)/.dev
	status=0; for name in $(BENCHMARKS); do \
		$(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
