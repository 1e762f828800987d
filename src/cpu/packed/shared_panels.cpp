#include "cpu/packed/shared_panels.hpp"

#include <algorithm>
#include <numeric>

#include "cpu/cpu_kernel.hpp"
#include "cpu/packed/long_sums.hpp"
#include "cpu/packed/macrokernel.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace gemmsmith::detail::cpu {
namespace {

// The shared scratch holds the micro-panels of A, the panels of B, and any staged accumulators.
constexpr std::int64_t panel_room = shared_scratch_bytes / 4;
constexpr std::int64_t stage_room = shared_scratch_bytes / 2;

class SharedPanels {
 public:
  SharedPanels(const Blocking& blocking, const ElementwiseKernels& elementwise, const BlockedOperands& operands,
               const JobGrid& grid, std::int64_t k, std::byte* memory)
      : blocking_(blocking),
        kernel_(*blocking.microkernel),
        elementwise_(elementwise),
        operands_(operands),
        grid_(grid),
        depth_(k_block_depth(blocking, k)),
        unit_(unit_bytes(kernel_)),
        memory_(memory),
        row_bytes_(macrokernel_on(memory).packed_row_bytes(depth_)),
        is_staged_(macrokernel_on(memory).is_staged()) {}

  void multiply(const Region& whole) const {
    constexpr std::int64_t step = 192;  // A multiple of every microkernel's rows and columns.
    const std::int64_t most = std::min<std::int64_t>(panel_room / row_bytes_ / step - 1, 22) * step;
    const std::int64_t columns = even_part(whole.columns, most, step);
    const std::int64_t rows = even_part(
        whole.rows, is_staged_ ? std::min(most, stage_room / stage_stride(columns) / step * step) : most, step);
    for (std::int64_t column = 0; column < whole.columns; column += columns) {
      for (std::int64_t row = 0; row < whole.rows; row += rows) {
        const Region region{
            row, std::min(rows, whole.rows - row), column, std::min(columns, whole.columns - column), 0, whole.depth};
        if (is_written(region)) multiply_region(region);
      }
    }
  }

 private:
  [[nodiscard]] Macrokernel macrokernel_on(std::byte* scratch) const {
    return {blocking_, elementwise_, operands_, scratch};
  }
  [[nodiscard]] std::int64_t stage_stride(std::int64_t columns) const { return padded_row_bytes(columns * unit_); }

  [[nodiscard]] bool is_written(const Region& region) const {
    return region.rows != 0 && written_columns(operands_.triangle, region.row, region.row + region.rows - 1,
                                               {region.column, region.column + region.columns})
                                       .count() != 0;
  }

  /// The room for one k block of each operand. A microkernel may read a whole tile's rows of A.
  [[nodiscard]] std::int64_t a_bytes(const Region& region) const {
    return round_up(region.rows, kernel_.rows) * row_bytes_;
  }
  [[nodiscard]] std::int64_t b_bytes(const Region& region) const {
    return round_up(region.columns, panel_columns(kernel_)) * row_bytes_;
  }

  void multiply_region(const Region& region) const {
    // A round takes enough k blocks to repay starting the threads twice, and no more, so that its panels stay in L3.
    const double block_cycles =
        static_cast<double>(region.rows * region.columns * depth_) / kernel_.multiply_adds_per_cycle / grid_.threads;
    const std::int64_t blocks =
        std::min(static_cast<std::int64_t>(64 * cycles_to_engage(grid_.threads) / block_cycles) + 1,
                 panel_room / std::max(a_bytes(region), b_bytes(region)));
    // A triangle leaves half of the jobs empty, and smaller ones even that out.
    const int fineness = operands_.triangle == Triangle::none ? 1 : 3;
    const std::int64_t row_parts = grid_.row_parts * fineness;
    const std::int64_t column_parts = grid_.column_parts * fineness;
    for (Region round = region; round.step < region.depth; round.step += round.depth) {
      round.depth = std::min(blocks * depth_, region.depth - round.step);
      parallel_for(grid_.threads, grid_.threads, [&](std::int64_t job, std::byte* scratch) {
        pack(round, job_region(round, grid_.threads, job, grid_.threads, job), scratch);
      });
      parallel_for(row_parts * column_parts, grid_.threads, [&](std::int64_t job, std::byte* scratch) {
        const Region part = job_region(round, row_parts, job / column_parts, column_parts, job % column_parts);
        if (is_written(part)) multiply_part(round, part, region.depth, scratch);
      });
    }
  }

