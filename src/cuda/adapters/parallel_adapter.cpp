// Parallel split of k: its parts are multiplied as a batch into the workspace, and a second kernel adds them up.
#include <algorithm>
#include <array>

#include "cuda/catalog.hpp"
#include "cuda/common/formula_launch.hpp"
#include "cuda/common/strided_operands.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr int reduce_threads = 128;
constexpr std::int64_t least_part = 256;
constexpr std::size_t last = max_batch_rank - 1;

struct ParallelSettings {
  int parts;
  int max_blocks;
};

/// The parts of k become the last batch dimension.
Geometry in_parts(Geometry geometry, int parts, const Layout& sums) {
  geometry.d = sums;
  geometry.k /= parts;
  geometry.batch.extents[last] = parts;
  geometry.a.batch_strides[last] = geometry.k * geometry.a.column_stride;
  geometry.b.batch_strides[last] = geometry.k * geometry.b.row_stride;
  geometry.d.batch_strides = dense_strides(geometry.batch, geometry.m * sums.row_stride);
  geometry.c = geometry.d;
  return geometry;
}

/// Of one part.
Layout layout_of_sums(const Task& task) {
  return {
      .type = compute_type(task), .row_stride = round_up(task.n, 4), .column_stride = 1, .alignment = max_alignment};
}

std::size_t sum_bytes(const Task& task, int parts) {
  const Layout sums = layout_of_sums(task);
  return static_cast<std::size_t>(task.batch.count() * parts * task.m * sums.row_stride * bytes_of(sums.type));
}

/// The most parts, up to `wanted`, that are equal and keep the operands aligned. 1 if there are none.
int parts_near(const Task& task, std::int64_t wanted) {
  std::int64_t parts = std::min(wanted, task.k / least_part);
  while (parts > 1 && task.k % (parts * std::max(8, max_alignment / bytes_of(task.a.type))) != 0) --parts;
  return static_cast<int>(std::max<std::int64_t>(parts, 1));
}

class ParallelKernel final : public Kernel {
 public:
  ParallelKernel(Gpu& gpu, Function reduce, const Task& task, const ParallelSettings& settings,
                 std::unique_ptr<Kernel> inner)
      : reduce_(reduce),
        formula_(gpu, task),
        settings_(settings),
        sums_(layout_of_sums(task)),
        inner_(std::move(inner)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    formula_.begin(geometry, arguments);
    const Geometry parts = in_parts(geometry, settings_.parts, sums_);
    inner_->run(parts, {.a = arguments.a,
                        .b = arguments.b,
                        .c = {},
                        .d = arguments.workspace,
                        .alpha = geometry.k == 0 ? 0.0 : 1.0,
                        .beta = 0.0,
                        .workspace = {},
                        .stream = arguments.stream});
    HostParameters<StridedProduct> parameters;
    StridedProduct& product = parameters.own = strided_product(geometry, arguments);
    product.a = strided(arguments.workspace, parts.d);
    product.a.column_stride = settings_.parts;
    formula_.fill(parameters.formula, arguments);
    const std::int64_t blocks = divide_up(product.matrices * product.m * sums_.row_stride, reduce_threads);
    reduce_.launch({static_cast<int>(std::min<std::int64_t>(blocks, settings_.max_blocks)), reduce_threads},
                   &parameters, arguments.stream);
  }

 private:
  Function reduce_;
  FormulaLaunch formula_;
  ParallelSettings settings_;
  Layout sums_;
  std::unique_ptr<Kernel> inner_;
};

class ParallelAdapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "parallel"; }

  [[nodiscard]] Features features() const override { return dense_features; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (hardware().capability < 80) return "no fast family runs before sm_80";
    if (task.formula.reaches_inside_sum() || task.a.packing != 0 || task.b.packing != 0)
      return "the factors are packed, or have tables inside the sum";
    if (task.k < 2 * least_part) return "k is too short to split";
    if (task.a.pointer_array || task.b.pointer_array || task.batch[last] != 1)
      return "the batch has no room for the parts of k";
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    // For a shorter k the second kernel seldom pays, and an untuned program would compile variants for both ways.
    const bool is_deep = request.task.k >= 16384;
    if (request.required_order != varying_order || (!is_deep && !request.is_exhaustive)) return;
    const Task& task = request.task;
    // An untuned plan looks only at the first of these tiles, since each costs a whole listing.
    constexpr auto tiles = std::to_array<std::array<int, 2>>({{128, 128}, {64, 64}, {128, 64}, {128, 256}});
    std::array<int, tiles.size()> listed{};
    for (std::size_t index = 0; index < (request.is_exhaustive ? tiles.size() : 1); ++index) {
      const auto [height, width] = tiles[index];
      const std::int64_t count =
          task.batch.count() * divide_up(std::max(task.m, task.n), height) * divide_up(std::min(task.m, task.n), width);
      const int parts = parts_near(task, request.limits.processors / std::max<std::int64_t>(count, 1));
      if (parts > 1 && std::ranges::count(listed, parts) == 0 && sum_bytes(task, parts) <= max_partial_sum_bytes)
        list_parts(request, listed[index] = parts, !is_deep || index != 0, candidates);
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    return concat(configuration.as<ParallelSettings>().parts);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& candidate) const override {
    Task inner = task;
    static_cast<Geometry&>(inner) = in_parts(
        static_cast<const Geometry&>(task), candidate.configuration.as<ParallelSettings>().parts, layout_of_sums(task));
    inner.has_own_c = false;
    inner.formula = {};
    return inner;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return with_auxiliary_outputs(task, {.name = "reduce_parts",
                                         .constants = {{"sum_type", compute_type(task)},
                                                       {"c_type", task.c.type},
                                                       {"d_type", task.d.type},
                                                       {"threads", reduce_threads}},
                                         .formula = formula_constants(task)});
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<ParallelKernel>(
        gpu(), gpu().load(sources(task, candidate).front()), task, candidate.configuration.as<ParallelSettings>(),
        candidate.inner->family->build(subproblem(task, candidate), *candidate.inner));
  }

 private:
  void list_parts(const Request& request, int parts, bool tuning_only, Candidates& candidates) const {
    constexpr std::size_t max_listed = 24;
    constexpr double reduce_seconds = 1.8e-6;
    const std::size_t bytes = sum_bytes(request.task, parts);
    const Candidate own{.family = this, .configuration = Configuration(ParallelSettings{parts, max_blocks(request)})};
    // The parts get no workspace, so they are not split again.
    Request lent = request;
    lent.limits.workspace_bytes = std::min(request.limits.workspace_bytes, bytes);
    Candidates inners = lent.delegate(subproblem(request.task, own), bytes);
    std::ranges::stable_sort(inners, {}, &Candidate::seconds);
    for (std::size_t place = 0; place < inners.size(); ++place) {
      const Candidate& inner = inners[place];
      if (place >= max_listed && inner.tuning_only) continue;
      candidates.push_back(
          {.family = this,
           .configuration = own.configuration,
           .seconds = inner.seconds + reduce_seconds + static_cast<double>(bytes) / hardware().bytes_per_second,
           .workspace_bytes = bytes,
           .tuning_only = tuning_only || inner.tuning_only,
           .inner = std::make_shared<const Candidate>(inner)});
    }
  }
};

}  // namespace

std::unique_ptr<Family> make_parallel_adapter(Gpu& gpu) { return std::make_unique<ParallelAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
