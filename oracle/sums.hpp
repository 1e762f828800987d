// The sums of a product, in arithmetic wider than the library's, and the error that the library may make in them.
#pragma once

#include <complex>
#include <vector>

#include "oracle/inputs.hpp"

namespace gemmsmith::oracle {

/// A row of A or a column of B, with its scales and zero points applied.
struct InputVector {
  std::vector<double> real;
  std::vector<double> imaginary;  ///< Empty for a real type.
  std::vector<double> slack;      ///< If the math mode may quantise it: how far that can move each element.
  double stored_sum = 0;
  double stored_magnitudes = 0;
};

/// Each takes some steps of k. The row is the product's, which an index may lead to another of A's.
InputVector row_of_a(const Inputs& inputs, std::int64_t matrix, std::int64_t row, const Slice& steps);
InputVector column_of_b(const Inputs& inputs, std::int64_t matrix, std::int64_t column, const Slice& steps,
                        bool is_gate = false);

/// The type that the epilogue runs in, or its real part: f32, f64, or s64 if nothing in the problem is a float.
DType working_type(const Problem& problem);

struct Sum {
  Value value;
  double error;
};

/// alpha times the dot product, plus beta times C. `working` is the working_type().
Sum sum_of(const Inputs& inputs, DType working, const Place& place, const InputVector& row, const InputVector& column);

/// The error allowed in a plain sum of `length` numbers.
double summing_error(const Inputs& inputs, DType working, std::int64_t length, double magnitudes);

}  // namespace gemmsmith::oracle
