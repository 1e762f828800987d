// A or B as rows along k: the rows of A, or the columns of B. Reading them absorbs every type, layout, zero point, and
// scale that varies along k.
#pragma once

#include <cstring>
#include <optional>

#include "cpu/operands/matrix.hpp"

namespace gemmsmith::detail::cpu {

/// An entry of an array of s32, which may lie at any address.
inline std::int64_t index_at(const std::byte* indices, std::int64_t position) {
  std::int32_t index = 0;
  std::memcpy(&index, indices + position * std::int64_t{sizeof index}, sizeof index);
  return index;
}

/// Some rows, over some steps of k.
struct InputBlock {
  std::int64_t row;
  std::int64_t rows;
  std::int64_t step;
  std::int64_t depth;
};

struct Input {
  ConstMatrix matrix{};  ///< Its rows are the rows.
  std::optional<TableView> scale{};
  std::optional<TableView> zero_point{};
  const std::byte* row_indices = nullptr;  ///< Of s32. If not null, they gather rows from among `stored_rows`.
  std::int64_t stored_rows = 0;

  [[nodiscard]] bool has_tables() const { return scale || zero_point; }
  /// Whether the rows are the matrix's own, in their order and with their values.
  [[nodiscard]] bool is_as_stored() const { return !has_tables() && row_indices == nullptr; }
  /// The row of the matrix, and of its tables, that a row of the product takes.
  [[nodiscard]] std::int64_t stored_row(std::int64_t row) const {
    return row_indices == nullptr ? row : std::clamp<std::int64_t>(index_at(row_indices, row), 0, stored_rows - 1);
  }
  /// Whether memory is best read a row at a time, and not a step at a time.
  [[nodiscard]] bool runs_along_k() const {
    const bool has_nearer_rows =
        matrix.row_stride == 1 ||
        (matrix.row_stride != 0 && std::abs(matrix.row_stride) < std::abs(matrix.column_stride));
    return !has_nearer_rows || matrix.column_stride == 1 || matrix.packing != 0 || row_indices != nullptr;
  }

  /// Writes each row of a block as an array of `format`. The stride counts bytes.
  void read_rows(const ElementwiseKernels& elementwise, const InputBlock& block, DType format, std::byte* to,
                 std::int64_t stride) const;
  /// Writes each step likewise.
  void read_steps(const ElementwiseKernels& elementwise, const InputBlock& block, DType format, std::byte* to,
                  std::int64_t stride) const;

  /// For an input that is regular: the steps that share their entries, which is more than any k if all do.
  [[nodiscard]] std::int64_t group() const;
  /// For an input that is regular, with a block that starts at a multiple of 16 steps.
  [[nodiscard]] WeightChannels weight_channels(const InputBlock& block) const;

  bool is_regular = false;
  bool is_regular_across = false;  ///< Its transpose is regular, as weights are in a backward pass.
};

enum class Direction : std::uint8_t { along_k, across_k };

/// Whether the kernels of weights.hpp can read an input in lines of one direction. Those are contiguous, not gathered,
/// and start on whole bytes. If it has tables, it is a narrow integer, e2m1 or e4m3. They have one size of group along
/// the lines, a multiple of 16, and groups across them are powers of two.
bool is_regular(const Task& task, bool is_a, Direction direction = Direction::along_k);

}  // namespace gemmsmith::detail::cpu
