// The formula's auxiliary operands, as one consumer of the Hopper kernel reads them for one tile.
//
// A load in the middle of the epilogue would leave the tensor cores idle, so vectors and scalars are fetched before the
// main loop and kept in shared memory, and those with an entry for each element are staged there as D is.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/hopper/device/subtile.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int staged_inputs = shape.staged_inputs;
inline constexpr int staged_outputs = shape.staged_outputs;

constexpr bool has_bit(int bits, int index) { return index < 31 && (bits >> index) % 2 != 0; }
/// How many of the lower bits are set.
constexpr int rank_of(int bits, int index) { return count_bits(bits % (1 << index)); }

/// Calls `visitor.operator()<Auxiliary, Rank>()` for each auxiliary operand that has a bit.
template <int Bits, int Auxiliary = 0, class Visitor>
void for_each_of(Visitor visitor) {
  if constexpr (has_bit(Bits, Auxiliary)) visitor.template operator()<Auxiliary, rank_of(Bits, Auxiliary)>();
  if constexpr ((Bits >> Auxiliary) > 1) for_each_of<Bits, Auxiliary + 1>(visitor);
}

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
  void fetch(const WorkTile& tile, int row) {
    if constexpr (Auxiliary < auxiliary_count) {
      constexpr AuxiliaryShape auxiliary = shape_of<Auxiliary>;
      if constexpr (is_cached(Auxiliary)) {
#pragma unroll
        for (int turn = 0; turn < turns<Auxiliary>; ++turn) {
          const int index = 128 * turn + thread();
          const long long place =
              offset<Auxiliary>(min(row + index, tile.row_end - 1), min(tile.column + index, tile.column_end - 1));
          if ((auxiliary.is_of_a || auxiliary.is_of_b) && tile.k_end == 0) continue;
#pragma unroll
          for (int half = 0; half < copies<Auxiliary>; ++half) {
            are_of_gate = half == 1;
            fetched_[slot_of<Auxiliary>()][turn] = word_of(elements<Auxiliary>().code(place));
          }
          are_of_gate = false;
        }
      }
      fetch<Auxiliary + 1>(tile, row);
    }
  }

  /// Every thread of the consumer must call it, after the main loop.
  void share(unsigned consumer) const {
    if constexpr (variant::cached_auxiliaries != 0) {
      meet<128>(of_consumer + consumer);  // The tile before has been written.
      store<0>();
      meet<128>(of_consumer + consumer);
    }
  }

  /// Names the element that the next reads and writes are for, by its place in the consumer's part of the tile. Those
  /// outside D go through the formula too, at the coordinates of its edge, so that no load needs a branch.
  void move_to(int row, int column, bool is_inside) {
    row_ = row;
    column_ = column;
    is_inside_ = is_inside;
  }
  /// The elements of the staged inputs that the next reads give, and those of the outputs that the last writes left,
  /// which are not yet rounded.
  [[nodiscard]] Output& staged_input(int rank) { return inputs_[rank]; }
  [[nodiscard]] Stored<epilogue_type> staged_output(int rank) const { return outputs_[rank]; }
  [[nodiscard]] bool counts() const { return is_inside_; }

  template <int Auxiliary>
  [[nodiscard]] Elements<shape_of<Auxiliary>.type> elements() const {
    if constexpr (shape_of<Auxiliary>.is_batched) return {strided_of<Auxiliary>(), offsets_[Auxiliary]};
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
      return cache_[slot_of<Auxiliary>() * length +
                    (auxiliary.varies_by_column ? column_ : (auxiliary.varies_by_row ? row_ : 0))];
    } else if constexpr (has_bit(variant::staged_inputs, Auxiliary)) {
      const auto& code =
          reinterpret_cast<const Stored<auxiliary.type>&>(inputs_[rank_of(variant::staged_inputs, Auxiliary)]);
      return widened<To, auxiliary.type>(code);
    } else if constexpr (auxiliary.on_host) {
      return Auxiliaries::read<Auxiliary, To>(row, column);
    } else {
      return elements<Auxiliary>().template read<To>(offset<Auxiliary>(row, column));
    }
  }

  template <int Auxiliary, int From>
  void write(long long row, long long column, Stored<From> value) {
    if constexpr (has_bit(variant::staged_outputs, Auxiliary)) {
      outputs_[rank_of(variant::staged_outputs, Auxiliary) + (takes_twin<Auxiliary>() ? 1 : 0)] = value;
    } else if (is_inside_) {
      elements<Auxiliary>().write(offset<Auxiliary>(row, column), to_output<shape_of<Auxiliary>.type, From>(value));
    }
  }

 private:
  static constexpr int length = shape.vector_length();
  template <int Auxiliary>
  static constexpr int turns = shape_of<Auxiliary>.varies_by_column ? (variant::tile_n + 127) / 128 : 1;

  static constexpr bool is_cached(int auxiliary) { return has_bit(variant::cached_auxiliaries, auxiliary); }
  template <int Auxiliary>
  static constexpr int copies = shape_of<Auxiliary>.has_twin ? 2 : 1;
  /// In the cache. A twin has the next.
  template <int Auxiliary>
  static constexpr int first_slot = halves * rank_of(variant::cached_auxiliaries, Auxiliary);
  template <int Auxiliary>
  [[nodiscard]] int slot_of() const {
    return first_slot<Auxiliary> + (takes_twin<Auxiliary>() ? 1 : 0);
  }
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
        for (int turn = 0; turn < copies<Auxiliary> * turns<Auxiliary>; ++turn) {
          const int slot = first_slot<Auxiliary> + turn / turns<Auxiliary>;
          const int index = 128 * (turn % turns<Auxiliary>)+thread();
          const unsigned word = fetched_[slot][turn % turns<Auxiliary>];
          if (index < length)
            cache_[slot * length + index] =
                type == f32 ? float_of_bits(word) : widen<type>(static_cast<Stored<type>>(word));
        }
      }
      store<Auxiliary + 1>();
    }
  }

  float* cache_;
  long long offsets_[auxiliary_count + 1] = {};
  unsigned fetched_[halves * count_bits(variant::cached_auxiliaries) + 1][2] = {};
  int row_ = 0;
  int column_ = 0;
  bool is_inside_ = true;
  Output inputs_[staged_inputs + 1] = {};
  Stored<epilogue_type> outputs_[staged_outputs + 1] = {};
};

}  // namespace gemmsmith::detail::cuda::hopper
