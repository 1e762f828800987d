#include "workload/csv.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

Cells split(std::string_view line) {
  Cells cells(1);
  bool is_quoted = false;
  for (const char character : line) {
    if (character == '"') {
      is_quoted = !is_quoted;  // No valid cell holds a quote, so a doubled one needs no care.
    } else if (character == ',' && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += character;
    }
  }
  if (is_quoted) refuse("a quote is opened but not closed");
  std::ranges::transform(cells, cells.begin(), trimmed);
  return cells;
}

/// A row whose first cell is one of these must not pass for a comment.
bool is_spreadsheet_error(std::string_view line) {
  constexpr std::array errors{"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  return std::ranges::count(errors, line.substr(0, line.find(','))) != 0;
}

}  // namespace

std::string trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  return first == std::string::npos ? "" : std::string(text.substr(first, text.find_last_not_of(" \t") + 1 - first));
}

std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";  // Joined files have one at each joint.
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  return line;
}

void for_each_record(std::string_view file_name, std::string_view text,
                     const std::function<void(std::size_t, const Cells&)>& visitor) {
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string line = trimmed(take_line(text));
    if (line.starts_with('#') && !is_spreadsheet_error(line)) continue;
    try {
      const Cells cells = split(line);
      if (!std::ranges::all_of(cells, &std::string::empty)) visitor(number, cells);
    } catch (const Error& error) {
      refuse("{}:{}: {}", file_name, number, error.what());
    }
  }
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

}  // namespace gemmsmith::workload
