// Turns one warp's accumulators into D, or into partial sums. They usually pass through shared memory, so that the code
// is short and neighbouring lanes write neighbouring elements.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/multistage/device/variant.cuh"

namespace gemmsmith::detail::cuda::multistage {

class TileEpilogue {
 public:
  TileEpilogue(const KernelParameters<Parameters>& all, const WorkTile& tile, unsigned char* shared)
      : parameters_(all.own),
        tile_(tile),
        subtile_(reinterpret_cast<Accumulator*>(shared) + warp_ % warps_down * halves * subtile_rows * pitch +
                 warp_column(warp_)),
        output_(all.own.product, all.formula, tile.matrix, cuts_k ? tile.depth : all.own.product.k),
        column_(tile.column + warp_column(warp_)),
        columns_(tile.columns - warp_column(warp_)) {}

  /// Every thread of the block must call it.
  template <class Multiplier>
  void write(const Multiplier& multiplier) {
    if constexpr (is_direct) {
      if (parameters_.stores == of_sectors && parameters_.partials.parts == 1 && !output_.reads_c()) {
        write_directly(multiplier);
        return;
      }
    }
    const bool shares_rows = has_unaligned_rows();
    const auto meet = [&] { shares_rows&& warps_across > 1 ? __syncthreads() : __syncwarp(); };
#pragma unroll 1
    for (int number = 0; number < subtiles && number * subtile_rows < tile_.rows; ++number) {
      row_ = tile_.row + warp_row(warp_) + number * subtile_rows;
      rows_ = min(tile_.rows - warp_row(warp_) - number * subtile_rows, subtile_rows);
      const bool is_inside = rows_ > 0 && columns_ > 0;
      if (!is_inside && !shares_rows) return;
      if (number != 0) meet();  // The subtile before has been read.
#pragma unroll                  // Registers cannot be indexed at run time.
      for (int candidate = 0; candidate < subtiles; ++candidate) {
        if (candidate == number && is_inside) stage(multiplier, candidate);
      }
      meet();
      if constexpr (has_vectors) {
        if (shares_rows) {
          write_unaligned_rows();
          continue;
        }
      }
      write_subtile();
    }
  }

 private:
  using Output = Stored<variant::d_type>;
  static constexpr int subtile_rows = shape.subtile_rows();
  static constexpr int subtiles = warp_rows / subtile_rows;
  static constexpr int halves = shape.halves();
  static constexpr int warps_across = tile_columns / warp_columns;
  static constexpr int pitch = shape.subtile_pitch();
  static constexpr int quad = 16 / sizeof(Accumulator);
  /// A copy of a long formula for each element of a vector would take long to compile, and many registers.
  static constexpr bool is_short =
      post_op_count <= 2 && table_count <= 3 && variant::formula[header_is_stochastic] == 0;
  static constexpr bool has_vectors = is_short && triangle == 0 && !Elements<variant::d_type>::is_four_bits;

  static constexpr bool is_direct =
      has_vectors && table_count + post_op_count == 0 && shape.holds_runs_of_d(sizeof(Output));

  template <class Multiplier>
  void write_directly(const Multiplier& multiplier) {
    static_assert(Multiplier::run * sizeof(Output) == sizeof(uint4));
    const long long row_stride = parameters_.product.d.row_stride;
    const int row = warp_row(warp_) + Multiplier::row_of(0);
    const int column = Multiplier::column_of(0);
    Output* const corner = output_.place_in_d((tile_.row + row) * row_stride + column_ + column);
#pragma unroll
    for (int first = 0; first < Multiplier::count; first += Multiplier::run) {
      const int down = Multiplier::row_of(first) - Multiplier::row_of(0);
      const int across = Multiplier::column_of(first) - column;
      Vector<Output, Multiplier::run> results{};
#pragma unroll
      for (int index = 0; index < Multiplier::run; ++index)
        results.set(index, output_.template result<false>(0, 0, multiplier.accumulator(first + index), {}));
      store_global_if(down < tile_.rows - row && across < columns_ - column, corner + down * row_stride + across,
                      reinterpret_cast<const uint4&>(results));
    }
  }

