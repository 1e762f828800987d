#include "workload/csv.hpp"

#include <algorithm>
#include <cctype>

#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

/// Spreadsheets write errors such as #REF! and #N/A, and a row that starts with one must not pass for a comment.
bool is_comment(std::string_view line, char separator) {
  const std::string_view first = line.substr(0, line.find(separator));
  const bool is_error =
      first.find(' ') == std::string_view::npos && (first.ends_with('!') || first.ends_with('?') || first == "#N/A");
  return line.starts_with('#') && !is_error;
}

/// Whether the line ends inside a quoted cell, which then goes on in the next.
bool split_into(Cells& cells, std::string_view line, char separator, bool is_quoted) {
  for (std::size_t index = 0; index < line.size(); ++index) {
    const char character = line[index];
    if (character == '"' && is_quoted && line.substr(index + 1).starts_with('"')) {
      cells.back() += line[++index];
    } else if (character == '"' && (is_quoted || trimmed(cells.back()).empty())) {
      is_quoted = !is_quoted;
    } else if (character == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += character;
    }
  }
  return is_quoted;
}

}  // namespace

std::string trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {  // The last is UTF-8's no-break space.
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";  // Joined files have one at each joint.
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  return line;
}

Cells cells_of(std::string_view line, char separator) {
  Cells cells(1);
  split_into(cells, line, separator, false);
  std::ranges::transform(cells, cells.begin(), trimmed);
  return cells;
}

void for_each_record(std::string_view file_name, std::string_view text, const RecordVisitor& visitor,
                     const Dialect& dialect) {
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    const bool is_skipped = number < dialect.first_line;
    if (is_skipped || (number != dialect.first_line && is_comment(trimmed(line), dialect.separator))) continue;
    const std::size_t first_number = number;
    try {
      Cells cells(1);
      for (bool is_open = split_into(cells, line, dialect.separator, false); is_open; ++number) {
        if (text.empty()) refuse("a quote is opened but not closed");
        cells.back() += ' ';
        is_open = split_into(cells, take_line(text), dialect.separator, true);
      }
      std::ranges::transform(cells, cells.begin(), trimmed);
      if (!std::ranges::all_of(cells, &std::string::empty)) visitor(first_number, cells);
    } catch (const Error& error) {
      refuse("{}:{}: {}", file_name, first_number, error.what());
    }
  }
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

}  // namespace gemmsmith::workload
