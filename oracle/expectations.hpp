// What each element of an output may be, and the comparison with what it is.
#pragma once

#include <string>
#include <vector>

#include "oracle/host_operand.hpp"

namespace gemmsmith::oracle {

struct Verdict {
  /// The norm of the error over the norm of the reference, on the elements that were compared.
  double error = 0;
  /// What is wrong, or nothing.
  std::string fault{};

  [[nodiscard]] bool is_right() const { return fault.empty(); }
};

/// Each part of an element must lie between those of `low` and `high`, or be NaN if they are. Between the two
/// infinities, anything passes.
struct Expectation {
  Place place;
  Value value;
  Value low;
  Value high;
};

/// How an output is converted.
struct Storing {
  DType type;
  DType working;
  Overflow overflow = Overflow::standard;
  Rounding rounding = Rounding::nearest_even;

  /// What x is stored as. Under stochastic rounding, the lower or the higher of the two choices.
  [[nodiscard]] double operator()(double x, bool is_higher) const;
  [[nodiscard]] Expectation expect(const Place& place, Value value, double error) const;
};

/// Also checks that every element of the output was written, and that no byte around them was.
Verdict compare(const char* name, const std::vector<Expectation>& expectations, const HostOperand& output);

}  // namespace gemmsmith::oracle
