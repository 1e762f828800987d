#include "cpu/direct/choice.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace gemmsmith::detail::cpu {
namespace {

using Driver = void(const DirectProblem&, const DirectOperands&);

template <Driver* Drive, bool Swaps = false>
void as_function(const void* given, const void* a, const void* b, const void* c, void* d, double alpha, double beta) {
  const auto& problem = *static_cast<const DirectProblem*>(given);
  const DirectOperands operands{static_cast<const std::byte*>(a),
                                static_cast<const std::byte*>(b),
                                static_cast<const std::byte*>(c),
                                static_cast<std::byte*>(d),
                                alpha,
                                beta};
  if constexpr (Swaps) {
    Drive(copy_of(problem, true), operands.swapped());
  } else {
    Drive(problem, operands);
  }
}

void multiply_all_staged(const DirectProblem& problem, const DirectOperands& operands) {
  multiply_staged(problem, operands);
}

constexpr double impossible = std::numeric_limits<double>::infinity();

/// For a B whose rows are not contiguous. Each of these narrow tiles reads all of A, whose columns are `a_step` apart.
bool joins_columns_of_b(const DirectKernels& kernels, std::int64_t m, std::int64_t k, std::int64_t a_step) {
  return m <= DirectKernels::max_joining_rows && kernels.joining != nullptr && k <= max_chain &&
         !crowds_l1(a_step, k, 6);
}

/// An input as rows along k: A, or the transpose of B.
struct InputShape {
  std::int64_t rows;
  std::int64_t stride;  ///< In bytes, between them.
  std::int64_t step;    ///< In bytes, along k.
  bool is_contiguous_along_k;
  bool is_contiguous_across;
};

/// Cycles for one matrix, on a core that retires two vector multiply-adds and two loads in each.
class DirectCosts {
 public:
  explicit DirectCosts(const DirectProblem& problem)
      : kernels_(*problem.kernels),
        k_(problem.k),
        parts_(kernels_.is_complex ? 2 : 1),
        a_{problem.m, problem.a.row, problem.a.column, problem.a.column == kernels_.element_bytes,
           problem.m == 1 || problem.a.row == kernels_.element_bytes},
        b_{problem.n, problem.b.column, problem.b.row, problem.b.row == kernels_.element_bytes,
           has_contiguous_b_rows(problem)} {}

  [[nodiscard]] double outer_products(bool is_swapped) const {
    const InputShape& left = is_swapped ? b_ : a_;
    const InputShape& right = is_swapped ? a_ : b_;
    const auto vectors = static_cast<double>(vectors_for(kernels_, right.rows));
    const auto rows = static_cast<double>(left.rows);
    const bool has_two_chains =
        rows * vectors * parts_ <= DirectKernels::max_waiting_accumulators && k_ >= DirectKernels::min_two_chains;
    const double latency = has_two_chains ? 2 : 4;
    const double step = std::max({rows * vectors * parts_ / 2, (rows * parts_ + vectors) / 2, latency});
    // A long column of tiles with one vector, or less, is limited by the count of its instructions.
    const double slowdown = left.rows <= 64 || vectors > 1 ? 1 : right.rows < lanes_of(kernels_) ? 1.8 : 1.3;
    const double gathering = right.is_contiguous_across ? 0
                             : joins_columns_of_b(kernels_, left.rows, k_, left.step)
                                 ? static_cast<double>(k_) * vectors
                                 : copying(right);
    // Tiles cannot fetch such rows ahead for one block of k among several.
    const double waiting = left.is_contiguous_along_k && k_ > max_chain && is_far(left) ? 1.5 : 1;
    return static_cast<double>(k_) * step * slowdown * waiting + rows * vectors + gathering;
  }

  [[nodiscard]] double dot_products(bool is_swapped) const {
    constexpr std::int64_t max_copied_rows = 16;
    const InputShape& left = is_swapped ? b_ : a_;
    const InputShape& right = is_swapped ? a_ : b_;
    // The fewer rows go down the tiles, unless only the tiles' width takes them in one pass.
    const auto fits_across = [&](const InputShape& input) {
      return input.rows > kernels_.dot_rows && input.rows <= kernels_.dot_columns;
    };
    const bool takes_left = left.is_contiguous_along_k
                                ? left.rows <= right.rows || (fits_across(right) && !is_far(left))
                                : left.rows <= max_copied_rows;
    if (k_ < lanes_of(kernels_) || !right.is_contiguous_along_k || !takes_left) return impossible;
    const double vectors = static_cast<double>(vectors_for(kernels_, k_)) * (left.rows == 1      ? 0.7
                                                                             : fits_across(left) ? 0.6
                                                                                                 : 0.55);
    // With several tiles down, each column of them takes its own calls.
    const double calls = left.rows > kernels_.dot_rows ? 12 * static_cast<double>(right.rows) : 0;
    return (left.rows == 1 ? 50 : 150) + calls +
           static_cast<double>(left.rows) * static_cast<double>(right.rows) * parts_ * (vectors + 3) +
           (left.is_contiguous_along_k ? 0 : copying(left));
  }

