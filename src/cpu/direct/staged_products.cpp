// Direct products that reach D through a block on the stack.
#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <cstring>

#include "cpu/direct/choice.hpp"
#include "cpu/direct/drivers.hpp"
#include "cpu/scaling.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::int64_t stage_bytes = std::int64_t{16} << 10;

/// `stage` holds A * B in tight rows. A triangle's block is all of D.
template <class Number>
void add_stage(const DirectProblem& block, const DirectOperands& operands, const std::byte* stage, Triangle triangle) {
  const auto read = [](const std::byte* place) {
    Number number;
    std::memcpy(&number, place, sizeof number);
    return number;
  };
  const auto alpha = scalar_as<Number>({operands.alpha, block.alpha_imaginary});
  const auto beta = scalar_as<Number>({operands.beta, block.beta_imaginary});
  const ByteStrides c_strides = block.c;
  const ByteStrides d_strides = block.d;
  const std::byte* const c = operands.c;
  std::byte* const d = operands.d;
  for (std::int64_t row = 0; row < block.m; ++row, stage += block.n * std::int64_t{sizeof(Number)}) {
    const auto [first, end] = written_columns(triangle, row, row, {0, block.n});
    for (std::int64_t column = first; column < end; ++column) {
      Number value = scaled(alpha, read(stage + column * std::int64_t{sizeof(Number)}));
      if (c != nullptr) value += scaled(beta, read(c + row * c_strides.row + column * c_strides.column));
      std::memcpy(d + row * d_strides.row + column * d_strides.column, &value, sizeof value);
    }
  }
}

void multiply_through_stage(const DirectProblem& given, const DirectOperands& operands, std::int64_t chunk,
                            Triangle triangle) {
  alignas(64) std::array<std::byte, stage_bytes> stage;
  DirectProblem block = copy_of(given);
  const DirectKernels& kernels = *block.kernels;
  const auto add = kernels.is_complex
                       ? (kernels.element_bytes == 8 ? add_stage<std::complex<float>> : add_stage<std::complex<double>>)
                       : (kernels.element_bytes == 4 ? add_stage<float> : add_stage<double>);
  DirectProblem inner = copy_of(block);
  inner.c = inner.d = {block.n * kernels.element_bytes, kernels.element_bytes, 0};
  inner.alpha_imaginary = 0;
  for (std::int64_t step = 0; step < block.k; step += chunk) {
    inner.k = std::min(chunk, block.k - step);
    DirectOperands own = operands.at(block, 0, 0, step);
    call(choose_unstaged(inner), inner, {own.a, own.b, nullptr, stage.data(), 1, 0});
    if (step != 0) add_to_d(block, own);
    add(block, own, stage.data(), triangle);
  }
}

}  // namespace

void multiply_staged(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle) {
  const std::int64_t capacity =
      stage_bytes >> std::countr_zero(static_cast<std::uint64_t>(problem.kernels->element_bytes));
  const bool fits = problem.m * problem.n <= capacity;
  const std::int64_t rows =
      fits ? problem.m : EvenCut(problem.m, std::max<std::int64_t>(capacity / problem.n, 24)).size;
  const std::int64_t columns = rows * problem.n <= capacity ? problem.n : capacity / rows / 16 * 16;
  const std::int64_t chunk = chunk_depth(problem);
  DirectProblem block = copy_of(problem);
  block.count = 1;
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
