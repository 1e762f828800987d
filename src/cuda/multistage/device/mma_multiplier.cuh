// A warp's part of the tile, on the tensor cores of sm_80 and newer, as a grid of 16x8 blocks.
#pragma once

#include "cuda/common/device/mma.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/multistage/device/variant.cuh"

namespace gemmsmith::detail::cuda::multistage {

/// How every form of mma.sync deals out its accumulators: four to a lane in each block.
struct MmaGrid {
  static constexpr int rows = variant::warp_m / 16;
  static constexpr int columns = variant::warp_n / 8;
  static constexpr int count = 4 * rows * columns;
  static constexpr int run = 2;

  static int row_of(int index, int holder = lane()) {
    return index / 4 / columns * 16 + index / 2 % 2 * 8 + holder / 4;
  }
  static int column_of(int index, int holder = lane()) { return index / 4 % columns * 8 + holder % 4 * 2 + index % 2; }
};

/// For f16 and bf16, and for FP8 and 8-bit integers, which must be k-major.
template <int Input>
class HalfMmaMultiplier : public MmaGrid {
 public:
  static constexpr int block_depth = 32 / sizeof(Element);

  struct Fragments {
    unsigned a[rows][4];
    unsigned b[columns / 2][4];  ///< Two blocks each.

    void load(const unsigned char* stage, int step) {
#pragma unroll
      for (int row = 0; row < rows; ++row) load_square<true>(a[row], stage, 16 * row, step);
      load_b(stage, step);
    }
    void load_b(const unsigned char* stage, int step) {
#pragma unroll
      for (int pair = 0; pair < columns / 2; ++pair) load_square<false>(b[pair], stage, 16 * pair, step);
    }
  };

  void multiply(const Fragments& fragments) {
#pragma unroll
    for (int block = 0; block < rows * columns; ++block) {
      const int column = block % columns;
      multiply_block(block, fragments.a[block / columns], fragments.b[column / 2] + column % 2 * 2);
    }
  }

  /// For FP8: adds the sums since the last call to the accumulators, times the scales of the lane's rows and columns.
  template <class RowScale, class ColumnScale>
  void promote(RowScale row_scale, ColumnScale column_scale) {
    float of_rows[2 * rows];
    float of_columns[2 * columns];
#pragma unroll
    for (int line = 0; line < 2 * rows; ++line) of_rows[line] = row_scale(line);
#pragma unroll
    for (int line = 0; line < 2 * columns; ++line) of_columns[line] = column_scale(line);
#pragma unroll
    for (int index = 0; index < count; ++index) {
      const float scale = of_rows[line_of(index)] * of_columns[index / 4 % columns * 2 + index % 2];
      accumulators_[index] = multiply_add(float_of_bits(words_[index]), scale, accumulators_[index]);
      words_[index] = 0;
    }
  }

  /// Multiplies the accumulators by a factor for each of the lane's rows.
  template <class RowFactor>
  void scale_rows(RowFactor factor) {
#pragma unroll
    for (int index = 0; index < count; ++index) accumulators_[index] *= factor(line_of(index));
  }

  [[nodiscard]] Accumulator accumulator(int index) const {
    if constexpr (is_integer(Input)) return static_cast<Accumulator>(static_cast<int>(words_[index]));
    if constexpr (variant::accumulates_in_f16 != 0)
      return static_cast<Accumulator>(widen<f16>(static_cast<unsigned short>(words_[index / 2] >> (index % 2 * 16))));
    return static_cast<Accumulator>(accumulators_[index]);
  }

 private:
  /// Which of the lane's rows has this accumulator.
  static constexpr int line_of(int index) { return index / 4 / columns * 2 + index / 2 % 2; }

