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

/// An input as rows along k: A, or the transpose of B.
struct InputShape {
  std::int64_t rows;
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
        a_{problem.m, problem.a.column == kernels_.element_bytes,
           problem.m == 1 || problem.a.row == kernels_.element_bytes},
        b_{problem.n, problem.b.row == kernels_.element_bytes, has_contiguous_b_rows(problem)} {}

  [[nodiscard]] double outer_products(bool is_swapped) const {
    const InputShape& left = is_swapped ? b_ : a_;
    const InputShape& right = is_swapped ? a_ : b_;
    const auto vectors = static_cast<double>(vectors_for(kernels_, right.rows));
    const auto rows = static_cast<double>(left.rows);
    const bool has_two_chains =
        rows * vectors * parts_ <= DirectKernels::max_waiting_accumulators && k_ >= DirectKernels::min_two_chains;
    const double latency = has_two_chains ? 2 : 4;
    const double step = std::max({rows * vectors * parts_ / 2, (rows * parts_ + vectors) / 2, latency});
    // A tile takes a few bytes from each step of such an A, which defeats the prefetchers.
    const bool hops = !left.is_contiguous_along_k && left.rows > 64 && k_ > 16 && vectors <= 2 &&
                      left.rows * k_ * kernels_.element_bytes > 1 << 20;
    return static_cast<double>(k_) * step * (hops ? 3 : 1) + rows * vectors +
           (right.is_contiguous_across ? 0 : copying(right));
  }

  [[nodiscard]] double dot_products(bool is_swapped) const {
    constexpr std::int64_t max_copied_rows = 16;
    const InputShape& left = is_swapped ? b_ : a_;
    const InputShape& right = is_swapped ? a_ : b_;
    if (k_ < lanes_of(kernels_) || !right.is_contiguous_along_k ||
        left.rows > right.rows * (left.is_contiguous_along_k ? 1 : max_copied_rows) ||
        (!left.is_contiguous_along_k && left.rows > max_copied_rows)) {
      return impossible;
    }
    const double vectors = static_cast<double>(vectors_for(kernels_, k_)) * (left.rows == 1 ? 0.7 : 0.55);
    return 20 + static_cast<double>(left.rows) * static_cast<double>(right.rows) * parts_ * (vectors + 3) +
           (left.is_contiguous_along_k ? 0 : copying(left));
  }

  [[nodiscard]] double staging() const {
    return 80 + static_cast<double>(a_.rows) * static_cast<double>(b_.rows) * (1 + parts_) / 2;
  }

 private:
  [[nodiscard]] double copying(const InputShape& input) const {
    const bool is_vectorised = std::min(input.rows, k_) * kernels_.element_bytes >= 16 &&
                               (input.is_contiguous_along_k || input.is_contiguous_across);
    const double each = is_vectorised ? 0.15 + static_cast<double>(kernels_.element_bytes) / 16 : 1.2;
    // Rows that fill only the narrowest vector are transposed in its small squares.
    const bool is_narrow = input.rows * kernels_.element_bytes == 16 && input.rows < lanes_of(kernels_) && k_ > 64;
    return 40 + static_cast<double>(input.rows) * static_cast<double>(k_) * each * (is_narrow ? 1.5 : 1);
  }

  const DirectKernels& kernels_;
  std::int64_t k_;
  double parts_;
  InputShape a_;
  InputShape b_;
};

bool copies_b(const DirectProblem& problem) {
  return !has_contiguous_b_rows(problem) ||
         (problem.m >= 12 && crowds_l1(problem.b.row, std::min(problem.k, max_chain)));
}

DirectFunction choose_outer_products(const DirectProblem& problem) {
  if (copies_b(problem)) return as_function<multiply_copying_b>;
  const bool is_one_block =
      problem.k <= max_chain && problem.k * problem.n * problem.kernels->element_bytes <= 192 << 10;
  if (!is_one_block) return as_function<multiply_in_place>;
  const DirectFunction tile = single_tile(problem);
  return tile != nullptr ? tile : as_function<multiply_block>;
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
    consider(as_function<multiply_all_staged, true>, costs.outer_products(true) + costs.staging());
  }
  if (const DirectFunction untiled = choose_if_untiled(problem)) best.function = untiled;
  if (best.function == nullptr) best.function = choose_outer_products(problem);
  return best;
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

  if (shorter <= 8 || problem.k <= DirectKernels::max_low_rank) return true;
  const std::int64_t row_bytes = problem.n * bytes;
  const std::int64_t b_bytes = problem.k * row_bytes;
  const std::int64_t d_bytes = problem.m * row_bytes;
  // The packed kernel spends a fixed time on each row of tiles, which only long rows repay.
  const bool has_long_rows = row_bytes >= 2048;
  if (problem.k <= 12) return !has_long_rows || d_bytes <= 2 << 20 || problem.m <= 24;
  const bool copies_a = copies_b(problem) && is_a_worth_copying(problem);
  if (problem.a.column != bytes && crowds_l1(problem.a.column, problem.k) && row_bytes > 192 && !copies_a) return false;
  // It fetches an input ahead, which counts once that comes from main memory.
  if (longer * problem.k * bytes > 4 << 20 && problem.k > max_chain && longer > 64) return false;
  const bool is_b_cached = b_bytes <= 2 << 20 && !crowds_l1(problem.b.row, problem.k);
  if (has_long_rows) return b_bytes <= 4 << 20 && problem.m <= (is_b_cached ? 48 : 24);
  const bool streams_a = problem.k > 80 && d_bytes > 300 << 10;
  return shorter <= 24 || d_bytes <= 24 << 10 || (b_bytes <= 100 << 10 && !streams_a);
}

bool is_triangle_faster_direct(const DirectProblem& problem) {
  if (problem.n <= max_staged_triangle) return true;
  if (problem.n > max_direct_triangle || !has_contiguous_output(problem)) return false;
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t row_bytes = problem.n * bytes;
  if (problem.k > max_triangle_chunk && problem.n * row_bytes > stage_bytes) return false;
  if (problem.a.column != bytes && problem.n > 64 && crowds_l1(problem.a.column, std::min(problem.k, max_chain)))
    return false;
  // A copy of B must leave its k blocks deep enough to repay writing D.
  return has_contiguous_b_rows(problem)
             ? row_bytes <= 1600
             : (row_bytes + 64) * std::min<std::int64_t>(problem.k, 48) <= triangle_block_bytes;
}

double direct_cycles(const DirectProblem& problem) {
  return 30 + static_cast<double>(problem.count) * cheapest(problem, true).cycles;
}

std::int64_t chunk_depth(const DirectProblem& problem) {
  // Without chunks, D gains a term for each block of k. With them, both levels have about the root of that many.
  constexpr std::int64_t max_blocks = 512;
  if (problem.k <= streamed_rows(problem) * max_blocks) return problem.k;
  const std::int64_t block = has_contiguous_b_rows(problem) && streams_b(problem) ? streamed_rows(problem) : max_chain;
  if (problem.k <= block * max_blocks) return problem.k;
  return std::int64_t{1} << (std::bit_width(static_cast<std::uint64_t>(problem.k * block)) / 2 + 1);
}

DirectFunction choose_by_cost(const DirectProblem& problem) {
  // Here outer products win, and the model would take longer than it could save.
  const bool is_plain =
      std::max({problem.m, problem.n, problem.k}) <= 64 && std::min(problem.m, problem.n) >= (problem.k <= 8 ? 2 : 8);
  if (is_plain && has_contiguous_output(problem)) return choose_outer_products(problem);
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
