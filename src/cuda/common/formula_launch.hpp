// The host's half of device/formula.cuh. A family that takes a formula does three things:
//
//   sources():  sets KernelSource::formula to formula_constants(task), and returns with_auxiliary_outputs();
//   build():    keeps a FormulaLaunch;
//   run():      calls its begin() once, before any kernel that writes D, and launches a HostParameters that fill()
//               filled.
#pragma once

#include <optional>
#include <vector>

#include "backend/family.hpp"
#include "cuda/common/device/formula_arguments.hpp"
#include "cuda/runtime/gpu.hpp"

namespace gemmsmith::detail::cuda {

inline constexpr int max_entries = static_cast<int>(max_auxiliaries + max_post_ops) + 2;
using HostFormula = FormulaArguments<max_entries>;
/// Large, so declare it without an initialiser.
template <class Parameters>
using HostParameters = WithFormula<Parameters, max_entries>;

std::vector<int> formula_constants(const Task& task);

/// A family's own kernel, then the one that begin() launches if the task needs it.
std::vector<KernelSource> with_auxiliary_outputs(const Task& task, KernelSource own);

AnyLayoutProduct any_layout_product(const Geometry& geometry, const Arguments& arguments);

class FormulaLaunch {
 public:
  FormulaLaunch(Gpu& gpu, const Task& task);

  void fill(HostFormula& filled, const Arguments& arguments) const;

  /// Clears amax and sums the lines of A and B, if the formula has those outputs.
  void begin(const Geometry& geometry, const Arguments& arguments) const;

 private:
  Formula formula_;
  std::int64_t stored_lines_;  ///< Of the input that is gathered.
  std::optional<Function> auxiliary_outputs_;
};

}  // namespace gemmsmith::detail::cuda
