PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup
EXTRAS := dev,gym,lbf,rware,jaxmarl,mamujoco,atari,minatar,sisl,butterfly,classic,onnx,tables,minari,vaults,video,tune,wandb,ray

.PHONY: run test pytest test-slow bytecode lint format reference lock

run: $(VENV)/.installed
	$(BIN)/marl-run train qmix_spread

# The linters run beside the tests, which leave a core idle while TensorFlow and Ray start.
test: $(VENV)/.installed-dev $(VENV)/.kernels
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: bytecode $(VENV)/.kernels
	$(PYTEST)

test-slow: bytecode
	$(PYTEST) -m slow

# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the packages again.
bytecode: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q marl envs

lint: $(VENV)/.installed-dev $(VENV)/.kernels
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix --select I
	$(BIN)/ruff format

reference: $(VENV)/.installed
	$(BIN)/python docs/make_reference.py

# Needs uv. Pins every package for all supported Pythons and platforms.
lock:
	uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--output-file requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || \
		{ echo "marl-run needs Python 3.11 to 3.13. Name one, as in: make run PYTHON=python3.12"; exit 2; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing into $(VENV). TensorFlow is large, so the first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) --editable '.[$(EXTRAS)]'
	@touch $@

# The C kernels, with warnings as errors. An install compiles them too, but lets warnings pass.
$(VENV)/.kernels: marl/kernels/native/build.py $(wildcard marl/kernels/native/c/*) | $(VENV)/.installed-dev
	@command -v $(firstword $(CC)) >/dev/null || $(INSTALL) ziglang
	$(BIN)/python marl/kernels/native/build.py
	@touch $@
