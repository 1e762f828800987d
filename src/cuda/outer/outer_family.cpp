// The family for a k of at most eight and a D without gaps.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "cuda/catalog.hpp"
#include "cuda/common/alignment.hpp"
#include "cuda/common/batch_matrices.hpp"
#include "cuda/common/corrected_family.hpp"
#include "cuda/common/strided_operands.hpp"
#include "cuda/common/summation_order.hpp"
#include "cuda/outer/device/parameters.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace outer {
namespace {

std::int64_t elements_of(const Geometry& geometry) { return geometry.m * geometry.n * geometry.batch[0]; }

/// Whether the kernel can address a batch of one dimension.
bool fits_kernel(const Geometry& geometry) {
  const auto is_compact = [&](const Layout& layout, std::int64_t rows, std::int64_t columns) {
    const Bounds bounds =
        bounds_of({layout, std::max<std::int64_t>(rows, 1), std::max<std::int64_t>(columns, 1), geometry.batch});
    return (bounds.end - bounds.begin) / bytes_of(layout.type) < std::int64_t{1} << 30;
  };
  const auto& [m, n, k] = std::array{geometry.m, geometry.n, geometry.k};
  const Layout& d = geometry.d;
  const bool is_tight = (n == 1 || d.column_stride == 1) && (m == 1 || d.row_stride == n) &&
                        (geometry.batch[0] == 1 || d.batch_strides[0] == m * n);
  return is_tight && is_compact(geometry.a, m, k) && is_compact(geometry.b, k, n) && is_compact(geometry.c, m, n) &&
         is_compact(d, m, n);
}

/// The neighbours that one store writes. They lie in at most two rows.
int run_length(const Geometry& geometry) {
  const auto most =
      static_cast<std::uint64_t>(std::min<std::int64_t>(max_alignment / bytes_of(geometry.d.type), geometry.n));
  return static_cast<int>(std::bit_floor(std::max<std::uint64_t>(most, 1)));
}

/// Gives each thread as many bands as leave enough threads to fill the GPU twice.
Bands cut_into_bands(const Geometry& geometry, int multiprocessors) {
  constexpr std::int64_t most_per_item = 16;
  constexpr std::int64_t wanted_threads = 2048;
  const std::int64_t run = run_length(geometry);
  const std::int64_t n = geometry.n;
  const std::int64_t sector = sector_bytes / bytes_of(geometry.d.type);
  const std::int64_t rows = round_up(divide_up(threads * run, n), sector / std::gcd(n, sector));
  const auto narrow = [](std::int64_t count) { return static_cast<unsigned>(count); };
  if (rows >= geometry.m) return {0, narrow(divide_up(geometry.m * n + run - 1, run)), 1, 1, narrow(run)};
  const std::int64_t bands = divide_up(geometry.m * n + sector - 1, rows * n);
  const std::int64_t chunks = divide_up(
      bands,
      std::clamp<std::int64_t>(elements_of(geometry) / run / wanted_threads / multiprocessors, 1, most_per_item));
  return {narrow(rows), narrow(rows * n / run), narrow(divide_up(bands, chunks)), narrow(chunks), narrow(sector)};
}

std::int64_t items_of(const Geometry& geometry, const Bands& bands) {
  return geometry.batch[0] * bands.chunks * bands.runs;
}

class OuterKernel final : public Kernel {
 public:
  OuterKernel(Function function, int max_blocks, int multiprocessors)
      : function_(function), max_blocks_(max_blocks), multiprocessors_(multiprocessors) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    if (geometry.batch[0] == 1 || fits_kernel(geometry)) {
      launch(geometry, arguments);
      return;
    }
    // The run has fewer rows than the plan, or other batch strides.
    Geometry single = geometry;
    single.batch = {};
    for (std::int64_t index = 0; index < geometry.batch[0]; ++index)
      launch(single, arguments_of_matrix(geometry, arguments, index));
  }

 private:
  void launch(const Geometry& geometry, const Arguments& arguments) const {
    const Bands bands = cut_into_bands(geometry, multiprocessors_);
    const std::int64_t items = items_of(geometry, bands);
    const Parameters parameters{strided_product(geometry, arguments), bands, static_cast<unsigned>(items)};
    const std::int64_t blocks = std::min<std::int64_t>(divide_up(items, threads), max_blocks_);
    function_.launch({static_cast<int>(blocks), threads}, &parameters, arguments.stream);
  }

