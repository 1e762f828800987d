// Turns complete accumulators into elements of D, a few pieces of rows at a time, by the task's whole formula.
#pragma once

#include "cpu/operands/input.hpp"
#include "cpu/triangle.hpp"

namespace gemmsmith::detail::cpu {

/// Whether the formula leaves nothing to do to a complete sum, as when its only tables are those of weights in groups.
bool ends_with_sum(const Formula& formula);

/// What every CPU kernel knows of its task, with A and B swapped if the kernel swaps them.
struct KernelContext {
  Task task;
  bool is_swapped;  ///< The caller's A is this task's B.
  const ElementwiseKernels& elementwise;
  DType compute = compute_type(task);
  DType epilogue_type = detail::epilogue_type(task);
  bool a_is_regular = is_regular(task, true);
  bool b_is_regular = is_regular(task, false);
  bool a_is_regular_across = is_regular(task, true, Direction::across_k);
  bool b_is_regular_across = is_regular(task, false, Direction::across_k);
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

/// Calls `visit` for a block of accumulators of `unit` bytes, or for the part of each of its rows that lies in a
/// triangle.
template <class Visit>
void for_each_written_block(Triangle triangle, const Block<std::byte>& block, std::int64_t unit, Visit visit) {
  if (triangle == Triangle::none) {
    visit(block);
    return;
  }
  block.for_each_row([&](const Run& run, std::byte* row) {
    const ColumnRange own = written_columns(triangle, run.row, run.row, {run.column, run.column + run.count});
    if (own.count() != 0)
      visit({{run.row, own.first, own.count()}, 1, row + (own.first - run.column) * unit, block.stride});
  });
}

/// One matrix of the batch, in one run.
class TileEpilogue {
 public:
  TileEpilogue(const KernelContext& context, const Geometry& geometry, const Arguments& arguments, std::int64_t matrix);

  /// These two are empty if k is zero, and C if beta is.
  [[nodiscard]] Input a() const { return input(true); }
  [[nodiscard]] Input b() const { return input(false); }
  [[nodiscard]] const ConstMatrix& c() const { return c_; }
  [[nodiscard]] const Matrix& d() const { return d_; }

  /// Whether apply() reads what D holds, which then cannot be used for accumulators on the way.
  [[nodiscard]] bool reads_d() const;

  /// `accumulators` are of the compute type, and may be this very block of D. They may be overwritten.
  void apply(const Block<std::byte>& accumulators) const;

 private:
  [[nodiscard]] Input input(bool is_a) const;
  [[nodiscard]] TableView table(int auxiliary) const;
  void subtract_group_sums(const Run& run, std::int64_t* accumulators) const;
  template <class Value>
  void load(const Block<std::byte>& accumulators, const Block<Value>& values) const;
  template <class Real>
  void apply_scales(const Block<Real>& values) const;
  template <class Real>
  void apply_tensor_scales(const Block<Real>& values) const;
  template <class Real>
  void apply_gate_gradient(const NormalGate& gate, const Block<Real>& values) const;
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
  void apply_as(const Block<std::byte>& accumulators) const;

  const KernelContext& context_;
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
