#include "cpu/isa.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "cpu/self_check.hpp"
#include "gemmsmith/settings.hpp"
#include "support/environment.hpp"
#include "support/fail.hpp"
#include "support/lock.hpp"
#include "support/log.hpp"

namespace gemmsmith {
namespace detail::cpu {
namespace {

constexpr int no_cap = 3;

int rank_of(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, int>, 6> ranks{
      {{"", no_cap}, {"portable", 0}, {"avx2", 1}, {"neon", 1}, {"avx512", 2}, {"amx", 3}}};
  for (const auto& [known, rank] : ranks) {
    if (name == known) return rank;
  }
  refuse("'", name, "' is no instruction set; use portable, avx2, avx512, amx or neon");
}

int initial_cap() {
  try {
    return rank_of(text_variable("GEMMSMITH_ISA").value_or(""));
  } catch (const Error& error) {
    warn("GEMMSMITH_ISA is ignored: ", error.what());
    return no_cap;
  }
}

std::atomic<int>& current_cap() {
  static std::atomic<int> cap{initial_cap()};
  return cap;
}

#ifdef __x86_64__
/// Linux hands out the tiles' state only on request, and refuses if a signal stack is too small for it.
bool amx_proves_itself(const InstructionSet::Facts& facts) {
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0 && agrees_with_portable(facts);
}

bool has_cpuid_bits(unsigned leaf, std::size_t word, unsigned bits) {
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(leaf, 0, words.data(), &words[1], &words[2], &words[3]) != 0 && (words[word] & bits) == bits;
}
#endif

struct Detected {
  InstructionSets sets;

  Detected() {
    using Facts = InstructionSet::Facts;
    sets.emplace_front(Facts{"portable", 0, portable_kernels});
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_cpuid_bits(1, 2, bit_F16C)) return;
    sets.emplace_front(Facts{"avx2", rank_of("avx2"), avx2_kernels});
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
      return;
    }
    // NOLINTBEGIN(readability-redundant-casting): g++ returns an int.
    sets.emplace_front(Facts{"avx512", rank_of("avx512"), avx512_kernels,
                             static_cast<bool>(__builtin_cpu_supports("avx512vnni")),
                             static_cast<bool>(__builtin_cpu_supports("avx512bf16"))});
    // NOLINTEND(readability-redundant-casting)
    constexpr unsigned amx_bf16_tile_and_int8 = 1U << 22U | 1U << 24U | 1U << 25U;
    if (has_cpuid_bits(7, 3, amx_bf16_tile_and_int8)) {
      sets.emplace_front(Facts{"amx", rank_of("amx"), amx_kernels, false, false, amx_proves_itself});
    }
#elif defined(__aarch64__)
    const bool has_dots = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    sets.emplace_front(Facts{"neon", rank_of("neon"), neon_kernels, has_dots, false, agrees_with_portable});
#endif
  }
};

}  // namespace

std::string_view InstructionSet::obstacle() const {
  if (facts_.rank > rank_cap()) return "GEMMSMITH_ISA or set_isa() rules out the instruction set";
  if (proof_.load(std::memory_order_relaxed) == Proof::untried) {
    // Threads that arrive together each run the check, which needs no lock that a fork could catch held.
    const bool passes = facts_.proves_itself(facts_);
    if (proof_.exchange(passes ? Proof::passed : Proof::failed) == Proof::untried && !passes) {
      warn("the ", facts_.name,
           " kernels are not used: the system refused them, or they differ from the portable ones");
    }
  }
  return proof_.load(std::memory_order_relaxed) == Proof::passed ? "" : "its kernels failed their check on this CPU";
}

const Microkernel* InstructionSet::microkernel(DType a, DType b, DType accumulator_type, bool has_tables) const {
  const auto reads = [&](TypeCode format, DType type) {
    return format == static_cast<TypeCode>(accumulator_type) || format == type_s16 ||
           (format == static_cast<TypeCode>(type) && !has_tables);
  };
  // Less its zero point, an s32 may need 33 bits.
  const bool fit_words = std::max(bits_of(a), bits_of(b)) <= (has_tables ? 16 : 32);
  for (const Microkernel& kernel : facts_.kernels.microkernels) {
    if (kernel.reads_low_words && !fit_words) continue;
    const bool is_present =
        kernel.extension == Extension::none ||
        (kernel.extension == Extension::integer_dots ? facts_.has_integer_dots : facts_.has_bf16_dots);
    if (kernel.multiply != nullptr && is_present &&
        kernel.accumulator_type == static_cast<TypeCode>(accumulator_type) && reads(kernel.a_format, a) &&
        reads(kernel.b_format, b)) {
      return &kernel;
    }
  }
  return nullptr;
}

const InstructionSets& detected_sets() { return immortal<Detected>().sets; }

const InstructionSet& usual_set(const InstructionSets& sets) {
  for (const InstructionSet& set : sets) {
    if (set.kernels().direct != nullptr && set.obstacle().empty()) return set;
  }
  return sets.back();
}

std::pair<const InstructionSet*, const Microkernel*> best_microkernel(DType a, DType b, DType accumulator_type) {
  for (const InstructionSet& set : detected_sets()) {
    const Microkernel* const kernel = set.microkernel(a, b, accumulator_type);
    if (kernel != nullptr && set.obstacle().empty()) return {&set, kernel};
  }
  fail(Status::unsupported, "no CPU kernel sums in ", name_of(accumulator_type));
}

int rank_cap() { return current_cap().load(std::memory_order_relaxed); }

}  // namespace detail::cpu

void set_isa(std::string_view name) {
  detail::cpu::current_cap() = detail::cpu::rank_of(name);
  detail::cpu::chosen_kernels = nullptr;
}

}  // namespace gemmsmith
