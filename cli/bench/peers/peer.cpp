#include "cli/bench/peers/peer.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace gemmsmith::cli {
namespace {

/// `down` is the stride along the `rows` of the matrix as the BLAS multiplies it, and `across` that along its columns.
std::optional<BlasProblem::Input> input_of(Layout layout, bool is_swapped, std::int64_t rows, std::int64_t columns) {
  const std::int64_t down = is_swapped ? layout.column_stride : layout.row_stride;
  const std::int64_t across = is_swapped ? layout.row_stride : layout.column_stride;
  if (down == 1 && across >= rows && !layout.conjugate) return {{'N', across, layout.batch_strides[0], layout.type}};
  if (across == 1 && down >= columns)
    return {{layout.conjugate ? 'C' : 'T', down, layout.batch_strides[0], layout.type}};
  return {};
}

}  // namespace

bool has_no_formula(const Problem& problem) {
  return problem.epilogue == Epilogue{} && problem.b.packing == 0 && problem.a_quantization == Quantization{} &&
         problem.b_quantization == Quantization{} && problem.d_quantization == Quantization{};
}

std::optional<BlasProblem> BlasProblem::of(const Problem& problem) {
  const bool is_swapped = problem.d.column_stride == 1 && problem.d.row_stride >= problem.n;
  const std::int64_t m = is_swapped ? problem.n : problem.m;
  const std::int64_t n = is_swapped ? problem.m : problem.n;
  const auto first = input_of(is_swapped ? problem.b : problem.a, is_swapped, m, problem.k);
  const auto second = input_of(is_swapped ? problem.a : problem.b, is_swapped, problem.k, n);
  const auto result = input_of(problem.d, is_swapped, m, n);
  if (!first || !second || !result || result->operation != 'N' || problem.c || problem.d_triangle != Triangle::none ||
      problem.batch[0] != problem.batch.count() || problem.grouping != Grouping::none || problem.a_stored_rows)
    return {};
  const auto [least, most] =
      std::minmax({m, n, problem.k, problem.batch[0], first->leading, second->leading, result->leading});
  if (least < 1 || most > std::numeric_limits<int>::max()) return {};
  return {{is_swapped, m, n, problem.k, problem.batch[0], *first, *second, *result}};
}

}  // namespace gemmsmith::cli
