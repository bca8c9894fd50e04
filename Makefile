VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed-$(VERSION)
PEERS := .venv/peers
IS_OURS := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null
NO_PYTHON := Python $(VERSION) is needed: install it from python.org or with `uv python install \
	$(VERSION)`, or name yours with PYTHON=PATH

DEMO_DATA := runs/demo-data
DATA ?= $(DEMO_DATA)
# The user's folder reaches the shell as a variable, so that any name stays a name.
export DATA OUT
# Compiling every installed module takes minutes, so each is compiled when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-gpu lint bench bench-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(BIN)/python $(IS_OURS) || $(PYTHON) $(IS_OURS) || { echo '$(NO_PYTHON)' >&2; exit 1; }
	@$(BIN)/python $(IS_OURS) || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[onnx,transformers,vvc,dev]'
	$(BIN)/python -c 'import vcm_lightning.studies.engine.runner, vcm_lightning.deploy.export'
	touch $@

$(DEMO_DATA): | $(INSTALLED)
	$(BIN)/python -m vcm_lightning.datasets.synthetic $@.partial
	mv $@.partial $@

# The advice needs no anchor, which would take as long as all the rest.
demo: $(INSTALLED) $(filter $(DEMO_DATA),$(DATA))
	@$(BIN)/vcm study shrink --network cnn3 --procedures '[shrink,higher]' \
		--data "$$DATA" --out "$${OUT:-runs/shrink-$$(basename "$$DATA")}" 2>&1

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: $(INSTALLED)
	VCM_SLOW=1 $(BIN)/pytest -q -n 2 --dist loadfile

test-gpu: $(INSTALLED)
	$(BIN)/pytest -q -m gpu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

# The benchmark runs without a peer that cannot be installed, and says so.
$(PEERS): $(INSTALLED)
	-$(BIN)/pip install --quiet --editable '.[bench]' && touch $@

bench: $(PEERS)
	@$(BIN)/python -m tests.benchmarks.run $(BENCH)

# The most telling part comes first. `make bench-gpu-fit` runs one alone.
bench-gpu: $(addprefix bench-gpu-,sweep fit studies detr memory) test-gpu

bench-gpu-%: $(INSTALLED)
	@$(BIN)/python -m tests.benchmarks.run --gpu --repeats 1 --jobs $* $(BENCH)
