#include "cuda/common/reduction.hpp"

#include <algorithm>

#include "cuda/common/strided_operands.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// A thread fetches this many parts at once.
constexpr std::int64_t parts_per_round = 8;

std::int64_t run_length(const Task& task) { return reduction_run_bytes / bytes_of(compute_type(task)); }

bool adds_in_turn(const Task& task) { return task.numerics.reproducibility == Reproducibility::invariant; }

/// As many as save a round of loads, while the runs alone are too few to fill a GPU.
std::int64_t lanes_for(std::int64_t runs, std::int64_t parts) {
  constexpr std::int64_t enough_threads = 1 << 17;
  std::int64_t lanes = 1;
  while (lanes < reduction_threads && lanes * parts_per_round < parts && lanes * runs < enough_threads) lanes *= 2;
  return lanes;
}

}  // namespace

Reduction::Reduction(Gpu& gpu, const Task& task, int max_blocks)
    : function_(gpu.load(source(task))),
      formula_(gpu, task),
      run_length_(run_length(task)),
      adds_in_turn_(adds_in_turn(task)),
      max_blocks_(max_blocks) {}

KernelSource Reduction::source(const Task& task) {
  return {.name = "reduce_parts",
          .constants = {{"accumulator_type", compute_type(task)}, {"c_type", task.c.type}, {"d_type", task.d.type}},
          .formula = formula_constants(task)};
}

std::int64_t Reduction::pitch(const Task& task) { return round_up(task.n, run_length(task)); }

std::size_t Reduction::bytes(const Task& task, std::int64_t parts) {
  return static_cast<std::size_t>(task.batch.count() * parts * task.m * pitch(task) * bytes_of(compute_type(task)));
}

double Reduction::seconds(const Task& task, std::int64_t parts, const PassCosts& costs) {
  const std::int64_t elements = task.batch.count() * task.m * task.n;
  const std::int64_t rounds =
      divide_up(parts, parts_per_round * (adds_in_turn(task) ? 1 : lanes_for(elements / run_length(task), parts)));
  return 1e-6 * (costs.reduction_launch + costs.per_reduction_round * static_cast<double>(rounds) +
                 1e-6 * (costs.per_reduced_megabyte * static_cast<double>(bytes(task, parts)) +
                         costs.per_million_reduced_outputs * static_cast<double>(elements)));
}

void Reduction::run(const Geometry& geometry, const Arguments& arguments, const PartialMatrices& partials,
                    const Window& window) const {
  const std::int64_t runs = window.matrices * partials.rows * partials.pitch / run_length_;
  const std::int64_t lanes = adds_in_turn_ ? 1 : lanes_for(runs, partials.parts);
  HostParameters<ReductionParameters> all;
  all.own = {strided_product(geometry, arguments),
             partials,
             window.first_matrix,
             window.first_row,
             static_cast<unsigned>(runs),
             static_cast<unsigned>(lanes)};
  formula_.fill(all.formula, arguments);
  const std::int64_t blocks = std::min<std::int64_t>(divide_up(runs * lanes, reduction_threads), max_blocks_);
  function_.launch({static_cast<int>(blocks), reduction_threads}, &all, arguments.stream);
}

}  // namespace gemmsmith::detail::cuda