  /// Whether several tiles of the transposes would each wait for streams that one pass in place fetches once. Twelve
  /// floats or fewer would waste too much of their second vector in that pass.
  [[nodiscard]] bool waits_for_crowded_a() const {
    return !kernels_.is_complex && b_.rows > 8 && b_.rows * kernels_.element_bytes > 48 && a_.is_contiguous_across &&
           a_.rows > 64 && a_.rows * k_ * kernels_.element_bytes > max_near_bytes / 2 &&
           are_streams_crowded(a_.step, k_);
  }

  /// The product of the transposes, through a stage. A near tie goes to the ways with fewer passes, all the more for
  /// many complex rows of a short k.
  [[nodiscard]] double staged_transposes() const {
    if (waits_for_crowded_a()) return impossible;
    const bool is_tall = kernels_.is_complex && a_.rows > 64 && k_ <= 96 && !crowds_l1(a_.step, k_, 6);
    return (is_tall ? 1.4 : 1.1) * outer_products(true) + staging();
  }

  /// By transposing tiles, which store a column of D in pieces of up to 16 bytes. A stage serves a longer k, whose
  /// blocks would each store them.
  [[nodiscard]] double few_columns_transposed() const {
    const std::int64_t row_bytes = b_.rows * kernels_.element_bytes;
    if (kernels_.transposing == nullptr || !a_.is_contiguous_across || a_.rows <= 64 || k_ > short_chain ||
        b_.rows < TransposingTiles::min_rows || row_bytes > 48 || crowds_l1(a_.step, k_))
      return impossible;
    const std::int64_t pieces = row_bytes / 16 + std::popcount(static_cast<std::uint64_t>(row_bytes % 16));
    return 100 + outer_products(true) + static_cast<double>(a_.rows * pieces) * 0.8;
  }

  /// The same where D's elements are fewer than those of B, which would otherwise be transposed.
  [[nodiscard]] double few_rows_transposed() const {
    if (kernels_.transposing == nullptr || !b_.is_contiguous_along_k || b_.rows <= 64 || a_.rows > 32)
      return impossible;
    const std::int64_t vectors = vectors_for(kernels_, a_.rows);
    const std::int64_t padding = vectors * lanes_of(kernels_) - a_.rows;
    if (2 * padding > lanes_of(kernels_) || k_ < std::max<std::int64_t>({a_.rows * 3 / 4, 8, 12 * padding}) ||
        k_ > max_chain || k_ * row_bytes_of_copy(kernels_, a_.rows) > l1_share || crowds_l1(b_.stride, 16))
      return impossible;
    return 200 + copying(a_) + static_cast<double>(b_.rows * vectors) * (static_cast<double>(k_) * 0.55 + 2);
  }

  [[nodiscard]] double staging() const {
    return 280 + static_cast<double>(a_.rows) * static_cast<double>(b_.rows) * (1 + parts_) / 2;
  }

 private:
  [[nodiscard]] bool is_far(const InputShape& input) const {
    return input.rows > 64 && input.rows * k_ * kernels_.element_bytes > max_near_bytes;
  }

  [[nodiscard]] double copying(const InputShape& input) const {
    const bool is_vectorised = std::min(input.rows, k_) * kernels_.element_bytes >= 16 &&
                               (input.is_contiguous_along_k || input.is_contiguous_across);
    const double bytes_per_cycle = input.rows * k_ * kernels_.element_bytes <= max_small_b_bytes ? 32 : 16;
    const double each = is_vectorised ? 0.15 + static_cast<double>(kernels_.element_bytes) / bytes_per_cycle : 1.2;
    // Rows that fill only the narrowest vector are transposed in its small squares.
    const bool is_narrow = input.rows * kernels_.element_bytes == 16 && input.rows < lanes_of(kernels_) && k_ > 64;
    // While a far input is copied, no multiply-add hides the wait for it.
    const double slowdown = is_far(input) ? 2 : is_narrow ? 1.5 : 1;
    return 40 + static_cast<double>(input.rows) * static_cast<double>(k_) * each * slowdown;
  }

