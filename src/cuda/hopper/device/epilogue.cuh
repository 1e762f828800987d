// Turns one warp's accumulators into D, a subtile at a time. Warps share nothing here, so they need no barrier.
#pragma once

#include "cuda/common/device/quantizing.cuh"
#include "cuda/hopper/device/tile_auxiliaries.cuh"

namespace gemmsmith::detail::cuda::hopper {

class TileEpilogue {
 public:
  /// `buffers` is this warp's own, and `cache` its consumer's.
  TileEpilogue(const Parameters& parameters, const KernelFormula& formula, unsigned char* buffers, float* cache)
      : parameters_(parameters), epilogue_(TileAuxiliaries(parameters, formula, cache)), buffers_(buffers) {}

  [[nodiscard]] const Auxiliaries& auxiliaries() const { return epilogue_.auxiliaries(); }

  /// Reads no memory. `row` is the warp's.
  void move_to(const WorkTile& tile, int row) {
    row_ = row;
    tile_ = tile;
    epilogue_.auxiliaries().matrix = tile.matrix;
    epilogue_.auxiliaries().find_matrices();
  }

  /// Finds D and sends for the inputs, so that none is waited for when the accumulators are complete.
  void fetch_inputs() {
    matrix_ =
        stores_by_tma() ? distance_in_map() : reinterpret_cast<unsigned long long>(matrix_of<Output>(parameters_.d));
    asm volatile("" : "+l"(matrix_));
    epilogue_.auxiliaries().fetch(tile_, row_ - row_in_consumer());
    if (parameters_.reads_c) prefetch(parameters_.c, matrix_of<const Addend>(parameters_.c));
    if constexpr (stages_inputs) {
      wait_for_copies<0>();  // Those of a tile that another block finished.
      wait_for_buffers<0>();
#pragma unroll
      for (int subtile = 0; subtile < (subtiles < buffers ? subtiles : buffers); ++subtile) load_inputs(subtile);
      commit_copies();
    }
  }

  /// Every thread of the consumer must call it between the main loop and write().
  void share_auxiliaries(unsigned consumer) const { epilogue_.auxiliaries().share(consumer); }

  void write(const Accumulators& accumulators) {
    if constexpr (is_light) {
      if (stores_by_tma() && !parameters_.reads_c && tile_.k_end != 0 &&
          (!copies_integers || parameters_.wide_alpha == 1)) {
        write_straight(accumulators);
        return;
      }
    }
    if constexpr (stages_inputs) wait_for_copies<0>();
    // The loop stays rolled, which keeps the code and its compile time small. Only the choice of registers is unrolled.
#pragma unroll 1
    for (int subtile = 0; subtile < subtiles; ++subtile) {
      if constexpr (refills_buffers) wait_for_copies<buffers - 1>();
      if (row_of_subtile(subtile) < tile_.row_end && column_of_subtile(subtile) < tile_.column_end)
        write_subtile(accumulators, subtile);
      if constexpr (refills_buffers) {
        __syncwarp();  // Every lane has read the buffer.
        if (subtile + buffers < subtiles) load_inputs(subtile + buffers);
        commit_copies();
      }
    }
  }

  /// The block's shared memory must outlive the copies that use it.
  void finish() const {
    epilogue_.flush();
    if constexpr (stages_inputs) wait_for_copies<0>();
    if (lane() == 0) wait_for_store_reads<0>();
  }

 private:
  using Value = Stored<epilogue_type>;
  using Addend = Stored<variant::c_type>;
  static constexpr int subtiles = shape.subtiles();
  static constexpr int buffers = variant::store_buffers;
  static constexpr bool stages_inputs = staged_inputs != 0;
  static constexpr bool refills_buffers = shape.refills_buffers();
  static constexpr bool may_store_by_tma = shape.may_store_by_tma();
  static constexpr int count = Subtile::values;
  static constexpr bool rounds_plainly = variant::formula[header_is_stochastic] == 0;
  static constexpr int overflow = variant::formula[header_overflow];

  static constexpr int output_scale = index_of_role<role_output_scale>();

