// The CPU's kernel families. Each keeps a reference to its instruction sets.
#pragma once

#include <memory>
#include <vector>

#include "backend/family.hpp"
#include "cpu/isa.hpp"
#include "cpu/packed/blocked_product.hpp"

namespace gemmsmith::detail::cpu {

/// Small real products, without packing.
std::unique_ptr<Family> make_direct_family(const InstructionSets& sets);

/// Up to 16 rows times weights that are contiguous along k, which are widened in registers.
std::unique_ptr<Family> make_dot_family(const InstructionSets& sets);

/// Packed, cache-blocked products on one instruction set. The portable one is the CPU's general family.
std::unique_ptr<Family> make_packed_family(const InstructionSet& set);

/// The blocking that a large untuned product gets.
Blocking usual_blocking(const Microkernel& kernel, std::int64_t k);

/// In the order that Backend::families() asks for.
std::vector<std::unique_ptr<Family>> make_catalog(const InstructionSets& sets);

}  // namespace gemmsmith::detail::cpu
