// A warp's part of the tile, on the ordinary floating-point units. Each element is summed in the order of k.
#pragma once

#include "cuda/multistage/device/variant.cuh"

namespace gemmsmith::detail::cuda::multistage {

/// The lanes form a grid of eight by four, and each owns runs of 16 bytes in both directions.
template <class Value>
class FmaMultiplier {
 public:
  /// How many consecutive accumulators are neighbours in a row.
  static constexpr int run = 16 / sizeof(Value);

 private:
  static constexpr int rows = variant::warp_m / 8;
  static constexpr int columns = variant::warp_n / 4;
  struct alignas(16) Run {
    Value values[run];
  };

 public:
  static constexpr int block_depth = 1;
  static constexpr int count = rows * columns;

  struct Fragments {
    Run a[rows / run];
    Run b[columns / run];

    void load(const unsigned char* stage, int step) {
#pragma unroll
      for (int index = 0; index < rows / run; ++index) {
        a[index] = *reinterpret_cast<const Run*>(
            stage + InStage<true>::moved(InStage<true>::offset(warp_row() + row_of(0), 0), index * 8 * run, step));
      }
#pragma unroll
      for (int index = 0; index < columns / run; ++index) {
        b[index] = *reinterpret_cast<const Run*>(
            stage +
            InStage<false>::moved(InStage<false>::offset(warp_column() + column_of(0), 0), index * 4 * run, step));
      }
    }
  };

  void multiply(const Fragments& fragments) {
#pragma unroll
    for (int row = 0; row < rows; ++row) {
#pragma unroll
      for (int turn = 0; turn < columns; ++turn) {
        // Back and forth, so that each instruction shares an operand with the one before and spares a register port.
        const int column = row % 2 == 0 ? turn : columns - 1 - turn;
        Value& accumulator = accumulators_[row * columns + column];
        accumulator =
            multiply_add(conjugated_if_asked<true>(fragments.a[row / run].values[row % run]),
                         conjugated_if_asked<false>(fragments.b[column / run].values[column % run]), accumulator);
      }
    }
  }

  [[nodiscard]] Value accumulator(int index) const { return accumulators_[index]; }

  // Shared memory serves a wide read in half the time if lanes one or two apart ask for the same address.
  static int row_of(int index, int holder = lane()) {
    return (index / columns / run * 8 + holder / 8 * 2 + holder / 2 % 2) * run + index / columns % run;
  }
  static int column_of(int index, int holder = lane()) {
    return (index % columns / run * 4 + holder / 4 % 2 * 2 + holder % 2) * run + index % run;
  }

 private:
  Value accumulators_[count] = {};
};

}  // namespace gemmsmith::detail::cuda::multistage
