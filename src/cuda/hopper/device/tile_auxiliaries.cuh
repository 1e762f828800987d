// The formula's auxiliary operands, as one consumer of the Hopper kernel reads them for one tile.
//
// A load in the middle of the epilogue would leave the tensor cores idle, so vectors and scalars are fetched before the
// main loop and kept in shared memory, and one auxiliary operand with an entry for each element may come through the
// store buffers.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/hopper/device/subtile.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr bool streams_an_auxiliary = variant::streamed_auxiliary >= 0;

class TileAuxiliaries : public Auxiliaries {
 public:
  /// `cache` is this consumer's own.
  TileAuxiliaries(const Parameters& parameters, const KernelFormula& arguments, float* cache)
      : Auxiliaries{arguments, parameters.batch, 0}, cache_(cache) {}

  /// Call it when `matrix` has changed.
  template <int Auxiliary = 0>
  void find_matrices() {
    if constexpr (Auxiliary < auxiliary_count) {
      if constexpr (shape_of<Auxiliary>.is_batched)
        offsets_[Auxiliary] = formula.entries[Auxiliary].strided.batch_offset(batch, static_cast<unsigned>(matrix));
      find_matrices<Auxiliary + 1>();
    }
  }

  /// Starts on a tile. `row` is the consumer's first.
  template <int Auxiliary = 0>
  void fetch(const Parameters& parameters, int row, int column) {
    if constexpr (Auxiliary < auxiliary_count) {
      constexpr AuxiliaryShape auxiliary = shape_of<Auxiliary>;
      if constexpr (is_cached(Auxiliary)) {
#pragma unroll
        for (int turn = 0; turn < turns<Auxiliary>; ++turn) {
          const int index = 128 * turn + thread();
          const long long place =
              offset<Auxiliary>(min(row + index, parameters.m - 1), min(column + index, parameters.n - 1));
          if ((!auxiliary.is_of_a && !auxiliary.is_of_b) || parameters.k != 0)
            fetched_[slot_of(Auxiliary)][turn] = word_of(elements<Auxiliary>().code(place));
        }
      }
      fetch<Auxiliary + 1>(parameters, row, column);
    }
  }

  /// Every thread of the consumer must call it, after the main loop.
  void share(unsigned consumer) const {
    if constexpr (variant::cached_auxiliaries != 0) {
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

  template <int Auxiliary>
  [[nodiscard]] Elements<shape_of<Auxiliary>.type> elements() const {
    if constexpr (shape_of<Auxiliary>.is_batched) return {formula.entries[Auxiliary].strided, offsets_[Auxiliary]};
    return Auxiliaries::elements<Auxiliary>();
  }

  /// The offset of the matrix at hand.
  template <int Auxiliary>
  [[nodiscard]] long long first_of() const {
    return offsets_[Auxiliary];
  }

  template <int Auxiliary, int To>
  [[nodiscard]] Stored<To> read(long long row, long long column) const {
    constexpr AuxiliaryShape auxiliary = shape_of<Auxiliary>;
    if constexpr (is_cached(Auxiliary)) {
      return cache_[slot_of(Auxiliary) * length +
                    (auxiliary.varies_by_column ? column_ : (auxiliary.varies_by_row ? row_ : 0))];
    } else if constexpr (Auxiliary == variant::streamed_auxiliary && To == f32) {
      return widen<auxiliary.type>(reinterpret_cast<const Stored<auxiliary.type>&>(streamed_));
    } else if constexpr (Auxiliary == variant::streamed_auxiliary) {
      return convert<To, auxiliary.type>(reinterpret_cast<const Stored<auxiliary.type>&>(streamed_));
    } else if constexpr (auxiliary.on_host) {
      return Auxiliaries::read<Auxiliary, To>(row, column);
    } else {
      return elements<Auxiliary>().template read<To>(offset<Auxiliary>(row, column));
    }
  }

  template <int Auxiliary, int From>
  void write(long long row, long long column, Stored<From> value) const {
    if (is_inside_)
      elements<Auxiliary>().write(offset<Auxiliary>(row, column), to_output<shape_of<Auxiliary>.type, From>(value));
  }

 private:
  static constexpr int length = shape.vector_length();
  template <int Auxiliary>
  static constexpr int turns = shape_of<Auxiliary>.varies_by_column ? (variant::tile_n + 127) / 128 : 1;

  static constexpr bool is_cached(int auxiliary) {
    return auxiliary < 31 && (variant::cached_auxiliaries >> auxiliary) % 2 != 0;
  }
  static constexpr int slot_of(int auxiliary) { return count_bits(variant::cached_auxiliaries % (1 << auxiliary)); }
  static unsigned word_of(float code) { return bits_of_float(code); }
  template <class Code>
  static unsigned word_of(Code code) {
    return static_cast<unsigned>(code);
  }
  static int thread() { return static_cast<int>(threadIdx.x % 128); }

  template <int Auxiliary>
  void store() const {
    if constexpr (Auxiliary < auxiliary_count) {
      if constexpr (is_cached(Auxiliary)) {
        constexpr int type = shape_of<Auxiliary>.type;
#pragma unroll
        for (int turn = 0; turn < turns<Auxiliary>; ++turn) {
          const int index = 128 * turn + thread();
          const unsigned word = fetched_[slot_of(Auxiliary)][turn];
          if (index < length)
            cache_[slot_of(Auxiliary) * length + index] =
                type == f32 ? float_of_bits(word) : widen<type>(static_cast<Stored<type>>(word));
        }
      }
      store<Auxiliary + 1>();
    }
  }

  float* cache_;
  long long offsets_[auxiliary_count + 1] = {};
  unsigned fetched_[count_bits(variant::cached_auxiliaries) + 1][2] = {};
  int row_ = 0;
  int column_ = 0;
  bool is_inside_ = true;
  Output streamed_{};
};

}  // namespace gemmsmith::detail::cuda::hopper