  /// Sixteen lines by one block of k, as four 8x8 matrices: A's go down the lines first, and B's along k.
  template <bool IsA>
  static void load_square(unsigned (&registers)[4], const unsigned char* stage, int first_line, int first_k) {
    using Place = InStage<IsA>;
    const int line = lane() / (IsA ? 8 : 16) % 2 * 8 + (Place::is_k_major ? lane() % 8 : 0);
    const int step = lane() / (IsA ? 16 : 8) % 2 * (block_depth / 2) + (Place::is_k_major ? 0 : lane() % 8);
    const unsigned address = shared_address(stage) + Place::moved(Place::offset(Place::warp_line() + line, step),
                                                                  Place::in_panel(first_line), first_k);
    load_matrices<!Place::is_k_major>(registers, address);
  }

  void multiply_block(int block, const unsigned* a, const unsigned* b) {
    if constexpr (variant::accumulates_in_f16 != 0) {
      asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
          : "+r"(words_[2 * block]), "+r"(words_[2 * block + 1])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    } else if constexpr (sizeof(Element) == 1) {
#define MULTIPLY(types)                                                                                                \
  asm("mma.sync.aligned.m16n8k32.row.col." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
      : "+r"(words_[4 * block]), "+r"(words_[4 * block + 1]), "+r"(words_[4 * block + 2]), "+r"(words_[4 * block + 3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
      if constexpr (variant::a_type == s8 && Input == s8) MULTIPLY("s32.s8.s8.s32");
      if constexpr (variant::a_type == s8 && Input == u8) MULTIPLY("s32.s8.u8.s32");
      if constexpr (variant::a_type == u8 && Input == s8) MULTIPLY("s32.u8.s8.s32");
      if constexpr (variant::a_type == u8 && Input == u8) MULTIPLY("s32.u8.u8.s32");
      if constexpr (variant::a_type == e4m3 && Input == e4m3) MULTIPLY("f32.e4m3.e4m3.f32");
      if constexpr (variant::a_type == e4m3 && Input == e5m2) MULTIPLY("f32.e4m3.e5m2.f32");
      if constexpr (variant::a_type == e5m2 && Input == e4m3) MULTIPLY("f32.e5m2.e4m3.f32");
      if constexpr (variant::a_type == e5m2 && Input == e5m2) MULTIPLY("f32.e5m2.e5m2.f32");
#undef MULTIPLY
    } else {
      multiply_halves<Input>(accumulators_ + 4 * block, a, b);
    }
  }

  // Only FP8 uses both, the second for the sums of one k-tile.
  float accumulators_[count] = {};
  unsigned words_[count] = {};
};

/// The element of 4 bytes or more that a lane takes from the eight lines by four values of k that start here.
template <bool IsA, class Value>
Value fragment_element(const unsigned char* stage, int line, int step) {
  using Place = InStage<IsA>;
  int first = static_cast<int>(shared_address(stage)) + Place::offset(Place::warp_line() + lane() / 4, lane() % 4);
  if constexpr (sizeof(Value) == 8) asm("" : "+r"(first));  // Or the compiler holds a register for each line.
  const auto* const place = static_cast<const unsigned char*>(
      __cvta_shared_to_generic(static_cast<unsigned>(Place::moved(first, line, step))));
  if constexpr (IsA && sizeof(Value) == 16) {
    // The instruction wants like parts of two rows side by side. One wide load would cost moves at every use.
    return conjugated_if_asked<IsA>(
        Value{*reinterpret_cast<const volatile double*>(place), *reinterpret_cast<const volatile double*>(place + 8)});
  } else {
    return conjugated_if_asked<IsA>(Vector<Value, 1>::load(reinterpret_cast<const Value*>(place)).at(0));
  }
}

/// For tf32, f64 and c128.
template <class Value>
class WordMmaMultiplier : public MmaGrid {
  /// The steps of k that a lane holds, four apart. In f64 two draw less power than one.
  static constexpr int steps = sizeof(Value) == 4 || (sizeof(Value) == 8 && variant::has_tall_f64_mma != 0) ? 2 : 1;

 public:
  static constexpr int block_depth = 4 * steps;

  struct Fragments {
    Value a[rows][2 * steps];
    Value b[columns][steps];

    void load(const unsigned char* stage, int step) {
#pragma unroll
      for (int index = 0; index < rows * 2 * steps; ++index) {
        const int within = index % (2 * steps);
        a[index / (2 * steps)][within] =
            rounded_element<true>(stage, index / (2 * steps) * 16 + within % 2 * 8, step + within / 2 * 4);
      }
#pragma unroll
      for (int index = 0; index < columns * steps; ++index) {
        b[index / steps][index % steps] = rounded_element<false>(stage, index / steps * 8, step + index % steps * 4);
      }
    }
  };

  void multiply(const Fragments& fragments) {
    // A complex sum takes two instructions, which are kept far apart because the second waits for the first.
#pragma unroll
    for (int pass = 0; pass < (is_complex(variant::b_type) ? 2 : 1); ++pass) {
#pragma unroll
      for (int block = 0; block < rows * columns; ++block) {
        multiply_block(accumulators_ + 4 * block, fragments.a[block / columns], fragments.b[block % columns], pass);
      }
    }
  }

  [[nodiscard]] Value accumulator(int index) const { return accumulators_[index]; }

 private:
  template <bool IsA>
  static Value rounded_element(const unsigned char* stage, int line, int step) {
    Value value = fragment_element<IsA, Value>(stage, line, step);
    // The tensor cores would truncate.
    if constexpr (sizeof(Value) == 4) {
#if __CUDA_ARCH__ >= 900  // One instruction, where rounding ties away takes three.
      asm("{ .reg .b32 rounded; cvt.rn.tf32.f32 rounded, %0; mov.b32 %0, rounded; }" : "+f"(value));
#else
      asm("{ .reg .b32 rounded; cvt.rna.tf32.f32 rounded, %0; mov.b32 %0, rounded; }" : "+f"(value));
#endif
    }
    return value;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): the instruction writes them.
  static void multiply_block(float* accumulators, const float* a, const float* b, int /*pass*/) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
        "%3};"
        : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3])
        : "r"(bits_of_float(a[0])), "r"(bits_of_float(a[1])), "r"(bits_of_float(a[2])), "r"(bits_of_float(a[3])),
          "r"(bits_of_float(b[0])), "r"(bits_of_float(b[1])));
  }

