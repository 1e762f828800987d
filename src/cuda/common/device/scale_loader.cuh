// A scale or zero point that a main loop applies. A k-tile is 128 of k.
//
// Lanes that need the same entries take turns along k: each fetches for a later part of it, and hands the value round
// when that comes. A fetch so has several k-tiles to arrive, which it needs while the weights keep memory busy.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/quantizing.cuh"

namespace gemmsmith::detail::cuda {

inline constexpr int k_tile_depth = 128;

/// Prepares scales as f32.
struct WideScale {
  static float absent() { return 1; }
  template <int Type>
  static float of(Stored<Type> code) {
    return widen<Type>(code);
  }
};

/// The entries over some of A's rows, which four neighbouring lanes share, or of B's columns, which every fourth lane
/// shares. There are `PerKTile` for each line in a k-tile, so the groups must be that part of a k-tile or, if
/// `PerKTile` is 1, any multiple of one. Offsets must fit in 32 bits. `Prepare::of<Type>(code)` turns an entry into the
/// word that the loop wants. A table that the formula lacks, or applies to the finished sum, gives `Prepare::absent()`.
/// The first `GateLines` take the gate's entries.
template <int Role, class Prepare, int Lines, int PerKTile = 1, int GateLines = 0,
          bool IsPresent = applies<Role, true>()>
class ScaleLoader {
 public:
  static constexpr int type = -1;

  template <class LineOf>
  ScaleLoader(const Auxiliaries& /*auxiliaries*/, long long /*k*/, LineOf /*line_of*/, unsigned /*first_k_tile*/) {}
  void prefetch(unsigned /*last_k_tile*/) const {}
  void start() {}
  void advance(unsigned /*k_tiles_done*/) {}
  void fetch_ahead() {}
  [[nodiscard]] static auto at(int /*line*/, int /*part*/ = 0) { return Prepare::absent(); }
};

template <int Role, class Prepare, int Lines, int PerKTile, int GateLines>
class ScaleLoader<Role, Prepare, Lines, PerKTile, GateLines, true> {
  static constexpr int auxiliary = index_of_role<Role>();
  static constexpr bool is_of_a = shape_of<auxiliary>.is_of_a;
  static constexpr bool on_host = shape_of<auxiliary>.on_host;
  static constexpr bool varies_along_k =
      is_of_a ? shape_of<auxiliary>.varies_by_column : shape_of<auxiliary>.varies_by_row;
  static constexpr unsigned lanes_sharing = is_of_a ? 4 : 8;
  /// The entries that a lane holds for each line. Several if a k-tile has more parts than there are lanes to share
  /// them.
  static constexpr int held = varies_along_k && PerKTile > lanes_sharing ? PerKTile / lanes_sharing : 1;

 public:
  static constexpr int type = on_host ? s32 : shape_of<auxiliary>.type;

  /// `line_of` gives the row or column for each index below `Lines`, inside the matrix. `k` is not 0.
  template <class LineOf>
  ScaleLoader(const Auxiliaries& auxiliaries, long long k, LineOf line_of, unsigned first_k_tile)
      : entry_(auxiliaries.formula.entries[auxiliary]),
        table_(auxiliaries),
        gate_table_(auxiliaries.of_gate(true)),
        last_part_(static_cast<unsigned>((k - 1) / (k_tile_depth / PerKTile))),
        next_part_(first_k_tile * PerKTile) {
#pragma unroll
    for (int line = 0; line < Lines; ++line) {
      offsets_[line] = static_cast<int>(is_of_a ? auxiliaries.offset<auxiliary>(line_of(line), 0)
                                                : auxiliaries.offset<auxiliary>(0, line_of(line)));
    }
  }

  /// Starts the entries up to this k-tile on their way to L2. With several for a k-tile, that takes longer than it
  /// saves.
  void prefetch(unsigned last_k_tile) const {
    if constexpr (varies_along_k && PerKTile == 1) {
#pragma unroll 1
      for (unsigned part = next_part_; part < last_k_tile; part += lanes_sharing) {
#pragma unroll
        for (int line = 0; line < Lines; ++line) {
          const auto& elements = table_of(line).elements;
          const long long place = elements.first + (offsets_[line] + along_k(part));
          asm volatile("prefetch.global.L2 [%0];" ::"l"(elements.base + (elements.is_four_bits ? place >> 1 : place)));
        }
      }
    }
  }

