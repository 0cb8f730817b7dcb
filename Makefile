PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Two test processes of one thread each are quicker than one process of many.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet

.PHONY: demo test test-all test-lowest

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

# The tests again, with each lower bound of pyproject.toml as the exact version.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | grep -v setuptools | sed 's/>=/==/' > .venv-lowest/pins
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/pins --editable ".[test]"
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest --quiet --numprocesses 2 --dist loadfile -m "not service"

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@
