PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test check

demo: $(VENV)/.run
	mkdir -p build
	$(BIN)/rhofit density examples/penguins.csv --column flipper_length_mm --plot build/density.png
	$(BIN)/rhofit regress examples/stackloss.csv --response stack_loss --plot build/regress.png
	@echo "The pictures are build/density.png and build/regress.png"

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m sphinx -q -W docs build/html

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --only-binary :all: -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --only-binary :all: -e ".[dev]"
	touch $@
