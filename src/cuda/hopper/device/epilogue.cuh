// Turns one warp's accumulators into D, a slab at a time. Warps share nothing here, so they need no barrier.
#pragma once

#include "cuda/hopper/device/tile_auxiliaries.cuh"

namespace gemmsmith::detail::cuda::hopper {

class TileWriter {
 public:
  /// `buffers` is this warp's own, and `cache` its consumer's.
  TileWriter(const Parameters& parameters, const KernelFormula& formula, unsigned char* buffers, float* cache)
      : parameters_(parameters), epilogue_(TileAuxiliaries(parameters, formula, cache)), buffers_(buffers) {}

  [[nodiscard]] const Auxiliaries& auxiliaries() const { return epilogue_.auxiliaries(); }

  /// Reads no memory. `row` is the warp's.
  void move_to(const BlockTile& tile, int row) {
    row_ = row;
    column_ = tile.column;
    epilogue_.auxiliaries().matrix = tile.matrix;
    epilogue_.auxiliaries().find_matrices();
  }

  /// Finds D and sends for the inputs, so that none is waited for when the sums are complete.
  void fetch_inputs(const BlockTile& tile) {
    matrix_ = parameters_.d_is_mapped ? tile.distance(parameters_, parameters_.d_batch)
                                      : reinterpret_cast<unsigned long long>(matrix_of<Output>(parameters_.d));
    asm volatile("" : "+l"(matrix_));
    epilogue_.auxiliaries().fetch(parameters_, row_ - row_in_consumer(), column_);
    if (parameters_.reads_c) prefetch(parameters_.c, matrix_of<const Addend>(parameters_.c));
    if constexpr (streams_an_auxiliary) {
      wait_for_copies<0>();  // Those of a tile that another block finished.
      wait_for_buffers<0>();
      const Window window = streamed_window();
#pragma unroll
      for (int slab = 0; slab < (slabs < buffers ? slabs : buffers); ++slab) stream(window, slab);
      commit_copies();
      if constexpr (slabs > buffers) prefetch(streamed(), streamed_matrix());
    }
  }

  /// Every thread of the consumer must call it between the main loop and write().
  void share_auxiliaries(unsigned consumer) const { epilogue_.auxiliaries().share(consumer); }

  void write(const Sums& sums) {
    if constexpr (is_light) {
      if (parameters_.d_is_mapped && !parameters_.reads_c && parameters_.k != 0 &&
          (!copies_integers || parameters_.wide_alpha == 1)) {
        write_straight(sums);
        return;
      }
    }
    if constexpr (streams_an_auxiliary) wait_for_copies<0>();
    // The loop stays rolled, which keeps the code and its compile time small. Only the choice of registers is unrolled.
#pragma unroll 1
    for (int slab = 0; slab < slabs; ++slab) {
      if (row_of_slab(slab) < parameters_.m && column_of_slab(slab) < parameters_.n) {
        write_slab(sums, slab);
      } else if (streams_an_auxiliary && lane() == 0) {
        commit_stores();  // The refill below counts on a group for each slab.
      }
      if constexpr (streams_an_auxiliary && slabs > buffers) {
        if (slab != 0 && slab - 1 + buffers < slabs) {
          wait_for_buffers<1>();
          stream(streamed_window(), slab - 1 + buffers);
        }
        commit_copies();
        wait_for_copies<buffers - 2>();
      }
    }
  }

  /// The block's shared memory must outlive the copies that use it.
  void finish() const {
    epilogue_.flush();
    if constexpr (streams_an_auxiliary) wait_for_copies<0>();
    if (lane() == 0) wait_for_store_reads<0>();
  }

 private:
  using Value = Stored<epilogue_type>;
  using Addend = Stored<variant::c_type>;
  static constexpr int slabs = shape.slabs();
  static constexpr int buffers = variant::store_buffers;
  static constexpr int count = Slab::values;
  static constexpr bool rounds_plainly = variant::formula[header_is_stochastic] == 0;
  static constexpr int overflow = variant::formula[header_overflow];

  static constexpr bool copies_integers =
      variant::d_type == s32 && epilogue_type == s64 && auxiliary_count + post_op_count == 0;
  static constexpr int auxiliaries_inside_sum =
      int{applies<role_a_scale, true>()} + int{applies<role_b_scale, true>()} + int{applies<role_a_zero_point, true>()};
  /// Whether a tile's worth of the formula is only a few instructions for each element.
  static constexpr bool is_light =
      copies_integers ||
      (epilogue_type == f32 && post_op_count == 0 &&
       auxiliary_count == count_bits(variant::cached_auxiliaries) + auxiliaries_inside_sum && rounds_plainly &&
       (variant::d_type == f32 || variant::d_type == f16 || variant::d_type == bf16));

