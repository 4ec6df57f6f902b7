# Each target sets up what it needs in .venv.
# orjson has no build for Python 3.15 yet, so the version in .python-version is tried first.
PYTHON ?= $(shell for python in python$$(cat .python-version) python3; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
# With NUMBA_BOUNDSCHECK=1, the loops are compiled apart, with every index checked.
COMPILED := .venv/compiled$(NUMBA_BOUNDSCHECK)
# Tests that use Kafka mostly wait for it, so three run at once.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --durations 15

.PHONY: demo test test-thorough test-bounds lint setup lock

# SECONDS=N ends it by itself.
demo: $(COMPILED)
	@exec $(BIN)/betastream demo $(if $(SECONDS),--seconds $(SECONDS))

test: $(COMPILED) .venv/installed-dev
	$(PYTEST) -m 'not thorough'

test-thorough: $(COMPILED) .venv/installed-dev
	$(PYTEST)

test-bounds:
	NUMBA_BOUNDSCHECK=1 $(MAKE) test

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: $(COMPILED)

# After a change to the dependencies. It needs uv, and takes the latest releases.
lock:
	uv pip compile pyproject.toml --quiet --upgrade --extra dev --universal --python-version 3.14 \
		--no-header --no-annotate --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(if $(PYTHON),,$(error betastream needs Python 3.14 or later: install it, or name it with PYTHON=))
	@echo "Installing into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) --editable .
	@$(BIN)/python -m compileall -q stream
	@touch $@

$(COMPILED): .venv/installed
	@echo "Compiling the counting loops"
	@$(BIN)/python -c 'from betastream.worker.warm_up import warm_up; warm_up()'
	@touch $@

.venv/installed-dev: .venv/installed
	@echo "Installing the test tools"
	@$(INSTALL) --editable '.[dev]'
	@touch $@
