PYTHON ?= python3
BIN := .venv/bin
PINS := requirements/pins.txt
INSTALLED := .venv/installed
DEMO := results/demo

# The tests start many commands, each of which would otherwise compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

# glibc would give each large array's pages back, and the next would wait for new ones.
TESTING := OMP_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456

# A new environment, which takes from .venv whatever it does not have itself.
define overlay
$(BIN)/python -m venv --clear --without-pip $(1)
echo "import site; site.addsitedir('$$(echo $(CURDIR)/.venv/lib/*/site-packages)')" \
	> $$(echo $(1)/lib/*/site-packages)/underneath.pth
endef

.PHONY: install install-vllm demo test test-fast test-lowest lint pins

install: $(INSTALLED)

# torch comes first and with its own dependencies, which differ from one platform to the next.
# The rest is installed exactly as pinned, because pip would hold HELM to its own older pins.
$(INSTALLED): $(PINS) pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or later is needed. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint $(PINS) torch
	$(BIN)/python -m pip install --quiet --no-deps --requirement $(PINS)
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# vLLM wants other versions of a few packages, so it gets an environment that lies over .venv.
install-vllm: .venv-vllm/installed

.venv-vllm/installed: requirements/vllm.txt | $(INSTALLED)
	$(call overlay,.venv-vllm)
	.venv-vllm/bin/python -m pip install --quiet --no-deps --ignore-installed --requirement $<
	touch $@

demo: $(INSTALLED)
	$(BIN)/safetyrepro compare demo --out $(DEMO) --model SmolLM2-135M
	$(BIN)/safetyrepro report $(DEMO) --out $(DEMO)/report.html
	$(BIN)/safetyrepro audit demo-audit

# Two test processes with one thread each: torch's threads spin when they outnumber the cores.
test: $(INSTALLED) install-vllm
	$(TESTING) $(BIN)/pytest --numprocesses 2 --dist loadgroup $(PYTEST_ARGS)

# The tests that need no torch, harness, browser or install, and are not marked slow.
test-fast: $(INSTALLED)
	$(TESTING) $(BIN)/pytest --fast --numprocesses 2 --dist loadgroup $(PYTEST_ARGS)

# Needs uv. The fast tests, on the lowest version of each package that the base install allows.
test-lowest: $(INSTALLED)
	$(call overlay,.venv-lowest)
	uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable . \
		$$(grep ^pytest== $(PINS))
	$(TESTING) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv-lowest/bin/pytest -p xdist.plugin \
		--fast --numprocesses 2 --dist loadgroup $(PYTEST_ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. It leaves out what only one platform's torch needs.
pins:
	uv pip compile pyproject.toml --all-extras --override requirements/overrides.txt \
		--universal --python-version 3.11 --no-header --no-annotate --quiet > $(PINS).new
	grep -vE "^(nvidia-|cuda-|triton=)|'never'" $(PINS).new > $(PINS)
	rm $(PINS).new
