// A small triangle, as rectangles that go straight to D and squares on the diagonal that go through the stack.
#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "cpu/direct/choice.hpp"
#include "cpu/direct/copy_block.hpp"
#include "cpu/kernels/vectors.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// The rows of a band, and the bytes of its square at most.
std::int64_t band_rows(const DirectKernels& kernels) { return kernels.element_bytes == 16 ? 6 : 8; }
constexpr std::int64_t max_square_bytes = 576;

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

/// `count` squares of `side` rows, from the corner of the operands along the diagonal.
void multiply_squares(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle,
                      std::int64_t side, std::int64_t count) {
  constexpr std::int64_t max_count = 16;
  alignas(64) std::array<std::byte, max_count * max_square_bytes> stage;
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t bytes = kernels.element_bytes;
  DirectProblem squares = copy_of(problem);
  squares.m = squares.n = side;
  squares.a.next = side * problem.a.row;
  squares.b.next = side * bytes;
  squares.c = squares.d = {side * bytes, bytes, side * side * bytes};
  squares.alpha_imaginary = 0;
  const bool is_usual = side == band_rows(kernels) && problem.alpha_imaginary == 0 && problem.beta_imaginary == 0;
  const auto add =
      (triangle == Triangle::lower ? square_adder<Triangle::lower> : square_adder<Triangle::upper>)(kernels);
  for (std::int64_t first = 0; first < count; first += max_count) {
    squares.count = std::min(max_count, count - first);
    const DirectOperands own = operands.at(problem, first * side, first * side);
    call(choose_in_one_chain(squares), squares, {own.a, own.b, nullptr, stage.data(), 1, 0});
    for (std::int64_t index = 0; index < squares.count; ++index) {
      const DirectOperands square = own.at(problem, index * side, index * side);
      if (is_usual) {
        add(problem, square, stage.data() + index * squares.d.next);
      } else {
        add_stage(problem, square, stage.data() + index * squares.d.next, side, side, triangle);
      }
    }
  }
}

/// multiply_block() for a few rows, where choosing the best tiles would take longer than they save. It changes the
/// problem.
void multiply_band(DirectProblem& band, const DirectOperands& operands) {
  const DirectKernels& kernels = *band.kernels;
  if (is_one_tile_wide(band) || is_low_rank(band)) {
    multiply_block(band, operands);
    return;
  }
  const OuterProductTiles& tiles = *kernels.by_vectors[kernels.usual_vectors];
  const std::int64_t width = kernels.usual_vectors * lanes_of(kernels);
  const std::int64_t left = band.n % width;
  band.count = band.n / width;
  band.n = width;
  band.a.next = 0;
  band.b.next = band.c.next = band.d.next = width * kernels.element_bytes;
  for (std::int64_t row = 0; row < band.m; row += tiles.max_rows)
    call(tiles.by_rows[std::min<std::int64_t>(tiles.max_rows, band.m - row)], band, operands.at(band, row, 0));
  const std::int64_t done = std::exchange(band.count, 1) * width;
  band.n = left;
  if (left != 0) multiply_tiles(band, operands.at(band, 0, done));
}

/// B has contiguous rows, and k is one chain. Each band fetches a share of `next`, which a later call will read.
void multiply_bands(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle,
                    std::span<const std::byte> next) {
  const std::int64_t side = band_rows(*problem.kernels);
  const std::int64_t bands = problem.n / side;
  // The ragged band is at the base, so that the others' rectangles are whole vectors.
  const std::int64_t ragged = problem.n % side;
  const std::int64_t first = triangle == Triangle::upper ? ragged : 0;
  const std::int64_t ragged_first = triangle == Triangle::upper ? 0 : bands * side;
  DirectProblem part = copy_of(problem);
  const auto multiply_rectangle = [&](std::int64_t row, std::int64_t rows) {
    const std::int64_t column = triangle == Triangle::lower ? 0 : row + rows;
    part.m = rows;
    part.n = triangle == Triangle::lower ? row : problem.n - column;
    if (part.n != 0) multiply_band(part, operands.at(problem, row, column));
  };
  const std::size_t share = next.empty() ? 0 : next.size() / static_cast<std::size_t>(bands);
  for (std::int64_t band = 0; band < bands; ++band, next = next.subspan(share)) {
    for (std::size_t offset = 0; offset < share; offset += 64) __builtin_prefetch(&next[offset], 0, 2);
    multiply_rectangle(first + band * side, side);
  }
  multiply_squares(problem, operands.at(problem, first, first), triangle, side, bands);
  if (ragged == 0) return;
  multiply_rectangle(ragged_first, ragged);
  multiply_squares(problem, operands.at(problem, ragged_first, ragged_first), triangle, ragged, 1);
}

