// What both files of NEON kernels share. `Set` is as in vectors.hpp.
#pragma once

#include <arm_neon.h>

#include <type_traits>

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

template <class Set>
struct ArmInstructions : Instructions<Set, 16> {
  template <class Lanes>
  static Lanes multiply_add(Lanes left, Lanes right, Lanes addend) {
    if constexpr (std::is_same_v<Lanes, float>) {
      return __builtin_fmaf(left, right, addend);
    } else if constexpr (std::is_same_v<Lanes, double>) {
      return __builtin_fma(left, right, addend);
    } else if constexpr (sizeof left == 8) {
      return vfma_f32(addend, left, right);
    } else if constexpr (sizeof left[0] == sizeof(float)) {
      return vfmaq_f32(addend, left, right);
    } else {
      return vfmaq_f64(addend, left, right);
    }
  }
};

}  // namespace gemmsmith::detail::cpu
