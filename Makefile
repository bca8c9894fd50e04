PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PEERS := .venv/peers
OLDEST := .venv/oldest

DEMO_DATA := runs/demo-data
DATA ?= $(DEMO_DATA)
# The user's folder reaches the shell as a variable, so that any name stays a name.
export DATA OUT

.PHONY: install demo test test-slow test-oldest test-gpu lint bench bench-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[onnx,vvc,dev]'
	touch $@

$(DEMO_DATA): | $(INSTALLED)
	$(BIN)/python -m vcm_lightning.datasets.synthetic $@.partial
	mv $@.partial $@

demo: $(INSTALLED) $(filter $(DEMO_DATA),$(DATA))
	@$(BIN)/vcm study shrink --network cnn3 --max_drop 2 \
		--data "$$DATA" --out "$${OUT:-runs/shrink-$$(basename "$$DATA")}" 2>&1

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: $(INSTALLED)
	VCM_SLOW=1 $(BIN)/pytest -q -n 2 --dist loadfile

# In an environment of its own, with the lowest version of each dependency that we claim.
test-oldest:
	$(PYTHON) -m venv $(OLDEST)
	grep -oE '"[a-z-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/"//; s/\[.*\]//; s/>=/==/' > $(OLDEST)/lowest.txt
	$(OLDEST)/bin/pip install --quiet --constraint $(OLDEST)/lowest.txt --editable '.[onnx,vvc,dev]'
	$(OLDEST)/bin/pytest -q -n 2 --dist loadfile

test-gpu: $(INSTALLED)
	$(BIN)/pytest -q -m gpu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The benchmark runs without a peer that cannot be installed, and says so.
$(PEERS): $(INSTALLED)
	-$(BIN)/pip install --quiet --editable '.[bench]' && touch $@

bench: $(PEERS)
	@$(BIN)/python -m tests.benchmarks.run $(BENCH)

bench-gpu: test-gpu
	@$(BIN)/python -m tests.benchmarks.run --gpu --jobs sweep fit memory $(BENCH)
