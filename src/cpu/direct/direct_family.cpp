// Plain products that gain nothing from packing: small, thin and low-rank ones.
#include "cpu/catalog.hpp"
#include "cpu/cpu_kernel.hpp"
#include "cpu/direct/choice.hpp"
#include "cpu/direct/direct_kernel.hpp"
#include "cpu/split_k.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

std::string_view why_not_direct(const InstructionSet& set, const Task& task) {
  const DType type = task.d.type;
  if (!task.formula.is_empty() || (task.a.packing | task.b.packing) != 0 || task.a.type != type ||
      task.b.type != type || task.c.type != type || task.c.conjugate ||
      direct_kernels_for(*set.kernels().direct, type) == nullptr) {
    return "it takes only plain products whose operands are all f32, f64, c64 or c128";
  }
  return {};
}

/// With no extent of 0, which the models do not expect.
DirectProblem problem_to_estimate(const InstructionSet& set, const Task& task) {
  Geometry geometry = static_cast<const Geometry&>(task);
  for (std::int64_t* extent : {&geometry.m, &geometry.n, &geometry.k}) *extent = std::max<std::int64_t>(*extent, 1);
  DirectProblem problem = direct_problem_of(*direct_kernels_for(*set.kernels().direct, task.d.type), geometry,
                                            is_better_swapped(task.m, task.n, task.d));
  problem.count = std::max<std::int64_t>(task.batch.count(), 1);
  return problem;
}

/// A large input that is contiguous along k comes from main memory, as even a smaller one of f32 does, being one
/// of a model's weights. The other families fetch it ahead, which the direct kernels leave to the hardware.
bool streams_weights(const InstructionSet& set, const DirectProblem& problem) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t channels = std::max(problem.m, problem.n);
  const bool is_along_k = (problem.m > problem.n ? problem.a.column : problem.b.row) == bytes;
  // Only the packed kernel takes complex numbers, and it wastes most of a tile on one or two rows.
  const bool has_kernel = !problem.kernels->is_complex || std::min(problem.m, problem.n) > 2;
  return set.rank() != 0 && has_kernel && is_along_k && channels >= 256 && problem.k >= 512 &&
         channels * problem.k * bytes >= (bytes == sizeof(float) ? 2 << 20 : 8 << 20);
}

bool is_direct_fastest(const InstructionSet& set, const Request& request, const DirectProblem& problem) {
  if (request.task.triangle == Triangle::none) return is_faster_direct(problem) && !streams_weights(set, problem);
  // Only the packed kernel shares one triangle between threads.
  const int allowed = request.limits.processors;
  const bool is_better_shared = problem.n > max_staged_triangle && problem.count < allowed &&
                                threads_for(direct_cycles(problem) / 4, allowed, allowed) > 1;
  return is_triangle_faster_direct(problem) && !is_better_shared;
}

class DirectFamily final : public Family {
 public:
  explicit DirectFamily(const InstructionSets& sets) : sets_(sets) {}

  [[nodiscard]] std::string_view name() const override { return "direct"; }

  [[nodiscard]] Features features() const override { return dense_features.with({Feature::triangle, Feature::mirror}); }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    return why_not_direct(usual_set(sets_), task);
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const InstructionSet& set = usual_set(sets_);
    const DirectProblem problem = problem_to_estimate(set, task);
    const bool is_faster = is_direct_fastest(set, request, problem);
    if (task.triangle != Triangle::none && !is_triangle_faster_direct(problem)) return;
    // The tuner tries it on more products, but not on those that it would take far longer over.
    if (!is_faster && (!request.is_exhaustive || std::min({problem.m, problem.n, problem.k}) > 256)) return;
    const bool keeps_order = task.numerics.reproducibility == Reproducibility::invariant;
    if (keeps_order && (problem.kernels->is_complex || task.k > max_chain || !has_contiguous_output(problem) ||
                        !has_contiguous_b_rows(problem) || task.triangle != Triangle::none)) {
      return;
    }
    const Microkernel& packed = *set.microkernel(task.d.type, task.d.type, task.d.type);
    const double cycles = direct_cycles(problem);
    const auto add = [&](int threads, int depth_parts, bool tuning_only) {
      const DirectSettings settings{&set, is_better_swapped(task.m, task.n, task.d), keeps_order, threads, depth_parts};
      candidates.push_back({.family = this,
                            .configuration = Configuration(settings),
                            .seconds = (cycles / threads + cycles_to_engage(threads)) / cycles_per_second,
                            .workspace_bytes = split_k_workspace_bytes(task, depth_parts),
                            .order = keeps_order ? order_of(packed, set.rank(), task.k) : varying_order,
                            .tuning_only = tuning_only || !is_faster});
    };
    const int allowed = request.limits.processors;
    const std::int64_t parts = problem.count * divide_up(std::max(problem.m, problem.n), direct_part_step);
    const int usual = threads_for(cycles, parts, allowed);
    add(usual, 1, false);
    if (const int split = split_k_parts(task, threads_for(cycles, allowed, allowed)); split > usual)
      add(split, split, false);
    if (request.is_exhaustive && allowed > 1) add(usual == 1 ? allowed : 1, 1, true);
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto settings = configuration.as<DirectSettings>();
    return concat(settings.set->name(), settings.is_swapped ? "-swapped" : "",
                  settings.depth_parts == 1 ? "" : concat("-split", settings.depth_parts), "-threads",
                  settings.threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_direct_kernel(task, candidate.configuration.as<DirectSettings>());
  }

 private:
  const InstructionSets& sets_;
};

}  // namespace

std::optional<double> seconds_if_direct_is_fastest(const InstructionSets& sets, const Request& request) {
  const Task& task = request.task;
  const InstructionSet& set = usual_set(sets);
  if (task.numerics.reproducibility == Reproducibility::invariant || !why_not_direct(set, task).empty())
    return std::nullopt;
  const DirectProblem problem = problem_to_estimate(set, task);
  return is_direct_fastest(set, request, problem) ? std::optional(direct_cycles(problem) / cycles_per_second)
                                                  : std::nullopt;
}

void yield_to_direct(std::span<Candidate> candidates, double direct_seconds) {
  for (Candidate& candidate : candidates) {
    candidate.seconds = std::max(candidate.seconds, 1.01 * direct_seconds);
    candidate.tuning_only |= !candidate.family->is_general();
  }
}

std::unique_ptr<Family> make_direct_family(const InstructionSets& sets) { return std::make_unique<DirectFamily>(sets); }

}  // namespace gemmsmith::detail::cpu
