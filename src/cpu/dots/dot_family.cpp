// Products of a few rows, whose time is that of reading the weights once.
#include <cstring>
#include <utility>

#include "cpu/catalog.hpp"
#include "cpu/cpu_kernel.hpp"
#include "cpu/groups/grouped_kernel.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Beyond this many rows a microkernel is faster, though the weights must be widened into its micro-panels.
constexpr std::int64_t max_rows = 16;
/// Steps of A that are widened at a time. A longer chain of multiply-adds would also lose accuracy.
constexpr std::int64_t max_k_block_depth = 16384;
/// With several passes, a k block of all the rows must stay in L2.
constexpr std::int64_t shared_k_block_depth = max_k_block_depth * max_dot_rows / max_rows;
constexpr std::int64_t max_element_bytes = sizeof(double);
/// A k block's groups, of at least 16 steps each, in rows that fall in different cache sets.
constexpr std::int64_t table_stride = piece_length + 16;
constexpr std::int64_t table_floats = (max_k_block_depth / 16 + 1) * table_stride;
// The scratch holds the accumulators of a piece, the rows, and the two tables. The room for chunks holds s64 totals.
constexpr std::int64_t piece_bytes = max_rows * piece_length * max_element_bytes;
constexpr std::int64_t rows_bytes = max_rows * (shared_k_block_depth * max_element_bytes + 64);
static_assert(piece_bytes + rows_bytes + 2 * table_floats * sizeof(float) <= packing_scratch_bytes);

/// Rows are shared evenly between the fewest passes that hold them. The last pass may be filled up with copies.
struct Passes {
  std::int64_t count;
  std::int64_t rows;

  explicit Passes(std::int64_t m)
      : count(std::max<std::int64_t>(divide_up(m, max_dot_rows), 1)), rows(divide_up(m, count)) {}
};

/// One k block of integers fits s32, where the whole sum may not.
void move_into_totals(std::byte* accumulators, std::byte* totals, std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index)
    reinterpret_cast<std::int64_t*>(totals)[index] +=
        std::exchange(reinterpret_cast<std::int32_t*>(accumulators)[index], 0);
}

/// Small floats take more instructions than integers do, and short groups more entries.
bool is_slow_to_decode(const Task& task, bool is_swapped) {
  const Auxiliary* const scale = task.formula.find(is_swapped ? Role::a_scale : Role::b_scale);
  return !is_integer((is_swapped ? task.a : task.b).type) ||
         (scale != nullptr && scale->varies_along_k() && scale->group_along_k() <= 32);
}

struct DotSettings {
  const InstructionSet* set;
  const DotKernels* kernels;
  bool is_swapped;
  int threads;
};

class DotProducts final : public RegionKernel {
 public:
  DotProducts(const Task& task, const DotSettings& settings)
      : RegionKernel(task, settings.is_swapped, *settings.set->kernels().elementwise, settings.threads),
        settings_(settings) {}

 private:
  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    // More jobs than threads, so that one which is slow to wake or to read is made up for.
    const std::int64_t parts = settings_.threads == 1 ? 1 : divide_up(4 * settings_.threads, geometry.batch.count());
    parallel_for(geometry.batch.count() * parts, settings_.threads, [&](std::int64_t job, std::byte* scratch) {
      const TileEpilogue epilogue(context(), geometry, arguments, job / parts);
      const std::int64_t first = cut(geometry.n, 16, parts, job % parts);
      const std::int64_t columns = cut(geometry.n, 16, parts, job % parts + 1) - first;
      compute_region(epilogue, arguments, {0, geometry.m, first, columns, 0, geometry.k}, scratch);
    });
  }

  /// The region has at most max_rows rows, and starts at step 0.
  void compute_region(const TileEpilogue& epilogue, const Arguments& /*arguments*/, const Region& region,
                      std::byte* scratch) const override {
    const Input a = epilogue.a();
    const Input b = epilogue.b();
    const auto format = static_cast<DType>(settings_.kernels->a_format);
    const Passes passes(region.rows);
    const std::int64_t block_depth = passes.count == 1 ? max_k_block_depth : shared_k_block_depth;
    const std::int64_t stride = round_up(std::min(region.depth, block_depth) * bytes_of(format), 64) + 64;
    const std::int64_t accumulator_bytes = bytes_of(static_cast<DType>(settings_.kernels->accumulator_type));
    const bool is_widened = context().compute == DType::s64;
    std::byte* const totals = is_widened ? scratch + packing_scratch_bytes : scratch;
    std::byte* const accumulators = scratch;
    DotRows rows{accumulators + piece_bytes, stride, static_cast<int>(passes.count), true};
    auto* const tables = reinterpret_cast<float*>(rows.data + rows_bytes);
    const std::int64_t height = passes.count * passes.rows;
    for_each_piece({region.row, region.column, region.columns}, [&](const Run& piece, std::int64_t done) {
      std::memset(accumulators, 0, static_cast<std::size_t>(height * piece.count * accumulator_bytes));
      if (is_widened) std::fill_n(reinterpret_cast<std::int64_t*>(totals), height * piece.count, 0);
      for (std::int64_t step = 0; step < region.depth; step += block_depth) {
        const std::int64_t depth = std::min(block_depth, region.depth - step);
        rows.are_new = done == 0 || depth != region.depth;
        if (rows.are_new) {
          a.read_rows(context().elementwise, {region.row, region.rows, step, depth}, format, rows.data, stride);
          // Zeros would raise the flag of an invalid operation beside an infinite weight.
          for (std::int64_t row = region.rows; row < height; ++row)
            std::memcpy(rows.data + row * stride, rows.data, static_cast<std::size_t>(stride));
        }
        WeightChannels weights = b.weight_channels({piece.column, piece.count, step, depth});
        if (settings_.kernels->is_scaled) weights.scales = widen_table(b.scale, 1, weights, piece, tables);
        if (settings_.kernels->is_scaled && is_integer(b.matrix.type))
          weights.zero_points = widen_table(b.zero_point, 0, weights, piece, tables + table_floats);
        settings_.kernels->by_rows[passes.rows - 1](weights, rows, accumulators);
        if (is_widened) move_into_totals(accumulators, totals, height * piece.count);
      }
      epilogue.apply({piece, region.rows, totals, piece.count * bytes_of(context().compute)});
    });
  }

  /// Read across channels, the entries come from few cache lines, and the kernel needs no code for their types.
  Entries widen_table(const std::optional<TableView>& table, float by_default, const WeightChannels& weights,
                      const Run& channels, float* to) const {
    const std::int64_t first_group = weights.first_step / weights.group;
    const std::int64_t groups = (weights.first_step + weights.depth - 1) / weights.group - first_group + 1;
    const TableView by_steps = table.value_or(TableView{}).transposed();
    for (std::int64_t group = 0; group < groups; ++group) {
      float* const row = to + group * table_stride;
      if (table) {
        by_steps.read(context().elementwise, {(first_group + group) * weights.group, channels.column, channels.count},
                      row);
      } else {
        std::fill_n(row, channels.count, by_default);
      }
    }
    return {to, type_f32, -first_group * table_stride, 1, table_stride, 0};
  }

  DotSettings settings_;
};

