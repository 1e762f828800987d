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
  if (std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')) > max_file_lines)
    refuse("{}: the file has more than the limit of {} lines", path.string(), max_file_lines);
  return text;
}

/// The first line with anything in it tells the format.
auto reader_for(std::string_view text) {
  while (!text.empty()) {
    const std::string line = lower_case(trimmed(take_line(text)));
    if (line.starts_with("# gemmsmith ") && line.find(" file, version ") != std::string::npos) return read_recorded;
    if (line.starts_with('#') || line.find_first_not_of(",\" ") == std::string::npos) continue;
    if (line.starts_with('-') || line.starts_with('[') || line.starts_with('{')) return read_hipblaslt;
    if (line.find("validator") != std::string::npos || line.find("tunableop") != std::string::npos)
      return read_tunableop;
    break;
  }
  return read_suite;
}

std::vector<Entry> distinct(std::vector<Entry> entries) {
  std::vector<Entry> kept;
  std::map<std::array<std::int64_t, 7>, std::vector<std::size_t>> by_sizes;
  for (Entry& entry : entries) {
    const Problem& problem = entry.problem;
    const auto leading = [](const Layout& layout) { return std::max(layout.row_stride, layout.column_stride); };
    auto& alike = by_sizes[{problem.m, problem.n, problem.k, problem.batch[0], leading(problem.a), leading(problem.b),
                            leading(problem.d)}];
    const auto is_same = [&](std::size_t index) {
      return kept[index].problem == entry.problem && kept[index].limits == entry.limits;
    };
    if (std::ranges::any_of(alike, is_same)) continue;
    alike.push_back(kept.size());
    kept.push_back(std::move(entry));
  }
  return kept;
}

std::string_view order_of(const Layout& layout) { return layout.column_stride == 1 ? "row" : "col"; }

}  // namespace

std::vector<Entry> read(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  std::vector<Entry> entries = distinct(reader_for(text)(path.string(), text));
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
  label += fmt::format(" {},{}", order_of(problem.a), order_of(problem.b));
  if (const auto& scale = problem.b_quantization.scale)
    label += scale->rows > 1 ? " groups" : scale->columns > 1 ? " rows" : " scaled";
  if (problem.epilogue.bias) label += " +bias";
  for (const PostOp& post_op : problem.epilogue.post_ops) label += fmt::format(" +{}", name_of(post_op.op));
  return label;
}

}  // namespace gemmsmith::workload
