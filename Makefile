PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint pytest docs test-install test-lowest bench bench-scaling gpu test-detectors bench-detectors

demo: $(VENV)/with-demo
	$(BIN)/python -m dpp_greedy.demo

test: lint pytest

pytest: $(VENV)/with-test
	$(BIN)/pytest -n auto --maxprocesses 4

lint: $(VENV)/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/with-docs
	$(BIN)/mkdocs build

test-install:
	tests/install/check.sh 3.11 3.13

# The tests, on the lowest versions that pyproject.toml allows. Those need Python 3.11 or 3.12.
LOWEST_VENV ?= .venv-lowest

test-lowest:
	$(PYTHON) -m venv $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/python tests/install/lowest.py > $(LOWEST_VENV)/lowest.txt
	$(LOWEST_VENV)/bin/pip install --quiet --constraint $(LOWEST_VENV)/lowest.txt --editable ".[test]"
	$(LOWEST_VENV)/bin/pytest -n auto --maxprocesses 4

bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks.publish

# This writes 18 GB of data to FOLDER.
bench-scaling: $(VENV)/with-test
	$(BIN)/python -m benchmarks.scaling $(FOLDER)

# Everything that needs a GPU. CUDA names the major version, 12 or 13. Each has an environment of
# its own, since CuPy would load the NVRTC 13 that the other tests use.
CUDA ?= 13
GPU_VENV ?= .venv-cuda$(CUDA)

gpu:
	$(MAKE) VENV=$(GPU_VENV) $(GPU_VENV)/with-test-gpu $(GPU_VENV)/with-cuda$(CUDA)
	$(GPU_VENV)/bin/python -c "from submodular.core.gpu.runtime import cupy; cupy()"
	$(GPU_VENV)/bin/pytest tests/test_gpu -m gpu
	$(GPU_VENV)/bin/python -m benchmarks.gpu

# Torch takes gigabytes, so it has an environment of its own.
TORCH_VENV ?= .venv-torch

test-detectors:
	$(MAKE) VENV=$(TORCH_VENV) $(TORCH_VENV)/with-test-detectors
	$(TORCH_VENV)/bin/pytest tests/test_garsdc/test_torch.py

bench-detectors:
	$(MAKE) VENV=$(TORCH_VENV) $(TORCH_VENV)/with-test-detectors
	$(TORCH_VENV)/bin/python -m benchmarks.garsdc_queries

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One marker file for each extra that has been installed.
$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
