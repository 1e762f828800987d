// The family for batches of tiny 16-bit matrices.
#include <algorithm>

#include "cuda/catalog.hpp"
#include "cuda/common/alignment.hpp"
#include "cuda/common/one_launch_kernel.hpp"
#include "cuda/common/strided_operands.hpp"

namespace gemmsmith::detail::cuda {
namespace tiny {
namespace {

constexpr int warps = 4;
constexpr int side = 16;

/// About how many aligned pieces of `bytes` a block of a matrix touches.
double granules_of(const Layout& layout, std::int64_t rows, std::int64_t columns, int bytes) {
  const auto added_by = [&](std::int64_t count, std::int64_t stride) {
    return static_cast<double>(count - 1) *
           std::min(1.0, static_cast<double>(std::abs(stride) * bytes_of(layout.type)) / bytes);
  };
  return (1 + added_by(rows, layout.row_stride)) * (1 + added_by(columns, layout.column_stride));
}

class TinyFamily final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "tiny"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }
  [[nodiscard]] Features features() const override {
    return formula_features.with(elementwise_features)
        .with({Feature::pointer_arrays, Feature::triangle, Feature::mirror});
  }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (task.m > side || task.n > side || task.k > 8 * side) return "it is for matrices of up to 16x16x128";
    if (!hardware().features.has_multistage) return "it needs sm_80 or newer";
    if (!is_half(task.a.type) || task.b.type != task.a.type || compute_type(task) != DType::f32)
      return "it takes f16 or bf16";
    if (task.formula.reaches_inside_sum()) return "it takes no scales along k";
    if (task.d.alignment < bytes_of(task.d.type)) return "complex numbers must be aligned to their size";
    if (std::max({std::abs(task.a.row_stride), std::abs(task.a.column_stride), std::abs(task.b.row_stride),
                  std::abs(task.b.column_stride)}) > 1 << 23)
      return "the strides of A and B must be at most 2^23";
    return task.is_empty() || task.batch.count() > 1 << 30 ? "D is empty, or has more than 2^30 matrices" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    // A warp that takes several matrices works out its places in them once.
    const Configuration configuration(std::min(max_blocks(request), 32 * hardware().multiprocessors));
    candidates.push_back({.family = this,
                          .configuration = configuration,
                          .seconds = own_seconds(request.task, configuration, h100_costs),
                          .order = varying_order});
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& configuration,
                                   const Costs& all_costs) const override {
    const TinyCosts& costs = all_costs.tiny;
    const auto steps = static_cast<double>(divide_up(task.k, side));
    const auto lines_loaded = [&](const Layout& layout, std::int64_t count) {
      return static_cast<double>(2 * divide_up(task.k, 4)) *
             granules_of(layout, std::min<std::int64_t>(count, 8), std::min<std::int64_t>(task.k, 4), cache_line_bytes);
    };
    const std::int64_t stored_rows = std::min(32 / task.n, task.m);
    const double store =
        costs.per_store + costs.per_stored_sector * granules_of(task.d, stored_rows, task.n, sector_bytes);
    const double matrix =
        costs.per_matrix + steps * costs.per_step + static_cast<double>(divide_up(task.m, stored_rows)) * store +
        costs.per_loaded_line * (lines_loaded(task.a, task.m) + lines_loaded(transposed(task.b), task.n));
    const double busy = static_cast<double>(task.batch.count()) * matrix / cycles_per_microsecond /
                        std::min(hardware().multiprocessors, configuration.as<int>());
    const double memory = 1e6 * compulsory_bytes(task) * costs.memory_slowdown / hardware().bytes_per_second;
    return 1e-6 * (costs.launch_microseconds + overlapped(busy, memory, steps * costs.latency_per_step) +
                   costs.unhidden_share * std::min(busy, memory));
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return with_auxiliary_outputs(task, {.name = "tiny_product",
                                         .constants = {{"type", task.a.type},
                                                       {"c_type", task.c.type},
                                                       {"d_type", task.d.type},
                                                       {"threads", 32 * warps}},
                                         .formula = formula_constants(task)});
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_one_launch_kernel<strided_product>(
        gpu(), task, sources(task, candidate).front(), {candidate.configuration.as<int>(), 32 * warps},
        [](const Geometry& geometry) { return divide_up(geometry.batch.count(), warps); });
  }
};

}  // namespace
}  // namespace tiny

std::unique_ptr<Family> make_tiny_family(Gpu& gpu) { return std::make_unique<tiny::TinyFamily>(gpu); }

}  // namespace gemmsmith::detail::cuda
