// Instantiates the direct microkernels of one instruction set.
#pragma once

#include "cpu/kernels/dot_tiles.hpp"
#include "cpu/kernels/low_rank.hpp"
#include "cpu/kernels/outer_product_tiles.hpp"
#include "cpu/kernels/pack.hpp"
#include "cpu/kernels/transposing_tiles.hpp"

namespace gemmsmith::detail::cpu {

/// `Registers` is how many vector registers the tiles may fill.
template <class Set, int Registers, class Real, TypeCode Type>
class DirectAssembler {
 public:
  static consteval DirectKernels assemble() {
    DirectKernels kernels{};
    kernels.element_bytes = element_bytes;
    kernels.lane_bits = __builtin_ctz(lanes);
    kernels.is_complex = is_complex;
    kernels.usual_vectors = Registers >= 32 ? 4 : Registers >= 16 ? 3 : 2;
    for_each_index<lanes>([&]<int Columns> {
      if constexpr (Columns != 0) kernels.by_columns[Columns] = short_tiles<Columns * element_bytes>();
    });
    for_each_index<DirectKernels::max_vectors + 1>([&]<int Vectors> {
      if constexpr (Vectors != 0 && max_rows(Vectors, Registers) != 0)
        kernels.by_vectors[Vectors] = &outer_product_tiles<Algebra<Set::bytes>, max_rows(Vectors, Registers), Vectors>;
    });
    for_each_index<DirectKernels::max_low_rank>(
        [&]<int Index> { kernels.low_rank[Index + 1] = LowRankUpdate<Set, Algebra<Set::bytes>, Index + 1>::multiply; });
    kernels.dot_rows = dot_rows;
    kernels.dot_columns = dot_columns;
    for_each_index<dot_rows>([&]<int Row> {
      constexpr int widest = Row == 0 ? DirectKernels::max_dot_side : dot_columns;
      for_each_index<widest>([&]<int Column> {
        kernels.dot_tiles[Row + 1][Column + 1] =
            DotTile<Set, Real, is_complex, Row + 1, Column + 1, Column + 1 == widest>::multiply;
      });
    });
    kernels.transpose = transpose_units<Set, element_bytes, false>;
    kernels.copy_rows = copy_rows<Set>;
    if constexpr (Set::bytes == 32 && is_complex && lanes == 2)
      kernels.joining = &joining<JoinedColumnsAlgebra<Algebra<Set::bytes>, Set>>;
    if constexpr (Set::bytes == 32 && !is_complex) kernels.transposing = &transposing_tiles<Set, Algebra<Set::bytes>>;
    return kernels;
  }

 private:
  static constexpr bool is_complex = Type == type_c64 || Type == type_c128;
  static constexpr int parts = is_complex ? 2 : 1;
  static constexpr int element_bytes = parts * sizeof(Real);
  static constexpr int lanes = Set::bytes / element_bytes;
  static constexpr int dot_rows = Registers >= 32 ? 4 - parts / 2 : Registers >= 16 && !is_complex ? 3 : 2;
  static constexpr int dot_columns = Registers >= 32 ? 4 : Registers >= 16 ? 5 - parts : 2;

  template <int Bytes>
  using Algebra =
      std::conditional_t<is_complex, ComplexAlgebra<Set, Real, Type, Bytes>, RealAlgebra<Set, Real, Type, Bytes>>;

  /// A tile needs registers for its accumulators, a row of B and an element of A. A single row reads B as it goes.
  /// Tiles of more than four vectors only serve products of one or two rows.
  static constexpr int max_rows(int vectors, int registers) {
    const int fitting = (registers - 1 - vectors) / (vectors * parts);
    const int useful = vectors > 4                                      ? 2
                       : registers >= 32 && !is_complex && vectors <= 2 ? 18 - 2 * vectors
                                                                        : 10 - 2 * parts;
    const int rows = fitting < useful ? fitting : useful;
    const bool fits_one_row = is_complex ? 3 * vectors + 1 <= registers : vectors + 3 <= registers;
    if (registers == 16 && vectors == 4 && !is_complex) return 3;
    return rows > 0 ? rows : fits_one_row ? 1 : 0;
  }

  /// For rows of `Bytes`, which are shorter than a vector.
  template <int Bytes>
  static consteval const OuterProductTiles* short_tiles() {
    constexpr int width = Bytes <= 16 ? 16 : Bytes <= 32 ? 32 : 64;
    constexpr int rows = max_rows(1, width == 64 || Registers < 16 ? Registers : 16);
    if constexpr (Bytes == sizeof(Real) || Bytes == width) {
      return &outer_product_tiles<Algebra<Bytes>, rows, 1>;
    } else {
      return &outer_product_tiles<ShortRowAlgebra<Algebra<width>, 2 * Bytes == width>, rows, 1>;
    }
  }

  template <class Joined>
  static constexpr DirectKernels joining = [] {
    constexpr int rows = DirectKernels::max_joining_rows;
    DirectKernels kernels{};
    kernels.element_bytes = element_bytes;
    kernels.lane_bits = 1;
    kernels.is_complex = true;
    kernels.usual_vectors = 2;
    kernels.by_columns[1] = short_tiles<element_bytes>();
    kernels.by_vectors[1] = &outer_product_tiles<Joined, rows, 1>;
    kernels.by_vectors[2] = &outer_product_tiles<Joined, rows, 2>;
    kernels.by_vectors[3] = &outer_product_tiles<Joined, 1, 3>;
    return kernels;
  }();
};

template <class Set, int Registers>
consteval DirectKernelSet assemble_direct() {
  return {DirectAssembler<Set, Registers, float, type_f32>::assemble(),
          DirectAssembler<Set, Registers, double, type_f64>::assemble(),
          DirectAssembler<Set, Registers, float, type_c64>::assemble(),
          DirectAssembler<Set, Registers, double, type_c128>::assemble()};
}

}  // namespace gemmsmith::detail::cpu
