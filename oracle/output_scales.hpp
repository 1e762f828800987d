// Judges a D whose scales the product chose.
#pragma once

#include <vector>

#include "oracle/expectations.hpp"
#include "oracle/inputs.hpp"
#include "oracle/post_ops.hpp"

namespace gemmsmith::oracle {

struct UnscaledResult {
  Place place;
  Estimate x;
};

/// What D must hold for these results, given the scales that were written.
std::vector<Expectation> scaled_expectations(const Problem& problem, const std::vector<UnscaledResult>& results,
                                             const HostTable& scales);

/// Each scale must be the least that its type allows and that clips nothing. Names one that is not. `written` are the
/// rows and columns of D that lie in a group.
std::string fault_of_scales(const Problem& problem, const std::vector<UnscaledResult>& results, const HostTable& scales,
                            const HostOperand& d, const Place& written);

}  // namespace gemmsmith::oracle
