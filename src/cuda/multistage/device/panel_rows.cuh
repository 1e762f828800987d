// Where a thread's share of one input's panels lies, in global memory and in a stage.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/multistage/device/variant.cuh"

namespace gemmsmith::detail::cuda::multistage {

/// Here a row is a contiguous run in global memory: a line if the input is k-major, else one value of k. The rows and
/// columns that methods take count from the thread's first.
template <bool IsA>
class PanelRows {
 public:
  PanelRows(const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile)
      : to_values_(parameters.to_values) {
    const StridedProduct& product = parameters.product;
    const Strided& operand = IsA ? product.a : product.b;
    const long long row_stride = IsA == is_k_major ? operand.row_stride : operand.column_stride;
    const long long first_line = IsA ? tile.row : Place::spread * tile.column;
    row_bytes_ = static_cast<int>(row_stride * element_bytes);
    const unsigned thread = thread_anew();
    const int row = row_of(thread);
    const int column = column_of(thread);
    lines_left_ = min(IsA ? tile.rows : tile.columns, lines / Place::spread) * Place::spread;
    k_left_ = tile.depth;
    destination_ = Place::offset(is_k_major ? row : column, is_k_major ? column : row);
    source_ = reinterpret_cast<const char*>(operand.matrix<const Element>(product.batch, tile.matrix));
#pragma unroll
    for (int index = 0; index < (is_gathered ? copies_down : 0); ++index)
      stored_rows_[index] =
          static_cast<int>(stored_line<IsA>(formula, first_line + min(row + index * threads_down, lines_left_ - 1)));
    source_ += ((is_gathered ? 0 : (is_k_major ? first_line : tile.first_k) + row_in_matrix(row)) * row_stride +
                (is_k_major ? tile.first_k : first_line) + column_in_matrix(column)) *
                   element_bytes +
               to_matrix(row, column);
  }

  void advance() {
    source_ += static_cast<long long>(is_k_major ? element_bytes : row_bytes_) * variant::depth;
    k_left_ -= variant::depth;
  }

 protected:
  using Place = InStage<IsA>;
  static constexpr Source origin = IsA ? shape.a_source : shape.b_source;
  static constexpr bool is_k_major = origin.is_k_major;
  static constexpr bool transposes = is_k_major != Place::is_k_major;
  static constexpr int element_bytes = sizeof(Element);
  static constexpr int copy_bytes = origin.is_shifted() ? 16 : origin.copy_bytes;
  static constexpr int per_copy = copy_bytes / element_bytes;
  static constexpr int panel_lines = Place::panel.lines;
  static constexpr int lines = Place::has_halves ? panel_lines / 2 : panel_lines;  ///< Of one matrix.
  static constexpr int rows = is_k_major ? panel_lines : variant::depth;
  static constexpr int columns = is_k_major ? variant::depth : panel_lines;
  /// Transposing, a warp takes eight values of k from four lines: whole sectors of global memory, and 32 different
  /// banks. Otherwise a row has one warp at most, since a thread's copies from the same row share an address.
  static constexpr int threads_across = transposes ? 8 : columns / per_copy < 32 ? columns / per_copy : 32;
  static constexpr int threads_down = threads / threads_across;
  static constexpr int copies_across = columns / per_copy / threads_across;
  static constexpr int copies_down = (rows + threads_down - 1) / threads_down;
  static constexpr bool is_gathered = gather_index<IsA> >= 0;  ///< The input is then k-major.
  static_assert(!transposes || per_copy == 1);

  /// In the panel. Eight threads that read short shifted rows together take ones that lie on different banks.
  static int row_of(unsigned thread) {
    const unsigned row = thread / threads_across;
    if (!origin.is_shifted() || threads_across >= 8) return static_cast<int>(row);
    return static_cast<int>(row / 8 * 8 + thread % 8 / threads_across * threads_across + thread / 8 % threads_across);
  }
  static int column_of(unsigned thread) { return static_cast<int>(thread % threads_across) * per_copy; }
  /// A small panel leaves whole warps without a row.
  static bool is_idle() { return threads_down > rows && thread_anew() >= rows * threads_across; }

  // Where a row and a column of the panel come from. A thread's part of each and a copy's share no bit, so the results
  // for the two add up.
  static constexpr int row_in_matrix(int row) { return Place::has_halves && is_k_major ? row % lines : row; }
  static constexpr int column_in_matrix(int column) {
    return Place::has_halves && !is_k_major ? column % lines : column;
  }
  [[nodiscard]] long long to_matrix(int row, int column) const {
    return Place::has_halves && (is_k_major ? row : column) >= lines ? to_values_ : 0;
  }
  [[nodiscard]] int stored_row(int row) const {
    return is_gathered ? stored_rows_[row / threads_down] : row_in_matrix(row);
  }

  /// Short of to_matrix(). It is one instruction, which the compiler would turn into several.
  [[nodiscard]] const char* start_of(int row) const {
    const char* start = nullptr;
    asm volatile("mad.wide.s32 %0, %1, %2, %3;" : "=l"(start) : "r"(row_bytes_), "r"(stored_row(row)), "l"(source_));
    return start;
  }
  [[nodiscard]] int in_stage(int row, int column) const {
    return Place::moved(destination_, is_k_major ? row : column, is_k_major ? column : row);
  }

  // From a thread's first copy to the edges.
  [[nodiscard]] int rows_left(unsigned thread) const {
    return (is_k_major ? lines_left_ : k_left_) - row_in_matrix(row_of(thread));
  }
  [[nodiscard]] int columns_left(unsigned thread) const {
    return (is_k_major ? k_left_ : lines_left_) - column_in_matrix(column_of(thread));
  }

  const long long& to_values_;
  const char* source_;
  int row_bytes_;
  int lines_left_;
  int k_left_;
  int destination_;
  int stored_rows_[copies_down] = {};
};

}  // namespace gemmsmith::detail::cuda::multistage
