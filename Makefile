# Paths stay relative, so that the project's folder may have a space in its name.
PROFILE ?= full
DEVICE ?= auto
NB ?=
TABLES ?=
# Two processes, since each more would add a gigabyte.
PYTEST := --quiet --numprocesses 2 --dist loadgroup

# PYTHON=... uses that interpreter as it is, and installs nothing.
ifeq ($(origin PYTHON),command line)
READY :=
else
PYTHON := .venv/bin/python
READY := .venv/ready
endif

export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
export JUPYTER_PREFER_ENV_PATH := 1

.PHONY: help reproduce test test-slow acceptance lab lint book benchmark

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z][a-z-]*:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

reproduce: $(READY)  ## Run the notebooks [PROFILE=full|quick] [DEVICE=auto|cpu|cuda] [NB=05]
	@"$(PYTHON)" -m companion.runner --profile "$(PROFILE)" --device "$(DEVICE)" --notebooks "$(NB)"

test: $(READY)  ## Run the quick tests, and nbval on every notebook in the quick profile
	OMP_NUM_THREADS=1 "$(PYTHON)" -m pytest tests notebooks -m "not slow" $(PYTEST) \
		--nbval --nbval-current-env

test-slow: $(READY)  ## Run the tests that `make test` leaves out, as they are slow
	OMP_NUM_THREADS=1 "$(PYTHON)" -m pytest tests -m slow $(PYTEST)

acceptance: book  ## Test the book and JupyterLab in browsers, and the lines for a hosted notebook
	"$(PYTHON)" -m pytest tests/acceptance --quiet

lab: $(READY)  ## Open the notebooks in JupyterLab
	PYTHONSTARTUP="$(CURDIR)/companion/startup.py" \
		"$(PYTHON)" -m jupyterlab notebooks/00_overview.ipynb --ServerApp.root_dir=.

lint: $(READY)  ## Run ruff and mypy
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check .
	"$(PYTHON)" -m mypy

book: $(READY)  ## Build the HTML book in build/book, from the committed outputs
	"$(PYTHON)" -m sphinx -q -W --keep-going -E -c docs -d build/doctrees . build/book
	@echo "Open build/book/index.html"

benchmark: $(READY)  ## Measure speed and accuracy, into docs/measurements.md [DEVICE=auto|cpu|cuda] [TABLES=speed]
	@"$(PYTHON)" -m benchmarks --device "$(DEVICE)" $(TABLES)

.venv/ready: pyproject.toml constraints.txt
	@python3 -c 'import sys; sys.version_info >= (3, 11) or sys.exit("python3 must be Python 3.11 or newer.")'
	python3 -m venv .venv
	@.venv/bin/python -m pip install --quiet --no-deps --only-binary torch \
		--constraint constraints.txt torch || { echo "$$NO_TORCH" >&2; exit 1; }
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

define NO_TORCH
Set-up could not fetch the pinned PyTorch. Unless the network failed, there is none for this system:
it serves Python 3.11 to 3.14, on Linux and on macOS 14 or newer with Apple silicon.
Delete .venv, and make python3 one of those. Or use any environment with PyTorch 2.4 or newer:
    python -m pip install --editable '.[dev]'
    make reproduce PYTHON=python
endef
export NO_TORCH
