#include "cpu/isa.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/environment.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "gemmsmith/settings.hpp"

namespace gemmsmith {
namespace detail::cpu {
namespace {

constexpr std::array<std::string_view, 2> names{"portable", "avx2"};

Isa capped_by(std::string_view name) {
  if (name.empty()) return detected_isa();
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) refuse("'", name, "' is no instruction set; use portable or avx2");
  return std::min(detected_isa(), static_cast<Isa>(found - names.begin()));
}

Isa initial_isa() {
  try {
    return capped_by(text_variable("GEMMSMITH_ISA").value_or(""));
  } catch (const Error& error) {
    warn("GEMMSMITH_ISA is ignored: ", error.what());
    return detected_isa();
  }
}

std::atomic<Isa>& current() {
  static std::atomic<Isa> isa{initial_isa()};
  return isa;
}

}  // namespace

std::string_view name_of(Isa isa) { return names[static_cast<std::size_t>(isa)]; }

Isa detected_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::avx2;
#endif
  return Isa::portable;
}

Isa usable_isa() { return current().load(std::memory_order_relaxed); }

}  // namespace detail::cpu

void set_isa(std::string_view name) { detail::cpu::current() = detail::cpu::capped_by(name); }

}  // namespace gemmsmith
