// The sizes of a packed product's cache blocks. BLIS calls the depth KC, and a block's columns NC.
#pragma once

#include <cstdint>

#include "cpu/kernel_set.hpp"

namespace gemmsmith::detail::cpu {

struct Blocking {
  static constexpr std::int64_t max_block_bytes = std::int64_t{768} << 10;
  static constexpr int usual_units = 256;

  const Microkernel* microkernel;
  int depth;     ///< The most steps in a k block: a multiple of 16 units. With k, it fixes the order of summation.
  int columns;   ///< Of a block of B: a multiple of the panel's width, with the block within max_block_bytes.
  bool packs_a;  ///< If not, A is read in place whenever its type and strides allow.

  bool operator==(const Blocking&) const = default;
};

/// This core's, within the limits of a block. The lower limit also stands in where the system does not know the size.
std::int64_t l2_bytes();

int unit_bytes(const Microkernel& kernel);

/// Of a panel of B, which is a power of two.
inline std::int64_t panel_columns(const Microkernel& kernel) { return std::int64_t{kernel.vectors} * kernel.lanes; }

Blocking blocking_for(const Microkernel& kernel, int units, std::int64_t block_bytes, bool packs_a);

/// The blocking that a large untuned product gets.
Blocking usual_blocking(const Microkernel& kernel, std::int64_t k);

/// The size of equal parts that are multiples of `step` and at most `limit`, itself such a multiple.
std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t step);

/// The depth of all but the last of the k blocks that `depth` steps are cut into.
std::int64_t k_block_depth(const Blocking& blocking, std::int64_t depth);

}  // namespace gemmsmith::detail::cpu