  template <class Multiplier>
  void stage(const Multiplier& multiplier, int number) const {
    constexpr int count = Multiplier::count * subtile_rows / variant::warp_m;
    constexpr int spread = InStage<false>::spread;
    constexpr int run = spread == 2 ? 1 : Multiplier::run < quad ? Multiplier::run : quad;
#pragma unroll
    for (int taken = 0; taken < (variant::gated == gated_a ? 2 * count : count); taken += run) {
      const int block = number + taken / count * subtiles;
      const int first = block * count + taken % count;
      const int half = variant::gated == gated_b ? 2 * taken / count : spread == 2 ? taken % 2 : taken / count;
      Vector<Accumulator, run> values;
#pragma unroll
      for (int index = 0; index < run; ++index) values.set(index, multiplier.accumulator(first + index));
      values.store(subtile_ + (Multiplier::row_of(first) + (half - block) * subtile_rows) * pitch +
                   Multiplier::column_of(first) / spread - (variant::gated == gated_b ? half * warp_columns : 0));
    }
  }

  /// Neighbours in a row of the subtile.
  template <int Length>
  class Sums {
   public:
    explicit Sums(const Accumulator* place) {
#pragma unroll
      for (int half = 0; half < halves; ++half)
        halves_[half] = Vector<Accumulator, Length>::load(place + half * subtile_rows * pitch);
    }
    [[nodiscard]] auto at(int index) const {
      if constexpr (has_gate) {
        return GatedSums<Accumulator>{halves_[0].at(index), halves_[halves - 1].at(index)};
      } else {
        return halves_[0].at(index);
      }
    }

   private:
    Vector<Accumulator, Length> halves_[halves];
  };

  [[nodiscard]] bool has_unaligned_rows() const {
    return has_vectors && parameters_.stores == of_elements && parameters_.partials.parts == 1 &&
           parameters_.product.d.column_stride == 1 && !output_.reads_c() &&
           reinterpret_cast<unsigned long>(output_.place_in_d(0)) % sizeof(Output) == 0;
  }

  void write_subtile() {
    if (!has_gate && parameters_.partials.parts > 1) {
      write_partial_sums();
      return;
    }
    if constexpr (has_vectors) {
      if (parameters_.stores != of_elements) {
        constexpr int length = stored_vector_length(sizeof(Output));
        constexpr int across = warp_columns / length;
        write_runs<length, (length < 4 ? 4 / length : 1)>({lane_ / across, lane_ % across * length, 32 / across, 0},
                                                          subtile_rows * across / 32);
        return;
      }
    }
    const Strided& d = parameters_.product.d;
    const bool follows_rows = llabs(d.column_stride) <= llabs(d.row_stride);
    constexpr int across = warp_columns < 32 ? warp_columns : 32;
#pragma unroll 1
    for (int first = 0; first < min(columns_, warp_columns); first += across) {
      const Walk walk = follows_rows ? Walk{lane_ / across, first + lane_ % across, 32 / across, 0}
                                     : Walk{lane_ % subtile_rows, first + lane_ / subtile_rows, 0, 32 / subtile_rows};
      write_runs<1, is_short ? 4 : 1>(walk, subtile_rows * across / 32);
    }
  }

  /// The usual case without vectors. Stores that end inside a sector are slow unless those of its rest follow at once,
  /// so the warps that share a subtile take whole rows of it.
  void write_unaligned_rows() {
    constexpr int across = tile_columns < 32 ? tile_columns : 32;
    constexpr int down = 32 * warps_across / across;
    constexpr int turns = tile_columns / across;
    constexpr int most_together =
        post_op_count == 0 && !has_gate && !has_gate_gradient && sizeof(Accumulator) <= 8 ? 8 : 4;
    constexpr int together = turns > most_together ? turns : most_together;
    const long long row_stride = parameters_.product.d.row_stride;
    const int first_row = (warp_ / warps_down * 32 + lane_) / across;
    const int first_column = lane_ % across;
    Output* place = output_.place_in_d((row_ + first_row) * row_stride + tile_.column + first_column);
#pragma unroll 1
    for (int first = first_row; first < rows_; first += together / turns * down) {
      Output results[together];
#pragma unroll
      for (int index = 0; index < together; ++index) {
        int row = first + index / turns * down;
        int column = first_column + index % turns * across;
        // With tables, a lane that has passed an edge works out again an element that its warp has yet to store.
        if ((table_count != 0 || together / turns * down > subtile_rows) && row >= rows_) row = first;
        if (table_count != 0) column = min(column, tile_.columns - 1);
        const Sums<1> sums(subtile_ - warp_column(warp_) + row * pitch + column);
        results[index] = output_.template result<false>(row_ + row, tile_.column + column, sums.at(0), {});
      }
#pragma unroll
      for (int index = 0; index < together; ++index) {
        if (first + index / turns * down < rows_ && index % turns * across < tile_.columns - first_column)
          Vector<Output, 1>{{results[index]}}.store(place + index % turns * across);
        if (index % turns == turns - 1) place += down * row_stride;
      }
    }
  }