  static Value either_width(double wide, float narrow) {
    return epilogue_type == f32 ? static_cast<Value>(narrow) : static_cast<Value>(wide);
  }
  static int row_in_consumer() { return static_cast<int>(threadIdx.x / 32 % 4) * warp_rows; }
  [[nodiscard]] int row_of_slab(int slab) const { return row_ + slab / (slabs / slices) * slice_rows; }
  [[nodiscard]] int column_of_slab(int slab) const { return column_ + slab % (slabs / slices) * Slab::columns; }
  [[nodiscard]] Slab buffer(int index) const {
    constexpr int slab_bytes = shape.slab_bytes();
    return Slab(buffers_ + index * slab_bytes);
  }
  template <class Element>
  [[nodiscard]] Element* matrix_of(const Strided& operand) const {
    return operand.matrix<Element>(parameters_.batch, static_cast<unsigned>(epilogue_.auxiliaries().matrix));
  }

  /// Returns once all but the latest `Pending` slabs have left their buffers.
  template <int Pending>
  static void wait_for_buffers() {
    if (lane() == 0) wait_for_store_reads<Pending>();
    __syncwarp();
  }

  static constexpr int streamed_index = streams_an_auxiliary ? variant::streamed_auxiliary : 0;
  [[nodiscard]] const Strided& streamed() const {
    return epilogue_.auxiliaries().formula.entries[streamed_index].strided;
  }
  [[nodiscard]] Output* streamed_matrix() const {
    return static_cast<Output*>(streamed().data) + epilogue_.auxiliaries().template first_of<streamed_index>();
  }
  [[nodiscard]] Window streamed_window() const { return {parameters_, streamed(), streamed_matrix(), row_, column_}; }
  void stream(const Window& whole, int slab) const {
    buffer(slab % buffers).load(whole.from(row_of_slab(slab) - row_, column_of_slab(slab) - column_));
  }

