// Kernel families: the library's one extension point.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/plan.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail {

/// Bytes on the device, which an earlier kernel has written. The flag is raised if any of them is not zero.
struct SkipFlag {
  const void* bytes = nullptr;  ///< If null, the run is not skipped.
  bool skips_if_raised = true;  ///< Otherwise the run is skipped unless it is.
};

/// The data of one run, already checked. If k is 0 then so is alpha, and the reverse; A and B may then be null. If beta
/// is 0, C may be null.
struct Arguments {
  ConstMemory a;
  ConstMemory b;
  ConstMemory c;
  Memory d;
  Scalar alpha;
  Scalar beta;
  Memory workspace;
  void* stream;
  const AuxiliaryData* auxiliaries = nullptr;  ///< One for each of the formula's auxiliary operands, in their order.
  std::uint64_t seed = 0;
  SkipFlag skip_flag{};  ///< Only for a task that has one.
  // Only for a task with a gate: the twin of its factor, and `auxiliaries` with the twins in the place of the others.
  ConstMemory gate_factor{};
  const AuxiliaryData* gate_auxiliaries = nullptr;
};

/// For back ends whose memory is addressed by pointers.
inline const std::byte* address(ConstMemory memory) {
  return static_cast<const std::byte*>(memory.base) + memory.offset;
}
inline std::byte* address(Memory memory) { return static_cast<std::byte*>(memory.base) + memory.offset; }

/// A whole run of a plain real product on the host, in one call. `c` is null if beta is zero.
using HostFunction = void (*)(const void* context, const void* a, const void* b, const void* c, void* d, double alpha,
                              double beta);
struct HostCall {
  HostFunction function = nullptr;
  const void* context = nullptr;
  bool swaps_factors = false;
};

/// One candidate, built.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// `geometry` is the one that the kernel was built for, except that m, n and k may be smaller and batch strides may
  /// differ. D is not empty. Must be thread-safe, and must not allocate, compile or wait for the device.
  virtual void run(const Geometry& geometry, const Arguments& arguments) const = 0;

  /// For a kernel that may take only nanoseconds: what run() would do for the very geometry that it was built for.
  [[nodiscard]] virtual HostCall host_call() const { return {}; }
};

/// A family's own settings struct, with its type erased.
class Configuration {
 public:
  Configuration() = default;

  template <class Settings>
  explicit Configuration(const Settings& settings) {
    static_assert(std::is_trivially_copyable_v<Settings> && sizeof settings <= sizeof bytes_);
    std::memcpy(bytes_.data(), &settings, sizeof settings);
  }

  template <class Settings>
  [[nodiscard]] Settings as() const {
    Settings settings;
    std::memcpy(static_cast<void*>(&settings), bytes_.data(), sizeof settings);
    return settings;
  }

 private:
  std::array<std::byte, 96> bytes_{};
};

/// Candidates with the same order of summation give the same bits for an element, wherever it lies in D.
using SummationOrder = std::uint64_t;
/// The order of a candidate whose sums depend on m, the batch or the number of processors.
inline constexpr SummationOrder varying_order = 0;

class Family;

struct Candidate {
  const Family* family = nullptr;
  Configuration configuration{};
  double seconds = 0;               ///< The cost model's estimate.
  std::size_t workspace_bytes = 0;  ///< Including that of `inner`.
  SummationOrder order = varying_order;
  bool tuning_only = false;
  std::shared_ptr<const Candidate> inner{};  ///< What an adapter hands its sub-problem to.

  [[nodiscard]] std::string name() const;
  /// Builds the inner product of an adapter's candidate for `task`.
  [[nodiscard]] std::unique_ptr<Kernel> build_inner(const Task& task) const;
  /// An adapter's candidate: this one's own passes and workspace, around an inner product whose order it keeps.
  [[nodiscard]] Candidate around(const Candidate& product) const;
};
using Candidates = std::vector<Candidate>;

using Families = std::span<const std::unique_ptr<Family>>;

/// What the planner asks of a family.
struct Request {
  const Task& task;
  Limits limits;  ///< `processors` is never 0.
  /// Whether to list tuning-only candidates too. Planning must be quick without them.
  bool is_exhaustive = false;
  SummationOrder required_order = varying_order;  ///< Unless varying, candidates of any other order are dropped.
  /// The families to ask. An adapter is lent those listed after it, so delegation ends.
  Families families{};
  /// Unless null, a candidate of any task whose namesake is looked for. Only its family is asked, which may leave out
  /// the configurations that cannot have its name.
  const Candidate* wanted = nullptr;

  /// Whether a candidate keeps to the limits and to the order of summation.
  [[nodiscard]] bool admits(const Candidate& candidate) const;

  /// Every candidate within the limits, in no particular order.
  [[nodiscard]] Candidates candidates() const;

  /// What an adapter may wrap: the candidates of fast families for a sub-problem, given that the adapter itself takes
  /// `own_workspace` bytes. Only the best one unless the request is exhaustive.
  [[nodiscard]] Candidates delegate(const Task& subproblem, std::size_t own_workspace = 0) const;
};

class Family {
 public:
  virtual ~Family() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  /// Each back end has one general family, which accepts every valid problem. No adapter delegates to it.
  [[nodiscard]] virtual bool is_general() const { return false; }

  /// For kernels that could not be tested on real hardware. The planner then checks each against the general kernel on
  /// first use, and calls withdraw() if they differ, after which the family must reject every task.
  [[nodiscard]] virtual bool needs_proof() const { return false; }
  virtual void withdraw() const {}

  /// Those that it can compute, or as an adapter can hand on.
  [[nodiscard]] virtual Features features() const = 0;
  /// Why the family cannot compute a task that has no other features than those, or nothing if it can.
  [[nodiscard]] virtual std::string_view rejects(const Task& task) const = 0;

  /// The same for any task.
  [[nodiscard]] std::string_view rejection_of(const Task& task) const;

  /// The packing (see packing.h) in which the family would like this task's B, whatever m is, or 0 for none.
  [[nodiscard]] virtual std::uint64_t packing_for(const Task& /*task*/) const { return 0; }

  /// Appends the legal configurations for a task that was not rejected. This list is the only test of legality: a name
  /// from a caller or a file is valid if it is found here.
  virtual void list(const Request& request, Candidates& candidates) const = 0;

  /// The part of a candidate's name after the family's: distinct for each configuration, and free of spaces and '/'.
  [[nodiscard]] virtual std::string describe(const Configuration& configuration) const = 0;

  /// The task that an adapter hands to the candidate's `inner`.
  [[nodiscard]] virtual Task subproblem(const Task& task, const Candidate& /*candidate*/) const { return task; }

  /// Compiles or loads what the candidate needs. Throws Error if that fails.
  [[nodiscard]] virtual std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const = 0;
};

const Candidate* find_named(const Candidates& candidates, std::string_view name);

/// Best first: tuning-only candidates go last, and ties keep their order.
void rank(Candidates& candidates);

}  // namespace gemmsmith::detail
