// The family that accepts every problem, on ordinary arithmetic units.
#include <algorithm>

#include "cuda/catalog.hpp"
#include "cuda/common/group_sizes.hpp"
#include "cuda/common/one_launch_kernel.hpp"
#include "cuda/common/summation_order.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr int tile = 64;
constexpr int general_threads = 256;

struct GeneralSettings {
  int max_blocks;
};

class GeneralFamily final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "general"; }
  [[nodiscard]] bool is_general() const override { return true; }
  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features)
        .with({Feature::triangle, Feature::mirror, Feature::groups, Feature::gather});
  }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    const bool is_huge =
        std::max({task.m, task.n, task.k, most_tiles(task, tile, tile)}) > (std::int64_t{1} << 31) - 1024;
    return task.grouping != Grouping::none && is_huge ? "the extents and tiles of groups must fit in 31 bits" : "";
  }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override {
    return concat(tile, "x", tile);
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Configuration configuration(GeneralSettings{max_blocks(request)});
    const std::int64_t length = fixed_part_length(request.task);
    candidates.push_back(
        {.family = this,
         .configuration = configuration,
         .seconds = own_seconds(request.task, configuration, h100_costs),
         .order = length == 0 ? fused_multiply_add_order : in_parts_of(length, fused_multiply_add_order)});
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& configuration,
                                   const Costs& /*costs*/) const override {
    constexpr double launch_seconds = 5e-6;
    constexpr double seconds_per_k = 50e-9;  // Of one real tile.
    const int processors = std::min(configuration.as<GeneralSettings>().max_blocks, hardware().multiprocessors);
    const TypeFacts& compute = facts(compute_type(task));
    const double weight =
        (compute.is_complex ? 3 : 1) * (compute.is_double ? 2 : 1) * (task.formula.reaches_inside_sum() ? 2 : 1);
    const auto waves = static_cast<double>(divide_up(most_tiles(task, tile, tile), processors));
    return launch_seconds + waves * weight * seconds_per_k * static_cast<double>(typical_matrices(task).k + 32);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return with_auxiliary_outputs(
        task, {.name = "general",
               .constants = {{"a_type", task.a.type},
                             {"b_type", task.b.type},
                             {"c_type", task.c.type},
                             {"d_type", task.d.type},
                             {"compute_type", compute_type(task)},
                             {"a_is_packed", task.a.packing != 0},
                             {"b_is_packed", task.b.packing != 0},
                             {"part_length", std::min<std::int64_t>(fixed_part_length(task), 1 << 30)},
                             {"tile", tile},
                             {"threads", general_threads}},
               .formula = formula_constants(task)});
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_one_launch_kernel<any_layout_product>(
        gpu(), task, sources(task, candidate).front(),
        {candidate.configuration.as<GeneralSettings>().max_blocks, general_threads},
        [](const Geometry& geometry) { return most_tiles(geometry, tile, tile); });
  }
};

}  // namespace

std::unique_ptr<Family> make_general_family(Gpu& gpu) { return std::make_unique<GeneralFamily>(gpu); }

}  // namespace gemmsmith::detail::cuda
