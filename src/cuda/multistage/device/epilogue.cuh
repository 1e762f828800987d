// Turns one warp's accumulators into D, or into partial sums. They pass through shared memory, so that the code is
// short and neighbouring lanes write neighbouring elements.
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
        subtile_(reinterpret_cast<Accumulator*>(shared) + warp() * subtile_rows * pitch),
        output_(all.own.product, all.formula, tile.matrix, cuts_k ? tile.depth : all.own.product.k),
        column_(tile.column + warp_column()),
        columns_(tile.columns - warp_column()) {}

  template <class Multiplier>
  void write(const Multiplier& multiplier) {
    constexpr int subtiles = variant::warp_m / subtile_rows;
    if (columns_ <= 0) return;
#pragma unroll 1
    for (int number = 0; number < subtiles; ++number) {
      row_ = tile_.row + warp_row() + number * subtile_rows;
      rows_ = min(tile_.rows - warp_row() - number * subtile_rows, subtile_rows);
      if (rows_ <= 0) return;
      __syncwarp();  // The subtile before has been read.
#pragma unroll       // Registers cannot be indexed at run time.
      for (int candidate = 0; candidate < subtiles; ++candidate) {
        if (candidate == number) stage(multiplier, candidate);
      }
      __syncwarp();
      write_subtile();
    }
  }

 private:
  using Output = Stored<variant::d_type>;
  static constexpr int subtile_rows = shape.subtile_rows();
  static constexpr int pitch = shape.subtile_pitch();
  static constexpr int quad = 16 / sizeof(Accumulator);
  /// A copy of a long formula for each element of a vector would take long to compile, and many registers.
  static constexpr bool is_short =
      post_op_count <= 2 && table_count <= 3 && variant::formula[header_is_stochastic] == 0;
  static constexpr bool has_vectors = is_short && triangle == 0 && !Elements<variant::d_type>::is_four_bits;

  template <class Multiplier>
  void stage(const Multiplier& multiplier, int number) const {
    constexpr int count = Multiplier::count * subtile_rows / variant::warp_m;
    constexpr int run = Multiplier::run < quad ? Multiplier::run : quad;
#pragma unroll
    for (int first = number * count; first < (number + 1) * count; first += run) {
      Vector<Accumulator, run> values;
#pragma unroll
      for (int index = 0; index < run; ++index) values.set(index, multiplier.accumulator(first + index));
      values.store(subtile_ + (Multiplier::row_of(first) - number * subtile_rows) * pitch +
                   Multiplier::column_of(first));
    }
  }

  void write_subtile() {
    if (parameters_.partials.parts > 1) {
      write_partial_sums();
      return;
    }
    if constexpr (has_vectors) {
      if (parameters_.stores_vectors) {
        constexpr int length = stored_vector_length(sizeof(Output));
        constexpr int across = variant::warp_n / length;
        write_runs<length, (length < 4 ? 4 / length : 1)>({lane() / across, lane() % across * length, 32 / across, 0},
                                                          subtile_rows * across / 32);
        return;
      }
    }
    const Strided& d = parameters_.product.d;
    const bool follows_rows = llabs(d.column_stride) <= llabs(d.row_stride);
    constexpr int across = variant::warp_n < 32 ? variant::warp_n : 32;
    if constexpr (has_vectors) {
      const bool has_aligned_elements = reinterpret_cast<unsigned long>(output_.place_in_d(0)) % sizeof(Output) == 0;
      if (d.column_stride == 1 && has_aligned_elements && !output_.reads_c()) {
        write_unaligned_rows<across>();
        return;
      }
    }
#pragma unroll 1
    for (int first = 0; first < min(columns_, variant::warp_n); first += across) {
      const Walk walk = follows_rows ? Walk{lane() / across, first + lane() % across, 32 / across, 0}
                                     : Walk{lane() % subtile_rows, first + lane() / subtile_rows, 0, 32 / subtile_rows};
      write_runs<1, is_short ? 4 : 1>(walk, subtile_rows * across / 32);
    }
  }

  /// The usual case without vectors. Only the stores depend on where the rows end: where a formula has tables, a
  /// lane that has passed the last row works out that one again.
  template <int Across>
  void write_unaligned_rows() {
    constexpr int down = 32 / Across;
    constexpr int together = post_op_count == 0 && sizeof(Accumulator) <= 8 ? 8 : 4;
    const long long row_stride = parameters_.product.d.row_stride;
#pragma unroll 1
    for (int column = lane() % Across; column < min(columns_, variant::warp_n); column += Across) {
      Output* place = output_.place_in_d((row_ + lane() / Across) * row_stride + column_ + column);
#pragma unroll 1
      for (int first = lane() / Across; first < rows_; first += together * down) {
        Output results[together];
#pragma unroll
        for (int turn = 0; turn < together; ++turn) {
          const int row = table_count == 0 ? first + turn * down : min(first + turn * down, rows_ - 1);
          const Accumulator sum = Vector<Accumulator, 1>::load(subtile_ + row * pitch + column).at(0);
          results[turn] = output_.template result<false>(row_ + row, column_ + column, sum, {});
        }
#pragma unroll
        for (int turn = 0; turn < together; ++turn, place += down * row_stride) {
          if (first + turn * down < rows_) Vector<Output, 1>{{results[turn]}}.store(place);
        }
      }
    }
  }

  /// A row's padding takes what lies past its end.
  void write_partial_sums() const {
    constexpr int across = variant::warp_n / quad < 32 ? variant::warp_n / quad : 32;
    static_assert(across * quad == variant::warp_n);
    const int column = lane() % across * quad;
#pragma unroll 2
    for (int row = lane() / across; row < rows_ && column < columns_; row += 32 / across) {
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
    if (is_short && !output_.reads_c()) {
      write_runs<Length, (post_op_count == 0 && Together == 1 ? 2 : Together), false>(walk, count);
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
      const auto sums = Vector<Accumulator, together>::load(subtile_ + row * pitch + column + first);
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
  Accumulator* subtile_;
  FormulaOutput<variant::c_type, variant::d_type> output_;
  // The subtile's corner in D, and how far D reaches from there.
  int row_ = 0;
  int rows_ = 0;
  int column_;
  int columns_;
};

}  // namespace gemmsmith::detail::cuda::multistage
