// Copies one operand's panels into shared memory, asynchronously and with zeros past the edges.
#pragma once

#include "cuda/common/device/async_copy.cuh"
#include "cuda/multistage/device/variant.cuh"

namespace gemmsmith::detail::cuda::multistage {

/// Read anew, so that what follows from it keeps no register through the main loop.
inline unsigned thread_anew() {
  unsigned thread = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

/// Here a row is a contiguous run in global memory: a line if the operand is k-major, else one step of k.
template <bool IsA>
class Loader {
 public:
  Loader(const StridedProduct& product, unsigned matrix, long long first_line, long long first_k) {
    const Strided& operand = IsA ? product.a : product.b;
    const long long row_stride = IsA == is_k_major ? operand.row_stride : operand.column_stride;
    row_bytes_ = static_cast<int>(row_stride * element_bytes);
    const unsigned thread = thread_anew();
    const int row = static_cast<int>(thread / threads_across);
    const int column = static_cast<int>(thread % threads_across) * per_copy;
    const int own_line = is_k_major ? row : column;
    const int own_step = is_k_major ? column : row;
    lines_left_ = static_cast<int>(min((IsA ? product.m : product.n) - first_line, static_cast<long long>(lines)));
    steps_left_ = static_cast<int>(product.k - first_k);
    destination_ = Place::offset(own_line, own_step);
    source_ = reinterpret_cast<const char*>(operand.matrix<const Element>(product.batch, matrix));
    source_ +=
        (((is_k_major ? first_line : first_k) + row) * row_stride + (is_k_major ? first_k : first_line) + column) *
        element_bytes;
  }

  /// Starts on the next panel. `stage` is a shared-memory address. A whole panel needs no test for the edges.
  template <bool IsWhole>
  void copy_next(unsigned stage) const {
    const unsigned thread = IsWhole ? 0 : thread_anew();
    const int rows_left = (is_k_major ? lines_left_ : steps_left_) - static_cast<int>(thread / threads_across);
    const int columns_left =
        (is_k_major ? steps_left_ : lines_left_) - static_cast<int>(thread % threads_across) * per_copy;
#pragma unroll
    for (int row = 0; row < rows; row += threads_down) {
      const char* source = nullptr;  // One instruction, which the compiler would turn into several.
      asm volatile("mad.wide.s32 %0, %1, %2, %3;" : "=l"(source) : "r"(row_bytes_), "r"(row), "l"(source_));
#pragma unroll
      for (int column = 0; column < columns; column += threads_across * per_copy) {
        const unsigned destination =
            stage + Place::moved(destination_, is_k_major ? row : column, is_k_major ? column : row);
        if constexpr (IsWhole) {
          copy(destination, source + column * element_bytes);
        } else {
          copy(destination, source + column * element_bytes, row < rows_left ? columns_left - column : 0);
        }
      }
    }
  }

  void advance() {
    source_ += static_cast<long long>(is_k_major ? element_bytes : row_bytes_) * variant::depth;
    steps_left_ -= variant::depth;
  }

 private:
  using Place = InStage<IsA>;
  static constexpr bool is_k_major = (IsA ? variant::a_is_k_major : variant::b_is_k_major) != 0;
  static constexpr bool transposes = is_k_major != Place::is_k_major;
  static constexpr int element_bytes = sizeof(Element);
  static constexpr int per_copy = transposes ? 1 : 16 / element_bytes;
  static constexpr int lines = IsA ? variant::tile_m : variant::tile_n;
  static constexpr int rows = is_k_major ? lines : variant::depth;
  static constexpr int columns = is_k_major ? variant::depth : lines;
  /// Transposing, a warp takes eight steps of four lines: whole sectors of global memory, and 32 different banks.
  static constexpr int threads_across = transposes ? 8 : columns / per_copy;
  static constexpr int threads_down = threads / threads_across;
  static_assert(threads % threads_across == 0 && rows % threads_down == 0);

  static void copy(unsigned destination, const char* source) {
    if constexpr (per_copy * element_bytes < 16) {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(destination), "l"(source), "n"(element_bytes)
                   : "memory");
    } else {
      copy_16_bytes(destination, source);
    }
  }

  /// Reads at most `available` elements, which may be negative.
  static void copy(unsigned destination, const char* source, int available) {
    if constexpr (per_copy == 1 && sizeof(Element) < 16) {
      asm volatile(
          "{ .reg .pred outside; setp.le.s32 outside, %2, 0; cp.async.ca.shared.global [%0], [%1], %3, outside; }" ::
              "r"(destination),
          "l"(source), "r"(available), "n"(sizeof(Element))
          : "memory");
    } else {
      copy_16_bytes(destination, source, min(max(available, 0), per_copy) * element_bytes);
    }
  }

  const char* source_;
  int row_bytes_;
  int lines_left_;
  int steps_left_;
  int destination_;
};

}  // namespace gemmsmith::detail::cuda::multistage
