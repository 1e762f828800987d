// Narrow weights whose lines run along m, as in a backward pass. weights.cuh says how the class is used.
#pragma once

#include "cuda/common/device/scale_shift.cuh"
#include "cuda/common/device/weight_codec.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// A table that may change with every step of k, but is the same for a warp's sixteen rows. Each lane fetches four
/// entries of the next k-tile.
template <int Role, class Prepare, bool IsPresent = applies<Role, true>()>
class StepTable {
 public:
  static constexpr int type = -1;

  StepTable(const Auxiliaries& /*auxiliaries*/, const WorkTile& /*tile*/, int /*row*/) {}
  void fetch() {}
  void advance(ScaleShift /*shift*/ = {}) {}
  [[nodiscard]] unsigned at(int /*eighth*/) const { return Prepare::absent(); }
};

template <int Role, class Prepare>
class StepTable<Role, Prepare, true> {
  static constexpr int auxiliary = index_of_role<Role>();
  static constexpr bool on_host = shape_of<auxiliary>.on_host;

 public:
  static constexpr int type = on_host ? s32 : shape_of<auxiliary>.type;

  StepTable(const Auxiliaries& auxiliaries, const WorkTile& tile, int row)
      : entry_(auxiliaries.formula.entries[auxiliary]),
        elements_(auxiliaries.elements<auxiliary>()),
        offset_(static_cast<int>(auxiliaries.offset<auxiliary>(min(row, tile.row_end - 1), 0))),
        next_step_(tile.first_k_tile * weight_tile_depth + lane()),
        last_step_(tile.k_end - 1) {}

  void fetch() {
#pragma unroll
    for (Stored<type>& code : codes_) {
      code = code_at(next_step_);
      next_step_ += 32;
    }
  }

  void advance(ScaleShift shift = {}) {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      if constexpr (Role == role_a_scale && WeightCodec::needs_shift(type)) {
        held_[index] = Prepare::template of_value<type>(widen<type>(codes_[index]) * shift.factor);
      } else {
        held_[index] = Prepare::template of<type>(codes_[index]);
      }
    }
    fetch();
  }

  /// Of this lane's step among the eight from `8 * eighth` on. Every lane must call it.
  [[nodiscard]] unsigned at(int eighth) const { return from_lane(held_[eighth / 4], eighth % 4 * 8 + lane() / 4); }

  /// A bound on the magnitudes of the entries that the tile needs. Every lane must call it.
  [[nodiscard]] float largest_in(const WorkTile& tile) const {
    constexpr unsigned together = 32;
    float largest = 0;
#pragma unroll 1
    for (unsigned step = tile.first_k_tile * weight_tile_depth; step < tile.last_k_tile * weight_tile_depth;
         step += 32 * together) {
#pragma unroll
      for (unsigned turn = 0; turn < together; ++turn)
        largest = fmaxf(largest, fabsf(widen<type>(code_at(step + 32 * turn + lane()))));
    }
    return largest_among<32>(largest);
  }

 private:
  [[nodiscard]] Stored<type> code_at(unsigned step) const {
    unsigned column = min(step, last_step_);
    if constexpr (shape_of<auxiliary>.has_column_groups) column /= static_cast<unsigned>(entry_.group_columns);
    if constexpr (on_host) {
      return number<s32>(entry_.alpha);
    } else {
      return elements_.code(offset_ + static_cast<int>(column) * static_cast<int>(entry_.strided.column_stride));
    }
  }

  const FormulaEntry& entry_;
  Elements<shape_of<auxiliary>.type> elements_;
  int offset_;
  unsigned next_step_;
  unsigned last_step_;
  Stored<type> codes_[4] = {};
  unsigned held_[4] = {};
};

/// A warp decodes the fragments that a forward pass would, and transposes them.
template <class Scales = StepTable<role_a_scale, WeightCodec::Scale>>
class TransposedWeights {
 public:
  TransposedWeights(const Assignment& assignment, int /*block*/)
      : scales_(assignment.auxiliaries, assignment.tile, assignment.row),
        zero_points_(assignment.auxiliaries, assignment.tile, assignment.row) {}

  static void prefetch(unsigned /*last_k_tile*/) {}
  void start(const WorkTile& tile) {
    scales_.fetch();
    zero_points_.fetch();
    if constexpr (shifts_scales) shift_ = ScaleShift::under<variant::a_type>(scales_.largest_in(tile));
  }
  [[nodiscard]] float factor_of_sums(int /*line*/) const {
    return shifts_scales ? shift_.inverse() : WeightCodec::factor_left_over(Scales::type);
  }
  void advance() {
    scales_.advance(shift_);
    zero_points_.advance();
  }

  void load(unsigned start) {
    if constexpr (are_packed) {
      load_pages(start);
    } else {
      load_lines(start);
    }
  }

  void decode(unsigned (&registers)[4], int fragment) const {
    constexpr int scale_type = Scales::type;
#pragma unroll
    for (int line = 0; line < 2; ++line) {
      const unsigned offset = zero_points_.at(2 * fragment + line);
      const unsigned scale = scales_.at(2 * fragment + line);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const unsigned pair =
            words == 1
                ? WeightCodec::decode<scale_type>(words_[fragment], 2 * half + line, offset, scale)
                : WeightCodec::decode<scale_type, !are_packed>(words_[words * fragment + half], line, offset, scale);
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(registers[2 * line + half]) : "r"(pair));
      }
    }
  }

 private:
  static constexpr bool shifts_scales = WeightCodec::needs_shift(Scales::type);
  static constexpr bool are_packed = variant::weight_form == transposed_weights;
  /// That hold a lane's part of a fragment.
  static constexpr int words = variant::weight_bits / 4;

  /// A block's part of a stage has 64 steps of two tiles of lines.
  void load_pages(unsigned start) {
    const unsigned own_byte = threadIdx.x / 32 % 4 * words * 4;
    start += own_byte / 16 * weight_page_bytes + own_byte % 16 + lane() * 16;
#pragma unroll
    for (int index = 0; index < fragments_per_k_tile * words; ++index) {
      const int fragment = index / words;
      words_[index] = load_shared_word(start + fragment / 4 * words * weight_page_bytes +
                                       fragment % 4 * (weight_page_bytes / 4) + index % words * 4);
    }
  }

  /// A stage has a row of bytes for each step of k. Each word gets the same pairs as a packed one, but adjacent.
  void load_lines(unsigned start) {
    start += threadIdx.x / 32 % 4 * warp_rows + lane() % 4 / 2 * 4 + lane() / 4 * k_tile_bytes;
#pragma unroll
    for (int index = 0; index < fragments_per_k_tile * words; ++index) {
      const unsigned first = swizzled<k_tile_bytes>(start) + index / 2 * 16 * k_tile_bytes + index % 2 * 8;
      words_[index] = __byte_perm(load_shared_word(first), load_shared_word(first + 8 * k_tile_bytes),
                                  lane() % 2 == 0 ? 0x5410 : 0x7632);
    }
  }

  Scales scales_;
  ScaleShift shift_;
  StepTable<role_a_zero_point, WeightCodec::Offset> zero_points_;
  unsigned words_[fragments_per_k_tile * words] = {};
};

}  // namespace gemmsmith::detail::cuda::hopper
