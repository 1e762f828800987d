// AVX2 with FMA and F16C. Six rows of two vectors fill twelve of the sixteen registers, and leave the rest for A and B.
#include "cpu/kernels/assemble.hpp"
#include "cpu/kernels/x86.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Avx2 : X86Instructions<Avx2, 32> {
  /// Sixteen bytes, in both halves.
  static Words load_twice(const std::byte* source) {
    Words words;
    asm("vbroadcasti128 %1, %0" : "=x"(words) : "m"(*reinterpret_cast<const std::byte(*)[16]>(source)));
    return words;
  }

  /// The bytes of `table` that the indices name, within each half.
  static Words look_up_bytes(Words table, Words indices) {
    Words bytes;
    asm("vpshufb %2, %1, %0" : "=x"(bytes) : "x"(table), "x"(indices));
    return bytes;
  }

  /// Of words whose halves are equal, a pair's first fills the low half, and its second the high half. g++ would take
  /// a slower instruction, which can cross halves.
  template <unsigned Pair>
  static Words spread_pair(Words words) {
    constexpr std::uint32_t first = 0x03020100U + Pair * 0x08080808U;
    constexpr std::uint32_t second = first + 0x04040404U;
    return look_up_bytes(words, Words{first, first, first, first, second, second, second, second});
  }
};

}  // namespace

constinit const KernelSet avx2_kernels = assemble<Avx2, 6, 2>(&avx2_direct_kernels, 1.875, 1.5);

}  // namespace gemmsmith::detail::cpu
