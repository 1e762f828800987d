#include "workload/workload.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "workload/refuse.hpp"
#include "workload/suite.hpp"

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
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  return text.starts_with(byte_order_mark) ? text.substr(byte_order_mark.size()) : text;
}

std::vector<Entry> distinct(std::vector<Entry> entries) {
  std::vector<Entry> kept;
  std::map<std::array<std::int64_t, 3>, std::vector<std::size_t>> by_extents;
  for (Entry& entry : entries) {
    auto& alike = by_extents[{entry.problem.m, entry.problem.n, entry.problem.k}];
    if (std::ranges::any_of(alike, [&](std::size_t index) { return kept[index].problem == entry.problem; })) continue;
    alike.push_back(kept.size());
    kept.push_back(std::move(entry));
  }
  return kept;
}

std::string_view order_of(const Layout& layout) { return layout.column_stride == 1 ? "row" : "col"; }

}  // namespace

std::vector<Entry> read(const std::filesystem::path& path) {
  std::vector<Entry> entries = distinct(read_suite(path.string(), read_text(path)));
  if (entries.empty()) refuse("{}: the file lists no problems", path.string());
  return entries;
}

std::string label_of(const Problem& problem) {
  std::string label = fmt::format("{}x{}x{}", problem.m, problem.n, problem.k);
  if (problem.batch.count() != 1) label += fmt::format(" *{}", problem.batch.count());
  label += fmt::format(" {}", name_of(problem.a.type));
  if (problem.b.type != problem.a.type) label += fmt::format("*{}", name_of(problem.b.type));
  if (problem.d.type != problem.a.type) label += fmt::format(">{}", name_of(problem.d.type));
  if (problem.numerics.math != Math::strict) label += fmt::format("/{}", name_of(problem.numerics.math));
  return label + fmt::format(" {},{}", order_of(problem.a), order_of(problem.b));
}

}  // namespace gemmsmith::workload
