// What the C++ examples in the documentation take as given. test_examples.py compiles each in a function after this.
#pragma once

#include <array>
#include <cstdint>
#include <gemmsmith/gemmsmith.hpp>
#include <span>

using namespace gemmsmith;

extern std::int64_t m, n, k;
extern const float *a, *b;
extern float* d;
extern const void *x, *w, *bias, *gate;
extern void* y;
extern void* stream;
extern Problem problem;
extern const Plan plan;
extern const Workspace scratch;

extern void *context, *device_id, *queue, *done, *a_buffer, *b_buffer, *d_buffer;
extern std::size_t a_offset;
extern std::span<void* const> events;
