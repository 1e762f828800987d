// Copies one input's panels into shared memory, with zeros past the edges.
#pragma once

#include "cuda/common/device/async_copy.cuh"
#include "cuda/common/device/formula.cuh"
#include "cuda/multistage/device/variant.cuh"

namespace gemmsmith::detail::cuda::multistage {

/// Here a row is a contiguous run in global memory: a line if the input is k-major, else one value of k.
template <bool IsA>
class Loader {
 public:
  Loader(const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile)
      : to_values_(parameters.to_values) {
    const StridedProduct& product = parameters.product;
    const Strided& operand = IsA ? product.a : product.b;
    const long long row_stride = IsA == is_k_major ? operand.row_stride : operand.column_stride;
    const long long first_line = IsA ? tile.row : Place::spread * tile.column;
    row_bytes_ = static_cast<int>(row_stride * element_bytes);
    const unsigned thread = thread_anew();
    const int row = static_cast<int>(thread / threads_across);
    const int column = static_cast<int>(thread % threads_across) * per_copy;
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

  /// Starts on the next panel. `stage` is a shared-memory address. A whole panel needs no test for the edges.
  template <bool IsWhole>
  void copy_next(unsigned stage) {
    if constexpr (threads_down > rows) {
      if (thread_anew() >= rows * threads_across) return;
    }
    if constexpr (goes_through_registers) {
      for_each_copy<IsWhole>(stage, [&](int index, unsigned /*destination*/, const char* source, int available) {
        halves_[index][0] = available > 0 ? reinterpret_cast<const unsigned short*>(source)[0] : 0;
        halves_[index][1] = available > 1 ? reinterpret_cast<const unsigned short*>(source)[1] : 0;
      });
    } else {
      for_each_copy<IsWhole>(stage, [](int /*index*/, unsigned destination, const char* source, int available) {
        if constexpr (IsWhole) {
          copy(destination, source);
        } else {
          copy(destination, source, available);
        }
      });
    }
  }

  /// Ends the last copy_next(), if that went through registers. Its loads have had a k-tile's time to arrive.
  void land(unsigned stage) const {
    if constexpr (goes_through_registers) {
      if (threads_down > rows && thread_anew() >= rows * threads_across) return;
      for_each_copy<true>(stage, [&](int index, unsigned destination, const char* /*source*/, int /*available*/) {
        asm volatile("st.shared.v2.u16 [%0], {%1, %2};" ::"r"(destination), "h"(halves_[index][0]),
                     "h"(halves_[index][1])
                     : "memory");
      });
    }
  }

  void advance() {
    source_ += static_cast<long long>(is_k_major ? element_bytes : row_bytes_) * variant::depth;
    k_left_ -= variant::depth;
  }

 private:
  using Place = InStage<IsA>;
  static constexpr Source origin = IsA ? shape.a_source : shape.b_source;
  static constexpr bool is_k_major = origin.is_k_major;
  static constexpr bool transposes = is_k_major != Place::is_k_major;
  /// cp.async copies no fewer than four bytes.
  static constexpr bool goes_through_registers = origin.copy_bytes < 4;
  static constexpr int element_bytes = sizeof(Element);
  static constexpr int copy_bytes = goes_through_registers ? 4 : origin.copy_bytes;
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
  static constexpr int copies = copies_down * copies_across;
  static constexpr bool is_gathered = gather_index<IsA> >= 0;  ///< The input is then k-major.
  static_assert(!transposes || per_copy == 1);

  // Where a row and a column of the panel come from. A thread's part of each and a copy's share no bit, so the results
  // for the two add up.
  static constexpr int row_in_matrix(int row) { return Place::has_halves && is_k_major ? row % lines : row; }
  static constexpr int column_in_matrix(int column) {
    return Place::has_halves && !is_k_major ? column % lines : column;
  }
  [[nodiscard]] long long to_matrix(int row, int column) const {
    return Place::has_halves && (is_k_major ? row : column) >= lines ? to_values_ : 0;
  }

  /// Gives the number of each of the thread's copies, its addresses, and how many of its elements lie before the edge.
  template <bool IsWhole, class Visitor>
  void for_each_copy(unsigned stage, Visitor visitor) const {
    const unsigned thread = IsWhole ? 0 : thread_anew();
    const int rows_left =
        (is_k_major ? lines_left_ : k_left_) - row_in_matrix(static_cast<int>(thread / threads_across));
    const int columns_left =
        (is_k_major ? k_left_ : lines_left_) - column_in_matrix(static_cast<int>(thread % threads_across) * per_copy);
#pragma unroll
    for (int row = 0; row < rows; row += threads_down) {
      const int stored_row = is_gathered ? stored_rows_[row / threads_down] : row_in_matrix(row);
      const char* source = nullptr;  // One instruction, which the compiler would turn into several.
      if constexpr (goes_through_registers) {
        source = source_ + static_cast<long long>(row_bytes_) * stored_row;
      } else {
        asm volatile("mad.wide.s32 %0, %1, %2, %3;" : "=l"(source) : "r"(row_bytes_), "r"(stored_row), "l"(source_));
      }
#pragma unroll
      for (int turn = 0; turn < copies_across; ++turn) {
        const int column = turn * threads_across * per_copy;
        visitor(row / threads_down * copies_across + turn,
                stage + Place::moved(destination_, is_k_major ? row : column, is_k_major ? column : row),
                source + column_in_matrix(column) * element_bytes + to_matrix(row, column),
                IsWhole                          ? per_copy
                : row_in_matrix(row) < rows_left ? min(max(columns_left - column_in_matrix(column), 0), per_copy)
                                                 : 0);
      }
    }
  }

  static void copy(unsigned destination, const char* source) {
    if constexpr (copy_bytes < 16) {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(destination), "l"(source), "n"(copy_bytes)
                   : "memory");
    } else {
      copy_16_bytes(destination, source);
    }
  }

  /// Reads only `available` elements.
  static void copy(unsigned destination, const char* source, int available) {
    const int bytes = available * element_bytes;
    if constexpr (copy_bytes == 16) {
      copy_16_bytes(destination, source, bytes);
    } else if constexpr (per_copy == 1) {
      asm volatile(
          "{ .reg .pred outside; setp.le.s32 outside, %2, 0; cp.async.ca.shared.global [%0], [%1], %3, outside; }" ::
              "r"(destination),
          "l"(source), "r"(available), "n"(copy_bytes)
          : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(destination), "l"(source), "n"(copy_bytes),
                   "r"(bytes)
                   : "memory");
    }
  }

  const long long& to_values_;
  const char* source_;
  int row_bytes_;
  int lines_left_;
  int k_left_;
  int destination_;
  unsigned short halves_[copies][2] = {};
  int stored_rows_[copies_down] = {};
};

}  // namespace gemmsmith::detail::cuda::multistage
