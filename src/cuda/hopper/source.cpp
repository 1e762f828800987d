#include "cuda/hopper/source.hpp"

#include <array>

#include "cuda/common/formula_launch.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/hopper/main_loops.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

std::string_view ptx_name(DType type) { return type == DType::f32 ? "tf32" : name_of(type); }

/// WGMMA(accumulators, first, a, b, adds) puts the product of `a` and `b` into the registers from accumulators[first]
/// on, or adds it to them if the constant `adds` is 1. `b` is a descriptor, and so is `a` unless it is in
/// four registers.
std::string define_wgmma(const KernelSource& source) {
  const bool is_mixed_input = source.constant("main_loop") == mixed_input;
  const bool a_is_in_registers = is_mixed_input || source.constant("main_loop") == transposing;
  const bool cuts = source.constant("main_loop") == cutting;
  const DType b_type = cuts ? DType::bf16 : static_cast<DType>(source.constant("b_type"));
  const DType a_type = is_mixed_input || cuts ? b_type : static_cast<DType>(source.constant("a_type"));
  const int count = source.constant("wgmma_columns") / 2;
  std::string registers;
  std::string operands;
  for (int index = 0; index < count; ++index) {
    const std::string separator = index == 0 ? "" : ", ";
    registers += separator + "%" + std::to_string(index);
    operands += separator + (is_integer(b_type) ? "\"+r\"" : "\"+f\"") + "((accumulators)[(first) + " +
                std::to_string(index) + "])";
  }
  const std::string a = a_is_in_registers
                            ? concat("{%", count + 2, ", %", count + 3, ", %", count + 4, ", %", count + 5, "}")
                            : concat("%", count + 2);
  std::string tail = is_integer(b_type) ? "" : ", 1, 1";
  if (is_half(b_type) && !is_mixed_input) tail += concat(", ", 1 - source.constant("a_is_k_major"));
  if (is_half(b_type)) tail += concat(", ", 1 - source.constant("b_is_k_major"));
  return concat("#define WGMMA(accumulators, first, a, b, adds) asm volatile(\"wgmma.mma_async.sync.aligned.m64n",
                2 * count, "k", 32 / bytes_of(b_type), is_integer(b_type) ? ".s32." : ".f32.", ptx_name(a_type), ".",
                ptx_name(b_type), " {", registers, "}, ", a, ", %", count, ", %", count + 1, tail, ";\" : ", operands,
                R"( : "l"(b), "n"(adds), )",
                a_is_in_registers ? R"("r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]))" : R"("l"(a))", ")\n");
}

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
  const Shape& shape = settings.shape;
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
