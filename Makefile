# The two commands of the README. Each installs what it needs first. CMake alone builds the library.
export PATH := $(CURDIR)/build/venv/bin:$(PATH)
MAKEFLAGS += --no-print-directory
JOBS ?= $(shell nproc)

# Tests take a sample of the GPU kernels, which moves whenever the library does.
export GEMMSMITH_TEST_SALT ?= $(shell git rev-parse HEAD:src 2> /dev/null)

.PHONY: demo test check test-gpu test-programs lint clean

demo:
	scripts/setup demo
	cmake -S . -B build $(CMAKE_OPTIONS)
	cmake --build build --parallel $(JOBS) --target gemmsmith_command gemmsmith_blas
	scripts/with-nvrtc scripts/demo

test-programs:
	scripts/setup test
	cmake -S . -B build -DGEMMSMITH_BUILD_TESTS=ON $(CMAKE_OPTIONS)
	cmake --build build --parallel $(JOBS)

test: test-programs
	scripts/with-nvrtc ctest --test-dir build --parallel $(JOBS) --output-on-failure

# What takes seconds: the CPU, planning, the files and the command.
check: test-programs
	scripts/with-nvrtc ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error \
	  --exclude-regex 'Nvrtc|[Oo]pencl|Xe|cuda|oclgrind|sanitizer|LargeOperands|^(python|package|docs|blas|instruction_sets)$$'

test-gpu: test-programs
	scripts/with-nvrtc scripts/test-gpu

lint:
	scripts/setup lint
	cmake -S . -B build -DGEMMSMITH_BUILD_TESTS=ON $(CMAKE_OPTIONS)
	cmake --build build --parallel $(JOBS) --target write_kernel_variants
	scripts/lint

clean:
	rm -rf build
