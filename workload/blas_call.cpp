#include "workload/blas_call.hpp"

#include <algorithm>
#include <cctype>

#include "workload/csv.hpp"
#include "workload/numbers.hpp"

namespace gemmsmith::workload {
namespace {

template <class Fields>
auto find_field(Fields& fields, std::string_view key) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::find_if(
      fields, [&](const auto& field) { return std::ranges::equal(field.first, key, {}, lower, lower); });
}

DType type_of(const BlasCall& call, std::string_view key, std::optional<DType> fallback = {}) {
  const std::string name = call.get(key, "default");
  if (name == "default" && fallback) return *fallback;
  if (name == "default") refuse("{} is missing", key);
  const auto* const found = std::ranges::find(blas_types, name, &BlasType::hipblaslt);
  if (found == std::end(blas_types)) refuse("{} is '{:.40}', which is no type that is known here", key, name);
  return found->type;
}

bool is_on(const BlasCall& call, std::string_view key) {
  const std::string value = call.get(key, "false");
  if (value == "true" || value == "1") return true;
  if (value != "false" && value != "0") refuse("{} is '{:.40}'; it must be true or false", key, value);
  return false;
}

/// PyTorch writes a complex number as (re, im), and hipBLASLt gives its imaginary part a key of its own.
Scalar scalar_of(const BlasCall& call, const std::string& key, std::string_view fallback) {
  std::string text = call.get(key, fallback);
  std::erase_if(text, [](char letter) { return letter == '(' || letter == ')' || letter == ' '; });
  const std::size_t comma = text.find(',');
  const std::string imaginary = comma == std::string::npos ? call.get(key + "i", "0") : text.substr(comma + 1);
  return {number_of<double>(key, text.substr(0, comma)), number_of<double>(key, imaginary)};
}

/// The transpose of one of the call's operands, which is `rows` x `columns` once the call's own transposition is done.
Layout layout_of(const BlasCall& call, char name, DType type, std::int64_t rows, std::int64_t columns,
                 std::int64_t batch) {
  const std::string operation_key = fmt::format("trans{}", static_cast<char>(std::toupper(name)));
  const std::string operation = name < 'c' ? call.get(operation_key, "n") : "n";
  if (operation != "n" && operation != "t" && operation != "c") {
    refuse("{} is '{:.40}'; it must be N, T or C", operation_key, operation);
  }
  if (operation != "n") std::swap(rows, columns);
  const std::string leading_key = fmt::format("ld{}", name);
  std::int64_t leading = size_of(leading_key, call.get(leading_key, name == 'd' ? call.get("ldc", "0") : "0"));
  if (leading == 0 || columns <= 1) leading = rows;  // Real files have any number for a single column.
  if (leading < rows) refuse("{} is {}, but a column has {} elements", leading_key, leading, rows);

  const std::string stride_key = fmt::format("stride_{}", name);
  const std::string given = call.get(stride_key, name == 'd' ? call.get("stride_c") : "");
  std::int64_t stride = given.empty() ? 0 : size_of(stride_key, given);
  if (given.empty() || (stride == 0 && name >= 'c')) {
    // Columns with room for those of the whole batch come from a permuted tensor, whose matrices interleave.
    const bool interleaves = batch > 1 && leading / batch >= rows;
    stride = interleaves ? leading / batch : elements_of(leading, columns);
  }
  Layout layout = operation == "n" ? Layout::row_major(type, leading, {batch > 1 ? stride : 0})
                                   : Layout::column_major(type, leading, {batch > 1 ? stride : 0});
  layout.conjugate = operation == "c";
  return layout;
}

/// `vector` and `blocks` are the tables of those two modes.
std::optional<Table> scale_of(const BlasCall& call, std::string_view key, const Table& vector, const Table& blocks) {
  const std::string mode = call.get(key, "0");
  if (mode == "0" || mode == "none" || mode == "false") return std::nullopt;
  if (mode == "1" || mode == "scalar" || mode == "true" || mode == "f32_r") return Table::scalar(DType::f32);
  if (mode == "2" || mode == "vector") return vector;
  if (mode == "3" || mode == "block") return blocks;
  refuse("{} is '{:.40}'; it must be 0 for none, 1 for a scalar, 2 for a vector or 3 for blocks of 32", key, mode);
}

void read_scales(const BlasCall& call, Problem& problem) {
  const std::int64_t m = problem.m;
  const std::int64_t n = problem.n;
  problem.a_quantization.scale =
      scale_of(call, "scaleB", Table::per_row(DType::f32, m), Table::per_block(DType::e8m0, m, problem.k, 1, 32));
  problem.b_quantization.scale =
      scale_of(call, "scaleA", Table::per_column(DType::f32, n), Table::per_block(DType::e8m0, problem.k, n, 32, 1));
  if (is_on(call, "scaleAlpha_vector")) {
    std::optional<Table>& scale = problem.b_quantization.scale;
    if (scale && scale->group_rows != 1) refuse("scaleAlpha_vector cannot be combined with block scales");
    scale = Table::per_column(DType::f32, n);  // It takes in any other scale of that operand.
  }
  if (is_on(call, "scaleD")) problem.d_quantization.scale = Table::scalar(DType::f32);
  problem.epilogue.amax = is_on(call, "amaxD");
}

void read_epilogue(const BlasCall& call, Problem& problem) {
  if (is_on(call, "gradient")) refuse("gradient is true, but only forward epilogues are read");
  // PyTorch writes a bias_type for plain products too, and no bias_vector at all.
  const bool is_pytorch_bias =
      !call.get("activation").empty() || (call.get("scaleA") == "f32_r" && call.get("bias_type", "none") != "none");
  if (is_on(call, "bias_vector") || is_pytorch_bias) {
    problem.epilogue.bias = Table::per_column(type_of(call, "bias_type", problem.d.type), problem.n);
  }
  const std::string activation = call.get("activation_type", call.get("activation", "none"));
  std::vector<PostOp>& post_ops = problem.epilogue.post_ops;
  if (activation == "relu") {
    post_ops = {{Op::relu}};
  } else if (activation == "gelu") {
    post_ops = {{Op::gelu_tanh}};
  } else if (activation == "swish") {
    post_ops = {{Op::swish}};
  } else if (activation == "sigmoid") {
    post_ops = {{Op::logistic}};
  } else if (activation == "clamp") {
    const auto limit = [&](const char* key) { return number_of<double>(key, call.get(key)); };
    post_ops = {{Op::clip, limit("activation_arg1"), limit("activation_arg2")}};
  } else if (activation != "none") {
    refuse("the activation is '{:.40}'; it must be none, relu, gelu, swish, sigmoid or clamp", activation);
  }
  if (is_on(call, "use_e")) {
    problem.epilogue.pre_activation = problem.d;
    problem.epilogue.pre_activation->type = type_of(call, "aux_type", problem.d.type);
  }
}

Math math_of(const BlasCall& call) {
  const std::string compute = call.get("compute_type");
  if (compute.ends_with("xf32_r")) return Math::tf32;
  if (compute.ends_with("fast_bf16_r")) return Math::bf16;
  return compute.ends_with("fast_f16_r") ? Math::f16 : Math::strict;
}

}  // namespace

