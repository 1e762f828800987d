// A few rows times a B that lies row by row. B streams past once, a few whole rows at a time, into direct tiles.
#include <algorithm>
#include <cstring>

#include "cpu/catalog.hpp"
#include "cpu/cpu_kernel.hpp"
#include "cpu/direct/drivers.hpp"
#include "cpu/groups/grouped_kernel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "support/format.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::int64_t max_streamed_m = 8;
constexpr std::int64_t max_streamed_steps = 8;
/// Each chunk of k has sums of its own, so that no chain of additions is longer than a few hundred.
constexpr std::int64_t chunk_steps = 2048;
constexpr std::int64_t max_streamed_depth = 512 * chunk_steps;
/// Of each row of sums. Narrower strips would stay in L1, but memory is much slower in short pieces.
constexpr std::int64_t strip_bytes = 16 << 10;

/// Rows are a cache line longer than their contents, so that they fall in different sets.
struct alignas(64) StreamScratch {
  std::byte totals[max_streamed_m][strip_bytes + 64];
  std::byte sums[max_streamed_m][strip_bytes + 64];
  std::byte a[max_streamed_m][chunk_steps * sizeof(double) + 64];
  std::byte b[max_streamed_steps][strip_bytes + 64];
};
static_assert(sizeof(StreamScratch) <= packing_scratch_bytes);

struct StreamedSettings {
  const InstructionSet* set;
  bool is_swapped;
  int threads;
};

class StreamedProducts final : public RegionKernel {
 public:
  StreamedProducts(const Task& task, const StreamedSettings& settings)
      : RegionKernel(task, settings.is_swapped, *settings.set->kernels().elementwise, settings.threads),
        kernels_(*direct_kernels_for(*settings.set->kernels().direct, compute_type(task))),
        threads_(settings.threads) {}

 private:
  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    compute_in_parts(geometry, arguments, threads_);
  }

  /// The region has at most max_streamed_m rows, and starts at step 0.
  void compute_region(const TileEpilogue& epilogue, const Arguments& /*arguments*/, const Region& region,
                      std::byte* scratch) const override {
    auto& own = *reinterpret_cast<StreamScratch*>(scratch);
    const Input a = epilogue.a();
    const Input b = epilogue.b();
    const DType type = context().compute;
    const std::int64_t width = strip_bytes / kernels_.element_bytes;
    for (std::int64_t done = 0; done < region.columns; done += width) {
      const Run strip{region.row, region.column + done, std::min(width, region.columns - done)};
      for (std::int64_t row = 0; row < region.rows; ++row)
        std::memset(own.totals[row], 0, static_cast<std::size_t>(strip.count * kernels_.element_bytes));
      for (std::int64_t step = 0; step < region.depth; step += chunk_steps) {
        const std::int64_t depth = std::min(chunk_steps, region.depth - step);
        a.read_rows(context().elementwise, {region.row, region.rows, step, depth}, type, own.a[0], sizeof own.a[0]);
        sum_chunk(b, {strip.column, strip.count, step, depth}, region.rows, own);
        for (std::int64_t row = 0; row < region.rows; ++row)
          context().elementwise.axpy[static_cast<std::size_t>(type)](own.totals[row], 1, own.sums[row], 1, strip.count,
                                                                     1, 0);
      }
      epilogue.apply({strip, region.rows, reinterpret_cast<std::byte*>(own.totals), sizeof own.totals[0]});
    }
  }

  void sum_chunk(const Input& b, const InputBlock& chunk, std::int64_t rows, StreamScratch& own) const {
    const std::int64_t bytes = kernels_.element_bytes;
    const ConstMatrix steps = b.matrix.transposed();
    const bool is_in_place = b.is_as_stored() && steps.has_rows_of(context().compute);
    DirectProblem problem{};
    problem.kernels = &kernels_;
    problem.m = rows;
    problem.n = chunk.rows;
    problem.count = 1;
    problem.a = {sizeof own.a[0], bytes, 0};
    problem.b = {is_in_place ? steps.row_bytes() : std::int64_t{sizeof own.b[0]}, bytes, 0};
    problem.c = problem.d = {sizeof own.sums[0], bytes, 0};
    const std::int64_t depth = std::min(streamed_rows(problem), max_streamed_steps);
    for (std::int64_t step = 0; step < chunk.depth; step += depth) {
      problem.k = std::min(depth, chunk.depth - step);
      const InputBlock block{chunk.row, chunk.rows, chunk.step + step, problem.k};
      if (!is_in_place) b.read_steps(context().elementwise, block, context().compute, own.b[0], problem.b.row);
      multiply_block(problem, {own.a[0] + step * bytes, is_in_place ? steps.at(block.step, block.row) : own.b[0],
                               step == 0 ? nullptr : own.sums[0], own.sums[0], 1, 1});
    }
  }

  const DirectKernels& kernels_;
  int threads_;
};