  const DirectKernels& kernels_;
  std::int64_t k_;
  double parts_;
  InputShape a_;
  InputShape b_;
};

/// About how many steps of k a tile takes of a B that is read in place.
std::int64_t usual_depth(const DirectProblem& problem) {
  if (const std::int64_t streams = fetched_streams(input_fetch(problem))) return streams;
  return has_contiguous_b_rows(problem) && streams_b(problem) ? streamed_rows(problem) : max_chain;
}

bool copies_b(const DirectProblem& problem) {
  if (!has_contiguous_b_rows(problem)) return true;
  // A copy would cross the streams, and wait for each.
  if (streams_b(problem)) return false;
  if (is_b_crowded(problem, std::min(problem.k, usual_depth(problem)))) return true;
  // The rows of D would displace those of B.
  if (waits_for_d(problem)) return problem.n * problem.kernels->element_bytes <= 1024;
  // With a page of each input for every step of k, a tile needs more than the first level of the TLB holds.
  if (problem.m > 12 && problem.k > 32 && std::min(problem.a.column, problem.b.row) >= 4096) return true;
  // In place, a deep panel whose rows straddle cache lines would not stay in L1 for the next tile.
  return problem.m >= 32 && problem.k > max_chain / 2 && problem.k <= max_chain && problem.b.row % 64 != 0 &&
         !is_one_tile_wide(problem) && !needs_short_chains(problem);
}

/// Apart from the way of a small matrix, which would pay for its registers.
[[gnu::noinline]] DirectFunction choose_larger_outer_products(const DirectProblem& problem) {
  if (copies_b(problem)) return as_function<multiply_copying_b>;
  if (is_a_worth_copying(problem)) return as_function<multiply_copying_a>;
  const bool is_one_block = problem.k * problem.n * problem.kernels->element_bytes <= l2_share && !streams_b(problem) &&
                            is_one_chain(problem);
  if (!is_one_block) return as_function<multiply_in_place>;
  const DirectFunction tile = single_tile(problem);
  return tile != nullptr ? tile : as_function<multiply_block>;
}

[[gnu::always_inline]] inline DirectFunction choose_outer_products(const DirectProblem& problem) {
  const bool has_rows = has_contiguous_b_rows(problem);
  if (!has_rows && joins_columns_of_b(*problem.kernels, problem.m, problem.k, problem.a.column))
    return as_function<multiply_joining_b>;
  if (!is_small_matrix(problem)) return choose_larger_outer_products(problem);
  const DirectFunction tile = has_rows ? single_tile(problem) : nullptr;
  return tile != nullptr ? tile : as_function<multiply_small>;
}

void multiply_outer_products(const DirectProblem& problem, const DirectOperands& operands) {
  call(choose_outer_products(problem), problem, operands);
}

struct DirectChoice {
  DirectFunction function;
  double cycles;
};

/// For the products with a vector that tiles would take an element at a time. Otherwise null.
DirectFunction choose_if_untiled(const DirectProblem& problem) {
  if (problem.m != 1) return nullptr;
  const std::int64_t bytes = problem.kernels->element_bytes;
  if (problem.n == 1 && problem.k >= 64) {
    if (problem.a.column != bytes) return as_function<multiply_strided_dot>;
    return problem.b.row != bytes ? as_function<multiply_strided_dot, true> : nullptr;
  }
  const bool is_f64 = bytes == sizeof(double) && !problem.kernels->is_complex;
  const bool has_short_columns = problem.b.row == bytes && problem.k >= 2 && problem.k <= max_short_column;
  return is_f64 && has_short_columns && problem.n >= 16 && has_contiguous_output(problem)
             ? as_function<multiply_short_columns>
             : nullptr;
}

DirectChoice cheapest(const DirectProblem& problem, bool may_stage) {
  const DirectCosts costs(problem);
  DirectChoice best{nullptr, costs.outer_products(false)};
  if (!has_contiguous_output(problem)) best = {as_function<multiply_all_staged>, best.cycles + costs.staging()};
  const auto consider = [&](DirectFunction function, double cycles) {
    if (cycles < best.cycles) best = {function, cycles};
  };
  consider(as_function<multiply_dots>, costs.dot_products(false));
  consider(as_function<multiply_dots, true>, costs.dot_products(true));
  const std::int64_t bytes = problem.kernels->element_bytes;
  if (problem.m == 1 || (problem.c.row == bytes && problem.d.row == bytes)) {
    consider(as_function<multiply_outer_products, true>, costs.outer_products(true) + 30);
  } else if (may_stage) {
    consider(as_function<multiply_all_staged, true>, costs.staged_transposes());
    if (has_contiguous_output(problem)) {
      consider(as_function<multiply_few_columns_transposed>, costs.few_columns_transposed());
      consider(as_function<multiply_few_rows_transposed>, costs.few_rows_transposed());
    }
  }
  if (const DirectFunction untiled = choose_if_untiled(problem)) best.function = untiled;
  if (best.function == nullptr) best.function = choose_outer_products(problem);
  return best;
}

/// For a matrix times a vector whose tiles would take an element at a time, or cross rows that crowd L1. Otherwise
/// null.
DirectFunction choose_if_awkward_vector(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t bytes = kernels.element_bytes;
  if (problem.count != 1 || problem.k > 1024 || problem.m * problem.n * bytes > stage_bytes) return nullptr;
  if (problem.m == 1) {
    const bool is_crowded = problem.b.column == bytes && crowds_l1(problem.b.row, problem.k);
    return is_crowded && single_tile(problem) == nullptr ? as_function<multiply_staged_row> : nullptr;
  }
  if (problem.n != 1 || problem.m <= 8 || problem.m * problem.k < 100) return nullptr;
  // Only tiles do their multiply-adds while they wait for many crowded elements of D.
  if (problem.m > 64 && waits_for_d(problem)) return nullptr;
  if (problem.a.row == bytes && problem.m >= lanes_of(kernels)) return as_function<multiply_staged_row, true>;
  if (problem.a.column != bytes) return nullptr;
  return problem.k > 16 || problem.k * bytes > 128 ? as_function<multiply_dots, true> : nullptr;
}

/// For the small products where the model would take longer than it could save. Otherwise null.
DirectFunction choose_if_obvious(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  if (std::max(problem.m, problem.n) > 64 || problem.k > max_chain) return nullptr;
  const bool is_along_k = problem.a.column == kernels.element_bytes && problem.b.row == kernels.element_bytes;
  if (problem.m == 1 && is_along_k && problem.k > max_short_column && problem.k >= lanes_of(kernels))
    return as_function<multiply_dots>;
  if (problem.n == 1 && is_along_k && problem.k >= 32) return as_function<multiply_dots, true>;
  if (problem.k > 64 || !has_contiguous_output(problem)) return nullptr;
  // A copy of B takes about as long as two more rows.
  const std::int64_t vector_products = (problem.m + (has_contiguous_b_rows(problem) ? 0 : 2)) *
                                       vectors_for(kernels, problem.n) * (kernels.is_complex ? 2 : 1) * problem.k;
  const bool is_brief = problem.count == 1 && vector_products < (problem.m == 1 ? 512 : 1024);
  return is_brief || std::min(problem.m, problem.n) >= (problem.k <= 8 ? 2 : 8) ? choose_outer_products(problem)
                                                                                : nullptr;
}

/// Beside a few lines, one pass over a large input that tiles fetch ahead takes less time than packing it.
bool is_one_pass_faster(const DirectProblem& problem) {
  const DirectCosts costs(problem);
  const bool is_thin =
      problem.m <= 20 || (problem.n <= 32 && problem.k > 12 &&
                          (!are_streams_crowded(problem.a.column, problem.k) || costs.waits_for_crowded_a()));
  if (is_thin && fetched_streams(input_fetch(problem)) != 0) return true;
  return problem.k * problem.n * problem.kernels->element_bytes > max_near_bytes &&
         costs.few_rows_transposed() != impossible;
}

}  // namespace

