PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
LOCAL_TESTS := --ignore tests/cluster --ignore tests/hosts
# Tests run many processes on few cores, where OpenMP's usual spinning starves the one it awaits.
PYTEST := env GOMP_SPINCOUNT=10000 $(BIN)/pytest

.PHONY: setup demo test test-cluster test-slow test-sandbox test-hosts lint bench bench-gpu reference

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,az,depth,detection,heic,lpips,onnx,segmentation,video]'
	touch $@

demo: setup
	$(BIN)/raydehaze run demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) $(LOCAL_TESTS) -m "not slow"

# Needs `minio`, PostgreSQL and `ip` on the PATH.
test-cluster: test-slow test-sandbox test-hosts

test-slow: setup
	$(PYTEST) $(LOCAL_TESTS) -m slow

test-sandbox: setup
	$(PYTEST) tests/cluster

# The hosts' network and processes lie in namespaces of their own.
test-hosts: setup
	unshare --map-root-user --net --pid --fork --mount-proc \
		sh -c 'ip link set lo up && $(PYTEST) tests/hosts; exit $$?'

# ARGS=--help lists the parts and the options. Some parts need `minio` on the PATH.
bench: setup
	PYTHONPATH=infra:tests/hosts:$$PYTHONPATH $(BIN)/python -m benchmarks $(ARGS)

# With the interpreter as it is, so that a bare GPU host needs no Ray or MLflow.
bench-gpu:
	python3 -m benchmarks gpu gpu_training $(ARGS)

reference: setup
	$(BIN)/python -m raydehaze.cli.reference > docs/config-keys.md