/// Every other element is that of interleaved gates and values.
bool can_stream(const Task& task, bool is_swapped) {
  const Layout b = is_swapped ? transposed(task.a) : task.b;
  const auto [rows, columns] = is_swapped ? std::pair{task.n, task.m} : std::pair{task.m, task.n};
  return rows <= max_streamed_m && columns > max_streamed_m && b.packing == 0 && b.row_stride != 1 &&
         (b.column_stride == 1 || b.column_stride == 2) &&
         (is_swapped ? task.a_stored_rows : task.b_stored_columns) == 0;
}

class StreamedFamily final : public Family {
 public:
  explicit StreamedFamily(const InstructionSets& sets) : sets_(sets) {}

  [[nodiscard]] std::string_view name() const override { return "streamed"; }
  [[nodiscard]] Features features() const override { return region_features; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (task.grouping != Grouping::none) return takes_single_groups;
    if ((compute_type(task) != DType::f32 && compute_type(task) != DType::f64) || task.k > max_streamed_depth)
      return "it sums in f32 or f64, over a k of at most 1048576";
    if (!can_stream(task, false) && !can_stream(task, true))
      return "it needs m or n to be at most 8, and the larger input to be contiguous across k";
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const std::optional<double> direct_seconds = seconds_if_direct_is_fastest(sets_, request);
    if (direct_seconds && !request.is_exhaustive) return;
    const DType type = compute_type(task);
    const double rate = usual_set(sets_).microkernel(type, type, type)->multiply_adds_per_cycle;
    const auto rows = static_cast<double>(std::min(task.m, task.n));
    const std::int64_t columns = std::max(task.m, task.n);
    const double each_step =
        15 + static_cast<double>(columns) * (bytes_of(type) / memory_bytes_per_cycle / 2 + rows / rate);
    const double cycles = 500 + static_cast<double>(task.batch.count()) * static_cast<double>(task.k) * each_step;
    const int threads =
        threads_for(cycles, task.batch.count() * divide_up(columns, 8 * region_part_step), request.limits.processors);
    candidates.push_back(
        {.family = this,
         .configuration = Configuration(StreamedSettings{&usual_set(sets_), !can_stream(task, false), threads}),
         .seconds = (cycles / threads + cycles_to_engage(threads)) / cycles_per_second});
    if (direct_seconds) yield_to_direct(std::span(candidates).last(1), *direct_seconds);
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [set, is_swapped, threads] = configuration.as<StreamedSettings>();
    return concat(set->name(), is_swapped ? "-swapped" : "", "-threads", threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<StreamedProducts>(task, candidate.configuration.as<StreamedSettings>());
  }

 private:
  const InstructionSets& sets_;
};

}  // namespace

std::unique_ptr<Family> make_streamed_family(const InstructionSets& sets) {
  return std::make_unique<StreamedFamily>(sets);
}

}  // namespace gemmsmith::detail::cpu
