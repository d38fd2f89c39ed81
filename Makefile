PYTHON ?= python3
EXAMPLE := model_comparison.ipynb

# Without a working uv, pip puts one in a folder of its own.
OWN_UV := $(if $(shell uv --version 2>/dev/null),,.uv/bin/uv)
UV := $(or $(OWN_UV),uv)
# Targets depend on `install`, as each sync takes seconds to check the bytecode of every package.
RUN := $(UV) run --no-sync
ALLOW_ROOT := $(if $(filter 0,$(shell id -u)),--allow-root)

.PHONY: lab test test-quick bench lint lint-python lint-sidebar format protocol docs dist install

lab: install  ## Open JupyterLab on an example. LAB_ARGS takes more options.
	$(RUN) jupyter lab $(ALLOW_ROOT) --ServerApp.root_dir=examples \
		--LabApp.default_url=/lab/tree/$(EXAMPLE) $(LAB_ARGS)

test: install  ## Run the test suite. TEST_ARGS takes more options.
	@# They start thousands of processes, each of which would compile the source where Python may not write bytecode.
	$(RUN) python -m compileall -q kale_ext
	$(RUN) pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal $(TEST_ARGS)

test-quick:  ## Run the tests that are not marked slow, in under two minutes.
	$(MAKE) --no-print-directory test TEST_ARGS="-m 'not slow' $(TEST_ARGS)"

bench: install  ## Measure speed beside jupyter execute and Kale. BENCH_ARGS takes more options.
	$(RUN) python -m benchmarks $(BENCH_ARGS)

lint: install labextension/node_modules  ## Check style, types and the layout of the packages.
	$(MAKE) --jobs=2 --no-print-directory lint-python lint-sidebar

lint-python:
	$(UV) lock --check
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-logo

lint-sidebar:
	npm --prefix labextension run check

format: install labextension/node_modules  ## Format the Python and TypeScript sources.
	$(RUN) ruff check --fix-only .
	$(RUN) ruff format .
	npm --prefix labextension run format

protocol: | $(OWN_UV)  ## Write the sidebar's types again after a change to the RPC methods.
	$(UV) run --frozen --all-extras python labextension/write_protocol.py

docs: | $(OWN_UV)  ## Write the generated parts of docs/reference again after a change to the interface.
	$(UV) run --frozen --all-extras python docs/generate.py

dist: | $(OWN_UV)  ## Build the sdist and the wheel in dist/.
	$(UV) build

install: | $(OWN_UV)  ## Set up .venv, and build the sidebar if its sources changed.
	$(UV) sync --frozen --all-extras --inexact

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

labextension/node_modules: labextension/package-lock.json
	npm --prefix labextension ci --no-audit --no-fund --prefer-offline
	touch $@
