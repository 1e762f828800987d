// Instruction sets, detected from the CPU's feature flags.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <string_view>
#include <utility>

#include "cpu/kernel_set.hpp"
#include "gemmsmith/layout.hpp"

namespace gemmsmith::detail::cpu {

class InstructionSet {
 public:
  struct Facts {
    std::string_view name;
    int rank;  ///< Higher is newer. The portable set's is 0.
    const KernelSet& kernels;
    bool has_integer_dots = false;
    bool has_bf16_dots = false;
    /// Null for kernels that are known to work. Others are used only if this holds, which is asked once.
    bool (*proves_itself)(const Facts&) = nullptr;
  };

  explicit InstructionSet(const Facts& facts) : facts_(facts) {}

  [[nodiscard]] std::string_view name() const { return facts_.name; }
  [[nodiscard]] int rank() const { return facts_.rank; }
  [[nodiscard]] const KernelSet& kernels() const { return facts_.kernels; }

  /// Why the set may not be used, or nothing.
  [[nodiscard]] std::string_view obstacle() const;

  /// The fastest microkernel that sums A times B in `accumulator_type`, or null. Inputs with tables must be widened.
  [[nodiscard]] const Microkernel* microkernel(DType a, DType b, DType accumulator_type, bool has_tables = false) const;

 private:
  enum class Proof : std::uint8_t { untried, passed, failed };

  Facts facts_;
  mutable std::atomic<Proof> proof_{facts_.proves_itself == nullptr ? Proof::passed : Proof::untried};
};

/// Newest first, and the portable one last.
using InstructionSets = std::deque<InstructionSet>;

/// Those that this CPU and its operating system support.
const InstructionSets& detected_sets();

/// The newest that may be used and has kernels for f32.
const InstructionSet& usual_set(const InstructionSets& sets = detected_sets());

/// The fastest microkernel of any detected set that may be used, and that set.
std::pair<const InstructionSet*, const Microkernel*> best_microkernel(DType a, DType b, DType accumulator_type);

/// Null until usual_kernels() has been asked, and again after set_isa().
inline constinit std::atomic<const KernelSet*> chosen_kernels = nullptr;

/// The kernels of usual_set(), in a few instructions.
inline const KernelSet& usual_kernels() {
  const KernelSet* kernels = chosen_kernels.load(std::memory_order_relaxed);
  if (kernels == nullptr) [[unlikely]]
    chosen_kernels = kernels = &usual_set().kernels();
  return *kernels;
}

/// The highest rank that set_isa() allows.
int rank_cap();

}  // namespace gemmsmith::detail::cpu
