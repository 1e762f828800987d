// The search space of the direct kernel: a tile for each thread, the lanes that share it, and the parts of k.
#include <optional>

#include "cuda/common/alignment.hpp"
#include "cuda/common/corrected_family.hpp"
#include "cuda/common/reduction.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/common/summation_order.hpp"
#include "cuda/common/workspace.hpp"
#include "cuda/direct/cost_model.hpp"
#include "support/format.hpp"

namespace gemmsmith::detail::cuda {
namespace direct {
namespace {

KernelSource source_for(const Task& task, const Shape& shape) {
  return {.name = "direct_product",
          .constants = {{"a_type", task.a.type},
                        {"b_type", task.b.type},
                        {"c_type", task.c.type},
                        {"d_type", task.d.type},
                        {"accumulator_type", compute_type(task)},
                        {"rows", shape.rows},
                        {"columns", shape.columns},
                        {"depth", shape.depth},
                        {"unroll", shape.unroll},
                        {"a_loads", shape.a_loads},
                        {"b_loads", shape.b_loads}},
          .formula = formula_constants(task)};
}

class DirectKernel final : public Kernel {
 public:
  DirectKernel(Gpu& gpu, const Task& task, const Settings& settings)
      : function_(gpu.load(source_for(task, settings.shape))),
        formula_(gpu, task),
        settings_(settings),
        partial_pitch_(static_cast<unsigned>(Reduction::pitch(task))),
        accumulator_bytes_(bytes_of(compute_type(task))) {
    if (settings.parts > 1) reduction_.emplace(gpu, task, settings.max_blocks);
  }

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    const Mapping mapping(geometry, settings_);
    const auto divisor = [](std::int64_t value) { return Divisor::of(static_cast<unsigned>(value)); };
    const auto bits = [](int power) { return static_cast<unsigned>(std::countr_zero(static_cast<unsigned>(power))); };
    HostParameters<Parameters> all;
    all.own = {.product = strided_product(geometry, arguments),
               .fast_tiles = divisor(mapping.rows_are_fast ? mapping.row_tiles : mapping.column_tiles),
               .slow_tiles = divisor(mapping.rows_are_fast ? mapping.column_tiles : mapping.row_tiles),
               .parts = divisor(settings_.parts),
               .rows_are_fast = mapping.rows_are_fast,
               .items = static_cast<unsigned>(mapping.items),
               .neighbour_bits = bits(mapping.neighbours),
               .lane_bits = bits(settings_.lanes),
               .part_length = mapping.part_length,
               .partials = {WorkspaceLayout::Region{}.in(arguments.workspace), static_cast<unsigned>(settings_.parts),
                            static_cast<unsigned>(geometry.m), partial_pitch_}};
    const int warp_sums = mapping.neighbours * settings_.lanes > 32
                              ? mapping.neighbours * settings_.shape.rows * settings_.shape.columns
                              : 0;
    const auto blocks = static_cast<int>(std::min<std::int64_t>(mapping.blocks(settings_), settings_.max_blocks));
    formula_.fill(all.formula, arguments);
    formula_.begin(geometry, arguments);
    function_.launch({blocks, threads, threads / 32 * warp_sums * accumulator_bytes_}, &all, arguments.stream);
    if (reduction_) reduction_->run(geometry, arguments, all.own.partials);
  }

 private:
  Function function_;
  FormulaLaunch formula_;
  Settings settings_;
  unsigned partial_pitch_;
  int accumulator_bytes_;
  std::optional<Reduction> reduction_;
};

/// With as many loads in flight as leave room for several blocks on a multiprocessor.
Shape shape_with(const Task& task, int rows, int columns, Loads a_loads) {
  constexpr int fragment_bytes = 192;
  const int depth = a_loads == along_k ? max_alignment / bytes_of(task.a.type) : 1;
  const bool b_is_like_a = a_loads == along_k && task.b.type == task.a.type && has_aligned_rows(transposed(task.b));
  // An element that is loaded alone takes a whole register.
  const auto held = [](DType type, bool is_alone) { return std::max(bytes_of(type), is_alone ? 4 : 1); };
  const int run_bytes =
      depth * (rows * held(task.a.type, a_loads == one_element) + columns * held(task.b.type, !b_is_like_a));
  const auto unroll = std::bit_floor(
      static_cast<unsigned>(std::clamp(fragment_bytes / run_bytes, 1, depth > 1 || columns > 1 ? 4 : 8)));
  const auto byte = [](auto number) { return static_cast<unsigned char>(number); };
  return {byte(rows), byte(columns), byte(depth), byte(unroll), a_loads, b_is_like_a ? along_k : one_element};
}

class DirectFamily final : public CorrectedFamily {
 public:
  explicit DirectFamily(Gpu& gpu) : CorrectedFamily(gpu, direct_kernel) {}

