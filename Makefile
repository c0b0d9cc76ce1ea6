PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
GET := $(BIN)/python -m tools.get
export PIP_NO_CACHE_DIR := 1
# Many container images set this. Each command that a test starts would then compile the program anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test-fast test test-lowest test-long test-deploy test-all campaign bench dist lint generate pin clean

demo: $(VENV)/.runtime
	$(GET) nats-server
	exec $(BIN)/nats-balance demo --nats-server .tools/bin/nats-server $(ARGS)

# No NATS server: under a minute.
test-fast: $(VENV)/.dev
	$(GET) --optional promtool
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow and not lengthy" tests/unit tests/shipped $(ARGS)

# Tests on real servers mostly wait, so there are more workers than cores.
test: $(VENV)/.dev
	$(GET) nats-server
	$(GET) --optional nats-server-2.9 nats-server-2.10 prometheus promtool
	$(BIN)/pytest -n 6 --dist worksteal -m "not lengthy" tests/cluster tests/unit tests/shipped $(ARGS)

# The fast tests, with each dependency at the lowest version that is allowed.
test-lowest: $(VENV)/.dev
	rm -rf .tools/lowest
	$(BIN)/python -m tools.lowest | $(BIN)/pip install --quiet --no-compile --target .tools/lowest -r /dev/stdin
	PYTHONPATH=$(CURDIR)/.tools/lowest $(MAKE) test-fast

# Tests that need a core run apart, or they would starve those that wait, and each other.
# pytest exits 5 when ARGS picks no test of a part. The timer's test waits for 20 minutes, so others run meanwhile.
test-long: TIMER_TEST = tests/long/test_unattended.py
test-long: $(VENV)/.dev
	$(GET) nats-server
	$(GET) --optional nats-server-2.10 nats-server-2.11 nats-server-2.12
	$(BIN)/pytest -n 6 --dist worksteal -m lengthy tests/cluster tests/unit $(ARGS) || [ $$? = 5 ]
	$(BIN)/pytest -n 2 --dist worksteal -m hungry tests/long $(ARGS) || [ $$? = 5 ]
	($(BIN)/pytest -n 2 $(TIMER_TEST) $(ARGS) || [ $$? = 5 ]) & timer=$$!; \
	$(BIN)/pytest -n 6 --dist worksteal -m "not hungry" tests/long --ignore $(TIMER_TEST) $(ARGS) || [ $$? = 5 ]; \
	rest=$$?; wait $$timer && exit $$rest

# Alerts end to end, the chart on an API server, the image, the container backend, and restarts.
# The alerts mostly wait, so the rest runs meanwhile.
test-deploy: RESTART_TESTS = tests/deploy/test_guard.py tests/deploy/test_upgrade.py
test-deploy: $(VENV)/.dev
	$(GET) nats-server
	$(GET) --optional prometheus promtool alertmanager amtool helm kubectl kube-apiserver etcd docker-compose actionlint
	$(GET) --optional nats-server-2.10 kube-controller-manager kube-scheduler
	$(BIN)/pytest -n 4 --dist load --maxschedchunk 1 tests/deploy/test_chain.py $(ARGS) & chain=$$!; \
	$(BIN)/pytest tests/deploy $(addprefix --ignore=,tests/deploy/test_chain.py $(RESTART_TESTS)) $(ARGS); rest=$$?; \
	wait $$chain && exit $$rest
	$(BIN)/pytest -n 3 --dist load --maxschedchunk 1 $(RESTART_TESTS) $(ARGS)

# One after the other, also with -j: each tier keeps two cores busy.
test-all:
	$(MAKE) test-lowest
	$(MAKE) test
	$(MAKE) test-long
	$(MAKE) test-deploy

campaign: $(VENV)/.dev
	$(GET) nats-server nats-server-2.10
	$(GET) --optional nats-server-2.11 nats-server-2.12
	$(BIN)/python -m tests.campaign $(ARGS)

bench: $(VENV)/.runtime
	$(GET) nats-server
	$(BIN)/python -m bench $(ARGS)

dist: $(VENV)/.runtime
	$(GET) helm
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist .
	.tools/bin/helm package --destination dist helm/nats-balance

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
