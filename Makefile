# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin

# pip is told not to compile, to install sooner, so Python must be free to keep the bytecode of what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run kernels test test-bounds lint bench constraints clean
.PRECIOUS: $(VENV)/installed-%

# make run ARGS="--port 9000"
run: $(VENV)/installed-all
	$(BIN)/woodlot serve $(ARGS)

# Compiling first spares each test process from doing it.
kernels: $(VENV)/installed-test
	$(BIN)/woodlot compile

# Many tests wait for a server, so three processes suit even two cores.
test: kernels
	$(BIN)/pytest --quiet --numprocesses 3 --dist loadfile $(ARGS)

# Kernels don't check their indices unless told to.
test-bounds: $(VENV)/installed-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --quiet tests/forest tests/model tests/diagnostics $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench BENCH=startup
BENCH ?= engine
bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks.$(BENCH) $(ARGS)

# Needs uv. Pins that still fit are kept; ARGS=--upgrade moves them all. One version of each package serves every
# platform, so the markers are dropped.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --fork-strategy fewest --python-version $(PYTHON_VERSION) \
		--no-annotate --custom-compile-command "make constraints" --quiet --output-file constraints.txt $(ARGS)
	perl -pi -e 's/ ;.*//' constraints.txt

clean:
	rm -rf $(VENV) .mypy_cache .pytest_cache .ruff_cache .hypothesis .import_linter_cache build dist

$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is needed. Install it, or give its path: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into $(VENV), which takes a minute the first time"
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt --editable ".[$*]"
	@touch $@
