#pragma once

#include <memory>

#include "core/family.hpp"
#include "cpu/isa.hpp"

namespace gemmsmith::detail::cpu {

/// Packed, cache-blocked, multithreaded products on one instruction set. The portable one is the CPU's general family.
std::unique_ptr<Family> make_packed_family(Isa isa);

}  // namespace gemmsmith::detail::cpu
