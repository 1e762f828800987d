// Parallel split of k: its parts are multiplied as a batch into the workspace, and a second kernel adds them up.
#include <algorithm>
#include <array>

#include "cuda/catalog.hpp"
#include "cuda/common/batch_matrices.hpp"
#include "cuda/common/reduction.hpp"
#include "cuda/common/summation_order.hpp"
#include "cuda/common/workspace.hpp"
#include "support/format.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr std::int64_t least_part = 256;
constexpr std::size_t last = max_batch_rank - 1;

struct ParallelSettings {
  std::int64_t part_length;  ///< The last part may be shorter.
  /// The workspace has room for the whole batch, or else for this many rows of one matrix at a time.
  bool takes_whole_batch;
  std::int64_t pass_rows;
  int parts;
  int max_blocks;
};

/// Whole runs of the reduction whatever the type, since a run's geometry does not say which the sums have.
std::int64_t partial_pitch(const Geometry& geometry) { return round_up(geometry.n, reduction_run_bytes / 4); }

std::size_t row_bytes(const Task& task, std::int64_t parts) {
  return static_cast<std::size_t>(parts * partial_pitch(task) * bytes_of(compute_type(task)));
}

/// One pass over `rows` rows, in which the whole parts of k are the last batch dimension.
Geometry in_parts(Geometry geometry, const ParallelSettings& settings, std::int64_t rows, DType accumulator) {
  if (!settings.takes_whole_batch) {
    geometry.batch = {};
    geometry.a.batch_strides = geometry.b.batch_strides = {};
  }
  geometry.m = rows;
  geometry.batch.extents[last] = settings.parts;
  geometry.a.batch_strides[last] = settings.part_length * geometry.a.column_stride;
  geometry.b.batch_strides[last] = settings.part_length * geometry.b.row_stride;
  geometry.c = geometry.d = {.type = accumulator,
                             .row_stride = partial_pitch(geometry),
                             .column_stride = 1,
                             .batch_strides = dense_strides(geometry.batch, rows * partial_pitch(geometry)),
                             .alignment = max_alignment};
  if (geometry.k != 0) geometry.batch.extents[last] = geometry.k / settings.part_length;
  geometry.k = std::min(geometry.k, settings.part_length);
  return geometry;
}

/// The most parts, up to `wanted`, that are equal and keep the operands aligned. 1 if there are none.
int parts_near(const Task& task, std::int64_t wanted) {
  std::int64_t parts = std::min(wanted, task.k / least_part);
  while (parts > 1 && task.k % (parts * std::max(8, max_alignment / bytes_of(task.a.type))) != 0) --parts;
  return static_cast<int>(std::max<std::int64_t>(parts, 1));
}

class ParallelKernel final : public Kernel {
 public:
  ParallelKernel(Gpu& gpu, const Task& task, const ParallelSettings& settings, std::unique_ptr<Kernel> inner)
      : reduction_(gpu, task, settings.max_blocks),
        formula_(gpu, task),
        settings_(settings),
        accumulator_(compute_type(task)),
        inner_(std::move(inner)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    formula_.begin(geometry, arguments);
    const std::int64_t together = settings_.takes_whole_batch ? geometry.batch.count() : 1;
    for (std::int64_t matrix = 0; matrix < geometry.batch.count(); matrix += together) {
      for (std::int64_t row = 0; row < geometry.m; row += settings_.pass_rows)
        run_pass(geometry, arguments, {matrix, together, row});
    }
  }

 private:
  void run_pass(const Geometry& geometry, const Arguments& arguments, const Reduction::Window& window) const {
    const std::int64_t rows = std::min(settings_.pass_rows, geometry.m - window.first_row);
    Geometry parts = in_parts(geometry, settings_, rows, accumulator_);
    const Arguments of_matrix = arguments_of_matrix(geometry, arguments, window.first_matrix);
    std::byte* const partials = WorkspaceLayout::Region{}.in(arguments.workspace);
    const auto multiply_from = [&](std::int64_t part) {
      inner_->run(parts, {.a = moved_by(of_matrix.a, parts.a,
                                        window.first_row * parts.a.row_stride + part * parts.a.batch_strides[last]),
                          .b = moved_by(of_matrix.b, parts.b, part * parts.b.batch_strides[last]),
                          .c = {},
                          .d = moved_by(Memory(partials), parts.d, part * parts.d.batch_strides[last]),
                          .alpha = geometry.k == 0 ? 0.0 : 1.0,
                          .beta = 0.0,
                          .workspace = {},
                          .stream = arguments.stream});
    };
    multiply_from(0);
    if (const std::int64_t rest = geometry.k % settings_.part_length; rest != 0) {
      parts.k = rest;
      parts.batch.extents[last] = 1;
      multiply_from(settings_.parts - 1);
    }
    reduction_.run(geometry, arguments,
                   {partials, static_cast<unsigned>(settings_.parts), static_cast<unsigned>(rows),
                    static_cast<unsigned>(partial_pitch(geometry))},
                   window);
  }

  Reduction reduction_;
  FormulaLaunch formula_;
  ParallelSettings settings_;
  DType accumulator_;
  std::unique_ptr<Kernel> inner_;
};

