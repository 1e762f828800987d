// Outer products of inputs that tiles cannot read where they lie, or only slowly. Blocks of them go to the stack.
#include <algorithm>
#include <array>

#include "cpu/direct/blocks.hpp"
#include "cpu/direct/copy_block.hpp"
#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::int64_t b_capacity = 3 * l1_share / 2;

/// For as many matrices as `copy` holds all of B for.
void multiply_with_all_of_b(const DirectProblem& problem, const DirectOperands& operands, std::byte* copy) {
  const std::int64_t row_bytes = row_bytes_of_copy(*problem.kernels, problem.n);
  const std::int64_t next = problem.b.next == 0 ? 0 : problem.k * row_bytes;
  for (std::int64_t matrix = 0; matrix < (next == 0 ? 1 : problem.count); ++matrix) {
    copy_block(*problem.kernels, copy + matrix * next, row_bytes, operands.b + matrix * problem.b.next, problem.b,
               problem.k, problem.n);
  }
  DirectProblem copied = copy_of(problem);
  copied.b = {row_bytes, problem.kernels->element_bytes, next};
  const DirectOperands own{operands.a, copy, operands.c, operands.d, operands.alpha, operands.beta};
  if (const DirectFunction tile = single_tile(problem)) {
    call(tile, copied, own);
  } else {
    multiply_block(copied, own);
  }
}

/// One block of k, a band of rows at a time, whose part of A goes through `copy`. If A is one band, the copy serves
/// every block of columns, and only the first makes it.
void multiply_bands_of_a(const DirectProblem& problem, const DirectOperands& operands, std::byte* copy,
                         bool is_first_block) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t fitting = l1_share / (problem.k * bytes);
  // Tiles of two, three and six rows divide a band.
  const std::int64_t band = problem.m <= fitting ? problem.m : fitting / 6 * 6;
  DirectProblem rows = copy_of(problem);
  for (std::int64_t first = 0; first < problem.m; first += band) {
    rows.m = std::min(band, problem.m - first);
    rows.a = {bytes, rows.m * bytes, 0};
    DirectOperands own = operands.at(problem, first, 0);
    if (is_first_block || band != problem.m)
      copy_block(*problem.kernels, copy, rows.a.column, own.a, {problem.a.column, problem.a.row, 0}, rows.k, rows.m);
    own.a = copy;
    multiply_block(rows, own);
  }
}

/// B is copied unless `b_copy` is null, and A if `copies_a`.
[[gnu::noinline]] void multiply_in_copied_blocks(const DirectProblem& problem, const DirectOperands& operands,
                                                 std::byte* b_copy, bool copies_a) {
  alignas(64) std::array<std::byte, l1_share> a_copy;
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t lanes = lanes_of(kernels);
  // A plain copy is fastest in wide blocks, and a transposition in deep ones.
  const std::int64_t wanted_columns =
      problem.b.column == kernels.element_bytes ? problem.n : std::min(problem.n, kernels.usual_vectors * lanes);
  const std::int64_t fitting_steps = b_capacity / row_bytes_of_copy(kernels, wanted_columns);
  // Tiles fetch only the streams of an A that they read in place.
  const bool fetches_a =
      !copies_a && problem.m > max_streaming_rows && input_fetch(problem) == InputFetch::further_along;
  const std::int64_t max_depth = fetches_a ? max_streams
                                 : copies_a || needs_short_chains(problem)
                                     ? short_chain
                                     : std::clamp(fitting_steps, short_chain, max_chain);
  const std::int64_t depth = EvenCut(problem.k, max_depth).size;
  const std::int64_t room = b_copy == nullptr ? l2_share : b_capacity;
  const std::int64_t columns = room / (depth * row_bytes_of_copy(kernels, lanes)) * lanes;
  for_each_block(problem, operands, {columns, depth, fetches_a ? InputFetch::further_along : InputFetch::none, false},
                 [&](DirectProblem& block, DirectOperands& own, std::int64_t column) {
                   if (b_copy != nullptr) {
                     block.b = {row_bytes_of_copy(kernels, block.n), kernels.element_bytes, 0};
                     copy_block(kernels, b_copy, block.b.row, own.b, problem.b, block.k, block.n);
                     own.b = b_copy;
                   }
                   if (copies_a) {
                     multiply_bands_of_a(block, own, a_copy.data(), column == 0);
                   } else {
                     multiply_block(block, own);
                   }
                 });
}

}  // namespace

void multiply_copying_b(const DirectProblem& problem, const DirectOperands& operands) {
  alignas(64) std::array<std::byte, b_capacity> copy;
  const std::int64_t b_bytes = problem.k * row_bytes_of_copy(*problem.kernels, problem.n);
  const bool copies_a = is_a_worth_copying(problem);
  if (copies_a || b_bytes > b_capacity || !is_one_chain(problem)) {
    multiply_in_copied_blocks(problem, operands, copy.data(), copies_a);
    return;
  }
  if (problem.count == 1 || problem.b.next == 0) {
    multiply_with_all_of_b(problem, operands, copy.data());
    return;
  }
  const std::int64_t group = std::max<std::int64_t>(b_capacity / 4 / b_bytes, 1);
  DirectProblem matrices = copy_of(problem);
  for (std::int64_t first = 0; first < problem.count; first += group) {
    matrices.count = std::min(group, problem.count - first);
    multiply_with_all_of_b(matrices, operands.of_matrix(problem, first), copy.data());
  }
}

void multiply_copying_a(const DirectProblem& problem, const DirectOperands& operands) {
  multiply_in_copied_blocks(problem, operands, nullptr, true);
}

}  // namespace gemmsmith::detail::cpu
