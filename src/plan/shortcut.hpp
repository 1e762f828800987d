// The way from a plan's run to a host kernel that takes less time than the full checks would.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "backend/family.hpp"
#include "support/log.hpp"

namespace gemmsmith::detail {

inline bool changes_geometry(const Operands& operands) {
  return operands.m || operands.a_batch_strides || operands.b_batch_strides || operands.c_batch_strides ||
         operands.d_batch_strides;
}

class Shortcut {
 public:
  Shortcut(const Task& task, const HostCall& call) : call_(call), has_own_c_(task.has_own_c) {
    if (call.function == nullptr) return;
    low_bits_ = static_cast<unsigned>(std::max({task.a.alignment, task.b.alignment, task.d.alignment})) - 1;
    const Bounds d = bounds_of({task.d, task.m, task.n, task.batch});
    a_ = Window(d, bounds_of({task.a, task.m, task.k, task.batch}));
    b_ = Window(d, bounds_of({task.b, task.k, task.n, task.batch}));
  }

  /// Runs the product only if a few tests show that the operands are right. Anything else is left to the full checks,
  /// which also find the words for an error.
  [[nodiscard, gnu::always_inline]] bool try_run(const Operands& operands) const {
    if (call_.function == nullptr || changes_geometry(operands)) [[unlikely]]
      return false;
    if (operands.a.base == nullptr || operands.b.base == nullptr || operands.d.base == nullptr) [[unlikely]]
      return false;
    const std::byte* a = address(operands.a);
    const std::byte* b = address(operands.b);
    std::byte* const d = address(operands.d);
    if (((number(a) | number(b) | number(d)) & low_bits_) != 0 || a_.holds(number(a) - number(d)) ||
        b_.holds(number(b) - number(d)) || magnitude(operands.alpha.real()) == 0 ||
        (magnitude(operands.alpha.imag()) | magnitude(operands.beta.imag())) != 0 || is_logged(Level::calls))
        [[unlikely]] {
      return false;
    }
    // A taken branch costs as much as several of these tests, so the plainest product takes none.
    const std::byte* c = nullptr;
    if (magnitude(operands.beta.real()) != 0) [[unlikely]] {
      if (has_own_c_ || (operands.c.base != nullptr && address(operands.c) != d)) return false;
      c = d;
    }
    if (call_.swaps_factors) [[unlikely]]
      std::swap(a, b);
    call_.function(call_.context, a, b, c, d, operands.alpha.real(), operands.beta.real());
    return true;
  }

 private:
  /// The distances from D to a factor at which their bounds meet.
  struct Window {
    std::uintptr_t first = 0;
    std::uintptr_t count = 0;

    Window() = default;
    Window(const Bounds& d, const Bounds& factor)
        : first(static_cast<std::uintptr_t>(d.begin - factor.end + 1)),
          count(static_cast<std::uintptr_t>(d.end - factor.begin) - first) {}
    [[nodiscard]] bool holds(std::uintptr_t distance) const { return distance - first < count; }
  };

  static std::uintptr_t number(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
  /// Zero only for a zero. Comparing doubles takes longer, since it must allow for NaN.
  static std::uint64_t magnitude(double value) { return std::bit_cast<std::uint64_t>(value) << 1U; }

  HostCall call_;
  bool has_own_c_;
  std::uintptr_t low_bits_ = 0;
  Window a_;
  Window b_;
};

}  // namespace gemmsmith::detail
