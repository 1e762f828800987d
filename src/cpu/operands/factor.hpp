// A or B as lines along k: the rows of A, or the columns of B. Reading them absorbs every type, layout, zero point, and
// scale that varies along k.
#pragma once

#include <optional>

#include "cpu/operands/matrix.hpp"

namespace gemmsmith::detail::cpu {

/// Some lines, over some steps of k.
struct Patch {
  std::int64_t line;
  std::int64_t lines;
  std::int64_t step;
  std::int64_t depth;
};

struct Factor {
  ConstMatrix matrix{};  ///< Its rows are the lines.
  std::optional<TableView> scale{};
  std::optional<TableView> zero_point{};

  [[nodiscard]] bool has_tables() const { return scale || zero_point; }
  /// Whether memory is best read a line at a time, and not a step at a time.
  [[nodiscard]] bool runs_along_k() const {
    return matrix.row_stride != 1 || matrix.column_stride == 1 || matrix.packing != 0;
  }

  /// Writes each line of a patch as an array of `format`. The stride counts bytes.
  void read_lines(const LineKernels& lines, const Patch& patch, DType format, std::byte* to, std::int64_t stride) const;
  /// Writes each step likewise.
  void read_steps(const LineKernels& lines, const Patch& patch, DType format, std::byte* to, std::int64_t stride) const;

  /// For a factor that is regular: the steps that share their entries, which is more than any k if all do.
  [[nodiscard]] std::int64_t group() const;
  /// For a factor that is regular, with a patch that starts at a multiple of 16 steps.
  [[nodiscard]] WeightLines weight_lines(const Patch& patch) const;

  bool is_regular = false;
};

/// Whether the kernels of weights.hpp can read a factor: its lines are contiguous and start on whole bytes, and if it
/// has tables it is a narrow integer, with one group size along k, a multiple of 16, and no groups across.
bool is_regular(const Task& task, bool is_a);

}  // namespace gemmsmith::detail::cpu
