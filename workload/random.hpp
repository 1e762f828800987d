// Problems that nobody chose, in which to look for cliffs.
#pragma once

#include <cstdint>
#include <vector>

#include "workload/workload.hpp"

namespace gemmsmith::workload {

struct RandomDraw {
  std::size_t count;
  std::uint64_t seed;  ///< It gives the same problems on every machine.
  double max_multiply_adds;
  bool has_halves;  ///< Whether f16 and bf16 are drawn, beside f32, f64, c64 and c128.
  SuiteRow fixed;   ///< Cells that are not empty are the same in every problem.
};

/// m, n, k and the batch are log-uniform from 1 up, within the limits on work and on memory.
std::vector<Entry> draw_random(const RandomDraw& draw);

}  // namespace gemmsmith::workload
