#include "cpu/packed/blocked_product.hpp"

#include <algorithm>

#include "cpu/packed/long_sums.hpp"
#include "cpu/packed/macrokernel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

Region without_unwritten_columns(Region region, Triangle triangle) {
  const ColumnRange columns = written_columns(triangle, region.row, region.row + region.rows - 1,
                                              {region.column, region.column + region.columns});
  // A packed B is read where it lies, in whole panels.
  constexpr std::int64_t widest_panel = 64;
  const std::int64_t skipped = columns.count() == 0 ? 0 : (columns.first - region.column) / widest_panel * widest_panel;
  region.column += skipped;
  region.columns = columns.count() == 0 ? 0 : columns.end - region.column;
  return region;
}

void multiply_region(const Blocking& blocking, const Macrokernel& macrokernel, const BlockedOperands& operands,
                     const Region& region, const Rows<std::byte>& accumulators) {
  const std::int64_t depth = k_block_depth(blocking, region.depth);
  const std::int64_t end = region.step + region.depth;
  const std::size_t terms = std::max<std::size_t>(operands.a_terms.size(), 1);
  const auto add_term = [&](const Input& a, const Input& b, std::size_t term) {
    KBlock block{a, b, region, accumulators};
    do {
      block.region.depth = std::min(depth, end - block.region.step);
      block.is_first = term == 0 && block.region.step == region.step;
      block.is_last = term + 1 == terms && block.region.step + depth >= end;
      macrokernel.multiply(block);
      block.region.step += depth;
    } while (block.region.step < end);
  };
  add_term(operands.a, operands.b, 0);
  for (std::size_t term = 1; term < terms; ++term) {
    Input a = operands.a;
    Input b = operands.b;
    a.matrix.data = static_cast<const std::byte*>(operands.a_terms[term]);
    b.matrix.data = static_cast<const std::byte*>(operands.b_terms[term]);
    add_term(a, b, term);
  }
}

}  // namespace

void multiply_unchunked(const Blocking& blocking, const ElementwiseKernels& elementwise,
                        const BlockedOperands& operands, const Region& region, std::byte* scratch) {
  // The macrokernel's room is shared between the micro-panels of A for one k block and any staged accumulators.
  const Macrokernel macrokernel(blocking, elementwise, operands, scratch);
  const Microkernel& kernel = *blocking.microkernel;
  const std::int64_t unit = unit_bytes(kernel);
  const bool is_staged = macrokernel.is_staged();
  const std::int64_t columns =
      is_staged ? even_part(region.columns, round_up(2048 / unit, blocking.columns), panel_columns(kernel))
                : region.columns;
  const std::int64_t stage_row = is_staged ? padded_row_bytes(columns * unit) : 0;
  const std::int64_t packed_row = macrokernel.packed_row_bytes(std::min<std::int64_t>(blocking.depth, region.depth));
  // A micro-panel is kept only if a later block will use it. The shorter way through the test spares small products a
  // division.
  const std::int64_t kept_row = columns > blocking.columns ? packed_row : 0;
  const std::int64_t room = Macrokernel::room_bytes -
                            (kept_row == 0 ? macrokernel.rows_packed_at_once(packed_row) : kernel.rows) * packed_row;
  const std::int64_t rows =
      region.rows <= 16 || kept_row + stage_row == 0
          ? region.rows
          : even_part(region.rows, room / (kept_row + stage_row) / kernel.rows * kernel.rows, kernel.rows);
  std::byte* const stage = macrokernel.room() + Macrokernel::room_bytes - rows * stage_row;
  for (std::int64_t row = 0; row < region.rows; row += rows) {
    for (std::int64_t column = 0; column < region.columns; column += columns) {
      const Region part =
          without_unwritten_columns({region.row + row, std::min(rows, region.rows - row), region.column + column,
                                     std::min(columns, region.columns - column), region.step, region.depth},
                                    operands.triangle);
      if (part.columns == 0) continue;
      multiply_region(blocking, macrokernel, operands, part,
                      is_staged ? Rows<std::byte>{stage, stage_row}
                                : Rows<std::byte>{operands.d.at(part.row, part.column), operands.d.row_bytes()});
    }
  }
}

void multiply_blocked(const Blocking& blocking, const ElementwiseKernels& elementwise, const BlockedOperands& operands,
                      const Region& region, std::byte* scratch) {
  expect_packed_bytes(std::max(region.rows, region.columns) * std::min<std::int64_t>(region.depth, blocking.depth) *
                      unit_bytes(*blocking.microkernel));
  (is_summed_in_chunks(*blocking.microkernel, operands, region.depth) ? multiply_in_chunks : multiply_unchunked)(
      blocking, elementwise, operands, region, scratch);
}

}  // namespace gemmsmith::detail::cpu
