// Splits text into lines, and CSV lines into cells.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith::workload {

using Cells = std::vector<std::string>;
using RecordVisitor = std::function<void(std::size_t, const Cells&)>;

struct Dialect {
  char separator = ',';
  std::size_t first_line = 0;  ///< If not 0, the lines before this one are skipped, and it is no comment.
};

/// Calls `visitor` with the line number and the cells of each record that has any text in a cell and is no '#' comment.
/// Cells lose their quotes and the spaces around them. An Error from `visitor` gains the file's name and the line.
void for_each_record(std::string_view file_name, std::string_view text, const RecordVisitor& visitor,
                     const Dialect& dialect = {});

/// The cells of one line.
Cells cells_of(std::string_view line, char separator);

/// Removes the first line from `text`, and returns it without its ending or a byte-order mark.
std::string_view take_line(std::string_view& text);

std::string trimmed(std::string_view text);
std::string lower_case(std::string text);

}  // namespace gemmsmith::workload
