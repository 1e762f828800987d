// The CPU's kernel families. Each keeps a reference to its instruction sets.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend/family.hpp"
#include "cpu/isa.hpp"

namespace gemmsmith::detail::cpu {

/// Groups along m or n, each by the kernel that suits its size.
std::unique_ptr<Family> make_groups_adapter(const InstructionSets& sets);

/// Small, thin and low-rank products, without packing.
std::unique_ptr<Family> make_direct_family(const InstructionSets& sets);

/// The direct family's estimate for one thread, if that family is the fastest for the task. The others then yield to
/// it, so that a plan chooses as cpu::batch_reduce() does.
std::optional<double> seconds_if_direct_is_fastest(const InstructionSets& sets, const Request& request);

/// Ranks candidates behind the direct family's. Only those of the general family are left for untuned plans.
void yield_to_direct(std::span<Candidate> candidates, double direct_seconds);

/// Up to 16 rows times weights that are contiguous along k, which are widened in registers.
std::unique_ptr<Family> make_dot_family(const InstructionSets& sets);

/// Up to 8 rows times a B that is contiguous along n, of any real type and with any epilogue.
std::unique_ptr<Family> make_streamed_family(const InstructionSets& sets);

/// Integer weights times rows that it quantises, under Math::int8.
std::unique_ptr<Family> make_quantized_family(const InstructionSets& sets);

/// Packed, cache-blocked products on one instruction set. The portable one is the CPU's general family.
std::unique_ptr<Family> make_packed_family(const InstructionSets& sets, const InstructionSet& set);

/// In the order that Backend::families() asks for.
std::vector<std::unique_ptr<Family>> make_catalog(const InstructionSets& sets);

}  // namespace gemmsmith::detail::cpu
