// A small triangle, as rectangles that go straight to D and squares on the diagonal that go through the stack.
#include <algorithm>
#include <array>
#include <span>

#include "cpu/direct/choice.hpp"
#include "cpu/direct/copy_block.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// The rows of a band, which take at most 96 bytes in each row of the stage.
std::int64_t band_rows(const DirectKernels& kernels) { return kernels.element_bytes == 16 ? 6 : 8; }

/// add_stage() for real scalars and the usual side. With every bound a constant, it takes a quarter of the time.
template <class Real, int Parts, int Side, Triangle Which>
void add_square(const DirectProblem& problem, const DirectOperands& operands, const std::byte* stage) {
  const auto alpha = static_cast<Real>(operands.alpha);
  const auto beta = static_cast<Real>(operands.beta);
  const std::int64_t c_stride = problem.c.row;
  const std::int64_t d_stride = problem.d.row;
  const auto add_rows = [=, c = operands.c, d = operands.d]<bool ReadsC>() {
    for_each_index<Side>([&]<int Row> {
      constexpr int size = Parts * sizeof(Real);
      constexpr int first = Which == Triangle::upper ? Row * size : 0;
      constexpr int end = Which == Triangle::upper ? Side * size : (Row + 1) * size;
      const auto add = [&]<class Lanes>(int offset) {
        Lanes value = alpha * load<Lanes>(stage + Row * Side * size + offset);
        if constexpr (ReadsC) value += beta * load<Lanes>(c + Row * c_stride + offset);
        store(d + Row * d_stride + offset, value);
      };
      int offset = first;
      for (; offset + 16 <= end; offset += 16) add.template operator()<Vector<Real, 16>>(offset);
      for (; offset < end; offset += sizeof(Real)) add.template operator()<Real>(offset);
    });
  };
  if (operands.c == nullptr) {
    add_rows.template operator()<false>();
  } else {
    add_rows.template operator()<true>();
  }
}

template <Triangle Which>
auto square_adder(const DirectKernels& kernels) {
  if (kernels.is_complex)
    return kernels.element_bytes == 8 ? add_square<float, 2, 8, Which> : add_square<double, 2, 6, Which>;
  return kernels.element_bytes == 4 ? add_square<float, 1, 8, Which> : add_square<double, 1, 8, Which>;
}

/// B has contiguous rows, and k is one chain. Each band fetches a share of `next`, which the following call will read.
void multiply_bands(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle,
                    std::span<const std::byte> next) {
  alignas(64) std::array<std::byte, max_direct_triangle * 96> stage;
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t side = band_rows(*problem.kernels);
  // The ragged band is at the tip, where it has no rectangle.
  const std::int64_t ragged = problem.n % side;
  const std::int64_t first = triangle == Triangle::lower ? ragged : 0;
  const std::int64_t bands = problem.n / side;
  DirectProblem part = copy_of(problem);
  part.m = side;
  const std::size_t share = next.empty() ? 0 : next.size() / static_cast<std::size_t>(bands);
  for (std::int64_t row = first; row < first + bands * side; row += side, next = next.subspan(share)) {
    for (std::size_t offset = 0; offset < share; offset += 64) __builtin_prefetch(&next[offset], 0, 2);
    const std::int64_t column = triangle == Triangle::lower ? 0 : row + side;
    part.n = triangle == Triangle::lower ? row : problem.n - column;
    if (part.n != 0) call(choose_in_one_chain(part), part, operands.at(problem, row, column));
  }
  const auto multiply_squares = [&](std::int64_t corner, std::int64_t rows, std::int64_t count) {
    if (rows == 0 || count == 0) return;
    part.m = part.n = rows;
    part.count = count;
    part.a.next = rows * problem.a.row;
    part.b.next = rows * bytes;
    part.c = part.d = {rows * bytes, bytes, rows * rows * bytes};
    part.alpha_imaginary = 0;
    const DirectOperands own = operands.at(problem, corner, corner);
    call(choose_in_one_chain(part), part, {own.a, own.b, nullptr, stage.data(), 1, 0});
    const bool is_usual = rows == side && problem.alpha_imaginary == 0 && problem.beta_imaginary == 0;
    const auto add =
        (triangle == Triangle::lower ? square_adder<Triangle::lower> : square_adder<Triangle::upper>)(*problem.kernels);
    for (std::int64_t index = 0; index < count; ++index) {
      const DirectOperands square = own.at(problem, index * rows, index * rows);
      if (is_usual) {
        add(problem, square, stage.data() + index * part.d.next);
      } else {
        add_stage(problem, square, stage.data() + index * part.d.next, rows, rows, triangle);
      }
    }
  };
  multiply_squares(first, side, bands);
  multiply_squares(triangle == Triangle::lower ? 0 : bands * side, ragged, 1);
}

[[gnu::noinline]] void multiply_k_blocks(const DirectProblem& problem, const DirectOperands& operands,
                                         Triangle triangle) {
  const DirectKernels& kernels = *problem.kernels;
  alignas(64) std::array<std::byte, triangle_block_bytes> copy;
  const bool copies_b = !has_contiguous_b_rows(problem) || crowds_l1(problem.b.row, std::min(problem.k, max_chain));
  // An odd number of vectors spreads the rows over the sets of L1.
  const std::int64_t row_bytes = (vectors_for(kernels, problem.n) | 1) * lanes_of(kernels) * kernels.element_bytes;
  const std::int64_t depth = EvenCut(problem.k, std::min(max_chain, triangle_block_bytes / row_bytes)).size;
  // Tiles cross the rows of a tall B, in an order that the hardware does not foresee.
  const bool fetches_ahead = !copies_b && problem.n >= band_rows(kernels) && problem.b.row > 0 &&
                             problem.b.row <= 2 * row_bytes && problem.k * problem.b.row > 512 << 10;
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix) {
    DirectProblem block = copy_of(problem);
    block.count = 1;
    if (copies_b) block.b = {row_bytes, kernels.element_bytes, 0};
    for (std::int64_t step = 0; step < problem.k; step += depth) {
      block.k = std::min(depth, problem.k - step);
      DirectOperands own = operands.of_matrix(problem, matrix).at(problem, 0, 0, step);
      if (step != 0) add_to_d(block, own);
      if (copies_b) {
        copy_block(kernels, copy.data(), row_bytes, own.b, problem.b, block.k, block.n);
        own.b = copy.data();
      }
      const std::int64_t next_rows = std::min(depth, problem.k - step - block.k) - 1;
      std::span<const std::byte> next;
      if (fetches_ahead && next_rows > 0)
        next = {own.b + depth * problem.b.row, static_cast<std::size_t>(next_rows * problem.b.row)};
      multiply_bands(block, own, triangle, next);
    }
  }
}

}  // namespace

void multiply_triangle(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle) {
  const bool is_one_square =
      problem.n <= band_rows(*problem.kernels) || problem.k > max_chain || !has_contiguous_output(problem);
  const bool is_staged = (problem.n <= max_staged_triangle && is_one_square) || problem.k > max_triangle_chunk;
  (is_staged ? multiply_staged : multiply_k_blocks)(problem, operands, triangle);
}

}  // namespace gemmsmith::detail::cpu
