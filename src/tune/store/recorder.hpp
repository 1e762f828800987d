// Lists the problems that a program plans, for tuning later.
#pragma once

#include "tune/store/results.hpp"

namespace gemmsmith::detail {

/// Adds the problem to the record file, if there is one and it lacks the problem.
void record(const TuningKey& key);

}  // namespace gemmsmith::detail
