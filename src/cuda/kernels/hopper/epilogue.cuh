// Turns one warp's accumulators into D, a slab at a time. Warps share nothing here, so they need no barrier.
#pragma once

#include "cuda/kernels/hopper/multiply.cuh"

namespace gemmsmith::detail::cuda::hopper {

class Epilogue {
 public:
  /// `buffers` is this warp's own.
  Epilogue(const Parameters& parameters, unsigned char* buffers) : parameters_(parameters), buffers_(buffers) {}

  /// Finds D and starts C on its way to L2, so that neither is waited for when the sums are complete.
  void prepare(const BlockTile& tile, int first_row) {
    matrix_ = parameters_.d_is_mapped
                  ? tile.distance(parameters_, parameters_.d_batch)
                  : reinterpret_cast<unsigned long long>(parameters_.d.matrix<Output>(parameters_.batch, tile.matrix));
    asm volatile("" : "+l"(matrix_));
    const Strided& c = parameters_.c;
    if (!parameters_.reads_c || c.column_stride != 1) return;
    constexpr int line = 128 / sizeof(Stored<variant::c_type>);
    const int last_column = min(tile.column + variant::tile_n, parameters_.n);
    const auto* const matrix = c.matrix<const Stored<variant::c_type>>(parameters_.batch, tile.matrix);
#pragma unroll 1
    for (int slice = 0; slice < slices; ++slice) {
      const int row = first_row + slice * slice_rows + lane() % warp_rows;
#pragma unroll 1
      for (int column = tile.column + lane() / warp_rows * line; row < parameters_.m && column < last_column;
           column += 2 * line) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(matrix + row * c.row_stride + column));
      }
    }
  }

  /// `first_row` is the warp's in D.
  void write(const Sums& sums, const BlockTile& tile, int first_row) {
// The loop stays rolled, which keeps the code and its compile time small. Only the choice of registers is unrolled.
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      const int row = first_row + slab / (slabs / slices) * slice_rows;
      const int column = tile.column + slab % (slabs / slices) * columns;
      if (row >= parameters_.m || column >= parameters_.n) continue;
      Slab values;
      select<0, slabs>(values, sums, slab);
      if (parameters_.reads_c) add_c(values, tile, row, column);

      unsigned char* const buffer = buffers_ + next_buffer_ * slab_bytes;
      next_buffer_ = next_buffer_ + 1 == variant::store_buffers ? 0 : next_buffer_ + 1;
      if (lane() == 0) wait_for_store_reads<variant::store_buffers - 1>();
      __syncwarp();  // The buffer's last slab has left it.
      stage(buffer, values);
      if (parameters_.d_is_mapped) {
        store_by_copy_engine(buffer, row, column);
      } else {
        store_by_threads(buffer, row, column);
      }
    }
  }

  /// The block's shared memory must outlive the copies that read it.
  static void drain() {
    if (lane() == 0) wait_for_store_reads<0>();
  }

 private:
  using Output = Stored<variant::d_type>;
  static constexpr int columns = shape.slab_columns();
  static constexpr int row_bytes = columns * sizeof(Output);
  static constexpr int slab_bytes = shape.slab_bytes();
  static constexpr int slabs = shape.slabs();
  static constexpr int slab_values = columns / 2;
  /// Arranged as in Sums.
  using Slab = float[slab_values];

  static int lane() { return static_cast<int>(threadIdx.x % 32); }
  static int row_of(int index) { return lane() / 4 + 8 * (index / 2 % 2); }
  static int column_of(int index) { return 8 * (index / 4) + 2 * (lane() % 4) + index % 2; }
  static unsigned place_of(int row, int column) {
    return swizzled<row_bytes>(row * row_bytes + column * sizeof(Output));
  }

  /// Sets `values` to alpha times one of the slabs [First, Last). Registers cannot be indexed at run time.
  template <int First, int Last>
  void select(Slab& values, const Sums& sums, int slab) const {
    if constexpr (Last - First == 1) {
#pragma unroll
      for (int index = 0; index < slab_values; ++index) {
        // Volatile, or the compiler hoists every slab's products out of the loop and runs out of registers.
        asm volatile("mul.rn.f32 %0, %1, %2;"
                     : "=f"(values[index])
                     : "f"(sums[First * slab_values + index]), "f"(parameters_.alpha));
      }
    } else if (slab < (First + Last) / 2) {
      select<First, (First + Last) / 2>(values, sums, slab);
    } else {
      select<(First + Last) / 2, Last>(values, sums, slab);
    }
  }

  void add_c(Slab& values, const BlockTile& tile, int row, int column) const {
    const Strided& c = parameters_.c;
    // Positions past the edge read the edge: their results are never stored, and the loads need no branch.
    const int last_column = parameters_.n - 1;
    const auto* const matrix = c.matrix<const Stored<variant::c_type>>(parameters_.batch, tile.matrix);
    const Stored<variant::c_type>* const rows[2] = {matrix + min(row + row_of(0), parameters_.m - 1) * c.row_stride,
                                                    matrix + min(row + row_of(2), parameters_.m - 1) * c.row_stride};
#pragma unroll
    for (int index = 0; index < slab_values; ++index) {
      const auto stored = rows[index / 2 % 2][min(column + column_of(index), last_column) * c.column_stride];
      values[index] = multiply_add(parameters_.beta, widen<variant::c_type>(stored), values[index]);
    }
  }

  /// Converts the slab and lays it out as a swizzled box.
  static void stage(unsigned char* buffer, const Slab& values) {
    if constexpr (sizeof(Output) == 2 && columns >= 16) {
#pragma unroll
      for (int index = 0; index < slab_values; index += 8) {
        const auto pair = [&](int first) {
          return narrow_pair<variant::d_type>(values[index + first], values[index + first + 1]);
        };
        const unsigned address =
            shared_address(buffer) + place_of(lane() % warp_rows, 2 * index + lane() / warp_rows * 8);
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(pair(0)),
                     "r"(pair(2)), "r"(pair(4)), "r"(pair(6))
                     : "memory");
      }
    } else {
#pragma unroll
      for (int index = 0; index < slab_values; index += 2) {
        void* const place = buffer + place_of(row_of(index), column_of(index));
        if constexpr (sizeof(Output) == 2) {
          *static_cast<unsigned*>(place) = narrow_pair<variant::d_type>(values[index], values[index + 1]);
        } else {
          *static_cast<float2*>(place) = make_float2(values[index], values[index + 1]);
        }
      }
    }
  }

  void store_by_copy_engine(const unsigned char* buffer, int row, int column) const {
    fence_for_copy_engine();
    __syncwarp();
    if (lane() == 0) store_box(parameters_.d_map, {column, row, matrix_}, shared_address(buffer));
  }

  /// For a D that a tensor map cannot describe. Neighbouring lanes follow its contiguous dimension.
  void store_by_threads(const unsigned char* buffer, int row, int column) const {
    asm volatile("" ::: "memory");  // The buffer was written as another type.
    __syncwarp();
    const Strided& d = parameters_.d;
    Output* const corner = reinterpret_cast<Output*>(matrix_) + row * d.row_stride + column * d.column_stride;
    const int rows_inside = min(warp_rows, parameters_.m - row);
    const int columns_inside = min(columns, parameters_.n - column);
    const auto staged = [&](int at_row, int at_column) {
      return *reinterpret_cast<const Output*>(buffer + place_of(at_row, at_column));
    };
    if (d.row_stride == 1) {
      const int own_row = lane() % warp_rows;
#pragma unroll 4
      for (int at = lane() / warp_rows; at < columns; at += 32 / warp_rows) {
        if (own_row < rows_inside && at < columns_inside) corner[own_row + at * d.column_stride] = staged(own_row, at);
      }
    } else {
      constexpr int lanes_across = columns < 32 ? columns : 32;
#pragma unroll 1
      for (int own_column = lane() % lanes_across; own_column < columns_inside; own_column += lanes_across) {
        Output* const top = corner + own_column * d.column_stride;
#pragma unroll 4
        for (int at = lane() / lanes_across; at < warp_rows; at += 32 / lanes_across) {
          if (at < rows_inside) top[at * d.row_stride] = staged(at, own_column);
        }
      }
    }
  }

  const Parameters& parameters_;
  unsigned char* buffers_;
  int next_buffer_ = 0;
  unsigned long long matrix_ = 0;  ///< Its distance in the tensor map, or else its address.
};

}  // namespace gemmsmith::detail::cuda::hopper
