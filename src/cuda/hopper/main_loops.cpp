#include "cuda/hopper/main_loops.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "cuda/common/alignment.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/common/summation_order.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

std::string_view rejection_of_plain_weights(const Task& task) {
  if (is_four_bits(task.a.type) || task.numerics.reproducibility == Reproducibility::invariant)
    return "weights that are not packed need 8 bits, and no invariant order";
  const bool fit_k_tiles = group_along_k(task.formula, Role::a_zero_point) % weight_tile_depth == 0;
  return fit_k_tiles ? rejection_of_block_scales(task) : "zero points along k need groups that are multiples of 128";
}

std::string_view rejection_of_transposed_weights(const Task& task) {
  const bool can_load = task.a.packing == 0
                            ? !is_four_bits(task.a.type) && has_aligned_rows(transposed(task.a))
                            : task.a.alignment == max_alignment &&
                                  task.a.row_stride == std::int64_t{weight_tile_lines} * weight_tile_depth;
  if (!can_load)
    return "narrow weights must be aligned to 16 bytes, and have 8 bits or be packed as best_layouts() says";
  if (task.formula.gate) return "transposed weights can have no gate";
  for (const Role role : {Role::a_scale, Role::a_zero_point}) {
    const Auxiliary* const table = task.formula.find(role);
    if (task.formula.is_inside_sum(role) && table->varies_by_row() && table->group_rows % warp_rows != 0)
      return "the groups of transposed weights are not multiples of 16";
  }
  return {};
}

std::string_view rejection_of_weights(const Task& task) {
  const WeightForm form = weight_form_of(task);
  for (const std::string_view reason :
       {rejection_of_any_weights(task), form == packed_weights  ? decoder_rejects(task)
                                        : form == plain_weights ? rejection_of_plain_weights(task)
                                                                : rejection_of_transposed_weights(task)}) {
    if (!reason.empty()) return reason;
  }
  if (has_gate_of_b(task)) return "only the narrow weights can have a gate";
  return task.b.packing == 0 && has_aligned_rows(transposed(task.b))
             ? ""
             : "activations must be contiguous along k, on 16-byte boundaries";
}

std::string_view rejection_of_cutting(const Task& task) {
  const auto has_lines = [](const Layout& layout) {
    return (layout.row_stride == 1 || layout.column_stride == 1) && layout.alignment >= bytes_of(layout.type) &&
           std::max(std::abs(layout.row_stride), std::abs(layout.column_stride)) <= std::numeric_limits<int>::max();
  };
  if (compute_type(task) != DType::f32 || task.formula.reaches_inside_sum())
    return "f32 inputs need sums in f32, and no scales along k";
  if (task.grouping != Grouping::none || task.formula.gate || task.a_stored_rows + task.b_stored_columns != 0)
    return "f32 inputs with groups, a gate or a gather need a math mode that permits tf32";
  return has_lines(task.a) && has_lines(task.b)
             ? pieces_reject(task)
             : "A and B need contiguous rows or columns, less than 2^31 elements apart";
}

std::string_view rejection_of_inputs(const Task& task) {
  const DType a = task.a.type;
  const DType b = task.b.type;
  const bool has_bytes = (is_fp8(a) && is_fp8(b)) || (is_int8(a) && is_int8(b));
  if (!has_bytes && (a != b || (!is_half(a) && a != DType::f32))) return "WGMMA does not take this pair of types";
  if (task.a.packing != 0 || task.b.packing != 0) return "only narrow weights by 16-bit activations may be packed";
  if (main_loop_for(task) == cutting) return rejection_of_cutting(task);
  if (!has_aligned_rows_or_columns(task.a)) return unaligned_a;
  if (!has_aligned_rows_or_columns(loaded_b(task.b, has_interleaved_gates(task)))) return unaligned_b;
  const bool can_transpose_a = a == DType::f32 && task.grouping == Grouping::none && !task.formula.gate;
  if (!is_half(a) && !((has_aligned_rows(task.a) || can_transpose_a) && has_aligned_rows(transposed(task.b))))
    return "all but 16-bit types need a column-major B, and 8-bit ones a row-major A";
  const Formula& formula = task.formula;
  if (!formula.reaches_inside_sum()) return {};
  if (formula.is_inside_sum(Role::a_zero_point) || formula.is_inside_sum(Role::b_zero_point))
    return "zero points need the other input's group sums";
  const bool has_nibbles = std::ranges::any_of(formula.auxiliaries, [](const Auxiliary& table) {
    return is_input_scale(table.role) && is_four_bits(table.layout.type);
  });
  return has_bytes && !has_nibbles ? rejection_of_block_scales(task)
                                   : "scales along k need 8-bit inputs, and 8 bits or more";
}

