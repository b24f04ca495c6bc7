# Each target does its own set-up: missing Debian packages, the virtual environment in .venv, and the build.
#
#   make train      trains a small model; ARGS="--text book.txt" passes flags to `pullback train`
#   make install    builds the package and installs it into .venv
#   make test       runs the C++ tests, the Python tests and the conformance cases
#   make lint       checks format, types and the direction of includes, and runs clang-tidy
#   make format     rewrites the sources in the project's format
#   make sanitize   runs the C++ tests under AddressSanitizer and UBSan
#   make races      builds with Clang, without warnings, and runs the tests that start threads under ThreadSanitizer
#   make arm        cross-builds for aarch64, and runs the C++ tests and a short training run under QEMU
#   make wheel      builds a wheel with its libraries inside into dist/, and tries it in a new environment
#   make subproject builds the library again inside a separate project, by FetchContent, and runs that
#   make cluster    runs jobs of up to 64 ranks in network namespaces, and one under Slurm; it needs root
#   make gguf       checks exported files with llama.cpp, which it installs from conda-forge with micromamba
#   make clean      removes the builds and .venv

# Make would otherwise try to build the folder `gemm` from `gemm.cpp`.
MAKEFLAGS += --no-builtin-rules

PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --disable-pip-version-check

# Folders are listed too, so that deleting a file counts as a change.
sources = $(shell find $(wildcard $(1)) -name __pycache__ -prune -o -print)
PACKAGE_SOURCES := $(call sources,CMakeLists.txt pyproject.toml LICENSE README.md apps bindings cmake docs python src)
CXX_FILES := $(filter %.h %.cpp,$(call sources,apps bindings examples src tests))

# Tests neither depend on nor fill the user's own cache of kernels.
test sanitize races arm: export PULLBACK_CACHE_DIR = $(CURDIR)/build/cache

.PHONY: train install test lint format sanitize races arm wheel subproject cluster gguf clean
.NOTPARALLEL:

train: install
	$(BIN)/pullback train $(ARGS)

install: .venv/installed

test: .venv/installed-with-tests .venv/test-requirements
	ctest --test-dir build --output-on-failure --no-tests=error --label-exclude rebuilds
	$(BIN)/python -m pytest -q
	CONFORMANCE_EXPECT=pullback $(BIN)/python -m pullback run -m pytest -q tests/conformance
	for job in 2/direct 3/direct 4/direct 3/mpi 4/mpi; do \
		PULLBACK_COLLECTIVES=$${job#*/} timeout 600 $(BIN)/python -m pullback run --nproc-per-node $${job%/*} \
			-m pytest -qx -p no:cacheprovider \
			tests/conformance/dtensor tests/conformance/pipelining tests/conformance/ranks || exit; \
	done

lint: .venv/installed-with-tests .venv/lint-requirements | packages-lint
	$(BIN)/python tools/check_includes.py src
	$(BIN)/python tools/check_imports.py python/pullback
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python tools/tidy.py build

format: .venv/lint-requirements | packages-lint
	@clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff format

sanitize: | packages-build packages-test
	cmake -S . -B build-sanitize -G Ninja -DPULLBACK_TESTS=ON -DPULLBACK_SANITIZE=address,undefined
	cmake --build build-sanitize
	ctest --test-dir build-sanitize --output-on-failure --no-tests=error

races: | packages-build packages-test packages-clang
	cmake -S . -B build-races -G Ninja -DPULLBACK_TESTS=ON -DPULLBACK_SANITIZE=thread -DCMAKE_CXX_COMPILER=clang++-19 \
		-DCMAKE_COMPILE_WARNING_AS_ERROR=ON
	cmake --build build-races
	build-races/tests/library_tests --gtest_filter='*.Threads*'

# One test starts its own program anew, which a process under qemu-user cannot do.
arm: export GTEST_FILTER = -Parallel.ForkedChildStartsItsOwnTeamAndKeepsOutOfOpenMps
arm: build-arm/sysroot | packages-build packages-cross
	cmake -S . -B build-arm -G Ninja -DPULLBACK_TESTS=ON -DPULLBACK_INSTALL=OFF --toolchain cmake/Aarch64.cmake \
		-DCMAKE_SYSROOT=$(CURDIR)/$<
	cmake --build build-arm
	ctest --test-dir build-arm --output-on-failure --no-tests=error
	qemu-aarch64 -L $< build-arm/apps/pullback train --steps 10 --batch 2 --compile --out build-arm/run --overwrite

build-arm/sysroot: tools/debian-packages.txt
	tools/make-arm64-sysroot $@

wheel: .venv/build-requirements .venv/wheel-requirements | packages-build
	rm -rf dist
	$(BIN)/python -m pip wheel --no-build-isolation --no-deps . --config-settings build-dir=build --wheel-dir dist/plain
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --wheel-dir dist dist/plain/*.whl
	tools/check-wheel dist/*.whl

subproject: .venv/installed-with-tests
	ctest --test-dir build --output-on-failure --no-tests=error --label-regex rebuilds

cluster: .venv/installed-with-tests .venv/test-requirements | packages-cluster
	$(BIN)/python -m pytest -q -rP tests/cluster/test_*.py

gguf: .venv/installed-with-tests .venv/test-requirements
	test -d .venv/llama.cpp || micromamba create --yes --prefix .venv/llama.cpp --channel conda-forge 'llama.cpp=*=cpu*'
	PATH="$$PATH:$(CURDIR)/.venv/llama.cpp/bin" $(BIN)/python -m pytest -q tests/apps/test_gguf.py

clean:
	rm -rf .venv build build-sanitize build-races build-arm dist

# Both installs use the one build folder, so the second compiles only what the first left out.
install_package = $(PIP_INSTALL) --verbose --no-build-isolation --no-deps . \
	--config-settings build-dir=build --config-settings cmake.define.PULLBACK_TESTS=$(1)

.venv/installed: .venv/build-requirements $(PACKAGE_SOURCES) | packages-build
	$(call install_package,OFF)
	@rm -f .venv/installed-with-tests
	@touch $@

.venv/installed-with-tests: .venv/build-requirements $(PACKAGE_SOURCES) $(CXX_FILES) $(wildcard */CMakeLists.txt) \
		| packages-build packages-test
	$(call install_package,ON)
	@touch .venv/installed $@

.venv/%-requirements: pyproject.toml | $(BIN)/pip
	$(BIN)/python tools/requirements.py $* > $@.txt
	$(PIP_INSTALL) --quiet --requirement $@.txt
	@mv $@.txt $@

$(BIN)/pip: | packages-build
	$(PYTHON) -m venv .venv

.PHONY: packages-build packages-test packages-lint packages-clang packages-cross packages-cluster
packages-build packages-test packages-lint packages-clang packages-cross packages-cluster:
	@tools/install-debian-packages $(@:packages-%=%)