  /// Starts the warp's part of a row-major input on its way to L2.
  template <class Element>
  void prefetch(const Strided& input, const Element* matrix) const {
    if (input.column_stride != 1) return;
    constexpr int line = 128 / sizeof(Element);
    const int last_column = min(column_ + variant::tile_n, parameters_.n);

#pragma unroll 1
    for (int slice = 0; slice < slices; ++slice) {
      const int row = row_ + slice * slice_rows + lane() % warp_rows;
#pragma unroll 1
      for (int column = column_ + lane() / warp_rows * line; row < parameters_.m && column < last_column;
           column += 2 * line) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(matrix + row * input.row_stride + column));
      }
    }
  }

  /// Copies one of the slabs [First, Last). Registers cannot be indexed at run time.
  template <int First, int Last>
  static void select(Sum (&chosen)[count], const Sums& sums, int slab) {
    if constexpr (Last - First == 1) {
#pragma unroll
      for (int index = 0; index < count; ++index) chosen[index] = sums[First * count + index];
      pin(chosen);  // Or the compiler selects each register apart.
    } else if (slab < (First + Last) / 2) {
      select<First, (First + Last) / 2>(chosen, sums, slab);
    } else {
      select<(First + Last) / 2, Last>(chosen, sums, slab);
    }
  }

  [[nodiscard]] Slab take_buffer() {
    const Slab slab = buffer(next_buffer_);
    next_buffer_ = next_buffer_ + 1 == buffers ? 0 : next_buffer_ + 1;
    return slab;
  }

  /// The tensor cores idle meanwhile, so the usual case is spared the loop's branches and copies of registers.
  void write_straight(const Sums& sums) {
#pragma unroll
    for (int number = 0; number < slabs; ++number) {
      const int row = row_of_slab(number);
      const int column = column_of_slab(number);
      if (row >= parameters_.m || column >= parameters_.n) continue;
      const Sum* const chosen = sums + number * count;
      const Slab slab = take_buffer();
      if constexpr (copies_integers) {
        wait_for_buffers<buffers - 1>();
        slab.fill([&](int index) {
          return OutputPair{static_cast<Output>(chosen[index]), static_cast<Output>(chosen[index + 1])};
        });
      } else {
        apply_formula<true>(slab, chosen, row, column);
      }
      slab.store_by_copy_engine(parameters_.d_map, row, column, matrix_);
    }
  }

  void write_slab(const Sums& sums, int number) {
    const int row = row_of_slab(number);
    const int column = column_of_slab(number);
    Sum chosen[count];
    select<0, slabs>(chosen, sums, number);
    const Slab slab = streams_an_auxiliary ? buffer(number % buffers) : take_buffer();
    if constexpr (streams_an_auxiliary) __syncwarp();  // Every lane's copies have landed.
    apply_formula<false>(slab, chosen, row, column);
    if (parameters_.d_is_mapped) {
      slab.store_by_copy_engine(parameters_.d_map, row, column, matrix_);
    } else {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): one pair of registers serves both kinds of store.
      Slab::store_by_threads(slab, {parameters_, parameters_.d, reinterpret_cast<Output*>(matrix_), row, column});
    }
  }

  template <bool IsStraight>
  void apply_formula(const Slab& slab, const Sum* chosen, int first_row, int first_column) {
    const auto row = [&](int index) { return min(first_row + row_of(index), parameters_.m - 1); };
    const auto column = [&](int index) { return min(first_column + column_of(index), parameters_.n - 1); };
    const auto move_to = [&](int index) {
      epilogue_.auxiliaries().move_to(
          first_row - row_ + row_in_consumer() + row_of(index), first_column - column_ + column_of(index),
          first_row + row_of(index) < parameters_.m && first_column + column_of(index) < parameters_.n);
    };
    const auto alpha = either_width(parameters_.wide_alpha, parameters_.alpha);
    Value values[count] = {};
    if (IsStraight || auxiliary_count == 0 || parameters_.k != 0) {
#pragma unroll
      for (int index = 0; index < count; ++index) {
        move_to(index);
        values[index] = alpha * epilogue_.scaled(chosen[index], parameters_.k, row(index), column(index));
      }
    }
    if (!IsStraight && parameters_.reads_c) {
      const auto beta = either_width(parameters_.wide_beta, parameters_.beta);
      const Strided& c = parameters_.c;
      const Elements<variant::c_type> addends(matrix_of<Addend>(c));
#pragma unroll
      for (int index = 0; index < count; ++index) {
        const auto addend = addends.read<epilogue_type>(row(index) * c.row_stride + column(index) * c.column_stride);
        values[index] = multiply_add(beta, addend, values[index]);
      }
    }
#pragma unroll
    for (int index = 0; index < count; ++index) {
      move_to(index);
      if constexpr (streams_an_auxiliary) {
        const OutputPair both = slab.pair(index / 2 * 2);
        epilogue_.auxiliaries().set_streamed(index % 2 == 0 ? both.first : both.second);
      }
      values[index] = epilogue_.finished(values[index], row(index), column(index));
    }
    if constexpr (!streams_an_auxiliary) wait_for_buffers<buffers - 1>();
    slab.fill([&](int index) { return encoded(values[index], values[index + 1], row(index), column(index)); });
  }

  template <class Number>
  [[nodiscard]] OutputPair encoded(Number first, Number second, int row, int column) const {
    constexpr int type = variant::d_type;
    if constexpr ((type == f16 || type == bf16) && rounds_plainly && overflow == in_f32::overflow_standard) {
      const unsigned bits = narrow_pair<type>(first, second);
      return reinterpret_cast<const OutputPair&>(bits);
    } else if constexpr ((type == e4m3 || type == e5m2) && rounds_plainly && overflow == in_f32::overflow_saturate) {
      unsigned short bits = 0;
      if constexpr (type == e4m3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(second), "f"(first));
      if constexpr (type == e5m2) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(second), "f"(first));
      return reinterpret_cast<const OutputPair&>(bits);
    } else {
      return {epilogue_.encoded<type>(first, row, column), epilogue_.encoded<type>(second, row, column + 1)};
    }
  }

  const Parameters& parameters_;
  Epilogue<TileAuxiliaries> epilogue_;
  unsigned char* buffers_;
  int next_buffer_ = 0;
  int row_ = 0;
  int column_ = 0;
  unsigned long long matrix_ = 0;  ///< Of D: its distance in the tensor map, or else its address.
};

}  // namespace gemmsmith::detail::cuda::hopper
