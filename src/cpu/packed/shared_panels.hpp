// A product on many threads, each of which packs a share of A and B for all of them.
//
// If each job of a grid packed its own operands, A would be packed once for each column of the grid, and B once for
// each row. Here two rounds of jobs alternate, so that no job waits for another: one packs a few k blocks, and the next
// multiplies them.
#pragma once

#include "cpu/packed/blocked_product.hpp"

namespace gemmsmith::detail::cpu {

struct JobGrid {
  int threads = 1;
  int row_parts = 1;
  int column_parts = 1;

  bool operator==(const JobGrid&) const = default;
};

/// The start of part `index` of the rows of a grid's region. Even steps keep two jobs out of one byte of a 4-bit D.
std::int64_t row_cut(const Microkernel& kernel, std::int64_t rows, std::int64_t parts, std::int64_t index);

/// Gives the bits that multiply_blocked() gives. Returns false, having done nothing, if the sum is in chunks or there
/// is no memory for the panels.
bool try_multiply_sharing_panels(const Blocking& blocking, const ElementwiseKernels& elementwise,
                                 const BlockedOperands& operands, const Region& whole, const JobGrid& grid);

}  // namespace gemmsmith::detail::cpu
