BIN := $(CURDIR)/.venv/bin
# DVC's stages call `python`, which has to be the environment's.
RUN := PATH="$(BIN):$$PATH"
# uv finds or downloads the interpreter named in .python-version. Without uv on the PATH, python3 installs it in .uv.
UV ?= $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test lint pytest install upgrade

demo: install
	$(RUN) doan demo-data
	$(RUN) dvc repro
	$(RUN) dvc metrics show

test: install
	$(MAKE) -j2 lint pytest

lint: install
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) lint-imports --no-cache
	$(RUN) mypy

pytest: install
	$(RUN) OMP_NUM_THREADS=1 pytest -n 2 --dist worksteal

install: .venv/installed

upgrade: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --all-extras --no-annotate --custom-compile-command "make upgrade" \
		--output-file constraints.txt pyproject.toml

.venv/installed: pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode -c constraints.txt -e ".[pipeline,dev]"
	touch $@

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/python -m pip install --quiet uv
