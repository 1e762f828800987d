// How narrow weights are packed for the tensor cores. Shared with the host, so plain C++ without headers.
//
// A tile holds 64 lines by 128 steps of k, as pages of 2 KiB that follow k. A page has 16 bytes for each lane of four
// warps: that lane's elements of the first operand of mma.sync or WGMMA, for 64 steps of 4-bit weights or 32 of 8-bit
// ones. Neighbours along k lie 16 bits apart, so that one mask isolates both halves of a register.
#pragma once

namespace gemmsmith::detail::cuda {

inline constexpr int weight_tile_lines = 64;
inline constexpr int weight_tile_depth = 128;
inline constexpr int weight_page_bytes = 2048;
/// A fragment covers 16 of k.
inline constexpr int fragments_per_k_tile = weight_tile_depth / 16;

/// The codes of numerics/packing.h, for weights that are B.
constexpr unsigned long weight_packing(int bits) { return bits == 4 ? 0x7EDBA9326514C : 0x76EDBA932541C; }

}  // namespace gemmsmith::detail::cuda
