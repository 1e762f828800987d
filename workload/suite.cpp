#include "workload/suite.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "workload/csv.hpp"
#include "workload/numbers.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::array<std::string_view, 12> known_columns{"m", "n",        "k",        "batch", "a",      "b",
                                                         "d", "a_layout", "b_layout", "math",  "scales", "epilogue"};

std::string cell(const SuiteRow& row, std::string_view column, std::string_view fallback = {}) {
  const auto found = row.find(column);
  return found == row.end() || found->second.empty() ? std::string(fallback) : lower_case(found->second);
}

std::int64_t extent(const SuiteRow& row, std::string_view column, std::string_view fallback = {}) {
  return size_of(column, cell(row, column, fallback));
}

Layout packed(DType type, const std::string& order, std::int64_t rows, std::int64_t columns) {
  const std::int64_t elements = elements_of(rows, columns);
  if (order == "row") return Layout::row_major(type, columns, {elements});
  if (order == "col") return Layout::column_major(type, rows, {elements});
  refuse("'{}' is no layout; use row or col", order);
}

/// Each matrix of the batch has its own entries.
Table own_table(DType type, std::int64_t rows, std::int64_t columns, std::int64_t group_rows,
                std::int64_t group_columns, const std::string& order = "row") {
  Table table = Table::per_block(type, rows, columns, group_rows, group_columns);
  table.layout = packed(type, order, table.rows, table.columns);
  return table;
}

void add_scales(Problem& problem, const std::string& scales) {
  constexpr std::int64_t group = 128;
  if (scales == "tensor") {
    problem.a_quantization.scale = problem.b_quantization.scale = Table::scalar(DType::f32);
  } else if (scales == "row") {
    problem.a_quantization.scale = own_table(DType::f32, problem.m, 1, 1, 1);
    problem.b_quantization.scale = own_table(DType::f32, 1, problem.n, 1, 1);
  } else if (scales == "block128") {
    // The orders in which cuBLASLt and PyTorch take them.
    problem.a_quantization.scale = own_table(DType::f32, problem.m, problem.k, 1, group, "col");
    problem.b_quantization.scale = own_table(DType::f32, problem.k, problem.n, group, group, "col");
  } else if (scales == "group128") {
    const DType type = bits_of(problem.a.type) == 16 ? problem.a.type : DType::f32;
    problem.b_quantization.scale = own_table(type, problem.k, problem.n, group, 1);
    const bool is_signed = problem.b.type == DType::s4 || problem.b.type == DType::s8;
    problem.b_quantization.zero_point = own_table(is_signed ? DType::s8 : DType::u8, problem.k, problem.n, group, 1);
    problem.b_is_constant = true;
  } else if (!scales.empty()) {
    refuse("'{:.40}' is no kind of scales; use tensor, row, block128 or group128", scales);
  }
}

void add_epilogue(Problem& problem, const std::string& steps) {
  const DType type = bits_of(problem.d.type) < 16 ? DType::f32 : problem.d.type;
  std::istringstream stream(steps);
  for (std::string step; std::getline(stream, step, '+');) {
    if (step == "bias") {
      if (problem.epilogue.bias || !problem.epilogue.post_ops.empty()) refuse("bias must be the epilogue's first step");
      problem.epilogue.bias = Table::per_column(type, problem.n);
      continue;
    }
    PostOp post_op{.op = step == "silu" ? Op::swish : step == "gelu" ? Op::gelu_erf : parse<Op>(step)};
    const int inputs = arity_of(post_op.op).inputs;
    if (inputs >= 1 && post_op.op != Op::sum) post_op.operand = own_table(type, problem.m, problem.n, 1, 1);
    if (inputs == 2) post_op.condition = own_table(DType::boolean, problem.m, problem.n, 1, 1);
    problem.epilogue.post_ops.push_back(post_op);
  }
}

Cells read_header(Cells header) {
  std::ranges::transform(header, header.begin(), lower_case);
  for (const std::string& name : header) {
    if (name.empty()) continue;
    if (name.find_first_of(";\t") != std::string::npos)
      refuse("cells must be separated by commas, not semicolons or tabs");
    if (std::ranges::count(known_columns, name) == 0) {
      refuse("the header has the unknown column '{:.40}'; the columns are {}", name, fmt::join(known_columns, ", "));
    }
    if (std::ranges::count(header, name) > 1) refuse("the header has the column '{}' twice", name);
  }
  for (const std::string_view required : {"m", "n", "k"}) {
    if (std::ranges::count(header, required) == 0) refuse("the header lacks the column '{}'", required);
  }
  return header;
}

}  // namespace

Entry entry_of(const SuiteRow& row) {
  Problem problem{
      .m = extent(row, "m"), .n = extent(row, "n"), .k = extent(row, "k"), .batch = extent(row, "batch", "1")};
  const std::string a_type = cell(row, "a", "f32");
  problem.a = packed(parse<DType>(a_type), cell(row, "a_layout", "row"), problem.m, problem.k);
  problem.b = packed(parse<DType>(cell(row, "b", a_type)), cell(row, "b_layout", "row"), problem.k, problem.n);
  problem.d = packed(parse<DType>(cell(row, "d", a_type)), "row", problem.m, problem.n);
  problem.numerics.math = parse<Math>(cell(row, "math", "strict"));
  add_scales(problem, cell(row, "scales"));
  add_epilogue(problem, cell(row, "epilogue"));
  return {.problem = problem, .packs_b = cell(row, "scales") == "group128"};
}

std::vector<Entry> read_suite(std::string_view file_name, std::string_view text) {
  Cells header;
  std::vector<Entry> entries;
  for_each_record(file_name, text, [&](std::size_t line, const Cells& cells) {
    if (header.empty()) {
      header = read_header(cells);
      return;
    }
    SuiteRow row;
    for (std::size_t index = 0; index < cells.size(); ++index) {
      if (cells[index].empty()) continue;
      if (index >= header.size() || header[index].empty())
        refuse("cell {} is '{:.40}', but the header names no column for it", index + 1, cells[index]);
      row[header[index]] = cells[index];
    }
    entries.push_back(entry_of(row));
    entries.back().origin = fmt::format("{}:{}", file_name, line);
  });
  return entries;
}

}  // namespace gemmsmith::workload
