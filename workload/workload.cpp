#include "workload/workload.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "workload/csv.hpp"
#include "workload/hipblaslt.hpp"
#include "workload/recorded.hpp"
#include "workload/refuse.hpp"
#include "workload/suite.hpp"
#include "workload/suite_header.hpp"
#include "workload/tunableop.hpp"

namespace gemmsmith::workload {
namespace {

/// Reads in pieces, so that a pipe works and an endless one is refused.
std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 1U << 16U> piece{};
  while (file.read(piece.data(), piece.size()).gcount() != 0) {
    text.append(piece.data(), static_cast<std::size_t>(file.gcount()));
    if (text.size() > max_file_bytes)
      refuse("{}: the file is larger than the limit of {} MiB", path.string(), max_file_bytes >> 20U);
  }
  if (!file.eof()) refuse("{}: {}", path.string(), std::generic_category().message(errno));
  if (text.find('\0') != std::string::npos)
    refuse("{}: the file is binary or UTF-16; save it as UTF-8 text", path.string());
  return text;
}

using Reader = std::vector<Entry> (*)(std::string_view file_name, std::string_view text);

/// Null for a format that is unknown. Except in a suite, the first line with anything in it tells the format.
Reader reader_for(const std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    const std::string line = lower_case(trimmed(take_line(rest)));
    if (line.starts_with("# gemmsmith ") && line.find(" file, version ") != std::string::npos) return read_recorded;
    if (line.starts_with('#') || line.find_first_not_of(",;\t\" ") == std::string::npos) continue;
    if (find_suite_header(text)) break;
    // Lines of options, as in benchdnn's files, start with a dash too.
    const bool is_list = line.starts_with("- ") || line.starts_with("-{") || line.starts_with("---") || line == "-";
    if (is_list || line.starts_with('[') || line.starts_with('{')) return read_hipblaslt;
    if (line.find("validator") != std::string::npos || line.find("tunableop") != std::string::npos)
      return read_tunableop;
    return nullptr;
  }
  return read_suite;
}

/// In place, since the entries of the largest record file take a gigabyte.
std::vector<Entry> distinct(std::vector<Entry> entries) {
  std::size_t kept = 0;
  std::map<std::array<std::int64_t, 10>, std::vector<std::size_t>> by_sizes;
  for (Entry& entry : entries) {
    const Problem& problem = entry.problem;
    const auto leading = [](const Layout& layout) { return std::max(layout.row_stride, layout.column_stride); };
    auto& alike = by_sizes[{problem.m, problem.n, problem.k, problem.batch[0], leading(problem.a), leading(problem.b),
                            leading(problem.d), problem.a.batch_strides[0], problem.b.batch_strides[0],
                            problem.d.batch_strides[0]}];
    const auto is_same = [&](std::size_t index) {
      return entries[index].problem == entry.problem && entries[index].limits == entry.limits;
    };
    if (std::ranges::any_of(alike, is_same)) continue;
    alike.push_back(kept);
    if (&entry != &entries[kept]) entries[kept] = std::move(entry);
    ++kept;
  }
  entries.resize(kept);
  return entries;
}

std::string_view order_of(const Layout& layout) { return layout.column_stride == 1 ? "row" : "col"; }

}  // namespace

std::vector<Entry> read(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  const Reader reader = reader_for(text);
  if (reader == nullptr) {
    refuse(
        "{}: the format is unknown. A workload is a suite (CSV with a header that names m, n and k), a TunableOp CSV "
        "file, hipblaslt-bench YAML, or gemmsmith's own record or tuning file",
        path.string());
  }
  if (reader != read_recorded &&
      std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')) > max_file_lines)
    refuse("{}: the file has more than the limit of {} lines", path.string(), max_file_lines);
  std::vector<Entry> entries = distinct(reader(path.string(), text));
  if (entries.empty()) refuse("{}: the file lists no problems", path.string());
  return entries;
}

std::string label_of(const Problem& problem) {
  std::string label = fmt::format("{}x{}x{}", problem.m, problem.n, problem.k);
  if (problem.grouping != Grouping::none) {
    label += fmt::format(" {}/{}", name_of(problem.grouping), problem.batch[0]);
  } else if (problem.batch.count() != 1) {
    label += fmt::format(" *{}", problem.batch.count());
  }
  if (problem.a_stored_rows) label += " gathered";
  label += fmt::format(" {}", name_of(problem.a.type));
  if (problem.b.type != problem.a.type) label += fmt::format("*{}", name_of(problem.b.type));
  if (problem.d.type != problem.a.type) label += fmt::format(">{}", name_of(problem.d.type));
  if (problem.numerics.math != Math::strict) label += fmt::format("/{}", name_of(problem.numerics.math));
  label += fmt::format(" {},{}", order_of(problem.a), order_of(problem.b));
  if (const auto& scale = problem.b_quantization.scale) {
    if (!scale->on_host && bits_of(scale->layout.type) == 8) label += fmt::format(" {}", name_of(scale->layout.type));
    label += scale->rows > 1 ? " groups" : scale->columns > 1 ? " rows" : " scaled";
  }
  if (problem.d_triangle != Triangle::none) label += fmt::format(" {}", name_of(problem.d_triangle));
  if (problem.epilogue.bias) label += " +bias";
  if (problem.epilogue.gate) label += " +gate";
  for (const PostOp& post_op : problem.epilogue.post_ops) label += fmt::format(" +{}", name_of(post_op.op));
  if (problem.epilogue.gate_gradient) label += " +gate_gradient";
  if (problem.epilogue.output_scale) label += " +quantize";
  return label;
}

}  // namespace gemmsmith::workload