  static constexpr bool copies_integers =
      variant::d_type == s32 && epilogue_type == s64 && table_count + post_op_count == 0 && !has_gate;
  static constexpr int auxiliaries_inside_sum =
      int{applies<role_a_scale, true>()} + int{applies<role_b_scale, true>()} + int{applies<role_a_zero_point, true>()};
  /// Whether a tile's worth of the formula is only a few instructions for each element.
  static constexpr bool is_light =
      copies_integers ||
      (epilogue_type == f32 && post_op_count == 0 &&
       table_count == count_bits(variant::cached_auxiliaries) + auxiliaries_inside_sum && rounds_plainly &&
       (variant::d_type == f32 || variant::d_type == f16 || variant::d_type == bf16));

  static Value either_width(double wide, float narrow) {
    return epilogue_type == f32 ? static_cast<Value>(narrow) : static_cast<Value>(wide);
  }
  static int row_in_consumer() { return static_cast<int>(threadIdx.x / 32 % 4) * warp_rows; }
  [[nodiscard]] int row_of_subtile(int subtile) const { return row_ + subtile / (subtiles / row_blocks) * wgmma_rows; }
  [[nodiscard]] int column_of_subtile(int subtile) const {
    return tile_.column + subtile % (subtiles / row_blocks) * Subtile::columns;
  }
  /// D's subtile in a store buffer, which is also the first staged input's.
  [[nodiscard]] Subtile buffer(int index) const {
    constexpr int buffer_bytes = shape.buffer_bytes();
    return Subtile(buffers_ + index * buffer_bytes);
  }
  [[nodiscard]] Subtile output_buffer(int rank) const { return buffer(buffers).after(rank); }

  /// TMA leaves out what lies past the map's last line. So for a group or a narrowed tile, the map is slid until
  /// that is their last: it starts a whole extent before D, and the distance and the coordinates make up for that
  /// between them.
  [[nodiscard]] unsigned long long distance_in_map() const {
    if constexpr (cuts_m) return tile_.row_end * parameters_.d.row_stride * sizeof(Output);
    const long long column_stride = variant::d_is_transposed != 0 || cuts_n ? parameters_.d.column_stride : 1;
    const unsigned long long slide = tile_.column_end * column_stride * sizeof(Output);
    if constexpr (cuts_n) return slide;
    return tile_.distance(parameters_, parameters_.d_batch) + (narrows ? slide : 0);
  }
  void store_by_tma(const Subtile& subtile, int row, int column) const {
    subtile.store_by_tma(parameters_.d_map, cuts_m ? row - tile_.row_end + parameters_.m : row,
                         cuts_n || narrows ? column - tile_.column_end + parameters_.n : column, matrix_);
  }

  /// TMA writes whole boxes, so it leaves alone a warp's part of a tile that is not wholly in the triangle.
  [[nodiscard]] bool stores_by_tma() const {
    constexpr int last_row = (row_blocks - 1) * wgmma_rows + warp_rows - 1;
    return may_store_by_tma && parameters_.d_is_mapped && is_in_triangle(row_, tile_.column + variant::tile_n - 1) &&
           is_in_triangle(row_ + last_row, tile_.column);
  }
  template <class Element>
  [[nodiscard]] Element* matrix_of(const Strided& operand) const {
    return operand.matrix<Element>(parameters_.batch, static_cast<unsigned>(epilogue_.auxiliaries().matrix));
  }

  /// Returns once all but the latest `Pending` subtiles have left their buffers.
  template <int Pending>
  static void wait_for_buffers() {
    if (lane() == 0) wait_for_store_reads<Pending>();
    __syncwarp();
  }

  template <int Auxiliary>
  [[nodiscard]] const Strided& strided_of() const {
    return epilogue_.auxiliaries().formula.entries[Auxiliary].strided;
  }
  template <int Auxiliary>
  [[nodiscard]] Output* staged_matrix(bool of_gate = false) const {
    const TileAuxiliaries& auxiliaries = epilogue_.auxiliaries();
    return static_cast<Output*>(auxiliaries.of_gate(of_gate).strided_of<Auxiliary>().data) +
           auxiliaries.first_of<Auxiliary>();
  }
  template <int Auxiliary>
  [[nodiscard]] Window window_of(int subtile, bool of_gate = false) const {
    return {tile_, strided_of<Auxiliary>(), staged_matrix<Auxiliary>(of_gate), row_of_subtile(subtile),
            column_of_subtile(subtile)};
  }
  void load_inputs(int subtile) const {
    for_each_of<variant::staged_inputs>([&]<int Auxiliary, int Rank>() {
      buffer(subtile % buffers).after(Rank).load(window_of<Auxiliary>(subtile), parameters_.has_runs);
    });
  }

