# Each target sets up what it needs in .venv. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench gpu

demo: .venv/demo-ready
	$(BIN)/tiepoint demo

# The second run checks the bounds of every array access in the kernels, vector loads included.
test: lint
	$(BIN)/pytest -q -n auto --dist worksteal
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q -n auto --dist worksteal -m "not process" --ignore tests/gpu --ignore tests/training

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two photographs of your own: make bench ARGS="a.jpg b.jpg"
bench: .venv/dev-ready
	$(BIN)/python benchmarks/speed.py $(ARGS)

# Needs an NVIDIA card.
gpu: .venv/dev-ready
	$(BIN)/pytest -q tests/gpu
	$(BIN)/python benchmarks/gpu.py

.venv/demo-ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[demo]"
	touch $@

.venv/dev-ready: .venv/demo-ready
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q --group dev
	touch $@
