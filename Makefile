PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Two test processes of one thread each are quicker than one process of many.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet

.PHONY: demo test test-all

demo: $(VENV)/.base
	$(BIN)/hiergraph demo

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PYTEST) --numprocesses 2 --dist loadfile -m "not slow and not service"

# The slow tests, and those that need Java (for Spark), PostgreSQL's server and Chromium.
test-all: $(VENV)/.test $(VENV)/.services
	$(PYTEST) --numprocesses 2 --dist loadfile -m "slow or service"

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@
