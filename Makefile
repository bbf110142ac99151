PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
OLDEST := .venv-oldest
CORE_TESTS := tests/auditing tests/data tests/metrics tests/readers tests/report tests/solvers tests/tables

.PHONY: setup demo test test-oldest lint

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable ".[vision,dicom,onnx,dask,dev]"
	touch $@

demo: setup
	$(BIN)/cbmlab demo --out out/demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

# The core's tests, with each dependency at its lower bound and without torch.
test-oldest: $(OLDEST)/.ready
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(OLDEST)/kernels $(OLDEST)/bin/pytest --numprocesses 2 --dist worksteal $(CORE_TESTS)

$(OLDEST)/.ready: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/pip install --quiet $(PIP_FLAGS) --constraint $(OLDEST)/bounds.txt --editable . hypothesis pytest pytest-xdist
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
