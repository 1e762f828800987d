// How the mixed-input main loops turn a stage of narrow weights into fragments of A. There is a class for each form in
// which the weights lie, and an object for each block of 64 rows that a consumer multiplies.
//
// A thread's loads from a stage have ended when the tensor cores have used them, so a stage that is released after that
// needs no fence.
#pragma once

#include "cuda/common/device/mma.cuh"
#include "cuda/common/device/weight_decoder.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Decoder = WeightDecoder<1, variant::uses_mma != 0>;
inline constexpr int fragments_per_k_tile = Decoder::fragments_per_k_tile;
static_assert(row_blocks == 1);

/// Of a block's weights in a stage. With a gate, block 0 has the gates'.
inline unsigned weights_offset(const Assignment& assignment, int block) {
  constexpr int row_bytes =
      variant::weight_form == plain_transposed_weights ? 1 : weight_tile_depth * variant::weight_bits / 8;
  return (block * variant::tile_m + assignment.row_in_tile) * row_bytes;
}

/// The forms in which k runs along the weights' lines.
class WeightsAlongK {
 public:
  WeightsAlongK(const Assignment& assignment, int block)
      : decoder_(
            assignment.auxiliaries.of_gate(block == 0), assignment.tile.k_end,
            [&](int line) { return min(assignment.row + row_of(2 * line), assignment.tile.row_end - 1); },
            assignment.tile.first_k_tile) {}

  void prefetch(unsigned last_k_tile) const { decoder_.prefetch(last_k_tile); }
  void start() { decoder_.start(); }
  /// For each k-tile in turn. It needs no stage.
  void advance() { decoder_.advance(); }
  [[nodiscard]] float scale_of_sums(int line) const { return decoder_.scale_of_sums(line); }

 protected:
  Decoder decoder_;
};

class PackedWeights : public WeightsAlongK {
 public:
  using WeightsAlongK::WeightsAlongK;

  void load(unsigned start) {
#pragma unroll
    for (int page = 0; page < pages; ++page)
      pages_[page] = load_shared(start + threadIdx.x % 128 * 16 + page * weight_page_bytes);
  }

  void decode(unsigned (&registers)[4], int fragment) const {
    decoder_.decode(registers, pages_[fragment / Decoder::fragments_per_page], 0, fragment);
  }

  /// For mma.sync: two fragments of the eight columns of B that start here.
  static void load_activations(unsigned (&registers)[4], unsigned start, int pair) {
    constexpr int b_tile_bytes = shape.b().bytes();
    constexpr int pair_bytes = 64;
    const unsigned own = swizzled<k_tile_bytes>(threadIdx.x % 8 * k_tile_bytes + threadIdx.x / 8 % 4 * 16);
    load_matrices(registers, start + pair / 2 * b_tile_bytes + (own ^ (pair % 2U * pair_bytes)));
  }

 private:
  static constexpr int pages = fragments_per_k_tile / Decoder::fragments_per_page;

  uint4 pages_[pages] = {};
};

/// Rows of bytes, as TMA brings them. Only mma.sync takes them, since both inputs must then have k in another order:
/// each of four neighbouring lanes takes a run of 32.
class PlainWeights : public WeightsAlongK {
 public:
  using WeightsAlongK::WeightsAlongK;

  void load(unsigned start) {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const unsigned row = threadIdx.x / 32 % 4 * warp_rows + row_of(2 * index);
      runs_[index] = load_shared(start + swizzled<k_tile_bytes>(row * k_tile_bytes + lane() % 4 * 32 + index / 2 * 16));
    }
  }

  void decode(unsigned (&registers)[4], int fragment) const {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const uint4& run = runs_[fragment / 4 * 2 + index % 2];
      const unsigned words[4] = {run.x, run.y, run.z, run.w};
      registers[index] = decoder_.decode_pair<true>(words[fragment % 4], index / 2, index % 2, fragment);
    }
  }

  static void load_activations(unsigned (&registers)[4], unsigned start, int pair) {
    constexpr int b_tile_bytes = shape.b().bytes();
    const uint4 run = load_shared(start + lane() % 4 / 2 * b_tile_bytes +
                                  swizzled<k_tile_bytes>(lane() / 4 * k_tile_bytes + lane() % 2 * 64 + pair * 16));
    registers[0] = run.x;
    registers[1] = run.y;
    registers[2] = run.z;
    registers[3] = run.w;
  }

 private:
  uint4 runs_[4] = {};
};

