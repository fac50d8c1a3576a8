PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Runs a command in namespaces of its own, where it can make hosts that reach nothing else, and fill a disk.
ISOLATED := tests/isolated

# Two processes share the cores, so idle threads must sleep and not spin.
PYTEST_ON_TWO := OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadgroup

.PHONY: demo install test test-slow test-faults test-nodes bcn-on-nodes test-models lint docs check-images gpu-check pack

demo: .venv/installed  ## Real BERT on the shipped sample
	$(BIN)/lc-ray demo

install: .venv/installed

test: .venv/installed-dev  ## Needs no network and no GPU
	$(PYTEST_ON_TWO)

test-slow: .venv/installed-dev  ## The tests that take too long for `make test`. They need no network either
	$(PYTEST_ON_TWO) -m slow --durations 10 --timeout 900

test-faults: .venv/installed-dev  ## Jobs and faults on several hosts, and under Slurm; needs Linux
	$(ISOLATED) $(BIN)/pytest -m faults $(ARGS)

test-nodes: .venv/installed-dev  ## The part of those that CI runs: a BCN that loses a node and then its driver
	$(ISOLATED) $(BIN)/pytest -m faults tests/engine/test_nodes.py

bcn-on-nodes: .venv/installed-dev  ## The same at any size, with figures. ARGS=--help says how
	$(ISOLATED) $(BIN)/python tests/bcn_on_nodes.py $(ARGS)

test-models: .venv/installed-dev  ## Downloads pretrained models, about 2.6 GB. CI runs one of 90 MB
	$(BIN)/pytest -m models $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev  ## Build the manual into build/site. A broken link fails it. `.venv/bin/mkdocs serve` shows it
	$(BIN)/mkdocs build --strict

check-images:  ## Resolve both Docker images, install the CPU one and run a job from it. Needs PyPI, and no Docker
	$(PYTHON) docker/check.py

# It installs nothing: it uses .venv if `make install` has made one, and otherwise $(PYTHON) as it is.
# Optional: SIZES=200000,1000000 VECTORS=RUN or a .npy file, CORPUS=text split at spaces, MODEL=NAME, ARGS=--help
gpu-check:  ## Check the GPU paths against the CPU's answers, time them, and write gpu-check.json
	$(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) -m lc_ray.bench.gpu $(if $(SIZES),--sizes '$(SIZES)') \
		$(if $(VECTORS),--vectors '$(VECTORS)') $(if $(CORPUS),--corpus '$(CORPUS)') $(if $(MODEL),--model '$(MODEL)') $(ARGS)

# NEWS is the held-out part of the One Billion Word Benchmark, a sentence a line.
pack: .venv/installed  ## Rebuild the shipped pack from NEWS=FILE and the labels in packs/bert-news.csv
	$(BIN)/python packs/bert_news.py '$(NEWS)' runs/bert-news
	$(BIN)/lc-ray bcn pack runs/bert-news/run --config packs/bert-news.yaml -o lc_ray/data/bert-news.lcpack

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
