PYTHON ?= python3
BIN := .venv/bin
CPP := $(wildcard qa_jax/ops/cpu/*.h qa_jax/ops/cpu/*.cc)

.PHONY: demo test test-clang lint install install-gpu

demo: install
	$(BIN)/python train.py --config configs/demo.py
	$(BIN)/python eval.py --checkpoint runs/demo --out runs/demo/scores

test: install
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal $(ARGS)

# In a copy of the package, so that the installed kernels stay as they are.
test-clang: install
	rm -rf .venv/clang && mkdir .venv/clang && cp -R qa_jax tests pyproject.toml .venv/clang
	cd .venv/clang && CXX=clang++ ../bin/python -c \
	  'import jax; from qa_jax.ops.cpu.building import build; build(jax.ffi.include_dir())'
	cd .venv/clang && ../bin/python -m pytest -q -n 2 -m "slow or not slow" tests/ops/test_cpu_kernels.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/clang-tidy --quiet $(filter %.cc,$(CPP)) -- -std=c++17 -Wall -Wextra \
	  -isystem "$$($(BIN)/python -c 'import jax; print(jax.ffi.include_dir())')"

install: .venv/installed

install-gpu: install
	$(BIN)/uv pip install --python $(BIN)/python -r requirements.txt

# uv resolves these dependencies in seconds, where pip takes many minutes.
.venv/installed: pyproject.toml $(CPP)
	@echo "Installing into .venv, and building the CPU kernels. This takes a minute or so."
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --reinstall-package qa-jax -e ".[dev]"
	touch $@
