// Instantiates the kernels of one instruction set.
#pragma once

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernels/elementwise.hpp"
#include "cpu/kernels/pack.hpp"
#include "cpu/kernels/quantized_by_bytes.hpp"
#include "cpu/kernels/quantized_by_nibbles.hpp"
#include "cpu/kernels/shallow_tiles.hpp"
#include "cpu/kernels/weight_dots.hpp"
#include "cpu/kernels/widening_tile.hpp"

namespace gemmsmith::detail::cpu {

/// Low-rank updates come from linear algebra, so only its four types have them.
template <class Algebra, int Rows, int Vectors>
consteval TileRowKernel shallow_tiles() {
  if constexpr (Algebra::is_complex || is_native_float_code<Algebra::a_format>)
    return ShallowTiles<Algebra, Rows, Vectors>::multiply;
  return nullptr;
}

template <class Set, class Algebra, int Rows, int Vectors>
consteval Microkernel assemble_microkernel(double multiply_adds_per_cycle, Extension extension = Extension::none) {
  constexpr int unit = sizeof(typename Algebra::Element);
  static_assert(Rows * Vectors * Set::bytes <= Microkernel::max_tile_bytes);
  return {.a_format = Algebra::a_format,
          .b_format = Algebra::b_format,
          .accumulator_type = Algebra::accumulator_type,
          .steps_per_unit =
              Algebra::a_format == Algebra::accumulator_type ? 1 : unit / int{sizeof(Code<Algebra::a_format>)},
          .depth_multiple = 1,
          .rows = Rows,
          .lanes = Algebra::lanes,
          .vectors = Vectors,
          .extension = extension,
          .reads_low_words = std::is_same_v<Algebra, LowWordAlgebra<Set>>,
          .multiply_adds_per_cycle = multiply_adds_per_cycle,
          .multiply = multiply_tile_row<Algebra, Rows, Vectors>,
          .multiply_shallow = shallow_tiles<Algebra, Rows, Vectors>(),
          .transpose = transpose_units<Set, unit, true>,
          .cut_into_panels = cut_into_panels<Set, unit, Vectors>};
}

/// Only vectors of eight floats fit a run of nibbles. Wider ones look them up, in dot products.
template <class Set, int Rows, int Vectors, int... Types>
consteval Microkernel with_widening_tiles(Microkernel kernel) {
  if constexpr (Set::bytes == 32)
    ((kernel.multiply_weights[Types] = WideningTile<Set, Types, Rows, Vectors>::multiply), ...);
  return kernel;
}

template <class Set, class Algebra, TypeCode Type, bool IsScaled = false>
consteval DotKernels assemble_dots() {
  return {Algebra::a_format,
          Type,
          Algebra::accumulator_type,
          IsScaled,
          {multiply_dots<Set, Algebra, Type, IsScaled, 1>, multiply_dots<Set, Algebra, Type, IsScaled, 2>,
           multiply_dots<Set, Algebra, Type, IsScaled, 3>, multiply_dots<Set, Algebra, Type, IsScaled, 4>}};
}

/// They are built on x86's multiplies of pairs, and on Arm would be slower than floats.
template <class Set, template <class> class Kernels>
consteval QuantizedKernels assemble_quantized(double multiply_adds_per_cycle) {
  if constexpr (Set::bytes >= 32) return Kernels<Set>::assemble(multiply_adds_per_cycle);
  return {};
}

/// The kernels that every set has, on tiles of `Rows` by `Vectors`, after the set's `own` microkernels.
/// `speed` is the vector multiply-adds that it retires in a cycle, and `pair_speed` the same for pairs of integers.
template <class Set, int Rows, int Vectors, class... Own>
consteval KernelSet assemble(const DirectKernelSet* direct, double speed, double pair_speed, Own... own) {
  using F32 = RealAlgebra<Set, float, type_f32>;
  using F64 = RealAlgebra<Set, double, type_f64>;
  const double f32_rate = speed * F32::lanes;
  const Microkernel f32 =
      with_widening_tiles<Set, Rows, Vectors, type_f16, type_bf16, type_s4, type_u4, type_s8, type_u8>(
          assemble_microkernel<Set, F32, Rows, Vectors>(f32_rate));
  return {
      .microkernels = {own..., f32, assemble_microkernel<Set, F64, Rows, Vectors>(f32_rate / 2),
                       assemble_microkernel<Set, ComplexAlgebra<Set, float, type_c64>, Rows / 2, Vectors>(f32_rate / 4),
                       assemble_microkernel<Set, ComplexAlgebra<Set, double, type_c128>, Rows / 2, Vectors>(f32_rate /
                                                                                                            8),
                       assemble_microkernel<Set, PairAlgebra<Set>, Rows, Vectors>(2 * pair_speed * F32::lanes),
                       assemble_microkernel<Set, LowWordAlgebra<Set>, Rows, Vectors>(0.75 * speed * F64::lanes)},
      .direct = direct,
      .dots = {assemble_dots<Set, F32, type_f32>(), assemble_dots<Set, F64, type_f64>(),
               assemble_dots<Set, F32, type_f16>(), assemble_dots<Set, F32, type_bf16>(),
               assemble_dots<Set, F32, type_e4m3>(), assemble_dots<Set, F32, type_e4m3, true>(),
               assemble_dots<Set, F32, type_e2m1, true>(), assemble_dots<Set, F32, type_s4, true>(),
               assemble_dots<Set, F32, type_u4, true>(), assemble_dots<Set, F32, type_s8, true>(),
               assemble_dots<Set, F32, type_u8, true>(), assemble_dots<Set, PairAlgebra<Set>, type_s8>(),
               assemble_dots<Set, PairAlgebra<Set>, type_u8>()},
      .by_nibbles = assemble_quantized<Set, QuantizedByNibbles>(2.4 * pair_speed * F32::lanes),
      .by_bytes = assemble_quantized<Set, QuantizedByBytes>(1.9 * pair_speed * F32::lanes),
      .elementwise = &elementwise_of<Set>};
}

}  // namespace gemmsmith::detail::cpu
