// Instruction sets, detected from the CPU's feature flags.
#pragma once

#include <cstdint>
#include <string_view>

namespace gemmsmith::detail::cpu {

/// Oldest first.
enum class Isa : std::uint8_t { portable, avx2 };

std::string_view name_of(Isa isa);

/// The newest instruction set that this CPU and its operating system support.
Isa detected_isa();

/// The same, within the cap of set_isa().
Isa usable_isa();

}  // namespace gemmsmith::detail::cpu
