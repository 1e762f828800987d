// Kernels for any CPU, in the compiler's generic 16-byte vectors. Their odd tile heights also keep the driver honest.
#include "cpu/kernels/assemble.hpp"
#include "cpu/kernels/assemble_direct.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Portable : Instructions<Portable, 16> {};

consteval KernelSet assemble_portable() {
  using F32 = RealAlgebra<Portable, float, type_f32>;
  using F64 = RealAlgebra<Portable, double, type_f64>;
  return {
      .microkernels = {assemble_microkernel<Portable, F32, 5, 2>(6), assemble_microkernel<Portable, F64, 5, 2>(3),
                       assemble_microkernel<Portable, ComplexAlgebra<Portable, float, type_c64>, 3, 2>(1.5),
                       assemble_microkernel<Portable, ComplexAlgebra<Portable, double, type_c128>, 3, 2>(0.75),
                       assemble_microkernel<Portable, PairAlgebra<Portable>, 3, 1>(1),
                       assemble_microkernel<Portable, IntegerAlgebra<Portable, std::uint64_t, type_s64>, 3, 1>(0.5)},
      .direct = &portable_direct_kernels,
      .dots = {},
      .elementwise = &elementwise_of<Portable>};
}

consteval WideElementwiseKernels assemble_wide_elementwise() {
  WideElementwiseKernels elementwise{};
  for_each_index<type_count>([&]<int Type> {
    if constexpr (Type != type_c64 && Type != type_c128) {
      elementwise.to_f64[Type] = decode_array<Portable, double, Type>;
      elementwise.from_f64[Type] = encode_array<Portable, double, Type>;
      elementwise.from_s64[Type] = encode_array<Portable, std::int64_t, Type>;
    }
    if constexpr (is_integer_code<Type>) elementwise.to_s64[Type] = decode_array<Portable, std::int64_t, Type>;
  });
  for_each_index<op_count>([&]<int Op> { elementwise.apply[Op] = apply_to_array<Portable, double, Op>; });
  return elementwise;
}

}  // namespace

constinit const DirectKernelSet portable_direct_kernels = assemble_direct<Portable, 8>();
constinit const KernelSet portable_kernels = assemble_portable();
constinit const WideElementwiseKernels wide_elementwise = assemble_wide_elementwise();

}  // namespace gemmsmith::detail::cpu