  /// A row's padding takes what lies past its end.
  void write_partial_sums() const {
    constexpr int across = variant::warp_n / quad < 32 ? variant::warp_n / quad : 32;
    static_assert(across * quad == variant::warp_n);
    const int column = lane_ % across * quad;
#pragma unroll 2
    for (int row = lane_ / across; row < rows_ && column < columns_; row += 32 / across) {
      Vector<Accumulator, quad>::load(subtile_ + row * pitch + column)
          .store(parameters_.partials.row<Accumulator>(tile_.matrix, tile_.part, row_ + row) + column_ + column);
    }
  }

  /// A lane's way through a subtile: where it starts, and how far it moves from one run of elements to the next.
  struct Walk {
    int row;
    int column;
    int row_step;
    int column_step;
  };

  /// Writes `count` runs of `Length` elements of a row.
  template <int Length, int Together>
  void write_runs(const Walk& walk, int count) {
    // Without C the loop is a third as long, which is worth a second copy of a short formula.
    if (has_gate || (is_short && !output_.reads_c())) {
      write_runs<Length, (post_op_count == 0 && !has_gate && Together == 1 ? 2 : Together), false>(walk, count);
    } else {
      write_runs<Length, Together, true>(walk, count);
    }
  }

  /// C is fetched for `Together` runs at a time, since no load can overtake a store that might change what it reads.
  template <int Length, int Together, bool MayReadC>
  void write_runs(const Walk& walk, int count) {
    const Strided& c = parameters_.product.c;
    const Strided& d = parameters_.product.d;
    int row = walk.row;
    int column = walk.column;
    long long in_c = offset_of<false>(c, 0, row_ + row, column_ + column);
    long long in_d = offset_of<false>(d, 0, row_ + row, column_ + column);
    const long long c_step = offset_of<false>(c, 0, walk.row_step, walk.column_step);
    const long long d_step = offset_of<false>(d, 0, walk.row_step, walk.column_step);
#pragma unroll 1
    for (; count > 0 && row < rows_ && column < columns_; count -= Together) {
      bool is_written[Together];
      Stored<variant::c_type> addends[Together][Length] = {};
#pragma unroll
      for (int turn = 0; turn < Together; ++turn, in_c += c_step) {
        const int own_row = row + turn * walk.row_step;
        const int own_column = column + turn * walk.column_step;
        is_written[turn] =
            own_row < rows_ && own_column < columns_ && is_in_triangle(row_ + own_row, column_ + own_column);
        if (!output_.reads_c() || !is_written[turn]) continue;
#pragma unroll
        for (int index = 0; index < (MayReadC ? Length : 0); ++index)
          addends[turn][index] = output_.addend_at(in_c + index * c.column_stride);
      }
#pragma unroll
      for (int turn = 0; turn < Together; ++turn, row += walk.row_step, column += walk.column_step, in_d += d_step) {
        if (is_written[turn]) write_run<Length, MayReadC>(row, column, in_d, addends[turn]);
      }
    }
  }

  template <int Length, bool MayReadC>
  void write_run(int row, int column, long long in_d, const Stored<variant::c_type>* addends) {
    constexpr int together = Length < quad ? Length : quad;
    Vector<Output, Length> results{};
#pragma unroll
    for (int first = 0; first < Length; first += together) {
      const Sums<together> sums(subtile_ + row * pitch + column + first);
#pragma unroll
      for (int index = first; index < first + together; ++index) {
        results.set(index, output_.template result<MayReadC>(row_ + row, column_ + column + index,
                                                             sums.at(index - first), addends[index]));
      }
    }
    if constexpr (Length == 1) {
      output_.store(in_d, row_ + row, column_ + column, results.at(0));
    } else {
      results.store(output_.place_in_d(in_d));
    }
  }

  const Parameters& parameters_;
  const WorkTile& tile_;
  int warp_ = static_cast<int>(thread_anew() / 32);
  int lane_ = static_cast<int>(thread_anew() % 32);
  Accumulator* subtile_;
  FormulaOutput<variant::c_type, variant::d_type> output_;
  // The subtile's corner in D, and how far D reaches from there.
  int row_ = 0;
  int rows_ = 0;
  int column_;
  int columns_;
};

}  // namespace gemmsmith::detail::cuda::multistage