void BlasCall::set(std::string_view key, std::string value) {
  if (const auto found = find_field(fields_, key); found != fields_.end()) {
    found->second = std::move(value);
  } else {
    fields_.emplace_back(key, std::move(value));
  }
}

std::string BlasCall::get(std::string_view key, std::string_view fallback) const {
  const auto found = find_field(fields_, key);
  return found == fields_.end() || found->second.empty() ? std::string(fallback) : lower_case(found->second);
}

Entry entry_of(const BlasCall& call) {
  if (call.get("function", "matmul") != "matmul") refuse("the function is '{:.40}', not matmul", call.get("function"));
  const std::int64_t rows = size_of("M", call.get("M"));
  const std::int64_t columns = size_of("N", call.get("N"));
  const std::int64_t depth = size_of("K", call.get("K"));
  const std::int64_t batch = size_of("batch_count", call.get("batch_count", "1"));
  const DType a_type = type_of(call, "a_type");
  const DType c_type = type_of(call, "c_type", type_of(call, "d_type", a_type));
  Entry entry{.problem = {.m = columns, .n = rows, .k = depth, .batch = batch},
              .alpha = scalar_of(call, "alpha", "1"),
              .beta = scalar_of(call, "beta", "0")};
  Problem& problem = entry.problem;
  problem.b = layout_of(call, 'a', a_type, rows, depth, batch);
  problem.a = layout_of(call, 'b', type_of(call, "b_type", a_type), depth, columns, batch);
  problem.d = layout_of(call, 'd', type_of(call, "d_type", c_type), rows, columns, batch);
  if (entry.beta != 0.0) {
    if (const Layout c = layout_of(call, 'c', c_type, rows, columns, batch); c != problem.d) problem.c = c;
  }
  problem.numerics.math = math_of(call);
  read_scales(call, problem);
  read_epilogue(call, problem);
  return entry;
}

}  // namespace gemmsmith::workload