std::string_view rejection_of_indices(const Task& task) {
  constexpr int max_groups = 4096;
  if (task.grouping != Grouping::none && task.batch[0] > max_groups) return "shared memory holds only 4096 groups";
  const bool indexes_a = task.grouping == Grouping::m || task.a_stored_rows != 0;
  const bool indexes_b = task.grouping == Grouping::n || task.b_stored_columns != 0;
  if ((indexes_a && !has_aligned_rows(task.a)) || (indexes_b && !has_aligned_rows(transposed(task.b))))
    return "lines that are gathered, or cut by groups, must be contiguous along k";
  const bool gathers = task.a_stored_rows + task.b_stored_columns != 0;
  const Layout lines = task.a_stored_rows != 0 ? task.a : transposed(task.b);
  if (gathers && lines.row_stride * bytes_of(lines.type) > std::numeric_limits<unsigned>::max())
    return "gathered lines must be less than 4 GiB apart";
  return gathers && task.a.type == DType::f32 ? "only TMA rounds f32 to tf32, and it cannot gather" : "";
}

std::string_view rejection_of_epilogue(const Task& task) {
  const Formula& formula = task.formula;
  if (has_interleaved_gates(task) && has_gate_of_a(task)) return interleaved_in_a;
  const Auxiliary* const scale = formula.find(Role::output_scale);
  if (scale == nullptr) return {};
  const bool has_rows_of_128 =
      (task.m == 1 || (scale->varies_by_row() && scale->group_rows == 1)) &&
      (scale->varies_by_column() ? scale->group_columns == k_tile_bytes : task.n <= k_tile_bytes);
  const bool takes_types = (is_fp8(task.d.type) || task.d.type == DType::s8) && epilogue_type(task) == DType::f32;
  return has_rows_of_128 && takes_types ? "" : "an output scale must be for each 1x128 of FP8 or s8";
}

int staged_auxiliaries(const Task& task, bool are_outputs) {
  const std::vector<Auxiliary>& auxiliaries = task.formula.auxiliaries;
  int bits = 0;
  for (std::size_t index = 0; index < std::min<std::size_t>(auxiliaries.size(), 31) && count_bits(bits) < 3; ++index) {
    const Auxiliary& auxiliary = auxiliaries[index];
    const bool is_full = facts(auxiliary.role).over == Over::d && auxiliary.varies_by_row() &&
                         auxiliary.varies_by_column() && !auxiliary.is_grouped();
    const bool has_twin_input = !are_outputs && task.formula.has_twin(auxiliary.role);
    if (is_full && is_output(auxiliary.role) == are_outputs && auxiliary.role != Role::output_scale &&
        !has_twin_input && !auxiliary.layout.pointer_array &&
        facts(auxiliary.layout.type).bits == facts(task.d.type).bits)
      bits += 1 << index;
  }
  return bits;
}

}  // namespace

