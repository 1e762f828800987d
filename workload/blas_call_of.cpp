// The way back from a problem to a column-major call.
#include <fmt/core.h>

#include <algorithm>

#include "workload/blas_call.hpp"

namespace gemmsmith::workload {
namespace {

struct Stored {
  bool is_transposed;
  std::int64_t leading;
};

/// How a call sees the transpose of a `rows` x `columns` operand.
std::optional<Stored> stored(const Layout& layout, std::int64_t rows, std::int64_t columns) {
  if (layout.pointer_array || layout.packing != 0 || layout.batch_strides[0] < 0) return std::nullopt;
  if (layout.column_stride == 1 && !layout.conjugate && (rows <= 1 || layout.row_stride >= columns)) {
    return Stored{false, rows <= 1 ? columns : layout.row_stride};
  }
  if (layout.row_stride == 1 && (columns <= 1 || layout.column_stride >= rows)) {
    return Stored{true, columns <= 1 ? rows : layout.column_stride};
  }
  return std::nullopt;
}

Layout transposed(Layout layout) {
  std::swap(layout.row_stride, layout.column_stride);
  return layout;
}

std::string name_of_type(DType type) {
  const auto* const found = std::ranges::find(blas_types, type, &BlasType::type);
  return found == std::end(blas_types) ? "" : std::string(found->hipblaslt);
}

std::string compute_type_of(const Problem& problem) {
  if (problem.a.type == DType::s8) return "c_i32_r";
  if (problem.a.type == DType::f64 || problem.a.type == DType::c128) return "c_f64_r";
  if (problem.numerics.math == Math::tf32) return "c_xf32_r";
  if (problem.numerics.math == Math::bf16 || problem.numerics.math == Math::f16)
    return fmt::format("c_f32_fast_{}_r", name_of(problem.numerics.math));
  return "c_f32_r";
}

void write_formula(const Problem& problem, BlasCall& call) {
  const auto mode = [](const Table& scale) {
    return scale.group_rows * scale.group_columns > 1 ? "3" : scale == Table::scalar(DType::f32) ? "1" : "2";
  };
  if (problem.b_quantization.scale) call.set("scaleA", mode(*problem.b_quantization.scale));
  if (problem.a_quantization.scale) call.set("scaleB", mode(*problem.a_quantization.scale));
  if (problem.d_quantization.scale) call.set("scaleD", "1");
  const Epilogue& epilogue = problem.epilogue;
  if (epilogue.amax) call.set("amaxD", "true");
  if (epilogue.bias) {
    call.set("bias_vector", "true");
    call.set("bias_type", name_of_type(epilogue.bias->layout.type));
  }
  if (epilogue.pre_activation) {
    call.set("use_e", "true");
    call.set("aux_type", name_of_type(epilogue.pre_activation->type));
  }
  if (epilogue.post_ops.empty()) return;
  const Op op = epilogue.post_ops.front().op;
  if (op == Op::relu || op == Op::swish) call.set("activation_type", std::string(name_of(op)));
  if (op == Op::gelu_tanh || op == Op::logistic) call.set("activation_type", op == Op::logistic ? "sigmoid" : "gelu");
}

bool has_same_formula(const Problem& left, const Problem& right) {
  return left.a_quantization == right.a_quantization && left.b_quantization == right.b_quantization &&
         left.d_quantization == right.d_quantization && left.epilogue == right.epilogue;
}

bool is_one_dense_batch(const Problem& problem) {
  return problem.batch.count() == problem.batch[0] && problem.d_triangle == Triangle::none &&
         problem.grouping == Grouping::none && !problem.a_stored_rows;
}

}  // namespace

std::optional<BlasCall> call_of(const Entry& entry) {
  Problem problem = entry.problem;
  if (problem.d.column_stride != 1) {  // It is column-major as it stands, so it is swapped twice.
    if (!has_same_formula(problem, {})) return std::nullopt;
    std::swap(problem.m, problem.n);
    problem.a = transposed(std::exchange(problem.b, transposed(problem.a)));
    problem.d = transposed(problem.d);
    if (problem.c) problem.c = transposed(*problem.c);
  }
  const Layout& c = problem.c ? *problem.c : problem.d;
  const std::array layouts{problem.b, problem.a, c, problem.d};
  const std::array places{stored(problem.b, problem.k, problem.n), stored(problem.a, problem.m, problem.k),
                          stored(c, problem.m, problem.n), stored(problem.d, problem.m, problem.n)};
  if (!is_one_dense_batch(problem)) return std::nullopt;

  BlasCall call;
  call.set("function", "matmul");
  call.set("M", std::to_string(problem.n));
  call.set("N", std::to_string(problem.m));
  call.set("K", std::to_string(problem.k));
  for (std::size_t index = 0; index < layouts.size(); ++index) {
    const std::optional<Stored>& place = places[index];
    const Layout& layout = layouts[index];
    const char name = "abcd"[index];
    if (!place || (name >= 'c' && place->is_transposed) || name_of_type(layout.type).empty()) return std::nullopt;
    if (name < 'c') {
      call.set(name == 'a' ? "transA" : "transB", layout.conjugate ? "C" : place->is_transposed ? "T" : "N");
    }
    call.set(fmt::format("ld{}", name), std::to_string(place->leading));
    call.set(fmt::format("stride_{}", name), std::to_string(problem.batch[0] > 1 ? layout.batch_strides[0] : 0));
    call.set(fmt::format("{}_type", name), name_of_type(layout.type));
  }
  call.set("batch_count", std::to_string(problem.batch[0]));
  for (const auto& [name, value] : {std::pair{"alpha", entry.alpha}, std::pair{"beta", entry.beta}}) {
    call.set(name, fmt::format("{}", value.real()));
    if (value.imag() != 0) call.set(fmt::format("{}i", name), fmt::format("{}", value.imag()));
  }
  call.set("compute_type", compute_type_of(problem));
  write_formula(problem, call);
  if (!has_same_formula(entry_of(call).problem, problem)) return std::nullopt;
  return call;
}

}  // namespace gemmsmith::workload
