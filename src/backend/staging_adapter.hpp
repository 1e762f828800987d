// Adapters that give any back end a feature which its general family lacks, by way of a matrix in the workspace.
#pragma once

#include <functional>
#include <memory>

#include "backend/family.hpp"
#include "problem/conversion.hpp"

namespace gemmsmith::detail {

/// What a pass over memory costs on a device.
struct PassCosts {
  double launch_seconds;
  double bytes_per_second;
  double staging_slowdown = 1;  ///< How much longer than its estimate the product of the gates takes.
};

/// Unlike other adapters, these may wrap the general family. They go first in a catalog, the output scale's before the
/// gate's.
class StagingAdapter : public Family {
 public:
  [[nodiscard]] Features features() const final;
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const final { return {}; }

 protected:
  /// Those of the lent families, the general one included. Only the best unless the request is exhaustive.
  static Candidates products_for(const Request& request, const Task& subproblem, std::size_t own_workspace);
};

/// A matrix with D's extents and direction, at the start of the workspace.
struct StagedMatrix {
  Layout layout;
  std::size_t bytes = 0;  ///< A multiple of 256, so what follows keeps the workspace's alignment.

  StagedMatrix(const Geometry& geometry, DType type);
};

inline Memory advanced(Memory memory, std::size_t bytes) { return {memory.base, memory.offset + bytes}; }

/// Computes a gate as two products. The first leaves the activated gates in the workspace, and the second multiplies
/// its values by them.
std::unique_ptr<Family> make_gate_adapter(const PassCosts& costs);

/// Queues a quantisation, and does not allocate. The conversion is the one that it was loaded for, but for its places
/// in memory and a number of rows that may be smaller. The source and the ranges are on 16-byte boundaries.
using Quantizer = std::function<void(const Conversion& conversion, void* stream)>;
/// The conversion has no places in memory yet.
using QuantizerLoader = std::function<Quantizer(const Conversion& conversion)>;

/// Computes a product with an output scale in f32, and then quantises it.
std::unique_ptr<Family> make_output_scale_adapter(const PassCosts& costs, QuantizerLoader load_quantizer);

/// The general family's candidate, inside the staging adapters that the task needs, whatever
/// the limit on workspace and the order of summation.
Candidate general_candidate(const Request& request);

/// Why there is no such candidate on this device, or nothing.
std::string_view general_rejection(const Task& task, Families families);

}  // namespace gemmsmith::detail