  /// Starts the warp's part of a row-major input on its way to L2.
  template <class Element>
  void prefetch(const Strided& input, const Element* matrix) const {
    if (input.column_stride != 1) return;
    constexpr int line = 128 / sizeof(Element);
    const int last_column = min(tile_.column + variant::tile_n, tile_.column_end);

#pragma unroll 1
    for (int row_block = 0; row_block < row_blocks; ++row_block) {
      const int row = row_ + row_block * wgmma_rows + lane() % warp_rows;
#pragma unroll 1
      for (int column = tile_.column + lane() / warp_rows * line; row < tile_.row_end && column < last_column;
           column += 2 * line) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(matrix + row * input.row_stride + column));
      }
    }
  }

  /// A subtile's accumulators: with a gate, those of the gates and then those of the values.
  using Chosen = Accumulator[halves * count];

  static void copy(Chosen& chosen, const Accumulators& accumulators, int subtile) {
    constexpr int across = subtiles / row_blocks;
#pragma unroll
    for (int index = 0; index < halves * count; ++index)
      chosen[index] = accumulators[((subtile / across * halves + index / count) * across + subtile % across) * count +
                                   index % count];
  }

  /// Copies one of the subtiles [First, Last). Registers cannot be indexed at run time.
  template <int First, int Last>
  static void select(Chosen& chosen, const Accumulators& accumulators, int subtile) {
    if constexpr (Last - First == 1) {
      copy(chosen, accumulators, First);
      fence_operands(chosen);  // Or the compiler selects each register apart.
    } else if (subtile < (First + Last) / 2) {
      select<First, (First + Last) / 2>(chosen, accumulators, subtile);
    } else {
      select<(First + Last) / 2, Last>(chosen, accumulators, subtile);
    }
  }

  [[nodiscard]] Subtile take_buffer() {
    const Subtile subtile = buffer(next_buffer_);
    next_buffer_ = next_buffer_ + 1 == buffers ? 0 : next_buffer_ + 1;
    return subtile;
  }

  /// The tensor cores idle meanwhile, so the usual case is spared the loop's branches and copies of registers.
  void write_straight(const Accumulators& accumulators) {
#pragma unroll
    for (int number = 0; number < subtiles; ++number) {
      const int row = row_of_subtile(number);
      const int column = column_of_subtile(number);
      if (row >= tile_.row_end || column >= tile_.column_end) continue;
      Chosen chosen;
      copy(chosen, accumulators, number);
      const Subtile subtile = take_buffer();
      if constexpr (copies_integers) {
        wait_for_buffers<buffers - 1>();
        subtile.fill([&](int index) {
          return OutputPair{static_cast<Output>(chosen[index]), static_cast<Output>(chosen[index + 1])};
        });
      } else {
        apply_formula<true>(subtile, chosen, row, column);
      }
      store_by_tma(subtile, row, column);
    }
  }

  void write_subtile(const Accumulators& accumulators, int number) {
    const int row = row_of_subtile(number);
    const int column = column_of_subtile(number);
    Chosen chosen;
    select<0, subtiles>(chosen, accumulators, number);
    const Subtile subtile = stages_inputs ? buffer(number % buffers) : take_buffer();
    // Every lane's copies have landed, and the outputs' subtiles have been stored.
    if constexpr (staged_inputs + staged_outputs != 0) __syncwarp();
    apply_formula<false>(subtile, chosen, row, column);
    if (stores_by_tma()) {
      store_by_tma(subtile, row, column);
    } else if (!may_store_by_tma && parameters_.has_runs) {
      __syncwarp();
      for_each_output(subtile, number, [](const Subtile& one, const Window& window) { one.store_runs(window); });
    } else {
      for_each_output(subtile, number, Subtile::store_by_threads);
      if (triangle != 0 && lane() == 0) commit_stores();  // The waits for buffers count on a group for each.
    }
  }

  /// Visits D's subtile and those of the staged outputs, each with its window.
  template <class Visitor>
  void for_each_output(const Subtile& of_d, int number, Visitor visitor) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): one pair of registers serves both kinds of store.
    visitor(of_d, {tile_, parameters_.d, reinterpret_cast<Output*>(matrix_), row_of_subtile(number),
                   column_of_subtile(number)});
    for_each_of<variant::staged_outputs>([&]<int Auxiliary, int Rank>() {
      visitor(output_buffer(Rank), window_of<Auxiliary>(number));
      if constexpr (has_gate) visitor(output_buffer(Rank + 1), window_of<Auxiliary>(number, true));
    });
  }

  template <bool IsStraight>
  void apply_formula(const Subtile& subtile, const Chosen& chosen, int first_row, int first_column) {
    const auto row = [&](int index) { return min(first_row + row_of(index), tile_.row_end - 1); };
    const auto column = [&](int index) { return min(first_column + column_of(index), tile_.column_end - 1); };
    const auto move_to = [&](int index, bool of_gate = false) {
      epilogue_.auxiliaries().are_of_gate = of_gate;
      epilogue_.auxiliaries().move_to(
          first_row - row_ + row_in_consumer() + row_of(index), first_column - tile_.column + column_of(index),
          first_row + row_of(index) < tile_.row_end && first_column + column_of(index) < tile_.column_end);
    };
    const auto alpha = either_width(parameters_.wide_alpha, parameters_.alpha);
    Value sums[halves * count] = {};
    Value* const values = sums + (halves - 1) * count;
    // One branch spares each element a test of k, but takes a second set of registers.
    if (IsStraight || table_count == 0 || output_scale >= 0 || tile_.k_end != 0) {
#pragma unroll
      for (int index = 0; index < halves * count; ++index) {
        move_to(index % count, has_gate && index < count);
        sums[index] = alpha * epilogue_.scaled(chosen[index], tile_.k_end, row(index % count), column(index % count));
      }
    }
    if (!IsStraight && !has_gate && parameters_.reads_c) add_c(values, first_row, first_column);
    // Staged outputs wait in registers. Stored at once, each would hold back the loads for the next element.
    Value outputs[staged_outputs + 1][count];
    Output inputs[staged_inputs + 1][Subtile::read_at_once];
#pragma unroll
    for (int index = 0; index < count; ++index) {
      move_to(index);
#pragma unroll
      for (int rank = 0; rank < staged_inputs; ++rank) {
        if (index % Subtile::read_at_once == 0) subtile.after(rank).read(inputs[rank], index);
        epilogue_.auxiliaries().staged_input(rank) = inputs[rank][index % Subtile::read_at_once];
      }
      values[index] = epilogue_.biased(values[index], row(index), column(index));
      if constexpr (has_gate) {
        move_to(index, true);
        values[index] = gated(epilogue_, epilogue_.biased(sums[index], row(index), column(index)), values[index]);
        move_to(index);
      }
      values[index] = epilogue_.activated(values[index], row(index), column(index));
#pragma unroll
      for (int rank = 0; rank < staged_outputs; ++rank)
        outputs[rank][index] = epilogue_.auxiliaries().staged_output(rank);
    }
    for_each_of<variant::staged_outputs>([&]<int Auxiliary, int Rank>() {
#pragma unroll
      for (int rank = Rank; rank < Rank + halves; ++rank)
        output_buffer(rank).fill([&](int index) {
          return rounded<shape_of<Auxiliary>.type>(outputs[rank][index], outputs[rank][index + 1]);
        });
    });
    if constexpr (output_scale >= 0) divide_by_scales<output_scale>(values, first_row, first_column);
    if constexpr (may_store_by_tma && !stages_inputs) wait_for_buffers<buffers - 1>();
    subtile.fill([&](int index) { return encoded(values[index], values[index + 1], row(index), column(index)); });
  }

  /// Neighbours are read together where their alignment allows it.
  void add_c(Value* values, int first_row, int first_column) const {
    const Strided& c = parameters_.c;
    const auto* const matrix = matrix_of<const Addend>(c);
    const Addend* const rows[2] = {matrix + min(first_row + row_of(0), tile_.row_end - 1) * c.row_stride,
                                   matrix + min(first_row + row_of(2), tile_.row_end - 1) * c.row_stride};
    using Pair = Vector<Addend, 2>;
    Pair pairs[count / 2] = {};
    if (c.column_stride == 1 && c.row_stride % 2 == 0 && reinterpret_cast<unsigned long>(matrix) % sizeof(Pair) == 0 &&
        (!cuts_n || first_column % 2 == 0) && first_column + Subtile::columns <= tile_.column_end) {
#pragma unroll
      for (int index = 0; index < count; index += 2)
        pairs[index / 2] = Pair::load(rows[index / 2 % 2] + first_column + column_of(index));
    } else {
#pragma unroll
      for (int index = 0; index < count; ++index) {
        const int column = min(first_column + column_of(index), tile_.column_end - 1);
        pairs[index / 2].set(index % 2, rows[index / 2 % 2][column * c.column_stride]);
      }
    }
    const auto beta = either_width(parameters_.wide_beta, parameters_.beta);
#pragma unroll
    for (int index = 0; index < count; ++index)
      values[index] =
          multiply_add(beta, widened<epilogue_type, variant::c_type>(pairs[index / 2].at(index % 2)), values[index]);
  }

  /// A template, since an epilogue of integers has no gate.
  template <class Arithmetic>
  static Value gated(const Arithmetic& arithmetic, Value gate, Value value) {
    return arithmetic.gated(gate, value);
  }

  /// Chooses and writes the scale of each of the lane's two rows. A subtile is as wide as a group.
  template <int Scale>
  void divide_by_scales(Value* values, int first_row, int first_column) {
    constexpr int type = shape_of<Scale>.type;
#pragma unroll
    for (int first = 0; first < 4; first += 2) {
      float largest = 0;
#pragma unroll
      for (int index = first; index < count; index += index % 2 == 0 ? 1 : 3) {
        largest = larger_magnitude(largest, first_column + column_of(index) < tile_.column_end ? values[index] : 0);
      }
      const auto quantizer =
          Quantizer<variant::d_type>::template covering<variant::formula[header_scale_grid]>(largest_among<4>(largest));
      const int row = first_row + row_of(first);
      const TileAuxiliaries& auxiliaries = epilogue_.auxiliaries();
      if (lane() % 4 == 0 && row < tile_.row_end)
        auxiliaries.elements<Scale>().write(auxiliaries.offset<Scale>(row, first_column),
                                            convert<type, f32>(quantizer.scale));
#pragma unroll
      for (int index = first; index < count; index += index % 2 == 0 ? 1 : 3)
        values[index] = quantizer.quotient(values[index]);
    }
  }

  /// To nearest, for a type of D's size.
  template <int Type>
  static OutputPair rounded(Value first, Value second) {
    if constexpr ((Type == f16 || Type == bf16) && epilogue_type == f32) {
      const unsigned bits = narrow_pair<Type>(first, second);
      return reinterpret_cast<const OutputPair&>(bits);
    } else {
      const Stored<Type> codes[] = {to_output<Type, epilogue_type>(first), to_output<Type, epilogue_type>(second)};
      return {reinterpret_cast<const Output&>(codes[0]), reinterpret_cast<const Output&>(codes[1])};
    }
  }

  template <class Number>
  [[nodiscard]] OutputPair encoded(Number first, Number second, int row, int column) const {
    constexpr int type = variant::d_type;
    if constexpr (output_scale >= 0 ||
                  ((type == e4m3 || type == e5m2) && rounds_plainly && overflow == in_f32::overflow_saturate)) {
      const unsigned short bits = Quantizer<type>::encode(first, second);
      return reinterpret_cast<const OutputPair&>(bits);
    } else if constexpr ((type == f16 || type == bf16) && rounds_plainly && overflow == in_f32::overflow_standard) {
      return rounded<type>(first, second);
    } else {
      return {epilogue_.encoded<type>(first, row, column), epilogue_.encoded<type>(second, row, column + 1)};
    }
  }

  const Parameters& parameters_;
  Epilogue<TileAuxiliaries> epilogue_;
  unsigned char* buffers_;
  int next_buffer_ = 0;
  int row_ = 0;
  WorkTile tile_{};
  unsigned long long matrix_ = 0;  ///< Of D: its distance in the tensor map, or else its address.
};

}  // namespace gemmsmith::detail::cuda::hopper