class DotFamily final : public Family {
 public:
  explicit DotFamily(const InstructionSets& sets) : sets_(sets) {}

  [[nodiscard]] std::string_view name() const override { return "dots"; }

  [[nodiscard]] Features features() const override { return region_features; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (task.grouping != Grouping::none) return takes_single_groups;
    if (std::min(task.m, task.n) > max_rows) return "m and n are both above 16";
    if (kernels_for(task, false) == nullptr && kernels_for(task, true) == nullptr) {
      return "the larger input is not contiguous along k, or has no kernel for its type, its tables or this CPU";
    }
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const std::optional<double> direct_seconds = seconds_if_direct_is_fastest(sets_, request);
    if (direct_seconds && !request.is_exhaustive) return;
    const std::size_t first = candidates.size();
    const bool is_swapped =
        kernels_for(task, true) != nullptr && (task.n < task.m || kernels_for(task, false) == nullptr);
    const DotKernels* const kernels = kernels_for(task, is_swapped);
    const std::int64_t channels = (is_swapped ? task.m : task.n) * task.batch.count();
    const Passes passes(is_swapped ? task.n : task.m);
    const auto rows = static_cast<double>(passes.count * passes.rows);
    const auto format = static_cast<DType>(kernels->a_format);
    const double rate = usual_set(sets_)
                            .microkernel(format, format, static_cast<DType>(kernels->accumulator_type))
                            ->multiply_adds_per_cycle *
                        (!kernels->is_scaled                   ? 0.8
                         : is_slow_to_decode(task, is_swapped) ? 0.4
                                                               : 0.55);
    const double cycles = 400 + static_cast<double>(channels) * rows * (12 + static_cast<double>(task.k) / rate);
    const int usual = threads_for(cycles, channels / 16, request.limits.processors);
    const auto add = [&](int threads) {
      candidates.push_back(
          {.family = this,
           .configuration = Configuration(DotSettings{&usual_set(sets_), kernels, is_swapped, threads}),
           .seconds = (cycles / threads + cycles_to_engage(threads)) / cycles_per_second,
           .order = kernels->accumulator_type == type_s32 ? exact_order : varying_order,
           .tuning_only = threads != usual});
    };
    add(usual);
    if (request.is_exhaustive && request.limits.processors > 1) add(usual == 1 ? request.limits.processors : 1);
    if (direct_seconds) yield_to_direct(std::span(candidates).subspan(first), *direct_seconds);
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto settings = configuration.as<DotSettings>();
    return concat(settings.set->name(), settings.is_swapped ? "-swapped" : "", "-threads", settings.threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return std::make_unique<DotProducts>(task, candidate.configuration.as<DotSettings>());
  }

 private:
  [[nodiscard]] const DotKernels* kernels_for(const Task& task, bool is_swapped) const {
    if ((is_swapped ? task.n : task.m) > max_rows || !is_regular(task, is_swapped)) return nullptr;
    const DType compute = s32_chunk_depth(task) >= max_k_block_depth ? DType::s32 : compute_type(task);
    if (is_integer(compute) && task.formula.is_inside_sum(is_swapped ? Role::a_zero_point : Role::b_zero_point))
      return nullptr;
    const bool has_scales = task.formula.is_inside_sum(is_swapped ? Role::a_scale : Role::b_scale);
    const auto weights = static_cast<TypeCode>((is_swapped ? task.a : task.b).type);
    for (const DotKernels& kernels : usual_set(sets_).kernels().dots) {
      if (kernels.by_rows[0] != nullptr && kernels.weights == weights && (kernels.is_scaled || !has_scales) &&
          kernels.accumulator_type == static_cast<TypeCode>(compute))
        return &kernels;
    }
    return nullptr;
  }

  const InstructionSets& sets_;
};

}  // namespace

std::unique_ptr<Family> make_dot_family(const InstructionSets& sets) { return std::make_unique<DotFamily>(sets); }

}  // namespace gemmsmith::detail::cpu
