// The pass that adds up the parts of a split k, applies the formula and writes D.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/common/costs.hpp"
#include "cuda/common/device/partial_sums.hpp"
#include "cuda/common/formula_launch.hpp"

namespace gemmsmith::detail::cuda {

class Reduction {
 public:
  /// Rows of some matrices of D.
  struct Window {
    std::int64_t first_matrix;
    std::int64_t matrices;
    std::int64_t first_row;
  };

  Reduction(Gpu& gpu, const Task& task, int max_blocks);

  [[nodiscard]] static KernelSource source(const Task& task);
  /// Of the rows of partial sums, in elements.
  [[nodiscard]] static std::int64_t pitch(const Task& task);
  /// Of the partial sums of the whole batch.
  [[nodiscard]] static std::size_t bytes(const Task& task, std::int64_t parts);
  [[nodiscard]] static double seconds(const Task& task, std::int64_t parts, const PassCosts& costs);

  /// Under `invariant` the parts are added in turn. The formula's early outputs are left to the caller.
  void run(const Geometry& geometry, const Arguments& arguments, const PartialMatrices& partials,
           const Window& window) const;
  void run(const Geometry& geometry, const Arguments& arguments, const PartialMatrices& partials) const {
    run(geometry, arguments, partials, {0, geometry.batch.count(), 0});
  }

 private:
  Function function_;
  FormulaLaunch formula_;
  std::int64_t run_length_;
  bool adds_in_turn_;
  int max_blocks_;
};

}  // namespace gemmsmith::detail::cuda
