// The formula's side operands, as one consumer of the Hopper kernel reads them for one tile.
//
// A load in the middle of the epilogue would leave the tensor cores idle, so vectors and scalars are fetched before the
// main loop and kept in shared memory, and one side with an entry for each element may come through the store buffers.
#pragma once

#include "cuda/kernels/formula.cuh"
#include "cuda/kernels/hopper/slab.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr bool streams_a_side = variant::streamed_side >= 0;

class TileSides : public Sides {
 public:
  /// `cache` is this consumer's own.
  TileSides(const Parameters& parameters, const KernelFormula& arguments, float* cache)
      : Sides{arguments, parameters.batch, 0}, cache_(cache) {}

  /// Call it when `matrix` has changed.
  template <int Side = 0>
  void find_matrices() {
    if constexpr (Side < side_count) {
      if constexpr (shape_of<Side>.is_batched)
        offsets_[Side] = formula.entries[Side].strided.batch_offset(batch, static_cast<unsigned>(matrix));
      find_matrices<Side + 1>();
    }
  }

  /// Starts on a tile. `row` is the consumer's first.
  template <int Side = 0>
  void fetch(const Parameters& parameters, int row, int column) {
    if constexpr (Side < side_count) {
      constexpr SideShape side = shape_of<Side>;
      if constexpr (is_cached(Side)) {
#pragma unroll
        for (int turn = 0; turn < turns<Side>; ++turn) {
          const int index = 128 * turn + thread();
          const long long place =
              offset<Side>(min(row + index, parameters.m - 1), min(column + index, parameters.n - 1));
          if (side.role > role_b_scale || parameters.k != 0)
            fetched_[slot_of(Side)][turn] = word_of(elements<Side>().code(place));
        }
      }
      fetch<Side + 1>(parameters, row, column);
    }
  }

  /// Every thread of the consumer must call it, after the main loop.
  void share(unsigned consumer) const {
    if constexpr (variant::cached_sides != 0) {
      asm volatile("bar.sync %0, 128;" ::"r"(1 + consumer) : "memory");  // The tile before has been written.
      store<0>();
      asm volatile("bar.sync %0, 128;" ::"r"(1 + consumer) : "memory");
    }
  }

  /// Names the element that the next reads and writes are for, by its place in the consumer's part of the tile. Those
  /// outside D go through the formula too, at the coordinates of its edge, so that no load needs a branch.
  void move_to(int row, int column, bool is_inside) {
    row_ = row;
    column_ = column;
    is_inside_ = is_inside;
  }
  void set_streamed(Output value) { streamed_ = value; }
  [[nodiscard]] bool counts() const { return is_inside_; }

  template <int Side>
  [[nodiscard]] Elements<shape_of<Side>.type> elements() const {
    if constexpr (shape_of<Side>.is_batched) return {formula.entries[Side].strided, offsets_[Side]};
    return Sides::elements<Side>();
  }

  /// The offset of the matrix at hand.
  template <int Side>
  [[nodiscard]] long long first_of() const {
    return offsets_[Side];
  }

  template <int Side, int To>
  [[nodiscard]] Stored<To> read(long long row, long long column) const {
    constexpr SideShape side = shape_of<Side>;
    if constexpr (is_cached(Side)) {
      return cache_[slot_of(Side) * length + (side.varies_by_column ? column_ : (side.varies_by_row ? row_ : 0))];
    } else if constexpr (Side == variant::streamed_side && To == f32) {
      return widen<side.type>(reinterpret_cast<const Stored<side.type>&>(streamed_));
    } else if constexpr (Side == variant::streamed_side) {
      return convert<To, side.type>(reinterpret_cast<const Stored<side.type>&>(streamed_));
    } else if constexpr (side.on_host) {
      return Sides::read<Side, To>(row, column);
    } else {
      return elements<Side>().template read<To>(offset<Side>(row, column));
    }
  }

  template <int Side, int From>
  void write(long long row, long long column, Stored<From> value) const {
    if (is_inside_) elements<Side>().write(offset<Side>(row, column), to_output<shape_of<Side>.type, From>(value));
  }

 private:
  static constexpr int length = shape.vector_length();
  template <int Side>
  static constexpr int turns = shape_of<Side>.varies_by_column ? (variant::tile_n + 127) / 128 : 1;

  static constexpr bool is_cached(int side) { return side < 31 && (variant::cached_sides >> side) % 2 != 0; }
  static constexpr int slot_of(int side) { return count_bits(variant::cached_sides % (1 << side)); }
  static unsigned word_of(float code) { return bits_of_float(code); }
  template <class Code>
  static unsigned word_of(Code code) {
    return static_cast<unsigned>(code);
  }
  static int thread() { return static_cast<int>(threadIdx.x % 128); }

  template <int Side>
  void store() const {
    if constexpr (Side < side_count) {
      if constexpr (is_cached(Side)) {
        constexpr int type = shape_of<Side>.type;
#pragma unroll
        for (int turn = 0; turn < turns<Side>; ++turn) {
          const int index = 128 * turn + thread();
          const unsigned word = fetched_[slot_of(Side)][turn];
          if (index < length)
            cache_[slot_of(Side) * length + index] =
                type == f32 ? float_of_bits(word) : widen<type>(static_cast<Stored<type>>(word));
        }
      }
      store<Side + 1>();
    }
  }

  float* cache_;
  long long offsets_[side_count + 1] = {};
  unsigned fetched_[count_bits(variant::cached_sides) + 1][2] = {};
  int row_ = 0;
  int column_ = 0;
  bool is_inside_ = true;
  Output streamed_{};
};

}  // namespace gemmsmith::detail::cuda::hopper
