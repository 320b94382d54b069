# The first of these on PATH that is Python 3.11 or newer.
PYTHON ?= $(shell for p in python3 python3.15 python3.14 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
DEMO_STEPS ?= 1000

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml setup.py
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test,dev,pose]'
	touch $@

# --resume picks up an interrupted demo, and skips the training of a finished one.
demo: install
	for arm in continuum status_quo invariant; do \
		$(BIN)/continuum-mlx train --arm $$arm --steps $(DEMO_STEPS) --batch-size 16 \
			--out runs/demo-$$arm --resume || exit; \
	done
	$(BIN)/continuum-mlx eval runs/demo-continuum runs/demo-status_quo runs/demo-invariant \
		--fps 2 4 8 12 24 --episodes 100 --plot runs/demo.png
	test -d runs/demo-data || $(BIN)/python examples/make_recordings.py runs/demo-data
	$(BIN)/continuum-mlx train --data runs/demo-data/train.csv --steps $(DEMO_STEPS) \
		--out runs/demo-timeline --resume
	cd runs/demo-data && ../../$(BIN)/continuum-mlx predict ../demo-timeline recordings/new.csv \
		--plot ../ethogram.png
	@echo "The ethogram is in runs/ethogram.png"

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
