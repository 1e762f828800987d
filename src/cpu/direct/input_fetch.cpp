// Chooses what tiles of outer products fetch ahead of a large input.
#include <algorithm>

#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// An input of more bytes than this comes from main memory.
constexpr std::int64_t max_last_level_bytes = std::int64_t{12} << 20;

/// Tiles read more of B at a time than of A, so the hardware keeps up with more of its streams. A single row would not
/// repay the fetching, and the more rows there are, the longer a wait they hide.
bool waits_for_streams_of_b(const DirectProblem& problem) {
  const std::int64_t parts = problem.kernels->is_complex ? 2 : 1;
  const std::int64_t cached = problem.m * parts <= 16 ? max_cached_bytes : parts * max_near_bytes / 2;
  return problem.k > 12 && problem.m > 1 && problem.m <= max_streaming_rows &&
         is_many_streams(problem, problem.n, problem.b.column, cached) &&
         !are_streams_crowded(problem.b.row, problem.k);
}

/// Fetching slows the tiles, so a few streams, or crowded ones, repay it only from far away.
bool waits_for_streams_of_a(const DirectProblem& problem) {
  const std::int64_t cached = problem.k <= 16                                    ? max_near_bytes
                              : are_streams_crowded(problem.a.column, problem.k) ? max_near_bytes / 2
                                                                                 : max_cached_bytes;
  return is_many_streams(problem, problem.m, problem.a.row, cached);
}

/// The hardware does not see one stream in the short rows that a tile reads side by side.
bool waits_for_rows_of_a(const DirectProblem& problem) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const bool is_dense = problem.a.column == bytes && problem.a.row < 2 * problem.k * bytes;
  return is_dense && problem.k <= max_chain && problem.n * bytes >= 16 && problem.n <= 32 &&
         problem.m * problem.a.row > max_near_bytes;
}

/// With a few steps of k in each page, tiles cross those in an order that the hardware does not foresee.
bool has_short_steps(const DirectProblem& problem, std::int64_t extent, std::int64_t stride) {
  const std::int64_t bytes = extent * stride;
  return stride == problem.kernels->element_bytes && bytes > 256 && bytes <= 2048 && problem.k * bytes > 3 << 20;
}

}  // namespace

InputFetch choose_input_fetch(const DirectProblem& problem) {
  if (waits_for_streams_of_b(problem)) {
    // Shallow blocks would pass over D again, which only a much larger B repays.
    const bool is_from_memory =
        problem.k > 2 * problem.m && is_many_streams(problem, problem.n, problem.b.column, max_last_level_bytes);
    return is_from_memory ? InputFetch::from_memory : InputFetch::further_along;
  }
  if (waits_for_streams_of_a(problem)) return InputFetch::further_along;
  if (waits_for_rows_of_a(problem)) return InputFetch::next_rows;
  const bool are_steps_short =
      has_short_steps(problem, problem.n, problem.b.column) || has_short_steps(problem, problem.m, problem.a.row);
  return are_steps_short ? InputFetch::next_block : InputFetch::none;
}

}  // namespace gemmsmith::detail::cpu
