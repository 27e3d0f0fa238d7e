# Every target sets up what it needs in a virtual environment. It takes Python 3.10 or later and GCC or Clang.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL_SOURCES := setup.py $(wildcard src_c/*.[ch] src_c/*/*.[ch] sepcore/_kernels/*.p[xy][dx] sepcore/_kernels/*/*.p[xy][dx])

.PHONY: survey test-windows test-firmware bench-firmware
.PHONY: demo test lint docs bench bench-fit bench-files test-torch test-matrix test-aarch64 test-s390x sanitize dist clean

demo: $(VENV)/built
	$(BIN)/sepcore demo

# The workers fill the cores, so BLAS's own threads would only get in their way.
test: $(VENV)/with-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --dist=worksteal

# PyTorch is several gigabytes, so `make test` leaves it out and skips the tests that need it.
test-torch: $(VENV)/with-test $(VENV)/with-torch
	$(BIN)/python -m pytest -k torch

# cython-lint looks for pycodestyle on the PATH.
lint: $(VENV)/with-test $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint sepcore
	$(BIN)/mypy

docs: $(VENV)/with-docs
	$(BIN)/mkdocs build --strict

# The race against loops compiled for one model comes first. DATA=FOLDER adds real tables.
bench: $(VENV)/with-bench
	PYTHONPATH=bench $(BIN)/python -m race network decide worst nearest soft mixtures calls tables threads $(if $(DATA),real --data "$(DATA)")
	$(BIN)/python -m pytest bench

# DATA=FOLDER adds real tables; the two scripts say which. ONLY="PART ..." runs some parts of the first,
# and ONLY=levels or ONLY="levels-PART ..." all or some of the second.
FIT_PARTS = $(filter-out levels%,$(ONLY))
LEVELS_PARTS = $(patsubst levels-%,%,$(filter levels-%,$(ONLY)))
bench_parts = $(BIN)/python bench/$(1).py $(if $(DATA),--data "$(DATA)") $(if $(2),--only $(2)) || status=1;
bench-fit: $(VENV)/with-bench
	status=0; \
	$(if $(if $(ONLY),$(FIT_PARTS),all),$(call bench_parts,fitting,$(FIT_PARTS))) \
	$(if $(filter levels%,$(or $(ONLY),levels)),$(call bench_parts,levels,$(LEVELS_PARTS))) \
	exit $$status

# SEED and DRAWS choose the problems, ONLY the families, and REPLAY single draws.
survey: $(VENV)/with-test
	PYTHONPATH=bench $(BIN)/python -m survey $(ONLY) --seed $(or $(SEED),0) --draws $(or $(DRAWS),200) \
	    $(if $(REPLAY),--replay $(REPLAY))

bench-files: $(VENV)/with-cli
	$(BIN)/python bench/files.py

sanitize: $(VENV)/with-test
	PYTHON=$(BIN)/python .ci/sanitize

# These two need cross compilers and a simulator. Without them, `make test` skips the firmware's tests.
test-firmware: $(VENV)/with-test
	.ci/firmware-tools
	$(BIN)/python -m pytest tests/export/test_export_firmware.py

bench-firmware: $(VENV)/with-bench
	.ci/firmware-tools
	$(BIN)/python bench/firmware.py $(if $(DATA),--data "$(DATA)")

# These two install Debian's cross compiler and Wine or qemu, and fetch the other system's Python with micromamba.
test-windows: | $(BIN)/python
	PYTHON=$(BIN)/python .ci/cross-suite windows

test-aarch64: | $(BIN)/python
	PYTHON=$(BIN)/python .ci/cross-suite aarch64

# It has the portable kernel set, and the other byte order.
test-s390x:
	.ci/cross-primitives s390x

test-matrix:
	.ci/matrix

dist: $(VENV)/with-test
	$(BIN)/python -m build

clean:
	rm -rf $(VENV) build dist site *.egg-info
	find sepcore -name "*.so" -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/tools: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "pip>=23" "setuptools>=70.1" "Cython>=3.1"
	touch $@

$(VENV)/built: pyproject.toml $(KERNEL_SOURCES) | $(VENV)/tools
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable .
	touch $@

# An install compiles only what has changed, and after the first that is nothing. In an isolated build, Cython's
# own declarations would be new each time, and so would everything that uses them.
$(VENV)/with-%: pyproject.toml $(KERNEL_SOURCES) | $(VENV)/tools
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[$*]"
	touch $@ $(VENV)/built
