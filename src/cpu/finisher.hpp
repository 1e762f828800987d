// Turns finished sums into elements of D, a piece of a row at a time, by the task's whole formula.
#pragma once

#include "cpu/factor.hpp"

namespace gemmsmith::detail::cpu {

/// Whether the formula leaves nothing to do to a finished sum, as when its only tables are those of weights in groups.
bool ends_with_sum(const Formula& formula);

/// What every CPU kernel knows of its task, which is turned the way that the kernel computes it.
struct Recipe {
  Task task;
  bool is_swapped;  ///< The caller's A is this task's B.
  const LineKernels& lines;
  DType compute = compute_type(task);
  DType epilogue = epilogue_type(task);
  bool a_is_regular = is_regular(task, true);
  bool b_is_regular = is_regular(task, false);
  bool has_no_epilogue = ends_with_sum(task.formula);
};

/// One matrix of the batch, in one run.
class Finisher {
 public:
  Finisher(const Recipe& recipe, const Geometry& geometry, const Arguments& arguments, std::int64_t matrix);

  /// These two are empty if k is zero, and C if beta is.
  [[nodiscard]] Factor a() const { return factor(true); }
  [[nodiscard]] Factor b() const { return factor(false); }
  [[nodiscard]] const ConstMatrix& c() const { return c_; }
  [[nodiscard]] const Matrix& d() const { return d_; }

  /// Whether finish() reads what D holds, which then cannot be used for sums on the way.
  [[nodiscard]] bool reads_d() const;

  /// `sums` are of the compute type, and may be this very run of D. They may be overwritten.
  void finish(const Run& run, std::byte* sums) const;

 private:
  [[nodiscard]] Factor factor(bool is_a) const;
  [[nodiscard]] TableView table(int side) const;
  void subtract_group_sums(const Run& run, std::int64_t* sums) const;
  template <class Value>
  void scale(const Run& run, const std::byte* sums, Value* x) const;
  template <class Value>
  void apply_epilogue(const Run& run, Value* x) const;
  template <class Real>
  void round(const Run& run, Real* x) const;
  template <class Value>
  void finish_as(const Run& run, std::byte* sums) const;

  const Recipe& recipe_;
  const Formula& formula_;
  const Geometry& geometry_;
  const Arguments& arguments_;
  std::int64_t matrix_;
  ConstMatrix c_{};
  Matrix d_;
};

/// An output of the formula besides D.
Matrix output_of(const Side& side, const SideData& data, const Batch& batch, std::int64_t matrix);

}  // namespace gemmsmith::detail::cpu