bool is_faster_direct(const DirectProblem& problem) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t shorter = std::min(problem.m, problem.n);
  const std::int64_t longer = std::max(problem.m, problem.n);
  // A large input that is contiguous in no direction is gathered in pieces too narrow for main memory.
  const ByteStrides& larger = problem.m > problem.n ? problem.a : problem.b;
  if (larger.row > bytes && larger.column > bytes && longer > 64 && problem.k > 64 &&
      longer * problem.k * bytes > 1 << 20)
    return false;

  const std::int64_t row_bytes = problem.n * bytes;
  const std::int64_t b_bytes = problem.k * row_bytes;
  const std::int64_t d_bytes = problem.m * row_bytes;
  // The packed kernel spends a fixed time on each row of tiles, which only long rows repay.
  const bool has_long_rows = row_bytes >= 2048;

  if (shorter <= 8) return true;
  // It fetches D ahead, and the low-rank kernels do not.
  if (problem.k <= DirectKernels::max_low_rank)
    return !has_long_rows || problem.m <= 64 ||
           d_bytes <= (problem.k > 2 && !problem.kernels->is_complex ? 8 : 16) << 20;
  if (is_one_pass_faster(problem)) return true;
  if (problem.k <= 12) return !has_long_rows || d_bytes <= 2 << 20 || problem.m <= 64;
  if (problem.k <= 24 && problem.m <= 64 && b_bytes <= (has_contiguous_b_rows(problem) ? 8 << 20 : 4 << 20))
    return true;
  // The packed kernel fetches any input ahead, which counts once that comes from main memory.
  if (longer * problem.k * bytes > max_near_bytes && problem.k > max_chain && longer > 64)
    return problem.m <= 48 && input_fetch(problem) != InputFetch::none && longer * bytes <= 2048 && !copies_b(problem);
  const bool is_b_cached = b_bytes <= 2 << 20 && !crowds_l1(problem.b.row, problem.k);
  // The rows of a complex product repay packing B sooner, since each takes twice the work.
  const bool has_few_rows = b_bytes <= 4 << 20 && problem.m <= (is_b_cached && !problem.kernels->is_complex ? 48 : 24);
  if (has_long_rows || has_few_rows) return has_few_rows;
  const bool streams_a = (problem.k > 80 && d_bytes > 300 << 10) ||
                         (problem.k > 32 && row_bytes > 512 && is_many_streams(problem, problem.m, problem.a.row, 0) &&
                          problem.k * problem.a.column > l2_share);
  return shorter <= 24 || d_bytes <= 24 << 10 || (b_bytes <= 100 << 10 && !streams_a);
}

