// Copies one input's panels into shared memory.
#pragma once

#include "cuda/common/device/async_copy.cuh"
#include "cuda/multistage/device/panel_rows.cuh"

namespace gemmsmith::detail::cuda::multistage {

template <bool IsA>
class Loader : public PanelRows<IsA> {
  using Rows = PanelRows<IsA>;

 public:
  using Rows::Rows;

  /// Whether the next panel needs no test for the edges.
  [[nodiscard]] bool is_whole() const { return this->lines_left_ == Rows::lines && this->k_left_ >= variant::depth; }

  /// Starts on the next panel, with zeros past the edges. `stage` is a shared-memory address.
  template <bool IsWhole>
  void copy_next(unsigned stage) const {
    if (Rows::is_idle()) return;
    const unsigned thread = IsWhole ? 0 : thread_anew();
    const int rows_left = this->rows_left(thread);
    const int columns_left = this->columns_left(thread);
#pragma unroll
    for (int row = 0; row < Rows::rows; row += Rows::threads_down) {
      const char* const start = this->start_of(row);
#pragma unroll
      for (int column = 0; column < Rows::columns; column += Rows::threads_across * per_copy) {
        const unsigned destination = stage + this->in_stage(row, column);
        const char* const source =
            start + Rows::column_in_matrix(column) * element_bytes + this->to_matrix(row, column);
        if constexpr (IsWhole) {
          copy(destination, source);
        } else {
          // If the length were worked out before the test, the compiler would keep it in a register for each column.
          copy(destination, source,
               Rows::row_in_matrix(row) < rows_left
                   ? min(max(columns_left - Rows::column_in_matrix(column), 0), per_copy)
                   : 0);
        }
      }
    }
  }

  /// Whether the edge of the lines cuts through no copy.
  [[nodiscard]] bool has_whole_copies() const { return Rows::is_k_major || this->lines_left_ % per_copy == 0; }

  /// One of `slices` even parts of a panel that has whole copies, the whole depth and no gate. Nothing branches. Lines
  /// past the edge keep what the stage held, which reaches no element of D.
  void copy_slice_if(bool is_wanted, unsigned stage, int slice, int slices) const {
    constexpr int copies = Rows::copies_down * Rows::copies_across;
    const int lines_left = is_wanted ? own_lines_left_ : 0;
#pragma unroll
    for (int index = slice * copies / slices; index < (slice + 1) * copies / slices; ++index) {
      const int row = index / Rows::copies_across * Rows::threads_down;
      const int column = index % Rows::copies_across * Rows::threads_across * per_copy;
      copy_if<copy_bytes>((Rows::is_k_major ? row : column) < lines_left, stage + this->in_stage(row, column),
                          this->start_of(row) + column * element_bytes);
    }
  }

 private:
  static constexpr int element_bytes = Rows::element_bytes;
  static constexpr int copy_bytes = Rows::copy_bytes;
  static constexpr int per_copy = Rows::per_copy;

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

  /// From the thread's first copy.
  int own_lines_left_ = Rows::is_idle()    ? 0
                        : Rows::is_k_major ? this->rows_left(thread_anew())
                                           : this->columns_left(thread_anew());
};

}  // namespace gemmsmith::detail::cuda::multistage
