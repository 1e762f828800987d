// Arm NEON. Six rows of four vectors fill 24 of the 32 registers. The dot products appear only as assembly, so the
// compiler cannot use them in a kernel that does not ask for them.
#include "cpu/kernels/arm.hpp"
#include "cpu/kernels/assemble.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Neon : ArmInstructions<Neon> {
  template <class To, class From>
  static Words extend(const void* source) {
    if constexpr (sizeof(From) == 2) {
      return vmovl_u16(load<uint16x4_t>(source));
    } else {
      using Packed = std::conditional_t<sizeof(To) == 2, std::uint64_t, std::uint32_t>;
      const int16x8_t halves = std::is_signed_v<From>
                                   ? vmovl_s8(vcreate_s8(load<Packed>(source)))
                                   : vreinterpretq_s16_u16(vmovl_u8(vcreate_u8(load<Packed>(source))));
      return sizeof(To) == 2 ? vreinterpretq_u32_s16(halves) : vreinterpretq_u32_s32(vmovl_s16(vget_low_s16(halves)));
    }
  }

  static Longs add_low_products(Longs left, Longs right, Longs accumulators) {
    const auto low_words = [](Longs units) { return vreinterpret_s32_u32(vmovn_u64(units)); };
    return vreinterpretq_u64_s64(vmlal_s32(vreinterpretq_s64_u64(accumulators), low_words(left), low_words(right)));
  }

  static Floats load_halves(const std::byte* source) { return vcvt_f32_f16(load<float16x4_t>(source)); }
  static void store_halves(std::byte* destination, Floats values) { store(destination, vcvt_f16_f32(values)); }

  template <class Left, class Right>
  static Words add_products(Words left, Words right, Words accumulators) {
    if constexpr (sizeof(Left) == 2) {
      const int16x8_t lefts = vreinterpretq_s16_u32(left);
      const int16x8_t rights = vreinterpretq_s16_u32(right);
      return accumulators + vreinterpretq_u32_s32(vpaddq_s32(vmull_s16(vget_low_s16(lefts), vget_low_s16(rights)),
                                                             vmull_high_s16(lefts, rights)));
    } else if constexpr (std::is_signed_v<Left>) {
      asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(accumulators) : "w"(left), "w"(right));
    } else {
      asm(".arch armv8.2-a+dotprod\n\tudot %0.4s, %1.16b, %2.16b" : "+w"(accumulators) : "w"(left), "w"(right));
    }
    return accumulators;
  }
};

template <class Integer, TypeCode Type>
consteval Microkernel assemble_byte_microkernel() {
  return assemble_microkernel<Neon, IntegerDotAlgebra<Neon, Integer, Type, Integer, Type>, 6, 4>(
      28, Extension::integer_dots);
}

}  // namespace

constinit const KernelSet neon_kernels =
    assemble<Neon, 6, 4>(&neon_direct_kernels, 1.875, 0.5, assemble_byte_microkernel<std::int8_t, type_s8>(),
                         assemble_byte_microkernel<std::uint8_t, type_u8>());

}  // namespace gemmsmith::detail::cpu
