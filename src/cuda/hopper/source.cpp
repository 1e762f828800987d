#include "cuda/hopper/source.hpp"

#include <array>

#include "cuda/common/formula_launch.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/hopper/main_loops.hpp"
#include "cuda/hopper/wgmma_macros.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

std::string define_macros(const KernelSource& source) {
  constexpr std::array loops{
      "main_loop",        "main_loop", "main_loop_promoted", "main_loop_mixed_input", "main_loop_transposing",
      "main_loop_cutting"};
  return concat("#define MAIN_LOOP \"cuda/hopper/device/",
                loops[static_cast<std::size_t>(source.constant("main_loop"))],
                source.constant("uses_mma") != 0 ? "_mma" : "", ".cuh\"\n", define_wgmma(source));
}

bool uses_mma(const Task& task, const Shape& shape) {
  // Nothing promises that mma.sync rounds as WGMMA does.
  if (shape.main_loop != mixed_input || is_transposed(shape.weight_form) ||
      task.numerics.reproducibility == Reproducibility::invariant)
    return false;
  // That loop can scale its sums, which is far cheaper than scaling the weights in f32.
  const bool has_wide_scales = group_along_k(task.formula, Role::a_scale) >= weight_tile_depth &&
                               task.formula.find(Role::a_scale)->layout.type == DType::f32;
  return shape.tile_n <= (has_wide_scales ? 32 : 16) || shape.weight_form == plain_weights;
}

}  // namespace

KernelSource source_for(const Task& task, const Settings& settings) {
  const Shape shape = settings.shape.with_width(settings.shape.widths.most);
  KernelSource source{
      .name = "hopper_product",
      .constants = {{"a_type", task.a.type},
                    {"b_type", task.b.type},
                    {"c_type", task.c.type},
                    {"d_type", task.d.type},
                    {"accumulator_type", compute_type(task)},
                    {"main_loop", shape.main_loop},
                    {"uses_mma", uses_mma(task, shape)},
                    {"tile_m", shape.tile_m},
                    {"tile_n", shape.tile_n},
                    {"least_width", shape.widths.least},
                    {"width_step", shape.widths.step},
                    {"pool_kibibytes", shape.pool_kibibytes},
                    {"consumers", shape.consumers},
                    {"k_slices", shape.k_slices},
                    {"is_pingpong", shape.is_pingpong},
                    {"reallocates_registers", shape.reallocates_registers},
                    {"cluster_m", shape.cluster_m},
                    {"cluster_n", shape.cluster_n},
                    {"cluster_k", shape.cluster_k},
                    {"stages", shape.stages},
                    {"store_buffers", shape.store_buffers},
                    {"max_subtile_columns", shape.max_subtile_columns},
                    {"cached_auxiliaries", shape.cached_auxiliaries},
                    {"weight_bits", shape.weight_bits},
                    {"cutters", shape.cutters},
                    {"a_is_k_major", shape.a_is_k_major},
                    {"b_is_k_major", shape.b_is_k_major},
                    {"a_lies_along_k", shape.main_loop == cutting && task.a.column_stride == 1},
                    {"b_lies_along_k", shape.main_loop == cutting && task.b.row_stride == 1},
                    {"d_is_transposed", shape.d_is_transposed},
                    {"blocks_per_multiprocessor", shape.consumers == shape.k_slices ? settings.occupancy : 1},
                    {"staged_inputs", staged_inputs(task)},
                    {"staged_outputs", staged_outputs(task)},
                    {"has_skip_flag", task.has_skip_flag},
                    {"weight_form", shape.weight_form},
                    {"gated", shape.gated},
                    {"is_interleaved", shape.is_interleaved},
                    {"a_scale_lines", shape.a_scale_lines},
                    {"b_scale_lines", shape.b_scale_lines},
                    // A promoted loop has registers only for the sums of half of a gated tile.
                    {"wgmma_columns",
                     shape.gated == input_b && shape.main_loop == plain ? 2 * shape.tile_n : shape.tile_n}},
      .generate = define_macros,
      .formula = formula_constants(task)};
  add_table_constants(task.formula, source.constants);
  return source;
}

}  // namespace gemmsmith::detail::cuda::hopper
