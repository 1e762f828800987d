// How the kernels that fuse a gate see its two factors.
#pragma once

#include "cuda/common/group_sizes.hpp"
#include "problem/task.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cuda {

/// How many post-ops a gate weighs in an estimate.
inline constexpr std::size_t gate_operations = 4;

inline bool has_gate_of_a(const Task& task) { return task.formula.gate && task.formula.gate->is_of_a; }
inline bool has_gate_of_b(const Task& task) { return task.formula.gate && !task.formula.gate->is_of_a; }
inline bool has_interleaved_gates(const Task& task) { return task.formula.gate && task.formula.gate->is_interleaved; }

inline constexpr std::string_view interleaved_in_a = "interleaved gates must be those of B";

/// B as a kernel loads it: interleaved gates and values are one matrix, twice as wide.
inline Layout loaded_b(Layout b, bool is_interleaved) {
  if (is_interleaved) {
    b.column_stride = 1;
    b.alignment = max_alignment;
  }
  return b;
}

/// typical_matrices(), with the lines of both the gates and the values.
inline Geometry multiplied_matrices(const Task& task) {
  Geometry typical = typical_matrices(task);
  if (task.formula.gate) (task.formula.gate->is_of_a ? typical.m : typical.n) *= 2;
  typical.b = loaded_b(typical.b, has_interleaved_gates(task));
  return typical;
}

}  // namespace gemmsmith::detail::cuda
