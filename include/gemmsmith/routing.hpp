// The two passes around the grouped products of a mixture of experts: sorting tokens by expert, and adding up each
// token's results. Neither allocates or waits for the device, and both can be captured in a CUDA graph.
#pragma once

#include <cstdint>
#include <optional>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.h"
#include "gemmsmith/matmul.hpp"

namespace gemmsmith {

inline constexpr std::int64_t max_experts = 4096;

/// Tight arrays of s32. Each choice of an expert becomes one row of the grouped product, and there is room for as many
/// rows as choices. Rows are sorted by expert, and within an expert by token.
struct Routes {
  Memory group_ends{};   ///< For each expert, where its rows end.
  Memory row_tokens{};   ///< For each row, its token, as Operands::a_row_indices takes it. Rows left over get -1.
  Memory choice_rows{};  ///< For each choice, in row-major order, its row. One that names no expert gets -1.
  Memory row_choices{};  ///< Optional: for each row, the number of its choice, or -1.
};

/// `choices` is tokens x top_k, in s32 or s64. A value outside [0, experts), such as another rank's expert, gets no
/// row.
GEMMSMITH_API void route(const Device& device, const ConstView& choices, std::int64_t experts, const Routes& routes,
                         const Stream& stream = {});

/// to[t] = sum over j of weights[t, j] * from[indices[t, j]], added in the order of j, in f32 or for f64 in f64.
///
/// `indices` is s32, and has a row for each of `to`'s. An index that names no row of `from` adds nothing, whatever its
/// weight. Absent weights are 1, so one column of indices gathers rows. The other three are f16, bf16, f32 or f64.
GEMMSMITH_API void combine(const Device& device, const ConstView& from, const ConstView& indices,
                           const std::optional<ConstView>& weights, const View& to, const Stream& stream = {});

}  // namespace gemmsmith
