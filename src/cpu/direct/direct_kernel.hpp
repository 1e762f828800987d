// Spreads a direct product over its batch and over threads.
#pragma once

#include <memory>

#include "backend/family.hpp"
#include "cpu/direct/direct_problem.hpp"
#include "cpu/isa.hpp"

namespace gemmsmith::detail::cpu {

/// Threads share a matrix in multiples of this many rows or columns.
inline constexpr std::int64_t direct_part_step = 48;

struct DirectSettings {
  const InstructionSet* set;
  bool is_swapped;
  bool keeps_order;  ///< It sums as the packed kernel does.
  int threads;
  int depth_parts;
};

inline DirectProblem direct_problem_of(const DirectKernels& kernels, const Geometry& geometry, bool is_swapped) {
  return direct_problem(kernels, geometry.m, geometry.n, geometry.k, geometry.a, geometry.b, geometry.c, geometry.d,
                        is_swapped);
}

std::unique_ptr<Kernel> make_direct_kernel(const Task& task, const DirectSettings& settings);

}  // namespace gemmsmith::detail::cpu