  static void multiply_f64(double& sum0, double& sum1, double& sum2, double& sum3, double upper, double lower,
                           double b) {
    if constexpr (variant::has_tall_f64_mma != 0) {
      asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+d"(sum0), "+d"(sum1), "+d"(sum2), "+d"(sum3)
          : "d"(upper), "d"(lower), "d"(b));
    } else {
      asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+d"(sum0), "+d"(sum1)
          : "d"(upper), "d"(b));
      asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+d"(sum2), "+d"(sum3)
          : "d"(lower), "d"(b));
    }
  }

  static void multiply_block(double* accumulators, const double* a, const double* b, int /*pass*/) {
    if constexpr (steps == 2) {
      asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
          "%3};"
          : "+d"(accumulators[0]), "+d"(accumulators[1]), "+d"(accumulators[2]), "+d"(accumulators[3])
          : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
    } else {
      multiply_f64(accumulators[0], accumulators[1], accumulators[2], accumulators[3], a[0], a[1], b[0]);
    }
  }

  static void multiply_block(Complex<double>* accumulators, const Complex<double>* a, const Complex<double>* b,
                             int pass) {
    const double upper = pass == 0 ? a[0].real : a[0].imaginary;
    const double lower = pass == 0 ? a[1].real : a[1].imaginary;
    multiply_f64(accumulators[0].real, accumulators[1].real, accumulators[2].real, accumulators[3].real, upper, lower,
                 pass == 0 ? b->real : -b->imaginary);
    multiply_f64(accumulators[0].imaginary, accumulators[1].imaginary, accumulators[2].imaginary,
                 accumulators[3].imaginary, upper, lower, pass == 0 ? b->imaginary : b->real);
  }

  Value accumulators_[count] = {};
};

}  // namespace gemmsmith::detail::cuda::multistage