  [[nodiscard]] Region job_region(const Region& round, std::int64_t row_parts, std::int64_t row_part,
                                  std::int64_t column_parts, std::int64_t column_part) const {
    const std::int64_t row = row_cut(kernel_, round.rows, row_parts, row_part);
    const std::int64_t column = cut(round.columns, panel_columns(kernel_), column_parts, column_part);
    return {round.row + row,
            row_cut(kernel_, round.rows, row_parts, row_part + 1) - row,
            round.column + column,
            cut(round.columns, panel_columns(kernel_), column_parts, column_part + 1) - column,
            round.step,
            round.depth};
  }

  /// Calls `visit(block, a, b)` for each k block of a part, with the places of its packed rows and columns.
  template <class Visit>
  void for_each_k_block(const Macrokernel& macrokernel, const Region& round, Region part, Visit visit) const {
    for (std::int64_t index = 0; part.step < round.step + round.depth; ++index, part.step += depth_) {
      part.depth = std::min(depth_, round.step + round.depth - part.step);
      const std::int64_t column_bytes = macrokernel.packer().units(part.depth) * unit_;
      visit(part, memory_ + index * a_bytes(round) + (part.row - round.row) * macrokernel.packed_row_bytes(part.depth),
            memory_ + panel_room + index * b_bytes(round) + (part.column - round.column) * column_bytes);
    }
  }

  void pack(const Region& round, const Region& share, std::byte* scratch) const {
    const Macrokernel macrokernel = macrokernel_on(scratch);
    for_each_k_block(macrokernel, round, share, [&](const Region& block, std::byte* a, std::byte* b) {
      if (block.rows != 0 && !macrokernel.reads_a_in_place(operands_.a, block.depth)) {
        macrokernel.packer().pack_rows(operands_.a, {block.row, block.rows, block.step, block.depth}, a,
                                       macrokernel.packed_row_bytes(block.depth));
      }
      if (block.columns != 0 && !macrokernel.reads_b_in_place(operands_.b))
        macrokernel.packer().pack_panels(operands_.b, {block.column, block.columns, block.step, block.depth}, b);
    });
  }

  void multiply_part(const Region& round, const Region& part, std::int64_t k, std::byte* scratch) const {
    const Macrokernel macrokernel = macrokernel_on(scratch);
    const std::int64_t stride = stage_stride(round.columns);
    const Rows<std::byte> accumulators =
        is_staged_ ? Rows<std::byte>{memory_ + 2 * panel_room + (part.row - round.row) * stride +
                                         (part.column - round.column) * unit_,
                                     stride}
                   : Rows<std::byte>{operands_.d.at(part.row, part.column), operands_.d.row_bytes()};
    for_each_k_block(macrokernel, round, part, [&](const Region& block, const std::byte* a, const std::byte* b) {
      macrokernel.multiply(
          {operands_.a, operands_.b, block, accumulators, block.step == 0, block.step + block.depth == k, a, b});
    });
  }

  const Blocking& blocking_;
  const Microkernel& kernel_;
  const ElementwiseKernels& elementwise_;
  const BlockedOperands& operands_;
  JobGrid grid_;
  std::int64_t depth_;  ///< Of a k block.
  std::int64_t unit_;
  std::byte* memory_;
  std::int64_t row_bytes_;  ///< Of a packed row of A, which is more than a column of B takes.
  bool is_staged_;
};

}  // namespace

std::int64_t row_cut(const Microkernel& kernel, std::int64_t rows, std::int64_t parts, std::int64_t index) {
  return cut(rows, std::lcm(kernel.rows, 2), parts, index);
}

bool try_multiply_sharing_panels(const Blocking& blocking, const ElementwiseKernels& elementwise,
                                 const BlockedOperands& operands, const Region& whole, const JobGrid& grid) {
  if (whole.depth == 0 || is_summed_in_chunks(*blocking.microkernel, operands, whole.depth)) return false;
  const SharedScratch scratch;
  if (scratch.data() == nullptr) return false;
  SharedPanels(blocking, elementwise, operands, grid, whole.depth, scratch.data()).multiply(whole);
  return true;
}

}  // namespace gemmsmith::detail::cpu
