PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
GET := $(BIN)/python -m tools.get
export PIP_NO_CACHE_DIR := 1

.PHONY: demo test test-deploy bench lint generate pin clean

demo: $(VENV)/.runtime
	$(GET) nats-server
	exec $(BIN)/nats-balance demo --nats-server .tools/bin/nats-server $(ARGS)

test: $(VENV)/.dev
	$(GET) nats-server
	$(GET) --optional nats-server-2.9 nats-server-2.10 prometheus promtool
	$(BIN)/pytest -n 3 --dist loadgroup --ignore tests/deploy $(ARGS)

# Alerts end to end, the chart on an API server, the image and the container backend.
test-deploy: $(VENV)/.dev
	$(GET) nats-server
	$(GET) --optional prometheus promtool alertmanager amtool helm kubectl kube-apiserver etcd docker-compose
	$(BIN)/pytest tests/deploy $(ARGS)

bench: $(VENV)/.runtime
	$(GET) nats-server
	$(BIN)/python -m bench $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# Rewrites the committed files that are made from the code.
generate: $(VENV)/.dev
	$(BIN)/python -m tools.generate
	$(BIN)/python -m tools.dashboards

# Needs uv. The pins carry hashes and no index address.
PIN := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header
pin:
	$(PIN) pyproject.toml -o requirements/runtime.txt
	$(PIN) requirements/build.in -o requirements/build.txt
	$(PIN) pyproject.toml --extra dev -c requirements/runtime.txt -c requirements/build.txt -o requirements/dev.txt

clean:
	rm -rf $(VENV) .tools

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: requirements/runtime.txt requirements/build.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --require-hashes -r requirements/runtime.txt -r requirements/build.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

$(VENV)/.dev: requirements/dev.txt $(VENV)/.runtime
	$(BIN)/pip install --quiet --require-hashes -r requirements/dev.txt
	touch $@
