#include "cuda/hopper/main_loops.hpp"

#include <algorithm>

#include "cuda/common/alignment.hpp"
#include "cuda/common/scale_tables.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

std::string_view rejection_of_weights(const Task& task) {
  if (const std::string_view reason = decoder_rejects(task); !reason.empty()) return reason;
  return task.b.packing == 0 && has_aligned_rows(transposed(task.b))
             ? ""
             : "activations must be contiguous along k, on 16-byte boundaries";
}

std::string_view rejection_of_inputs(const Task& task) {
  const DType a = task.a.type;
  const DType b = task.b.type;
  const bool has_bytes = (is_fp8(a) && is_fp8(b)) || (is_int8(a) && is_int8(b));
  if (!has_bytes && (a != b || (!is_half(a) && a != DType::f32))) return "WGMMA does not take this pair of types";
  if (a == DType::f32 && !permits_tf32(task.numerics.math)) return "f32 inputs need a math mode that permits tf32";
  if (task.a.packing != 0 || task.b.packing != 0) return "only integer weights may be packed";
  if (!has_aligned_rows_or_columns(task.a)) return unaligned_a;
  if (!has_aligned_rows_or_columns(task.b)) return unaligned_b;
  if (!is_half(a) && !(has_aligned_rows(task.a) && has_aligned_rows(transposed(task.b))))
    return "all but 16-bit types need a row-major A and a column-major B";
  const Formula& formula = task.formula;
  if (!formula.reaches_inside_sum()) return {};
  if (formula.is_inside_sum(Role::a_zero_point) || formula.is_inside_sum(Role::b_zero_point))
    return "zero points need the other input's group sums";
  const bool fits_k_tiles = group_along_k(formula, Role::a_scale) % k_tile_bytes == 0 &&
                            group_along_k(formula, Role::b_scale) % k_tile_bytes == 0;
  return has_bytes && fits_k_tiles ? "" : "scales along k need 8-bit inputs, and groups that are multiples of 128";
}

int staged_auxiliaries(const Task& task, bool are_outputs) {
  const std::vector<Auxiliary>& auxiliaries = task.formula.auxiliaries;
  int bits = 0;
  for (std::size_t index = 0; index < std::min<std::size_t>(auxiliaries.size(), 31) && count_bits(bits) < 3; ++index) {
    const Auxiliary& auxiliary = auxiliaries[index];
    const bool is_full = facts(auxiliary.role).over == Over::d && auxiliary.varies_by_row() &&
                         auxiliary.varies_by_column() && !auxiliary.is_grouped();
    if (is_full && is_output(auxiliary.role) == are_outputs && !auxiliary.layout.pointer_array &&
        facts(auxiliary.layout.type).bits == facts(task.d.type).bits)
      bits += 1 << index;
  }
  return bits;
}

}  // namespace

MainLoop main_loop_for(const Task& task) {
  if (task.is_in_pieces) return in_pieces;
  if (has_weights(task)) return mixed_input;
  const bool must_reach_f32 = is_fp8(task.a.type) && task.numerics.accumulation == Accumulation::strict;
  return must_reach_f32 || task.formula.has_scales_along_k() ? promoted : plain;
}

std::string_view kernel_rejects(const Task& task) {
  constexpr std::int64_t max_extent = (std::int64_t{1} << 31) - 1024;
  if (const auto reason = main_loop_for(task) == mixed_input ? rejection_of_weights(task) : rejection_of_inputs(task);
      !reason.empty())
    return reason;
  if (task.a.pointer_array || task.b.pointer_array) return "a tensor map cannot follow an array of pointers";
  if (!has_compact_tables(task)) return huge_tables;
  if (compute_type(task) == DType::s64) return "the accumulators could overflow 32 bits";
  if (is_four_bits(task.c.type) || is_four_bits(task.d.type) || bytes_of(task.c.type) > 4 || bytes_of(task.d.type) > 4)
    return "C and D must have 8 to 32 bits";
  if (std::max({task.m, task.n, task.k, divide_up(task.m, 64) * divide_up(task.n, 8) * task.batch.count()}) >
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
    const bool is_read = is_input_scale(auxiliary.role)
                             ? !auxiliary.varies_along_k()
                             : !describes_an_input(auxiliary.role) && !is_output(auxiliary.role);
    const bool is_vector = !auxiliary.on_host && !(auxiliary.varies_by_row() && auxiliary.varies_by_column());
    if (is_read && is_vector && bytes_of(auxiliary.layout.type) <= 4) bits += 1 << index;
  }
  return bits;
}

bool scales_each_column(const Task& task, int tile_n) {
  const Auxiliary* const auxiliary = task.formula.find(Role::b_scale);
  return auxiliary != nullptr && auxiliary->varies_along_k() && auxiliary->varies_by_column() &&
         auxiliary->group_columns % tile_n != 0;
}

}  // namespace gemmsmith::detail::cuda::hopper
