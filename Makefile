PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python scripts/supported.py && $(BIN)/python scripts/install.py

.PHONY: train test lint docs wheel-check lowest-check gpu box2d

# make train ARGS="seed=3"
train: .venv/installed
	$(BIN)/python train.py --config configs/lunar.yaml $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The pages link to the README and the examples, so the site is built from a copy that has those too.
docs: .venv/installed-dev
	@rm -rf build/manual && mkdir -p build/manual
	@cp -R README.md CHANGELOG.md LICENSE docs benchmarks configs examples policies build/manual
	$(BIN)/zensical build --clean --strict
	@echo "To read it: $(BIN)/zensical serve"

wheel-check: .venv/installed-dev
	$(BIN)/python .ci/check_wheel.py

# A short job on the lowest versions that pyproject.toml allows. It needs Python 3.11.
lowest-check: | .venv-lowest/bin/pip
	.venv-lowest/bin/python .ci/check_lowest.py

# PyTorch's GPU build in place of its CPU build. Later installs keep it.
gpu: | $(BIN)/pip
	@$(INSTALL) --gpu
	@touch .venv/installed

# Tries again to compile Box2D.
box2d: .venv/installed
	@$(INSTALL) --only-box2d

# pip marks a finished environment. One that failed halfway has a python, perhaps another one.
$(BIN)/pip .venv-lowest/bin/pip: %/bin/pip:
	@$(PYTHON) scripts/supported.py
	@rm -f $*/bin/python*
	@$(PYTHON) -m venv $* || { echo "$(PYTHON) could not create $*. On Debian or Ubuntu:" \
		"sudo apt install $(notdir $(PYTHON))-venv. Then run make again." >&2; exit 1; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@$(INSTALL)
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@$(INSTALL) --extras dev
	@touch $@ .venv/installed
