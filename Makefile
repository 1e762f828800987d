# The two commands of the README. Each installs what it needs first. CMake alone builds the library.
export PATH := $(CURDIR)/build/venv/bin:$(PATH)
MAKEFLAGS += --no-print-directory
JOBS ?= $(shell nproc)

.PHONY: demo test lint clean

demo:
	scripts/setup demo
	cmake -S . -B build $(CMAKE_OPTIONS)
	cmake --build build --parallel $(JOBS) --target gemmsmith_command gemmsmith_blas
	scripts/with-nvrtc scripts/demo

test:
	scripts/setup test
	cmake -S . -B build -DGEMMSMITH_BUILD_TESTS=ON $(CMAKE_OPTIONS)
	cmake --build build --parallel $(JOBS)
	scripts/with-nvrtc ctest --test-dir build --parallel $(JOBS) --output-on-failure

lint:
	scripts/setup lint
	cmake -S . -B build -DGEMMSMITH_BUILD_TESTS=ON $(CMAKE_OPTIONS)
	cmake --build build --parallel $(JOBS) --target write_kernel_variants
	scripts/lint

clean:
	rm -rf build
