PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo install test test-slow test-faults test-models lint gpu-check

demo: .venv/installed  ## Real BERT on the shipped sample
	$(BIN)/lc-ray demo

install: .venv/installed

# Two processes share the cores, so idle threads must sleep and not spin.
test: .venv/installed-dev  ## Needs no network and no GPU
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadgroup

test-slow: .venv/installed-dev  ## The benchmarks, the wheel, and lost workers on Ray Train
	$(BIN)/pytest -m slow

# In a network and a mount table of its own, where the nodes can reach nothing and a disk can be filled.
test-faults: .venv/installed-dev  ## Jobs and faults on a cluster of several nodes; needs Linux
	unshare --map-root-user --net --mount sh -c 'ip link set lo up && exec $(BIN)/pytest -m faults $(ARGS)'

test-models: .venv/installed-dev  ## Downloads five pretrained models, about 2.5 GB
	$(BIN)/pytest -m models

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# VECTORS=RUN times Ward on a run's vectors instead of synthetic ones; CORPUS=FILE is text split at spaces.
SIZES ?= 200000,1000000,5000000
gpu-check: .venv/installed-dev  ## Check the GPU paths against the CPU's answers, then time them
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU')"
	$(BIN)/pytest tests/test_ward*.py tests/test_kmeans*.py tests/test_backends.py tests/test_extraction.py tests/test_tagger.py \
		tests/test_classifier.py tests/test_bcn.py tests/test_pov.py
	$(BIN)/lc-ray bench cluster --device cuda --sizes $(SIZES) --backends torch,faiss,cuml $(VECTORS:%=--vectors %)
	$(BIN)/lc-ray bench extract --device cuda --sizes 200000 $(CORPUS:%=% --pretokenized)
	$(BIN)/lc-ray bench classifier --device cuda --sizes 500000,5000000
	$(if $(VECTORS),$(BIN)/lc-ray bcn train $(VECTORS) && $(BIN)/lc-ray bench bcn $(VECTORS) --device cuda --sizes 2000000 $(CORPUS:%=% --pretokenized))

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
