PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/causal-pp estimate tutorials/data/schooling.dagitty tutorials/data/schooling.csv \
		"P(income=high | do(college))" --weights count

test: install
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 $(OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: install
	$(BIN)/python docs/reference.py
	$(BIN)/python docs/tutorials.py
