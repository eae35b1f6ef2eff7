# Each target sets up what it needs in .venv, except gpu-check, which uses the Python that it finds.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-large lint docs fuzz bench gpu-check

demo: .venv/examples.installed
	$(BIN)/python examples/colour_autoencoder.py $(ARGS)

test: .venv/dev.installed
	$(BIN)/python -m pytest --numprocesses=auto --dist=worksteal $(ARGS)

test-large: .venv/dev.installed
	$(BIN)/python -m pytest -m large

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.installed
	$(BIN)/mkdocs build

fuzz: test-large
	$(BIN)/python -m pytest --numprocesses=auto tests/fuzz --fuzz=50 $(ARGS)

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check:
	$(PYTHON) -m pytest --device=cuda $(ARGS)
	$(PYTHON) -m examples.colour_autoencoder --device=cuda --output=build/colour_autoencoder.png
	$(PYTHON) -m benchmarks.gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@ $(if $(filter dev,$*),.venv/docs.installed)
