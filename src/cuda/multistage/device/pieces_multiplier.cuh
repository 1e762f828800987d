// A warp's part of an f32 or c64 tile, on the tensor cores. Each f32 is cut into three bf16 pieces of eight bits, and
// six of the nine products of pieces are summed. The other three are below 2^-21 of the whole, and are zero wherever
// f32 holds the product exactly.
//
// The pieces cannot stand for an infinity, a NaN or bits below 2^-133. A block that meets one of those, or whose sums
// overflow, multiplies its tile again with plain multiply-adds.
#pragma once

#include "cuda/common/device/pieces.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/multistage/device/mma_multiplier.cuh"

namespace gemmsmith::detail::cuda::multistage {

template <class Value>
class PiecesMultiplier : public MmaGrid {
  static constexpr int parts = sizeof(Value) / sizeof(float);
  /// A lane's elements of one line: every fourth value of k. A and B agree on that, so their order does not matter.
  using Line = Value[4];

 public:
  static constexpr int block_depth = 16;

  struct Fragments {
    Line a[2 * rows];
    Line b[columns];

    void load(const unsigned char* stage, int first_k) {
#pragma unroll
      for (int index = 0; index < 2 * rows; ++index) load_line<true>(a[index], stage, 8 * index, first_k);
#pragma unroll
      for (int index = 0; index < columns; ++index) load_line<false>(b[index], stage, 8 * index, first_k);
    }
  };

  void multiply(const Fragments& fragments) {
    Pieces<2> b[columns][parts];
#pragma unroll
    for (int index = 0; index < columns * parts; ++index)
      cut(b[index / parts][index % parts], 0, fragments.b[index / parts], index % parts);
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      Pieces<4> a[parts];
#pragma unroll
      for (int index = 0; index < 2 * parts; ++index)
        cut(a[index / 2], index % 2, fragments.a[2 * row + index % 2], index / 2);
#pragma unroll
      for (int column = 0; column < columns; ++column)
        add_block(accumulators_ + 4 * (row * columns + column), a, b[column]);
    }
  }

  /// Every thread of the block must call it after the main loop. If true, the accumulators are zero again.
  bool must_repeat() {
    float spoilt = 0;
#pragma unroll
    for (int index = 0; index < count * parts; ++index)
      spoilt = fmaf(part_of(accumulators_[index / parts], index % parts), 0, spoilt);
    if (__syncthreads_or(static_cast<int>(spoilt != 0 || cutter_.has_failed())) == 0) return false;
#pragma unroll
    for (Value& accumulator : accumulators_) accumulator = {};
    return true;
  }

  void multiply_plainly(const unsigned char* stage) {
#pragma unroll 1
    for (int step = 0; step < variant::depth; ++step) {
      Value b[2 * columns];
#pragma unroll
      for (int index = 0; index < 2 * columns; ++index)
        b[index] = element_at<false>(stage, column_of(index / 2 * 4 + index % 2), step);
#pragma unroll
      for (int line = 0; line < 2 * rows; ++line) {
        const int first = 4 * (line / 2 * columns) + line % 2 * 2;
        const Value a = element_at<true>(stage, row_of(first), step);
#pragma unroll
        for (int index = 0; index < 2 * columns; ++index) {
          Value& accumulator = accumulators_[first + index / 2 * 4 + index % 2];
          accumulator = multiply_add(a, b[index], accumulator);
        }
      }
    }
  }

  [[nodiscard]] Value accumulator(int index) const { return accumulators_[index]; }

 private:
  /// An operand of mma.sync for each piece, the largest first.
  template <int Registers>
  struct Pieces {
    unsigned registers[3][Registers];
  };

  static float part_of(float value, int /*part*/) { return value; }
  static float part_of(Complex<float> value, int part) { return part == 0 ? value.real : value.imaginary; }

  template <bool IsA>
  static void load_line(Line& line, const unsigned char* stage, int first_line, int first_k) {
    using Place = InStage<IsA>;
    if constexpr (parts == 1 && Place::is_k_major) {
      unsigned words[4];
      load_matrices(
          words, shared_address(stage) +
                     Place::moved(Place::offset(Place::warp_line() + lane() % 8, lane() / 8 * 4), first_line, first_k));
#pragma unroll
      for (int index = 0; index < 4; ++index) line[index] = float_of_bits(words[index]);
    } else {
#pragma unroll
      for (int index = 0; index < 4; ++index)
        line[index] = fragment_element<IsA, Value>(stage, first_line, first_k + 4 * index);
    }
  }

  template <int Registers>
  void cut(Pieces<Registers>& pieces, int half, const Line& line, int part) {
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const PiecePairs cut = cutter_.cut(part_of(line[2 * pair], part), part_of(line[2 * pair + 1], part));
#pragma unroll
      for (int piece = 0; piece < 3; ++piece) pieces.registers[piece][pair * Registers / 2 + half] = cut.pairs[piece];
    }
  }

  /// The tensor cores truncate, so a block is summed apart, least products first, and then added with proper rounding.
  static Quad<float> product_of(const Pieces<4>& a, const Pieces<2>& b) {
    Quad<float> sums{};
    const auto add = [&](int of_a, int of_b) {
      multiply_halves<bf16>(sums.values, a.registers[of_a], b.registers[of_b]);
    };
    add(2, 0);
    add(0, 2);
    add(1, 1);
    add(1, 0);
    add(0, 1);
    add(0, 0);
    return sums;
  }

  static void add_block(float* accumulators, const Pieces<4>* a, const Pieces<2>* b) {
    const Quad<float> sums = product_of(*a, *b);
#pragma unroll
    for (int index = 0; index < 4; ++index) accumulators[index] += sums.values[index];
  }

  static void add_block(Complex<float>* accumulators, const Pieces<4>* a, const Pieces<2>* b) {
    const Quad<float> sums[2][2] = {{product_of(a[0], b[0]), product_of(a[0], b[1])},
                                    {product_of(a[1], b[0]), product_of(a[1], b[1])}};
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      accumulators[index].real += sums[0][0].values[index] - sums[1][1].values[index];
      accumulators[index].imaginary += sums[0][1].values[index] + sums[1][0].values[index];
    }
  }

  template <bool IsA>
  static Value element_at(const unsigned char* stage, int line, int step) {
    const unsigned char* const place = stage + InStage<IsA>::offset(InStage<IsA>::warp_line() + line, step);
    return conjugated_if_asked<IsA>(*reinterpret_cast<const Value*>(place));
  }

  Value accumulators_[count] = {};
  PieceCutter cutter_;
};

}  // namespace gemmsmith::detail::cuda::multistage
