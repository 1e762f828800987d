// The AVX-512 and AMX kernels, over the real instructions or over the tests' stand-in for them.
//
// Besides what vectors.hpp lists, `Set` has add_bf16_products, add_products for bytes, a `Vnni` whose add_products for
// pairs is one instruction, and the tile instructions that multiply_amx_tile_row uses.
#pragma once

#include "cpu/kernels/assemble.hpp"

namespace gemmsmith::detail::cpu {

/// Six rows of four vectors fill 24 of the 32 registers.
template <class Set>
consteval KernelSet assemble_avx512(const DirectKernelSet* direct) {
  using Bytes = IntegerDotAlgebra<Set, std::uint8_t, type_u8, std::int8_t, type_s8>;
  return assemble<Set, 6, 4>(
      direct, 1.7, 0.85, assemble_microkernel<Set, Bytes, 6, 4>(108, Extension::integer_dots),
      assemble_microkernel<Set, PairAlgebra<typename Set::Vnni>, 6, 4>(54, Extension::integer_dots),
      assemble_microkernel<Set, Bf16Algebra<Set>, 6, 4>(30, Extension::bf16_dots));
}

/// Every tile has 16 rows of 64 bytes.
struct alignas(64) TileConfiguration {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// Tiles 0 to 3 hold 32 x 32 accumulators, 4 and 5 the rows of A, and 6 and 7 the columns of B. Other libraries change
/// the tiles' configuration too, so each micro-panel sets it and releases it.
template <class Set, class Algebra, TypeCode AFormat, TypeCode BFormat>
void multiply_amx_tile_row(const TileRow& tile_row) {
  using Lanes = typename Algebra::Lanes;
  constexpr std::int64_t side = 16;
  constexpr std::int64_t panel_row = 2 * sizeof(Lanes);
  static constexpr TileConfiguration configuration;
  Set::configure_tiles(configuration);
  for (std::int64_t panel = 0; panel < tile_row.panels; ++panel) {
    Set::template zero_tile<0>();
    Set::template zero_tile<1>();
    Set::template zero_tile<2>();
    Set::template zero_tile<3>();
    const std::byte* const b = tile_row.b + panel * tile_row.panel_stride;
    for (std::int64_t unit = 0; unit < tile_row.depth; unit += side) {
      Set::template load_tile<4>(tile_row.a + 4 * unit, tile_row.a_stride);
      Set::template load_tile<6>(b + unit * panel_row, panel_row);
      Set::template multiply_tiles<AFormat, BFormat, 0, 4, 6>();
      Set::template load_tile<7>(b + unit * panel_row + sizeof(Lanes), panel_row);
      Set::template multiply_tiles<AFormat, BFormat, 1, 4, 7>();
      if (tile_row.rows <= side) continue;
      Set::template load_tile<5>(tile_row.a + side * tile_row.a_stride + 4 * unit, tile_row.a_stride);
      Set::template multiply_tiles<AFormat, BFormat, 2, 5, 6>();
      Set::template multiply_tiles<AFormat, BFormat, 3, 5, 7>();
    }
    Lanes accumulators[2 * side][2];
    Set::template store_tile<0>(&accumulators[0][0], panel_row);
    Set::template store_tile<1>(&accumulators[0][1], panel_row);
    Set::template store_tile<2>(&accumulators[side][0], panel_row);
    Set::template store_tile<3>(&accumulators[side][1], panel_row);
    for (int row = 0; row < tile_row.rows; ++row) {
      for (int vector = 0; vector < tile_row.vectors; ++vector) {
        const std::int64_t offset = panel * panel_row + vector * std::int64_t{sizeof(Lanes)};
        Lanes value = Algebra::scale(Algebra::spread(tile_row.alpha), accumulators[row][vector]);
        if (tile_row.c != nullptr) {
          const auto addend = load<Lanes>(tile_row.c + row * tile_row.c_stride + offset);
          value = Algebra::scale_and_add(Algebra::spread(tile_row.beta), addend, value);
        }
        store(tile_row.d + row * tile_row.d_stride + offset, value);
      }
    }
  }
  Set::release_tiles();
}

template <class Set, TypeCode AFormat, TypeCode BFormat>
consteval Microkernel assemble_amx_microkernel() {
  using Algebra = std::conditional_t<AFormat == type_bf16, RealAlgebra<Set, float, type_f32>,
                                     IntegerAlgebra<Set, std::uint32_t, type_s32>>;
  constexpr int steps = 4 / sizeof(Code<AFormat>);
  return {.a_format = AFormat,
          .b_format = BFormat,
          .accumulator_type = Algebra::accumulator_type,
          .steps_per_unit = steps,
          .depth_multiple = 16,
          .rows = 32,
          .lanes = 16,
          .vectors = 2,
          .extension = Extension::none,
          .reads_low_words = false,
          .multiply_adds_per_cycle = 100 * steps,
          .multiply = multiply_amx_tile_row<Set, Algebra, AFormat, BFormat>,
          .transpose = transpose_units<Set, 4, true>,
          .cut_into_panels = cut_into_panels<Set, 4, 2>};
}

template <class Set>
consteval KernelSet assemble_amx() {
  return {.microkernels = {assemble_amx_microkernel<Set, type_bf16, type_bf16>(),
                           assemble_amx_microkernel<Set, type_u8, type_s8>(),
                           assemble_amx_microkernel<Set, type_s8, type_u8>(),
                           assemble_amx_microkernel<Set, type_s8, type_s8>(),
                           assemble_amx_microkernel<Set, type_u8, type_u8>()},
          .direct = nullptr,
          .dots = {},
          .elementwise = &elementwise_of<Set>};
}

}  // namespace gemmsmith::detail::cpu
