// The scales and zero points that tensor-core main loops apply themselves, and the weights that they decode.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "cuda/common/device/weight_tiles.hpp"
#include "cuda/runtime/compiler.hpp"
#include "problem/task.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cuda {

/// How many values of k share an entry of a table inside the sum, or 0 if all do or there is none.
inline std::int64_t group_along_k(const Formula& formula, Role role) {
  const Auxiliary* const auxiliary = formula.find(role);
  if (auxiliary == nullptr || !formula.is_inside_sum(role) || !auxiliary->varies_along_k()) return 0;
  return auxiliary->group_along_k();
}

/// Whether the tables inside the sum can be addressed with 32 bits.
inline bool has_compact_tables(const Task& task) {
  return std::ranges::all_of(task.formula.auxiliaries, [&](const Auxiliary& auxiliary) {
    if (!task.formula.is_inside_sum(auxiliary.role) || auxiliary.on_host) return true;
    const auto [layout, rows, columns, batch] = footprint_of(auxiliary, task);
    return rows * std::abs(layout.row_stride) + columns * std::abs(layout.column_stride) < std::int64_t{1} << 31;
  });
}
inline constexpr std::string_view huge_tables = "a table of scales or zero points spans over 2^31 entries";

constexpr bool has_decoder(DType type) { return is_narrow_integer(type) || is_fp8(type) || type == DType::e2m1; }
inline bool has_weights(const Task& task) { return has_decoder(task.a.type) && is_half(task.b.type); }

/// What holds for weights in any layout.
inline std::string_view rejection_of_any_weights(const Task& task) {
  if (task.formula.is_inside_sum(Role::b_scale)) return "the activations have scales along k";
  const bool cuts_weights = task.grouping == Grouping::m || task.grouping == Grouping::k || task.a_stored_rows != 0;
  return cuts_weights ? "narrow weights can be neither cut by groups nor gathered" : "";
}

/// Why the decoder cannot take this task's A as its weights, or nothing if it can.
inline std::string_view decoder_rejects(const Task& task) {
  if (transposed(task.a).packing != weight_packing(facts(task.a.type).bits) || task.a.alignment != max_alignment ||
      task.a.column_stride != weight_tile_lines * weight_tile_depth) {
    return "narrow weights must be packed as best_layouts() says, and aligned to 16 bytes";
  }
  if (const std::string_view reason = rejection_of_any_weights(task); !reason.empty()) return reason;
  for (const Role role : {Role::a_scale, Role::a_zero_point}) {
    const std::int64_t group = group_along_k(task.formula, role);
    if (group % weight_tile_depth != 0 && group != 16 && group != 32 && group != 64)
      return "the weights' groups are not 16, 32, 64 or a multiple of 128";
  }
  return {};
}

/// For two 8-bit inputs, whose sums are scaled after each k-tile.
inline std::string_view rejection_of_block_scales(const Task& task) {
  const bool fit_k_tiles = group_along_k(task.formula, Role::a_scale) % weight_tile_depth == 0 &&
                           group_along_k(task.formula, Role::b_scale) % weight_tile_depth == 0;
  return fit_k_tiles ? "" : "scales along k need groups that are multiples of 128";
}

/// The constants of device/scale_loader.cuh and device/weight_decoder.cuh.
inline void add_table_constants(const Formula& formula, std::vector<KernelSource::Constant>& constants) {
  const auto per_k_tile = [&](Role role) {
    const std::int64_t group = group_along_k(formula, role);
    return group < 16 ? 1 : std::max<std::int64_t>(weight_tile_depth / group, 1);
  };
  const std::int64_t longest = std::max({group_along_k(formula, Role::a_scale), group_along_k(formula, Role::b_scale),
                                         group_along_k(formula, Role::a_zero_point)});
  constants.insert(constants.end(), {{"scales_per_k_tile", per_k_tile(Role::a_scale)},
                                     {"zero_points_per_k_tile", per_k_tile(Role::a_zero_point)},
                                     {"has_long_groups", longest > weight_tile_depth}});
}

}  // namespace gemmsmith::detail::cuda
