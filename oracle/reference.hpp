// The reference product: plain loops in arithmetic wider than the library's, and the error that each element may have.
#pragma once

#include <utility>
#include <vector>

#include "oracle/expectations.hpp"
#include "oracle/inputs.hpp"
#include "oracle/output_scales.hpp"

namespace gemmsmith::oracle {

class Reference {
 public:
  /// A large product is computed on a grid of rows and columns that takes in every edge, those of groups too, and is
  /// spread over the rest.
  explicit Reference(const Inputs& inputs);

  /// Beside the values on the grid, checks that every element of D was written and that no byte around them was.
  [[nodiscard]] Verdict judge(const HostOperand& d) const;
  /// For a problem with an output scale.
  [[nodiscard]] Verdict judge(const HostOperand& d, const HostOperand& scales) const;

  /// The same for entry `index` of the inputs' other outputs.
  [[nodiscard]] Verdict judge_output(std::size_t index, const HostOperand& output) const;

 private:
  class Builder;

  Problem problem_;
  Place written_;  ///< The numbers of D's rows and columns, without those past the last group.
  std::vector<Expectation> expectations_;
  std::vector<UnscaledResult> unscaled_;  ///< Stand for most expectations if there is an output scale.
  std::vector<std::pair<const char*, std::vector<Expectation>>> outputs_;
};

}  // namespace gemmsmith::oracle
