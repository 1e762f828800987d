// The family for narrow weights by a few columns of f32.
#include <algorithm>

#include "cuda/catalog.hpp"
#include "cuda/common/alignment.hpp"
#include "cuda/common/group_sizes.hpp"
#include "cuda/common/one_launch_kernel.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/common/strided_operands.hpp"

namespace gemmsmith::detail::cuda {
namespace gemv {
namespace {

constexpr int threads = 128;
constexpr int lines = 8;
constexpr int run = 8;

struct Settings {
  int columns;
  int max_blocks;
};

class GemvFamily final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "gemv"; }
  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    return concat(lines, "x", configuration.as<Settings>().columns);
  }
  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features).with({Feature::groups, Feature::gather});
  }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (!hardware().features.has_multistage) return "it needs sm_80 or newer";
    if (!has_decoder(task.a.type) || task.b.type != DType::f32 || compute_type(task) != DType::f32)
      return "it needs narrow weights in A, and f32 in B";
    if (const std::string_view reason = rejection_of_any_weights(task); !reason.empty()) return reason;
    const bool has_whole_runs = task.a.packing == 0 && task.a.column_stride == 1 && task.a.alignment >= run &&
                                task.a.row_stride % run == 0 && task.k % run == 0 &&
                                group_along_k(task.formula, Role::a_scale) % run == 0 &&
                                group_along_k(task.formula, Role::a_zero_point) % run == 0;
    if (!has_whole_runs || task.b.packing != 0 || !has_aligned_rows(transposed(task.b)))
      return "A and B must be aligned and contiguous along k, and k and its groups multiples of 8";
    const bool is_huge = std::max({task.m, task.n, task.k, most_tiles(task, lines, 1)}) > std::int64_t{1} << 30;
    return is_huge || task.is_empty() ? "D is empty, or an extent or the number of tiles is over 2^30" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    for (const int columns : {1, 4}) {
      const Configuration configuration(Settings{columns, max_blocks(request)});
      candidates.push_back({.family = this,
                            .configuration = configuration,
                            .seconds = own_seconds(request.task, configuration, h100_costs),
                            .order = varying_order});
    }
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& configuration,
                                   const Costs& all_costs) const override {
    const GemvCosts& costs = all_costs.gemv;
    const auto [columns, max_blocks] = configuration.as<Settings>();
    const auto steps = static_cast<double>(divide_up(task.k, threads * run));
    const double tile = costs.per_tile + steps * (costs.per_step + costs.per_column * columns);
    const double busy = static_cast<double>(likely_tiles(task, lines, columns)) * tile / cycles_per_microsecond /
                        std::min(hardware().multiprocessors, max_blocks);
    const double memory = 1e6 * compulsory_bytes(typical_matrices(task)) / hardware().bytes_per_second;
    return 1e-6 * (costs.launch_microseconds + overlapped(busy, memory, steps * costs.latency_per_step));
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    return with_auxiliary_outputs(task, {.name = "gemv",
                                         .constants = {{"a_type", task.a.type},
                                                       {"b_type", task.b.type},
                                                       {"c_type", task.c.type},
                                                       {"d_type", task.d.type},
                                                       {"lines", lines},
                                                       {"columns", candidate.configuration.as<Settings>().columns},
                                                       {"run", run},
                                                       {"threads", threads}},
                                         .formula = formula_constants(task)});
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<Settings>();
    return make_one_launch_kernel<strided_product>(
        gpu(), task, sources(task, candidate).front(), {settings.max_blocks, threads},
        [settings](const Geometry& geometry) { return most_tiles(geometry, lines, settings.columns); });
  }
};

}  // namespace
}  // namespace gemv

std::unique_ptr<Family> make_gemv_family(Gpu& gpu) { return std::make_unique<gemv::GemvFamily>(gpu); }

}  // namespace gemmsmith::detail::cuda
