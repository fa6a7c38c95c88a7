PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint install

# Trains on Platform, scores the policy and draws it, in a new folder under runs/.
demo: $(INSTALLED)
	@run=runs/demo-$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/python tuned_examples/platform_nodeq.py --out $$run && \
	$(BIN)/nodeq plot $$run

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# The MP-DQN peer of the benchmarks needs an older NumPy, so it has an environment of its own.
.venv-xuance: benchmarks/learning/xuance-requirements.txt
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --requirement $<
	$@/bin/pip install --quiet --no-deps xuance==1.4.4
