PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test api constraints

demo: .venv/installed
	$(BIN)/pfsa sample H -n 100000 | $(BIN)/pfsa learn -

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -n auto --dist worksteal

api: .venv/installed
	$(BIN)/python docs/generate_api.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt \
		--build-constraint constraints.txt --editable ".[dev]"
	touch $@

# Pin the latest compatible release of each dependency, build tools included.
constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]" hatchling editables
	echo "# The versions that make and CI install. Regenerate with: make constraints" > constraints.txt
	$(BIN)/pip freeze --exclude-editable >> constraints.txt
