// Building blocks for CPU code that has its own loops and threads. All but set_executor() run on the calling thread.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "gemmsmith/export.h"
#include "gemmsmith/layout.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::cpu {

/// y += alpha * x, for floats of 16 bits or more, for integers of 8 or more, which wrap, and for booleans, where it is
/// y or (alpha and x). `x` and `y` point to the first elements, and the increments may be negative or zero.
GEMMSMITH_API void axpy(DType type, std::int64_t count, Scalar alpha, const void* x, std::int64_t x_increment, void* y,
                        std::int64_t y_increment);
/// y = x, for any type of 8 bits or more.
GEMMSMITH_API void copy(DType type, std::int64_t count, const void* x, std::int64_t x_increment, void* y,
                        std::int64_t y_increment);

/// Of the layouts, only the types, the two strides and `conjugate` count.
struct BlockProduct {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Layout a{};
  Layout b{};
  Layout c{};
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  Triangle c_triangle = Triangle::none;  ///< Unless none, the rest of a square C is neither read nor written.
};

/// C = alpha * (the sum of a[i] * b[i]) + beta * C, with no planning, so it is cheap enough for an inner loop. Sums are
/// kept in f32 or better until all are added. Integers need a C of s32 or s64, and wrap. C must not overlap A or B,
/// which is not checked.
GEMMSMITH_API void batch_reduce(const BlockProduct& product, std::span<const void* const> a,
                                std::span<const void* const> b, void* c);

/// Whether batch_reduce() is faster on this CPU when a B of this type went through pack(). It takes either form.
GEMMSMITH_API bool needs_pack(DType type);

/// Converts a row-major k x n matrix, and interleaves as many of its rows as fill 4 bytes, padding the last with zeros:
/// with v such rows, element (i, j) lands at (i / v * to_leading + j) * v + i % v. Returns the layout for
/// BlockProduct::b.
GEMMSMITH_API Layout pack(std::int64_t k, std::int64_t n, DType from_type, const void* from, std::int64_t from_leading,
                          DType to_type, void* to, std::int64_t to_leading);

/// Frees what products keep for the calling thread. The next one takes it again.
GEMMSMITH_API void release();

/// Calls `work(i)` once for each i below `count`, on any threads and in any order, and returns when all calls have.
using Executor = std::function<void(int count, const std::function<void(int)>& work)>;

/// Runs products on the caller's threads in place of the library's. An empty function restores those.
GEMMSMITH_API void set_executor(Executor executor);

}  // namespace gemmsmith::cpu