  Function function_;
  int max_blocks_;
  int multiprocessors_;
};

class OuterFamily final : public CorrectedFamily {
 public:
  explicit OuterFamily(Gpu& gpu) : CorrectedFamily(gpu, outer_kernel) {}

  [[nodiscard]] std::string_view name() const override { return "outer"; }
  [[nodiscard]] std::string describe(const Configuration& /*configuration*/) const override { return {}; }
  [[nodiscard]] Features features() const override { return {}; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    const DType type = task.d.type;
    if (task.k > 8) return "it is for a k of at most 8";
    if (!is_wide_float(type) || task.a.type != type || task.b.type != type || task.c.type != type)
      return "it takes one type of float, of 16 bits or more";
    if (std::min({task.a.alignment, task.b.alignment, task.c.alignment, task.d.alignment}) < bytes_of(type))
      return "complex numbers must be aligned to their size";
    if (task.is_empty() || task.batch != Batch{task.batch[0]} || !fits_kernel(task))
      return "it needs a batch of one dimension, a row-major D without gaps, and operands under 2^30 elements";
    return {};
  }

  void list_uncorrected(const Request& request, double /*hopeless_seconds*/, Candidates& candidates) const override {
    const Configuration configuration(max_blocks(request));
    candidates.push_back({.family = this,
                          .configuration = configuration,
                          .seconds = own_seconds(request.task, configuration, h100_costs),
                          .order = fused_multiply_add_order});
  }

  [[nodiscard]] double estimate(const Task& task, const Configuration& configuration, const Costs& all_costs,
                                Traits* traits) const override {
    const OuterCosts& costs = all_costs.outer;
    const Bands bands = cut_into_bands(task, hardware().multiprocessors);
    const auto k = static_cast<double>(task.k);
    const auto run = static_cast<double>(run_length(task));
    const TypeFacts& type = facts(task.d.type);
    // The cache lines that a warp's load touches, if its lanes read `places` that are `stride` apart.
    const auto lines = [&](double stride, double places) {
      return std::clamp(places * std::abs(stride) * type.bits / 1024, 1.0, std::max(places, 1.0));
    };
    const double across = std::min(32.0, static_cast<double>(task.n) / run);
    const double matrices = std::max(1.0, 32.0 / bands.runs);
    const auto over_batch = [&](const Layout& layout) {
      return lines(static_cast<double>(layout.batch_strides[0]), matrices);
    };
    const double lines_of_a =
        over_batch(task.a) * lines(static_cast<double>(task.a.row_stride), 32 / across / matrices);
    const double lines_of_b = over_batch(task.b) * lines(static_cast<double>(task.b.column_stride) * run, across);
    const double band = costs.per_run + k * (run * (type.is_complex ? costs.per_complex_term : costs.per_term) +
                                             costs.per_loaded_line * std::min(run, 2.0) * lines_of_a);
    const double item = costs.per_item + costs.per_loaded_line * k * run * lines_of_b + bands.per_item * band;
    const double busy = static_cast<double>(items_of(task, bands)) / 32 * item / cycles_per_microsecond /
                        std::min(hardware().multiprocessors, configuration.as<int>());
    const double memory = 1e6 * compulsory_bytes(task) * costs.memory_slowdown / hardware().bytes_per_second;
    const double total = costs.launch_microseconds + costs.latency_per_term * k + overlapped(busy, memory);
    if (traits != nullptr) {
      traits->add_sizes(total, busy / total, memory / total, bands.per_item * band / item, bands.per_item, bands.runs,
                        run, lines_of_a, lines_of_b);
      traits->add_flags(bands.rows == 0);
    }
    return 1e-6 * total;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& /*candidate*/) const override {
    return {{"outer_product",
             {{"type", task.d.type},
              {"accumulator_type", compute_type(task)},
              {"terms", std::max<std::int64_t>(task.k, 1)},
              {"run", run_length(task)}}}};
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<OuterKernel>(gpu().load(sources(task, candidate).front()),
                                         candidate.configuration.as<int>(), hardware().multiprocessors);
  }
};

}  // namespace
}  // namespace outer

std::unique_ptr<Family> make_outer_family(Gpu& gpu) { return std::make_unique<outer::OuterFamily>(gpu); }

}  // namespace gemmsmith::detail::cuda