bool is_triangle_faster_direct(const DirectProblem& problem) {
  if (problem.n <= max_staged_triangle) return true;
  if (!has_contiguous_output(problem)) return false;
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t row_bytes = problem.n * bytes;
  if (problem.k > max_triangle_chunk && problem.n * row_bytes > stage_bytes) return false;
  if (problem.a.column != bytes && problem.n > 64 && crowds_l1(problem.a.column, std::min(problem.k, max_chain)))
    return false;
  // The packed kernel spends a fixed time where each row of tiles meets the diagonal, which long rows and a deep k
  // repay.
  if (problem.k <= DirectKernels::max_low_rank) return !problem.kernels->is_complex || row_bytes <= 8192;
  if (problem.k <= 12) return row_bytes <= (problem.kernels->is_complex ? 9216 : 4096);
  return row_bytes <= (problem.k <= max_chain ? 2048 : 1280);
}

double direct_cycles(const DirectProblem& problem) {
  return 30 + static_cast<double>(problem.count) * cheapest(problem, true).cycles;
}

std::int64_t chunk_depth(const DirectProblem& problem) {
  // Without chunks, D gains a term for each block of k. With them, both levels have about the root of that many.
  constexpr std::int64_t max_blocks = 512;
  if (problem.k <= streamed_rows(problem) * max_blocks) return problem.k;
  const std::int64_t block = usual_depth(problem);
  if (problem.k <= block * max_blocks) return problem.k;
  return std::int64_t{1} << (std::bit_width(static_cast<std::uint64_t>(problem.k * block)) / 2 + 1);
}

DirectFunction choose_by_cost(const DirectProblem& problem) {
  if (std::min(problem.m, problem.n) == 1) {
    if (const DirectFunction vector = choose_if_awkward_vector(problem)) return vector;
  }
  if (const DirectFunction obvious = choose_if_obvious(problem)) return obvious;
  if (waits_for_d(problem) && has_contiguous_output(problem)) return choose_outer_products(problem);
  const DirectFunction function = cheapest(problem, true).function;
  const bool is_chunked = chunk_depth(problem) != problem.k;
  return is_chunked && function != as_function<multiply_all_staged, true> ? as_function<multiply_all_staged> : function;
}

DirectFunction choose_unstaged(const DirectProblem& problem) {
  const DirectFunction tile = choose_if_tiny(problem);
  return tile != nullptr ? tile : cheapest(problem, false).function;
}

DirectFunction choose_in_one_chain(const DirectProblem& problem) {
  const DirectFunction tile = single_tile(problem);
  return tile != nullptr ? tile : as_function<multiply_tiles>;
}

}  // namespace gemmsmith::detail::cpu
