// Direct products that reach D through a block on the stack.
#include <algorithm>
#include <array>
#include <bit>

#include "cpu/direct/choice.hpp"
#include "cpu/direct/drivers.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// `Parts` is 2 for complex numbers.
template <class Real, int Parts, bool HasRealScalars>
void add_stage_as(const DirectProblem& problem, const DirectOperands& operands, const std::byte* stage,
                  std::int64_t rows, std::int64_t columns, Triangle triangle) {
  using Number = Vector<Real, Parts * sizeof(Real)>;
  const auto times = [](Real real, Real imaginary, Number value) -> Number {
    if constexpr (!HasRealScalars) {
      if (imaginary != 0) return real * value + Number{-imaginary, imaginary} * exchange_neighbours(value);
    }
    return real * value;
  };
  const auto alpha = static_cast<Real>(operands.alpha);
  const auto beta = static_cast<Real>(operands.beta);
  const auto alpha_imaginary = static_cast<Real>(problem.alpha_imaginary);
  const auto beta_imaginary = static_cast<Real>(problem.beta_imaginary);
  const std::int64_t c_step = problem.c.column;
  const std::int64_t d_step = problem.d.column;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto [first, end] = written_columns(triangle, row, row, {0, columns});
    const DirectOperands own = operands.at(problem, row, first);
    const std::byte* c = own.c;
    std::byte* d = own.d;
    const auto* const products = stage + row * columns * std::int64_t{sizeof(Number)};
    std::int64_t column = first;
    if (constexpr std::int64_t size = sizeof(Number); HasRealScalars && c_step == size && d_step == size) {
      using Lanes = Vector<Real, 16>;
      const std::int64_t bytes = (end - first) * size / 16 * 16;
      const std::byte* const terms = products + first * size;
      if (c == nullptr) {
#pragma GCC unroll 4
        for (std::int64_t at = 0; at != bytes; at += 16) store(d + at, alpha * load<Lanes>(terms + at));
      } else {
#pragma GCC unroll 4
        for (std::int64_t at = 0; at != bytes; at += 16)
          store(d + at, alpha * load<Lanes>(terms + at) + beta * load<Lanes>(c + at));
        c += bytes;
      }
      d += bytes;
      column += bytes / size;
    }
    for (; column < end; ++column, d += d_step) {
      Number value = times(alpha, alpha_imaginary, load<Number>(products + column * std::int64_t{sizeof(Number)}));
      if (c != nullptr) value += times(beta, beta_imaginary, load<Number>(std::exchange(c, c + c_step)));
      store(d, value);
    }
  }
}

/// add_stage() for one run of real numbers. It is an update of rank one, whose kernel has the widest vectors.
void add_run(const DirectProblem& problem, const DirectOperands& operands, const std::byte* stage,
             std::int64_t length) {
  const auto narrow_alpha = static_cast<float>(operands.alpha);
  const bool is_single = problem.kernels->element_bytes == sizeof narrow_alpha;
  DirectProblem update = copy_of(problem);
  update.m = update.k = 1;
  update.n = length;
  problem.kernels->low_rank[1](&update, is_single ? static_cast<const void*>(&narrow_alpha) : &operands.alpha, stage,
                               operands.c, operands.d, 1, operands.beta);
}

/// add_stage() for a C and a D with contiguous columns. Across those, each element would be in a cache line of its own.
[[gnu::noinline]] void add_stage_by_columns(const DirectProblem& problem, const DirectOperands& operands,
                                            const std::byte* stage) {
  alignas(64) std::array<std::byte, stage_bytes> turned;
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t column_bytes = problem.m * bytes;
  if (operands.c == nullptr && operands.alpha == 1 && problem.alpha_imaginary == 0) {
    problem.kernels->transpose({operands.d, problem.d.column, stage, problem.n * bytes, problem.m, problem.n});
    return;
  }
  problem.kernels->transpose({turned.data(), column_bytes, stage, problem.n * bytes, problem.m, problem.n});
  const bool is_one_run = problem.c.column == column_bytes && problem.d.column == column_bytes;
  if (is_one_run && !problem.kernels->is_complex && problem.m * problem.n >= lanes_of(*problem.kernels)) {
    add_run(problem, operands, turned.data(), problem.m * problem.n);
    return;
  }
  add_stage(copy_of(problem, true), operands.swapped(), turned.data(), is_one_run ? 1 : problem.n,
            is_one_run ? problem.m * problem.n : problem.m, Triangle::none);
}

