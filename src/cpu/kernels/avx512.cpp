// AVX-512 and AMX. This file is built for AVX-512 F, BW, DQ and VL. Later extensions appear only as assembly, so the
// compiler cannot use them in a kernel that does not ask for them.
#include "cpu/kernels/avx512.hpp"

#include "cpu/kernels/x86.hpp"

namespace gemmsmith::detail::cpu {
namespace {

// NOLINTBEGIN(bugprone-branch-clone): the instructions differ.
struct Avx512 : X86Instructions<Avx512, 64> {
  struct Vnni : X86Instructions<Vnni, 64> {
    template <class Left, class Right>
    static Words add_products(Words left, Words right, Words accumulators) {
      asm("vpdpwssd %2, %1, %0" : "+v"(accumulators) : "v"(left), "v"(right));
      return accumulators;
    }
  };

  template <class Left, class Right>
  static Words add_products(Words left, Words right, Words accumulators) {
    if constexpr (sizeof(Left) == 2) {
      return X86Instructions::add_products<Left, Right>(left, right, accumulators);
    } else {
      static_assert(std::is_unsigned_v<Left> && std::is_signed_v<Right>);
      asm("vpdpbusd %2, %1, %0" : "+v"(accumulators) : "v"(left), "v"(right));
      return accumulators;
    }
  }

  static Floats add_bf16_products(Floats left, Floats right, Floats accumulators) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(accumulators) : "v"(left), "v"(right));
    return accumulators;
  }

  static void configure_tiles(const TileConfiguration& configuration) {
    asm volatile("ldtilecfg %0" ::"m"(configuration));
  }
  static void release_tiles() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero_tile() {
    asm volatile("tilezero %%tmm%c0" ::"i"(Tile));
  }
  template <int Tile>
  static void load_tile(const void* source, std::int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(source), "r"(stride), "i"(Tile) : "memory");
  }
  template <int Tile>
  static void store_tile(void* destination, std::int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(destination), "r"(stride), "i"(Tile) : "memory");
  }
  template <TypeCode AFormat, TypeCode BFormat, int Accumulators, int A, int B>
  static void multiply_tiles() {
    if constexpr (AFormat == type_bf16) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Accumulators), "i"(A), "i"(B));
    } else if constexpr (AFormat == type_u8 && BFormat == type_s8) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Accumulators), "i"(A), "i"(B));
    } else if constexpr (AFormat == type_s8 && BFormat == type_u8) {
      asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Accumulators), "i"(A), "i"(B));
    } else if constexpr (AFormat == type_s8) {
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Accumulators), "i"(A), "i"(B));
    } else {
      asm volatile("tdpbuud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Accumulators), "i"(A), "i"(B));
    }
  }
};
// NOLINTEND(bugprone-branch-clone)

}  // namespace

constinit const KernelSet avx512_kernels = assemble_avx512<Avx512>(&avx512_direct_kernels);
constinit const KernelSet amx_kernels = assemble_amx<Avx512>();

}  // namespace gemmsmith::detail::cpu
