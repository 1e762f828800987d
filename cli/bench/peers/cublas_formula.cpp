#include "cli/bench/peers/cublas_formula.hpp"

#include "cli/bench/peers/peer.hpp"

namespace gemmsmith::cli {
namespace {

using cublaslt::ScaleMode;

/// Whether the table is a tight column-major one of f32 with these groups.
bool is_table(const Table& table, std::int64_t rows, std::int64_t columns, std::int64_t group_rows,
              std::int64_t group_columns) {
  const Table wanted = Table::per_block(DType::f32, rows, columns, group_rows, group_columns);
  return !table.on_host && table.layout.type == DType::f32 && table.rows == wanted.rows &&
         table.columns == wanted.columns &&
         (table.rows == 1 || (table.group_rows == group_rows && table.layout.row_stride == 1)) &&
         (table.columns == 1 || (table.group_columns == group_columns && table.layout.column_stride == table.rows));
}

bool is_gate(const Problem& problem) {
  const std::vector<PostOp>& steps = problem.epilogue.post_ops;
  if (steps.size() != 2 || steps[0] != PostOp{Op::swish} || steps[1].op != Op::mul) return false;
  const Table gate = steps[1].operand.value_or(Table{});
  return gate.layout.type == problem.d.type && bits_of(problem.d.type) == 16 && problem.d.type != DType::s16 &&
         gate.rows == problem.m && gate.columns == problem.n && gate.layout.row_stride == problem.n &&
         problem.d.row_stride == problem.n && problem.n % 8 == 0;
}

}  // namespace

std::optional<CublasFormula> CublasFormula::of(const Problem& problem) {
  CublasFormula formula{{}, {}, problem.epilogue.bias.has_value(), is_gate(problem)};
  Problem rest = problem;
  const auto& [m, n, k] = std::array{problem.m, problem.n, problem.k};
  if (const auto& [a, b] = std::pair{problem.a_quantization.scale, problem.b_quantization.scale}; a && b) {
    if (is_table(*a, 1, 1, 1, 1) && is_table(*b, 1, 1, 1, 1)) {
      formula.a_scale = formula.b_scale = ScaleMode::scalar;
    } else if (is_table(*a, m, 1, 1, 1) && is_table(*b, 1, n, 1, 1)) {
      formula.a_scale = formula.b_scale = ScaleMode::outer_vector;
    } else if (is_table(*a, m, k, 1, 128) && is_table(*b, k, n, 128, 128) && k % 512 == 0) {
      formula.a_scale = ScaleMode::runs_of_128;
      formula.b_scale = ScaleMode::blocks_of_128;
    }
    if (formula.a_scale) rest.a_quantization.scale = rest.b_quantization.scale = std::nullopt;
  }
  if (problem.epilogue.bias == Table::per_column(problem.d.type, n)) rest.epilogue.bias.reset();
  if (formula.has_gate) rest.epilogue.post_ops.clear();
  const bool fits =
      rest == problem || (problem.d.column_stride == 1 && problem.d.row_stride >= n && problem.batch.count() == 1);
  return fits && has_no_formula(rest) ? std::optional(formula) : std::nullopt;
}

}  // namespace gemmsmith::cli