/// A smaller one is computed as a whole square.
bool is_large_triangle(const DirectProblem& problem, Triangle triangle) {
  return triangle != Triangle::none && problem.n > max_staged_triangle;
}

void multiply_through_stage(const DirectProblem& given, const DirectOperands& operands, std::int64_t chunk,
                            Triangle triangle) {
  alignas(64) std::array<std::byte, stage_bytes> stage;
  DirectProblem block = copy_of(given);
  const DirectKernels& kernels = *block.kernels;
  DirectProblem inner = copy_of(block);
  inner.c = inner.d = {block.n * kernels.element_bytes, kernels.element_bytes, 0};
  inner.alpha_imaginary = 0;
  for (std::int64_t step = 0; step < block.k; step += chunk) {
    inner.k = std::min(chunk, block.k - step);
    DirectOperands own = operands.at(block, 0, 0, step);
    const DirectOperands staged{own.a, own.b, nullptr, stage.data(), 1, 0};
    if (is_large_triangle(inner, triangle)) {
      multiply_triangle(inner, staged, triangle);
    } else {
      call(choose_unstaged(inner), inner, staged);
    }
    if (step != 0) add_to_d(block, own);
    if (triangle == Triangle::none && block.m > 1 && block.c.row == kernels.element_bytes &&
        block.d.row == kernels.element_bytes) {
      add_stage_by_columns(block, own, stage.data());
    } else {
      add_stage(block, own, stage.data(), block.m, block.n, triangle);
    }
  }
}

}  // namespace

void add_stage(const DirectProblem& problem, const DirectOperands& operands, const std::byte* stage, std::int64_t rows,
               std::int64_t columns, Triangle triangle) {
  const DirectKernels& kernels = *problem.kernels;
  const bool is_single = kernels.element_bytes == (kernels.is_complex ? 8 : 4);
  const bool has_real_scalars = problem.alpha_imaginary == 0 && problem.beta_imaginary == 0;
  const auto add = !kernels.is_complex ? (is_single ? add_stage_as<float, 1, true> : add_stage_as<double, 1, true>)
                   : has_real_scalars  ? (is_single ? add_stage_as<float, 2, true> : add_stage_as<double, 2, true>)
                                       : (is_single ? add_stage_as<float, 2, false> : add_stage_as<double, 2, false>);
  add(problem, operands, stage, rows, columns, triangle);
}

void multiply_staged_row(const DirectProblem& problem, const DirectOperands& operands) {
  alignas(64) std::array<std::byte, stage_bytes> stage;
  DirectProblem inner = copy_of(problem);
  inner.c = inner.d = {0, problem.kernels->element_bytes, 0};
  inner.alpha_imaginary = inner.beta_imaginary = 0;
  const DirectFunction tile = problem.k <= max_chain ? single_tile(problem) : nullptr;
  const std::int64_t depth = tile != nullptr ? problem.k : DirectKernels::max_low_rank;
  for (std::int64_t step = 0; step < problem.k; step += depth) {
    inner.k = std::min(depth, problem.k - step);
    const DirectOperands own = operands.at(problem, 0, 0, step);
    call(tile != nullptr ? tile : problem.kernels->low_rank[inner.k], inner,
         {own.a, own.b, step == 0 ? nullptr : stage.data(), stage.data(), 1, 1});
  }
  add_stage(problem, operands, stage.data(), 1, problem.n, Triangle::none);
}

void multiply_staged(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle) {
  const std::int64_t capacity =
      stage_bytes >> std::countr_zero(static_cast<std::uint64_t>(problem.kernels->element_bytes));
  const bool fits = problem.m * problem.n <= capacity;
  const std::int64_t rows =
      fits ? problem.m : EvenCut(problem.m, std::max<std::int64_t>(capacity / problem.n, 24)).size;
  const std::int64_t columns = rows * problem.n <= capacity ? problem.n : capacity / rows / 16 * 16;
  const std::int64_t chunk = is_large_triangle(problem, triangle) ? max_triangle_chunk / 4 : chunk_depth(problem);
  DirectProblem block = copy_of(problem);
  block.count = 1;
  // No chunk could tell how large the inputs are.
  block.fetch = input_fetch(problem);
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix) {
    for (std::int64_t column = 0; column < problem.n; column += columns) {
      block.n = std::min(columns, problem.n - column);
      for (std::int64_t row = 0; row < problem.m; row += rows) {
        block.m = std::min(rows, problem.m - row);
        multiply_through_stage(block, operands.of_matrix(problem, matrix).at(problem, row, column), chunk, triangle);
      }
    }
  }
}

}  // namespace gemmsmith::detail::cpu
