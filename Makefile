PYTHON ?= python3
BENCHMARK ?= grid14-remedial
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# pip would write the bytecode on one core, and for the libraries' own tests too. A few of their files do not compile.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests/' src .venv/lib || true
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
apt = { $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -y -qq $(1); }
# Installs the package $(2), if the program $(1) is missing and this is Debian or a relative.
debian = @command -v $(1) > /dev/null || ! command -v apt-get > /dev/null || $(call apt,$(2))

.PHONY: run airfoil tyre-3d test lint docs test-lowest sandbox solver

run: .venv/.for-use
	$(BIN)/locum run $(BENCHMARK)

airfoil: .venv/.for-airfoil .openfoam/bin/simpleFoam
	micromamba run --prefix ./.openfoam $(BIN)/locum run airfoil

tyre-3d: .venv/.for-use
	$(call debian,ccx,calculix-ccx)
	$(BIN)/locum run tyre-3d

test: .venv/.for-development sandbox solver
	$(BIN)/pytest -q --numprocesses logical --maxprocesses 4 --dist loadfile

# Compiled beforehand, or each process of the tests would compile it.
solver: .venv/.for-development
	$(BIN)/python -c "import locum; locum.grid.read('case9').solve()"

lint: .venv/.for-development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.for-development
	$(BIN)/python docs/reference.py

test-lowest: .venv-lowest/lowest.txt sandbox
	.venv-lowest/bin/pytest -q

# `locum compete`, and so its tests, need bubblewrap.
sandbox:
	$(call debian,bwrap,bubblewrap)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.for-use: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch==2.13.0 --editable ".[torch,lightsim]"
	$(COMPILE)
	touch $@

# Gmsh's wheel needs these libraries, even with no screen.
.venv/.for-airfoil: .venv/.for-use
	$(INSTALL) --editable ".[airfoil]"
	@$(BIN)/python -c "import gmsh" 2> /dev/null || ! command -v apt-get > /dev/null \
		|| $(call apt,libglu1-mesa libgl1 libxcursor1 libxft2 libxinerama1 libgomp1)
	touch $@

.openfoam/bin/simpleFoam:
	@command -v micromamba > /dev/null || { echo "Install micromamba first: https://mamba.readthedocs.io" >&2; exit 1; }
	micromamba create --yes --prefix ./.openfoam --override-channels --channel conda-forge openfoam=2412

.venv/.for-development: .venv/.for-use
	$(INSTALL) --editable ".[dev]"
	$(COMPILE)
	touch $@

# Every lower bound in pyproject.toml, as an exact version.
.venv-lowest/lowest.txt: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	grep -oE '[A-Za-z0-9_-]+>=[0-9.]+' $< | sed 's/>=/==/' > $@.unfinished
	$(@D)/bin/python -m pip install --quiet --constraint $@.unfinished torch==2.13.0 --editable ".[dev]"
	mv $@.unfinished $@
