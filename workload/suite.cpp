#include "workload/suite.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "workload/csv.hpp"
#include "workload/numbers.hpp"
#include "workload/refuse.hpp"
#include "workload/suite_formula.hpp"
#include "workload/suite_header.hpp"

namespace gemmsmith::workload {
namespace {

std::string cell(const SuiteRow& row, std::string_view column, std::string_view fallback = {}) {
  const auto found = row.find(column);
  return found == row.end() || found->second.empty() ? std::string(fallback) : lower_case(found->second);
}

/// Such as 4.096e+03 or 1e6. A spreadsheet's 1.05E+06 has lost digits, so it is left to be refused.
std::optional<std::int64_t> in_scientific_notation(const std::string& text) {
  const std::size_t mark = text.find('e');
  if (mark == std::string::npos) return std::nullopt;
  double value = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 1 || value > 1e15 || value != std::floor(value))
    return std::nullopt;
  const auto whole = static_cast<std::int64_t>(value);
  const bool has_all_digits = text.find('.') == std::string::npos || mark > std::to_string(whole).size();
  return has_all_digits ? std::optional(whole) : std::nullopt;
}

std::int64_t extent(const SuiteRow& row, std::string_view column, std::string_view fallback = {}) {
  std::string text = cell(row, column, fallback);
  if (const auto whole = in_scientific_notation(text)) return *whole;
  // pandas writes 16.0 in a column with gaps. Three zeros may be a group of thousands, so they stay and are refused.
  const std::size_t point = text.find_first_of(".,");
  if (point != 0 && point != std::string::npos && text.find_first_not_of('0', point + 1) == std::string::npos &&
      text.size() - point != 4) {
    text.erase(point);
  }
  return size_of(column, text);
}

/// The groups share every operand that has the extent which they cut.
void add_groups(Problem& problem, const SuiteRow& row) {
  if (cell(row, "groups").empty()) {
    if (!cell(row, "grouping").empty()) refuse("a grouping needs a number of groups");
    return;
  }
  if (problem.batch[0] != 1) refuse("a product has either a batch or groups, not both");
  problem.batch = extent(row, "groups");
  problem.grouping = parse<Grouping>(cell(row, "grouping", "m"));
  if (problem.grouping == Grouping::none) refuse("groups cut m, n or k, not none");
  if (problem.grouping != Grouping::n) problem.a.batch_strides = {};
  if (problem.grouping != Grouping::m) problem.b.batch_strides = {};
  if (problem.grouping != Grouping::k) problem.d.batch_strides = {};
}

/// Also takes the names that NumPy and PyTorch give a type.
DType type_in(const SuiteRow& row, std::string_view column, std::string_view fallback) {
  static const std::map<std::string, DType, std::less<>> aliases{{"float32", DType::f32},
                                                                 {"fp32", DType::f32},
                                                                 {"float", DType::f32},
                                                                 {"single", DType::f32},
                                                                 {"float64", DType::f64},
                                                                 {"fp64", DType::f64},
                                                                 {"double", DType::f64},
                                                                 {"float16", DType::f16},
                                                                 {"fp16", DType::f16},
                                                                 {"half", DType::f16},
                                                                 {"bfloat16", DType::bf16},
                                                                 {"complex64", DType::c64},
                                                                 {"complex128", DType::c128},
                                                                 {"float8_e4m3fn", DType::e4m3},
                                                                 {"float8_e5m2", DType::e5m2},
                                                                 {"float8_e4m3fnuz", DType::e4m3fnuz},
                                                                 {"float8_e5m2fnuz", DType::e5m2fnuz},
                                                                 {"float4_e2m1fn", DType::e2m1},
                                                                 {"int4", DType::s4},
                                                                 {"uint4", DType::u4},
                                                                 {"int8", DType::s8},
                                                                 {"uint8", DType::u8},
                                                                 {"int16", DType::s16},
                                                                 {"int32", DType::s32},
                                                                 {"int64", DType::s64}};
  std::string name = cell(row, column, fallback);
  for (const std::string_view package : {"torch.", "numpy.", "np."}) {
    if (name.starts_with(package)) name.erase(0, package.size());
  }
  const auto alias = aliases.find(name);
  return alias == aliases.end() ? parse<DType>(name) : alias->second;
}

}  // namespace

Entry entry_of(const SuiteRow& row) {
  Problem problem{
      .m = extent(row, "m"), .n = extent(row, "n"), .k = extent(row, "k"), .batch = extent(row, "batch", "1")};
  const std::string a_type = cell(row, "a", "f32");
  if (!cell(row, "stored_rows").empty()) problem.a_stored_rows = extent(row, "stored_rows");
  problem.a = tight_layout(type_in(row, "a", a_type), cell(row, "a_layout", "row"),
                           problem.a_stored_rows.value_or(problem.m), problem.k);
  problem.b = tight_layout(type_in(row, "b", a_type), cell(row, "b_layout", "row"), problem.k, problem.n);
  problem.d = tight_layout(type_in(row, "d", a_type), "row", problem.m, problem.n);
  problem.numerics.math = parse<Math>(cell(row, "math", "strict"));
  problem.d_triangle = parse<Triangle>(cell(row, "triangle", "none"));
  add_groups(problem, row);
  const bool packs_b = add_scales(problem, cell(row, "scales"));
  add_epilogue(problem, cell(row, "epilogue"));
  return {.problem = problem, .packs_b = packs_b};
}

std::vector<Entry> read_suite(std::string_view file_name, std::string_view text) {
  Cells header;
  std::vector<Entry> entries;
  const auto read_record = [&](std::size_t line, const Cells& cells) {
    if (header.empty()) {
      header = column_names(cells);
      return;
    }
    SuiteRow row;
    for (std::size_t index = 0; index < cells.size(); ++index) {
      if (cells[index].empty()) continue;
      // An index column has no name, and stands before the others.
      const bool is_index = index == 0 && header[0].empty();
      if (!is_index && (index >= header.size() || header[index].empty()))
        refuse("cell {} is '{:.40}', but the header names no column for it", index + 1, cells[index]);
      if (is_suite_column(header[index])) row[header[index]] = cells[index];
    }
    const auto repeats_header = [](const auto& named) { return named.first == lower_case(named.second); };
    // Such a row holds only a remark, or comes from joining files.
    if (std::ranges::all_of(row, repeats_header)) return;
    entries.push_back(entry_of(row));
    entries.back().origin = fmt::format("{}:{}", file_name, line);
  };
  for_each_record(file_name, text, read_record, find_suite_header(text).value_or(Dialect{}));
  return entries;
}

}  // namespace gemmsmith::workload