/// An odd number of vectors spreads the rows of a copy over the sets of L1.
std::int64_t copied_row_bytes(const DirectKernels& kernels, std::int64_t columns) {
  return (vectors_for(kernels, columns) | 1) * lanes_of(kernels) * kernels.element_bytes;
}

/// A block must be deep enough to repay writing D, and the more so to repay cutting the columns.
std::int64_t columns_of_blocks(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  if (copied_row_bytes(kernels, problem.n) * std::min<std::int64_t>(problem.k, 48) <= triangle_block_bytes)
    return problem.n;
  constexpr std::int64_t padding = 128;  // Of a copied row, at most.
  const std::int64_t step = 3 * band_rows(kernels);
  const std::int64_t max_steps =
      (triangle_block_bytes / std::min<std::int64_t>(problem.k, 64) - padding) / (step * kernels.element_bytes);
  return EvenCut(divide_up(problem.n, step), max_steps).size * step;
}

/// B goes in blocks that stay in L1. The columns of each are a triangle, and a rectangle above or below it.
[[gnu::noinline]] void multiply_blocks(const DirectProblem& problem, const DirectOperands& operands,
                                       Triangle triangle) {
  const DirectKernels& kernels = *problem.kernels;
  alignas(64) std::array<std::byte, triangle_block_bytes> copy;
  const std::int64_t columns = columns_of_blocks(problem);
  const std::int64_t row_bytes = copied_row_bytes(kernels, columns);
  const std::int64_t depth = EvenCut(problem.k, std::min(max_chain, triangle_block_bytes / row_bytes)).size;
  const bool copies_b = !has_contiguous_b_rows(problem) || crowds_l1(problem.b.row, depth);
  // Tiles cross the rows of a tall B, in an order that the hardware does not foresee.
  const bool fetches_ahead = !copies_b && problem.n >= band_rows(kernels) && problem.b.row > 0 &&
                             problem.b.row <= 2 * copied_row_bytes(kernels, problem.n) &&
                             problem.k * problem.b.row > 512 << 10;
  DirectProblem block = copy_of(problem);
  block.count = 1;
  if (copies_b) block.b = {row_bytes, kernels.element_bytes, 0};
  for (std::int64_t step = 0; step < problem.k; step += depth) {
    block.k = std::min(depth, problem.k - step);
    const std::int64_t next_rows = fetches_ahead ? std::min(depth, problem.k - step - block.k) - 1 : 0;
    for (std::int64_t column = 0; column < problem.n; column += columns) {
      block.m = block.n = std::min(columns, problem.n - column);
      DirectOperands own = operands.at(problem, column, column, step);
      if (step != 0) add_to_d(block, own);
      if (copies_b) {
        copy_block(kernels, copy.data(), row_bytes, own.b, problem.b, block.k, block.n);
        own.b = copy.data();
      }
      std::span<const std::byte> next;
      if (next_rows > 0 && column == 0)
        next = {own.b + depth * problem.b.row, static_cast<std::size_t>(next_rows * problem.b.row)};
      multiply_bands(block, own, triangle, next);
      block.m = triangle == Triangle::lower ? problem.n - column - block.n : column;
      if (block.m != 0) multiply_block(block, own.at(block, triangle == Triangle::lower ? block.n : -column, 0));
    }
  }
}

}  // namespace

void multiply_triangle(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle) {
  const bool is_one_square =
      problem.n <= band_rows(*problem.kernels) || problem.k > max_chain || !has_contiguous_output(problem);
  const bool is_staged = (problem.n <= max_staged_triangle && is_one_square) || problem.k > max_triangle_chunk;
  if (is_staged) {
    multiply_staged(problem, operands, triangle);
    return;
  }
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix)
    multiply_blocks(problem, operands.of_matrix(problem, matrix), triangle);
}

}  // namespace gemmsmith::detail::cpu
