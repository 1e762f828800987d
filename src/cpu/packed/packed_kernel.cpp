#include "cpu/packed/packed_kernel.hpp"

#include <cmath>
#include <numeric>

#include "cpu/cpu_kernel.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "cpu/split_k.hpp"

namespace gemmsmith::detail::cpu {
namespace {

class PackedKernel final : public RegionKernel {
 public:
  PackedKernel(const Task& task, const PackedSettings& settings, const ElementwiseKernels& elementwise)
      : RegionKernel(task, settings.is_swapped, elementwise, settings.grid.threads),
        settings_(settings),
        exact_depth_(settings.blocking.microkernel->accumulator_type == type_s32 ? s32_chunk_depth(task) : 0) {}

 private:
  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    if (settings_.shares_panels) {
      const TileEpilogue epilogue(context(), geometry, arguments, 0);
      if (try_multiply_sharing_panels(settings_.blocking, context().elementwise, operands_of(epilogue, arguments),
                                      {0, geometry.m, 0, geometry.n, 0, geometry.k}, settings_.grid)) {
        return;
      }
    }
    const JobGrid& grid = settings_.grid;
    const SplitK split(context(), geometry, arguments, settings_.depth_parts);
    const std::int64_t parts = std::int64_t{grid.row_parts} * grid.column_parts * settings_.depth_parts;
    parallel_for(geometry.batch.count() * parts, grid.threads, [&](std::int64_t job, std::byte* scratch) {
      const auto index = static_cast<int>(job % parts);
      const Region region = region_of(geometry, index);
      if (region.rows == 0 || region.columns == 0) return;
      const TileEpilogue epilogue(context(), geometry, arguments, job / parts);
      BlockedOperands operands = operands_of(epilogue, arguments);
      if (settings_.depth_parts > 1) {
        operands.d = split.partial_sums(job / parts, index % settings_.depth_parts);
        operands.alpha = 1.0;
        operands.beta = 0.0;
        operands.epilogue = nullptr;
      }
      multiply_blocked(settings_.blocking, context().elementwise, operands, region, scratch);
    });
    if (settings_.depth_parts > 1) split.reduce();
  }

  void compute_region(const TileEpilogue& epilogue, const Arguments& arguments, const Region& region,
                      std::byte* scratch) const override {
    BlockedOperands operands = operands_of(epilogue, arguments);
    if (region.step % 16 != 0) operands.a.is_regular = operands.b.is_regular = false;
    multiply_blocked(settings_.blocking, context().elementwise, operands, region, scratch);
  }

  [[nodiscard]] BlockedOperands operands_of(const TileEpilogue& epilogue, const Arguments& arguments) const {
    const Formula& formula = context().task.formula;
    const bool needs_epilogue = formula.operations() != 0 || !formula.has_nothing_but_auxiliaries() ||
                                is_integer(context().compute) || context().epilogue_type != context().compute;
    BlockedOperands operands{.a = epilogue.a(),
                             .b = epilogue.b(),
                             .c = epilogue.c(),
                             .d = epilogue.d(),
                             .alpha = needs_epilogue ? 1.0 : arguments.alpha,
                             .beta = needs_epilogue ? 0.0 : arguments.beta,
                             .epilogue = needs_epilogue ? &epilogue : nullptr,
                             .triangle = context().task.triangle,
                             .exact_depth = exact_depth_};
    operands.defer_conjugation();
    return operands;
  }

  /// The parts of a triangle have equal areas.
  [[nodiscard]] std::int64_t first_row(std::int64_t m, int part) const {
    const Microkernel& kernel = *settings_.blocking.microkernel;
    const int parts = settings_.grid.row_parts;
    if (context().task.triangle == Triangle::none) return row_cut(kernel, m, parts, part);
    constexpr int resolution = 1024;
    const bool is_lower = context().task.triangle == Triangle::lower;
    const auto root = std::lround(resolution * std::sqrt(static_cast<double>(is_lower ? part : parts - part) / parts));
    return row_cut(kernel, m, resolution, is_lower ? root : resolution - root);
  }

  [[nodiscard]] Region region_of(const Geometry& geometry, int index) const {
    const Microkernel& kernel = *settings_.blocking.microkernel;
    const auto range = [](std::int64_t extent, std::int64_t step, int parts, int part) {
      const std::int64_t first = cut(extent, step, parts, part);
      return std::pair{first, cut(extent, step, parts, part + 1) - first};
    };
    const int column_parts = settings_.grid.column_parts;
    const int cell = index / settings_.depth_parts;
    const std::int64_t row = first_row(geometry.m, cell / column_parts);
    const auto [column, columns] = range(geometry.n, panel_columns(kernel), column_parts, cell % column_parts);
    const auto [step, depth] =
        range(geometry.k, 16 * kernel.steps_per_unit, settings_.depth_parts, index % settings_.depth_parts);
    return {row, first_row(geometry.m, cell / column_parts + 1) - row, column, columns, step, depth};
  }

  PackedSettings settings_;
  std::int64_t exact_depth_;
};

}  // namespace

std::unique_ptr<RegionKernel> make_packed_kernel(const Task& task, const PackedSettings& settings,
                                                 const ElementwiseKernels& elementwise) {
  return std::make_unique<PackedKernel>(task, settings, elementwise);
}

}  // namespace gemmsmith::detail::cpu
