# Each target builds its own environment, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test manual docs lint benchmarks

demo: $(VENV)/.with-notebooks
	$(BIN)/python examples/compare_posteriors.py

test: $(VENV)/.with-test
	$(PYTEST) -m "not manual"

# Builds the site into docs/_build/html, running the code of every page.
docs: $(VENV)/.with-docs
	$(BIN)/python docs/site/build.py

# Runs every notebook and example, and drives the built site in Chromium.
manual: docs $(VENV)/.with-dev
	$(PYTEST) -m manual --dist load

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA names the folder of public data sets that docs/benchmarks.md describes.
benchmarks: $(VENV)/.with-benchmarks
	$(BIN)/python benchmarks/run_all.py $(if $(DATA),--data "$(DATA)")

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# CONSTRAINTS may name a file of versions to hold pip to.
$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(if $(CONSTRAINTS),-c "$(CONSTRAINTS)") -e ".[$*]"
	touch $@
