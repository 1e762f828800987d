// Builds many candidates at once, compiling each program that they share only once.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "backend/family.hpp"

namespace gemmsmith::detail {

struct BuildOrder {
  const Task* task;
  const Candidate* candidate;
};

/// Works through `orders` from the front, and starts no compilation after `seconds`, except for the first `essential`
/// orders. A kernel is null if it was not compiled in time, or failed to build, which is logged.
std::vector<std::unique_ptr<Kernel>> build_in_parallel(std::span<const BuildOrder> orders, std::size_t essential,
                                                       double seconds);

}  // namespace gemmsmith::detail