class ParallelAdapter final : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] std::string_view name() const override { return "parallel"; }
  [[nodiscard]] Features features() const override {
    return formula_features.with({Feature::pointer_arrays, Feature::triangle, Feature::mirror});
  }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (!hardware().features.has_multistage) return "no fast family runs before sm_80";
    if (task.formula.reaches_inside_sum()) return "the inputs have tables inside the sum";
    if (is_four_bits(task.a.type) || is_four_bits(task.b.type)) return "it takes no 4-bit input";
    if (task.k < 2 * least_part || task.is_empty()) return "k is too short to split, or D is empty";
    return task.a.pointer_array || task.b.pointer_array ? "an array of pointers leaves no room for the parts of k" : "";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    if (task.numerics.reproducibility == Reproducibility::invariant) {
      list_fixed_parts(request, candidates);
      return;
    }
    // For a shorter k the second kernel seldom pays, and an untuned program would compile variants for both ways.
    const bool is_deep = task.k >= 16384;
    if (task.batch[last] != 1 || (!is_deep && !request.is_exhaustive)) return;
    // An untuned plan looks only at the first of these tiles, since each costs a whole listing.
    constexpr auto tiles = std::to_array<std::array<int, 2>>({{128, 128}, {64, 64}, {128, 64}, {128, 256}});
    std::array<int, tiles.size()> listed{};
    for (std::size_t index = 0; index < (request.is_exhaustive ? tiles.size() : 1); ++index) {
      const auto [height, width] = tiles[index];
      const std::int64_t count =
          task.batch.count() * divide_up(std::max(task.m, task.n), height) * divide_up(std::min(task.m, task.n), width);
      const int parts = parts_near(task, request.limits.processors / std::max<std::int64_t>(count, 1));
      const ParallelSettings settings{task.k / parts, true, task.m, parts, max_blocks(request)};
      if (parts == 1 || std::ranges::count(listed, parts) != 0 ||
          workspace_bytes(task, settings) > max_partial_sum_bytes)
        continue;
      listed[index] = parts;
      list_parts(request, settings, !is_deep || index != 0, candidates);
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    return concat(configuration.as<ParallelSettings>().parts);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<ParallelSettings>();
    return {in_parts(static_cast<const Geometry&>(task), settings, settings.pass_rows, compute_type(task)),
            {.numerics = task.numerics, .a_is_constant = task.a_is_constant, .b_is_constant = task.b_is_constant}};
  }

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& configuration,
                                   const Costs& costs) const override {
    return Reduction::seconds(task, configuration.as<ParallelSettings>().parts, costs.passes);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return with_auxiliary_outputs(task, Reduction::source(task));
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<ParallelKernel>(gpu(), task, candidate.configuration.as<ParallelSettings>(),
                                            candidate.build_inner(task));
  }

 private:
  static std::size_t workspace_bytes(const Task& task, const ParallelSettings& settings) {
    const std::int64_t rows = settings.pass_rows * (settings.takes_whole_batch ? task.batch.count() : 1);
    return one_region(static_cast<std::size_t>(rows) * row_bytes(task, settings.parts)).bytes();
  }

  /// The cut that `invariant` makes of a long k. Passes over the rows keep the workspace from growing with m.
  void list_fixed_parts(Request request, Candidates& candidates) const {
    constexpr std::size_t tile_rows = 128;
    const Task& task = request.task;
    const std::int64_t length = fixed_part_length(task);
    if (length == 0) return;
    const auto parts = static_cast<int>(divide_up(task.k, length));
    const std::size_t each_row = row_bytes(task, parts);
    const std::size_t limit =
        std::min(request.limits.workspace_bytes, std::max(max_partial_sum_bytes, (tile_rows + 16) * each_row));
    auto rows = static_cast<std::int64_t>((limit - std::min(limit, 2 * WorkspaceLayout::alignment)) / each_row);
    const bool takes_whole_batch = task.batch[last] == 1 && rows >= task.m * task.batch.count();
    // Each pass must start as aligned as the first.
    rows = rows >= task.m ? task.m : rows - rows % (rows >= 128 ? 128 : max_alignment);
    if (rows == 0) return;

    const bool chooses_the_order = request.required_order == varying_order;
    request.required_order = in_parts_of(length, request.required_order);
    const std::size_t first = candidates.size();
    list_parts(request, {length, takes_whole_batch, rows, parts, max_blocks(request)}, false, candidates);
    for (Candidate& candidate : std::span(candidates).subspan(first)) {
      candidate.order = in_parts_of(length, candidate.inner->order);
      // The planner takes the order of the fastest candidate, and the cut is for accuracy.
      if (chooses_the_order) candidate.seconds *= 1e-6;
    }
  }

  void list_parts(const Request& request, const ParallelSettings& settings, bool tuning_only,
                  Candidates& candidates) const {
    constexpr std::size_t max_listed = 24;
    const Task& task = request.task;
    const Configuration configuration(settings);
    const Candidate own{.family = this,
                        .configuration = configuration,
                        .seconds = own_seconds(task, configuration, h100_costs),
                        .workspace_bytes = workspace_bytes(task, settings),
                        .tuning_only = tuning_only};
    // The parts get no workspace, so they are not split again.
    Request lent = request;
    lent.limits.workspace_bytes = std::min(request.limits.workspace_bytes, own.workspace_bytes);
    Candidates inners = lent.delegate(subproblem(task, own), own.workspace_bytes);
    std::ranges::stable_sort(inners, {}, &Candidate::seconds);
    const std::int64_t passes =
        divide_up(task.m, settings.pass_rows) * (settings.takes_whole_batch ? 1 : task.batch.count());
    for (std::size_t place = 0; place < inners.size(); ++place) {
      if (place >= max_listed && inners[place].tuning_only) continue;
      Candidate& candidate = candidates.emplace_back(own.around(inners[place]));
      candidate.seconds += static_cast<double>(passes - 1) * inners[place].seconds;
      candidate.order = varying_order;
    }
  }
};

}  // namespace

std::unique_ptr<Family> make_parallel_adapter(Gpu& gpu) { return std::make_unique<ParallelAdapter>(gpu); }

}  // namespace gemmsmith::detail::cuda
