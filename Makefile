# NETBANDITS_DATA may name a directory of public measurements; see docs/data.md.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(if $(shell command -v python$(PYTHON_VERSION)),python$(PYTHON_VERSION),python3)
CHECK_PYTHON = $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and \
	"$(PYTHON) is Python %d.%d, but 3.15 or later is required; run make PYTHON=/path/to/python3.15" \
	% sys.version_info[:2] or 0)'
# In a conda environment made from environment.yml, use its packages instead of .venv.
ifeq ($(notdir $(CONDA_PREFIX)),netbandits)
BIN := $(CONDA_PREFIX)/bin
READY :=
else
BIN := .venv/bin
READY := .venv/ready-$(PYTHON_VERSION)
endif
MEASURED := $(if $(NETBANDITS_DATA),-p measurements "$$NETBANDITS_DATA")

.PHONY: reproduce figures notebooks test lint wheel lab benchmark linkgym lock

reproduce: $(READY)  ## every figure at quick scale, into build/quick
	$(BIN)/netbandits reproduce $(MEASURED)

figures: $(READY)  ## paper scale; rewrites figures/, data/results/, the notebooks and the claims
	@# Claims are asserted on the stored results, so only once these have been replaced.
	PYTHONOPTIMIZE=1 $(BIN)/netbandits reproduce --scale paper $(MEASURED)
	$(BIN)/python tools/publish.py results
	$(MAKE) notebooks

notebooks: $(READY)  ## redraw the figures, the notebooks and the claims from the stored results
	$(BIN)/python tools/publish.py notebooks

test: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist loadfile --nbval --nbval-current-env tests notebooks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/check_size.py

wheel: $(READY)  ## install the wheel in an empty environment, and draw a figure with it
	$(BIN)/python tools/check_wheel.py

lab: $(READY)  ## rooted here, so that the notebooks' links to docs/ work
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/00_start_here.ipynb

benchmark: $(READY)
	$(BIN)/python benchmarks/compare.py
	$(BIN)/python benchmarks/wide.py

linkgym: build/linkgym/ready-$(PYTHON_VERSION)  ## the link adapter on an outside benchmark; rewrites its stored table
	build/linkgym/bin/python benchmarks/on_linkgym.py

# linkgym and Sionna declare h5py, which has no wheel for Python 3.15. Only linkgym's channel
# files import it, and the benchmark reads none, so their other dependencies are listed instead.
build/linkgym/ready-$(PYTHON_VERSION):
	@$(CHECK_PYTHON)
	$(PYTHON) -m venv --clear build/linkgym
	build/linkgym/bin/python -m pip install --quiet torch==2.16.0 importlib-resources --editable '.[gym]'
	build/linkgym/bin/python -m pip install --quiet --no-deps linkgym==0.4.0 sionna-no-rt==2.1.0
	touch $@

lock:  ## the latest release of each library; needs uv
	uv pip compile pyproject.toml --extra dev --universal --python-version $(PYTHON_VERSION) \
		--upgrade --no-header --no-annotate -o requirements.lock

# The marker's name has the version, so an environment made for an older Python is rebuilt.
.venv/ready-$(PYTHON_VERSION): requirements.lock pyproject.toml
	@$(CHECK_PYTHON)
	test -e $@ || $(PYTHON) -m venv --clear .venv
	.venv/bin/python -m pip install --quiet -r requirements.lock
	.venv/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
