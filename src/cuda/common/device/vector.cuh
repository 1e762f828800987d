// Neighbouring elements that one instruction loads or stores, and the lanes that hold them.
#pragma once

#include "cuda/common/device/elements.cuh"

namespace gemmsmith::detail::cuda {

/// Of 1 to 16 bytes, and in memory aligned to their number. Narrow elements stay packed in words until they are read,
/// so that nothing waits for a load before then.
template <class Element, int Count>
struct alignas(Count * sizeof(Element)) Vector {
  static constexpr int per_word = sizeof(Element) < 4 && Count * sizeof(Element) >= 4 ? 4 / sizeof(Element) : 1;
  static constexpr auto word() {
    if constexpr (per_word > 1) {
      return 0U;
    } else {
      return Element{};
    }
  }

  decltype(word()) words[Count / per_word];

  [[nodiscard]] Element at(int index) const {
    if constexpr (per_word > 1) {
      return static_cast<Element>(words[index / per_word] >> (index % per_word * 32 / per_word));
    } else {
      return words[index];
    }
  }
  /// The place must still hold zero.
  void set(int index, Element value) {
    if constexpr (per_word > 1) {
      words[index / per_word] |= unsigned{value} << (index % per_word * 32 / per_word);
    } else {
      words[index] = value;
    }
  }

  static Vector load(const Element* source) { return *reinterpret_cast<const Vector*>(source); }
  void store(Element* destination) const { *reinterpret_cast<Vector*>(destination) = *this; }
};

/// Given a branch, the compiler would work out each address anew inside it.
inline void store_global_if(bool is_wanted, void* address, const uint4& words) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.u32 wanted, %5, 0; @wanted st.global.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(
          address),
      "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w), "r"(unsigned{is_wanted})
      : "memory");
}

inline int lane() { return static_cast<int>(threadIdx.x % 32); }

/// threadIdx.x, read anew so that what follows from it keeps no register through a main loop.
inline unsigned thread_anew() {
  unsigned thread = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

/// The value that another lane holds. Every lane must call it.
template <class Value>
Value from_lane(Value value, unsigned lane) {
  return __shfl_sync(~0U, value, static_cast<int>(lane));
}
template <class Real>
Complex<Real> from_lane(Complex<Real> value, unsigned lane) {
  return {from_lane(value.real, lane), from_lane(value.imaginary, lane)};
}

}  // namespace gemmsmith::detail::cuda