  [[nodiscard]] std::string_view name() const override { return "direct"; }
  [[nodiscard]] Features features() const override {
    return formula_features.with(elementwise_features)
        .with({Feature::pointer_arrays, Feature::triangle, Feature::mirror});
  }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (!is_wide_float(task.a.type) || !is_wide_float(task.b.type)) return "it takes floats of 16 bits or more";
    if (task.formula.reaches_inside_sum()) return "it takes no scales along k";
    if ((task.n > 32 && task.k > 8) || (task.n > 16 && task.m > 32 && task.k > 16))
      return "it is for products with few columns or a short k";
    const auto is_aligned = [](const Layout& layout) { return layout.alignment >= bytes_of(layout.type); };
    if (!is_aligned(task.a) || !is_aligned(task.b) || !is_aligned(task.d))
      return "complex numbers must be aligned to their size";
    if (task.is_empty()) return "there is nothing to compute";
    return static_cast<double>(task.m * task.n) * static_cast<double>(task.batch.count()) < 0x1p30
               ? ""
               : "D has 2^30 elements or more";
  }

  void list_uncorrected(const Request& request, double /*hopeless_seconds*/, Candidates& candidates) const override {
    const Task& task = request.task;
    const int per_vector = max_alignment / bytes_of(task.a.type);
    const int accumulator_bytes = bytes_of(compute_type(task));
    const auto columns_beside = [&](int rows) {
      constexpr int most_bytes = 128;
      const int wanted = task.n == 1 ? 1 : task.n == 2 ? 2 : 4;
      return std::min(wanted, most_bytes / (rows * accumulator_bytes));
    };
    const auto list_tile = [&](int rows, int columns, Loads loads) {
      list_shape(request, shape_with(task, rows, columns, loads), candidates);
    };
    const bool has_vectors_along_k = per_vector > 1 && task.k >= per_vector && has_aligned_rows(task.a);
    const Loads loads = has_vectors_along_k ? along_k : one_element;
    const int rows = accumulator_bytes == 16 ? 2 : 4;
    list_tile(1, 1, loads);
    if (task.n > 1) list_tile(1, columns_beside(1), loads);
    if (!has_vectors_along_k && per_vector > 1 && task.m >= per_vector && has_aligned_rows(transposed(task.a))) {
      list_tile(per_vector, columns_beside(per_vector), along_m);
    } else if (task.m > rows / 2) {
      list_tile(rows, columns_beside(rows), loads);
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [shape, lanes, parts, max_blocks] = configuration.as<Settings>();
    return concat(int{shape.rows}, "x", int{shape.columns}, "-lanes", lanes, parts > 1 ? concat("-split", parts) : "");
  }

  [[nodiscard]] double estimate(const Task& task, const Configuration& configuration, const Costs& costs,
                                Traits* traits) const override {
    return estimate_seconds(hardware(), task, configuration.as<Settings>(), costs, traits);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<Settings>();
    std::vector<KernelSource> sources = with_auxiliary_outputs(task, source_for(task, settings.shape));
    if (settings.parts > 1) sources.push_back(Reduction::source(task));
    return sources;
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<DirectKernel>(gpu(), task, candidate.configuration.as<Settings>());
  }

 private:
  void list_shape(const Request& request, const Shape& shape, Candidates& candidates) const {
    const Task& task = request.task;
    const std::int64_t processors = request.limits.processors;
    const std::int64_t runs = divide_up(task.k, shape.depth);
    for (const int lanes : {1, 2, 4, 8, 16, 32, 64, 128, 256}) {
      const Settings whole{shape, lanes, 1, max_blocks(request)};
      const std::int64_t blocks = Mapping(task, whole).blocks(whole);
      // Lanes beyond a warp only cost time once the GPU is full.
      if (lanes > 1 && (lanes >= 2 * runs || (lanes > 32 && blocks > 32 * processors))) return;
      const bool more_lanes_would_help =
          lanes < threads && 4 * blocks < processors && runs > std::int64_t{4} * lanes * shape.unroll;
      if (!more_lanes_would_help || lanes == 1) add(request, whole, candidates);
      if (lanes != 8 && lanes != 32 && lanes != threads) continue;
      std::int64_t last_parts = 1;
      for (const int wanted_blocks : {2, 8}) {
        const std::int64_t items = Mapping(task, whole).items;
        const std::int64_t parts = std::min({wanted_blocks * processors * (threads / lanes) / items,
                                             runs / (std::int64_t{lanes} * shape.unroll), task.k / 64});
        if (parts > last_parts)
          add(request, {shape, lanes, static_cast<int>(last_parts = parts), whole.max_blocks}, candidates);
      }
    }
  }

  void add(const Request& request, const Settings& settings, Candidates& candidates) const {
    const Task& task = request.task;
    const std::size_t bytes = settings.parts == 1 ? 0 : one_region(Reduction::bytes(task, settings.parts)).bytes();
    if (bytes > max_partial_sum_bytes) return;
    candidates.push_back({.family = this,
                          .configuration = Configuration(settings),
                          .seconds = estimate_seconds(hardware(), task, settings, h100_costs),
                          .workspace_bytes = bytes,
                          .order = settings.lanes * settings.parts == 1 ? fused_multiply_add_order : varying_order});
  }
};

}  // namespace
}  // namespace direct

std::unique_ptr<Family> make_direct_family(Gpu& gpu) { return std::make_unique<direct::DirectFamily>(gpu); }

}  // namespace gemmsmith::detail::cuda
