// The reference product: plain loops in arithmetic wider than the library's, and the error that each element may have.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "oracle/inputs.hpp"

namespace gemmsmith::oracle {

struct Verdict {
  /// The norm of the error over the norm of the reference, on the elements that were compared.
  double error = 0;
  /// What is wrong, or nothing.
  std::string fault{};

  [[nodiscard]] bool is_right() const { return fault.empty(); }
};

class Reference {
 public:
  /// A large product is computed on a grid of rows and columns that takes in every edge and is spread over the rest.
  explicit Reference(const Inputs& inputs);

  /// Beside the values on the grid, checks that every element of D was written and that no byte around them was.
  [[nodiscard]] Verdict judge(const HostOperand& d) const;

  /// The same for entry `index` of the inputs' other outputs.
  [[nodiscard]] Verdict judge_output(std::size_t index, const HostOperand& output) const;

  /// Each part of an element must lie between those of `low` and `high`, or be NaN if they are. Between the two
  /// infinities, anything passes.
  struct Expectation {
    Place place;
    Value value;
    Value low;
    Value high;
  };

 private:
  std::vector<Expectation> expectations_;
  std::vector<std::pair<const char*, std::vector<Expectation>>> outputs_;
};

}  // namespace gemmsmith::oracle
