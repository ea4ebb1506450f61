# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# `make dev` builds this instruction set alone; by default, the best that this CPU runs.
ISA ?= $(shell grep -qs avx512vl /proc/cpuinfo && echo avx512 || (grep -qs avx2 /proc/cpuinfo && echo avx2) || echo baseline)
CPP = $(shell find cpp bench -name '*.cpp' -o -name '*.hpp')

export PATH := $(BIN):$(PATH)
export PYTHONPATH := $(CURDIR)/python

.PHONY: demo test quick lint format docs bench wheel sanitize build dev compile isa clean

demo: build $(VENV)/.demo
	$(BIN)/python examples/quickstart.py

test: build $(VENV)/.test
	$(BIN)/python -m pytest -n auto --dist loadfile $(ARGS)

# The kernels against their references, the stored files and the layers, on one instruction set.
QUICK = tests/test_layers.py tests/test_public_names.py tests/stored/test_stored.py \
	$(addprefix tests/linear/test_,gram.py accuracy.py solve.py inference.py grouped.py) \
	tests/factorization/test_kernels.py tests/tune/test_study.py
quick: dev $(VENV)/.test
	$(BIN)/python -m pytest -n auto --dist loadfile $(QUICK) $(ARGS)

lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

docs: $(VENV)/.docs $(VENV)/.lint
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: build $(VENV)/.bench $(VENV)/.libmf $(VENV)/.adelie
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench $(ARGS)

wheel: $(VENV)/.wheel
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/twine check --strict dist/*
	[ "$$(uname)" != Linux ] || $(BIN)/auditwheel show dist/*.whl
	scripts/try_install.sh $(BIN)/python "$(CURDIR)"/dist/*.whl

sanitize: $(VENV)/.test
	VENV=$(VENV) scripts/sanitize.sh address
	VENV=$(VENV) scripts/sanitize.sh thread

build:
	@$(MAKE) --no-print-directory compile BUILD=build/all

dev:
	@$(MAKE) --no-print-directory compile BUILD=build/native CMAKE_ARGS="-DFASTLS_ISAS=$(ISA) -DFASTLS_UNITY=OFF"

# An incremental build in $(BUILD), which puts its modules beside the Python sources in $(PREFIX).
PREFIX = python
compile: $(VENV)/.build
	@$(BIN)/cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DFASTLS_WERROR=$(if $(CI),ON,OFF) -DPython_EXECUTABLE=$(BIN)/python \
		-DCMAKE_PREFIX_PATH="$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))');$$($(BIN)/python -m pybind11 --cmakedir)" \
		$(CMAKE_ARGS) >/dev/null
	@$(BIN)/cmake --build $(BUILD) --parallel $$(getconf _NPROCESSORS_ONLN) -- -k 0
	@rm -rf $(addprefix $(PREFIX)/fastls/_native/,baseline avx2 avx512)
	@$(BIN)/cmake --install $(BUILD) --prefix $(PREFIX) >/dev/null

isa:
	@echo $(ISA)

clean:
	rm -rf build dist $(addprefix python/fastls/_native/,baseline avx2 avx512 *.so)

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	@touch $@

# LIBMF's plain build is several times slower, and no fair peer. These flags need x86 and OpenMP.
LIBMF_FLAGS := -O3 -march=native -DUSEAVX -DUSEOMP -fopenmp
$(VENV)/.libmf: | $(VENV)/.pip
	CFLAGS="$(LIBMF_FLAGS)" CXXFLAGS="$(LIBMF_FLAGS)" LDFLAGS=-fopenmp $(BIN)/python -m pip install --quiet \
		--no-cache-dir --no-binary libmf --no-deps --force-reinstall libmf==0.9.2
	@touch $@

# adelie asks for NumPy 1, which would hold back every other package, and it works with NumPy 2.
$(VENV)/.adelie: | $(VENV)/.pip
	$(BIN)/python -m pip install --quiet --no-deps adelie==1.1.52
	@touch $@

# One stamp for each dependency group, each with the package's own requirements.
$(VENV)/.%: pyproject.toml | $(VENV)/.pip
	@$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["dependencies"], sep="\n")' >$@.txt
	$(BIN)/python -m pip install --quiet --group $* -r $@.txt
	@touch $@
