#include "cuda/common/traits.hpp"

#include <algorithm>
#include <numeric>

#include "cuda/common/alignment.hpp"
#include "cuda/common/gates.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// The part of a cache line that every row, or every column, starts on.
std::int64_t pitch_alignment(const Layout& layout) {
  const std::int64_t pitch = std::max(std::abs(layout.row_stride), std::abs(layout.column_stride));
  return layout.packing != 0 || pitch == 1 ? cache_line_bytes
                                           : std::gcd(pitch * bytes_of(layout.type), std::int64_t{cache_line_bytes});
}

}  // namespace

Traits::Traits(const Hardware& hardware, const Task& task) {
  const Geometry matrices = multiplied_matrices(task);
  add_sizes(matrices.m, matrices.n, matrices.k, matrices.batch.count(), input_bytes(matrices) / hardware.l2_bytes,
            facts(task.a.type).bits, facts(task.b.type).bits, pitch_alignment(task.a), pitch_alignment(task.b),
            pitch_alignment(task.d));
  add_flags(task.a.column_stride == 1, task.b.row_stride == 1, task.d.column_stride == 1, facts(task.d.type).is_complex,
            task.grouping != Grouping::none, task.formula.either_gate(), task.a_is_constant || task.b_is_constant);
}

}  // namespace gemmsmith::detail::cuda
