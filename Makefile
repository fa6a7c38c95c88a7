VERSION := $(shell cat .python-version)
BIN := .venv/bin
VENV := .venv/pyvenv.cfg
INSTALLED := .venv/.installed

# Those of the commands $(1) that run the right Python.
suitable = $(foreach python,$(1),$(if $(findstring Python $(VERSION).,$(shell $(python) -V 2>&1)),$(python)))
PYTHON ?= python$(VERSION) python3
NO_PYTHON = Python $(VERSION) is needed, the newest that Ray has a build for. Get it from python.org \
  or with `uv python install $(VERSION)`, and put python$(VERSION) on PATH or pass PYTHON=/path/to/it

.PHONY: demo test lint install gpu-check

# Trains on Platform, scores the policy and draws it, in a new folder under runs/.
demo: $(INSTALLED)
	@run=runs/demo-$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/python tuned_examples/platform_nodeq.py --out $$run && \
	$(BIN)/nodeq plot $$run

# Many tests wait for other processes, so three workers fill two cores. The slowest files come first.
# Bytecode is written once, as each of those processes might otherwise compile the source again.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q rllib_nodeq envs
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

# Trains, saves, resumes and exports every kind of model on this machine's GPU.
gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu checks remote

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

# A .venv of another Python counts as out of date, and is replaced.
ifeq ($(call suitable,$(BIN)/python),)
.PHONY: $(VENV)
endif
$(VENV):
	rm -rf .venv
	$(or $(firstword $(call suitable,$(PYTHON))),$(error $(NO_PYTHON))) -m venv .venv

$(INSTALLED): $(VENV) pyproject.toml constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The MP-DQN peer of the benchmarks needs NumPy 1, whose last Python is 3.12.
.venv-xuance: benchmarks/learning/xuance-requirements.txt
	python3.12 -m venv $@
	$@/bin/pip install --quiet --requirement $<
	$@/bin/pip install --quiet --no-deps xuance==1.4.4
