// Plans: a problem bound to a kernel, ready to run many times.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.h"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

namespace detail {
struct Prepared;
}

/// alpha or beta. It is rounded to the type that the epilogue runs in. Only complex products take an imaginary part,
/// and one that is integer throughout takes whole numbers only.
using Scalar = std::complex<double>;

/// The resources that a plan may use.
struct Limits {
  std::size_t workspace_bytes = std::numeric_limits<std::size_t>::max();
  /// Threads on a CPU, multiprocessors on a GPU. Zero stands for num_threads(), or for the whole GPU.
  int processors = 0;

  bool operator==(const Limits&) const = default;
};

struct PlanOptions {
  Limits limits{};
  std::string kernel{};  ///< Use this candidate, named as explain() names it, or fail.
  /// Measure the candidates and take the fastest, unless that was done before for this very problem. See tuning.hpp.
  bool tune = false;
  void* stream = nullptr;  ///< Where the plan will first run. Nothing is tuned while that stream is being captured.
};

/// The values of a Table: their place in the device's memory, or the number itself if the table is `on_host`.
struct TableData {
  ConstMemory memory{};
  std::optional<double> value{};

  constexpr TableData() = default;
  constexpr TableData(const void* pointer) : memory(pointer) {}
  constexpr TableData(ConstMemory place) : memory(place) {}
  constexpr TableData(Memory place) : memory(place) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  constexpr TableData(Number number) : value(static_cast<double>(number)) {}
};

/// The operands of a gate, or of its gradient.
struct GateOperands {
  // For the gates, what Operands has under the same names for the values. Concatenated or interleaved weights are two
  // places in one array.
  ConstMemory b{};
  TableData b_scale{};
  TableData b_zero_point{};
  TableData b_tensor_scale{};
  TableData bias{};
  Memory pre_activation{};

  // For a gradient: the two pre-activations, and the output beside D.
  ConstMemory saved_values{};
  ConstMemory saved_gates{};
  Memory gate_gradients{};
};

/// What changes from one run of a plan to the next.
struct Operands {
  ConstMemory a{};  ///< A and B are not read, and may be null, if alpha or k is zero.
  ConstMemory b{};
  ConstMemory c{};  ///< Not read if beta is zero. It may be D itself, but may not overlap D in any other way.
  Memory d{};
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  Workspace workspace{};
  std::optional<std::int64_t> m{};  ///< Compute only this many rows, at most the problem's m.
  /// Replacements for the problem's batch strides. Each must keep the alignment, up to 16 bytes, that those had.
  std::optional<BatchStrides> a_batch_strides{};
  std::optional<BatchStrides> b_batch_strides{};
  std::optional<BatchStrides> c_batch_strides{};
  std::optional<BatchStrides> d_batch_strides{};

  // Each of the rest is needed if the problem describes it, and ignored if not.
  TableData a_scale{};
  TableData a_zero_point{};
  TableData b_scale{};
  TableData b_zero_point{};
  TableData d_scale{};
  TableData d_zero_point{};
  TableData a_group_sums{};
  TableData bias{};
  std::span<const TableData> post_op_inputs{};  ///< In the order of the post-ops, an operand before its condition.
  Memory pre_activation{};
  Memory amax{};
  Memory a_row_sums{};
  Memory b_column_sums{};
  std::uint64_t seed = 0;  ///< Of stochastic rounding.
  TableData a_tensor_scale{};
  TableData b_tensor_scale{};
  Memory output_scale{};
  /// One s32 for each group, in the device's memory: where its slice ends. An end below an earlier one, or below zero,
  /// makes an empty group, and one past the extent counts as the extent. An empty group along k has a sum of zero.
  /// Rows or columns past the last end are not written.
  ConstMemory group_ends{};
  ConstMemory a_row_indices{};  ///< m of s32, in the device's memory. One outside A counts as A's nearest row.
  const GateOperands* gate = nullptr;
};

/// What one launch of a GPU kernel takes.
struct KernelResources {
  std::string name;
  std::int64_t blocks = 0;
  int threads = 0;       ///< Of each block.
  int shared_bytes = 0;  ///< Of each block.
  // OpenCL does not tell these two.
  std::optional<int> registers{};     ///< Of each thread.
  std::optional<double> occupancy{};  ///< The share of a multiprocessor's threads that its blocks can fill.
};

/// Immutable, cheap to copy, and safe to run from several threads at once.
class GEMMSMITH_API Plan {
 public:
  /// Chooses a kernel and compiles it if need be. Recent choices are cached.
  Plan(const Device& device, const Problem& problem, const PlanOptions& options = {});

  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] std::string kernel() const;
  /// One for each launch of a run, and none on the CPU. For reports: it is slow.
  [[nodiscard]] std::vector<KernelResources> resources() const;

  /// Queues the product. It does not allocate, compile or wait for the device, and can be captured in a CUDA graph.
  void run(const Operands& operands, const Stream& stream = {}) const;

 private:
  Device device_;
  std::shared_ptr<const detail::Prepared> prepared_;
};

struct Explanation {
  struct Candidate {
    std::string kernel;  ///< Opaque, and valid for this version of the library only.
    double estimated_seconds = 0;
    std::size_t workspace_bytes = 0;
    bool tuning_only = false;  ///< Never chosen untuned, which keeps the number of compiled kernels small.
  };
  struct Rejection {
    std::string family;
    std::string reason;
  };
  struct Timing {
    double seconds = 0;
    double untuned_seconds = 0;
  };
  std::string kernel;                 ///< What a plan that does not tune would take. Empty if there is no candidate.
  std::string reason;                 ///< Why, for people to read.
  std::optional<Timing> timing;       ///< If this very problem has been tuned.
  std::vector<Candidate> candidates;  ///< In the order in which an untuned plan tries them.
  std::vector<Rejection> rejections;
};

/// Lists the kernels that accept a problem and the families that do not. Compiles nothing.
GEMMSMITH_API Explanation explain(const Device& device, const Problem& problem, const Limits& limits = {});

}  // namespace gemmsmith