/// A table that may change with every step of k, but is the same for a warp's sixteen rows. Each lane fetches four
/// entries of the next k-tile.
template <int Role, class Prepare, bool IsPresent = applies<Role, true>()>
class StepTable {
 public:
  static constexpr int type = -1;

  StepTable(const Auxiliaries& /*auxiliaries*/, const WorkTile& /*tile*/, int /*row*/) {}
  void fetch() {}
  void advance() {}
  static unsigned at(int /*eighth*/) { return Prepare::absent(); }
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
      unsigned column = min(next_step_, last_step_);
      if constexpr (shape_of<auxiliary>.has_column_groups) column /= static_cast<unsigned>(entry_.group_columns);
      if constexpr (on_host) {
        code = number<s32>(entry_.alpha);
      } else {
        code = elements_.code(offset_ + static_cast<int>(column) * static_cast<int>(entry_.strided.column_stride));
      }
      next_step_ += 32;
    }
  }

  void advance() {
#pragma unroll
    for (int index = 0; index < 4; ++index) held_[index] = Prepare::template of<type>(codes_[index]);
    fetch();
  }

  /// Of this lane's step among the eight from `8 * eighth` on. Every lane must call it.
  [[nodiscard]] unsigned at(int eighth) const { return from_lane(held_[eighth / 4], eighth % 4 * 8 + lane() / 4); }

 private:
  const FormulaEntry& entry_;
  Elements<shape_of<auxiliary>.type> elements_;
  int offset_;
  unsigned next_step_;
  unsigned last_step_;
  Stored<type> codes_[4] = {};
  unsigned held_[4] = {};
};

/// Weights whose lines run along m, as in a backward pass. A warp decodes the fragments that a forward pass would, and
/// transposes them.
class TransposedWeights {
 public:
  TransposedWeights(const Assignment& assignment, int /*block*/)
      : scales_(assignment.auxiliaries, assignment.tile, assignment.row),
        zero_points_(assignment.auxiliaries, assignment.tile, assignment.row) {}

  static void prefetch(unsigned /*last_k_tile*/) {}
  void start() {
    scales_.fetch();
    zero_points_.fetch();
  }
  void advance() {
    scales_.advance();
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
  using Scales = StepTable<role_a_scale, WeightCodec::Scale>;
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
  StepTable<role_a_zero_point, WeightCodec::Offset> zero_points_;
  unsigned words_[fragments_per_k_tile * words] = {};
};

/// All of a consumer's blocks.
template <class Form>
class WeightBlocks {
 public:
  explicit WeightBlocks(const Assignment& assignment) : first_(assignment, 0), last_(assignment, wgmma_blocks - 1) {}

  [[nodiscard]] Form& operator[](int block) { return block == 0 ? first_ : last_; }

  template <class Visitor>
  void for_each(Visitor visitor) {
    visitor(first_, 0);
    if constexpr (wgmma_blocks == 2) visitor(last_, 1);
  }

 private:
  Form first_;
  Form last_;
};

template <int Chosen>
auto weights_for(const Assignment& assignment) {
  if constexpr (Chosen == packed_weights) {
    return WeightBlocks<PackedWeights>(assignment);
  } else if constexpr (Chosen == plain_weights) {
    return WeightBlocks<PlainWeights>(assignment);
  } else {
    return WeightBlocks<TransposedWeights>(assignment);
  }
}

inline void prefetch_tables(const Assignment& assignment) {
  weights_for<variant::weight_form>(assignment).for_each([&](const auto& weights, int /*block*/) {
    weights.prefetch(assignment.tile.last_k_tile);
  });
}

}  // namespace gemmsmith::detail::cuda::hopper