MainLoop main_loop_for(const Task& task) {
  if (task.is_in_pieces) return in_pieces;
  if (has_weights(task)) return mixed_input;
  if (task.a.type == DType::f32 && !permits_tf32(task.numerics.math)) return cutting;
  if (task.a.type == DType::f32 && !has_aligned_rows(task.a)) return transposing;
  const bool must_reach_f32 = is_fp8(task.a.type) && task.numerics.accumulation == Accumulation::strict;
  return must_reach_f32 || task.formula.has_scales_along_k() ? promoted : plain;
}

std::string_view kernel_rejects(const Task& task) {
  constexpr std::int64_t max_extent = (std::int64_t{1} << 31) - 1024;
  if (const auto reason = main_loop_for(task) == mixed_input ? rejection_of_weights(task) : rejection_of_inputs(task);
      !reason.empty())
    return reason;
  for (const std::string_view reason : {rejection_of_indices(task), rejection_of_epilogue(task)}) {
    if (!reason.empty()) return reason;
  }
  if (task.a.pointer_array || task.b.pointer_array) return "a tensor map cannot follow an array of pointers";
  if (!has_compact_tables(task)) return huge_tables;
  if (compute_type(task) == DType::s64) return "the accumulators could overflow 32 bits";
  if (is_four_bits(task.c.type) || is_four_bits(task.d.type) || bytes_of(task.c.type) > 4 || bytes_of(task.d.type) > 4)
    return "C and D must have 8 to 32 bits";
  if (std::max({task.m, has_interleaved_gates(task) ? 2 * task.n : task.n, task.k, most_tiles(task, 64, 8)}) >
      max_extent) {
    return "an extent, or the number of tiles, does not fit in 31 bits";
  }
  return {};
}

int staged_inputs(const Task& task) { return staged_auxiliaries(task, false); }
int staged_outputs(const Task& task) { return staged_auxiliaries(task, true); }

int cached_auxiliaries(const Task& task) {
  const std::vector<Auxiliary>& auxiliaries = task.formula.auxiliaries;
  if (auxiliaries.empty() || epilogue_type(task) != DType::f32) return 0;
  int bits = 0;
  for (std::size_t index = 0; index < std::min<std::size_t>(auxiliaries.size(), 31) && count_bits(bits) < 4; ++index) {
    const Auxiliary& auxiliary = auxiliaries[index];
    const bool is_read = is_input_scale(auxiliary.role) ? !auxiliary.varies_along_k()
                                                        : is_tensor_scale(auxiliary.role) ||
                                                              (!describes_an_input(auxiliary.role) &&
                                                               !is_output(auxiliary.role) && !is_index(auxiliary.role));
    const bool is_vector = !auxiliary.on_host && !(auxiliary.varies_by_row() && auxiliary.varies_by_column());
    if (is_read && is_vector && bytes_of(auxiliary.layout.type) <= 4) bits += 1 << index;
  }
  return bits;
}

WeightForm weight_form_of(const Task& task) {
  if (task.a.packing == 0) return has_aligned_rows(task.a) ? plain_weights : plain_transposed_weights;
  return task.a.packing == weight_packing(facts(task.a.type).bits) ? transposed_weights : packed_weights;
}

int scale_lines(const Task& task, bool is_a, int lines) {
  const Auxiliary* const scale = task.formula.find(is_a ? Role::a_scale : Role::b_scale);
  if (main_loop_for(task) != promoted || scale == nullptr || !scale->varies_along_k()) return 0;
  if (!(is_a ? scale->varies_by_row() : scale->varies_by_column())) return 1;
  const bool starts_anywhere =
      task.grouping == (is_a ? Grouping::m : Grouping::n) || (is_a ? task.a_stored_rows : task.b_stored_columns) != 0;
  // A consumer holds a scale for each run in a register.
  constexpr int most_runs = 6;
  const auto run = static_cast<int>(std::gcd<std::int64_t>(is_a ? scale->group_rows : scale->group_columns, lines));
  return starts_anywhere || run % 8 != 0 || lines / run > most_runs ? lines : lines / run;
}

}  // namespace gemmsmith::detail::cuda::hopper
