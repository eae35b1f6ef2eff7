# Each target sets up what it needs in .venv, except those for a GPU, which use the Python they find.
PYTHON ?= python3
BIN := .venv/bin
SANITIZE := compute-sanitizer --error-exitcode=1

.PHONY: demo test test-large lint docs fuzz bench gpu-check gpu-bench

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

# The glue comes first and alone, since a fault in it would fail every other test.
gpu-check:
	$(PYTHON) -m pytest --device=cuda tests/kernels/cuda/test_glue*.py
	$(PYTHON) -m pytest --device=cuda --numprocesses=auto --dist=worksteal $(ARGS)
	$(SANITIZE) --tool=memcheck $(PYTHON) -m tests.kernels.cuda.every_tile cuda
	$(SANITIZE) --tool=racecheck $(PYTHON) -m tests.kernels.cuda.every_tile cuda
	$(PYTHON) -m examples.colour_autoencoder --device=cuda --output=build/colour_autoencoder.png

gpu-bench:
	$(PYTHON) -m benchmarks.gpu $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@ $(if $(filter dev,$*),.venv/docs.installed)
