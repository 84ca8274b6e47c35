PYTHON ?= python3
VENV := .venv
TOOLS := .tools
BIN := $(VENV)/bin
CONDA_PACKAGES := etcd kubernetes-server=1.34 kubernetes-client=1.34 grpcurl buf kubernetes-helm docker-compose prometheus

.PHONY: demo test test-unit bench lint tools protos constraints

demo: $(VENV)/installed
	@$(BIN)/python examples/demo.py

test: lint tools
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

# The tests that start no process, and so need no control plane and no `make tools`.
test-unit: $(VENV)/installed
	$(BIN)/pytest -n 2 --dist loadfile --unit -rfE $(PYTEST_ARGS)

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Without micromamba the tests look on PATH, and skip what they cannot find.
tools:
	@if [ ! -x $(TOOLS)/bin/grpcurl ] && command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix $(abspath $(TOOLS)) --override-channels -c conda-forge $(CONDA_PACKAGES); \
	fi

protos: $(VENV)/installed
	$(BIN)/python protos/generate.py

constraints:
	$(BIN)/pip freeze --exclude taintwise > constraints.txt

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
