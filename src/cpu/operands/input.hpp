// A or B as rows along k: the rows of A, or the columns of B. Reading them absorbs every type, layout, zero point, and
// scale that varies along k.
#pragma once

#include <optional>

#include "cpu/operands/matrix.hpp"

namespace gemmsmith::detail::cpu {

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

  [[nodiscard]] bool has_tables() const { return scale || zero_point; }
  /// Whether memory is best read a row at a time, and not a step at a time.
  [[nodiscard]] bool runs_along_k() const {
    return matrix.row_stride != 1 || matrix.column_stride == 1 || matrix.packing != 0;
  }

  /// Writes each row of a block as an array of `format`. The stride counts bytes.
  void read_rows(const ElementwiseKernels& elementwise, const InputBlock& block, DType format, std::byte* to,
                 std::int64_t stride) const;
  /// Writes each step likewise.
  void read_steps(const ElementwiseKernels& elementwise, const InputBlock& block, DType format, std::byte* to,
                  std::int64_t stride) const;

  /// For a input that is regular: the steps that share their entries, which is more than any k if all do.
  [[nodiscard]] std::int64_t group() const;
  /// For a input that is regular, with a block that starts at a multiple of 16 steps.
  [[nodiscard]] WeightChannels weight_channels(const InputBlock& block) const;

  bool is_regular = false;
};

/// Whether the kernels of weights.hpp can read a input: its rows are contiguous and start on whole bytes, and if it
/// has tables it is a narrow integer, with one group size along k, a multiple of 16, and no groups across.
bool is_regular(const Task& task, bool is_a);

}  // namespace gemmsmith::detail::cpu
