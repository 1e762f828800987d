// Turns finished sums into elements of D, a few pieces of rows at a time, by the task's whole formula.
#pragma once

#include "cpu/operands/factor.hpp"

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

/// What is held for a run of D and for those below it.
template <class Element>
struct Block {
  Run first;
  std::int64_t rows;
  Element* data;
  std::int64_t stride;

  template <class Visit>
  void for_each_row(Visit visit) const {
    for (std::int64_t row = 0; row < rows; ++row)
      visit(Run{first.row + row, first.column, first.count}, data + row * stride);
  }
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

  /// `sums` are of the compute type, and may be this very block of D. They may be overwritten.
  void finish(const Block<std::byte>& sums) const;

 private:
  [[nodiscard]] Factor factor(bool is_a) const;
  [[nodiscard]] TableView table(int auxiliary) const;
  void subtract_group_sums(const Run& run, std::int64_t* sums) const;
  template <class Value>
  void load(const Block<std::byte>& sums, const Block<Value>& values) const;
  template <class Real>
  void apply_scales(const Block<Real>& values) const;
  template <class Value>
  void apply_alpha_and_beta(const Block<Value>& values) const;
  template <class Value>
  void apply_step(const NormalPostOp& step, const Block<Value>& values) const;
  template <class Value>
  void apply_epilogue(const Block<Value>& values) const;
  template <class Real>
  void round(const Block<Real>& values) const;
  template <class Element>
  void store(const Block<Element>& values, DType format) const;
  template <class Value>
  void finish_as(const Block<std::byte>& sums) const;

  const Recipe& recipe_;
  const Formula& formula_;
  const Geometry& geometry_;
  const Arguments& arguments_;
  std::int64_t matrix_;
  ConstMatrix c_{};
  Matrix d_;
};

/// An output of the formula besides D.
Matrix output_of(const Auxiliary& auxiliary, const AuxiliaryData& data, const Batch& batch, std::int64_t matrix);

}  // namespace gemmsmith::detail::cpu
