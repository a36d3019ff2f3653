# Each target works alone in a fresh clone: it sets up .venv with the versions in constraints.txt.

PYTHON ?= python3
TESTS ?= -n 3 --dist loadfile --no-loadscope-reorder
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint generate

demo: .venv/runtime-installed
	$(BIN)/pipeline demo

test: .venv/dev-installed
	$(BIN)/python -m tests.support.preloaded  # compiles the kernels once, not in each process
	$(BIN)/pytest $(TESTS)

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The dashboards, and the table of metrics in the docs.
generate: .venv/dev-installed
	$(BIN)/python -m deploy.generate

# Named after the version, so that an environment made by an older Python is replaced.
.venv/python-3.15:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15 or newer is needed. Name one: make PYTHON=python3.15 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv --clear .venv
	@touch $@

.venv/runtime-installed: pyproject.toml constraints.txt .venv/python-3.15
	@echo "Installing into .venv; this takes a minute, once."
	$(INSTALL) --no-compile -e .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt .venv/python-3.15
	@echo "Installing into .venv; this takes a minute or two, once."
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/runtime-installed