  /// For each line, a bound on the magnitudes of its entries in these k-tiles. Every lane must call it.
  void find_largest(float (&largest)[Lines], unsigned first_k_tile, unsigned last_k_tile) const {
    constexpr int together = PerKTile == 1 ? 4 : 8;
    for (float& one : largest) one = 0;
#pragma unroll 1
    for (unsigned part = first_k_tile * PerKTile; part < last_k_tile * PerKTile;
         part += unsigned{together} * lanes_sharing) {
#pragma unroll
      for (int index = 0; index < together * Lines; ++index) {
        const float entry = widen<type>(code_at(index % Lines, part + index / Lines * lanes_sharing));
        largest[index % Lines] = fmaxf(largest[index % Lines], fabsf(entry));
      }
    }
    for (float& one : largest) one = largest_among<lanes_sharing, is_of_a ? 1 : 4>(one);
  }

  /// Sends for the first entries. Nothing before it reads the table.
  void start() { fetch(); }

  /// Call it and then fetch_ahead() for each k-tile in turn, the first too, in every lane. Advance all tables before
  /// any fetches: a warp cannot wait for an old load without waiting for a newer one.
  void advance(unsigned k_tiles_done) {
    turn_ = k_tiles_done * PerKTile % lanes_sharing;
    if (turn_ != 0) [[likely]]
      return;
#pragma unroll
    for (int index = 0; index < held * Lines; ++index) held_[index] = Prepare::template of<type>(codes_[index]);
  }

  void fetch_ahead() {
    if (turn_ == 0) [[unlikely]]
      fetch();
  }

  /// Every lane must call it.
  [[nodiscard]] auto at(int line, int part = 0) const {
    if constexpr (!varies_along_k) return held_[line];
    const unsigned turn = turn_ + static_cast<unsigned>(part) % lanes_sharing;
    const auto own = held_[part / lanes_sharing % held * Lines + line];
    return is_of_a ? __shfl_sync(~0U, own, static_cast<int>(turn), 4)
                   : __shfl_sync(~0U, own, static_cast<int>(4 * turn + threadIdx.x % 4));
  }

 private:
  struct Table {
    explicit Table(const Auxiliaries& auxiliaries)
        : host_value(auxiliaries.host_value<auxiliary>()), elements(auxiliaries.elements<auxiliary>()) {}

    const Number& host_value;
    Elements<shape_of<auxiliary>.type> elements;
  };

  [[nodiscard]] const Table& table_of(int line) const { return line < GateLines ? gate_table_ : table_; }

  /// Of this lane's turn among the parts from `first` on. Past the end of k, that of the last part.
  [[nodiscard]] int along_k(unsigned first) const {
    if constexpr (!varies_along_k) return 0;
    unsigned index = min(first + (is_of_a ? threadIdx.x % 4 : threadIdx.x % 32 / 4), last_part_);
    const auto group = static_cast<unsigned>(is_of_a ? entry_.group_columns : entry_.group_rows);
    if (variant::has_long_groups != 0 && PerKTile == 1) index /= group / k_tile_depth;
    return static_cast<int>(index) *
           static_cast<int>(is_of_a ? entry_.strided.column_stride : entry_.strided.row_stride);
  }

  [[nodiscard]] Stored<type> code_at(int line, unsigned first_part) const {
    if constexpr (on_host) {
      return number<s32>(table_of(line).host_value);
    } else {
      return table_of(line).elements.code(offsets_[line] + along_k(first_part));
    }
  }

  void fetch() {
#pragma unroll
    for (int index = 0; index < held * Lines; ++index)
      codes_[index] = code_at(index % Lines, next_part_ + index / Lines * lanes_sharing);
    next_part_ += held * lanes_sharing;
  }

  const FormulaEntry& entry_;
  Table table_;
  Table gate_table_;
  unsigned last_part_;
  unsigned next_part_;
  unsigned turn_ = 0;
  int offsets_[Lines];
  Stored<type> codes_[held * Lines];
  decltype(Prepare::absent()) held_[held * Lines] = {};
};

}  // namespace gemmsmith::detail::cuda
