PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := baselines papers methods ablation outlook visits stalls vmd_speed diagnosis_speed latency idle soak kills scale retrain files commands fleet

.PHONY: install demo page test lint figures bench

install: .venv/.plain

demo: .venv/.plain
	@state=$$(mktemp -d) && trap 'rm -rf "$$state"' EXIT && $(BIN)/daqmon run --simulate --operations 8 --state-dir "$$state"

page: .venv/.plain
	$(BIN)/daqmon demo

test: .venv/.test
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(PYTEST_OPTIONS)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

figures: .venv/.plain
	$(BIN)/python -m benchmarks.figures

bench: .venv/.bench
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Each stamp is named after the extra that it installs.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.$(subst [plain],,[$*])'
	@touch $@
